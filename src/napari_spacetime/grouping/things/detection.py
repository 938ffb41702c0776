"""The things of one frame, from the network's outputs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from napari_spacetime.grouping.pixels.network import AREA, CLEARANCE, FLASHES, RADIUS, SINGLE, at_full_size
from napari_spacetime.grouping.things.evidence import Odds
from napari_spacetime.grouping.things.parting import part

_LIKELY = 0.6
"""The least mean chance of a thing's pixels. Less likely ones are nearly all noise, and tracking them takes time."""


@dataclass(frozen=True, eq=False)
class Detections:
    """The first three have an entry for each pixel of a thing."""

    rows: np.ndarray
    columns: np.ndarray
    numbers: np.ndarray
    """The thing of each, from zero."""
    outputs: np.ndarray
    """The network's."""

    @cached_property
    def areas(self) -> np.ndarray:
        """Of each thing."""
        return np.bincount(self.numbers)

    def means(self, values: np.ndarray) -> np.ndarray:
        """For each thing, the mean of one value for each of its pixels."""
        return np.bincount(self.numbers, values) / self.areas

    def means_under(self, planes: np.ndarray, pixel: int) -> np.ndarray:
        """(n, things): the means of (n, y, x) `planes` whose places are `pixel` wide."""
        places = self.rows // pixel * planes.shape[2] + self.columns // pixel
        return np.array([self.means(plane.take(places)) for plane in planes])

    @cached_property
    def _places(self) -> np.ndarray:
        height, width = self.outputs.shape[1:]
        return ((2 * (self.rows & 1) + (self.columns & 1)) * height + (self.rows >> 1)) * width + (self.columns >> 1)

    def chances(self, planes: slice) -> np.ndarray:
        """One of the outputs that have log odds for every pixel, as the chance of each pixel of a thing."""
        return expit(self.outputs[planes].take(self._places))

    def among(self, kept: np.ndarray) -> "Detections":
        """Only the things in the mask `kept`, numbered anew."""
        if kept.all():
            return self
        own = kept[self.numbers]
        return Detections(self.rows[own], self.columns[own], (np.cumsum(kept) - 1)[self.numbers[own]], self.outputs)

    @property
    def odds(self) -> Odds:
        """The network can judge the radius even of a thing that is too large for it to outline whole."""
        flash, radius = self.means_under(self.outputs[FLASHES : RADIUS + 1], 2)
        return Odds(self.means(self.chances(SINGLE)), self.means(self.chances(AREA)), flash, 2**radius)


def detect(outputs: np.ndarray, shape: tuple[int, ...], least_area: float) -> Detections:
    """The things of at least so many pixels in a frame of `shape`."""
    pixels = np.flatnonzero(at_full_size(outputs[SINGLE] > 0, shape))
    found = Detections(*np.divmod(pixels, shape[1]), pixels, outputs)
    found = Detections(found.rows, found.columns, part(pixels, found.chances(CLEARANCE), shape), outputs)
    return found.among((found.areas >= least_area) & (found.means(found.chances(SINGLE)) > _LIKELY))
