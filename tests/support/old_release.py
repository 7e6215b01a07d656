"""Release 0.1.0, killed in the middle of its work: for real, or as it was once recorded.

To run it, and with HOTNODE_RECORD=1 to record it again:

    old=$(mktemp -d) && git archive 87f4df1 | tar -x -C $old
    HOTNODE_OLD_RELEASE=$old pytest tests/cluster/test_takeover.py
"""

import base64
import json
import re
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

from cloudprovider.sdk import GiB, MachineState, Size
from testbed.api import ApiError
from testbed.tools import cache_directory
from tests.support.balloons import BALLOONED, inflation
from tests.support.cluster import NODES
from tests.support.kubelets import Kubelets, sim_machines
from tests.support.provider import Provider, hotnode_in_process
from tests.support.waiting import until
from tests.support.wheel import uv

VARIABLE = "HOTNODE_OLD_RELEASE"
RECORDING = Path(__file__).parents[1] / "fixtures/killed-0.1.0.jsonl"
SMALL, LARGE = Size(2, 4 * GiB), Size(4, 8 * GiB)

_OURS = "/api/v1/namespaces/hotnode"
# In the order in which they are restored. A DaemonSet adopts the pods that it finds.
_COLLECTIONS = {
    "/apis/scheduling.k8s.io/v1/priorityclasses": "hotnode-",
    f"{_OURS}/secrets": "hotnode-test-token-key",
    "/api/v1/namespaces/kube-system/secrets": "bootstrap-token-",
    f"{_OURS}/configmaps": "hotnode-test-journal-",
    NODES: "",
    f"{_OURS}/pods": "",
    "/apis/apps/v1/namespaces/hotnode/daemonsets": "",
}
_DAY = 24 * 3600


def kill_at_work(site, source):
    """Return its groups, and where each machine is to end up. Kubelets are left as they lag."""
    # The address counts towards a machine being outdated, so it is fixed. Nothing connects to it.
    join = {"bootstrap": {"type": "kubeadm", "apiServer": "127.0.0.1:6443"}}
    plain = join | {"resize": None}
    groups = {"ballooned": join | BALLOONED, "halfway": plain, "unanswered": plain}
    groups = site.config(groups, **join)["groups"]
    provider = Provider(site.directory, config(site, groups), env=importing_from(source))
    provider.run_command = hotnode_in_process
    site.provider, site.client = site.stack.enter_context(provider), provider.client
    site.kubelets = site.stack.enter_context(_kubelets(site, groups))

    sizes = _begin_resizes(site)
    _begin_launches(site)
    machines = provider.machines()
    provider.kill()
    site.sim.faults()
    return {
        "groups": groups,
        "machines": {
            name: {
                "group": machine["group"],
                "host": machine["host"],
                "cpu": sizes.get(name, SMALL).cpu,
                "memory": sizes.get(name, SMALL).memory,
                "at": machine["resize"]["step"] if name in sizes else machine["state"],
            }
            for name, machine in machines.items()
        },
    }


def config(site, groups):
    hosts = {"hosts": [{"name": "a"}, {"name": "b"}], "parallelism": 16}
    return site.sim.config(groups, hosts) | {"kubernetes": site.kubernetes}


def importing_from(source):
    source = Path(source).resolve()
    env = {"PYTHONPATH": f"{source}:{_libraries_of(source)}"}
    ask = [sys.executable, "-P", "-c", "import cloudprovider; print(cloudprovider.__file__)"]
    found = subprocess.run(ask, env=env, capture_output=True, text=True).stdout
    assert Path(found).is_relative_to(source), f"{VARIABLE}: {source} is not hotnode's source"
    return env


def _libraries_of(source):
    """Those that it had locked. We no longer use them all."""
    libraries = cache_directory() / f"libraries-0.1.0-{sys.implementation.cache_tag}"
    wanted = ["-r", source / "pyproject.toml", "-c", source / "requirements.lock"]
    uv("pip", "install", "--python", sys.executable, "--target", libraries, *wanted)
    return libraries


def _begin_resizes(site):
    def resize(name, size):
        site.provider.cli("resize", name, "--cpu", size.cpu, "--memory", size.memory, "--no-wait")
        sizes[name] = size

    def reach(step, *names):
        until(lambda: all(site.machine(n)["resize"]["step"] == step for n in names), step)

    _, growing, plugged, shrinking, unplugged = site.add(5)
    deflating, inflated = site.add(2, "ballooned")
    until(lambda: not (site.taints(deflating) or site.taints(inflated)))
    sizes = {}
    for name in (shrinking, unplugged, inflated):
        resize(name, LARGE)
    assert all(site.outcome(name)["state"] == "done" for name in sizes)

    for name, size in ((plugged, LARGE), (unplugged, SMALL), (deflating, LARGE)):
        site.kubelets.set(name, follow_resizes=False)
        resize(name, size)
    reach("confirm", plugged, unplugged, deflating)
    site.sim.faults({"effect": "hang", "operation": "resize"})
    for name, size in ((growing, LARGE), (shrinking, SMALL), (inflated, SMALL)):
        resize(name, size)
    reach("plug", growing, shrinking, inflated)
    until(lambda: all(site.taints(name) for name in sizes if name != deflating), "the taints")
    assert inflation(site.cluster, inflated) == inflation(site.cluster, deflating) == (6, 12)
    return sizes


def _begin_launches(site):
    def made(group, state):
        return any((m.group, m.state) == (group, state) for m in site.sim.machines().values())

    site.kubelets.set(join=False)
    site.client.increase("halfway", 1)
    site.provider.wait_for(1, "joining")
    hang = {"effect": "hang", "operation": "create"}
    site.sim.faults(
        {"effect": "hang", "operation": "resize"},
        hang | {"group": "workers"},
        hang | {"group": "halfway", "when": "midway"},
        hang | {"group": "unanswered", "when": "after"},
    )
    for group in ("workers", "halfway", "unanswered"):
        site.client.increase(group, 1)
    until(lambda: made("halfway", MachineState.INCOMPLETE))
    until(lambda: made("unanswered", MachineState.RUNNING))
    until(lambda: len(site.cluster.tokens()) == 4)


def record(site, work):
    """All that the release has left, an object to a line. Its tokens die with the cluster."""
    objects = {
        path: [_portable(item) for item in site.cluster.api.items(path) if _named(item, prefix)]
        for path, prefix in _COLLECTIONS.items()
    }
    files, joined = {}, site.cluster.nodes()
    for file in sorted(site.sim.directory.glob("machines/*.json")):
        # User-data is most of a file, and only a machine that is yet to join reads it.
        spent = {"user_data": ""} if file.stem in joined else {}
        files[file.name] = json.loads(file.read_text()) | spent
    lines = [{"killedAt": int(time.time()), "work": work}]
    lines += [{"file": name, "content": content} for name, content in files.items()]
    lines += [{"collection": path, "object": item} for path in objects for item in objects[path]]
    return "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines)


def _named(item, prefix):
    return item["metadata"]["name"].startswith(prefix)


def _portable(item):
    """Without what ties it to one API server."""
    kept = ("name", "labels", "annotations")
    item["metadata"] = {key: value for key, value in item["metadata"].items() if key in kept}
    if "type" in item:
        # A Secret. In the clear, its expiry can be moved like any other time.
        item["stringData"] = {k: base64.b64decode(v).decode() for k, v in item.pop("data").items()}
    return item


def restore(site, recording):
    """As if the kill had just happened. Returns what `kill_at_work` did."""
    first, *lines = map(json.loads, _brought_forward(recording).splitlines())
    (site.sim.directory / "machines").mkdir()
    for line in lines:
        if "file" in line:
            (site.sim.directory / "machines" / line["file"]).write_text(json.dumps(line["content"]))
        else:
            _create(site.cluster.api, line["collection"], line["object"])
    lagging = _kubelets(site, first["work"]["groups"], join=False, follow_resizes=False)
    site.kubelets = site.stack.enter_context(lagging)
    return first["work"]


def _brought_forward(recording):
    """Or every deadline in it would have passed."""
    then = json.loads(recording.partition("\n")[0])["killedAt"]
    shift = int(time.time()) - then

    def seconds(match):
        return str(int(match[0]) + shift) if abs(int(match[0]) - then) < _DAY else match[0]

    def date(match):
        moved = datetime.fromisoformat(match[0]).timestamp() + shift
        return datetime.fromtimestamp(moved, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

    moved = re.sub(r"(?<![\w.])\d{10}\b", seconds, recording)
    return re.sub(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", date, moved)


def _create(api, collection, item):
    def created():
        try:
            return api.create(collection, item)
        except ApiError as error:
            # Admission hears of a new class a moment late.
            if "no PriorityClass" not in str(error):
                raise

    path = f"{collection}/{item['metadata']['name']}"
    # The token key and the priority class outlast the tests that made them.
    api.delete(path)
    until(created)
    if collection.endswith("/pods"):
        api.patch(f"{path}/status", {"status": item["status"]})


class _Kubelets(Kubelets):
    def _sync_node(self, kubelet, running):
        """One whose Node is there already goes on to report its size, whatever that showed."""
        if kubelet.shown is None and self._cluster.node(kubelet.guest.name):
            kubelet.shown = Size(0, 0)
        super()._sync_node(kubelet, running)


def _kubelets(site, groups, **behaviour):
    return _Kubelets(site.cluster, sim_machines(site.sim.directory), groups, **behaviour)
