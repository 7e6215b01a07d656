"""Turns a Debian root directory into a qcow2 disk that boots by BIOS or UEFI.

Each file system is written straight into the disk file, so no loop device or mount is needed.
"""

import math
import struct
from pathlib import Path

from cloudprovider.image.commands import inside, run

PROGRAMS = {
    "sfdisk": "fdisk",
    "mke2fs": "e2fsprogs",
    "mkfs.vfat": "dosfstools",
    "mcopy": "mtools",
    "qemu-img": "qemu-utils",
}
_SECTOR = 512
_MIB = 1024 * 1024
# Where each partition starts, in MiB.
_GRUB, _EFI, _ROOT = 1, 2, 10
ROOT_OFFSET = _ROOT * _MIB
ROOT_UUID = "7a0d9c52-3f1e-4b6a-9c41-686f746e6f64"  # also in grub.cfg and fstab
_PARTITIONS = f"""label: gpt
start={_GRUB}MiB, size={_EFI - _GRUB}MiB, type="BIOS boot"
start={_EFI}MiB, size={_ROOT - _EFI}MiB, type="EFI System"
start={_ROOT}MiB, size={{root}}MiB, type="Linux root (x86-64)"
"""
_GRUB_MODULES = ("part_gpt", "ext2", "normal", "configfile", "linux")


def write_disk(root: Path, scratch: Path, output: Path) -> None:
    """`root` must hold GRUB's modules for both firmwares, and /boot/grub/grub.cfg."""
    disk, end = scratch / "disk.raw", _disk_size(root)
    root_size = end - _ROOT - 1
    with disk.open("wb") as file:
        file.truncate(end * _MIB)
    run(["sfdisk", "--quiet", disk], _PARTITIONS.format(root=root_size).encode())
    _install_for_bios(root, disk)
    _install_for_uefi(root, scratch, disk)
    options = ["-q", "-t", "ext4", "-U", ROOT_UUID, "-m", "0", "-E", f"offset={ROOT_OFFSET}"]
    run(["mke2fs", *options, "-d", root, disk, f"{root_size}M"])
    run(["qemu-img", "convert", "-f", "raw", "-O", "qcow2", disk, output])


def _disk_size(root: Path) -> int:
    """In MiB: whole GiB, with room for the file system's own needs and for a first boot."""
    used = int(run(["du", "--summarize", "--apparent-size", "--block-size=1M", root]).split()[0])
    return 1024 * max(2, math.ceil((used * 1.2 + 512) / 1024))


def _grub(root: Path, platform: str, *modules: str) -> bytes:
    """GRUB with all that it needs built in."""
    options = [f"--format={platform}", "--prefix=(,gpt3)/boot/grub", "--output=/grub.img"]
    inside(root, "grub-mkimage", *options, *_GRUB_MODULES, *modules)
    return inside(root, "sh", "-c", "cat /grub.img && rm /grub.img")


def _install_for_bios(root: Path, disk: Path) -> None:
    """What grub-install does, which insists on a block device."""
    first = _GRUB * _MIB // _SECTOR
    # The boot sector holds the address of the core's first sector, and that one of the rest.
    boot = bytearray(inside(root, "cat", "/usr/lib/grub/i386-pc/boot.img")[:440])
    struct.pack_into("<Q", boot, 0x5C, first)
    core = bytearray(_grub(root, "i386-pc", "biosdisk"))
    struct.pack_into("<Q", core, _SECTOR - 12, first + 1)
    _write_at(disk, 0, bytes(boot))
    _write_at(disk, _GRUB, bytes(core))


def _install_for_uefi(root: Path, scratch: Path, disk: Path) -> None:
    # Firmware with no boot entries of its own looks for this name.
    loader = scratch / "EFI/BOOT/BOOTX64.EFI"
    loader.parent.mkdir(parents=True)
    loader.write_bytes(_grub(root, "x86_64-efi", "efi_gop"))
    partition = scratch / "efi.raw"
    run(["mkfs.vfat", "-C", partition, str((_ROOT - _EFI) * 1024)])
    run(["mcopy", "-s", "-i", partition, scratch / "EFI", "::"])
    _write_at(disk, _EFI, partition.read_bytes())


def _write_at(disk: Path, mib: int, data: bytes) -> None:
    with disk.open("r+b") as file:
        file.seek(mib * _MIB)
        file.write(data)
