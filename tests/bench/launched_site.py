"""`hotnode serve` with no machines, which the autoscaler's calls then take to a site's size."""

import atexit
import shutil
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from cloudprovider.fleet import records
from cloudprovider.fleet.k8s.names import INITIAL_RESOURCES_ANNOTATION
from cloudprovider.rpc.generated.externalgrpc_pb2 import NodeGroupIncreaseSizeRequest
from testbed.controlplane import TOKEN_SECRETS, ControlPlane
from tests.bench.flood import Calls
from tests.bench.stand_ins import StandIns
from tests.bench.usage import cpu_seconds, resident_mib
from tests.support.cluster import NODES, find_tools
from tests.support.provider import Provider
from tests.support.sim import Sim
from tests.support.waiting import until

# Three rounds of listings.
REST = 15
_PATIENCE = 1800


class Cost(NamedTuple):
    calls: Calls
    launch_cpu: float
    launch_seconds: float
    rest_share: float
    """Of one core."""
    empty_mib: float
    peak_mib: float
    rest_mib: float


@contextmanager
def empty_site(shape, *, kubernetes):
    with ExitStack() as stack:
        directory = Path(tempfile.mkdtemp(prefix="hotnode-"))
        # Not before: ext4 without a journal makes each new file pay for all that were just deleted.
        atexit.register(shutil.rmtree, directory)
        plane = None
        if kubernetes:
            plane = ControlPlane(directory / "plane", find_tools(), controllers=())
            # Refusing a flood of pods would take the scheduler longer than all the rest.
            stack.enter_context(stack.enter_context(plane).scheduler_frozen())
        yield Site(shape, directory, plane, stack)


class Site:
    def __init__(self, shape, directory, plane, stack):
        self.shape, self.plane, self.sim = shape, plane, Sim(directory / "sim")
        self.provider = Provider(directory, shape.config(self.sim.directory, plane))
        stack.callback(self.provider.kill)
        self.provider.start()
        if plane:
            self.stand_ins = StandIns(plane, shape, self.sim.directory, stack)
            self.stand_ins.start("kubelets")

    def launch(self):
        """Returns the calls, the CPU and the time that it took, and the memory before it."""
        process, client = self.provider.process, self.provider.client
        until(lambda: all(g["template"] != "unavailable" for g in self.provider.status()["groups"]))
        empty, _ = resident_mib(process)
        began, before = time.monotonic(), cpu_seconds(process)
        client.refresh()
        calls = self._ask_for_machines()
        self._wait_until_launched(self._targets(calls))
        return calls, cpu_seconds(process) - before, time.monotonic() - began, empty

    def launch_and_keep(self):
        process = self.provider.process
        calls, *launch, empty = self.launch()
        _, peak = resident_mib(process)
        if self.plane:
            self.stand_ins.run("fill_nodes")
        time.sleep(5)
        before = cpu_seconds(process)
        time.sleep(REST)
        share = (cpu_seconds(process) - before) / REST
        return Cost(calls, *launch, share, empty, peak, resident_mib(process)[0])

    def _ask_for_machines(self):
        calls, client, size = Calls(), self.provider.client, self.shape.in_a_group
        for group in self.shape.groups:
            request = NodeGroupIncreaseSizeRequest(id=group, delta=size)
            while not calls.make("IncreaseSize", client.stub.NodeGroupIncreaseSize, request):
                assert calls.failed.total() < 100, calls.failed
                if client.refresh().target(group) >= size:
                    break
        return calls

    def _targets(self, calls):
        client = self.provider.client.refresh()
        targets = {group: client.target(group) for group in self.shape.groups}
        if extra := sum(targets.values()) - self.shape.machines:
            calls.notes.append(f"{extra} machines too many, from failed calls that took effect")
        return targets

    def _wait_until_launched(self, targets):
        """The provider is asked last, because asking it again and again would add to its time."""
        files = self.sim.directory / "machines"
        self._wait(lambda: len(list(files.glob("*.json"))) == sum(targets.values()))
        if self.plane:
            self._wait(lambda: not self.plane.api.items(f"{TOKEN_SECRETS}&limit=1"))
            self._wait(self._records_are_saved)
            self._wait(self._nodes_are_annotated)
        groups = set(self.shape.groups)

        def all_run():
            client = self.provider.client.refresh()
            while groups and len(client.running(group := min(groups))) == targets[group]:
                groups.remove(group)
            return not groups

        self._wait(all_run)

    def _records_are_saved(self):
        residents = (each for host in self.shape.hosts for each in self.sim.store.on(host)[0])
        return all(records.decode(each.machine.record).initial_resources for each in residents)

    def _nodes_are_annotated(self):
        annotations = (n["metadata"].get("annotations", {}) for n in self.plane.api.items(NODES))
        return all(INITIAL_RESOURCES_ANNOTATION in each for each in annotations)

    def _wait(self, condition):
        until(condition, timeout=_PATIENCE, interval=self.shape.machines / 5000)
