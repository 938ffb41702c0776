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
from napari_spacetime.grouping.borders.refine import Refiner
from napari_spacetime.grouping.plan import GroupingPlan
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
    """Give each pixel its `_nearest_piece`, by its `marks` and the region that is `wanted` there, if that has rows.

    It is the piece of the pixel's own cell if the two agree and the four nearest cells are `alike`, which is given
    for the corners of cells. `found` keeps the other answers for the next frame, as twice the piece plus its life.
    """
    for y in range(len(out)):
        for x in range(out.shape[1]):
            i, j = uint64(y // STRIDE), uint64(x // STRIDE)
            live, region = marks[y, x] > 0, wanted[y, x] if len(wanted) else regions[i, j]
            plain = alike[uint64((y + 2) // STRIDE), uint64((x + 2) // STRIDE)] and live == alive[i, j]
            # A tracklet may have been dropped, so the region behind it counts too.
            if region == regions[i, j] and (plain or marks[y, x] >= FIRST_TRACKLET):
                out[y, x] = pieces[i, j]
                continue
            if found[y, x] < 0 or found[y, x] & 1 != live:
                found[y, x] = 2 * _nearest_piece(y, x, live, region, grey, pieces, regions, alive, tones) + live
            out[y, x] = found[y, x] >> 1


@kernel
def _number(marks: np.ndarray, own: np.ndarray, numbers: np.ndarray, tracklets: np.ndarray, sums: np.ndarray) -> None:
    """Replace `marks` by the pieces' `numbers` in the whole clip, or those of the `tracklets` that are not negative.

    Pixels of things are set to `len(numbers)` in `own`, the pieces within the window. Each other pixel adds 1, its y
    and its x to its piece's row of `sums`.
    """
    width = np.uint64(marks.shape[1])
    for y in range(len(marks)):
        start = stop = np.uint64(0)
        while start < width:
            mark, piece = marks[y, start], own[y, start]
            while stop < width and marks[y, stop] == mark and own[y, stop] == piece:
                stop += np.uint64(1)
            thing = tracklets[mark - FIRST_TRACKLET] if mark >= FIRST_TRACKLET else -1
            number, piece, run = (
                numbers[piece] if thing < 0 else thing,
                piece if thing < 0 else len(numbers),
                stop - start,
            )
            for x in range(start, stop):
                marks[y, x], own[y, x] = number, piece
            sums[piece, 0] += run
            sums[piece, 1] += float(run) * y
            sums[piece, 2] += run * (float(start + stop) - 1) / 2
            start = stop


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
    middles = (np.arange(steps[1] - len(regions), steps[1]) * plan.cell[0] + 1).clip(max=plan.shape[0] - 1) - first
    whole, chromas, grains = plan.grey(frames, first), plan.chroma(frames[middles]), {}
    del frames
    for t, frame in enumerate(whole):  # in place, which saves a large clip's memory
        smooth = blur(frame)
        if t in middles:
            grains[t] = pool(np.square(frame - smooth), 2)
        frame[:] = smooth
    refiner, labels = Refiner(pool(whole, 2), whole, (plan.noise / 2) ** 0.5), np.empty((own, *plan.frame), np.int32)
    for n, t in enumerate(middles.tolist()):
        labels[max(n + own - len(regions), 0)] = refiner.refine(t, regions[n], chromas[n], grains[t], flow[[t - 1, t]])
    return labels, whole[middles[-own:]]


def _pixel_pieces(
    plan: GroupingPlan, source: Volume, steps: tuple[int, int], lattices: Lattices, marks: np.ndarray,
    earlier: Numbering, numbering: Numbering,
) -> Iterator[np.ndarray]:  # fmt: skip
    """For each frame, the window's own number of each pixel's piece. The array is reused."""
    lattice = fetch(lattices.pieces, slice(*steps))
    if not plan.auto:
        yield from resample(lattice, plan.cell, marks.shape, (1, 1, 1)).copy()
        return
    regions, alive = numbering.regions.take(lattice), numbering.alive.take(lattice)
    wanted, grey = np.empty((len(marks), 0, 0), np.int32), np.empty((len(marks), 0, 0), np.float32)
    alike = np.ones(np.add(lattice.shape, (0, 1, 1)), bool)
    # The network has drawn the border between the living and the dead. Only borders among either need refining.
    if any(np.ptp(regions[side]) for side in (alive, ~alive) if side.any()):
        before = earlier.regions.take(fetch(lattices.pieces, slice(max(steps[0] - 1, 0), steps[0])))
        flow = fetch(lattices.flow, slice(frames_needed(plan, steps)[0], plan.frames(steps)[1]))
        wanted, grey = _refined(plan, source, steps, np.concatenate([before, regions]), flow)
        padded = np.pad(lattice, ((0, 0), (1, 1), (1, 1)), "edge")
        across = padded[..., 1:] == padded[..., :-1]
        alike = across[:, 1:] & across[:, :-1] & (padded[:, 1:, 1:] == padded[:, :-1, 1:])
    (found, out), tones = np.empty((2, *marks.shape[1:]), np.int32), np.ascontiguousarray(grey[:, 1::STRIDE, 1::STRIDE])
    for t, frame in enumerate(marks):
        n, within = divmod(t, plan.cell[0])
        if not within:
            found[:] = -1
        _adopt(frame, wanted[n], grey[n], lattice[n], regions[n], alive[n], alike[n], tones[n], found, out)
        yield out


def outline(
    plan: GroupingPlan, source: Volume, steps: tuple[int, int], lattices: Lattices, marks: Volume, earlier: Numbering,
    numbering: Numbering, tracklets: np.ndarray, out: Volume,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:  # fmt: skip
    """Write the pieces of a window's pixels to `out`, which is `marks` itself if that is in memory.

    `source` holds `frames_needed`, and `tracklets` has the piece of each tracklet, or -1. Returns, for the window's
    own pieces, their `motion_sums`, the sums of 1, y and x over their voxels, and rows of (piece, frame, pixels).
    """
    start, stop = plan.frames(steps)
    marked, flow = fetch(marks, slice(start, stop)), fetch(lattices.flow, slice(start, stop))
    sums, cells = np.zeros((len(marked), len(numbering.pieces) + 1, 3)), np.empty(flow.shape[:3], np.int32)
    for t, own in enumerate(_pixel_pieces(plan, source, steps, lattices, marked, earlier, numbering)):
        _number(marked[t], own, numbering.pieces, tracklets, sums[t])
        cells[t] = resample(own, (1, 1), cells.shape[1:], (STRIDE, STRIDE))
    out[start:stop] = marked
    frame, piece = sums[:, :-1, 0].nonzero()
    presence = np.stack([numbering.pieces[piece], frame + start, sums[frame, piece, 0]], 1).astype(np.int32)
    return motion_sums(plan, start, cells, numbering.regions, flow), sums[:, :-1].sum(0), presence
