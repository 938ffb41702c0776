"""How each place of a fixed view varies over the whole clip."""

from dataclasses import dataclass

import numpy as np
from numba import float32

from napari_spacetime.core.blocks import frame_ranges, map_blocks
from napari_spacetime.core.jit import kernel
from napari_spacetime.core.lazy import Volume, fetch, window
from napari_spacetime.core.planes import blur
from napari_spacetime.core.progress import Progress
from napari_spacetime.core.pyramid import pool_frames
from napari_spacetime.signals.steadying import Steadying

_BURST = 4
"""Frames that are averaged before a peak is read, so that noise makes fewer."""
_LEG = 8
"""Frames over which travel is added up as a vector. A thing that comes back later then does not cancel its way out."""
_BLOCK = 32


@dataclass(frozen=True, eq=False)
class Variation:
    """Each place as it lies in the middle frame. All are (y, x) at half size, in standardised grey levels."""

    mean: np.ndarray
    spread: np.ndarray
    """The standard deviation."""
    step_spread: np.ndarray
    """The same, judged by the steps from frame to frame. It equals `spread` for noise, and is less for slow change."""
    smooth_spread: np.ndarray
    """The same once a few frames and pixels are averaged, which little of the noise survives."""
    rise: np.ndarray
    """The furthest that such an average gets above the mean, as in a flash."""
    fall: np.ndarray
    travel: np.ndarray
    """The root of the mean product of change and gradient. What passes by has one; a flash or a beat cancels."""


def median_picture(pictures: list[np.ndarray]) -> np.ndarray:
    """By half a bubble sort on whole planes, which for a few of them is several times quicker than NumPy's."""
    pictures = list(pictures)
    for last in range(len(pictures) - 1, len(pictures) // 2 - 1, -1):
        for k in range(last):
            pictures[k], pictures[k + 1] = np.minimum(*pictures[k : k + 2]), np.maximum(*pictures[k : k + 2])
    return pictures[len(pictures) // 2]


@kernel
def add_travel(change: np.ndarray, out: np.ndarray) -> None:
    """Add to `out` (2, y, x), inside its rim, each step of (t, y, x) `change` times the gradient along y and x."""
    for t in range(len(change) - 1):
        now, later = change[t], change[t + 1]
        for y in range(1, len(now) - 1):
            for x in range(1, now.shape[1] - 1):
                step = float32(0.25) * (later[y, x] - now[y, x])
                out[0, y, x] += step * (now[y + 1, x] + later[y + 1, x] - now[y - 1, x] - later[y - 1, x])
                out[1, y, x] += step * (now[y, x + 1] + later[y, x + 1] - now[y, x - 1] - later[y, x - 1])


def _block_sums(source: Volume, steadying: Steadying, median: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sums and the maxima that `measure_variation` unpacks."""
    change = steadying.align(fetch(source), pixel=2) - median
    smooth, steps = blur(pool_frames(change, _BURST)), np.diff(change, axis=0)
    squares = (np.einsum("tyx,tyx->yx", values, values) for values in (change, steps, smooth))
    travel = np.zeros_like(median)
    for start in range(0, len(change) - 1, _LEG):
        add_travel(change[start : start + _LEG + 1], leg := np.zeros((2, *median.shape), np.float32))
        travel += np.sqrt(np.square(blur(leg)).sum(0))
    return np.array([change.sum(0), smooth.sum(0), *squares, travel]), np.array([smooth.max(0), -smooth.min(0)])


def measure_variation(halves: Volume, median: np.ndarray, steadying: Steadying, progress: Progress) -> Variation:
    """Go once through the (t, y, x) half-size pictures of a clip, whose `median` is known."""
    frames = halves.shape[0]
    ranges = frame_ranges(frames, _BLOCK)
    blocks = [(window(halves, start, stop), steadying[start:stop], median) for start, stop in ranges]
    sums, peaks = np.zeros((6, *median.shape)), np.full((2, *median.shape), -np.inf)
    for more, higher in map_blocks(_block_sums, blocks, progress, "Measuring change"):
        sums += more
        np.maximum(peaks, higher, out=peaks)
    change, smooth, squares, step_squares, smooth_squares, travel = sums
    bursts = -(-frames // _BURST)
    mean, smooth_mean = change / frames, smooth / bursts
    variance, smooth_variance = squares / frames - mean**2, smooth_squares / bursts - smooth_mean**2
    spreads = np.sqrt(np.clip([variance, step_squares / (2 * (frames - len(ranges))), smooth_variance], 0, None))
    planes = median + mean, *spreads, peaks[0] - smooth_mean, peaks[1] + smooth_mean, np.sqrt(travel / frames)
    return Variation(*np.array(planes, np.float32))
