"""What is measured: labels in any of their forms, and linking those that were numbered frame by frame."""

from functools import partial
from typing import Any

import numpy as np

from napari_spacetime.core.clip import Clip
from napari_spacetime.core.lazy import LazyVolume, Volume, fetch
from napari_spacetime.core.parts import Placed, part_under
from napari_spacetime.core.result import Result
from napari_spacetime.errors import SpacetimeError

_ATTRIBUTES = ("labels", "visible", "beating")
"""What stands for a result's labels: the first of these that it has."""
_LARGEST = 2**32 - 1
_LEAST_OVERLAP = 0.2
"""Intersection over union, for two labels in successive frames to be one thing."""
_FOLLOWING = 0.8
"""If this share of the things keep their number from frame to frame, the labels are tracks already."""


def ground_labels(result: Any) -> tuple[int, ...]:
    """The regions of a grouping in which nothing happens. They are neither measured nor drawn."""
    if getattr(result, "kind", None) != "grouping":
        return ()
    return tuple(result.regions["label"][~result.regions["alive"]].tolist())


def place_labels(clip: Clip, labels: Any) -> tuple[Clip, Volume]:
    """The part of the clip that `labels` cover, and they as a (y, x) array or a (t, y, x) volume of its size."""
    if labels is None:
        return clip, np.ones(clip.shape[1:], np.uint8)
    if isinstance(labels, Result):
        name = next((name for name in _ATTRIBUTES if hasattr(labels, name)), None)
        if name is None:
            raise SpacetimeError(f"The {labels.kind} has no labels to measure; give a grouping, or an array of labels.")
        if name == "beating":  # a map has no frames of its own
            clip = part_under(clip, labels.geometry, getattr(labels, "shape", ()))
        labels = Placed(getattr(labels, name), labels.geometry, ground_labels(labels))
    if isinstance(labels, Placed):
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
        raise SpacetimeError(f"Labels must be whole numbers from 0 to {_LARGEST:,}, with 0 for what is not measured.")
    return labels.astype(np.uint32)


def number_pixels(frame: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The labels in a frame, in order, and (y, x) int32 places among them: -1 for the label 0."""
    flat = frame.ravel()
    starts = np.r_[0, np.flatnonzero(flat[1:] != flat[:-1]) + 1]  # runs are far fewer than pixels
    present, places = np.unique(flat[starts], return_inverse=True)
    places = (places - (present[0] == 0)).astype(np.int32)
    return present[present > 0], places.repeat(np.diff(starts, append=len(flat))).reshape(frame.shape)


def successors(now: np.ndarray, then: np.ndarray, present: np.ndarray) -> np.ndarray:
    """For each label in one frame, the label that it becomes in the next, or 0. Each is the other's best overlap.

    `now` and `then` are the frames' places from `number_pixels`, and `present` is the later frame's labels.
    """
    sizes = [np.bincount(places.ravel() + 1)[1:] for places in (now, then)]
    both = (now >= 0) & (then >= 0)
    pairs, shared = np.unique(now[both].astype(np.int64) * len(present) + then[both], return_counts=True)
    earlier, later = np.divmod(pairs, max(len(present), 1))
    overlap = shared / (sizes[0][earlier] + sizes[1][later] - shared)
    order = np.argsort(-overlap, kind="stable")
    forwards, backwards = (order[np.unique(side[order], return_index=True)[1]] for side in (earlier, later))
    best = np.intersect1d(forwards, backwards)
    best = best[overlap[best] >= _LEAST_OVERLAP]
    out = np.zeros(len(sizes[0]), np.int64)
    out[earlier[best]] = present[later[best]]
    return out


def needs_linking(labels: np.ndarray, following: np.ndarray) -> bool:
    """Whether things mostly change their numbers, given each row's label and its successor."""
    linked = following > 0
    return bool(np.count_nonzero(labels[linked] == following[linked]) < _FOLLOWING * np.count_nonzero(linked))


def link(frames: np.ndarray, labels: np.ndarray, following: np.ndarray) -> np.ndarray:
    """The track of each row, numbered from 1 in order of appearance. Rows are sorted by frame, and then by label."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    keys, rows = frames.astype(np.int64) << 32 | labels, np.flatnonzero(following)
    later = np.searchsorted(keys, (frames[rows].astype(np.int64) + 1) << 32 | following[rows])
    graph = coo_array((np.ones(len(rows), bool), (rows, later)), (len(keys), len(keys)))
    return connected_components(graph, directed=False)[1].astype(np.int64) + 1


def renumbered(volume: Volume, frames: np.ndarray, tracks: np.ndarray) -> Volume:
    """`volume` with the `tracks` that `link` gave its rows."""
    starts = np.searchsorted(frames, np.arange(volume.shape[0] + 1))
    return LazyVolume(partial(_read_renumbered, volume, starts, tracks), volume.shape, np.uint32)


def _read_renumbered(volume: Volume, starts: np.ndarray, tracks: np.ndarray, start: int, stop: int) -> np.ndarray:
    frames = enumerate(fetch(volume, slice(start, stop)), start)
    lookups = ((np.r_[tracks[starts[t] : starts[t + 1]], 0], number_pixels(frame)[1]) for t, frame in frames)
    return np.array([lookup[places] for lookup, places in lookups], np.uint32)
