"""Where the clip repeats itself, and how often.

The filters see nine frames, so a slow beat or a flashing lamp looks like a series of different things. Its period
says that it is one.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from napari_spacetime.core.blocks import map_blocks
from napari_spacetime.core.lazy import Volume, fetch
from napari_spacetime.core.planes import blur
from napari_spacetime.core.progress import Progress
from napari_spacetime.core.pyramid import resample
from napari_spacetime.grouping.plan import SQUARE, GroupingPlan
from napari_spacetime.signals.periodicity import fundamentals, power_spectra

_SEGMENT = 1024
"""The most frames that are judged together. A period may have up to 0.4 of them."""
_VALUES = 2**23
"""The most samples of a segment. A large frame is sampled more sparsely."""
_POOL = 2
"""Places along each side of the squares whose spectra are added up. Neighbouring squares are mixed in too."""
_SURE = 0.15
"""The confidence from which a beat counts."""


@dataclass(frozen=True, eq=False)
class Periods:
    """The beats of a clip."""

    frequencies: np.ndarray
    """(segments, y, x): cycles a frame, or NaN."""
    confidence: np.ndarray
    starts: np.ndarray
    """The first frame of each segment."""
    side: int
    """The pixels along each side of a place of these maps."""

    def segment(self, frame: int) -> int:
        """The segment that holds a frame."""
        return int(np.searchsorted(self.starts, frame, "right")) - 1

    def at(self, frames: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The frequency at each of some points."""
        places = (
            np.searchsorted(self.starts, frames, "right") - 1,
            *(np.array([rows, columns]) // self.side).astype(int),
        )
        return self.frequencies.take(np.ravel_multi_index(places, self.frequencies.shape, "clip"))

    def on_squares(self, values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """One segment's map, on a (y, x) lattice of squares of this `shape`."""
        return resample(values, (self.side, self.side), shape, (SQUARE, SQUARE))


def _frequencies(plan: GroupingPlan, pictures: Volume, frames: np.ndarray, step: int) -> np.ndarray:
    """The frequencies and the confidence of one segment, whose evenly spaced samples are those `frames`."""
    first, last = int(frames[0]), int(frames[-1]) + 1
    parts = (
        plan.steadying.align(fetch(pictures, slice(t, min(t + 16, last))), t, 2)[:, ::step, ::step].copy()
        for t in range(first, last, 16)
    )
    series = np.concatenate(list(parts))[frames - first]
    series = np.pad(series, [(0, 0), *((0, -n % _POOL) for n in series.shape[1:])], "edge")
    spectra = power_spectra(series.reshape(len(series), -1)).T.reshape(-1, *series.shape[1:])
    spectra = blur(sum(spectra[:, i::_POOL, j::_POOL] for i in range(_POOL) for j in range(_POOL)))  # type: ignore[arg-type]
    found = fundamentals(spectra.reshape(len(spectra), -1).T, len(series))
    maps = np.where(found.confidence > _SURE, found.frequency, np.nan), np.nan_to_num(found.confidence)
    return np.array(maps, np.float32).reshape(2, *spectra.shape[1:])


def find_periods(plan: GroupingPlan, pictures: Volume, progress: Progress) -> Periods:
    """From the half-size `pictures` of a clip."""
    clock = plan.clock
    even = np.searchsorted(clock, np.arange(round(clock[-1]) + 1) + 0.5) - 1
    bounds = np.linspace(0, len(even), -(-len(even) // _SEGMENT) + 1).astype(int)
    step = max(math.ceil(math.sqrt(math.prod(pictures.shape[1:]) * max(bounds[1], 128) / _VALUES)), 2)
    blocks = [(plan, pictures, even[a:b], step) for a, b in pairwise(bounds)]
    maps = list(map_blocks(_frequencies, blocks, progress, "Finding beats", 16 * _VALUES))
    frequencies, confidence = np.stack(maps, 1)
    return Periods(frequencies, confidence, even[bounds[:-1]], 2 * step * _POOL)
