"""Sets of nodes as the bits of an integer, so that one operation judges a whole cluster."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence

NodeSet = int
EVERY_NODE: NodeSet = -1
"""Endless, like any complement: intersect it before listing its members."""


def members(nodes: NodeSet) -> Iterator[int]:
    """Lowest position first."""
    while nodes:
        lowest = nodes & -nodes
        yield lowest.bit_length() - 1
        nodes ^= lowest


def node_set(flags: Iterable[object]) -> NodeSet:
    return sum(1 << position for position, flag in enumerate(flags) if flag)


class Layers:
    """Sets laid over each other, and the nodes that are in at least so many of them."""

    def __init__(self, sets: Iterable[NodeSet]) -> None:
        self._deep: list[NodeSet] = []
        for nodes in sets:
            for depth, layer in enumerate(self._deep):
                self._deep[depth], nodes = layer | nodes, layer & nodes
                if not nodes:
                    break
            if nodes:
                self._deep.append(nodes)

    def at_least(self, count: int) -> NodeSet:
        if count > len(self._deep):
            return 0
        return self._deep[count - 1] if count else EVERY_NODE

    def remove(self, nodes: NodeSet) -> None:
        """Only a set that is among them."""
        for depth, layer in enumerate(self._deep):
            self._deep[depth] = layer & ~nodes | self.at_least(depth + 2) & nodes


class Gauge:
    """An amount for each node, and the set of nodes that have at least so much, in log time.

    A Fenwick tree of sets, over the amounts that nodes start with and those named in `asked`. A
    node whose amount has changed may be missed by a question about any other amount.
    """

    def __init__(self, amounts: Sequence[int], asked: Iterable[int]) -> None:
        self._levels = sorted({*amounts, *asked})
        self._ranks = [bisect_right(self._levels, amount) for amount in amounts]
        self._everyone = (1 << len(amounts)) - 1
        # A node's rank is how many levels it reaches. Cell r + 1 starts with those of rank r.
        self._tree = [0] * (len(self._levels) + 2)
        for position, rank in enumerate(self._ranks):
            self._tree[rank + 1] |= 1 << position
        for cell in range(1, len(self._tree)):
            if (parent := cell + (cell & -cell)) < len(self._tree):
                self._tree[parent] ^= self._tree[cell]

    def at_least(self, amount: int) -> NodeSet:
        nodes, cell = self._everyone, bisect_left(self._levels, amount) + 1
        while cell:
            nodes ^= self._tree[cell]
            cell &= cell - 1
        return nodes

    def set(self, position: int, amount: int) -> None:
        old, new = self._ranks[position], bisect_right(self._levels, amount)
        if old != new:
            self._ranks[position] = new
            node = 1 << position
            for cell in (old + 1, new + 1):
                while cell < len(self._tree):
                    self._tree[cell] ^= node
                    cell += cell & -cell
