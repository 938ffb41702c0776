"""Strokes that point out examples of a label, and the pixels that strokes and outlines cover."""

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from napari_spacetime.errors import SpacetimeError


class Stroke(NamedTuple):
    """A brush stroke through `points` (y, x) that says "this is `label`", where 0 is the background."""

    frame: int
    label: int
    points: list[list[float]]
    width: float


def as_points(points: ArrayLike, least: int) -> np.ndarray:
    """Check a path of (y, x) points."""
    try:
        path = np.array(points, float)
    except (TypeError, ValueError):
        path = np.empty(0)
    if path.ndim != 2 or path.shape[1] != 2 or len(path) < least or not np.isfinite(path).all():
        raise SpacetimeError(f"Expected a list of {least} or more (y, x) points.")
    return path


def stroke_mask(points: ArrayLike, width: float, shape: tuple[int, ...]) -> np.ndarray:
    """The pixels that a round brush covers on its way through `points`."""
    mask, path = np.zeros(shape, bool), np.asarray(points, float)
    radius = max(width / 2, 0.5**0.5)
    for a, b in pairwise([path[0], *path]):
        top, left = np.clip(np.minimum(a, b) - radius, 0, shape).astype(int)
        bottom, right = np.clip(np.maximum(a, b) + radius + 1, 0, shape).astype(int)
        y, x = np.arange(top, bottom)[:, None] - a[0], np.arange(left, right) - a[1]
        dy, dx = b - a
        along = np.clip((y * dy + x * dx) / max(dy * dy + dx * dx, 1e-12), 0, 1)
        mask[top:bottom, left:right] |= np.hypot(y - along * dy, x - along * dx) <= radius
    return mask


def outline_mask(points: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    """The pixels that the closed path winds round, so that a loop which overshoots its start has no hole."""
    start = as_points(points, 3)
    turns = np.zeros((shape[0], shape[1] + 1), np.int32)
    for (y0, x0), (y1, x1) in zip(start, np.roll(start, -1, axis=0), strict=True):
        rows = np.arange(*np.ceil(np.clip(sorted((y0, y1)), 0, shape[0])).astype(int))
        if rows.size:
            columns = np.ceil(np.clip(x0 + (rows - y0) * (x1 - x0) / (y1 - y0), 0, shape[1])).astype(int)
            turns[rows, columns] += 1 if y1 > y0 else -1
    return turns.cumsum(axis=1)[:, :-1] != 0


def paint_strokes(strokes: Iterable[Stroke], frame: int, shape: tuple[int, ...]) -> np.ndarray:
    """The label of the last stroke over each pixel of `frame`, and -1 where there is none."""
    painted = np.full(shape, -1, np.int64)
    for stroke in strokes:
        if stroke.frame == frame:
            painted[stroke_mask(stroke.points, stroke.width, shape)] = stroke.label
    return painted
