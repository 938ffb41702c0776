"""Which detections are one object: the parts on either side of an occluder, and a thing that comes back."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from napari_spacetime.core.box import Box
from napari_spacetime.core.planes import blur, dilate, erode
from napari_spacetime.discovery.images.masks import BoxIndex, reframe, union
from napari_spacetime.discovery.images.planes import distance
from napari_spacetime.discovery.model.scene import ARRIVAL, DEPARTURE, FRAME, Model, SceneObject, united
from napari_spacetime.discovery.outlines.change import texture_kept

_APART = 3
"""The parts on either side of an occluder lie within so many of their own lengths."""
_ON_TOP, _HIDDEN_LINE = 0.15, 0.8
"""An occluder lies over less than the first share of each part, and over the second of the line between them."""
_COMMON, _CHANGED = 0.5, 0.2
"""A thing that is put back shares the first part of its mask with its last stay, and differs in the second part."""
_ALIKE, _ALIKE_IN_TEXTURE, _SAME_TEXTURE = 0.3, 0.7, 0.8
"""Its colours differ by the first share of its contrast, or by the second if its slopes correlate by the third."""


def identify(model: Model, checkpoint: Callable[[], None]) -> Model:
    """The model with such detections united, and its objects in order of arrival."""
    for same in (_split_by_occluder, _returned):
        known: BoxIndex[SceneObject] = BoxIndex()
        for item in model.objects:
            checkpoint()
            reach = max(item.box.shape) * _APART if same is _split_by_occluder else 0
            wholes = ((i, whole) for i in known.places(item.box, reach) if (whole := same(model, known.items[i], item)))
            index, whole = next(wholes, (len(known.items), item))
            known.put(index, whole, whole.box)
        model = replace(model, objects=tuple(known.items))
    return replace(model, objects=tuple(sorted(model.objects, key=lambda t: (t.stays[0, ARRIVAL, FRAME], t.box))))


def _throughout(model: Model, start: int, stop: int, box: Box, besides: tuple[SceneObject, ...]) -> np.ndarray:
    """The pixels of `box` that other objects cover from frame `start` to `stop`, give or take a sample or two."""
    slack = 2 * model.step - 2

    def lasts(item: SceneObject) -> bool:
        return any(first <= start + slack and end >= stop - slack for first, end in item.stays[..., FRAME])

    return union(((o.mask, o.box) for o in model.box_index.near(box) if o not in besides and lasts(o)), box)


def _split_by_occluder(model: Model, one: SceneObject, other: SceneObject) -> SceneObject | None:
    start, stop = one.stays[0, :, FRAME].tolist()
    if max(abs(start - other.stays[0, ARRIVAL, FRAME]), abs(stop - other.stays[0, DEPARTURE, FRAME])) > model.step:
        return None
    box = one.box.join(other.box)
    cover = _throughout(model, start, stop, box, (one, other))
    masks = [reframe(item.mask, item.box, box) for item in (one, other)]
    # Something that both lie on is no occluder, and one that cuts them has a long border with each.
    if any(cover[mask].mean() > _ON_TOP or (dilate(cover, 2) & mask).sum() < np.sqrt(mask.sum()) for mask in masks):
        return None
    centres = [np.argwhere(mask).mean(0) for mask in masks]
    line = np.linspace(centres[0], centres[1], 100).round().astype(int).T
    between = ~dilate(masks[0] | masks[1], 1)[*line]
    return united([one, other]) if between.any() and cover[*line][between].mean() > _HIDDEN_LINE else None


def _returned(model: Model, one: SceneObject, other: SceneObject) -> SceneObject | None:
    (start, stop), spans = other.stays[0, :, FRAME].tolist(), one.stays[..., FRAME]
    if model.shot_at(start) is not model.shot_at(spans[0, 0]):
        return None
    box = one.box.join(other.box)
    first, second = (reframe(item.mask, item.box, box) for item in (one, other))
    both = first & second
    if both.sum() < _COMMON * min(first.sum(), second.sum()):
        return None
    lost = first & ~second & ~_throughout(model, start, stop, box, (one, other))
    gained = second & ~first & ~_throughout(model, spans[0, 0], spans[0, 1], box, (one, other))
    if (lost | gained).sum() > _CHANGED * both.sum():
        return None
    appearances = [reframe(item.appearance, item.box, box) for item in (one, other)]
    first_look, second_look = (blur(appearance * both) for appearance in appearances)
    apart = distance(first_look, second_look)[both].mean()
    # Under other light it keeps its texture, if not its colours.
    alike = _ALIKE_IN_TEXTURE if texture_kept(first_look, second_look, erode(both, 3)) > _SAME_TEXTURE else _ALIKE
    if apart > alike * distance(appearances[0], model.shot_at(start).background[:, *box.slices])[both].mean():
        return None
    return united([one, other])
