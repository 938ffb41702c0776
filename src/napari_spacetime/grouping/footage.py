"""Grouping's first pass: the motion of the camera, and how each place varies over the whole clip."""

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
from napari_spacetime.grouping.plan import GroupingPlan
from napari_spacetime.signals.change import Variation, measure_variation
from napari_spacetime.signals.motion.ground import ground_motions
from napari_spacetime.signals.motion.patches import MIN_SIDE, flow_levels, patch_flow

_GROUND_PIXELS = 2**15
"""The ground's motion is measured on pictures halved to this size at most."""


@dataclass(frozen=True, eq=False)
class Footage:
    """What a first pass learns of the whole clip."""

    plan: GroupingPlan
    pictures: Volume
    """(t, y, x) float32: the frames at half size, standardised and in even light."""
    ground: np.ndarray
    """(t, 2, 3): the motion of the ground from each frame to the next; for the last, that of the step before."""
    variation: Variation

    @cached_property
    def pan(self) -> np.ndarray:
        """(t, 2): the velocity of the ground in the middle of each frame, without vibration and drift."""
        return self.ground @ (*np.divide(self.plan.frame, 2), 1) - self.plan.shake


def _read_block(plan: GroupingPlan, source: Volume, start: int, stop: int, pictures: Volume) -> np.ndarray:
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


def read_footage(plan: GroupingPlan, clip: Clip, progress: Progress) -> Footage:
    """The first pass."""
    pictures = scratch.allocate((plan.shape[0], *(side // 2 for side in plan.frame)), np.float32)
    blocks = [(plan, window(clip.data, a, b + 1), a, b, pictures) for a, b in map(plan.frames, plan.windows)]
    ground = np.concatenate(list(map_blocks(_read_block, blocks, span(progress, 0, 0.8), "Reading")))
    variation = measure_variation(pictures, plan.steadying, span(progress, 0.8, 1))
    return Footage(plan, pictures, np.concatenate([ground, ground[-1:]]), variation)
