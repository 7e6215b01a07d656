"""Static addresses. The journal has each before it is used, so a silent host keeps its own."""

from collections.abc import Iterable, Iterator
from ipaddress import ip_address

from cloudprovider.fleet.state import Fleet
from cloudprovider.sdk import AddressRange

# For so long, a create that never answered may still make its machine, or a listing find one.
_LATE_ARRIVAL = 15 * 60


def in_use(fleet: Fleet, now: float) -> Iterator[str]:
    for slot in fleet.slots.values():
        yield from slot.addresses
        yield from slot.machine.addresses if slot.machine else ()
    for host in fleet.hosts.values():
        yield from host.addresses
    for gone in fleet.departed.values():
        yield from gone.addresses if now < gone.at + _LATE_ARRIVAL else ()
    yield from fleet.stranded


def unheard_hosts(fleet: Fleet, backend: str) -> list[str]:
    """Those that may hold addresses of which the journal knows nothing."""
    return sorted(key[1] for key in fleet.hosts if key[0] == backend and key not in fleet.heard)


def contains(span: AddressRange, address: str) -> bool:
    first, found = ip_address(span.first), ip_address(address)
    return first.version == found.version and int(first) <= int(found) <= int(ip_address(span.last))


class AddressBook:
    def __init__(self, taken: Iterable[str], *, from_the_top: bool = False) -> None:
        self._taken = {ip_address(address) for address in taken}
        self._from_the_top = from_the_top
        self._untried: dict[AddressRange, Iterator[int]] = {}

    def take(self, span: AddressRange) -> str | None:
        """None once the range is exhausted."""
        first, last = ip_address(span.first), ip_address(span.last)
        numbers = range(int(first), int(last) + 1)
        order = reversed(numbers) if self._from_the_top else iter(numbers)
        for number in self._untried.setdefault(span, order):
            if (address := first + (number - int(first))) not in self._taken:
                self._taken.add(address)
                return str(address)
        return None
