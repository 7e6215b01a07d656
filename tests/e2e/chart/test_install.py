"""The chart's pods run the built image on a real kubelet, from install to uninstall."""

import base64
import signal
from contextlib import ExitStack, contextmanager, suppress

import grpc
import pytest
from google.protobuf.json_format import MessageToDict

from cloudprovider.rpc.generated import admin_pb2, admin_pb2_grpc
from testbed.errors import SetupError
from testbed.processes import Server
from tests.e2e.chart import container, surroundings
from tests.e2e.lab import PATIENCE, eventually
from tests.support import tiny_guest
from tests.support.chart import Release
from tests.support.cluster import is_ready
from tests.support.deployment import NAMESPACE
from tests.support.libvirt_hosts import ROOMY
from tests.support.machine import free_port
from tests.support.provider import hotnode
from tests.support.wire import TIMEOUT, AutoscalerClient

WAIT = ("--wait", f"--timeout={PATIENCE}s")
SLICES = f"/apis/discovery.k8s.io/v1/namespaces/{NAMESPACE}/endpointslices"
# An emulated node takes a minute to start Python.
PROBES = {"periodSeconds": 10, "timeoutSeconds": 20, "failureThreshold": 120}


class Installation:
    def __init__(self, lab, node, uri):
        self.lab, self.node = lab, node
        self.release = Release(lab.directory, lab.cluster.plane)
        kvm = {"type": "libvirt", "hosts": [{"uri": uri}], "virtualization": "tcg"}
        # It boots in seconds and never joins, so its launch is under way throughout.
        tiny = {"memory": "256Mi", "machine": tiny_guest.SETTINGS}
        self.workers = lab.group(joinTimeout="2h", **tiny)
        self.values = {
            "image": {"repository": container.REPOSITORY, "tag": container.TAG},
            "libvirt": {"sshSecret": "libvirt-ssh"},
            "probes": PROBES,
            "config": {
                "cluster": "charted",
                "backends": {"kvm": kvm | ROOMY | {"bridge": lab.lan.name}},
                "groups": {"workers": self.workers},
            },
        }

    def kubectl(self, *arguments):
        return self.lab.cluster.plane.kubectl("--namespace", NAMESPACE, *arguments)

    def ready_pods(self):
        pods = self.release.get("pods").items()
        return {
            n for n, pod in pods if is_ready(pod) and "deletionTimestamp" not in pod["metadata"]
        }

    def leader(self):
        """The pod that holds the Lease, once it is the Service's only endpoint."""

        def agreed():
            holder = self.kubectl(
                "get", "lease/hotnode-charted", "-ojsonpath={.spec.holderIdentity}"
            )
            found = self.lab.cluster.api.items(SLICES)
            ends = [end["targetRef"]["name"] for each in found for end in each["endpoints"] or ()]
            return ends == [holder.partition("_")[0]] and ends[0]

        return eventually(agreed, "the Service to lead to the holder of the Lease")

    def signal(self, pod, name):
        (status,) = self.release.get("pods")[pod]["status"]["containerStatuses"]
        task = status["containerID"].removeprefix("containerd://")
        self.lab.shell(self.node, f"ctr --namespace k8s.io tasks kill --signal {name} {task}")

    def credentials(self, holder):
        data = self.release.get("secrets")[f"hotnode-{holder}-tls"]["data"]
        return {name: base64.b64decode(data[name]) for name in ("ca.crt", "tls.key", "tls.crt")}

    @contextmanager
    def channel(self, credentials):
        """A new connection to the Service's address. There is no DNS."""
        address = self.release.get("services")["hotnode"]["spec"]["clusterIP"]
        options = [
            ("grpc.ssl_target_name_override", f"hotnode.{NAMESPACE}.svc"),
            ("grpc.max_reconnect_backoff_ms", 2000),
        ]
        keys = grpc.ssl_channel_credentials(*credentials.values())
        with grpc.secure_channel(f"{address}:8086", keys, options) as channel:
            grpc.channel_ready_future(channel).result(PATIENCE)
            yield channel

    def status(self, credentials):
        with self.channel(credentials) as channel:
            reply = admin_pb2_grpc.AdminStub(channel).Status(admin_pb2.StatusRequest(), TIMEOUT)
        return MessageToDict(reply, always_print_fields_with_no_presence=True)

    def cli(self, *arguments):
        """As the manual has it: through `kubectl port-forward` to the Service."""
        directory, plane, port = self.lab.directory, self.lab.cluster.plane, free_port()
        flags = [f"--address=localhost:{port}"]
        files = self.credentials("operator").items()
        for flag, (name, content) in zip(("ca", "key", "cert"), files, strict=True):
            (directory / name).write_bytes(content)
            flags.append(f"--{flag}={directory / name}")
        kubectl = [plane.tools["kubectl"], f"--kubeconfig={plane.kubeconfig}", "-n", NAMESPACE]
        command = [*kubectl, "port-forward", "service/hotnode", f"{port}:8086"]
        forward = Server(command, directory / f"forward-{port}.log")
        try:
            forward.wait_until(lambda: "Forwarding from" in forward.log.read_text())
            done = hotnode(*arguments, *flags)
            assert done.returncode == 0, done.stderr
        finally:
            forward.stop()

    def print_logs(self):
        for pod in self.release.get("pods"):
            with suppress(SetupError):
                print(self.kubectl("describe", "pod", pod), self.kubectl("logs", pod))


@pytest.fixture
def installation(lab):
    archive = lab.directory / "hotnode.tar"
    container.build(archive)
    tiny_guest.install(lab.host)
    with ExitStack() as stack:
        uri, secret = stack.enter_context(surroundings.ssh_host(lab))
        # Another hotnode makes the node, which then stands for one that is not hotnode's.
        # On one emulated CPU, a leader that is starting does not get to renew its Lease.
        system = lab.group(ssh=True, cpu=2, memory="3Gi")
        maker = stack.enter_context(lab.serving({"system": system}))
        node = lab.add_node("system")
        maker.kill(signal.SIGTERM)
        lab.cluster.label(node, "hotnode/group", None)
        surroundings.load_image(lab, node, archive)
        stack.enter_context(surroundings.services(lab, node))

        restricted = {"pod-security.kubernetes.io/enforce": "restricted"}
        api = lab.cluster.api
        api.create("/api/v1/namespaces", {"metadata": {"name": NAMESPACE, "labels": restricted}})
        secret = {"metadata": {"name": "libvirt-ssh"}, "stringData": secret}
        api.create(f"/api/v1/namespaces/{NAMESPACE}/secrets", secret)
        installation = Installation(lab, node, uri)
        stack.callback(installation.print_logs)
        yield installation


def test_an_upgrade_the_loss_of_the_leader_and_an_uninstall_lose_nothing(lab, installation):
    release = installation.release
    release.install(installation.values, *WAIT)
    first_pods = installation.ready_pods()
    assert len(first_pods) == 2
    assert installation.leader() in first_pods
    script = "id -u; touch ~/file 2>&1; true"
    said = installation.kubectl("exec", "deploy/hotnode", "--", "sh", "-c", script)
    assert said.startswith("10001\n")
    assert "Read-only file system" in said

    # These are kept, so every later call shows that the certificates still hold.
    autoscaler, operator = map(installation.credentials, ("autoscaler", "operator"))
    with pytest.raises(grpc.RpcError, match=r"not in admin\.clients"):
        installation.status(autoscaler)
    with installation.channel(autoscaler) as channel:
        AutoscalerClient(channel).increase("workers", 1)
    # Only the journal knows of a pause.
    installation.cli("pause", "--deletions")
    (name,) = eventually(
        lambda: set(lab.host.virsh("list", "--name").split()) - {installation.node}
    )
    tiny_guest.report(lab.host, name)
    run_of_the_machine = lab.host.virsh("domid", name)

    def assert_nothing_is_lost(operator):
        status = installation.status(operator)
        assert [machine["name"] for machine in status["machines"]] == [name]
        assert (status["pauses"], status["failures"]) == (["deletions"], [])
        assert lab.host.domains() == sorted([installation.node, name])
        assert lab.host.virsh("domid", name) == run_of_the_machine
        return status

    installation.workers["maxSize"] = 7
    release.install(installation.values, *WAIT)
    eventually(lambda: not first_pods & release.get("pods").keys(), "the old pods to go")
    leader = installation.leader()
    (standby,) = release.get("pods").keys() - {leader}
    assert assert_nothing_is_lost(operator)["groups"][0]["maxSize"] == 7

    # Frozen, it keeps its label, and counts as Ready for as long as its probe allows.
    installation.signal(leader, "SIGSTOP")
    eventually(lambda: installation.leader() == standby, "the standby to take over")
    assert_nothing_is_lost(operator)
    installation.signal(leader, "SIGKILL")

    def stands_by_again():
        (status,) = release.get("pods")[leader]["status"]["containerStatuses"]
        return status["restartCount"] and status["ready"]

    eventually(stands_by_again)
    assert installation.leader() == standby

    release.uninstall(*WAIT)
    eventually(lambda: not release.get("pods"), "the pods to go")
    assert release.get("secrets").keys() == {"libvirt-ssh", "hotnode-charted-token-key"}
    release.install(installation.values | {"replicas": 1}, *WAIT)
    assert_nothing_is_lost(installation.credentials("operator"))
