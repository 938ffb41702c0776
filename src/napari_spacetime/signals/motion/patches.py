"""The single velocity that best explains each cell, and how much it leaves unexplained.

Six broadly tuned energies say what kind of dynamics a cell has, but they mix speed with appearance. Where one motion
explains the cell, its velocity is the sharper description. Patches of 8 × 8 pixels, one for each cell, are aligned with
the next frame from coarse to fine; each starts from the best of its neighbours' answers, which keeps borders sharp.
"""

import numpy as np

from napari_spacetime.core.jit import inlined, kernel
from napari_spacetime.core.lanes import LANES, aligned_zeros, load, load_halves, store, total

STRIDE = 4
MIN_SIDE = 12
"""The smallest frame that holds a patch and its margins."""

_FASTEST = 40.0
_SIDE = 8
_AREA = _SIDE * _SIDE
_PATCH, _ALONG_Y, _ALONG_X, _WORK = range(0, 4 * _AREA, _AREA)  # places in the work array


@inlined
def _take_patch(work: np.ndarray, frame: np.ndarray, y: int, x: int) -> tuple:
    """Load a patch and its gradients, and return their means and covariances."""
    width = frame.shape[1]
    sy = sx = yy = yx = xx = load_halves(frame, 0, 0) * 0
    for i in range(0, _AREA, LANES):
        at = (y + i // _SIDE) * width + x
        dy = 0.5 * (load_halves(frame, at + width, width) - load_halves(frame, at - width, width))
        dx = 0.5 * (load_halves(frame, at + 1, width) - load_halves(frame, at - 1, width))
        store(work, _PATCH + i, load_halves(frame, at, width))
        store(work, _ALONG_Y + i, dy)
        store(work, _ALONG_X + i, dx)
        sy, sx, yy, yx, xx = sy + dy, sx + dx, yy + dy * dy, yx + dy * dx, xx + dx * dx
    return total(sy) / _AREA, total(sx) / _AREA, total(yy) / _AREA, total(yx) / _AREA, total(xx) / _AREA


@inlined
def _compare(work: np.ndarray, frame: np.ndarray, y: float, x: float) -> tuple:
    """Means of the difference from the patch at (y, x): alone, squared, and times each gradient."""
    y, x = min(max(y, 0.0), frame.shape[0] - _SIDE - 1.001), min(max(x, 0.0), frame.shape[1] - _SIDE - 1.001)
    row, column = int(y), int(x)
    down, right = y - row, x - column
    e = ee = ey = ex = load(work, _PATCH) * 0
    for i in range(0, _AREA, LANES):
        width = frame.shape[1]
        at = (row + i // _SIDE) * width + column
        upper, lower = load_halves(frame, at, width), load_halves(frame, at + width, width)
        upper = upper + right * (load_halves(frame, at + 1, width) - upper)
        lower = lower + right * (load_halves(frame, at + width + 1, width) - lower)
        d = upper + down * (lower - upper) - load(work, _PATCH + i)
        e, ee = e + d, ee + d * d
        ey, ex = ey + d * load(work, _ALONG_Y + i), ex + d * load(work, _ALONG_X + i)
    return total(e) / _AREA, total(ee) / _AREA, total(ey) / _AREA, total(ex) / _AREA


@kernel
def _align(
    frame: np.ndarray, other: np.ndarray, guess: np.ndarray, noise: float, out: np.ndarray, work: np.ndarray
) -> None:
    """Fill `out` (y, x, 4) with velocity, residual and squared gradient. `guess` is the result of the coarser level."""
    height, width = frame.shape
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            gi, gj = min(i // 2, guess.shape[0] - 1), min(j // 2, guess.shape[1] - 1)
            gy, gx = 2.0 * guess[gi, gj, 0], 2.0 * guess[gi, gj, 1]
            # Near the frame's edge, the patch moves inwards until its match is in view too.
            y = max(min(max(STRIDE * i - 2, int(1.5 - gy)), height - _SIDE - 2 - int(max(gy, 0.0) + 0.5)), 1)
            x = max(min(max(STRIDE * j - 2, int(1.5 - gx)), width - _SIDE - 2 - int(max(gx, 0.0) + 0.5)), 1)
            y, x = min(y, height - _SIDE - 1), min(x, width - _SIDE - 1)
            sy, sx, yy, yx, xx = _take_patch(work, frame, y, x)
            gradient = yy + xx
            damping = 0.03 * gradient + 0.5 * noise
            yy, yx, xx = yy - 0.9 * sy * sy + damping, yx - 0.9 * sy * sx, xx - 0.9 * sx * sx + damping
            inverse = 1 / (yy * xx - yx * yx)
            vy, vx, step_y, step_x, best, residual = gy, gx, 0.0, 0.0, np.inf, 0.0
            for trial in range(9):
                if trial == 0:
                    ty, tx = gy, gx
                elif trial < 3:  # the two neighbours that are done
                    ni, nj = (i - 1, j) if trial == 1 else (i, j - 1)
                    if min(ni, nj) < 0:
                        continue
                    ty, tx = out[ni, nj, 0], out[ni, nj, 1]
                elif trial < 5:  # the coarser level's, on the other two sides
                    ni, nj = (
                        (min(gi + 1, guess.shape[0] - 1), gj) if trial == 3 else (gi, min(gj + 1, guess.shape[1] - 1))
                    )
                    ty, tx = 2.0 * guess[ni, nj, 0], 2.0 * guess[ni, nj, 1]
                elif trial == 5:
                    ty, tx = 0.0, 0.0
                else:  # Gauss-Newton steps
                    if abs(step_y) + abs(step_x) < 0.08:
                        break
                    ty, tx = vy + step_y, vx + step_x
                if 0 < trial < 6 and min(abs(ty - vy) + abs(tx - vx), abs(ty - gy) + abs(tx - gx)) < 0.6:
                    continue
                e, ee, ey, ex = _compare(work, other, y + ty, x + tx)
                cost = ee - 0.9 * e * e  # a change of brightness hardly counts
                if cost < (best if trial > 5 else 0.85 * best - 0.5 * noise):
                    ey, ex = ey - 0.9 * e * sy, ex - 0.9 * e * sx
                    vy, vx, best = ty, tx, cost
                    step_y, step_x = (yx * ex - xx * ey) * inverse, (yx * ey - yy * ex) * inverse
                    residual = ee
                elif trial > 5:
                    step_y = step_x = 0.0
            out[i, j, 0], out[i, j, 1], out[i, j, 2], out[i, j, 3] = vy + step_y, vx + step_x, residual, gradient


def flow_levels(shape: tuple[int, ...]) -> int:
    """The levels of the pyramid that hold a patch, for frames of `shape`."""
    return min((min(shape[-2:]) // MIN_SIDE).bit_length(), 5)


def patch_flow(smooth: list[np.ndarray], sources: np.ndarray, targets: np.ndarray, noise: float) -> list[np.ndarray]:
    """For each level of a blurred pyramid, (n, y, x, 4): displacement (y, x), residual and squared gradient.

    Row i aligns the patches of frame `sources[i]` with frame `targets[i]`. `noise` is the variance of the finest
    level's noise. Displacements are in the level's own pixels.
    """
    work = aligned_zeros(_WORK)
    guess = np.zeros((len(sources), 1, 1, 4), np.float32)
    flows = []
    for level, frames in reversed(list(enumerate(smooth[: flow_levels(smooth[0].shape)]))):
        out = np.empty((len(sources), *(-(-n // STRIDE) for n in frames.shape[1:]), 4), np.float32)
        for i, (source, target) in enumerate(zip(sources, targets, strict=True)):
            _align(frames[source], frames[target], guess[i], float(noise) / 3**level, out[i], work)
        out[..., :2] = out[..., :2].clip(-_FASTEST / 2**level, _FASTEST / 2**level)
        flows.append(guess := out)
    return flows[::-1]


def cell_flow(smooth: list[np.ndarray], start: int, stop: int, noise: float) -> list[np.ndarray]:
    """The `patch_flow` of each step from a frame to the next, for frames `start` to `stop`.

    The two steps of a cell are measured from the frame between them, one of them backwards, so that one shows what
    the other hides.
    """
    earlier = np.arange(start, stop).clip(max=len(smooth[0]) - 2)
    backwards = (earlier - start) % 2 == 0
    flows = patch_flow(smooth, earlier + backwards, earlier + 1 - backwards, noise)
    for flow in flows:
        flow[backwards, ..., :2] *= -1
    return flows
