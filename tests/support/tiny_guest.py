"""A guest that boots in seconds without KVM: Debian's cloud kernel and busybox, with no root disk.

It does what a node's cloud-init and resize hook would: reads its seed, asks for an address, and
brings hot-plugged CPUs and memory online. It prints what it sees whenever that changes.
"""

import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from cloudprovider.sdk import Size
from tests.support import machine
from tests.support.waiting import until

IMAGE_MACHINE_ID = "0123456789abcdef0123456789abcdef"
DISK_SIZE = 64 * 2**20
SETTINGS = {
    "image": "tiny.qcow2",
    "kernel": "vmlinuz",
    "initrd": "initrd",
    "cmdline": "console=ttyS0 quiet no_timer_check memhp_default_state=online_movable",
}
"""The `machine` section of a group that boots it."""

_MODULES = (
    "virtio_ring virtio virtio_pci_legacy_dev virtio_pci_modern_dev virtio_pci virtio_blk "
    "failover net_failover virtio_net virtio_mem virtio_balloon cdrom isofs evdev button"
)

_INIT = f"""#!/bin/busybox sh
/bin/busybox mkdir -p /proc /sys /dev /seed /var/lib/cloud/instance
/bin/busybox mount -t proc proc /proc
/bin/busybox --install -s /bin
mount -t sysfs sysfs /sys
mount -t devtmpfs dev /dev
for module in {_MODULES}; do [ -e /modules/$module.ko ] && insmod /modules/$module.ko; done

# A host that shuts down presses the power button, and waits.
for button in /dev/input/event*; do head -c 24 $button >/dev/null && poweroff -f & done

mount -t iso9660 -o ro /dev/vdb /seed
hostname "$(sed -n 's/^local-hostname: //p' /seed/meta-data)"
# As a client that derives its identity from the machine id would, before and after cloud-init.
grep -q early-dhcp /proc/cmdline && identity=$(cat /etc/machine-id)
sh /seed/vendor-data 2>/dev/null
ip link set eth0 up
grep -q unseeded /proc/cmdline || udhcpc -q -n -t 60 -T 1 -s /bin/lease -x hostname:$(hostname) \\
    -x 0x3d:ff${{identity:-$(cat /etc/machine-id)}} >/dev/null 2>&1

# With cache=N it keeps reading N MiB of its disk, to fill its page cache as a busy node would.
cache=$(grep -o 'cache=[0-9]*' /proc/cmdline | cut -d= -f2)
[ $cache ] && exec 3</dev/vda &&
    while :; do dd if=/dev/vda of=/dev/null bs=1M count=$cache 2>/dev/null; sleep 2; done &

firmware=bios; [ -d /sys/firmware/efi ] && firmware=uefi
fixed="boot=$(cat /proc/sys/kernel/random/boot_id) hostname=$(hostname) firmware=$firmware"
fixed="$fixed machine_id=$(cat /etc/machine-id) address=$(cat /address)"
fixed="$fixed disk=$(blockdev --getsize64 /dev/vda || echo 0)"
fixed="$fixed user_data=$(md5sum </seed/user-data | cut -c-32)"
# What it has beyond the usual. It has no cloud-init to apply the seed's network-config.
disks= interfaces= pci=
for disk in /sys/block/vd[c-z]; do
    [ -e $disk ] && disks=$disks$(cat $disk/serial):$(($(cat $disk/size) * 512)),
done
for link in /sys/class/net/eth[1-9]; do
    [ -e $link ] && interfaces=$interfaces$(cat $link/address)/$(cat $link/mtu),
done
for device in /sys/bus/pci/devices/*; do
    read vendor <$device/vendor; read product <$device/device
    pci=$pci${{vendor#0x}}:${{product#0x}},
done
fixed="$fixed disks=$disks interfaces=$interfaces pci=$pci"
while :; do
    cpus=1
    for cpu in /sys/devices/system/cpu/cpu[1-9]*/online; do
        read online <$cpu || continue
        # Only a new one: any other is offline because it is being removed.
        case $online$known in 0*$cpu*) ;; 0*) echo 1 >$cpu && online=1 ;; esac
        present="$present $cpu" cpus=$((cpus + online))
    done 2>/dev/null
    known=$present present=
    read _ memory _ </proc/meminfo
    cells=
    for cell in /sys/devices/system/node/node[0-9]*; do
        read _ _ _ total _ <$cell/meminfo
        count=0
        for cpu in $cell/cpu[0-9]*; do [ -e $cpu ] && count=$((count + 1)); done
        cells=$cells$count:$((total * 1024)),
    done
    report="$fixed cpus=$cpus memory=$((memory * 1024)) cells=$cells"
    [ "$report" = "$last" ] || echo "REPORT $report END"
    last=$report
    sleep 0.3
done
"""

_LEASE = """#!/bin/sh
[ $1 = bound ] && ip address add $ip/$mask dev $interface && echo $ip >/address
"""


@dataclass(frozen=True)
class Report:
    """What the guest says of itself."""

    boot: str
    hostname: str
    firmware: str
    machine_id: str
    address: str
    user_data: str
    disks: str
    """Those after the seed, each as `SERIAL:BYTES,`."""
    interfaces: str
    """Those after the first, each as `MAC/MTU,`."""
    pci: str
    """Each device as `VENDOR:PRODUCT,`."""
    disk: int
    cpus: int
    memory: int
    cells: tuple[Size, ...] = field(compare=False)


def reports(console):
    found = []
    for line in re.findall(r"REPORT (.*) END", console):
        fields = dict(pair.split("=") for pair in line.split())
        numbers = {key: int(fields[key]) for key in ("disk", "cpus", "memory")}
        cells = [Size(*map(int, cell)) for cell in re.findall(r"(\d+):(\d+)", fields["cells"])]
        found.append(Report(**fields | numbers | {"cells": tuple(cells)}))
    return found


def report(host, name, condition=lambda report: True):
    """Wait until the latest report of a guest on a host meets the condition."""

    def latest():
        return next(filter(condition, reports(host.console(name))[-1:]), None)

    try:
        return until(latest, f"a report from {name}", timeout=600, interval=0.5)
    except AssertionError as error:
        raise AssertionError(f"{error}; its console ends:\n{host.console(name)[-2000:]}") from None


def install(host):
    """Put the guest's files in a `Hypervisor`'s pool."""
    for file in build().iterdir():
        host.add_image(file)


def build():
    """Return a directory with the volumes that SETTINGS names. It is cached between runs."""
    machine.require("apt-get", "dpkg-deb", "busybox", "cpio", "qemu-img")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hotnode"
    guest = cache / f"tiny-guest-{hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:12]}"
    if not guest.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            built = _build(Path(scratch))
            if not guest.exists():
                built.rename(guest)
    return guest


def _build(scratch):
    package, root, built = (scratch / part for part in ("package", "root", "built"))
    for directory in (root / "bin", root / "etc", root / "modules", built):
        directory.mkdir(parents=True)
    _unpack_kernel(scratch, package)
    shutil.copy(next(package.glob("boot/vmlinuz-*")), built / "vmlinuz")
    for file in package.rglob("*.ko*"):
        if file.name.split(".")[0] in _MODULES.split():
            copy = shutil.copy(file, root / "modules")
            if file.suffix == ".xz":
                _run("busybox", "unxz", copy)
    shutil.copy(shutil.which("busybox"), root / "bin")
    for name, script in (("init", _INIT), ("bin/lease", _LEASE)):
        (root / name).write_text(script)
        (root / name).chmod(0o755)
    (root / "etc/machine-id").write_text(IMAGE_MACHINE_ID + "\n")
    os.utime(root / "etc/machine-id", (0, 0))
    names = "\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*")))
    archive = _run("cpio", "--create", "--format=newc", cwd=root, input=names.encode())
    (built / "initrd").write_bytes(archive)
    _run("qemu-img", "create", "-f", "qcow2", built / "tiny.qcow2", str(DISK_SIZE))
    return built


def _unpack_kernel(scratch, target):
    listing = subprocess.getoutput("LC_ALL=C apt-cache depends linux-image-cloud-amd64")
    if not (kernel := re.search(r"Depends: (linux-image-\S+)", listing)):
        machine.missing("Debian's package lists, to download linux-image-cloud-amd64")
    _run(*machine.online(["apt-get", "download", kernel[1]]), cwd=scratch)
    _run("dpkg-deb", "--extract", next(scratch.glob("*.deb")), target)


def _run(*command, **options):
    done = subprocess.run(command, capture_output=True, **options)
    assert done.returncode == 0, f"{command}: {done.stderr.decode()}"
    return done.stdout
