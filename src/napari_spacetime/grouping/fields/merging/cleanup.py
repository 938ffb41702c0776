"""Removing regions of the fields that are artefacts of the lattice, or too small."""

import math
from typing import NamedTuple

import numpy as np

from napari_spacetime.core.lanes import LANES
from napari_spacetime.grouping.fields.features.cells import INCOHERENCE
from napari_spacetime.grouping.fields.merging.graph import SPACE, Graph, add_rows, components
from napari_spacetime.grouping.fields.merging.merger import Merger
from napari_spacetime.grouping.fitted import CONSTANTS
from napari_spacetime.grouping.plan import CELL, GroupingPlan
from napari_spacetime.grouping.table import measures as column

_LEAST_ISLAND = 3
"""How many times the size of the smallest region a field must have to stand alone: cells blur smaller ones."""


class Cleanup(NamedTuple):
    """The fitted constants of this stage."""

    thin: float
    """A region is thin with fewer cells than this for each face of its border..."""
    longest: float
    """...and lies between others if none has this share of that border."""
    kept: float
    """The share of its voxels that a region has to keep when borders are refined."""
    same_velocity: float
    """The difference in velocity, as a share of the speed, within which two steady motions are one..."""
    velocity_noise: float
    """...and what it grows by with their `CellMotion.unexplained`."""


def islands(plan: GroupingPlan, graph: Graph, starts: np.ndarray) -> np.ndarray:
    """Which pieces belong to specks of life too small to be a field. `starts` are those of the windows."""
    island = components(len(graph), graph.pairs)
    window = np.searchsorted(starts, np.arange(len(graph)), "right") - 1
    spanned = np.unique(np.c_[island, window], axis=0)
    frames = np.bincount(spanned[:, 0], np.diff([plan.frames(steps) for steps in plan.windows])[spanned[:, 1], 0])
    least = _LEAST_ISLAND * np.maximum(plan.least_area * frames, plan.least_voxels)
    return (np.bincount(island, graph.sizes) * math.prod(CELL) < least)[island]


def absorb_halos(merger: Merger) -> None:
    """Remove thin regions between two more coherent ones: a patch at a border sees both sides."""
    graph, fitted = merger.graph, Cleanup(**CONSTANTS["cleanup"])
    ends, faces = graph.pairs.ravel(), graph.borders[:, SPACE].repeat(2)
    border, longest = np.bincount(ends, faces, len(graph)), np.zeros(len(graph))
    np.maximum.at(longest, ends, faces)
    mixed = graph.sums[:, LANES + INCOHERENCE] / graph.sums[:, INCOHERENCE]
    around = np.bincount(ends, faces * mixed[graph.pairs[:, ::-1].ravel()], len(graph))
    between = (longest < fitted.longest * border) & ((mixed - 1) * border > around)
    merger.absorb(merger.first.sizes, (between * fitted.thin * border)[merger.numbers])


def absorb_leftovers(plan: GroupingPlan, merger: Merger, voxels: np.ndarray, lives: np.ndarray) -> None:
    """Remove the regions that are small, or that lost most of their pixels to neighbours that explain them better.

    `voxels` is given for each piece, and `lives`, the number of frames that have it, for each region.
    """
    need = np.maximum(max(plan.least_voxels, 1), plan.least_area * lives)
    voxels_in_square = math.prod(plan.shape) / math.prod(plan.lattice)
    need = np.maximum(
        _LEAST_ISLAND * need, Cleanup(**CONSTANTS["cleanup"]).kept * voxels_in_square * merger.graph.sizes
    )
    merger.absorb(voxels, need[merger.numbers])


def reunited(merger: Merger, sums: np.ndarray) -> np.ndarray:
    """The region of each piece, once neighbours that turn out to share one steady velocity are joined.

    An edge that stays while a texture passes, or a busy outline, makes cells look unlike their neighbours.
    Refined borders give a cleaner velocity than those cells did. `sums` are the pieces' measures.
    """
    mean, fitted = column.means(add_rows(sums, merger.numbers, len(merger.graph))), Cleanup(**CONSTANTS["cleanup"])
    velocity, unexplained = [1j, 1] @ mean[column.LOG_VELOCITY], mean[column.UNEXPLAINED]
    steady = (mean[column.STRUCTURE] > 0.9) & (unexplained < 0.15)
    steady &= np.abs(velocity) > np.maximum(0.9 * mean[column.LOG_SPEED], 0.5)
    pairs = merger.graph.pairs[steady[merger.graph.pairs].all(1)]
    first, second = velocity[pairs].T
    # On this scale a difference is a share of the speed, and it is compared with an angle in radians.
    gap = np.maximum(np.abs(np.abs(first) - np.abs(second)), np.abs(np.angle(first / second)))
    same = gap < fitted.same_velocity + fitted.velocity_noise * unexplained[pairs].max(1).clip(max=0.1)
    return components(len(merger.graph), pairs[same])[merger.numbers]


def without_small_pieces(
    plan: GroupingPlan, merger: Merger, regions: np.ndarray, voxels: np.ndarray
) -> tuple[Graph, np.ndarray, np.ndarray]:
    """The graph once small pieces have joined others of their region; each piece's number in it; and their regions."""
    merger = Merger(merger.first, merger.criterion)
    merger.fences = regions
    merger.absorb(voxels, max(plan.least_voxels, 1))
    kept = np.empty(len(merger.graph), np.int32)
    kept[merger.numbers] = regions
    return merger.graph, merger.numbers, kept
