"""Lets adopted machines go: first our marks leave the Node, and then the machine."""

from dataclasses import replace
from functools import partial
from typing import cast

import structlog

from cloudprovider.fleet.k8s.names import MARKS_ANNOTATION, RESIZING_TAINT
from cloudprovider.fleet.phases import Phase
from cloudprovider.fleet.slots import Owner, Slot
from cloudprovider.runtime.context import Context
from cloudprovider.runtime.loops import Controller
from cloudprovider.sdk import Adoption

log = structlog.get_logger()


class Releaser(Controller):
    def __init__(self, context: Context) -> None:
        self._context = context

    def wants(self, slot: Slot) -> bool:
        return slot.phase is Phase.RELEASING and not (slot.delete_returned or slot.is_migrating)

    def sync(self, slot: Slot) -> float | None:
        kube, node = self._context.kube, self._context.node_of(slot)
        if kube and not kube.nodes.is_current:
            return None
        if node and (MARKS_ANNOTATION in node.annotations or node.has_taint(RESIZING_TAINT)):
            return None
        return self._context.jobs.submit(slot, Owner.RELEASE, self._release)

    def _release(self, slot: Slot) -> None:
        assert slot.machine
        context = self._context
        log.info("releasing", host=slot.host)
        release = partial(cast(Adoption, context.backends[slot.backend]).release, slot.machine)
        context.call_with_retries(slot, "release", release)
        context.jobs.rest(slot, Owner.RELEASE)
        context.state.update_slot(
            slot.name,
            lambda current: replace(
                current, delete_returned=current.host == slot.host, touched=context.state.tick()
            ).without_problem(Owner.RELEASE),
        )
