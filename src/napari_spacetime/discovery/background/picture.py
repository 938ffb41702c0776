"""The background as a sharp picture, from the samples in which nothing covers it."""

from collections.abc import Callable

import numpy as np

from napari_spacetime.core.box import Box
from napari_spacetime.core.planes import blur, dilate
from napari_spacetime.core.pyramid import pool, resample
from napari_spacetime.discovery.background.recurrence import FEWEST_SAMPLES, members, showing, trace_background
from napari_spacetime.discovery.clusters.candidate import Candidate
from napari_spacetime.discovery.images.masks import BoxIndex, close, filled, reframe, shared_area, union
from napari_spacetime.discovery.images.planes import distance, evenly_spaced, median
from napari_spacetime.discovery.shots.shot import Shot

_SELDOM_STILL = 0.25
"""Where pixels are stable over a smaller share of steps, their signatures say less than the median."""
_NEARLY_AS_FREE = 0.1
"""Samples in which this much more of a place is covered than in the best are as good."""
_CROWDED = 0.75
"""Where pixels are stable over a greater share of steps, their signatures are a better guide than repetition."""


def sharpened(shot: Shot, rough: np.ndarray) -> np.ndarray:
    """The signatures' smoothed background, replaced by the samples' median wherever the two agree."""
    photometry = shot.sampled.photometry
    typical = median(shot.crops(evenly_spaced(shot.shown), Box(0, 0, *shot.sampled.shape)))
    sound = distance(photometry.smooth(typical), rough) < photometry.tolerance(rough)
    return np.where(sound | (shot.stillness < _SELDOM_STILL) & ~np.isnan(typical[0]), typical, rough)


def without_crowds(shot: Shot, background: np.ndarray) -> np.ndarray:
    """The background, mended where it shows passers-by, or a blend of them, who seldom leave the place free."""
    grid, (samples, cells) = shot.grid, shot.overview
    known = blur(pool(shot.stillness, grid.side)) > _CROWDED
    if len(samples) < FEWEST_SAMPLES or known.all():
        return background
    coarse = grid.pool_planes(background)
    tolerance = grid.tolerance(coarse)
    bare = showing(cells, coarse, tolerance)
    traced = trace_background(cells, tolerance, bare, known)
    wrong = np.bitwise_count(traced & ~bare) > np.bitwise_count(traced & bare)
    return with_bare(shot, background, members(traced, len(samples)) & dilate(wrong, 1)) if wrong.any() else background


def with_bare(shot: Shot, background: np.ndarray, bare: np.ndarray) -> np.ndarray:
    """The background, with each cell the mean of those samples of the shot's overview in which it is `bare`, if any."""
    side, samples, mended = shot.grid.side, shot.overview[0], background.copy()
    wanted = resample(bare.max(0), (side, side), shot.sampled.shape, (1, 1))
    box = Box.around(*np.nonzero(wanted))
    at = np.flatnonzero(wanted[box.slices])
    cells = resample(np.arange(bare[0].size).reshape(bare[0].shape), (side, side), wanted.shape, (1, 1))[wanted]
    total, count = np.zeros((len(background), len(at)), np.float32), np.zeros(len(at), np.float32)
    for k in np.flatnonzero(bare.any((1, 2))):
        seen = shot.crop(samples[k], box).reshape(len(background), -1).take(at, 1)
        unknown = np.isnan(seen[0])
        seen[:, np.flatnonzero(unknown)] = 0
        chosen = (bare[k].take(cells) & ~unknown).astype(np.float32)
        total += seen * chosen
        count += chosen
    mended[:, wanted] = np.divide(total, count, out=background[:, wanted], where=count > 0)
    return mended


def uncovered(
    shot: Shot, background: np.ndarray, candidates: list[Candidate], checkpoint: Callable[[], None]
) -> np.ndarray:
    """The background with what lies under each candidate taken from samples in which none is there."""
    shown, bare = shot.shown, background.copy()
    boxes = [candidate.box.grown(4, shot.sampled.shape) for candidate in candidates]
    zones = [dilate(filled(close(reframe(c.mask, c.box, box), 4)), 3) for c, box in zip(candidates, boxes, strict=True)]
    box_index = BoxIndex(zip(zones, boxes, strict=True))
    for box, zone in reversed(list(zip(boxes, zones, strict=True))):
        checkpoint()
        near = box_index.places(box)
        there = np.array([(shown >= candidates[i].arrival[0]) & (shown < candidates[i].departure[1]) for i in near])
        covered = np.array([shared_area(zone, box, zones[i], boxes[i]) for i in near]) @ there
        chosen = evenly_spaced(np.flatnonzero(covered <= covered.min() + _NEARLY_AS_FREE * zone.sum()))
        pictures = shot.crops(shown[chosen], box)
        for picture, k in zip(pictures, chosen, strict=True):
            np.copyto(picture, np.nan, where=union(((zones[i], boxes[i]) for i in np.compress(there[:, k], near)), box))
        seen = median(pictures)
        np.copyto(bare[:, *box.slices], seen, where=zone & ~np.isnan(seen[0]))
    return bare
