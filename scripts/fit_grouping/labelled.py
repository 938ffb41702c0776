"""A clip with what is known of its pixels: the one form in which generated and real clips reach the fit."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

DEAD, FIELD, THING, BEATING = 1, 2, 4, 8
"""Bits of `Truth.allowed`, in the order of the network's classes."""
ANY = DEAD | FIELD | THING | BEATING
UNKNOWN = 2
"""In `Truth.contact`."""


@dataclass
class Truth:
    """Of one frame; both are (y, x) uint8."""

    allowed: np.ndarray
    """The classes that each pixel may have."""
    contact: np.ndarray
    """For the pixels of things: 1 where another thing is near, 0 where none is, or UNKNOWN."""


@dataclass
class Labelled:
    """Frames, and the truth of some of them."""

    stack: np.ndarray
    times: np.ndarray
    truth: Callable[[int], Truth]


def truth_of_things(things: np.ndarray, ground: np.ndarray | int) -> Truth:
    """From a picture of numbered things, and the classes that the other pixels may have."""
    things, contact = things.astype(np.float32), np.zeros(things.shape, bool)
    areas = np.bincount(things.astype(int).ravel())
    depth = np.clip(0.17 * np.sqrt(areas), 1, 4).round()[things.astype(int)]  # a third of the radius
    for reach in range(1, 5):
        disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * reach + 3,) * 2)
        other = (cv2.dilate(things, disc) != things) | (cv2.erode(np.where(things > 0, things, 1e6), disc) != things)
        contact |= other & (depth == reach)
    allowed = np.where(things > 0, THING, ground).astype(np.uint8)
    return Truth(allowed, np.where(things > 0, contact, UNKNOWN).astype(np.uint8))
