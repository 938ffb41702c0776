"""Temporal signatures (section 2.1): for each pixel on its own, the intervals in which it sees one still thing.

Time counts samples. Instant i lies between samples i - 1 and i, so instant 0 is before the first.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_spacetime.core.jit import kernel
from napari_spacetime.discovery.images.planes import either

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
        won = np.empty(tolerance.size + 1, np.int64)
        needed = min(self.min_stable, 2) if sample < 2 else self.min_stable
        flat = planes.reshape(len(planes), -1)
        state, work = (self.appearances, self.times, self.calm), np.empty((2, _RUN), np.float32)
        count = _observe(flat, tolerance.ravel(), sample, needed, *state, work, won)
        self._promote(won[:count])

    def finish(self, samples: int) -> Signatures:
        """The signatures of the first `samples` samples."""
        self._promote(np.flatnonzero(self.times[1, _SEEN] >= min(self.min_stable, 2)))
        self._end(np.arange(self.times.shape[2]))
        pixel, times, appearance = (np.concatenate(parts, -1) for parts in zip(*self._ended, strict=True))
        self._ended.clear()
        order = np.argsort(pixel, kind="stable")
        first, last, seen = times.take(order, 1)
        return Signatures(self.shape, samples, pixel[order], first, last, seen, appearance.take(order, 1).T.copy())

    def _promote(self, pixels: np.ndarray) -> None:
        if len(pixels):
            self._end(pixels)
            self.calm[pixels] += self.times[1, _SEEN, pixels] - 1
            for held, challenger in (self.appearances, self.times):
                held[:, pixels] = challenger.take(pixels, 1)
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
    work: np.ndarray,
    won: np.ndarray,
) -> int:
    """Update the held intervals (index 0) and challengers (1), and list in `won` the pixels whose challenger has won.

    It goes through `_RUN` pixels at a time without branches, so that it vectorises. `planes` is (1 or 3, pixels),
    and the next arrays are those of `SignatureBuilder`. `work` is room for two such stretches, and `won` for all pixels
    and one more. Returns how many have won.
    """
    count, winners, now = len(planes), 0, np.int32(sample)
    weight, run, zero, one = work[0], work[1], np.float32(0), np.float32(1)
    for start in range(0, len(tolerance), _RUN):
        limit = tolerance[start : start + _RUN]
        red, green, blue = planes[0, start:], planes[count // 2, start:], planes[count - 1, start:]
        for who in range(2):
            # The weight of this sample in the mean is 0 if it does not fit. A challenger then starts anew.
            first, last, seen = times[who, _FIRST, start:], times[who, _LAST, start:], times[who, _SEEN, start:]
            means, rival, held, ripe = appearances[who], times[1, _SEEN, start:], calm[start:], 0
            old_red, old_green, old_blue = means[0, start:], means[count // 2, start:], means[count - 1, start:]
            for p in range(len(limit)):
                fits = (abs(red[p] - old_red[p]) <= limit[p]) & (abs(green[p] - old_green[p]) <= limit[p])
                fits &= abs(blue[p] - old_blue[p]) <= limit[p]
                run[p] = either(fits, np.float32(seen[p]) + one, np.float32(who))
            if who == 0:
                for p in range(len(limit)):
                    held[p] += (run[p] > 0) & (last[p] == now - 1)
                    seen[p] += run[p] > 0
                    rival[p] = min(rival[p], either(run[p] > 0, np.int32(0), now))
                    weight[p] = either(run[p] > 0, one / run[p], zero)
            else:
                for p in range(len(limit)):
                    joins = (weight[p] == 0) & (limit[p] == limit[p])
                    seen[p] = np.int32(either(joins, run[p], np.float32(seen[p])))
                    weight[p] = either(joins, one / run[p], zero)
            for c in range(count + 1):
                value, mean = (planes[c, start:] if c < count else limit), means[c, start:]
                for p in range(len(limit)):
                    mean[p] += weight[p] * either(weight[p] > 0, value[p] - mean[p], zero)
            for p in range(len(limit)):  # times only rise
                joins = weight[p] > 0
                first[p] = max(first[p], either(joins & (seen[p] == 1), now, np.int32(0)))
                last[p] = max(last[p], either(joins, now, np.int32(0)))
                ripe += joins & (seen[p] >= needed)
            if ripe == len(limit) and who == 0:
                break
            for p in range(len(limit) if who and ripe else 0):
                won[winners] = start + p
                winners += (weight[p] > 0) & (seen[p] >= needed)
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
                    apart, tolerance = 0.0, min(appearance[i, planes], appearance[j, planes])
                    for c in range(planes):
                        apart = max(apart, abs(appearance[i, c] - appearance[j, c]) / tolerance)
                    if apart <= best:
                        best, states[i] = apart, j
