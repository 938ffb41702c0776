"""The features of a cell, each in units of the least difference that matters."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi

from napari_spacetime.core.lanes import LANES
from napari_spacetime.core.planes import blur, dilate, erode
from napari_spacetime.grouping.fields.features import cells as lane
from napari_spacetime.grouping.fields.features.cells import Cells, as_lanes
from napari_spacetime.grouping.fields.features.motion import CellMotion, ramp
from napari_spacetime.grouping.fitted import CONSTANTS
from napari_spacetime.grouping.plan import CELL

_USUAL_PERIOD = 16
"""Frames. A beat whose period is unknown is described as if it had this one."""
_OTHER_BEAT = 1.05
"""Octaves, a little more than between a beat and its harmonic. Where periods so far apart meet, motion still counts."""
_BEAT_APART = 8.0
"""How far, in least differences, any beat lies from what does not beat."""


class FeatureScales(NamedTuple):
    """The fitted least difference that matters in each feature."""

    slow: float
    """Pixels a frame above which differences in velocity count relative to the speed."""
    velocity: float
    coherent: float
    """The `CellMotion.unexplained` above which incoherence counts on a logarithmic scale."""
    incoherence: float
    fine_energy: float
    coarse_energy: float
    activity: float
    period: float
    """In octaves."""
    contrast: float
    brightness: float
    chroma: float


def _contrasts(energies: np.ndarray) -> np.ndarray:
    """Differences between normalised energies: rightward, downward, sideways over upright, and static over flicker."""
    left, right, up, down, static, flicker = energies / (energies.sum(0) + np.float32(1e-12))
    return np.array([right - left, down - up, left + right - up - down, static - flicker])


def _repeating(motion: CellMotion, rough: np.ndarray, frequency: np.ndarray) -> np.ndarray:
    """(y, x) from 0 to 1: where a field repeats in place. A pattern that passes repeats too, but is a motion."""
    planes = np.array([motion.vy, motion.vx, np.hypot(motion.vy, motion.vx), rough]).mean(1)
    vy, vx, speed, rough = blur(planes, 2)
    steady = ramp(np.hypot(vy, vx) / (speed + 1e-6), 0.5, 0.8) * ramp(rough, 0.9, 0.6) * ramp(speed, 0.05, 0.1)
    return ramp(blur(np.isfinite(frequency), 4), 0.2, 0.6) * (1 - steady)


def _octaves(frequency: np.ndarray) -> np.ndarray:
    """The logarithm of the period near each cell, over `_USUAL_PERIOD`. Where none is near, that of all others."""
    known = np.isfinite(frequency)
    octaves = -np.log2(np.where(known, frequency * _USUAL_PERIOD, 1))
    if not known.any():
        return octaves
    # Where two beats meet neither is known, and the nearest keeps the step between them sharp.
    nearest = ndi.distance_transform_edt(~known, return_distances=False, return_indices=True)
    near, say = blur(known, 12), np.float32(0.05)
    return ((blur(octaves, 12) / (near + 1e-9))[*nearest] * near + say * np.median(octaves[known])) / (near + say)


def describe(
    energies: list[np.ndarray], motion: CellMotion, colours: np.ndarray, beating: np.ndarray, frequency: np.ndarray
) -> Cells:
    """Features from three levels of raw energies, the motion and the (t, c, y, x) colours.

    `beating` is the share of each cell that the network sees beat, and `frequency` the (y, x) map of `Periods`.
    """
    unit, lanes = FeatureScales(**CONSTANTS["features"]), np.zeros((LANES, *motion.vy.shape), np.float32)
    speed = np.hypot(motion.vy, motion.vx) + np.float32(1e-6)
    lanes[lane.VELOCITY] = np.array([motion.vy, motion.vx]) * (np.arcsinh(speed / unit.slow) / speed / unit.velocity)
    incoherence = np.log10(np.minimum(motion.unexplained, 3) / unit.coherent + 1)
    lanes[lane.INCOHERENCE] = incoherence / unit.incoherence

    # Where one motion explains a cell, the energies add nothing but a trace of its appearance.
    gate = ramp(incoherence, 0.1, 0.8)
    coarse = np.add.reduce([level / (level.sum(0) + np.float32(1e-12)) for level in energies[1:]])
    lanes[lane.FINE_ENERGY] = _contrasts(energies[0] + 0.25 * blur(energies[0]))[:3] * (gate / unit.fine_energy)
    lanes[lane.COARSE_ENERGY] = _contrasts(coarse)[[0, 1, 3]] * (gate / unit.coarse_energy)
    lanes[lane.ACTIVITY] = gate * np.log10(motion.residual.clip(2, 100) / 2) / unit.activity

    contrast = np.log10(motion.gradient + 1) / unit.contrast
    lanes[lane.CONTRAST] = 0.4 * contrast + 0.6 * erode(contrast)  # a patch spreads strong texture past its border
    lanes[lane.BRIGHTNESS] = colours[:, 0] / unit.brightness
    lanes[lane.CHROMA][: colours.shape[1] - 1] = colours.swapaxes(0, 1)[1:] / unit.chroma

    travel = motion.structure * ramp(motion.unexplained, 1.5, 0.5) * (motion.cell[0] / motion.cell[1])
    weights = np.maximum(motion.structure, np.float32(0.02))
    if beating.any() or np.isfinite(frequency).any():
        # A beat is described by its period, in place of all that varies with its phase.
        octaves, looks = _octaves(frequency), lanes[lane.CONTRAST :]
        one_beat = np.isfinite(frequency) | (dilate(octaves, 2) - erode(octaves, 2) < _OTHER_BEAT)
        beat = np.maximum(beating * one_beat, _repeating(motion, gate, frequency))
        lanes[: lane.PERIOD] *= 1 - beat
        lanes[lane.PERIOD], lanes[lane.BEAT] = beat * octaves / unit.period, beat * _BEAT_APART
        looks += beat * (looks.mean(1, keepdims=True) - looks)
        travel, weights = travel * (1 - beat), np.maximum(weights, beat)
    shifts = np.rint(np.stack([motion.vy * travel, motion.vx * travel], -1)).astype(np.int32)
    return Cells(as_lanes(lanes), weights, shifts, motion.cell[0] // CELL[0])
