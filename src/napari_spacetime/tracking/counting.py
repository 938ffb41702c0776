"""A known number of things: the pieces of track that make so many whole ones, at the least cost."""

import numpy as np
import scipy

from napari_spacetime.tracking.cues import Habits
from napari_spacetime.tracking.events import SURE, Events
from napari_spacetime.tracking.identities import Identities, Rows
from napari_spacetime.tracking.spots import Spots

_JUMP_COST = 4.0
"""Costs are in frames of track. The least jump costs so many, and so does each factor of e in its odds."""
_WINDOW, _CHOICES, _BATCH = 1500, 6, 256
"""A piece may go on in the best few of the next so many pieces. Those of a batch are weighed at once."""
_RESOLUTION = 16
"""Costs are rounded to this part of a frame, since SciPy's solver may never end on fractions."""


def reopen(events: Events, spots: Spots) -> None:
    """Cut the doubtful links across gaps. Knowing the count, `stitch` judges those better."""
    cut = (events.behind >= 0) & (spots.frame - spots.frame[events.behind] > 1) & (events.confidence < SURE)
    events.ahead[events.behind[cut]], events.behind[cut] = -1, -1


def stitch(found: Identities, spots: Spots, usual: Habits, count: int, frames: int) -> Rows:
    """The rows of `count` tracks, or of every piece if there are fewer. What fits in none is left out."""
    rows = found.rows
    numbers, piece = np.unique(rows.track, return_inverse=True)
    first, last = np.full(len(numbers), len(spots.frame)), np.zeros(len(numbers), np.int64)
    np.minimum.at(first, piece, rows.spot)
    np.maximum.at(last, piece, rows.spot)
    lengths = np.bincount(piece)
    areas = np.bincount(piece, spots.area[rows.spot]) / lengths
    typical = np.median(areas[np.argsort(-lengths * areas**0.5)[:count]])
    worth = lengths * np.minimum(2 * areas / typical, 1)
    # A piece that is worth less than any jump to it is of use only if there are too few others.
    order = np.argsort(-worth, kind="stable")[: max(np.count_nonzero(worth > _JUMP_COST), count)]
    order = order[np.argsort(first[order])]
    onward, costs, heads = _cover(spots.take(first[order]), spots.take(last[order]), worth[order], usual, count, frames)
    track, confidence = np.full(len(found.parents), -1), np.ones(len(spots.frame), np.float32)
    for number, at in enumerate(heads):
        while at < len(order):
            track[numbers[order[at]]] = number
            if onward[at] < len(order):
                confidence[first[order[onward[at]]]] = np.exp(-costs[at] / (6 * _JUMP_COST))
            at = onward[at]
    stitched = np.isin(rows.spot, first)
    rows = rows._replace(confidence=np.where(stitched, confidence[rows.spot], rows.confidence))
    # Where pieces overlap they are parts of one mask. Guesses count only in frames that no piece covers.
    own, guessed = (some._replace(track=track[some.track]) for some in (rows, found.guessed))
    keys = [some.track * frames + spots.frame[some.spot] for some in (own, guessed)]
    once = np.unique(keys[1], return_index=True)[1]
    rows = Rows(*map(np.concatenate, zip(own, guessed.take(once[~np.isin(keys[1][once], keys[0])]), strict=True)))
    return rows.take(rows.track >= 0)


def _cover(
    starts: Spots, ends: Spots, worth: np.ndarray, usual: Habits, count: int, frames: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For pieces in order of their start: the next of each, the cost of that jump, and the first of each track.

    It is an assignment of ends to starts. Each track adds an end before the clip and a start after it, and a piece
    that is left out is assigned to itself.
    """
    pieces, count = np.arange(len(worth)), min(count, len(worth))
    outside, each = (len(worth) + np.arange(count)).repeat(len(worth)), np.tile(pieces, count)
    edges = [
        (pieces, pieces, worth),
        (outside, each, _JUMP_COST * np.log1p(starts.frame[each])),
        (each, outside, _JUMP_COST * np.log1p(frames - 1 - ends.frame[each])),
        *(_jumps(starts, ends, pieces[at : at + _BATCH], usual) for at in range(0, len(worth), _BATCH)),
    ]
    a, b, costs = map(np.concatenate, zip(*edges, strict=True))
    rounded = np.rint(costs.astype(float) * _RESOLUTION) + 1
    matrix = scipy.sparse.csr_array((rounded, (a, b)), shape=(len(worth) + count,) * 2)
    onward = scipy.sparse.csgraph.min_weight_full_bipartite_matching(matrix)[1]
    return onward, matrix[pieces, onward[pieces]] / _RESOLUTION, onward[len(worth) :]


def _jumps(starts: Spots, ends: Spots, pieces: np.ndarray, usual: Habits) -> tuple[np.ndarray, ...]:
    """The likeliest jumps from some pieces: the nearest, and the soonest."""
    soon = np.searchsorted(starts.frame, ends.frame[pieces]) - _WINDOW // 10
    later = np.maximum(soon, pieces + 1)[:, None] + np.arange(min(_WINDOW, len(starts.frame)))
    exists, later, end = later < len(starts.frame), later.clip(max=len(starts.frame) - 1), ends.take(pieces[:, None])
    gap = starts.frame[later] - end.frame
    squares = (starts.y[later] - end.y) ** 2 + (starts.x[later] - end.x) ** 2
    # What is lost for long is mostly at rest, so the reach grows only for as long as things keep their course.
    reach = usual.area + usual.step**2 * np.abs(gap).clip(max=usual.straight_frames) ** 2
    costs = _JUMP_COST * (1 + np.log1p(squares / reach)) + (1 - gap).clip(0) * (1 + squares / reach)
    costs[~exists | (ends.frame[later] <= end.frame)] = np.inf
    chosen = np.zeros(costs.shape, bool)
    for ranking in (costs + _JUMP_COST * np.log1p(gap.clip(0)), costs + gap.clip(0)):
        best = np.argpartition(ranking, min(_CHOICES, costs.shape[1] - 1), axis=1)[:, :_CHOICES]
        np.put_along_axis(chosen, best, True, axis=1)
    row, column = np.nonzero(chosen & np.isfinite(costs))
    return pieces[row], later[row, column], costs[row, column]
