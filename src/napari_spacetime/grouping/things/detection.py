"""The things of one frame, from the network's outputs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import float32, uint64

from napari_spacetime.core.jit import kernel
from napari_spacetime.grouping.pixels.network import AREA, CLEARANCE, FLASHES, RADIUS, SINGLE
from napari_spacetime.grouping.things.evidence import Odds
from napari_spacetime.grouping.things.parting import part

_LIKELY = 0.6
"""The least mean chance of a thing's pixels. Less likely ones are nearly all noise, and tracking them takes time."""
_CHANCES = SINGLE.start, AREA.start, CLEARANCE.start


@kernel
def _gather(outputs: np.ndarray, height: int, width: int, places: np.ndarray, chances: np.ndarray) -> int:
    """List the row, the column and the `_CHANCES` of each pixel of a thing, and return how many there are."""
    count = 0
    for y in range(height):
        for x in range(width):
            corner, i, j = uint64(2 * (y & 1) + (x & 1)), uint64(y >> 1), uint64(x >> 1)
            if outputs[uint64(_CHANCES[0] + corner), i, j] > 0:
                places[0, count], places[1, count] = y, x
                for k in range(len(_CHANCES)):
                    chances[k, count] = float32(1) / (float32(1) + np.exp(-outputs[uint64(_CHANCES[k] + corner), i, j]))
                count += 1
    return count


@kernel
def _add_under(
    planes: np.ndarray, shift: int, rows: np.ndarray, columns: np.ndarray, numbers: np.ndarray, sums: np.ndarray
) -> None:
    for n in range(len(numbers)):
        for k in range(len(planes)):
            sums[k, uint64(numbers[n])] += planes[k, uint64(rows[n] >> shift), uint64(columns[n] >> shift)]


@dataclass(frozen=True, eq=False)
class Detections:
    """The first three have an entry for each pixel of a thing."""

    rows: np.ndarray
    columns: np.ndarray
    numbers: np.ndarray
    """The thing of each, from zero."""
    chances: np.ndarray
    """(3, pixels): of a single thing, of a living area, and of clearance."""
    outputs: np.ndarray
    """The network's."""

    @cached_property
    def areas(self) -> np.ndarray:
        """Of each thing."""
        return np.bincount(self.numbers)

    @cached_property
    def likelihood(self) -> np.ndarray:
        """For each thing, the mean chance that its pixels belong to one."""
        return self.means(self.chances[0])

    def means(self, values: np.ndarray) -> np.ndarray:
        """For each thing, the mean of one value for each of its pixels."""
        return np.bincount(self.numbers, values) / self.areas

    def means_under(self, planes: np.ndarray, pixel: int) -> np.ndarray:
        """(n, things): the means of (n, y, x) `planes` whose places are `pixel` wide, which is a power of two."""
        sums, planes = np.zeros((len(planes), len(self.areas))), np.ascontiguousarray(planes, np.float32)
        _add_under(planes, pixel.bit_length() - 1, self.rows, self.columns, self.numbers, sums)
        return sums / self.areas

    def among(self, kept: np.ndarray) -> "Detections":
        """Only the things in the mask `kept`, numbered anew."""
        if kept.all():
            return self
        own = np.flatnonzero(kept[self.numbers])
        numbers = (np.cumsum(kept) - 1)[self.numbers[own]]
        return Detections(self.rows[own], self.columns[own], numbers, self.chances.take(own, 1), self.outputs)

    @property
    def odds(self) -> Odds:
        """The network can judge the radius even of a thing that is too large for it to outline whole."""
        flash, radius = self.means_under(self.outputs[FLASHES : RADIUS + 1], 2)
        return Odds(self.likelihood, self.means(self.chances[1]), flash, 2**radius)


def detect(outputs: np.ndarray, shape: tuple[int, ...], least_area: float) -> Detections:
    """The things of at least so many pixels in a frame of `shape`."""
    most, outputs = np.count_nonzero(outputs[SINGLE] > 0), np.ascontiguousarray(outputs, np.float32)
    places, chances = np.empty((2, most), np.int64), np.empty((len(_CHANCES), most), np.float32)
    count = _gather(outputs, shape[0], shape[1], places, chances) if most else 0
    rows, columns, chances = *places[:, :count], chances[:, :count]
    found = Detections(rows, columns, part(rows * shape[1] + columns, chances[2], shape), chances, outputs)
    return found.among((found.areas >= least_area) & (found.likelihood > _LIKELY))
