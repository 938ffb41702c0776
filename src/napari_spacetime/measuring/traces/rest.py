"""The level at which a trace rests: a curve that can only fade, as a dye does, or a line that follows slow change."""

import math

import numpy as np
import scipy

_RESTING = 2.0  # noise deviations beyond the level up to which a sample counts as rest
_ROUNDS = 25
_AWAY_WEIGHT = 1e-3  # of a sample that is not at rest, which only keeps a line without any in its place
_AWAY_PULL = 0.02  # noise deviations with which such a sample pulls on a curve, however far off it is
_LIFE_STEP = 1.6  # between the time constants that a curve is mixed from
_FINEST = 0.002  # of a trace's range: the mixture is no closer to a true exponential
_OPENING = 5  # samples at the start of a trace that are its rest, however few they are beside the others
_LASTING = 0.1  # of a trace: a shorter response is a flash
_LEVEL = 0.4  # of the samples from there on, that must lie on its plateau
_STRAINED = 12  # the chi-square that it may add to the samples before it; with more it wanes, which is no bleaching
_ATTEMPTS = 4
_FEW = 0.05  # of the samples, or of their range
_CLEAR = 6.0  # noise deviations


def _without_troughs(values: np.ndarray, noise: float) -> np.ndarray:
    """`values` without the few that lie far below the rest, such as those of frames with the shutter closed."""
    low, typical = np.quantile(values, [_FEW, 0.5])
    brief = values < scipy.ndimage.median_filter(values, _OPENING) - _CLEAR * noise
    sunk = (values < 2 * low - typical - 3 * noise) | (brief & (brief.mean() < _FEW))
    if (opening := np.argmin(sunk)) >= _OPENING:
        sunk[:opening] = False
    return np.interp(np.arange(len(values)), np.flatnonzero(~sunk), values[~sunk])


def running_level(values: np.ndarray, window: float, noise: float) -> np.ndarray:
    """A broken line, with a corner about every `window` samples, through the values that are not raised above it."""
    values, pieces = _without_troughs(values, noise), max(round(len(values) / window), 1)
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
        corners = scipy.linalg.solveh_banded(matrix, at_corners(weights * before * values, weights * after * values))
        line = corners[left] * before + corners[left + 1] * after
        if (resting == (resting := values - line <= _RESTING * noise)).all():
            break
    return line + mean


class Fading:
    """The ways in which a dye can fade over a trace that was taken at `ticks`: a mixture of them is its bleaching.

    In the logarithm of the light they are a straight line, a gentle bend, and exponentials down to the time constant
    `quickest`. So bleaching slows down, and a fall that is quicker than the bleaching before it is the sample's own.
    """

    def __init__(self, ticks: np.ndarray, quickest: float) -> None:
        span = max(ticks[-1] - ticks[0], 1e-9)
        times, shortest = (ticks - ticks[0]) / span, min(1 / 8, quickest / span)
        lives = np.geomspace(shortest, 1, math.ceil(-math.log(shortest, _LIFE_STEP)) + 1)
        self._terms = np.c_[np.ones(len(times)), 1 - times, np.log(2 - times), np.exp(-times[:, None] / lives)]

    def _fit(self, light: np.ndarray, noise: float, sign: int, step: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """The fading alone, and with a lasting response from the sample `step`, if that is not 0.

        The second is fitted to the light that does not lie beyond it. `light` may be only the start of the trace.
        """
        if not np.ptp(light):
            return light, light
        dark = light.min() - np.ptp(light) / 10 if light.min() < np.ptp(light) / 50 else 0
        logs, noise = np.log(light - dark), max(noise, _FINEST * np.ptp(light))
        terms = np.c_[self._terms[: len(light)], sign * (np.arange(len(light)) >= (step or np.inf))]
        floor, weights, before = logs.min() - 1, np.ones(len(light)), np.zeros(len(light), bool)
        before[0] = sign < 0  # or the curve could start at any height above a dye that dims
        if step:  # what was rest before the response stays so, however the response fades
            before[:step] = sign * (light[:step] - self._fit(light[:step], noise, sign)[0]) <= _RESTING * noise
        for _ in range(_ROUNDS):
            roots = np.sqrt(weights)
            weighted = terms * roots[:, None], (logs - floor) * roots
            mixture = scipy.optimize.nnls(*weighted, maxiter=100 * terms.shape[1])[0]
            curve = np.exp(terms @ mixture + floor) + dark
            beyond = sign * (light - curve) / noise
            if ((weights == 1) == (resting := before | (beyond <= _RESTING))).all():
                break
            weights = np.where(resting, 1, _AWAY_PULL / np.maximum(beyond, _RESTING))
        return np.exp(terms[:, :-1] @ mixture[:-1] + floor) + dark, curve

    def change(self, light: np.ndarray) -> np.ndarray:
        """What is left of the `light` by the fading that fits all of it best."""
        return light - self._fit(light, math.inf, 1)[0]

    def rest(self, light: np.ndarray, noise: float, sign: int) -> tuple[np.ndarray, np.ndarray]:
        """F₀, which is the light of a cell that stays at rest and only bleaches, and F₀ with any response that lasts.

        Activity takes the light in the direction of the `sign`. After a lasting response rest is never seen again, but
        the plateau fades as rest would. Each fit shows better where that plateau is reached.
        """
        light = sign * _without_troughs(sign * light, noise)
        rest, found, step = light - self.change(light), None, 0
        for _ in range(_ATTEMPTS):
            response = sign * (light - rest) * (rest[0] / rest if rest.min() > 0 else 1)
            lasting = scipy.ndimage.grey_opening(response, max(int(_LASTING * len(light)), _OPENING))
            lasting[: np.argmax(response <= 0)] = 0  # a response follows a rest
            reached = int(np.argmax(lasting >= lasting.max() - noise))
            if lasting.max() < noise or reached < step + _OPENING:
                break
            rest, plateau = self._fit(light, noise, sign, step := reached)
            found = (rest, plateau) if self._lasts(light, rest, plateau, step, noise, sign) else found
        return found or self._fit(light, noise, sign)

    def _lasts(
        self, light: np.ndarray, rest: np.ndarray, plateau: np.ndarray, step: int, noise: float, sign: int
    ) -> bool:
        near = _RESTING * max(noise, _FINEST * np.ptp(light))
        least_step = max(_CLEAR * noise, _FEW * np.ptp(light))  # a smaller one is the tail of a flash
        if abs(plateau[-1] - rest[-1]) < least_step or np.mean(np.abs(light - plateau)[step:] < near) < _LEVEL:
            return False
        if sign < 0:  # a dip that wanes grows brighter, and cannot pass for bleaching
            return True
        alone = light[:step] - self._fit(light[:step], noise, sign)[0]
        misfit, least = (np.square(part[alone <= near]) for part in ((light - rest)[:step], alone))
        return bool((misfit - least - (_FINEST * np.ptp(light)) ** 2).sum() < _STRAINED * least.mean())
