"""Remembers where EC2 has lately had no room, so that each launch need not find out again."""

from collections.abc import Iterable

from providers.ec2.api import NO_SPOT_ROLE
from providers.ec2.launch.blueprint import Offer
from providers.ec2.recent import Recent

_REMEMBERED_FOR = 3 * 60
_ALL_SPOT = "spot"


class Shortages:
    """A refusal counts only for its group: another may have a reservation, or smaller disks."""

    def __init__(self) -> None:
        self._reasons = Recent[str](_REMEMBERED_FOR)

    def note_refusal(self, group: str, offer: Offer, code: str, reason: str) -> None:
        if code == NO_SPOT_ROLE:
            scope = _ALL_SPOT
        elif code == "InsufficientFreeAddressesInSubnet":
            scope = offer.subnet
        elif code.endswith(("VcpuLimitExceeded", "MaxSpotInstanceCountExceeded")):
            scope = _in_region(group, offer)
        else:
            scope = _in_zone(group, offer)
        self._reasons.put(scope, reason)

    def note_interruption(self, kind: str, zone: str) -> None:
        self._reasons.put(_spot_pool(kind, zone), f"EC2 is reclaiming spot {kind} in {zone}")

    def reason_to_avoid(self, group: str, offer: Offer, choices: Iterable[Offer]) -> str | None:
        """A warning is no refusal: an instance that may not last is better than none."""
        if refusal := self._refusal(group, offer):
            return refusal
        better = (not (self._refusal(group, each) or self._warning(each)) for each in choices)
        warning = self._warning(offer)
        return warning if warning and any(better) else None

    def _refusal(self, group: str, offer: Offer) -> str | None:
        scopes = [offer.subnet, _in_region(group, offer), _in_zone(group, offer)]
        if offer.market == "spot":
            scopes.append(_ALL_SPOT)
        return next(filter(None, map(self._reasons.get, scopes)), None)

    def _warning(self, offer: Offer) -> str | None:
        is_spot = offer.market == "spot"
        return self._reasons.get(_spot_pool(offer.type, offer.zone)) if is_spot else None


def _in_region(group: str, offer: Offer) -> str:
    return f"{offer.market} {offer.type} for {group}"


def _in_zone(group: str, offer: Offer) -> str:
    return f"{offer.market} {offer.type} in {offer.zone} for {group}"


def _spot_pool(kind: str, zone: str) -> str:
    return f"spot {kind} in {zone}"
