"""Reading regions and objects on an annotation's own grid."""

from collections.abc import Callable
from typing import Any

import numpy as np

from napari_spacetime.core.clip import Clip, Geometry
from napari_spacetime.core.lazy import Volume, fetch
from napari_spacetime.core.result import Result
from napari_spacetime.errors import SpacetimeError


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


def frame_reader(
    volume: Volume, place: Geometry | None, shape: tuple[int, int, int], geometry: Geometry, beyond: int = -1
) -> Callable[[int], np.ndarray]:
    """Reads `volume`, which lies at `place`, as frames of the grid `shape` at `geometry`, padded."""
    if place is None and tuple(volume.shape) != shape:
        raise SpacetimeError(f"The labels have the shape {tuple(volume.shape)}, and the clip has {shape}.")
    place = place or geometry
    times, rows, columns = (
        np.floor((np.arange(n) * step + shift - place.translate[axis]) / place.scale[axis] + 0.5).astype(int)
        for axis, (n, step, shift) in enumerate(zip(shape, geometry.scale, geometry.translate, strict=True))
    )
    outside = np.logical_or.outer((rows < 0) | (rows >= volume.shape[1]), (columns < 0) | (columns >= volume.shape[2]))
    same_grid = tuple(volume.shape[1:]) == shape[1:] and not outside.any() and place.scale == geometry.scale

    def read(t: int) -> np.ndarray:
        if not 0 <= times[t] < volume.shape[0]:
            return np.full(shape[1:], beyond, np.int64)
        frame = fetch(volume, int(times[t])).astype(np.int64)
        if not same_grid:
            frame = frame.take(rows, 0, mode="clip").take(columns, 1, mode="clip")
            frame[outside] = beyond
        return frame

    return read
