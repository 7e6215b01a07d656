"""The disk of a stock KVM host: Debian's packages, with libvirt's configuration as they ship it."""

import hashlib
import shutil
import subprocess
import tempfile
from pathlib import Path

from testbed.tools import cache_directory
from tests.support import machine

SUITES = {"debian12": "bookworm", "debian13": "trixie"}
GATEWAY, ADDRESS = "10.94.0.1", "10.94.0.254"
OPERATOR = "ops"
"""Has no privilege but the group libvirt."""

_HOST = (
    "linux-image-cloud-amd64,tiny-initramfs,systemd,systemd-sysv,udev,dbus,kmod,iproute2,procps,"
    "apparmor,openssh-server,netcat-openbsd,libvirt-daemon-system,libvirt-clients,"
    "qemu-system-x86,qemu-utils,dnsmasq-base,ovmf"
)
# What libvirt recommends and hotnode uses. apt installs it by default, and mmdebstrap does not.
_RECOMMENDED = {"trixie": ["libvirt-daemon-driver-interface"]}
# To run hotnode there, to speak German, and to serve a pool over NFS.
_EXTRAS = "python3-venv,python3-libvirt,locales,libvirt-l10n,nfs-kernel-server"

_SET_UP = f"""
mkdir -p /etc/tiny-initramfs
printf 'AUTO_MODULES=no\\nMICROCODE=no\\nINCLUDE_MODULES=virtio_pci,virtio_blk\\n' \\
    > /etc/tiny-initramfs/tiny-initramfs.conf
mktirfs -o /initrd "$(ls /lib/modules)"
echo kvm1 > /etc/hostname
echo '127.0.0.1 localhost kvm1' > /etc/hosts
: > /etc/resolv.conf
cd /etc/systemd/network
printf '[NetDev]\\nName=br0\\nKind=bridge\\n' > br0.netdev
printf '[Match]\\nName=eth0\\n[Network]\\nBridge=br0\\n' > eth0.network
printf '[Match]\\nName=br0\\n[Network]\\nAddress={ADDRESS}/24\\n' > br0.network
systemctl --quiet enable systemd-networkd
systemctl --quiet disable nfs-server nfs-client.target nfs-blkmap rpcbind.service rpcbind.socket \\
    e2scrub_reap e2scrub_all.timer apt-daily.timer apt-daily-upgrade.timer || :
localedef -i de_DE -f UTF-8 de_DE.UTF-8
useradd --create-home --groups libvirt --password '*' {OPERATOR}
for user in root {OPERATOR}; do
    home=$(getent passwd $user | cut -d: -f6)
    install -d -m 700 -o $user $home/.ssh
    install -m 600 -o $user /key.pub $home/.ssh/authorized_keys
done

# Work that would otherwise be done at each boot, under emulation.
systemd-machine-id-setup
ldconfig
touch /etc/.updated /var/.updated
"""


def build(release):
    """Return a cached directory with `disk.qcow2`, `vmlinuz`, `initrd`, `key` and `known_hosts`."""
    machine.require("mmdebstrap", "mke2fs", "qemu-img", "ssh-keygen")
    recipe = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:12]
    image = cache_directory() / f"stock-{release}-{recipe}"
    if not image.exists():
        image.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=image.parent) as scratch:
            _build(_packages(SUITES[release], Path(scratch)), Path(scratch)).rename(image)
    return image


def _packages(suite, scratch):
    """Installing them is the slow step, so the result is kept apart."""
    packages = ",".join([_HOST, _EXTRAS, *_RECOMMENDED.get(suite, ())])
    archive = scratch.with_name(f"{suite}-{hashlib.sha256(packages.encode()).hexdigest()[:12]}.tar")
    if not archive.exists():
        options = ["--variant=minbase", f"--include={packages}", "--dpkgopt=force-unsafe-io"]
        _run(*machine.online(["mmdebstrap", "--quiet", *options, suite, scratch / "root.tar"]))
        (scratch / "root.tar").rename(archive)
    return archive


def _build(archive, scratch):
    root, built, raw = scratch / "root", scratch / "built", scratch / "disk.raw"
    for directory in (root, built):
        directory.mkdir()
    _run("tar", "--extract", "--numeric-owner", "--xattrs-include=*", "-f", archive, "-C", root)
    _run("ssh-keygen", "-qt", "ed25519", "-N", "", "-f", built / "key")
    shutil.copy(built / "key.pub", root)
    _run("chroot", root, "env", "-i", "PATH=/usr/sbin:/usr/bin", "sh", "-ec", _SET_UP)
    host_key = (root / "etc/ssh/ssh_host_ed25519_key.pub").read_text()
    (built / "known_hosts").write_text(f"{ADDRESS} {host_key}")
    shutil.copy(next(root.glob("boot/vmlinuz-*")), built / "vmlinuz")
    shutil.move(root / "initrd", built)
    _run("mke2fs", "-q", "-t", "ext4", "-d", root, raw, "24G")
    _run("qemu-img", "convert", "-f", "raw", "-O", "qcow2", raw, built / "disk.qcow2")
    return built


def _run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, f"{command[0]}: {done.stderr}"
