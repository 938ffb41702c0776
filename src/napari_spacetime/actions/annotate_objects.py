"""Correcting a discovery in the viewer. Each correction is one undo step, and all its layers follow."""

import weakref
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from app_model.types import KeyCode, KeyMod
from napari.components import ViewerModel
from napari.layers import Layer
from numpy.typing import ArrayLike

from napari_spacetime.actions.layers import is_edited, layers_of, tag_of
from napari_spacetime.actions.results import replace_result
from napari_spacetime.actions.source import find_source, unwrap
from napari_spacetime.annotation.strokes import outline_mask
from napari_spacetime.errors import SpacetimeError

if TYPE_CHECKING:
    from napari_spacetime.discovery import Discovery

_MARK = " (corrected)"


@dataclass
class _History:
    versions: "list[Discovery]" = field(default_factory=list)
    at: int = 0


_histories: "weakref.WeakKeyDictionary[Layer, _History]" = weakref.WeakKeyDictionary()


def discovery_of(layer: Layer | None) -> "Discovery | None":
    """The discovery of which `layer` shows the visible objects."""
    tag = tag_of(layer)
    return tag.result if tag and tag.role == "objects" else None


def _editable(viewer: ViewerModel, layer: Layer, label: int | None = None) -> "Discovery":
    """The layer's discovery with its frames, so that a correction recomputes the foreground."""
    tag = tag_of(layer)
    if tag is None or discovery_of(layer) is None:
        raise SpacetimeError("Choose the objects layer of a discovery.")
    found = tag.result
    if label is not None and not 1 <= label <= len(found.masks):
        raise SpacetimeError(f"There is no object {label}; select one first.")
    clip = find_source(viewer, tag.source).clip
    return found.with_source(clip) if clip is not None and tag.source.clip is None and not tag.is_part else found


def _history(layer: Layer) -> _History:
    history, found = _histories.get(unwrap(layer)), discovery_of(layer)
    return history if history and history.versions[history.at] is found else _History([found] if found else [])


def _show(viewer: ViewerModel, layer: Layer, history: _History, at: int) -> Layer:
    new = history.versions[at]
    replace_result(viewer, discovery_of(layer), new)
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


def correct(viewer: ViewerModel, layer: Layer, corrected: "Discovery") -> Layer:
    """Show `corrected` in place of the discovery in an objects `layer`, and return the layer that now shows it."""
    history = _history(layer)
    return _show(viewer, layer, _History([*history.versions[: history.at + 1], corrected]), history.at + 1)


def step_corrections(viewer: ViewerModel, layer: Layer, steps: int) -> Layer | None:
    """Undo (-1) or redo (1) a correction. None if there is none."""
    history = _history(layer)
    at = history.at + steps
    return _show(viewer, layer, history, at) if 0 <= at < len(history.versions) else None


def outline_object(viewer: ViewerModel, layer: Layer, label: int, points: ArrayLike, erase: bool = False) -> Layer:
    """Add the inside of a path of (y, x) points to an object's whole mask, or `erase` it; see `Annotation.outline`."""
    from napari_spacetime.annotation.shapes import redrawn

    found = _editable(viewer, layer, label)
    mask = np.asarray(found.masks[label - 1])
    inside = outline_mask(points, mask.shape)
    return correct(viewer, layer, found.with_mask(label, mask & ~inside if erase else redrawn(mask, inside)))


def add_object(viewer: ViewerModel, layer: Layer, points: ArrayLike, frame: int) -> Layer:
    """Add an object that was missed. It stays for as long as its outline holds what it does in `frame`.

    Parameters
    ----------
    viewer : ViewerModel
    layer : Layer
        A discovery's objects layer.
    points : (n, 2) array
        The (y, x) points of a path around it.
    frame : int
        A frame that shows it.

    Returns
    -------
    Layer
        The layer that shows the corrected discovery, in which it has the highest label.
    """
    found = _editable(viewer, layer)
    return correct(viewer, layer, found.add(outline_mask(points, found.shape[1:]), int(frame)))


def take_background(viewer: ViewerModel, layer: Layer, points: ArrayLike, frame: int) -> Layer:
    """Take the background inside a path of (y, x) points from a `frame` that shows it."""
    found = _editable(viewer, layer)
    return correct(viewer, layer, found.with_background(outline_mask(points, found.shape[1:]), int(frame)))


def move_event(viewer: ViewerModel, layer: Layer, label: int, frame: int, arrival: bool) -> Layer:
    """Make `frame` the first with an object, in the stay that is on or next; or the first without, in the last one."""
    found = _editable(viewer, layer, label)
    present = np.asarray(found.present[label - 1])
    if not 0 <= frame < len(present) + (not arrival):
        raise SpacetimeError(f"Frame {frame} is not among the discovery's {len(present)} frames.")
    stays = np.flatnonzero(np.diff(present, prepend=False, append=False)).reshape(-1, 2).tolist()
    if arrival:
        if not any(stop > frame for _, stop in stays):  # it comes back
            stays.append([frame, len(present)])
        next(stay for stay in stays if stay[1] > frame)[0] = frame
    elif begun := [stay for stay in stays if stay[0] < frame]:
        begun[-1][1] = frame
    else:
        raise SpacetimeError(f"Object {label} has not arrived by this frame, so it cannot leave here.")
    return correct(viewer, layer, found.with_stays(label, [(start, stop) for start, stop in stays]))


def merge_objects(viewer: ViewerModel, layer: Layer, labels: list[int]) -> Layer:
    """Make several objects one."""
    return correct(viewer, layer, _editable(viewer, layer).merge(labels))


def delete_objects(viewer: ViewerModel, layer: Layer, labels: list[int]) -> Layer:
    """Remove objects; the rest are numbered anew."""
    return correct(viewer, layer, _editable(viewer, layer).delete(labels))
