"""examples/deploy against the real API server, which has no cert-manager."""

import re
import urllib.request
from pathlib import PurePosixPath
from urllib.parse import parse_qs, urlsplit

import pytest
import yaml

from cloudprovider import config, preflight
from cloudprovider.kube import access
from tests.support.deployment import (
    COMPONENTS,
    DEPLOY,
    FEATURES,
    NAMESPACE,
    PODS,
    apply,
    find,
    granted_by,
    remove_workloads,
    render,
    restricted_access,
)
from tests.support.machine import free_port
from tests.support.provider import hotnode_in_process
from tests.support.sim import WORKERS
from tests.support.waiting import until

IMAGE = "registry.example.com/hotnode:0.2.0"
LABEL_THE_LEADER = access.Right("patch", "pods", namespace=NAMESPACE)


@pytest.fixture(scope="module")
def shipped(control_plane):
    return render(control_plane)


@pytest.fixture
def deployed(cluster):
    """Every component."""
    objects = render(cluster.plane, COMPONENTS)
    apply(cluster.plane, [each for each in objects if "cert-manager" not in each["apiVersion"]])
    yield
    remove_workloads(cluster)


def config_in(objects):
    text = find(objects, "ConfigMap", "hotnode")["data"]["hotnode.yaml"]
    return config.parse(text.encode(), "hotnode.yaml", DEPLOY)


def needed_by(loaded):
    groups, lease = loaded.groups.values(), loaded.root.elects_leader
    needed = access.needed(NAMESPACE, loaded.root.cluster, groups, lease=lease)
    return {*needed, *access.wanted(groups), LABEL_THE_LEADER}


def source_of(path, deployment):
    """The name of the Secret or ConfigMap that is mounted as the directory `path`."""
    pod = deployment["spec"]["template"]["spec"]
    mounts = {m["mountPath"]: m["name"] for m in pod["containers"][0]["volumeMounts"]}
    (volume,) = (each for each in pod["volumes"] if each["name"] == mounts[str(path)])
    return volume["secret"]["secretName"] if "secret" in volume else volume["configMap"]["name"]


def wait_for_pods_of(cluster, *images):
    def current():
        pods = [p for p in cluster.api.items(PODS) if "deletionTimestamp" not in p["metadata"]]
        return sorted(p["spec"]["containers"][0]["image"] for p in pods) == sorted(images)

    until(current, f"pods of {images}, and no others")


def test_the_shipped_rbac_is_exactly_what_the_shipped_config_needs(shipped):
    assert granted_by(shipped) == needed_by(config_in(shipped))


@pytest.mark.parametrize("component", [None, *FEATURES])
def test_a_component_grants_exactly_what_its_feature_needs(control_plane, component):
    document = yaml.safe_load((DEPLOY / "hotnode.yaml").read_text())
    document["backends"] = {"sim": {"type": "sim"}}
    document["groups"] = {"workers": WORKERS | FEATURES.get(component, {})}
    loaded = config.parse(yaml.safe_dump(document).encode(), "hotnode.yaml", DEPLOY)
    objects = render(control_plane, [component] if component else [])
    assert granted_by(objects) == needed_by(loaded)


def test_the_config_names_the_ports_files_and_certificates_of_the_manifests(shipped):
    root, deployment = config_in(shipped).root, find(shipped, "Deployment", "hotnode")
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    ports = {port["name"]: f"0.0.0.0:{port['containerPort']}" for port in container["ports"]}
    assert ports == {"grpc": root.listen, "metrics": root.metrics.listen}
    assert source_of(PurePosixPath(container["args"][2]).parent, deployment) == "hotnode"
    server = find(shipped, "Certificate", "server")["spec"]
    assert {source_of(file.parent, deployment) for file in root.tls.files} == {server["secretName"]}
    assert root.admin.clients == (find(shipped, "Certificate", "operator")["spec"]["commonName"],)
    (pki,) = parse_qs(urlsplit(root.backends["kvm"]["hosts"][0]["uri"]).query)["pkipath"]
    assert source_of(pki, deployment) == "libvirt-tls"


def test_the_autoscaler_is_given_what_check_would_print(shipped):
    patch = yaml.safe_load((DEPLOY / "autoscaler/patch.yaml").read_text())
    arguments = patch["spec"]["template"]["spec"]["containers"][0]["args"]
    loaded = config_in(shipped)
    assert [re.sub("=/.*/", "=", a) for a in arguments] == preflight.autoscaler_flags(loaded, {})
    file = PurePosixPath(arguments[1].partition("=")[2])
    cloud = yaml.safe_load(
        find(shipped, "ConfigMap", source_of(file.parent, patch))["data"][file.name]
    )
    assert cloud.keys() == preflight.cloud_config(loaded).keys()
    host, port = cloud.pop("address").split(":")
    assert host in find(shipped, "Certificate", "server")["spec"]["dnsNames"]
    assert int(port) == find(shipped, "Service", "hotnode")["spec"]["ports"][0]["port"]
    secret = find(shipped, "Certificate", "autoscaler")["spec"]["secretName"]
    assert {source_of(PurePosixPath(each).parent, patch) for each in cloud.values()} == {secret}


def test_the_namespace_admits_the_patched_autoscaler(cluster):
    restricted_access(cluster)
    pod = yaml.safe_load((DEPLOY / "autoscaler/patch.yaml").read_text())["spec"]["template"]
    pod["spec"]["containers"][0]["image"] = "cluster-autoscaler"
    pod |= {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "ca", "namespace": NAMESPACE}}
    assert "pod/ca created" in apply(cluster.plane, [pod], "--dry-run=server")


@pytest.mark.usefixtures("deployed")
def test_the_pods_keep_off_our_nodes_and_a_rollout_waits_for_a_new_one_to_be_ready(cluster):
    cluster.create_node("ours", cpu=64, memory="64Gi", labels={"hotnode/group": "workers"})
    wait_for_pods_of(cluster, IMAGE, IMAGE)
    until(lambda: any("node affinity" in e["message"] for e in cluster.events("FailedScheduling")))
    taint = {"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}
    cluster.create_node("control", taints=[taint])
    until(lambda: [p["spec"].get("nodeName") for p in cluster.api.items(PODS)] == ["control"] * 2)

    def make_ready(image):
        ready = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
        for pod in cluster.api.items(PODS):
            if pod["spec"]["containers"][0]["image"] == image:
                cluster.api.patch(f"{PODS}/{pod['metadata']['name']}/status", {"status": ready})

    make_ready(IMAGE)
    cluster.plane.kubectl("rollout", "status", "-n", NAMESPACE, "deployment/hotnode")
    cluster.plane.kubectl("set", "image", "-n", NAMESPACE, "deployment/hotnode", "hotnode=next")
    wait_for_pods_of(cluster, IMAGE, IMAGE, "next")
    make_ready("next")
    wait_for_pods_of(cluster, IMAGE, "next", "next")
    make_ready("next")
    wait_for_pods_of(cluster, "next", "next")


def test_the_account_suffices_to_serve_and_every_alert_names_a_metric_that_is_served(site, shipped):
    address = f"127.0.0.1:{free_port()}"
    site.kubernetes = restricted_access(site.cluster) | {"leaderElection": True}
    provider = site.start(site.config() | {"metrics": {"listen": address}})
    checked = hotnode_in_process("check", "--config", provider.config_file)
    assert checked.returncode == 0, checked.stdout
    site.barrier()
    until(lambda: not site.cluster.tokens())
    site.client.refresh()
    assert "forbidden" not in provider.log()

    def get(path):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://{address}{path}", timeout=30) as reply:
            return reply.read().decode()

    (container,) = find(shipped, "Deployment", "hotnode")["spec"]["template"]["spec"]["containers"]
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        assert get(container[probe]["httpGet"]["path"])
    metrics = get("/metrics")
    (group,) = yaml.safe_load((DEPLOY / "alerts.yaml").read_text())["groups"]
    expressions = " ".join(rule["expr"] for rule in group["rules"])
    named = set(re.findall(r"hotnode_\w+", expressions))
    assert named
    assert named <= set(re.findall(r"^# TYPE (\w+)", metrics, re.MULTILINE))
    for label, values in re.findall(r'(method|state)=~?"(.*?)"', expressions):
        assert all(f'{label}="{value}"' in metrics for value in values.split("|"))
