"""From a new pod to a running one: by a new VM, by hot-plug, and by balloon, on real guests.

Three machines boot, one at a time, and two of them then grow three times each, in memory only.
The baseline is flattered: IncreaseSize is called the moment the pod is unschedulable, where the
autoscaler would first finish its scan interval. The balloon machine's boot includes its balloon's.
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

import libvirt

from cloudprovider.fleet.k8s.names import BALLOON_POD_LABEL, GROUP_LABEL
from testbed.image import WORKLOAD_IMAGE
from tests.e2e.lab import PATIENCE, eventually, running_lab
from tests.support import machine
from tests.support.cluster import NODES, is_ready
from tests.support.waiting import until

RUNS = 3
BOOTS = (("hotplug", RUNS), ("hotplug", 0), ("balloon", RUNS))
"""Each machine's group, and how often it grows."""
PHASES = ("pending", "host call", "size shown", "taint off", "bound", "Running")
WAYS = ("new VM", "hotplug", "balloon")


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
        name, hardware, shown = next(self._names), self._hardware(), self._size_shown(way)
        moments = [time.monotonic()]

        def pod_is(condition):
            return self._pods.first(
                moments[0], lambda pod: pod["metadata"]["name"] == name and condition(pod)
            )

        self._lab.create_pod(name, memory="1Gi", spec={"nodeSelector": {GROUP_LABEL: group}})
        moments.append(pod_is(lambda pod: pod["status"].get("conditions")))
        if way == "new VM":
            self._lab.provider.client.increase(group, 1)
        until(lambda: self._hardware() != hardware, "a call to the host", interval=0.02)
        moments.append(time.monotonic())
        moments.append(shown(moments[0]))
        moments.append(moments[-1] if way == "balloon" else self._nodes.first(moments[-1], _open))
        moments.append(pod_is(lambda pod: pod["spec"].get("nodeName")))
        moments.append(pod_is(lambda pod: pod["status"]["phase"] not in ("Pending", "Unknown")))
        assert self._lab.cluster.pod(name)["status"]["phase"] == "Running"
        return [after - before for before, after in itertools.pairwise(moments)]

    def _hardware(self):
        """The memory in each saved definition, so a call counts only once libvirt has done it."""
        domains = self._host.listAllDomains()
        texts = (domain.XMLDesc(libvirt.VIR_DOMAIN_XML_INACTIVE) for domain in domains)
        return [re.findall(r"<(?:currentMemory|requested) .*", text) for text in texts]

    def _size_shown(self, way):
        """Returns a function that waits for the scheduler to be shown more room than now."""
        if way == "new VM":
            return lambda since: self._nodes.first(since, is_ready)
        history, size = (self._pods, _withheld) if way == "balloon" else (self._nodes, _capacity)
        before = size(history.latest(size))
        return lambda since: history.first(since, lambda it: size(it) not in (None, before))

    def clear(self):
        lab = self._lab
        for name in lab.cluster.pods():
            lab.cluster.delete_pod(name)
        (node,) = lab.cluster.nodes().values()
        lab.provider.cli("delete", "--force", node["metadata"]["name"])
        eventually(lambda: not lab.cluster.nodes(), "the Node to go")


def _open(node):
    return not node["spec"].get("taints")


def _capacity(node):
    return node["status"]["capacity"]["memory"]


def _withheld(pod):
    if BALLOON_POD_LABEL in pod["metadata"]["labels"]:
        return next((c.get("resources") for c in pod["status"].get("containerStatuses", ())), None)
    return None


def groups(lab):
    """A node of either has room for one pod, and needs to grow for each further one."""
    resize = {"maxMemory": "5Gi", "auto": True, "timeout": "10m"}
    modes = {"hotplug": {}, "balloon": {"mode": "balloon", "balloonImage": WORKLOAD_IMAGE}}
    kubelet = {"systemReserved": {"memory": "512Mi"}}
    return {name: lab.group(kubelet=kubelet, resize=resize | mode) for name, mode in modes.items()}


def row(label, *cells):
    return f"{label:20}" + "".join(f"{cell:>12}" for cell in cells)


def figures(*seconds):
    return (f"{each:.2f}" for each in seconds)


def measure(out):
    runs = {way: [] for way in WAYS}
    with (
        running_lab() as lab,
        lab.serving(groups(lab)),
        closing(libvirt.openReadOnly(lab.host.uri)) as host,
    ):
        bench = Bench(lab, host)
        for group, growths in BOOTS:
            for way in ["new VM", *[group] * growths]:
                runs[way].append(phases := bench.run(way, group))
                label = f"{way} ({group})" if way != group else way
                cells = figures(*phases, sum(phases), os.getloadavg()[0])
                print(row(label, *cells), file=out, flush=True)
            bench.clear()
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
    totals = {way: statistics.median(map(sum, runs[way])) for way in WAYS}
    print(f"\nMedians of {RUNS}:")
    for way in WAYS:
        phases = map(statistics.median, zip(*runs[way], strict=True))
        print(row(way, *figures(*phases, totals[way])))
    for way in WAYS[1:]:
        call = statistics.median(phases[PHASES.index("host call")] for phases in runs[way])
        print(
            f"{way}: {totals['new VM'] / totals[way]:.1f} times as fast as a new VM (target 5); "
            f"pending to host call {call:.2f} s (target under 1)"
        )


if __name__ == "__main__":
    machine.isolate()
    main()
