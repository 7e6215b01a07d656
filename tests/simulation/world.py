"""One seed's world, and its course: storms of faults, each followed by a calm."""

import base64
import json
import random
import threading
from contextlib import suppress
from functools import partial

from tests.simulation.actors.autoscaler import Autoscaler
from tests.simulation.actors.mishaps import Mishaps
from tests.simulation.actors.operator import Operator
from tests.simulation.actors.owner import Owner
from tests.simulation.actors.replicas import CallError, Replicas
from tests.simulation.checks import calm
from tests.simulation.checks.causes import Causes
from tests.simulation.checks.ledger import Ledger
from tests.simulation.checks.rules import Rules
from tests.simulation.checks.standby import Standby
from tests.simulation.checks.upkeep import Upkeep
from tests.simulation.engine import trace
from tests.simulation.engine.faults import Faults
from tests.simulation.engine.scheduler import scheduler
from tests.simulation.engine.threads import processor
from tests.simulation.kubernetes.kubelets import Kubelets
from tests.simulation.kubernetes.network import Conditions
from tests.simulation.kubernetes.server import Server
from tests.simulation.kubernetes.store import Store
from tests.simulation.kubernetes.workloads import Workloads
from tests.simulation.machines.hosts import Hosts
from tests.simulation.site import Site

_STORMS = 3
_LULLS = 0.2
# A stored deadline of 15 minutes is later by as much as the wall clock has since been set back.
_TIME_TO_SETTLE = 45 * 60


class World:
    def __init__(self):
        processor.preemption = random.choice((0, 0.01, 0.1))
        processor.step = random.choice((0.001, 0.004, 0.01))
        self.site, self.faults = Site(), Faults()
        self.store, self.api_conditions = Store(), Conditions()
        self.server, self.hosts = Server(self.store), Hosts(self.site)
        self.ledger, self.causes = Ledger(self), Causes(self)
        self.rules, self.replicas = Rules(self), Replicas(self)
        self.kubelets, self.workloads = Kubelets(self), Workloads(self)
        self.operator, self.mishaps = Operator(self), Mishaps(self)
        self.owner, self.upkeep = Owner(self), Upkeep(self)
        self.standby = Standby(self)
        self.store.add("configmaps", _cluster_info())

    def run(self):
        trace.note(str(self.site))
        self.replicas.start()
        for actor in (self.kubelets, self.workloads, self.upkeep, Autoscaler(self)):
            scheduler.spawn(actor.run)
        for _ in range(_STORMS):
            self._storm(random.uniform(60, 240), ends_in_lull=random.random() < _LULLS)
            self._calm()
        scheduler.stop()

    def work_in_progress(self, host=None):
        """Whether a request, launch, deletion or resize is under way, on `host` if one is given."""
        ledger = self.ledger
        for vm in host.vms.values() if host else self.hosts.vms():
            joining = vm.group and vm.joined_at is None and vm.name not in self.rules.failed
            leaving = vm.name in ledger.owed_deletions and not ledger.pauses
            if joining or leaving or vm.record.get("resize", "null") != "null":
                return True
        if host:
            return False
        return bool(ledger.awaited or (self._launches_due() and not ledger.pauses))

    def _launches_due(self):
        ledger, rules = self.ledger, self.rules
        ended = rules.made, rules.failed, ledger.withdrawable, ledger.deletions
        return set(ledger.owed_launches).difference(*ended)

    def _storm(self, seconds, ends_in_lull):
        trace.note("STORM")
        self.faults.begin_storm()
        end, over = scheduler.now + seconds, threading.Event()

        def repeat(action, every):
            while not over.wait(random.expovariate(1 / every)):
                action()

        self.workloads.change_demand()
        scheduler.spawn(partial(repeat, self.workloads.change_demand, 12))
        scheduler.spawn(partial(repeat, self.mishaps.strike, 1.5))
        scheduler.spawn(partial(repeat, self.operator.do_something, 3))
        scheduler.spawn(partial(repeat, self.owner.do_something, 5))
        while scheduler.now < end and not (ends_in_lull and self.operator.pause_if_behind()):
            scheduler.wait(3)
        over.set()
        self.faults.end_storm()
        self.mishaps.heal()
        if scheduler.now < end:
            self._lull()

    def _lull(self):
        """The operator has paused, and stays away, until the provider's longest timers run out."""
        trace.note("LULL")
        if self.replicas.leader and random.random() < 0.8:
            self.replicas.crash(self.replicas.leader)
        scheduler.wait(random.uniform(15.5, 17) * 60)

    def _calm(self):
        trace.note("CALM")
        deadline, open_points = scheduler.now + _TIME_TO_SETTLE, ["the provider does not answer"]
        while open_points and scheduler.now < deadline:
            scheduler.wait(3)
            with suppress(CallError):
                status = self.operator.status()
                open_points = list(calm.disagreements(self, status))
                self.operator.tidy_up(status)
                self.owner.tidy_up(status)
        if open_points:
            scheduler.fail(f"the cluster does not settle: {'; '.join(open_points)}")
        self.owner.wishes = {vm.name: bool(vm.record) for vm in self.hosts.inherited()}
        self.ledger.after_calm()


def _cluster_info():
    cluster = {"certificate-authority-data": base64.b64encode(b"a certificate").decode()}
    return {
        "metadata": {"name": "cluster-info", "namespace": "kube-public"},
        "data": {"kubeconfig": json.dumps({"clusters": [{"cluster": cluster}]})},
    }
