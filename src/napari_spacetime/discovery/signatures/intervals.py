"""Temporal signatures (section 2.1): for each pixel on its own, the intervals in which it sees one still thing.

Time counts samples. Instant i lies between samples i - 1 and i, so instant 0 is before the first.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_spacetime.core.jit import kernel

_FIRST, _LAST, _SEEN = range(3)


@dataclass(frozen=True)
class Signatures:
    """Stable intervals, sorted by pixel and then by time. An interval runs on through interruptions."""

    shape: tuple[int, int]
    samples: int
    pixel: np.ndarray
    """The flat index of each interval's pixel."""
    first: np.ndarray
    last: np.ndarray
    seen: np.ndarray
    """How many of the samples from `first` to `last` showed it."""
    appearance: np.ndarray
    """(intervals, c + 1): the mean of each plane, then the mean tolerance."""

    def __len__(self) -> int:
        return len(self.pixel)

    def take(self, which: np.ndarray) -> "Signatures":
        """Some of the intervals, by their indices in order."""
        columns = (self.pixel, self.first, self.last, self.seen, self.appearance)
        return Signatures(self.shape, self.samples, *(column.take(which, 0) for column in columns))

    @cached_property
    def offsets(self) -> np.ndarray:
        """Pixel p has the intervals `offsets[p]` to `offsets[p + 1]`."""
        return pixel_offsets(self.pixel, self.shape)

    @cached_property
    def follows(self) -> np.ndarray:
        """Whether each interval has an earlier one at its pixel, with a last False for the end."""
        follows = np.zeros(len(self) + 1, bool)
        follows[1:-1] = self.pixel[1:] == self.pixel[:-1]
        return follows

    def windows(self) -> np.ndarray:
        """(intervals, 2, 2): the earliest and latest instant of the transitions into and out of each interval."""
        windows = np.empty((len(self), 2, 2), np.int32)
        windows[:, 0, 0] = np.where(self.follows[:-1], np.roll(self.last, 1) + 1, 0)
        windows[:, 0, 1], windows[:, 1, 0] = self.first, self.last + 1
        windows[:, 1, 1] = np.where(self.follows[1:], np.roll(self.first, -1), self.samples)
        return windows

    def states(self) -> np.ndarray:
        """For each interval, the index of the earliest one at its pixel that looks the same."""
        states = np.arange(len(self), dtype=np.int32)
        _match_appearances(self.offsets, self.appearance, states)
        return states

    def joined(self, states: np.ndarray) -> tuple["Signatures", np.ndarray]:
        """Consecutive intervals of one state as one, and the index of the first of each."""
        starts = np.flatnonzero(np.diff(states, prepend=-1))
        if len(starts) == len(self):
            return self, starts
        last, seen = np.maximum.reduceat(self.last, starts), np.add.reduceat(self.seen, starts, dtype=np.int32)
        pixel, first, appearance = (column.take(starts, 0) for column in (self.pixel, self.first, self.appearance))
        return Signatures(self.shape, self.samples, pixel, first, last, seen, appearance), starts


def pixel_offsets(pixel: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Where each pixel's entries start in a list sorted by pixel, and where the last ends."""
    offsets = np.zeros(shape[0] * shape[1] + 1, np.int64)
    np.cumsum(np.bincount(pixel, minlength=len(offsets) - 1), out=offsets[1:])
    return offsets


class SignatureBuilder:
    """Builds signatures from samples in order.

    Each pixel holds its latest stable interval and a challenger: the run of samples that agree with each other but not
    with it. A challenger that lasts `min_stable` samples is a transition; one that ends sooner was an interruption. At
    the ends of the clip two samples are enough, since the interval may go on beyond it.
    """

    def __init__(self, scene: np.ndarray, min_stable: int) -> None:
        planes, height, width = scene.shape
        self.shape, self.min_stable = (height, width), min_stable
        self.appearances = np.zeros((2, planes + 1, height * width), np.float32)
        self.times = np.zeros((2, 3, height * width), np.int32)
        self.scene = self.appearances[0, :planes].reshape(scene.shape)
        """What each pixel saw last while it was stable."""
        self.scene[:] = scene
        self.calm = np.zeros(height * width, np.int32)
        """How often each pixel has stayed in one stable interval from one sample to the next."""
        self._ended: list[tuple[np.ndarray, ...]] = []

    def add(self, sample: int, planes: np.ndarray, tolerance: np.ndarray) -> None:
        """Take in a steadied sample."""
        won = np.empty(tolerance.size, np.int64)
        needed = min(self.min_stable, 2) if sample < 2 else self.min_stable
        flat = planes.reshape(len(planes), -1)
        count = _observe(
            flat,
            tolerance.ravel(),
            sample,
            needed,
            self.appearances,
            self.times,
            self.calm,
            np.empty(_RUN, np.float32),
            won,
        )
        self._promote(won[:count])

    def finish(self, samples: int) -> Signatures:
        """The signatures of the first `samples` samples."""
        self._promote(np.flatnonzero(self.times[1, _SEEN] >= min(self.min_stable, 2)))
        self._end(np.arange(self.times.shape[2]))
        pixel, times, appearance = (np.concatenate(parts, -1) for parts in zip(*self._ended, strict=True))
        self._ended.clear()
        order = np.argsort(pixel, kind="stable")
        first, last, seen = times.take(order, 1)
        return Signatures(self.shape, samples, pixel[order], first, last, seen, appearance.T[order])

    def _promote(self, pixels: np.ndarray) -> None:
        if len(pixels):
            self._end(pixels)
            self.calm[pixels] += self.times[1, _SEEN, pixels] - 1
            self.appearances[0][:, pixels], self.times[0][:, pixels] = (
                self.appearances[1][:, pixels],
                self.times[1][:, pixels],
            )
            self.times[1, _SEEN, pixels] = 0

    def _end(self, pixels: np.ndarray) -> None:
        pixels = pixels[self.times[0, _SEEN, pixels] >= min(self.min_stable, 2)]
        self._ended.append(
            (pixels.astype(np.int32), self.times[0].take(pixels, 1), self.appearances[0].take(pixels, 1))
        )


_RUN = 1024


@kernel
def _observe(
    planes: np.ndarray,
    tolerance: np.ndarray,
    sample: int,
    needed: int,
    appearances: np.ndarray,
    times: np.ndarray,
    calm: np.ndarray,
    weight: np.ndarray,
    won: np.ndarray,
) -> int:
    """Update the held intervals (index 0) and challengers (1), and list in `won` the pixels whose challenger has won.

    Nearly every pixel agrees with what it holds, so that case runs branch-free over runs of pixels. `planes` is
    (c, pixels), the next arrays are those of `SignatureBuilder`, and `weight` is room for one run. Returns the count.
    """
    count, winners, zero = len(planes), 0, np.float32(0)
    for start in range(0, len(tolerance), _RUN):
        limit = tolerance[start : start + _RUN]
        first, last, seen = times[0, _FIRST, start:], times[0, _LAST, start:], times[0, _SEEN, start:]
        challenger_seen, held = times[1, _SEEN, start:], calm[start:]
        for p in range(len(limit)):
            weight[p] = np.float32(1) / np.float32(seen[p] + 1)
        for c in range(count):
            value, mean = planes[c, start:], appearances[0, c, start:]
            for p in range(len(limit)):
                weight[p] = weight[p] if abs(value[p] - mean[p]) <= limit[p] else zero
        for c in range(count + 1):
            value, mean = (planes[c, start:] if c < count else limit), appearances[0, c, start:]
            for p in range(len(limit)):
                mean[p] += weight[p] * (value[p] - mean[p]) if weight[p] > 0 else zero
        for p in range(len(limit)):
            held[p] += (weight[p] > 0) & (last[p] == sample - 1)
            last[p] = np.int32(sample) if weight[p] > 0 else last[p]
        for p in range(len(limit)):
            first[p] = first[p] if seen[p] else np.int32(sample)
            seen[p] += weight[p] > 0
            challenger_seen[p] = 0 if weight[p] > 0 else challenger_seen[p]
        for p in range(len(limit)):
            if weight[p] > 0 or limit[p] != limit[p]:
                continue
            at, run = start + p, challenger_seen[p] + 1
            for c in range(count):
                if not abs(planes[c, at] - appearances[1, c, at]) <= limit[p]:
                    run = 1
            for c in range(count + 1):
                appearances[1, c, at] += ((planes[c, at] if c < count else limit[p]) - appearances[1, c, at]) / run
            if run == 1:
                times[1, _FIRST, at] = sample
            times[1, _LAST, at], challenger_seen[p] = sample, run
            if run >= needed:
                won[winners] = at
                winners += 1
    return winners


@kernel
def _match_appearances(offsets: np.ndarray, appearance: np.ndarray, states: np.ndarray) -> None:
    """Point `states`, which starts as a range, at the nearest earlier colour within tolerance at the same pixel."""
    planes = appearance.shape[1] - 1
    for p in range(len(offsets) - 1):
        for i in range(offsets[p] + 1, offsets[p + 1]):
            best = 1.0
            for j in range(offsets[p], i):
                if states[j] == j:
                    apart = 0.0
                    for c in range(planes):
                        apart = max(
                            apart,
                            abs(appearance[i, c] - appearance[j, c])
                            / min(appearance[i, planes], appearance[j, planes]),
                        )
                    if apart <= best:
                        best, states[i] = apart, j
