"""Putting the ground, the fields and the things of a clip into one numbering and one merge tree.

Pieces are numbered in that order: the static and the unstructured ground, the pieces of the fields, the tracklets.
No merge joins the ground to anything else, so no granularity changes what is alive.
"""

from collections.abc import Callable

import numpy as np

from napari_spacetime.grouping.borders.outline import Numbering
from napari_spacetime.grouping.merging.cleanup import (
    absorb_halos,
    absorb_leftovers,
    islands,
    reunited,
    without_small_pieces,
)
from napari_spacetime.grouping.merging.criteria import region_costs
from napari_spacetime.grouping.merging.graph import Graph, add_rows, components
from napari_spacetime.grouping.merging.merger import Merger
from napari_spacetime.grouping.merging.tree import Tree, cost_limit, grow_tree
from napari_spacetime.grouping.paper.pieces import paper_costs
from napari_spacetime.grouping.plan import GroupingPlan
from napari_spacetime.grouping.survey import GROUNDS
from napari_spacetime.grouping.table import measures as column
from napari_spacetime.grouping.table.kinds import describe_regions
from napari_spacetime.grouping.table.regions import merged_presence
from napari_spacetime.grouping.things.joining import join_tracklets
from napari_spacetime.grouping.things.tracking import Tracks

_LEAST_GROUND = 0.1
"""The share of a clip below which one kind of ground counts as the other: a few specks of dust are no region."""
_GROUNDS_JOIN = Tree(np.array([[0, 1]], np.int32), np.array([8], np.float32))


class Assembly:
    """Decides the regions once all windows are surveyed, and describes them once they are outlined."""

    def __init__(
        self, plan: GroupingPlan, graph: Graph, starts: np.ndarray, numbers: np.ndarray | None, sums: list[np.ndarray],
        tracks: Tracks, tick: Callable[[], None],
    ) -> None:  # fmt: skip
        """`graph` has the fields' pieces, and `numbers` says which of them each window's, from its start, has become.

        `sums` has each window's measures. `tick` is called often.
        """
        self.plan, self.window_sums = plan, sums
        cells = sum(window[:GROUNDS, column.CELLS] for window in sums) / np.prod(plan.lattice)
        main = self.main_ground = int(np.argmax(cells))
        grounds = np.arange(GROUNDS) if np.min(cells) > _LEAST_GROUND else np.full(GROUNDS, main)
        if numbers is None:
            specks = islands(plan, graph, starts, np.concatenate([window[GROUNDS:] for window in sums]))
            graph, numbers = graph.without(specks), np.where(specks, grounds[main] - GROUNDS, np.cumsum(~specks) - 1)
        self.pieces = [np.r_[grounds, part + GROUNDS].astype(np.int32) for part in np.split(numbers, starts[1:-1])]
        """For each window, the number in the whole clip of each of its pieces."""
        self.fields = slice(GROUNDS, GROUNDS + len(graph))
        self.merger = Merger(graph, region_costs if plan.auto else paper_costs, progress=tick)
        self.merger.absorb(graph.sizes * np.prod(plan.cell), 0 if plan.auto else plan.least_voxels)
        self.merger.merge_below(cost_limit(plan.settings.granularity))
        if plan.auto:
            absorb_halos(self.merger)

        rows, (self.thing_tree, kept) = tracks.table(), join_tracklets(tracks, plan.settings.min_size or 0)
        self.thing_sums = column.thing_sums(plan, rows, np.array(tracks.tracks, int), tracks.flashing)
        self.thing_rows = rows[kept[rows[:, 0].astype(int)], :5].astype(float)
        self.tracklet_pieces = np.where(kept, self.fields.stop + np.arange(len(kept)), -1).astype(np.int32)

    def numberings(self) -> list[Numbering]:
        """What `outline` needs to know of each window's pieces."""
        regions = np.r_[np.arange(GROUNDS), self.merger.numbers + GROUNDS].astype(np.int32)
        return [Numbering(regions[pieces], pieces >= GROUNDS, pieces) for pieces in self.pieces]

    def _measures(self, outlines: list[tuple[np.ndarray, ...]]) -> tuple[np.ndarray, np.ndarray]:
        """The sums and the presence of all pieces."""
        motions, places, presence = map(np.concatenate, zip(*outlines, strict=True))
        sums = np.concatenate(self.window_sums)
        sums[:, column.FIT : column.LOG_VELOCITY.stop], sums[:, column.VOXELS : column.PLACE.stop] = motions, places
        sums = np.r_[add_rows(sums, np.concatenate(self.pieces), self.fields.stop), self.thing_sums]
        rows = self.thing_rows
        rows[:, 0] += self.fields.stop
        for k, weight in enumerate([1, rows[:, 3], rows[:, 4]], column.VOXELS):
            sums[:, k] += np.bincount(rows[:, 0].astype(int), rows[:, 2] * weight, len(sums))
        return sums, np.r_[presence, rows[:, :3].astype(np.int32)]

    def finish(
        self, outlines: list[tuple[np.ndarray, ...]], tick: Callable[[], None]
    ) -> tuple[np.ndarray, Tree, np.ndarray, np.ndarray]:
        """Each piece's leaf in the merge tree; that tree; the properties of its nodes; and the leaves' presence."""
        plan, merger, granularity = self.plan, self.merger, self.plan.settings.granularity
        sums, presence = self._measures(outlines)
        merger.progress, voxels = tick, sums[self.fields, column.VOXELS]
        region = np.r_[[0] * GROUNDS, merger.numbers + 1, [0] * len(self.thing_sums)].astype(int)
        lives = np.bincount(merged_presence(presence, region)[:, 0], minlength=len(merger.graph) + 1)[1:]
        absorb_leftovers(plan, merger, voxels, lives)
        regions = reunited(merger, sums[self.fields]) if plan.auto and granularity <= 0.5 else merger.numbers
        graph, leaves, regions = without_small_pieces(plan, merger, regions, voxels)
        field_tree = grow_tree(Merger(graph, merger.criterion, progress=tick), regions, granularity)

        first_thing = GROUNDS + len(graph)
        leaves = np.r_[np.arange(GROUNDS), leaves + GROUNDS, first_thing + np.arange(len(self.thing_sums))]
        if plan.auto:  # what things leave of a field may be a few stray pixels
            island = components(len(merger.first), merger.first.pairs)
            leaves[self.fields][(np.bincount(island, voxels) < plan.least_voxels)[island]] = self.main_ground
        sums = add_rows(sums, leaves, first_thing + len(self.thing_sums))
        if plan.auto:  # a piece is what its number says, whatever its cells measured
            sums[:, column.CELLS] = sums[:, column.CELLS].clip(1e-3)
            sums[:, column.ALIVE] = sums[:, column.CELLS] * (np.arange(len(sums)) >= GROUNDS)
            sums[:GROUNDS, column.UNEXPLAINED] = 0
            sums[:GROUNDS, column.STRUCTURE] = sums[:GROUNDS, column.CELLS] * (1, 0)
        seen = np.bincount(leaves[presence[:, 0]], minlength=len(sums)) > 0
        tree = Tree.forest([_GROUNDS_JOIN, field_tree, self.thing_tree], [0, GROUNDS, first_thing]).among(seen)
        leaves = (np.cumsum(seen) - 1).clip(0).astype(np.int32)[leaves]
        return leaves, tree, describe_regions(tree.totals(sums[seen])), merged_presence(presence, leaves)
