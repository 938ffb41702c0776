"""Oriented energy of a whole clip."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from napari_spacetime.core import scratch
from napari_spacetime.core.arguments import public
from napari_spacetime.core.blocks import thread_count
from napari_spacetime.core.clip import Clip, as_clip
from napari_spacetime.core.lazy import Volume
from napari_spacetime.core.progress import Progress, silent
from napari_spacetime.settings.energy import CHANNELS, EnergySettings
from napari_spacetime.signals.energy.channels import Recipe
from napari_spacetime.signals.energy.filters import MIN_FRAMES
from napari_spacetime.signals.energy.result import Energy
from napari_spacetime.signals.energy.volume import STAGE, ChannelReader, LazyChannels, compute_all
from napari_spacetime.signals.levels import measure_levels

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
    fps, pixel_size, progress : optional
        A calibration in place of the clip's own, and a callback, in the forms that `group` takes.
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
    progress(STAGE, 0.0)
    levels = measure_levels(clip)
    if chosen.noise_floor is not None:
        levels = replace(levels, noise=chosen.noise_floor)
    recipe, shape = Recipe(levels, chosen.smoothing, chosen.scale), (len(CHANNELS), *clip.shape)
    if scratch.fits_in_memory(shape, np.float32):
        channels: Volume = compute_all(clip.data, recipe, progress=progress)
    else:
        channels = LazyChannels(ChannelReader(clip.data, recipe))
        progress(STAGE, 1.0)
    return Energy(channels, chosen.model_copy(update={"noise_floor": levels.noise}), clip.geometry)


def estimate(clip: Clip, **settings: Any) -> tuple[float, int]:
    """Rough seconds to compute every frame, and bytes of temporary disk space."""
    slower = 6 if EnergySettings.parse(**settings).smoothing else 1
    return math.prod(clip.shape) * _SECONDS_PER_VOXEL * slower / thread_count(), 0
