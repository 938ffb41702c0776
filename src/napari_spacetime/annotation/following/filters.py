"""Spreading evidence among pixels that belong together."""

import numpy as np
from numba import float32, uint64

from napari_spacetime.core.jit import inlined, kernel
from napari_spacetime.core.lanes import LANES, aligned_zeros, load, store

_ROWS, _BLOCK = 4, 256
"""Rows that are filtered side by side, and pixels that are transposed at once."""


@inlined
def _carry(values: np.ndarray, edges: np.ndarray, rates: np.ndarray, at: int, last: int) -> None:
    """Draw pixel `at` towards its neighbour `last`. `edges` has, for the later of the two, the edge between them."""
    own, share = load(values, at * LANES), 1 / (load(rates, 0) + load(rates, LANES) * edges[uint64(max(at, last))])
    store(values, at * LANES, own + (load(values, last * LANES) - own) * share)


@kernel
def _smooth(planes: np.ndarray, edges: np.ndarray, rates: np.ndarray, width: int, values: np.ndarray) -> None:
    """Filter up to 16 flat `planes` in place. `edges` is (2, pixels), `rates` (2, 16), and `values` (pixels, 16) 0s."""
    count, pixels = planes.shape
    down, across = edges[0], edges[1]
    for at in range(pixels):
        for k in range(count):
            values[at, k] = planes[k, at]
    for _ in range(2):
        for first in range(0, pixels, _ROWS * width):  # a few rows at once, since each pixel waits for the last
            stop = min(first + _ROWS * width, pixels)
            for n in range(1, 2 * width - 1):
                x, way = (n, 1) if n < width else (2 * width - 2 - n, -1)
                for at in range(first + x, stop, width):
                    _carry(values, across, rates, at, at - way)
        for at in range(width, pixels):
            _carry(values, down, rates, at, at - width)
        for at in range(pixels - width - 1, -1, -1):
            _carry(values, down, rates, at, at + width)
    for first in range(0, pixels, _BLOCK):
        block = values[first : first + _BLOCK]
        for k in range(count):
            line = planes[k, first:]
            for at in range(len(block)):
                line[at] = block[at, k]


def edges_of(picture: np.ndarray) -> np.ndarray:
    """(2, y, x): the squared difference of each pixel from the one above and the one to its left, over the usual."""
    edges = np.zeros((2, *picture.shape[1:]), np.float32)
    edges[0, 1:] = squared(picture[:, 1:] - picture[:, :-1])
    edges[1, :, 1:] = squared(picture[:, :, 1:] - picture[:, :, :-1])
    edges *= 1 / (edges.mean() + np.float32(1e-12))
    return edges


def squared(planes: np.ndarray) -> np.ndarray:
    """The squared length of each pixel of (channel, y, x)."""
    return np.einsum("cyx,cyx->yx", planes, planes)


def smoothed(jobs: list[tuple[np.ndarray, float, float]], edges: np.ndarray) -> list[np.ndarray]:
    """Blur up to 16 planes at once, by a recursive filter that stops at `edges` (Gastal and Oliveira 2011).

    Each job is a (y, x) plane, how many pixels the blur reaches, and how firmly edges stop it: 0 for not at all.
    """
    planes, rates = np.array([job[0] for job in jobs], np.float32), np.ones((2, LANES), np.float32)
    rates[:, : len(jobs)] = np.transpose([(1 + 1 / reach, firmness) for _, reach, firmness in jobs])
    _smooth(
        planes.reshape(len(jobs), -1), edges.reshape(2, -1), rates, edges.shape[2], aligned_zeros(edges[0].size, LANES)
    )
    return list(planes)


@kernel
def _vote(picture: np.ndarray, other: np.ndarray, step: int, sharpness: float, out: np.ndarray) -> None:
    """Add votes and weights to `out` (2, y, x). `picture` is (3, y, x), and `other` (4, y, x) ends with the votes."""
    height, width = picture.shape[1:]
    gain = float32(sharpness)
    for y in range(height):
        for near in range(max(y - 2 * step, y % step), min(y + 2 * step + 1, height), step):
            for dx in range(-2 * step, 2 * step + 1, step):
                x, to = max(-dx, 0), max(dx, 0)
                a, b, c, votes, weights = (
                    picture[0, y, x:],
                    picture[1, y, x:],
                    picture[2, y, x:],
                    out[0, y, x:],
                    out[1, y, x:],
                )
                p, q, r, vote = other[0, near, to:], other[1, near, to:], other[2, near, to:], other[3, near, to:]
                for j in range(width - abs(dx)):
                    apart = float32(1) + gain * ((a[j] - p[j]) ** 2 + (b[j] - q[j]) ** 2 + (c[j] - r[j]) ** 2)
                    weight = float32(1) / (apart * apart)
                    votes[j] += weight * vote[j]
                    weights[j] += weight


def voted(picture: np.ndarray, other: np.ndarray, mask: np.ndarray, step: int, tolerance: float) -> np.ndarray:
    """For each pixel of `picture`, the mean of `mask` over the nearby pixels of `other` that have its colour.

    Nearby are 5 × 5 pixels, `step` apart. `tolerance` is the squared difference at which a pixel counts a quarter.
    """
    first, second = np.zeros((3, *mask.shape), np.float32), np.zeros((4, *mask.shape), np.float32)
    first[: len(picture)], second[: len(other)], second[3] = picture, other, mask
    out = np.zeros((2, *mask.shape), np.float32)
    _vote(first, second, step, 1 / tolerance, out)
    return out[0] / (out[1] + np.float32(1e-20))
