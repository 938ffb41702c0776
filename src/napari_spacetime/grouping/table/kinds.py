"""Naming the dynamics of a region."""

from dataclasses import dataclass

import numpy as np

from napari_spacetime.grouping.table import measures as column
from napari_spacetime.grouping.table.frequency import LEAST_SWING, dominant_frequencies
from napari_spacetime.grouping.table.measures import SLOPE, Measures, compressed
from napari_spacetime.grouping.table.transparency import two_motions

KINDS = ("motion", "static", "flicker", "scintillation", "transparency", "unstructured")
"""What a region can be."""

_COMPASS = ("right", "up-right", "up", "up-left", "left", "down-left", "down", "down-right")
_SLOWEST = 0.05
"""Pixels a frame below which a region is at rest."""
_SLOWEST_LAYER = 0.25


@dataclass(frozen=True)
class Dynamics:
    """One value for each region."""

    kind: np.ndarray
    description: list[str]
    velocity: np.ndarray
    """x + iy in pixels a frame."""
    speed: np.ndarray
    direction: np.ndarray
    second_direction: np.ndarray
    frequency: np.ndarray
    """Cycles a frame."""


def _degrees(velocity: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Anticlockwise on the screen from rightward; y points down."""
    return np.where(known, np.round(-np.angle(velocity, deg=True), 1) % 360, np.nan)


def _heading(degrees: float, otherwise: str) -> str:
    return otherwise if np.isnan(degrees) else _COMPASS[round(degrees / 45) % 8]


def _describe(kind: str, direction: float, second: float, beats: bool) -> str:
    if kind == "motion":
        return f"moving {_heading(direction, 'in many directions')}"
    if kind == "transparency":
        return f"{_heading(direction, 'still')} over {_heading(second, 'still')}"
    return "beating" if beats else kind


def classify(regions: Measures, lags: int, noise: float) -> Dynamics:
    """The kind, velocity and frequency of each region. `noise` is the squared change that noise alone makes."""
    cells, motions, unexplained = regions.means()
    course, pace = np.hypot(*motions[column.COURSE]), motions[column.PACE]
    one_way = (course > compressed(_SLOWEST)) & (course > 0.55 * pace)
    coherent = unexplained < 0.12
    layers, left = two_motions(cells[column.CURVATURE].T)

    # Everything near a beat shakes a little with it. A swing counts if it is clear of the noise, and as large as
    # a shift of the region's texture by most of a pixel.
    frequency, depth, swing = dominant_frequencies(regions.variograms, lags)
    blank = cells[column.STRUCTURE] < 0.6
    least = np.maximum(noise * (1 + 0.5 * cells[column.GRADIENT]), np.where(blank, 4, 1) * LEAST_SWING)
    frequency[(swing < least) | (frequency * regions.lives < 2)] = np.nan
    # A still ground has no frequency from the few places where something passes again and again.
    frequency[regions.motions[:, column.RESTLESS] < 0.4 * regions.variograms[:, -1]] = np.nan
    # A beat is a change that motion explains; a lamp's is not.
    change = regions.variograms[:, 0] / np.maximum(regions.variograms[:, -1], 1) / noise
    moves = cells[column.RESIDUAL] < np.where(pace > compressed(2 * _SLOWEST), 0.65, 0.15) * change

    clear = 0.2 + 0.4 * moves * (unexplained - 0.35).clip(0, 1)  # turbulence has rhythms of its own
    tests = [
        ("flicker", ~np.isnan(frequency) & (depth > clear) & ~(one_way & moves)),
        ("unstructured", blank),
        ("flicker", (unexplained > 4) & ~moves),
        ("transparency", (unexplained > 0.04) & (left < 0.2) & (np.abs(layers[:, 0] - layers[:, 1]) > 0.5)),
        ("motion", one_way | (coherent & (motions[column.STEADY] > compressed(2 * _SLOWEST)))),
        ("static", coherent),
    ]
    kind = np.select([test for _, test in tests], [name for name, _ in tests], "scintillation")
    layered, travels, beats = kind == "transparency", (kind == "motion") & one_way, (kind == "flicker") & moves
    velocity = np.where(layered, layers[:, 0], [1j, 1] @ motions[column.VELOCITY])
    velocity = np.where(kind == "static", [1j, 1] @ motions[column.COURSE] / SLOPE, velocity)
    velocity[(kind == "unstructured") | ((kind == "flicker") & ~beats)] = complex(np.nan, np.nan)
    speed = np.where(beats | ((kind == "motion") & ~one_way), motions[column.SPEED], np.abs(velocity))
    direction = _degrees(velocity, travels | layered)
    second = _degrees(layers[:, 1], layered & (np.abs(layers[:, 1]) > _SLOWEST_LAYER))
    description = list(map(_describe, kind.tolist(), direction.tolist(), second.tolist(), beats.tolist()))
    return Dynamics(kind, description, velocity, speed, direction, second, frequency)
