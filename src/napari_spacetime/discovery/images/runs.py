"""Masks as runs of pixels along rows, so that a whole clip's foreground takes little memory."""

from dataclasses import dataclass

import numpy as np

from napari_spacetime.core.jit import kernel


@dataclass(frozen=True)
class Blobs:
    """The connected parts of the masks of some consecutive frames. They are numbered from 0, frame by frame."""

    runs: np.ndarray
    """(runs, 4) int32: row, first column, column after the last, and blob."""
    run_offsets: np.ndarray
    """Frame i has the runs from `run_offsets[i]` to `run_offsets[i + 1]`."""
    boxes: np.ndarray
    """(blobs, 5) int32: top, left, bottom, right and area."""
    blob_offsets: np.ndarray
    """Frame i has the blobs from `blob_offsets[i]` to `blob_offsets[i + 1]`."""

    @property
    def areas(self) -> np.ndarray:
        """The pixels in each blob."""
        return self.boxes[:, 4]

    def enclosed(self, shape: tuple[int, ...]) -> np.ndarray:
        """Whether each blob keeps clear of the edge of a frame of this (y, x) `shape`."""
        top, left, bottom, right = self.boxes.T[:4]
        return (top > 0) & (left > 0) & (bottom < shape[0]) & (right < shape[1])

    def count(self, marked: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """How many pixels of each `chosen` blob are set in `marked`, which has the shape of the masks."""
        counts = np.zeros(len(self.boxes), np.int64)
        _count_marked(self.runs, self.run_offsets, marked, chosen, counts)
        return counts

    def flip(self, chosen: np.ndarray, masks: np.ndarray) -> None:
        """Invert `masks` in the pixels of the `chosen` blobs."""
        _flip(self.runs, self.run_offsets, chosen, masks)


def find_blobs(masks: np.ndarray, diagonal: bool = True) -> Blobs:
    """Find the connected parts of each (y, x) mask in a stack. Pixels that meet at a corner join if `diagonal`."""
    flat = np.ascontiguousarray(masks, bool).reshape(-1)
    changes = np.empty(len(flat) + 1, bool)
    np.not_equal(flat[1:], flat[:-1], out=changes[1:-1])
    changes[0], changes[-1] = flat[:1].any(), flat[-1:].any()
    edges = np.flatnonzero(changes)
    room = len(edges) // 2 + np.count_nonzero(masks[:, :, 0])  # a stretch that goes on in the next row is cut there
    runs, boxes = np.empty((room, 4), np.int32), np.empty((room, 5), np.int32)
    run_offsets, blob_offsets = np.zeros((2, len(masks) + 1), np.int64)
    _find_blobs(edges, masks.shape[1], masks.shape[2], int(diagonal), runs, run_offsets, boxes, blob_offsets)
    return Blobs(runs[: run_offsets[-1]], run_offsets, boxes[: blob_offsets[-1]].copy(), blob_offsets)


@kernel
def _find_blobs(
    edges: np.ndarray,
    height: int,
    width: int,
    reach: int,
    runs: np.ndarray,
    run_offsets: np.ndarray,
    boxes: np.ndarray,
    blob_offsets: np.ndarray,
) -> None:
    """Fill the fields of `Blobs` by union-find on runs, which join across a corner if `reach` is 1.

    `edges` are the start and stop of each stretch of set pixels in the flattened masks, and are overwritten. `runs` and
    `boxes` must have a row for every run.
    """
    count = blobs = k = 0
    for t in range(len(run_offsets) - 1):
        above = count
        for y in range(height):
            row_start, first = count, (t * height + y) * width
            while k < len(edges) and edges[k] < first + width:
                start, x = edges[k] - first, min(edges[k + 1] - first, width)
                if edges[k + 1] > first + width:
                    edges[k] = first + width
                else:
                    k += 2
                runs[count, 0], runs[count, 1], runs[count, 2], runs[count, 3] = y, start, x, count
                while above < row_start and runs[above, 2] + reach <= start:
                    above += 1
                for other in range(above, row_start):
                    if runs[other, 1] >= x + reach:
                        break
                    a, b = runs[other, 3], runs[count, 3]
                    while runs[a, 3] != a:
                        a = runs[a, 3]
                    runs[a, 3] = runs[b, 3] = runs[other, 3] = runs[count, 3] = min(a, b)
                count += 1
            above = row_start
        # A run's parent comes before it, so the parent already holds its blob's number.
        for i in range(run_offsets[t], count):
            y, start, stop, parent = runs[i, 0], runs[i, 1], runs[i, 2], runs[i, 3]
            if parent == i:
                blob, blobs = blobs, blobs + 1
                boxes[blob, 0], boxes[blob, 1], boxes[blob, 3], boxes[blob, 4] = y, start, stop, 0
            else:
                blob = runs[parent, 3]
            runs[i, 3] = blob
            boxes[blob, 1], boxes[blob, 3] = min(boxes[blob, 1], start), max(boxes[blob, 3], stop)
            boxes[blob, 2] = y + 1
            boxes[blob, 4] += stop - start
        run_offsets[t + 1], blob_offsets[t + 1] = count, blobs


@kernel
def _count_marked(
    runs: np.ndarray, run_offsets: np.ndarray, marked: np.ndarray, chosen: np.ndarray, counts: np.ndarray
) -> None:
    """Add each `chosen` blob's number of `marked` pixels to `counts`."""
    for t in range(len(marked)):
        for i in range(run_offsets[t], run_offsets[t + 1]):
            if chosen[runs[i, 3]]:
                for value in marked[t, runs[i, 0], runs[i, 1] : runs[i, 2]]:
                    counts[runs[i, 3]] += value


@kernel
def _flip(runs: np.ndarray, run_offsets: np.ndarray, chosen: np.ndarray, masks: np.ndarray) -> None:
    """Invert `masks` in the `chosen` blobs."""
    for t in range(len(masks)):
        for i in range(run_offsets[t], run_offsets[t + 1]):
            if chosen[runs[i, 3]]:
                row = masks[t, runs[i, 0]]
                for x in range(runs[i, 1], runs[i, 2]):
                    row[x] = not row[x]
