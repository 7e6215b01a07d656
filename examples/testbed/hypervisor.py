"""Private libvirt hosts on one machine, and a bridge to join them. Both need root.

They use the caller's network namespace, so call `isolation.leave_network` first. A host sees
/dev/kvm only if it is made with `kvm=True`, so by default its guests run under TCG.
"""

import os
import shlex
import shutil
import socket
import subprocess
import time
import uuid
from contextlib import suppress
from ipaddress import IPv4Interface
from pathlib import Path
from typing import Self

PROGRAMS = ("libvirtd", "virtlogd", "virsh", "qemu-system-x86_64", "qemu-img", "dnsmasq", "ip")
POOL = "default"
_POOL_PATH = "/var/lib/libvirt/images"
_LONGEST_SOCKET_PATH = 107
_PATIENCE = 180
_DEVICES = "null zero full random urandom tty net/tun"

# The host's files are in the working directory, which stays reachable when /run and /dev go.
# Covering /sys and /dev is not enough: libvirtd would look for the cgroups and huge pages below.
_MOUNTS = """
umount --lazy /sys
mount -t sysfs sysfs /sys
mount -t tmpfs -o mode=755 tmpfs dev
mkdir dev/net dev/pts dev/shm
# These copies are open to QEMU's user, whichever groups it is in.
for node in $devices; do cp -a /dev/$node dev/$node; chmod 666 dev/$node; done
ln -s pts/ptmx dev/ptmx
ln -s /proc/self/fd dev/fd
umount --lazy /dev
mount --bind dev /dev
mount -t devpts -o newinstance,ptmxmode=666 devpts /dev/pts
mount -t tmpfs -o mode=755 tmpfs /run
mkdir /run/libvirt
mount --bind run /run/libvirt
mount --bind etc /etc/libvirt
for part in lib log cache; do mount --bind $part /var/$part/libvirt; done
"""

_QEMU_CONF = """
namespaces = []
cgroup_controllers = []
security_driver = "none"
remember_owner = 0
"""


class HypervisorError(Exception):
    pass


class _Init:
    """A shell that is process 1 of its own PID, mount and hostname namespaces.

    It reads commands from a pipe and exits when that closes, as it does when we die in any way.
    The kernel then ends everything that the shell started.
    """

    def __init__(self, directory: Path) -> None:
        self._log = directory / "init.log"
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                ["unshare", "--pid", "--uts", "--fork", "--kill-child", "--mount-proc", "bash"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=directory,
                env={"PATH": os.environ["PATH"]},
                text=True,
                start_new_session=True,
            )
        self.run("set -e; trap 'set +e; eval \"$cleanup\"' EXIT; trap exit PIPE")

    def run(self, script: str) -> None:
        assert self._process.stdin
        assert self._process.stdout
        with suppress(BrokenPipeError):
            print(f"{{ {script}\n}} </dev/null >&2; echo", file=self._process.stdin, flush=True)
        if not self._process.stdout.readline():
            raise HypervisorError(f"{self._log}: {self._log.read_text()[-500:].strip()}")

    def remove_link_at_exit(self, name: str) -> None:
        self.run(f"cleanup+={shlex.quote(shlex.join(['ip', 'link', 'delete', name]))}';'")

    def end(self) -> None:
        self._process.communicate(timeout=_PATIENCE)


def _dhcp_range(gateway: IPv4Interface, addresses: int | None) -> tuple[str, str]:
    first = gateway.ip + 1
    last = first + addresses - 1 if addresses else gateway.network.broadcast_address - 1
    return str(first), str(last)


class Bridge:
    """A LAN with DHCP that several hosts can share, and that outlives their power cuts.

    The caller is on it at `address`, which guests get as their gateway. DHCP hands out the
    addresses above it.
    """

    def __init__(self, directory: Path, name: str = "br0", address: str = "10.77.0.1/24") -> None:
        self.directory = directory.resolve()
        self.name = name
        self.address = IPv4Interface(address)
        self._init: _Init | None = None

    def start(self) -> Self:
        self.directory.mkdir(parents=True, exist_ok=True)
        name, (first, last) = shlex.quote(self.name), _dhcp_range(self.address, None)
        self._init = _Init(self.directory)
        # A fixed MAC address, or the bridge would take a new one as guests come and go.
        mac = "02:00:" + self.address.ip.packed.hex(":")
        self._init.run(f"ip link add {name} address {mac} type bridge")
        self._init.remove_link_at_exit(self.name)
        self._init.run(
            f"ip address add {self.address} dev {name}; ip link set {name} up\n"
            f"dnsmasq --conf-file=/dev/null --pid-file= --port=0 --user=root --interface={name}"
            f" --bind-interfaces --dhcp-range={first},{last},1h --dhcp-authoritative --no-ping"
            ' --dhcp-leasefile="$PWD/leases" --log-facility="$PWD/dnsmasq.log"'
        )
        return self

    def leases(self) -> dict[str, str]:
        """Map the guests' hostnames to their addresses."""
        lines = (self.directory / "leases").read_text().splitlines()
        return {fields[3]: fields[2] for fields in map(str.split, lines) if len(fields) > 3}

    def stop(self) -> None:
        if self._init:
            self._init.end()
            self._init = None

    __enter__ = start

    def __exit__(self, *_: object) -> None:
        self.stop()


class Hypervisor:
    """One libvirt host with the storage pool `POOL`. All of its state is under `directory`.

    `stop` is a power cut and `start` the next boot: domains and volumes stay defined, and those
    marked for autostart come back.
    """

    def __init__(self, directory: Path, *, tcp_port: int | None = None, kvm: bool = False) -> None:
        self.directory = directory.resolve()
        self.pool_directory = self.directory / "lib/images"
        self._socket = self.directory / "run/libvirt-sock"
        if len(bytes(self._socket)) > _LONGEST_SOCKET_PATH:
            raise HypervisorError(f"{self.directory} is too long a path to hold a unix socket")
        self.uri = f"qemu+unix:///system?socket={self._socket}"
        self.tcp_uri = f"qemu+tcp://127.0.0.1:{tcp_port}/system" if tcp_port else None
        self._tcp_port = tcp_port
        self._devices = f"{_DEVICES} kvm" if kvm else _DEVICES
        self._uuid = uuid.uuid5(uuid.NAMESPACE_URL, self.uri)
        self._init: _Init | None = None

    def start(self) -> Self:
        self._write_files()
        self._init = _Init(self.directory)
        try:
            # libvirt migrates only between hosts whose names and UUIDs differ.
            self._run(f"echo host-{self._uuid.hex[:8]} >/proc/sys/kernel/hostname")
            self._run(f"devices='{self._devices}'{_MOUNTS}virtlogd --daemon")
            for network in self.directory.glob("etc/qemu/networks/*.xml"):
                self._init.remove_link_at_exit(network.stem)
            self.start_libvirtd()
            if not (self.directory / f"etc/storage/{POOL}.xml").exists():
                self.virsh("pool-define-as", POOL, "dir", "--target", _POOL_PATH)
                self.virsh("pool-autostart", POOL)
                self.virsh("pool-start", POOL)
        except BaseException:
            self.stop()
            raise
        return self

    def stop(self) -> None:
        """End libvirtd and every guest, and remove the host's network devices. Files stay."""
        if self._init:
            self._init.end()
            self._init = None

    __enter__ = start

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start_libvirtd(self) -> None:
        self._run(f"libvirtd {'--listen' if self._tcp_port else ''} & libvirtd=$!")
        deadline = time.monotonic() + _PATIENCE
        while not self._listening():
            self._run("kill -0 $libvirtd")
            if time.monotonic() > deadline:
                raise HypervisorError(f"libvirtd did not start: see {self.directory}/init.log")
            time.sleep(0.05)
        self.virsh("uri")

    def stop_libvirtd(self) -> None:
        """Guests keep running."""
        self._run("kill $libvirtd; kill -CONT $libvirtd || :; wait $libvirtd || :")

    def restart_libvirtd(self) -> None:
        self.stop_libvirtd()
        self.start_libvirtd()

    def hang(self) -> None:
        """Freeze libvirtd: connections stay open and nothing answers. Guests keep running."""
        self._run("kill -STOP $libvirtd")

    def resume(self) -> None:
        self._run("kill -CONT $libvirtd")

    def signal_qemu(self, domain: str, signal: str) -> None:
        """`STOP` freezes a guest with its QEMU, and `KILL` crashes it."""
        pid_file = shlex.quote(f"/run/libvirt/qemu/{domain}.pid")
        self._run(f"kill -s {shlex.quote(signal)} $(<{pid_file})")

    def add_image(self, file: Path, name: str | None = None) -> str:
        """Put a disk image, kernel or initrd in the pool, and return its volume's name."""
        target = self.pool_directory / (name or file.name)
        try:
            target.hardlink_to(file.resolve())
        except OSError:
            shutil.copyfile(file, target)
        self.virsh("pool-refresh", POOL)
        return target.name

    def mount(self, directory: Path, path: str) -> None:
        """Show `directory` at `path` until `stop`. Hosts that mount the same one share it."""
        source, target = shlex.quote(str(directory.resolve())), shlex.quote(path)
        self._run(f"mkdir -p {target}; mount --bind {source} {target}")

    def mount_small_disk(self, path: str, size: int) -> None:
        """Cover `path` with an empty file system of so many bytes."""
        self._run(f"mount -t tmpfs -o size={size} tmpfs {shlex.quote(path)}")

    def unmount(self, path: str) -> None:
        self._run(f"umount --lazy {shlex.quote(path)}")

    def add_network(self, name: str, address: str, *, addresses: int | None = None) -> None:
        """Start a libvirt network, on a bridge of the same name, with DHCP above `address`."""
        assert self._init, "the host is off"
        gateway = IPv4Interface(address)
        first, last = _dhcp_range(gateway, addresses)
        definition = self.directory / "network.xml"
        # In the open mode libvirt leaves the firewall alone.
        definition.write_text(
            f"<network><name>{name}</name><forward mode='open'/><bridge name='{name}' stp='off'/>"
            f"<dns enable='no'/><ip address='{gateway.ip}' netmask='{gateway.netmask}'>"
            f"<dhcp><range start='{first}' end='{last}'/></dhcp></ip></network>"
        )
        self.virsh("net-define", str(definition))
        self.virsh("net-start", name)
        self._init.remove_link_at_exit(name)
        self.virsh("net-autostart", name)

    def domains(self) -> list[str]:
        return sorted(self.virsh("list", "--all", "--name").split())

    def volumes(self) -> list[str]:
        return sorted(file.name for file in self.pool_directory.iterdir())

    def console(self, domain: str) -> str:
        """Return what one of hotnode's guests has written to its serial console."""
        logs = self.pool_directory.glob(f"{domain}.hotnode-*.console")
        return "".join(log.read_text(errors="replace") for log in logs)

    def virsh(self, *arguments: str) -> str:
        command = ["virsh", "--quiet", "--connect", self.uri, *arguments]
        done = subprocess.run(command, capture_output=True, text=True, timeout=_PATIENCE)
        if done.returncode:
            raise HypervisorError(f"virsh {shlex.join(arguments)}: {done.stderr.strip()}")
        return done.stdout

    def _run(self, script: str) -> None:
        assert self._init, "the host is off"
        self._init.run(script)

    def _listening(self) -> bool:
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(self._socket)) == 0

    def _write_files(self) -> None:
        shutil.rmtree(self.directory / "run", ignore_errors=True)
        for part in ("dev", "run", "etc", "lib/images", "log", "cache"):
            (self.directory / part).mkdir(parents=True, exist_ok=True)
        settings = [
            f'host_uuid = "{self._uuid}"',
            'auth_unix_rw = "none"',
            'unix_sock_rw_perms = "0700"',
            "listen_tls = 0",
        ]
        if self._tcp_port:
            settings += ["listen_tcp = 1", 'listen_addr = "127.0.0.1"', 'auth_tcp = "none"']
            settings += [f'tcp_port = "{self._tcp_port}"']
        (self.directory / "etc/libvirtd.conf").write_text("\n".join(settings) + "\n")
        (self.directory / "etc/qemu.conf").write_text(_QEMU_CONF)
