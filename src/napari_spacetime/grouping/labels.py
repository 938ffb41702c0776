"""Volumes of labels that are computed from stored pieces when they are read."""

import math
from dataclasses import dataclass, replace

import numpy as np

from napari_spacetime.core.blocks import frame_ranges, map_blocks
from napari_spacetime.core.box import Box
from napari_spacetime.core.lazy import LazyVolume, Volume, fetch, window
from napari_spacetime.core.progress import Progress

_TALLY_VOXELS = 2**20


def _rounded_corners(pieces: np.ndarray, binning: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows, columns and pieces of the pixels that do not get the piece of their bin in the (y, x) `pieces`.

    A pixel goes to the piece with the most weight in a linear interpolation between the four nearest bins. That is its
    own bin's, except where the three others agree against it.
    """
    flat, width = pieces.ravel(), pieces.shape[1]
    junctions = np.flatnonzero((flat[: -width - 1] != flat[width + 1 :]) ^ (flat[1:-width] != flat[width:-1]))
    junctions = junctions[junctions % width < width - 1]
    around = flat[junctions[:, None] + np.array([0, 1, width, width + 1])]
    junction, corner = np.nonzero((around != around[:, ::-1]) & (around[:, [1, 0, 3, 2]] == around[:, ::-1]))
    nearness = 0.5 + (np.arange(binning // 2) + 0.5) / binning
    offsets = np.nonzero(np.outer(nearness, nearness) < 0.5)
    y, x = (
        ((first + 1) * binning)[:, None] + np.where(later[:, None], offset, -1 - offset)
        for first, later, offset in zip(
            np.divmod(junctions[junction], width), np.divmod(corner, 2), offsets, strict=True
        )
    )
    return y.ravel(), x.ravel(), around[junction, 3 - corner].repeat(len(offsets[0]))


def _edges(bins: int, binning: int, pixels: int) -> np.ndarray:
    """Where each of the `bins` along one axis begins, and the last ends. It also has the pixels that were left over."""
    return np.r_[np.arange(bins) * binning, pixels]


def _runs(frame: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The piece, the row, and the first and the last column plus one, of each run of one piece in a row."""
    flat, width = frame.ravel(), frame.shape[1]
    changes = np.empty(len(flat) + 1, bool)
    np.not_equal(flat[1:], flat[:-1], out=changes[1:-1])
    changes[::width] = True
    starts = np.flatnonzero(changes)
    rows, columns = np.divmod(starts[:-1], width)
    return flat[starts[:-1]], rows, columns, columns + np.diff(starts)


@dataclass(frozen=True, eq=False)
class _Reader:
    """Reads `lookup[pieces]` on frames of `size`. The pieces are given for bins of pixels, which fill the `box`."""

    pieces: Volume
    lookup: np.ndarray
    binning: int
    size: tuple[int, ...]
    box: Box
    outside: int
    """The piece of the rest of the frame."""

    def __call__(self, start: int, stop: int) -> np.ndarray:
        frames = fetch(self.pieces, slice(start, stop))
        out = np.empty((len(frames), *self.size), self.lookup.dtype)
        if self.box.shape != self.size:
            out[:] = self.lookup[self.outside]
        edges = _edges(frames.shape[2], self.binning, self.box.shape[1])
        for frame, to in zip(frames, out[:, *self.box.slices], strict=True):  # `take` widens its indices
            if self.binning == 1:
                self.lookup.take(frame, out=to, mode="clip")
                continue
            pieces, _, lefts, rights = _runs(frame)
            wide = self.lookup.take(pieces).repeat(edges[rights] - edges[lefts]).reshape(len(frame), -1)
            wide.take(np.arange(len(to)) // self.binning, 0, to, "clip")
            if self.binning > 2:  # in narrower bins no pixel is outvoted
                y, x, winners = _rounded_corners(frame, self.binning)
                to[y, x] = self.lookup.take(winners)
        return out


def relabelled(
    pieces: Volume, lookup: np.ndarray, binning: int = 1, size: tuple[int, ...] = (), box: Box | None = None,
    outside: int = 0,
) -> Volume:  # fmt: skip
    """`lookup[pieces]`, computed when it is indexed.

    Pieces of bins are enlarged to frames of `size`, or to a `box` in them, with the piece `outside` around it.
    """
    earlier = pieces.read if isinstance(pieces, LazyVolume) and not size else None
    if isinstance(earlier, _Reader):
        read = replace(earlier, lookup=lookup.take(earlier.lookup, mode="clip"))
    else:
        size = tuple(size or pieces.shape[1:])
        read = _Reader(pieces, lookup, binning, size, box or Box(0, 0, *size), outside)
    return LazyVolume(read, (pieces.shape[0], *read.size), lookup.dtype)


def _tally(source: Volume, start: int, binning: int, size: tuple[int, ...]) -> np.ndarray:
    frames = fetch(source)
    tops, lefts = (_edges(bins, binning, pixels) for bins, pixels in zip(frames.shape[1:], size, strict=True))
    pieces, rows, first, last = _runs(frames.reshape(-1, frames.shape[2]))
    t, row = np.divmod(rows, frames.shape[1])
    areas = np.diff(tops)[row] * (lefts[last] - lefts[first])
    parts = [(pieces, t, areas, (tops[row] + tops[row + 1] - 1) / 2, (lefts[first] + lefts[last] - 1) / 2)]
    for n, frame in enumerate(frames if binning > 2 else ()):
        y, x, winners = _rounded_corners(frame, binning)
        for changed, gain in ((winners, 1), (frame[y // binning, x // binning], -1)):
            parts.append((changed, np.full(len(y), n), np.full(len(y), gain), y, x))
    pieces, t, areas, y, x = map(np.concatenate, zip(*parts, strict=True))
    present, where = np.unique(t << 32 | pieces, return_inverse=True)
    sums = (np.bincount(where, values) for values in (areas, areas * y, areas * x))
    return np.stack([present & (2**32 - 1), start + (present >> 32), *sums], 1)


def tally(pieces: Volume, binning: int, size: tuple[int, ...], progress: Progress) -> np.ndarray:
    """Rows of (piece, frame, pixels, sum of y, sum of x), once `relabelled` has enlarged the `pieces` to `size`."""
    length = min(max(_TALLY_VOXELS // math.prod(pieces.shape[1:]), 1), 32)
    blocks = [(window(pieces, a, b), a, binning, size) for a, b in frame_ranges(pieces.shape[0], length)]
    return np.concatenate(list(map_blocks(_tally, blocks, progress, "Measuring regions", local=True)))
