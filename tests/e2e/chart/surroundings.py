"""What the chart needs beyond a `Lab`: a node with the image, Services, and a host with SSH."""

import subprocess
from contextlib import contextmanager

from cloudprovider.image.commands import contained
from testbed import image
from testbed.hypervisor import POOL
from testbed.processes import Server, flags, run
from tests.support import machine, programs
from tests.support.libvirt_hosts import short_directory

_POD_NETWORK, _SERVICE_NETWORK = "10.88.0.0/24", "10.96.0.0/16"
_SSH_PORT = 2222
_UNPACK_ONLY = """
version = 2
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]
"""
_CHANGE_STORES = f"""
ctr --namespace k8s.io images export /run/pause.tar {image.WORKLOAD_IMAGE}
udevadm wait /dev/disk/by-label/containerd
systemctl stop containerd
mount LABEL=containerd /var/lib/containerd
systemctl start containerd kubelet
ctr --namespace k8s.io images import /run/pause.tar
"""
# sshd and its user see the host's libvirt where a real host has it, and no real account.
_AS_THE_HOST = """
mount -t tmpfs tmpfs /run
mkdir -p /run/libvirt /run/var/empty
mount --bind "$0" /run/libvirt
mount -t overlay -o lowerdir=/run/var:/var overlay /var
printf '%s\\n' hotnode:*:0:0::/run:/bin/sh sshd:*:65534:65534::/var/empty:/bin/false > /run/passwd
mount --bind /run/passwd /etc/passwd
exec "$@"
"""


def load_image(lab, node, archive):
    """Give the node a disk with containerd's store. Emulated, the import would take 10 minutes."""
    disk = lab.directory / "containerd.img"
    with short_directory() as directory:
        _import(archive, directory)
        run(["mkfs.ext4", "-q", "-L", "containerd", "-d", directory / "root", disk, "2G"])
    path = lab.host.virsh("vol-path", "--pool", POOL, lab.host.add_image(disk)).strip()
    lab.host.virsh("attach-disk", node, path, "vdz", "--subdriver=raw", "--live")
    lab.shell(node, _CHANGE_STORES)


def _import(archive, directory):
    """This containerd only unpacks. It runs no container, and has no CRI."""
    containerd, socket = programs.containerd(), directory / "socket"
    config = directory / "config.toml"
    config.write_text(_UNPACK_ONLY)
    options = {"config": config, "address": socket} | {p: directory / p for p in ("root", "state")}
    server = Server(contained([containerd, *flags(options)]), directory / "log")
    try:
        server.wait_until(lambda: "successfully booted" in server.log.read_text())
        ctr = [containerd.with_name("ctr"), f"--address={socket}", "--namespace=k8s.io"]
        run([*ctr, "images", "import", archive])
    finally:
        server.stop()


@contextmanager
def services(lab, node):
    """A real kube-proxy. It runs here and not emulated, since we are the node's gateway."""
    machine.require("iptables")
    run(["ip", "route", "add", _POD_NETWORK, "via", lab.lan.leases()[node]])
    run(["ip", "route", "add", _SERVICE_NETWORK, "dev", lab.lan.name])
    options = {
        "kubeconfig": lab.cluster.kubeconfig,
        "hostname-override": node,
        # Leave alone what belongs to the whole machine.
        "conntrack-max-per-core": 0,
        "oom-score-adj": 0,
    }
    program = lab.cluster.plane.tools["kubelet"].with_name("kube-proxy")
    server = Server([program, *flags(options)], lab.directory / "kube-proxy.log")
    try:
        server.wait_until(lambda: "10.96.0.1/32" in run(["iptables-save"]))
        yield
    finally:
        server.stop()


@contextmanager
def ssh_host(lab):
    """Yields the host's URI for a pod, and the files of the Secret that it needs."""
    directory, address = lab.directory / "sshd", lab.lan.address.ip
    directory.mkdir()
    for name in ("key", "host"):
        subprocess.run(
            ["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", directory / name], check=True
        )
    settings = {
        "HostKey": directory / "host",
        "AuthorizedKeysFile": directory / "key.pub",
        "ListenAddress": f"{address}:{_SSH_PORT}",
        "AuthenticationMethods": "publickey",
        "StrictModes": "no",
        "PidFile": "none",
        "SetEnv": "PATH=/usr/bin",
    }
    options = [f"-o{key}={value}" for key, value in settings.items()]
    inside = ["sh", "-efc", _AS_THE_HOST, lab.host.directory / "run"]
    command = ["unshare", "--mount", "--pid", "--kill-child", *inside, programs.sshd()]
    server = Server([*command, "-De", "-f/dev/null", *options], directory / "sshd.log")
    known = f"[{address}]:{_SSH_PORT} {(directory / 'host.pub').read_text()}"
    try:
        server.wait_until(lambda: "Server listening" in server.log.read_text())
        query = "no_tty=1&keyfile=/etc/hotnode/libvirt-ssh/key"
        uri = f"qemu+ssh://hotnode@{address}:{_SSH_PORT}/system?{query}"
        yield uri, {"key": (directory / "key").read_text(), "known_hosts": known}
    finally:
        server.stop()
