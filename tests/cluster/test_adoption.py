"""Machines that were made by hand, and their Nodes. The tests share a provider, but no machine."""

import contextlib
import io
import os
import re
import uuid
from functools import partial

import grpc
import pytest

from cloudprovider.sdk import GiB, MachineState, Size
from tests.support import old_release
from tests.support.cluster import BUDGETS, NODES, Cluster
from tests.support.growth import AUTO, finish_growing, start_growing
from tests.support.provider import Provider, hotnode_in_process
from tests.support.sim import foreign_machine
from tests.support.site import Site
from tests.support.waiting import until

CEILING = Size(8, 16 * GiB)
POOL = {"pool": "workers"}


@pytest.fixture(scope="module")
def site(control_plane, tmp_path_factory):
    cluster = Cluster(control_plane)
    with contextlib.ExitStack() as stack:
        stack.callback(cluster.clear)
        site = Site(cluster, tmp_path_factory.mktemp("adoption"), stack)
        config = site.config(resize=AUTO, labels=POOL)
        config["groups"]["old"] = {"backend": "sim", "resize": AUTO}
        site.start(config)
        yield site


@pytest.fixture(autouse=True)
def _no_faults(site):
    yield
    site.sim.faults()


def by_hand(site, vm, provider_id="", **fields):
    """Return its Node's name, which is not the VM's."""
    node = f"{vm}.example"
    site.kubelets.set(node, provider_id=provider_id)
    plain = {"system_uuid": str(uuid.uuid4()), "user_data": f"hostname: {node}", "disk": 20 * GiB}
    site.sim.store.put(foreign_machine(vm, "sim", **plain | fields))
    until(lambda: site.cluster.node(node))
    return node


def adopt(site, vm, *flags, group="old", check=True):
    return site.provider.cli("adopt", vm, "--group", group, *flags, check=check)


def seen(site, vm, node):
    """Return once the provider's watch has brought it the Node. Nothing is changed."""

    def asked():
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("sys.stdin", io.StringIO())
            return adopt(site, vm, "--node", node, check=False).stderr

    until(lambda: "there is no Node" not in asked())
    return node


def with_node(site, vm, **keys):
    return seen(site, vm, by_hand(site, vm, **keys))


def as_its_owner_sees_it(site, node):
    found = site.cluster.node(node)
    metadata = {key: found["metadata"].get(key) for key in ("uid", "labels", "annotations")}
    return metadata, found["spec"]


def is_cordoned(site, node):
    return site.cluster.node(node)["spec"].get("unschedulable", False)


def reach(site, vm, step):
    until(lambda: site.provider.machines().get(vm, {}).get("resize", {}).get("step") == step, step)


def test_a_restart_drains_within_the_budget_and_survives_a_kill_at_each_step(site):
    cluster, provider, node = site.cluster, site.provider, with_node(site, "db")
    site.run_pod("db", labels={"app": "db"}, nodeName=node)
    cluster.create_budget("db", {"app": "db"}, minAvailable=1)
    before = as_its_owner_sees_it(site, node)
    site.kubelets.set(node, follow_resizes=False)

    plan = adopt(site, "db", "--restart", "--yes", "--no-wait").stdout
    assert f"drain Node {node}" in plan
    until(lambda: "disruption budget" in site.machine("db")["lastError"])
    assert "as an operator asked" in site.event("Restarting", node)["message"]
    provider.restart()
    assert "being resized or restarted" in provider.cli("release", "db", check=False).stderr
    assert is_cordoned(site, node)
    assert "db" in cluster.running_pods()
    assert site.sim.machines()["db"].state is MachineState.RUNNING

    site.sim.faults({"effect": "crash", "operation": "shutDown", "when": "after"})
    cluster.api.delete(f"{BUDGETS}/db")
    provider.process.wait(90)
    assert cluster.pod("db") is None
    assert site.sim.machines()["db"].state is MachineState.STOPPED
    site.sim.faults()
    provider.start()

    # Its Node is Ready, but from before the restart.
    reach(site, "db", "confirm")
    until(lambda: node in cluster.ready_nodes())
    assert provider.restart().machines()["db"]["resize"]["step"] == "confirm"
    assert is_cordoned(site, node)

    site.kubelets.set(node, follow_resizes=True)
    assert site.outcome("db")["state"] == "done"
    machine = site.sim.machines()["db"]
    assert (machine.boots, machine.ceiling) == (1, CEILING)
    until(lambda: as_its_owner_sees_it(site, node) == before, "the Node to be as it was")


@pytest.mark.skipif(
    not os.environ.get(old_release.VARIABLE),
    reason=f"needs {old_release.VARIABLE}, a directory with the source of release 0.1.0",
)
def test_release_0_1_0_changes_nothing_and_the_present_one_carries_on(site):
    groups = {"settled": "workers", "stopped": "workers", "unknown-group": "old"}
    nodes = {vm: with_node(site, vm) for vm in groups}
    for vm in ("settled", "unknown-group"):
        adopt(site, vm, "--restart", "--yes", group=groups[vm])
    site.provider.cli("resize", "settled", "--cpu", 3)
    site.sim.faults({"effect": "hang", "operation": "boot"})
    adopt(site, "stopped", "--restart", "--yes", "--no-wait", group="workers")
    reach(site, "stopped", "start")
    until(lambda: site.taints(nodes["stopped"]) == ["node.kubernetes.io/unreachable"])
    site.provider.kill()
    site.sim.faults()

    def everything():
        return site.sim.machines(), [as_its_owner_sees_it(site, node) for node in nodes.values()]

    before = everything()
    with rolled_back(site) as old:
        until(lambda: all(old.warns_of(f"{vm} on sim has a damaged record") for vm in groups))
        for vm in groups:
            ask_to_change(old, vm, nodes[vm])
        assert "no machine is outdated" in old.cli("replace").stdout
        site.barrier()
    assert everything() == before

    site.provider.start()
    found = until(
        lambda: groups.keys() <= (now := site.provider.machines("running")).keys() and now
    )
    assert {vm: found[vm]["node"] for vm in groups} == nodes
    assert (found["settled"]["initial"]["cpu"], found["settled"]["actual"]["cpu"]) == (2, 3)
    assert [site.sim.machines()[vm].boots for vm in groups] == [1, 1, 1]
    assert not is_cordoned(site, nodes["stopped"])
    site.provider.cli("resize", "stopped", "--cpu", 3)


@contextlib.contextmanager
def rolled_back(site):
    present = site.provider
    config = present.config | {"groups": {"workers": present.config["groups"]["workers"]}}
    env = old_release.importing_from(os.environ[old_release.VARIABLE])
    with Provider(site.directory, config, env=env) as old, pytest.MonkeyPatch.context() as patch:
        old.run_command = hotnode_in_process
        patch.setattr(site, "provider", old)
        patch.setattr(site, "client", old.client)
        yield old


def ask_to_change(old, vm, node):
    for name in (vm, f"sim:///{vm}"):
        for command in (["delete", "--force"], ["resize", "--cpu", 4], ["replace"]):
            assert old.cli(*command, name, check=False).returncode == 1
    assert old.client.refresh().group_of(f"sim:///{vm}", node) == ""
    for group in ("workers", "workers.resized"):
        # It may take the machine for one that has gone already.
        with contextlib.suppress(grpc.RpcError):
            old.client.delete(group, f"sim:///{vm}")


@pytest.fixture(scope="module")
def vanished(site):
    """The Node of a VM that is gone. The tests after the first fill the wait for it."""
    node = with_node(site, "gone", provider_id="sim:///gone")
    adopt(site, "gone", "--yes", group="workers")
    site.sim.store.remove("gone")
    return node


def test_a_vm_that_vanishes_is_shown_as_missing(site, vanished):
    until(lambda: site.machine("gone")["state"] == "missing")
    assert "host sim does not list it" in site.provider.cli("describe", "gone").stdout


@pytest.mark.parametrize(("vm", "provider_id"), [("plain", ""), ("theirs", "vsphere://4217")])
def test_its_node_is_found_by_system_uuid_and_is_in_no_group(site, vm, provider_id):
    node = with_node(site, vm, provider_id=provider_id)
    before = as_its_owner_sees_it(site, node)

    result = adopt(site, vm, "--yes", group="workers")

    assert f"take Node {node} for its own" in result.stdout
    assert f"{vm} is adopted, with 2 CPU, 4Gi" in result.stdout
    assert (site.machine(vm)["state"], site.machine(vm)["node"]) == ("running", node)
    assert site.client.refresh().group_of(provider_id, node) == ""
    assert site.client.instances("workers") == {}
    assert as_its_owner_sees_it(site, node) == before


def test_a_node_with_no_system_uuid_has_to_be_named(site):
    node = with_node(site, "nameless", system_uuid="")
    assert "no Node has its system UUID" in adopt(site, "nameless", "--yes").stderr
    assert "no Node to drain" in adopt(site, "nameless", "--restart", check=False).stderr
    assert "there is no Node" in adopt(site, "nameless", "--node", "nosuch", check=False).stderr

    adopt(site, "nameless", "--node", node, "--restart", "--yes")

    site.provider.cli("resize", "nameless", "--cpu", 3)
    assert site.cluster.node(node)["status"]["capacity"]["cpu"] == "3"
    with_node(site, "rival", system_uuid="")
    refused = adopt(site, "rival", "--node", node, "--yes", check=False)
    assert f"Node {node} belongs to machine nameless" in refused.stderr


def test_a_drain_that_is_held_up_times_out_or_is_forced(site):
    node, other = (with_node(site, vm, system_uuid="") for vm in ("held", "held-too"))
    site.run_pod("held", labels={"app": "held"}, nodeName=node)
    site.cluster.create_budget("held", {"app": "held"}, minAvailable=1)
    restart = partial(adopt, site, "held", "--restart", "--yes")

    failed = restart("--node", node, "--timeout", "1s", check=False)
    assert "restarting held failed: timed out at drain" in failed.stderr
    assert (site.sim.machines()["held"].boots, is_cordoned(site, node)) == (0, False)

    restart("--no-wait")
    until(lambda: is_cordoned(site, node))
    assert "cannot change its Node" in restart("--node", other, check=False).stderr
    assert "can grow to 8 CPU" in restart("--force", "--timeout", "90s").stdout
    assert (site.sim.machines()["held"].boots, is_cordoned(site, node)) == (1, False)
    assert "held" in site.cluster.running_pods()


def test_a_control_plane_node_is_refused(site):
    node = with_node(site, "master")
    site.cluster.label(node, "node-role.kubernetes.io/control-plane", "")
    # The watch brings events in order.
    other = with_node(site, "bystander")
    before = site.sim.machines()["master"]
    for flags in ([], ["--node", node], ["--restart", "--force"]):
        refused = adopt(site, "master", "--yes", *flags, check=False)
        assert f"Node {node} is of the control plane" in refused.stderr
    slip = adopt(site, "master", "--yes", "--node", other, "--restart", check=False)
    assert f"master is Node {node}, not {other}" in slip.stderr
    assert site.sim.machines()["master"] == before


def test_only_a_yes_goes_ahead(site, monkeypatch):
    def answer(text):
        monkeypatch.setattr("sys.stdin", io.StringIO(text))
        result = adopt(site, "asked", "--restart", check=False)
        assert "  - start it\nGo ahead? [y/N] " in result.stdout
        return result

    node = with_node(site, "asked")
    before = site.sim.machines()["asked"]
    for text in ("", "\n", "n\n"):
        declined = answer(text)
        assert (declined.returncode, "nothing was changed" in declined.stderr) == (1, True)
    assert (site.sim.machines()["asked"], is_cordoned(site, node)) == (before, False)

    assert "asked is adopted, with 2 CPU, 4Gi, and can grow to 8 CPU, 16Gi" in answer("y\n").stdout
    assert site.sim.machines()["asked"].boots == 1


def test_a_stuck_pod_grows_it_with_no_launch_and_describe_tells_of_that(site):
    node = with_node(site, "full")
    site.cluster.label(node, "pool", POOL["pool"])
    adopt(site, "full", "--restart", "--yes", group="workers")
    site.run_pod("resident", cpu="1500m", nodeSelector=POOL)
    before = site.sim.machines().keys()

    start_growing(site, "stuck", nodeSelector=POOL)
    site.client.increase("workers", 1)

    assert finish_growing(site, "stuck") == [node]
    assert site.outcome("full")["state"] == "done"
    until(lambda: site.client.refresh().target("workers") == 0, "the new node to be withdrawn")
    assert site.sim.machines().keys() == before
    assert "default/stuck" in site.event("Growing", node)["message"]

    described = site.provider.cli("describe", "full").stdout
    facts = dict(re.findall(r"^(\w+): +(.*)", described, re.MULTILINE))
    assert (facts["Group"], facts["Node"]) == ("workers (adopted)", f"{node} (Ready)")
    sizes = [facts[which] for which in ("Initial", "Actual", "Largest")]
    assert sizes == ["2 CPU, 4Gi", "3 CPU, 4Gi", "8 CPU, 16Gi"]
    assert "Problems:\n  none\n" in described
    assert re.search(r"History:.*adopted into workers.*stuck.*now has 3 CPU", described, re.DOTALL)


def test_release_leaves_nothing_of_ours_on_the_node(site):
    node = with_node(site, "leaving")
    site.cluster.api.patch(f"{NODES}/{node}", {"spec": {"unschedulable": True}})
    before = as_its_owner_sees_it(site, node)
    adopt(site, "leaving", "--restart", "--yes")
    site.run_pod("stays", nodeName=node)
    site.provider.cli("resize", "leaving", "--cpu", 4)
    # A Node that offers more than its machine has is tainted.
    site.kubelets.set(node, follow_resizes=False)
    site.sim.change("leaving", size=Size(3, 4 * GiB))
    until(lambda: "hotnode/resizing" in site.taints(node))

    assert site.provider.cli("release", "leaving").stdout == "leaving released\n"

    site.barrier()
    assert as_its_owner_sees_it(site, node) == before
    assert "stays" in site.cluster.running_pods()
    machine = site.sim.machines()["leaving"]
    assert (machine.state, machine.size.cpu, machine.record) == ("running", 3, {})
    assert "leaving" not in site.provider.machines()


def test_the_node_of_a_vm_that_vanished_is_never_deleted(site, vanished):
    until(lambda: "gone" not in site.provider.machines(), "the provider to give it up")
    site.barrier()
    assert site.taints(vanished) == ["node.kubernetes.io/unreachable"]
