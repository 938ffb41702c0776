"""The background as a sharp picture, from the samples in which it lies bare."""

from collections.abc import Callable

import numpy as np

from napari_spacetime.core.box import Box
from napari_spacetime.core.planes import dilate
from napari_spacetime.discovery.clusters.candidate import Candidate
from napari_spacetime.discovery.images.masks import BoxIndex, close, filled, reframe
from napari_spacetime.discovery.images.planes import distance, median, spread_over
from napari_spacetime.discovery.shots.shot import Shot


def sharpened(shot: Shot, rough: np.ndarray) -> np.ndarray:
    """The signatures' smoothed background, replaced by the samples' median wherever the two agree."""
    photometry = shot.sampled.photometry
    typical = median(shot.crops(spread_over(np.flatnonzero(shot.recognised)), Box(0, 0, *shot.sampled.shape)))
    sound = distance(photometry.smooth(typical), rough) < photometry.tolerance(rough)
    return np.where(sound | (shot.stillness < 0.25) & ~np.isnan(typical[0]), typical, rough)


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
        covers = np.stack([reframe(zones[i], boxes[i], box) for i in near])
        there = np.array([(shown >= candidates[i].arrival[0]) & (shown < candidates[i].departure[1]) for i in near])
        covered = (covers & zone).sum((1, 2)) @ there
        chosen = spread_over(np.flatnonzero(covered <= covered.min() + 0.1 * zone.sum()))
        pictures = shot.crops(shown[chosen], box)
        for picture, k in zip(pictures, chosen, strict=True):
            np.copyto(picture, np.nan, where=covers[there[:, k]].any(0))
        seen = median(pictures)
        np.copyto(bare[:, *box.slices], seen, where=zone & ~np.isnan(seen[0]))
    return bare
