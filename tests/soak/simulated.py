"""Sim machines on three hosts, which join a real control plane by kubeadm token."""

import http.client
import re
import time
import urllib.request
from contextlib import contextmanager
from functools import partial

from cloudprovider.sdk import GiB, MachineState, Size
from providers.sim.store import Stored
from tests.soak.faults import Fault, in_background, kill
from tests.soak.soak import differences
from tests.support.kubelets import Kubelets, sim_machines
from tests.support.machine import free_port
from tests.support.provider import Provider
from tests.support.site import Site

_HOSTS = ("a", "b", "c")
_HOST_CPUS = 64
_THEIRS = "workers-theirs"
_THEIR_TOKEN = "bootstrap-token-theirs"
_POINTS = {
    "create": ("before", "midway", "after"),
    "delete": ("before", "midway", "after"),
    "saveRecord": ("before", "after"),
    "resize": ("before", "after"),
    "list": ("before",),
}
_METRIC_LABELS = {"saveRecord": "save_record", "resize": "plug"}


class Simulated:
    foreign_id = f"hotnode://other/{_THEIRS}"

    def __init__(self, cluster, directory, stack):
        site = Site(cluster, directory, stack)
        self._cluster, self._sim, self._in_force = cluster, site.sim, []
        self._metrics = f"127.0.0.1:{free_port()}"
        self._scraped = None, ""
        self._add_foreign_things()
        hosts = [{"name": name, "cpu": _HOST_CPUS} for name in _HOSTS]
        backend = {"hosts": hosts, "createTime": "100ms", "resizeTime": "100ms"}
        config = site.config({"batch": {"maxSize": 8}}, backend, maxSize=8)
        config["metrics"] = {"listen": self._metrics}
        self.sizes = {name: [(n, f"{2 * n}Gi") for n in (2, 3, 4, 6)] for name in config["groups"]}
        env = {"HOTNODE_LOG_FORMAT": "json"}
        self.provider = stack.enter_context(Provider(directory, config, env=env))
        stack.enter_context(Kubelets(cluster, sim_machines(site.sim.directory), config["groups"]))
        self.faults = [
            kill(3),
            Fault("crash inside a backend call", "process", 4, self._crash),
            Fault("hung host", "hang", 9, self._hang, hold=1),
            Fault("host hung until it counts as silent", "hang", 0.5, self._long_hang),
            Fault("full hosts", "room", 7, self._fill, hold=0.5),
            Fault("API server restart", "api", 0.3, self._restart_api, patience=240),
            *(
                Fault(f"error in {call}, {when}", call, 7, partial(self._error, call, when))
                for call, moments in _POINTS.items()
                for when in moments
            ),
        ]

    def foreign(self):
        node, token = self._cluster.node(_THEIRS), self._cluster.tokens().get(_THEIR_TOKEN)
        return self._sim.store.get(_THEIRS), node, token

    def differences(self, machines, soak):
        ours = [m for m in self._sim.store.all() if m.cluster == "test"]
        real = [(m.name, m.host, m.size.cpu, m.state.value) for m in ours]
        listed = [
            (name, m["host"], m["actual"]["cpu"], MachineState.RUNNING.value)
            for name, m in machines.items()
        ]
        nodes = self._cluster.nodes()
        yield from differences("machine", real, listed)
        yield from differences("Node", list(nodes), [*machines, _THEIRS])
        yield from differences("token", list(self._cluster.tokens()), [_THEIR_TOKEN])
        for name in machines.keys() & nodes.keys():
            if (spec := nodes[name]["spec"]).get("taints") or spec.get("unschedulable"):
                yield f"Node {name} was left closed to pods: {spec}"
        # The sim keeps one machine of a name, where real hosts would each have made their own.
        last_sent = {x["machine"]: x["host"] for x in soak.logged() if x["event"] == "creating"}
        for name, (host, _) in soak.ledger.ran.items():
            if last_sent[name] != host:
                yield f"{name} was made on {host}, and then asked of {last_sent[name]}"

    def _add_foreign_things(self):
        self._sim.store.put(_foreign_machine(_THEIRS, "a", cpu=2))
        self._cluster.create_node(_THEIRS, self.foreign_id, labels={"hotnode/group": "workers"})
        token = {
            "metadata": {"name": _THEIR_TOKEN, "labels": {"hotnode/cluster": "other"}},
            "type": "bootstrap.kubernetes.io/token",
            "stringData": {"token-id": "theirs", "token-secret": "0" * 16},
        }
        self._cluster.api.create("/api/v1/namespaces/kube-system/secrets", token)

    @contextmanager
    def _set(self, **fault):
        self._in_force.append(fault)
        self._sim.faults(*self._in_force)
        yield
        self._in_force.remove(fault)
        self._sim.faults(*self._in_force)

    @contextmanager
    def _crash(self, soak):
        call = soak.random.choice(["create", "delete", "saveRecord", "resize"])
        with self._set(effect="crash", operation=call, when=soak.random.choice(_POINTS[call])):
            yield lambda: self.provider.process.poll() is not None

    @contextmanager
    def _error(self, call, when, soak):
        """It has struck once the provider's count of such errors has risen."""
        self._scraped = None, ""
        process, before = self.provider.process, self._errors(call, soak)
        host = soak.random.choice(_HOSTS) if call == "list" else None

        def has_struck():
            earlier = before if self.provider.process is process else 0
            now = self._errors(call, soak)
            return None not in (now, earlier) and now > earlier

        with self._set(effect="tryAgain", operation=call, when=when, host=host):
            yield has_struck

    def _errors(self, call, soak):
        """Scrapes once for each status. None while the provider is down."""
        if soak.status is None:
            return None
        if self._scraped[0] is not soak.status:
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            try:
                with direct.open(f"http://{self._metrics}/metrics", timeout=30) as reply:
                    self._scraped = soak.status, reply.read().decode()
            except (OSError, http.client.HTTPException):
                return None
        labels = f'kind="TryAgainError",operation="{_METRIC_LABELS.get(call, call)}"'
        found = re.search(
            rf"^hotnode_backend_errors_total.*{labels}.* (.+)", self._scraped[1], re.M
        )
        return float(found[1]) if found else 0

    @contextmanager
    def _hang(self, soak):
        host, began = soak.random.choice(_HOSTS), time.monotonic()
        with self._set(effect="hang", host=host):
            # The host is listed more often than this, so by then a call is stuck.
            yield lambda: time.monotonic() > began + 0.5 and soak.work(host)

    @contextmanager
    def _long_hang(self, soak):
        name = soak.random.choice(_HOSTS)

        def is_given_up():
            hosts = soak.status["hosts"] if soak.status else ()
            return any(h["name"] == name and "no answer" in h["error"] for h in hosts)

        with self._set(effect="hang", host=name):
            yield is_given_up

    @contextmanager
    def _fill(self, soak):
        """Another cluster takes all the room on some hosts or on all, and a launch follows."""
        hosts, launches = (
            soak.random.sample(_HOSTS, soak.random.randint(1, 3)),
            len(soak.ledger.groups),
        )
        for host in hosts:
            self._sim.store.put(_foreign_machine(f"filler-{host}", host, _HOST_CPUS))
        yield lambda: len(soak.ledger.groups) > launches
        for host in hosts:
            assert self._sim.store.get(f"filler-{host}"), "a foreign machine was deleted"
            self._sim.store.remove(f"filler-{host}")

    def _restart_api(self, soak):
        self._cluster.plane.stop_api_server()
        return in_background(self._cluster.plane.start_api_server)


def _foreign_machine(name, host, cpu):
    size = Size(cpu, GiB)
    return Stored(
        cluster="other",
        group="workers",
        name=name,
        provider_id=f"hotnode://other/{name}",
        host=host,
        state=MachineState.STOPPED,
        size=size,
        boot_size=size,
        ceiling=None,
        disk=GiB,
        record={},
        user_data="",
    )
