"""The merge tree, which turns a granularity into labels with no new run."""

from dataclasses import dataclass

import numpy as np

from napari_spacetime.grouping.merging.graph import components
from napari_spacetime.grouping.merging.merger import Merger

RANGE = 16
"""The ends of the granularity slider divide and multiply the cost that a merge may have by this."""


def cost_limit(granularity: float) -> float:
    """The greatest cost of a merge at `granularity`; 1 at the default."""
    # Regions multiply quickly as the limit falls, so it falls slowly at first.
    return float(np.float32(RANGE ** (1 - 2 * granularity if granularity < 0.5 else -((2 * granularity - 1) ** 1.7))))


@dataclass(frozen=True)
class Tree:
    """The merges of pieces, in the order in which they happen."""

    links: np.ndarray
    """(merges, 2): a piece on either side, counted from zero."""
    levels: np.ndarray
    """(merges,): the cost from which each merge holds."""

    def cut(self, pieces: int, granularity: float) -> np.ndarray:
        """The region of each piece, from zero."""
        return components(pieces, self.links[self.levels <= cost_limit(granularity)])

    def split(self, members: np.ndarray, parts: int) -> np.ndarray:
        """The part, from zero, of each piece in the mask `members` once the last merges among them are undone."""
        links = self.links[members[self.links].all(1)]
        numbers = components(len(members), links[: max(len(links) + 1 - parts, 0)])
        return np.unique(numbers[members], return_inverse=True)[1]


def grow_tree(merger: Merger, regions: np.ndarray, granularity: float) -> Tree:
    """The tree over the pieces of a fresh `merger` whose cut at `granularity` is `regions`."""
    limit = np.float32(cost_limit(granularity))
    merger.fences = regions
    merger.merge_below(np.inf)
    within = len(merger.first) - len(merger.graph)
    merger.fences, merger.level = None, 0.0
    merger.merge_below(np.inf)
    levels = np.concatenate(merger.levels)
    levels[:within] = levels[:within].clip(max=limit)
    levels[within:] = levels[within:].clip(min=limit * np.float32(1.001))
    return Tree(np.concatenate(merger.links), levels)
