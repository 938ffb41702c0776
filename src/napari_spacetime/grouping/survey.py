"""The main pass over a window of frames: what is alive, its things, the pieces of its fields, and their measures."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage as ndi

from napari_spacetime.core.blocks import release_memory
from napari_spacetime.core.clip import read_frames
from napari_spacetime.core.lazy import Volume, window
from napari_spacetime.core.planes import blur, dilate
from napari_spacetime.core.pyramid import pool, pool_frames, resample
from napari_spacetime.grouping import filtering
from napari_spacetime.grouping.features.describe import describe
from napari_spacetime.grouping.features.motion import CellMotion, cell_motion
from napari_spacetime.grouping.features.periods import Periods
from napari_spacetime.grouping.filtering import FilteredWindow
from napari_spacetime.grouping.footage import Footage
from napari_spacetime.grouping.merging.pieces import WindowPieces, field_pieces
from napari_spacetime.grouping.paper.pieces import paper_cells, paper_pieces
from napari_spacetime.grouping.plan import CELL, GroupingPlan
from napari_spacetime.grouping.table.measures import cell_sums, cell_values
from napari_spacetime.grouping.things.classes import (
    BEATING,
    DEAD,
    FIELD,
    THING,
    chance_alive,
    classify_pixels,
    doubtful_things,
    score_pixels,
)
from napari_spacetime.grouping.things.detection import Detections, detect
from napari_spacetime.grouping.things.flashes.steady import Flashes
from napari_spacetime.grouping.things.overrule import between_beats, beyond_doubt, raise_classes, seething

GROUNDS = 2
"""In each window, the first pieces are the static and the unstructured ground. Those of the fields follow."""
_SURELY_ALIVE = 0.85
"""About the chance that a thing needs in order to be kept."""
_LEAST_SEEN = 0.5
"""Where fewer time steps than this show clear ground nearby, it is taken to be of the window's usual kind."""


@dataclass(frozen=True)
class Lattices:
    """What this pass writes down for the last one. Each window fills its own part."""

    pieces: Volume
    """(t, y, x) int32: each cell's piece, numbered within its window."""
    flow: Volume
    """(frames, y, x, 3) float32: each cell's velocity from each frame to the next, and how well it fits."""


@dataclass(frozen=True, eq=False)
class Survey:
    """What a window hands on."""

    fields: WindowPieces
    sums: np.ndarray
    """The measures of the window's grounds and pieces."""
    alive: np.ndarray
    """(t, y, x) bool."""
    things: list[Detections]
    flashing_rows: list[np.ndarray]


def frames_needed(plan: GroupingPlan, steps: tuple[int, int]) -> tuple[int, int]:
    """The frames that `survey` reads."""
    return filtering.frames_needed(plan, plan.frames((steps[0] - plan.margin, steps[1] + plan.margin)))


def _shares(mask: np.ndarray, frames: int) -> np.ndarray:
    """The share of each cell of so many `frames` that a (t, y, x) mask at half size covers."""
    return pool_frames(pool(mask.astype(np.float32), CELL[1] // 2), frames)


def _behind_things(covered: np.ndarray) -> np.ndarray:
    """The flat index of the uncovered cell nearest to each: fields are grouped as if the things were gone."""
    index = np.arange(covered.size).reshape(covered.shape)
    for step, hidden in zip(index, covered, strict=True):
        if hidden.any() and not hidden.all():
            step[:] = step[*ndi.distance_transform_edt(hidden, return_distances=False, return_indices=True)]
    return index


def _auto_pieces(
    plan: GroupingPlan, filtered: FilteredWindow, motion: CellMotion, classes: np.ndarray, odds: np.ndarray,
    overruled: np.ndarray, beating: np.ndarray, frequency: np.ndarray,
) -> tuple[WindowPieces, np.ndarray]:  # fmt: skip
    """The fields of a window, and the piece of each of its cells. `classes` and `odds` are at half size.

    In the `overruled` cells, life is beyond doubt but the network is unsure of it.
    """
    length = filtered.cell[0]
    things, dead = _shares((classes >= THING) & ~doubtful_things(odds), length), _shares(classes == DEAD, length)
    things *= ~overruled  # a thing that is too unsure to be kept must leave a field there, not the ground
    # A cell beside a thing measures some of the thing's motion.
    behind = _behind_things(dilate(things) > 0)
    alive = (2 * dead < 1 - things).take(behind)
    clear = ~dilate(dead < 1, 2)  # life lends structure to the cells around it
    seen = blur(np.array([(clear * motion.structure).sum(0), clear.sum(0)]), 3)
    usual = seen[0].sum() > seen[1].sum() / 2
    grounds = (seen[0] + _LEAST_SEEN * usual < (seen[1] + _LEAST_SEEN) / 2).astype(np.int32)
    if not alive.any():
        return WindowPieces.empty(), np.broadcast_to(grounds, alive.shape)
    beating = blur(beating.mean(0), 2) > 0.5 * blur((1 - dead - things).mean(0), 2)
    cells = describe(filtered.energies, motion, filtered.colours, beating.astype(np.float32), frequency)
    fields, pieces = field_pieces(plan, cells.taken(behind), alive)
    return fields, np.where(alive, pieces + GROUNDS, grounds)


def survey(
    footage: Footage,
    periods: Periods,
    source: Volume,
    steps: tuple[int, int],
    lattices: Lattices,
    flashes: Flashes | None,
) -> Survey:
    """Survey the time `steps` of the lattice. `source` holds `frames_needed`."""
    plan, first = footage.plan, frames_needed(footage.plan, steps)[0]
    start, stop = frames = plan.frames(steps)
    filtered = filtering.filter_window(
        plan, window(source, *(t - first for t in filtering.frames_needed(plan, frames))), frames
    )
    release_memory(plan.window_bytes)
    odds, scored = score_pixels(footage, filtered)
    filtered = filtered.without_pictures()
    release_memory(plan.window_bytes)
    classes, length = classify_pixels(odds, scored, filtered.flows, plan.noise), filtered.cell[0]
    motion = cell_motion(plan, filtered)
    frequency = periods.around((start + stop) // 2, motion.vy.shape[1:], CELL[1])
    alive = pool_frames(chance_alive(odds[:, 1 :: CELL[1], 2 :: CELL[2]]), length)
    revived = beyond_doubt(footage, filtered, motion, frequency) | seething(filtered, motion, classes, alive)
    raise_classes(classes, revived, FIELD, length)
    raise_classes(classes, between_beats(footage, odds, start), BEATING)
    if flashes:
        flashes.clear(classes, start)
    sample = np.ascontiguousarray(classes[:, ::2, 1::2])
    overruled, alive = revived & (alive < _SURELY_ALIVE), np.maximum(alive, revived)
    beating = _shares(sample == BEATING, length)
    values = cell_values(footage, filtered, motion, alive, beating, frequency)
    shown, things = classes[:, : plan.shape[1], : plan.shape[2]], []
    if plan.auto:
        fields, pieces = _auto_pieces(plan, filtered, motion, sample, odds[:, ::2, 1::2], overruled, beating, frequency)
        things = [detect(frame, odds[t], filtered.flows[0, t], values[t // length]) for t, frame in enumerate(shown)]
        lattices.pieces[slice(*steps)] = pieces.repeat(length // CELL[0], 0)
    else:
        wide = plan.frames((steps[0] - plan.margin, steps[1] + plan.margin))
        cells = paper_cells(plan, plan.grey(read_frames(source), first), wide[0] - first, wide[1] - first)
        fields, pieces = paper_pieces(plan, cells, slice(*(step - wide[0] // plan.cell[0] for step in steps)))
        lattices.pieces[slice(*steps)] = pieces + GROUNDS
        pieces = resample(pieces + GROUNDS, plan.cell, motion.vy.shape, CELL)
    vy, vx, residual, gradient = np.moveaxis(filtered.flows[1], -1, 0)
    lattices.flow[start:stop] = np.stack([vy, vx, (gradient / (residual + 0.02 * gradient + plan.noise / 2)) ** 2], -1)
    sums = cell_sums(pieces, GROUNDS + len(fields.graph), values, filtered)
    return Survey(fields, sums, shown != DEAD, things, [flashes.rows(values, frames, length)] if flashes else [])
