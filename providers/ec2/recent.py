"""Remembers things for a while, such as writes that EC2's reads may not show yet."""

import threading
import time
from typing import Generic, TypeVar

T = TypeVar("T")


class Recent(Generic[T]):
    """Values by key, each for `lag` seconds. Safe for many threads."""

    def __init__(self, lag: float) -> None:
        self._lag = lag
        self._lock = threading.Lock()
        # Replaced and never changed, so that readers need no lock.
        self._entries: dict[str, tuple[T, float]] = {}

    def put(self, key: str, value: T) -> None:
        with self._lock:
            now = time.monotonic()
            kept = {other: entry for other, entry in self._entries.items() if entry[1] > now}
            self._entries = kept | {key: (value, now + self._lag)}

    def forget(self, key: str) -> None:
        with self._lock:
            self._entries = {other: each for other, each in self._entries.items() if other != key}

    def get(self, key: str) -> T | None:
        value, until = self._entries.get(key, (None, 0))
        return value if time.monotonic() < until else None

    def all(self) -> dict[str, T]:
        now = time.monotonic()
        return {key: value for key, (value, until) in self._entries.items() if until > now}
