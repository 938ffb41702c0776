"""A shaking camera: finding where a frame lies, and allowing for what no alignment can cancel."""

import math
from functools import cached_property

import numpy as np

from napari_spacetime.core.jit import kernel, subroutine
from napari_spacetime.core.planes import blur, dilate, erode, quantile
from napari_spacetime.core.pyramid import pool
from napari_spacetime.discovery.images.planes import texture_plane
from napari_spacetime.signals.steadying import camera

_COARSE_SIDE = 56
"""The coarse picture has at least about so many pixels across,"""
_SEARCH = 6
"""and is tried at every shift of up to so many of them."""
_DISTINCT = 0.9
"""The best shift counts if its misfit is under this share of the median one."""
_JOLT = 0.4
"""Pixels by which a calm camera has to seem to have moved for that search to be made."""
_SURE, _MISMATCH = 0.6, 0.2
"""Nor is it made if the first share of the fine patches already fit, with a correlation within the second of 1."""
_FINE_REACH = 1.0
"""Pixels within which the fine patches have tried a shift already."""
_EDGE = 1.5
"""The tolerances by which a cell differs from a neighbour if it lies on an edge."""
_EDGE_CELLS = 3000
"""Cells among which such edges are looked for."""
_USUAL_SLIP, _SLIP_REACH, _MOST_SLIP = 0.5, 3.5, 1.0
"""An edge may differ by the second number times what the first share of all edges do, up to the third, in its steps."""
_MARGIN = 5
"""Cells beyond the known scene into which things are continued."""


class Aligner:
    """Aligns frames to a (y, x) `plane` of the scene.

    Fine patches tell a motion exactly, but only from a pixel or two away, and from further they settle on a wrong one.
    So after a jolt the shift is first searched for in a coarse picture.
    """

    def __init__(self, plane: np.ndarray, grain: float, patches: int) -> None:
        self._plane, self._grain, self._fine = plane, grain, camera.Anchors(plane, grain, patches)
        self._factor = max(int(math.sqrt(plane.size) / _COARSE_SIDE), 1)
        self._middle = np.array([plane.shape[0] / 2, plane.shape[1] / 2, 1])

    def align(self, frames: np.ndarray, guess: np.ndarray, slack: float = 0.0, shaky: bool = False) -> list[np.ndarray]:
        """The motion of each of some (n, c, y, x) `frames`. It is `guess` itself if within `slack` or unknown.

        If the camera is known to be `shaky`, the guess is not even tried.
        """
        if not self._fine.usable:
            return [guess] * len(frames)
        if shaky:
            return [self._searched(texture_plane(planes), guess, None, shaky) for planes in frames]
        return [
            motion
            if motion is guess or (motion is not None and self._is_sure(texture_plane(planes), motion, guess))
            else self._searched(texture_plane(planes), guess, motion, shaky)
            for planes, motion in zip(frames, self._fine.align_all(frames, guess, slack), strict=True)
        ]

    def _is_sure(self, plane: np.ndarray, motion: np.ndarray, guess: np.ndarray) -> bool:
        if camera.reach(motion - guess, plane.shape) < _JOLT:
            return True
        fitting = self._fine.mismatch(plane, motion @ self._middle) < _MISMATCH
        return bool(np.count_nonzero(fitting) > _SURE * len(fitting))

    def _searched(self, plane: np.ndarray, guess: np.ndarray, tried: np.ndarray | None, shaky: bool) -> np.ndarray:
        """The motion from the best coarse shift. `tried` is what the fine patches made of the `guess`, if anything."""
        middle = self._middle
        shift = self._best_shift(plane, guess @ middle)
        if shift is None:
            tried = self._fine.align(plane, guess) if shaky else tried
            return guess if tried is None else tried
        if tried is not None and np.abs(tried @ middle - shift).max() < _FINE_REACH:
            return tried
        rough = np.c_[np.zeros((2, 2)), shift]
        if (fine := self._fine.align(plane, rough)) is not None and np.abs(fine @ middle - shift).max() < self._factor:
            return fine
        return rough if shaky else guess if tried is None else tried

    def _best_shift(self, plane: np.ndarray, near: np.ndarray) -> np.ndarray | None:
        """The (y, x) shift under which most of the coarse detail fits, or None if none stands out."""
        first = np.rint(near / self._factor).astype(int) - _SEARCH
        misfits, (top, left) = np.empty((2 * _SEARCH + 1,) * 2, np.float32), first.tolist()
        _misfits(self._scene_detail, self._detail(plane), top, left, np.float32(2 * self._grain), misfits)
        y, x = np.unravel_index(misfits.argmin(), misfits.shape)
        if not (min(y, x) > 0 and max(y, x) < 2 * _SEARCH and misfits[y, x] < _DISTINCT * quantile(misfits, 0.5)):
            return None
        before, after = misfits[[y - 1, y], [x, x - 1]], misfits[[y + 1, y], [x, x + 1]]
        between = (before - after) / (2 * (np.maximum(before, after) - misfits[y, x]) + 1e-12)  # the tip of a V
        return (first + np.array([y, x]) + between) * self._factor

    @cached_property
    def _scene_detail(self) -> np.ndarray:
        return self._detail(self._plane)

    def _detail(self, plane: np.ndarray) -> np.ndarray:
        """A coarse picture without its broad shading, so that light changes it little."""
        coarse = blur(pool(plane, self._factor))
        return coarse - blur(coarse, 4)


@kernel
def _misfits(scene: np.ndarray, frame: np.ndarray, top: int, left: int, cap: np.float32, out: np.ndarray) -> None:
    """The mean difference, each at most `cap`, with the `frame` shifted by `top` and `left` plus `out`'s index."""
    height, width = scene.shape
    for k in range(out.size):
        i, j = divmod(k, out.shape[1])
        down, right = top + i, left + j
        start, stop, total, count = max(-right, 0), min(width, width - right), np.float32(0), 0
        for y in range(max(-down, 0), min(height, height - down) if start < stop else 0, 2):
            known, seen = scene[y, start:stop], frame[y + down, start + right :]
            for x in range(len(known)):
                gap = abs(known[x] - seen[x])
                total += gap if gap < cap else cap
            count += len(known)
        out[i, j] = total / count if count else cap


def edge_steps(cells: np.ndarray) -> np.ndarray:
    """(rows, columns): the largest difference of each of a scene's `cells` from a neighbour."""
    return np.maximum(dilate(cells) - cells, cells - erode(cells)).max(0)


def smear(steps: np.ndarray, differences: np.ndarray, tolerance: float) -> np.ndarray:
    """For each of some frames, the difference that shake explains, from the scene's `edge_steps`.

    Motion blur, a rolling shutter, interlacing and parallax all smear the scene's edges, by more in one frame than in
    the next. The edges that nothing covers tell by how much. `differences` are (n, rows, columns).
    """
    stride = max(steps.size // _EDGE_CELLS, 1) | 1
    edges = stride * np.flatnonzero(steps.ravel()[::stride] > _EDGE * tolerance)
    slips = [quantile(difference.take(edges) / steps.take(edges), _USUAL_SLIP) for difference in differences]
    return np.minimum(_SLIP_REACH * np.array(slips, np.float32), _MOST_SLIP)[:, None, None] * steps


@kernel
def extend_over_margin(kinds: np.ndarray, scene: np.ndarray) -> None:
    """Continue (n, rows, columns) `kinds` a little way into the margin that shake brings into view, in place.

    There the `scene`, a plane of cells, is NaN. A thing that reaches the margin most likely goes on in it.
    """
    for frame in kinds:
        for y in range(len(scene)):
            _extend(frame[y, ::1], scene[y, ::1])
        for x in range(scene.shape[1]):
            _extend(frame[:, x], scene[:, x])


@subroutine
def _extend(line: np.ndarray, scene: np.ndarray) -> None:
    first, last = 0, len(line) - 1
    while first < last and np.isnan(scene[first]):
        first += 1
    while last > first and np.isnan(scene[last]):
        last -= 1
    for i in range(max(first - _MARGIN, 0), first if first < last else 0):
        line[i] = line[first]
    for i in range(last + 1, min(last + 1 + _MARGIN, len(line))):
        line[i] = line[last]
