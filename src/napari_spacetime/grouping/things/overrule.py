"""The fields that are alive even where the network does not say so."""

import numpy as np

from napari_spacetime.core.planes import blur, dilate, erode
from napari_spacetime.core.pyramid import pool, pool_frames
from napari_spacetime.grouping.features.motion import CellMotion
from napari_spacetime.grouping.filtering import FilteredWindow
from napari_spacetime.grouping.footage import Footage
from napari_spacetime.grouping.plan import CELL
from napari_spacetime.grouping.things.classes import THING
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


def beyond_doubt(footage: Footage, filtered: FilteredWindow, motion: CellMotion, frequency: np.ndarray) -> np.ndarray:
    """The cells that are alive in three cases that need no network, and in which it has little to go by.

    A flow that fills the view hides its change in the motion of the ground. A wide, blank flicker looks like a lamp.
    A wide, strong beat may be unlike any that it was fitted to.
    """
    plan, pan = footage.plan, footage.pan[slice(*filtered.frames)]
    clear = max(_CLEAR_CHANGE, _WIDE_SWING**2 / plan.noise)
    flashing = (motion.unexplained > _MOTIONLESS) & (motion.residual > clear)
    if (repeats := np.isfinite(frequency) & (pool(footage.variation.step_variance, 2) > clear * plan.noise / 4)).any():
        flashing |= repeats & (blur(pool(np.square(filtered.change), 2)) > clear * plan.noise).all(0)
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
    shared, own = np.square(blur(pool(filtered.change, 2))), pool(np.square(filtered.change), 2)
    restless &= blur(shared.mean(0), 2) > _SHARED * blur(own.mean(0), 2)
    restless &= ~dilate(classes[:, CELL[1] // 2 :: CELL[1], CELL[2] // 2 :: CELL[2]].max(0) >= THING, 2)
    return dilate(erode(restless, _WIDE), _WIDE - 1)
