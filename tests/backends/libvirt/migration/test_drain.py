"""`hotnode host drain` on real hosts, through a provider that is killed on the way."""

import pytest

from tests.backends.libvirt.migration.relay import CONFIRM, FINISH, Relay
from tests.backends.libvirt.migration.steps import autostarts, parts_on
from tests.support import tiny_guest
from tests.support.libvirt_hosts import settings
from tests.support.provider import Provider
from tests.support.waiting import until


def config(*uris, machine=None, **changes):
    backend = {"type": "libvirt", "inventoryInterval": "500ms", **settings(uris, **changes)}
    machine = machine or {"image": tiny_guest.SETTINGS["image"]}
    workers = {"backend": "kvm", "maxSize": 3, "cpu": 1, "memory": "256Mi", "machine": machine}
    return {"backends": {"kvm": backend}, "groups": {"workers": workers}}


def fill_a(provider, count=1):
    provider.cli("host", "cordon", "b")
    names = sorted(machine["name"] for machine in provider.add("workers", count))
    provider.cli("host", "uncordon", "b")
    return names


def at_rest(provider):
    """Each machine's host, once none has anything left to do."""

    def hosts():
        machines = provider.machines().values()
        is_busy = any("upkeep" in each or each["state"] != "running" for each in machines)
        return not is_busy and {each["name"]: each["host"] for each in machines}

    return until(hosts, "the machines to come to rest")


def test_every_machine_moves_and_nothing_stays(a, b, tmp_path):
    uefi = {"image": tiny_guest.SETTINGS["image"], "firmware": "uefi"}
    with Provider(tmp_path, config(a.uri, b.uri, machine=uefi)) as provider:
        names, whole = fill_a(provider, 3), parts_on(a)
        provider.cli("host", "drain", "a")
        assert (parts_on(a), parts_on(b), sorted(autostarts(b))) == (set(), whole, names)
        assert at_rest(provider) == dict.fromkeys(names, "b")


@pytest.mark.parametrize("end", ["a", "b"], ids=["called off", "carried on"])
def test_a_provider_that_is_killed_during_the_copy_leaves_one_machine(a, b, tmp_path, end):
    slow = config(a.uri, b.uri, machine=tiny_guest.SETTINGS, migration={"bandwidth": "1Mi"})
    with Provider(tmp_path, slow) as provider:
        (name,), whole = fill_a(provider), parts_on(a)
        boot = tiny_guest.report(a, name).boot
        provider.cli("host", "drain", "a", "--no-wait")
        until(lambda: "Memory processed" in a.virsh("domjobinfo", name))
        if end == "a":
            provider.cli("host", "uncordon", "a")
        provider.kill()
        del provider.config["backends"]["kvm"]["migration"]
        provider.start()

        home, away = (a, b) if end == "a" else (b, a)
        assert at_rest(provider) == {name: end}
        assert (parts_on(home), parts_on(away), autostarts(home)) == (whole, set(), [name])
        assert {each.boot for each in tiny_guest.reports(home.console(name))} <= {boot}


@pytest.mark.parametrize(("step", "end"), [(FINISH, "a"), (CONFIRM, "b")])
def test_a_drain_that_is_called_off_at_the_handover_leaves_one_machine(a, b, tmp_path, step, end):
    with (
        Relay(step) as relay,
        Provider(tmp_path, config(relay.uri_for(a), relay.uri_for(b))) as provider,
    ):
        (name,), whole = fill_a(provider), parts_on(a)
        provider.cli("host", "drain", "a", "--no-wait")
        until(lambda: relay.has_broken)
        provider.cli("host", "uncordon", "a")
        provider.kill()
        provider.config |= config(a.uri, b.uri)
        provider.start()

        home, away = (a, b) if end == "a" else (b, a)
        assert at_rest(provider) == {name: end}
        assert (parts_on(home), parts_on(away), autostarts(home)) == (whole, set(), [name])
