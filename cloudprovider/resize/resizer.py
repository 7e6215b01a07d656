"""Takes each resize through its steps. Every step is on the machine's record before it starts."""

from collections.abc import Callable
from functools import partial
from typing import cast

from cloudprovider.fleet import balloons
from cloudprovider.fleet.errors import RefusalError
from cloudprovider.fleet.k8s.nodes import Node
from cloudprovider.fleet.phases import Phase
from cloudprovider.fleet.records import Resize, Step
from cloudprovider.fleet.slots import Owner, Slot
from cloudprovider.lifecycle.evictions import BINDINGS_SETTLE, EVICT_EVERY, Evictions
from cloudprovider.lifecycle.record_sync import save_record
from cloudprovider.resize import admission, confirmation, marks, steps
from cloudprovider.resize.gauge import memory_in_use
from cloudprovider.runtime.context import Context
from cloudprovider.runtime.loops import SOON, Controller
from cloudprovider.sdk import (
    BackendError,
    MiB,
    RestartResize,
    TryAgainError,
)

# Past the deadline, as after our own restart, a last look can save undoing a resize that worked.
_WAIT_FOR_SIGHT = 30.0
_WAIT_FOR_MISSING = 5 * 60
_RESTARTED = "the guest restarted during the resize, and so did its pods"


class Resizer(Controller):
    def __init__(self, context: Context) -> None:
        self._context = context
        self._first_asked: dict[str, tuple[int, Step, float]] = {}
        self._step_began: dict[str, float] = {}
        self._evictions: dict[str, Evictions] = {}

    def wants(self, slot: Slot) -> bool:
        return bool(slot.record.resize) or Owner.RESIZE in slot.problems

    def sync(self, slot: Slot) -> float | None:
        if slot.record.resize is None:
            # From a job that has outlasted its resize.
            self._context.clear_problem(slot, Owner.RESIZE)
            return None
        self._look_at(slot, slot.record.resize)
        return SOON

    def forget(self, name: str) -> None:
        self._first_asked.pop(name, None)
        self._step_began.pop(name, None)
        self._evictions.pop(name, None)

    def _look_at(self, slot: Slot, resize: Resize) -> None:
        context = self._context
        self._step_began.setdefault(slot.name, context.now())
        if slot.phase is Phase.DELETING:
            self._move(
                slot,
                partial(steps.cancel, why="the machine is being deleted", now=context.now()),
            )
        elif self._may_be_behind(slot):
            return
        elif resize.step is Step.RELEASE and self._is_released(slot):
            self._advance(slot)
        elif resize.step is Step.INFLATE and self._has_balloon_answered(slot):
            self._after_inflating(slot)
        elif resize.step is Step.CONFIRM and self._is_shown(slot):
            self._after_showing(slot, resize)
        elif (
            resize.failed
            and resize.step is not Step.RELEASE
            and not context.fleet.host_of(slot).answering
        ):
            self._move(slot, partial(steps.wait_for_host, now=context.now()))
        elif context.now() > resize.deadline:
            self._time_out(slot, resize)
        elif work := self._work_for(slot, resize):
            context.jobs.submit(slot, Owner.RESIZE, partial(self._run, work))

    def _may_be_behind(self, slot: Slot) -> bool:
        """After our restart, the machine's record may be a step ahead of the journal.

        Undone from the wrong step, a machine could be left off. A growth has nothing to undo.
        """
        host = self._context.fleet.host_of(slot)
        if steps.takes_room_away(slot):
            missing_at, now = slot.missing_at, self._context.now()
            may_have_moved = missing_at is not None and now < missing_at + _WAIT_FOR_MISSING
            return may_have_moved or not host.listed_tick
        return not (host.listed_tick or host.silent)

    def _after_showing(self, slot: Slot, resize: Resize) -> None:
        context = self._context
        if confirmation.has_restarted(slot, context.node_of(slot)):
            self._move(slot, partial(steps.advance_as_failed, why=_RESTARTED, now=context.now()))
        elif context.kube is None or context.now() > resize.deadline:
            self._advance(slot)
        elif slot.mode.changes_type:
            context.jobs.submit(slot, Owner.RESIZE, partial(self._run, self._relabel))
        elif self._has_held(slot, resize, slot.mode.settling_time):
            self._advance(slot)

    def _has_held(self, slot: Slot, resize: Resize, seconds: float) -> bool:
        """Whether this has been asked of the present step for so long."""
        now, asked = self._context.now(), self._first_asked.get(slot.name)
        if asked is None or asked[:2] != (resize.id, resize.step):
            asked = self._first_asked[slot.name] = resize.id, resize.step, now
        return now >= asked[2] + seconds

    def _work_for(self, slot: Slot, resize: Resize) -> Callable[[Slot], bool] | None:
        if resize.step is Step.GUARD:
            return self._check_requests if self._has_settled(slot, resize) else None
        if resize.step is Step.DRAIN:
            return self._drain
        # The restart of an adopted machine may have been forced, and is then never drained.
        if resize.step is Step.STOP and not resize.headroom and self._is_in_service(slot):
            return lambda slot: self._drain(slot) and self._change_hardware(slot)
        waits = resize.step in (Step.INFLATE, Step.CONFIRM, Step.RELEASE)
        return None if waits else self._change_hardware

    def _is_in_service(self, slot: Slot) -> bool:
        """As it may be after its drain, if its Node was deleted and came back without a cordon."""
        kube, node = self._context.kube, self._context.node_of(slot)
        if not (kube and node and node.ready):
            return False
        return not node.unschedulable or kube.is_in_use(node)

    def _run(self, work: Callable[[Slot], bool], slot: Slot) -> None:
        try:
            save_record(self._context, slot)
            if work(slot):
                self._advance(slot)
        except TryAgainError:
            raise
        except (BackendError, RefusalError) as error:
            self._fail(slot, str(error))

    def _has_settled(self, slot: Slot, resize: Resize) -> bool:
        tainted = self._context.node_of(slot) is not None and self._is_marked_rightly(slot)
        return tainted and self._has_held(slot, resize, BINDINGS_SETTLE)

    def _check_requests(self, slot: Slot) -> bool:
        kube, node = self._context.kube, self._context.node_of(slot)
        if kube and node:
            # The watch may still show the taint of an earlier shrink, which has been lifted since.
            if not ((node := kube.fetch_node(node)) and self._has_its_marks(slot, node)):
                self._first_asked.pop(slot.name, None)
                return False
            admission.check_requests(slot.record, node, kube.fetch_pods_on(node))
        resize, memory = slot.record.resize, slot.record.wanted.memory
        less = resize is not None and memory < resize.previous.memory
        if less and (needed := memory_in_use(self._context, slot, if_unknown=0)) > memory:
            raise RefusalError(f"the guest needs about {needed // MiB}Mi for what it is using")
        return node is not None

    def _has_balloon_answered(self, slot: Slot) -> bool:
        balloon, wanted = self._context.balloon_of(slot), balloons.wanted_requests(slot.record)
        return bool(
            balloon and balloon.asked == wanted and (balloon.refusal or balloon.applied == wanted)
        )

    def _after_inflating(self, slot: Slot) -> None:
        balloon = self._context.balloon_of(slot)
        if balloons.is_settled(slot.record, balloon):
            self._advance(slot)
        elif balloon and balloon.refusal:
            self._fail(slot, f"the balloon does not fit: {balloon.refusal}")

    def _drain(self, slot: Slot) -> bool:
        assert slot.record.resize
        evictions = self._evictions.setdefault(slot.name, Evictions(self._context))
        if (waits_for := evictions.advance(slot, slot.record.resize.deadline)) is None:
            return True
        self._context.jobs.rest(slot, Owner.RESIZE, EVICT_EVERY)
        self._context.state.set_problem(slot.name, Owner.RESIZE, waits_for)
        return False

    def _change_hardware(self, slot: Slot) -> bool:
        resize, machine, backend = (
            slot.record.resize,
            slot.machine,
            self._context.backends[slot.backend],
        )
        assert resize
        assert machine
        group = self._context.fleet.groups.get(slot.record.group)
        if call := slot.mode.call(
            backend, machine, resize, slot.record.wanted, group.spec if group else None
        ):
            self._context.call_with_retries(
                slot, resize.step, call, lambda s: s.record.resize == resize and s.is_kept
            )
        return True

    def _relabel(self, slot: Slot) -> bool:
        """Nothing else corrects the instance-type labels of a Node that has registered."""
        context, machine, node = self._context, slot.machine, self._context.node_of(slot)
        assert machine
        backend = cast(RestartResize, context.backends[slot.backend])
        types = context.call_once(
            slot.backend, "types", partial(backend.types_for, machine, [machine.type])
        )
        if context.kube and node and types:
            context.kube.patch_node(node, {"metadata": {"labels": dict(types[0].labels)}})
        return True

    def _is_shown(self, slot: Slot) -> bool:
        machine = slot.machine
        if not (machine and self._context.fleet.is_current(slot)):
            return False
        if not slot.mode.has_hardware(slot.record, machine):
            return False
        if machine.accepted not in (None, machine.size) and (
            slot.mode.has_balloon or not self._context.kube
        ):
            return False
        node = self._context.node_of(slot)
        if node is None:
            never_had_one = slot.record.adopted and not slot.record.joined
            return self._context.kube is None or bool(never_had_one and not slot.mode.is_live)
        return slot.mode.shows_wanted(slot.record, node, self._context.balloon_of(slot))

    def _is_released(self, slot: Slot) -> bool:
        balloon = self._context.balloon_of(slot)
        return self._is_marked_rightly(slot) and (
            not balloon or balloons.is_settled(slot.record, balloon)
        )

    def _is_marked_rightly(self, slot: Slot) -> bool:
        node = self._context.node_of(slot)
        return node is None or self._has_its_marks(slot, node)

    def _has_its_marks(self, slot: Slot, node: Node) -> bool:
        return marks.patch_for(slot, node, self._context.balloon_of(slot)) is None

    def _time_out(self, slot: Slot, resize: Resize) -> None:
        context, host = self._context, self._context.fleet.host_of(slot)
        blind = context.kube.why_not_current if context.kube and not context.kube.is_current else ""
        may_have_worked = resize.step is Step.CONFIRM and (blind or not host.answering)
        if may_have_worked and context.now() < resize.deadline + _WAIT_FOR_SIGHT:
            return
        if not host.answering:
            why = f"host {slot.host} does not answer"
        elif blind:
            why = blind
        elif resize.step is Step.CONFIRM:
            why = confirmation.why_not_shown(slot, context.node_of(slot))
        else:
            # These two tell why it was kept, some time ago.
            present = slot.without_problem(Owner.DRAIN).without_problem(Owner.REPLACEMENT)
            why = present.error or slot.mode.why_unfinished(resize.step)
        if confirmation.has_restarted(slot, context.node_of(slot)):
            why = f"{_RESTARTED}; {why}"
        self._fail(slot, f"timed out at {resize.step}: {why}")

    def _advance(self, slot: Slot) -> None:
        self._move(slot, partial(steps.advance, now=self._context.now()))

    def _fail(self, slot: Slot, why: str) -> None:
        self._move(slot, partial(steps.fail, why=why, now=self._context.now()))

    def _move(self, slot: Slot, step: Callable[[Slot], Slot]) -> None:
        """Does nothing if the resize has moved on meanwhile, as when it timed out under a job."""
        moved = self._context.state.update_slot(
            slot.name, lambda now: step(now) if now.record.resize == slot.record.resize else now
        )
        self._evictions.pop(slot.name, None)
        if moved and slot.record.resize and (began := self._step_began.pop(slot.name, None)):
            phase = self._context.metrics.resize_seconds.labels(
                slot.record.group, slot.record.resize.step
            )
            phase.observe(self._context.now() - began)
        if moved and moved.outcome and not moved.record.resize:
            if moved.outcome.error:
                self._context.report(
                    moved,
                    "ResizeFailed",
                    f"{moved.outcome.error}; it has {moved.record.wanted}",
                    warning=True,
                )
            else:
                self._context.report(moved, "Resized", slot.mode.what_was_done(moved.record.wanted))
