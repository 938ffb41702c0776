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
    pixels: np.ndarray, levels: np.ndarray, ranks: np.ndarray, limits: tuple, basins: np.ndarray, sizes: np.ndarray
) -> None:
    """Set `basins` to the first pixel of each pixel's basin. The flat `pixels` are sorted by falling `levels`.

    `ranks` is a (y, x) frame of -1, in which each pixel gets its place in that order.
    """
    (height, width), (saddle, shallow, least) = ranks.shape, limits
    for k in range(len(pixels)):
        y, x = divmod(pixels[k], width)
        highest = k
        for i in range(max(y - 1, 0), min(y + 2, height)):
            for j in range(max(x - 1, 0), min(x + 2, width)):
                highest = min(highest, ranks[i, j]) if ranks[i, j] >= 0 else highest
        basins[k] = k
        own = basins[k] = _root(basins, highest)
        sizes[own] += 1
        for i in range(max(y - 1, 0), min(y + 2, height)):
            for j in range(max(x - 1, 0), min(x + 2, width)):
                other = _root(basins, ranks[i, j]) if ranks[i, j] >= 0 else own
                upper, lower = min(own, other), max(own, other)
                slight = levels[k] > min(saddle * levels[lower], levels[lower] - shallow)
                if upper != lower and (slight or min(sizes[upper], sizes[lower]) < least):
                    own = basins[lower] = upper
                    sizes[upper] += sizes[lower]
        ranks[y, x] = k
    for k in range(len(pixels)):
        basins[k] = _root(basins, k)


def part(pixels: np.ndarray, clearance: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The thing, from 0, of each of the flat `pixels` of a frame of `shape`, given its clearance from 0 to 1."""
    levels = (clearance * _LEVELS).astype(np.uint8)
    order = np.argsort(~levels, kind="stable")
    basins, sizes, numbers = np.zeros((3, len(pixels)), np.int64)
    ranks, limits = np.full(shape, -1, np.int32), (_SADDLE, _SHALLOW * _LEVELS, float(_LEAST_BASIN))
    _flood(pixels[order], levels[order].astype(np.int64), ranks, limits, basins, sizes)
    numbers[order] = (np.cumsum(basins == np.arange(len(basins))) - 1)[basins]
    return numbers
