"""Which sightings are one object: the parts on either side of an occluder, and a thing that comes back."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from napari_spacetime.core.box import Box
from napari_spacetime.core.planes import blur, dilate, erode
from napari_spacetime.discovery.images.masks import BoxIndex, reframe
from napari_spacetime.discovery.images.planes import distance
from napari_spacetime.discovery.model.scene import ARRIVAL, DEPARTURE, FRAME, Model, SceneObject, united
from napari_spacetime.discovery.outlines.change import texture_kept


def identify(model: Model, checkpoint: Callable[[], None]) -> Model:
    """The model with such sightings united, and its objects in order of arrival."""
    for same in (_split_by_occluder, _returned):
        known: BoxIndex[SceneObject] = BoxIndex()
        for item in model.objects:
            checkpoint()
            reach = max(item.box.shape) * 3 if same is _split_by_occluder else 0
            wholes = ((i, whole) for i in known.places(item.box, reach) if (whole := same(model, known.items[i], item)))
            index, whole = next(wholes, (len(known.items), item))
            known.put(index, whole, whole.box)
        model = replace(model, objects=tuple(known.items))
    return replace(model, objects=tuple(sorted(model.objects, key=lambda t: (t.stays[0, ARRIVAL, FRAME], t.box))))


def _throughout(model: Model, start: int, stop: int, box: Box, besides: tuple[SceneObject, ...]) -> np.ndarray:
    """The pixels of `box` that other objects cover from frame `start` to `stop`, give or take a sample or two."""
    cover, slack = np.zeros(box.shape, bool), 2 * model.step - 2
    for item in model.box_index.near(box):
        if item not in besides:
            spans = item.stays[..., FRAME]
            if ((spans[:, 0] <= start + slack) & (spans[:, 1] >= stop - slack)).any():
                cover |= reframe(item.mask, item.box, box)
    return cover


def _split_by_occluder(model: Model, one: SceneObject, other: SceneObject) -> SceneObject | None:
    start, stop = one.stays[0, :, FRAME].tolist()
    if max(abs(start - other.stays[0, ARRIVAL, FRAME]), abs(stop - other.stays[0, DEPARTURE, FRAME])) > model.step:
        return None
    box = one.box.join(other.box)
    cover = _throughout(model, start, stop, box, (one, other))
    masks = [reframe(item.mask, item.box, box) for item in (one, other)]
    # Something that both lie on is no occluder, and one that cuts them has a long border with each.
    if any(cover[mask].mean() > 0.15 or (dilate(cover, 2) & mask).sum() < np.sqrt(mask.sum()) for mask in masks):
        return None
    centres = [np.argwhere(mask).mean(0) for mask in masks]
    line = np.linspace(centres[0], centres[1], 100).round().astype(int).T
    between = ~dilate(masks[0] | masks[1], 1)[*line]
    return united([one, other]) if between.any() and cover[*line][between].mean() > 0.8 else None


def _returned(model: Model, one: SceneObject, other: SceneObject) -> SceneObject | None:
    (start, stop), spans = other.stays[0, :, FRAME].tolist(), one.stays[..., FRAME]
    if model.shot_at(start) is not model.shot_at(spans[0, 0]):
        return None
    box = one.box.join(other.box)
    first, second = (reframe(item.mask, item.box, box) for item in (one, other))
    both = first & second
    if both.sum() < 0.5 * min(first.sum(), second.sum()):
        return None
    lost = first & ~second & ~_throughout(model, start, stop, box, (one, other))
    gained = second & ~first & ~_throughout(model, spans[0, 0], spans[0, 1], box, (one, other))
    if (lost | gained).sum() > 0.2 * both.sum():
        return None
    appearances = [reframe(item.appearance, item.box, box) for item in (one, other)]
    first_look, second_look = (blur(appearance * both) for appearance in appearances)
    apart = distance(first_look, second_look)[both].mean()
    # Under other light it keeps its texture, if not its colours.
    alike = 0.7 if texture_kept(first_look, second_look, erode(both, 3)) > 0.8 else 0.3
    if apart > alike * distance(appearances[0], model.shot_at(start).background[:, *box.slices])[both].mean():
        return None
    return _bridged(model, united([one, other]), (one, other))


def _bridged(model: Model, item: SceneObject, parts: tuple[SceneObject, ...]) -> SceneObject:
    """An object that was out of sight only while another, which came and went with the gap, covered it never left."""
    stays = [item.stays[0].copy()]
    for stay in item.stays[1:]:
        gap = np.array([stays[-1][DEPARTURE, FRAME], stay[ARRIVAL, FRAME]])
        if any(
            other not in parts
            and (np.abs(other.stays[..., FRAME] - gap).max(1) <= model.step).any()
            and reframe(other.mask, other.box, item.box)[item.mask].mean() > 0.9
            and other.mask.sum() > 1.1 * item.mask.sum()
            for other in model.box_index.near(item.box)
        ):
            stays[-1][DEPARTURE] = stay[DEPARTURE]
        else:
            stays.append(stay.copy())
    return replace(item, stays=np.array(stays))
