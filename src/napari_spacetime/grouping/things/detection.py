"""The separate things of each frame, from the classes of its pixels."""

from dataclasses import dataclass

import numpy as np
from numba import float32, uint64

from napari_spacetime.core.jit import inlined, kernel
from napari_spacetime.core.lanes import LANES, load, store
from napari_spacetime.grouping.things.classes import ALIVE, SINGLE, STEPS, THING
from napari_spacetime.signals.motion.patches import STRIDE

_LEAST_CORE = 4
"""Pixels."""
_LEAST_CERTAINTY = 0.5
"""Less certain detections are mostly noise, and tracking them takes time."""
_WIDEST_CONTACT = 8


@dataclass(frozen=True, eq=False)
class Detections:
    """The things of one frame. The first three have an entry for each of their pixels."""

    pixels: np.ndarray
    """Flat positions in the frame."""
    numbers: np.ndarray
    """The thing of each, from zero."""
    sources: np.ndarray
    """Where the flow says that each was in the last frame."""
    certainty: np.ndarray
    """For each thing, the mean over its pixels of the logarithm of the odds that it is one."""
    measures: np.ndarray
    """(things, columns): the means of the values of the cells under each."""


@inlined
def _root(links: np.ndarray, k: int) -> int:
    while links[uint64(k)] != k:
        k = links[uint64(k)]
    return k


@kernel
def _join(pixels: np.ndarray, classes: np.ndarray, width: int, places: np.ndarray, links: np.ndarray) -> None:
    """Set `links` to the first pixel of the connected core that each of the rising flat `pixels` is in, or to -1.

    `classes` is given for each of them, and `places` is a flat frame with the index of each, and -1 elsewhere.
    """
    for k in range(len(pixels)):
        links[k], p = k if classes[k] == THING else -1, pixels[k]
        for step in (1, width):
            other = places[p - step] if p >= step and links[k] >= 0 and (step > 1 or p % width) else -1
            if other >= 0 and links[other] >= 0 and links[other] != links[k]:
                first, second = _root(links, links[k]), _root(links, other)
                links[k] = links[max(first, second)] = min(first, second)
    for k in range(len(pixels)):
        links[k] = links[max(links[k], 0)] if links[k] >= 0 else -1


@kernel
def _add_pixels(
    pixels: np.ndarray, numbers: np.ndarray, shape: tuple, odds: np.ndarray, flow: np.ndarray, values: np.ndarray,
    sources: np.ndarray, sums: np.ndarray,
) -> None:  # fmt: skip
    """Fill in the `sources` of the rising flat `pixels`, and add each to the row of `sums` that its number names.

    A row has the LANES `values` of the cells, then the log odds of being a thing.
    """
    (height, width), y = shape, 0
    for k in range(len(pixels)):
        while pixels[k] >= (y + 1) * width:
            y += 1
        x, to = pixels[k] - y * width, numbers[k] * 2 * LANES
        i, j = y // STRIDE, x // STRIDE
        top, left = y + int(np.rint(flow[uint64(i), uint64(j), 0])), x + int(np.rint(flow[uint64(i), uint64(j), 1]))
        sources[k] = min(max(top, 0), height - 1) * width + min(max(left, 0), width - 1)
        store(sums, to, load(sums, to) + load(values, (i * values.shape[1] + j) * LANES))
        sums[uint64(numbers[k]), LANES] += float32(min(odds[y, uint64(x), ALIVE], odds[y, uint64(x), SINGLE]))


def _numbered(classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The flat pixels of things, and their numbers from zero. Each is a core, grown into the contacts around it."""
    pixels, width = np.flatnonzero(classes >= THING), classes.shape[1]
    places, cores = np.full(classes.size, -1, np.int32), np.empty(len(pixels) + 1, np.int32)
    places[pixels], cores[-1] = np.arange(len(pixels)), -1
    _join(pixels, classes.take(pixels), width, places, cores)
    large = np.bincount(cores + 1) >= _LEAST_CORE
    large[0] = False
    cores = np.where(large, np.cumsum(large, dtype=np.int32) - 1, -1).take(cores + 1)
    rim = np.flatnonzero(cores[:-1] < 0)
    at = pixels[rim]
    column = at % width
    around = [at - width * (at >= width), at + width * (at < places.size - width), at - (column > 0)]
    neighbours = places.take([*around, at + (column < width - 1)])
    for _ in range(_WIDEST_CONTACT):
        cores[rim] = nearest = cores.take(neighbours).max(0)
        if (left := nearest < 0).all():
            break
        rim, neighbours = rim[left], neighbours[:, left]
    own = cores[:-1] >= 0
    return pixels[own].astype(np.int32), cores[:-1][own]


def detect(classes: np.ndarray, odds: np.ndarray, flow: np.ndarray, values: np.ndarray) -> Detections:
    """The things in one frame's (y, x) `classes`, which were decided from its log `odds`.

    `flow` leads to the last frame. It and `values` are float32, and given by cell.
    """
    pixels, numbers = _numbered(classes)
    areas, sources = np.bincount(numbers), np.empty_like(pixels)
    sums = np.zeros((len(areas), 2 * LANES), np.float32)
    _add_pixels(pixels, numbers, classes.shape, odds, flow, values, sources, sums)
    certainty = sums[:, LANES] / areas / STEPS
    if not (likely := certainty > _LEAST_CERTAINTY).all():
        own = likely.take(numbers)
        pixels, sources, numbers = pixels[own], sources[own], (np.cumsum(likely, dtype=np.int32) - 1).take(numbers[own])
    return Detections(pixels, numbers, sources, certainty[likely], (sums[:, :LANES] / areas[:, None])[likely])
