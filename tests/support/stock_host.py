"""An ordinary production host, as a guest: systemd, cgroup v2, AppArmor, and a working /dev/kvm.

QEMU's emulator can play an AMD CPU with its virtualization extensions, so this needs no KVM itself.
Its guests are far slower than under plain emulation: it proves code paths, not speed.
"""

import shlex
import subprocess
from contextlib import ExitStack, contextmanager, suppress

from testbed.certs import Authority
from testbed.hypervisor import POOL, Bridge
from testbed.processes import Server, run
from tests.support import machine, stock_image, tiny_guest
from tests.support.libvirt_hosts import short_directory
from tests.support.stock_image import ADDRESS, GATEWAY, OPERATOR

PATIENCE = 900
POOL_PATH = "/var/lib/libvirt/images"
ON_KVM = {"virtualization": "kvm", "bridge": "br0", "timeout": "5m"}
"""A backend's settings for this host."""
_TAP = "stock0"
# None of these changes what libvirt sees. They make emulation bearable.
_KERNEL_OPTIONS = (
    "mitigations=off no_timer_check tsc=reliable norandmaps init_on_alloc=0 cryptomgr.notests"
)
SPARE_DEVICE, SPARE_ADDRESS = "1234:11e8", "0000:00:10.0"
"""QEMU's teaching device, for which Linux has no driver."""
# Debian's cloud kernel has no driver for AMD's IOMMU.
_IOMMU = ("-device", "intel-iommu,intremap=on,caching-mode=on", "-device", "edu,addr=10.0")

# The steps of docs/libvirt.md.
_MAKE_POOL = f"""
virsh pool-define-as {POOL} dir --target {POOL_PATH}
virsh pool-start {POOL}
virsh pool-autostart {POOL}
"""
_LISTEN_FOR_TLS = """
systemctl stop libvirtd.service
systemctl enable --now libvirtd-tls.socket
systemctl start libvirtd.service
"""


class CommandFailedError(AssertionError):
    pass


def config_for(uri, **machine_settings):
    """A provider's config for tiny guests, with the default `virtualization` and `cpuMode`."""
    backend = {"type": "libvirt", "hosts": [{"uri": uri}], "bridge": "br0", "timeout": "5m"}
    workers = {
        "backend": "kvm",
        "maxSize": 10,
        "cpu": 1,
        "memory": "256Mi",
        "kubelet": {"evictionHard": {"memory.available": "10Mi"}},
        "resize": {"maxCpu": 2, "maxMemory": "1Gi", "timeout": f"{PATIENCE}s"},
        "machine": tiny_guest.SETTINGS | {"removeCpus": True} | machine_settings,
    }
    return {"backends": {"kvm": backend}, "groups": {"workers": workers}}


@contextmanager
def running_stock_host(release, *, set_up=True, memory="6G"):
    machine.require("qemu-system-x86_64", "ssh", "dnsmasq")
    image = stock_image.build(release)
    with ExitStack() as stack:
        directory = stack.enter_context(short_directory())
        lan = stack.enter_context(Bridge(directory / "lan", "stocklan", f"{GATEWAY}/24"))
        run(["ip", "tuntap", "add", _TAP, "mode", "tap"])
        stack.callback(run, ["ip", "link", "delete", _TAP])
        run(["ip", "link", "set", _TAP, "master", lan.name, "up"])
        host = StockHost(directory, image, lan, memory)
        stack.callback(host.power_off)
        host.power_on()
        if set_up:
            host.set_up()
        yield host


class StockHost:
    """Its bridge br0 is on `lan`. It is reached by `ssh_uri`, as OPERATOR, and by `tls_uri`."""

    def __init__(self, directory, image, lan, memory):
        self.directory, self.lan, self.key = directory, lan, image / "key"
        self.known_hosts = image / "known_hosts"
        self._image, self._memory, self._qemu = image, memory, None
        self.pki = directory / "pki"
        self.ssh_uri = self.ssh_uri_with(self.key, self.known_hosts)
        self.tls_uri = f"qemu+tls://{ADDRESS}/system?pkipath={self.pki}"

    def ssh_uri_with(self, key, known_hosts):
        """libvirt has no parameter for ssh's known hosts, and the caller's own must stay out."""
        ssh = self.directory / f"ssh-{known_hosts.name}"
        ssh.write_text(f'#!/bin/sh\nexec ssh -F none -o UserKnownHostsFile={known_hosts} "$@"\n')
        ssh.chmod(0o755)
        return f"qemu+ssh://{OPERATOR}@{ADDRESS}/system?no_tty=1&keyfile={key}&command={ssh}"

    def power_on(self, *, iommu=False):
        disk, base = self.directory / "disk.qcow2", self._image / "disk.qcow2"
        if not disk.exists():
            run(["qemu-img", "create", "-f", "qcow2", "-F", "qcow2", "-b", base, disk])
        kernel = f"root=/dev/vda rw console=ttyS0 quiet net.ifnames=0 {_KERNEL_OPTIONS}"
        kernel += " intel_iommu=on iommu=pt" if iommu else ""
        command = [
            *("qemu-system-x86_64", "-nodefaults", "-display", "none", "-serial", "stdio"),
            *("-accel", "tcg", "-machine", "q35", "-cpu", "EPYC,+svm,+npt"),
            *(_IOMMU if iommu else ()),
            # With two CPUs, a guest that has two as well can hang this host's kernel.
            *("-smp", "1", "-m", self._memory, "-device", "virtio-rng-pci"),
            *("-kernel", self._image / "vmlinuz", "-initrd", self._image / "initrd"),
            *("-append", kernel, "-drive", f"file={disk},if=virtio,cache=unsafe"),
            *("-nic", f"tap,ifname={_TAP},script=no,downscript=no,model=virtio-net-pci"),
        ]
        self._qemu = Server(command, self.directory / "console.log")
        self._wait_for_boot(after=None)

    def power_off(self):
        if self._qemu:
            self._qemu.stop()

    def reboot(self):
        boot = self._boot_id()
        with suppress(CommandFailedError):
            self.shell("systemctl reboot")
        self._wait_for_boot(after=boot)

    def fit_iommu(self):
        """Boot again with an IOMMU and SPARE_DEVICE. They stay."""
        self.shell("sync")
        self.power_off()
        # Or the next command would wait on the shared connection to the last boot.
        (self.directory / "ssh-control").unlink(missing_ok=True)
        self.power_on(iommu=True)

    def set_up(self):
        authority = Authority(self.directory / "authority")
        server, client = authority.server("kvm1", ADDRESS), authority.client("hotnode")
        self.pki.mkdir()
        for name, file in (("cacert", client.ca), ("clientcert", client.cert)):
            (self.pki / f"{name}.pem").write_bytes(file.read_bytes())
        (self.pki / "clientkey.pem").write_bytes(client.key.read_bytes())
        self.write("/etc/pki/CA/cacert.pem", server.ca.read_bytes())
        self.write("/etc/pki/libvirt/servercert.pem", server.cert.read_bytes())
        self.write("/etc/pki/libvirt/private/serverkey.pem", server.key.read_bytes(), "600")
        self.shell(_LISTEN_FOR_TLS + _MAKE_POOL)

    def shell(self, script, stdin=b""):
        """Run a script as root, and return its output."""
        options = {
            "UserKnownHostsFile": self.known_hosts,
            "BatchMode": "yes",
            "ConnectTimeout": 60,
            "ServerAliveInterval": 20,
            # A login takes seconds here.
            "ControlMaster": "auto",
            "ControlPath": self.directory / "ssh-control",
            "ControlPersist": 120,
        }
        command = ["ssh", "-F", "none", "-i", self.key, *(f"-o{k}={v}" for k, v in options.items())]
        command += [f"root@{ADDRESS}", shlex.join(["sh", "-ec", script])]
        done = subprocess.run(command, input=stdin, capture_output=True, timeout=PATIENCE)
        if done.returncode:
            raise CommandFailedError(f"{script}: {(done.stdout + done.stderr).decode()}")
        return done.stdout.decode(errors="replace")

    @contextmanager
    def changed(self, script, undo):
        """For a setting of libvirt's, which it reads when it starts."""
        self.shell(f"{script}\nsystemctl restart libvirtd")
        try:
            yield
        finally:
            self.shell(f"{undo}\nsystemctl restart libvirtd")

    @contextmanager
    def hung(self):
        signal = "kill -{} $(systemctl show --value --property MainPID libvirtd)"
        self.shell(signal.format("STOP"))
        try:
            yield
        finally:
            self.shell(signal.format("CONT"))

    def write(self, path, content, mode="644"):
        self.shell(f"install -D -m {mode} /dev/stdin {path}", content)

    def virsh(self, *arguments):
        """From outside, because a program starts ten times slower inside."""
        return run(["virsh", "--quiet", "--connect", self.tls_uri, *arguments])

    def domains(self):
        return sorted(self.virsh("list", "--all", "--name").split())

    def console(self, domain):
        return self.shell(f"cat {POOL_PATH}/{domain}.hotnode-*.console")

    def cpu_max(self, domain):
        scope = f"/sys/fs/cgroup/machine.slice/machine-qemu*{domain.rpartition('-')[2]}.scope"
        return self.shell(f"cat {scope}/libvirt/cpu.max").strip()

    def contents(self):
        """All that a machine could leave behind, found without asking libvirt."""
        found = self.shell(
            f"find {POOL_PATH} /etc/libvirt/qemu /var/lib/libvirt/qemu/nvram ! -type d\n"
            "grep -rho 'host mac=[^ ]*' /etc/libvirt/qemu/networks || :\n"
            "pgrep -af '[q]emu-system.* guest=' | grep -o 'guest=[^,]*' || :"
        )
        return set(found.splitlines())

    def _boot_id(self):
        return self.shell("cat /proc/sys/kernel/random/boot_id")

    def _wait_for_boot(self, after):
        def is_up():
            with suppress(CommandFailedError):
                return self._boot_id() != after

        self._qemu.wait_until(is_up, PATIENCE)
