"""A bootstrap token for each machine, which kubeadm, k3s and RKE2 all take.

A token is derived from the machine's name and one secret key. So a retried launch has the same
user-data, the journal holds no secret, and we need no right to read kube-system's Secrets.
"""

import base64
import hmac
import secrets
import string
import threading
import time

import yaml

from cloudprovider.kube.api import Api, KubeError, timestamp

_SECRETS = "/api/v1/namespaces/kube-system/secrets"
_PUBLIC = "/api/v1/namespaces/kube-public/configmaps"
_ALPHABET = string.ascii_lowercase + string.digits
_KEEP_CA_FOR = 5


def ca_config_map(distribution: str) -> str:
    """In kube-public. Only kubeadm makes cluster-info."""
    return "cluster-info" if distribution == "kubeadm" else "kube-root-ca.crt"


class Tokens:
    def __init__(self, api: Api, cluster: str) -> None:
        self._api, self._cluster = api, cluster
        self._lock = threading.Lock()
        self._key: bytes | None = None
        self._cas: dict[str, tuple[float, str]] = {}

    def issue(self, machine: str, ttl: float, distribution: str) -> str:
        """Make the machine's token valid for `ttl` seconds from now, and return it."""
        token_id, secret = self._derive(machine)
        body = {
            "metadata": {
                "name": f"bootstrap-token-{token_id}",
                "labels": {"hotnode/cluster": self._cluster, "hotnode/machine": machine},
            },
            "type": "bootstrap.kubernetes.io/token",
            "stringData": {
                "description": f"hotnode: joins {machine}",
                "token-id": token_id,
                "token-secret": secret,
                "expiration": timestamp(time.time() + ttl),
                "usage-bootstrap-authentication": "true",
                "usage-bootstrap-signing": "true",
                "auth-extra-groups": f"system:bootstrappers:{distribution}:default-node-token",
            },
        }
        try:
            self._api.create(_SECRETS, body)
        except KubeError as error:
            if error.status != 409:
                raise
            # Not an update, whose reply would let this role read any Secret.
            self.revoke(machine)
            self._api.create(_SECRETS, body)
        return f"{token_id}.{secret}"

    def revoke(self, machine: str) -> None:
        self._api.delete(f"{_SECRETS}/bootstrap-token-{self._derive(machine)[0]}")

    def cluster_ca(self, distribution: str) -> str:
        """Kept for a moment, so that a burst of launches reads it once."""
        name = ca_config_map(distribution)
        if name not in self._cas or time.monotonic() >= self._cas[name][0]:
            self._cas[name] = time.monotonic() + _KEEP_CA_FOR, self._read_ca(name)
        return self._cas[name][1]

    def _read_ca(self, name: str) -> str:
        data = (self._api.get(f"{_PUBLIC}/{name}") or {}).get("data", {})
        try:
            if "ca.crt" in data:
                return str(data["ca.crt"])
            (entry,) = yaml.safe_load(data["kubeconfig"])["clusters"]
            return base64.b64decode(entry["cluster"]["certificate-authority-data"]).decode()
        except (KeyError, TypeError, ValueError, yaml.YAMLError) as error:
            raise KubeError(f"kube-public/{name} is missing or names no CA", 404) from error

    def _derive(self, machine: str) -> tuple[str, str]:
        number = int.from_bytes(hmac.digest(self._load_key(), machine.encode(), "sha256"))
        text = "".join(_ALPHABET[number // 36**place % 36] for place in range(22))
        return text[:6], text[6:]

    def _load_key(self) -> bytes:
        path = f"/api/v1/namespaces/{self._api.namespace}/secrets"
        name = f"hotnode-{self._cluster}-token-key"
        with self._lock:
            if self._key is None:
                new = {"metadata": {"name": name}, "stringData": {"key": secrets.token_hex(32)}}
                stored = self._api.get(f"{path}/{name}") or self._api.create(path, new)
                self._key = base64.b64decode(stored["data"]["key"])
            return self._key
