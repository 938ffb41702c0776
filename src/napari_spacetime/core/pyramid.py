"""Pooling and the spatial pyramid, on stacks of planes."""

import math

import numpy as np
from numba import float32, uint64

from napari_spacetime.core.jit import kernel
from napari_spacetime.core.planes import blur


@kernel
def _halve(planes: np.ndarray, out: np.ndarray) -> None:
    for n in range(len(out)):
        for y in range(out.shape[1]):
            upper, lower, to = planes[n, 2 * y], planes[n, 2 * y + 1], out[n, y]
            for x in range(len(to)):
                left, right = uint64(2 * x), uint64(2 * x + 1)
                to[x] = float32(0.25) * (upper[left] + lower[left] + upper[right] + lower[right])


def pool(planes: np.ndarray, size: int) -> np.ndarray:
    """Means of `size` × `size` squares of the last two axes. Rows and columns that are left over are dropped."""
    if size == 1:
        return planes
    if size % 2 == 0 and planes.dtype == np.float32 and planes.flags.c_contiguous and planes.flags.writeable:
        count, (height, width) = math.prod(planes.shape[:-2]), planes.shape[-2:]
        out = np.empty((count, height // 2, width // 2), np.float32)
        _halve(planes.reshape(count, height, width), out)
        return pool(out.reshape(*planes.shape[:-2], *out.shape[1:]), size // 2)
    height, width = (n // size * size for n in planes.shape[-2:])
    rows = planes[..., 0:height:size, :width] + planes[..., 1:height:size, :width]
    for i in range(2, size):
        rows += planes[..., i:height:size, :width]
    out = rows[..., 0::size] + rows[..., 1::size]
    for i in range(2, size):
        out += rows[..., i::size]
    out *= 1 / size**2
    return out


def pool_frames(values: np.ndarray, length: int) -> np.ndarray:
    """Means of runs of `length` along the first axis; the last run may be shorter."""
    total, count = values[::length].copy(), np.ones(-(-len(values) // length), np.float32)
    for first in range(1, length):
        part = values[first::length]
        total[: len(part)] += part
        count[: len(part)] += 1
    total /= count.reshape(-1, *[1] * (total.ndim - 1))
    return total


def pyramid(grey: np.ndarray, levels: int) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """`levels` versions of the frames, each half the size of the last: as they are, and blurred."""
    sharp, smooth = [grey], [blur(grey)]
    while len(sharp) < levels:
        sharp.append(pool(smooth[-1], 2))
        smooth.append(blur(sharp[-1]))
    return sharp, smooth


def enlarge(plane: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A small (y, x) `plane` stretched over a frame of `shape`, by linear interpolation."""
    for axis, length in enumerate(shape):
        have = plane.shape[axis]
        below, share = np.divmod(((np.arange(length) + 0.5) * have / length - 0.5).clip(0, have - 1), 1)
        lower, upper = (plane.take(below.astype(int) + k, axis, mode="clip") for k in (0, 1))
        plane = lower + np.expand_dims(share.astype(np.float32), 1 - axis) * (upper - lower)
    return plane


def resample(values: np.ndarray, cell: tuple[int, ...], shape: tuple[int, ...], to: tuple[int, ...]) -> np.ndarray:
    """`values` on a lattice of `cell`, at the middles of the cells of another, of `shape` and cells `to`."""
    for axis, (have, count, want) in enumerate(zip(cell, shape, to, strict=True)):
        if (have, values.shape[axis]) != (want, count):
            values = values.take((np.arange(count) * want + want // 2) // have, axis, mode="clip")
    return values
