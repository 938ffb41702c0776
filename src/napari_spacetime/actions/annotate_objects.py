"""Correcting a discovery in the viewer. Each correction is one undo step, and all its layers follow."""

import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from app_model.types import KeyCode, KeyMod
from napari.components import ViewerModel
from napari.layers import Layer
from numpy.typing import ArrayLike

from napari_spacetime.actions.layers import is_edited, layers_of, result_of, tags_in
from napari_spacetime.actions.results import replace_result
from napari_spacetime.actions.source import find_source, unwrap
from napari_spacetime.annotation.strokes import outline_mask
from napari_spacetime.errors import SpacetimeError

if TYPE_CHECKING:
    from napari_spacetime.discovery import Discovery

_MARK = " (corrected)"


@dataclass
class _History:
    versions: "list[Discovery]"
    at: int = 0


_histories: "weakref.WeakKeyDictionary[Layer, _History]" = weakref.WeakKeyDictionary()


def _history(layer: Layer) -> _History:
    history, found = _histories.get(unwrap(layer)), result_of(layer)
    return history if history and history.versions[history.at] is found else _History([found])


def _show(viewer: ViewerModel, layer: Layer, history: _History, at: int) -> Layer:
    new = history.versions[at]
    replace_result(viewer, result_of(layer), new)
    layers = layers_of(viewer, new)
    for shown in layers.values():  # a rerun leaves renamed layers alone
        shown.name = shown.name if _MARK in shown.name else shown.name + _MARK
    history.at = at
    layer = layers["objects"]
    _histories[layer] = history
    viewer = unwrap(viewer)
    layer.bind_key(KeyMod.CtrlCmd | KeyCode.KeyZ, lambda one: _key_step(viewer, one, -1), overwrite=True)
    layer.bind_key(KeyMod.CtrlCmd | KeyMod.Shift | KeyCode.KeyZ, lambda one: _key_step(viewer, one, 1), overwrite=True)
    return layer


def _key_step(viewer: ViewerModel, layer: Layer, steps: int) -> None:
    """The brush's strokes are newer than any correction, since a correction leaves a painted layer behind."""
    if is_edited(layer) or step_corrections(viewer, layer, steps) is None:
        (layer.undo if steps < 0 else layer.redo)()


def correct(viewer: ViewerModel, layer: Layer, edit: "Callable[[Discovery], Discovery]") -> Layer:
    """Show `edit(discovery)` in place of that in an objects `layer`, and return the layer that now shows it."""
    tag, history = tags_in(viewer)[unwrap(layer)], _history(layer)
    clip = find_source(viewer, tag.source).clip
    needs_frames = clip is not None and tag.source.clip is None and not tag.is_part  # to recompute the foreground
    corrected = edit(tag.result.with_source(clip) if needs_frames else tag.result)
    return _show(viewer, layer, _History([*history.versions[: history.at + 1], corrected]), history.at + 1)


def step_corrections(viewer: ViewerModel, layer: Layer, steps: int) -> Layer | None:
    """Undo (-1) or redo (1) a correction. None if there is none."""
    history = _history(layer)
    at = history.at + steps
    return _show(viewer, layer, history, at) if 0 <= at < len(history.versions) else None


def outlined(found: "Discovery", label: int, points: ArrayLike, erase: bool = False) -> "Discovery":
    """Add the inside of a path of (y, x) points to an object's whole mask, or `erase` it; see `Annotation.outline`."""
    from napari_spacetime.annotation.shapes import redrawn

    mask = np.asarray(found.masks[label - 1])
    inside = outline_mask(points, mask.shape)
    return found.with_mask(label, mask & ~inside if erase else redrawn(mask, inside))


def with_event(found: "Discovery", label: int, frame: int, arrival: bool) -> "Discovery":
    """Make `frame` the first with an object, in the stay that is on or next; or the first without, in the last one."""
    present = np.asarray(found.present[label - 1])
    stays = np.flatnonzero(np.diff(present, prepend=False, append=False)).reshape(-1, 2).tolist()
    if arrival:
        if not any(stop > frame for _, stop in stays):  # it comes back
            stays.append([frame, len(present)])
        next(stay for stay in stays if stay[1] > frame)[0] = frame
    elif begun := [stay for stay in stays if stay[0] < frame]:
        begun[-1][1] = frame
    else:
        raise SpacetimeError(f"Object {label} has not arrived by this frame, so it cannot leave here.")
    return found.with_stays(label, [(start, stop) for start, stop in stays])
