"""Cancelling shake and drift.

A motion is a 2 × 3 matrix: a frame shows the scene's point (y, x) displaced by `motion @ (y, x, 1)`.
"""

import math
from functools import cached_property

import numpy as np

from napari_spacetime.core.box import Box
from napari_spacetime.core.jit import kernel, subroutine
from napari_spacetime.core.lanes import load, load_halves, total

STILL = np.zeros((2, 3))
_PATCH = 8
_PATCHES = 220
_MIN_PATCHES = 8
_NEGLIGIBLE = 0.12
"""Pixels by which edges move, on average. Resampling for less would blur more than it aligns."""
_MATCH = 0.8
"""The correlation from which a patch is recognised."""
_FEW_MATCHES, _TOO_FEW_MATCHES = 0.35, 0.2
"""Under these shares of recognised patches, a jump of the camera is looked for, and the alignment is given up."""
_ENOUGH = 0.6
"""From this share of recognised patches, a motion is believed wherever they lie."""
_STEPS, _CONVERGED = 10, 0.015
"""Gauss-Newton stops after so many steps, or at one that moves edges by fewer pixels."""
_SLIDES, _SLID = 8, 0.02
"""The same for a shift alone."""
_DAMPING, _FIRST_DAMPING = 0.003, 0.05
"""Holds back motions that the patches hardly constrain. Turns and zooms wait until the first step has shifted."""
_OUTLIER, _LEAST_SLIP = 6.0, 0.003
"""A patch loses half its weight at this many times the squared slip of the best third, or at this slip in pixels²."""


class Anchors:
    """Textured patches of a picture of the scene, by which frames are aligned to it."""

    def __init__(self, plane: np.ndarray, grain: float, count: int = _PATCHES) -> None:
        self.plane = plane
        corners = _steepest(plane, count)
        steps = np.arange(-1, _PATCH + 1)
        offsets = steps[:, None] * plane.shape[1] + steps
        patches = plane.take((corners @ (plane.shape[1], 1))[:, None, None] + offsets)
        textured = patches[:, 1:-1, 1:-1].reshape(-1, _PATCH**2).std(1) > grain
        patches, self.corners = patches[textured], np.ascontiguousarray(corners[textured])
        down, right = patches[:, 2:, 1:-1] - patches[:, :-2, 1:-1], patches[:, 1:-1, 2:] - patches[:, 1:-1, :-2]
        layers = np.stack([patches[:, 1:-1, 1:-1], down / 2, right / 2], 1).reshape(len(patches), 3, _PATCH**2)
        layers -= layers.mean(2, keepdims=True)
        layers /= np.linalg.norm(layers[:, :1], axis=2, keepdims=True)
        # The frame's patch is scaled to the same contrast, so a slope that only mimics contrast says nothing.
        layers[:, 1:] -= (layers[:, 1:] * layers[:, :1]).sum(2, keepdims=True) * layers[:, :1]
        self.layers = np.ascontiguousarray(layers, np.float32)
        self.stiffness = np.einsum("nip,njp->nij", layers[:, 1:], layers[:, 1:]).astype(float)
        self.side = math.sqrt(plane.size)
        self.centre = np.array(plane.shape) / 2
        self.basis = np.c_[(self.corners + _PATCH / 2 - self.centre) / self.side, np.ones(len(patches))]
        self._frame = np.r_[self.centre, self.side]
        self.usable = self.spread(np.ones(len(patches), bool))

    def align(self, plane: np.ndarray, guess: np.ndarray, slack: float = 0.0) -> np.ndarray | None:
        """The motion of a frame, or None if too little of the scene is recognised to tell it from moving things.

        `guess` itself is returned if it is off by less than `slack` pixels.
        """
        return self.align_all(plane[None, None], guess, slack)[0]

    def align_all(self, frames: np.ndarray, guess: np.ndarray, slack: float = 0.0) -> list[np.ndarray | None]:
        """`align` for the middle plane of each of some (n, c, y, x) `frames`."""
        if not self.usable:
            return [None] * len(frames)
        motions, products, moved = self._refine(frames, guess, slack)
        found = [
            guess if not has_moved else motion if motion.any() else STILL
            for motion, has_moved in zip(motions, moved.tolist(), strict=True)
        ]
        matches = products[..., 0] > _MATCH
        return [
            motion if share >= _ENOUGH else self._checked(frames[n, frames.shape[1] // 2], guess, motion, matches[n])
            for n, (motion, share) in enumerate(zip(found, (matches.sum(1) / len(self.corners)).tolist(), strict=True))
        ]

    def _checked(
        self, plane: np.ndarray, guess: np.ndarray, motion: np.ndarray, matched: np.ndarray
    ) -> np.ndarray | None:
        """`motion` if it has `matched` enough patches; failing that, the motion after a jump of the camera, or None."""
        if np.count_nonzero(matched) < (_TOO_FEW_MATCHES if motion is guess else _FEW_MATCHES) * len(matched):
            motions, products, _ = self._refine(plane[None, None], _shift(self._jump(plane)), 0.0)
            if (rematched := products[0, :, 0] > _MATCH).sum() > 1.2 * matched.sum():
                motion, matched = motions[0] if motions.any() else STILL, rematched
            if matched.mean() < _TOO_FEW_MATCHES:
                return None
        if motion is not guess and np.count_nonzero(matched) < _ENOUGH * len(matched) and not self.spread(matched):
            return None
        return motion

    def mismatch(self, plane: np.ndarray, shift: np.ndarray) -> np.ndarray:
        """One minus each patch's correlation with `plane` at a (y, x) `shift`; NaN for those out of view."""
        plane, products = np.ascontiguousarray(plane, np.float32), np.empty((len(self.corners), 3))
        _correlate(plane, self.corners, self.layers, _shift(shift), products)
        return np.where(products[:, 0] == 0, np.nan, 1 - products[:, 0])

    def translation(self, plane: np.ndarray, guess: np.ndarray, weights: np.ndarray, search: bool = True) -> np.ndarray:
        """The (y, x) shift of a frame, with no turn or zoom, judged by the patches according to their `weights`.

        With `search`, a frame that fits badly near the `guess` is also tried at any distance.
        """
        shift, fit = self._slide(plane, guess, weights)
        if search and fit < 0.6:
            other, refit = self._slide(plane, self._jump(plane), weights)
            return other if refit > fit + 0.1 else shift
        return shift

    @cached_property
    def _scene_spectrum(self) -> np.ndarray:
        return _spectrum(self.plane)[0].conj()

    def _jump(self, plane: np.ndarray) -> np.ndarray:
        """A shift of any size, to about a pixel, by phase correlation."""
        from scipy import fft

        spectrum, shape, stride = _spectrum(plane)
        cross = spectrum * self._scene_spectrum
        peaks, size = fft.irfft2(cross / (np.abs(cross) ** 0.75 + 1e-9), shape), np.array(shape)
        return ((np.unravel_index(peaks.argmax(), shape) + size // 2) % size - size // 2) * stride

    def _slide(self, plane: np.ndarray, shift: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, float]:
        """The shift after Gauss-Newton steps, and the weighted mean of the patches' correlation."""
        motion, products, room = _shift(shift), np.empty((len(weights), 3)), np.empty(len(weights))
        plane = np.ascontiguousarray(plane, np.float32)
        _slide(plane, self.corners, self.layers, self.stiffness, weights, room, motion, products)
        return motion[:, 2], float(weights @ products[:, 0] / weights.sum())

    def spread(self, chosen: np.ndarray) -> bool:
        """One object on a blank ground must not pass for the scene."""
        return bool(chosen.sum() >= _MIN_PATCHES and self.basis[chosen, :2].var(0).sum() > 0.2**2)

    def _refine(self, frames: np.ndarray, guess: np.ndarray, slack: float) -> tuple[np.ndarray, ...]:
        """For each frame: its motion, the patches' `_correlate` products, and whether the `guess` was given up."""
        count, patches = len(frames), len(self.corners)
        out = np.repeat(guess[None], count, 0), np.empty((count, patches, 3)), np.ones(count, bool)
        room = np.empty(patches), np.empty((2, 6, 7))
        anchors = self.corners, self.layers, self.stiffness, self.basis, self._frame
        _refine(np.ascontiguousarray(frames, np.float32), *anchors, slack, *room, *out)
        return out


def _shift(distance: np.ndarray) -> np.ndarray:
    """The motion that only shifts, by (y, x)."""
    motion = STILL.copy()
    motion[:, 2] = distance
    return motion


@kernel
def _slide(
    plane: np.ndarray, corners: np.ndarray, layers: np.ndarray, stiffness: np.ndarray, weights: np.ndarray,
    surprise: np.ndarray, motion: np.ndarray, products: np.ndarray,
) -> None:  # fmt: skip
    """Improve the shift in `motion`. `surprise` is room for a value a patch; the rest are as for `_correlate`."""
    for _ in range(_SLIDES):
        _correlate(plane, corners, layers, motion, products)
        for n in range(len(weights)):
            surprise[n] = weights[n] * (1.001 - products[n, 0])
        median = np.inf
        for n in range(len(weights)):  # a search is quicker to compile than a sort
            below = 0
            for k in range(len(weights) if surprise[n] < median else 0):
                below += surprise[k] <= surprise[n]
            median = surprise[n] if below > len(weights) // 2 else median
        yy = yx = xx = y = x = 0.0
        for n in range(len(weights)):
            # A patch that fits far worse than it usually does, beside the others, has something moving in it now.
            say = weights[n] * max(products[n, 0], 0.0) ** 4 / (1 + (surprise[n] / (4 * median)) ** 2)
            yy, yx, xx = yy + say * stiffness[n, 0, 0], yx + say * stiffness[n, 0, 1], xx + say * stiffness[n, 1, 1]
            y, x = y + say * products[n, 1], x + say * products[n, 2]
        ridge = 1e-3 * (yy + xx) + 1e-9
        yy, xx = yy + ridge, xx + ridge
        down, right = (xx * y - yx * x) / (yy * xx - yx * yx), (yy * x - yx * y) / (yy * xx - yx * yx)
        motion[0, 2], motion[1, 2] = motion[0, 2] - down, motion[1, 2] - right
        if max(abs(down), abs(right)) < _SLID:
            break


@kernel
def _refine(
    frames: np.ndarray,
    corners: np.ndarray,
    layers: np.ndarray,
    stiffness: np.ndarray,
    basis: np.ndarray,
    frame: np.ndarray,
    slack: float,
    slip: np.ndarray,
    equations: np.ndarray,
    motions: np.ndarray,
    products: np.ndarray,
    moved: np.ndarray,
) -> None:
    """Improve each frame's motion by Gauss-Newton steps on the patches' correlation.

    `moved` starts as True, and is cleared where the first step is under `slack`. `motions` and `products` have an entry
    for each frame. Those, and the other arguments, are as for `_correlate` and `_step`.
    """
    for n in range(len(frames)):
        size = whole = np.inf
        for step in range(_STEPS):
            _correlate(frames[n, frames.shape[1] // 2], corners, layers, motions[n], products[n])
            damping = _DAMPING if step else _FIRST_DAMPING
            size, whole = _step(products[n], stiffness, basis, frame, damping, slip, equations, motions[n])
            moved[n] = step > 0 or not size < slack
            if size < _CONVERGED or not moved[n]:
                break
        for k in range(6 if whole < _NEGLIGIBLE else 0):
            motions[n, k // 3, k % 3] = 0


@subroutine
def _step(
    products: np.ndarray,
    stiffness: np.ndarray,
    basis: np.ndarray,
    frame: np.ndarray,
    damping: float,
    slip: np.ndarray,
    equations: np.ndarray,
    motion: np.ndarray,
) -> tuple[float, float]:
    """Improve `motion` in place. Patches that pull away from the rest lose their say.

    `products` are from `_correlate`, and `frame` holds the centre and the side that `basis` is scaled by. `slip`, one
    value a patch, and `equations`, (2, 6, 7), are room to work in. Returns how far the step, and then the whole motion,
    move the patches' edges: a root mean square in pixels, in which a slide along an edge counts for nothing.
    """
    count, normal, solved = len(products), equations[0], equations[1]
    for n in range(count):
        slip[n] = (products[n, 1] ** 2 + products[n, 2] ** 2) / (stiffness[n, 0, 0] + stiffness[n, 1, 1] + 1e-6) ** 2
    limit = _LEAST_SLIP
    for _ in range(40):  # a search is quicker to compile than a sort
        below = 0
        for n in range(count):
            below += _OUTLIER * slip[n] < limit
        if 3 * below > count:
            break
        limit *= 1.3
    for i in range(6):
        for j in range(7):
            normal[i, j] = 0
    for n in range(count):
        weight = (
            max(products[n, 0], 0.0) ** 4 / (stiffness[n, 0, 0] + stiffness[n, 1, 1] + 1e-6) / (1 + slip[n] / limit)
        )
        for i in range(6 if weight > 0 else 0):
            lever = weight * basis[n, i % 3]
            normal[i, 6] -= lever * products[n, 1 + i // 3]
            for j in range(6):
                normal[i, j] += lever * basis[n, j % 3] * stiffness[n, i // 3, j // 3]
    firmness = normal[2, 2] + normal[5, 5] + 1e-9
    for i in range(6):
        for j in range(7):
            solved[i, j] = normal[i, j]
        solved[i, i] += firmness * (_DAMPING if i % 3 == 2 else damping)
    for i in range(6):  # Gauss-Jordan, which needs no pivoting on a positive definite matrix
        for k in range(6):
            factor = solved[k, i] / solved[i, i] if k != i else 0.0
            for j in range(7):
                solved[k, j] -= factor * solved[i, j]
    for i in range(6):
        solved[i, 6] /= solved[i, i]
    for axis in range(2):
        for k in range(2):
            motion[axis, k] += solved[3 * axis + k, 6] / frame[2]
            motion[axis, 2] -= solved[3 * axis + k, 6] / frame[2] * frame[k]
            solved[3 * axis + k, 0] = motion[axis, k] * frame[2]
        motion[axis, 2] += solved[3 * axis + 2, 6]
        solved[3 * axis + 2, 0] = motion[axis, 2] + motion[axis, 0] * frame[0] + motion[axis, 1] * frame[1]
    step = whole = 0.0
    for i in range(6):
        for j in range(6):
            step += solved[i, 6] * normal[i, j] * solved[j, 6]
            whole += solved[i, 0] * normal[i, j] * solved[j, 0]
    return np.sqrt(abs(step) / firmness), np.sqrt(abs(whole) / firmness)


def _steepest(plane: np.ndarray, count: int) -> np.ndarray:
    """The corner of the patch around the steepest point in each cell of a grid."""
    stride = max(round(math.sqrt(plane.size) / 140), 1)
    inner = plane[_PATCH // 2 + 1 : -_PATCH // 2 - 1 : stride, _PATCH // 2 + 1 : -_PATCH // 2 - 1 : stride]
    cell = max(round(math.sqrt(inner.size / count)), 3)
    rows, columns = ((n - 1) // cell for n in inner.shape)
    if min(rows, columns) < 1:
        return np.empty((0, 2), np.int64)
    steep = np.abs(inner[1:, :-1] - inner[:-1, :-1]) + np.abs(inner[:-1, 1:] - inner[:-1, :-1])
    cells = steep[: rows * cell, : columns * cell].reshape(rows, cell, columns, cell).swapaxes(1, 2)
    best = np.divmod(cells.reshape(rows, columns, -1).argmax(2), cell)
    return (np.indices((rows, columns)) * cell + best).reshape(2, -1).T * stride + 1


def _spectrum(plane: np.ndarray) -> tuple[np.ndarray, tuple[int, ...], int]:
    """The Fourier transform of a tapered picture of at most about 400 pixels a side, its shape, and its stride."""
    from scipy import fft

    stride = max(round(math.sqrt(plane.size) / 400), 1)
    small = plane[::stride, ::stride]
    small = small - small.mean() if np.isfinite(small).all() else np.nan_to_num(small - np.nanmean(small))
    rows, columns = (np.sqrt(np.hanning(n), dtype=np.float32) for n in small.shape)
    return fft.rfft2(small * rows[:, None] * columns), small.shape, stride


def corner_shifts(motion: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """(..., 2, 4): how each motion displaces the corners of a frame."""
    return motion @ np.array([[0, 0, shape[0], shape[0]], [0, shape[1], 0, shape[1]], [1, 1, 1, 1]])


def reach(motion: np.ndarray, shape: tuple[int, ...]) -> float:
    """The largest displacement in a frame, along either axis."""
    (height, width), rows = shape[:2], motion.tolist()
    return float(max(abs(a * y + b * x + c) for a, b, c in rows for y in (0, height) for x in (0, width)))


def inverse(motion: np.ndarray) -> np.ndarray:
    """The motion that undoes this one."""
    (a, b, down), (c, d, right) = motion.tolist()
    determinant = (1 + a) * (1 + d) - b * c
    a, b, c, d = (1 + d) / determinant, -b / determinant, -c / determinant, (1 + a) / determinant
    return np.array([[a - 1, b, -a * down - b * right], [c, d - 1, -c * down - d * right]])


def unwarp(planes: np.ndarray, motion: np.ndarray) -> np.ndarray:
    """Planes of the scene as a frame with this motion shows them; NaN where the scene lacks them."""
    return warp(planes, inverse(motion)) if motion.any() else planes


def warp(planes: np.ndarray, motion: np.ndarray, source: Box | None = None, target: Box | None = None) -> np.ndarray:
    """The scene's `target` box from planes that cover the frame's `source` box; NaN where the frame lacks it."""
    source = source or Box(0, 0, *planes.shape[1:])
    target = target or source
    if not motion.any():
        return planes if source == target else np.ascontiguousarray(planes[:, *target.within(source)])
    (a, b, down), (c, d, right) = motion.tolist()
    down += (1 + a) * target.top + b * target.left - source.top
    right += c * target.top + (1 + d) * target.left - source.left
    out, run = np.empty((len(planes), *target.shape), np.float32), int(0.1 / max(abs(b), abs(d), 1e-9))
    _warp(planes, np.array([[1 + a, b, down], [c, 1 + d, right]]), max(min(run, out.shape[2]), 1), out)
    return out


@kernel
def _warp(planes: np.ndarray, matrix: np.ndarray, run: int, out: np.ndarray) -> None:
    """Bilinear resampling. Each `run` of pixels in a row shares one displacement, which lets it vectorise."""
    count, height, width = planes.shape
    for y in range(out.shape[1]):
        for start in range(0, out.shape[2], run):
            stop = min(start + run, out.shape[2])
            middle = (start + stop - 1) / 2
            v = matrix[0, 0] * y + matrix[0, 1] * middle + matrix[0, 2]
            shift = matrix[1, 0] * y + matrix[1, 1] * middle + matrix[1, 2] - middle
            i, j = min(max(int(v), 0), height - 1), int(np.floor(shift))
            down, right, shown = np.float32(max(v - i, 0.0)), np.float32(shift - j), -0.5 <= v <= height - 0.5
            first = min(max(start, -j), stop)
            last = max(min(stop, width - 1 - j), first) if shown else first
            for c in range(count):
                above, below, row = planes[c, i], planes[c, min(i + 1, height - 1)], out[c, y]
                a, b, inner = above[first + j :], below[first + j :], row[first:last]
                for x in range(len(inner)):
                    upper = a[x] + right * (a[x + 1] - a[x])
                    inner[x] = upper + down * (b[x] + right * (b[x + 1] - b[x]) - upper)
                for n in range(first - start + stop - last):
                    x = start + n if start + n < first else start + n + last - first
                    edge = 0 if x + j < 0 else width - 1
                    within = shown and abs(x + shift - edge) <= 0.5
                    row[x] = above[edge] + down * (below[edge] - above[edge]) if within else np.nan


@kernel
def _correlate(plane: np.ndarray, corners: np.ndarray, layers: np.ndarray, motion: np.ndarray, out: np.ndarray) -> None:
    """Products of each displaced patch, at zero mean and unit length, with its anchor's zero-mean `layers`.

    `out` is (patches, 3), and gets zeros for those out of view. The lanes hold two rows of a patch.
    """
    height, width = plane.shape
    for n in range(len(corners)):
        y, x = corners[n, 0] + _PATCH / 2, corners[n, 1] + _PATCH / 2
        v = corners[n, 0] + motion[0, 0] * y + motion[0, 1] * x + motion[0, 2]
        u = corners[n, 1] + motion[1, 0] * y + motion[1, 1] * x + motion[1, 2]
        if not (0 <= v < height - _PATCH and 0 <= u < width - _PATCH):
            out[n, 0] = out[n, 1] = out[n, 2] = 0
            continue
        top, left = int(v), int(u)
        level = plane[top, left]  # is taken off, or float32 would lose faint texture on a bright ground
        sums = powers = likeness = down = right = load(layers, 0) * 0
        for i in range(0, _PATCH, 2):
            at, known = (top + i) * width + left, (3 * n * _PATCH + i) * _PATCH
            a, b = load_halves(plane, at, width), load_halves(plane, at + 1, width)
            c, d = load_halves(plane, at + width, width), load_halves(plane, at + width + 1, width)
            upper = a + (u - left) * (b - a)
            patch = upper + (v - top) * (c + (u - left) * (d - c) - upper) - level
            sums, powers = sums + patch, powers + patch * patch
            likeness = likeness + patch * load(layers, known)
            down = down + patch * load(layers, known + _PATCH**2)
            right = right + patch * load(layers, known + 2 * _PATCH**2)
        length = np.sqrt(max(total(powers) - total(sums) ** 2 / _PATCH**2, 0.0)) + 1e-4
        out[n, 0] = total(likeness) / length + 1e-12  # a blank patch is still in view
        out[n, 1], out[n, 2] = total(down) / length, total(right) / length
