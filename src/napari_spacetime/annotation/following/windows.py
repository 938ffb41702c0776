"""Windows on a frame, and reading pictures through them.

A map is a 3 × 3 matrix on (y, x, 1), where whole numbers are the centres of pixels. Pictures that are read from are
(y, x, channel), and pictures that are worked on are (channel, y, x). Both are float32.
"""

from typing import NamedTuple

import numpy as np
from numba import float32, uint64

from napari_spacetime.core.box import Box
from napari_spacetime.core.jit import kernel
from napari_spacetime.signals.motion.patches import MIN_SIDE

_MOST_PIXELS = 180**2
"""A window holds no more, so that the time for a thing does not grow with its size."""
_LEAST_WIDTH = 32
"""A thing narrower than this many pixels is magnified, so that several patches of the flow lie on it."""
_MOST_ZOOM = 2.0
_MARGIN_SHARE, _MARGIN_PIXELS = 0.3, 10
"""The surroundings in a window: this share of the thing's width, and this many pixels more."""
_NO_FLOW = np.zeros((2, 0, 0), np.float32)


def scaling(step: float, top: float = 0.0, left: float = 0.0) -> np.ndarray:
    """The map from a grid of cells `step` pixels wide, whose corner is that of pixel (top, left), to pixels."""
    return np.array([[step, 0, top + (step - 1) / 2], [0, step, left + (step - 1) / 2], [0, 0, 1]])


def shifting(shift: np.ndarray) -> np.ndarray:
    """The map that adds (dy, dx)."""
    return scaling(1, *shift)


def moved(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Where a map takes (..., 2) points."""
    return points @ matrix[:2, :2].T + matrix[:2, 2]


def interleaved(planes: np.ndarray) -> np.ndarray:
    """(channel, y, x) as (y, x, channel), to be read from."""
    return np.ascontiguousarray(planes.transpose(1, 2, 0), np.float32)


@kernel
def _resample(source: np.ndarray, matrix: np.ndarray, flow: np.ndarray, out: np.ndarray, work: np.ndarray) -> None:
    """Fill `out` (c, y, x) from `source` (y, x, c). `flow` is finite, and like `out` or empty; `work` is (4, x) 0s."""
    height, width, channels = source.shape
    flat, downs, acrosses, starts = source.ravel(), work[0], work[1], work[2].view(np.uint32)
    yy, yx, y0 = float32(matrix[0, 0]), float32(matrix[0, 1]), float32(matrix[0, 2])
    xy, xx, x0 = float32(matrix[1, 0]), float32(matrix[1, 1]), float32(matrix[1, 2])
    bottom, right, zero = float32(height - 1), float32(width - 1), float32(0)
    last_row, last_column = float32(max(height - 2, 0)), float32(max(width - 2, 0))
    below, beside = uint64(width * channels * (height > 1)), uint64(channels * (width > 1))
    for i in range(out.shape[1]):
        dy, dx = (flow[0, i], flow[1, i]) if flow.shape[1] else (work[3], work[3])
        for j in range(len(starts)):  # apart from the reading, so that it vectorises
            v, u = float32(i) + dy[j], float32(np.int32(j)) + dx[j]
            y, x = min(max(yy * v + yx * u + y0, zero), bottom), min(max(xy * v + xx * u + x0, zero), right)
            row, column = min(np.floor(y), last_row), min(np.floor(x), last_column)
            downs[j], acrosses[j] = y - row, x - column
            starts[j] = (np.int32(row) * width + np.int32(column)) * channels
        for c in range(out.shape[0]):
            line = out[c, i]
            for j in range(len(starts)):
                at, across = starts[j] + uint64(c), acrosses[j]
                upper = flat[at] + across * (flat[at + beside] - flat[at])
                lower = flat[at + below] + across * (flat[at + below + beside] - flat[at + below])
                line[j] = upper + downs[j] * (lower - upper)


def resample(
    source: np.ndarray, matrix: np.ndarray, shape: tuple[int, ...], flow: np.ndarray | None = None, channels: int = 0
) -> np.ndarray:
    """Read a (y, x, channel) `source` by linear interpolation, as (channel, *shape). Beyond its edge, the edge repeats.

    `matrix` maps the result's pixels to those of `source`, once a (2, *shape) `flow` has been added to them. If
    `channels` is given, only so many of the first are read.

    >>> resample(np.float32([[[0], [4]]]), shifting([0, 0.25]), (1, 1)).item()
    1.0
    """
    out = np.empty((channels or source.shape[2], *shape), np.float32)
    flow = _NO_FLOW if flow is None else flow
    _resample(source, np.ascontiguousarray(matrix), flow, out, np.zeros((4, shape[1]), np.float32))
    return out


class SearchWindow(NamedTuple):
    """A grid of `shape` cells, `step` pixels wide, that starts at pixel (`top`, `left`) of a frame."""

    top: int
    left: int
    step: float
    shape: tuple[int, int]

    @classmethod
    def around(
        cls, corners: np.ndarray, area: float, frame: tuple[int, ...], most: int = _MOST_PIXELS
    ) -> "SearchWindow | None":
        """The window on a thing of `area` pixels within these (n, 2) corners. None if they lie outside the frame."""
        low, high = corners.min(0), corners.max(0)
        if (high < 0).any() or (low > np.subtract(frame, 1)).any():
            return None
        width = np.sqrt(area)
        step = float(np.clip(width / _LEAST_WIDTH, 1 / _MOST_ZOOM, 1))
        margin = _MARGIN_SHARE * width + _MARGIN_PIXELS * step
        low, high = np.maximum(np.floor(low - margin), 0), np.minimum(np.ceil(high + margin) + 1, frame)
        step = max(step, float(np.sqrt(np.prod(high - low) / most)))
        rows, columns = np.maximum(np.ceil((high - low) / step), MIN_SIDE).astype(int).tolist()
        return cls(int(low[0]), int(low[1]), step, (rows, columns))

    @property
    def to_frame(self) -> np.ndarray:
        """The map from cells to the frame's pixels."""
        return scaling(self.step, self.top, self.left)

    @property
    def from_frame(self) -> np.ndarray:
        """The map from the frame's pixels to cells."""
        return scaling(1 / self.step, -self.top / self.step, -self.left / self.step)

    def box(self, frame: tuple[int, ...]) -> Box:
        """The pixels that the window covers in a frame of this shape."""
        rows, columns = (round(n * self.step) for n in self.shape)
        return Box(self.top, self.left, self.top + max(rows, 1), self.left + max(columns, 1)).grown(0, frame)

    def read(self, plane: np.ndarray, box: Box) -> np.ndarray:
        """The window's view of a (y, x) plane that covers `box`."""
        source = np.ascontiguousarray(plane, np.float32)[..., None]
        return resample(source, scaling(1, -box.top, -box.left) @ self.to_frame, self.shape)[0]

    def spread(self, cells: np.ndarray, box: Box) -> np.ndarray:
        """The opposite of `read`: a plane of the window's cells, on the pixels of `box`."""
        source = np.ascontiguousarray(cells, np.float32)[..., None]
        return resample(source, self.from_frame @ scaling(1, box.top, box.left), box.shape)[0]
