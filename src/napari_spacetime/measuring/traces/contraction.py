"""The displacement of a label from rest, its twitches, and its mean beat place by place."""

import math
from typing import NamedTuple

import numpy as np

from napari_spacetime.core.lazy import Volume, fetch
from napari_spacetime.core.planes import blur
from napari_spacetime.measuring.traces.beats import NO_PEAKS, Signal, find_twitches, skew, take_apart
from napari_spacetime.measuring.traces.sums import SIDE, Rows
from napari_spacetime.signals.motion.patches import STRIDE

_HINT = 0.2  # the weight of other signs of which way is rest, beside where the trace dwells
_MANY, _CLEAR = 3, 3.0  # fewer twitches than this need so many times the threshold: crawling cells sway as well
_LAGS = 48  # the most steps into which a mean beat is cut
_RISES = 4  # how many of a label's rise times one of its places may be early or late by
_MOVING = 0.1  # of the usual displacement where a label moves most: a place with less is not part of the beat
_CHANCE = 2.0  # nor is one with under this many times the way that its noise alone would wander
_EARLIEST = 0.02  # of the places that take part, which may lie before the start of the beat by their error


def _along(own: Rows, travels: bool) -> np.ndarray:
    """How far a label's content is along its main way of moving, in the unit of its steps, from an arbitrary zero.

    That way is the first principal component of its parts' steps. It is signed, so a stroke and its return make one
    beat. Each part's usual step is drift, and the steps of one that `travels` count only against each other.
    """
    shares, steps = np.nan_to_num(own.parts[:-1, :, 0]), own.parts[:-1, :, 1:].astype(float)
    if len(steps) < 2 or not shares.any():
        return np.zeros(len(own.frame))
    if travels:
        steps -= np.nansum(steps * shares[..., None], 1, keepdims=True)
    steps[:, ~shares.any(0)] = 0
    roots = np.sqrt(shares.mean(0) / shares.mean(0).sum())
    steps = (np.nan_to_num(steps - np.nanmedian(steps, 0)) * roots[:, None]).reshape(len(steps), -1)
    way = np.linalg.eigh(steps.T @ steps)[1][:, -1]
    steps = steps @ way * (roots @ np.hypot(*way.reshape(-1, 2).T))  # as the mean length of the parts' steps
    along, quarter = np.r_[0, np.cumsum(steps)], len(steps) // 4 + 1
    # Rest is where it dwells. Where it never does, the contraction is the quicker stroke, and the one that shrinks.
    dwells = skew(along - np.linspace(along[:quarter].mean(), along[-quarter:].mean(), len(along)))
    outwards = np.argwhere(np.ones((SIDE, SIDE))).ravel() - SIDE // 2
    shrinks = -(way @ outwards) / np.linalg.norm(outwards)
    return along if dwells + _HINT * (skew(steps) + shrinks) >= 0 else -along


def measure_twitches(
    own: Rows, ticks: np.ndarray, window: float, threshold: float, travels: bool, asked: bool
) -> Signal:
    """The displacement of a label that was followed. Unless beats were `asked` for, a few faint ones do not count."""
    along = _along(own, travels)
    trace = take_apart(along, ticks, window)
    raised, least = along - trace.level, threshold * trace.noise
    peaks = find_twitches(raised, least)
    if not asked and len(peaks) < _MANY and not (raised[peaks] > _CLEAR * least).any():
        peaks = NO_PEAKS
    return Signal("displacement", raised, peaks, trace.frequency)


class Beater(NamedTuple):
    """A label that beats in its place."""

    cells: np.ndarray
    """Flat indices of the cells of the lattice that it covers at rest."""
    peaks: np.ndarray
    """The result's frames."""
    rise: float
    """The frames from rest to a peak."""
    glows: bool
    """Whether its beats are those of its light."""


def _windows(beater: Beater, frames: int) -> tuple[np.ndarray, int]:
    """The step of the mean beat that each frame adds to, or -1, and the frames in such a step."""
    interval = np.diff(beater.peaks).min() if len(beater.peaks) > 1 else math.inf
    before = max(int(min(max(interval / 2, beater.rise + 1), interval - 1, _RISES * beater.rise + 2)), 1)
    length = int(min(interval, 2 * before))
    stride, lags = math.ceil(length / _LAGS), np.full(frames, -1, np.int8)
    for start in beater.peaks - before:
        at = np.arange(max(start, 0), min(start + length, frames))
        lags[at] = (at - start) // stride
    return lags, stride


def _mean_steps(cells: Volume, beaters: list[Beater]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean beat in the cells of one beater after another.

    Returns its (_LAGS, 3, n) steps, the (3, n) variance that noise leaves in their sum, and each beater's stride.
    """
    frames, owner = cells.shape[0], np.repeat(np.arange(len(beaters)), [len(one.cells) for one in beaters])
    index, columns = np.concatenate([one.cells for one in beaters]), np.arange(len(owner))
    lags, strides = map(np.array, zip(*(_windows(one, frames) for one in beaters), strict=True))
    # From one peak to another a place returns to where it was, so its mean step there is drift.
    first, last = np.array([one.peaks[[0, -1]] if len(one.peaks) > 1 else (0, frames) for one in beaters]).T
    sums, drift = np.zeros((_LAGS + 1, len(owner), 4), np.float32), np.zeros((len(owner), 4))
    power, previous = np.zeros((len(owner), 3)), np.zeros((len(owner), 3))
    for t in range(frames):
        values = np.c_[np.nan_to_num(fetch(cells, t).reshape(3, -1)[:, index].T), np.ones(len(owner), np.float32)]
        sums[lags[owner, t], columns] += values
        power += values[:, :3] * (values[:, :3] + previous)  # an error that the next step undoes leads nowhere
        previous = values[:, :3]
        drift += values * ((first <= t) & (t < last))[owner, None]
    counts = sums[:-1, :, 3:]
    steps = (sums[:-1, :, :3] - counts * drift[:, :3] / drift[:, 3:]) / counts.clip(1) * strides[owner, None]
    means = sums[:-1, :, :3] / counts.clip(1)
    explained = (sums[:-1, :, :3] * means).sum(0) + (sums[1:-1, :, :3] * means[:-1]).sum(0)
    noise = (power - explained).clip(0) / (frames - np.count_nonzero(sums[..., 3:], 0)).clip(1)
    wander = noise * ((counts > 0) / counts.clip(1)).sum(0) * strides[owner, None] ** 2
    return steps.transpose(0, 2, 1), wander.T, strides


def _carried(steps: np.ndarray, cells: np.ndarray, shape: tuple[int, ...], pixel: np.ndarray) -> np.ndarray:
    """(lags + 1, 2, n): how far `steps` carry what starts in each of the `cells`, as it passes through the others."""
    start, lookup = np.array(np.unravel_index(cells, shape)), np.full(math.prod(shape), -1)
    lookup[cells] = at = np.arange(len(cells))
    path = np.zeros((len(steps) + 1, 2, len(cells)), np.float32)
    for lag, step in enumerate(steps):
        now = np.rint(start + path[lag] / (STRIDE * pixel[:, None])).astype(int)
        reached = lookup[np.ravel_multi_index(now, shape, "clip")]
        at = np.where(reached >= 0, reached, at)
        path[lag + 1] = path[lag] + step[:, at]
    return path


def _size_and_onset(path: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of each (lags, axes, n) path: its height over its low before, and the lag at which it is half there."""
    columns, lags = np.arange(path.shape[2]), np.arange(len(path))[:, None]
    top = np.square(path).sum(1).argmax(0)
    way = path[top, :, columns].T
    along = (path * way).sum(1) / (np.linalg.norm(way, axis=0) + 1e-9)
    height = along[top, columns] - np.where(lags <= top, along, np.inf).min(0)
    over = along - (along[top, columns] - height / 2)
    last = np.where((lags < top) & (over < 0), lags, 0).max(0)
    below, above = over[last, columns], over[last + 1, columns]
    return height, last + below / np.minimum(below - above, -1e-9)


def _smoothed(values: np.ndarray, weights: np.ndarray, cells: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The weighted mean of `values` around each of their `cells`. A place that hardly moves is badly timed."""
    rows, columns = (index - index.min() for index in np.unravel_index(cells, shape))
    sums = np.zeros((2, rows.max() + 1, columns.max() + 1), np.float32)
    sums[:, rows, columns] = values * weights, weights
    return np.divide(*blur(sums)[:, rows, columns])


def mean_beats(cells: Volume, beaters: list[Beater], pixel: np.ndarray) -> tuple[list[float], np.ndarray]:
    """Average each beater's beats, place by place. `cells` is `Block.cells`.

    Returns each one's mean displacement over the places that take part, however much that is still lies beside them,
    and (rows, columns) frames by which each such place follows the first of its label.
    """
    shape = cells.shape[2:]
    sizes, delays = [], np.full(math.prod(shape), np.nan, np.float32)
    if not beaters:
        return [], delays.reshape(shape)
    steps, wanders, strides = _mean_steps(cells, beaters)
    ends = np.cumsum([len(one.cells) for one in beaters])
    for beater, end, stride in zip(beaters, ends, strides, strict=True):
        own, wander = steps[..., end - len(beater.cells) : end], wanders[:, end - len(beater.cells) : end]
        if beater.glows:
            path, chance = np.cumsum(np.r_[0 * own[:1, 2:], own[:, 2:]], 0), np.sqrt(wander[2])
        else:
            path, chance = _carried(own[:, :2], beater.cells, shape, pixel), np.sqrt(wander[:2].sum(0))
        height, onset = _size_and_onset(path)
        usual = (height**3).sum() / ((height**2).sum() or 1)  # places that are still have no say in this mean
        takes_part = height > np.clip(_CHANCE * chance, _MOVING * usual, usual)
        sizes.append(float(height[takes_part].mean()) if takes_part.any() else math.nan)
        if takes_part.any():
            onset = _smoothed(onset[takes_part] * stride, height[takes_part] ** 2, beater.cells[takes_part], shape)
            delays[beater.cells[takes_part]] = (onset - np.quantile(onset, _EARLIEST)).clip(0)
    return sizes, delays.reshape(shape)
