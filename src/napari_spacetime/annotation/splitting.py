"""Dividing one label: where a grouping's merge tree divides it, or between strokes."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import ndimage as ndi
from skimage.graph import MCP_Geometric

from napari_spacetime.annotation.examples import Examples
from napari_spacetime.annotation.shapes import bounds
from napari_spacetime.annotation.strokes import Stroke, paint_strokes
from napari_spacetime.core import scratch
from napari_spacetime.core.clip import Clip
from napari_spacetime.core.progress import Progress
from napari_spacetime.core.progress import span as part_of
from napari_spacetime.errors import SpacetimeError

_SLIVER = 0.02
"""A share of a label that is too small to be what the user wants split off."""
_DETOUR = 6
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


def divided(
    clip: Clip, mask_at: Callable[[int], np.ndarray], strokes: list[Stroke], span: range, progress: Progress
) -> Iterator[tuple[int, np.ndarray]]:
    """For the frames of `span`, the label of the stroke that each pixel of the mask goes with, and -1 elsewhere.

    A pixel goes with the nearest stroke, where crossing what looks like another stroke is a detour. So unlike things
    part at their border, and like things in the middle. In frames without strokes, the last frame's parts stand in.
    """
    first = min((stroke.frame for stroke in strokes), key=lambda t: (t not in span, t))
    reach = range(min(span.start, first), max(span.stop, first + 1))
    examples = Examples.gather(clip, strokes, {}, part_of(progress, 0, 0.1))
    labels = np.array(list(examples.cells))
    verdicts = scratch.allocate((len(reach), *clip.shape[1:]), np.uint8)
    for t, frame in examples.classify(clip, reach, True, part_of(progress, 0.1, 0.5)):
        verdicts[t - reach.start] = np.searchsorted(labels, frame)
    start = cores = np.full(clip.shape[1:], -1)
    for done, t in enumerate([*range(first, reach.stop), *range(first - 1, reach.start - 1, -1)]):
        progress("Splitting", 0.5 + done / len(reach) / 2)
        painted = paint_strokes(strokes, t, clip.shape[1:])
        seeds = np.where(painted >= 0, np.searchsorted(labels, painted), start if t == first - 1 else cores)
        mask = mask_at(t)
        if mask.any():
            sides, cores = _nearest(mask, seeds, verdicts[t - reach.start], len(labels))
            start = cores if t == first else start
            if t in span:
                yield t, np.where(mask, labels[sides], -1)


def _nearest(mask: np.ndarray, seeds: np.ndarray, verdict: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The side that each pixel goes with, and the same only for the core of each side."""
    box = bounds(mask)
    step = int(np.ceil(np.sqrt(mask[box].size / _WORKING_PIXELS)))
    inside, sown, judged = (plane[box][::step, ::step] for plane in (mask, seeds, verdict))
    depth = ndi.distance_transform_edt(np.pad(inside, 1))[1:-1, 1:-1]
    slowness = np.where(inside, 1 + depth.max() / (depth + 1), np.inf)  # fronts meet in a narrow neck
    distances = np.full((count, *inside.shape), np.inf)
    for side in range(count):
        if (starts := np.argwhere(inside & (sown == side))).size:
            distances[side] = MCP_Geometric(slowness * np.where(judged == side, 1, _DETOUR)).find_costs(starts)[0]
    reached = np.isfinite(distances.min(0))
    nearest = np.where(reached, distances.argmin(0), -1)
    inner = np.full(inside.shape, -1)
    for side in np.unique(nearest[reached]):
        within = ndi.distance_transform_edt(np.pad(nearest == side, 1))[1:-1, 1:-1]
        inner[within > within.max() / 2] = side

    def enlarged(plane: np.ndarray) -> np.ndarray:
        whole = np.full(mask.shape, -1)
        whole[box] = plane.repeat(step, 0).repeat(step, 1)[: mask[box].shape[0], : mask[box].shape[1]]
        return whole

    sides = enlarged(ndi.grey_dilation(nearest, 3) * ~inside + nearest * inside)
    return np.where(sides >= 0, sides, verdict), enlarged(inner)
