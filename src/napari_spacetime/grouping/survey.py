"""The main pass over a window of frames: its cells, their pieces, and what the table needs to know of each."""

from dataclasses import dataclass

import numpy as np

from napari_spacetime.core.clip import read_frames
from napari_spacetime.core.lazy import Volume
from napari_spacetime.core.pyramid import pool, pool_frames, pyramid
from napari_spacetime.grouping.features.beats import find_beats
from napari_spacetime.grouping.features.cells import Cells, plain_cells
from napari_spacetime.grouping.features.describe import cell_energies, describe
from napari_spacetime.grouping.features.motion import CELL, Motion, cell_motion
from napari_spacetime.grouping.merging.pieces import Window, find_pieces
from napari_spacetime.grouping.plan import Plan
from napari_spacetime.grouping.table.measures import measure
from napari_spacetime.signals.energy.raw import halo
from napari_spacetime.signals.motion.patches import STRIDE, cell_flow, flow_levels

_ENERGY_LEVELS = 3


@dataclass(frozen=True)
class Notes:
    """What the earlier passes write down for the last. Each window fills its own part."""

    lattice: Volume
    """(t, y, x) int32: each cell's piece, numbered within its window."""
    flow: Volume
    """(frames, y, x, 3) float16: each cell's velocity in each frame, and how well it fits."""
    probes: Volume
    """(frames, y, x) float16: the brightness of a few pixels."""


@dataclass(frozen=True)
class Sight:
    """All that is computed from the frames of a window before any grouping."""

    smooth: np.ndarray
    flow: np.ndarray
    motion: Motion
    energies: list[np.ndarray]
    colours: np.ndarray


def frames_needed(plan: Plan, window: tuple[int, int]) -> tuple[int, int]:
    """The frames that `survey` reads."""
    return halo(*plan.frames((window[0] - plan.margin, window[1] + plan.margin)), plan.shape[0])


def look(plan: Plan, frames: np.ndarray, start: int, stop: int) -> Sight:
    """Filter and align `frames[start:stop]`; the other frames are their halo."""
    sharp, smooth = pyramid(plan.grey(frames), max(flow_levels(plan.frame), _ENERGY_LEVELS))
    energies = [cell_energies(sharp[n], start, stop, CELL[0], STRIDE >> n) for n in range(_ENERGY_LEVELS)]
    colours = np.concatenate([sharp[1][start:stop, None], plan.chroma(frames[start:stop])], 1)
    flows = cell_flow(smooth, start, stop, plan.noise / 2)
    motion = cell_motion(flows, plan.noise, plan.coarse_noise)
    return Sight(smooth[0], flows[0], motion, energies, pool(pool_frames(colours, CELL[0]), 2))


def auto_cells(plan: Plan, sight: Sight, probes: Volume, start: int, stop: int) -> Cells:
    """The features of the cells of frames `start` to `stop`."""
    beats = find_beats(probes, start, stop, plan.noise)
    shape, probe = sight.motion.vy.shape, (1, plan.probe_step, plan.probe_step)
    dip = resample(pool_frames(beats.dip, CELL[0]), probe, shape, (1, 1, 1))
    period = resample(beats.period, probe[1:], shape[1:], (1, 1))
    return describe(sight.energies, sight.motion, sight.colours, dip, period)


def paper_cells(plan: Plan, frames: np.ndarray, start: int, stop: int) -> Cells:
    """The six normalised energies (equation 5) of the cells of `frames[start:stop]`."""
    energies = cell_energies(plan.grey(frames), start, stop, *plan.cell[:2])
    return plain_cells(energies / (energies.sum(0) + np.float32(plan.floor)))


def resample(values: np.ndarray, cell: tuple[int, ...], shape: tuple[int, ...], to: tuple[int, ...]) -> np.ndarray:
    """`values` on a lattice of `cell`, at the middles of the cells of another, of `shape` and cells `to`."""
    for axis, (have, count, want) in enumerate(zip(cell, shape, to, strict=True)):
        if (have, values.shape[axis]) != (want, count):
            values = values.take((np.arange(count) * want + want // 2) // have, axis, mode="clip")
    return values


def survey(plan: Plan, source: Volume, window: tuple[int, int], notes: Notes) -> tuple[Window, np.ndarray]:
    """The pieces of `window` and their measures. `source` holds `frames_needed`."""
    frames, first = read_frames(source), frames_needed(plan, window)[0]
    start, stop = plan.frames(window)
    sight = look(plan, frames, start - first, stop - first)
    if plan.auto:
        found, pieces = find_pieces(plan, auto_cells(plan, sight, notes.probes, start, stop), slice(None))
    else:
        wide = plan.frames((window[0] - plan.margin, window[1] + plan.margin))
        own = slice(*(step - wide[0] // plan.cell[0] for step in window))
        found, pieces = find_pieces(plan, paper_cells(plan, frames, wide[0] - first, wide[1] - first), own)
    vy, vx, residual, gradient = np.moveaxis(sight.flow, -1, 0)
    notes.flow[start:stop] = np.stack([vy, vx, (gradient / (residual + 0.02 * gradient + plan.noise / 2)) ** 2], -1)
    notes.lattice[slice(*window)] = pieces
    pieces = resample(pieces, plan.cell, sight.motion.vy.shape, CELL)
    channels = sight.energies[0] / (sight.energies[0].sum(0) + np.float32(plan.floor))
    return found, measure(pieces, len(found.graph), channels, sight.motion, sight.smooth, start - first)
