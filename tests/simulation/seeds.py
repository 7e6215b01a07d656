"""Runs each seed in a forked process, so that nothing of one seed can reach the next."""

import gc
import os
import pickle
import random
import resource
import select
import signal
import traceback
from collections import Counter
from dataclasses import dataclass

from tests.simulation.engine import trace
from tests.simulation.engine.scheduler import scheduler
from tests.simulation.world import World

# A thread that spins stops virtual time, so only real time can catch it.
_LONGEST_CPU_TIME = 120


@dataclass
class Result:
    seed: int
    failure: str | None
    met: Counter
    idle: Counter
    machines: int
    disruptions: Counter
    standby: Counter
    virtual_seconds: float
    cpu_seconds: float
    digest: str
    events: list


def run(seed, last_events):
    """Once in a process."""
    random.seed(seed)
    trace.capture_logs()
    world = World()
    scheduler.spawn(world.run)
    signal.signal(signal.SIGVTALRM, _spinning)
    signal.setitimer(signal.ITIMER_VIRTUAL, _LONGEST_CPU_TIME)
    scheduler.run()
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return Result(
        seed=seed,
        failure=scheduler.failure,
        met=world.faults.met,
        idle=world.faults.idle,
        machines=len(world.rules.made),
        disruptions=world.upkeep.begun,
        standby=world.standby.events,
        virtual_seconds=scheduler.now,
        cpu_seconds=usage.ru_utime + usage.ru_stime,
        digest=trace.digest(),
        events=trace.lines(last_events),
    )


def run_each(seeds, jobs, last_events):
    """Yields results in the order of the seeds, so that the number of jobs changes nothing."""
    # A collection could run a finalizer at a point that depends on earlier seeds.
    gc.disable()
    seeds, order, running, done = iter(seeds), [], {}, {}
    try:
        while True:
            while len(running) < jobs and (seed := next(seeds, None)) is not None:
                pid, pipe = _fork(seed, last_events)
                running[pipe] = pid, seed
                order.append(seed)
            if not running:
                return
            for pipe in select.select(running, [], [])[0]:
                pid, seed = running.pop(pipe)
                with pipe:
                    done[seed] = pipe.read()
                os.waitpid(pid, 0)
            while order and order[0] in done:
                if not (output := done.pop(seed := order.pop(0))):
                    raise RuntimeError(f"the simulation itself broke on seed {seed}")
                yield pickle.loads(output)
    finally:
        for pid, _ in running.values():
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def _fork(seed, last_events):
    reading, writing = os.pipe()
    if pid := os.fork():
        os.close(writing)
        return pid, os.fdopen(reading, "rb")
    try:
        with os.fdopen(writing, "wb") as pipe:
            pickle.dump(run(seed, last_events), pipe)
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)


def _spinning(_signal, frame):
    scheduler.fail(f"a thread never waits:\n{''.join(traceback.format_stack(frame))}")
