"""The grey level that a camera gives in the dark, from how its noise grows with the light.

The variance of shot noise is in proportion to the light. So, against the grey level, it is a straight line that reaches
zero at the camera's offset. Read noise moves that point down a little, so ΔF/F errs on the low side.
"""

import math

import numpy as np

from napari_spacetime.core.clip import Clip, read_frames
from napari_spacetime.core.pyramid import pool

_TILE = 4
_BRIGHTEST = 1e9
"""No camera counts further."""
_SAMPLE_VOXELS, _SAMPLE_ROWS = 2**22, 512
_RUNS, _LONGEST_RUN = 12, 80
"""The frames that are read lie in so many runs through the clip."""
_BANDS, _FEWEST_BANDS, _FEWEST_TILES = 12, 4, 60
_MEDIAN_ERROR = 0.9
"""The relative standard error of the median power of n tiles of noise, times the root of n."""
_MODEL_ERROR = 0.01
"""That which no number of tiles removes."""
_STEADY = 0.6
"""This share of a band's tiles count: those whose mean changes least, which says nothing of their noise."""
_CLIPPED = 0.05
"""A band is left out if this share of its tiles have a pixel at the darkest or brightest level of all."""
_RESTLESS = 1.1
"""So is one whose change is this much coarser than in the finest band, as motion is."""
_STRAIGHT = 2.5
"""The bands may lie off the line by this many standard errors, as a root mean square."""
_PRECISE = 0.2
"""The offset's standard error must be under this share of the usual light above it."""


def _sample(clip: Clip) -> np.ndarray:
    """(pairs, 2, y, x) float32: successive frames from all through the clip, in whole tiles."""
    frames, height, width = clip.shape
    rows = min(height, _SAMPLE_ROWS) // _TILE * _TILE
    length = 2 * int(np.clip(_SAMPLE_VOXELS // (2 * _RUNS * rows * width), 1, _LONGEST_RUN // 2))
    length = min(length, frames // 2 * 2)
    starts = np.linspace(0, frames - length, min(_RUNS, frames // length)).astype(int).tolist()
    part = np.s_[:, (height - rows) // 2 : (height + rows) // 2, : width // _TILE * _TILE]
    sample = np.array([read_frames(clip.data, slice(t, t + length))[part].astype(np.float32) for t in starts])
    return sample.reshape(-1, 2, *sample.shape[2:])


def _tiles(pairs: np.ndarray) -> np.ndarray:
    """(5, tiles): the mean level, the power of the finest, a coarser and the mean change, and the share clipped."""
    change = pairs[:, 1] - pairs[:, 0]
    upper, lower = (change[:, row::2, ::2] - change[:, row::2, 1::2] for row in (0, 1))
    fine, coarse = (pool(np.square(part), _TILE // 2) for part in (upper - lower, upper + lower))
    clipped = ((pairs == pairs.min()) | (pairs == pairs.max())).any(1).astype(np.float32)
    level, step = pool(pairs.mean(1), _TILE), np.square(pool(change, _TILE))
    tiles = np.array([level, fine, coarse, step, pool(clipped, _TILE)]).reshape(5, -1)
    return tiles[:, (change != 0).any((1, 2)).repeat(fine[0].size)]  # a repeated frame has no noise


def estimate_offset(clip: Clip) -> float:
    """The camera's offset in grey levels, or 0 unless the clip's noise fixes it well. Colour video never does."""
    if len(clip.data.shape) > 3 or min(clip.shape[1:]) < _TILE:
        return 0.0
    pairs = _sample(clip)
    if np.abs(pairs).max() > _BRIGHTEST:
        return 0.0
    level, fine, coarse, step, clipped = _tiles(pairs)
    if len(level) < _FEWEST_BANDS * _FEWEST_TILES:
        return 0.0
    order = level.argsort()
    darkest, usual, brightest = level[order[[_FEWEST_TILES // 2, len(order) // 2, -_FEWEST_TILES]]]
    # Bands widen with the level, since bright places are few.
    edges = darkest + (brightest - darkest) * np.linspace(0, 1, _BANDS + 1)[1:-1] ** 1.5
    bands = [own for own in np.split(order, level[order].searchsorted(edges)) if len(own) >= _FEWEST_TILES]
    bands = [own[step[own] <= np.quantile(step[own], _STEADY)] for own in bands]
    rows = [(*np.median([level[own], fine[own], coarse[own]], 1), np.mean(clipped[own] > 0), len(own)) for own in bands]
    at, power, coarser, cut, count = np.array(rows).T
    error = np.hypot(_MEDIAN_ERROR / np.sqrt(count), _MODEL_ERROR)
    good = (cut < _CLIPPED) & (power > 0)
    grain = coarser / np.where(good, power, np.nan)
    good &= grain * (1 - 2 * error) <= _RESTLESS * (grain * (1 + 2 * error))[good].min(initial=np.inf)
    if good.sum() < _FEWEST_BANDS:
        return 0.0
    at, power, error = at[good] - usual, power[good], (error * power)[good]
    (slope, height), covariance = np.polyfit(at, power, 1, w=1 / error, cov="unscaled")
    misfit = np.sqrt(np.mean(np.square((slope * at + height - power) / error)))
    if slope <= 0 or misfit > _STRAIGHT or (light := height / slope) <= usual - darkest:
        return 0.0
    doubt = max(misfit, 1) * np.sqrt([light, -1] @ covariance @ [light, -1]) / slope
    if doubt > _PRECISE * light or usual - light < 2 * doubt:  # an offset that cannot be told from none is none
        return 0.0
    return round(float(usual - light), 1 - math.floor(math.log10(doubt)))
