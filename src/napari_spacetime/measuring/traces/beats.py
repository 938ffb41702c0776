"""The resting level of one trace, and each beat or flash that rises from it. No rhythm is assumed."""

import math
from typing import NamedTuple

import numpy as np

from napari_spacetime.signals.periodicity import fundamentals, power_spectra

_FEWEST = 12  # samples in which rest can be told from a beat
_RESTING = 2.0  # noise deviations above the baseline up to which a sample counts as rest
_AWAY_WEIGHT = 1e-3
_ROUNDS = 25
_SURE = 0.2  # the confidence at which a trace counts as periodic, and so may never come to rest
_LEAST_SHARE = 0.15  # of a strong beat; smaller bumps are its after-ripples
_LEAST_RETURN = 0.3  # of its height that a beat falls on both sides; less is a notch in another beat
_LOW, _HIGH = 0.1, 0.9  # of the amplitude, between which rise and fall are timed


class TraceParts(NamedTuple):
    """One trace, taken apart."""

    baseline: np.ndarray
    noise: float
    """The standard deviation of the trace at rest, slow wandering included."""
    frequency: float
    """Cycles a sample by its spectrum, or NaN."""


def fit_baseline(values: np.ndarray, window: float, noise: float, fading: bool) -> np.ndarray:
    """A broken line, with a corner about every `window` samples, through the values that are not raised above it.

    A `fading` trace is one of light. Its line is straight in the logarithm, as bleaching is, and within one window it
    does not rise: a response that lasts to the end of the clip is no baseline.
    """
    low, typical = np.quantile(values, [0.05, 0.5])
    values = np.where(
        values < 2 * low - typical - 3 * noise, typical, values
    )  # such as a frame with the shutter closed
    if fading and values.min() > 0.2 * typical > 0:
        return np.exp(_lower_line(np.log(values), window, noise / typical, may_rise=False))
    return _lower_line(values, window, noise, may_rise=not fading)


def _lower_line(values: np.ndarray, window: float, noise: float, may_rise: bool) -> np.ndarray:
    from scipy.linalg import solveh_banded

    pieces = max(round(len(values) / window), 1)
    place = np.linspace(0, pieces, len(values))
    left = np.minimum(place.astype(int), pieces - 1)
    after, mean = place - left, values.mean()
    before, values, resting = 1 - after, values - mean, np.ones(len(values), bool)

    def at_corners(on_left: np.ndarray, on_right: np.ndarray) -> np.ndarray:
        return np.bincount(left, on_left, pieces + 1) + np.bincount(left + 1, on_right, pieces + 1)

    for _ in range(_ROUNDS):
        weights = np.where(resting, 1, _AWAY_WEIGHT)
        diagonal = at_corners(weights * before**2, weights * after**2) + 1e-9
        matrix = [np.bincount(left + 1, weights * before * after, pieces + 1), diagonal]
        corners = solveh_banded(matrix, at_corners(weights * before * values, weights * after * values))
        if not may_rise and pieces == 1 and corners[1] > corners[0]:
            corners[:] = np.average(values, weights=weights)
        line = corners[left] * before + corners[left + 1] * after
        if (resting == (resting := values - line <= _RESTING * noise)).all():
            break
    return line + mean


def take_apart(values: np.ndarray, window: float, fading: bool) -> TraceParts:
    """The baseline, noise and frequency of finite `values`. The other arguments are those of `fit_baseline`."""
    if len(values) < _FEWEST or not np.ptp(values):
        return TraceParts(np.full(len(values), np.quantile(values, 0.25)), math.inf, math.nan)
    spectrum = power_spectra(values[:, None] / np.ptp(values))
    rate = fundamentals(spectrum, len(values))
    # Steps overstate the noise of a quick beat, and the spectrum that of a sharp flash. Both suit white noise.
    by_steps = np.median(np.abs(np.diff(values, 2))) / 1.652
    by_spectrum = math.sqrt(np.quantile(spectrum, 0.25) / 0.288) * np.ptp(values)
    noise = max(min(by_steps or by_spectrum, by_spectrum), 1e-6 * np.abs(values).max())
    baseline = fit_baseline(values, window, noise, fading)
    if rate.confidence[0] < _SURE:
        low, high = np.quantile(values - baseline, [0.05, 0.3])
        if (wander := (high - low) / 1.12) > noise:  # for normal noise, those quantiles lie 1.12 deviations apart
            noise, baseline = wander, fit_baseline(values, window, wander, fading)
    return TraceParts(baseline, float(noise), float(rate.frequency[0]))


def find_beats(raised: np.ndarray, least: float) -> np.ndarray:
    """The samples at which a trace, less its baseline, peaks by `least` or more."""
    from scipy.signal import find_peaks

    if not raised.max() > least:
        return np.zeros(0, int)
    peaks, found = find_peaks(raised, height=least, prominence=least)
    if not len(peaks):
        return peaks
    prominence = found["prominences"]
    strong = np.sort(prominence)[-1 - len(peaks) // 10]  # one jolt in a long recording does not set the scale
    return peaks[prominence >= np.maximum(_LEAST_SHARE * strong, _LEAST_RETURN * raised[peaks])]


def _crossing(raised: np.ndarray, frames: np.ndarray, level: float) -> float:
    """The frame at which values that lead away from a peak first fall to `level`, or NaN."""
    at = int(np.argmax(raised <= level))
    return float(np.interp(level, raised[[at, at - 1]], frames[[at, at - 1]])) if at else math.nan


def beat_shapes(raised: np.ndarray, frames: np.ndarray, peaks: np.ndarray) -> np.ndarray:
    """(peaks, 7): the amplitude over the level before, and when the rise and the fall cross 10, 50 and 90% of it."""
    out = np.empty((len(peaks), 7))
    bounds = np.r_[0, peaks, len(raised) - 1]
    for row, before, peak, after in zip(out, bounds, peaks, bounds[2:], strict=False):
        rising, falling = np.arange(peak, before - 1, -1), np.arange(peak, after + 1)
        foot = max(raised[rising].min(), 0) if before else 0.0  # the clip may start within its first beat
        levels = foot + (raised[peak] - foot) * np.array([_LOW, 0.5, _HIGH])
        up, down = ([_crossing(raised[side], frames[side], level) for level in levels] for side in (rising, falling))
        row[:] = raised[peak] - foot, *up, *down
    return out
