"""What a fault is, and those that suit any backend."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

# Its thread lasts as long as we do. A server is killed when the thread that started it ends.
_BACKGROUND = ThreadPoolExecutor(1)


@dataclass(frozen=True)
class Fault:
    kind: str
    lane: str
    """Faults overlap, but for those of one lane."""
    weight: float
    inject: Callable
    """Given the Soak, returns a context manager whose value tells whether the fault has struck."""
    hold: float = 0
    """It stays in force for a random time up to this, even once it has struck."""
    patience: float = 20
    """It is lifted, and dealt again, if it has not struck by then."""


@contextmanager
def _kill(soak):
    """From a timer, so that it can land inside the next call."""
    process, working = soak.provider.process, bool(soak.work())
    timer = threading.Timer(soak.random.uniform(0, 0.05), process.kill)
    timer.start()
    yield lambda: working and process.poll() is not None
    timer.join()


def kill(weight):
    return Fault("kill -9", "process", weight, _kill)


@contextmanager
def in_background(action):
    """Calls go on meanwhile. The value tells whether the action is done."""
    outcome = _BACKGROUND.submit(action)
    yield outcome.done
    outcome.result()
