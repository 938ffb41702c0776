"""A fixed view that is mostly hidden all the time, as behind leaves close to the lens.

No frame shows enough of it to be recognised, so it has no shot. But glimpses of it come back exactly and at the same
place throughout the clip, which nothing does before a moving camera.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from napari_spacetime.core.clip import read_frames
from napari_spacetime.core.lazy import Volume
from napari_spacetime.core.planes import dilate, erode, quantile
from napari_spacetime.core.pyramid import resample
from napari_spacetime.discovery.background.recurrence import FEWEST_SAMPLES, MOST_SAMPLES, members, trace_background
from napari_spacetime.discovery.images.cells import Grid, erode_square
from napari_spacetime.discovery.images.planes import Photometry, evenly_spaced, texture_plane

_MOST_VALUES = 2**24
"""Fewer frames are compared if their cells would hold more values."""
_BLEED = 2.0
"""Glimpses are small, and blur and codecs tint them with what is around. So they get so many times the tolerance."""
_TRACED = 0.7
"""The share of the view whose background has to be found."""
_LASTING = 0.4
"""The share of the clip from the first to the last glimpse of a typical cell. What only changes slowly has less."""
_DETAIL_SHOWN, _SHOWING = 0.55, 0.8
"""Whole patches of detail have to come back the first share as often as any two cells both do, in the second share of
frames. Before a moving camera only plain areas come back, by chance, and after a cut nothing does."""
_GAINS = np.exp(np.linspace(-0.5, 0.5, 51), dtype=np.float32)
"""The exposures that are tried for each frame,"""
_GAIN_CELLS = 1000
"""on about so many cells."""


@dataclass(frozen=True)
class HiddenView:
    """What is known of such a view."""

    photometry: Photometry
    """Without noise: the glimpses agree closely, and what was measured as noise was the things before them."""
    background: np.ndarray
    gains: np.ndarray
    """The exposure of each sample."""


def find_hidden_view(
    frames: Volume, samples: Volume, photometry: Photometry, checkpoint: Callable[[], None]
) -> HiddenView | None:
    """The background of a clip from its glimpses, or None if they do not show one fixed view."""
    photometry = replace(photometry, noise=(0.0, 0.0), passes=1, fringes=False)
    grid = Grid(photometry, frames.shape[1:3])
    source = samples if samples.shape[0] >= MOST_SAMPLES else frames
    times = evenly_spaced(np.arange(source.shape[0]), min(_MOST_VALUES // (3 * math.prod(grid.shape)), MOST_SAMPLES))
    if len(times) < 2 * FEWEST_SAMPLES:
        return None

    def pooled(volume: Volume, t: int) -> np.ndarray:
        checkpoint()
        return grid.pool(*grid.pixels(read_frames(volume, t)[None]))[0]

    cells = np.stack([pooled(source, t) for t in times.tolist()])
    bare, picture = _glimpses(grid, cells)
    if bare.any(0).mean() < _TRACED / 3:  # too little even to tell the exposure
        return None
    # What covers the view changes the exposure, which the first glimpses now tell.
    gains = np.array([_exposure(grid, one, picture) for one in cells])
    bare, picture = _glimpses(grid, cells / gains[:, None, None, None])
    if not _is_one_view(grid, bare, picture):
        return None
    total, count = np.zeros((len(picture), *frames.shape[1:3]), np.float32), np.zeros(frames.shape[1:3], np.float32)
    for t, gain, shown in zip(times.tolist(), gains, bare | ~bare.any(0), strict=True):
        checkpoint()
        shown = resample(shown, (grid.side, grid.side), count.shape, (1, 1))
        total += photometry.planes(read_frames(source, t)) * (shown / gain)
        count += shown
    exposures = [_exposure(grid, pooled(samples, k), picture) for k in range(samples.shape[0])]
    return HiddenView(photometry, total / count, np.array(exposures))


def _glimpses(grid: Grid, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each sample is bare, and the background's cells; NaN where none is."""
    tolerance = np.full(grid.shape, _BLEED * grid.photometry.typical_tolerance, np.float32)
    unknown = np.zeros(grid.shape, bool)
    bare = members(trace_background(cells, tolerance, unknown.astype(np.uint64), unknown), len(cells))
    return bare, np.einsum("kcyx,kyx->cyx", cells, bare) / np.where(bare.any(0), bare.sum(0), np.nan).astype(np.float32)


def _exposure(grid: Grid, cells: np.ndarray, picture: np.ndarray) -> np.float32:
    """The gain under which most cells show the `picture`."""
    stride = max(picture[0].size // _GAIN_CELLS, 1) | 1
    seen, known = (values.reshape(len(values), -1)[:, ::stride] for values in (cells, picture))
    errors = np.abs(seen / _GAINS[:, None, None] - known).max(1)
    return _GAINS[np.fmin(errors, grid.photometry.floor / 2).sum(1).argmin()]


def _is_one_view(grid: Grid, bare: np.ndarray, picture: np.ndarray) -> bool:
    traced, plane = bare.any(0), texture_plane(picture)
    spans = len(bare) - bare[::-1].argmax(0) - bare.argmax(0)
    detail = dilate(plane) - erode(plane) > grid.photometry.floor
    shown = (erode_square(bare, 1) & detail).sum((1, 2))
    return bool(
        traced.mean() >= _TRACED
        and quantile(spans[traced], 0.5) > _LASTING * len(bare)
        and np.mean(shown > max(_DETAIL_SHOWN * bare.mean() ** 2 * detail.sum(), grid.min_area)) > _SHOWING
    )
