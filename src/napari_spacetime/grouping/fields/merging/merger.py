"""Merging neighbours in rounds, cheapest first."""

from collections.abc import Callable

import numpy as np

from napari_spacetime.core.jit import kernel
from napari_spacetime.grouping.fields.merging.criteria import Criterion
from napari_spacetime.grouping.fields.merging.graph import Graph

_FEW = 60
"""With no more regions than this, a round takes only the merges that cost nearly the least."""


@kernel
def _cheapest(pairs: np.ndarray, costs: np.ndarray, best: np.ndarray, partner: np.ndarray) -> None:
    for e in range(len(pairs)):
        a, b = pairs[e, 0], pairs[e, 1]
        if costs[e] < best[a]:
            best[a], partner[a] = costs[e], b
        if costs[e] < best[b]:
            best[b], partner[b] = costs[e], a


class Merger:
    """Merges the regions of a graph, and remembers how. Costs are measured afresh after every round."""

    def __init__(
        self, graph: Graph, criterion: Criterion, share: float = 1 / 3, progress: Callable[[], None] = lambda: None
    ) -> None:
        """In one round, the cheapest `share` of the regions may merge. `progress` is called before each."""
        self.first = self.graph = graph
        self.criterion, self.share, self.progress = criterion, share, progress
        self.numbers = np.arange(len(graph), dtype=np.int32)
        """The present region of each of the first regions."""
        self.fences: np.ndarray | None = None
        """A value for each of the first regions; those with different values do not merge."""
        self.links = [np.empty((0, 2), np.int32)]
        self.levels = [np.empty(0, np.float32)]
        self._members = self.numbers  # one of the first regions for each present one
        self.level = 0.0
        """The greatest cost so far. No later merge is recorded below it."""

    def merge_below(self, limit: float, fewest: int = 1) -> None:
        """Merge until nothing costs `limit` or less, or `fewest` regions are left."""
        while len(self.graph) > fewest:
            best, partner = self._offers()
            least = float(best.min())
            if least > limit or least == np.inf:
                return
            rank = int(len(best) * self.share) if len(best) > _FEW else 0
            level = min(max(1.3 * least, float(np.partition(best, rank)[rank])), limit)
            self._round((best <= level) & (best < np.inf), best, partner)

    def absorb(self, sizes: np.ndarray, least: float | np.ndarray) -> None:
        """Merge each region whose `sizes` sum to under `least` into its cheapest neighbour.

        Both are given for the first regions. A region is held to the `least` of its largest part.
        """
        while True:
            small = np.bincount(self.numbers, sizes) < np.broadcast_to(least, len(sizes))[self._members]
            if not small.any():
                return
            best, partner = self._offers()
            if not (small := small & (best < np.inf)).any():
                return
            self._round(small, np.zeros_like(best), partner, forced=True)

    def _offers(self) -> tuple[np.ndarray, np.ndarray]:
        """Each region's lowest cost and the neighbour with which it has it."""
        self.progress()
        costs, pairs = self.criterion(self.graph), self.graph.pairs
        if self.fences is not None:
            sides = self.fences[self._members].take(pairs)
            costs[sides[:, 0] != sides[:, 1]] = np.inf
        best, partner = np.full(len(self.graph), np.inf, np.float32), np.arange(len(self.graph), dtype=np.int32)
        _cheapest(pairs, costs, best, partner)
        return best, partner

    def _round(self, willing: np.ndarray, costs: np.ndarray, partner: np.ndarray, forced: bool = False) -> None:
        """A region joins its partner if the wish is mutual or the partner is much larger, and the partner stays."""
        own, sizes = np.arange(len(partner), dtype=np.int32), self.graph.sizes.copy()
        theirs = sizes.take(partner)
        smaller = (sizes < theirs) | ((sizes == theirs) & (own > partner))
        if forced:
            moves = willing & (smaller | ~willing.take(partner))
        else:
            moves = willing & smaller & ((partner.take(partner) == own) | (3 * sizes <= theirs))
        moves &= ~moves.take(partner)
        if not moves.any():  # ties can leave a ring of wishes
            moves[willing.argmax()] = True
        movers, numbers = np.flatnonzero(moves), np.cumsum(~moves, dtype=np.int32) - 1
        numbers[movers] = numbers[partner[movers]]
        levels = np.maximum(costs[movers], np.float32(self.level))
        self.level = float(levels.max())
        order = levels.argsort(kind="stable")
        self.links.append(self._members.take(np.stack([movers, partner[movers]], 1)[order]))
        self.levels.append(levels[order])
        self.graph, self.numbers = self.graph.contract(numbers), numbers.take(self.numbers)
        self._members = self._members[~moves]
