"""Naming the dynamics of a region."""

from dataclasses import dataclass

import numpy as np

from napari_spacetime.grouping import measures as columns
from napari_spacetime.grouping.frequency import dominant_frequencies
from napari_spacetime.grouping.measures import Measures
from napari_spacetime.grouping.transparency import two_motions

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
    return "beating" if kind == "flicker" and beats else kind


def classify(regions: Measures, lags: int, noise: float) -> Dynamics:
    """The kind, velocity and frequency of each region. `noise` is the squared change that noise alone makes."""
    sums, motions = regions.cells.astype(float), regions.motions.astype(float)
    structure = sums[:, columns.STRUCTURE] / np.maximum(sums[:, columns.CELLS], 1)
    unexplained = np.exp(sums[:, columns.UNEXPLAINED] / (sums[:, columns.STRUCTURE] + 1e-9)) - columns.LEAST_UNEXPLAINED
    velocity = motions[:, columns.VELOCITY] @ [1j, 1] / (motions[:, columns.FIT] + 1e-9)
    drift, speed = np.abs(velocity), motions[:, columns.SPEED] / (motions[:, columns.FIT] + 1e-9)
    frequency, depth, swing = dominant_frequencies(regions.variograms, lags)
    frequency[swing < 0.5 * noise] = np.nan
    layers, left = two_motions(sums[:, columns.CURVATURE])
    one_way = (drift > _SLOWEST) & (drift > 0.6 * speed)
    tests = [
        ("flicker", ~np.isnan(frequency) & ~one_way & (depth > 0.2)),
        ("unstructured", structure < 0.4),
        ("flicker", (unexplained > 4) & ~one_way),
        ("transparency", (unexplained > 0.04) & (left < 0.2) & (np.abs(layers[:, 0] - layers[:, 1]) > 0.5)),
        ("motion", one_way | ((unexplained < 0.12) & (speed > 3 * _SLOWEST))),
        ("static", unexplained < 0.12),
    ]
    kind = np.select([test for _, test in tests], [name for name, _ in tests], "scintillation")
    layered, travels = kind == "transparency", (kind == "motion") & one_way
    velocity = np.where(layered, layers[:, 0], np.where(kind == "unstructured", np.nan + 1j * np.nan, velocity))
    speed = np.where((kind == "motion") & ~one_way, speed, np.abs(velocity))
    direction = _degrees(velocity, travels | layered)
    second = _degrees(layers[:, 1], layered & (np.abs(layers[:, 1]) > _SLOWEST_LAYER))
    beats = (unexplained < 2) & (motions[:, columns.SPEED] > 2 * _SLOWEST * motions[:, columns.FIT])
    description = list(map(_describe, kind.tolist(), direction.tolist(), second.tolist(), beats.tolist()))
    return Dynamics(
        kind, description, velocity, speed, direction, second, np.where(kind == "unstructured", np.nan, frequency)
    )
