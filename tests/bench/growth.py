"""From a new pod to a running one: by a new VM, hot-plug, balloon and standby, on real guests.

Three machines boot, one at a time, and each then grows three times. Three more for each mode of
standby settle with one DaemonSet pod, as kube-proxy would be, unless BENCH_BARE is set. They sleep
until their Nodes are NotReady, and are woken one at a time.
The baseline is flattered: a new VM has no such pod to start, and IncreaseSize is called the moment
the pod is unschedulable, where the autoscaler would first finish its scan interval. The balloon
machine's boot includes its balloon's.
"""

import http.client
import io
import itertools
import json
import os
import re
import statistics
import sys
import threading
import time
from contextlib import closing, redirect_stdout, suppress
from functools import partial

import libvirt

from cloudprovider.fleet.k8s.names import BALLOON_POD_LABEL, GROUP_LABEL
from testbed.image import WORKLOAD_IMAGE
from tests.e2e.lab import PATIENCE, eventually, running_lab
from tests.support import machine
from tests.support.cluster import NODES, is_ready
from tests.support.waiting import until

RUNS = 3
PHASES = ("pending", "host call", "size shown", "taint off", "bound", "Running")
NEW_VM, GROWTHS, SLEEPS = "new VM", ("memory", "vcpus", "balloon"), ("paused", "saved")
"""Each way but the first is also the name of a group."""
TARGETS = {
    "memory": (10, 8),
    "vcpus": (10, 8),
    "balloon": (10, 7),
    "paused": (10, 8),
    "saved": (6, 3.5),
}
"""How many times as fast as a new VM each should be, and must be."""


class History:
    """Every version of a collection's objects, with the time at which a watch brought it."""

    def __init__(self, api, path):
        self._versions = []
        self._changed = threading.Condition()
        connection = http.client.HTTPSConnection(api.endpoint, context=api.tls)
        connection.request("GET", f"{path}?watch=true&resourceVersion=0&timeoutSeconds=86400")
        threading.Thread(target=self._read, args=(connection.getresponse(),), daemon=True).start()

    def _read(self, response):
        with suppress(OSError, http.client.HTTPException):
            for line in response:
                with self._changed:
                    self._versions.append((time.monotonic(), json.loads(line)["object"]))
                    self._changed.notify_all()

    def first(self, since, condition):
        """Wait for a version that meets the condition, and return when it came."""

        def came():
            return next((at for at, it in self._versions if at >= since and condition(it)), None)

        with self._changed:
            moment = self._changed.wait_for(came, PATIENCE)
        assert moment, f"waited {PATIENCE} s"
        return moment

    def latest(self, condition):
        return next((it for _, it in reversed(self._versions) if condition(it)), None)


class Bench:
    def __init__(self, lab, host):
        self._lab, self._host = lab, host
        self._nodes = History(lab.cluster.api, NODES)
        self._pods = History(lab.cluster.api, "/api/v1/pods")
        self._names = (f"pod-{number}" for number in itertools.count())

    def run(self, way, group):
        """Create a pod that no node has room for. Returns the seconds of each phase."""
        name, shown = next(self._names), self._size_shown(way)
        on_host = self._running if way in SLEEPS else self._hardware
        before, moments = on_host(), [time.monotonic()]

        def pod_is(condition):
            return self._pods.first(
                moments[0], lambda pod: pod["metadata"]["name"] == name and condition(pod)
            )

        requests = {"cpu": "900m"} if group == "vcpus" else {"memory": "1Gi"}
        self._lab.create_pod(name, **requests, spec={"nodeSelector": {GROUP_LABEL: group}})
        moments.append(pod_is(lambda pod: pod["status"].get("conditions")))
        if way == NEW_VM:
            self._lab.provider.client.increase(group, 1)
        until(lambda: on_host() != before, "a call to the host", interval=0.02)
        moments.append(time.monotonic())
        bound = pod_is(lambda pod: pod["spec"].get("nodeName"))
        started = pod_is(lambda pod: pod["status"]["phase"] not in ("Pending", "Unknown"))
        pod = self._lab.cluster.pod(name)
        assert pod["status"]["phase"] == "Running"
        node = pod["spec"]["nodeName"]
        moments.append(shown(moments[0], node))
        opened = moments[-1] if way == "balloon" else self._node_is(_open, moments[-1], node)
        # A pod tolerates the last taint of a woken Node, and need not wait for that one.
        moments += [min(opened, bound), bound, started]
        return [after - before for before, after in itertools.pairwise(moments)]

    def _node_is(self, condition, since, name):
        return self._nodes.first(since, lambda it: it["metadata"]["name"] == name and condition(it))

    def _hardware(self):
        """The size in each saved definition, so a call counts only once libvirt has done it."""
        domains = self._host.listAllDomains()
        texts = (domain.XMLDesc(libvirt.VIR_DOMAIN_XML_INACTIVE) for domain in domains)
        return [re.findall(r"<(?:currentMemory|requested|vcpu) .*", text) for text in texts]

    def _running(self):
        domains = self._host.listAllDomains(libvirt.VIR_CONNECT_LIST_DOMAINS_RUNNING)
        return {domain.name() for domain in domains}

    def _size_shown(self, way):
        """Returns a function that says when the scheduler was shown more room than now."""
        if way not in GROWTHS:
            return partial(self._node_is, is_ready)
        history, size = (self._pods, _withheld) if way == "balloon" else (self._nodes, _capacity)
        before = size(history.latest(size))
        return lambda since, _: history.first(since, lambda it: size(it) not in (None, before))

    def clear(self):
        lab = self._lab
        for name in lab.cluster.pods():
            lab.cluster.delete_pod(name)
        (node,) = lab.cluster.nodes().values()
        lab.provider.cli("delete", "--force", node["metadata"]["name"])
        eventually(lambda: not lab.cluster.nodes(), "the Node to go")

    def fill_pools(self):
        """Two machines at a time: six emulated boots at once come close to joinTimeout."""
        lab = self._lab
        if not os.environ.get("BENCH_BARE"):
            agent = {"name": "main", "image": WORKLOAD_IMAGE, "imagePullPolicy": "Never"}
            everywhere = {"hostNetwork": True, "tolerations": [{"operator": "Exists"}]}
            lab.cluster.create_workload("DaemonSet", "agent", containers=[agent], **everywhere)
        for count in range(1, RUNS + 1):
            lab.provider.config["groups"] |= {m: standby_group(lab, m, count) for m in SLEEPS}
            lab.provider.restart()
            lab.provider.wait_for(count * len(SLEEPS), "standby", PATIENCE)
        eventually(lambda: not lab.cluster.ready_nodes(), "their Nodes to be NotReady")

    def set_aside(self):
        """Pause the woken machine, which would slow the next. Deleting it would start a refill."""
        provider = self._lab.provider
        eventually(lambda: provider.client.refresh() and not provider.machines("waking"))
        for name in self._running():
            self._lab.host.virsh("suspend", name)


def _open(node):
    return not node["spec"].get("taints")


def _capacity(node):
    return node["status"]["capacity"]["cpu"], node["status"]["capacity"]["memory"]


def _withheld(pod):
    if BALLOON_POD_LABEL in pod["metadata"]["labels"]:
        return next((c.get("resources") for c in pod["status"].get("containerStatuses", ())), None)
    return None


def one_pod_group(lab, **keys):
    """Its nodes have room for one pod."""
    return lab.group(kubelet={"systemReserved": {"memory": "512Mi"}}, **keys)


def growing_groups(lab):
    limits = {
        "memory": {"maxMemory": "5Gi"},
        "vcpus": {"maxCpu": 1 + RUNS},
        "balloon": {"maxMemory": "5Gi", "mode": "balloon", "balloonImage": WORKLOAD_IMAGE},
    }
    resize = {"auto": True, "timeout": "10m"}
    return {name: one_pod_group(lab, resize=resize | own) for name, own in limits.items()}


def standby_group(lab, mode, count):
    standby = {"count": count, "mode": mode, "settle": "30s"}
    return one_pod_group(lab, maxSize=RUNS, standby=standby)


def row(label, *cells):
    return f"{label:20}" + "".join(f"{cell:>12}" for cell in cells)


def figures(*seconds):
    return (f"{each:.2f}" for each in seconds)


def measure(out):
    runs = {way: [] for way in (NEW_VM, *TARGETS)}
    with (
        running_lab() as lab,
        lab.serving(growing_groups(lab)),
        closing(libvirt.openReadOnly(lab.host.uri)) as host,
    ):
        bench = Bench(lab, host)

        def run(way, group):
            runs[way].append(phases := bench.run(way, group))
            label = f"{way} ({group})" if way != group else way
            cells = figures(*phases, sum(phases), os.getloadavg()[0])
            print(row(label, *cells), file=out, flush=True)

        for group in GROWTHS:
            for way in [NEW_VM, *[group] * RUNS]:
                run(way, group)
            bench.clear()
        bench.fill_pools()
        for mode in SLEEPS * RUNS:
            run(mode, mode)
            bench.set_aside()
    return runs


def main():
    print(f"{__doc__}\nSeconds from each moment to the next, on {os.cpu_count()} cores, emulated:")
    print(row("", *PHASES, "total", "load"), flush=True)
    out, logs = sys.stdout, io.StringIO()
    try:
        with redirect_stdout(logs):
            runs = measure(out)
    except BaseException:
        print(logs.getvalue())
        raise
    totals = {way: statistics.median(map(sum, each)) for way, each in runs.items()}
    print(f"\nMedians of {RUNS}:")
    for way, each in runs.items():
        phases = map(statistics.median, zip(*each, strict=True))
        print(row(way, *figures(*phases, totals[way])))
    for way, (aim, floor) in TARGETS.items():
        ratio = totals[NEW_VM] / totals[way]
        print(f"{way}: {ratio:.1f} times as fast as a new VM (aim {aim}, at least {floor})")


if __name__ == "__main__":
    machine.isolate()
    main()
