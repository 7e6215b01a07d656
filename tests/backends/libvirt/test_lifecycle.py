"""Making and removing machines on a real host, among other people's things."""

import io
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Event
from xml.etree.ElementTree import fromstring

import pycdlib
import pytest
import yaml

from cloudprovider.sdk import (
    GiB,
    MachineRef,
    MachineState,
    MiB,
    MisconfiguredError,
    NoCapacityError,
    RefusedError,
    Size,
)
from providers.libvirt import hotplug
from testbed.hypervisor import POOL
from tests.support.libvirt_hosts import (
    GROWS,
    SMALL,
    UNRESERVED,
    contents,
    define,
    foreign_domain,
    group,
    launch,
    listed,
    ref,
)


def seed_files(host, name):
    iso = pycdlib.PyCdlib()
    iso.open(str(next(host.pool_directory.glob(f"{name}.*.seed"))))
    files = {}
    for file in ("meta-data", "network-config", "user-data"):
        iso.get_file_from_iso_fp(data := io.BytesIO(), rr_path=f"/{file}")
        files[file] = data.getvalue().decode()
    iso.close()
    return files


@pytest.mark.parametrize("user_data", ["", "#cloud-config\r\nx: '<&> {0} é'\n\n"])
def test_the_seed_names_the_machine_and_passes_user_data_untouched(host, backend, user_data):
    backend.create(launch(name="123", user_data=user_data))
    files, domain = seed_files(host, "123"), fromstring(host.virsh("dumpxml", "123"))
    assert files["user-data"] == user_data
    identity = {"instance-id": domain.findtext("uuid"), "local-hostname": "123"}
    assert yaml.safe_load(files["meta-data"]) == identity
    (interface,) = yaml.safe_load(files["network-config"])["ethernets"].values()
    assert interface["match"]["macaddress"] == domain.find("devices/interface/mac").get("address")
    assert next(host.pool_directory.glob("123.*.seed")).stat().st_mode & 0o077 == 0


def test_names_and_records_reach_xml_as_text(host, connect):
    markup = """ <a b="c">&amp;'</a> """
    backend = connect(host.uri, cluster=markup)
    image = host.add_image(host.pool_directory / "tiny.qcow2", "a&b 'c'.qcow2")
    made = backend.create(replace(launch(group(image=image)), record={"note": markup}))
    assert listed(backend, made.name).record == {"note": markup}


def test_delete_spares_a_disk_that_somebody_attached_and_volumes_with_similar_names(host, backend):
    for name in ("claim.img", "web.qcow2", "web.hotnode-00000000.qcow2"):
        host.virsh("vol-create-as", POOL, name, "1M")
    before = contents(host)
    made = backend.create(launch(name="web"))
    claim = host.virsh("vol-path", "claim.img", "--pool", POOL).strip()
    host.virsh("attach-disk", "web", claim, "vdc", "--persistent")
    backend.delete(ref(made))
    assert contents(host) == before


def test_a_foreign_domain_of_the_same_name_is_neither_adopted_nor_deleted(host, backend):
    define(host, foreign_domain("web"))
    before = contents(host)
    with pytest.raises(RefusedError, match="not ours"):
        backend.create(launch(name="web"))
    backend.delete(MachineRef("web", "a"))
    assert contents(host) == before


def test_delete_refuses_a_machine_with_another_provider_id(backend):
    made = backend.create(launch())
    with pytest.raises(RefusedError):
        backend.delete(MachineRef(made.name, "a", "hotnode://lab/other"))
    assert listed(backend, made.name).state is MachineState.RUNNING


@pytest.mark.parametrize(
    "meddling",
    [
        ["suspend web"],
        ["managedsave web"],
        ["undefine web"],
        ["destroy web", "snapshot-create-as web"],
        ["destroy web", "domrename web renamed"],
    ],
    ids=lambda commands: commands[-1].split()[0],
)
def test_a_machine_that_somebody_meddled_with_is_listed_and_wholly_deleted(host, backend, meddling):
    before = contents(host)
    made = backend.create(launch(name="web"))
    for command in meddling:
        host.virsh(*command.split())
    backend.save_record(made, {"group": "changed"})
    assert listed(backend, "web").record == {"group": "changed"}
    backend.delete(ref(made))
    assert contents(host) == before


def test_delete_removes_rotated_console_logs(host, backend):
    before = contents(host)
    made = backend.create(launch())
    log = next(host.pool_directory.glob("*.console"))
    log.with_name(log.name + ".0").write_text("older output")
    backend.delete(ref(made))
    assert contents(host) == before


def test_a_stopped_machine_is_not_incomplete_and_a_repeated_create_leaves_it_off(host, backend):
    request = launch()
    backend.create(request)
    host.virsh("destroy", request.name)
    assert backend.create(request).state is MachineState.STOPPED
    assert listed(backend, request.name).state is MachineState.STOPPED


@pytest.mark.parametrize(
    ("changes", "spec", "kind", "message"),
    [
        ({"bridge": "nosuch0"}, group(), MisconfiguredError, "nosuch0"),
        ({"bridge": "nosuch0"}, group(firmware="uefi"), MisconfiguredError, "nosuch0"),
        ({"network": "nosuch"}, group(), MisconfiguredError, "nosuch"),
        ({"pool": "nosuch"}, group(), MisconfiguredError, "nosuch"),
        ({"virtualization": "kvm"}, group(), MisconfiguredError, "kvm"),
        ({}, group(kernel="nosuch"), MisconfiguredError, "no volume nosuch"),
        ({}, group(disk=32 * MiB), MisconfiguredError, "set disk to at least 64Mi"),
        ({"reserved": {"disk": "1Ei"}}, group(), NoCapacityError, "pool default has only"),
    ],
)
def test_a_create_that_fails_for_good_says_why_and_leaves_nothing(
    host, connect, changes, spec, kind, message
):
    before = contents(host)
    with pytest.raises(kind, match=f"^a: .*{message}"):
        connect(host.uri, **changes).create(launch(spec))
    assert contents(host) == before


def test_a_raw_image_that_was_copied_in_by_hand_can_be_used(host, backend):
    (host.pool_directory / "disk.raw").write_bytes(b"x" * MiB)
    made = backend.create(launch(group(image="disk.raw", disk=GiB)))
    disk = fromstring(host.virsh("dumpxml", made.name)).find("devices/disk")
    assert disk.find("backingStore/format").get("type") == "raw"


@pytest.fixture
def tight(host, connect):
    """A backend whose host has room for 640Mi: two small machines and one step of memory."""
    memory = connect(host.uri, overcommit={}).list_machines("a").room.memory
    reserved = UNRESERVED | {"memory": memory - 640 * MiB}
    return connect(host.uri, reserved=reserved, overcommit={"cpu": 64})


def test_concurrent_launches_never_take_more_than_the_room(host, tight):
    define(host, foreign_domain("theirs"))
    host.virsh("start", "theirs")
    with ThreadPoolExecutor() as pool:
        attempts = [pool.submit(tight.create, launch()) for _ in range(4)]
    outcomes = [type(attempt.exception()) for attempt in attempts]
    assert (outcomes.count(type(None)), outcomes.count(NoCapacityError)) == (1, 3)
    assert tight.list_machines("a").room.memory == 128 * MiB


def test_a_resize_needs_room_for_its_growth_only(host, tight):
    made = tight.create(launch(group(resize=GROWS)))
    with pytest.raises(NoCapacityError):
        tight.resize(made, Size(2, 768 * MiB))
    assert listed(tight, made.name).size == SMALL
    tight.resize(made, Size(1, 640 * MiB))
    define(host, foreign_domain("theirs"))
    host.virsh("start", "theirs")
    assert tight.list_machines("a").room.memory == -256 * MiB
    tight.resize(made, Size(2, 512 * MiB))
    assert listed(tight, made.name).size == Size(2, 512 * MiB)


def test_a_stuck_resize_keeps_its_room_and_holds_up_no_launch(tight, monkeypatch):
    made = tight.create(launch(group(resize=GROWS)))
    plugging, proceed = Event(), Event()
    monkeypatch.setattr(hotplug, "plug", lambda *_: (plugging.set(), proceed.wait(90)))
    with ThreadPoolExecutor() as pool:
        resize = pool.submit(tight.resize, made, Size(1, 512 * MiB))
        assert plugging.wait(90)
        with pytest.raises(NoCapacityError, match="128Mi left"):
            tight.create(launch())
        assert not resize.done()
        proceed.set()


def test_many_machines_are_made_and_deleted_at_once(host, connect, network):
    backend = connect(host.tcp_uri, network=network())
    before = contents(host)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: backend.delete(ref(backend.create(launch()))), range(8)))
    assert contents(host) == before
