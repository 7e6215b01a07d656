"""Runs seeds until enough faults have met work in progress, and reports on them."""

import argparse
import itertools
import os
import random
from contextlib import closing

from tests.simulation import seeds
from tests.simulation.mutations import MUTATIONS


def main():
    options = _parser().parse_args()
    if options.mutation:
        MUTATIONS[options.mutation]()
    first = random.randrange(10**9) if options.seed is None else options.seed
    numbers = itertools.islice(itertools.count(first), options.seeds)
    results, faults = [], 0
    with closing(seeds.run_each(numbers, options.jobs, options.events)) as finished:
        for result in finished:
            if result.failure or options.trace:
                _print_seed(result, options.mutation)
            result.events.clear()
            results.append(result)
            faults += result.met.total()
            if faults >= options.faults or (result.failure and not options.keep_going):
                break
    _print_totals(results)
    return any(result.failure for result in results)


def _parser():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
    add = parser.add_argument
    add("--faults", type=int, default=100_000, help="stop after so many have met work")
    add("--seed", type=int, help="the first seed; by default a random one")
    add("--seeds", type=int, help="stop after so many seeds")
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="seeds to run at once")
    add("--events", type=int, default=40, help="how many of the last events to print; 0 for all")
    add("--trace", action="store_true", help="print events for seeds that pass, too")
    add("--keep-going", action="store_true", help="do not stop at the first failure")
    add("--mutation", choices=MUTATIONS, help="take a fix out of the provider")
    return parser


def _print_seed(result, mutation):
    print(*result.events, f"trace {result.digest}", sep="\n")
    if result.failure:
        options = f"--seeds 1 --events 0{f' --mutation {mutation}' if mutation else ''}"
        print(f"FAILED seed {result.seed}: {result.failure}")
        print(f"Replay: make simulate SEED={result.seed} OPTIONS='{options}'\n", flush=True)


def _print_totals(results):
    def total(name):
        first, *rest = (getattr(result, name) for result in results)
        return sum(rest, first)

    met, idle = total("met"), total("idle")
    print(f"{'Fault':40} {'Met work':>9} {'Did not':>9}")
    for kind in sorted(met | idle, key=str.lower):
        print(f"{kind:40} {met[kind]:9} {idle[kind]:9}")
    print(f"{'All':40} {met.total():9} {idle.total():9}\n")
    for kind in ("disruptions", "standby"):
        counts = (f"{count} {what}" for what, count in sorted(total(kind).items()))
        print(f"{kind.title()}: {', '.join(counts) or 'none'}.")
    print(
        f"Seeds {results[0].seed} to {results[-1].seed}: "
        f"{sum(bool(result.failure) for result in results)} failed. {total('machines')} machines, "
        f"{total('virtual_seconds') / 3600:.1f} simulated hours, "
        f"{total('cpu_seconds'):.0f} s of CPU."
    )
