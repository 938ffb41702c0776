"""Spreading evidence among pixels that belong together."""

import numpy as np
from numba import float32

from napari_spacetime.core.jit import inlined, kernel
from napari_spacetime.core.lanes import LANES, aligned_zeros, load, store


@inlined
def _carry(values: np.ndarray, edges: np.ndarray, rates: np.ndarray, start: int, step: int, count: int) -> None:
    """Filter the line of `count` pixels from `start`, there and back. `edges` has each pixel's edge to the last."""
    decay, stop = load(rates, 0), load(rates, LANES)
    carried = load(values, start * LANES)
    for n in range(1, 2 * count - 1):
        at = start + step * (n if n < count else 2 * count - 2 - n)
        own = load(values, at * LANES)
        carried = own + (carried - own) * (1 / (decay + stop * edges[at if n < count else at + step]))
        store(values, at * LANES, carried)


@kernel
def _smooth(values: np.ndarray, down: np.ndarray, across: np.ndarray, rates: np.ndarray) -> None:
    """Filter `values` (y, x, 16) in place. `down` and `across` are flat, and `rates` is (2, 16)."""
    height, width = values.shape[:2]
    for turn in range(4):
        edges, lines, apart, step, count = (
            (down, width, 1, width, height) if turn % 2 else (across, height, width, 1, width)
        )
        for line in range(lines):
            _carry(values, edges, rates, line * apart, step, count)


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
    values = aligned_zeros(*edges.shape[1:], LANES)
    rates = np.ones((2, LANES), np.float32)
    values[..., : len(jobs)] = np.stack([job[0] for job in jobs]).transpose(1, 2, 0)
    rates[:, : len(jobs)] = np.transpose([(1 + 1 / reach, firmness) for _, reach, firmness in jobs])
    _smooth(values, edges[0].ravel(), edges[1].ravel(), rates)
    return list(values.transpose(2, 0, 1)[: len(jobs)])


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
