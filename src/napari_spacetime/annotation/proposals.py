"""Reading regions and objects on an annotation's own grid."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from napari_spacetime.core.clip import Clip, Geometry
from napari_spacetime.core.lazy import LazyVolume, Volume, fetch
from napari_spacetime.core.regrid import Regridding
from napari_spacetime.core.result import Result
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.tracking.given import ground_labels


def label_volume(source: Any) -> tuple[Volume, Geometry | None]:
    """The (t, y, x) labels of a result, a clip of labels or an array, and their place in the source if known."""
    if isinstance(source, Result):
        volume = getattr(source, "labels", getattr(source, "visible", None))
        if volume is None:
            raise SpacetimeError(f"A result of kind {source.kind} has no regions or objects.")
    else:
        volume = source.data if isinstance(source, Clip) else source
    if len(getattr(volume, "shape", ())) != 3 or 0 in volume.shape:
        raise SpacetimeError(f"Expected (t, y, x) labels, not the shape {tuple(getattr(volume, 'shape', ()))}.")
    if np.dtype(volume.dtype).kind not in "bui":
        raise SpacetimeError(f"Labels are whole numbers, and these are {volume.dtype} values.")
    return volume, source.geometry if isinstance(source, Result | Clip) else None


def without_background(volume: Volume, result: Any) -> Volume:
    """The labels of `result`, perhaps as the user has painted them since, with 0 for its background."""
    if not (background := ground_labels(result)):
        return volume
    return LazyVolume(partial(_read_without, volume, background), volume.shape, volume.dtype)


def _read_without(volume: Volume, background: tuple[int, ...], start: int, stop: int) -> np.ndarray:
    labels = fetch(volume, slice(start, stop))
    return labels * ~np.isin(labels, background)


def frame_reader(
    volume: Volume, place: Geometry | None, shape: tuple[int, int, int], geometry: Geometry, beyond: int = -1
) -> Callable[[int], np.ndarray]:
    """Reads `volume`, which lies at `place`, as frames of the grid `shape` at `geometry`, padded."""
    if place is None and tuple(volume.shape) != shape:
        raise SpacetimeError(f"The labels have the shape {tuple(volume.shape)}, and the clip has {shape}.")
    grid = Regridding(volume.shape, place or geometry, shape, geometry)

    def read(t: int) -> np.ndarray:
        if not grid.covered[0][t]:
            return np.full(shape[1:], beyond, np.int64)
        return grid.picture(fetch(volume, int(grid.indices[0][t])).astype(np.int64), beyond)

    return read
