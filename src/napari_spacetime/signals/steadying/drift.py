"""How far the whole sample has shifted in each frame: vibration, bumps and slow drift."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from napari_spacetime.core.planes import quantile
from napari_spacetime.signals.periodicity import MIN_FRAMES, fundamentals, power_spectra
from napari_spacetime.signals.steadying.camera import Anchors

FASTEST_DRIFT = 1 / 3
"""Pixels a frame. A view that travels faster shows a flow or a moving camera, which is left as it is."""
_MOST_SLACK = 0.125
"""Pixels a frame that vibration may add to that."""
_LEAST_RUN, _LONGEST_WAVE = 1.0, 48
"""Pixels: a pattern that moves this far is tried for being a wave, of up to this length."""
_SLOWEST_VIBRATION, _LEAST_SWAY = 0.22, 0.15
"""Cycles a frame, and pixels. A whole view that moves to and fro more slowly, and this far, is a sample that beats."""
_WIDEST_VIBRATION = 5.0
"""Pixels."""
_LEAST_SHIFT = 0.03
"""Pixels. Smaller shifts are within the error of the alignment."""
_RECOGNISED = 0.25
"""The mismatch, one minus the correlation, up to which a patch still shows the same thing."""
_CLEAREST = 1e-3
"""The mismatch that interpolation alone leaves."""
_HELPED = 0.7
"""The share of the patches that a shift has to fit better. Half would do so by chance."""
_DISSENT = 0.12
"""If this share of the patches fits clearly better with no shift, the camera is still and the others really move."""


@dataclass(frozen=True, eq=False)
class DriftReference:
    """The patches of one frame that stay the same throughout a clip, and their shifts in a few other frames."""

    anchors: Anchors
    weights: np.ndarray
    """For each patch; the less it changes over the clip, the more it counts."""
    times: np.ndarray
    shifts: np.ndarray

    def follow(self, planes: np.ndarray, start: int) -> np.ndarray:
        """The (t, 2) shifts of blurred `planes`, which begin at frame `start`."""
        shifts = np.empty((len(planes), 2))
        guess = self.shifts[np.abs(self.times - start).argmin()]
        for plane, shift in zip(planes, shifts, strict=True):
            shift[:] = guess = self.anchors.translation(plane, guess, self.weights)
        return shifts


def register(
    planes: np.ndarray, times: np.ndarray, noise: float, pixel: float, fastest: float
) -> tuple[DriftReference | None, bool]:
    """Decide whether a clip shakes or drifts, from blurred `planes` at a few `times`.

    `noise` is their noise, and `pixel` the side of their pixels in the clip's. Returns how to follow the shifts, or
    None if there are none to cancel up to the `fastest` drift, and whether the clip shows one fixed view throughout.
    """
    middle = len(planes) // 2
    anchors = Anchors(planes[middle], 2 * noise)
    if not anchors.usable:
        return None, False
    others = np.delete(np.arange(len(planes)), middle)
    shifts, weights = np.zeros((len(planes), 2)), np.ones(len(anchors.corners))

    def mismatches() -> np.ndarray:
        return np.nanmean([anchors.mismatch(planes[k], shifts[k]) for k in others] + [0 * weights], 0) + _CLEAREST

    unshifted = mismatches()
    # A few patches stay alike even under a camera that pans, such as those on the edge of a road.
    stays = anchors.spread(unshifted < _RECOGNISED) and bool(np.mean(unshifted < _RECOGNISED) > _DISSENT)
    searching = {-1: True, 1: True}
    for first in (True, False):
        for k in sorted(others.tolist(), key=lambda k: abs(k - middle)):
            side = 1 if k > middle else -1
            shifts[k] = anchors.translation(planes[k], shifts[k - side * first], weights, first and searching[side])
            if first:  # once the scene is lost, frames further from the middle will not show it either
                searching[side] &= bool(np.mean(anchors.mismatch(planes[k], shifts[k]) < _RECOGNISED) > _DISSENT)
            around = slice(middle - 1, middle + 2)
            if first and k == middle + 1 and _pans(times[around], shifts[around] * pixel, fastest):
                return None, stays
        shifted = mismatches()
        weights = (shifted < 2 * _RECOGNISED) / shifted + 1e-6
    known = np.minimum(shifted, unshifted) < _RECOGNISED
    still = np.count_nonzero(known & (unshifted < 0.8 * shifted)) > _DISSENT * np.count_nonzero(known)
    moved = quantile(np.abs(shifts).max(1), 0.9) * pixel > _LEAST_SHIFT
    helped = known & (shifted < unshifted)
    if still or not moved or helped.sum() < _HELPED * known.sum() or not anchors.spread(helped):
        return None, stays
    speed = (np.hypot(*np.polyfit(times, shifts, 1)[0]) - _slack(times, shifts)) * pixel
    if speed > fastest or (np.isfinite(fastest) and _is_wave(anchors, shifts)):
        return None, False
    return DriftReference(anchors, weights, times, shifts), True


def steps_between(planes: np.ndarray, noise: float) -> np.ndarray:
    """The (t - 1, 2) shifts from each of some blurred `planes` to the next, or NaN where too little shares one.

    Their errors add up, but they need no part of the scene to stay in view, or the same, throughout a clip.
    """
    steps, guess = np.full((len(planes) - 1, 2), np.nan), np.zeros(2)
    for step, (plane, following) in zip(steps, pairwise(planes), strict=True):
        if (anchors := Anchors(plane, 2 * noise)).usable:
            found = anchors.translation(following, guess, np.ones(len(anchors.corners)))
            shifted, unshifted = anchors.mismatch(following, found), anchors.mismatch(following, np.zeros(2))
            known = np.minimum(shifted, unshifted) < _RECOGNISED
            if (helped := known & (shifted < unshifted)).sum() >= _HELPED * known.sum() and anchors.spread(helped):
                step[:] = guess = found
    return steps


def _is_wave(anchors: Anchors, shifts: np.ndarray) -> bool:
    """Whether the picture repeats itself along the way that it moves, as a wave that runs over cilia does."""
    furthest = shifts[np.hypot(*shifts.T).argmax()]
    if np.hypot(*furthest) < _LEAST_RUN:
        return False
    ways = np.outer(np.arange(1, _LONGEST_WAVE), furthest / np.hypot(*furthest))
    mismatches = np.array([anchors.mismatch(anchors.plane, way) for way in ways])
    reversed_before = np.fmax.accumulate(mismatches) > 1
    return bool((reversed_before & (mismatches < _RECOGNISED)).mean(1).max() > 0.5)


def _pans(times: np.ndarray, shifts: np.ndarray, fastest: float) -> bool:
    """Whether the shifts at three times go on in one direction, faster than a drift and further than a vibration."""
    steps = np.diff(shifts, axis=0)
    velocities = steps / np.diff(times)[:, None]
    slowest = np.hypot(*velocities.T).min()
    steady = np.hypot(*np.subtract(*velocities)) < slowest
    return bool(steady and slowest > 2 * fastest and np.hypot(*steps.T).min() > _WIDEST_VIBRATION)


def sways(shifts: np.ndarray) -> bool:
    """Whether (t, 2) shifts are a beat of the whole sample: regular, and slower than a vibration."""
    times = np.arange(len(shifts))
    if (
        len(shifts) < MIN_FRAMES
        or np.hypot(*(shifts - np.outer(times, np.polyfit(times, shifts, 1)[0])).std(0)) < _LEAST_SWAY
    ):
        return False
    beat = fundamentals(power_spectra(shifts).sum(0, keepdims=True), len(shifts))
    return bool(beat.frequency[0] < _SLOWEST_VIBRATION)


def _slack(times: np.ndarray, shifts: np.ndarray) -> float:
    """Twice the standard error of the speed of drift: in a short clip, vibration alone gives the path a slope."""
    line = np.polyfit(times, shifts, 1)
    jitter = np.diff(shifts - np.outer(times, line[0]), axis=0).std() / 2**0.5
    return float(min(2 * jitter / (times.std() * len(times) ** 0.5), _MOST_SLACK))
