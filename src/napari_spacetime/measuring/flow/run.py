"""The velocity field of a whole clip."""

import math
from collections import deque
from functools import partial
from typing import Any

import numpy as np

from napari_spacetime.core import scratch
from napari_spacetime.core.arguments import public
from napari_spacetime.core.blocks import frame_ranges, map_blocks, thread_count
from napari_spacetime.core.clip import Clip, as_clip, read_frames
from napari_spacetime.core.lazy import LazyVolume, Volume, window
from napari_spacetime.core.progress import Progress, silent, span
from napari_spacetime.measuring.flow.result import Velocity
from napari_spacetime.measuring.flow.steps import (
    BYTES_PER_PIXEL,
    SECONDS_PER_VOXEL,
    block_length,
    pauses,
    step_cells,
)
from napari_spacetime.settings.measuring import VelocitySettings
from napari_spacetime.signals.levels import Levels, measure_levels
from napari_spacetime.signals.motion.patches import STRIDE
from napari_spacetime.signals.steadying import Steadying, measure_any_drift

_STAGE = "Following motion"


@public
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
    fps, pixel_size, progress : optional
        A calibration in place of the clip's own, and a callback, in the forms that `group` takes.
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
    steadying = measure_any_drift(clip, levels, span(progress, 0, 0.1)) if chosen.steady else Steadying.none(frames)
    cells = scratch.allocate(_lattice(clip), np.float32)
    paused, blocks = pauses(clip), []
    for start, stop in frame_ranges(frames - 1, block_length(clip.shape, thread_count())):
        source, steady = window(clip.data, start, stop + 1), steadying[start : stop + 1]
        blocks.append((source, levels, steady, chosen.min_texture, paused[start:stop], cells, start))
    shown = span(progress, 0.1 * chosen.steady, 1)
    deque(map_blocks(_follow_block, blocks, shown, _STAGE, BYTES_PER_PIXEL * height * width), maxlen=0)
    drift = steadied = None
    if chosen.steady:
        drift = steadying.shifts
        steadied = LazyVolume(partial(_read_steadied, clip.data, levels, steadying), clip.shape, np.float32)
    return Velocity(cells, clip.shape, drift, steadied, chosen, clip.geometry)


def _lattice(clip: Clip) -> tuple[int, ...]:
    frames, height, width = clip.shape
    return frames - 1, 2, -(-height // STRIDE), -(-width // STRIDE)


def _steadied(source: Volume, levels: Levels, steadying: Steadying) -> np.ndarray:
    return steadying.align(steadying.relight(levels.standardise(read_frames(source))))


def _read_steadied(data: Volume, levels: Levels, steadying: Steadying, start: int, stop: int) -> np.ndarray:
    grey = _steadied(window(data, start, stop), levels, steadying[start:stop])
    return grey * np.float32(levels.contrast) + np.float32(levels.offset)


def _follow_block(
    source: Volume,
    levels: Levels,
    steadying: Steadying,
    min_texture: float,
    paused: np.ndarray,
    out: Volume,
    start: int,
) -> None:
    grey = _steadied(source, levels, steadying)
    for t, cells in enumerate(step_cells(grey, source.dtype, levels, min_texture, paused), start):
        out[t] = cells


def estimate(clip: Clip, **settings: Any) -> tuple[float, int]:
    """Rough seconds, and bytes of temporary disk space."""
    on_disk = not scratch.fits_in_memory(_lattice(clip), np.float32)
    return math.prod(clip.shape) * SECONDS_PER_VOXEL / thread_count(), 4 * math.prod(_lattice(clip)) * on_disk
