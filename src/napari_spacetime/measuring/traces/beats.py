"""Each beat or flash that rises from a trace, and its shape. No rhythm is assumed."""

import math
from typing import NamedTuple

import numpy as np
import scipy

from napari_spacetime.measuring.segments import evenly_timed
from napari_spacetime.measuring.traces.rest import running_level
from napari_spacetime.signals.periodicity import fundamentals, power_spectra

FEWEST = 12
"""Samples in which rest can be told from a beat."""
NO_PEAKS = np.zeros(0, int)
_SURE = 0.2  # the confidence at which a trace counts as periodic, and so may never come to rest
_LEAST_RETURN = 0.3  # of its height that a beat falls on both sides; less is a notch in another beat
_LEAST_RIDER, _CLEAR = 0.1, 2.0  # the same for a flash that rides on another, if it has so many times the threshold
_RIPPLE = 0.15  # of the beat beside it: a smaller twitch is its after-ripple, unless there is a rest between them
_LOW, _HIGH = 0.1, 0.9  # of the amplitude, between which rise and fall are timed


class Signal(NamedTuple):
    """A trace in which beats were looked for."""

    name: str
    raised: np.ndarray
    """How far it is from rest, in the direction of its beats."""
    peaks: np.ndarray
    frequency: float
    """Cycles a usual step by its spectrum, or NaN."""


class TraceParts(NamedTuple):
    """One trace, taken apart."""

    level: np.ndarray
    """Its `running_level`."""
    noise: float
    """The standard deviation of the trace at rest, slow wandering included."""
    frequency: float


def white_noise(values: np.ndarray) -> float:
    """The standard deviation of the noise of finite `values`, which is infinite if there are too few to tell."""
    if len(values) < FEWEST or not np.ptp(values):
        return math.inf
    # Steps overstate the noise of a quick beat, and the spectrum that of a sharp flash. Both suit white noise.
    by_steps = np.median(np.abs(np.diff(values, 2))) / 1.652
    by_spectrum = math.sqrt(np.quantile(power_spectra(values[:, None] / np.ptp(values)), 0.25) / 0.288) * np.ptp(values)
    return float(max(min(by_steps or by_spectrum, by_spectrum), 1e-6 * np.abs(values).max()))


def skew(values: np.ndarray) -> float:
    """Positive for values that mostly lie low, and now and then high."""
    centred = values - values.mean()
    return float(np.mean(centred**3) / (centred.std() ** 3 or 1))


def take_apart(values: np.ndarray, ticks: np.ndarray, window: float) -> TraceParts:
    """The level, noise and frequency of finite `values`, which were taken at `ticks` of usual steps."""
    if math.isinf(noise := white_noise(values)):
        return TraceParts(np.full(len(values), np.quantile(values, 0.25)), noise, math.nan)
    even = evenly_timed(values / np.ptp(values), ticks)
    rate, level = fundamentals(power_spectra(even[:, None]), len(even)), running_level(values, window, noise)
    if rate.confidence[0] < _SURE:
        low, high = np.quantile(values - level, [0.05, 0.3])
        if (wander := (high - low) / 1.12) > noise:  # for normal noise, those quantiles lie 1.12 deviations apart
            noise, level = wander, running_level(values, window, wander)
    return TraceParts(level, float(noise), float(rate.frequency[0]))


def _peaks(raised: np.ndarray, height: float | np.ndarray, least: float) -> tuple[np.ndarray, np.ndarray]:
    if math.isinf(least):
        return NO_PEAKS, np.zeros(0)
    peaks, found = scipy.signal.find_peaks(raised, height=height, prominence=least)
    return peaks, found["prominences"]


def find_flashes(raised: np.ndarray, level: np.ndarray, least: float) -> np.ndarray:
    """The samples at which light peaks by `least` or more, over rest and over its running `level`. Flashes add up."""
    peaks, prominence = _peaks(raised, np.maximum(level, 0) + least, least)
    return peaks[prominence >= np.where(prominence > _CLEAR * least, _LEAST_RIDER, _LEAST_RETURN) * raised[peaks]]


def find_twitches(raised: np.ndarray, least: float) -> np.ndarray:
    """The samples at which a displacement peaks by `least` or more. A muscle relaxes before it twitches again."""
    peaks, prominence = _peaks(raised, least, least)
    whole = prominence >= _LEAST_RETURN * raised[peaks]
    peaks, prominence = peaks[whole], prominence[whole]
    shaken = np.zeros(len(raised))  # the largest twitch that each sample is within two widths of
    for peak, size, width in zip(peaks, prominence, scipy.signal.peak_widths(raised, peaks)[0], strict=True):
        near = shaken[max(peak - math.ceil(2 * width), 0) : peak + math.ceil(2 * width) + 1]
        np.maximum(near, size, out=near)
    # Each twitch leaves errors in the sum of the steps, which the noise at rest does not show.
    clear = prominence >= min(_RIPPLE * prominence.max(initial=0), _CLEAR * least)
    return peaks[clear & (prominence >= _RIPPLE * shaken[peaks])]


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
