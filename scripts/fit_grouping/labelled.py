"""A clip with what is known of its pixels: the one form in which generated and real clips reach the fit."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

DEAD, FIELD, BEATING, THING, FLASHING = 1, 2, 4, 8, 16
"""Bits of `Truth.allowed`."""
ANY = DEAD | FIELD | BEATING | THING | FLASHING


@dataclass
class Truth:
    """Of one frame; both are (y, x)."""

    allowed: np.ndarray
    """The sorts that each pixel may have."""
    things: np.ndarray
    """A number for each thing whose own outline is known, and 0 elsewhere."""


@dataclass
class Labelled:
    """Frames, and the truth of those at the `times`."""

    stack: np.ndarray
    times: np.ndarray
    truth: Callable[[int], Truth]
    steady: bool = True
    """False if a quick drift of the whole view is the scene's own motion."""


def truth_of_things(things: np.ndarray, background: np.ndarray | int, sort: int = THING) -> Truth:
    """From a picture of numbered things of one `sort`, and the sorts that the other pixels may have."""
    return Truth(np.where(things > 0, sort, background).astype(np.uint8), things.astype(np.uint16))
