"""`check` and `serve` agree on a group whose nodes would have nothing left for pods."""

import pytest

from cloudprovider import preflight
from tests.support.world import World


def findings(world):
    found = preflight.findings(world.config(), {})
    return [each.severity for each in found if "left for pods" in each.problem]


@pytest.mark.parametrize(
    "keys",
    [
        {"kubelet": {"systemReserved": {"cpu": 1}, "kubeReserved": {"cpu": "1000m"}}},
        {"kubelet": {"kubeReserved": {"memory": "4Gi"}}},
        {"kubelet": {"evictionHard": {"memory.available": "4Gi"}}},
        {"resources": {"hugepages-1Gi": "4Gi"}},
    ],
)
def test_a_group_that_withholds_everything_is_served_but_launches_nothing(keys):
    world = World(**keys)
    assert findings(world) == ["error"]
    (warning,) = world.status()["warnings"]
    assert "no CPU or memory left for pods, so its launches fail" in warning
    (slot,) = world.add()
    assert "left for pods: enlarge it" in slot.failure.message
    assert not world.machines()


def test_a_machine_that_is_merely_small_gets_a_warning_and_is_launched():
    world = World(memory="256Mi")
    assert findings(world) == ["warning"]
    assert "may have no CPU or memory left" in world.status()["warnings"][0]
    world.add()
    assert len(world.machines()) == 1
