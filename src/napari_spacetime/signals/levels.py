"""The grey levels and the noise of a clip, measured once so that every block and every tool treats them alike."""

from dataclasses import dataclass, field

import numpy as np

from napari_spacetime.core.clip import Clip, read_frames, to_grey
from napari_spacetime.core.planes import quantile
from napari_spacetime.signals.defects import Defects, find_defects

_RUNS = 3
"""Short runs of frames that stand for a clip."""
_MOST_REPEATS = 8
"""How often a camera or a converter may repeat one picture."""
_SAMPLE_PIXELS = 2**15
_TAIL = 0.005
"""The share of pixels at either end of the range that is capped before the contrast is measured."""
_TILE = 8
_BANDS = 6
_CALM = 0.15, 0.7
"""In pure noise, this quantile of the tiles' power lies at this share of the variance."""
_CALMEST = 0.04, 0.53
"""The same further down, for a view that restless cells nearly fill."""
_MANY_TILES = 500
"""With fewer, that quantile rests on too few of them."""
_NO_NOISE = 1e-12
"""Saturated areas and letterbox bars have less power than this, and say nothing about the rest."""
_ROUNDING = 12**-0.5
"""The noise of rounding to whole grey levels."""


@dataclass(frozen=True)
class Levels:
    """What is typical of a clip, in its own grey levels."""

    offset: float
    """The mean level."""
    contrast: float
    """The standard deviation of the levels, which a few extreme pixels do not sway."""
    noise: float
    """The standard deviation of the noise at the mean level."""
    shot_noise: float = 0.0
    """How much the variance of the noise rises with each grey level."""
    defects: Defects = field(default_factory=Defects)

    def standardise(self, frames: np.ndarray, shape: tuple[int, ...] = ()) -> np.ndarray:
        """Whole frames as `to_grey` gives them, of about zero mean and unit spread, with their defects repaired."""
        return to_grey(self.defects.repair(frames), self.offset, 1 / self.contrast, shape)

    def noise_variance(self, standardised: np.ndarray) -> np.ndarray:
        """The variance of the noise at these standardised levels, on their scale."""
        typical = np.float32((self.noise / self.contrast) ** 2)
        return np.maximum(typical + np.float32(self.shot_noise / self.contrast) * standardised, typical / 4)


def sample_starts(frames: int) -> list[int]:
    """The first frames of the few runs of three that stand for a clip."""
    return np.unique(np.linspace(0, max(frames - 3, 0), 2 * _RUNS + 1)[1::2].astype(int)).tolist()


def _distinct_run(clip: Clip, start: int) -> list[np.ndarray]:
    """Three frames from `start` on, passing over repeats: they would hide the noise."""
    run = [read_frames(clip.data, start)]
    for t in range(start + 1, min(start + 2 * _MOST_REPEATS + 1, clip.shape[0])):
        frame = read_frames(clip.data, t)
        if not np.array_equal(frame, run[-1]):
            run.append(frame)
        if len(run) == 3:
            break
    return run + run[:1] * (3 - len(run))


def measure_levels(clip: Clip) -> Levels:
    """Measure a few short runs of frames."""
    frames, height, width = clip.shape
    sample = np.array([frame for start in sample_starts(frames) for frame in _distinct_run(clip, start)])
    defects = find_defects(sample)
    bands = np.arange(height) // (_TILE + 2)
    rows = bands % max(min(height * width // _SAMPLE_PIXELS, height // (4 * _TILE)), 1) == 0
    sample = defects.repair(sample)[:, rows]
    values = sample[::3].astype(float)
    capped = values.clip(quantile(values, _TAIL), quantile(values, 1 - _TAIL))
    offset = float(capped.mean())
    reach = max(float(sample.max()) - offset, offset - float(sample.min()))
    if reach <= 1e-12 * abs(offset):
        return Levels(offset, abs(offset) or 1.0, 0.0, 0.0, defects)
    grey = to_grey(sample, offset, 1 / reach)
    variance, slope = _white_noise(grey.reshape(-1, 3, *grey.shape[1:]))
    noise = max(variance**0.5 * reach, _ROUNDING if sample.dtype.kind in "ui" else 0)
    # A few things on a blank ground lie wholly in the capped tails, and still need some contrast.
    contrast = max(float(to_grey(capped, offset, 1 / reach).std()), float(grey.std()) / 10) * reach
    return Levels(offset, contrast or reach, noise, slope * reach, defects)


def _white_noise(runs: np.ndarray) -> tuple[float, float]:
    """The second difference along all three axes cancels most structure, and leaves 6³ times the noise's variance."""
    if min(runs.shape[2:]) < _TILE + 2:
        return 0.0, 0.0
    rest = np.diff(np.diff(np.diff(runs, 2, axis=1)[:, 0], 2, axis=1), 2, axis=2)
    calm = _CALMEST if rest.size > _MANY_TILES * _TILE**2 else _CALM
    return noise_line(runs[:, 1, 1:-1, 1:-1], rest / np.float32(6**1.5), calm)


def calm_variance(powers: np.ndarray, calm: tuple[float, float] = _CALM) -> float:
    """The variance of the noise, from the mean squared residuals of many small tiles, of which some hold only noise."""
    return quantile(powers[powers > _NO_NOISE], calm[0]) / calm[1]


def noise_line(levels: np.ndarray, residuals: np.ndarray, calm: tuple[float, float] = _CALM) -> tuple[float, float]:
    """The noise in pictures, from their calmest tiles in each band of levels.

    Parameters
    ----------
    levels : (n, y, x) array
        The pictures.
    residuals : (n, y, x) array
        What is left of them once their structure is removed, scaled so that pure noise keeps its variance: for
        instance, the difference between two aligned frames over the square root of two.
    calm : (float, float)
        The quantile of the tiles' power to go by, and the share of the variance at which it lies in pure noise.

    Returns
    -------
    variance, slope : float
        The variance at the level zero, and its rise with each level. Both are zero for pictures with no noise.
    """
    tile = min(_TILE, *levels.shape[1:])
    count, rows, columns = len(levels), levels.shape[1] // tile, levels.shape[2] // tile
    level, residual = (
        planes[:, : rows * tile, : columns * tile].reshape(count, rows, tile, columns, tile)
        for planes in (levels, residuals)
    )
    level = np.einsum("nyaxb->nyx", level).ravel() / tile**2
    power = np.einsum("nyaxb,nyaxb->nyx", residual, residual).ravel() / tile**2
    live = power > _NO_NOISE
    if live.mean() < 0.3:
        return 0.0, 0.0
    level, power = level[live], power[live]
    bands = np.digitize(level, np.linspace(level.min(), quantile(level, 1 - _TAIL), _BANDS + 1)[1:-1])
    full = [bands == band for band in range(_BANDS) if (bands == band).sum() >= max(_TAIL * len(level), 12)]
    if len(full) < 2:
        return calm_variance(power, calm), 0.0
    at = np.array([level[band].mean() for band in full])
    variance = np.array([quantile(power[band], _CALM[0]) for band in full])
    # Shot noise rises in proportion. A band that rises faster than the others holds things that moved.
    slope = max(float(((variance[1:] - variance[0]) / (at[1:] - at[0])).min()), 0.0)
    expected = variance[0] + slope * (level - at[0]).clip(0)
    scale = calm_variance(power / expected, calm)
    return scale * max(float(variance[0] - slope * at[0]), 0.0), scale * slope
