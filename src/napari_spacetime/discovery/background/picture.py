"""The background as a sharp picture, from the samples in which nothing covers it."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from napari_spacetime.core.box import Box
from napari_spacetime.core.planes import blur, dilate
from napari_spacetime.core.pyramid import pool
from napari_spacetime.discovery.background.recurrence import FEWEST_SAMPLES, TILE, find_recurrence
from napari_spacetime.discovery.clusters.candidate import Candidate
from napari_spacetime.discovery.images.cells import upsample_nearest
from napari_spacetime.discovery.images.masks import BoxIndex, close, filled, reframe, shared_area, union
from napari_spacetime.discovery.images.planes import distance, evenly_spaced, median
from napari_spacetime.discovery.shots.shot import Shot

_SELDOM_STILL = 0.25
"""Where pixels are stable over a smaller share of steps, their signatures say less than the median."""
_NEARLY_AS_FREE = 0.1
"""Samples in which this much more of a place is covered than in the best are as good."""
_CROWDED = 0.75
"""Where pixels are stable over a greater share of steps, their signatures are a better guide than repetition."""
_UNLIKE, _BETTER = 0.4, 1.5
"""A patch of background is wrong if it is so many tolerances from the nearest samples, and so many times as far as the
samples that agree best are from each other."""


def sharpened(shot: Shot, rough: np.ndarray) -> np.ndarray:
    """The signatures' smoothed background, replaced by the samples' median wherever the two agree."""
    photometry = shot.sampled.photometry
    typical = median(shot.crops(evenly_spaced(np.flatnonzero(shot.recognised)), Box(0, 0, *shot.sampled.shape)))
    sound = distance(photometry.smooth(typical), rough) < photometry.tolerance(rough)
    return np.where(sound | (shot.stillness < _SELDOM_STILL) & ~np.isnan(typical[0]), typical, rough)


def without_crowds(shot: Shot, background: np.ndarray) -> np.ndarray:
    """The background, mended where it shows a blend of passers-by because they seldom leave the place free.

    There it is taken from the few samples that agree exactly.
    """
    grid, (samples, cells) = shot.grid, shot.overview
    if len(samples) < FEWEST_SAMPLES or min(grid.shape) < TILE:
        return background
    coarse = grid.pool_planes(background)
    found = find_recurrence(cells, coarse, grid.tolerance(coarse), _UNLIKE)
    wrong = found.background_distance > _BETTER * found.distance
    wrong &= blur(pool(shot.stillness, TILE * grid.side))[: wrong.shape[0], : wrong.shape[1]] < _CROWDED
    mended = background.copy()
    chosen = np.where(wrong, found.samples, -1)
    for tiles in ndimage.find_objects(ndimage.label(wrong)[0]):
        size, frame = TILE * grid.side, shot.sampled.shape
        stops = (
            n if part.stop == m else part.stop * size for part, m, n in zip(tiles, wrong.shape, frame, strict=True)
        )
        box = Box(tiles[0].start * size, tiles[1].start * size, *stops)
        used = np.unique(chosen[:, *tiles][:, wrong[tiles]])
        crops = shot.crops(samples[used], box)
        which = upsample_nearest(np.searchsorted(used, chosen[:, *tiles]), size, box.shape)
        seen = median(np.take_along_axis(crops, which[:, None], 0))
        np.copyto(mended[:, *box.slices], seen, where=upsample_nearest(wrong[tiles], size, box.shape) & ~np.isnan(seen))
    return mended


def uncovered(
    shot: Shot, background: np.ndarray, candidates: list[Candidate], checkpoint: Callable[[], None]
) -> np.ndarray:
    """The background with what lies under each candidate taken from samples in which none is there."""
    shown, bare = np.flatnonzero(shot.recognised), background.copy()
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
