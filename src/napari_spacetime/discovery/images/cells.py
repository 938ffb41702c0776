"""Frames at low resolution. A cell is the mean of a small square of pixels; those left over join the last cell."""

import math

import numpy as np

from napari_spacetime.core.jit import kernel
from napari_spacetime.core.planes import blur
from napari_spacetime.core.pyramid import pool
from napari_spacetime.discovery.images.planes import Photometry

_CELLS_ACROSS_SMALLEST = 3
"""The smallest object is at least this many cells wide."""
_LARGEST_CELL = 4
"""Pixels. Larger cells would lose thin parts, such as legs and tails."""


class Grid:
    """The cells of frames of one (y, x) `shape`."""

    def __init__(self, photometry: Photometry, shape: tuple[int, ...]) -> None:
        self.photometry = photometry
        widest = min(math.sqrt(photometry.min_area), *shape[:2]) // _CELLS_ACROSS_SMALLEST
        self.side = int(min(max(widest, 1), _LARGEST_CELL))
        self.shape = (shape[0] // self.side, shape[1] // self.side)
        self.min_area = photometry.min_area / self.side**2
        """The smallest object, in cells."""
        # Each pass of the blur adds half a pixel² to its variance, and pooling counts as side² / 4 passes.
        self.passes = math.ceil(max(photometry.passes - self.side**2 / 4, 0) / self.side**2)

    def pixels(self, frames: np.ndarray) -> tuple[np.ndarray, np.float32, np.float32]:
        """Frames as kernels take them, (n, y, x, c) and read-only, with the black level and gain that make planes."""
        black, gain = self.photometry.black, 1 / self.photometry.span
        if frames.dtype != np.uint8:  # so that there are only two versions of each kernel to compile
            frames, black, gain = np.stack([np.moveaxis(self.photometry.planes(one), 0, -1) for one in frames]), 0, 1
        values = np.ascontiguousarray(frames).reshape(*frames.shape[:3], -1)
        values.flags.writeable = False
        return values, np.float32(black), np.float32(gain)

    def pool(self, values: np.ndarray, black: np.float32, gain: np.float32) -> np.ndarray:
        """The smoothed (n, c, rows, columns) cells of what `pixels` gave."""
        count, height, width, planes = values.shape
        cells, sums = np.empty((count, planes, *self.shape), np.float32), np.empty((2, width * planes), np.float32)
        _pool(values.reshape(count, height, -1), self.side, black, gain, sums, cells)
        return blur(cells, self.passes)

    def pool_planes(self, planes: np.ndarray) -> np.ndarray:
        """The smoothed cells of (c, y, x) planes."""
        return blur(np.ascontiguousarray(pool(planes, self.side)), self.passes)

    def motion(self, motion: np.ndarray) -> np.ndarray:
        """A camera motion in pixels, as one in cells."""
        return motion / (1, 1, self.side)

    def tolerance(self, cells: np.ndarray) -> np.ndarray:
        """The difference up to which each cell agrees with a picture of the same scene."""
        return self.photometry.tolerance(cells, slack=self.photometry.shared_slack / self.side)


def dilate_square(masks: np.ndarray, radius: int, value: bool = True) -> np.ndarray:
    """Spread a `value` by a square of `radius` 1 or more. On many small masks it is far quicker than `dilate`."""
    height, width = masks.shape[-2:]
    flat = np.ascontiguousarray(masks).view(np.uint8).reshape(-1, height * width)
    out = np.empty_like(flat)
    _dilate(flat, radius, width, np.uint8(not value), np.zeros((2, height * width + 2), np.uint8), out)
    return out.view(bool).reshape(masks.shape)


def erode_square(masks: np.ndarray, radius: int) -> np.ndarray:
    """Erode a stack of masks by a square. The frame's edge erodes nothing."""
    return dilate_square(masks, radius, value=False)


@kernel
def _pool(
    rows: np.ndarray, side: int, black: np.float32, gain: np.float32, sums: np.ndarray, cells: np.ndarray
) -> None:
    """`rows` is (n, y, x * c), with at least `side` pixels for each of `cells`. `sums` is room for two of its rows.

    There are 1 or 3 planes, and `side` is at most 4. Each case has its own loop, since only fixed strides vectorise.
    """
    count, planes, height, width = cells.shape
    pixels = rows.shape[2] // planes
    down, scale, offset = sums[0], gain / np.float32(side * side), black * gain
    red, green, blue = sums[1], sums[1, pixels:], sums[1, 2 * pixels :]
    for k in range(count * height):
        n, i = k // height, k % height
        row = rows[n, i * side]
        for x in range(len(row)):
            down[x] = row[x]
        for y in range(1, side):
            row = rows[n, i * side + y]
            for x in range(len(row)):
                down[x] += np.float32(row[x])
        for x in range(pixels if planes == 3 else 0):
            red[x], green[x], blue[x] = down[3 * x], down[3 * x + 1], down[3 * x + 2]
        for c in range(planes):
            line, target = sums[planes // 3, c * pixels :], cells[n, c, i]
            if side == 1:
                for j in range(width):
                    target[j] = line[j] * scale - offset
            elif side == 2:
                for j in range(width):
                    target[j] = (line[2 * j] + line[2 * j + 1]) * scale - offset
            elif side == 3:
                for j in range(width):
                    target[j] = (line[3 * j] + line[3 * j + 1] + line[3 * j + 2]) * scale - offset
            else:
                for j in range(width):
                    target[j] = (line[4 * j] + line[4 * j + 1] + line[4 * j + 2] + line[4 * j + 3]) * scale - offset


@kernel
def _dilate(masks: np.ndarray, radius: int, width: int, invert: np.uint8, work: np.ndarray, out: np.ndarray) -> None:
    """Each of `masks` and `out` is a flat picture of this `width`. `work` is zeros for two, with one more at each end.

    Whole pictures are shifted at once, since their rows are short.
    """
    size, padded, joined = masks.shape[1], work[0], work[1]
    for p in range(size):
        joined[p] = 1
    for p in range(0, size, width):  # the start of a row is no neighbour of the last one's end
        joined[p] = 0
    for n in range(len(masks)):
        source, target = masks[n], out[n]
        for _ in range(radius):
            for p in range(size):
                padded[p + 1] = source[p] ^ invert
            upper, lower, below = padded[1:], padded[1 + width :], source[width:]
            for p in range(size - width):
                upper[p] |= below[p] ^ invert
            for p in range(size - width):
                lower[p] |= source[p] ^ invert
            for p in range(size):
                target[p] = (padded[p] & joined[p] | padded[p + 1] | padded[p + 2] & joined[p + 1]) ^ invert
            source = target
