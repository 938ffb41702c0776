"""Putting the ground, the fields and the things of a clip into one numbering and one merge tree.

Pieces are numbered in that order: the static and the unstructured ground, the pieces of the fields, the tracklets.
No merge joins the ground to anything else, so no granularity changes what is alive.
"""

from collections.abc import Callable

import numpy as np

from napari_spacetime.core.lazy import Volume, fetch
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
_NEAR_FRAMES, _COVERED, _PART, _PART_LEVEL = 4, 0.15, 0.3, 1.0
"""A thing is a part of a region if, within so many frames, it lies on this share of the region's voxels, and if it has
under this share of their number. They join at this level of the tree."""
_LARGEST_BODY = 0.25
"""A region that fills more of its frames is a background."""
_ALONG = 0.3
"""The velocities of the two differ by less than this share of the thing's against the background."""
_GROUNDS_JOIN = Tree(np.array([[0, 1]], np.int32), np.array([8], np.float32))


class Assembly:
    """Decides the regions once all windows are surveyed, and describes them once they are outlined."""

    def __init__(
        self, plan: GroupingPlan, graph: Graph, starts: np.ndarray, numbers: np.ndarray | None, sums: list[np.ndarray],
        tracks: Tracks, pan: np.ndarray, tick: Callable[[], None],
    ) -> None:  # fmt: skip
        """`graph` has the fields' pieces, and `numbers` says which of them each window's, from its start, has become.

        `sums` has each window's measures, and `pan` the ground's velocity in each frame. `tick` is called often.
        """
        self.plan, self.window_sums, self.pan = plan, sums, pan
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

    def _parts_of_fields(
        self, lattice: Volume, leaves: np.ndarray, regions: np.ndarray, presence: np.ndarray, sums: np.ndarray
    ) -> Tree:
        """Merges of things with the regions of a field that move with them, under, just before or just after them.

        The network sees some large bodies as a field, but for a part. `lattice` has each window's own numbers,
        and `leaves` the leaf of each piece. `regions` is given for the fields' leaves, and `sums` for all.
        """
        plan, rows, count = self.plan, self.thing_rows, regions.max(initial=-1) + 1
        if not (count and len(rows)):
            return Tree(np.empty((0, 2), np.int32), np.empty(0, np.float32))
        things = self.thing_tree.cut(len(self.thing_sums), 0.5)
        groups = np.r_[[-1] * GROUNDS, regions, count + things] + 1
        sizes = merged_presence(presence, groups[leaves])
        voxels, lives = (np.bincount(sizes[:, 0], weights, groups.max() + 1) for weights in (sizes[:, 2], None))
        rows = np.concatenate([rows + np.array([0, by, 0, 0, 0]) for by in (-_NEAR_FRAMES, 0, _NEAR_FRAMES)])
        cells = (rows[:, [1, 3, 4]] // plan.cell).astype(int).clip(0, np.array(plan.lattice) - 1)
        under = np.zeros(len(rows), int)
        for (start, stop), pieces in zip(plan.windows, self.pieces, strict=True):
            own = (cells[:, 0] >= start) & (cells[:, 0] < stop)
            if len(pieces) > GROUNDS and own.any():
                under[own] = pieces[fetch(lattice, slice(start, stop))[*(cells[own] - (start, 0, 0)).T]]
        ends = leaves[np.c_[rows[:, 0].astype(int), under]]
        pairs, first, which = np.unique(groups[ends], True, True, axis=0)
        (thing, region), covered = pairs.T, np.bincount(which, rows[:, 2])
        joins = (region > 0) & (covered > _COVERED * voxels[region]) & (voxels[thing] < _PART * voxels[region])
        velocity = [1j, 1] @ column.means(add_rows(sums, groups, len(voxels)))[column.VELOCITY]
        pan = [1j, 1] @ self.pan[sizes[:, 1]].T
        background = (
            np.bincount(sizes[:, 0], pan.real, len(lives)) + 1j * np.bincount(sizes[:, 0], pan.imag, len(lives))
        )[region] / lives[region].clip(1)
        joins &= np.abs(velocity[region] - velocity[thing]) < _ALONG * np.abs(velocity[thing] - background)
        joins &= voxels[region] < _LARGEST_BODY * lives[region] * plan.shape[1] * plan.shape[2]
        best = np.zeros(len(voxels))
        np.maximum.at(best, region, covered)
        links = ends[first[joins & (covered == best[region])]].astype(np.int32)
        return Tree(links, np.full(len(links), _PART_LEVEL, np.float32))

    def finish(
        self, outlines: list[tuple[np.ndarray, ...]], lattice: Volume, tick: Callable[[], None]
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
        trees = [
            _GROUNDS_JOIN,
            field_tree,
            self.thing_tree,
            self._parts_of_fields(lattice, leaves, regions, presence, sums),
        ]
        tree = Tree.forest(trees, [0, GROUNDS, first_thing, 0]).among(seen)
        leaves = (np.cumsum(seen) - 1).clip(0).astype(np.int32)[leaves]
        return leaves, tree, describe_regions(tree.totals(sums[seen])), merged_presence(presence, leaves)
