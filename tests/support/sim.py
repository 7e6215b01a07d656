"""A sim backend's state on disk, seen and changed from outside the provider."""

import json
from pathlib import Path

from cloudprovider.sdk import GiB, Size
from providers.sim.store import DiskStore, Stored

WORKERS = {
    "backend": "sim",
    "maxSize": 10,
    "cpu": 2,
    "memory": "4Gi",
    "resize": {"maxCpu": 8, "maxMemory": "16Gi"},
}


def foreign_machine(name, host, **fields):
    size = Size(2, 4 * GiB)
    plain = {"provider_id": f"sim:///{name}", "state": "running", "size": size, "boot_size": size}
    return Stored(name=name, host=host, **plain | fields)


class Sim:
    def __init__(self, directory):
        self.directory = Path(directory)
        self.directory.mkdir(parents=True, exist_ok=True)
        self.store = DiskStore(self.directory)

    def backend(self, **settings):
        return {"type": "sim", "stateDir": self.directory, "inventoryInterval": "300ms", **settings}

    def config(self, groups=None, backend=None, **workers):
        """With no `groups`, one group `workers`, which keywords adjust."""
        group = {key: value for key, value in (WORKERS | workers).items() if value is not None}
        return {
            "backends": {"sim": self.backend(**(backend or {}))},
            "groups": groups or {"workers": group},
        }

    def machines(self):
        return {machine.name: machine for machine in self.store.all()}

    def change(self, name, **changes):
        self.store.put(self.store.get(name).model_copy(update=changes))

    def faults(self, *faults):
        """Replaces the faults in force. With no argument, clears them."""
        draft = self.directory / "faults.draft"
        draft.write_text(json.dumps(faults))
        draft.replace(self.directory / "faults.json")
