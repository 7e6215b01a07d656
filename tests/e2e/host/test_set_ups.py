"""What differs from one site's hosts to the next, rightly or by mistake."""

import re
import shutil
import subprocess
from contextlib import contextmanager
from dataclasses import replace

import pytest

from cloudprovider.sdk import (
    GiB,
    MachineState,
    MiB,
    MisconfiguredError,
    NoCapacityError,
    ResizeMode,
    ResizeSpec,
    Size,
)
from testbed.certs import Authority
from tests.support import tiny_guest
from tests.support.libvirt_hosts import GROWS, define, group, launch, ref
from tests.support.stock_image import ADDRESS
from tests.support.waiting import until

QEMU_CONF = "/etc/libvirt/qemu.conf"


def starts(backend, spec=None):
    made = backend.create(launch(spec))
    backend.delete(ref(made))
    return made.state is MachineState.RUNNING


@contextmanager
def pool_at(host, connect, path, *kind):
    """Yields a backend whose pool is there, and has the tiny guest's disk."""
    host.virsh("pool-define-as", "other", *(kind or ["dir"]), "--target", path)
    try:
        host.virsh("pool-start", "other", "--build")
        host.virsh("pool-autostart", "other")
        backend = connect(pool="other")
        backend.push_image("a", "tiny.qcow2", tiny_guest.build() / "tiny.qcow2", lambda _: None)
        yield backend
    finally:
        host.virsh("pool-destroy other; pool-undefine other")


def test_wrong_ssh_credentials_are_a_misconfiguration(host, connect, tmp_path):
    subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", tmp_path / "key"], check=True)
    strange = tmp_path / "another-host"
    strange.write_text(f"{ADDRESS} {(tmp_path / 'key.pub').read_text()}")
    for key, known_hosts, fix in (
        (tmp_path / "key", host.known_hosts, "authorize the provider's key"),
        (tmp_path / "missing", host.known_hosts, "authorize the provider's key"),
        (host.key, strange, "known_hosts"),
    ):
        with pytest.raises(MisconfiguredError, match=fix):
            connect(host.ssh_uri_with(key, known_hosts)).list_machines("a")


@pytest.mark.parametrize("fault", ["no files", "no key", "damaged key", "stranger", "other CA"])
def test_wrong_tls_credentials_are_a_misconfiguration(host, connect, tmp_path, fault):
    pki, stranger = tmp_path / "pki", Authority(tmp_path / "other", "other").client("hotnode")
    shutil.copytree(host.pki, pki)
    if fault == "no files":
        shutil.rmtree(pki)
    elif fault == "no key":
        (pki / "clientkey.pem").unlink()
    elif fault == "damaged key":
        (pki / "clientkey.pem").write_text("no key")
    elif fault == "stranger":
        shutil.copy(stranger.cert, pki / "clientcert.pem")
        shutil.copy(stranger.key, pki / "clientkey.pem")
    else:
        shutil.copy(stranger.ca, pki / "cacert.pem")
    with pytest.raises(MisconfiguredError, match="pkipath"):
        connect(f"qemu+tls://{ADDRESS}/system?pkipath={pki}").list_machines("a")


def test_machines_start_where_libvirt_does_not_hand_out_files(host, connect):
    change = f"cp -p {QEMU_CONF} /root; echo 'dynamic_ownership = 0' >> {QEMU_CONF}"
    with host.changed(change, f"cp -p /root/qemu.conf {QEMU_CONF}"):
        assert starts(connect())


def test_a_pool_may_be_anywhere_that_qemu_can_enter(host, connect):
    with pool_at(host, connect, "/srv/my vms/pool") as backend:
        assert backend.check([group()]) == []
        assert starts(backend)

        host.shell("chmod 700 '/srv/my vms/pool'")
        (finding,) = backend.check([group()])
        assert (finding.severity, finding.fix) == ("error", "chmod o+x '/srv/my vms/pool'")
        host.shell(f"{finding.fix}; chmod 700 '/srv/my vms'")
        with pytest.raises(MisconfiguredError, match="every directory above"):
            backend.create(launch())


def test_a_pool_on_nfs_that_squashes_root(host, connect):
    export = "exportfs -io rw,no_subtree_check,root_squash{} 127.0.0.1:/srv/export"
    host.shell("install -d -o libvirt-qemu -g libvirt-qemu /srv/export; systemctl start nfs-server")
    host.shell(export.format(",anonuid=$(id -u libvirt-qemu),anongid=$(id -g libvirt-qemu)"))
    nfs = ("netfs", "--source-host", "127.0.0.1", "--source-path", "/srv/export")
    with pool_at(host, connect, "/mnt/pool", *nfs) as backend:
        assert starts(backend)
        host.shell(export.format(""))
        with pytest.raises(MisconfiguredError, match="anonuid"):
            backend.create(launch())
        assert host.shell("ls /srv/export") == "tiny.qcow2\n"


def test_errors_mean_the_same_in_german(host, connect):
    drop_in = "/etc/systemd/system/libvirtd.service.d"
    german = f"mkdir {drop_in}; printf '[Service]\\nEnvironment=LANG=de_DE.UTF-8' >{drop_in}/a.conf"
    reload = "; systemctl daemon-reload"
    with host.changed(german + reload, f"rm -r {drop_in}{reload}"):
        with pytest.raises(MisconfiguredError, match="Kein passendes Gerät"):
            connect(bridge="nosuch0").create(launch())
        host.shell("mkdir -p /mnt/small; mount -t tmpfs -o size=2m,mode=755 tmpfs /mnt/small")
        with pool_at(host, connect, "/mnt/small") as backend:
            host.shell("cat /dev/zero > /mnt/small/filler || :")
            with pytest.raises(NoCapacityError):
                backend.create(launch())


def test_huge_pages_are_not_room_and_a_guest_on_them_takes_no_other(host, connect):
    def room():
        return connect(overcommit={"cpu": 64}).list_machines("a").room.memory

    before = room()
    host.virsh("allocpages", "2M", "128")
    try:
        assert room() == before - 256 * MiB
        define(
            host,
            "<domain type='kvm'><name>theirs</name><memory unit='MiB'>128</memory>"
            "<memoryBacking><hugepages/></memoryBacking><os><type>hvm</type></os></domain>",
        )
        host.virsh("start", "--paused", "theirs")
        assert room() == before - 256 * MiB
        host.virsh("destroy theirs; undefine theirs")
    finally:
        host.virsh("allocpages", "2M", "0")


def test_check_names_a_ceiling_that_keeps_machines_from_starting(host, connect):
    backend = connect()
    balloon = group(resize=ResizeSpec(mode=ResizeMode.BALLOON, max_memory=64 * GiB))
    wide = group(resize=replace(GROWS, max_memory=1024 * GiB))
    for spec, why in ((balloon, "it boots with 64Gi"), (wide, "the host's CPU has 40")):
        (finding,) = backend.check([spec])
        assert (finding.severity, why in finding.problem) == ("error", True)
    with pytest.raises(NoCapacityError):
        backend.create(launch(balloon))


def test_a_uefi_guest_gets_the_plain_build(host, connect):
    backend = connect()
    made = backend.create(launch(group(firmware="uefi")))
    definition = host.virsh("dumpxml", made.name)
    # At once, because a nested UEFI boot brings the emulated host down.
    backend.delete(ref(made))
    assert re.search(r"<loader .*/OVMF_CODE(_4M)?\.fd<", definition)


def test_uefi_works_where_there_are_only_secure_boot_builds(host, connect):
    masks = "/etc/qemu/firmware"
    hide = (
        f"mkdir -p {masks}; cd /usr/share/qemu/firmware\n"
        f"for file in $(grep -L secure-boot *); do touch {masks}/$file; done"
    )
    with host.changed(hide, f"rm -r {masks}"):
        backend, spec = connect(), group(firmware="uefi")
        assert backend.check([spec]) == []
        assert starts(backend, spec)


def test_other_machine_types_and_cpu_modes_start_and_take_dimms(connect):
    backend = connect()
    for machine_type in ("pc-q35-7.0", "pc"):
        spec = group(
            resize=GROWS, machineType=machine_type, cpuMode="host-passthrough", memoryHotplug="dimm"
        )
        assert backend.check([spec]) == []
        made = backend.create(launch(spec))
        backend.resize(made, Size(2, 512 * MiB))
        assert backend.list_machines("a").machines[0].size == Size(2, 512 * MiB)
        backend.delete(ref(made))


def test_a_guest_behind_the_default_network_gets_its_reserved_address(host, connect):
    backend = connect(bridge=None, network="default")
    (finding,) = backend.check([group()])
    host.shell(finding.fix)
    assert backend.check([group()]) == []
    made = backend.create(launch(group(boots=True)))
    address = tiny_guest.report(host, made.name).address
    assert f"ip='{address}'" in host.virsh("net-dumpxml", "default")
    until(lambda: backend.spare_memory(made))
    backend.delete(ref(made))
    host.virsh("net-destroy default; net-autostart --disable default")
