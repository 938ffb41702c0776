"""Correcting a model. Each function checks what the user gave, and returns a new model."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from napari_spacetime.core.box import Box
from napari_spacetime.core.clip import read_frames
from napari_spacetime.core.lazy import Volume
from napari_spacetime.discovery.images.cells import Grid
from napari_spacetime.discovery.images.masks import nearest_pixels, reframe
from napari_spacetime.discovery.images.planes import distance, evenly_spaced, median
from napari_spacetime.discovery.model import scene
from napari_spacetime.discovery.model.scene import ARRIVAL, DEPARTURE, FRAME, Model, SceneObject, ShotModel
from napari_spacetime.discovery.model.tables import event_keys
from napari_spacetime.discovery.shots.steadier import Steadier
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.settings.discovery import DiscoverySettings

_SAME = 0.7
"""The share of a mask that has to agree for a sample to show the same thing."""
_PASSER_SAMPLES = 6
"""Samples for which a passer-by may hide it."""


def index_of(model: Model, label: int) -> int:
    """The index of the object with this label."""
    if not isinstance(label, int | np.integer) or not 1 <= label <= len(model.objects):
        known = f"the labels are 1 to {len(model.objects)}" if model.objects else "no objects were found"
        raise SpacetimeError(f"There is no object {label}; {known}.")
    return int(label) - 1


def _indices(model: Model, labels: int | Iterable[int]) -> list[int]:
    return sorted({index_of(model, label) for label in (labels if isinstance(labels, Iterable) else [labels])})


def _swapped(model: Model, index: int, item: SceneObject) -> Model:
    return replace(model, objects=(*model.objects[:index], item, *model.objects[index + 1 :]))


def delete(model: Model, labels: int | Iterable[int]) -> Model:
    """Without these objects."""
    gone = _indices(model, labels)
    return replace(model, objects=tuple(item for i, item in enumerate(model.objects) if i not in gone))


def merge(model: Model, labels: Iterable[int]) -> Model:
    """With these objects as one, in the place of the first."""
    indices = _indices(model, labels)
    if len(indices) < 2:
        raise SpacetimeError("Choose two objects or more to merge.")
    merged = _swapped(model, indices[0], scene.united([model.objects[i] for i in indices]))
    return delete(merged, [i + 1 for i in indices[1:]])


def _checked_stays(model: Model, stays: Sequence[tuple[int, int]]) -> np.ndarray:
    spans, frames = np.array(stays, object), model.shape[0]
    if spans.ndim != 2 or spans.shape[1] != 2 or not all(isinstance(t, int | np.integer) for t in spans.flat):
        raise SpacetimeError("Give one stay or more as (start, stop) frames; to remove the object, delete it.")
    for start, stop in spans:
        if not 0 <= start < stop <= frames:
            raise SpacetimeError(f"A stay from {start} to {stop} is not a range within the {frames} frames.")
    return spans.astype(int)[..., None].repeat(3, 2)


def _checked_mask(model: Model, mask: Any, if_empty: str = "to remove the object, delete it") -> np.ndarray:
    whole = np.asarray(mask).astype(bool)
    if whole.shape != model.shape[1:]:
        raise SpacetimeError(f"The mask's shape is {whole.shape}, and the frames' is {model.shape[1:]}.")
    if not whole.any():
        raise SpacetimeError(f"The mask is empty; {if_empty}.")
    return whole


def with_stays(model: Model, label: int, stays: Sequence[tuple[int, int]]) -> Model:
    """With an object present in these (start, stop) ranges. Events that did not move keep their windows."""
    index = index_of(model, label)
    old, new = model.objects[index].stays, _checked_stays(model, stays)
    for stay, end in np.ndindex(new.shape[:2]):
        for same in old[old[:, end, FRAME] == new[stay, end, FRAME], end]:
            new[stay, end] = same
    return _swapped(model, index, replace(model.objects[index], stays=scene.joined_stays(new)))


def move_event(model: Model, row: int, frame: int, origin: int) -> Model:
    """With the event in a row of the events table at another of the source's frames."""
    keys = event_keys(model)
    if not isinstance(row, int | np.integer) or not 0 <= row < len(keys):
        raise SpacetimeError(f"There is no event in row {row}; the table has {len(keys)}.")
    index, stay, end = keys[row]
    spans = model.objects[index].stays[..., FRAME].tolist()
    low, high = (0, spans[stay][DEPARTURE] - 1) if end == ARRIVAL else (spans[stay][ARRIVAL] + 1, model.shape[0])
    if not isinstance(frame, int | np.integer) or not low <= frame - origin <= high:
        name = "arrival" if end == ARRIVAL else "departure"
        raise SpacetimeError(f"This {name} can move to frames {low + origin} to {high + origin}, not to {frame}.")
    spans[stay][end] = int(frame - origin)
    return with_stays(model, index + 1, spans)


def with_mask(model: Model, label: int, mask: Any, frames: Volume | None) -> Model:
    """With another whole mask for an object.

    Added pixels lie behind the other objects there. They take their colours from the `frames` in which none of those
    covers them, or else from the nearest old pixel.
    """
    index, whole = index_of(model, label), _checked_mask(model, mask)
    item, tight = model.objects[index], Box.around(*np.nonzero(whole))
    box = tight.join(item.box)
    had = reframe(item.mask, item.box, box)
    appearance = reframe(item.appearance, item.box, box)[:, *nearest_pixels(had)]
    if frames is not None and (whole[box.slices] & ~had).any():
        times = evenly_spaced(np.flatnonzero(scene.presence(item.stays, model.shape[0]))).tolist()
        pictures = np.stack([model.crop(read_frames(frames, t), t, box) for t in times])
        for picture, t in zip(pictures, times, strict=True):
            picture[:, model.front(tuple(i for i in model.present(t) if i != index), box) > 0] = np.nan
        seen = median(pictures)
        appearance = np.where(had | np.isnan(seen), appearance, seen)
    depth = reframe((item.depth + 1) * item.mask, item.box, tight)
    appearance = reframe(appearance, box, tight)
    kept = reframe(had, box, tight)
    others = {
        start: np.where(kept, reframe(crop, item.box, tight), appearance)
        for start, crop in item.other_appearances.items()
    }
    new = SceneObject(tight, whole[tight.slices].copy(), appearance, depth, item.stays, item.wobbles, others)
    raised = tuple(replace(other, depth=other.depth + 1) for other in model.objects)
    return _swapped(replace(model, objects=raised), index, new)


def add(model: Model, mask: Any, stays: Sequence[tuple[int, int]], frames: Volume | None) -> Model:
    """With a new last object, in front of the others. It looks as the `frames` show it during its stays."""
    whole, spans = _checked_mask(model, mask), scene.joined_stays(_checked_stays(model, stays))
    if frames is None:
        raise SpacetimeError("A new object takes its appearance from the clip; open the clip, or call with_source.")
    box = Box.around(*np.nonzero(whole))
    inside = scene.presence(spans, model.shape[0])
    shot = model.shot_at(spans[0, ARRIVAL, FRAME])
    bare, seen = shot.background[:, *box.slices], _typical(model, frames, np.flatnonzero(inside), box)
    depth = np.full(box.shape, max((int(item.depth.max()) + 1 for item in model.objects), default=0), np.uint16)
    item = SceneObject(box, whole[box.slices].copy(), np.where(np.isnan(seen), bare, seen), depth, spans)
    # What was missed may have been taken for the background, which then has to come from the other frames.
    free = shot.start + np.flatnonzero(~inside[shot.start : shot.stop])
    if len(free) and distance(item.appearance, bare)[item.mask].mean() < model.photometry.typical_tolerance:
        model = _repainted(model, shot, box, item.mask, _typical(model, frames, free, box))
    return replace(model, objects=(*model.objects, item))


def with_background(model: Model, mask: Any, frame: int, frames: Volume | None, settings: DiscoverySettings) -> Model:
    """With the background within a mask as one frame shows it, in the scene's position and light."""
    whole = _checked_mask(model, mask, "mark the part of the background that is wrong")
    if frames is None:
        raise SpacetimeError("The background is taken from the clip; open the clip, or call with_source.")
    shot, present, photometry = model.shot_at(frame), model.present(frame), model.photometry
    box = Box.around(*np.nonzero(whole))
    free = whole[box.slices] & (model.front(present, box) == 0)
    if not free.any():
        raise SpacetimeError("An object covers that area in this frame; choose another frame, or delete the object.")
    values, expected = read_frames(frames, frame), photometry.smooth(model.paint(shot, present, model.frame))
    fit = Steadier(expected, photometry, settings).fit(photometry.smoothed(values), model.registration(frame))
    return _repainted(model, shot, box, free, fit.registration.crop(values, box, photometry))


def _repainted(model: Model, shot: ShotModel, box: Box, mask: np.ndarray, picture: np.ndarray) -> Model:
    """With `picture` as a shot's background within `mask`. Both cover `box`."""
    background = shot.background.copy()
    np.copyto(background[:, *box.slices], picture, where=mask & ~np.isnan(picture))
    change = Grid(model.photometry, model.shape[1:]).pool_planes(background - shot.background)
    new = replace(shot, background=background, restless=shot.restless and shot.restless.rebased(change))
    return replace(model, shots=tuple(new if other is shot else other for other in model.shots))


def _typical(model: Model, frames: Volume, times: np.ndarray, box: Box) -> np.ndarray:
    return median(np.stack([model.crop(read_frames(frames, t), t, box) for t in evenly_spaced(times).tolist()]))


def stay_around(model: Model, mask: Any, frame: int, samples: Volume) -> tuple[int, int]:
    """The run of frames around `frame` in which a mask looks as it does there, to a sample, passers-by aside."""
    whole, shot = _checked_mask(model, mask), model.shot_at(frame)
    box, step, photometry = Box.around(*np.nonzero(whole)), model.step, model.photometry

    def look(k: int) -> np.ndarray:
        return photometry.smooth(model.crop(read_frames(samples, k), k * step, box))

    first, last = -(-shot.start // step), (shot.stop - 1) // step
    centre = min(max(round(frame / step), first), last)
    own, ends = look(centre), []
    tolerance = photometry.tolerance(own)
    for way, limit in ((-1, first), (1, last)):
        end = k = centre
        while k != limit and abs(k - end) < _PASSER_SAMPLES:
            k += way
            end = k if (distance(look(k), own) < tolerance)[whole[box.slices]].mean() > _SAME else end
        ends.append(end)
    start = shot.start if ends[0] == first else ends[0] * step
    return min(start, frame), max(shot.stop if ends[1] == last else ends[1] * step + 1, frame + 1)
