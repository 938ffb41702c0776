"""Oriented energy of a whole clip."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from napari_spacetime.core import scratch
from napari_spacetime.core.arguments import public
from napari_spacetime.core.blocks import active_client, frame_ranges, map_blocks, run_blocks, thread_count
from napari_spacetime.core.clip import Clip, as_clip
from napari_spacetime.core.lanes import aligned_zeros
from napari_spacetime.core.lazy import LazyVolume, Volume, window
from napari_spacetime.core.progress import Progress, silent
from napari_spacetime.settings.energy import CHANNELS, EnergySettings
from napari_spacetime.signals.energy.channels import ChannelReader, Recipe, block_frames
from napari_spacetime.signals.energy.filters import MIN_FRAMES
from napari_spacetime.signals.energy.raw import halo
from napari_spacetime.signals.energy.result import Energy
from napari_spacetime.signals.levels import measure_levels

_STAGE = "Filtering"
_SECONDS_PER_VOXEL = 2e-8


@public
def oriented_energy(
    stack: Any,
    *,
    fps: float | None = None,
    pixel_size: float | tuple[float, float] | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> Energy:
    """Measure how much each pixel's pattern moves left, right, up and down, stands still, and flickers.

    These are the spacetime oriented energies of Derpanis and Wildes (2009), equations 1 to 5.

    Parameters
    ----------
    stack : Clip or array
        (t, y, x) or (t, y, x, 3), with five frames or more.
    fps, pixel_size : float or str, optional
        Frames a second, and micrometres. They only calibrate the result.
    progress : callable, optional
        Called as `progress(stage, share)`. It may raise `Cancelled`.
    **settings
        Those of Energy, on the manual's page of settings.

    Returns
    -------
    Energy
        Channels that are too large for memory are computed when they are indexed or saved.

    Examples
    --------
    >>> texture = np.random.default_rng(0).random((32, 32))
    >>> energy = oriented_energy([np.roll(texture, t, axis=1) for t in range(12)])
    >>> st.CHANNELS[energy.channels.mean(axis=(1, 2, 3)).argmax()]
    'right'
    """
    chosen = EnergySettings.parse(**settings)
    clip = as_clip(stack, fps=fps, pixel_size=pixel_size, min_frames=MIN_FRAMES)
    progress(_STAGE, 0.0)
    levels = measure_levels(clip)
    if chosen.noise_floor is not None:
        levels = replace(levels, noise=chosen.noise_floor)
    recipe, shape = Recipe(levels, chosen.smoothing, chosen.scale), (len(CHANNELS), *clip.shape)
    if scratch.fits_in_memory(shape, np.float32):
        channels: Volume = _compute_all(clip, recipe, progress)
    else:
        channels = LazyVolume(ChannelReader(clip.data, recipe), shape, np.float32, time_axis=1)
        progress(_STAGE, 1.0)
    return Energy(channels, chosen.model_copy(update={"noise_floor": levels.noise}), clip.geometry)


def _compute_all(clip: Clip, recipe: Recipe, progress: Progress) -> np.ndarray:
    out = aligned_zeros(len(CHANNELS), *clip.shape)
    ranges = frame_ranges(clip.shape[0], block_frames(clip.shape))
    blocks = []
    for start, stop in ranges:
        first, last = halo(start, stop, clip.shape[0])
        blocks.append((window(clip.data, first, last), start - first, stop - first))
    if active_client() is None:
        run_blocks(
            recipe.fill, [(out, a, *block) for (a, _), block in zip(ranges, blocks, strict=True)], progress, _STAGE
        )
    else:  # workers cannot write to this process's memory
        parts = map_blocks(_remote, [(recipe, *block) for block in blocks], progress, _STAGE)
        for part, (start, stop) in zip(parts, ranges, strict=True):
            out[:, start:stop] = part
    return out


def _remote(recipe: Recipe, frames: Volume, start: int, stop: int) -> np.ndarray:
    return ChannelReader(frames, recipe)(start, stop)


def estimate(clip: Clip, **settings: Any) -> tuple[float, int]:
    """Rough seconds to compute every frame, and bytes of temporary disk space."""
    slower = 6 if EnergySettings.parse(**settings).smoothing else 1
    return math.prod(clip.shape) * _SECONDS_PER_VOXEL * slower / thread_count(), 0
