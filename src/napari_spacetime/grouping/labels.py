"""Volumes of labels that are computed from stored pieces when they are read."""

from dataclasses import dataclass, replace

import numpy as np

from napari_spacetime.core.blocks import frame_ranges, map_blocks
from napari_spacetime.core.lazy import LazyVolume, Volume, fetch, window
from napari_spacetime.core.progress import Progress


def _rounded_corners(pieces: np.ndarray, binning: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows, columns and pieces of the pixels that do not get the piece of their bin in the (y, x) `pieces`.

    A pixel goes to the piece with the most weight in a linear interpolation between the four nearest bins. That is its
    own bin's, except where the three others agree against it.
    """
    a, b, c, d = pieces[:-1, :-1], pieces[:-1, 1:], pieces[1:, :-1], pieces[1:, 1:]
    rows, columns = np.divmod(np.flatnonzero((a != d) ^ (b != c)), a.shape[1])
    nearness = 0.5 + (np.arange(binning // 2) + 0.5) / binning
    down, across = np.nonzero(np.outer(nearness, nearness) < 0.5)
    found = []
    for i, j in np.ndindex(2, 2):
        own, other = pieces[rows + i, columns + j], pieces[rows + 1 - i, columns + 1 - j]
        outvoted = (own != other) & (pieces[rows + i, columns + 1 - j] == other)
        y = (rows[outvoted, None] + 1) * binning + (down if i else -1 - down)
        x = (columns[outvoted, None] + 1) * binning + (across if j else -1 - across)
        found.append([y.ravel(), x.ravel(), other[outvoted].repeat(len(down))])
    y, x, winners = (np.concatenate(part) for part in zip(*found, strict=True))
    return y, x, winners


def _widths(bins: int, binning: int, pixels: int) -> np.ndarray:
    """The pixels in each of the `bins` along one axis. The last also has those that were left over."""
    return np.diff(np.arange(bins) * binning, append=pixels)


@dataclass(frozen=True, eq=False)
class _Reader:
    """Reads `lookup[pieces]`, on frames of `size` if the pieces are given for bins of pixels."""

    pieces: Volume
    lookup: np.ndarray
    binning: int
    size: tuple[int, ...]

    def __call__(self, start: int, stop: int) -> np.ndarray:
        frames = fetch(self.pieces, slice(start, stop))
        out = np.empty((len(frames), *self.size), self.lookup.dtype)
        for frame, to in zip(frames, out, strict=True):  # `take` widens its indices, so a frame at a time
            if self.binning == 1:
                self.lookup.take(frame, out=to, mode="clip")
                continue
            wide = self.lookup.take(frame).repeat(_widths(frame.shape[1], self.binning, self.size[1]), 1)
            wide.take(np.arange(len(to)) // self.binning, 0, to, "clip")
            y, x, winners = _rounded_corners(frame, self.binning)
            to[y, x] = self.lookup.take(winners)
        return out


def relabelled(pieces: Volume, lookup: np.ndarray, binning: int = 1, size: tuple[int, ...] = ()) -> Volume:
    """`lookup[pieces]`, computed when it is indexed. Pieces of bins of pixels are enlarged to frames of `size`."""
    earlier = pieces.read if isinstance(pieces, LazyVolume) and binning == 1 else None
    if isinstance(earlier, _Reader):
        read = replace(earlier, lookup=lookup.take(earlier.lookup, mode="clip"))
    else:
        read = _Reader(pieces, lookup, binning, size or tuple(pieces.shape[1:]))
    return LazyVolume(read, (pieces.shape[0], *read.size), lookup.dtype)


def _count(source: Volume, start: int, binning: int, size: tuple[int, ...]) -> np.ndarray:
    rows = []
    areas = np.outer(*(_widths(bins, binning, n) for bins, n in zip(source.shape[1:], size, strict=True))).ravel()
    for t, frame in enumerate(fetch(source), start):
        pixels, (y, x, winners) = np.bincount(frame.ravel(), areas), _rounded_corners(frame, binning)
        pixels += np.bincount(winners, minlength=len(pixels))
        pixels -= np.bincount(frame[y // binning, x // binning], minlength=len(pixels))
        rows.append(np.stack(np.broadcast_arrays(np.flatnonzero(pixels), t, pixels[pixels > 0]), 1))
    return np.concatenate(rows).astype(np.int32)


def enlarged_presence(pieces: Volume, binning: int, size: tuple[int, ...], progress: Progress) -> np.ndarray:
    """Rows of (piece, frame, pixels), once `relabelled` has enlarged the `pieces` of bins to frames of `size`."""
    blocks = [(window(pieces, a, b), a, binning, size) for a, b in frame_ranges(pieces.shape[0], 8)]
    return np.concatenate(list(map_blocks(_count, blocks, progress, "Measuring regions")))
