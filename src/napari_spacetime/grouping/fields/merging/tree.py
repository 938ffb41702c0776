"""The merge tree, which turns a granularity into labels with no new run."""

from dataclasses import dataclass

import numpy as np

from napari_spacetime.grouping.fields.merging.graph import components
from napari_spacetime.grouping.fields.merging.merger import Merger

RANGE = 16
"""The ends of the granularity slider divide and multiply the cost that a merge may have by this."""


def cost_limit(granularity: float) -> float:
    """The greatest cost of a merge at `granularity`; 1 at the default."""
    # Regions multiply quickly as the limit falls, so it falls slowly at first.
    return float(np.float32(RANGE ** (1 - 2 * granularity if granularity < 0.5 else -((2 * granularity - 1) ** 1.7))))


@dataclass(frozen=True)
class Tree:
    """The merges of pieces, in the order in which they happen.

    Its nodes are the pieces and then the merges, each standing for all the pieces that it joins.
    """

    links: np.ndarray
    """(merges, 2): a piece on either side, counted from zero."""
    levels: np.ndarray
    """(merges,): the cost from which each merge holds."""

    @classmethod
    def forest(cls, trees: list["Tree"], starts: list[int]) -> "Tree":
        """Several `trees` side by side, whose pieces are numbered from their `starts`."""
        links = np.concatenate([tree.links + np.int32(start) for tree, start in zip(trees, starts, strict=True)])
        levels = np.concatenate([tree.levels for tree in trees])
        order = levels.argsort(kind="stable")
        return cls(links[order], levels[order])

    def among(self, kept: np.ndarray) -> "Tree":
        """The tree of the pieces in the mask `kept`, numbered anew. Those that others joined stay joined.

        Merges of pieces that are joined already are left out.
        """
        standing = np.where(kept, np.cumsum(kept) - 1, -1).tolist()  # a kept piece of each node
        links, levels = [], []
        for (a, b), level in zip(self._children(len(kept)), self.levels, strict=True):
            if a != b and min(standing[a], standing[b]) >= 0:
                links.append((standing[a], standing[b]))
                levels.append(level)
            standing.append(max(standing[a], standing[b]))
        return Tree(np.array(links, np.int32).reshape(-1, 2), np.array(levels, np.float32))

    def _children(self, pieces: int) -> list[tuple[int, int]]:
        """The two nodes that each merge joins."""
        parents, children = list(range(pieces + len(self.links))), []
        for node, pair in enumerate(self.links.tolist(), pieces):
            for side in range(2):
                while parents[pair[side]] != pair[side]:
                    parents[pair[side]] = parents[parents[pair[side]]]
                    pair[side] = parents[pair[side]]
            parents[pair[0]] = parents[pair[1]] = node
            children.append((pair[0], pair[1]))
        return children

    def totals(self, values: np.ndarray) -> np.ndarray:
        """For each node, the sum of its pieces' rows of `values`."""
        totals = np.concatenate([values, np.empty((len(self.links), *values.shape[1:]), values.dtype)])
        for node, (a, b) in enumerate(self._children(len(values)), len(values)):
            totals[node] = totals[a] + totals[b]
        return totals

    def nodes(self, regions: np.ndarray) -> np.ndarray:
        """The node that each region is, given each piece's region from zero."""
        nodes, sides = np.zeros(regions.max() + 1, int), regions[self.links]
        nodes[regions] = np.arange(len(regions))
        within = np.flatnonzero(sides[:, 0] == sides[:, 1])
        np.maximum.at(nodes, sides[within, 0], len(regions) + within)
        return nodes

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
