"""Objects outlast what only hides them: another object on top, or a switch of the camera to infrared."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from napari_spacetime.core.lazy import Volume
from napari_spacetime.core.planes import quantile
from napari_spacetime.core.progress import Progress
from napari_spacetime.discovery.events.timing import timed
from napari_spacetime.discovery.images.masks import across_outline, reframe, shared_area
from napari_spacetime.discovery.images.planes import steps_across, texture_plane
from napari_spacetime.discovery.model.scene import (
    ARRIVAL,
    DEPARTURE,
    EARLIEST,
    FRAME,
    LATEST,
    Model,
    SceneObject,
    ShotModel,
    joined_stays,
)

_COVERED, _LARGER = 0.9, 1.1
"""One object covers another if it lies over this share of it and is so many times as large."""
_SAME_VIEW = 0.5
"""Two shots have one view if their edges run the same way: the mean cosine of twice their angle exceeds this."""
_SAME_PLACE = 0.6
"""The intersection over union from which masks on both sides of a cut are one object's."""
_OUTLINED = 1.5
"""An object shows across a cut if its outline is so many times as much of an edge there as its place is without it."""


def under_covers(model: Model, frames: Volume, rest_frames: int, progress: Progress) -> Model:
    """The model with each object that vanished under another staying as long as that one, or until it is seen to go."""
    objects, reopened = list(model.objects), []
    for i, item in enumerate(model.objects):
        stays = item.stays.copy()
        for stay in stays:
            if cover := _cover(model, item, stay[DEPARTURE]):
                j, end = cover
                stay[DEPARTURE] = (end[FRAME], stay[DEPARTURE, EARLIEST], end[LATEST])
                # If it is there again when the cover goes, its next stay begins about then, and joins this one.
                for start in stays[:, ARRIVAL, FRAME]:
                    if end[FRAME] < start <= end[LATEST] + model.step:
                        stay[DEPARTURE, FRAME] = start
                beneath = reframe(item.depth * item.mask + (i > j), item.box, objects[j].box)
                objects[j] = replace(objects[j], depth=np.maximum(objects[j].depth, beneath).astype(np.uint16))
        last, stop = stays[-1, DEPARTURE], model.shot_at(stays[-1, ARRIVAL, FRAME]).stop
        if item.stays[-1, DEPARTURE, FRAME] < last[FRAME] < stop:
            reopened.append((i, last.copy()))
        objects[i] = replace(objects[i], stays=joined_stays(stays))
    model = replace(model, objects=tuple(objects))
    return _glimpsed(model, reopened, frames, rest_frames, progress) if reopened else model


def _cover(model: Model, item: SceneObject, departure: np.ndarray) -> tuple[int, np.ndarray] | None:
    """The index and the departure of an object that came over `item` before anything showed that it had left."""
    for j in model.box_index.places(item.box):
        other = model.objects[j]
        for arrival, end in other.stays:
            at_once = arrival[EARLIEST] <= departure[LATEST] and departure[EARLIEST] <= arrival[LATEST] + model.step
            within = model.shot_at(departure[FRAME] - 1).stop > departure[FRAME] < end[FRAME]
            if not (at_once and within and other.mask.sum() > _LARGER * item.mask.sum()):
                continue
            if reframe(other.mask, other.box, item.box)[item.mask].mean() > _COVERED:
                return j, end
    return None


def _glimpsed(
    model: Model, reopened: list[tuple[int, np.ndarray]], frames: Volume, rest_frames: int, progress: Progress
) -> Model:
    """An object may lie there for less than a rest once its cover has gone, which no signature has recorded."""
    trial = list(model.objects)
    for i, departure in reopened:
        stays = trial[i].stays.copy()
        latest = min(departure[LATEST] + rest_frames, model.shot_at(departure[FRAME]).stop)
        stays[-1, DEPARTURE] = (latest, departure[FRAME], latest)
        trial[i] = replace(trial[i], stays=stays)
    events = [(i, len(trial[i].stays) - 1, DEPARTURE) for i, _ in reopened]
    found, objects = timed(replace(model, objects=tuple(trial)), frames, progress, events), list(model.objects)
    for i, departure in reopened:
        if found.objects[i] is not trial[i] and found.objects[i].stays[-1, DEPARTURE, EARLIEST] > departure[FRAME]:
            objects[i] = found.objects[i]
    return replace(model, objects=tuple(objects))


def across_cuts(model: Model) -> Model:
    """The model with its objects carried over each cut that keeps the view, wherever they show on both sides."""
    cuts = [(a, b) for a, b in pairwise(model.shots) if a.stop == b.start and _same_view(model, a, b)]
    for before, after in cuts:
        model = _carried(model, before, after, DEPARTURE)
    for before, after in reversed(cuts):
        model = _carried(model, after, before, ARRIVAL)
    return model


def _same_view(model: Model, before: ShotModel, after: ShotModel) -> bool:
    sides = (before, after.start - 1), (after, after.start)
    pictures = (model.paint(shot, model.present(t), model.frame) for shot, t in sides)
    slopes = (np.gradient(texture_plane(model.photometry.smooth(picture))) for picture in pictures)
    one, other = (right + 1j * down for down, right in slopes)
    product = one * other.conj()
    return bool((product**2 / (np.abs(product) + 1e-12)).real.sum() > _SAME_VIEW * np.abs(product).sum())


def _carried(model: Model, here: ShotModel, there: ShotModel, end: int) -> Model:
    """Extend the stays that have their `end` at the cut from `here` into the shot `there`."""
    cut, far = (there.start, there.stop) if end == DEPARTURE else (there.stop, there.start)
    objects: list[SceneObject | None] = list(model.objects)
    for i, item in enumerate(model.objects):
        if objects[i] is None or cut not in item.stays[:, end, FRAME]:
            continue
        near = model.box_index.places(item.box)
        partners = (j for j in near if objects[j] and cut in model.objects[j].stays[:, 1 - end, FRAME])
        if (j := next((j for j in partners if _overlap(item, model.objects[j]) > _SAME_PLACE), None)) is not None:
            other, objects[j] = model.objects[j], None
            stays, appearance = other.stays, model.paint(there, (j,), item.box)
        elif _shows(model, item, here, there):  # it never moves there, so it was taken for background
            stays, appearance = np.sort([cut, far])[None, :, None].repeat(3, 2), model.paint(there, (), item.box)
        else:
            continue
        stays = joined_stays(np.concatenate([item.stays, stays]))
        objects[i] = replace(item, stays=stays, other_appearances=item.other_appearances | {there.start: appearance})
    return replace(model, objects=tuple(item for item in objects if item))


def _overlap(one: SceneObject, other: SceneObject) -> float:
    both = shared_area(one.mask, one.box, other.mask, other.box)
    return float(both / (one.mask.sum() + other.mask.sum() - both))


def _shows(model: Model, item: SceneObject, here: ShotModel, there: ShotModel) -> bool:
    """Whether the object's outline is an edge in the background `there`, and not in the one `here`."""
    box = item.box.grown(4, model.shape[1:])
    pairs = across_outline(reframe(item.mask, item.box, box), 2)
    pictures = (model.photometry.smooth(shot.background[:, *box.slices]) for shot in (here, there))
    without, shown = (quantile(steps_across(picture, pairs), 0.5) for picture in pictures)
    return shown > max(_OUTLINED * without, model.photometry.typical_tolerance)
