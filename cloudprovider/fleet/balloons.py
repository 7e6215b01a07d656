"""A balloon is a pod that requests the part of a machine that is not to be used."""

from dataclasses import dataclass

from cloudprovider.fleet.k8s.resources import Amounts, amounts_of
from cloudprovider.fleet.records import MachineRecord, Step
from cloudprovider.sdk import Size


@dataclass(frozen=True, slots=True, kw_only=True)
class Balloon:
    name: str
    uid: str
    node: str
    """Its node, even while it waits to be bound."""
    asked: Amounts
    applied: Amounts | None
    """None until it runs."""
    refusal: str = ""
    """Kubelet's answer to `asked`, if that is no."""


def requests_for(ceiling: Size, usable: Size) -> Amounts:
    """One byte at the least: a resize may not turn a pod into a best-effort one."""
    return amounts_of((ceiling - usable).at_least(Size(0, 1)))


def wanted_requests(record: MachineRecord) -> Amounts:
    """Room is offered to pods only while the hardware is behind it."""
    resize, usable = record.resize, record.wanted
    if resize and resize.step is Step.GUARD:
        usable = resize.previous
    elif resize and resize.step in (Step.INFLATE, Step.PLUG):
        usable = resize.previous.at_most(record.wanted)
    return requests_for(record.ceiling, usable)


def is_settled(record: MachineRecord, balloon: Balloon | None) -> bool:
    return balloon is not None and balloon.asked == balloon.applied == wanted_requests(record)


def is_sound(record: MachineRecord, balloon: Balloon | None) -> bool:
    """Whether it has the right size, or one that a resize in progress passes through."""
    sizes = [record.wanted]
    if resize := record.resize:
        sizes += [resize.previous, resize.previous.at_most(record.wanted)]
    applied = balloon.applied if balloon else None
    return any(applied == requests_for(record.ceiling, size) for size in sizes)
