from contextlib import ExitStack

import botocore.loaders
import botocore.session
import pytest

from cloudprovider.sdk import Size
from providers.ec2 import Ec2Backend, Ec2Settings
from tests.support.cluster import cluster, control_plane
from tests.support.ec2 import REGION, ec2, ec2_server
from tests.support.kubelets import Guest, Kubelets
from tests.support.provider import Provider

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


@pytest.fixture
def serve(ec2, tmp_path):
    """Start `hotnode serve` with these groups, all on EC2. A setting of None is left out."""

    def serve(groups, cluster=None, authority=None, name="test", **settings):
        launching = {"maxSize": 10, "machine": ec2.machine()}
        fast = {"inventoryInterval": "500ms", "launchRate": 100}
        keys = {key: value for key, value in (fast | settings).items() if value is not None}
        config = {
            "cluster": name,
            "backends": {"aws": {"type": "ec2", "region": REGION, **keys}},
            "groups": {
                key: {"backend": "aws", **(launching if group.get("maxSize") != 0 else {}), **group}
                for key, group in groups.items()
            },
        }
        if cluster:
            config["kubernetes"] = {"kubeconfig": cluster.kubeconfig}
            for group in config["groups"].values():
                if "machine" in group:
                    group["bootstrap"] = {"type": "kubeadm", "apiServer": cluster.endpoint}
        return stack.enter_context(Provider(tmp_path, config, authority=authority))

    with ExitStack() as stack:
        yield serve


@pytest.fixture
def kubelets(ec2, cluster):
    """Give each running instance the Node that its identity script and user data would."""

    def guests():
        return [
            Guest(
                each.id, f"aws:///{each.zone}/{each.id}", Size(*each.size), each.user_data.decode()
            )
            for each in ec2.aws.instances()
            if each.state == "running" and each.user_data
        ]

    with Kubelets(cluster, guests) as kubelets:
        yield kubelets
