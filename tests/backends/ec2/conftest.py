import botocore.loaders
import botocore.session
import pytest

from providers.ec2 import Ec2Backend, Ec2Settings
from tests.support.cluster import cluster, control_plane
from tests.support.ec2 import REGION, ec2, ec2_server

__all__ = ["cluster", "control_plane", "ec2", "ec2_server"]

_LOADER = botocore.loaders.create_loader()


@pytest.fixture
def connect(ec2, monkeypatch):
    """Make a backend that remembers nothing, as after a restart."""
    # Each session would otherwise parse EC2's service model again.
    monkeypatch.setattr(botocore.session, "create_loader", lambda _: _LOADER)
    backends = []

    def connect(cluster="lab", **settings):
        backends.append(Ec2Backend(cluster, Ec2Settings(region=REGION, **settings)))
        return backends[-1]

    yield connect
    for backend in backends:
        backend.close()


@pytest.fixture
def backend(connect):
    return connect()
