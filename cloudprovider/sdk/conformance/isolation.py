"""The rules that keep backends, and hosts, from getting in each other's way."""

import inspect
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager, suppress
from copy import copy
from functools import partial
from typing import Any

from cloudprovider.sdk import BackendError, MachineRef, MachineState, TryAgainError
from cloudprovider.sdk.conformance.lab import Lab, living
from cloudprovider.sdk.conformance.tracing import (
    Traced,
    in_background,
    own_classes,
    own_packages,
    reachable,
)
from cloudprovider.sdk.conformance.verdicts import core_would

# Python code raises these in the ordinary course of things.
_ROUTINE = (StopIteration, GeneratorExit, LookupError, AttributeError, FileNotFoundError)
_LEAST_PATIENCE = 1


def _shared_state(lab: Lab) -> Iterator[list[tuple[Any, Any]]]:
    """Each value of its classes, modules and default arguments, as containers and their copies."""
    classes = own_classes(lab.backend)
    spaces = map(vars, [*classes, *filter(None, map(inspect.getmodule, classes))])
    named = [(name, value) for space in spaces for name, value in space.items()]
    roots = [value for name, value in named if not name.startswith("__")]
    roots += [getattr(value, "__defaults__", None) for _, value in named if callable(value)]
    # An object may be a test's fake platform, which only the hook can tell from a store.
    packages = own_packages(lab.backend) if lab.subject.resources else set()
    for root in roots:
        parts = reachable(root, packages).values()
        yield [(each, copy(each)) for each in parts if isinstance(each, dict | list | set)]


@contextmanager
def _holding(container: Any, contents: Any) -> Iterator[None]:
    def refill(items: Any) -> None:
        container.clear()
        (container.extend if isinstance(container, list) else container.update)(items)

    present = copy(container)
    refill(contents)
    try:
        yield
    finally:
        refill(present)


def _causes(error: BaseException | None) -> list[BaseException]:
    found: list[BaseException] = []
    while error and error not in found:
        found.append(error)
        error = error.__cause__ or error.__context__
    return found


def _holds_up(
    lab: Lab, traced: Traced, call: Callable[[], object], others: Callable[[], None]
) -> bool:
    """Whether `others` have to wait for a call to a silent host.

    The call is kept where it learns of the silence, as if its host were still being waited for.
    """
    probes: list[tuple[BaseException, Future[None], bool]] = []
    probing = threading.Lock()

    def probe(error: BaseException) -> None:
        is_known = any(each in _causes(error) for each, _, _ in probes)
        if not (is_known or isinstance(error, _ROUTINE)) and probing.acquire(blocking=False):
            answer = in_background(others)
            has_waited = not wait([answer], max(lab.subject.timeout, _LEAST_PATIENCE)).done
            probes.append((error, answer, has_waited))
            answer.add_done_callback(lambda _: probing.release())

    with traced.on_exceptions(probe):
        causes = _causes(lab.fails(TryAgainError, call))
    wait([answer for _, answer, _ in probes], max(lab.subject.timeout, _LEAST_PATIENCE))
    return any(has_waited and error in causes for error, _, has_waited in probes)


class IsolationRules:
    @core_would("mix up the machines of two backends in one process, or break one by closing one")
    def test_two_backends_in_one_process_share_nothing(self, lab: Lab) -> None:
        stranger = lab.stranger()
        ours, theirs = lab.running(), lab.running(backend=stranger)
        lab.subject.backend(f"{lab.cluster}-3").close()
        for backend, machine in (lab.backend, ours), (stranger, theirs):
            lab.wait_for(machine.name, "be listed", backend, record=machine.record)
            names = [each.name for each in living(lab.listing(machine.host, backend))]
            assert names == [machine.name]

    @core_would("lose its machines, or their records, when the provider restarts")
    def test_nothing_is_kept_in_a_class_or_a_module(self, lab: Lab) -> None:
        """A new backend in the same process still has those, so here they are put back."""
        earlier, machine = list(_shared_state(lab)), lab.running()
        machine = lab.save(machine, {**machine.record, "step": "later"})
        resources = lab.resources()
        with ExitStack() as restart:
            for containers in earlier:
                changed = [(each, contents) for each, contents in containers if each != contents]
                with ExitStack() as trial:
                    for container, contents in changed:
                        trial.enter_context(_holding(container, contents))
                    # Otherwise it stands in for the platform, which outlasts a restart.
                    if changed and lab.resources() == resources:
                        restart.push(trial.pop_all())
            restarted, what = lab.connect(), "be listed by a backend whose class and module are new"
            lab.wait_for(
                machine.name, what, restarted, state=MachineState.RUNNING, record=machine.record
            )

    @core_would("find every host silent, and launch nowhere, for as long as one host hangs")
    def test_a_call_about_one_host_never_waits_for_another(self, lab: Lab) -> None:
        silence, stuck = lab.need(lab.subject.silence, "silence hook"), lab.launch()
        host = stuck.placement.host
        other = next((each for each in lab.placements() if each.host != host), None)
        free = lab.launch(placement=lab.need(other, "second host"))
        with Traced(lab) as traced:
            backend = traced.backend
            lab.persist(partial(backend.describe, stuck.group))

            def others() -> None:
                for call in (
                    partial(backend.list_machines, free.placement.host),
                    partial(backend.delete, MachineRef("never-made", free.placement.host)),
                    partial(backend.create, free),
                ):
                    with suppress(BackendError):
                        call()

            with silence(host):
                for call in partial(backend.list_machines, host), partial(backend.create, stuck):
                    assert not _holds_up(lab, traced, call, others), (
                        f"calls about {free.placement.host} waited for one about {host}, "
                        "which was silent: do they share a lock, a connection or a thread?"
                    )
        # Or a listing that lags could hide it from the clean-up.
        with suppress(BackendError):
            lab.persist(partial(lab.backend.create, free))
            lab.wait_for(free.name, "be listed")
