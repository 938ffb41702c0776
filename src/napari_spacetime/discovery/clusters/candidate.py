"""A set of stable intervals that may be one object."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_spacetime.core.box import Box
from napari_spacetime.discovery.images.masks import reframe
from napari_spacetime.discovery.signatures.intervals import Signatures

Bounds = list[int]
"""The earliest and the latest instant of an event."""
_MARGIN, _MARGIN_SHARE = 6, 0.2
"""An object may reach so many pixels, and this share of its length, beyond the pixels that were stable."""


@dataclass(eq=False)
class Candidate:
    """Stable intervals that may be one object, before its outline has been looked at."""

    arrival: Bounds
    departure: Bounds
    intervals: Signatures
    states: np.ndarray
    beneath: np.ndarray
    """(intervals, c): what each interval's pixel showed just before or after it; another object, if either was one."""

    @cached_property
    def box(self) -> Box:
        """Around its pixels."""
        return Box.around(*np.divmod(self.intervals.pixel, self.intervals.shape[1]))

    @cached_property
    def mask(self) -> np.ndarray:
        """Its pixels, within `box`."""
        mask = np.zeros(self.box.shape, bool)
        mask.flat[self._flat] = True
        return mask

    @property
    def span(self) -> range:
        """The samples in which it is certainly there."""
        return range(self.arrival[1], max(self.departure[0], self.arrival[1] + 1))

    @cached_property
    def margin(self) -> int:
        """How far beyond `box` the whole object may reach."""
        return _MARGIN + round(_MARGIN_SHARE * max(self.box.shape))

    def pasted(self, planes: np.ndarray, box: Box, *, beneath: bool = False) -> np.ndarray:
        """A copy of planes that cover `box`, with its smoothed colours on them, or what lies beneath it."""
        values = np.zeros((len(planes), self.mask.size), np.float32)
        values[:, self._flat] = (self.beneath if beneath else self.intervals.appearance[:, :-1]).T
        values = reframe(values.reshape(-1, *self.box.shape), self.box, box)
        return np.where(reframe(self.mask, self.box, box), values, planes)

    def seen_during(self, samples: range, box: Box) -> np.ndarray:
        """For each pixel of `box`, in how many of these samples it is the stable thing in front."""
        shared = np.minimum(self.intervals.last + 1, samples.stop) - np.maximum(self.intervals.first, samples.start)
        counts = np.bincount(self._flat, np.maximum(shared, 0) * self.density, self.mask.size)
        return reframe(counts.reshape(self.box.shape), self.box, box)

    @cached_property
    def density(self) -> np.ndarray:
        """For each interval, the share of its samples that show it."""
        return self.intervals.seen / (self.intervals.last + 1 - self.intervals.first)

    @cached_property
    def _flat(self) -> np.ndarray:
        rows, columns = np.divmod(self.intervals.pixel, self.intervals.shape[1])
        return (rows - self.box.top) * self.box.shape[1] + columns - self.box.left


def overlap(a: range, b: range) -> range:
    """The samples in both."""
    return range(max(a.start, b.start), min(a.stop, b.stop))
