"""Where the clip repeats itself.

The filters see nine frames, so a slow beat or a flashing lamp looks like a series of different things. Here each
probe's brightness over many frames says whether it is one thing, and with what period.
"""

from dataclasses import dataclass

import numpy as np

from napari_spacetime.core.lazy import Volume, fetch
from napari_spacetime.core.planes import blur, dilate, erode
from napari_spacetime.grouping.table.frequency import LEAST_SWING, variograms

_LONGEST = 95
_SPAN = 2
"""Beats are judged over this many of the longest periods on either side of a window."""


@dataclass(frozen=True)
class Beats:
    """For the probes of one window."""

    dip: np.ndarray
    """(frames, y, x): how much deeper than by chance the variogram dips, as a share of its height."""
    period: np.ndarray
    """(y, x) in frames."""


def _deepest_dips(change: np.ndarray, noise: float) -> tuple[np.ndarray, np.ndarray]:
    """From (lags, y, x) variograms, the deepest dip around each probe and the lag at which it is first reached."""
    # Each probe has one vote, unless its change is lost in the noise or too faint to matter.
    faint = np.float32(4 * noise + LEAST_SWING)
    scale = 1 / (change.max(0) + faint)
    change = blur(blur(change * scale))
    height = change.copy()
    for lag in range(1, len(change)):
        np.maximum(height[lag - 1], change[lag], out=height[lag])
    dips = (height - change) / (height + blur(blur(faint * scale)))
    deepest = dips.max(0)
    lags, say = (dips >= 0.85 * deepest).argmax(0) + 1, deepest**4
    period = np.exp(blur(blur(say * np.log(lags))) / (blur(blur(say)) + 1e-12))
    return erode(dilate(deepest)), np.rint(period)  # a beat hardly shows where the picture is flat


def _under_way(series: np.ndarray, frames: np.ndarray, period: np.ndarray) -> np.ndarray:
    """For beats that start or stop: which of `frames` have a change within a period both before and after."""
    moved = np.cumsum(blur(np.square(np.diff(series, axis=0, prepend=series[:1]))), 0)
    t, span = frames[:, None, None], period.astype(int) + 2
    before, now, after = (np.take_along_axis(moved, at.clip(0, len(moved) - 1), 0) for at in (t - span, t, t + span))
    enough = 0.25 * moved[-1] * span / len(moved)
    return ((now - before > enough) | (t < span)) & ((after - now > enough) | (t + span >= len(moved)))


def find_beats(probes: Volume, start: int, stop: int, noise: float) -> Beats:
    """The beats of frames `start` to `stop`, from the (t, y, x) `probes` of the whole clip."""
    lags = min(int(probes.shape[0] / 2.5), _LONGEST)
    first, last = max(start - _SPAN * lags, 0), min(stop + _SPAN * lags, probes.shape[0])
    before = min(first, lags)
    series = fetch(probes, slice(first - before, last + lags)).astype(np.float32)
    own = np.broadcast_to(np.arange(count := series[0].size, dtype=np.int32), (last - first, count))
    change = variograms(series, before, own, count, lags)[:, :lags].T.reshape(lags, *probes.shape[1:]) / len(own)
    dip, period = _deepest_dips(change, noise)
    dip = (dip - 0.2 - 0.6 * period / len(own)).clip(0)  # over few periods, anything dips by chance
    if not dip.any():
        return Beats(np.zeros((stop - start, *dip.shape), np.float32), period)
    return Beats(dip * _under_way(series[before : before + len(own)], np.arange(start, stop) - first, period), period)
