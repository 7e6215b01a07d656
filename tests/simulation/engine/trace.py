"""What has happened, in order: the world's events, and the provider's log."""

import hashlib
import logging
import traceback

import structlog

from tests.simulation.engine.scheduler import scheduler

_events = []


def note(text):
    _events.append((scheduler.now, scheduler.process.name, text))


def lines(last=0):
    return [f"{at:9.3f} {who:8} {text}" for at, who, text in _events[-last:]]


def digest():
    return hashlib.sha256(repr(_events).encode()).hexdigest()[:16]


def capture_logs():
    structlog.configure(
        processors=[structlog.contextvars.merge_contextvars, _capture],
        wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
        cache_logger_on_first_use=True,
    )


def _capture(_logger, level, entry):
    """The provider logs a traceback only for an error that it did not expect."""
    unexpected = entry.pop("exc_info", None)
    text = " ".join([entry.pop("event"), *(f"{key}={value}" for key, value in entry.items())])
    note(f"log: {text}")
    if unexpected:
        scheduler.fail(
            f"the provider met an error that it did not expect:\n{traceback.format_exc()}"
        )
    if level == "error" and not text.startswith("a loop failed"):
        scheduler.fail(f"the provider logs an error: {text}")
    raise structlog.DropEvent
