"""What Grouping measures from the pixels: first of the whole clip, then of each window of frames."""

from dataclasses import dataclass

import numpy as np

from napari_spacetime.core import scratch
from napari_spacetime.core.blocks import map_blocks
from napari_spacetime.core.clip import Clip, read_frames
from napari_spacetime.core.lazy import Volume, window
from napari_spacetime.core.planes import blur
from napari_spacetime.core.progress import Progress, span
from napari_spacetime.core.pyramid import pool, pyramid
from napari_spacetime.grouping.features.describe import cell_energies
from napari_spacetime.grouping.features.motion import CELL
from napari_spacetime.grouping.plan import Plan
from napari_spacetime.signals.change import Variation, measure_variation
from napari_spacetime.signals.energy.raw import halo
from napari_spacetime.signals.motion.ground import ground_motions
from napari_spacetime.signals.motion.patches import MIN_SIDE, STRIDE, flow_levels, patch_flow

_ENERGY_LEVELS = 3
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

    @property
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
    chroma: np.ndarray
    """(t, 2 or 0, y, x) at half size."""
    energies: list[np.ndarray]
    """(6, t, y, x) raw energies of the lattice's cells, at three scales."""
    flows: np.ndarray
    """(2, t, y, x, 4): the `patch_flow` from each frame to the last and to the next."""
    coarse_flows: np.ndarray
    """The same on the pyramid's next level, if the frames are large enough to have one."""
    ground_flows: np.ndarray
    """(2, t, y, x, 2): the displacements that the ground's motion alone would give."""


def frames_needed(plan: Plan, frames: tuple[int, int]) -> tuple[int, int]:
    """The frames that `read_stretch` needs for a (start, stop) range."""
    return halo(*frames, plan.shape[0])


def read_stretch(footage: Footage, source: Volume, frames: tuple[int, int]) -> Stretch:
    """Filter and align a range of `frames`. `source` holds `frames_needed`."""
    plan, raw = footage.plan, read_frames(source)
    first = frames_needed(plan, frames)[0]
    start, stop = frames[0] - first, frames[1] - first
    sharp, smooth = pyramid(plan.grey(raw, first), max(flow_levels(plan.frame), _ENERGY_LEVELS))
    energies = [cell_energies(sharp[n], start, stop, CELL[0], STRIDE >> n) for n in range(_ENERGY_LEVELS)]
    sources = np.tile(np.arange(start, stop), 2)
    ways = np.repeat([-1, 1], stop - start)
    turned = (sources + ways < 0) | (sources + ways >= len(raw))  # the clip's ends look the other way
    levels = patch_flow(smooth, sources, sources + np.where(turned, -ways, ways), plan.noise / 2)[:2]
    for flow in levels:
        flow[turned, ..., :2] *= -1
    motions = footage.ground[(first + sources + ways.clip(max=0)).clip(0)] * ways[:, None, None]
    motions = motions.astype(np.float32)[:, None, None]
    y, x = ((np.arange(n, dtype=np.float32) + 0.5) * STRIDE for n in levels[0].shape[1:3])
    ground = (motions[..., 0] * y[:, None, None] + motions[..., 2]) + motions[..., 1] * x[:, None]
    flows, coarse, ground = (part.reshape(2, -1, *part.shape[1:]) for part in (levels[0], levels[-1], ground))
    return Stretch(frames, first, sharp, smooth, plan.chroma(raw[start:stop]), energies, flows, coarse, ground)
