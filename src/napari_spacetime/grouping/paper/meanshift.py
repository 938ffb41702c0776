"""Mean shift on a lattice (equation 6), and the joining of neighbours whose modes agree."""

import numpy as np

from napari_spacetime.core.jit import kernel
from napari_spacetime.core.lanes import LANES, load, store, total

_SETTLED = 1e-3
"""The squared length, in bandwidths, of a shift that counts as none."""


@kernel
def _climb(features: np.ndarray, reach: tuple, bandwidth: float, first: int, steps: int, modes: np.ndarray) -> None:
    depth, height, width = features.shape[:3]
    rt, ry, rx = reach
    for cell in range(modes.size // LANES):
        at = first + cell
        t, y, x = 1.0 * (at // (height * width)), 1.0 * (at // width % height), 1.0 * (at % width)
        mode = load(features, at * LANES)
        for _ in range(steps):
            count, sum_t, sum_y, sum_x, mass = 0, 0, 0, 0, mode * 0
            for i in range(max(int(t - rt + 1), 0), min(int(t + rt) + 1, depth)):
                for j in range(max(int(y - ry + 1), 0), min(int(y + ry) + 1, height)):
                    left = 1 - (i - t) * (i - t) / (rt * rt) - (j - y) * (j - y) / (ry * ry)
                    if left <= 0:
                        continue
                    half = np.sqrt(left) * rx
                    for k in range(max(int(x - half + 1), 0), min(int(x + half) + 1, width)):
                        other = load(features, ((i * height + j) * width + k) * LANES)
                        room = (left - (k - x) * (k - x) / (rx * rx)) * bandwidth * bandwidth
                        inside = total((other - mode) * (other - mode)) < room
                        count, mass = count + inside, mass + other * np.float32(inside)
                        sum_t, sum_y, sum_x = sum_t + inside * i, sum_y + inside * j, sum_x + inside * k
            if count == 0:
                break
            dt, dy, dx, shift = sum_t / count - t, sum_y / count - y, sum_x / count - x, mass / count - mode
            t, y, x, mode = t + dt, y + dy, x + dx, mode + shift
            moved = dt * dt / (rt * rt) + dy * dy / (ry * ry) + dx * dx / (rx * rx)
            if moved + total(shift * shift) / (bandwidth * bandwidth) < _SETTLED:
                break
        store(modes, cell * LANES, mode)


def find_modes(features: np.ndarray, reach: tuple[float, ...], bandwidth: float, steps: int, own: slice) -> np.ndarray:
    """The features of the modes to which the cells of `features[own]` climb in at most `steps` shifts.

    The kernel is Epanechnikov's: a ball whose radius is `reach` cells along (t, y, x) and `bandwidth` in the features.
    """
    modes = np.empty_like(features[own])
    first = own.indices(len(features))[0] * features[0].size // LANES
    _climb(features, tuple(map(float, reach)), float(bandwidth), first, steps, modes)
    return modes


@kernel
def _agree(modes: np.ndarray, pairs: np.ndarray, threshold: float, out: np.ndarray) -> None:
    for i in range(len(pairs)):
        step = load(modes, pairs[i, 0] * LANES) - load(modes, pairs[i, 1] * LANES)
        out[i] = total(step * step) < threshold * threshold


def agreeing(modes: np.ndarray, pairs: np.ndarray, threshold: float) -> np.ndarray:
    """Those `pairs` of cells whose modes are nearer than `threshold`, the paper's tau."""
    near = np.empty(len(pairs), bool)
    _agree(modes, pairs, float(threshold), near)
    return pairs.compress(near, axis=0)
