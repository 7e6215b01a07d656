"""One trial machine, from its launch to its deletion."""

import threading
import time
from collections.abc import Callable
from functools import partial
from typing import cast

from cloudprovider.bootstrap import redact
from cloudprovider.fleet import status
from cloudprovider.fleet.errors import RefusalError
from cloudprovider.fleet.k8s.nodes import Node
from cloudprovider.fleet.settings.groups import Group
from cloudprovider.fleet.slots import FailureCode, Slot
from cloudprovider.kube import KubeError
from cloudprovider.preflight import advice
from cloudprovider.preflight.rehearsal import POLL, Rehearsal
from cloudprovider.preflight.reports import Observer, Report, TrialError
from cloudprovider.preflight.trial_config import TRIAL_TAINT
from cloudprovider.resize import admission
from cloudprovider.sdk import (
    BackendError,
    Console,
    MachineState,
    RestartResize,
    Size,
)

# Beyond the provider's own time limits, whose reasons are better than ours.
_TIME_TO_BOOT = 20 * 60
_MARGIN = 3 * 60
_READ_CONSOLE_EVERY = 10


class _FailedError(Exception):
    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(cause)
        self.fix = fix


class _SkippedError(Exception):
    pass


class _InterruptedError(Exception):
    pass


class Trial:
    def __init__(
        self,
        rehearsal: Rehearsal,
        group: Group,
        host: str,
        subject: str,
        observer: Observer,
        interrupted: threading.Event,
    ) -> None:
        self._rehearsal, self._context = rehearsal, rehearsal.context
        self._group, self._host, self._subject = group, host, subject
        self._observer, self._interrupted = observer, interrupted
        self._name = ""
        self._read_console_at = 0.0

    def run(self) -> None:
        phases = {
            "boot": self._boot,
            "join": self._join,
            "grow": self._grow,
            "shrink": self._shrink,
        }
        try:
            for phase, work in phases.items():
                if self._interrupted.is_set() or not self._passes(phase, work):
                    break
        finally:
            if self._name:
                self._passes("delete", self._delete)
            self._observer.doing(self._subject, None)

    def _passes(self, phase: str, work: Callable[[], str]) -> bool:
        began, report = time.monotonic(), partial(Report, subject=self._subject, phase=phase)
        self._observer.doing(self._subject, phase)
        try:
            ended = report(outcome="ok", detail=work(), seconds=time.monotonic() - began)
        except _InterruptedError:
            return False
        except _SkippedError as reason:
            ended = report(outcome="skipped", detail=str(reason))
        except _FailedError as failure:
            ended = report(
                outcome="failed",
                seconds=time.monotonic() - began,
                detail=redact(str(failure)),
                fix=failure.fix,
                console=self._console(),
            )
        self._observer.ended(ended)
        return ended.outcome != "failed"

    def _boot(self) -> str:
        if self._context.kube and not self._group.registers_with_taints:
            cause = "not tried: the user-data passes on no taints, so workloads could land there"
            raise _FailedError(cause, advice.FOR_TAINTS)
        self._name = self._rehearsal.launch(self._group.name, self._host).name
        self._wait_until(_is_running, _TIME_TO_BOOT, "it is not running", advice.FOR_STOPPED)
        return f"{self._name} has {self._slot().record.initial}"

    def _join(self) -> str:
        if not self._context.kube:
            raise _SkippedError("the config has no kubernetes key")
        limit, began = self._group.settings.join_timeout, time.monotonic()
        self._wait_until(self._has_joined, limit + _MARGIN, "no Node registered", "")
        left = max(limit - (time.monotonic() - began), min(limit, _MARGIN))
        self._wait_until(self._is_ready, left, "the Node is not Ready", advice.FOR_NOT_READY)
        node = self._context.node_of(self._slot())
        return f"Node {node.name} is Ready" if node else ""

    def _has_joined(self, slot: Slot) -> bool:
        assert self._context.kube
        if node := self._context.node_of(slot):
            _require_taint(node)
        elif node := self._context.kube.nodes.get(slot.name):
            cause = f"its Node has the provider ID {node.provider_id!r}, not {slot.provider_id!r}"
            raise _FailedError(cause, advice.FOR_PROVIDER_ID)
        elif time.monotonic() > self._read_console_at:
            self._read_console_at = time.monotonic() + _READ_CONSOLE_EVERY
            if fix := advice.for_dead_end(self._console()):
                raise _FailedError("the machine does not boot", fix)
        return slot.record.joined

    def _is_ready(self, slot: Slot) -> bool:
        node = self._context.node_of(slot)
        return bool(node and node.is_open and slot.record.initial_resources)

    def _grow(self) -> str:
        slot, policy = self._slot(), self._group.settings.resize
        if policy is None:
            raise _SkippedError("the group has no resize section")
        if not self._group.settings.mode.is_live:
            return self._resize(self._next_type(slot, policy.types))
        limits = admission.limits_of(self._context.fleet, slot, policy)
        return self._resize(
            (slot.record.wanted + Size(1, limits.memory_step)).at_most(limits.largest)
        )

    def _next_type(self, slot: Slot, names: tuple[str, ...]) -> Size:
        assert slot.machine
        backend, now = cast(RestartResize, self._context.backends[slot.backend]), slot.record.wanted
        try:
            ask = partial(backend.types_for, slot.machine, names)
            sizes = [each.size for each in self._context.call_once(slot.backend, "types", ask)]
        except BackendError as error:
            raise _FailedError(str(error), "correct resize.types") from error
        larger = [size for size in sizes if size != now and now.fits_in(size)]
        return min(larger, key=lambda size: (size.cpu, size.memory), default=now)

    def _shrink(self) -> str:
        slot, policy = self._slot(), self._group.settings.resize
        if policy is None or slot.record.wanted == slot.record.initial:
            raise _SkippedError("it has not grown")
        if not self._group.settings.mode.is_live:
            return self._resize(slot.record.initial)
        smallest = admission.limits_of(self._context.fleet, slot, policy).smallest
        size = smallest.at_least(slot.record.initial)
        kept = "" if size == slot.record.initial else ", the least that its machine settings allow"
        return self._resize(size) + kept

    def _resize(self, size: Size) -> str:
        policy, fix = self._group.settings.resize, advice.for_resize(self._group)
        assert policy
        if size == self._slot().record.wanted:
            raise _SkippedError(f"its limits keep it at {size}")
        try:
            self._rehearsal.admin_requests.resize(self._name, size.cpu, size.memory, force=True)
        except RefusalError as error:
            raise _FailedError(str(error), "correct that, on the host or in the group") from error
        limit = policy.time_limit + _MARGIN
        self._wait_until(lambda slot: not slot.record.resize, limit, "it has not ended", fix)
        if (outcome := self._slot().outcome) and outcome.error:
            raise _FailedError(outcome.error, fix)
        return f"to {size}"

    def _delete(self) -> str:
        try:
            self._rehearsal.delete([self._name])
        except (TrialError, KubeError) as error:
            raise _FailedError(str(error), advice.FOR_DELETE) from error
        return ""

    def _slot(self) -> Slot:
        if slot := self._context.fleet.slots.get(self._name):
            return slot
        raise _FailedError(f"{self._name} has gone", advice.FOR_FAILURE[FailureCode.LOST])

    def _wait_until(self, done: Callable[[Slot], bool], limit: float, late: str, fix: str) -> None:
        deadline = time.monotonic() + limit
        while not done(slot := self._slot()):
            self._raise_if_failed(slot)
            if time.monotonic() > deadline:
                fix = fix or advice.for_no_join(self._group, self._console())
                raise _FailedError(self._with_problems(f"{late} after {limit:.0f} s", slot), fix)
            if self._interrupted.wait(POLL):
                raise _InterruptedError

    def _raise_if_failed(self, slot: Slot) -> None:
        if failure := slot.failure:
            fix = advice.FOR_FAILURE.get(failure.code)
            raise _FailedError(
                failure.message, fix or advice.for_no_join(self._group, self._console())
            )
        if status.state_of(self._context.fleet, slot) == "stopped":
            raise _FailedError(self._with_problems("it has stopped", slot), advice.FOR_STOPPED)

    def _with_problems(self, cause: str, slot: Slot) -> str:
        known = [status.last_error(self._context.fleet, slot), *self._context.runtime.stalls.all()]
        return "; ".join(filter(None, [cause, *known]))

    def _console(self) -> str:
        slot = self._context.fleet.slots.get(self._name)
        backend = self._context.backends[self._group.settings.backend]
        if not (slot and slot.machine and isinstance(backend, Console)):
            return ""
        try:
            read = partial(backend.console_tail, slot.machine)
            return redact(self._context.call_once(slot.backend, "console", read))
        except BackendError as error:
            return f"(it cannot be read: {error})"


def _is_running(slot: Slot) -> bool:
    return bool(slot.is_made and slot.machine and slot.machine.state is MachineState.RUNNING)


def _require_taint(node: Node) -> None:
    if not node.has_taint(TRIAL_TAINT):
        raise _FailedError(f"its Node registered without {TRIAL_TAINT}", advice.FOR_TAINTS)
