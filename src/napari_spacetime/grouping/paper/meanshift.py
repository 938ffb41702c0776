"""Mean shift on a lattice (equation 6)."""

import numpy as np

from napari_spacetime.core.jit import inlined, kernel
from napari_spacetime.core.lanes import LANES, above, aligned_zeros, load, store, total

_MOST_SHIFTS = 100
_SETTLED = 1e-3
"""The squared length, in bandwidths, of a shift that counts as none."""
_FAR = 1e9
"""The features beyond the end of a row, in bandwidths: no ball holds them."""


@inlined
def _mean_in_ball(
    rows: np.ndarray, reach: tuple, place: tuple, mode: np.ndarray, work: np.ndarray, channels: tuple
) -> tuple:
    """The mean (t, y, x) of the points in the ball around `place` and `mode`. Their mean features go to `work`.

    `rows` is (t, y, channels, x), so that a run of points along x is tested at once. `work` has a set of lanes for
    each channel, and then the numbers of the lanes.
    """
    depth, height, _, padded = rows.shape
    (t, y, x), (reach_t, reach_y, reach_x) = place, reach
    count = sum_t = sum_y = sum_x = zero = load(work, len(channels) * LANES) * 0
    for c in range(len(channels)):
        store(work, c * LANES, zero)
    for left in range(max(int(x - reach_x + 1), 0), min(int(x + reach_x) + 1, padded - LANES), LANES):
        columns = load(work, len(channels) * LANES) + left
        across = (columns - x) * (columns - x) / (reach_x * reach_x)
        for i in range(max(int(t - reach_t + 1), 0), min(int(t + reach_t) + 1, depth)):
            room = 1 - (i - t) * (i - t) / (reach_t * reach_t)
            half = np.sqrt(max(room, 0)) * reach_y
            for j in range(max(int(y - half + 1), 0), min(int(y + half) + 1, height)):
                at, distance = (i * height + j) * len(channels) * padded + left, across
                for c in range(len(channels)):
                    step = load(rows, at + c * padded) - mode[c]
                    distance = distance + step * step
                inside = above(room - (j - y) * (j - y) / (reach_y * reach_y), distance)
                for c in range(len(channels)):
                    store(work, c * LANES, load(work, c * LANES) + inside * load(rows, at + c * padded))
                count, sum_x = count + inside, sum_x + inside * columns
                sum_t, sum_y = sum_t + inside * i, sum_y + inside * j
    points = total(count)
    for c in range(len(channels)):
        work[c * LANES] = total(load(work, c * LANES)) / points if points else mode[c]
    if not points:
        return t, y, x
    return np.float64(total(sum_t) / points), np.float64(total(sum_y) / points), np.float64(total(sum_x) / points)


@kernel
def _climb(rows: np.ndarray, reach: tuple, first: int, work: np.ndarray, channels: tuple, modes: np.ndarray) -> None:
    """Move the (t, y, x, channels) `modes`, which start at time step `first` of `rows`, until they settle.

    Only the length of `channels` matters. Numba knows it when it compiles, and so unrolls the loops over them.
    """
    for i, j, k in np.ndindex(modes.shape[:3]):
        place, mode = (1.0 * (first + i), 1.0 * j, 1.0 * k), modes[i, j, k]
        for _ in range(_MOST_SHIFTS):
            mean, moved = _mean_in_ball(rows, reach, place, mode, work, channels), 0.0
            for axis in range(3):
                moved += ((mean[axis] - place[axis]) / reach[axis]) ** 2
            for c in range(len(channels)):
                moved += (work[c * LANES] - mode[c]) ** 2
                mode[c] = work[c * LANES]
            place = mean
            if moved < _SETTLED:
                break


def find_modes(features: np.ndarray, reach: tuple[float, ...], bandwidth: float, own: slice) -> np.ndarray:
    """The features of the modes to which the `own` time steps of the (t, c, y, x) `features` climb, as (t, y, x, c).

    The kernel is Epanechnikov's: a ball whose radius is `reach` steps along (t, y, x) and `bandwidth` in the features.
    """
    depth, channels, height, width = features.shape
    rows = np.full((depth, height, channels, width + LANES), _FAR, np.float32)
    rows[..., :width] = features.swapaxes(1, 2) / bandwidth
    modes = rows[own, ..., :width].swapaxes(2, 3).copy()
    work = aligned_zeros((channels + 1) * LANES)
    work[-LANES:] = np.arange(LANES)
    _climb(rows, tuple(map(float, reach)), own.indices(depth)[0], work, (0,) * channels, modes)
    return modes * np.float32(bandwidth)
