"""The background of places that are seldom free, from the samples in which it comes back.

A still background comes back exactly whenever it is uncovered, however seldom. So may a plain coat. But the background
is one surface: it is bare at one cell in nearly the same samples as at the next. So it is traced from cell to cell,
starting where it is known, and always by the step on which those samples agree best.

A set of samples is held as the bits of one integer.
"""

from functools import reduce

import numpy as np
from numpy import uint64

from napari_spacetime.core.jit import inlined, kernel

FEWEST_SAMPLES, MOST_SAMPLES = 8, 64
"""In fewer, what repeats and what does not says little about the background. A set has no room for more."""
_EXACT = 0.5
"""Two samples show the same at a cell if they differ by less than this share of its tolerance."""
_AGREEING = 3
"""Samples that have to agree."""
_LEVELS = 32
"""The steps in which the overlap of two sets is measured: the samples in both, over those in either."""
_LEAST_OVERLAP = 13
"""In those steps, the overlap under which tracing stops."""
_HEAD_START = 4
"""In those steps, what the background found so far is given over its rivals."""
_REACH = 2
"""Cells from the middle of a patch to its edge."""
_TEXTURE = 2.5
"""A patch has texture if its levels range over so many times the difference that two samples are allowed."""
_RUN = 1000
"""Cells whose samples are compared with each other together, and stay in the cache."""


def showing(cells: np.ndarray, picture: np.ndarray, tolerance: np.ndarray) -> np.ndarray:
    """(rows, columns): the set of samples in which each cell shows the `picture`. `cells` has the samples first."""
    sets = np.zeros(tolerance.shape, np.uint64)
    flat = (len(picture), -1)
    _showing(cells.reshape(len(cells), *flat), picture.reshape(flat), _EXACT * tolerance.ravel(), sets.ravel())
    return sets


def members(sets: np.ndarray, count: int) -> np.ndarray:
    """(count, rows, columns): whether each sample is in each set."""
    return np.array([sets & uint64(1 << k) > 0 for k in range(count)])


def trace_background(cells: np.ndarray, tolerance: np.ndarray, bare: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The set of samples in which each cell is bare; empty where the background cannot be traced to it.

    `bare` are the sets by the background found so far, which is trusted where it is `known`.
    """
    doubtful = np.flatnonzero(~known)
    values, limits = cells.reshape(*cells.shape[:2], -1).take(doubtful, 2), _EXACT * tolerance.take(doubtful)
    rivals, row = np.empty((len(doubtful), len(cells) + 1), np.uint64), np.full(known.shape, -1)
    for start in range(0, len(doubtful), _RUN):
        run = np.s_[start : start + _RUN]
        some, sets = values[..., run].copy(), np.zeros((len(cells), len(limits[run])), np.uint64)
        for sample, own in zip(some, sets, strict=True):
            _showing(some, sample, limits[run], own)
        rivals[run, :-1] = sets.T
    rivals[:, -1] = bare.take(doubtful)
    row.flat[doubtful] = np.arange(len(doubtful))
    row, traced = np.pad(row, _REACH, constant_values=-1), np.pad(np.where(known, bare, uint64(0)), _REACH)
    seeds, queue = _seeds(rivals, row, values, limits), np.empty((4 * len(doubtful), 2), np.int64)
    _trace(rivals, row.ravel(), known.shape[1] + 2 * _REACH, *seeds, queue, traced.ravel())
    return traced[_REACH:-_REACH, _REACH:-_REACH]


def _seeds(
    rivals: np.ndarray, row: np.ndarray, values: np.ndarray, limits: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The flat places and the sets from which tracing may start anew, the best first.

    There a whole patch with texture comes back again and again, which is neither chance, a coat nor someone's pause.
    """
    y, x = _REACH * np.array(np.nonzero(row[::_REACH, ::_REACH] >= 0))
    down, right = np.mgrid[-_REACH : _REACH + 1 : _REACH, -_REACH : _REACH + 1 : _REACH].reshape(2, -1, 1)
    patches = row[y + down, x + right]
    whole = (patches >= 0).all(0)
    places, patches = np.ravel_multi_index((y, x), row.shape)[whole], patches[:, whole]
    sets = reduce(np.bitwise_and, (rivals.take(cells, 0) for cells in patches))[:, :-1]
    texture = np.ptp(values[:, values.shape[1] // 2].take(patches, 1), axis=1).T / limits[patches[0], None]
    visits = np.bitwise_count(sets & ~(sets << uint64(1)))
    merit = np.where((visits >= _AGREEING) & (texture > _TEXTURE), np.bitwise_count(sets).astype(int), 0)
    order = np.argsort(-merit.max(1), kind="stable")[: np.count_nonzero(merit.any(1))]
    return places[order], sets[order, merit.argmax(1)[order]]


@kernel
def _showing(cells: np.ndarray, picture: np.ndarray, limits: np.ndarray, sets: np.ndarray) -> None:
    """`cells` is (samples, c, n) and `picture` (c, n), with 1 or 3 planes. `sets` holds zeros."""
    planes = len(picture)
    red, green, blue = picture[0], picture[planes // 2], picture[planes - 1]
    for k in range(len(cells)):
        first, second, third, bit = cells[k, 0], cells[k, planes // 2], cells[k, planes - 1], uint64(1) << uint64(k)
        for p in range(len(sets)):
            same = (abs(first[p] - red[p]) < limits[p]) & (abs(second[p] - green[p]) < limits[p])
            sets[p] |= bit * uint64(same & (abs(third[p] - blue[p]) < limits[p]))


@inlined
def _size(samples: np.uint64) -> int:
    """The members of a set. The compiler makes one instruction of this loop."""
    count = 0
    while samples:
        samples &= samples - uint64(1)
        count += 1
    return count


@kernel
def _trace(
    rivals: np.ndarray,
    row: np.ndarray,
    width: int,
    seeds: np.ndarray,
    seed_sets: np.ndarray,
    queue: np.ndarray,
    traced: np.ndarray,
) -> None:
    """Fill in the empty sets of `traced`, a flat picture of this `width` with an empty border.

    A cell's `row` in `rivals`, -1 if it is not in doubt, lists the sets that it may take, the present one last. Each
    traced cell makes its neighbours an offer. When no good one is left, the next of the `seeds` is taken. `queue` is
    room for four offers a row; those of one overlap form a list, of their place and the offer before.
    """
    latest = np.full(_LEVELS + _HEAD_START + 1, -1)
    best, chosen = np.zeros(len(rivals), np.int64), np.zeros(len(rivals), np.uint64)
    offers = level = start = seed = 0
    while start < len(traced) or level >= _LEAST_OVERLAP or seed < len(seeds):
        if start < len(traced):  # first those that are traced already
            at, start = start, start + 1
            if not traced[at]:
                continue
        elif level < _LEAST_OVERLAP:
            at, seed = seeds[seed], seed + 1
            if traced[at]:
                continue
            traced[at] = seed_sets[seed - 1]
        elif latest[level] < 0:
            level -= 1
            continue
        else:
            at, latest[level] = queue[latest[level], 0], queue[latest[level], 1]
            if traced[at]:
                continue
            traced[at] = chosen[row[at]]
        for beside in (at - 1, at + 1, at - width, at + width):
            if row[beside] < 0 or traced[beside]:
                continue
            sets, highest = rivals[row[beside]], best[row[beside]]
            for k in range(len(sets)):
                shared = _size(sets[k] & traced[at])
                if shared >= _AGREEING:
                    overlap = _LEVELS * shared // _size(sets[k] | traced[at]) + _HEAD_START * (k == len(sets) - 1)
                    if overlap > highest:
                        highest, chosen[row[beside]] = overlap, sets[k]
            if highest > best[row[beside]]:
                queue[offers, 0], queue[offers, 1] = beside, latest[highest]
                latest[highest], best[row[beside]] = offers, highest
                offers, level = offers + 1, max(level, highest)
