"""Disruption has one path and one budget: each decision is held against what is really so."""

import math
from collections import Counter

from cloudprovider.fleet.disruptions import Reason, Stage
from cloudprovider.sdk import MachineState
from tests.simulation.engine import trace
from tests.simulation.engine.scheduler import require, scheduler
from tests.simulation.kubernetes import objects
from tests.simulation.site import REPAIR_AFTER

PLANNED = (Reason.HOST_DRAIN, Reason.OUTDATED, Reason.EXPIRED)
# How long the truth can go unseen, behind a watch that lags and a provider that is frozen.
_LAG = 60
_BRAKE = 0.2
_LEFT_TO_PEOPLE = ("backs off", "no other host of its zone is open")


class Upkeep:
    def __init__(self, world):
        self._world, self._ledger, self._site = world, world.ledger, world.site
        self.begun = Counter()
        """By reason."""
        self.given_a_successor, self.warned, self.drained_hosts = set(), set(), set()
        self.handed_over = {}
        """The machines that upkeep may delete, and whether each must have been drained."""
        self._unready_since, self._ailed = {}, {}
        self._shielded_since, self._size_at_first = {}, {}

    def run(self):
        while True:
            scheduler.wait(1)
            self._look()

    def _look(self):
        store, now, vms = self._world.store, scheduler.now, self._world.hosts.vms()
        nodes = {vm.name: store.get("nodes", vm.name) for vm in vms if vm.joined_at}
        unready = {name for name, node in nodes.items() if not (node and objects.is_ready(node))}
        ailing = unready | {vm.name for vm in vms if vm.state is MachineState.STOPPED}
        shielded = {
            pod["spec"].get("nodeName")
            for pod in store.all("pods")
            if "annotations" in pod["metadata"] and not objects.is_daemon(pod)
            if not objects.is_terminating(pod)
        }
        self._unready_since = {n: self._unready_since.get(n, now) for n in unready}
        self._shielded_since = {n: self._shielded_since.get(n, now) for n in shielded}
        for name in ailing:
            first, last = self._ailed.get(name, (now, now))
            self._ailed[name] = first if now < last + _LAG else now, now

    def follow(self, state):
        """Sees each decision before the journal does, and so also those that a crash cuts short."""

        def judged(decide, before):
            if (after := decide(before)) is not before:
                for name in dict.fromkeys(after.slots.changed):
                    for judge in (self._judge, self._world.standby.judge):
                        judge(before, before.slots.get(name), after.slots.get(name))
            return after

        commit = state.commit
        state.commit = lambda decide: commit(lambda fleet: judged(decide, fleet))

    def _judge(self, fleet, old, new):
        if new is None:
            return
        if old is None and new.succession:
            self._ledger.note_successor(new.name, new.record.group)
            self._world.rules.note_successor(new.name, new.replaces)
        if old and old.succession and not new.succession and new.leaving and not old.leaving:
            self.handed_over.setdefault(new.name, False)
        was, now = old and old.disruption, new.disruption
        if not (now and old and old.is_kept):
            return
        self._look()
        begins = not was or was.reason is not now.reason
        if begins:
            self._judge_reason(fleet, new)
        if now.stage is not Stage.ADD or new.deleting:
            is_asked = new.deleting and new.name in self._ledger.deletions
            if (begins or was.stage is Stage.ADD) and not is_asked:
                self._judge_outage(fleet, new)
            if new.deleting and new.is_being_replaced:
                must_go = now.reason in (Reason.INTERRUPTION, Reason.REPAIR)
                self.handed_over[new.name] = now.drain_timeout is not None and not must_go
        if begins or was.stage is not now.stage or new.deleting:
            trace.note(f"upkeep of {new.name}: {now.reason}, {now.stage}, deleting: {new.deleting}")
            self._world.mishaps.crash_in_upkeep("delete" if new.deleting else now.stage)

    def _judge_reason(self, fleet, slot):
        name, reason, group = slot.name, slot.disruption.reason, self._group(slot)
        vm, rollout = self._world.hosts.find(name), group.get("rollout", {})
        self.begun[reason.value] += 1
        self._size_at_first[name] = vm and vm.size
        if slot.disruption.successor:
            self.given_a_successor.add(name)
        holds = {
            Reason.INTERRUPTION: name in self.warned,
            Reason.REQUEST: name in self._ledger.replacements,
            Reason.REPAIR: "repair" in group and self._needs_repair(name, vm),
            Reason.HOST_DRAIN: slot.host in self.drained_hosts,
            Reason.OUTDATED: rollout.get("auto") and (not vm or vm.image != self._image(group)),
            Reason.EXPIRED: "maxAge" in rollout and (not vm or self._is_old(vm, rollout)),
        }[reason]
        require(holds, f"{name} is disrupted for {reason}, which does not hold")
        is_replaced = slot.is_being_replaced
        require(not (is_replaced and slot.record.adopted), f"{name} is adopted, and is replaced")
        self._world.rules.require_no_pause(f"{name} is disrupted", slot.record.group, "deletions")
        if reason is Reason.REPAIR:
            peers = self._peers(fleet, slot)
            broken = [each.name for each in peers if self._is_long_down(each)]
            is_few = len({*broken, name}) <= math.ceil(_BRAKE * len(peers))
            require(is_few, f"{name} is repaired, though the brake should hold: {broken}")

    def _judge_outage(self, fleet, slot):
        """The machine is about to be drained, restarted or paused for a migration."""
        name, disruption = slot.name, slot.disruption
        if disruption.reason is Reason.INTERRUPTION:
            return
        if disruption.successor and not slot.deleting:
            self._judge_successor(name, disruption.successor)
        if disruption.reason is Reason.REQUEST:
            return
        is_shielded = scheduler.now > self._shielded_since.get(name, math.inf) + _LAG
        has_node = self._world.store.get("nodes", name)
        require(not (is_shielded and has_node), f"{name} is disrupted under a do-not-disrupt pod")
        if disruption.reason in PLANNED and not self._has_ailed(name, for_at_least=0):
            peers = self._peers(fleet, slot)
            down = [each.name for each in peers if each.name != name and self._is_down(each)]
            limit = self._group(slot).get("disruption", {}).get("max", "10%")
            allowed = (
                limit if isinstance(limit, int) else math.ceil(int(limit[:-1]) * len(peers) / 100)
            )
            require(len(down) < allowed, f"{name} passes the budget of {allowed}, beside {down}")

    def _judge_successor(self, name, successor):
        vm, size = self._world.rules.made.get(successor), self._size_at_first.get(name)
        require(vm and vm.joined_at, f"{name} is drained before {successor} has joined")
        is_as_large = not size or size.fits_in(vm.size) or name in self._ledger.resizes_asked
        require(is_as_large or self._ledger.amnesia, f"{successor} has {vm.size}, not {size}")

    def _group(self, slot):
        return self._site.groups.get(slot.record.group, {})

    def _image(self, group):
        return group.get("machine", {}).get("image", "")

    def _is_old(self, vm, rollout):
        launch = self._ledger.launches.get(vm.name)
        asked_at = launch.asked_at if launch else math.inf
        has_stepped = self._world.causes.happened("step", "clock")
        return has_stepped or scheduler.now >= asked_at + int(rollout["maxAge"][:-1]) - 1

    def _peers(self, fleet, slot):
        return [s for s in fleet.slots.in_group(slot.record.group) if not s.record.standby]

    def _needs_repair(self, name, vm):
        # Launched a second time after a restore, it may never join.
        return not vm or self._has_ailed(name) or (self._ledger.amnesia and not vm.joined_at)

    def _has_ailed(self, name, for_at_least=REPAIR_AFTER - 2):
        first, last = self._ailed.get(name, (math.inf, -math.inf))
        return first + for_at_least <= scheduler.now < last + _LAG

    def _is_long_down(self, slot):
        """Starting, resizing and leaving have their own deadlines, and are no sign of trouble."""
        is_settled = slot.health.proven and slot.is_kept and not slot.record.resize
        since = self._unready_since.get(slot.name, math.inf)
        return is_settled and not slot.is_migrating and scheduler.now > since + _LAG

    def _is_down(self, slot):
        worked_on = slot.disruption and slot.disruption.stage is not Stage.ADD
        is_extra = slot.succession is not None
        return not is_extra and slot.health.proven and (worked_on or self._is_long_down(slot))

    def before_reboot(self, name):
        vm = self._world.hosts.find(name)
        wanted = not vm or self._site.groups.get(vm.group, {}).get("repair", {}).get("restartFirst")
        require(wanted and self._needs_repair(name, vm), f"{name} is restarted with no cause")

    def disagreements(self, status):
        """In a calm, all upkeep ends, or says what it is that only time or a person can change."""
        causes = self._world.causes
        for machine in status.machines:
            due = machine.upkeep
            is_excused = due.stuck or any(text in due.waiting_for for text in _LEFT_TO_PEOPLE)
            if machine.taking_over or due.stage or (due.reason and not is_excused):
                yield f"the upkeep of {machine.name} has not ended: {due.stage} {due.waiting_for}"
            vm, group = self._world.hosts.find(machine.name), self._site.groups.get(machine.group)
            rolls = vm and group and group.get("rollout", {}).get("auto") and not machine.adopted
            if rolls and vm.image != self._image(group) and not due.reason:
                yield f"{machine.name} is outdated, and nothing is done about it"
        for vm in self._world.hosts.ours():
            if vm.name in self.warned:
                yield f"{vm.name} has had a spot warning"
        for host in self._world.hosts.all.values():
            for name in sorted(host.leftovers):
                if self._ledger.amnesia or causes.happened("meddling", name):
                    host.leftovers.remove(name)
                else:
                    yield f"a migration has left parts of {name} on {host.name}"
