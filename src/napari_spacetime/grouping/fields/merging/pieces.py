"""From the cells of each window to the pieces of a whole clip."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from napari_spacetime.core.lanes import LANES
from napari_spacetime.grouping.fields.features.cells import DYNAMICS, Cells
from napari_spacetime.grouping.fields.merging.criteria import as_pieces, piece_costs, region_costs
from napari_spacetime.grouping.fields.merging.graph import (
    COLUMNS,
    Graph,
    cell_graph,
    faces,
    feature_sums,
    stepped_borders,
)
from napari_spacetime.grouping.fields.merging.merger import Merger
from napari_spacetime.grouping.fields.merging.tree import cost_limit
from napari_spacetime.grouping.fitted import CONSTANTS
from napari_spacetime.grouping.plan import CELL, GroupingPlan

_BLOCK = (2, 3, 3)
"""Cells along (t, y, x). Starting from blocks saves most of the merging in a large, even field."""
SPECK = 400
"""Voxels. Within a window, only pieces this small are merged for their size: a region may go on in the next."""


@dataclass(frozen=True)
class WindowPieces:
    """The pieces of one window, numbered from zero, and its first and last time steps, by which it joins the others."""

    graph: Graph
    ends: Cells | None
    end_pieces: np.ndarray
    """(2, y, x); -1 for the cells that are in no piece."""

    @classmethod
    def empty(cls) -> "WindowPieces":
        """A window with no field in it."""
        graph = Graph(
            np.empty((0, 3 * LANES), np.float32), np.empty((0, 2), np.int32), np.empty((0, COLUMNS), np.float32)
        )
        return cls(graph, None, np.empty(0, np.int32))

    @classmethod
    def of(cls, graph: Graph, cells: Cells, pieces: np.ndarray) -> "WindowPieces":
        """From the (t, y, x) `pieces` of `cells`. It keeps none of their large arrays alive."""
        return cls(Graph(graph.sums, graph.pairs.copy(), graph.borders.copy()), cells[[0, -1]], pieces[[0, -1]])


def _seeds(cells: Cells, alive: np.ndarray) -> np.ndarray:
    """Numbers for the `alive` cells, and -1 for the others. Where dynamics are even, a block of cells shares one."""
    sizes = (_BLOCK[0] // cells.length, *_BLOCK[1:])
    t, y, x = (np.arange(n, dtype=np.int32) // size for n, size in zip(alive.shape, sizes, strict=True))
    blocks = np.where(alive, (t[:, None, None] * (y[-1] + 1) + y[:, None]) * (x[-1] + 1) + x, np.int32(-1))
    weight, value, square = np.split(feature_sums(cells, blocks), 3, axis=1)
    spread = (square - value * value / (weight + 1e-9))[:, :DYNAMICS].sum(1)
    even = spread < CONSTANTS["seeds"]["even"] * weight[:, -1]
    seeds = np.r_[np.cumsum(even, dtype=np.int32) - 1, np.int32(-1)].take(blocks)
    single = alive & ~even.take(blocks)
    seeds[single] = np.count_nonzero(even) + np.arange(np.count_nonzero(single))
    return seeds


def _renumbered(pieces: np.ndarray, merger: Merger) -> np.ndarray:
    return np.r_[merger.numbers, np.int32(-1)].take(pieces)


def field_pieces(plan: GroupingPlan, cells: Cells, alive: np.ndarray) -> tuple[WindowPieces, np.ndarray]:
    """The pieces of the `alive` cells, and the piece of each cell; -1 for the others."""
    seeds = _seeds(cells, alive)
    merger = Merger(cell_graph(cells, seeds), piece_costs, share=0.7)
    merger.merge_below(1)
    merger.absorb(merger.first.sizes, min(plan.least_voxels, SPECK) / np.prod(CELL))
    pieces = _renumbered(seeds, merger)
    graph = Graph(merger.graph.sums, *stepped_borders(cells, *faces(cells, pieces), pieces))
    merger = Merger(as_pieces(graph), region_costs)
    merger.merge_below(cost_limit(1))
    # A long clip hands on fewer pieces, which limits only how fine the granularity can get.
    merger.merge_below(0.5, fewest=plan.pieces_per_window)
    pieces = _renumbered(pieces, merger)
    return WindowPieces.of(merger.graph, cells, pieces), pieces


def seam(last: WindowPieces, window: WindowPieces) -> tuple[Cells, np.ndarray, np.ndarray, np.ndarray]:
    """The two time steps at which windows meet, their pieces counted from the first's, and the `faces` between them."""
    assert last.ends is not None and window.ends is not None
    cells, later = last.ends[1:].followed_by(window.ends[:1]), window.end_pieces[0]
    pieces = np.stack([last.end_pieces[1], np.where(later < 0, later, later + np.int32(len(last.graph)))])
    touching, areas = faces(cells, pieces)
    across = np.flatnonzero((touching[:, 0] < later.size) & (touching[:, 1] >= later.size))
    return cells, pieces, touching.take(across, 0), areas.take(across, 0)


def link_windows(windows: Iterable[WindowPieces]) -> tuple[Graph, np.ndarray]:
    """The graph of the whole clip, and where each window's numbers start in it."""
    last, starts = WindowPieces.empty(), [0]
    sums, pairs, borders = [last.graph.sums], [last.graph.pairs], [last.graph.borders]
    for window in windows:
        sums.append(window.graph.sums)
        pairs.append(window.graph.pairs + np.int32(starts[-1]))
        borders.append(window.graph.borders)
        if len(last.graph) and len(window.graph):
            cells, pieces, touching, areas = seam(last, window)
            between, steps = stepped_borders(cells, touching, areas, pieces, back=0)
            pairs.append(between + np.int32(starts[-2]))
            borders.append(steps)
        starts.append(starts[-1] + len(window.graph))
        last = window
    return Graph(np.concatenate(sums), np.concatenate(pairs), np.concatenate(borders)), np.array(starts)
