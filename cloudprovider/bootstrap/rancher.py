"""The files with which a machine joins as an agent of k3s, or of RKE2, which is built on it."""

import hashlib
import json
import re
import shlex
import ssl

from cloudprovider.bootstrap.joining import DIRECTORY, JOIN_SCRIPT, Join
from cloudprovider.bootstrap.kubelet_flags import kubelet_flags
from cloudprovider.bootstrap.scripts import guest_file
from cloudprovider.fleet.settings.groups import Group
from cloudprovider.sdk import Shape

_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", re.DOTALL)


def join_files(group: Group, shape: Shape, join: Join) -> dict[str, str]:
    """Return contents by path. The script fills in the machine's identity."""
    bootstrap = group.settings.bootstrap
    assert bootstrap
    flags = kubelet_flags(group, shape, "@PROVIDER_ID@")
    labels, taints = flags.pop("node-labels"), flags.pop("register-with-taints", "")
    # A key that ends in + adds to what the image's or the site's config has.
    config = {
        "server": f"https://{bootstrap.api_server}",
        "token": f"K10{_ca_hash(join.ca_pem)}::{join.token}",
        "node-name": "@NODE_NAME@",
        "node-label+": labels.split(","),
        "node-taint+": taints.split(",") if taints else [],
        "kubelet-arg+": [f"{flag}={value}" for flag, value in flags.items()],
    }
    version = shlex.quote(bootstrap.version or "")
    return {
        JOIN_SCRIPT: guest_file("join-agent.sh"),
        f"{DIRECTORY}/agent.sh": f"PROGRAM={bootstrap.type}\nRELEASE={version}\n",
        f"{DIRECTORY}/agent.json": json.dumps(config),
    }


def _ca_hash(pem: str) -> str:
    """By which the agent knows its server: of the file, or of the root if the file is a chain."""
    issuers = _CERTIFICATE.findall(pem)[1:]
    root = next(map(ssl.PEM_cert_to_DER_cert, filter(_is_root, issuers)), None)
    return hashlib.sha256(root or pem.encode()).hexdigest()


def _is_root(certificate: str) -> bool:
    store = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    store.load_verify_locations(cadata=certificate)
    return any(each["subject"] == each["issuer"] for each in store.get_ca_certs())
