"""Finding two motions in one place.

A layer that moves at (u, v) is removed by u d/dx + v d/dy + d/dt. The sum of two layers is removed by the product of
two such operators, which is linear in the second derivatives (Shizawa and Mase 1990). Its coefficients come from least
squares, and the two velocities, as complex numbers, are the roots of a quadratic (Mota, Stuke and Barth 2001).
"""

import numpy as np

from napari_spacetime.core.lanes import LANES

MOMENTS = 21
_UPPER = np.triu_indices(6)
# These filters of order 0, 1 and 2 are powers of one operator, so that they obey the product rule exactly.
_TAPS = np.array([[1, 2, 1], [-2, 0, 2], [4, -8, 4]]) / 4
_ORDERS = [(0, 0, 2), (0, 2, 0), (0, 1, 1), (1, 0, 1), (1, 1, 0), (2, 0, 0)]  # xx, yy, xy, xt, yt, tt as (t, y, x)
_FILTERS = np.array([np.einsum("i,j,k->ijk", *_TAPS[list(order)]).ravel() for order in _ORDERS], np.float32)


def moments(smooth: np.ndarray, frames: np.ndarray, step: int, shape: tuple[int, ...]) -> np.ndarray:
    """Products of the second derivatives, each sample scaled to one, on a grid of `shape` and `step` in `frames`."""
    middles = frames.clip(1, len(smooth) - 2)
    grid = np.s_[: shape[0], : shape[1]]
    around = [
        smooth[:, y::step, x::step][:, *grid][middles + t] for t in (-1, 0, 1) for y in (1, 2, 3) for x in (1, 2, 3)
    ]
    second = np.einsum("dk,kn->dn", _FILTERS, np.reshape(around, (len(around), -1)))
    # The spatial derivatives alone set the scale; a scale that held the last one would bias its fit.
    second /= np.sqrt(np.square(second[:5]).sum(0) + 0.3 * np.square(second[:5]).sum(0).mean() + np.float32(1e-12))
    rows = np.zeros((second.shape[1], 2 * LANES), np.float32)
    rows[:, :MOMENTS] = (second[_UPPER[0]] * second[_UPPER[1]]).T
    return rows


def two_motions(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From (n, MOMENTS) sums: (n, 2) velocities as x + iy, the faster first, and the share left unexplained."""
    matrix = np.zeros((len(sums), 6, 6))
    matrix[:, *_UPPER] = matrix[:, *_UPPER[::-1]] = sums
    ridge = (1e-4 * np.trace(matrix, axis1=1, axis2=2) + 1e-12)[:, None, None] * np.eye(5)
    weights = np.linalg.solve(matrix[:, :5, :5] + ridge, -matrix[:, :5, 5:])[..., 0]
    left = 1 + (weights * matrix[:, :5, 5]).sum(1) / (matrix[:, 5, 5] + 1e-12)
    xx, yy, xy, xt, yt = weights.T
    mean = (xt + 1j * yt) / 2
    half = np.sqrt(mean**2 - (xx - yy + 1j * xy))
    roots = np.stack([mean + half, mean - half], 1)
    return np.take_along_axis(roots, np.argsort(-np.abs(roots), 1), 1), left
