"""Logs, to standard error."""

import sys
import threading
from contextlib import suppress

import structlog
from structlog.typing import EventDict

from cloudprovider.bootstrap import redact


class _Lossy:
    """A closed pipe or a full disk costs the line, and not the work that it tells of."""

    _lock = threading.Lock()

    def _write(self, line: str) -> None:
        with self._lock, suppress(OSError, ValueError):
            # In one write, so that a crash cannot join this line to the next run's first.
            sys.stderr.write(f"{line}\n")
            sys.stderr.flush()

    debug = info = warning = error = critical = exception = _write


def configure(*, as_json: bool, level: str) -> None:
    console = structlog.dev.ConsoleRenderer(
        colors=sys.stderr.isatty(), exception_formatter=structlog.dev.plain_traceback
    )
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.format_exc_info,
            _without_secrets,
            structlog.processors.JSONRenderer() if as_json else console,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: _Lossy(),
    )


def _without_secrets(_logger: object, _level: str, event: EventDict) -> EventDict:
    """A library's exception may quote the user-data that it was given."""
    if "exception" in event:
        event["exception"] = redact(event["exception"])
    return event
