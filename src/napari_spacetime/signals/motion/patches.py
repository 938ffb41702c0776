"""The single velocity that best explains each cell, and how much it leaves unexplained.

Six broadly tuned energies say what kind of dynamics a cell has, but they mix speed with appearance. Where one motion
explains the cell, its velocity is the sharper description. Patches of 8 × 8 pixels, one for each cell, are aligned with
the next frame from coarse to fine; each starts from the best of its neighbours' answers, which keeps borders sharp.
"""

import numpy as np
from numba import float32

from napari_spacetime.core.jit import inlined, kernel
from napari_spacetime.core.lanes import LANES, aligned_zeros, load, load_halves, store, total

STRIDE = 4
MIN_SIDE = 12
"""The smallest frame that holds a patch and its margins."""

_FASTEST = 40.0
_SIDE = 8
_AREA = _SIDE * _SIDE
_MEAN = float32(1 / _AREA)
_BATCH = 16
"""Patches that are first compared one after another with no decision between them, so that the work overlaps."""
_PATCH, _ALONG_Y, _ALONG_X, _NOTES, _WORK = 0, _AREA, 2 * _AREA, 3 * _AREA, 3 * _AREA + LANES
"""Places in each patch's part of the work array."""
_SAME, _SETTLED = float32(0.6), float32(0.08)
"""Pixels within which two starts lead to the same answer, and within which a step is taken without being checked."""
_BETTER, _GOOD = float32(0.85), float32(0.03)
"""Another start has to cut the cost to this share. None is tried once it is under this share of the gradient²."""
_BRIGHTNESS = float32(0.9)
"""The share of a change in the brightness of a whole patch that does not count."""


@inlined
def _take_patch(work: np.ndarray, to: int, frame: np.ndarray, y: int, x: int) -> tuple:
    """Load a patch and its gradients, and return their means and covariances."""
    width = frame.shape[1]
    sy = sx = yy = yx = xx = load(work, 0) * 0
    for i in range(0, _AREA, LANES):
        at = (y + i // _SIDE) * width + x
        dy = 0.5 * (load_halves(frame, at + width, width) - load_halves(frame, at - width, width))
        dx = 0.5 * (load_halves(frame, at + 1, width) - load_halves(frame, at - 1, width))
        store(work, to + _PATCH + i, load_halves(frame, at, width))
        store(work, to + _ALONG_Y + i, dy)
        store(work, to + _ALONG_X + i, dx)
        sy, sx, yy, yx, xx = sy + dy, sx + dx, yy + dy * dy, yx + dy * dx, xx + dx * dx
    return total(sy) * _MEAN, total(sx) * _MEAN, total(yy) * _MEAN, total(yx) * _MEAN, total(xx) * _MEAN


@inlined
def _compare(work: np.ndarray, patch: int, frame: np.ndarray, y: np.float32, x: np.float32) -> tuple:
    """Means of the difference between a patch and the frame at (y, x): alone, squared, and times each gradient."""
    height, width = frame.shape
    y = min(max(y, float32(0)), float32(height - _SIDE - 1.002))
    x = min(max(x, float32(0)), float32(width - _SIDE - 1.002))
    row, column = int(y), int(x)
    down, right = y - float32(row), x - float32(column)
    e = ee = ey = ex = load(work, 0) * 0
    for i in range(0, _AREA, LANES):
        at = (row + i // _SIDE) * width + column
        upper, lower = load_halves(frame, at, width), load_halves(frame, at + width, width)
        upper = upper + right * (load_halves(frame, at + 1, width) - upper)
        lower = lower + right * (load_halves(frame, at + width + 1, width) - lower)
        d = upper + down * (lower - upper) - load(work, patch + _PATCH + i)
        e, ee = e + d, ee + d * d
        ey, ex = ey + d * load(work, patch + _ALONG_Y + i), ex + d * load(work, patch + _ALONG_X + i)
    return total(e) * _MEAN, total(ee) * _MEAN, total(ey) * _MEAN, total(ex) * _MEAN


@inlined
def _begin(
    frame: np.ndarray, other: np.ndarray, guess: np.ndarray, out: np.ndarray, i: int, j: int, work: np.ndarray, to: int
) -> None:
    """Take the patch of cell (i, j), compare it at its first start, and note what `_align` goes on with."""
    height, width = frame.shape
    gi, gj = min(i >> 1, guess.shape[0] - 1), min(j >> 1, guess.shape[1] - 1)
    vy, vx = float32(2) * guess[gi, gj, 0], float32(2) * guess[gi, gj, 1]
    # Near the frame's edge, the patch moves inwards until its match is in view too.
    y = max(min(max(STRIDE * i - 2, int(1.5 - vy)), height - _SIDE - 2 - int(max(vy, 0.0) + 0.5)), 1)
    x = max(min(max(STRIDE * j - 2, int(1.5 - vx)), width - _SIDE - 2 - int(max(vx, 0.0) + 0.5)), 1)
    y, x = min(y, height - _SIDE - 1), min(x, width - _SIDE - 1)
    above_y, above_x = out[max(i - 1, 0), j, 0], out[max(i - 1, 0), j, 1]
    # The cell above is the closer start for a motion. In a still picture it would only pass its noise on.
    finer = (i > 0) & (
        abs(above_y - vy) + abs(above_x - vx) < min(_SAME, float32(0.5) * (abs(vy) + abs(vx)) - _SETTLED)
    )
    vy, vx = above_y if finer else vy, above_x if finer else vx
    sy, sx, yy, yx, xx = _take_patch(work, to, frame, y, x)
    e, ee, ey, ex = _compare(work, to, other, float32(y) + vy, float32(x) + vx)
    notes = (float32(y), float32(x), vy, vx, sy, sx, yy, yx, xx, e, ee, ey, ex)
    for k in range(len(notes)):
        work[np.uint64(to + _NOTES + k)] = notes[k]


@kernel
def _align(
    frames: np.ndarray, pairs: np.ndarray, guesses: np.ndarray, noise: np.float32, fastest: np.float32,
    flows: np.ndarray, work: np.ndarray,
) -> None:  # fmt: skip
    """Fill `flows` (n, y, x, 4) for (2, n) `pairs` of `frames`. `guesses` are the results of the coarser level."""
    zero = float32(0)
    for row in range(len(flows) * flows.shape[1]):
        pair, i = row // flows.shape[1], row % flows.shape[1]
        frame, other, guess, out = frames[pairs[0, pair]], frames[pairs[1, pair]], guesses[pair], flows[pair]
        for j in range(out.shape[1]):
            if j % _BATCH == 0:
                for k in range(min(_BATCH, out.shape[1] - j)):
                    _begin(frame, other, guess, out, i, j + k, work, k * _WORK)
            patch = j % _BATCH * _WORK
            n = work[patch + _NOTES :]
            y, x, vy, vx, sy, sx, yy, yx, xx = n[0], n[1], n[2], n[3], n[4], n[5], n[6], n[7], n[8]
            e, residual, ey, ex, gradient, first_y, first_x = n[9], n[10], n[11], n[12], yy + xx, vy, vx
            damping = float32(0.03) * gradient + noise
            yy, yx, xx = yy - _BRIGHTNESS * sy * sy, yx - _BRIGHTNESS * sy * sx, xx - _BRIGHTNESS * sx * sx
            yy, xx = yy + damping, xx + damping
            inverse, best = float32(1) / (yy * xx - yx * yx), residual - _BRIGHTNESS * e * e
            ey, ex = ey - _BRIGHTNESS * e * sy, ex - _BRIGHTNESS * e * sx
            step_y, step_x = (yx * ex - xx * ey) * inverse, (yx * ey - yy * ex) * inverse
            for trial in range(5 if _BETTER * best < noise + _GOOD * gradient else 0, 8):
                if trial > 4:  # Gauss-Newton steps
                    if abs(step_y) + abs(step_x) < _SETTLED:
                        break
                    ty, tx = vy + step_y, vx + step_x
                else:
                    ty, tx = zero, zero
                    if trial < 2:  # the two neighbours that are done
                        if min(i - 1 + trial, j - trial) < 0:
                            continue
                        ty, tx = out[i - 1 + trial, j - trial, 0], out[i - 1 + trial, j - trial, 1]
                    elif trial < 4:  # the coarser level's, on the other two sides
                        gi, gj = min(i // 2 + 3 - trial, len(guess) - 1), min(j // 2 + trial - 2, guess.shape[1] - 1)
                        ty, tx = float32(2) * guess[gi, gj, 0], float32(2) * guess[gi, gj, 1]
                    if min(abs(ty - vy) + abs(tx - vx), abs(ty - first_y) + abs(tx - first_x)) < _SAME:
                        continue
                e, ee, ey, ex = _compare(work, patch, other, y + ty, x + tx)
                cost = ee - _BRIGHTNESS * e * e
                if cost < (best if trial > 4 else _BETTER * best - noise):
                    ey, ex = ey - _BRIGHTNESS * e * sy, ex - _BRIGHTNESS * e * sx
                    vy, vx, best, residual = ty, tx, cost, ee
                    step_y, step_x = (yx * ex - xx * ey) * inverse, (yx * ey - yy * ex) * inverse
                elif trial > 4:
                    step_y = step_x = zero
            vy, vx = min(max(vy + step_y, -fastest), fastest), min(max(vx + step_x, -fastest), fastest)
            out[i, j, 0], out[i, j, 1], out[i, j, 2], out[i, j, 3] = vy, vx, residual, gradient


def flow_levels(shape: tuple[int, ...]) -> int:
    """The levels of the pyramid that hold a patch, for frames of `shape`."""
    return min((min(shape[-2:]) // MIN_SIDE).bit_length(), 5)


def patch_flow(smooth: list[np.ndarray], sources: np.ndarray, targets: np.ndarray, noise: float) -> list[np.ndarray]:
    """For each level of a blurred pyramid, (n, y, x, 4): displacement (y, x), residual and squared gradient.

    Row i aligns the patches of frame `sources[i]` with frame `targets[i]`. `noise` is the variance of the finest
    level's noise. Displacements are in the level's own pixels.
    """
    work, pairs = aligned_zeros(_BATCH * _WORK), np.array([sources, targets], np.int64)
    guess = np.zeros((len(sources), 1, 1, 4), np.float32)
    flows = []
    for level, frames in reversed(list(enumerate(smooth[: flow_levels(smooth[0].shape)]))):
        out = np.empty((len(sources), *(-(-n // STRIDE) for n in frames.shape[1:]), 4), np.float32)
        _align(frames, pairs, guess, np.float32(noise / 2 / 3**level), np.float32(_FASTEST / 2**level), out, work)
        flows.append(guess := out)
    return flows[::-1]


@kernel
def reverse_flow(flow: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with the way back from the frame that one (y, x, 4) `patch_flow` leads to.

    A cell that arrives at a place covers one that stayed there. A place that none reaches keeps its own flow.
    """
    height, width = flow.shape[0], flow.shape[1]
    for moved in range(2):
        for i in range(height):
            for j in range(width):
                vy, vx, y, x = flow[i, j, 0], flow[i, j, 1], i, j
                if moved:
                    y, x = i + int(np.rint(vy * float32(1 / STRIDE))), j + int(np.rint(vx * float32(1 / STRIDE)))
                    if not (0 <= y < height and 0 <= x < width) or (y == i and x == j):
                        continue
                out[y, x, 0], out[y, x, 1], out[y, x, 2], out[y, x, 3] = -vy, -vx, flow[i, j, 2], flow[i, j, 3]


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
