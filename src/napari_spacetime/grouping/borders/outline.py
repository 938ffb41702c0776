"""The last pass over a window of frames: the piece of every pixel."""

from dataclasses import dataclass

import numpy as np
from numba import float32

from napari_spacetime.core.clip import read_frames
from napari_spacetime.core.jit import kernel
from napari_spacetime.core.lazy import Volume, fetch
from napari_spacetime.core.planes import blur
from napari_spacetime.core.pyramid import pool, resample
from napari_spacetime.grouping.borders.refine import Refiner
from napari_spacetime.grouping.plan import Plan
from napari_spacetime.grouping.survey import Lattices
from napari_spacetime.grouping.table.measures import motion_sums
from napari_spacetime.signals.motion.patches import STRIDE

FIRST_TRACKLET = 2
"""In the marks of a frame, 0 is dead, 1 is alive, and tracklets count from here."""
_TONE = float32(60)
"""The squared pixels of distance that a standard deviation of brightness is worth."""
_DISAGREEMENT = float32(1e6)


@dataclass(frozen=True, eq=False)
class Numbering:
    """What has become of the pieces of one window. Each array has an entry for each of them."""

    regions: np.ndarray
    alive: np.ndarray
    pieces: np.ndarray
    """Their numbers in the whole clip."""


@kernel
def _adopt(
    marks: np.ndarray, wanted: np.ndarray, grey: np.ndarray, pieces: np.ndarray, regions: np.ndarray,
    alive: np.ndarray, tones: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    """Give each pixel the piece of a near cell of like brightness.

    The cell is as alive as the pixel's `marks` say, if one of the nearest is. Among those, it lies in the region that
    is `wanted`, if one does. `pieces`, `regions`, `alive` and `tones` are given by cell, and the rest by pixel.
    `wanted` may have no rows, and then `grey` and `tones` are not read.
    """
    height, width = pieces.shape
    for y in range(len(out)):
        top, bottom = max(y - 2, 0) // STRIDE, min((y + 2) // STRIDE, height - 1)
        for x in range(out.shape[1]):
            if x == 0 or x % STRIDE == 2:  # the four nearest cells change only here
                left, right = max(x - 2, 0) // STRIDE, min((x + 2) // STRIDE, width - 1)
                first, home, lives = pieces[top, left], regions[top, left], alive[top, left]
                alike = (
                    (first == pieces[top, right]) & (first == pieces[bottom, left]) & (first == pieces[bottom, right])
                )
            piece, live, region = first, marks[y, x] > 0, wanted[y, x] if len(wanted) else home
            if not alike or home != region or (lives != live and marks[y, x] < FIRST_TRACKLET):
                best, reach = float32(np.inf), 0
                while best >= _DISAGREEMENT and reach < 2:
                    for i in range(max(top - reach, 0), min(bottom + reach + 1, height)):
                        for j in range(max(left - reach, 0), min(right + reach + 1, width)):
                            dy, dx = float32(STRIDE * i + 1.5 - y), float32(STRIDE * j + 1.5 - x)
                            distance = dy * dy + dx * dx + 4 * _DISAGREEMENT * (alive[i, j] != live)
                            if len(wanted):
                                tone = tones[i, j] - grey[y, x]
                                distance += min(_TONE * tone * tone, 1e3) + _DISAGREEMENT * (regions[i, j] != region)
                            if distance < best:
                                best, piece = distance, pieces[i, j]
                    reach += 1
            out[y, x] = piece


@kernel
def _number(
    marks: np.ndarray, own: np.ndarray, numbers: np.ndarray, tracklets: np.ndarray, sums: np.ndarray, out: np.ndarray
) -> None:
    """Fill `out` with the pieces' `numbers` in the whole clip, or those of the `tracklets` that are not negative.

    Pixels of things are set to `len(numbers)` in `own`, the pieces within the window. Each other pixel adds 1, its y
    and its x to its piece's row of `sums`.
    """
    for y in range(len(out)):
        start = 0
        for x in range(out.shape[1]):
            thing = tracklets[marks[y, x] - FIRST_TRACKLET] if marks[y, x] >= FIRST_TRACKLET else -1
            out[y, x] = numbers[own[y, x]] if thing < 0 else thing
            own[y, x] = own[y, x] if thing < 0 else len(numbers)
        for x in range(1, out.shape[1] + 1):
            if x == out.shape[1] or own[y, x] != own[y, start]:
                row, run = own[y, start], x - start
                sums[row, 0] += run
                sums[row, 1] += run * y
                sums[row, 2] += run * (start + x - 1) / 2
                start = x


def frames_needed(plan: Plan, steps: tuple[int, int]) -> tuple[int, int]:
    """The frames that `outline` reads."""
    start, stop = plan.frames((steps[0] - 1, steps[1]))
    return max(start - 1, 0), min(stop + 1, plan.shape[0])


def _refined(
    plan: Plan, source: Volume, steps: tuple[int, int], regions: np.ndarray, flow: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The regions of the pixels in the middle frame of each time step, from those of the cells; and those frames.

    The cells' `regions` may begin a time step earlier. It is refined too, for the first one to follow on from.
    `source` and `flow` begin at `frames_needed`.
    """
    frames, first = read_frames(source), frames_needed(plan, steps)[0]
    grey = plan.grey(frames, first)
    whole, own = blur(grey), steps[1] - steps[0]
    refiner = Refiner(pool(whole, 2), whole, (plan.noise / 2) ** 0.5)
    middles = (np.arange(steps[1] - len(regions), steps[1]) * plan.cell[0] + 1).clip(max=plan.shape[0] - 1) - first
    labels = []
    for t, cells, chroma in zip(middles.tolist(), regions, plan.chroma(frames[middles]), strict=True):
        labels.append(refiner.refine(t, cells, chroma, pool(np.square(grey[t] - whole[t]), 2), flow[[t - 1, t]]))
    return np.array(labels[-own:]), whole[middles[-own:]]


def _pixel_pieces(
    plan: Plan, source: Volume, steps: tuple[int, int], lattices: Lattices, marks: np.ndarray, earlier: Numbering,
    numbering: Numbering,
) -> np.ndarray:  # fmt: skip
    lattice = fetch(lattices.pieces, slice(*steps))
    if not plan.auto:
        return resample(lattice, plan.cell, marks.shape, (1, 1, 1)).copy()
    regions, alive = numbering.regions.take(lattice), numbering.alive.take(lattice)
    wanted, grey = np.empty((len(marks), 0, 0), np.int32), np.empty((len(marks), 0, 0), np.float32)
    # The network has drawn the border between the living and the dead. Only borders among either need refining.
    if any(np.ptp(regions[side]) for side in (alive, ~alive) if side.any()):
        before = earlier.regions.take(fetch(lattices.pieces, slice(max(steps[0] - 1, 0), steps[0])))
        flow = fetch(lattices.flow, slice(frames_needed(plan, steps)[0], plan.frames(steps)[1]))
        wanted, grey = _refined(plan, source, steps, np.concatenate([before, regions]), flow)
    out = np.empty(marks.shape, np.int32)
    for t, frame in enumerate(out):
        step = t // plan.cell[0]
        tones = np.ascontiguousarray(grey[step, 1::STRIDE, 1::STRIDE])
        _adopt(marks[t], wanted[step], grey[step], lattice[step], regions[step], alive[step], tones, frame)
    return out


def outline(
    plan: Plan, source: Volume, steps: tuple[int, int], lattices: Lattices, marks: Volume, earlier: Numbering,
    numbering: Numbering, tracklets: np.ndarray, out: Volume,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:  # fmt: skip
    """Write the pieces of a window's pixels to `out`.

    `source` holds `frames_needed`, and `tracklets` has the piece of each tracklet, or -1. Returns, for the window's
    own pieces, their `motion_sums`, the sums of 1, y and x over their voxels, and rows of (piece, frame, pixels).
    """
    start, stop = plan.frames(steps)
    marked = fetch(marks, slice(start, stop))
    own = _pixel_pieces(plan, source, steps, lattices, marked, earlier, numbering)
    sums, pieces = np.zeros((len(own), len(numbering.pieces) + 1, 3)), np.empty(own.shape, np.int32)
    for t in range(len(own)):
        _number(marked[t], own[t], numbering.pieces, tracklets, sums[t], pieces[t])
    out[start:stop] = pieces
    flow = fetch(lattices.flow, slice(start, stop))
    cells = resample(own, (1, 1, 1), flow.shape[:3], (1, STRIDE, STRIDE))
    frame, piece = sums[:, :-1, 0].nonzero()
    presence = np.stack([numbering.pieces[piece], frame + start, sums[frame, piece, 0]], 1).astype(np.int32)
    return motion_sums(plan, start, cells, numbering.regions, flow), sums[:, :-1].sum(0), presence
