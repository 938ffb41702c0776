"""The features of a cell, each in units of the least difference that matters."""

import numpy as np

from napari_spacetime.core.lanes import LANES
from napari_spacetime.core.planes import blur, erode
from napari_spacetime.core.pyramid import pool
from napari_spacetime.grouping.features import cells as lane
from napari_spacetime.grouping.features.cells import UNIT, Cells, as_lanes
from napari_spacetime.grouping.features.motion import CELL, Motion, ramp
from napari_spacetime.settings.energy import CHANNELS
from napari_spacetime.signals.energy.raw import fill_energy

_SLOW = 0.25
"""Pixels a frame above which differences in velocity count relative to the speed."""
_FULL_STRUCTURE = 1 / 0.35


def cell_energies(grey: np.ndarray, start: int, stop: int, length: int, size: int) -> np.ndarray:
    """(6, t, y, x) raw energies of cells of `length` frames and `size` pixels.

    The filters smooth over several frames already, so each cell's middle frame stands for it.
    """
    frame = np.empty((len(CHANNELS), 1, *grey.shape[1:]), np.float32)
    cells = []
    for first in range(start, stop, length):
        middle = min(first + length // 2, stop - 1)
        fill_energy(frame, 0, grey, middle, middle + 1)
        cells.append(pool(frame, size) if size > 1 else frame.copy())
    return np.concatenate(cells, axis=1)


def _contrasts(energies: np.ndarray) -> np.ndarray:
    """Differences between normalised energies: rightward, downward, sideways over upright, and static over flicker."""
    left, right, up, down, static, flicker = energies / (energies.sum(0) + np.float32(1e-12))
    return np.array([right - left, down - up, left + right - up - down, static - flicker])


def _beat_strength(motion: Motion, gate: np.ndarray, dip: np.ndarray, period: np.ndarray) -> np.ndarray:
    """From 0 to 1. A pattern that passes steadily repeats too, but it is a motion.

    A window of a whole period shows it as one. In less it looks like a stroke of a beat, which then has to be clearer.
    """
    vy, vx, speed, rough = blur(blur(np.array([motion.vy, motion.vx, np.hypot(motion.vy, motion.vx), gate]).mean(1)))
    drift, seen = np.hypot(vy, vx), len(gate) * CELL[0]
    steady = ramp(drift / (speed + 1e-6), 0.7, 0.9) * ramp(drift * period, 1.5, 3) * ramp(rough, 0.9, 0.6)
    return ramp(dip - steady * (0.2 + ramp(period, seen + 2, seen - 2)), 0, 0.2)


def describe(
    energies: list[np.ndarray], motion: Motion, colours: np.ndarray, dip: np.ndarray, period: np.ndarray
) -> Cells:
    """Features from three levels of raw energies, the motion, the (t, c, y, x) colours, and each cell's `Beats`."""
    lanes = np.zeros((LANES, *motion.vy.shape), np.float32)
    speed = np.hypot(motion.vy, motion.vx) + np.float32(1e-6)
    lanes[lane.VELOCITY] = np.array([motion.vy, motion.vx]) * (np.arcsinh(speed / _SLOW) / speed / 0.25)
    incoherence = np.log10(np.minimum(motion.unexplained, 3) / 0.05 + 1)
    lanes[lane.INCOHERENCE] = incoherence / 0.15

    # Where one motion explains a cell, the energies add nothing but a trace of its appearance.
    gate = ramp(incoherence, 0.1, 0.8)
    coarse = np.add.reduce([level / (level.sum(0) + np.float32(1e-12)) for level in energies[1:]])
    lanes[lane.FINE_ENERGY] = _contrasts(energies[0] + 0.25 * blur(energies[0]))[:3] * (gate / 0.03)
    lanes[lane.COARSE_ENERGY] = _contrasts(coarse)[[0, 1, 3]] * (gate / UNIT)
    lanes[lane.ACTIVITY] = gate * np.log10(motion.residual.clip(2, 100) / 2) / 0.3
    lanes[lane.STRUCTURE] = motion.structure * _FULL_STRUCTURE

    contrast = np.log10(motion.gradient + 1) / 0.25
    lanes[lane.CONTRAST] = 0.4 * contrast + 0.6 * erode(contrast)  # a patch spreads strong texture past its border
    lanes[lane.BRIGHTNESS] = colours[:, 0] / 0.12
    lanes[lane.CHROMA][: colours.shape[1] - 1] = colours.swapaxes(0, 1)[1:] / 0.06

    travel = motion.structure * ramp(motion.unexplained, 1.5, 0.5) * (CELL[0] / CELL[1])
    weights = np.maximum(motion.structure, np.float32(0.02))
    if dip.any():  # a beat is described by its period, in place of all that varies with its phase
        beat, looks = _beat_strength(motion, gate, dip, period), lanes[lane.CONTRAST :]
        lanes[: lane.BEAT] *= 1 - beat
        lanes[lane.BEAT] = beat * np.log2(2 * period) / 0.25
        lanes[lane.STRUCTURE] += beat * (_FULL_STRUCTURE - lanes[lane.STRUCTURE])
        looks += beat * (looks.mean(1, keepdims=True) - looks)
        travel, weights = travel * (1 - beat), np.maximum(weights, beat)
    shifts = np.rint(np.stack([motion.vy * travel, motion.vx * travel], -1)).astype(np.int32)
    return Cells(as_lanes(lanes), weights, shifts)
