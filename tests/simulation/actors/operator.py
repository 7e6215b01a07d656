"""A person with the hotnode command."""

import random
from contextlib import suppress

from cloudprovider.rpc.generated import admin_pb2 as pb
from cloudprovider.sdk import MachineState
from tests.simulation.actors.replicas import CallError
from tests.simulation.engine import trace
from tests.simulation.engine.scheduler import scheduler
from tests.simulation.kubernetes import objects
from tests.simulation.machines.hosts import NEVER

_HOPELESS = ("brake holds", "backs off")


def calling(method, request):
    return lambda provider: getattr(provider.admin, method)(request)


class Operator:
    def __init__(self, world):
        self._world, self._ledger = world, world.ledger

    def status(self):
        return self._world.replicas.call(calling("Status", pb.StatusRequest()))

    def do_something(self):
        actions = {
            self._add: 5,
            self._delete: 4,
            self._resize: 6,
            self._pause: 1,
            self._cordon: 0.3,
            self._replace: 1,
            self._drain_host: 0.7,
            self._change_image: 0.7,
        }
        (action,) = random.choices(list(actions), actions.values())
        with suppress(CallError):
            pauses = dict(self._ledger.pauses)
            status = self.status()
            self._world.rules.after_status(status, pauses)
            if status.pauses and random.random() < 0.3:
                self._resume()
            else:
                action(status)

    def tidy_up(self, status):
        """What the provider leaves to people, and says so."""
        if status.pauses:
            self._resume()
        for host in status.hosts:
            there = [machine for machine in status.machines if machine.host == host.name]
            if host.cordoned and not any(machine.upkeep.stage for machine in there):
                self._set_cordon(host.name, False)
        if any("hotnode host forget" in warning for warning in status.warnings):
            self._forget_missing(status)
        for machine in status.machines:
            vm = None if machine.adopted else self._world.hosts.find(machine.name)
            if vm and self._needs_a_person(machine, vm):
                trace.note(f"the operator boots {vm.name} on its host")
                vm.boot()
        self._clear_nodes(status)

    def _needs_a_person(self, machine, vm):
        is_coming_back = (
            vm.state is MachineState.RUNNING and scheduler.now < vm.kubelet_from < NEVER
        )
        if machine.state not in ("stopped", "notReady") or is_coming_back:
            return False
        due, repairs = machine.upkeep, "repair" in self._world.site.groups[machine.group]
        return not repairs or due.stuck or any(text in due.waiting_for for text in _HOPELESS)

    def pause_if_behind(self):
        """Returns whether it has paused everything, on seeing launches pile up."""
        with suppress(CallError):
            if sum(machine.state == "creating" for machine in self.status().machines) > 2:
                self._ledger.pause("everything", calling("Pause", pb.PauseRequest()))
                return True
        return False

    def _clear_nodes(self, status):
        store = self._world.store
        known = {machine.name for machine in status.machines}
        for node in store.all("nodes"):
            name = objects.name_of(node)
            if self._ledger.amnesia and name not in known and self._has_gone(name):
                trace.note(f"the operator deletes Node {name}, which no journal knows")
                store.remove("nodes", node)

    def _has_gone(self, name):
        return name in self._world.rules.made and not self._world.hosts.find(name)

    def _add(self, _):
        group, count = random.choice(list(self._world.site.groups)), random.randint(1, 3)
        self._ledger.add(group, count, calling("Add", pb.AddRequest(group=group, count=count)))

    def _delete(self, status):
        if status.machines:
            machine, force = random.choice(status.machines), random.random() < 0.3
            names, drains = [machine.name], not force and machine.state == "running"
            request = pb.DeleteRequest(machines=names, force=force, drain_timeout_seconds=30)
            self._ledger.delete(names, calling("Delete", request), drains=drains, certain=force)

    def _replace(self, status):
        if running := [m for m in status.machines if m.state == "running"]:
            machine, force = random.choice(running), random.random() < 0.2
            request = pb.ReplaceRequest(machine=machine.name, force=force, drain_timeout_seconds=30)
            self._ledger.replace(machine.name, machine.group, calling("Replace", request))

    def _drain_host(self, _):
        host = random.choice(list(self._world.hosts.all.values()))
        self._world.causes.note("cordon", host.backend)
        self._world.upkeep.drained_hosts.add(host.name)
        request = pb.DrainHostRequest(host=host.name)
        self._ledger.send(f"drain {host.name}", calling("DrainHost", request))

    def _change_image(self, _):
        group = random.choice(list(self._world.site.groups))
        trace.note(f"the operator gives {group} a new image")
        self._world.causes.note("new image", group)
        self._world.site.change_image(group)

    def _resize(self, status):
        groups = self._world.site.groups
        running = [
            m
            for m in status.machines
            if m.state == "running" and "resize" in groups.get(m.group, ())
        ]
        if running:
            name, cpu = random.choice(running).name, random.choice((2, 3, 4))
            request = pb.ResizeRequest(machine=name, cpu=cpu, memory=f"{2 * cpu}Gi")
            self._ledger.resize(name, cpu, calling("Resize", request))

    def _pause(self, _):
        group = random.choice(list(self._world.site.groups))
        scope, request = random.choice(
            [
                ("everything", pb.PauseRequest()),
                ("deletions", pb.PauseRequest(deletions=True)),
                (f"group/{group}", pb.PauseRequest(group=group)),
            ]
        )
        self._ledger.pause(scope, calling("Pause", request))

    def _resume(self):
        self._ledger.resume(calling("Resume", pb.PauseRequest()))

    def _cordon(self, status):
        if status.hosts:
            host = random.choice(status.hosts)
            self._set_cordon(host.name, not host.cordoned)

    def _set_cordon(self, host, cordoned):
        self._world.causes.note("cordon", self._world.hosts.all[host].backend)
        request = pb.CordonHostRequest(host=host, cordoned=cordoned)
        self._ledger.send(f"cordon {host}: {cordoned}", calling("CordonHost", request))

    def _forget_missing(self, status):
        """Only after looking on the host, as the warning asks."""
        for host in status.hosts:
            there = [machine for machine in status.machines if machine.host == host.name]
            absent = [m for m in there if not self._world.hosts.find(m.name)]
            doubted = [m for m in there if m not in absent and m.state != "running"]
            if host.answering and absent and not doubted:
                request = pb.ForgetHostRequest(host=host.name)
                self._ledger.send(f"forget {host.name}", calling("ForgetHost", request))
