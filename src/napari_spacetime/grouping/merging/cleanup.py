"""Removing regions that are artefacts of the lattice, or too small."""

import math

import numpy as np

from napari_spacetime.core.lanes import LANES
from napari_spacetime.grouping.features.cells import INCOHERENCE
from napari_spacetime.grouping.merging.graph import SPACE, Graph, components
from napari_spacetime.grouping.merging.merger import Merger
from napari_spacetime.grouping.merging.pieces import criterion
from napari_spacetime.grouping.plan import Plan
from napari_spacetime.grouping.table.measures import COURSE, PACE, STRUCTURE, Measures

_THIN = 1.3
"""Cells for each face of the border: a band 10 pixels wide."""
_KEPT = 0.4
"""The share of its voxels that a region has to keep when borders are refined."""


def absorb_halos(merger: Merger) -> None:
    """Remove thin regions between two more coherent ones: a patch at a border sees both sides."""
    graph = merger.graph
    ends, faces = graph.pairs.ravel(), graph.borders[:, SPACE].repeat(2)
    border, longest = np.bincount(ends, faces, len(graph)), np.zeros(len(graph))
    np.maximum.at(longest, ends, faces)
    mixed = graph.sums[:, LANES + INCOHERENCE] / graph.sums[:, INCOHERENCE]
    around = np.bincount(ends, faces * mixed[graph.pairs[:, ::-1].ravel()], len(graph))
    between = (longest < 0.75 * border) & ((mixed - 1) * border > around)
    merger.absorb(merger.first.sizes, (between * _THIN * border)[merger.numbers])


def absorb_leftovers(plan: Plan, merger: Merger, measures: Measures) -> None:
    """Remove the regions that are small, or that lost most of their pixels to neighbours that explain them better."""
    lives = measures.merged(merger.numbers).lives
    need = np.maximum(max(plan.least_voxels, 1), plan.settings.min_size * lives)
    if plan.auto:
        need = np.maximum(need, _KEPT * math.prod(plan.shape) * merger.graph.sizes / math.prod(plan.lattice))
    merger.absorb(measures.voxels, need[merger.numbers])


def reunited(merger: Merger, measures: Measures) -> np.ndarray:
    """The region of each piece, once neighbours that turn out to share one steady velocity are joined.

    An edge that stays while a texture passes, or a busy outline, makes cells look unlike their neighbours.
    Refined borders give a cleaner velocity than those cells did.
    """
    cells, motions, unexplained = measures.merged(merger.numbers).means()
    course = [1j, 1] @ motions[COURSE]
    steady = (cells[STRUCTURE] > 0.9) & (unexplained < 0.15) & (np.abs(course) > np.maximum(0.9 * motions[PACE], 0.5))
    pairs = merger.graph.pairs[steady[merger.graph.pairs].all(1)]
    first, second = course[pairs].T
    # On this scale a difference is a share of the speed, and it is compared with an angle in radians.
    gap = np.maximum(np.abs(np.abs(first) - np.abs(second)), np.abs(np.angle(first / second)))
    same = gap < 0.05 + 1.5 * unexplained[pairs].max(1).clip(max=0.1)
    return components(len(merger.graph), pairs[same])[merger.numbers]


def without_small_pieces(
    plan: Plan, graph: Graph, regions: np.ndarray, voxels: np.ndarray
) -> tuple[Graph, np.ndarray, np.ndarray]:
    """The graph once small pieces have joined others of their region; each piece's number in it; and their regions."""
    merger = Merger(graph, criterion(plan))
    merger.fences = regions
    merger.absorb(voxels, max(plan.least_voxels, 1))
    kept = np.empty(len(merger.graph), np.int32)
    kept[merger.numbers] = regions
    return merger.graph, merger.numbers, kept
