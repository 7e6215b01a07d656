"""The manifests in examples/deploy, and credentials that have their RBAC and nothing more."""

import functools
import shutil
import tempfile
from pathlib import Path

import yaml

DEPLOY = Path(__file__).parents[2] / "examples/deploy"
COMPONENTS = tuple(sorted(path.name for path in (DEPLOY / "components").iterdir()))
NAMESPACE = ACCOUNT = "hotnode"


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
            objects.append(each)
    apply(cluster.plane, objects)
    kubeconfig = cluster.plane.service_account_kubeconfig(f"{ACCOUNT}-{name}", NAMESPACE)
    return {"kubeconfig": kubeconfig, "namespace": NAMESPACE}
