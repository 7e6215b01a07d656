"""How many pods of some kind there are in each domain of a topology key."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from cloudprovider.growth.planner.filters.matching import Matcher
from cloudprovider.growth.planner.nodesets import NodeSet


class Tally:
    """Counts only what is on the `eligible` nodes, but answers with whole domains."""

    def __init__(self, matcher: Matcher, key: str, eligible: NodeSet) -> None:
        self.key = key
        self.labelled = matcher.labelled(key)
        self.occupied: NodeSet = 0
        self.has_daemons = False
        self._values, self._domains = matcher.values(key), matcher.by_value(key)
        self._eligible = eligible & self.labelled
        self._counts = Counter[str | None]()
        self._with_count: dict[int, NodeSet] = defaultdict(int)

    def add(self, positions: Iterable[int]) -> None:
        for position in positions:
            if self._eligible >> position & 1:
                value = self._values[position]
                domain, count = self._domains[value], self._counts[value]
                if not count:
                    self.occupied |= domain
                elif rest := self._with_count.pop(count) ^ domain:
                    self._with_count[count] = rest
                self._counts[value] = count + 1
                self._with_count[count + 1] |= domain

    def ahead_by_more_than(self, skew: int, min_domains: int) -> NodeSet:
        """Of the emptiest domain, which is taken to be empty while there are too few."""
        is_full = len(self._counts) >= min_domains and not self._eligible & ~self.occupied
        most = skew + (min(self._with_count) if is_full else 0)
        return sum(nodes for count, nodes in self._with_count.items() if count > most)
