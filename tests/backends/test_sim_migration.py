import pytest

from cloudprovider.sdk import MachineState, NoCapacityError, RefusedError, TryAgainError
from providers.sim import Fault, SimBackend, SimSettings
from tests.support.sim import foreign_machine

HOSTS = [{"name": "a"}, {"name": "b"}, {"name": "full", "cpu": 1}]


@pytest.fixture(params=["in memory", "on disk"])
def sim_with(request, tmp_path):
    def make(shared_storage=False, **fields):
        state_dir = tmp_path if request.param == "on disk" else None
        settings = SimSettings(hosts=HOSTS, state_dir=state_dir, shared_storage=shared_storage)
        sim = SimBackend("ours", settings)
        sim.store.put(foreign_machine("vm", "a", cluster="ours", **fields))
        return sim

    return make


def on(sim, host):
    (machine,) = sim.list_machines(host).machines
    return machine


def test_a_move_leaves_a_copy_on_the_source_until_it_is_cleared(sim_with):
    sim = sim_with()
    sim.migrate(on(sim, "a"), "b")
    assert sim.copies.all() == ["vm@a"]
    sim.clear_after_migration(on(sim, "b"), "a")
    assert sim.copies.all() == []


@pytest.mark.parametrize("host", ["a", "b"])
def test_a_fault_midway_on_either_host_leaves_a_copy_on_the_target(sim_with, host):
    sim = sim_with()
    sim.faults.active = [Fault(effect="tryAgain", operation="migrate", host=host, when="midway")]
    with pytest.raises(TryAgainError):
        sim.migrate(on(sim, "a"), "b")
    assert sim.copies.all() == ["vm@b"]
    sim.clear_after_migration(on(sim, "a"), "b")
    assert sim.copies.all() == []


def test_a_full_host_takes_no_machine(sim_with):
    sim = sim_with()
    with pytest.raises(NoCapacityError):
        sim.migrate(on(sim, "a"), "full")
    assert sim.copies.all() == []


def test_an_adopted_machine_is_refused_without_shared_storage(sim_with):
    sim = sim_with(adopted=True)
    with pytest.raises(RefusedError, match="shared storage"):
        sim.migrate(on(sim, "a"), "b")


def test_an_adopted_machine_moves_on_shared_storage(sim_with):
    sim = sim_with(shared_storage=True, adopted=True)
    sim.migrate(on(sim, "a"), "b")
    assert (on(sim, "b").name, sim.copies.all()) == ("vm", [])


def test_a_stopped_machine_cannot_move_until_it_is_rebooted(sim_with):
    sim = sim_with(state="stopped")
    with pytest.raises(RefusedError, match="not running"):
        sim.migrate(on(sim, "a"), "b")
    sim.reboot(on(sim, "a"))
    assert (on(sim, "a").state, sim.store.get("vm").boots) == (MachineState.RUNNING, 1)
