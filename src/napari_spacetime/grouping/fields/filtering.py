"""What is measured from the pixels of one window of frames: its flow, its energies and its derivatives."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_spacetime.core.clip import read_frames
from napari_spacetime.core.lazy import Volume
from napari_spacetime.core.planes import blur
from napari_spacetime.core.pyramid import pool, pyramid
from napari_spacetime.grouping.plan import CELL, GroupingPlan
from napari_spacetime.grouping.table.transparency import moments
from napari_spacetime.settings.energy import CHANNELS
from napari_spacetime.signals.energy.raw import fill_energy, halo
from napari_spacetime.signals.motion.patches import STRIDE, flow_levels, patch_flow, reverse_flow

_ENERGY_LEVELS = 3
_LONG_CELL = (2 * CELL[0], *CELL[1:])
_FEW_CELLS, _COHERENT, _TURN = 0.2, 0.3, 1.0
"""A window is calm if under this share of its cells have a residual of over this share of their squared gradient, or
change their velocity by over this many pixels a frame in any time step."""


@dataclass(frozen=True, eq=False)
class FilteredWindow:
    """The frames of one window, filtered and aligned."""

    frames: tuple[int, int]
    """Its (start, stop) in the clip."""
    cell: tuple[int, int, int]
    """The frames, rows and columns of the cells that are described: the lattice's, or twice as long."""
    middles: np.ndarray
    """The frame that stands for each time step of those cells, counted from `frames[0]`."""
    energies: list[np.ndarray]
    """(6, t, y, x) raw energies of those cells, at three scales."""
    colours: np.ndarray
    """(t, c, y, x) for those cells: the brightness, then any colour differences."""
    change: np.ndarray
    """(t, y, x) at half size: the step in blurred brightness into each of the `middles`."""
    curvature: np.ndarray
    """The `transparency.moments` of every other cell along y and x."""
    flows: np.ndarray
    """(2, t, y, x, 4): the `patch_flow` from each frame to the last and to the next."""
    coarse_flows: np.ndarray
    """The same for the `middles` alone, on the pyramid's next level if the frames are large enough to have one."""

    @cached_property
    def change_power(self) -> np.ndarray:
        """(t, y, x): the mean square of each cell's `change`."""
        return pool(np.square(self.change), 2)

    @cached_property
    def even_change_power(self) -> np.ndarray:
        """(t, y, x): the square of the mean `change` of the cells around each."""
        return np.square(blur(pool(self.change, 2)))


def frames_needed(plan: GroupingPlan, frames: tuple[int, int]) -> tuple[int, int]:
    """The frames that `filter_window` needs for a (start, stop) range."""
    return halo(*frames, plan.shape[0])


def cell_energies(grey: np.ndarray, middles: np.ndarray, size: int) -> np.ndarray:
    """(6, t, y, x) raw energies of cells of `size` pixels, in the frames `middles`.

    The filters smooth over several frames already, so one frame stands for each cell.
    """
    frame = np.empty((len(CHANNELS), 1, *grey.shape[1:]), np.float32)
    cells = []
    for middle in middles.tolist():
        fill_energy(frame, 0, grey, middle, middle + 1)
        cells.append(pool(frame, size) if size > 1 else frame.copy())
    return np.concatenate(cells, axis=1)


def _both_ways(smooth: list[np.ndarray], frames: np.ndarray, noise: float) -> tuple[np.ndarray, np.ndarray]:
    """The (2, n, y, x, 4) flow from some `frames` to the last and to the next, on the first two levels."""
    sources, ways = np.tile(frames, 2), np.repeat([-1, 1], len(frames))
    turned = (sources + ways < 0) | (sources + ways >= len(smooth[0]))  # the clip's ends look the other way
    levels = patch_flow(smooth, sources, sources + np.where(turned, -ways, ways), noise)[:2]
    for flow in levels:
        flow[turned, ..., :2] *= -1
    return levels[0].reshape(2, -1, *levels[0].shape[1:]), levels[-1].reshape(2, -1, *levels[-1].shape[1:])


def _flows(smooth: list[np.ndarray], start: int, middles: np.ndarray, noise: float) -> tuple[np.ndarray, np.ndarray]:
    """A window's `flows` and `coarse_flows`. Each step is measured from one of the `middles`, and then reversed."""
    stop, sources = int(middles[-1]) + 1, np.r_[start, middles]
    fine, coarse = _both_ways(smooth, sources, noise)
    flows = np.empty((2, stop - start, *fine.shape[2:]), np.float32)
    flows[:, sources - start] = fine
    for t in range(0, stop - start - 1, CELL[0]):
        reverse_flow(flows[0, t + 1], flows[1, t])
        if t:
            reverse_flow(flows[1, t - 1], flows[0, t])
    return flows, coarse[:, 1:]


def _calm(flows: np.ndarray, noise: float) -> bool:
    """Whether nearly all cells of (t, y, x, 4) `flows` have one clear motion, which turns only with the view."""
    vy, vx, residual, gradient = np.moveaxis(flows[:, ::3, ::3], -1, 0)
    turns = np.diff([vy, vx], axis=1).reshape(2, len(flows) - 1, -1)
    turns = np.abs(turns - np.sort(turns)[..., turns.shape[2] // 2, None]).sum(0).reshape(vy[1:].shape)
    turning = (turns > _TURN) & (gradient[1:] > 4 * noise)
    return bool(max(2 * np.mean(residual > _COHERENT * gradient + 4 * noise), turning.mean((1, 2)).max()) < _FEW_CELLS)


def _pyramid(grey: np.ndarray, near: slice, levels: int) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Like `pyramid`, but only the `near` frames are kept blurred."""
    smooth = blur(grey[near])
    before, after = (pool(blur(frames), 2) for frames in (grey[: near.start], grey[near.stop :]))
    sharp, coarser = pyramid(np.concatenate([before, pool(smooth, 2), after]), levels - 1)
    return [grey, *sharp], [smooth, *(level[near] for level in coarser)]


def filter_window(plan: GroupingPlan, source: Volume, frames: tuple[int, int]) -> FilteredWindow:
    """Filter and align a range of `frames`. `source` holds `frames_needed`."""
    raw, first, count = read_frames(source), frames_needed(plan, frames)[0], frames[1] - frames[0]
    margin = 1 + (count == 1)  # derivatives in time take three frames, at the clip's ends too
    start, lead = frames[0] - first, min(frames[0], margin)
    near = slice(start - lead, start + count + margin)
    sharp, smooth = _pyramid(plan.grey(raw, first), near, max(flow_levels(plan.frame), _ENERGY_LEVELS))
    middles, cell = np.arange(1, count + 1, CELL[0]).clip(max=count - 1), CELL
    if plan.backdrop:
        middles, cell = middles[::2], _LONG_CELL
        flows, coarse_flows = _both_ways(smooth, lead + middles, plan.noise / 2)
        flows = flows.take(np.arange(count) // cell[0], 1)
    else:
        flows, coarse_flows = _flows(smooth, lead, lead + middles, plan.noise / 2)
        if count % _LONG_CELL[0] == 0 and _calm(flows[1, 1 :: CELL[0]], plan.noise):
            middles, coarse_flows, cell = middles[::2], coarse_flows[:, ::2], _LONG_CELL
    into, brightness = (lead + middles).clip(1), pool(sharp[1][start + middles], 2)
    change = smooth[0][into, 1::2, 1::2] - smooth[0][into - 1, 1::2, 1::2]
    curvature = moments(smooth[0], lead + middles, 2 * STRIDE, brightness[0, ::2, ::2].shape)
    del smooth
    energies = [cell_energies(sharp[n], start + middles, STRIDE >> n) for n in range(_ENERGY_LEVELS)]
    colours = np.concatenate([brightness[:, None], pool(plan.chroma(raw[start + middles]), 2)], 1)
    measured = energies, colours, change, curvature, flows, coarse_flows
    return FilteredWindow(frames, cell, middles, *measured)
