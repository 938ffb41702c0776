"""A first, light pass over the clip: the brightness of a grid of probes in every frame."""

import numpy as np

from napari_spacetime.core import scratch
from napari_spacetime.core.blocks import run_blocks
from napari_spacetime.core.clip import Clip, read_frames
from napari_spacetime.core.lazy import Volume, window
from napari_spacetime.core.progress import Progress
from napari_spacetime.grouping.plan import Plan


def _fill(plan: Plan, source: Volume, start: int, out: Volume) -> None:
    frames, (rows, columns) = read_frames(source), plan.probes
    total = np.float32(0)
    for dy in (0, 1):
        lines = frames.take(rows.ravel() + dy, 1, mode="clip")
        for dx in (0, 1):
            total = total + plan.levels.standardise(lines.take(columns + dx, 2, mode="clip"))
    out[start : start + len(frames)] = (total / 4).clip(-6e4, 6e4)


def read_probes(plan: Plan, clip: Clip, progress: Progress) -> Volume:
    """(t, y, x) float16, standardised."""
    out = scratch.allocate((plan.shape[0], *map(len, plan.probes)), np.float16)
    blocks = [(plan, window(clip.data, start, stop), start, out) for start, stop in map(plan.frames, plan.windows)]
    run_blocks(_fill, blocks, progress, "Reading")
    return out
