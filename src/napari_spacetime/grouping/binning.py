"""Large frames whose detail is several pixels wide are grouped on bins of pixels, which loses nothing."""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np

from napari_spacetime.core import scratch
from napari_spacetime.core.blocks import frame_ranges, map_blocks, run_blocks
from napari_spacetime.core.clip import Clip, read_frames, to_grey
from napari_spacetime.core.lazy import Volume, fetch, window
from napari_spacetime.core.planes import blur, quantile
from napari_spacetime.core.progress import Progress
from napari_spacetime.core.pyramid import pool

_LEAST_PIXELS = 100_000
"""No frame is binned to fewer. The network was fitted to frames of about this size, and they take little time."""
_MOST_HALVINGS = 3
_SAMPLES = 5
_TILE = 32
"""Pixels along each side of the squares in which detail is measured."""
_SHARP = 0.35
"""A tile is sharp if its finest octave has this share of the next one's power. A crisp edge has 0.5, and texture up to
1. A picture that was enlarged twofold has under 0.3."""
_NOISE_IN_OCTAVE, _NOISE_IN_CHECKERS = 0.528, 0.141
"""The shares of the variance of white noise that `_finest_octave` and `_checkers` keep."""
_NOISE_MARGIN = 1.6
"""Times the expected power of noise in a tile, which chance does not reach."""
_ROUNDING = 0.1
"""The power, in grey levels squared, of the steps that rounding draws on a smooth slope."""
_FAINTEST = 1e-4
"""The share of the greatest power below which none counts, however clean the clip."""
_CELL = 4
_RING = [(y, x) for y in range(7) for x in range(7) if y in (0, 6) or x in (0, 6)]
"""The cells that lie three away from the middle one of 7 × 7."""
_STANDS_OUT, _NARROW = 5.0, 5
"""A change is a small thing if it has so many times the power of all but so many cells of its ring."""
_ALL_OVER = 0.2
"""The view changes all over if half of it changes by this share of its own detail."""


def _finest_octave(plane: np.ndarray) -> np.ndarray:
    """The part of a picture that halving would lose."""
    detail = plane - blur(plane)
    return detail - blur(detail)


def _checkers(plane: np.ndarray) -> np.ndarray:
    """The part of a picture that alternates along both axes. It has the noise, and little of any edge."""
    return np.pad(np.diff(np.diff(plane, 2, 0), 2, 1), 1) * np.float32(1 / 16)


def _spare_halvings(pyramid: list[np.ndarray], whole: bool, noisy: bool) -> int:
    """How often a picture can be halved before any part of it loses detail. `pyramid` has one level more than that.

    The rounding to `whole` grey levels is no detail, nor is the noise of a picture that may be `noisy`.
    """
    noise = _NOISE_IN_OCTAVE / _NOISE_IN_CHECKERS * pool(np.square(_checkers(pyramid[0])), _TILE) if noisy else 0
    powers = [pool(np.square(_finest_octave(plane)), _TILE >> n) for n, plane in enumerate(pyramid)]
    for n, (own, coarser) in enumerate(pairwise(powers)):
        least = _NOISE_MARGIN * noise / 4**n + whole * _ROUNDING + _FAINTEST * coarser.max()
        if (own > _SHARP * np.maximum(coarser, blur(coarser)) + least)[1:-1, 1:-1].any():
            return n
    return len(pyramid) - 1


def _change(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, bool]:
    """The power of the change between two pictures in each cell, and whether they differ all over."""
    change = second - first
    change -= quantile(change[::_CELL, ::_CELL], 0.5)
    power, noise = blur(pool(np.square(blur(change)), _CELL)), np.mean(np.square(_checkers(change)))
    detail = blur(pool(np.square(blur(first) - blur(first, 3)), _CELL))
    return power, bool(np.mean(power > _ALL_OVER * detail + 2 * noise) > 0.5)


def _may_hide_a_small_thing(pictures: list[np.ndarray]) -> bool:
    """Whether something changes that is only a few cells wide, or so much changes that nothing would stand out."""
    powers, all_over = zip(*(_change(*pair) for pair in pairwise([*pictures, pictures[0]])), strict=True)
    power = np.max(powers, 0)
    floor = quantile(power, 0.3) + _FAINTEST * power.max()
    power = np.minimum(power, _STANDS_OUT**2 * floor)  # or the brightest part of a large thing would stand out
    height, width = (max(side - 6, 0) for side in power.shape)
    ring = np.sort([power[y : y + height, x : x + width] for y, x in _RING], 0)[-_NARROW]
    return any(all_over) or bool((power[3 : 3 + height, 3 : 3 + width] > _STANDS_OUT * (ring + floor)).any())


def _sample(source: Volume, most: int) -> tuple[int, bool, list[np.ndarray]]:
    """For two frames: their spare halvings, up to `most`; whether the camera moves; and both after each halving."""
    frames = read_frames(source)
    pyramid = [to_grey(frames, float(frames[0, ::_TILE, ::_TILE].mean()))]
    pyramid += (pool(pyramid[-1], 2) for _ in range(most))
    moving = _change(*pyramid[-1])[1]
    # Under a moving camera a small thing cannot be told by its change, so no detail may hide in the noise.
    spare = _spare_halvings([pair[0] for pair in pyramid], frames.dtype.kind in "ui", noisy=not moving)
    return spare, moving, pyramid[1 : spare + 1]


def choose_binning(clip: Clip, progress: Progress) -> int:
    """The largest bins, a power of two pixels wide, that keep the detail and the small things of a few frames."""
    frames, height, width = clip.shape
    most = min(int(math.log(max(height * width / _LEAST_PIXELS, 1), 4)), _MOST_HALVINGS)
    if not most or min(height, width) < 4 * _TILE:
        return 1
    starts = np.unique(np.linspace(0, frames - 2, _SAMPLES).astype(int)).tolist()
    blocks, samples, fixed = [(window(clip.data, t, t + 2), most) for t in starts], [], False
    for spare, moving, pyramid in map_blocks(_sample, blocks, progress, "Measuring detail", 40 * height * width):
        most, fixed = min(most, spare), fixed or not moving
        if not most:
            return 1
        samples.append(pyramid)
    while most and fixed and _may_hide_a_small_thing([picture for each in samples for picture in each[most - 1]]):
        most -= 1
    return 1 << most


def _copy(source: Volume, start: int, out: Volume) -> None:
    out[start : start + source.shape[0]] = fetch(source)


def binned(clip: Clip, binning: int, progress: Progress) -> Clip:
    """The clip with each square of `binning` pixels averaged. The large frames are read once, now."""
    if binning == 1:
        return clip
    small = clip.select(downscale=binning)
    out = scratch.allocate(small.data.shape, small.data.dtype)
    blocks = [(window(small.data, start, stop), start, out) for start, stop in frame_ranges(clip.shape[0], 4)]
    run_blocks(_copy, blocks, progress, "Binning")
    return replace(small, data=out)
