"""The speed, velocity and path of tracked things. Every table takes them from here, so a thing has one speed."""

from typing import NamedTuple

import numpy as np

from napari_spacetime.core.geometry import Geometry

LONGEST_STEP = 4.5
"""Usual steps. Nothing is known of the way that a thing took in a longer pause or absence."""


class Paths(NamedTuple):
    """A value for each track, in the `units` of the geometry. A track of one frame has NaN for each."""

    label: np.ndarray
    """In rising order."""
    path_length: np.ndarray
    """The sum of its steps."""
    net_distance: np.ndarray
    """From its first place to its last."""
    speed: np.ndarray
    """The length of its steps over their time. Steps over `LONGEST_STEP` are left out, if it has others."""
    velocity_y: np.ndarray
    """With `velocity_x`, the sum of those steps over their time, in which motion to and fro cancels."""
    velocity_x: np.ndarray


def track_paths(labels: np.ndarray, frames: np.ndarray, places: np.ndarray, geometry: Geometry) -> Paths:
    """Measure tracks from a row for each label and frame, in any order. Frames are counted as the source does.

    `places` are (n, 2): (y, x) in the clip's own pixels, less any drift.

    >>> there_and_back = np.array([[0, 0], [3, 4], [0, 0]])
    >>> paths = track_paths(np.ones(3, int), np.arange(3), there_and_back, Geometry(fps=2))
    >>> paths.path_length.tolist(), paths.speed.tolist(), paths.velocity_x.tolist()
    ([10.0], [10.0], [0.0])
    """
    order, units = np.lexsort((frames, labels)), geometry.units
    present, track = np.unique(labels[order], return_inverse=True)
    within = np.diff(track) == 0
    track, seconds = track[1:][within], np.diff(geometry.seconds(frames[order]))[within]
    dy, dx = units.lengths(*np.diff(places[order].astype(float), axis=0)[within].T)
    stepped = np.bincount(track, minlength=len(present)) > 0

    def total(values: np.ndarray) -> np.ndarray:
        return np.where(stepped, np.bincount(track, values, len(present)), np.nan)

    timed = seconds * (geometry.fps or 1) <= LONGEST_STEP
    timed |= (total(timed) == 0)[track]
    lengths, time = np.hypot(dy, dx), total(seconds * timed) / units.speed_seconds
    rates = (total(part * timed) / time for part in (lengths, dy, dx))
    return Paths(present, total(lengths), np.hypot(total(dy), total(dx)), *rates)
