"""Temporally coherent clusters (section 2.2), and their connected pieces.

A transition is a window of instants, since a passing body hides different pixels at different times. Windows agree when
they hold a common instant.
"""

from dataclasses import dataclass

import numpy as np

from napari_spacetime.core.jit import kernel
from napari_spacetime.discovery.signatures.intervals import pixel_offsets

_NARROWS = 0.2
"""A piece of this share of another's size narrows the windows of the one that takes it in."""


def instants(windows: np.ndarray) -> np.ndarray:
    """For each (earliest, latest) window, the instant in it on which most windows agree. No position is used."""
    flat = windows.reshape(-1, 2)
    weights = 1 / (flat[:, 1] - flat[:, 0] + 1.0)
    size = flat.max(initial=0) + 2
    votes = np.cumsum(np.bincount(flat[:, 0], weights, size) - np.bincount(flat[:, 1] + 1, weights, size))
    out = np.empty(len(flat), np.int64)
    _peaks(np.ascontiguousarray(flat, np.int32), votes.round(6), out)
    return out.reshape(windows.shape[:-1])


def split_by_instants(pixel: np.ndarray, instant: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """(y, x) clusters of pixels with the same transitions, largest first; 0 is those with none.

    All pixels start as one cluster. Each instant splits every cluster into those that change then and the rest.
    """
    cluster, count = np.zeros(shape[0] * shape[1], np.int64), 1
    order = np.argsort(instant, kind="stable")
    for changing in np.split(pixel[order], np.flatnonzero(np.diff(instant[order])) + 1):
        parents, child = np.unique(cluster[changing], return_inverse=True)
        cluster[changing] = count + child
        count += len(parents)
    sizes = np.bincount(cluster)
    sizes[0] = cluster.size + 1
    return np.argsort(np.argsort(-sizes, kind="stable")).astype(np.int32)[cluster].reshape(shape)


@dataclass(frozen=True)
class Pieces:
    """Connected sets of items (transitions or stable intervals) whose windows agree."""

    of: np.ndarray
    """The piece of each item."""
    size: np.ndarray
    windows: np.ndarray
    """(pieces, m, 2): the typical windows of each piece's items."""
    borders: np.ndarray
    """(pairs, 2): items of different pieces that are side by side at some time."""

    def mean(self, values: np.ndarray) -> np.ndarray:
        """The mean of a value per item, for each piece."""
        return np.bincount(self.of, values, len(self.size)) / self.size

    def neighbours(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Piece i has the `others[ends[i] : ends[i + 1]]` beside it; `means` are of a value per pair in `borders`."""
        count = len(self.size)
        one, other = self.of[self.borders].astype(np.int64).T
        pairs, which = np.unique(np.r_[one * count + other, other * count + one], return_inverse=True)
        means = np.bincount(which, np.r_[values, values]) / np.bincount(which)
        return np.searchsorted(pairs, count * np.arange(count + 1)), pairs % max(count, 1), means


def agree(a: list[int], b: list[int], slack: int = 0) -> bool:
    """Whether two windows hold a common instant, or miss it by no more than `slack`."""
    return a[0] <= b[1] + slack and b[0] <= a[1] + slack


def find_pieces(pixel: np.ndarray, windows: np.ndarray, shape: tuple[int, int]) -> Pieces:
    """Cluster items, sorted by pixel and time, by their (items, m, 2) windows; then take the connected parts."""
    times = instants(windows)
    keys = times[:, 0] * (times.max(initial=0) + 1) + times[:, -1]
    spans = np.ascontiguousarray(np.c_[windows[:, 0, 0], windows[:, -1, 1]], np.int32)
    roots, offsets = np.arange(len(pixel), dtype=np.int32), pixel_offsets(pixel, shape)
    borders = np.empty((_link(offsets, shape[1], spans, keys, roots, np.empty((0, 2), np.int32)), 2), np.int32)
    _link(offsets, shape[1], spans, keys, roots, borders)
    pieces = _summarise(roots, windows, borders)
    ends, others, _ = pieces.neighbours(np.zeros(len(pieces.borders)))
    order, owner = np.argsort(-pieces.size, kind="stable"), np.full(len(pieces.size), -1)
    _reunite(order, pieces.size, pieces.windows.copy(), ends, others, np.empty_like(owner), owner)
    return _summarise(owner[pieces.of], windows, pieces.borders)


def _summarise(names: np.ndarray, windows: np.ndarray, borders: np.ndarray) -> Pieces:
    size = np.bincount(names)
    of = (np.cumsum(size > 0, dtype=np.int32) - 1)[names]
    typical = np.empty((np.count_nonzero(size), *windows.shape[1:]), np.int32)
    for m in range(windows.shape[1]):
        weights = 1 / (windows[:, m, 1] - windows[:, m, 0] + 1.0)  # a narrow window knows more
        total = np.bincount(of, weights)
        for end in range(2):
            typical[:, m, end] = np.rint(np.bincount(of, weights * windows[:, m, end]) / total)
    return Pieces(of, size[size > 0], typical, borders[of[borders[:, 0]] != of[borders[:, 1]]])


@kernel
def _reunite(
    order: np.ndarray,
    size: np.ndarray,
    windows: np.ndarray,
    ends: np.ndarray,
    others: np.ndarray,
    frontier: np.ndarray,
    owner: np.ndarray,
) -> None:
    """Wide windows may have sided with a larger event elsewhere. Each piece takes in the smaller ones that agree.

    `order` lists the pieces, largest first; `ends` and `others` are from `Pieces.neighbours`. `frontier` is room for
    all pieces, and `owner` holds -1. `windows` are changed.
    """
    for root in order:
        if owner[root] >= 0:
            continue
        owner[root], frontier[0], waiting, own = root, root, 1, windows[root]
        while waiting:
            waiting -= 1
            piece = frontier[waiting]
            for other in others[ends[piece] : ends[piece + 1]]:
                fits = owner[other] < 0
                for m in range(len(own)):
                    fits = fits and own[m, 0] <= windows[other, m, 1] and windows[other, m, 0] <= own[m, 1]
                if fits:
                    owner[other], frontier[waiting] = root, other
                    waiting += 1
                    for m in range(len(own) if size[other] > _NARROWS * size[root] else 0):
                        own[m, 0] = max(own[m, 0], windows[other, m, 0])
                        own[m, 1] = min(own[m, 1], windows[other, m, 1])


@kernel
def _peaks(windows: np.ndarray, votes: np.ndarray, out: np.ndarray) -> None:
    """For each (earliest, latest) window, the instant in it with most `votes`, which must reach to the latest."""
    for n in range(len(windows)):
        best = windows[n, 0]
        for i in range(windows[n, 0] + 1, windows[n, 1] + 1):
            if votes[i] > votes[best]:
                best = i
        out[n] = best


@kernel
def _link(
    offsets: np.ndarray, width: int, spans: np.ndarray, keys: np.ndarray, roots: np.ndarray, borders: np.ndarray
) -> int:
    """Unite neighbouring items of one key in `roots`. Count the other neighbours, and list what fits in `borders`.

    `offsets` are from `pixel_offsets`, and `spans` hold each item's first and last instant. `roots` starts as a range.
    """
    count, pixels = 0, len(offsets) - 1
    for p in range(pixels):
        for q in (p + 1 if (p + 1) % width else pixels, p + width):
            if q >= pixels:
                continue
            start = offsets[q]
            for i in range(offsets[p], offsets[p + 1]):
                while start < offsets[q + 1] and spans[start, 1] < spans[i, 0]:
                    start += 1
                for j in range(start, offsets[q + 1]):
                    if spans[j, 0] > spans[i, 1]:
                        break
                    if keys[i] != keys[j]:
                        if count < len(borders):
                            borders[count, 0], borders[count, 1] = i, j
                        count += 1
                        continue
                    a, b = roots[i], roots[j]
                    while roots[a] != a:
                        a = roots[a]
                    while roots[b] != b:
                        b = roots[b]
                    roots[a] = roots[b] = roots[i] = roots[j] = min(a, b)
    for i in range(len(roots)):
        roots[i] = roots[roots[i]]
    return count
