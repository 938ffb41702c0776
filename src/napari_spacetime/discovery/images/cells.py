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

    def pixels(self, frame: np.ndarray) -> tuple[np.ndarray, np.float32, np.float32]:
        """A frame as kernels take it, (y, x, c) and read-only, with the black level and the gain that make planes."""
        black, gain = self.photometry.black, 1 / self.photometry.span
        if frame.dtype != np.uint8:  # so that there are only two versions of each kernel to compile
            frame, black, gain = np.moveaxis(self.photometry.planes(frame), 0, -1), 0.0, 1.0
        values = np.ascontiguousarray(frame).reshape(*frame.shape[:2], -1)
        values.flags.writeable = False
        return values, np.float32(black), np.float32(gain)

    def pool(self, values: np.ndarray, black: np.float32, gain: np.float32) -> np.ndarray:
        """The smoothed (c, rows, columns) cells of what `pixels` gave."""
        cells = np.empty((values.shape[2], *self.shape), np.float32)
        sums = np.empty((2, values.shape[1] * values.shape[2]), np.float32)
        _pool(values.reshape(len(values), -1), self.side, black, gain, sums, cells)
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


def enlarge(values: np.ndarray, factor: int, shape: tuple[int, ...]) -> np.ndarray:
    """Each value in a square of side `factor`, to fill a (y, x) `shape`. The last ones take what is left over."""
    rows, columns = (np.minimum(np.arange(n) // factor, m - 1) for n, m in zip(shape, values.shape[-2:], strict=True))
    return values.take(rows, -2).take(columns, -1)


def widen(masks: np.ndarray, radius: int) -> np.ndarray:
    """Dilate a stack of masks by a square. On many small masks it is several times quicker than `dilate`."""
    masks = np.ascontiguousarray(masks)
    flat = masks.view(np.uint8).reshape(-1, *masks.shape[-2:])
    out = np.empty_like(flat)
    _widen(
        flat, radius, np.zeros(flat.shape[2] * flat.shape[1] + 2 * radius * flat.shape[1] + 2 * radius, np.uint8), out
    )
    return out.view(bool).reshape(masks.shape)


def narrow(masks: np.ndarray, radius: int) -> np.ndarray:
    """Erode a stack of masks by a square. The frame's edge erodes nothing."""
    return ~widen(~masks, radius)


@kernel
def _pool(
    rows: np.ndarray, side: int, black: np.float32, gain: np.float32, sums: np.ndarray, cells: np.ndarray
) -> None:
    """`rows` is (y, x * c), with at least `side` pixels for each of `cells`. `sums` is room for two of its rows."""
    planes, height, width = cells.shape
    down, across, scale = sums[0], sums[1], gain / np.float32(side * side)
    for i in range(height):
        row = rows[i * side]
        for x in range(len(row)):
            down[x] = row[x]
        for k in range(1, side):
            row = rows[i * side + k]
            for x in range(len(row)):
                down[x] += np.float32(row[x])
        for x in range(len(row)):
            across[x] = down[x] * scale - black * gain
        for k in range(1, side):
            beside = down[k * planes :]
            for x in range(len(beside)):
                across[x] += beside[x] * scale
        for c in range(planes):
            target, at, stride = cells[c, i], np.uint64(c), np.uint64(side * planes)
            for j in range(width):
                target[j] = across[at]
                at += stride


@kernel
def _widen(masks: np.ndarray, radius: int, padded: np.ndarray, out: np.ndarray) -> None:
    """`padded` holds zeros: a mask with `radius` more on each side of each row, and as many again at the end."""
    count, height, width = masks.shape
    pitch = width + 2 * radius
    for n in range(count):
        source, target = masks[n].reshape(-1), out[n].reshape(-1)
        for p in range(len(source)):
            target[p] = source[p]
        for k in range(1, min(radius, height - 1) + 1):  # whole pictures at once, since their rows are short
            upper, lower = source[k * width :], target[k * width :]
            for p in range(len(upper)):
                target[p] |= upper[p]
            for p in range(len(upper)):
                lower[p] |= source[p]
        for y in range(height):
            row, place = out[n, y], padded[y * pitch + radius :]
            for x in range(width):
                place[x] = row[x]
        for y in range(height):
            row = out[n, y]
            for k in range(2 * radius + 1):
                place = padded[y * pitch + k :]
                for x in range(width):
                    row[x] |= place[x]
