"""The background process that holds the testbed up. All else ends when it does, in any way."""

import os
import signal
import sys
import traceback
from contextlib import ExitStack, suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NoReturn

from testbed import stack
from testbed.errors import SetupError


def launch(plan: stack.Plan) -> None:
    """Print the progress, and return once the testbed is up."""
    sys.stdout.flush()
    with plan.state.claim() as lock:
        news, reporter = Pipe(duplex=False)
        if os.fork() == 0:
            try:
                news.close()
                print(os.getpid(), end="", file=lock, flush=True)
                _supervise(plan, reporter)
            finally:
                os._exit(0)
    reporter.close()
    try:
        while isinstance(message := news.recv(), str):
            print(message, flush=True)
    except EOFError:
        raise SetupError("the testbed was stopped before it was up") from None
    except KeyboardInterrupt:
        plan.state.remove()
        raise
    if message is not None:
        raise message


def _supervise(plan: stack.Plan, reporter: Connection) -> None:
    """Sends lines of progress, and then None or an error. It gives up if nobody listens."""
    try:
        signal.signal(signal.SIGTERM, _stop)
        _detach(plan)
        with ExitStack() as running:
            stack.start(plan, running, reporter.send)
            reporter.send(None)
            reporter.close()
            while True:
                signal.pause()
    except Exception as error:
        traceback.print_exc()
        with suppress(OSError):
            reporter.send(SetupError(f"{error}\nThe logs are in {plan.state.directory}"))


def _detach(plan: stack.Plan) -> None:
    os.setsid()
    os.chdir("/")
    with (
        (plan.state.directory / "testbed.log").open("w") as log,
        Path(os.devnull).open() as nothing,
    ):
        for file, number in ((nothing, 0), (log, 1), (log, 2)):
            os.dup2(file.fileno(), number)


def _stop(*_: object) -> NoReturn:
    # A second signal must not cut the clean-up short. SIG_IGN would pass to child processes.
    signal.signal(signal.SIGTERM, lambda *_: None)
    sys.exit()
