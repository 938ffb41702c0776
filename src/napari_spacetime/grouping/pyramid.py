"""Blurring, pooling, morphology and the spatial pyramid, on stacks of planes."""

import numpy as np
from numba import float32, uint64

from napari_spacetime.core.jit import kernel


@kernel
def _blur(planes: np.ndarray, out: np.ndarray, row: np.ndarray) -> None:
    count, height, width = planes.shape
    for n in range(count):
        for y in range(height):
            above, below = uint64(max(y - 1, 0)), uint64(min(y + 1, height - 1))
            for x in range(width):
                row[x + 1] = planes[n, above, x] + planes[n, below, x] + float32(2) * planes[n, y, x]
            row[0], row[width + 1] = row[1], row[width]
            for x in range(width):
                out[n, y, x] = float32(1 / 16) * (row[x] + row[x + 2] + float32(2) * row[x + 1])


def blur(planes: np.ndarray) -> np.ndarray:
    """The binomial filter (1, 2, 1) / 4 along the last two axes, with edges repeated."""
    flat = np.ascontiguousarray(planes, np.float32).reshape(-1, *planes.shape[-2:])
    out = np.empty_like(flat)
    _blur(flat, out, np.empty(flat.shape[2] + 2, np.float32))
    return out.reshape(planes.shape)


def pool(planes: np.ndarray, size: int) -> np.ndarray:
    """Means of `size` × `size` squares of the last two axes. Rows and columns that are left over are dropped."""
    if size == 1:
        return planes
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


def dilate(planes: np.ndarray) -> np.ndarray:
    """The greatest value in each 3 × 3 square of the last two axes."""
    for _ in range(2):
        out = planes.copy()
        np.maximum(out[..., 1:, :], planes[..., :-1, :], out=out[..., 1:, :])
        np.maximum(out[..., :-1, :], planes[..., 1:, :], out=out[..., :-1, :])
        planes = out.swapaxes(-1, -2)
    return planes


def erode(planes: np.ndarray) -> np.ndarray:
    """The least value in each 3 × 3 square of the last two axes."""
    return -dilate(-planes)


def pyramid(grey: np.ndarray, levels: int) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """`levels` versions of the frames, each half the size of the last: as they are, and blurred."""
    sharp, smooth = [grey], [blur(grey)]
    while len(sharp) < levels:
        sharp.append(pool(smooth[-1], 2))
        smooth.append(blur(sharp[-1]))
    return sharp, smooth
