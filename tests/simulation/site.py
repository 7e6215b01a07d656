"""What differs from seed to seed before anything happens: the hosts, and the provider's config."""

import json
import random
from importlib.metadata import EntryPoint, EntryPoints
from pathlib import Path
from unittest import mock

from cloudprovider import config
from cloudprovider.sdk import GiB, Size
from tests.simulation.machines.backends import TYPES

SIZE = Size(2, 4 * GiB)
"""Of every new machine."""
CEILING = Size(6, 12 * GiB)
JOIN_TIMEOUT = 60
REPAIR_AFTER = 15

_LIVE = {"maxCpu": CEILING.cpu, "maxMemory": CEILING.memory, "timeout": "60s", "shrinkAfter": "20s"}
_GROUPS = {
    "plain": {"backend": "metal", "machine": {"static": True}},
    "joining": {"backend": "metal", "bootstrap": {"type": "kubeadm", "apiServer": "api:6443"}},
    "hotplug": {"backend": "metal", "resize": _LIVE | {"auto": True}},
    "balloon": {
        "backend": "metal",
        "resize": _LIVE | {"auto": True, "mode": "balloon"},
        "kubelet": {"systemReserved": {"memory": "128Mi"}},
    },
    "restart": {
        "backend": "cloud",
        "resize": {"mode": "restart", "types": [*TYPES], "timeout": "90s"},
    },
}
_INSTALLED = EntryPoints(
    EntryPoint(name, f"tests.simulation.machines.backends:{name.title()}", "hotnode.backends")
    for name in ("metal", "cloud")
)


def _upkeep():
    disruption = {"max": random.choice(("10%", "50%", 2)), "surge": random.random() < 0.7}
    keys = {
        "repair": {"after": f"{REPAIR_AFTER}s", "restartFirst": random.random() < 0.5},
        "rollout": {"auto": True} | ({"maxAge": "400s"} if random.random() < 0.3 else {}),
    }
    chosen = {key: value for key, value in keys.items() if random.random() < 0.8}
    return chosen | {"disruption": disruption | {"drainTimeout": "45s"}}


def _standby():
    pool = {"count": random.randint(1, 2), "mode": random.choice(("saved", "paused"))}
    return {"standby": pool | {"settle": "5s", "maxAge": "600s", "wakeTimeout": "40s"}}


class Site:
    cluster = "sim"

    def __init__(self):
        self.elects = random.random() < 0.5
        self.host_cpus = random.choice((10, 1000, 1000))
        self.hosts = {"metal": ["kvm1", "kvm2", "kvm3"][: random.randint(1, 3)]}
        common = {"cpu": SIZE.cpu, "memory": SIZE.memory, "joinTimeout": f"{JOIN_TIMEOUT}s"}
        self.groups = {
            name: _GROUPS[name] | common | {"maxSize": random.randint(3, 7)}
            for name in random.sample(list(_GROUPS), random.randint(2, 3))
        }
        self.has_upkeep = random.random() < 0.6
        for group in self.groups.values() if self.has_upkeep else ():
            group |= _upkeep()
        for group in self.groups.values() if random.random() < 0.5 else ():
            group |= _standby() if random.random() < 0.7 else {}
        self.zones = {"kvm1": "one", "kvm2": "one", "kvm3": random.choice(("one", "two"))}
        self.shares_storage = random.random() < 0.5
        if "restart" in self.groups:
            self.hosts["cloud"] = ["zone1", "zone2"]
        self.adopting_group = random.choice((None, "legacy", "legacy"))
        if self.adopting_group and "hotplug" in self.groups:
            self.adopting_group = "hotplug"
        legacy = {"backend": "metal", "resize": _GROUPS["hotplug"]["resize"]}
        parallelism = random.choice((1, 1, 4))
        self._document = {
            "apiVersion": "hotnode/v1",
            "cluster": self.cluster,
            "kubernetes": {"leaderElection": self.elects},
            "backends": {name: {"type": name, "parallelism": parallelism} for name in self.hosts},
            "groups": self.groups | {"legacy": legacy},
        }
        if random.random() < 0.2:
            self._document["deletionLimit"] = {"max": 2, "interval": "10s"}
        self._parse()

    def _parse(self):
        with mock.patch("cloudprovider.config.loading.entry_points", return_value=_INSTALLED):
            self.config = config.parse(json.dumps(self._document).encode(), "the site", Path())

    def change_image(self, name):
        group = self.groups[name]
        group["machine"] = group.get("machine", {}) | {"image": f"{random.getrandbits(32):x}"}
        self._parse()

    def __str__(self):
        return f"groups {list(self.groups)}, hosts {self.hosts}, election {self.elects}"

    @property
    def is_tight(self):
        """Whether its hosts can fill up."""
        return self.host_cpus < 1000
