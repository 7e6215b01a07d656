"""A sleeping machine is no part of its group until it is asked for."""

import json
import re
from collections import Counter

from cloudprovider.sdk import MachineState
from tests.simulation.engine import trace
from tests.simulation.engine.scheduler import require
from tests.simulation.kubernetes import objects
from tests.simulation.kubernetes.objects import name_of


def is_for_standby(record):
    return "standby" in json.loads(record.get("extras", "{}"))


class Standby:
    def __init__(self, world):
        self._world, self._ledger = world, world.ledger
        self.pooled, self.asked_for, self.counted = set(), set(), set()
        """Those launched for a pool; of them, those woken; and those shown to the autoscaler."""
        self.events = Counter()

    def judge(self, fleet, old, new):
        """Sees each decision, as `Upkeep.follow` does."""
        if new is None:
            return
        if old is None and new.record.standby:
            self.pooled.add(new.name)
        if old is None and not self._ledger.is_serving and self._may_launch(fleet, new):
            self._ledger.note_successor(new.name, new.record.group)
        if old and old.record.standby and not new.record.standby:
            self.asked_for.add(new.name)
            self._note("woken for a pod" if new.waking.for_pods else "woken on request", new)
        is_ours_to_delete = old and (old.record.standby or old.waking) and not old.leaving
        if is_ours_to_delete and new.deleting and not self._ledger.is_serving:
            self._world.upkeep.handed_over[new.name] = True
            self._note("given up while waking" if old.waking else "removed from the pool", new)

    def _may_launch(self, fleet, new):
        replaces_one = any(slot.waking for slot in fleet.slots.in_group(new.record.group))
        return new.record.standby or replaces_one

    def _note(self, event, slot):
        trace.note(f"standby: {slot.name} is {event}")
        self.events[event] += 1
        self._world.mishaps.crash_in_upkeep("a change of the pool")

    def is_unseen(self, name):
        return name in self.pooled and name not in self.counted

    def before_sleep(self, vm):
        require(vm.name in self.pooled, f"{vm.name} is put to sleep, and was never on standby")
        is_spare = vm.name not in self.counted or self._ledger.amnesia
        require(is_spare, f"{vm.name} is put to sleep, though it is in its group")
        self._world.rules.before_stop(vm.name)
        self._world.rules.require_no_pause(f"{vm.name} is put to sleep", vm.group)

    def before_wake(self, vm):
        require(vm.name in self.asked_for, f"{vm.name} is woken, though nobody asked for it")

    def after_reading(self, listed, nodes):
        for name in listed & self.pooled:
            require(name in self.asked_for, f"{name} is in its group, though it is on standby")
            self.counted.add(name)
        for node in () if self._world.rules.after_restore() else nodes:
            is_closed = objects.STANDBY_TAINT in objects.taints_of(node)
            in_use = any(objects.pods_on(self._world.store, name_of(node)))
            require(in_use or not is_closed, f"{name_of(node)} could be copied with its taint")

    def disagreements(self, status):
        site, store = self._world.site, self._world.store
        for machine in (each for each in status.machines if each.state == "standby"):
            vm, node = self._world.hosts.find(machine.name), store.get("nodes", machine.name)
            if not (vm and node and vm.state is MachineState.STOPPED and is_for_standby(vm.record)):
                yield f"{machine.name} is called standby, but is not asleep with its record"
            elif not (
                objects.STANDBY_TAINT in objects.taints_of(node) and objects.is_suspended(node)
            ):
                yield f"the Node of {machine.name} is not marked as suspended"
        for group in status.groups:
            wanted = site.groups.get(group.name, {}).get("standby", {}).get("count", 0)
            least = 0 if self._may_lack(group.name) else min(wanted, group.max_size - group.size)
            if not least <= group.standby <= wanted:
                yield f"{group.name} has {group.standby} asleep, and should have {wanted}"

    def is_true_warning(self, text):
        """A pool that has no room says so for as long as that lasts."""
        stalled = re.match(r"refilling the standby pool of (\S+) is stalled: .* has room", text)
        return stalled and self._may_lack(stalled[1])

    def _may_lack(self, group):
        site = self._world.site
        return site.is_tight or site.groups.get(group, {}).get("machine", {}).get("static")
