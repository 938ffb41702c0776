"""Matching a clip with a result or labels that cover only a part of it, or cover it more coarsely."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from napari_spacetime.core.clip import Clip
from napari_spacetime.core.geometry import Geometry
from napari_spacetime.core.lazy import LazyVolume, Volume, fetch
from napari_spacetime.core.regrid import Regridding
from napari_spacetime.errors import SpacetimeError


@dataclass(frozen=True)
class Placed:
    """Labels, and where they lie in the source."""

    volume: Volume
    """(t, y, x), or (y, x) for all frames."""
    geometry: Geometry
    ignored: tuple[int, ...] = ()
    """Labels that count as 0."""
    result: Any = field(default=None, kw_only=True)
    """The result that they belong to, if any."""

    def on(self, clip: Clip) -> tuple[Clip, Volume]:
        """The part of `clip` that the labels cover, and the label at the centre of each of its pixels."""
        own, other, still = clip.geometry, self.geometry, len(self.volume.shape) == 2
        grid = Regridding((1, *self.volume.shape) if still else self.volume.shape, other, clip.shape, own)
        indices, inside = grid.indices, [np.flatnonzero(covered) for covered in grid.covered]
        inside[0] = np.arange(clip.shape[0]) if still else inside[0]
        if not all(map(len, inside)):
            raise SpacetimeError(f"The labels lie outside the frames and pixels of {clip.name} that are measured.")
        (start, stop), (top, bottom), (left, right) = ((int(part[0]), int(part[-1]) + 1) for part in inside)
        clip = clip.select((start, stop), (top, bottom, left, right))
        rows, columns = indices[1][top:bottom], indices[2][left:right]
        if still:
            return clip, fetch(self.volume)[rows[:, None], columns]
        if clip.shape == tuple(self.volume.shape) and own.downscale == other.downscale and not self.ignored:
            return clip, self.volume
        read = partial(_read_labels, self.volume, self.ignored, int(indices[0][start]), rows, columns)
        return clip, LazyVolume(read, clip.shape, self.volume.dtype)


def _read_labels(
    volume: Volume, ignored: tuple[int, ...], first: int, rows: np.ndarray, columns: np.ndarray, start: int, stop: int
) -> np.ndarray:
    labels = fetch(volume, slice(first + start, first + stop)).take(rows, 1).take(columns, 2)
    return labels * ~np.isin(labels, ignored) if ignored else labels


def part_under(clip: Clip, geometry: Geometry, shape: tuple[int, ...]) -> Clip:
    """Cut and downscale a clip as was done for a result.

    Parameters
    ----------
    clip : Clip
        The whole source, or any part of it that holds the result's.
    geometry : Geometry
    shape : tuple of int
        The result's place, and its (t, y, x).

    Returns
    -------
    Clip
        Of that shape.

    Examples
    --------
    >>> clip = Clip(np.zeros((9, 40, 40)))
    >>> part_under(clip, Geometry(origin=(2, 8, 0), downscale=2), (5, 10, 10)).geometry.origin
    (2, 8, 0)
    """
    own = clip.geometry
    (t, y, x), factor = np.subtract(geometry.origin, own.origin).tolist(), geometry.downscale // own.downscale
    y, x = y // own.downscale, x // own.downscale
    ends = (t + shape[0], y + shape[1] * factor, x + shape[2] * factor)
    if min(t, y, x) < 0 or geometry.downscale % own.downscale or np.greater(ends, clip.shape).any():
        raise SpacetimeError(f"The result covers frames or pixels that {clip.name} lacks; give the clip that it is of.")
    return clip.select((t, ends[0]), (y, ends[1], x, ends[2]), factor)
