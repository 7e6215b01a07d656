"""Which host a group's next machine should go to."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable

from cloudprovider.fleet.slots import HostKey, Slot
from cloudprovider.sdk import Placement, Shape, Size

_Preference = tuple[int, float, float]


class Spread:
    """How many of a group's machines each host and each zone has."""

    def __init__(self, shape: Shape, members: list[Slot]) -> None:
        self._zones = shape.zones
        self.on_host: Counter[str] = Counter()
        self.in_zone: Counter[str] = Counter()
        for slot in members:
            if slot.host:
                self.add(slot.host)

    def zone_of(self, host: str) -> str:
        return self._zones.get(host, "")

    def add(self, host: str) -> None:
        self.on_host[host] += 1
        self.in_zone[self.zone_of(host)] += 1


class Ranking:
    """The placements that are open to a run of like launches. Taking one takes its room.

    The launches may be of many groups: turning to the next costs only the hosts that the two use.
    """

    def __init__(
        self,
        backend: str,
        shape: Shape,
        options: list[Placement],
        room: dict[HostKey, Size],
        *,
        pack: bool,
    ) -> None:
        self._backend, self._size, self._room, self._pack = backend, shape.size, room, pack
        self._options, self._spread = options, Spread(shape, [])
        self._on_host: dict[str, list[int]] = defaultdict(list)
        self._preferences: dict[int, _Preference | None] = {}
        self._by_zone: dict[str, list[tuple[_Preference, int]]] = defaultdict(list)
        """Heaps, in which an entry that differs from `_preferences` is out of date."""
        for position, option in enumerate(options):
            self._on_host[option.host].append(position)
        self._rank(self._on_host)

    def take(self, spread: Spread) -> Placement | None:
        if spread is not self._spread:
            before, self._spread = self._spread, spread
            self._rank(before.on_host.keys() | spread.on_host.keys())
        for heap in self._by_zone.values():
            while heap and heap[0][0] != self._preferences[heap[0][1]]:
                heapq.heappop(heap)
        if not (zones := [zone for zone, heap in self._by_zone.items() if heap]):
            return None
        _, position = self._by_zone[min(zones, key=self._urgency)][0]
        option = self._options[position]
        spread.add(option.host)
        if (key := (self._backend, option.host)) in self._room:
            self._room[key] -= self._size
        self._rank([option.host])
        return option

    def _rank(self, hosts: Iterable[str]) -> None:
        for host in hosts:
            heap = self._by_zone[self._spread.zone_of(host)]
            for position in self._on_host.get(host, ()):
                preference = self._preferences[position] = self._preference(self._options[position])
                if preference:
                    heapq.heappush(heap, (preference, position))

    def _urgency(self, zone: str) -> tuple[int, int, tuple[_Preference, int]]:
        best = self._by_zone[zone][0]
        return best[0][0], 0 if self._pack else self._spread.in_zone[zone], best

    def _preference(self, option: Placement) -> _Preference | None:
        """None if it has no room."""
        size = self._size
        room = self._room.get((self._backend, option.host), size)
        if (would_hold := min(room.cpu / size.cpu, room.memory / size.memory)) < 1:
            return None
        has = self._spread.on_host.get(option.host, 0)
        return (option.rank, would_hold, -has) if self._pack else (option.rank, has, -would_hold)
