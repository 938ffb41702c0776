"""What Grouping measures from the pixels: first of the whole clip, then of each window of frames."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_spacetime.core import scratch
from napari_spacetime.core.blocks import map_blocks
from napari_spacetime.core.clip import Clip, read_frames
from napari_spacetime.core.lazy import Volume, window
from napari_spacetime.core.planes import blur
from napari_spacetime.core.progress import Progress, span
from napari_spacetime.core.pyramid import pool, pyramid
from napari_spacetime.grouping.energies import cell_energies
from napari_spacetime.grouping.plan import CELL, Plan
from napari_spacetime.signals.change import Variation, measure_variation
from napari_spacetime.signals.energy.raw import halo
from napari_spacetime.signals.motion.ground import ground_motions
from napari_spacetime.signals.motion.patches import MIN_SIDE, STRIDE, flow_levels, patch_flow, reverse_flow

_ENERGY_LEVELS = 3
_FEW_CELLS, _COHERENT, _TURN = 0.2, 0.3, 1.0
"""A window is calm if under this share of its cells have a residual of over this share of their squared gradient, or
change their velocity by over this many pixels a frame in any time step."""
_GROUND_PIXELS = 2**15
"""The ground's motion is measured on pictures halved to this size at most."""


@dataclass(frozen=True, eq=False)
class Footage:
    """What a first pass learns of the whole clip."""

    plan: Plan
    pictures: Volume
    """(t, y, x) float32: the frames at half size, standardised and in even light."""
    ground: np.ndarray
    """(t, 2, 3): the motion of the ground from each frame to the next; for the last, that of the step before."""
    variation: Variation

    @cached_property
    def pan(self) -> np.ndarray:
        """(t, 2): the velocity of the ground in the middle of each frame, without vibration and drift."""
        return self.ground @ (*np.divide(self.plan.frame, 2), 1) - self.plan.shake


def _read_block(plan: Plan, source: Volume, start: int, stop: int, pictures: Volume) -> np.ndarray:
    """Fill `pictures[start:stop]`, and return the ground's motions. `source` has one frame more, if the clip does."""
    small, pixel = pool(blur(plan.grey(read_frames(source), start)), 2), 2
    pictures[start:stop] = small[: stop - start]
    steps, known = np.arange(len(small) - 1), np.diff(plan.steadying.shifts[start : stop + 1], axis=0)
    if min(small.shape[1:]) < MIN_SIDE or not len(steps):
        return np.pad(known[..., None], ((0, 0), (0, 0), (2, 0)))
    while small[0].size > _GROUND_PIXELS and min(small.shape[1:]) >= 2 * MIN_SIDE:
        small, pixel = pool(blur(small), 2), 2 * pixel
    noise = plan.noise / 3 / pixel
    flow = patch_flow(pyramid(small, flow_levels(small.shape))[1], steps, steps + 1, noise)[0]
    return ground_motions(flow, pixel, noise, known, plan.steadying.fixed_view)


def read_footage(plan: Plan, clip: Clip, progress: Progress) -> Footage:
    """The first pass."""
    pictures = scratch.allocate((plan.shape[0], *(side // 2 for side in plan.frame)), np.float32)
    blocks = [(plan, window(clip.data, a, b + 1), a, b, pictures) for a, b in map(plan.frames, plan.windows)]
    ground = np.concatenate(list(map_blocks(_read_block, blocks, span(progress, 0, 0.8), "Reading")))
    variation = measure_variation(pictures, plan.steadying, span(progress, 0.8, 1))
    return Footage(plan, pictures, np.concatenate([ground, ground[-1:]]), variation)


@dataclass(frozen=True, eq=False)
class Stretch:
    """The frames of one window, filtered and aligned."""

    frames: tuple[int, int]
    """Its (start, stop) in the clip."""
    first: int
    """The frame at which `sharp` and `smooth` begin: they include a few frames on either side."""
    sharp: list[np.ndarray]
    """A pyramid of standardised (t, y, x) frames."""
    smooth: list[np.ndarray]
    """The same, blurred."""
    raw: np.ndarray
    """The frames as they were read."""
    cell: tuple[int, int, int]
    """The frames, rows and columns of the cells that are described: the lattice's, or twice as long if all is calm."""
    middles: np.ndarray
    """The frame that stands for each time step of those cells, counted from `frames[0]`."""
    energies: list[np.ndarray]
    """(6, t, y, x) raw energies of those cells, at three scales."""
    flows: np.ndarray
    """(2, t, y, x, 4): the `patch_flow` from each frame to the last and to the next."""
    coarse_flows: np.ndarray
    """The same for the `middles` alone, on the pyramid's next level if the frames are large enough to have one."""

    @property
    def lead(self) -> int:
        """The frames in `sharp` before the window's own."""
        return self.frames[0] - self.first


def frames_needed(plan: Plan, frames: tuple[int, int]) -> tuple[int, int]:
    """The frames that `read_stretch` needs for a (start, stop) range."""
    return halo(*frames, plan.shape[0])


def _flows(smooth: list[np.ndarray], start: int, middles: np.ndarray, noise: float) -> tuple[np.ndarray, np.ndarray]:
    """`Stretch.flows` and `coarse_flows`. Each step is measured once, from one of the `middles`, and then reversed."""
    stop = int(middles[-1]) + 1
    sources, ways = np.r_[middles, middles, start], np.repeat([-1, 1, -1], [len(middles), len(middles), 1])
    turned = (sources + ways < 0) | (sources + ways >= len(smooth[0]))  # the clip's ends look the other way
    levels = patch_flow(smooth, sources, sources + np.where(turned, -ways, ways), noise)[:2]
    for flow in levels:
        flow[turned, ..., :2] *= -1
    flows = np.empty((2, stop - start, *levels[0].shape[1:]), np.float32)
    flows[(ways + 1) // 2, sources - start] = levels[0]
    for t in range(0, stop - start - 1, CELL[0]):
        reverse_flow(flows[0, t + 1], flows[1, t])
        if t:
            reverse_flow(flows[1, t - 1], flows[0, t])
    return flows, levels[-1][:-1].reshape(2, -1, *levels[-1].shape[1:])


def _calm(flows: np.ndarray, noise: float) -> bool:
    """Whether nearly all cells of (t, y, x, 4) `flows` have one clear motion, which turns only with the view."""
    vy, vx, residual, gradient = np.moveaxis(flows[:, ::3, ::3], -1, 0)
    turns = np.diff([vy, vx], axis=1).reshape(2, len(flows) - 1, -1)
    turns = np.abs(turns - np.sort(turns)[..., turns.shape[2] // 2, None]).sum(0).reshape(vy[1:].shape)
    turning = (turns > _TURN) & (gradient[1:] > 4 * noise)
    return bool(max(2 * np.mean(residual > _COHERENT * gradient + 4 * noise), turning.mean((1, 2)).max()) < _FEW_CELLS)


def read_stretch(footage: Footage, source: Volume, frames: tuple[int, int]) -> Stretch:
    """Filter and align a range of `frames`. `source` holds `frames_needed`."""
    plan, raw = footage.plan, read_frames(source)
    first = frames_needed(plan, frames)[0]
    start, stop = frames[0] - first, frames[1] - first
    sharp, smooth = pyramid(plan.grey(raw, first), max(flow_levels(plan.frame), _ENERGY_LEVELS))
    middles, cell = np.arange(1, stop - start + 1, CELL[0]).clip(max=stop - start - 1), CELL
    flows, coarse_flows = _flows(smooth, start, start + middles, plan.noise / 2)
    if plan.auto and (stop - start) % (2 * CELL[0]) == 0 and _calm(flows[1, 1 :: CELL[0]], plan.noise):
        middles, coarse_flows, cell = middles[::2], coarse_flows[:, ::2], (2 * CELL[0], *CELL[1:])
    energies = [cell_energies(sharp[n], start + middles, STRIDE >> n) for n in range(_ENERGY_LEVELS)]
    return Stretch(frames, first, sharp, smooth, raw, cell, middles, energies, flows, coarse_flows)
