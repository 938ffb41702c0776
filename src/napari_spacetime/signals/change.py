"""How each place changes, from one frame to the next up to over the whole clip. Pictures here are at half size."""

from dataclasses import dataclass

import numpy as np
from numba import float32

from napari_spacetime.core.blocks import frame_ranges, map_blocks
from napari_spacetime.core.jit import kernel
from napari_spacetime.core.lazy import Volume, fetch, window
from napari_spacetime.core.planes import blur, shift
from napari_spacetime.core.progress import Progress
from napari_spacetime.core.pyramid import pool_frames
from napari_spacetime.signals.motion.ground import chained
from napari_spacetime.signals.steadying import Steadying
from napari_spacetime.signals.steadying.camera import warp

LAGS = (1, 4, 16)
"""Frames between the pictures that are compared. `Variation` covers what is slower."""
HALF_NOISE = (20 / 64) ** 2
"""What a blur and halving leave of the variance of white noise."""

_MEDIAN_FRAMES = 9
_BURST = 4
"""Frames that are averaged before a peak is read, so that noise makes fewer."""
_BLOCK = 32
_AT_REST, _LEG = 0.25, 8
"""A place has a resting level if it strays to one side of its median by under this share of the other. There, travel is
added up by its length over every so many frames, so that a thing that comes back does not look like a flash."""
_TURNS = 1.5
"""That sum is scaled up by this, for what still cancels where a thing turns."""


@dataclass(frozen=True, eq=False)
class Variation:
    """Each place over the whole clip, as it lies in the middle frame. All are (y, x)."""

    median: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    step_variance: np.ndarray
    """Half the mean squared change in a step. It equals `variance` for noise, and is less for slow change."""
    smooth_variance: np.ndarray
    """The variance once a few frames and pixels are averaged, which little of the noise survives."""
    rise: np.ndarray
    """The furthest that such an average gets above its mean, as in a flash."""
    fall: np.ndarray
    travel: np.ndarray
    """The length of the mean product of change and gradient. What passes by has one; a flash or a beat cancels."""
    passage: np.ndarray
    """The same product summed over one passing, which makes it about the squared contrast of what went by."""


@kernel
def _add_travel(change: np.ndarray, out: np.ndarray) -> None:
    """Add to `out` (2, y, x), inside its rim, each step of (t, y, x) `change` times the gradient along y and x."""
    for t in range(len(change) - 1):
        now, later = change[t], change[t + 1]
        for y in range(1, len(now) - 1):
            for x in range(1, now.shape[1] - 1):
                step = float32(0.25) * (later[y, x] - now[y, x])
                out[0, y, x] += step * (now[y + 1, x] + later[y + 1, x] - now[y - 1, x] - later[y - 1, x])
                out[1, y, x] += step * (now[y, x + 1] + later[y, x + 1] - now[y, x - 1] - later[y, x - 1])


def _length(vectors: np.ndarray) -> np.ndarray:
    """Of (2, y, x) vectors, once they are blurred."""
    return np.sqrt(np.square(blur(vectors)).sum(0))


def _block_sums(source: Volume, steadying: Steadying, median: np.ndarray) -> np.ndarray:
    """Ten sums, then three maxima."""
    change = steadying.align(fetch(source), pixel=2) - median
    smooth, steps = blur(pool_frames(change, _BURST)), np.diff(change, axis=0)
    squares = (np.einsum("tyx,tyx->yx", values, values) for values in (change, steps, smooth))
    (travel, trip), legs = np.zeros((2, 2, *median.shape), np.float32), 0 * median
    for part in (change[start : start + _LEG + 1] for start in range(0, len(change) - 1, _LEG)):
        _add_travel(part, leg := np.zeros_like(travel))
        travel += leg
        # On a round trip from rest to rest, a pattern that only brightens and dims adds up to nothing.
        _add_travel(np.array([part[-1], 0 * median, part[0]]), leg)
        trip += leg
        legs += _length(leg)
    sums = change.sum(0), smooth.sum(0), *squares, *travel, *trip, legs
    return np.array([*sums, smooth.max(0), -smooth.min(0), _length(trip)])


def measure_variation(pictures: Volume, steadying: Steadying, progress: Progress) -> Variation:
    """Go once through the (t, y, x) half-size `pictures` of a clip."""
    frames = pictures.shape[0]
    times = np.unique(np.linspace(0, frames - 1, _MEDIAN_FRAMES).round().astype(int))
    samples = [steadying.align(fetch(pictures, slice(t, t + 1)), t, 2)[0] for t in times]
    for last in range(len(samples) - 1, len(samples) // 2 - 1, -1):  # half a bubble sort, on whole planes
        for k in range(last):
            samples[k], samples[k + 1] = np.minimum(*samples[k : k + 2]), np.maximum(*samples[k : k + 2])
    median, ranges = samples[len(samples) // 2], frame_ranges(frames, _BLOCK)
    blocks = [(window(pictures, a, b), steadying[a:b], median) for a, b in ranges]
    sums = np.zeros((13, *median.shape))
    sums[10:] = -np.inf
    for part in map_blocks(_block_sums, blocks, progress, "Measuring change"):
        sums[:10] += part[:10]
        np.maximum(sums[10:], part[10:], out=sums[10:])
    bursts = -(-frames // _BURST)
    mean, smooth_mean = sums[0] / frames, sums[1] / bursts
    rests = sums[10:12].min(0) < _AT_REST * sums[10:12].max(0)
    planes = (
        median + mean,
        sums[2] / frames - mean**2,
        sums[3] / (2 * (frames - len(ranges))),
        sums[4] / bursts - smooth_mean**2,
        sums[10] - smooth_mean,
        sums[11] + smooth_mean,
        np.maximum(_length(sums[5:7]), _TURNS * sums[9] * rests) / frames,
        np.maximum(_length(sums[7:9]), sums[12]),
    )
    return Variation(median, *np.array(planes, np.float32))


@kernel
def _compare(now: np.ndarray, before: np.ndarray, after: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` (3, n) from three flat pictures. Where one of the other two is NaN, the second stands for both."""
    for p in range(len(now)):
        a, b = now[p] - before[p], now[p] - after[p]
        a = b if a != a else a
        b = a if b != b else b
        a, b = (float32(0), float32(0)) if a != a else (a, b)
        out[0, p] = max(min(a, b), float32(0)) + min(max(a, b), float32(0))
        out[1, p], out[2, p] = a * a, b * b


class Comparer:
    """Compares pictures with earlier and later ones, once the ground is in the same place."""

    def __init__(self, pictures: np.ndarray, ground: np.ndarray) -> None:
        """`pictures` is (t, y, x), and `ground` the `ground_motions` of each step between them, at full size."""
        self.pictures, self.poses = pictures, chained(ground[: len(pictures) - 1] * (1, 1, 0.5))
        self.inverses = np.linalg.inv(self.poses)

    def _aligned(self, other: int, t: int) -> np.ndarray:
        if (self.poses[other] == self.poses[t]).all():
            return self.pictures[other]
        motion = (self.poses[other] @ self.inverses[t] - np.eye(3))[:2]
        if np.abs(motion[:, :2]).max() > 1e-9 or np.abs(motion[:, 2]).max() > 2:
            return warp(self.pictures[other : other + 1], motion)[0]
        return shift(self.pictures[other], motion[:, 2].round(6))

    def change(self, t: int, lag: int, out: np.ndarray) -> None:
        """Fill `out` (3, y, x) with how picture `t` differs from those `lag` before and after it.

        First comes the signed difference that both agree on, which shows a thing where it is now and not where it was.
        Then come the lesser and the greater of the two mean squared differences around each pixel.
        """
        last = len(self.pictures) - 1
        others = [min(max(other, 0), last) for other in (t - lag, t + lag)]
        for side, way in ((0, 1), (1, -1)):  # near an end of the clip, look twice as far the other way
            if 2 * abs(others[side] - t) < lag:
                others[side] = min(max(t + 2 * way * lag, 0), last)
        before, after = (self._aligned(other, t).ravel() for other in others)
        _compare(self.pictures[t].ravel(), before, after, out.reshape(3, -1))
        first, second = blur(out[1:])
        np.minimum(first, second, out=out[1])
        np.maximum(first, second, out=out[2])
