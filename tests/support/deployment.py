"""The manifests in examples/deploy, and credentials that have their RBAC and nothing more."""

import functools
import shutil
import tempfile
from pathlib import Path

import yaml

from cloudprovider.kube import access
from tests.support.waiting import until

DEPLOY = Path(__file__).parents[2] / "examples/deploy"
COMPONENTS = tuple(sorted(path.name for path in (DEPLOY / "components").iterdir()))
NAMESPACE = ACCOUNT = "hotnode"
PODS = f"/api/v1/namespaces/{NAMESPACE}/pods"
FEATURES = {
    "standby": {"standby": {"count": 1}},
    "kubeadm": {"bootstrap": {"type": "kubeadm", "apiServer": "api.example.com:6443"}},
    "k3s": {"bootstrap": {"type": "k3s", "apiServer": "k3s.example.com:6443"}},
    "growth": {"resize": {"maxCpu": 4, "auto": True}},
    "balloon": {
        "resize": {"mode": "balloon", "maxCpu": 4, "maxMemory": "8Gi"},
        "kubelet": {"systemReserved": {"memory": "512Mi"}},
    },
    "upkeep": {"repair": {}, "rollout": {"auto": True}},
    "topology": {"numa": {"publishTopology": True}},
}
"""For each component, the keys of a group that needs it."""


def render(plane, components=None):
    """The objects that Kustomize makes: as shipped, or with these components instead."""
    with tempfile.TemporaryDirectory() as directory:
        root = shutil.copytree(DEPLOY, Path(directory) / "deploy")
        if components is not None:
            file = root / "kustomization.yaml"
            chosen = {"components": [f"components/{name}" for name in components]}
            file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | chosen))
        return list(yaml.safe_load_all(plane.kubectl("kustomize", str(root))))


def apply(plane, objects, *options):
    """For the cluster name `test`."""
    text = yaml.safe_dump_all(objects).replace("hotnode-main-", "hotnode-test-")
    return plane.kubectl("apply", "--validate=strict", *options, "--filename=-", stdin=text)


def remove_workloads(cluster, namespace=NAMESPACE):
    """Nothing collects garbage in the session's cluster."""
    apps = f"/apis/apps/v1/namespaces/{namespace}"
    cluster.api.delete(f"/apis/policy/v1/namespaces/{namespace}/poddisruptionbudgets")
    cluster.api.delete(f"{apps}/deployments")

    def is_empty():
        found = cluster.api.items(f"{apps}/replicasets")
        cluster.api.delete(f"{apps}/replicasets")
        return not found

    until(is_empty)


def find(objects, kind, name):
    (found,) = (o for o in objects if (o["kind"], o["metadata"]["name"]) == (kind, name))
    return found


def granted_by(objects):
    return {
        access.Right(verb, resource, group, role["metadata"].get("namespace", ""), name)
        for role in objects
        for rule in role.get("rules", ())
        for verb in rule["verbs"]
        for resource in rule["resources"]
        for group in rule["apiGroups"]
        for name in rule.get("resourceNames", [""])
    }


def restricted_access(cluster):
    """A config's `kubernetes` section, for the cluster name `test`, with every component."""
    return {"kubeconfig": _kubeconfig(cluster.plane), "namespace": NAMESPACE}


@functools.cache
def _kubeconfig(plane):
    kinds = ("Namespace", "ServiceAccount", "Role", "RoleBinding")
    objects = render(plane, COMPONENTS)
    apply(plane, [each for each in objects if each["kind"].removeprefix("Cluster") in kinds])
    return plane.service_account_kubeconfig(ACCOUNT, NAMESPACE)


def access_without(cluster, resource):
    """Like `restricted_access`, for another account, which has no right to this resource."""
    restricted_access(cluster)
    name, objects = f"without-{resource}", []
    for each in render(cluster.plane, COMPONENTS):
        if each["kind"].removeprefix("Cluster") in ("ServiceAccount", "Role", "RoleBinding"):
            for named in (each["metadata"], each.get("roleRef"), *each.get("subjects", ())):
                if named:
                    named["name"] += f"-{name}"
            for rule in each.get("rules", ()):
                rule["resources"] = [other for other in rule["resources"] if other != resource]
            if "rules" in each:
                each["rules"] = [rule for rule in each["rules"] if rule["resources"]]
            objects.append(each)
    apply(cluster.plane, objects)
    kubeconfig = cluster.plane.service_account_kubeconfig(f"{ACCOUNT}-{name}", NAMESPACE)
    return {"kubeconfig": kubeconfig, "namespace": NAMESPACE}
