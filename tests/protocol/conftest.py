import pytest

from tests.support.provider import Provider, hotnode_in_process
from tests.support.sim import Sim


@pytest.fixture
def sim(tmp_path):
    return Sim(tmp_path / "sim")


@pytest.fixture
def provider(tmp_path, sim):
    with Provider(tmp_path, sim.config()) as provider:
        provider.run_command = hotnode_in_process
        yield provider
