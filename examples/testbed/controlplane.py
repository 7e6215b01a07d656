"""etcd and the Kubernetes servers as plain processes, in the caller's network namespace."""

import base64
import shutil
import signal
import ssl
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import yaml

from testbed.api import Api, ApiError, Object
from testbed.certs import Authority
from testbed.processes import Server, flags, free_ports, listening, run
from testbed.tools import Tools, version_of

ALL_CONTROLLERS = ("*", "bootstrapsigner", "tokencleaner")
TOKEN_SECRETS = (
    "/api/v1/namespaces/kube-system/secrets?fieldSelector=type%3Dbootstrap.kubernetes.io/token"
)
_SERVICES = "10.96.0.0/16"
_PODS = "10.244.0.0/16"


class ControlPlane:
    """A context manager. It makes `directory`, and removes it again.

    `address` is loopback, or the address of a bridge that guests are on. With no `controllers`
    there is no controller manager. A real `kubeadm join` needs ALL_CONTROLLERS.
    """

    def __init__(
        self,
        directory: Path,
        tools: Tools,
        address: str = "127.0.0.1",
        controllers: Sequence[str] = ALL_CONTROLLERS,
    ) -> None:
        directory.mkdir(mode=0o700, parents=True)
        self.directory = directory
        self.tools = tools
        self._address = address
        self._controllers = controllers
        self._servers: dict[str, Server] = {}
        self._port, self._etcd_port, self._peer_port = free_ports(3)
        self.endpoint = f"{address}:{self._port}"
        self.authority = Authority(directory / "pki", "kubernetes")
        self._serving = self.authority.server("apiserver", address, "10.96.0.1", "kubernetes")
        self._signer = self.authority.client("service-accounts")
        self._admin = self.authority.client("admin", "system:masters")
        credentials = {
            "client-certificate-data": _encoded(self._admin.cert),
            "client-key-data": _encoded(self._admin.key),
        }
        self.kubeconfig = self._write_kubeconfig("admin", credentials)
        self.api = Api(self.endpoint, ssl.create_default_context(cafile=self.authority.cert))
        self.api.tls.load_cert_chain(self._admin.cert, self._admin.key)

    def __enter__(self) -> Self:
        try:
            self._start_etcd()
            self.start_api_server()
            self._prepare_for_joins()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for name in list(self._servers):
            self._stop(name)
        shutil.rmtree(self.directory)

    def stop_api_server(self) -> None:
        """An outage: connections drop, and etcd keeps the data."""
        # Its clients go too, or they would still be backing off long after it is back.
        for name in ("kube-apiserver", "kube-scheduler", "kube-controller-manager"):
            self._stop(name)

    def start_api_server(self) -> None:
        """Return once it is ready. Does nothing if it runs."""
        if "kube-apiserver" in self._servers:
            return
        self._start("kube-apiserver", self._api_server_flags()).wait_until(self._ready)
        client = {"kubeconfig": self.kubeconfig, "leader-elect": "false", "secure-port": 0}
        self._start("kube-scheduler", client)
        if self._controllers:
            self._start("kube-controller-manager", client | self._controller_flags())

    @contextmanager
    def scheduler_frozen(self) -> Iterator[None]:
        scheduler = self._servers["kube-scheduler"]
        scheduler.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            scheduler.send_signal(signal.SIGCONT)

    def kubectl(self, *arguments: str, stdin: str = "") -> str:
        options = flags({"kubeconfig": self.kubeconfig, "cache-dir": self.directory / "cache"})
        return run([self.tools["kubectl"], *options, *arguments], stdin)

    def api_as(self, token: str | None) -> Api:
        """A client that has only this bearer token, or is anonymous."""
        return Api(self.endpoint, ssl.create_default_context(cafile=self.authority.cert), token)

    def service_account_kubeconfig(self, name: str, namespace: str = "kube-system") -> Path:
        """Make the account if need be. It has only the rights that the caller binds to it."""
        accounts = f"/api/v1/namespaces/{namespace}/serviceaccounts"
        if not self.api.find(f"{accounts}/{name}"):
            self.api.create(accounts, {"metadata": {"name": name}})
        request = {"spec": {"expirationSeconds": 30 * 24 * 3600}}
        token = self.api.create(f"{accounts}/{name}/token", request)["status"]["token"]
        return self._write_kubeconfig(f"{namespace}.{name}", {"token": token})

    def _start(self, name: str, options: Object) -> Server:
        command = [str(self.tools[name]), *flags(options)]
        self._servers[name] = Server(command, self.directory / f"{name}.log")
        return self._servers[name]

    def _stop(self, name: str) -> None:
        if server := self._servers.pop(name, None):
            server.stop()

    def _start_etcd(self) -> None:
        clients, peers = (f"http://127.0.0.1:{port}" for port in (self._etcd_port, self._peer_port))
        options = {
            "data-dir": self.directory / "etcd",
            "listen-client-urls": clients,
            "advertise-client-urls": clients,
            "listen-peer-urls": peers,
            "initial-advertise-peer-urls": peers,
            "initial-cluster": f"default={peers}",
            "unsafe-no-fsync": "true",
        }
        self._start("etcd", options).wait_until(lambda: listening(self._etcd_port))

    def _api_server_flags(self) -> Object:
        # Each of these leaves work to a controller, and without it would block pods for ever.
        unattended = "" if "*" in self._controllers else "ServiceAccount,TaintNodesByCondition"
        return {
            "etcd-servers": f"http://127.0.0.1:{self._etcd_port}",
            "bind-address": self._address,
            "advertise-address": self._address,
            "secure-port": self._port,
            "endpoint-reconciler-type": "none" if self._on_loopback else "lease",
            "service-cluster-ip-range": _SERVICES,
            "tls-cert-file": self._serving.cert,
            "tls-private-key-file": self._serving.key,
            "client-ca-file": self.authority.cert,
            "kubelet-client-certificate": self._admin.cert,
            "kubelet-client-key": self._admin.key,
            "kubelet-preferred-address-types": "InternalIP",
            "service-account-issuer": "https://kubernetes.default.svc",
            "service-account-key-file": self._signer.cert,
            "service-account-signing-key-file": self._signer.key,
            "authorization-mode": "Node,RBAC",
            "enable-bootstrap-token-auth": "true",
            "enable-admission-plugins": "NodeRestriction",
            "disable-admission-plugins": unattended,
            "allow-privileged": "true",
        }

    def _controller_flags(self) -> Object:
        return {
            "controllers": ",".join(self._controllers),
            "cluster-signing-cert-file": self.authority.cert,
            "cluster-signing-key-file": self.authority.key,
            "root-ca-file": self.authority.cert,
            "service-account-private-key-file": self._signer.key,
            "allocate-node-cidrs": "true",
            "cluster-cidr": _PODS,
            # The default is a system directory, which it would create.
            "flex-volume-plugin-dir": self.directory / "flex",
        }

    @property
    def _on_loopback(self) -> bool:
        return self._address.startswith("127.")

    def _ready(self) -> bool:
        try:
            self.api.get("/readyz")
            self.api.get("/api/v1/namespaces/kube-public")
        except (ApiError, OSError):
            return False
        return True

    def _prepare_for_joins(self) -> None:
        """Have kubeadm publish cluster-info, its two ConfigMaps and the RBAC for joining."""
        api_version = {"apiVersion": "kubeadm.k8s.io/v1beta4"}
        init = {
            "kind": "InitConfiguration",
            # kubeadm refuses loopback here. These phases never use the address.
            "localAPIEndpoint": {"advertiseAddress": "192.0.2.1"},
            "nodeRegistration": {
                "name": "control-plane",
                "criSocket": "unix:///run/containerd/containerd.sock",
            },
        }
        cluster = {
            "kind": "ClusterConfiguration",
            "kubernetesVersion": f"v{version_of(self.tools)}",
            "controlPlaneEndpoint": self.endpoint,
            "networking": {"serviceSubnet": _SERVICES, "podSubnet": _PODS},
        }
        config = self.directory / "kubeadm.yaml"
        config.write_text(yaml.safe_dump_all([api_version | init, api_version | cluster]))
        options = flags({"config": config, "kubeconfig": self.kubeconfig})
        for phase in (["upload-config", "all"], ["bootstrap-token"]):
            run([self.tools["kubeadm"], "init", "phase", *phase, *options])
        # kubeadm always makes a token, but the provider must be seen to make its own.
        self.api.delete(TOKEN_SECRETS)

    def _write_kubeconfig(self, user: str, credentials: dict[str, str]) -> Path:
        cluster = {
            "server": f"https://{self.endpoint}",
            "certificate-authority-data": _encoded(self.authority.cert),
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "testbed", "cluster": cluster}],
            "users": [{"name": user, "user": credentials}],
            "contexts": [{"name": "testbed", "context": {"cluster": "testbed", "user": user}}],
            "current-context": "testbed",
        }
        path = self.directory / f"{user}.conf"
        path.write_text(yaml.safe_dump(config))
        return path


def _encoded(path: Path) -> str:
    return base64.b64encode(path.read_bytes()).decode()
