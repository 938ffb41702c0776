"""Which of the things that a pixel has seen is the true background.

The paper takes the first. Here each event is read as an arrival or a departure, by which side of it blends in with the
unchanged surroundings. That orders a pixel's states by depth, and the deepest is the background.
"""

import math

import numpy as np

from napari_spacetime.core.jit import kernel
from napari_spacetime.core.planes import blur
from napari_spacetime.discovery.clusters.pieces import find_pieces
from napari_spacetime.discovery.signatures.intervals import Signatures

# What speaks for a state where outlines say little, in units of a certain arrival.
_PER_LOG_SAMPLE = 0.07
_AT_START = 0.12
_AT_END = 0.08
_UNLIKE_SURROUNDINGS = 0.35  # this one speaks against it
_GAPS_ACROSS, _LEAST_GAP = 30, 6
"""What lies outside an event is unchanged for this part of the frame's side, and at least so many pixels."""
_DOUBT = 10
"""Voters without an opinion that each event is given, so that a few real ones do not make it certain."""
_SWEEPS = 8
"""Rounds of the least-squares fit of the depths at a pixel."""
_SURROUNDINGS = 12
"""A pixel's surroundings are taken from a grid of about so many squares across."""
_EVEN = 2.0
"""Surroundings whose standard deviation exceeds so many tolerances say nothing."""
_UNLIKE_SPREADS = (2.0, 4.0)
"""A colour counts as unlike them from the first to, fully, the second of these standard deviations."""


def find_background(signatures: Signatures, states: np.ndarray, radius: int) -> np.ndarray:
    """Whether each interval shows the background. `radius` is that by which pictures were smoothed."""
    after = np.flatnonzero(signatures.follows)
    windows = np.stack([signatures.last[after - 1] + 1, signatures.first[after]], 1)
    events = find_pieces(signatures.pixel[after], windows[:, None], signatures.shape)
    votes, voters = np.zeros((2, len(after)))
    gap = max(round(math.sqrt(math.prod(signatures.shape)) / _GAPS_ACROSS), _LEAST_GAP)
    columns = (signatures.offsets, signatures.pixel, signatures.first, signatures.last, signatures.appearance)
    _vote(*columns, signatures.shape[1], after, radius + 2, gap, votes, voters)
    rise = np.zeros(len(signatures))
    rise[after] = (events.mean(votes) / (events.mean(voters) + _DOUBT / events.size))[events.of]

    count = len(signatures)
    score = _PER_LOG_SAMPLE * np.log(np.maximum(np.bincount(states, signatures.seen, count), 1))
    score[states[~signatures.follows[:-1]]] += _AT_START
    score[states[~signatures.follows[1:]]] += _AT_END
    score -= _UNLIKE_SURROUNDINGS * _unlike_surroundings(signatures)
    ground = np.ones(count, bool)
    _deepest(signatures.offsets, states, rise, score, np.zeros((3, count)), ground)
    return ground


def _unlike_surroundings(signatures: Signatures) -> np.ndarray:
    """From 0 to 1, how far each interval's colour is from those of the pixels around it that never change.

    A thing that creeps uncovers one strip at a time, so that none of its events has an outline to judge by.
    """
    height, width = signatures.shape
    side = max(round(math.sqrt(height * width) / _SURROUNDINGS), 1)
    grid, changes = (-(-height // side), -(-width // side)), signatures.follows[:-1] | signatures.follows[1:]

    def squares(intervals: np.ndarray) -> np.ndarray:
        rows, columns = np.divmod(signatures.pixel[intervals], width)
        return rows // side * grid[1] + columns // side

    still, changing = np.flatnonzero(~changes)[::7], np.flatnonzero(changes)
    colours, places = signatures.appearance[still, :-1].T.astype(float), squares(still)
    sums = np.array([np.bincount(places, row, math.prod(grid)) for row in (None, *colours, *colours**2)])
    sums = blur(sums.reshape(-1, *grid), 3).reshape(len(sums), -1)
    mean, square = np.split(sums[1:] / np.maximum(sums[0], 1e-9), 2)
    places, own = squares(changing), signatures.appearance[changing].T
    scatter, (low, high) = np.sqrt((square - mean**2).clip(0))[:, places], _UNLIKE_SPREADS
    even = (sums[0, places] > 1) & (scatter.max(0) < _EVEN * own[-1])
    spreads = (np.abs(own[:-1] - mean[:, places]) / (scatter + own[-1] / 2)).max(0)
    unlike = np.zeros(len(signatures))
    unlike[changing] = ((spreads - low) / (high - low)).clip(0, 1) * even
    return unlike


@kernel
def _vote(
    offsets: np.ndarray,
    pixel: np.ndarray,
    first: np.ndarray,
    last: np.ndarray,
    appearance: np.ndarray,
    width: int,
    after: np.ndarray,
    reach: int,
    gap: int,
    votes: np.ndarray,
    voters: np.ndarray,
) -> None:
    """For each transition `reach` pixels inside its event's outline, a vote from -1 (departure) to 1 (arrival).

    Outside is where nothing changed for `gap` pixels: a narrower gap may be a part of the object that matches a
    pattern behind it. The first five arguments are the columns of `Signatures`, and `after` lists the intervals that
    follow a transition. `votes` and `voters`, one for each of those, hold zeros.
    """
    height, planes = (len(offsets) - 1) // width, appearance.shape[1] - 1
    for n in range(len(after)):
        i = after[n]
        y, x = pixel[i] // width, pixel[i] % width
        for down, right in ((0, 1), (0, -1), (1, 0), (-1, 0)):
            outside = -1
            for away in range(reach - 1, reach + gap):
                v, u = y + away * down, x + away * right
                if not (0 <= v < height and 0 <= u < width):
                    break
                j, end = offsets[v * width + u], offsets[v * width + u + 1]
                while j < end - 1 and last[j] < first[i]:
                    j += 1
                changed = j == end or (j > offsets[v * width + u] and first[j] > last[i - 1])
                if changed != (away < reach):
                    outside = -1
                    break
                if away == reach:
                    outside = j
            if outside >= 0:
                was = now = 0.0
                for c in range(planes):
                    was = max(was, abs(appearance[i - 1, c] - appearance[outside, c]))
                    now = max(now, abs(appearance[i, c] - appearance[outside, c]))
                votes[n] += (now - was) / (now + was + min(appearance[i, planes], appearance[i - 1, planes]) / 2)
                voters[n] += 1


@kernel
def _deepest(
    offsets: np.ndarray, states: np.ndarray, rise: np.ndarray, score: np.ndarray, work: np.ndarray, ground: np.ndarray
) -> None:
    """Fit each state a height so that every transition rises as its event says, by least squares; mark the lowest.

    `offsets` are those of `Signatures`. The others have a value for each interval, and `work` three.
    """
    height, pull, links = work[0], work[1], work[2]
    for p in range(len(offsets) - 1):
        start, stop = offsets[p], offsets[p + 1]
        if stop - start < 2:
            continue
        for _ in range(1 if stop - start == 2 else _SWEEPS):
            for i in range(start, stop):
                pull[i] = links[i] = 0
            for i in range(start + 1, stop):
                old, new = states[i - 1], states[i]
                error = rise[i] - (height[new] - height[old])
                pull[new] += error
                pull[old] -= error
                links[new] += 2
                links[old] += 2
            for i in range(start, stop):
                height[i] += pull[i] / max(links[i], 1.0)
        best = start
        for i in range(start + 1, stop):
            if states[i] == i and height[i] - score[i] < height[best] - score[best]:
                best = i
        for i in range(start, stop):
            ground[i] = states[i] == best
