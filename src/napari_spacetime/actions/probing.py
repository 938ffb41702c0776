"""Measurements at a clicked point."""

import numpy as np

from napari_spacetime.core.clip import Clip

_FRAMES, _PIXELS, _SMOOTHING = 4, 24, 2.0


def point_energy(clip: Clip, t: int, y: int, x: int) -> np.ndarray:
    """The six energies around one voxel, from the few frames and pixels that the filters reach."""
    from napari_spacetime.signals.energy import oriented_energy

    first, top, left = max(t - _FRAMES, 0), max(y - _PIXELS, 0), max(x - _PIXELS, 0)
    part = clip.select((first, t + _FRAMES + 1), (top, y + _PIXELS + 1, left, x + _PIXELS + 1))
    channels = oriented_energy(np.asarray(part.data), smoothing=_SMOOTHING).channels
    return np.asarray(channels[:, t - first, y - top, x - left])
