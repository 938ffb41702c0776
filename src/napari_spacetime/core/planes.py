"""Small filters along the last two axes, for pictures and for lattices of cells."""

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


def blur(planes: np.ndarray, passes: int = 1) -> np.ndarray:
    """The 3 × 3 binomial filter, `passes` times, with edges repeated."""
    for _ in range(passes):
        flat = np.ascontiguousarray(planes, np.float32).reshape(-1, *planes.shape[-2:])
        out = np.empty_like(flat)
        _blur(flat, out, np.empty(flat.shape[2] + 2, np.float32))
        planes = out.reshape(planes.shape)
    return planes


@kernel
def weigh_colours(frames: np.ndarray, weights: tuple, out: np.ndarray) -> None:
    """Set the corner of each (y, x) plane of `out` to a weighted sum of the colours of (t, y, 3 x) `frames`.

    `weights` are four float32: for red, green and blue, and a constant.
    """
    red, green, blue, constant = weights
    for t in range(len(frames)):
        for y in range(frames.shape[1]):
            row, to = frames[t, y], out[t, y]
            for x in range(len(row) // 3):
                r, g, b = float32(row[uint64(3 * x)]), float32(row[uint64(3 * x + 1)]), float32(row[uint64(3 * x + 2)])
                to[x] = red * r + green * g + blue * b + constant


@kernel
def _shift(
    planes: np.ndarray, rows: np.ndarray, left: int, taps: np.ndarray, out: np.ndarray, line: np.ndarray
) -> None:
    """Each row of `out` mixes four `rows` of `planes`, and then four columns that begin `left` of its own."""
    width = planes.shape[2]
    start = min(max(-left, 0), width + 3)
    stop = max(min(width - left, width + 3), start)
    for n in range(len(planes)):
        for y in range(planes.shape[1]):
            a, b, c, d = planes[n, rows[y]], planes[n, rows[y + 1]], planes[n, rows[y + 2]], planes[n, rows[y + 3]]
            w0, w1, w2, w3 = taps[0, 0], taps[0, 1], taps[0, 2], taps[0, 3]
            for x in range(start, stop):
                k = uint64(x + left)
                line[uint64(x)] = w0 * a[k] + w1 * b[k] + w2 * c[k] + w3 * d[k]
            for x in range(start):
                line[x] = w0 * a[0] + w1 * b[0] + w2 * c[0] + w3 * d[0]
            for x in range(stop, width + 3):
                line[x] = w0 * a[-1] + w1 * b[-1] + w2 * c[-1] + w3 * d[-1]
            w0, w1, w2, w3 = taps[1, 0], taps[1, 1], taps[1, 2], taps[1, 3]
            for x in range(width):
                out[n, y, x] = w0 * line[x] + w1 * line[x + 1] + w2 * line[x + 2] + w3 * line[x + 3]


def shift(planes: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """float32 `planes` read at each pixel plus the (y, x) `offset`, by cubic interpolation, with edges repeated."""
    flat = np.require(planes, np.float32, ["C", "W"]).reshape(-1, *planes.shape[-2:])
    if not (offset[0] or offset[1]):
        return flat.reshape(planes.shape)
    (top, down), (left, across) = (divmod(float(distance), 1) for distance in offset)
    taps = [
        (-f * (1 - f) ** 2, 2 - f * f * (5 - 3 * f), f * (1 + f * (4 - 3 * f)), -f * f * (1 - f))
        for f in (down, across)
    ]
    (height, width), out = flat.shape[1:], np.empty_like(flat)
    rows = np.minimum(np.maximum(np.arange(int(top) - 1, int(top) + height + 2), 0), height - 1)
    _shift(flat, rows, int(left) - 1, np.array(taps, np.float32) / 2, out, np.empty(width + 3, np.float32))
    return out.reshape(planes.shape)


def cut_squares(plane: np.ndarray, corners: np.ndarray, side: int) -> np.ndarray:
    """(n, side, side): the squares that begin at the (n, 2) `corners` of a (y, x) `plane`, and lie within it."""
    plane = np.ascontiguousarray(plane)
    shape = len(plane) - side + 1, plane.shape[1] - side + 1, side, side
    return np.ndarray(shape, plane.dtype, plane, strides=2 * plane.strides)[corners[:, 0], corners[:, 1]]


def _spread(planes: np.ndarray, radius: int, pick: np.ufunc) -> np.ndarray:
    """The extreme over an octagon. Shifted slices are tens of times quicker than SciPy's filters at these radii."""
    width = planes.shape[-1]
    for step in range(radius if planes.size else 0):
        tall = planes.copy()
        pick(tall[..., 1:, :], planes[..., :-1, :], out=tall[..., 1:, :])
        pick(tall[..., :-1, :], planes[..., 1:, :], out=tall[..., :-1, :])
        source, planes = (planes if step % 2 else tall).reshape(-1), tall
        if width > 1:  # as one long row, which is quicker than many short ones; the ends of each row are then mended
            beside = np.empty_like(source)
            pick(source[2:], source[:-2], out=beside[1:-1])
            beside[::width], beside[width - 1 :: width] = source[1::width], source[width - 2 :: width]
            pick(tall, beside.reshape(tall.shape), out=tall)
    return planes


def dilate(planes: np.ndarray, radius: int = 1) -> np.ndarray:
    """The greatest value within `radius`; at 1, in a 3 × 3 square."""
    return _spread(planes, radius, np.maximum)


def erode(planes: np.ndarray, radius: int = 1) -> np.ndarray:
    """The least value within `radius`. The frame's edge erodes nothing."""
    return _spread(planes, radius, np.minimum)


def squared_gradient(planes: np.ndarray) -> np.ndarray:
    """By central differences. A plane of one row or column has none."""
    if min(planes.shape[-2:]) < 2:
        return np.zeros_like(planes)
    down, across = np.gradient(planes, axis=(-2, -1))
    return down * down + across * across


def quantile(values: np.ndarray, share: float) -> float:
    """The value with this share of the others below it, or 0 if there are none. Far quicker than NumPy's on few."""
    rank = min(int(share * values.size), values.size - 1)
    return float(np.partition(values, rank, axis=None)[rank]) if values.size else 0.0
