"""Faults on demand: set `Faults.active`, or write a JSON list to `stateDir/faults.json`."""

import os
import signal
import time
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from cloudprovider.sdk import MisconfiguredError, NoCapacityError, RefusedError, TryAgainError
from providers.sim.settings import Fault, Operation

_ERRORS = {
    "tryAgain": TryAgainError,
    "noCapacity": NoCapacityError,
    "misconfigured": MisconfiguredError,
    "refused": RefusedError,
}
_FAULT_LIST = TypeAdapter(list[Fault])


class Faults:
    def __init__(self, state_dir: Path | None) -> None:
        self.active: list[Fault] = []
        self._file = state_dir and state_dir / "faults.json"

    def strike(
        self, operation: Operation, host: str, group: str = "", when: str = "before"
    ) -> None:
        while fault := self.matching(operation, host, group, when):
            if fault.effect == "crash":
                os.kill(os.getpid(), signal.SIGKILL)
            if fault.effect != "hang":
                raise _ERRORS[fault.effect](f"simulated {fault.effect} in {operation} on {host}")
            time.sleep(0.05)

    def matching(self, operation: Operation, host: str, group: str, when: str) -> Fault | None:
        for fault in (*self.active, *self._from_file()):
            if (
                fault.when == when
                and fault.operation in (None, operation)
                and fault.host in (None, host)
                and fault.group in (None, group)
            ):
                return fault
        return None

    def _from_file(self) -> list[Fault]:
        # Every call comes here, and asking is much cheaper than failing to open it.
        if not (self._file and os.access(self._file, os.F_OK)):
            return []
        try:
            return _FAULT_LIST.validate_json(self._file.read_bytes())
        except FileNotFoundError:
            return []
        except ValidationError as error:
            raise TryAgainError(f"{self._file}: {error.errors()[0]['msg']}") from error
