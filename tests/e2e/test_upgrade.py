"""docs/upgrading.md, typed as it stands, on release 0.1.0 as its own manifests install it.

The control plane, the manifests, the rights and both releases are real. Machines are simulated.
"""

import json
import os
import shutil
import subprocess
from contextlib import ExitStack

import yaml

from cloudprovider.sdk import GiB, Size
from testbed.controlplane import ControlPlane
from tests.support import manual, old_release
from tests.support.cluster import CONTROLLERS, Cluster, find_tools
from tests.support.kubelets import Kubelets, sim_machines
from tests.support.replicas import Replicas
from tests.support.sim import WORKERS, Sim
from tests.support.waiting import until
from tests.support.wheel import ROOT

TOKEN_KEY = "/api/v1/namespaces/hotnode/secrets/hotnode-main-token-key"


def test_an_upgrade_and_a_rollback_keep_every_machine_and_all_state(tmp_path):
    old, sim, programs = unpack_old_release(tmp_path / "old"), Sim(tmp_path / "sim"), find_tools()
    with ExitStack() as stack:
        plane = ControlPlane(tmp_path / "plane", programs, controllers=CONTROLLERS)
        cluster = Cluster(stack.enter_context(plane))
        install(old, tmp_path / "deploy", cluster, sim)
        images = {"0.1.0": old_release.importing_from(old), "0.2.0": {}}
        replicas = stack.enter_context(Replicas(plane, tmp_path / "pods", images))
        stack.enter_context(Kubelets(cluster, sim_machines(sim.directory)))
        variables = {"HOME": str(tmp_path), "KUBECONFIG": str(plane.kubeconfig)}
        variables["PATH"] = f"{programs['kubectl'].parent}:{os.environ['PATH']}"
        terminal = manual.Terminal(ROOT, variables, {"journal.yaml": "~/journal.yaml"})

        def follow(heading):
            assert [terminal.type(block) for block in manual.commands("upgrading.md", heading)]

        provider = replicas.wait_for("0.1.0", ready=1)
        # Only the journal knows what the nodes of a group that is now empty had.
        provider.cli("delete", add(provider, cluster, "emptied"))
        add(provider, cluster)
        provider.cli("host", "cordon", "b")
        provider.cli("resize", grown := add(provider, cluster), "--cpu", 4, "--memory", "8Gi")
        before = pause_and_look(provider, cluster, sim)
        assert before["sizes"][grown] == Size(4, 8 * GiB)

        follow("Save the state")
        assert yaml.safe_load((tmp_path / "journal.yaml").read_text())["items"]
        follow("With Kustomize")
        provider = replicas.wait_for("0.2.0", ready=2)
        assert_kept(before, provider, cluster, sim)

        provider.cli("resize", grown, "--cpu", 6, "--memory", "12Gi")
        newer = add(provider, cluster)
        assert sim.machines()[newer].host == "a"
        before = pause_and_look(provider, cluster, sim)
        assert "forbidden" not in provider.log()

        follow("Rolling back to 0.1.0")
        provider = replicas.wait_for("0.1.0", ready=1)
        assert_kept(before, provider, cluster, sim)
        provider.cli("delete", newer)
        add(provider, cluster)


def unpack_old_release(directory):
    if source := os.environ.get(old_release.VARIABLE):
        return shutil.copytree(source, directory, ignore=shutil.ignore_patterns(".*"))
    directory.mkdir()
    archive = subprocess.check_output(["git", "-C", ROOT, "archive", "87f4df1"])
    subprocess.run(["tar", "-x", "-C", directory], input=archive, check=True)
    return directory


def install(release, deploy, cluster, sim):
    file = shutil.copytree(release / "examples/deploy", deploy) / "hotnode.yaml"
    group = WORKERS | {"bootstrap": {"type": "kubeadm", "apiServer": cluster.endpoint}}
    ours = sim.config({"workers": group, "emptied": group}, {"hosts": [{"name": n} for n in "ab"]})
    config = yaml.safe_load(file.read_text()) | json.loads(json.dumps(ours, default=str))
    file.write_text(yaml.safe_dump(config))
    for kind in ("Certificate", "Issuer"):
        accept_cert_managers(kind, cluster)
    cluster.plane.kubectl("wait", "--for=condition=Established", "crd", "--all")
    cluster.create_node("control", cpu=8)
    cluster.plane.kubectl("apply", "-k", str(deploy))


def accept_cert_managers(kind, cluster):
    """So that the manifests apply. Nothing acts on such objects."""
    plural, anything = f"{kind.lower()}s", {"x-kubernetes-preserve-unknown-fields": True}
    schema = {"openAPIV3Schema": {"type": "object", **anything}}
    spec = {
        "group": "cert-manager.io",
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    definition = {"metadata": {"name": f"{plural}.cert-manager.io"}, "spec": spec}
    cluster.api.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)


def add(provider, cluster, group="workers"):
    name = provider.cli("add", group, 1, "--wait").stdout.strip()
    until(lambda: "hotnode/initial-resources" in str(cluster.node(name)))
    until(lambda: not cluster.tokens())
    return name


def pause_and_look(provider, cluster, sim):
    provider.cli("pause")
    return look(provider, cluster, sim)


def look(provider, cluster, sim):
    status, nodes = provider.status(), cluster.nodes().items()
    keys = ("group", "providerId", "host", "node", "state", "outdated")
    templates = (provider.cli("template", g, "-o", "json").stdout for g in ("workers", "emptied"))
    return {
        "machines": {m["name"]: [m[key] for key in keys] for m in status["machines"]},
        "cordons": {host["name"]: host["cordoned"] for host in status["hosts"]},
        "templates": list(map(json.loads, templates)),
        "sizes": {name: machine.size for name, machine in sim.machines().items()},
        "boots": {name: machine.boots for name, machine in sim.machines().items()},
        "nodes": {
            name: (node["metadata"]["uid"], node["metadata"].get("annotations"), node["spec"])
            for name, node in nodes
        },
        "token key": cluster.api.get(TOKEN_KEY)["data"],
    }


def assert_kept(before, provider, cluster, sim):
    """Ends the pause."""
    assert look(provider, cluster, sim) == before
    status = provider.status()
    assert not any(machine["outdated"] for machine in status["machines"])
    assert (status["warnings"], status["failures"]) == (["paused: everything"], [])
    assert [group["template"] for group in status["groups"]] == ["recorded"] * 2
    assert "paused" in provider.cli("add", "workers", 1, check=False).stderr
    provider.cli("resume")
