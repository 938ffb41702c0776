"""Dividing one label: into its separate things, where a grouping's merge tree divides it, or between strokes."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import ndimage as ndi
from skimage.graph import MCP_Geometric

from napari_spacetime.annotation.classifying import BEHAVIOUR
from napari_spacetime.annotation.examples import Samples, classify, under_strokes
from napari_spacetime.annotation.shapes import bounds, parts
from napari_spacetime.annotation.strokes import Stroke, paint_strokes
from napari_spacetime.core import scratch
from napari_spacetime.core.clip import Clip
from napari_spacetime.core.progress import Progress
from napari_spacetime.core.progress import span as part_of
from napari_spacetime.core.pyramid import resample
from napari_spacetime.errors import SpacetimeError

_SLIVER = 0.02
"""A share of a label that is too small to be what the user wants split off."""
_OTHER_THING = 0.1
"""From this share of a label, its pieces that lie apart from a click are other things, and not crumbs."""
_DETOUR = 20
"""How many times as far it is across pixels that the classifier gives to another stroke."""
_WORKING_PIXELS = 2**16


def branch(grouping: Any, voxels: Counter[int], piece: int) -> np.ndarray:
    """The pieces that go with `piece` at the first fork of the merge tree that divides a label with these `voxels`."""
    pieces, counts = np.array(list(voxels.items())).T
    while True:
        lookup = np.asarray(grouping.lookup)
        together = lookup[pieces] == lookup[piece]
        last = np.count_nonzero(together) == 1
        if counts[~together].sum() > _SLIVER * counts.sum():
            return pieces[together]
        if last:
            raise SpacetimeError("The grouping has no finer regions within this label; split it by strokes instead.")
        grouping = grouping.split(int(lookup[piece]))


def separate_thing(mask: np.ndarray, y: int, x: int) -> np.ndarray | None:
    """The thing at a pixel of a mask, if the mask has another of some size that does not touch it."""
    thing = next(part for part in parts(mask) if part[y, x])
    return thing if (mask & ~thing).sum() > _OTHER_THING * mask.sum() else None


def parted(
    mask_at: Callable[[int], np.ndarray], thing: np.ndarray, first: int, span: range, progress: Progress
) -> Iterator[tuple[int, np.ndarray]]:
    """For the frames of `span`, the pixels of the mask that go with a `thing` of the frame `first`.

    Each frame takes its sides from the last. Where things touch, they part at the neck between them.
    """
    start, reach = np.where(mask_at(first), thing, -1), range(min(span.start, first), max(span.stop, first + 1))
    last = start
    for done, t in enumerate([*range(first, reach.stop), *range(first - 1, reach.start - 1, -1)]):
        progress("Splitting", done / len(reach))
        last = start if t == first - 1 else last
        if not (mask := mask_at(t)).any():
            continue
        if t != first:
            box, closest = bounds(mask | (last >= 0)).slices, np.zeros(mask.shape, int)
            closest[box] = last[box][*ndi.distance_transform_edt(last[box] < 0, None, False, True)]
            cores = np.full(mask.shape, -1)
            cores[box] = _cores(last[box])
            last = _nearest(mask, cores, closest, 1)[0]
        if t in span:
            yield t, last == 1


def divided(
    clip: Clip, mask_at: Callable[[int], np.ndarray], strokes: list[Stroke], span: range, progress: Progress
) -> Iterator[tuple[int, np.ndarray]]:
    """For the frames of `span`, the label of the stroke that each pixel of the mask goes with, and -1 elsewhere.

    A pixel goes with the nearest stroke, where crossing what looks like another stroke is a detour, so that unlike
    things part at their border. Things that are alike, or are blobs joined by a neck, part by their shape alone.
    In frames without strokes, the cores of the last frame's parts stand in for them.
    """
    first = min((stroke.frame for stroke in strokes), key=lambda t: (t not in span, t))
    reach = range(min(span.start, first), max(span.stop, first + 1))
    samples = under_strokes(clip, strokes, part_of(progress, 0, 0.1))
    labels = np.array(list(samples))

    def seeds(t: int, otherwise: np.ndarray) -> np.ndarray:
        painted = paint_strokes(strokes, t, clip.shape[1:])
        return np.where(painted >= 0, np.searchsorted(labels, painted), otherwise)

    predictions = scratch.allocate((len(reach), *clip.shape[1:]), np.uint8)
    for t, frame in classify(samples, clip, reach, True, part_of(progress, 0.1, 0.5)):
        predictions[t - reach.start] = np.searchsorted(labels, frame)
    start = cores = np.full(clip.shape[1:], -1)
    by_shape = _nearest(mask_at(first), seeds(first, cores), predictions[first - reach.start], 1)[0]
    detour = 1 if _alike(samples) or _are_blobs(by_shape, len(labels)) else _DETOUR
    for done, t in enumerate([*range(first, reach.stop), *range(first - 1, reach.start - 1, -1)]):
        progress("Splitting", 0.5 + done / len(reach) / 2)
        cores = start if t == first - 1 else cores
        if (mask := mask_at(t)).any():
            sides, cores = _nearest(mask, seeds(t, cores), predictions[t - reach.start], detour)
            start = cores if t == first else start
            if t in span:
                yield t, np.where(mask, labels[sides], -1)


def _alike(samples: Samples) -> bool:
    """Whether the strokes differ so little in behaviour, contrast and colour that a classifier would learn noise."""
    spread = np.ptp([cells.mean(0) for cells in samples.values()], axis=0)
    return bool(spread[:BEHAVIOUR].mean() < 0.015 and spread[BEHAVIOUR:].max() < 0.5)


def _depth(mask: np.ndarray) -> np.ndarray:
    return ndi.distance_transform_edt(np.pad(mask, 1))[1:-1, 1:-1]


def _cores(sides: np.ndarray) -> np.ndarray:
    """The inner half of each side of a picture, and -1 elsewhere."""
    cores = np.full(sides.shape, -1)
    for side in range(sides.max() + 1):
        depth = _depth(sides == side)
        cores[depth > depth.max() / 2] = side
    return cores


def _are_blobs(sides: np.ndarray, count: int) -> bool:
    """Whether each side is compact, and meets the others only where the whole is narrower than it."""
    depth = _depth(sides >= 0)
    for side in (sides == i for i in range(count)):
        radius, neck = _depth(side).max(), depth[ndi.binary_dilation(side) & ~side].max(initial=0)
        if not side.any() or side.sum() > 2.5 * np.pi * radius**2 or neck > 0.85 * radius:
            return False
    return True


def _nearest(
    mask: np.ndarray, seeds: np.ndarray, prediction: np.ndarray, detour: float
) -> tuple[np.ndarray, np.ndarray]:
    """The side that each pixel of the mask goes with, and the same for the core of each side alone; elsewhere -1."""
    box = bounds(mask).slices
    step = int(np.ceil(np.sqrt(mask[box].size / _WORKING_PIXELS)))
    inside, sown, judged = (plane[box][::step, ::step] for plane in (mask, seeds, prediction))
    depth = _depth(inside)
    slowness = np.where(inside, 1 + depth.max() / (depth + 1), np.inf)  # fronts meet in a narrow neck
    nearest, least = np.full(inside.shape, -1), np.full(inside.shape, np.inf)
    for side in np.unique(sown[inside & (sown >= 0)]):
        costs = slowness * np.where(judged == side, 1, detour)
        distance = MCP_Geometric(costs).find_costs(np.argwhere(inside & (sown == side)))[0]
        nearest[distance < least] = side
        least = np.minimum(least, distance)

    def enlarged(plane: np.ndarray) -> np.ndarray:
        whole = np.full(mask.shape, -1)
        whole[box] = resample(plane, (step, step), mask[box].shape, (1, 1))
        return whole

    sides = enlarged(np.where(inside, nearest, ndi.grey_dilation(nearest, 3)))
    return np.where(mask & (sides < 0), prediction, np.where(mask, sides, -1)), enlarged(_cores(nearest))
