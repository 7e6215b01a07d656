"""Pods that come and go, the controllers that keep them, and kube-scheduler."""

import itertools
import random

from tests.simulation.engine.scheduler import scheduler
from tests.simulation.kubernetes import objects
from tests.simulation.kubernetes.objects import name_of
from tests.simulation.kubernetes.server import delete_pod
from tests.simulation.kubernetes.store import merged

# The last two fit no new node, only a grown one.
_REQUESTS = [("500m", "512Mi"), ("1", "1Gi"), ("1500m", "2Gi"), ("1500m", "1Gi")] * 2
_REQUESTS += [("3", "1Gi"), ("1", "5Gi")]
_UNSCHEDULABLE = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}


class Workloads:
    def __init__(self, world):
        self._world, self._store = world, world.store
        self._jobs = {}
        """By name, what its one pod requests."""
        self._numbers = itertools.count(1)
        self._scheduled = None
        guarded = {"selector": {"matchLabels": {"guarded": "True"}}, "maxUnavailable": 0}
        self._store.add("poddisruptionbudgets", {"metadata": {"name": "guard"}, "spec": guarded})

    def change_demand(self):
        self._jobs = {name: job for name, job in self._jobs.items() if random.random() < 0.7}
        for _ in range(random.randint(1, 4)):
            self._jobs[f"job{next(self._numbers)}"] = random.choice(_REQUESTS)

    def run(self):
        while True:
            scheduler.wait(random.uniform(0.5, 1.5))
            if scheduler.now < self._world.api_conditions.down_until:
                continue
            self._keep_jobs()
            if self._scheduled != self._store.revision:
                self._scheduled = self._store.revision
                self._keep_daemons()
                self._schedule()

    def _keep_jobs(self):
        missing = dict(self._jobs)
        for pod in self._store.all("pods"):
            if objects.is_daemon(pod) or objects.is_terminating(pod):
                continue
            if not missing.pop(pod["metadata"]["labels"]["job"], None):
                delete_pod(self._store, pod)
        for job, (cpu, memory) in missing.items():
            labels = {"job": job, "guarded": str(random.random() < 0.1)}
            metadata = {"name": f"{job}-{next(self._numbers)}", "namespace": "default"}
            if random.random() < 0.05:
                metadata["annotations"] = {"hotnode/do-not-disrupt": "true"}
            container = {"name": "main", "resources": {"requests": {"cpu": cpu, "memory": memory}}}
            pod = {"metadata": metadata | {"labels": labels}, "spec": {"containers": [container]}}
            self._store.add("pods", pod | {"status": {"phase": "Pending"}})

    def _keep_daemons(self):
        store = self._store
        for daemon_set in store.all("daemonsets"):
            template = daemon_set["spec"]["template"]
            served = {
                pod["spec"]["nodeName"] for pod in store.all("pods") if objects.is_daemon(pod)
            }
            for node in store.all("nodes"):
                suits = (
                    template["spec"]["nodeSelector"].items() <= node["metadata"]["labels"].items()
                )
                if suits and name_of(node) not in served:
                    metadata = {
                        "name": f"balloon-{next(self._numbers)}",
                        "namespace": daemon_set["metadata"]["namespace"],
                        "ownerReferences": [{"kind": "DaemonSet"}],
                    }
                    own = {"metadata": metadata, "spec": {"nodeName": name_of(node)}}
                    store.add("pods", merged(template, own | {"status": {"phase": "Pending"}}))

    def _schedule(self):
        store, pods = self._store, self._store.all("pods")
        waiting = [pod for pod in pods if "nodeName" not in pod["spec"]]
        if not waiting:
            return
        room = objects.free_room(filter(objects.is_open, store.all("nodes")), pods)
        bindings = []
        for pod in waiting:
            needs = objects.requests_of(pod)
            if fitting := [node for node, free in room.items() if needs.fits_in(free)]:
                bindings.append((pod, node := random.choice(fitting)))
                room[node] -= needs
            elif "conditions" not in pod["status"]:
                store.patch("pods", pod, {"status": {"conditions": [_UNSCHEDULABLE]}})
        if bindings:
            # A taint that lands meanwhile comes too late for these.
            scheduler.wait(random.uniform(0, 0.5))
        for pod, node in bindings:
            store.patch("pods", pod, {"spec": {"nodeName": node}, "status": {"conditions": None}})
