"""The design's rules, checked at each of the provider's effects and answers."""

from cloudprovider.sdk import MachineState
from tests.simulation.engine import trace
from tests.simulation.engine.scheduler import require, scheduler
from tests.simulation.kubernetes import objects
from tests.simulation.kubernetes.client import TIMEOUT
from tests.simulation.kubernetes.objects import name_of
from tests.simulation.machines.hosts import FOREIGN
from tests.simulation.site import CEILING, SIZE
from tests.support.wire import DELETING

# Work that had begun as the pause came may take this long to reach its backend.
_PAUSE_TAKES = 30
_NOT_READY_COUNTS_FOR = 30
_RESTORE_COUNTS_FOR = 180
# The longest outage, and the time for which a lease is held.
_OVERLAP_AFTER_RESTORE = 20 + 10


class Rules:
    def __init__(self, world):
        self._world, self._ledger, self._hosts = world, world.ledger, world.hosts
        self.made = {}
        """By name, every machine that has ever existed."""
        self.failed = set()
        self._sent, self._deleting, self.let_go = set(), set(), set()
        self._sound_at, self._not_ready_at = {}, {}
        self._acting = None
        self._extra = set()
        """The successors of machines that seemed gone, and came back to a full group."""

    def note_successor(self, name, predecessor):
        if predecessor in self.let_go | self._extra:
            self._extra.add(name)

    def takes_over(self, process):
        self._acting = process

    def before_acting(self):
        process = scheduler.process
        # A restored Lease can name a replica that is just starting, beside the real leader.
        may_overlap = self._world.site.elects and self.after_restore(_OVERLAP_AFTER_RESTORE)
        is_alone = process is self._acting or may_overlap
        require(is_alone, f"{process.name} acts, though another provider has begun")

    def before_create(self, launch):
        ledger, name = self._ledger, launch.name
        request = ledger.launches.get(name)
        require(request, f"{name} is launched, though nobody asked for it")
        allowed = name in self._sent or request.may_be_acted_on() or ledger.amnesia
        require(allowed, f"{name} is launched, though its request failed")
        request.acted_on = True
        if name not in self._sent:
            self.require_no_pause(f"{name} is launched", request.group)
        self._sent.add(name)

    def after_create(self, vm):
        ledger, causes = self._ledger, self._world.causes
        for twin in self._hosts.ours():
            if twin.name == vm.name and twin is not vm:
                hosts = f"{twin.host.name} and {vm.host.name}"
                require(self._left_no_trace(vm), f"{vm.name} is doubled: it is on {hosts}")
                trace.note(f"the operator removes the first {vm.name}")
                twin.host.remove(vm.name)
            elif twin is not vm and set(twin.addresses) & set(vm.addresses):
                has_escaped = self._may_go(twin.name) and causes.happened("unlisted", twin.name)
                allowed = ledger.amnesia or has_escaped or self._seems_gone(twin.name)
                require(allowed, f"{vm.name} has the address of {twin.name}")
        self.made[vm.name], ledger.provider_ids[vm.provider_id] = vm, vm.name
        staying = [
            other.name
            for other in self._hosts.ours()
            if other.group == vm.group and not self._may_go(other.name)
            if other.name not in self._world.upkeep.given_a_successor | self._extra
            if not self._world.standby.is_unseen(other.name)
        ]
        within = len(staying) <= self._world.site.groups[vm.group]["maxSize"]
        require(within or ledger.amnesia, f"{vm.group} has passed its maxSize: {staying}")

    def before_delete(self, name):
        ledger, vm = self._ledger, self._hosts.find(name)
        if vm is None or name in self._deleting:
            return
        require(not vm.system_uuid, f"{name} is deleted, though it was only adopted")
        asked = [r for r in ledger.deletions.get(name, ()) if r.may_be_acted_on() or ledger.amnesia]
        half_made = vm.state is MachineState.INCOMPLETE
        handed_over = self._world.upkeep.handed_over
        needs_no_request = half_made or name in ledger.withdrawable or name in handed_over
        require(
            asked or needs_no_request, f"{name} is deleted, though no request for that succeeded"
        )
        if handed_over.get(name) and not asked:
            self._require_drained(vm)
        if len(asked) == 1 and not needs_no_request:
            asked[0].acted_on = True
            if asked[0].drains:
                self._require_drained(vm)
        self.require_no_pause(f"{name} is deleted", vm.group, "deletions")
        self._deleting.add(name)

    def before_resize(self, name, size):
        if (vm := self._hosts.find(name)) is None or vm.size.fits_in(size):
            return
        pods = self._workloads_on(name)
        needed = sum(map(objects.requests_of, pods), objects.NOTHING)
        fits = needed.fits_in(objects.in_millicores(size))
        require(
            fits or self.after_restore(),
            f"{name} is shrunk to {size} under {[*map(name_of, pods)]}",
        )

    def before_stop(self, name):
        if vm := self._hosts.find(name):
            self._require_drained(vm)

    def after_refusal(self, request):
        require(not request.acted_on, f"'{request.about}' took effect, though its request failed")

    def after_write(self, process, change, sent_at):
        name = name_of(change.new or change.old)
        if change.kind not in ("leases", "events"):
            trace.note(
                f"{process.name} {'wrote' if change.new else 'deleted'} {change.kind} {name}"
            )
        require(name != FOREIGN, "a Node that is not ours is touched")
        if change.kind == "configmaps":
            self._ledger.after_journal_write(process, sent_at)
        elif change.kind == "secrets" and (not process.alive or scheduler.now > sent_at + TIMEOUT):
            self._world.causes.note("stray secret", name)
        elif change.kind == "secrets" and name.endswith("token-key"):
            self._world.causes.note_stray_secrets()
        elif change.kind == "nodes" and change.new is None and (vm := self._hosts.find(name)):
            require(not vm.system_uuid, f"Node {name} is deleted, though it was only adopted")
            self._note_not_ready([] if objects.is_ready(change.old) else [name])
            allowed = self._may_go(name) or self._seems_gone(name)
            require(allowed, f"Node {name} is deleted, though its machine lives")

    def after_failed_read(self, error):
        require("not described" in str(error), f"a read of the autoscaler's failed: {error}")

    def after_reading(self, groups):
        self._note_not_ready(vm.name for vm in self._hosts.ours() if not self._is_ready(vm.name))
        listed = set()
        for group in groups:
            staying = [each for each in group.instances.values() if each.instanceState != DELETING]
            require(group.target == len(staying), f"the target of {group.id} is not its slots")
            self._check_sizes(group)
            for provider_id, status in group.instances.items():
                listed.add(name := self._ledger.name_of(provider_id))
                self._check_failure(name, status.errorInfo)
        standby = self._world.standby
        standby.after_reading(listed, [node for group in groups for node in group.nodes])
        members = listed | {name_of(node) for group in groups for node in group.nodes}
        for vm in self._hosts.inherited():
            require(vm.name not in members, f"{vm.name} is in a node group, though it was adopted")
        for vm in self._hosts.ours():
            if vm.joined_at and vm.name not in listed and not self._ledger.amnesia:
                allowed = standby.is_unseen(vm.name) or self._may_go(vm.name)
                allowed = allowed or self._seems_gone(vm.name)
                require(allowed, f"{vm.name} has left its group, though its machine lives")

    def after_status(self, status, pauses_before):
        lost = (pauses_before.keys() & self._ledger.pauses.keys()) - set(status.pauses)
        require(not lost, f"the pause of {sorted(lost)} is lost")
        for machine in status.machines:
            vm, node = self._hosts.find(machine.name), self._world.store.get("nodes", machine.name)
            as_asked = self._ledger.sizes.get(machine.name) == machine.wanted.cpu
            if machine.resize.state == "done" and as_asked and vm and node and not vm.ballooned:
                shown = objects.amounts(node["status"]["capacity"]).cpu == machine.wanted.cpu * 1000
                excused = self.after_restore() or self._ledger.amnesia
                require(shown or excused, f"the resize of {vm.name} is done, but does not show")

    def _check_sizes(self, group):
        """The autoscaler may copy the template, or any node, for the group's next node."""
        if group.id not in self._world.site.groups:
            return
        cpu = (CEILING if group.id == "balloon" else SIZE).cpu * 1000
        if group.template:
            shown = objects.amounts({"cpu": group.template.status.capacity["cpu"].string}).cpu
            require(shown == cpu, f"the template of {group.id} has {shown} millicores")
        for node in () if self._ledger.amnesia else group.nodes:
            require(name_of(node) != FOREIGN, f"a Node that is not ours is in {group.id}")
            shown = objects.amounts(node["status"]["capacity"]).cpu
            require(shown == cpu, f"{name_of(node)} is resized, and still in {group.id}")

    def _check_failure(self, name, error):
        if not error.errorCode:
            self._sound_at[name] = scheduler.now
        elif name not in self.failed:
            self.failed.add(name)
            sound_at = self._sound_at.get(name, self._ledger.launches[name].answered_at)
            explained = self._world.causes.explain(error.errorCode, name, sound_at)
            why = f"{name} has failed without a cause: {error.errorCode}, {error.errorMessage}"
            require(explained or self._ledger.amnesia, why)

    def require_no_pause(self, what, group, *other_scopes):
        since = self._ledger.paused_since(group, *other_scopes)
        require(scheduler.now < since + _PAUSE_TAKES, f"{what} during a pause")

    def _require_drained(self, vm):
        pods = [name_of(p) for p in self._workloads_on(vm.name) if not objects.is_terminating(p)]
        harmless = not pods or vm.state is not MachineState.RUNNING or self.after_restore()
        require(harmless, f"{vm.name} is taken down under {pods}, though it was to be drained")

    def _left_no_trace(self, vm):
        """In neither the journal nor the Nodes as they were restored, nor in its host's listing."""
        amnesia, name = self._ledger.amnesia, vm.name
        unlisted = amnesia and self._world.causes.happened("unlisted", name, amnesia.since)
        silent = amnesia and self._world.causes.happened("silence", vm.host.backend, amnesia.since)
        return (unlisted or silent) and name not in amnesia.nodes

    def after_restore(self, seconds=_RESTORE_COUNTS_FOR):
        """A restore brings pods back and lifts cordons, whatever has been seen to before."""
        since = max(scheduler.now - seconds, 0)
        return self._world.causes.happened("restore", "etcd", since)

    def _may_go(self, name):
        going = self._deleting, self.let_go, self._world.upkeep.handed_over
        return any(name in each for each in going) or self._ledger.may_go(name)

    def _seems_gone(self, name):
        """Unlisted, and with no Ready Node either: nothing tells it from one that is gone."""
        since = max(scheduler.now - _NOT_READY_COUNTS_FOR, 0)
        unready = self._not_ready_at.get(name, -1) >= since
        if unready and self._world.causes.happened("unlisted", name):
            self.let_go.add(name)
        return name in self.let_go

    def _note_not_ready(self, names):
        self._not_ready_at |= dict.fromkeys(names, scheduler.now)

    def _is_ready(self, name):
        node = self._world.store.get("nodes", name)
        return node is not None and objects.is_ready(node)

    def _workloads_on(self, name):
        pods = objects.pods_on(self._world.store, name)
        return [pod for pod in pods if not objects.is_daemon(pod)]
