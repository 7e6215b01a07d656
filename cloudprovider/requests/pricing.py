"""Hourly prices for the autoscaler's price expander. None where the config gives no basis."""

from cloudprovider.fleet.k8s.resources import Amounts, amounts_of, total
from cloudprovider.fleet.slots import Slot
from cloudprovider.fleet.state import Fleet


def node_price(fleet: Fleet, group_name: str, slot: Slot | None = None) -> float | None:
    """The price of a group's new machine, or of `slot` at its present size."""
    group, description = fleet.groups[group_name], fleet.descriptions.get(group_name)
    if description is None:
        return group.settings.hourly_price
    shape = description.shape
    amounts = amounts_of(slot.record.wanted if slot else shape.size)
    for price in (group.settings.hourly_price, description.hourly_price):
        if price is not None:
            return price * _share(amounts, amounts_of(shape.size))
    if fleet.rates is None:
        return None
    return fleet.rates.hourly(total([amounts, group.extended_resources(shape)]))


def pod_price(fleet: Fleet, requests: Amounts) -> float | None:
    """With no rates, a pod costs its share of the machine on which that share is cheapest."""
    if fleet.rates:
        return fleet.rates.hourly(requests)
    shares = [
        price * _share(requests, amounts_of(shape.size))
        for name in fleet.groups
        if (shape := fleet.shape(name)) and (price := node_price(fleet, name)) is not None
    ]
    return min(shares, default=None)


def _share(part: Amounts, whole: Amounts) -> float:
    return sum(part.get(name, 0) / amount for name, amount in whole.items()) / len(whole)
