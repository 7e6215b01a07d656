"""Random histories of calls, faults and crashes, against the rules that must always hold."""

from contextlib import suppress

from hypothesis import seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from cloudprovider.fleet import records
from cloudprovider.fleet.errors import RefusalError
from cloudprovider.journal import JournalError
from cloudprovider.sdk import GiB, MachineState, Size
from tests.support.sim import WORKERS
from tests.support.wire import DELETING
from tests.support.world import World

BOUNDS = {"workers": (1, 5), "other": (0, 2)}
HOST_CPUS = 8
IDS = ["workers", "workers.resized", "other", "other.resized"]

faults = st.fixed_dictionaries(
    {
        "effect": st.just("tryAgain"),
        "operation": st.sampled_from([None, "list", "create", "delete", "saveRecord", "resize"]),
        "host": st.sampled_from([None, "a", "b"]),
        "when": st.sampled_from(["before", "midway", "after"]),
    }
) | st.fixed_dictionaries(
    {"effect": st.sampled_from(["noCapacity", "misconfigured"]), "operation": st.just("resize")}
)
index = st.integers(0, 20)


@seed(20260101)
class Histories(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        groups = {
            name: WORKERS | {"minSize": low, "maxSize": high}
            for name, (low, high) in BOUNDS.items()
        }
        self.world = world = World(
            hosts=[{"name": h, "cpu": HOST_CPUS} for h in "ab"], groups=groups
        )
        (first,) = world.add()
        self.foreign = world.machines()[first.name].model_copy(
            update={"name": "theirs", "cluster": "prod"}
        )
        world.sim.store.put(self.foreign)
        world.run()
        self.template = world.client.template_bytes("workers")
        self.owed = {first.name}
        """Slots that were granted and have not been named for deletion."""
        self.seen = set()
        self.pinned = None

    def reads(self):
        client = self.world.client
        return client.groups(), {group: client.instances(group) for group in IDS}

    def pick(self, number):
        slots = sorted(self.world.fleet.slots)
        return self.world.fleet.slots[slots[number % len(slots)]]

    def write(self, call):
        """Returns whether the call was accepted. If it was not, it must have changed nothing."""
        before = self.world.fleet
        try:
            call()
        except (RefusalError, JournalError):
            assert self.world.fleet is before
            return False
        self.pinned = self.pinned and self.reads()
        return True

    @rule(group=st.sampled_from(IDS), delta=st.integers(-1, 3))
    def increase(self, group, delta):
        before, target = set(self.world.fleet.slots), self.world.client.target(group)
        if self.write(lambda: self.world.client.increase(group, delta)):
            assert group in BOUNDS
            assert self.world.client.target(group) == target + delta > target
            self.owed |= self.world.fleet.slots.keys() - before

    @rule(group=st.sampled_from(IDS), delta=st.integers(-3, -1))
    def decrease(self, group, delta):
        made = {name for name, slot in self.world.fleet.slots.items() if slot.is_made}
        if self.write(lambda: self.world.client.decrease(group, delta)):
            withdrawn = {name for name in self.owed if self.world.fleet.slots[name].deleting}
            assert len(withdrawn) <= -delta
            assert not withdrawn & made
            self.owed -= withdrawn

    @precondition(lambda self: self.world.fleet.slots)
    @rule(group=st.sampled_from(IDS), numbers=st.lists(index, min_size=1, max_size=2))
    def delete(self, group, numbers):
        slots = [self.pick(number) for number in numbers]
        if self.write(lambda: self.world.client.delete(group, *(slot.id for slot in slots))):
            assert all(group.startswith(slot.record.group) for slot in slots)
            self.owed -= {slot.name for slot in slots}

    @precondition(lambda self: self.world.fleet.slots)
    @rule(number=index, cpu=st.integers(2, 5), gibs=st.integers(4, 6))
    def resize(self, number, cpu, gibs):
        with suppress(RefusalError, JournalError):
            self.world.resize(self.pick(number), cpu, gibs * GiB)

    @rule(chosen=st.lists(faults, max_size=2), journal_fails=st.integers(0, 5))
    def set_faults(self, chosen, journal_fails):
        self.world.faults(*chosen)
        self.world.journal.failing = journal_fails == 5

    @rule(flush=st.booleans(), seconds=st.sampled_from([0.5, 3, 20, 200]))
    def reconcile(self, flush, seconds):
        self.world.runtime.time += seconds
        self.world.reconcile(flush)

    @precondition(lambda self: self.world.runtime.pending)
    @rule(number=index)
    def finish_one_thread(self, number):
        pending = self.world.runtime.pending
        pending.pop(number % len(pending))[1]()

    @rule(seconds=st.sampled_from([1, 2, 5]))
    def run(self, seconds):
        self.world.run(seconds)

    @rule()
    def refresh(self):
        self.world.client.refresh()
        self.pinned = self.reads()

    @rule()
    def crash(self):
        self.world.restart()
        self.pinned = None

    @invariant()
    def the_view_changes_only_by_refresh_or_own_writes(self):
        if not self.world.provider.context.refreshes.autoscaler_present:
            self.pinned = None
        assert self.pinned in (None, self.reads())

    @invariant()
    def targets_and_bounds_follow_from_the_instances(self):
        client, (bounds, instances) = self.world.client, self.reads()
        for group, listed in instances.items():
            assert client.target(group) == sum(s.instanceState != DELETING for s in listed.values())
            assert {client.group_of(each) for each in listed} <= {group}
        for group, (low, high) in BOUNDS.items():
            moved = client.target(f"{group}.resized")
            assert bounds[group] == (max(low - moved, 0), max(high - moved, 0))
            assert bounds[f"{group}.resized"] == (min(moved, low), 0)
            assert len(self.world.fleet.members(group)) <= high

    @invariant()
    def no_accepted_request_is_lost(self):
        assert {s.name for s in self.world.fleet.slots.values() if not s.deleting} == self.owed

    @invariant()
    def only_named_machines_are_deleted(self):
        machines = self.world.machines()
        assert machines["theirs"] == self.foreign
        assert self.seen & self.owed <= machines.keys()
        self.seen |= machines.keys()

    @invariant()
    def a_changed_machine_has_left_its_group(self):
        for name, machine in self.world.machines().items():
            if machine.size != machine.boot_size:
                assert records.decode(machine.record).resized
                assert self.world.fleet.slots[name].record.resized
        assert self.world.client.template_bytes("workers") == self.template

    def teardown(self):
        """Once the faults end, everything settles: nothing is left over, and nothing is missing."""
        world = self.world
        world.faults()
        world.journal.failing = False
        world.run(15).run(300, step=20).run(10)
        machines, slots = world.machines(), world.fleet.slots
        assert slots.keys() == self.owed
        assert machines.keys() - {"theirs"} <= self.owed
        for name, slot in slots.items():
            if not slot.failure:
                assert machines[name].state is MachineState.RUNNING
                assert machines[name].size == slot.record.wanted
                assert records.decode(machines[name].record) == slot.record
                assert slot.record.resized == (slot.record.wanted != Size(2, 4 * GiB))
                assert not slot.record.resize


TestHistories = Histories.TestCase
TestHistories.settings = settings(
    max_examples=80, stateful_step_count=60, deadline=None, database=None
)
