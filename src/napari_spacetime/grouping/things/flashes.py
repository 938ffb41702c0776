"""Things that stay in place and flash. Each has one outline for the whole clip, also while it is dark."""

from collections.abc import Iterator

import numpy as np

from napari_spacetime.core.blocks import frame_ranges
from napari_spacetime.core.lazy import fetch
from napari_spacetime.grouping.pixels.footage import Footage
from napari_spacetime.grouping.things.parting import part

_OFTEN = 0.45
"""The share of the frames in which the network must say that a pixel flashes."""
_MOST_STEPS = 300
"""The frames are averaged down to so many steps in order to compare the pixels of one outline."""
_SECOND, _ABOVE_NOISE = 0.2, 2.0
"""An outline holds two things if its second time course is this strong beside its first, and beside its third."""
_PART = 0.3
"""The share of the outline that each of the two needs. Less is where a neighbour overlaps it."""
_DARK, _LIT, _FADING = 0.25, 0.65, 2
"""Shares of a flash's height, and the frames between them in which it has to fade."""


def _brightness(footage: Footage, places: np.ndarray) -> Iterator[np.ndarray]:
    """For each frame, that of the (2, n) `places` of the middle frame."""
    plan = footage.plan
    for start, stop in frame_ranges(plan.shape[0], 8):
        grey = plan.steadying.align(plan.grey(fetch(footage.frames, slice(start, stop)), start), start)
        yield from grey[:, *places]


def _comes_and_goes(trace: np.ndarray) -> bool:
    """Whether a trace leaves its resting level again and again, or fades back to it. A visit or an arrival does not."""
    trace = trace - np.median(trace)
    trace = trace / (trace.max() if 2 * trace.max() > -trace.min() else trace.min() - 1e-12)
    trace = (trace - (rest := np.quantile(trace, 0.1))) / (1 - rest + 1e-12)
    clear = np.flatnonzero((trace < _DARK) | (trace > _LIT))
    steps = np.diff((trace[clear] > _LIT).astype(int), prepend=0)
    falls = np.flatnonzero(steps < 0)
    return bool(np.count_nonzero(steps > 0) > 1 or (clear[falls] - clear[falls - 1] > _FADING).any())


def _second_thing(series: np.ndarray) -> np.ndarray:
    """Which pixels of an outline's (steps, pixels) `series` flash at other times than the rest; perhaps none."""
    _, strengths, shapes = np.linalg.svd(series - series.mean(0), full_matrices=False)
    if len(strengths) < 3 or strengths[1] < max(_SECOND * strengths[0], _ABOVE_NOISE * strengths[2]):
        return np.zeros(series.shape[1], bool)
    angles = np.arctan2(shapes[1], shapes[0] * np.sign(shapes[0].sum()))
    return angles > np.quantile(angles, [0.1, 0.9]).mean()


def find_flashes(footage: Footage, flashes: np.ndarray | None) -> np.ndarray:
    """(3, n): the row and the column in the middle frame, and the thing from zero, of each pixel of one that flashes.

    `flashes` is that of `Sorted`. The network sees a few frames at a time, so each outline's whole trace is checked.
    """
    frames, least = footage.plan.shape[0], footage.plan.settings.min_size or 0
    if flashes is None or not len(pixels := np.flatnonzero(flashes[0] > _OFTEN * frames)):
        return np.zeros((3, 0), int)
    numbers = part(pixels, flashes[1].take(pixels) / flashes[0].take(pixels), flashes.shape[1:])
    places, areas = np.array(np.divmod(pixels, flashes.shape[2])), np.bincount(numbers)
    traces, series = np.empty((frames, len(areas))), np.zeros((min(frames, _MOST_STEPS), len(pixels)), np.float32)
    for t, values in enumerate(_brightness(footage, places)):
        traces[t] = np.bincount(numbers, values) / areas
        series[t * len(series) // frames] += values
    series /= np.bincount(np.arange(frames) * len(series) // frames)[:, None]
    things = np.full(len(pixels), -1)
    for number in np.flatnonzero(areas >= least):
        if _comes_and_goes(traces[:, number]):
            own = np.flatnonzero(numbers == number)
            second = _second_thing(series[:, own])
            things[own] = 2 * number + second * (min(second.sum(), (~second).sum()) >= max(least, _PART * len(own)))
    return np.r_[places[:, things >= 0], [np.unique(things[things >= 0], return_inverse=True)[1]]]
