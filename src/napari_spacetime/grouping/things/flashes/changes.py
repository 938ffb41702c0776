"""A short copy of a clip that holds only how each place differs from its rest and from the tissue around it."""

import math

import numpy as np

from napari_spacetime.core.blocks import frame_ranges, map_blocks
from napari_spacetime.core.clip import read_frames
from napari_spacetime.core.lazy import Volume, window
from napari_spacetime.core.progress import Progress
from napari_spacetime.core.pyramid import enlarge, pool, pool_frames
from napari_spacetime.grouping.plan import GroupingPlan
from napari_spacetime.grouping.things.flashes.signs import STAGE

_FINEST_WIDTH = 7
"""Pixels are binned as long as a usual thing stays this wide."""
_MOST_VALUES, _FEWEST_STEPS = 2**26, 64
"""The copy has at most so many values. Frames are averaged, in pairs at least, as long as so many steps are left."""
_BLOCK_PIXELS = 2**22
_REST_FRAMES, _REST_STEPS = 400, 16
"""A pixel's resting level is its median over so many frames, and so many steps, or more."""
_REST_SAMPLES = 48
_GLOW_WIDTHS, _GLOW_SHARE = 2.5, 0.3
"""The glow of the tissue is this quantile of a square of so many widths. Flashes may fill the rest."""


def ranked(values: np.ndarray, share: float = 0.5) -> np.ndarray:
    """A quantile along the first axis. Sorting is vectorised, and several times quicker than `np.quantile`."""
    ordered = np.moveaxis(values, 0, -1).copy()
    ordered.sort()
    return ordered[..., int(len(values) * share)].copy()


def _shortened(plan: GroupingPlan, source: Volume, start: int, step: int, pixel: int) -> np.ndarray:
    """Steadied frames from `start`, averaged over `step` frames and squares of `pixel` pixels."""
    grey = plan.grey(read_frames(source), start)[:, : plan.shape[1], : plan.shape[2]]
    return pool_frames(plan.steadying.align(pool(np.ascontiguousarray(grey), pixel), start, pixel), step)


def _subtract_rest(movie: np.ndarray, step: int) -> None:
    """Take from each pixel its resting level, which may change slowly."""
    count = max(min(len(movie) * step // _REST_FRAMES, len(movie) // _REST_STEPS), 1)
    rests = [ranked(part[:: max(len(part) // _REST_SAMPLES, 1)]) for part in np.array_split(movie, count)]
    for picture, at in zip(movie, ((np.arange(len(movie)) + 0.5) * count / len(movie) - 0.5).clip(0), strict=True):
        before, after = rests[int(at)], rests[min(int(at) + 1, count - 1)]
        picture -= before if before is after else before + np.float32(at % 1) * (after - before)


def _subtract_glow(movie: np.ndarray, width: float) -> None:
    """Take from each picture what changes over squares that are much larger than a thing of this `width`."""
    counts = [max(round(side / (_GLOW_WIDTHS * width)), 1) for side in movie.shape[1:]]
    samples = 8  # along each side of a square
    y, x = (
        ((np.arange(samples * count) + 0.5) * side / (samples * count)).astype(int).reshape(count, samples).T
        for count, side in zip(counts, movie.shape[1:], strict=True)
    )
    y, x = y.repeat(samples, 0)[:, :, None], np.tile(x, (samples, 1))[:, None]
    glows = np.array([ranked(picture[y, x], _GLOW_SHARE) for picture in movie])
    down, across = (
        enlarge(np.eye(n, dtype=np.float32), (side, n)) for n, side in zip(counts, movie.shape[1:], strict=True)
    )
    for picture, glow in zip(movie, glows - ranked(glows), strict=True):
        picture -= down @ glow @ across.T


def read_changes(plan: GroupingPlan, source: Volume, width: float, progress: Progress) -> tuple[np.ndarray, int]:
    """The (steps, y, x) copy for things of this usual `width`, and the width of its pixels."""
    frames, area = plan.shape[0], plan.shape[1] * plan.shape[2]
    pixel = max(int(width / _FINEST_WIDTH), math.ceil(math.sqrt(area * _FEWEST_STEPS / _MOST_VALUES)))
    pixel = min(pixel, *plan.shape[1:])
    step = max(math.ceil(frames * area / pixel**2 / _MOST_VALUES), min(2, frames // _FEWEST_STEPS), 1)
    length = max(_BLOCK_PIXELS // area, 1)  # a block is some whole steps, or an even part of one
    length = length // step * step or max(n for n in range(1, length + 1) if step % n == 0)
    ranges = frame_ranges(frames // step * step, length)
    movie = np.zeros((frames // step, plan.shape[1] // pixel, plan.shape[2] // pixel), np.float32)
    blocks = [(plan, window(source, start, stop), start, step, pixel) for start, stop in ranges]
    for (start, _), part in zip(ranges, map_blocks(_shortened, blocks, progress, STAGE), strict=True):
        movie[start // step :][: len(part)] += part * np.float32(min(length / step, 1))
    _subtract_rest(movie, step)
    _subtract_glow(movie, width / pixel)
    return movie, pixel
