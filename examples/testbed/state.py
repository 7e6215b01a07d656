"""The testbed's directory, and the lock that tells whether its supervisor is alive."""

import contextlib
import fcntl
import os
import shutil
import signal
import time
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from testbed import kind
from testbed.errors import SetupError

_GRACE = 60


@dataclass(frozen=True)
class State:
    directory: Path

    @property
    def lock(self) -> Path:
        """Held by the supervisor, whose process id it contains. It also marks the directory."""
        return self.directory / "testbed.lock"

    @property
    def bin(self) -> Path:
        return self.directory / "bin"

    @property
    def uses_kind(self) -> Path:
        """Made before anything in Docker, which would outlive a killed supervisor."""
        return self.directory / "uses-kind"

    @property
    def running(self) -> bool:
        try:
            with self.lock.open() as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except FileNotFoundError:
            return False
        except BlockingIOError:
            return True
        return False

    def require_free(self) -> None:
        if self.running:
            raise SetupError(f"a testbed is already up in {self.directory}: take it down first")
        self._require_ours()

    def claim(self) -> TextIO:
        """Clear what an earlier testbed left, and return the locked file."""
        self.require_free()
        self._clear()
        self.directory.mkdir(parents=True, exist_ok=True)
        file = self.lock.open("x")
        self.directory.chmod(0o700)
        fcntl.flock(file, fcntl.LOCK_EX)
        return file

    def remove(self) -> bool:
        """Stop the testbed and delete its directory. Returns False if there was none."""
        self._require_ours()
        if not self.lock.exists():
            return False
        self._stop()
        self._clear()
        return True

    def _require_ours(self) -> None:
        if not self.directory.exists() or self.lock.exists():
            return
        if not self.directory.is_dir() or any(self.directory.iterdir()):
            raise SetupError(f"{self.directory} is not a testbed: name another with --directory")

    def _stop(self) -> None:
        deadline = time.monotonic() + _GRACE
        while self.running:
            # The lock is held, so this id is still the supervisor's.
            if pid := self.lock.read_text():
                patient = time.monotonic() < deadline
                with contextlib.suppress(ProcessLookupError):
                    os.kill(int(pid), signal.SIGTERM if patient else signal.SIGKILL)
            time.sleep(0.2)

    def _clear(self) -> None:
        if not self.lock.exists():
            return
        if self.uses_kind.exists():
            kind.remove(self.directory)
        # The lock goes last, so that a clean-up that was cut short can be repeated.
        for entry in set(self.directory.iterdir()) - {self.lock}:
            if entry.is_dir() and not entry.is_symlink():
                shutil.rmtree(entry)
            else:
                entry.unlink()
        self.lock.unlink()
        self.directory.rmdir()
