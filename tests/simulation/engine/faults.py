"""Decides which calls go wrong, and counts the faults that meet work in progress."""

import random
from collections import Counter

from tests.simulation.engine import trace


class Faults:
    def __init__(self):
        self.met, self.idle = Counter(), Counter()
        """By kind: those that met work in progress, and those that did not."""
        self._chances = None

    def begin_storm(self):
        self._chances = {}

    def end_storm(self):
        self._chances = None

    def chance(self, kind):
        """Each storm leaves out some kinds, so that the others are not always masked by them."""
        if self._chances is None:
            return 0
        if kind not in self._chances:
            self._chances[kind] = random.choice((0, 0, 0, 0.3, 1, 2))
        return self._chances[kind]

    def pick(self, kinds, about, meets_work):
        """One of `kinds`, which maps each to its usual chance, or None for a call that works."""
        if self._chances is None:
            return None
        roll = random.random()
        for kind, usual in kinds.items():
            roll -= usual * self.chance(kind)
            if roll < 0:
                self.count(kind, about, meets_work())
                return kind
        return None

    def count(self, kind, about, met_work):
        (self.met if met_work else self.idle)[kind] += 1
        trace.note(f"FAULT {kind}: {about}")
