"""Cutting a clip into the evenly timed, equally long segments whose spectra are added."""

import math

import numpy as np

from napari_spacetime.core.geometry import Geometry
from napari_spacetime.signals.periodicity import MIN_FRAMES

LONGEST = 1280
"""Samples in a segment. It bounds memory, and a longer spectrum would be finer than any living beat is steady."""
_PAUSE = 6
"""Usual steps. A longer gap ends a segment, and a shorter one is filled with the frames on either side."""


def ticks_of(geometry: Geometry, frames: np.ndarray) -> np.ndarray:
    """When frames of the source were taken, in usual steps."""
    return geometry.seconds(frames) * (geometry.fps or 1)


def even_runs(geometry: Geometry, frames: int) -> list[np.ndarray]:
    """For each stretch between pauses, the clip's frame that is nearest to each tick of an even clock."""
    if geometry.times is None:
        return [np.arange(frames)]
    ticks = ticks_of(geometry, np.arange(frames) + geometry.origin[0])
    runs = np.split(np.arange(frames), np.flatnonzero(np.diff(ticks) > _PAUSE) + 1)
    clocks = (np.arange(ticks[run[0]], ticks[run[-1]] + 0.5) for run in runs)
    return [np.rint(np.interp(clock, ticks[run], run)).astype(int) for run, clock in zip(runs, clocks, strict=True)]


def evenly_timed(values: np.ndarray, ticks: np.ndarray) -> np.ndarray:
    """The longest stretch between pauses of `values` that were taken at `ticks`, with a value for each usual step."""
    run = max(np.split(np.arange(len(ticks)), np.flatnonzero(np.diff(ticks) > _PAUSE) + 1), key=len)
    return np.interp(np.arange(ticks[run[0]], ticks[run[-1]] + 0.5), ticks[run], values[run])


def time_scales(geometry: Geometry, frames: int) -> list[np.ndarray]:
    """One or two (segments, samples, frames in a sample) arrays of frame numbers, the finer first.

    The first has every frame, in segments that overlap by about half. A clip that is longer than a segment also gets
    one in which frames are averaged, for beats that are too slow for the first.
    """
    runs = even_runs(geometry, frames)
    longest = max(map(len, runs))
    runs = [run for run in runs if 4 * len(run) >= 3 * longest]  # a short burst would shorten every segment
    shortest = min(map(len, runs))
    scales = []
    for width in sorted({1, math.ceil(shortest / LONGEST)}):
        span = min(shortest // width, LONGEST) * width
        segments = [
            run[start : start + span]
            for run in runs
            for start in np.linspace(0, len(run) - span, math.ceil(2 * len(run) / span - 1.1)).round().astype(int)
        ]
        scales.append(np.reshape(segments, (len(segments), -1, width)))
    return scales if shortest >= MIN_FRAMES else [np.arange(frames).reshape(1, -1, 1)]
