"""The terminal's side of `hotnode check --launch`."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from cloudprovider import logs, preflight
from cloudprovider.cli import signals
from cloudprovider.cli.output import CommandError, paint, progress, say
from cloudprovider.config import Config

_CONSOLE_LINES = 25
_STYLES = {"ok": "green", "skipped": "yellow", "failed": "red"}


def run(config: Config, groups: list[str], hosts: list[str]) -> None:
    # The reports say all that the log would.
    logs.configure(as_json=False, level="critical")
    with _catching_signals() as interrupted, progress() as show:
        printer = _Printer(show)
        preflight.run_trials(config, groups, hosts, printer, interrupted)
    if interrupted.is_set():
        raise KeyboardInterrupt
    if printer.failed:
        raise CommandError(f"the trial failed for {', '.join(printer.failed)}")


class _Printer:
    def __init__(self, show: Callable[[str], None]) -> None:
        self.failed: dict[str, None] = {}
        self._show = show
        self._lock = threading.Lock()
        self._doing: dict[str, str] = {}

    def doing(self, subject: str, activity: str | None) -> None:
        with self._printing():
            self._doing.pop(subject, None)
            if activity:
                since = f"{activity}, since {time.strftime('%H:%M:%S')}"
                self._doing[subject] = f"{subject}: {since}" if subject else activity
            if self._doing:
                self._show("; ".join(self._doing.values()))

    def ended(self, report: preflight.Report) -> None:
        took = "" if report.seconds is None else f" in {report.seconds:.1f} s"
        rest = f"{took}{': ' if report.detail else ''}{report.detail}"
        if report.outcome == "failed":
            self.failed[report.subject] = None
            rest += f"\n  fix: {report.fix}"
        if ending := [text for text in report.console.splitlines() if text.strip()]:
            rest += "\n  | ".join(["\n  its console ends with:", *ending[-_CONSOLE_LINES:]])
        outcome = report.outcome, _STYLES[report.outcome]
        with self._printing():
            say(paint((f"{report.subject}: {report.phase} ", None), outcome, (rest, None)))

    @contextmanager
    def _printing(self) -> Iterator[None]:
        # The terminal may have gone. The spinner exits on a closed pipe.
        with self._lock, suppress(OSError, SystemExit):
            yield


@contextmanager
def _catching_signals() -> Iterator[threading.Event]:
    """The first lets the trials clear up. A second Ctrl-C leaves that to the next run."""
    interrupted = threading.Event()

    def handle(number: int) -> None:
        if interrupted.is_set() and number == signal.SIGINT:
            _say("stopped: run it again to clear what is left")
            os._exit(130)
        _say("stopping, and deleting any trial machines; Ctrl-C again leaves them")
        interrupted.set()

    with signals.catch((signal.SIGINT, signal.SIGTERM, signal.SIGHUP), handle):
        yield interrupted


def _say(text: str) -> None:
    """Unbuffered, because the process may end at once."""
    with suppress(OSError):
        os.write(2, f"\n{text}\n".encode())
