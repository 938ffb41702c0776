"""One region's claim on each pixel of a tile, as a log-likelihood.

It rests on how well the region's velocity there predicts the pixel from the frame before or after, on how common the
pixel's colour and grain are in the region there, and on whether the region has the pixel now and had it in the
last frame.
"""

from typing import NamedTuple

import numpy as np

from napari_spacetime.core.jit import subroutine
from napari_spacetime.core.lanes import LANES, equal, greater, lesser, load, store, total
from napari_spacetime.grouping.fields.borders.tiles import AREA, FREE, SIDE

BINS = 32
LABEL, BEHIND, AHEAD, SPARE, CLAIM, BEST, WINNER, _NEAR, _HELD, _TABLE = FREE


class Weights(NamedTuple):
    """The fitted weights of the parts of a claim."""

    motion: float
    brightness: float
    tint: float
    """Each of the two colour differences, and the grain."""
    present: float
    past: float
    lasting: float
    """The share of edges that comes from the mean over time."""


@subroutine
def claim_by_place_and_motion(work: np.ndarray, label: float, noise: float, w: Weights) -> None:
    """Start the claim, from the mismatches behind and ahead, and the last frame's labels in SPARE."""
    for i in range(0, AREA, LANES):
        store(work, _NEAR + i, equal(load(work, LABEL + i), label))
    for i in range(0, AREA, LANES):
        around = load(work, _NEAR + i)
        for step in (1, 3, SIDE, 3 * SIDE):
            around = around + load(work, _NEAR + i - step) + load(work, _NEAR + i + step)
        store(work, _HELD + i, load(work, _NEAR + i) * (2 + equal(around, 9)))  # the rim is the least sure
        had = equal(load(work, SPARE + i), label)
        store(work, CLAIM + i, w.present * load(work, _NEAR + i) + w.past * had - 2 * equal(around, 0))
        # What one neighbouring frame hides, the other shows.
        ahead, behind = load(work, AHEAD + i), load(work, BEHIND + i)
        low, high = lesser(ahead, behind), greater(ahead, behind)
        store(work, AHEAD + i, low + 0.35 * (lesser(high, 3 * (low + noise)) - low))
    usual = 1e9
    for _ in range(2):  # the second time without outliers
        held = error = 0.0
        for i in range(0, AREA, LANES):
            held += total(load(work, _HELD + i))
            error += total(load(work, _HELD + i) * lesser(load(work, AHEAD + i), 2 * usual))
        usual = error / held + 0.35 * noise
    for i in range(0, AREA, LANES):
        ratio = load(work, AHEAD + i) * (1 / usual)  # a Laplace likelihood, with a heavier tail
        store(work, CLAIM + i, load(work, CLAIM + i) - w.motion * (np.log(usual) + ratio / (1 + 0.15 * ratio)))


@subroutine
def claim_by_colour(work: np.ndarray, weight: float) -> None:
    """Add the log-likelihood of the colour bins in SPARE, under the histogram of the region's own pixels."""
    counts, scores, held = _TABLE + 1, _TABLE + 2 * BINS, 0.0
    for k in range(-1, BINS + 1):
        work[counts + k] = 0
    for i in range(0, AREA, 3):
        work[np.uint64(counts + work[SPARE + i])] += work[_HELD + i]
        held += work[_HELD + i]
    for k in range(BINS):
        count = 0.25 * (work[counts + k - 1] + work[counts + k + 1]) + 0.5 * work[counts + k]
        work[scores + k] = weight * np.log(np.float32((count + 0.1) / (held + 0.1 * BINS) + 0.004))
    for i in range(AREA):
        work[CLAIM + i] += work[np.uint32(scores + np.int32(work[SPARE + i]))]
