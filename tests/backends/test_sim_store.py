import os
from pathlib import Path

import pytest

from cloudprovider.sdk import GiB, MachineState, MisconfiguredError, Size
from providers.sim.store import DiskStore, MemoryStore, Stored

SIZE, HOSTS, ON_EACH = Size(2, GiB), [f"h{number}" for number in range(20)], 10


def machine(name, host, size=SIZE):
    return Stored(
        cluster="test",
        group="workers",
        name=name,
        provider_id=name,
        host=host,
        state=MachineState.RUNNING,
        size=size,
        boot_size=SIZE,
        ceiling=None,
        disk=GiB,
        record={},
        user_data="",
    )


def names_on(store, host):
    return {resident.machine.name for resident in store.on(host)[0]}


def one_round(store):
    return {host: names_on(store, host) for host in HOSTS}


@pytest.fixture
def crowded(tmp_path):
    """It has just looked through its directory."""
    for host in HOSTS:
        for number in range(ON_EACH):
            DiskStore(tmp_path).put(machine(f"{host}-{number}", host))
    store = DiskStore(tmp_path)
    for _ in range(2):
        store.used("h0")
    return store


@pytest.mark.parametrize("kind", [DiskStore, lambda _: MemoryStore()], ids=["disk", "memory"])
def test_a_hosts_total_follows_resizes_moves_and_removals(kind, tmp_path):
    store = kind(tmp_path)
    for name in "abc":
        store.put(machine(name, "h0"))
    store.put(machine("a", "h0", Size(5, 3 * GiB)))
    store.put(machine("b", "h1"))
    store.remove("c")
    assert (names_on(store, "h0"), store.used("h0")) == ({"a"}, Size(5, 3 * GiB))
    assert (names_on(store, "h1"), store.used("h1")) == ({"b"}, SIZE)


def test_among_few_files_a_new_one_shows_at_once(tmp_path):
    store = DiskStore(tmp_path)
    store.put(machine("a", "h0"))
    assert store.used("h1") == Size(0, 0)
    DiskStore(tmp_path).put(machine("b", "h1"))
    assert store.used("h1") == SIZE


def test_an_edit_or_a_removal_shows_in_the_hosts_next_listing(crowded, tmp_path):
    edited = tmp_path / "machines/h0-0.json"
    edited.write_text(edited.read_text().replace('"cpu": 2', '"cpu": 12', 1))
    (tmp_path / "machines/h0-1.json").unlink()
    residents, used = crowded.on("h0")
    assert (len(residents), used) == (9, Size(28, 9 * GiB))


def test_a_new_or_moved_machine_shows_after_one_round_of_listings(crowded, tmp_path):
    DiskStore(tmp_path).put(machine("new", "h0"))
    DiskStore(tmp_path).put(machine("moved", "unlisted"))
    one_round(crowded)
    assert "new" in names_on(crowded, "h0")
    DiskStore(tmp_path).put(machine("moved", "h0"))
    one_round(crowded)
    assert "moved" in names_on(crowded, "h0")


def test_a_listing_looks_at_its_own_hosts_files_and_a_claim_at_none(crowded, monkeypatch):
    seen, stat = [], os.stat
    with monkeypatch.context() as patch:
        patch.setattr(os, "stat", lambda path, **options: seen.append(path) or stat(path))
        crowded.used("h1")
        listed = names_on(crowded, "h0")
    assert sorted(Path(path).stem for path in seen) == sorted(listed)


def test_a_broken_file_fails_listings_until_it_is_mended(tmp_path):
    store, broken = DiskStore(tmp_path), tmp_path / "machines/b.json"
    store.put(machine("a", "h0"))
    broken.write_text("{")
    for _ in range(2):
        with pytest.raises(MisconfiguredError, match=r"b\.json"):
            store.on("h0")
    broken.unlink()
    assert names_on(store, "h0") == {"a"}
