"""The front object (section 2.3, step 2): where two are present, the one whose look the pixels show."""

import numpy as np

from napari_spacetime.discovery.candidate import overlap
from napari_spacetime.discovery.outlines import Sighting
from napari_spacetime.discovery.pictures import blur
from napari_spacetime.discovery.raster import Box, Shelf, components

_LAYERS = 6
"""How many objects over one spot are put in order."""


def depths(sightings: list[Sighting]) -> list[np.ndarray]:
    """For each sighting, a crop that exceeds those of the sightings that it hides, pixel by pixel."""
    orders: list[tuple[int, int, Box, np.ndarray]] = []
    shelf = Shelf((sighting, sighting.box) for sighting in sightings)
    for i, j in ((i, j) for i, one in enumerate(sightings) for j in shelf.places(one.box) if i < j):
        one, other = sightings[i], sightings[j]
        if overlap(one.candidate.span, other.candidate.span):
            box = one.box.meet(other.box)
            both = one.mask[box.within(one.box)] & other.mask[box.within(other.box)]
            if both.any():
                ahead = _in_front(one, other, box, both)
                orders += [(i, j, box, both & ahead), (j, i, box, both & ~ahead)]
    crops = [np.zeros(sighting.box.shape, np.uint16) for sighting in sightings]
    for _ in range(_LAYERS):
        for front, back, box, where in orders:
            near, far = crops[front][box.within(sightings[front].box)], crops[back][box.within(sightings[back].box)]
            np.maximum(near, far + 1, out=near, where=where)
    return crops


def _in_front(one: Sighting, other: Sighting, box: Box, both: np.ndarray) -> np.ndarray:
    """Pixels that cannot tell follow the rest of their overlap, and failing that the later arrival is in front."""
    together = overlap(one.candidate.span, other.candidate.span)
    if (together == one.candidate.span) != (together == other.candidate.span):
        return np.full(box.shape, together == one.candidate.span)  # it was seen here, and never without the other
    votes = np.sign(one.candidate.seen_during(together, box) - other.candidate.seen_during(together, box)) * both
    labels, areas = components(both)
    majority = np.sign(np.bincount(labels.ravel(), votes.ravel(), len(areas)))
    later = 1 if one.candidate.arrival > other.candidate.arrival else -1
    return blur(votes[None], 4)[0] + 0.1 * majority[labels] + 0.01 * later > 0
