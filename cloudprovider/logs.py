"""Logs, to standard error."""

import sys

import structlog
from structlog.typing import EventDict

from cloudprovider.bootstrap import redact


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
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )


def _without_secrets(_logger: object, _level: str, event: EventDict) -> EventDict:
    """A library's exception may quote the user-data that it was given."""
    if "exception" in event:
        event["exception"] = redact(event["exception"])
    return event
