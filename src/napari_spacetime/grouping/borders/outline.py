"""The last pass over a window of frames: the piece of every pixel."""

import numpy as np
from numba import float32

from napari_spacetime.core.clip import read_frames
from napari_spacetime.core.jit import kernel
from napari_spacetime.core.lazy import Volume, fetch
from napari_spacetime.core.planes import blur
from napari_spacetime.core.pyramid import pool
from napari_spacetime.grouping.borders.refine import Refiner
from napari_spacetime.grouping.plan import Plan
from napari_spacetime.grouping.survey import Notes, resample
from napari_spacetime.grouping.table.frequency import LEAST_SWING, lag_count, variograms
from napari_spacetime.grouping.table.measures import RESTLESS, measure_motion
from napari_spacetime.signals.motion.patches import STRIDE

_ENOUGH_PROBES = 8192
_TONE = float32(60)
"""The squared pixels of distance that a standard deviation of brightness is worth."""


@kernel
def _adopt(
    labels: np.ndarray, grey: np.ndarray, pieces: np.ndarray, regions: np.ndarray, tones: np.ndarray, out: np.ndarray
) -> None:
    """Give each pixel the piece of a near cell of like brightness, among those of the region in `labels`."""
    height, width = pieces.shape
    for y in range(len(out)):
        for x in range(out.shape[1]):
            top, left = max(y - 2, 0) // STRIDE, max(x - 2, 0) // STRIDE
            bottom, right = min((y + 2) // STRIDE, height - 1), min((x + 2) // STRIDE, width - 1)
            piece = pieces[top, left]
            alike = (piece == pieces[top, right]) & (piece == pieces[bottom, left]) & (piece == pieces[bottom, right])
            best, reach = float32(0 if alike and regions[top, left] == labels[y, x] else np.inf), 0
            while best == np.inf and reach < height + width:
                for i in range(max(top - reach, 0), min(bottom + reach + 1, height)):
                    for j in range(max(left - reach, 0), min(right + reach + 1, width)):
                        if regions[i, j] == labels[y, x]:
                            dy, dx = float32(STRIDE * i + 1.5 - y), float32(STRIDE * j + 1.5 - x)
                            tone = tones[i, j] - grey[y, x]
                            distance = dy * dy + dx * dx + _TONE * tone * tone
                            if distance < best:
                                best, piece = distance, pieces[i, j]
                reach += 1
            out[y, x] = piece


def frames_needed(plan: Plan, window: tuple[int, int]) -> tuple[int, int]:
    """The frames that `outline` reads."""
    start, stop = plan.frames((window[0] - 1, window[1]))
    return max(start - 1, 0), min(stop + 1, plan.shape[0])


def _refined(
    plan: Plan, frames: np.ndarray, start: int, pieces: np.ndarray, regions: np.ndarray, flow: np.ndarray
) -> np.ndarray:
    """The pieces of the pixels from frame `start` on, from those of the cells. `flow` begins as `frames` do.

    The cells' `regions` may begin a time step earlier. Its frames are refined too, for the first one to follow on from.
    """
    grey = plan.grey(frames)
    whole = blur(grey)
    halved = pool(whole, 2)
    refiner = Refiner(halved, whole, (plan.noise / 2) ** 0.5)
    out = np.empty((len(flow) - start, *plan.shape[1:]), np.int32)
    lead = len(regions) - len(pieces)
    for t in range(start - lead * plan.cell[0], len(flow)):
        step, grain = (t - start) // plan.cell[0], pool(np.square(grey[t] - whole[t]), 2)
        labels = refiner.refine(
            t, regions[lead + step], plan.chroma(frames[t : t + 1])[0], grain, flow[[max(t - 1, 0), t]]
        )
        if step >= 0:
            _adopt(labels, whole[t], pieces[step], regions[lead + step], pool(halved[t], 2), out[t - start])
    return out


def outline(
    plan: Plan,
    source: Volume,
    window: tuple[int, int],
    notes: Notes,
    earlier: np.ndarray,
    regions: np.ndarray,
    offset: int,
    out: Volume,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Write the pieces of the window's pixels to `out`, from `offset`. Returns the last three `Measures`.

    `source` holds `frames_needed`. `earlier` and `regions` give each piece's region, for the last window and this.
    """
    (start, stop), lags = plan.frames(window), lag_count(plan.shape[0])
    first, lattice = frames_needed(plan, window)[0], fetch(notes.lattice, slice(*window))
    flow = fetch(notes.flow, slice(first, stop)).astype(np.float32)
    if plan.auto:
        before = earlier.take(fetch(notes.lattice, slice(max(window[0] - 1, 0), window[0])))
        coarse = np.concatenate([before, regions.take(lattice)])
        pieces = _refined(plan, read_frames(source), start - first, lattice, coarse, flow)
    else:
        pieces = resample(lattice, plan.cell, (stop - start, *plan.shape[1:]), (1, 1, 1))
    flow = flow[start - first :]
    motions = measure_motion(resample(pieces, (1, 1, 1), flow.shape[:3], (1, STRIDE, STRIDE)), regions, flow)
    rows, columns = plan.probes
    thin = np.s_[:: 1 + (notes.probes.shape[1] * notes.probes.shape[2] > _ENOUGH_PROBES)]
    probes = fetch(notes.probes, (slice(max(start - lags, 0), stop + lags), thin, thin))
    probed = pieces[:, rows[thin], columns[thin]]
    changes = variograms(probes, min(start, lags), probed, len(regions), lags)
    restless = np.broadcast_to(probes.var(0, np.float32) > LEAST_SWING / 4 + 2 * plan.noise, probed.shape)
    motions[:, RESTLESS] = np.bincount(probed[restless], minlength=len(regions))
    areas = np.array([np.bincount(frame.ravel(), minlength=len(regions)) for frame in pieces])
    frame, piece = areas.nonzero()
    out[start:stop] = pieces + np.int32(offset)
    return motions, changes, np.stack([piece + offset, frame + start, areas[frame, piece]], 1).astype(np.int32)
