"""What is measured in each cell of the lattice."""

from dataclasses import dataclass

import numpy as np

from napari_spacetime.core.lanes import LANES
from napari_spacetime.energy.raw import fill_energy
from napari_spacetime.grouping.flow import STRIDE
from napari_spacetime.grouping.pyramid import blur, erode, pool
from napari_spacetime.grouping.tune import P
from napari_spacetime.settings.energy import CHANNELS

# The lanes of a cell's features. The first DYNAMICS of them count only as far as the cell has structure.
VELOCITY, INCOHERENCE, FINE_ENERGY, COARSE_ENERGY, ACTIVITY, BEAT = slice(0, 2), 2, slice(3, 6), slice(6, 9), 9, 10
DYNAMICS = 11
STRUCTURE, CONTRAST, BRIGHTNESS, CHROMA = 11, 12, 13, slice(14, 16)

UNIT = 0.04
"""Features count in least differences that matter. This is one of them, as a share of normalised energy."""


@dataclass(frozen=True)
class Cells:
    """A lattice of cells."""

    features: np.ndarray
    """(t, y, x, LANES) float32."""
    weights: np.ndarray
    """(t, y, x): how far each cell's dynamics can be trusted, from 0 to 1."""
    shifts: np.ndarray
    """(t, y, x, 2): how many cells along y and x the content travels until the next time step."""

    def __getitem__(self, steps: slice | list[int]) -> "Cells":
        return Cells(self.features[steps], self.weights[steps], self.shifts[steps])

    def followed_by(self, later: "Cells") -> "Cells":
        """These time steps and then the `later` ones."""
        return Cells(*map(np.concatenate, zip(vars(self).values(), vars(later).values(), strict=True)))


@dataclass(frozen=True)
class Motion:
    """How one velocity fits each cell; all are (t, y, x)."""

    vy: np.ndarray
    vx: np.ndarray
    gradient: np.ndarray
    """The squared gradient, in units of the noise."""
    unexplained: np.ndarray
    """The residual above the noise, over the squared gradient: about the square of a displacement in pixels."""
    residual: np.ndarray
    """What the velocity leaves, in units of the noise."""
    structure: np.ndarray
    """From 0 where there is only noise to 1 where the picture or its change stands clear of it."""


def pool_frames(values: np.ndarray, length: int) -> np.ndarray:
    """Means of runs of `length` along the first axis; the last run may be shorter."""
    total, count = values[::length].copy(), np.ones(-(-len(values) // length), np.float32)
    for first in range(1, length):
        part = values[first::length]
        total[: len(part)] += part
        count[: len(part)] += 1
    total /= count.reshape(-1, *[1] * (total.ndim - 1))
    return total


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


def _ramp(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return ((values - np.float32(low)) / np.float32(high - low)).clip(0, 1)


def cell_motion(flows: list[np.ndarray], noise: float, coarse_noise: float, length: int) -> Motion:
    """Pool the flow of single frames on cells of `length` frames. `noise` is the residual that noise alone leaves."""
    vy, vx, residual, gradient = pool_frames(np.moveaxis(flows[0], -1, 1), length).swapaxes(0, 1)
    residual, gradient = residual / noise, gradient / noise
    signal = gradient + residual
    if len(flows) > 1:  # blurred structure shows only on the next level; the limit keeps it from leaking far
        coarse = pool_frames(flows[1][..., 2] + flows[1][..., 3], length).repeat(2, 1).repeat(2, 2) / coarse_noise
        signal = np.maximum(signal, np.minimum(0.6 * coarse[:, : signal.shape[1], : signal.shape[2]], 3 * signal))
    texture = _ramp(np.log(gradient / (1 + 0.05 * residual) + 1e-6), np.log(0.5), np.log(2))
    structure = _ramp(np.log(signal + 1e-6), np.log(3), np.log(9))
    return Motion(
        texture * vy, texture * vx, gradient, np.maximum(residual - 2, 0) / (gradient + 1), residual, structure
    )


def _contrasts(energies: np.ndarray) -> np.ndarray:
    """Differences between normalised energies: rightward, downward, sideways over upright, and static over flicker."""
    left, right, up, down, static, flicker = energies / (energies.sum(0) + np.float32(1e-12))
    return np.array([right - left, down - up, left + right - up - down, static - flicker])


def describe(
    energies: list[np.ndarray], motion: Motion, colours: np.ndarray, beat: np.ndarray, period: np.ndarray, length: int
) -> Cells:
    """Features from three levels of raw energies, the motion, the (t, c, y, x) colours, and each cell's beat."""
    lanes = np.zeros((LANES, *motion.vy.shape), np.float32)
    incoherence = np.log10(np.minimum(motion.unexplained, 3) / P["c0"] + 1)
    # Where one motion explains a cell, the energies add nothing but a trace of its appearance.
    gate = _ramp(incoherence, 0.1, 0.8)
    speed = np.hypot(motion.vy, motion.vx) + np.float32(1e-6)
    stretch = np.arcsinh(speed / P["v0"]) / speed / P["fv"]  # differences count relative to the speed
    coarse = np.add.reduce([level / (level.sum(0) + np.float32(1e-12)) for level in energies[1:]])
    lanes[VELOCITY], lanes[INCOHERENCE] = (motion.vy * stretch, motion.vx * stretch), incoherence / P["fc"]
    lanes[FINE_ENERGY] = _contrasts(energies[0] + 0.25 * blur(energies[0]))[:3] * (gate / P["fe"])
    lanes[COARSE_ENERGY] = _contrasts(coarse)[[0, 1, 3]] * (gate / P["fe1"])
    lanes[ACTIVITY] = gate * np.log10(motion.residual.clip(P["act0"], 100) / P["act0"]) / P["fa"]
    lanes[STRUCTURE], lanes[CONTRAST] = motion.structure / P["fs"], np.log10(motion.gradient + 1) / P["fg"]
    lanes[CONTRAST] += P["ero"] * (erode(lanes[CONTRAST]) - lanes[CONTRAST])
    lanes[BRIGHTNESS] = colours[:, 0] / P["fl"]
    lanes[CHROMA][: colours.shape[1] - 1] = colours.swapaxes(0, 1)[1:] / P["fcol"]
    travel = motion.structure * (1 - _ramp(motion.unexplained, 0.5, 1.5)) * (length / STRIDE)
    weights = np.maximum(motion.structure, np.float32(0.02))
    if beat.any():
        # A pattern that passes steadily repeats too, but it is a motion.
        vy, vx, pace, rest = blur(blur(np.array([motion.vy, motion.vx, speed, gate]).mean(1)))
        drift = np.hypot(vy, vx)
        steady = (
            _ramp(drift / pace, 0.7, 0.9)
            * _ramp(drift * period, 1.5, 3)
            * _ramp(period, 18, 14)
            * _ramp(rest, 0.9, 0.6)
        )
        beat = beat * (1 - steady)
        lanes[:BEAT] *= 1 - beat
        lanes[BEAT] = beat * np.log2(2 * period) / P["fb"]
        lanes[STRUCTURE] += beat * (1 / P["fs"] - lanes[STRUCTURE])
        lanes[CONTRAST:] += beat * (lanes[CONTRAST:].mean(1, keepdims=True) - lanes[CONTRAST:])
        travel, weights = travel * (1 - beat), np.maximum(weights, beat)
    shifts = np.rint(np.stack([motion.vy * travel, motion.vx * travel], -1)).astype(np.int32)
    return Cells(_as_lanes(lanes), weights, shifts)


def plain_cells(values: np.ndarray) -> Cells:
    """Cells whose features are the (c, t, y, x) `values`, as in the paper: all trusted, and none moving."""
    shape = values.shape[1:]
    return Cells(_as_lanes(values / UNIT), np.ones(shape, np.float32), np.zeros((*shape, 2), np.int32))


def _as_lanes(values: np.ndarray) -> np.ndarray:
    features = np.zeros((*values.shape[1:], LANES), np.float32)
    features[..., : len(values)] = np.moveaxis(values, 0, -1)
    return features
