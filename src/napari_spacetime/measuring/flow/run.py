"""The velocity field of a whole clip."""

import math
from functools import partial
from typing import Any

import numpy as np

from napari_spacetime.core import scratch
from napari_spacetime.core.blocks import frame_ranges, map_blocks, thread_count
from napari_spacetime.core.clip import Clip, as_clip, read_frames
from napari_spacetime.core.lazy import LazyVolume, Volume, fetch, window
from napari_spacetime.core.progress import Progress, silent, span
from napari_spacetime.measuring.flow.result import Velocity
from napari_spacetime.measuring.flow.steps import (
    BYTES_PER_PIXEL,
    SECONDS_PER_VOXEL,
    block_length,
    no_steadying,
    step_cells,
)
from napari_spacetime.settings.measuring import VelocitySettings
from napari_spacetime.signals.levels import Levels, measure_levels
from napari_spacetime.signals.motion.patches import STRIDE
from napari_spacetime.signals.steadying import Steadying, measure_steadying

_STAGE = "Following motion"
_SEEN = 0.25
"""The share of the steps in which a place needs a velocity to have a mean."""


def velocity(
    stack: Any,
    *,
    fps: float | str | None = None,
    pixel_size: float | str | tuple[float, float] | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> Velocity:
    """Measure the motion of every pixel from each frame to the next (optical flow).

    Parameters
    ----------
    stack : Clip or array
        (t, y, x) or (t, y, x, 3), of two frames or more.
    fps, pixel_size : float or str, optional
        Frames a second and micrometres, in place of the clip's own.
    progress : callable, optional
        Called with a stage and the share that is done.
    **settings
        Those of `VelocitySettings`. `steady=True` also gives the steadied clip and its drift.

    Returns
    -------
    Velocity
        The field and the speed, in each frame and as means.

    Examples
    --------
    >>> picture = np.sin(np.arange(64) / 3)[:, None] * np.sin(np.arange(64) / 4)
    >>> flow = velocity(np.stack([picture, np.roll(picture, 2, axis=1)]), fps=10, pixel_size=0.5)
    >>> round(float(flow.field[0, 32, 32, 1]), 1), round(float(flow.speed[0, 32, 32]))
    (2.0, 10)
    """
    chosen = VelocitySettings.parse(**settings)
    clip = as_clip(stack, fps=fps, pixel_size=pixel_size, min_frames=2)
    frames, height, width = clip.shape
    progress(_STAGE, 0.0)
    levels = measure_levels(clip)
    steadying = measure_steadying(clip, levels, span(progress, 0, 0.1)) if chosen.steady else no_steadying(frames)
    cells = scratch.allocate(_lattice(clip), np.float32)
    blocks = [
        (window(clip.data, start, stop + 1), levels, steadying[start : stop + 1], chosen.min_texture, cells, start)
        for start, stop in frame_ranges(frames - 1, block_length(clip.shape, thread_count()))
    ]
    shown = span(progress, 0.1 * chosen.steady, 1)
    done = map_blocks(_follow_block, blocks, shown, _STAGE, BYTES_PER_PIXEL * height * width)
    means, steps = _means((fetch(cells, part) for part in done), clip)
    drift = steadied = None
    if chosen.steady:
        drift = steadying.shifts
        steadied = LazyVolume(partial(_read_steadied, clip.data, levels, steadying), clip.shape, np.float32)
    return Velocity(cells, means, steps, clip.shape, drift, steadied, chosen, clip.geometry)


def _lattice(clip: Clip) -> tuple[int, ...]:
    frames, height, width = clip.shape
    return frames - 1, 2, -(-height // STRIDE), -(-width // STRIDE)


def _steadied(source: Volume, levels: Levels, steadying: Steadying) -> np.ndarray:
    return steadying.align(steadying.relight(levels.standardise(read_frames(source))))


def _read_steadied(data: Volume, levels: Levels, steadying: Steadying, start: int, stop: int) -> np.ndarray:
    grey = _steadied(window(data, start, stop), levels, steadying[start:stop])
    return grey * np.float32(levels.contrast) + np.float32(levels.offset)


def _follow_block(
    source: Volume, levels: Levels, steadying: Steadying, min_texture: float, out: Volume, start: int
) -> slice:
    for t, cells in enumerate(step_cells(_steadied(source, levels, steadying), levels, min_texture), start):
        out[t] = cells
    return slice(start, start + source.shape[0] - 1)


def _means(blocks: Any, clip: Clip) -> tuple[np.ndarray, np.ndarray]:
    """From all blocks of cells in order, the means over time (3, rows, columns) and over the field (t - 1, 4).

    The first has dy and dx in pixels in a usual step, and the speed. The second has velocity (y, x), speed, and the
    share of the field with a velocity. Speeds and the second's velocities are in the clip's units.
    """
    geometry, first = clip.geometry, clip.geometry.origin[0]
    gaps = geometry.gaps(first, first + clip.shape[0])
    totals, steps = np.zeros((4, *_lattice(clip)[2:])), []
    for frame, cells in enumerate((cells for block in blocks for cells in block), first):
        seen, usual_steps = np.isfinite(cells[0]), float(geometry.steps(frame)) * (geometry.fps or 1)
        dy, dx = np.where(seen, cells, 0)
        down, right = (
            part * geometry.units.speed_seconds / geometry.steps(frame) for part in geometry.units.lengths(dy, dx)
        )
        speed = np.sqrt(down**2 + right**2)
        steps.append([*(part.sum() / (seen.sum() or np.nan) for part in (down, right, speed)), seen.mean()])
        if frame not in gaps:
            totals += dy / usual_steps, dx / usual_steps, speed, seen
    enough = totals[3] >= max(_SEEN * (len(steps) - len(gaps)), 1)
    return (totals[:3] / np.where(enough, totals[3], np.nan)).astype(np.float32), np.array(steps)


def estimate(clip: Clip, **settings: Any) -> tuple[float, int]:
    """Rough seconds, and bytes of temporary disk space."""
    on_disk = not scratch.fits_in_memory(_lattice(clip), np.float32)
    return math.prod(clip.shape) * SECONDS_PER_VOXEL / thread_count(), 4 * math.prod(_lattice(clip)) * on_disk
