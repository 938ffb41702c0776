"""Labels in any of the forms in which users give them."""

from dataclasses import replace
from typing import Any

import numpy as np

from napari_spacetime.core.clip import Clip
from napari_spacetime.core.lazy import Volume, fetch
from napari_spacetime.core.parts import Placed, part_under
from napari_spacetime.core.result import Result
from napari_spacetime.errors import SpacetimeError

_ATTRIBUTES = ("labels", "visible", "beating")
"""What stands for a result's labels: the first of these that it has."""
_LARGEST = 2**32 - 1


def result_behind(labels: Any) -> Any:
    """The result that `labels` are, or that they are a layer of. Its numbers follow the things already."""
    return labels if isinstance(labels, Result) else labels.result if isinstance(labels, Placed) else None


def parents_in(result: Any) -> dict[int, int]:
    """The mother of each label that has one in the `lineage` of a result, if it has that."""
    if (lineage := getattr(result, "lineage", None)) is None:
        return {}
    daughters = lineage[lineage["parent"] > 0]
    return dict(zip(daughters["label"].tolist(), daughters["parent"].tolist(), strict=True))


def ground_labels(result: Any) -> tuple[int, ...]:
    """The regions of a grouping in which nothing happens. They are neither measured nor drawn."""
    if getattr(result, "kind", None) != "grouping":
        return ()
    return tuple(result.regions["label"][result.regions["alive"].eq(False)].tolist())


def place_labels(clip: Clip, labels: Any, things: bool = False) -> tuple[Clip, Volume]:
    """The part of the clip that `labels` cover, and they as a (y, x) array or a (t, y, x) volume of its size.

    A grouping's background is left out and, for `things`, so are its fields, such as water or a sheet of cells.
    """
    if labels is None:
        return clip, np.ones(clip.shape[1:], np.uint8)
    if isinstance(labels, Result):
        name = next((name for name in _ATTRIBUTES if hasattr(labels, name)), None)
        if name is None:
            raise SpacetimeError(f"The {labels.kind} has no labels; give a grouping, or an array of labels.")
        if name == "beating":  # a map has no frames of its own
            clip = part_under(clip, labels.geometry, getattr(labels, "shape", ()))
        labels = Placed(getattr(labels, name), labels.geometry, ground_labels(labels), result=labels)
    if isinstance(labels, Placed):
        if things and getattr(labels.result, "kind", None) == "grouping":
            regions = labels.result.regions
            labels = replace(labels, ignored=tuple(regions["label"][regions["thing"].eq(False)].tolist()))
        clip, labels = labels.on(clip)
    elif isinstance(labels, Clip):
        labels = labels.data
    elif isinstance(labels, list | tuple):
        labels = np.asarray(labels)
    if not hasattr(labels, "dtype") or np.dtype(labels.dtype).kind not in "buif":
        raise SpacetimeError(f"Labels are a result or an array of whole numbers, not a {type(labels).__name__}.")
    shape = tuple(labels.shape)
    if shape in (clip.shape[1:], (1, *clip.shape[1:])):
        return clip, whole_numbers(fetch(labels).reshape(clip.shape[1:])).copy()
    if shape != clip.shape:
        raise SpacetimeError(f"Labels of {shape} fit neither the clip's {clip.shape} nor one of its frames.")
    return clip, labels


def whole_numbers(labels: np.ndarray) -> np.ndarray:
    """Labels in memory as unsigned integers."""
    if labels.dtype.kind in "bu" and labels.dtype.itemsize <= 4:
        return labels.view(np.uint8) if labels.dtype == bool else labels
    fractions = labels.dtype.kind == "f" and not (labels == np.rint(labels)).all()
    if fractions or labels.min() < 0 or labels.max() > _LARGEST:
        raise SpacetimeError(f"Labels must be whole numbers from 0 to {_LARGEST:,}, with 0 for the background.")
    return labels.astype(np.uint32)
