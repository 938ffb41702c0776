"""The six energies as one overlay that leaves the clip visible."""

from functools import partial
from typing import Any

import numpy as np

from napari_spacetime.core.lazy import LazyVolume, Volume, fetch
from napari_spacetime.core.planes import blur, quantile
from napari_spacetime.core.pyramid import pool
from napari_spacetime.io.showing.colours import heading_colours

FLICKER = (255, 240, 140)
_SIDE = 640  # larger frames are binned first
_PASSES = 6  # of blur: single pixels' energies are too noisy to read
_MOTION = (0.07, 0.2)  # the difference between opposite channels at which colour starts, and at which it is full
_FLICKER = (0.1, 0.35)  # the same for flicker's lead over the static channel
_FAINT = 0.01  # of the energy of the clip's strong edges; change that is fainter fades out
_NOISE = 6.0  # and so does change under this many times the noise floor
_OPACITY = 0.7


def _smoothed(channels: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """One frame's blurred channels, its energy in noise floors, and the side of its binned pixels."""
    size = min(max(max(channels.shape[1:]) // _SIDE, 1), *channels.shape[1:])
    channels = pool(channels, size)
    total = channels.sum(0)  # the channels were divided by their sum plus the floor, so this gives that sum back
    return blur(channels, _PASSES), blur(total / (1 - total).clip(1e-5), _PASSES), size


def _overlay(channels: np.ndarray, faint: float) -> np.ndarray:
    (left, right, up, down, static, flicker), energy, size = _smoothed(channels)
    moving = np.interp(np.hypot(right - left, up - down), _MOTION, (0, 1)).astype(np.float32)
    flickering = np.interp(flicker - static, _FLICKER, (0, 0.7)).astype(np.float32) * (1 - moving)
    change = np.square(energy * flicker)
    alpha = _OPACITY * (moving + flickering) * change / (change + faint**2)
    share = (moving / (moving + flickering + 1e-6))[..., None]
    colour = 255 * share * heading_colours(np.degrees(np.arctan2(up - down, right - left))) + (1 - share) * FLICKER
    small = np.dstack([colour, 255 * alpha]).astype(np.uint8)
    rows, columns = (
        np.minimum(np.arange(n) // size, m - 1) for n, m in zip(channels.shape[1:], small.shape, strict=False)
    )
    return small.take(rows, 0).take(columns, 1)


def _read(channels: Volume, faint: float, start: int, stop: int) -> np.ndarray:
    frames = fetch(channels, (slice(None), slice(start, stop))).swapaxes(0, 1)
    return np.array([_overlay(frame, faint) for frame in frames])


def energy_overlay(energy: Any) -> Volume:
    """Lazy (t, y, x, 4) 8-bit RGBA: hue for motion, pale yellow for flicker, and clear where it is still or noise."""
    strong = quantile(_smoothed(fetch(energy.channels, (slice(None), energy.shape[0] // 2)))[1], 0.98)
    return LazyVolume(partial(_read, energy.channels, max(_FAINT * strong, _NOISE)), (*energy.shape, 4), np.uint8)
