"""How long the planner takes for 1,000 stuck pods among 150,000, and for a site's 20,000."""

import random
import statistics
import time
from dataclasses import replace
from functools import partial

from cloudprovider.fleet.k8s.nodes import Node, NodeTaint
from cloudprovider.fleet.k8s.pods import HostPort, Needs, Pod
from cloudprovider.fleet.k8s.resources import NodeResources, amounts_of, total
from cloudprovider.fleet.k8s.selectors import NODE_NAME, Requirement, Toleration
from cloudprovider.fleet.settings.growth import GrowthSettings
from cloudprovider.growth.planner import Allowance, Candidate, Volumes, plan
from cloudprovider.growth.reservations import MOST_PODS
from cloudprovider.sdk import GiB, MiB, Size
from tests.bench import charts
from tests.bench.shape import Shape
from tests.support.planner import near, one_of

NODES, PODS_ON_A_NODE, HOSTS, STUCK, RUNS = 5000, 30, 100, 1000, 5
SCANNED = 100
SIZE, LARGEST = Size(8, 32 * GiB), Size(16, 64 * GiB)
PLENTY = Size(200, 800 * GiB)


def candidate(number, rng):
    name = f"node-{number}"
    offered = {**amounts_of(SIZE), "pods": 110}
    labels = {"hostname": name, "zone": f"z{number % 3}", "rack": f"r{number % 50}"}
    taints = (NodeTaint("team", f"t{number % 7}", "NoSchedule"),) if number % 5 == 0 else ()
    pods = [
        Pod(
            name=f"{name}-{each}",
            node=name,
            requests={"cpu": rng.randint(240, 266), "memory": rng.randint(950, 1090) * MiB},
            ports=(HostPort(9100),) if each == 0 else (),
            repels=near(f"db-{number % 500}", "hostname") if each == 1 else (),
        )
        for each in range(PODS_ON_A_NODE)
    ]
    return Candidate(
        machine=name,
        host=("kvm", f"host-{number % HOSTS}"),
        node=Node(
            name=name, resources=NodeResources(offered, offered), labels=labels, taints=taints
        ),
        pods=pods,
        size=SIZE,
        largest=LARGEST,
        memory_step=128 * MiB,
        allocatable=offered,
    )


def stuck(number, cpu, memory, ports=(), **needs):
    return Pod(
        name=f"pod-{number}",
        requests={"cpu": cpu, "memory": memory},
        unschedulable=True,
        ports=ports,
        labels={"app": f"web-{number}"},
        needs=Needs(**needs),
    )


def different(number, rng):
    racks = one_of("rack", *(f"r{rack}" for rack in rng.sample(range(50), 10)))
    elsewhere = Requirement("hostname", "NotIn", frozenset([f"node-{number}"]))
    return stuck(
        number,
        rng.randint(700, 7000),
        rng.randint(1024, 24 * 1024) * MiB,
        ports=(HostPort(8000 + number % 20),) if number % 4 == 0 else (),
        node_selector=(one_of("zone", f"z{number % 3}"),),
        node_affinity=((racks, elsewhere),),
        tolerations=(Toleration("team", value=f"t{number % 7}"),),
    )


def mixes(rng):
    """Each is its stuck pods, and the room on every host."""
    numbers = range(STUCK)
    sizes = [stuck(n, rng.randint(700, 7000), rng.randint(1024, 24576) * MiB) for n in numbers]
    pinned = [
        replace(pod, needs=Needs(node_affinity=((one_of(NODE_NAME, f"node-{5 * n + 1}"),),)))
        for n, pod in enumerate(sizes)
    ]
    return {
        "all alike": ([stuck(n, 1500, 2 * GiB) for n in numbers], PLENTY),
        "different sizes": (sizes, PLENTY),
        "different sizes and rules": ([different(n, rng) for n in numbers], PLENTY),
        "each tied to one node": (pinned, PLENTY),
        "fit in existing room": ([stuck(n, 100 + n // 5, 64 * MiB) for n in numbers], PLENTY),
        "hosts fill up": (sizes, Size(10, 40 * GiB)),
        "fit nowhere": ([stuck(n, 9000 + n, GiB) for n in numbers], PLENTY),
    }


def plain_scan(pods, candidates):
    """The baseline only lists the nodes that could take each pod alone. It plans nothing."""
    reach = []
    for each in candidates:
        used = total(pod.requests for pod in each.pods)
        most = total([each.allocatable, amounts_of(each.largest - each.size)])
        reach.append((each.node, most["cpu"] - used["cpu"], most["memory"] - used["memory"]))
    return [
        [
            node.name
            for node, cpu, memory in reach
            if pod.requests["cpu"] <= cpu and pod.requests["memory"] <= memory and allows(node, pod)
        ]
        for pod in pods
    ]


def allows(node, pod):
    def holds(term):
        return all(
            each.accepts(node.name if each.key == NODE_NAME else node.labels.get(each.key))
            for each in term
        )

    needs = pod.needs
    return (
        holds(needs.node_selector)
        and any(map(holds, needs.node_affinity))
        and all(any(each.tolerates(taint) for each in needs.tolerations) for taint in node.taints)
    )


def timed(runs, function, *arguments):
    """The median of elapsed and of CPU seconds, and the result."""
    elapsed, cpu = [], []
    for _ in range(runs):
        started, used = time.perf_counter(), time.process_time()
        result = function(*arguments)
        elapsed.append(time.perf_counter() - started)
        cpu.append(time.process_time() - used)
    return statistics.median(elapsed), statistics.median(cpu), result


def report(name, pods, candidates, free, volumes, allowance):
    """The scan is of the first pods only, and its time is scaled up to all."""
    given = pods, candidates, {each.host: free for each in candidates}, volumes
    elapsed, cpu, result = timed(RUNS, partial(plan, allowance=allowance), *given)
    scan = timed(1, plain_scan, pods[:SCANNED], candidates)[1] * len(pods) / SCANNED
    served = len(result.fitting) + sum(len(growth.pods) for growth in result.growths)
    figures = f"{elapsed:7.2f} s ({cpu:.2f}) {scan:13.2f} s {served:7} {len(result.growths):8}"
    print(f"{name:40} {figures}", flush=True)


def heading(pods):
    print(f"\n{pods:40} {'planner (CPU)':>16} {'plain scan, CPU':>15} {'served':>7} {'resizes':>8}")


def at_the_site():
    shape, usual = Shape(NODES), Allowance(GrowthSettings().max_at_once, MOST_PODS)
    heading(f"{shape.pending} stuck pods of a site")
    for rules in charts.MIXES:
        pods, candidates, volumes = charts.site(shape, rules)
        allowances = {"": usual, ", no maxAtOnce": usual._replace(nodes=NODES)}
        for suffix, allowance in allowances.items():
            report(rules + suffix, pods, candidates, PLENTY, volumes, allowance)


def in_a_full_cluster():
    rng = random.Random(1)
    candidates = [candidate(number, rng) for number in range(NODES)]
    heading(f"{STUCK} stuck pods, {NODES * PODS_ON_A_NODE} running")
    for name, (pods, free) in mixes(rng).items():
        report(name, pods, candidates, free, Volumes(), Allowance())


def main():
    print(f"{NODES} nodes. Planner: median of {RUNS} runs. Scan: {SCANNED} pods, scaled up.")
    at_the_site()
    in_a_full_cluster()


if __name__ == "__main__":
    main()
