"""Lazy volumes that are mostly zero."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from napari_spacetime.core.blocks import frame_ranges, map_blocks
from napari_spacetime.core.lazy import LazyVolume

_BLOCK_VOXELS = 2**22


class DrawnVolume(LazyVolume):
    """A lazy volume whose frames from `start` on are drawn by `draw(start, out)` into an array of zeros.

    Loading it whole copies nothing, and never touches the memory of frames that stay empty.
    """

    def __init__(self, draw: Callable[[int, np.ndarray], None], shape: tuple[int, ...], dtype: DTypeLike) -> None:
        super().__init__(partial(_read, draw, shape[1:], dtype), shape, dtype)
        self.draw = draw

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        out = np.zeros(self.shape, self.dtype)
        length = max(_BLOCK_VOXELS * len(out) // max(self.size, 1), 4)
        blocks = [(start, out[start:stop]) for start, stop in frame_ranges(len(out), length)]
        list(map_blocks(self.draw, blocks, local=True))
        return out.astype(dtype or self.dtype, copy=False)


def _read(
    draw: Callable[[int, np.ndarray], None], shape: tuple[int, ...], dtype: DTypeLike, start: int, stop: int
) -> np.ndarray:
    out = np.zeros((stop - start, *shape), dtype)
    draw(start, out)
    return out
