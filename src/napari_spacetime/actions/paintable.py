"""Label volumes that the user can paint on without changing the result, or the saved folder, behind them."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from napari_spacetime.core import scratch
from napari_spacetime.core.lazy import Volume, fetch
from napari_spacetime.core.paintable import PaintableVolume

_COPY_VOXELS = 2**22
"""Up to here, a copy takes less time than napari needs to show it, and other plugins get a plain array."""


class Paintable(PaintableVolume):
    """Reads frames from `base` until they are written to; those frames then live in scratch space."""

    def __init__(self, base: Volume, dtype: DTypeLike) -> None:
        super().__init__(self._read, base.shape, dtype)
        self.base = base
        self.painted: dict[int, int] = {}
        """The frames that differ from `base`, each with the number of the write that last changed it."""
        self.writes = 0
        self._store: Volume = None

    def _read(self, start: int, stop: int) -> np.ndarray:
        frames = np.array(fetch(self.base, slice(start, stop)), self.dtype)
        for frame in filter(self.painted.__contains__, range(start, stop)):
            frames[frame - start] = self._store[frame]
        return frames

    def put_frame(self, t: int, old: np.ndarray, new: np.ndarray) -> None:
        """Keep a frame in scratch space, unless it is as `base` has it."""
        self.writes += 1
        if np.array_equal(new, fetch(self.base, t) if t in self.painted else old):
            self.painted.pop(t, None)
            return
        if self._store is None:
            self._store = scratch.allocate(self.shape, self.dtype)
        self._store[t] = new
        self.painted[t] = self.writes

    def __deepcopy__(self, memo: dict[int, Any]) -> "Paintable":
        twin = Paintable(self.base, self.dtype)
        for frame in self.painted:
            twin[frame] = self[frame]
        return twin


def paintable(labels: Volume, highest: int = 0, dtype: DTypeLike | None = None) -> Volume:
    """A writable stand-in for `labels`, of which `highest` is the largest.

    Unless a `dtype` is given, it has 16 bits where they suffice: napari compiles a kernel to show wider labels.
    """
    if dtype is None:
        dtype = np.uint16 if highest < 2**16 else np.uint32
    if len(labels.shape) == 2 or math.prod(labels.shape) <= _COPY_VOXELS:
        return np.array(fetch(labels), dtype)
    return Paintable(labels, dtype)
