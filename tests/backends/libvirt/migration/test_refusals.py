"""What keeps a machine on its host. It runs on there, and neither host has changed."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from xml.etree.ElementTree import fromstring

import libvirt
import pytest

from cloudprovider.sdk import MachineState, NoCapacityError, RefusedError
from providers.libvirt.domains import Domain, Guest
from providers.libvirt.migration import obstacles
from tests.backends.libvirt.migration.steps import LIB, autostarts
from tests.support import tiny_guest
from tests.support.libvirt_hosts import (
    UNRESERVED,
    contents,
    define,
    foreign_domain,
    group,
    host_entry,
    launch,
    listed,
    ref,
)
from tests.support.waiting import until


@pytest.fixture
def stays(a, b, connect):
    """Asks for a move, with these changes to the target's settings or else the backend's."""

    def ask(machine, why, error=RefusedError, target=None, **changes):
        hosts = [host_entry("a", a.uri), host_entry("b", b.uri, **target or {})]
        backend = connect(hosts=hosts, **changes)

        def state():
            definition = a.virsh("dumpxml", "--inactive", machine.name)
            return contents(a), contents(b), autostarts(a), definition, a.virsh("list")

        before = state()
        with pytest.raises(error, match=f"^{machine.name} cannot move to b: .*{why}"):
            backend.migrate(machine, "b")
        assert state() == before

    return ask


def test_a_target_that_lacks_something_is_told_what(b, backend, stays):
    made = backend.create(launch())
    stays(made, "no started pool fast", target={"pool": "fast"})
    stays(made, "b has no bridge br9", target={"bridge": "br9"})
    stays(made, "b has no started network lan", target={"network": "lan"})
    stays(made, "no room", NoCapacityError, target={"reserved": {"memory": "64Ti"}})
    stays(made, "has only", NoCapacityError, target={"reserved": UNRESERVED | {"disk": "64Ti"}})
    stays(made, "migrationAddress", target={"migrationAddress": None})


def test_a_missing_or_different_image_is_refused(a, b, connect, storage, stays):
    storage((a, "fast", f"{LIB}/fast"))
    image = storage((b, "fast", f"{LIB}/fast")) / "tiny.qcow2"
    made = connect(a.uri, pool="fast").create(launch())
    image.write_bytes(image.read_bytes()[:-1] + b"!")
    stays(made, r"tiny\.qcow2 in pool fast there differs", pool="fast")
    image.unlink()
    b.virsh("pool-refresh fast")
    stays(made, r"no volume tiny\.qcow2: .*hotnode image push", target={"pool": "fast"})


def test_an_image_that_is_replaced_is_compared_again(a, b, connect, storage):
    storage((a, "fast", f"{LIB}/fast"))
    image = storage((b, "fast", f"{LIB}/fast")) / "tiny.qcow2"
    backend = connect(a.uri, b.uri, pool="fast")
    made = backend.create(launch())
    image.write_bytes(image.read_bytes()[:-1] + b"!")
    with pytest.raises(RefusedError, match="differs"):
        backend.migrate(made, "b")
    image.write_bytes((tiny_guest.build() / image.name).read_bytes())
    backend.migrate(made, "b")
    assert b.domains() == [made.name]


@pytest.mark.parametrize("kind", ["network", "bridge"])
def test_an_address_on_a_hosts_own_network_cannot_follow(a, connect, network, stays, kind):
    backend = connect(a.uri, **{kind: network()})
    made = backend.create(launch())
    stays(made, "exists only inside a")
    backend.delete(ref(made))


def test_what_somebody_else_has_put_there_is_in_the_way(a, b, backend, stays):
    made = backend.create(launch())
    (disk,) = (name for name in a.volumes() if name.endswith(".qcow2") and made.name in name)
    (b.pool_directory / disk).write_text("theirs")
    stays(made, "has a volume .* already")
    backend.clear_after_migration(made, "b")
    assert (b.pool_directory / disk).read_text() == "theirs"
    (b.pool_directory / disk).unlink()

    a.virsh("vol-create-as default data.img 1M")
    a.virsh("attach-disk", made.name, f"{LIB}/images/data.img", "vdz", "--config")
    stays(made, "hotnode did not make that disk")
    define(b, foreign_domain(made.name))
    stays(made, "has its name or UUID")
    a.virsh("snapshot-create-as", made.name)
    stays(made, "snapshots")
    a.virsh("suspend", made.name)
    stays(made, "not running")


def test_an_older_qemu_is_refused(a, backend, stays, monkeypatch):
    made, first = backend.create(launch()), a.virsh("hostname").strip()

    def version(connection):
        return 10_000_003 if connection.getHostname() == first else 7_002_022

    monkeypatch.setattr(libvirt.virConnect, "getVersion", version)
    stays(made, r"QEMU is 7\.2 there and 10\.0 on a")


def test_a_migration_that_takes_too_long_ends_and_holds_up_no_listing(a, b, backend, stays):
    made = backend.create(launch(group(boots=True)))
    slow = {"bandwidth": "1Mi", "timeout": "4s"}
    with ThreadPoolExecutor() as threads:
        attempt = threads.submit(stays, made, "not over in 4s", migration=slow)
        arriving = until(lambda: listed(backend, made.name, "b"))
        assert arriving.state is not MachineState.RUNNING
        assert listed(backend, made.name, "a").state is MachineState.RUNNING
        assert not attempt.done()
        attempt.result()


def test_a_pci_device_cannot_follow(mock_host):
    address = "<address domain='0' bus='3' slot='0' function='0'/>"
    device = f"<hostdev mode='subsystem' type='pci'><source>{address}</source></hostdev>"
    xml = foreign_domain("gpu", kind="test").replace("</os>", f"</os><devices>{device}</devices>")
    with closing(libvirt.open(mock_host(xml))) as connection:
        guest = Guest(Domain.read(connection.lookupByName("gpu")), mark=None)
        (reason,) = obstacles.of_the_machine(guest)
    assert "PCI" in reason


@pytest.mark.parametrize(
    ("mode", "model", "features", "lacks"),
    [
        ("host-passthrough", "EPYC", "avx sha", False),
        ("host-passthrough", "EPYC", "sha", True),
        ("host-passthrough", "Skylake", "avx", True),
        ("custom", "Skylake", "", False),
    ],
)
def test_a_passed_through_cpu_needs_its_like(mode, model, features, lacks):
    def host(model, features):
        listed = "".join(f"<feature name='{name}'/>" for name in features.split())
        return fromstring(f"<c><host><cpu><model>{model}</model>{listed}</cpu></host></c>")

    domain = fromstring(f"<domain type='kvm'><cpu mode='{mode}'/></domain>")
    assert obstacles.lacks_its_cpu(domain, host("EPYC", "avx"), host(model, features)) is lacks
