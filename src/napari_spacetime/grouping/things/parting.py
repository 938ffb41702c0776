"""Numbering the things of one frame, by a watershed on their clearance."""

import numpy as np

from napari_spacetime.core.jit import inlined, kernel

_LEVELS = 255
_SADDLE, _SHALLOW = 0.5, 0.06
"""Two basins are one thing if they meet above this share of the lower one's peak, or less than this far below it."""
_LEAST_BASIN = 3
"""Pixels."""


@inlined
def _root(basins: np.ndarray, basin: int) -> int:
    while basins[basin] != basin:
        basins[basin] = basins[basins[basin]]
        basin = basins[basin]
    return basin


@kernel
def _flood(
    pixels: np.ndarray, levels: np.ndarray, order: np.ndarray, ranks: np.ndarray, basins: np.ndarray, sizes: np.ndarray,
    numbers: np.ndarray,
) -> None:  # fmt: skip
    """Set the `numbers` of the flat `pixels`, taken in the `order` of their falling `levels`.

    `ranks` is a frame of -1 with a rim of one pixel, in which each pixel gets its place in that order. A basin is known
    by the place of its peak.
    """
    width, count = ranks.shape[1] - 2, 0
    for k in range(len(pixels)):
        y, x = divmod(np.uint32(pixels[order[k]]), np.uint32(width))
        highest = k
        for i in range(3):
            for j in range(3):
                highest = min(highest, ranks[y + i, x + j]) if ranks[y + i, x + j] >= 0 else highest
        basins[k] = k
        own = basins[k] = _root(basins, highest)
        sizes[own] += 1
        for i in range(3):
            for j in range(3):
                if ranks[y + i, x + j] < 0 or basins[ranks[y + i, x + j]] == own:
                    continue
                other = _root(basins, ranks[y + i, x + j])
                upper, lower = min(own, other), max(own, other)
                peak = levels[order[lower]]
                slight = levels[order[k]] > min(_SADDLE * peak, peak - _SHALLOW * _LEVELS)
                if upper != lower and (slight or min(sizes[upper], sizes[lower]) < _LEAST_BASIN):
                    own = basins[lower] = upper
                    sizes[upper] += sizes[lower]
        ranks[y + 1, x + 1] = k
    for k in range(len(pixels)):
        numbers[order[k]] = count if basins[k] == k else numbers[order[basins[k]]]
        count += basins[k] == k


def part(pixels: np.ndarray, clearance: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The thing, from 0, of each of the flat `pixels` of a frame of `shape`, given its clearance from 0 to 1."""
    levels, ranks = (clearance * _LEVELS).astype(np.uint8), np.full((shape[0] + 2, shape[1] + 2), -1, np.int32)
    basins, sizes, numbers = np.zeros((3, len(pixels)), np.int64)
    _flood(np.ascontiguousarray(pixels), levels, (~levels).argsort(kind="stable"), ranks, basins, sizes, numbers)
    return numbers
