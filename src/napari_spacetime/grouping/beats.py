"""Where the clip repeats itself.

The filters see nine frames, so a slow beat or a flashing lamp looks like a series of different things. Here each probe's
brightness over many frames says whether it is one thing, and with what period.
"""

from dataclasses import dataclass

import numpy as np

from napari_spacetime.grouping.frequency import LEAST_SWING, variograms
from napari_spacetime.grouping.pyramid import blur, dilate, erode
from napari_spacetime.grouping.tune import P

_SPAN = 2
LONGEST = 95
"""The longest period, in frames."""


@dataclass(frozen=True)
class Beats:
    """For the probes of one window."""

    strength: np.ndarray
    """(frames, y, x), from 0 to 1."""
    period: np.ndarray
    """(y, x) in frames."""


def reach(frames: int) -> int:
    """The longest period in a clip of `frames`."""
    return min(int(frames / 2.5), LONGEST)


def find_beats(probes: np.ndarray, start: int, stop: int, lags: int, noise: float) -> Beats:
    """The beats of `probes[start:stop]`, which go on for `3 * lags` frames on either side if the clip does."""
    shape = probes.shape[1:]
    first, last = max(start - _SPAN * lags, 0), min(stop + _SPAN * lags, len(probes))
    own = np.broadcast_to(np.arange(probes[0].size, dtype=np.int32), (last - first, probes[0].size))
    change = variograms(probes, first, own, probes[0].size, lags)[:, :lags].T.reshape(lags, *shape) / len(own)
    # Each probe has one vote, unless its change is lost in the noise or too faint to matter.
    faint = np.float32(P["b_noise"] * noise + LEAST_SWING)
    scale = 1 / (change.max(0) + faint)
    change, faint = blur(blur(change * scale)), blur(blur(faint * scale))
    height = change.copy()
    for lag in range(1, lags):
        np.maximum(height[lag - 1], change[lag], out=height[lag])
    share = (height - change) / (height + P["b_faint"] * faint)
    deepest = share.max(0)
    period = (share >= 0.85 * deepest).argmax(0) + 1
    period = np.rint(np.exp(blur(blur(deepest**4 * np.log(period))) / (blur(blur(deepest**4)) + 1e-12))).astype(int)
    deepest = erode(dilate(deepest))  # a beat hardly shows where the picture is flat
    strength = ((deepest - P["b_low"]) / P["b_span"]).clip(0, 1)
    # A beat that starts or stops: a frame belongs to it only with a change within a period both before and after.
    busy = np.zeros((stop - start, *shape), bool)
    if (where := np.flatnonzero(strength)).size:
        moved = np.cumsum(blur(np.square(np.diff(probes[first:last], axis=0, prepend=probes[first : first + 1]))), 0)
        moved, span = moved.reshape(len(moved), -1)[:, where], period.ravel()[where] + 2
        t, column = np.arange(start - first, stop - first)[:, None], np.arange(len(where))
        usual = 0.25 * moved[-1] * span / len(moved)
        before = (moved[t, column] - moved[(t - span).clip(0), column] > usual) | (t < span)
        after = (moved[(t + span).clip(max=len(moved) - 1), column] - moved[t, column] > usual) | (
            t + span >= len(moved)
        )
        busy.reshape(len(busy), -1)[:, where] = before & after
    return Beats(busy * strength, period.astype(np.float32))
