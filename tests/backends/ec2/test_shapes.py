import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from cloudprovider.sdk import GiB, MiB, MisconfiguredError, Size
from tests.support.ec2 import ARM_IMAGE, IMAGE, ZONES
from tests.support.ec2_groups import group_of


@pytest.mark.parametrize(
    ("kind", "image", "size", "architecture", "pods", "resources"),
    [
        ("m5.large", IMAGE, Size(2, 8 * GiB), "amd64", 29, {}),
        ("m7g.xlarge", ARM_IMAGE, Size(4, 16 * GiB), "arm64", 58, {}),
        ("g4dn.12xlarge", IMAGE, Size(48, 192 * GiB), "amd64", 234, {"nvidia.com/gpu": 4}),
        ("g6f.large", IMAGE, Size(2, 8 * GiB), "amd64", 20, {"nvidia.com/gpu": 1}),
    ],
)
def test_a_shape_comes_from_the_instance_type(
    ec2, backend, kind, image, size, architecture, pods, resources
):
    shape = backend.describe(group_of(ec2.machine(instanceType=kind, image=image)))
    assert (shape.size, shape.architecture) == (size, architecture)
    assert (shape.max_pods, shape.resources) == (pods, resources)
    assert 0.075 * size.memory < shape.memory_overhead < 0.075 * size.memory + 130 * MiB
    assert shape.labels["node.kubernetes.io/instance-type"] == kind


@pytest.mark.parametrize("key", ["topology.kubernetes.io/zone", "topology.ebs.csi.aws.com/zone"])
def test_only_a_group_in_one_zone_promises_a_zone(ec2, backend, key):
    assert backend.describe(group_of(ec2.machine())).labels[key] == ZONES[0]
    assert key not in backend.describe(group_of(ec2.machine(subnets=ec2.subnets))).labels


def test_hosts_narrow_the_placements_and_the_zones(ec2, backend):
    keys = ec2.machine(subnets=ec2.subnets)
    assert backend.describe(group_of(keys)).zones == {zone: zone for zone in ZONES}
    shape = backend.describe(group_of(keys, hosts=(ZONES[1],)))
    assert [each.host for each in shape.placements] == list(shape.zones) == [ZONES[1]]
    assert shape.labels["topology.kubernetes.io/zone"] == ZONES[1]


def test_spot_in_every_zone_ranks_before_on_demand(ec2, backend):
    group = group_of(ec2.machine(subnets=ec2.subnets[:2], market="spot-or-on-demand"))
    placements = backend.describe(group).placements
    assert [(each.rank, each.host, each.variant.split("/")[1]) for each in placements] == [
        (0, ZONES[0], "spot"),
        (0, ZONES[1], "spot"),
        (1, ZONES[0], "on-demand"),
        (1, ZONES[1], "on-demand"),
    ]


def test_the_disk_is_the_images_or_a_whole_number_of_gibibytes_above_it(ec2, backend):
    assert backend.describe(group_of(ec2.machine())).disk == 15 * GiB
    assert backend.describe(group_of(ec2.machine(), disk=20 * GiB + 1)).disk == 21 * GiB
    with pytest.raises(MisconfiguredError, match="set disk to 15Gi or more"):
        backend.describe(group_of(ec2.machine(), disk=8 * GiB))


class Metadata(BaseHTTPRequestHandler):
    """Version 2 only: no answer without a token."""

    def do_PUT(self):
        is_valid = self.headers["X-aws-ec2-metadata-token-ttl-seconds"]
        self.answer("secret" if is_valid and self.path == "/latest/api/token" else None)

    def do_GET(self):
        is_valid = self.headers["X-aws-ec2-metadata-token"] == "secret"
        self.answer(self.server.data.get(self.path) if is_valid else None)

    def answer(self, text):
        self.send_response(401 if text is None else 200)
        self.end_headers()
        self.wfile.write((text or "").encode())


@pytest.fixture
def identify(ec2, backend):
    """Run the identity script against a stand-in on loopback."""

    def identify(data):
        server.data = {f"/latest/meta-data/{key}": value for key, value in data.items()}
        script = backend.describe(group_of(ec2.machine())).identity_script
        script = script.replace("169.254.169.254", f"127.0.0.1:{server.server_port}")
        assert script.count("http://") == script.count("http://127.0.0.1:") == 1
        command = ["sh", "-uc", script + 'echo "$PROVIDER_ID $NODE_NAME"']
        return subprocess.run(command, capture_output=True, text=True)

    with HTTPServer(("127.0.0.1", 0), Metadata) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield identify
        server.shutdown()


def test_the_guest_derives_its_identity_by_imdsv2(identify):
    result = identify({"instance-id": "i-0123", "placement/availability-zone": "eu-west-1b"})
    assert result.stdout == "aws:///eu-west-1b/i-0123 i-0123\n"


def test_the_guest_stops_rather_than_join_under_half_an_identity(identify):
    result = identify({"instance-id": "i-0123"})
    assert (result.returncode, result.stdout) == (1, "")
