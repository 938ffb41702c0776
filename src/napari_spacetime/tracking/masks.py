"""Masks as runs of pixels with a few measures each, so that a whole clip's masks take little memory."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from napari_spacetime.core.jit import kernel

AREA, Y, X, YY, XX, YX, CONTRAST, TEXTURE = range(8)
"""The columns of `measures`: pixels, centre, second moments about it, and the mean and the standard deviation of
brightness. The mean is counted from the frame's median."""
PIXEL_MOMENT = 1 / 12
"""The second moment of one square pixel, which keeps the ellipse of a line from being flat."""
_MEDIAN_SAMPLES = 24
"""A frame's median is taken on a grid of about this many pixels a side."""
_NO_IMAGE = np.empty(0, np.float32)


@dataclass(frozen=True)
class Masks:
    """The masks of one frame, or of several in turn. Those of a frame are sorted by the row of their centre."""

    shape: tuple[int, ...]
    """(y, x) of a frame."""
    runs: np.ndarray
    """(runs, 2) uint32: the first pixel in the flattened frame, and the length. No run goes on in the next row."""
    run_counts: np.ndarray
    """How many of `runs` each mask has."""
    numbers: np.ndarray
    """The number that each mask had in its frame."""
    measures: np.ndarray
    """(masks, 8) float32."""
    counts: np.ndarray
    """How many masks each frame has."""

    @property
    def frames(self) -> np.ndarray:
        """The frame of each mask."""
        return np.arange(len(self.counts), dtype=np.int32).repeat(self.counts)


def describe(masks: np.ndarray, image: np.ndarray | None = None) -> Masks:
    """Describe the (y, x) integer `masks` of one frame, where 0 is none. `image` is its grey picture, if it has one."""
    flat, width = masks.reshape(-1), masks.shape[1]
    changes = np.empty(len(flat) + 1, bool)
    np.not_equal(flat[1:], flat[:-1], out=changes[1:-1])
    changes[::width] = True
    edges = np.flatnonzero(changes)
    inside = np.flatnonzero(flat[edges[:-1]])
    inside = inside[np.argsort(flat[edges[inside]], kind="stable")]
    numbers, run_counts = np.unique(flat[edges[inside]], return_counts=True)
    runs = np.empty((len(inside), 2), np.uint32)
    runs[:, 0], runs[:, 1] = edges[inside], edges[inside + 1] - edges[inside]
    return from_runs(masks.shape, runs, run_counts, numbers, np.array([len(numbers)]), image)


def from_runs(
    shape: tuple[int, ...],
    runs: np.ndarray,
    run_counts: np.ndarray,
    numbers: np.ndarray,
    counts: np.ndarray,
    image: np.ndarray | None = None,
) -> Masks:
    """Measure and sort masks that are given as the fields of `Masks`. With an `image`, they are of one frame."""
    measures = measure(runs, run_counts, shape[1], image)
    order = np.lexsort((measures[:, Y], np.arange(len(counts)).repeat(counts)))
    runs = runs[ranges((np.cumsum(run_counts) - run_counts)[order], run_counts[order])]
    numbers = numbers[order].astype(np.uint32)
    return Masks(shape, runs, run_counts[order].astype(np.int32), numbers, measures[order], counts)


def measure(runs: np.ndarray, run_counts: np.ndarray, width: int, image: np.ndarray | None = None) -> np.ndarray:
    """The `measures` of masks that have so many of `runs` each."""
    measures, pixels, median = np.empty((len(run_counts), 8), np.float32), _NO_IMAGE, 0.0
    if image is not None and len(runs):
        pixels = np.ascontiguousarray(image, np.float32).reshape(-1)
        grid = np.sort(image[:: len(image) // _MEDIAN_SAMPLES + 1, :: width // _MEDIAN_SAMPLES + 1], axis=None)
        median = float(grid[len(grid) // 2])
    pixels = pixels.view()
    pixels.flags.writeable = False  # so that one compiled kernel serves both kinds of array
    _measure(runs, run_counts.astype(np.int64), width, pixels, median, measures)
    measures[~np.isfinite(measures)] = 0
    return measures


def concatenate(frames: Iterable[Masks]) -> Masks:
    """The masks of successive frames as one. Frames that come from a generator are never held twice."""
    types = {
        "runs": np.uint32,
        "run_counts": np.int32,
        "numbers": np.uint32,
        "measures": np.float32,
        "counts": np.int64,
    }
    buffers = {name: bytearray() for name in types}
    shape: tuple[int, ...] = (1, 1)
    for frame in frames:
        shape = frame.shape
        for name, buffer in buffers.items():
            buffer.extend(getattr(frame, name).astype(types[name], copy=False).tobytes())
    runs, run_counts, numbers, measures, counts = (np.frombuffer(buffers[name], kind) for name, kind in types.items())
    return Masks(shape, runs.reshape(-1, 2), run_counts, numbers, measures.reshape(-1, 8), counts)


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """`arange(start, start + length)` for each pair, joined."""
    return np.arange(lengths.sum()) + (starts - (np.cumsum(lengths) - lengths)).repeat(lengths)


def offsets(counts: np.ndarray) -> np.ndarray:
    """Where each of some groups of so many items starts, and where the last one stops."""
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


@kernel
def _measure(
    runs: np.ndarray, run_counts: np.ndarray, width: int, pixels: np.ndarray, median: float, out: np.ndarray
) -> None:
    """Fill `out` with the measures of masks that have at least one run. `pixels` is a flat frame, or empty."""
    first = 0
    for mask in range(len(out)):
        area = y = x = yy = xx = yx = light = squares = 0.0
        for run in range(first, first + run_counts[mask]):
            start, length = np.int64(runs[run, 0]), np.int64(runs[run, 1])
            row, middle = start // width, start % width + (length - 1) / 2
            area += length
            y += length * row
            x += length * middle
            yy += length * (row * row + PIXEL_MOMENT)
            xx += length * (middle * middle + length * length * PIXEL_MOMENT)
            yx += length * row * middle
            for i in range(start, start + length if len(pixels) else 0):
                light += pixels[i] - median
                squares += (pixels[i] - median) ** 2
        first += run_counts[mask]
        y, x, light = y / area, x / area, light / area
        out[mask, AREA], out[mask, Y], out[mask, X] = area, y, x
        out[mask, YY], out[mask, XX], out[mask, YX] = yy / area - y * y, xx / area - x * x, yx / area - y * x
        out[mask, CONTRAST], out[mask, TEXTURE] = light, abs(squares / area - light * light) ** 0.5


@kernel
def paint(runs: np.ndarray, spans: np.ndarray, labels: np.ndarray, out: np.ndarray) -> None:
    """Draw each of `labels` into a flat frame, on the runs from `spans[i, 0]` up to `spans[i, 1]`."""
    for i in range(len(labels)):
        for run in range(spans[i, 0], spans[i, 1]):
            pixels = out[runs[run, 0] : runs[run, 0] + runs[run, 1]]
            for x in range(len(pixels)):
                pixels[x] = labels[i]
