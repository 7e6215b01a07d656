"""Servers and commands, run so that a failure explains itself and nothing outlives its starter."""

import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from testbed.errors import SetupError

Command = Sequence[str | Path]


class Server:
    """A process with a log file. The kernel kills it when the thread that started it ends."""

    def __init__(self, command: Command, log: Path) -> None:
        self.log = log
        self._name = Path(command[0]).name
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                ["setpriv", "--pdeathsig=KILL", *command],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def wait_until(self, ready: Callable[[], object], timeout: float = 180) -> None:
        deadline = time.monotonic() + timeout
        while not ready():
            if not self.running:
                raise SetupError(f"{self._name} exited. {self._last_words()}")
            if time.monotonic() > deadline:
                raise SetupError(f"{self._name} is not ready in {timeout} s. {self._last_words()}")
            time.sleep(0.2)

    def succeeds(self) -> bool:
        """Wait for its end."""
        return self._process.wait() == 0

    def send_signal(self, number: int) -> None:
        self._process.send_signal(number)

    def stop(self) -> None:
        # No state here is worth a graceful stop, and the API server's can take a minute.
        self._process.kill()
        self._process.wait()

    def _last_words(self) -> str:
        lines = self.log.read_text(errors="replace").splitlines()
        return "\n".join([f"{self.log} ends with:", *lines[-10:]])


def run(command: Command, stdin: str = "") -> str:
    """Return the command's output."""
    result = subprocess.run(command, input=stdin, capture_output=True, text=True)
    if result.returncode != 0:
        reason = (result.stdout + result.stderr).strip()
        raise SetupError(f"{' '.join(map(str, command))} failed: {reason}")
    return result.stdout


def flags(values: Mapping[str, object]) -> list[str]:
    return [f"--{name}={value}" for name, value in values.items()]


def free_ports(count: int) -> list[int]:
    probes = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [probe.getsockname()[1] for probe in probes]
    for probe in probes:
        probe.close()
    return ports


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
