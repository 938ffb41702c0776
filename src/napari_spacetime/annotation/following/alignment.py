"""Laying one picture over another: by a search for a template, by the shared optical flow, and by maps fitted to it."""

import numpy as np
from numba import float32

from napari_spacetime.annotation.following.windows import resample, scaling
from napari_spacetime.core.jit import kernel
from napari_spacetime.core.pyramid import pyramid
from napari_spacetime.signals.motion.patches import STRIDE, cell_flow, flow_levels

_FROM_PIXELS = scaling(1 / STRIDE)
_FIT_ROUNDS = 6
_OUTLIER = 0.6
"""In the last round of a fit, a flow this many pixels off the map counts a quarter."""


def flow_to(picture: np.ndarray, other: np.ndarray, noise: float) -> np.ndarray:
    """(y / 4, x / 4, 4): where each cell of a grey `picture` lies in `other`, as (dy, dx); its residual; its gradient.

    `noise` is the variance of the pictures' noise.
    """
    smooth = pyramid(np.stack([other, picture]), flow_levels(picture.shape))[1]
    cells = cell_flow(smooth, 0, 1, noise)[0][0]
    cells[..., :2] *= -1  # the step is measured at `picture`, and leads to it
    return cells


def per_pixel(cells: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The (2, y, x) flow of `flow_to`'s cells."""
    return resample(cells, _FROM_PIXELS, shape, channels=2)


def as_flow(matrix: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The (2, y, x) flow that a map amounts to."""
    change = (matrix - np.eye(3))[:2, :, None, None].astype(np.float32)
    rows, columns = np.arange(shape[0], dtype=np.float32)[:, None], np.arange(shape[1], dtype=np.float32)
    return (change[:, 0] * rows + change[:, 2]) + change[:, 1] * columns


@kernel
def _fit(cells: np.ndarray, weight: np.ndarray, stiffness: float, noise: float, out: np.ndarray) -> None:
    """Reweighted least squares for the (2, 3) `out`, which starts at 0. `weight` has the pixels of the `cells`."""
    for done in range(_FIT_ROUNDS):
        tolerance = (_OUTLIER * 1.7 ** (_FIT_ROUNDS - 1 - done)) ** 2
        n = sy = sx = syy = syx = sxx = v = vy = vx = u = uy = ux = 1e-9
        for i in range(cells.shape[0]):
            for j in range(cells.shape[1]):
                w = weight[min(STRIDE * i + 2, weight.shape[0] - 1), min(STRIDE * j + 2, weight.shape[1] - 1)] * 1.0
                if w < 0.05:
                    continue
                y, x, dy, dx = STRIDE * i + 1.5, STRIDE * j + 1.5, cells[i, j, 0], cells[i, j, 1]
                off = (dy - out[0, 0] * y - out[0, 1] * x - out[0, 2]) ** 2
                off += (dx - out[1, 0] * y - out[1, 1] * x - out[1, 2]) ** 2
                w *= cells[i, j, 3] / ((cells[i, j, 3] + cells[i, j, 2] + noise) * (1 + off / tolerance) ** 2)
                n, sy, sx, syy, syx, sxx = (
                    n + w,
                    sy + w * y,
                    sx + w * x,
                    syy + w * y * y,
                    syx + w * y * x,
                    sxx + w * x * x,
                )
                v, vy, vx, u, uy, ux = (
                    v + w * dy,
                    vy + w * dy * y,
                    vx + w * dy * x,
                    u + w * dx,
                    uy + w * dx * y,
                    ux + w * dx * x,
                )
        if n < 1e-4:
            return
        yy, yx, xx = syy - sy * sy / n + stiffness * n, syx - sy * sx / n, sxx - sx * sx / n + stiffness * n
        for axis in range(2):
            mean, by_y, by_x = (v, vy, vx) if axis == 0 else (u, uy, ux)
            by_y, by_x = by_y - mean * sy / n, by_x - mean * sx / n
            out[axis, 0] = min(max((xx * by_y - yx * by_x) / (yy * xx - yx * yx), -0.25), 0.25)
            out[axis, 1] = min(max((yy * by_x - yx * by_y) / (yy * xx - yx * yx), -0.25), 0.25)
            out[axis, 2] = (mean - out[axis, 0] * sy - out[axis, 1] * sx) / n


def fit_map(cells: np.ndarray, weight: np.ndarray, noise: float, stiffness: float = 40.0) -> np.ndarray:
    """The affine map that most of the flow under a (y, x) `weight` agrees with.

    Turning and stretching are held back for things whose variance in space, in pixels², is not well over `stiffness`.
    """
    change = np.zeros((3, 3))
    _fit(cells, np.ascontiguousarray(weight, np.float32), stiffness, noise, change)
    return change + np.eye(3)


@kernel
def _mismatch(area: np.ndarray, places: np.ndarray, colours: np.ndarray, worst: float, out: np.ndarray) -> None:
    """Add to `out` (y, x) the mismatch of the template at each offset. `area` (3, y, x) holds every place at each."""
    cap = float32(worst)
    for k in range(len(places)):
        a, b, c = colours[k, 0], colours[k, 1], colours[k, 2]
        for i in range(out.shape[0]):
            y, x, row = places[k, 0] + i, places[k, 1], out[i]
            first, second, third = area[0, y, x:], area[1, y, x:], area[2, y, x:]
            for j in range(len(row)):
                row[j] += min(abs(first[j] - a) + abs(second[j] - b) + abs(third[j] - c), cap)


def mismatch(area: np.ndarray, places: np.ndarray, colours: np.ndarray, worst: float) -> np.ndarray:
    """The mean difference of a template from a (channel, y, x) `area`, at each offset that keeps it within.

    The template is (n, 2) `places`, none negative, and their (n, channel) `colours`. No place counts more than `worst`,
    so that a thing is found though part of it is hidden.
    """
    out = np.zeros(np.subtract(area.shape[1:], places.max(0)), np.float32)
    planes, values = np.zeros((3, *area.shape[1:]), np.float32), np.zeros((len(places), 3), np.float32)
    planes[: len(area)], values[:, : len(area)] = area, colours
    _mismatch(planes, np.ascontiguousarray(places, np.int64), values, worst, out)
    return out / len(places)
