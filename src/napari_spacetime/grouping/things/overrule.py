"""The fields that are alive even where the network does not say so."""

import numpy as np

from napari_spacetime.core.lazy import fetch
from napari_spacetime.core.planes import blur, dilate, erode
from napari_spacetime.core.pyramid import pool, pool_frames
from napari_spacetime.grouping.features.motion import CellMotion
from napari_spacetime.grouping.filtering import FilteredWindow
from napari_spacetime.grouping.footage import Footage
from napari_spacetime.grouping.things.classes import ALIVE, BEATS, SINGLE, STEPS, THING
from napari_spacetime.signals.motion.patches import STRIDE
from napari_spacetime.signals.steadying.drift import FASTEST_DRIFT

_MOTIONLESS = 4.0
"""The `CellMotion.unexplained` from which no motion could have made a change."""
_CLEAR_CHANGE, _WIDE_SWING = 30.0, 0.08
"""A flicker is beyond doubt if a step has so many times the noise's power, and this share of the contrast."""
_UNSTEADY, _ABOVE_NOISE, _SHARED = 0.2, 6.0, 0.15
"""A place seethes if it keeps passing the first two in `CellMotion.unexplained` and `residual`, and the cells around
it share so much of the power of its change. White noise, however strong, shares about 0.06."""
_WIDE = 4
"""The radius in cells of the least area that seethes. A shimmer along an edge, or around a thing, is narrower."""
_CONCEIVABLE = 0.05
"""The chance of life below which a place does not seethe."""
_RESTING_ODDS, _WELL_INSIDE = -3 * STEPS, 2
"""Between brief beats a tissue lies as still as the ground, so these log odds of life are enough. That holds from so
many cells inside its border, where they fall for good reason."""
_AT_REST = 0.5
"""A place is resting while the power of its steps is under this share of their mean over the clip."""


def beyond_doubt(footage: Footage, filtered: FilteredWindow, motion: CellMotion, frequency: np.ndarray) -> np.ndarray:
    """The cells that are alive in three cases that need no network, and in which it has little to go by.

    A flow that fills the view hides its change in the motion of the ground. A wide, blank flicker looks like a lamp.
    A wide, strong beat may be unlike any that it was fitted to.
    """
    plan, pan = footage.plan, footage.pan[slice(*filtered.frames)]
    clear = max(_CLEAR_CHANGE, _WIDE_SWING**2 / plan.noise)
    flashing = (motion.unexplained > _MOTIONLESS) & (motion.residual > clear)
    if (repeats := np.isfinite(frequency) & (pool(footage.variation.step_variance, 2) > clear * plan.noise / 4)).any():
        flashing |= repeats & (blur(filtered.change_power) > clear * plan.noise).all(0)
    certain = np.broadcast_to(dilate(erode(flashing.mean(0) > 0.3, 2), 1), flashing.shape)
    vy, vx = pool_frames(pan, motion.cell[0]).T[..., None, None].astype(np.float32)
    if np.hypot(vy, vx).min() > FASTEST_DRIFT:
        along = (np.hypot(motion.vy - vy, motion.vx - vx) < np.hypot(vy, vx) / 2) * motion.structure
        certain = certain | (blur(along, 2) > 0.5)
    return certain


def seething(filtered: FilteredWindow, motion: CellMotion, classes: np.ndarray, alive: np.ndarray) -> np.ndarray:
    """The (y, x) cells of wide areas without things, whose change throughout the window is neither motion nor noise.

    The network may take steam, spray or a cloudy medium before a still scene for passing shadows. Where it gives
    the cells next to no chance of being `alive`, as under rippling light, it is believed.
    """
    restless = blur(((motion.unexplained > _UNSTEADY) & (motion.residual > _ABOVE_NOISE)).mean(0)) > 0.6
    restless &= alive.mean(0) > _CONCEIVABLE
    if not (inside := erode(restless, _WIDE)).any():
        return inside
    restless &= blur(filtered.even_change_power.mean(0), 2) > _SHARED * blur(filtered.change_power.mean(0), 2)
    restless &= ~dilate(classes[:, STRIDE // 2 :: STRIDE, STRIDE // 2 :: STRIDE].max(0) >= THING, 2)
    return dilate(erode(restless, _WIDE), _WIDE - 1)


def between_beats(footage: Footage, odds: np.ndarray, start: int) -> np.ndarray:
    """The (t, y, x) cells well inside a tissue that is resting, from the log `odds` of frames that begin at `start`."""
    cells = odds[:, STRIDE // 2 :: STRIDE, STRIDE // 2 :: STRIDE]
    beating = (cells[..., ALIVE] > _RESTING_ODDS) & (cells[..., BEATS] > 0) & (cells[..., SINGLE] < 0)
    inside = erode(beating, _WELL_INSIDE)
    if not inside.any():
        return inside
    first = max(start - 1, 0)
    pictures = fetch(footage.pictures, slice(first, start + len(odds) + (start == 0)))
    steps = np.square(np.diff(footage.plan.steadying.align(pictures, first, 2), axis=0)) / 2
    now, usual = (blur(pool(power, STRIDE // 2), 2) for power in (steps, footage.variation.step_variance))
    return inside & (now < _AT_REST * usual).take(np.arange(start, start + len(odds)) - first - 1, 0, mode="clip")


def raise_classes(classes: np.ndarray, cells: np.ndarray, least: int, length: int = 1) -> None:
    """Make the (t, y, x) `classes` at `least` that one in a mask of `cells`, each of `length` frames."""
    for step in np.flatnonzero(cells.any((1, 2))).tolist():
        frames = classes[step * length : (step + 1) * length]
        np.maximum(frames, (cells[step] * np.uint8(least)).repeat(STRIDE, 1).repeat(STRIDE, 0), out=frames)
