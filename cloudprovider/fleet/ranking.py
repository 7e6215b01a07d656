"""Which host a group's next machine should go to."""

import heapq
from collections import Counter, defaultdict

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
    """The placements that are open to a run of like launches. Taking one takes its room."""

    def __init__(
        self, backend: str, size: Size, spread: Spread, room: dict[HostKey, Size], *, pack: bool
    ) -> None:
        self._backend, self._size, self._spread, self._room = backend, size, spread, room
        self._pack = pack
        self._options: list[Placement] = []
        self._by_zone: dict[str, list[tuple[_Preference, int]]] = defaultdict(list)

    def offer(self, option: Placement) -> None:
        self._options.append(option)
        self._push(len(self._options) - 1)

    def take(self) -> Placement | None:
        while zones := [zone for zone, heap in self._by_zone.items() if heap]:
            preference, position = heapq.heappop(self._by_zone[min(zones, key=self._urgency)])
            option = self._options[position]
            # Another placement on the same host may have been taken since.
            if is_fresh := preference == self._preference(option):
                self._spread.add(option.host)
                if (key := (self._backend, option.host)) in self._room:
                    self._room[key] -= self._size
            self._push(position)
            if is_fresh:
                return option
        return None

    def _push(self, position: int) -> None:
        option = self._options[position]
        if preference := self._preference(option):
            heapq.heappush(self._by_zone[self._spread.zone_of(option.host)], (preference, position))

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
