"""Boxes and quick morphology on pictures whose last two axes are (y, x)."""

from collections.abc import Iterable
from typing import Generic, TypeVar

import numpy as np

from napari_spacetime.core.box import Box
from napari_spacetime.core.jit import kernel
from napari_spacetime.core.planes import dilate, erode
from napari_spacetime.discovery.images.runs import find_blobs

T = TypeVar("T")


class BoxIndex(Generic[T]):
    """Items in order, each with a box, so that finding those near a place does not mean trying them all in Python."""

    def __init__(self, entries: Iterable[tuple[T, Box]] = ()) -> None:
        self.items: list[T] = []
        self._boxes = np.empty((4, 16), np.int32)
        for item, box in entries:
            self.put(len(self.items), item, box)

    def put(self, index: int, item: T, box: Box) -> None:
        """Replace an item, or add one if `index` is the next."""
        if index == self._boxes.shape[1]:
            self._boxes = np.tile(self._boxes, 2)
        self.items[index : index + 1] = [item]
        self._boxes[:, index] = box

    def places(self, box: Box, gap: int = 0) -> list[int]:
        """The indices of the items whose boxes come within `gap` of `box`."""
        top, left, bottom, right = self._boxes[:, : len(self.items)]
        rows = (top < box.bottom + gap) & (bottom > box.top - gap)
        return np.flatnonzero(rows & (left < box.right + gap) & (right > box.left - gap)).tolist()

    def near(self, box: Box, gap: int = 0) -> list[T]:
        """Those items."""
        return [self.items[i] for i in self.places(box, gap)]


def reframe(crop: np.ndarray, box: Box, target: Box) -> np.ndarray:
    """A crop that covers `box`, cut and padded with zeros to cover `target`."""
    out = np.zeros((*crop.shape[:-2], *target.shape), crop.dtype)
    if box.touches(target):
        both = box.meet(target)
        out[..., *both.within(target)] = crop[..., *both.within(box)]
    return out


def union(masks: Iterable[tuple[np.ndarray, Box]], target: Box) -> np.ndarray:
    """The pixels of `target` that any of the masks covers, each given with its box."""
    out = np.zeros(target.shape, bool)
    for mask, box in masks:
        if box.touches(target):
            both = box.meet(target)
            out[both.within(target)] |= mask[both.within(box)]
    return out


def shared_area(mask: np.ndarray, box: Box, other: np.ndarray, other_box: Box) -> int:
    """The pixels that two masks have in common."""
    return int(np.count_nonzero(mask & reframe(other, other_box, box)))


def close(mask: np.ndarray, radius: int) -> np.ndarray:
    """Bridge gaps of up to twice `radius`, but not those to the frame's edge."""
    if radius == 0:
        return mask
    padded = np.zeros((mask.shape[0] + 2 * radius, mask.shape[1] + 2 * radius), bool)
    padded[radius:-radius, radius:-radius] = mask
    return erode(dilate(padded, radius), radius)[radius:-radius, radius:-radius]


def across_outline(mask: np.ndarray, reach: int) -> tuple[np.ndarray, np.ndarray]:
    """Flat indices of pairs of pixels that straddle the mask's outline, `reach` pixels in and 2 out."""
    height, width = mask.shape
    rows, columns = np.divmod(np.flatnonzero(mask & ~erode(mask, 1)), width)
    # For each of four directions: the next two pixels outwards, the one `reach` inwards, and the rim's own.
    steps = np.array([1, 2, 1 - reach, 0])[:, None, None]
    y, x = rows + steps * [[0], [0], [1], [-1]], columns + steps * [[1], [-1], [0], [0]]
    flat = (y * width + x)[:, ((y[1:3] >= 0) & (y[1:3] < height) & (x[1:3] >= 0) & (x[1:3] < width)).all(0)]
    flat = flat[:, ~mask.take(flat[:2]).any(0)]
    return np.where(mask.take(flat[2]), flat[2], flat[3]), flat[1]


def components(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The connected parts numbered from 1, and the area of each number; that of 0 is given as 0."""
    parts, labels = find_blobs(mask[None], diagonal=False), np.zeros(mask.shape, np.int32)
    _, start, stop, part = parts.runs.T
    labels[mask] = (part + 1).repeat(stop - start)
    return labels, np.r_[0, parts.areas]


def nearest_pixels(mask: np.ndarray) -> np.ndarray:
    """(2, y, x): the row and the column of the mask's pixel that is nearest to each."""
    from scipy import ndimage  # only corrections need it, and it is slow to import

    return ndimage.distance_transform_edt(~mask, return_distances=False, return_indices=True)


def filled(mask: np.ndarray) -> np.ndarray:
    """The mask without holes."""
    return fill_holes(mask[None].copy(), mask[None], np.inf)[0]


def fill_holes(masks: np.ndarray, faint: np.ndarray, area: float) -> np.ndarray:
    """Fill, in place, the holes in a stack of masks that have less than this `area` or are mostly `faint`.

    The background that is seen through a real hole does not differ at all.
    """
    gaps = find_blobs(~masks, diagonal=False)
    holes = gaps.enclosed(masks.shape[1:])
    gaps.flip(holes & ((gaps.areas < area) | (2 * gaps.count(faint, holes) > gaps.areas)), masks)
    return masks


def count_walls(solid: np.ndarray, passable: np.ndarray) -> np.ndarray:
    """For each passable pixel, in how many of four directions a line through passable ones ends on a solid one.

    The masks are (n, y, x) stacks. Solid pixels count 4.
    """
    walls = np.zeros(solid.shape, np.uint8)
    solid, passable = (np.ascontiguousarray(mask).view(np.uint8) for mask in (solid, passable))
    _count_walls(solid, passable, np.empty(solid.shape[2], np.uint8), walls)
    return walls


@kernel
def _count_walls(solid: np.ndarray, passable: np.ndarray, reached: np.ndarray, walls: np.ndarray) -> None:
    """The masks hold 0 or 1, and `walls` zeros. `reached` is room for one row."""
    count, height, width = solid.shape
    for n in range(count):
        for backwards in range(2):
            for x in range(width):
                reached[x] = 0
            for i in range(height):
                y = height - 1 - i if backwards else i
                wall, way, row = solid[n, y], passable[n, y], walls[n, y]
                walled = left = right = np.uint8(0)
                for x in range(width):
                    reached[x] = wall[x] | (reached[x] & way[x])
                    row[x] += reached[x]
                    walled |= wall[x]
                for j in range(width if walled and backwards else 0):  # both ways at once, which share the waiting
                    at = np.uint64(width - 1 - j)
                    left, right = wall[j] | (left & way[j]), wall[at] | (right & way[at])
                    row[j] += left
                    row[at] += right


def without_specks(mask: np.ndarray, area: float) -> np.ndarray:
    """The connected parts of at least `area` pixels."""
    parts, out = find_blobs(mask[None], diagonal=False), mask.copy()
    parts.flip(parts.areas < area, out[None])
    return out
