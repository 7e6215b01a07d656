"""One pass of the growth loop, and the planner alone on the same input.

It runs in this process, with no other loop, on a site whose provider has stopped.
"""

import statistics
import time
from functools import partial

import structlog

from cloudprovider import app, config
from cloudprovider.fleet.placement import free_room
from cloudprovider.growth import limits, planner
from cloudprovider.growth.grower import Grower
from cloudprovider.growth.snapshot import GrowthSnapshot
from cloudprovider.journal import MemoryStore
from cloudprovider.standby.stuck_pods import wake_for_pods
from tests.support.waiting import until
from tests.support.world import SteppedRuntime

RUNS = 3


def measure(site):
    """Medians of CPU seconds, and how many pods a pass gives a reservation."""
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    provider, runtime = _provider_with_nodes_coming(site)
    context, kube, fleet = provider.context, provider.context.kube, provider.context.fleet
    snapshot = GrowthSnapshot(context, kube, fleet)
    given = snapshot.wanting_growth, snapshot.candidates, free_room(fleet), kube.volumes()
    passes, plans = [], []
    for _ in range(RUNS):
        context.state.update(lambda _: fleet)
        grower = Grower(context, kube, partial(wake_for_pods, context, kube))
        # The first call only notices the pods, and waits for a lull.
        grower.reconcile()
        runtime.time += 1
        passes.append(_cpu_seconds(grower.reconcile))
        plans.append(_cpu_seconds(lambda: planner.plan(*given, allowance=limits.allowance(fleet))))
    kube.stop()
    return statistics.median(passes), statistics.median(plans), len(context.fleet.reservations)


def _provider_with_nodes_coming(site):
    loaded, runtime = config.load(site.provider.config_file), SteppedRuntime()
    runtime.time = time.time()
    backends, api = app.open_backends(loaded), app.connect(loaded)
    provider = app.Provider(loaded, backends, MemoryStore(), runtime, api)
    kube = provider.context.kube
    for informer in (kube.nodes, kube.pods, kube.extras):
        informer.start()
    until(lambda: kube.is_current and kube.extras.is_settled and kube.volumes(), timeout=300)
    for _ in range(2):
        provider.inventory.reconcile()
        while runtime.pending:
            runtime.pending.pop()[1]()
    for group in site.shape.groups:
        provider.autoscaler.increase(group, 2)
    return provider, runtime


def _cpu_seconds(work):
    began = time.thread_time()
    work()
    return time.thread_time() - began
