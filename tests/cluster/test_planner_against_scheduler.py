"""Random nodes, pods and volumes, judged by the planner and then by the real kube-scheduler.

Each scenario keeps to its own nodes. A burst has one node or identical pods, since otherwise the
scheduler is free to pack it worse than the plan does. PLANNER_SEED tries other scenarios,
and PLANNER_SCENARIOS more of those with rules about other pods.

"""

import os
from collections import Counter
from dataclasses import replace

import pytest

from cloudprovider.fleet.k8s.resources import amounts_of, format_amounts, total
from cloudprovider.growth.planner import Candidate, Surroundings, explain, plan
from cloudprovider.kube import Api, Cluster, parse
from cloudprovider.sdk import Size
from tests.support.cluster import CLAIMS, NODES, PODS, VOLUMES
from tests.support.scenarios import SIZE, STEP, Scenario, make_claim
from tests.support.social_scenarios import COLLECTIONS, SocialScenario, make_namespaces
from tests.support.waiting import until

SCENARIOS = 120
SOCIAL_SCENARIOS = int(os.environ.get("PLANNER_SCENARIOS", "42"))
SELECTED_NODE = "volume.kubernetes.io/selected-node"
RUNTIMES = "/apis/node.k8s.io/v1/runtimeclasses"


@pytest.fixture
def api(cluster):
    api = cluster.api
    overhead = {"podFixed": {"cpu": "250m", "memory": "200Mi"}}
    api.create(RUNTIMES, {"metadata": {"name": "heavy"}, "handler": "vm", "overhead": overhead})
    yield api
    for path in (PODS, NODES, RUNTIMES, CLAIMS, VOLUMES, *COLLECTIONS):
        api.delete(path)
    for path in (CLAIMS, VOLUMES):
        for item in api.items(path):
            api.patch(f"{path}/{item['metadata']['name']}", {"metadata": {"finalizers": None}})


def pods_by_name(api):
    return {pod.name: pod for pod in map(parse.pod, api.items(PODS))}


def judged(api, names):
    """Every pod, once the scheduler has bound or refused each of these."""

    def verdicts():
        pods = pods_by_name(api)
        return all(pods[name].node or pods[name].stuck for name in names) and pods

    return until(verdicts, "the scheduler's verdicts", interval=0.5)


def catch_up(cluster, name):
    """Watches keep their order, so once the newest node and claim are used, all have been seen."""
    cluster.create_node(name, labels={"marker": name})
    cluster.create_pod(name, nodeSelector={"marker": name}, volumes=[make_claim(cluster.api, name)])
    until(lambda: cluster.pod(name)["spec"].get("nodeName"), "the scheduler to catch up")


def read_cluster(cluster, scenarios):
    """The arguments of `plan` after the first, as the provider's own watches see them."""
    kube = Cluster(Api(cluster.kubeconfig), "test")
    for informer in (kube.nodes, kube.pods, kube.extras):
        informer.start()
    volumes = until(lambda: kube.extras.is_settled and kube.is_current and kube.volumes())
    kube.stop()
    nodes = {node.name: node for node in kube.nodes.all()}
    candidates = [
        Candidate(
            machine=name,
            host=("kvm", scenario.name),
            node=nodes[name],
            pods=kube.pods_on(nodes[name]),
            size=SIZE,
            largest=scenario.largest,
            memory_step=STEP,
            allocatable=nodes[name].resources.allocatable,
        )
        for scenario in scenarios
        for name in scenario.nodes
    ]
    room = {("kvm", scenario.name): scenario.room for scenario in scenarios}
    ours = {each.machine for each in candidates}
    others = [node for name, node in nodes.items() if name not in ours]
    around = Surroundings(others, [kube.pods_on(node) for node in others], kube.extras.namespaces)
    return candidates, room, volumes, around


def show(api, candidate, size):
    offered = format_amounts(total([candidate.allocatable, amounts_of(size - SIZE)]))
    status = {"capacity": offered, "allocatable": offered}
    api.patch(f"{NODES}/{candidate.machine}/status", {"status": status})


def nearly_enough(scenario, growth, candidates):
    """Sizes at which, if the planner is right, a scenario's only pod still cannot be bound."""
    if growth:
        less = Size(1, 0) if growth.size.cpu > SIZE.cpu else Size(0, STEP)
        return {growth.machine: growth.size - less}
    most = SIZE + scenario.room
    most = Size(min(most.cpu, scenario.largest.cpu), min(most.memory, scenario.largest.memory))
    return {name: most for name in scenario.nodes if not candidates[name].node.unschedulable}


def test_the_scheduler_binds_what_is_planned_and_nothing_with_less(cluster, api):
    scenarios = [Scenario(api, number) for number in range(SCENARIOS)]
    catch_up(cluster, "made")
    owners = {name: scenario for scenario in scenarios for name in scenario.specs}
    for name, scenario in owners.items():
        scenario.submit(name, scenario.specs[name])
    pods = judged(api, owners)
    stuck = [pods[name] for name in owners if pods[name].stuck]
    given = read_cluster(cluster, scenarios)
    candidates = {each.machine: each for each in given[0]}

    result = plan(stuck, *given)

    assert not result.fitting, "the scheduler has refused these pods the room that there is"
    planned = {pod.name: growth for growth in result.growths for pod in growth.pods}
    reasons = {pod.name: explain(pod, *given) for pod in stuck}
    singles = [pod.name for pod in stuck if owners[pod.name].kind == "single"]
    assert [name for name in singles if (name in planned) == bool(reasons[name])] == []

    # A refusal leaves no new trace on a pod that was refused before, so fresh copies are judged.
    for pod in stuck:
        if pod.name not in planned:
            cluster.delete_pod(pod.name)
    for name in singles:
        sizes = nearly_enough(owners[name], planned.get(name), candidates)
        for machine, size in sizes.items():
            show(api, candidates[machine], size)
    catch_up(cluster, "nearly")
    copies = {f"{name}-copy": name for name in singles}
    for copy, name in copies.items():
        owners[name].submit(copy, owners[name].specs[name])
    pods = judged(api, copies)
    bound = [name for name in (*singles, *copies) if name in pods and pods[name].node]
    assert {name: reasons[copies.get(name, name)] for name in bound} == {}
    for copy, name in copies.items():
        if name in planned:
            cluster.delete_pod(copy)

    for growth in result.growths:
        show(api, candidates[growth.machine], growth.size)

    def unbound():
        pods = pods_by_name(api)
        return [name for name in planned if not pods[name].node]

    try:
        until(lambda: not unbound(), interval=0.5)
    finally:
        assert unbound() == []
    pods = pods_by_name(api)
    assert [n for n in singles if n in planned and pods[n].node != planned[n].machine] == []
    check_coverage(result, owners, reasons)


def check_coverage(result, owners, reasons):
    """Each rule has both let a pod through and stopped one."""
    specs = [owners[pod.name].specs[pod.name] for growth in result.growths for pod in growth.pods]
    used = Counter(key for spec in specs for key, value in spec.items() if value)
    assert len(specs) >= SCENARIOS // 4
    assert sum(len(growth.pods) > 1 for growth in result.growths) >= 3
    rules = "affinity tolerations volumes initContainers resources runtimeClassName"
    assert [rule for rule in rules.split() if not used[rule]] == []
    said = " ".join(reason for each in reasons.values() for reason in each)
    stops = ["affinity does", "taint", "elsewhere", "host port", "many pods", "ceiling", "no room"]
    assert [stop for stop in stops if stop not in said] == []


def placed(api):
    """The pods that are bound, or whose binding waits only for a volume that nobody will make."""
    asked = {v["spec"].get("claimRef", {}).get("name") for v in api.items(VOLUMES) if is_taken(v)}
    claims = (item["metadata"] for item in api.items(CLAIMS))
    asked |= {each["name"] for each in claims if SELECTED_NODE in each.get("annotations", {})}
    return {pod.name for pod in pods_by_name(api).values() if pod.node or asked & set(pod.claims)}


def is_taken(volume):
    return "pv.kubernetes.io/bound-by-controller" in volume["metadata"].get("annotations", {})


def test_with_rules_about_other_pods_and_storage_it_grows_for_what_the_scheduler_takes(
    cluster, api
):
    make_namespaces(api)
    scenarios = [SocialScenario(api, number) for number in range(SOCIAL_SCENARIOS)]
    catch_up(cluster, "made")
    owners = {name: scenario for scenario in scenarios for name in scenario.specs}
    for name, scenario in owners.items():
        scenario.submit(name, scenario.specs[name])
    until(lambda: stuck_or_placed(api) >= owners.keys(), interval=0.5)
    early = placed(api)
    stuck = [pod for name, pod in pods_by_name(api).items() if name in owners.keys() - early]
    given = read_cluster(cluster, scenarios)
    candidates = {each.machine: each for each in given[0]}

    result = plan(stuck, *given)

    assert {fit.pod.uid for fit in result.fitting} == result.following
    planned = {pod.name for growth in result.growths for pod in growth.pods}
    planned |= {fit.pod.name for fit in result.fitting}
    refused = {pod.name: explain(pod, *given) for pod in stuck if pod.name not in planned}
    for name in refused:
        cluster.delete_pod(name)
    for growth in result.growths:
        show(api, candidates[growth.machine], growth.size)
    try:
        until(lambda: planned <= placed(api), interval=0.5)
    finally:
        assert planned - placed(api) == set(), "it grew for pods that the scheduler refuses"

    for name in {node for pod in refused for node in owners[pod].nodes}:
        show(api, candidates[name], candidates[name].largest)
    catch_up(cluster, "largest")
    copies = {f"{name}-copy": name for name in refused}
    for copy, name in copies.items():
        owners[name].submit(copy, owners[name].specs[name])
    until(lambda: stuck_or_placed(api) >= copies.keys(), interval=0.5)
    assert {copy: refused[copies[copy]] for copy in placed(api) & copies.keys()} == {}

    assert {rule for name in planned for rule in owners[name].rules} == set(SocialScenario.RULES)
    # With no node able to grow, every node gives its reason.
    idle = [replace(each, obstacle="idle") for each in given[0]]
    said = " ".join(reason for pod in stuck for reason in explain(pod, idle, *given[1:]))
    stops = ["affinity is not met", "avoids", "repels", "no more pods", "needs the label"]
    stops += ["no volume there", "ReadWriteOncePod", "attach no more"]
    assert [stop for stop in stops if stop not in said] == []


def stuck_or_placed(api):
    return placed(api) | {pod.name for pod in pods_by_name(api).values() if pod.stuck}
