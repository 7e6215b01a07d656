"""A group's user-data, from its config and files to what a guest's cloud-init is given."""

import json
from dataclasses import replace
from types import SimpleNamespace
from uuid import uuid4

from cloudprovider import config
from cloudprovider.bootstrap import Join, render_user_data
from cloudprovider.sdk import GiB, Shape, Size
from providers.ec2.launch import blueprint, request
from providers.libvirt.making.seed import seed_image
from tests.support.cloud_init import Boot, from_seed

TOKEN = "abcdef.0123456789abcdef"
CA = "-----BEGIN CERTIFICATE-----\n" + "A" * 1500 + "\n-----END CERTIFICATE-----\n"
SHAPE = Shape(size=Size(2, 4 * GiB), placements=())
# Not EC2's own script, which asks the metadata service.
PICKS_NAMES = replace(SHAPE, identity_script="NODE_NAME=i-0abc\nPROVIDER_ID=aws:///zone-a/i-0abc")
EC2 = replace(PICKS_NAMES, identity_template=blueprint.IDENTITY_TEMPLATE)


def load(directory, own=None, file="user-data", **keys):
    """Cluster `no` and group `123`, which YAML would not take for text."""
    if own is not None:
        (directory / file).write_bytes(own if isinstance(own, bytes) else own.encode())
        bootstrap = keys.get("bootstrap", {})
        keys["bootstrap"] = {"cloudConfig" if "type" in bootstrap else "userData": file} | bootstrap
    document = {
        "apiVersion": "hotnode/v1",
        "cluster": "no",
        "kubernetes": {},
        "backends": {"sim": {"type": "sim"}},
        "groups": {"123": {"backend": "sim", "maxSize": 1, "cpu": 2, "memory": "4Gi", **keys}},
    }
    return config.parse(json.dumps(document).encode(), "c.yaml", directory)


def render(directory, own=None, shape=SHAPE, ca=CA, **keys):
    group = load(directory, own, **keys).groups["123"]
    identity = {"cluster": "no", "name": "123-a", "provider_id": "hotnode://no/123-a"}
    return render_user_data(group, shape, **identity, join=Join(TOKEN, ca))


def boot(directory, own=None, shape=SHAPE, **keys):
    """By way of libvirt's seed, or of EC2's request."""
    text = render(directory, own, shape, **keys)
    if shape.identity_script:
        return Boot(request._user_data(text), directory / "guest")
    mark = SimpleNamespace(uuid=str(uuid4()), name="123-a")
    return Boot(from_seed(seed_image(mark, [], text)), directory / "guest")
