"""The shapes of masks: their separate things, how an outline changes them, and the shapes between two."""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
from scipy import ndimage as ndi
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from napari_spacetime.core.box import Box

_ALIKE = 0.3
"""The overlap from which two masks are taken for the same thing."""
_GAP = 0.3
"""Pieces of a label are one thing if the gap between them is under this share of the largest one's width."""
_SPECK = 6
"""Pixels."""


def bounds(mask: np.ndarray) -> Box:
    """The box round a mask that is not empty."""
    return Box.around(np.flatnonzero(mask.any(1)), np.flatnonzero(mask.any(0)))


def _numbered(mask: np.ndarray, reach: int = 3) -> np.ndarray:
    """The separate things in a mask, numbered from 1. Pieces within `reach` pixels of each other count as one."""
    numbered = np.zeros(mask.shape, np.int32)
    if mask.any():
        box = bounds(mask).slices
        numbered[box] = ndi.label(ndi.maximum_filter(mask[box], reach), np.ones((3, 3)))[0] * mask[box]
    return numbered


def parts(mask: np.ndarray) -> Iterator[np.ndarray]:
    """The mask of each separate thing in a mask."""
    numbered = _numbered(mask)
    return (numbered == i for i in range(1, numbered.max() + 1))


def things(mask: np.ndarray) -> Iterator[np.ndarray]:
    """The mask of each thing to follow. Pieces that are close for their size are one thing, and specks are none."""
    box = bounds(mask).slices
    largest = np.bincount(_numbered(mask[box]).ravel())[1:].max()
    numbered = _numbered(mask, 2 * max(round(_GAP * largest**0.5 / 2), 1) + 1)
    areas = np.bincount(numbered[box].ravel())[1:]
    return (numbered == i + 1 for i in np.flatnonzero(areas >= min(_SPECK, areas.max())))


def corrected(followed: np.ndarray, outline: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """A `followed` mask once the user has put it right by an `outline`. `drawn` is the label in the nearest key.

    A small outline on the mask adds a part that was missed. Any other is the thing itself: it replaces what it touches,
    and any blobs beyond the number of things that were drawn.
    """
    sizes = [np.count_nonzero(thing) for thing in things(drawn)]
    numbered = _numbered(followed)
    areas, touched = np.bincount(numbered.ravel()), np.setdiff1d(numbered[ndi.binary_dilation(outline)], 0)
    if len(touched) and outline.sum() < _ALIKE * min(*sizes, areas[touched].sum()):
        return followed | outline
    areas[0] = areas[touched] = 0
    kept = np.argsort(-areas)[: len(sizes) - 1]
    return outline | np.isin(numbered, kept[areas[kept] > 0])


def redrawn(mask: np.ndarray, outline: np.ndarray) -> np.ndarray:
    """`mask` with `outline` added, in place of any thing that it is much the same as."""
    numbered = _numbered(mask)
    areas = np.bincount(numbered.ravel())
    shared = np.bincount(numbered[outline], minlength=len(areas))
    same = shared > _ALIKE * (areas + outline.sum() - shared)
    return outline | (mask & ~same[numbered])


def overlap(a: np.ndarray, b: np.ndarray) -> float:
    """Intersection over union; 1 for two empty masks."""
    union = np.count_nonzero(a | b)
    return np.count_nonzero(a & b) / union if union else 1.0


class Morph:
    """The masks between two masks: each thing moves in a straight line while its shape changes."""

    def __init__(self, first: np.ndarray, last: np.ndarray) -> None:
        self._shape = first.shape
        starts, ends = [_Centred(part) for part in parts(first)], [_Centred(part) for part in parts(last)]
        if len(starts) != len(ends):
            starts, ends = [_Centred(first)], [_Centred(last)]
        cost = cdist([a.centre for a in starts], [b.centre for b in ends], "sqeuclidean")
        self._pairs = [(starts[i], ends[j]) for i, j in zip(*linear_sum_assignment(cost), strict=True)]

    def at(self, share: float) -> np.ndarray:
        """The mask `share` of the way from the first to the last."""
        mask = np.zeros(self._shape, bool)
        for a, b in self._pairs:
            centre = (1 - share) * a.centre + share * b.centre
            low = np.clip(centre + np.minimum(a.low, b.low), 0, self._shape).astype(int)
            high = np.clip(centre + np.maximum(a.high, b.high) + 1, 0, self._shape).astype(int)
            offsets = np.mgrid[low[0] : high[0], low[1] : high[1]] - centre[:, None, None]
            mask[low[0] : high[0], low[1] : high[1]] |= (1 - share) * a.at(offsets) + share * b.at(offsets) > 0
        return mask


def interpolated(
    mask_at: Callable[[int], np.ndarray], keys: list[int], span: range
) -> Iterator[tuple[int, np.ndarray]]:
    """The masks of the frames of `span` that lie between `keys`, from the keys' shapes alone."""
    for a, b in pairwise(keys):
        if between := range(max(a + 1, span.start), min(b, span.stop)):
            morph = Morph(mask_at(a), mask_at(b))
            yield from ((t, morph.at((t - a) / (b - a))) for t in between)


class _Centred:
    """The pixels from a thing's border, positive inside, as a function of the offset from its centre."""

    def __init__(self, mask: np.ndarray) -> None:
        box = bounds(mask)
        padded = np.pad(mask[box.slices], 1)
        inside, outside = ndi.distance_transform_edt(padded), ndi.distance_transform_edt(~padded)
        self._distance = np.where(padded, inside - 0.5, 0.5 - outside).astype(np.float32)
        self.low = -1 - np.array(ndi.center_of_mass(mask[box.slices]))
        self.high = self.low + self._distance.shape - 1
        self.centre = np.array(box[:2]) - 1 - self.low

    def at(self, offsets: np.ndarray) -> np.ndarray:
        within = np.clip(offsets, self.low[:, None, None], self.high[:, None, None])
        distance = ndi.map_coordinates(self._distance, within - self.low[:, None, None], order=1, mode="nearest")
        return distance - np.hypot(*(offsets - within))
