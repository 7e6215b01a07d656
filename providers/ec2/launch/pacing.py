"""Keeps launches within the account's request rate, so that a large scale-up is not throttled."""

import threading

_BURST = 5


class Pacer:
    def __init__(self, per_second: float) -> None:
        self._gap = 1 / per_second
        self._lock = threading.Lock()
        self._next_turn = float("-inf")

    def reserve(self, now: float) -> float:
        """Take the next turn, and return the seconds until it comes."""
        with self._lock:
            turn = max(self._next_turn, now - (_BURST - 1) * self._gap)
            self._next_turn = turn + self._gap
        return max(turn - now, 0)
