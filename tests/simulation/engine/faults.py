"""Decides which calls go wrong, and counts the faults that meet work in progress."""

import random
from collections import Counter

from tests.simulation.engine import trace

# Beyond this share of faulty calls, too little work would get done.
_MOST_CALLS = 0.6


class Faults:
    def __init__(self):
        self.met, self.idle = Counter(), Counter()
        """By kind: those that met work in progress, and those that did not."""
        self._allowed, self._strength = None, 0

    def begin_storm(self):
        self._allowed, self._strength = {}, random.choice((0.5, 2, 3, 4))

    def end_storm(self):
        self._allowed = None

    def allows(self, kind):
        """Each storm leaves out some kinds, so that the others are not always masked by them."""
        if self._allowed is None:
            return False
        if kind not in self._allowed:
            self._allowed[kind] = random.random() < 0.5
        return self._allowed[kind]

    def pick(self, kinds, about, meets_work):
        """One of `kinds`, which maps each to its usual chance, or None for a call that works."""
        if self._allowed is None:
            return None
        chances = {
            kind: usual * self._strength for kind, usual in kinds.items() if self.allows(kind)
        }
        roll = random.random() * max(sum(chances.values()) / _MOST_CALLS, 1)
        for kind, chance in chances.items():
            roll -= chance
            if roll < 0:
                self.count(kind, about, meets_work())
                return kind
        return None

    def count(self, kind, about, met_work):
        (self.met if met_work else self.idle)[kind] += 1
        trace.note(f"FAULT {kind}: {about}")
