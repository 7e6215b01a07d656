"""Faults that last, or that come between calls. Each counts once, however many calls it spoils."""

import random

from cloudprovider.sdk import MachineState, Notice, NoticeKind
from tests.simulation.engine.scheduler import scheduler
from tests.simulation.kubernetes import objects
from tests.simulation.kubernetes.server import delete_pod
from tests.simulation.machines.hosts import NEVER

_SPOT_WARNING = 120


class Mishaps:
    def __init__(self, world):
        self._world = world
        self._backup = None
        self._kinds = {
            "crash": (self._crash, 2),
            "failover": (self._fail_over, 1),
            "provider freezes": (self._freeze, 1),
            "wall clock steps": (self._step_clock, 3),
            "API is down": (self._stop_api, 1),
            "API is slow": (self._slow_api, 1),
            "etcd is restored from a backup": (self._restore, 1),
            "host is silent": (self._silence_host, 3),
            "host hides its machines": (self._hide_machines, 3),
            "machine is destroyed": (self._destroy, 1),
            "machine is powered off": (self._power_off, 1),
            "machine migrates": (self._migrate, 2),
            "guest restarts": (self._reboot, 2),
            "kubelet is silent": (self._silence_kubelet, 2),
            "balloon is deleted": (self._delete_balloon, 1),
            "kubelet dies": (self._kill_kubelet, 1),
            "Node is deleted": (self._delete_node, 0.5),
            "spot warning": (self._warn, 1),
        }

    def strike(self):
        """Each returns what it did and the host that it hit, or None if it found nothing to hit."""
        world = self._world
        (kind,) = random.choices(list(self._kinds), [usual for _, usual in self._kinds.values()])
        if world.faults.allows(kind) and (hit := self._kinds[kind][0]()):
            about, host = hit
            world.faults.count(kind, about, world.work_in_progress(host))

    def crash_in_upkeep(self, stage):
        """Some stages are too short for the other crashes to meet them often."""
        world, kind, process = self._world, f"crash in upkeep, at {stage}", scheduler.process
        if world.faults.pick({kind: 0.1}, process.name, lambda: True):
            scheduler.after(random.uniform(0, 1.5), lambda: world.replicas.crash(process))

    def heal(self):
        self._backup = None
        self._world.replicas.set_clock_error(0)

    def _crash(self, down_for=None):
        if process := self._world.replicas.leader:
            self._world.replicas.crash(process, down_for=down_for)
            return process.name, None
        return None

    def _fail_over(self):
        """A leader that is back sooner takes its own lease again."""
        return self._crash(down_for=25) if len(self._world.replicas.running) > 1 else None

    def _freeze(self):
        if process := self._world.replicas.leader:
            seconds = random.choice((2, 8, 20))
            process.frozen_until = max(process.frozen_until, scheduler.now + seconds)
            for backend in self._world.site.hosts:
                self._world.causes.note("silence", backend)
            return f"{process.name} for {seconds} s", None
        return None

    def _step_clock(self):
        replicas = self._world.replicas
        error = 0 if replicas.clock_error else random.choice((-1, 1)) * random.uniform(5, 800)
        replicas.set_clock_error(error)
        self._world.causes.note("step", "clock")
        return f"to {error:+.0f} s", None

    def _stop_api(self):
        conditions, seconds = self._world.api_conditions, random.choice((1, 3, 8, 20))
        conditions.down_until = max(conditions.down_until, scheduler.now + seconds)
        conditions.restarts += 1
        self._world.store.wake_watchers()
        return f"for {seconds} s", None

    def _slow_api(self):
        seconds = random.randint(5, 20)
        self._world.api_conditions.slow_until = scheduler.now + seconds
        return f"for {seconds} s", None

    def _restore(self):
        world, (backup, self._backup) = self._world, (self._backup, None)
        if backup is None:
            self._backup = world.store.back_up()
            return None
        about, _ = self._stop_api()
        journal, bump = world.ledger.stored_journal(), random.random() < 0.5
        world.store.restore(backup, bump_revision=bump)
        world.ledger.after_restore(journal)
        world.kubelets.restart_all()
        return f"down {about}, revision bumped: {bump}", None

    def _silence_host(self):
        host, seconds = self._any_host(), random.choice((3, 8, 15, 40, 80))
        host.silent_until, host.hangs = scheduler.now + seconds, random.random() < 0.5
        return f"{host.name} for {seconds} s, hanging: {host.hangs}", host

    def _hide_machines(self):
        host, seconds = self._any_host(), random.choice((1, 5, 20, 45))
        names = [vm.name for vm in self._world.hosts.ours() if vm.host is host]
        host.hidden_until |= dict.fromkeys(names, scheduler.now + seconds)
        return (f"{host.name} for {seconds} s", host) if names else None

    def _any_host(self):
        return random.choice(list(self._world.hosts.all.values()))

    def _on_a_running_machine(self, harm):
        running = [vm for vm in self._world.hosts.ours() if vm.state is MachineState.RUNNING]
        if not running:
            return None
        harm(vm := random.choice(running))
        return vm.name, vm.host

    def _destroy(self):
        return self._on_a_running_machine(self._take_away)

    def _take_away(self, vm):
        for cause in ("destroyed", "meddling"):
            self._world.causes.note(cause, vm.name)
        vm.host.remove(vm.name)

    def _warn(self):
        if not (vms := [vm for vm in self._world.hosts.ours() if vm.host.backend == "cloud"]):
            return None
        vm = random.choice(vms)
        notice = Notice(provider_id=vm.provider_id, kind=NoticeKind.INTERRUPTION, message="spot")
        self._world.hosts.notices += [notice] * random.choice((1, 2))
        self._world.upkeep.warned.add(vm.name)
        scheduler.after(_SPOT_WARNING, lambda: self._take_away(vm))
        return vm.name, vm.host

    def _migrate(self):
        source, target = self._any_host(), self._any_host()
        movable = [vm for vm in source.vms.values() if vm.record.get("joined") == "true"]
        if not (movable and source is not target and source.backend == target.backend == "metal"):
            return None
        vm = random.choice(movable)
        vm.host, target.vms[vm.name] = target, source.vms.pop(vm.name)
        for cause in ("unlisted", "meddling"):
            self._world.causes.note(cause, vm.name)
        return f"{vm.name} from {source.name} to {target.name}", target

    def _power_off(self):
        return self._on_a_running_machine(lambda vm: setattr(vm, "state", MachineState.STOPPED))

    def _reboot(self):
        return self._on_a_running_machine(lambda vm: vm.boot())

    def _silence_kubelet(self):
        return self._on_a_running_machine(lambda vm: vm.silence_kubelet(random.uniform(10, 70)))

    def _kill_kubelet(self):
        return self._on_a_running_machine(lambda vm: vm.silence_kubelet(NEVER))

    def _delete_node(self):
        store, vms = self._world.store, self._world.hosts.ours()
        known = [vm for vm in vms if vm.record.get("joined") == "true"]
        if not (known and (node := store.get("nodes", (vm := random.choice(known)).name))):
            return None
        store.remove("nodes", node)
        return vm.name, vm.host

    def _delete_balloon(self):
        store = self._world.store
        if balloons := list(filter(objects.is_daemon, store.all("pods"))):
            delete_pod(store, pod := random.choice(balloons))
            return pod["spec"]["nodeName"], None
        return None
