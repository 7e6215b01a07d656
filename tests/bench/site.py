"""A site of 5,000 machines, 250 hosts, 500 groups and 20,000 pending pods, launched from zero.

`BENCH_MACHINES=1000` scales all of it down.
"""

import os
import statistics
import time
from collections import Counter

from tests.bench import growth_pass, loop
from tests.bench.flood import Caller
from tests.bench.launched_site import empty_site
from tests.bench.shape import Shape, node_labels
from tests.bench.usage import resident_mib

MACHINES = int(os.environ.get("BENCH_MACHINES", 5000))
LARGE, SMALL, ONE_HOST = Shape(MACHINES), Shape(MACHINES // 10), Shape(MACHINES, MACHINES)
_PAIRS, _SMALL_IN_A_ROW, _CALL_FOR = 3, 4, 20


def row(work, figure, baseline, unit, most=None, or_below=0):
    ratio = figure / baseline
    verdict = "" if most is None else "holds" if ratio <= most or figure <= or_below else "MISSES"
    reach = f"at most {most}" if most else ""
    amounts = "".join(f"{amount:9.4g} {unit:3}" for amount in (figure, baseline))
    print(f"  {work:42}{amounts}{ratio:7.2f}  {reach:12}{verdict}".rstrip(), flush=True)


def failures(calls, baseline):
    verdict = f"MISSES: {dict(calls.failed)}" if calls.failed else "holds"
    ours, theirs = (f"{each.failed.total()} of {each.count}" for each in (calls, baseline))
    print(
        f"  {ours} calls failed, against {theirs}: {verdict}", *calls.notes, sep="\n  ", flush=True
    )


def heading(text):
    print(f"\n{text}", flush=True)


def cost_of(shape, *, kubernetes):
    with empty_site(shape, kubernetes=kubernetes) as site:
        return site.launch_and_keep()


def small_launches():
    def cpu():
        with empty_site(SMALL, kubernetes=False) as site:
            return site.launch()[1]

    return [cpu() for _ in range(_SMALL_IN_A_ROW)]


def ten_times(journal, large, small):
    heading(f"{LARGE.machines} machines against {SMALL.machines}, with the journal {journal}")
    failures(large.calls, small.calls)
    row("CPU to launch", large.launch_cpu, small.launch_cpu, "s", 12)
    row("time to launch", large.launch_seconds, small.launch_seconds, "s")
    row("CPU to keep, of a core", 100 * large.rest_share, 100 * small.rest_share, "%", 12)
    row("memory to launch, at the peak", large.peak_mib, small.peak_mib, "MiB", 12)
    row("memory to keep", large.rest_mib, small.rest_mib, "MiB", 12)
    added = (cost.rest_mib - cost.empty_mib for cost in (large, small))
    row("memory to keep, less that with no machines", *added, "MiB")


def without_kubernetes():
    # A small launch takes two seconds, in which a shared machine's speed can differ by half. So
    # its figure is the mean of many, before and after each large one.
    small_cpus, larges = small_launches(), []
    for _ in range(_PAIRS):
        larges.append(cost_of(LARGE, kubernetes=False))
        small_cpus += small_launches()
    large_cpus = [each.launch_cpu for each in larges]
    for shape, cpus in ((LARGE, large_cpus), (SMALL, small_cpus)):
        print(f"CPU seconds to launch {shape.machines}:", *(f"{each:.2f}" for each in cpus))
    large = larges[-1]._replace(launch_cpu=statistics.mean(large_cpus))
    small = cost_of(SMALL, kubernetes=False)._replace(launch_cpu=statistics.mean(small_cpus))
    one_host = cost_of(ONE_HOST, kubernetes=False)
    ten_times("on disk", large, small)
    heading(f"At rest on {len(LARGE.hosts)} hosts against one, with the journal on disk")
    shares = 100 * large.rest_share, 100 * one_host.rest_share
    row("CPU, of a core (or at most 5%)", *shares, "%", 3, or_below=5)


def calls_of_one_loop(site):
    nodes = [
        {"name": name, "providerID": machine.provider_id, "labels": node_labels(name)}
        for name, machine in site.sim.machines().items()
    ]
    return loop.one_loop(nodes, site.shape.groups)


def autoscalers_loop(site, calls):
    with loop.idle_server() as idle:
        pairs = loop.compare(calls, (site.provider.channel, idle), _PAIRS)
    heading(f"The autoscaler's loop of {len(calls)} calls against an empty grpcio server")
    middle = sorted(pairs, key=lambda pair: pair[0] / pair[1])[_PAIRS // 2]
    row(f"the median pair of {_PAIRS}", *middle, "s", 1.0)


def flood(site, calls):
    caller = Caller(site.provider, site.shape.groups, calls)
    quiet = caller.call_for(_CALL_FOR)
    site.stand_ins.run("create_pods")
    scheduler = site.stand_ins.start("refuse_pods")
    arriving = caller.call_while(lambda: scheduler.poll() is None)
    assert scheduler.returncode == 0
    waiting = caller.call_for(2 * _CALL_FOR)
    for when, busy in (("arrive", arriving), ("wait", waiting)):
        heading(f"While {site.shape.pending} pending pods {when}, against quiet")
        failures(busy, quiet)
        for name, most in (("NodeGroupIncreaseSize", 3), ("Pause", None)):
            times = busy.seconds[name], quiet.seconds[name]
            medians = (1000 * statistics.median(each) for each in times)
            row(f"{name}, median of {len(times[0])}", *medians, "ms", most)
            row(f"{name}, slowest", *(1000 * max(each) for each in times), "ms")


def with_kubernetes():
    small = cost_of(SMALL, kubernetes=True)
    with empty_site(LARGE, kubernetes=True) as site:
        large = site.launch_and_keep()
        ten_times("in Kubernetes", large, small)
        calls = calls_of_one_loop(site)
        autoscalers_loop(site, calls)
        flood(site, calls)
        _, peak = resident_mib(site.provider.process)
        machines = site.provider.status()["machines"]
        grown = sum(machine["nodeGroup"] != machine["group"] for machine in machines)
        print(f"  by then {grown} had grown; {dict(Counter(m['state'] for m in machines))}")
        heading("Memory against 200 MiB")
        row("at rest", large.rest_mib, 200, "MiB", 1.0)
        row("at the peak, with the flood", peak, 200, "MiB", 1.0)
        site.provider.kill()
        whole, planning, served = growth_pass.measure(site)
        heading("One growth pass against the planner alone, with two nodes coming in each group")
        row(f"CPU, reserving room for {served} pods", whole, planning, "s", 3)


def main():
    began = time.monotonic()
    print("Each row has the figure, its baseline and their ratio.")
    without_kubernetes()
    with_kubernetes()
    print(f"\nThis took {time.monotonic() - began:.0f} s.")
