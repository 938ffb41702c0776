"""The colour of the hard shadows that things cast in sunlight.

Such a shadow is as dark and as sharp as a thing. But all shadows in one scene dim the background by the same gain, and
its texture shows through them.
"""

import numpy as np

from napari_spacetime.discovery.images.cells import erode_square
from napari_spacetime.discovery.images.planes import DARK

_GAINS = np.exp(np.arange(-1.9, -0.5, 0.1))
"""The gains that are tried, from 0.15 to 0.55. Lighter shadows are told by their soft edges."""
_TRIAL_SAMPLES = 12
"""They are tried on up to so many samples."""
_BAND = 0.22
"""Cells within this logarithm of a gain have that gain."""
_LEAST_SHARE, _MOST_SHARE = 0.07, 0.6
"""The share of all that passes which shadows make up. With more, the things themselves are translucent."""
_FEWEST_CELLS = 200
_MOST_TINT = 0.25
"""Light from the sky tints a shadow by less than this share."""
_LEAST_TEXTURE = 0.7
"""The share of the background's slopes, once dimmed, that a shadow keeps. An opaque thing keeps under 0.55."""


def find_shadow(cells: np.ndarray, background: np.ndarray, passing: np.ndarray) -> np.ndarray:
    """The gain of each plane under a hard shadow; ones if there is no sign of any, or no colour to tell it by.

    `cells` are (samples, c, rows, columns), and `passing` marks those that differ from the `background`.
    """
    none = np.ones(len(background), np.float32)
    inner = np.count_nonzero(erode_square(passing, 1))
    if len(background) == 1 or inner < _FEWEST_CELLS or np.array_equal(background[0], background[2]):
        return none
    gains = (cells[:, 1] + DARK) / (background[1].clip(0) + DARK)

    def members(gain: float, every: int) -> np.ndarray:
        low, high = (np.float32(gain * np.exp(sign * _BAND)) for sign in (-1, 1))
        return erode_square(passing[::every] & (gains[::every] > low) & (gains[::every] < high), 1)[:, 1:-1, 1:-1]

    best = max(_GAINS, key=lambda gain: np.count_nonzero(members(gain, 1 + len(cells) // _TRIAL_SAMPLES)))
    sample, y, x = np.unravel_index(np.flatnonzero(shaded := members(best, 1)), shaded.shape)
    if not max(_LEAST_SHARE * inner, _FEWEST_CELLS) <= len(sample) <= _MOST_SHARE * inner:
        return none
    y, x = y + 1, x + 1
    shadow = np.median((cells[sample, :, y, x] + DARK) / (background[:, y, x].T.clip(0) + DARK), 0)
    seen, bare = (
        np.r_[green[*at, y, x + 1] - green[*at, y, x - 1], green[*at, y + 1, x] - green[*at, y - 1, x]]
        for green, at in ((cells[:, 1], (sample,)), (background[1], ()))
    )
    textured = seen @ bare > _LEAST_TEXTURE * shadow[1] * (bare @ bare)
    return shadow.astype(np.float32) if textured and np.abs(shadow / shadow[1] - 1).max() < _MOST_TINT else none
