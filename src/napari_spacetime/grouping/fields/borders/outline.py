"""The last pass over a window of frames: the piece of every pixel."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numba import float32, uint64

from napari_spacetime.core.clip import read_frames
from napari_spacetime.core.jit import kernel, subroutine
from napari_spacetime.core.lazy import Volume, fetch
from napari_spacetime.core.planes import blur
from napari_spacetime.core.pyramid import pool, resample
from napari_spacetime.grouping.fields.borders.refine import Refiner
from napari_spacetime.grouping.fields.survey import Lattices
from napari_spacetime.grouping.plan import CELL, GroupingPlan
from napari_spacetime.grouping.sorting import DEAD, THING
from napari_spacetime.grouping.table.measures import motion_sums
from napari_spacetime.signals.motion.patches import STRIDE

_TONE = float32(60)
"""The squared pixels of distance that a standard deviation of brightness is worth."""
_DISAGREEMENT = float32(1e6)


@dataclass(frozen=True, eq=False)
class Numbering:
    """What has become of the pieces of one window. Each array has an entry for each of them."""

    regions: np.ndarray
    pieces: np.ndarray
    """Their numbers in the whole clip. Like the regions, they count from 1, and 0 is the ground."""


@subroutine
def _nearest_piece(
    y: int, x: int, live: bool, region: int, grey: np.ndarray, pieces: np.ndarray, regions: np.ndarray,
    alive: np.ndarray, tones: np.ndarray,
) -> int:  # fmt: skip
    """The piece of a cell near a pixel, and of like brightness.

    The cell is as alive as the pixel, if one of the nearest is. Among those, it lies in the pixel's `region`, if one
    does. `grey` is given by pixel and the others by cell. If `grey` has no rows, only life and distance count.
    """
    top, bottom, left, right = (y - 2) // STRIDE, (y + 2) // STRIDE, (x - 2) // STRIDE, (x + 2) // STRIDE
    best, piece, reach = float32(np.inf), 0, 0
    while best >= _DISAGREEMENT and reach < 2:
        for i in range(max(top - reach, 0), min(bottom + reach + 1, pieces.shape[0])):
            for j in range(max(left - reach, 0), min(right + reach + 1, pieces.shape[1])):
                dy, dx = float32(STRIDE * i + 1.5 - y), float32(STRIDE * j + 1.5 - x)
                distance = dy * dy + dx * dx + float32(4) * _DISAGREEMENT * float32(alive[i, j] != live)
                if len(grey):
                    tone = tones[i, j] - grey[y, x]
                    distance += min(_TONE * tone * tone, float32(1e3)) + _DISAGREEMENT * float32(
                        regions[i, j] != region
                    )
                if distance < best:
                    best, piece = distance, pieces[i, j]
        reach += 1
    return piece


@kernel
def _adopt(
    marks: np.ndarray, wanted: np.ndarray, grey: np.ndarray, pieces: np.ndarray, regions: np.ndarray,
    alive: np.ndarray, alike: np.ndarray, tones: np.ndarray, found: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    """Give each pixel its `_nearest_piece`, by its sort in `marks` and the `wanted` region, if that has rows.

    It is the piece of the pixel's own cell if the two agree and the four nearest cells are `alike`, which is given
    for the corners of cells. `found` keeps the other answers for the next frame, as twice the piece plus its life.
    """
    for y in range(len(out)):
        for x in range(out.shape[1]):
            i, j = uint64(y // STRIDE), uint64(x // STRIDE)
            live, region = marks[y, x] != DEAD, wanted[y, x] if len(wanted) else regions[i, j]
            plain = alike[uint64((y + 2) // STRIDE), uint64((x + 2) // STRIDE)] and live == alive[i, j]
            # A thing may have been dropped, so the region behind it counts too.
            if region == regions[i, j] and (plain or marks[y, x] == THING):
                out[y, x] = pieces[i, j]
                continue
            if found[y, x] < 0 or found[y, x] & 1 != live:
                found[y, x] = 2 * _nearest_piece(y, x, live, region, grey, pieces, regions, alive, tones) + live
            out[y, x] = found[y, x] >> 1


def frames_needed(plan: GroupingPlan, steps: tuple[int, int]) -> tuple[int, int]:
    """The frames that `outline` reads."""
    start, stop = plan.frames((steps[0] - 1, steps[1]))
    return max(start - 1, 0), min(stop + 1, plan.shape[0])


def _refined(
    plan: GroupingPlan, source: Volume, steps: tuple[int, int], regions: np.ndarray, flow: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The regions of the pixels in the middle frame of each time step, from those of the cells; and those frames.

    The cells' `regions` may begin a time step earlier. It is refined too, for the first one to follow on from.
    `source` and `flow` begin at `frames_needed`.
    """
    frames, first, own = read_frames(source), frames_needed(plan, steps)[0], steps[1] - steps[0]
    middles = (np.arange(steps[1] - len(regions), steps[1]) * CELL[0] + 1).clip(max=plan.shape[0] - 1) - first
    whole, chromas, grains = plan.grey(frames, first), plan.chroma(frames[middles]), {}
    del frames
    for t, frame in enumerate(whole):  # in place, which saves a large clip's memory
        smooth = blur(frame)
        if t in middles:
            grains[t] = pool(np.square(frame - smooth), 2)
        frame[:] = smooth
    refiner = Refiner(pool(whole, 2), whole, (plan.noise / 2) ** 0.5, plan.backdrop)
    labels = np.empty((own, *plan.frame), np.int32)
    for n, t in enumerate(middles.tolist()):
        labels[max(n + own - len(regions), 0)] = refiner.refine(t, regions[n], chromas[n], grains[t], flow[[t - 1, t]])
    return labels, whole[middles[-own:]]


def _pixel_pieces(
    plan: GroupingPlan, source: Volume, steps: tuple[int, int], lattices: Lattices, marks: np.ndarray,
    earlier: Numbering, numbering: Numbering,
) -> Iterator[np.ndarray]:  # fmt: skip
    """For each frame, the window's own number of each pixel's piece. The array is reused."""
    lattice = fetch(lattices.pieces, slice(*steps))
    regions, alive = numbering.regions.take(lattice), (numbering.pieces > 0).take(lattice)
    wanted, grey = np.empty((len(marks), 0, 0), np.int32), np.empty((len(marks), 0, 0), np.float32)
    alike = np.ones(np.add(lattice.shape, (0, 1, 1)), bool)
    # The network has drawn the border between the living and the dead. Only borders among the living need refining.
    if alive.any() and np.ptp(regions[alive]):
        before = earlier.regions.take(fetch(lattices.pieces, slice(max(steps[0] - 1, 0), steps[0])))
        flow = fetch(lattices.flow, slice(frames_needed(plan, steps)[0], plan.frames(steps)[1]))
        wanted, grey = _refined(plan, source, steps, np.concatenate([before, regions]), flow)
        padded = np.pad(lattice, ((0, 0), (1, 1), (1, 1)), "edge")
        across = padded[..., 1:] == padded[..., :-1]
        alike = across[:, 1:] & across[:, :-1] & (padded[:, 1:, 1:] == padded[:, :-1, 1:])
    (found, out), tones = np.empty((2, *marks.shape[1:]), np.int32), np.ascontiguousarray(grey[:, 1::STRIDE, 1::STRIDE])
    for t, frame in enumerate(marks):
        n, within = divmod(t, CELL[0])
        if not within:
            found[:] = -1
        _adopt(frame, wanted[n], grey[n], lattice[n], regions[n], alive[n], alike[n], tones[n], found, out)
        yield out


def outline(
    plan: GroupingPlan, source: Volume, steps: tuple[int, int], lattices: Lattices, sorts: Volume, earlier: Numbering,
    numbering: Numbering, out: Volume,
) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
    """Write the pieces of a window's pixels to `out`. Those of a thing get the piece behind it.

    `source` holds `frames_needed`. Returns, for the window's own pieces, their `motion_sums` and their (t, pieces)
    pixels that no thing hides.
    """
    (start, stop), count = plan.frames(steps), len(numbering.pieces)
    marks, flow = fetch(sorts, slice(start, stop)), fetch(lattices.flow, slice(start, stop))
    pixels, squares = np.empty((len(marks), count), int), np.empty(flow.shape[:3], np.int32)
    for t, own in enumerate(_pixel_pieces(plan, source, steps, lattices, marks, earlier, numbering)):
        out[start + t] = numbering.pieces.take(own)
        np.putmask(own, marks[t] == THING, count)
        pixels[t] = np.bincount(own.ravel(), minlength=count)[:count]
        squares[t] = resample(own, (1, 1), squares.shape[1:], (STRIDE, STRIDE))
    return motion_sums(plan, start, squares, numbering.regions, flow), pixels
