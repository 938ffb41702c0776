"""Label volumes that the user can paint on without changing the result, or the saved folder, behind them."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from napari_spacetime.core import scratch
from napari_spacetime.core.lazy import LazyVolume, Volume, fetch

_COPY_VOXELS = 2**22
"""Up to here, a copy takes less time than napari needs to show it, and other plugins get a plain array."""


class Paintable(LazyVolume):
    """Reads frames from `base` until they are written to; those frames then live in scratch space."""

    def __init__(self, base: Volume, dtype: DTypeLike) -> None:
        super().__init__(self._read, base.shape, dtype)
        self.base = base
        self.painted: set[int] = set()
        self.writes = 0
        self._store: Volume = None

    def _read(self, start: int, stop: int) -> np.ndarray:
        frames = np.array(fetch(self.base, slice(start, stop)), self.dtype)
        for frame in self.painted.intersection(range(start, stop)):
            frames[frame - start] = self._store[frame]
        return frames

    def __setitem__(self, key: Any, value: Any) -> None:
        (when, *where), _ = self._expand(key)
        frames = np.arange(len(self))[when]
        if any(np.ndim(index) for index in (when, *where)):
            self._set_voxels(frames, where, value)
            return
        values = np.broadcast_to(value, np.broadcast_to(0, self.shape)[when, *where].shape)
        for frame, part in zip(frames, values, strict=True) if frames.ndim else [(frames, values)]:
            self._set_frame(int(frame), tuple(where), part)

    def _set_voxels(self, frames: np.ndarray, where: list[Any], value: Any) -> None:
        if any(isinstance(index, slice) for index in where):
            raise IndexError("Index a large label volume with slices, or with an array for each axis.")
        frames, rows, columns, values = np.broadcast_arrays(frames, *where, value)
        for frame in np.unique(frames):
            here = frames == frame
            self._set_frame(int(frame), (rows[here], columns[here]), values[here])

    def _set_frame(self, frame: int, where: tuple[Any, ...], value: Any) -> None:
        if self._store is None:
            self._store = scratch.allocate(self.shape, self.dtype)
        original = fetch(self.base, frame)
        picture = np.array(self._store[frame] if frame in self.painted else original, self.dtype)
        picture[where] = value
        self.writes += 1
        if np.array_equal(picture, original):
            self.painted.discard(frame)
        else:
            self._store[frame] = picture
            self.painted.add(frame)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Paintable":
        twin = Paintable(self.base, self.dtype)
        for frame in self.painted:
            twin[frame] = self[frame]
        return twin


def paintable(labels: Volume, highest: int = 0) -> Volume:
    """A writable stand-in for `labels`, of which `highest` is the largest.

    It has 16 bits where they suffice: napari compiles a kernel before it can show wider labels.
    """
    dtype = np.uint16 if highest < 2**16 else np.uint32
    if len(labels.shape) == 2 or math.prod(labels.shape) <= _COPY_VOXELS:
        return np.array(fetch(labels), dtype)
    return Paintable(labels, dtype)
