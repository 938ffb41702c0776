"""The first pass over a window of frames that has fields: their pieces, and what is measured of each."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage as ndi

from napari_spacetime.core.blocks import release_memory
from napari_spacetime.core.lazy import Volume, fetch
from napari_spacetime.core.planes import blur, dilate
from napari_spacetime.core.pyramid import pool, pool_frames
from napari_spacetime.grouping.fields.features.describe import describe
from napari_spacetime.grouping.fields.features.motion import cell_motion
from napari_spacetime.grouping.fields.filtering import filter_window
from napari_spacetime.grouping.fields.merging.pieces import WindowPieces, field_pieces
from napari_spacetime.grouping.pixels.periods import Periods
from napari_spacetime.grouping.plan import CELL, SQUARE, GroupingPlan
from napari_spacetime.grouping.sorting import BEATING, DEAD, THING
from napari_spacetime.grouping.table.measures import COLUMNS, cell_sums, cell_values


@dataclass(frozen=True)
class Lattices:
    """What this pass writes down for the last one. Each window fills its own part."""

    pieces: Volume
    """(t, y, x) int32: each square's piece, numbered from 1 within its window. The ground is 0."""
    flow: Volume
    """(frames, y, x, 3) float32: each cell's velocity from each frame to the next, and how well it fits."""


@dataclass(frozen=True, eq=False)
class Survey:
    """What a window hands on."""

    fields: WindowPieces
    sums: np.ndarray
    """The measures of the window's ground and pieces."""

    @classmethod
    def empty(cls) -> "Survey":
        """That of a window with no field."""
        return cls(WindowPieces.empty(), np.zeros((1, COLUMNS), np.float32))


def _shares(mask: np.ndarray, frames: int) -> np.ndarray:
    """The share of each cell of so many `frames` that a (t, y, x) mask at half size covers."""
    return pool_frames(pool(mask.astype(np.float32), SQUARE // 2), frames)


def _behind_things(covered: np.ndarray) -> np.ndarray:
    """The flat index of the uncovered cell nearest to each: fields are grouped as if the things were gone."""
    index = np.arange(covered.size).reshape(covered.shape)
    for step, hidden in zip(index, covered, strict=True):
        if hidden.any() and not hidden.all():
            step[:] = step[*ndi.distance_transform_edt(hidden, return_distances=False, return_indices=True)]
    return index


def survey(
    plan: GroupingPlan, periods: Periods, beating_places: np.ndarray, source: Volume, sorts: Volume,
    steps: tuple[int, int], lattices: Lattices,
) -> Survey:  # fmt: skip
    """Survey the time `steps` of the lattice. `source` holds `filtering.frames_needed`."""
    start, stop = frames = plan.frames(steps)
    filtered = filter_window(plan, source, frames)
    release_memory(plan.window_bytes)
    motion, length = cell_motion(plan, filtered), filtered.cell[0]
    filling = (0, 0), *((0, whole - side) for whole, side in zip(plan.frame, plan.shape[1:], strict=True))
    sample = np.pad(fetch(sorts, slice(start, stop)), filling, "edge")[:, ::2, 1::2]
    things, dead, beating = (_shares(sample == sort, length) for sort in (THING, DEAD, BEATING))
    beating = np.maximum(beating, beating_places * (1 - things - dead))
    # A square beside a thing measures some of the thing's motion.
    behind = _behind_things(dilate(things) > 0)
    by_frame = 2 * _shares(sample == DEAD, 1) < 1 - _shares(sample == THING, 1)  # an edge may cross a square in a step
    alive = (pool_frames(by_frame.astype(np.float32), length) > 0).take(behind)
    if not alive.any():
        return Survey.empty()
    frequency = periods.on_squares(periods.frequencies[periods.segment((start + stop) // 2)], plan.squares)
    beats = blur(beating.mean(0), 2) > 0.5 * blur((1 - dead - things).mean(0), 2)
    cells = describe(filtered.energies, motion, filtered.colours, beats.astype(np.float32), frequency).taken(behind)
    fields, pieces = field_pieces(plan, cells.relative_to_view() if plan.backdrop else cells, alive)
    lattices.pieces[slice(*steps)] = (pieces + 1).repeat(length // CELL[0], 0)[: steps[1] - steps[0]]
    vy, vx, residual, gradient = np.moveaxis(filtered.flows[1], -1, 0)
    lattices.flow[start:stop] = np.stack([vy, vx, (gradient / (residual + 0.02 * gradient + plan.noise / 2)) ** 2], -1)
    values = cell_values(plan, filtered, motion, beating, frequency)
    return Survey(fields, cell_sums(pieces + 1, 1 + len(fields.graph), values, filtered))
