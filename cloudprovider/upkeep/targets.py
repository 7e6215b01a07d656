"""Where a machine could go from a host that is being drained."""

from cloudprovider.fleet.placement import room_on
from cloudprovider.fleet.settings.groups import Group
from cloudprovider.fleet.slots import Slot
from cloudprovider.fleet.state import Fleet


def neighbours(fleet: Fleet, group: Group, slot: Slot) -> list[str]:
    """The other hosts of its group and its zone."""
    zone, shape = fleet.zone_of(group.name, slot.host_key), fleet.shape(group.name)
    allowed = {each.host for each in shape.placements} if shape else set(group.settings.hosts)
    return [
        host
        for backend, host in fleet.hosts
        if backend == slot.backend and host != slot.host and (not allowed or host in allowed)
        if not zone or fleet.zone_of(group.name, (backend, host)) == zone
    ]


def open_hosts(fleet: Fleet, group: Group, slot: Slot, hosts: list[str]) -> list[str]:
    """Those that could take it now, the best first."""
    found = []
    for host in hosts:
        key = slot.backend, host
        room = room_on(fleet, key) or slot.hardware
        if fleet.hosts[key].answering and key not in fleet.cordons and slot.hardware.fits_in(room):
            peers = sum(each.record.group == group.name for each in fleet.slots.on_host(key))
            packs = group.settings.placement == "pack"
            found.append(((room.memory, -peers) if packs else (peers, -room.memory), host))
    return [host for _, host in sorted(found)]
