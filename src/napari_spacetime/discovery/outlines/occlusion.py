"""The front object (section 2.3, step 2): where two are present, the one whose colours the pixels show."""

from dataclasses import replace

import numpy as np

from napari_spacetime.core.box import Box
from napari_spacetime.core.planes import blur, dilate, erode
from napari_spacetime.discovery.clusters.candidate import overlap
from napari_spacetime.discovery.images.masks import BoxIndex, components, reframe
from napari_spacetime.discovery.images.planes import distance, evenly_spaced, median
from napari_spacetime.discovery.outlines.detection import Detection
from napari_spacetime.discovery.shots.shot import Shot

_LAYERS = 6
"""How many objects over one spot are put in order."""
_SEAM = 2
"""Pixels on each side of a border between two objects that smoothing may have given to the wrong one."""
_COLOUR_PASSES, _VOTE_PASSES = 8, 4
"""The blurs that carry an object's inner colour out to a seam, and that pool the pixels' votes on depth."""
_MAJORITY, _LATER = 0.1, 0.01
"""The weights, against a pixel's neighbours, of its whole overlap's vote and of the order of arrival."""


def in_depth(shot: Shot, detections: list[Detection], background: np.ndarray) -> list[tuple[Detection, np.ndarray]]:
    """Each detection, exact where it meets others, with a crop that exceeds those of the ones it hides."""
    wide = [_reframed(detection, detection.box.grown(_SEAM, shot.sampled.shape)) for detection in detections]
    orders: list[tuple[int, int, Box, np.ndarray]] = []
    box_index = BoxIndex((detection, detection.box) for detection in wide)
    for i, j in ((i, j) for i, one in enumerate(wide) for j in box_index.places(one.box) if i < j):
        one, other = wide[i], wide[j]
        if overlap(one.candidate.span, other.candidate.span):
            box = one.box.meet(other.box)
            own, others = _settle_seam(shot, one, other, box, background)
            both = one.mask[box.within(one.box)] & other.mask[box.within(other.box)]
            if both.any():
                ahead = own | _in_front(one, other, box, both) & ~others
                orders += [(i, j, box, both & ahead), (j, i, box, both & ~ahead)]
    crops = [np.zeros(detection.box.shape, np.uint16) for detection in wide]
    for _ in range(_LAYERS):
        for front, back, box, where in orders:
            near, far = crops[front][box.within(wide[front].box)], crops[back][box.within(wide[back].box)]
            np.maximum(near, far + 1, out=near, where=where)
    boxes = (Box.around(*(np.argwhere(detection.mask) + detection.box[:2]).T) for detection in wide)
    return [(_reframed(s, box), reframe(crop, s.box, box)) for s, crop, box in zip(wide, crops, boxes, strict=True)]


def _reframed(detection: Detection, box: Box) -> Detection:
    mask, appearance = (reframe(crop, detection.box, box) for crop in (detection.mask, detection.appearance))
    return replace(detection, box=box, mask=mask, appearance=appearance)


def _settle_seam(shot: Shot, one: Detection, other: Detection, box: Box, background: np.ndarray) -> list[np.ndarray]:
    """The pixels along their border that, unsmoothed, plainly have the colour of each. They join its mask."""
    pair, around = (one, other), box.grown(6, shot.sampled.shape)
    masks = [reframe(detection.mask, detection.box, around) for detection in pair]
    cores = [erode(mask, _SEAM) for mask in masks]
    seam = dilate(masks[0], _SEAM) & dilate(masks[1], _SEAM) & ~(cores[0] & cores[1])
    samples = evenly_spaced(shot.shown_in(overlap(one.candidate.span, other.candidate.span)))
    if not (seam.any() and len(samples)):
        return [np.zeros(box.shape, bool)] * 2
    seen, apart = median(shot.crops(samples, around)), []
    for detection, core in zip(pair, cores, strict=True):
        appearance = reframe(detection.appearance, detection.box, around)
        sums = blur(np.concatenate([appearance, core[None]]) * core, _COLOUR_PASSES)
        seam &= sums[-1] > 0
        apart.append(distance(seen, sums[:-1] / np.maximum(sums[-1], 1e-30)))
    bare, inner = distance(seen, background[:, *around.slices]), box.within(around)
    claims = [(seam & (apart[i] < 0.5 * np.minimum(apart[1 - i], bare)))[inner] for i in range(2)]
    for detection, claim in zip(pair, claims, strict=True):
        there = box.within(detection.box)
        detection.mask[there] |= claim
        np.copyto(detection.appearance[:, *there], seen[:, *inner], where=claim)
    return claims


def _in_front(one: Detection, other: Detection, box: Box, both: np.ndarray) -> np.ndarray:
    """Pixels that cannot tell follow the rest of their overlap, and failing that the later arrival is in front."""
    together = overlap(one.candidate.span, other.candidate.span)
    if (together == one.candidate.span) != (together == other.candidate.span):
        return np.full(box.shape, together == one.candidate.span)  # it was seen here, and never without the other
    votes = np.sign(one.candidate.seen_during(together, box) - other.candidate.seen_during(together, box)) * both
    labels, areas = components(both)
    majority = np.sign(np.bincount(labels.ravel(), votes.ravel(), len(areas)))
    later = 1 if one.candidate.arrival > other.candidate.arrival else -1
    return blur(votes[None], _VOTE_PASSES)[0] + _MAJORITY * majority[labels] + _LATER * later > 0
