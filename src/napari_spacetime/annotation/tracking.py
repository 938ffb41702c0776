"""Carrying one thing's mask from frame to frame."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi

from napari_spacetime.annotation.motion import find_flow, find_shift, warp
from napari_spacetime.annotation.shapes import bounds, signed_distance

_WORKING_SIZE = 160
"""A larger thing is followed in a reduced picture, so that time does not grow with resolution."""
_MARGIN = 10
_BAND = 3
_NEIGHBOURS = np.mgrid[-6:7:2, -6:7:2].reshape(2, -1, 1)


class Shape(NamedTuple):
    """A mask as a signed distance on a grid of `step` pixels, whose first cell is cell `corner` of the frame."""

    distance: np.ndarray
    corner: np.ndarray
    step: int

    def draw(self, mask: np.ndarray) -> None:
        """Add this shape to a frame's `mask`."""
        distance = self.distance.astype(np.float32)
        if self.step > 1:
            distance = ndi.zoom(distance, self.step, order=1, mode="nearest", grid_mode=True)
        start = self.corner * self.step
        (top, left), (bottom, right) = np.clip([start, start + distance.shape], 0, mask.shape)
        mask[top:bottom, left:right] |= (
            distance[top - start[0] :, left - start[1] :][: bottom - top, : right - left] > 0
        )


class Track:
    """Follows a thing by matching its picture, bending its mask with the flow, and moving its border by colour."""

    def __init__(self, frame: np.ndarray, mask: np.ndarray) -> None:
        box = bounds(mask)
        low, high = np.array([(side.start, side.stop) for side in box]).T
        self._step = max(round(np.sqrt(np.prod(high - low)) / _WORKING_SIZE + 0.3), 1)
        self._corner = low // self._step - _MARGIN
        size = -(-high // self._step) + _MARGIN - self._corner
        around = frame[bounds(mask, _MARGIN * self._step)]
        self._offset = float(around.mean(dtype=float))
        self._spread = float(around.std(dtype=float)) or 1.0
        self._picture, self._in_view = self._look(frame, self._corner, size)
        cover = self._cells(mask, self._corner, size)[0]
        self._distance = _redistance(2 * cover - 1 if self._step > 1 else cover - 0.5)
        self._velocity = np.zeros(2, int)
        self._usual_error = np.inf

    def _cells(self, frame: np.ndarray, corner: np.ndarray, size: np.ndarray, offset: float = 0.0) -> np.ndarray:
        """Means over cells, as (colour, y, x); beyond the frame, its edge repeats."""
        rows, columns = (
            np.arange(start * self._step, (start + n) * self._step).clip(0, limit - 1)
            for start, n, limit in zip(corner, size, frame.shape, strict=False)
        )
        pixels = (frame[rows[0] : rows[-1] + 1].take(columns, 1).take(rows - rows[0], 0) - offset).astype(np.float32)
        pixels = pixels.reshape(size[0], self._step, size[1], self._step, -1)
        return np.ascontiguousarray(np.moveaxis(pixels.mean(axis=1).mean(axis=2), -1, 0))

    def _look(self, frame: np.ndarray, corner: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A window of the frame, and which of its cells are within the frame."""
        rows, columns = ((np.arange(n) + start) * self._step for start, n in zip(corner, size, strict=True))
        in_view = np.outer((rows >= 0) & (rows < frame.shape[0]), (columns >= 0) & (columns < frame.shape[1]))
        return self._cells(frame, corner, size, self._offset) / np.float32(self._spread), in_view.astype(np.float32)

    def advance(self, frame: np.ndarray) -> Shape | None:
        """The thing's shape in the next frame, or None if it has left or is lost."""
        if not (self._distance * self._in_view > 0).any():
            return None
        size = np.array(self._distance.shape)
        weight = np.clip(self._distance / 2 + 1, 0, 1) * self._in_view
        reach = int(np.clip(size.max() // 2, 24, 48))
        area, in_view = self._look(frame, self._corner + self._velocity - reach, size + 2 * reach)
        shift = find_shift(self._picture, weight, area, in_view)
        self._velocity = self._velocity + shift
        self._corner = self._corner + self._velocity
        picture, in_view = self._look(frame, self._corner, size)
        if not (self._distance * self._in_view * in_view > 0).any():
            return None
        flow = find_flow(self._picture, picture, weight * in_view)
        expected = warp(self._picture, flow)
        # Linear interpolation, frame after frame, would round the corners off.
        distance = ndi.map_coordinates(self._distance, np.indices(flow.shape[1:]) + flow, order=3, mode="mirror")
        compared = in_view * warp(self._in_view, flow) > 0.99
        if self._is_lost(expected, picture, compared & (distance > 0)):
            return None
        distance += _BAND * _border_evidence(expected, picture, distance, compared)
        if not (distance * in_view > 0).any():
            return None
        self._settle(frame, distance)
        return Shape(self._distance.astype(np.float16), self._corner, self._step)

    def _is_lost(self, expected: np.ndarray, seen: np.ndarray, inside: np.ndarray) -> bool:
        """Whether the match is poor, and suddenly so: a flickering or rippling thing never matches well."""
        if not inside.any():
            return True
        difference = seen[:, inside] - expected[:, inside]
        error, usual = np.mean(difference**2) - 0.8 * difference.mean() ** 2, self._usual_error
        self._usual_error = error if np.isinf(usual) else 0.7 * usual + 0.3 * error
        return bool(error > max(0.5 * expected[:, inside].var(1).mean() + 0.05, 6 * usual))

    def _settle(self, frame: np.ndarray, distance: np.ndarray) -> None:
        """Fit the window to the new shape."""
        rows, columns = bounds(distance > 0)
        padded = np.pad(distance, _MARGIN, constant_values=-_MARGIN)
        self._distance = _redistance(
            padded[rows.start : rows.stop + 2 * _MARGIN, columns.start : columns.stop + 2 * _MARGIN]
        )
        self._corner = self._corner + np.array([rows.start, columns.start]) - _MARGIN
        self._picture, self._in_view = self._look(frame, self._corner, np.array(self._distance.shape))


def _redistance(distance: np.ndarray) -> np.ndarray:
    """True distances again, keeping the border's place within its pixels."""
    whole = signed_distance(distance > 0)
    return np.where(np.abs(whole) < 1, np.clip(distance, -1, 1), whole).astype(np.float32)


def _border_evidence(expected: np.ndarray, seen: np.ndarray, distance: np.ndarray, compared: np.ndarray) -> np.ndarray:
    """How much more each pixel near the border looks like the inside than it was expected to, from -1 to 1.

    A pixel looks like the inside as far as the nearby pixels of its colour were inside. Mostly the change counts,
    so an outline that was drawn loosely, or through an even area, keeps its place.
    """
    y, x = np.nonzero((np.abs(distance) < _BAND + 1) & compared)
    evidence = np.zeros_like(distance)
    if not y.size:
        return evidence
    near = np.ravel_multi_index((y + _NEIGHBOURS[0], x + _NEIGHBOURS[1]), distance.shape, mode="clip")
    colours, share = expected.reshape(len(expected), -1).take(near, 1), np.clip(distance + 0.5, 0, 1)
    inside, own, before, now = share.take(near), share[y, x], expected[:, y, x], seen[:, y, x]
    now = now - np.median(now - before, axis=1, keepdims=True)
    tolerance = (np.mean((now - before) ** 2) + 0.01) * len(expected)

    def likeness(colour: np.ndarray) -> np.ndarray:
        apart = colours - colour[:, None]
        votes = np.exp(np.maximum(np.square(apart, out=apart).sum(0) / -tolerance, -30))
        return ((votes * inside).sum(0) + 0.5 * own) / (votes.sum(0) + 0.5)

    evidence[y, x] = likeness(now) - 0.5 - 0.8 * (likeness(before) - 0.5)
    return ndi.gaussian_filter(evidence, 1.0)
