"""Deals a seeded deck of faults to a provider under random calls, and audits it at checkpoints.

The seed fixes the deck. What each call and fault meets depends on timing too.
"""

import json
import signal
import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from random import Random

import grpc

from tests.soak.calls import Caller
from tests.soak.faults import Fault
from tests.soak.ledger import Ledger
from tests.support.waiting import until

_CHECKPOINT_EVERY = 200
# Only the top of the deck is in play, or the slow lanes would be left to run alone at the end.
_IN_PLAY = 12
_TICK = 0.05
_PATIENCE = 240


@dataclass
class _InForce:
    fault: Fault
    lift: object
    has_struck: object
    began: float
    hold: float
    struck: bool = False


class Soak:
    """A world has `provider`, `faults`, `sizes`, `foreign_id`, `foreign()` and `differences()`."""

    def __init__(self, world, seed):
        self.world, self.provider, self.seed = world, world.provider, seed
        self.random, self.ledger = Random(seed), Ledger()
        self.status = None
        """The latest, or None while the provider is down."""
        self.struck, self.missed = Counter(), Counter()
        self.checkpoints = 0
        self._caller = Caller(world, self.ledger, self.random)
        self._lanes = {}
        self._foreign = world.foreign()
        self._began = time.monotonic()

    def run(self, count):
        """Every kind of fault strikes once, and then more at random until there are `count`."""
        faults = self.world.faults
        more = self.random.choices(faults, [f.weight for f in faults], k=count - len(faults))
        deck = [*faults, *more]
        self.random.shuffle(deck)
        try:
            for start in range(0, len(deck), _CHECKPOINT_EVERY):
                self._play(deck[start : start + _CHECKPOINT_EVERY])
                self._checkpoint()
        finally:
            for active in self._lanes.values():
                active.lift()

    def work(self, host=None, states=None):
        """The machines that the provider is in the middle of something with."""
        return [
            machine
            for machine in (self.status["machines"] if self.status else ())
            if machine["state"] not in ("running", "unreachable", "failed")
            and host in (None, machine["host"])
            and (states is None or machine["state"] in states)
        ]

    def logged(self):
        lines = self.provider.log().splitlines()
        return [json.loads(line) for line in lines if line.startswith("{") and line.endswith("}")]

    def report(self):
        lines = [
            f"seed {self.seed}: {self.struck.total()} faults struck "
            f"({self.missed.total()} more met no work and are not counted), "
            f"{len(self.ledger.groups)} launches, {len(self.ledger.ran)} machines ran, "
            f"{self.checkpoints} checkpoints passed, {time.monotonic() - self._began:.0f} s"
        ]
        lines += [f"{count:6} {kind}" for kind, count in sorted(self.struck.items())]
        lines.append(f"{self._caller.counts.total()} calls")
        lines += [f"{n:6} {', '.join(key)}" for key, n in sorted(self._caller.counts.items())]
        return "\n".join(lines)

    def _play(self, deck):
        struck, since = self.struck.total(), time.monotonic()
        while deck or self._lanes:
            machines = self._look()
            deck += self._lift_those_due()
            self._revive()
            if machines is not None:
                self._inject_one(deck)
                self._caller.call_at_random(machines)
            if self.struck.total() > struck:
                struck, since = self.struck.total(), time.monotonic()
            assert time.monotonic() < since + _PATIENCE, f"no work for faults to meet: {machines}"
            time.sleep(_TICK)

    def _look(self):
        try:
            self.status = self.provider.status()
        except grpc.RpcError:
            self.status = None
            return None
        machines = {machine["name"]: machine for machine in self.status["machines"]}
        self.ledger.observe(machines)
        return machines

    def _revive(self):
        code = self.provider.process.poll()
        if code is not None and "process" not in self._lanes:
            assert code == -signal.SIGKILL, f"the provider exited with {code}"
            self.provider.start(wait=False)

    def _inject_one(self, deck):
        fault = next((f for f in deck[:_IN_PLAY] if f.lane not in self._lanes), None)
        if fault and self.work():
            deck.remove(fault)
            stack, hold = ExitStack(), self.random.uniform(0, fault.hold)
            has_struck = stack.enter_context(fault.inject(self))
            self._lanes[fault.lane] = _InForce(
                fault, stack.close, has_struck, time.monotonic(), hold
            )

    def _lift_those_due(self):
        """Returns those that met no work, which are dealt again."""
        missed = []
        for lane, active in list(self._lanes.items()):
            active.struck = active.struck or bool(active.has_struck())
            limit = active.hold if active.struck else active.fault.patience
            if time.monotonic() >= active.began + limit:
                self._lanes.pop(lane).lift()
                (self.struck if active.struck else self.missed)[active.fault.kind] += 1
                missed += [] if active.struck else [active.fault]
        return missed

    def _checkpoint(self):
        problems = []

        def is_at_rest():
            self._revive()
            machines = self._look()
            problems[:] = ["no answer"] if machines is None else self._problems(machines)
            return not problems and [machines]

        try:
            (machines,) = until(is_at_rest, "the provider to come to rest", _PATIENCE, 0.3)
        except AssertionError as error:
            error.add_note("\n".join(problems))
            raise
        self.ledger.close_period(machines)
        assert self.world.foreign() == self._foreign, "something foreign was touched"
        crashes = [line for line in self.logged() if "exception" in line]
        assert not crashes, crashes[0]["exception"]
        self.checkpoints += 1

    def _problems(self, machines):
        self._caller.delete_failed(machines)
        if busy := [f"not at rest: {m}" for m in machines.values() if m["state"] != "running"]:
            return busy
        client = self.provider.client.refresh()
        groups = client.groups()
        listed = sorted(each for group in groups for each in client.running(group))
        return [
            *differences("instance", listed, [m["providerId"] for m in machines.values()]),
            *differences("total target", [sum(map(client.target, groups))], [len(machines)]),
            *(f"not as wanted: {m}" for m in machines.values() if m["actual"] != m["wanted"]),
            *self.world.differences(machines, self),
        ]


def differences(what, found, expected):
    found, expected = Counter(found), Counter(expected)
    return [
        *(f"a leaked or duplicated {what}: {each}" for each in found - expected),
        *(f"a lost {what}: {each}" for each in expected - found),
    ]
