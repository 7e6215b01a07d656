"""The autoscaler's loop of 5N+5 calls, against hotnode and against a server that does nothing.

The two take turns in slices of 250 calls, so that both meet the same noise. Requests are serialised
beforehand and replies are not parsed, to keep the client's share of the time small.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import grpc

from cloudprovider.rpc.generated import externalgrpc_pb2 as pb
from testbed.controlplane import ControlPlane
from tests.bench import large_fleet
from tests.bench.usage import resident_mib
from tests.support.cluster import find_tools
from tests.support.machine import free_port
from tests.support.provider import Provider
from tests.support.sim import WORKERS, Sim
from tests.support.waiting import until

SIZES, SLICE, LAUNCHES = (500, 5000), 250, 200
PAIRS = int(os.environ.get("BENCH_PAIRS", 10))
SERVICE = pb.DESCRIPTOR.services_by_name["CloudProvider"].full_name


def one_loop(nodes, groups):
    defaults = {"scaleDownUtilizationThreshold": 0.5, "scaleDownUnneededDuration": {"seconds": 600}}
    options = {
        group: pb.NodeGroupAutoscalingOptionsRequest(
            id=group, defaults=defaults
        ).SerializeToString()
        for group in groups
    }
    return [
        ("Refresh", b""),
        ("NodeGroups", b""),
        *(
            ("NodeGroupForNode", pb.NodeGroupForNodeRequest(node=n).SerializeToString())
            for n in nodes
        ),
        *(
            (f"NodeGroup{what}", pb.NodeGroupNodesRequest(id=group).SerializeToString())
            for group in groups
            for what in ("TemplateNodeInfo", "TargetSize", "Nodes")
        ),
        *[("NodeGroupGetOptions", options[node["labels"]["hotnode/group"]]) for node in nodes] * 4,
    ]


@contextmanager
def idle_server():
    """Yields a channel to it."""
    address = f"127.0.0.1:{free_port()}"
    # In our session, like the provider: Linux may share the CPUs out by session.
    with subprocess.Popen([sys.executable, "-m", "tests.bench.idle_server", address]) as server:
        try:
            with grpc.insecure_channel(address) as channel:
                grpc.channel_ready_future(channel).result(60)
                yield channel
        finally:
            server.kill()


def compare(calls, channels, count, before_each=lambda: None):
    """So many pairs of seconds, one for each channel."""
    names = {name for name, _ in calls}
    sides = [
        {name: channel.unary_unary(f"/{SERVICE}/{name}") for name in names} for channel in channels
    ]
    pairs = []
    for _ in range(count):
        before_each()
        seconds = [0.0, 0.0]
        for turn, start in enumerate(range(0, len(calls), SLICE)):
            for side in (turn % 2, 1 - turn % 2):
                methods, began = sides[side], time.perf_counter()
                for name, request in calls[start : start + SLICE]:
                    methods[name](request, timeout=30)
                seconds[side] += time.perf_counter() - began
        pairs.append(seconds)
    return pairs


def report(title, size, channels, before_each=lambda: None):
    calls = one_loop([large_fleet.node_of(number) for number in range(size)], ["workers"])
    pairs = compare(calls, channels, PAIRS, before_each)
    ours, idle = (statistics.median(side) for side in zip(*pairs, strict=True))
    ratios = sorted(first / second for first, second in pairs)
    print(
        f"{title}: {ours:.2f} s ({ours / len(calls) * 1e6:.0f} µs a call) against {idle:.2f} s; "
        f"ratio {statistics.median(ratios):.2f} ({ratios[0]:.2f}-{ratios[-1]:.2f})",
        flush=True,
    )


def resident(provider):
    now, peak = resident_mib(provider.process)
    return f"{now:.0f} MiB resident, {peak:.0f} MiB at the peak"


def timed(call):
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def spread(values, unit, scale=1):
    low, middle, high = (scale * f(values) for f in (min, statistics.median, max))
    return f"{middle:.3g} {unit} ({low:.3g}-{high:.3g})"


def keep_launching(provider):
    launching = len(provider.client.refresh().instances("burst")) - made(provider)
    if launching < LAUNCHES:
        provider.client.increase("burst", LAUNCHES - launching)


def made(provider):
    return sum(machine["group"] == "burst" for machine in provider.machines("joining").values())


def increase_and_withdraw(provider):
    seconds = timed(lambda: provider.client.increase("stalled", 500))
    provider.client.decrease("stalled", -500)
    until(lambda: len(provider.client.refresh().instances("stalled")) <= 1, interval=1)
    time.sleep(3)
    return seconds


def config_for(sim, plane):
    group = WORKERS | {"maxSize": 10_000, "joinTimeout": "10h"}
    return {
        "kubernetes": {"kubeconfig": plane.kubeconfig},
        "metrics": {"listen": f"127.0.0.1:{free_port()}"},
        "backends": {
            "sim": {"type": "sim", "stateDir": sim.directory},
            "slow": {"type": "sim", "createTime": "20s", "parallelism": LAUNCHES},
            "stalled": {"type": "sim", "createTime": "10h", "parallelism": 1},
        },
        "groups": {
            "workers": group,
            "burst": group | {"backend": "slow"},
            "stalled": group | {"backend": "stalled"},
        },
    }


def main():
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="hotnode-")))
        plane = stack.enter_context(
            ControlPlane(directory / "plane", find_tools(), controllers=("tokencleaner",))
        )
        sim = Sim(directory / "sim")
        provider = Provider(directory, config_for(sim, plane))
        stack.callback(provider.kill)
        channels = provider.channel, stack.enter_context(idle_server())

        print(f"medians of {PAIRS} pairs, with ranges; {large_fleet.PODS_PER_NODE} pods a node")
        for done, size in zip((0, *SIZES), SIZES, strict=False):
            provider.kill()
            large_fleet.populate(provider.config_file, sim, plane.api, range(done, size))
            provider.start().wait_for(size)
            report(f"{size} nodes", size, channels)
            print(f"{size} nodes: {resident(provider)}")
        restarts = [timed(provider.restart) for _ in range(5)]
        print(f"kill -9 until serving again: {spread(restarts, 's')}")
        increases = [increase_and_withdraw(provider) for _ in range(11)]
        print(f"IncreaseSize(500): {spread(increases, 'ms', 1000)}")
        title = f"{size} nodes, {LAUNCHES} launches under way"
        report(title, size, channels, lambda: keep_launching(provider))
        print(f"in the end: {resident(provider)}")
