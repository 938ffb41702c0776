"""A quick look at one place: the trace of a point, and the spectrum of the pixels around it or of its region."""

from typing import NamedTuple

import numpy as np

from napari_spacetime.core.clip import Clip, read_frames, to_grey
from napari_spacetime.core.progress import Progress, silent
from napari_spacetime.measuring.segments import LONGEST, even_runs
from napari_spacetime.signals.periodicity import fundamentals, power_spectra, spectrum_frequencies

_MOST_PIXELS = 1024
_MOST_VOXELS = 2**28  # of whole frames, which a video has to decode
_FEWEST_FRAMES = 128
_AROUND = 3  # pixels either way that stand for a point
_BLOCK = 8


class Spectrum(NamedTuple):
    """Power at frequencies in Hz, or in cycles a frame if the rate is not known."""

    frequencies: np.ndarray
    power: np.ndarray
    fundamental: float


class Probe(NamedTuple):
    """What `probe` saw."""

    frames: np.ndarray
    """The source's frame numbers."""
    values: np.ndarray
    """The brightness of `point` in each."""
    point: tuple[int, int]
    spectrum: Spectrum


def spectrum_of(series: np.ndarray, fps: float | None) -> Spectrum:
    """The summed spectrum of evenly timed (t, n) `series`."""
    power, rate = power_spectra(series).sum(0), fps or 1.0
    fundamental = float(fundamentals(power[None], len(series)).frequency[0])
    return Spectrum(spectrum_frequencies(len(series)) * rate, power, fundamental * rate)


def probe(
    clip: Clip, t: int, point: tuple[int, int] | None, region: np.ndarray | None = None, progress: Progress = silent
) -> Probe:
    """Read a few pixels in the frames around `t`. A long clip is not read to its ends.

    The trace is that of the (y, x) `point` or, for None, of the pixel in `region` that varies most. The spectrum is
    that of the `region`, a (y, x) mask with at least one pixel, or else of the pixels around the point.

    >>> wave = np.sin(2 * np.pi * np.arange(60) / 10)[:, None, None] * np.ones((9, 9))
    >>> round(probe(Clip(wave), 0, (4, 4)).spectrum.fundamental, 3)
    0.1
    """
    frames, height, width = clip.shape
    if region is None:
        region, (y, x) = np.zeros((height, width), bool), point or (0, 0)
        region[max(y - _AROUND, 0) : y + _AROUND + 1, max(x - _AROUND, 0) : x + _AROUND + 1] = True
    pixels = np.argwhere(region)
    pixels = np.array([*pixels[:: -(-len(pixels) // _MOST_PIXELS)], *([point] if point else [])])
    run = next(run for run in even_runs(clip.geometry, frames)[::-1] if run[0] <= t)
    length = int(np.clip(_MOST_VOXELS // (height * width), _FEWEST_FRAMES, LONGEST))
    run = run[max(min(int(np.searchsorted(run, t)) - length // 2, len(run) - length), 0) :][:length]
    parts = []
    for start in range(run[0], run[-1] + 1, _BLOCK):
        progress("Reading", (start - run[0]) / (run[-1] + 1 - run[0]))
        block = read_frames(clip.data, slice(start, min(start + _BLOCK, run[-1] + 1)))
        parts.append(to_grey(block[:, None, pixels[:, 0], pixels[:, 1]])[:, 0])
    series = np.concatenate(parts)
    shown = -1 if point else int(series.var(0).argmax())
    numbers = np.arange(run[0], run[-1] + 1) + clip.geometry.origin[0]
    return Probe(numbers, series[:, shown], tuple(pixels[shown].tolist()), spectrum_of(series[run - run[0]], clip.fps))
