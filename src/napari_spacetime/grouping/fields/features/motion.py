"""How well one velocity describes each cell, and whether the cell has any structure to describe."""

from dataclasses import dataclass

import numpy as np

from napari_spacetime.grouping.fields.filtering import FilteredWindow
from napari_spacetime.grouping.plan import GroupingPlan


@dataclass(frozen=True)
class CellMotion:
    """How one velocity fits each cell; all are (t, y, x)."""

    cell: tuple[int, int, int]
    """A cell's frames, rows and columns."""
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


def ramp(values: np.ndarray, start: float, end: float) -> np.ndarray:
    """0 at `start` and 1 at `end`, level beyond them. Tests on cells are soft, so that none makes a border."""
    return ((values - np.float32(start)) / np.float32(end - start)).clip(0, 1)


def _both_ways(into: np.ndarray, out_of: np.ndarray, noise: float) -> np.ndarray:
    """(4, t, y, x): the mean of the steps into and out of a frame, or the clean one where the other is hidden."""
    clean = 0.05 * into[3] + noise
    worse = np.log((into[2] + clean) / (out_of[2] + clean))
    lean = np.sign(worse) * ramp(np.abs(worse), 1, 1.7) * ramp(np.minimum(into[2], out_of[2]) / clean, 2, 1)
    return into + (out_of - into) * (0.5 + 0.5 * lean)


def cell_motion(plan: GroupingPlan, filtered: FilteredWindow) -> CellMotion:
    """The motion of the cells of a window, from that of their middle frames."""
    flows, coarse = np.ascontiguousarray(np.moveaxis(filtered.flows[:, filtered.middles], -1, 1)), filtered.coarse_flows
    flows[0, :2] *= -1
    steps = (filtered.frames[0] + filtered.middles - np.array([[1], [0]])).clip(0)
    flows[:, :2] -= plan.shake[steps].swapaxes(1, 2)[..., None, None].astype(np.float32)
    vy, vx, residual, gradient = _both_ways(flows[0], flows[1], plan.noise)
    residual, gradient = residual / plan.noise, gradient / plan.noise
    signal = gradient + residual
    # Blurred structure shows only on the next level. The limit keeps it from leaking far.
    if coarse.shape[2:] != filtered.flows.shape[2:]:
        coarse = (coarse[..., 2] + coarse[..., 3]).mean(0).repeat(2, 1).repeat(2, 2) / plan.coarse_noise
        signal = np.maximum(signal, np.minimum(0.6 * coarse[:, : signal.shape[1], : signal.shape[2]], 3 * signal))
    structure = ramp(np.log(signal + 1e-6), np.log(3), np.log(9))
    # With no texture to follow, as on a flickering wall, the velocity is arbitrary.
    texture = ramp(np.log(gradient / (1 + 0.05 * residual) + 1e-6), np.log(0.5), np.log(2))
    unexplained = np.maximum(residual - 2, 0) / (gradient + 1)
    return CellMotion(filtered.cell, texture * vy, texture * vx, gradient, unexplained, residual, structure)
