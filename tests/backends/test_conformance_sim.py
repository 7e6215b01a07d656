from contextlib import contextmanager
from dataclasses import replace

import pytest

from cloudprovider.sdk import GiB, GroupSpec, MachineState, ResizeMode, ResizeSpec, Size
from cloudprovider.sdk.conformance import Conformance, Subject
from providers.sim import SimBackend, SimMachine, SimSettings
from providers.sim.store import DiskStore
from tests.support.sim import foreign_machine


class TestSim(Conformance):
    @pytest.fixture
    def subject(self, tmp_path):
        hosts = [{"name": name, "cpu": 16, "memory": "32Gi", "zone": "hall"} for name in "ab"]
        settings = SimSettings(hosts=hosts, state_dir=tmp_path)
        resize = ResizeSpec(mode=ResizeMode.HOTPLUG, max_cpu=4, max_memory=8 * GiB)
        machine = SimMachine(addresses={"range": "10.0.5.20-10.0.5.99"})
        group = GroupSpec(name="workers", machine=machine, size=Size(2, GiB), resize=resize)

        @contextmanager
        def silence(host):
            faults = tmp_path / "faults.json"
            faults.write_text(f'[{{"effect": "tryAgain", "host": "{host}"}}]')
            yield
            faults.unlink(missing_ok=True)

        @contextmanager
        def handmade(cluster):
            store, name = DiskStore(tmp_path), f"by-hand-{cluster}"
            store.put(foreign_machine(name, "a"))
            yield name
            store.remove(name)

        def power_off(machine):
            store = DiskStore(tmp_path)
            store.put(store.get(machine.name).model_copy(update={"state": MachineState.STOPPED}))

        return Subject(
            backend=lambda cluster: SimBackend(cluster, settings),
            group=group,
            oversized_group=replace(group, size=Size(64, GiB), resize=None),
            silence=silence,
            handmade=handmade,
            more_hosts=SimSettings(hosts=[*hosts, {"name": "c"}], state_dir=tmp_path),
            power_off=power_off,
            user_data=lambda machine: DiskStore(tmp_path).get(machine.name).user_data,
            crowd=8,
            resources=lambda: [*tmp_path.glob("machines/*"), *tmp_path.glob("copies/*")],
        )
