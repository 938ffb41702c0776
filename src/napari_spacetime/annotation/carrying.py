"""The tools that carry a label to other frames."""

import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from scipy import ndimage as ndi

from napari_spacetime.annotation.document import Document, Frames
from napari_spacetime.annotation.editing import (
    counted,
    key_frames,
    mask_reader,
    matching_clip,
    note_filled,
    put_mask,
    undrawn_labels,
    valid_label,
    valid_labels,
)
from napari_spacetime.annotation.following.sweeps import Follower, Route
from napari_spacetime.annotation.shapes import interpolated, overlap
from napari_spacetime.core.progress import Progress, silent
from napari_spacetime.errors import SpacetimeError

_AGREES, _OVERRULES = 0.8, 0.5
"""A mask from elsewhere stays if Follow's overlaps it this much, or if Follow's confidence is under this."""


def follow(
    truth: Document,
    stack: Any,
    label: int | Iterable[int] | None = None,
    frames: Frames = None,
    *,
    start: int | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> int:
    """Track labels through the clip, both ways, from each frame in which they were drawn or checked.

    The labels compete for pixels. Where a thing is hidden or lost, its label is left out, and it is looked for in
    the frames that follow. `confidence` then says how sure each frame is. A mask that was imported or accepted is
    replaced only where Follow is sure of another.

    Parameters
    ----------
    stack
        The clip.
    label
        One label, several, or None for all that can be followed.
    frames
        The frames to fill.
    start
        A label that is drawn or checked nowhere starts from its mask in this frame.
    overwrite
        Whether to cover labels that are not being followed.
    progress
        Called with a stage and the share done.

    Returns
    -------
    int
        How many frames changed.

    Examples
    --------
    >>> stack = np.zeros((4, 40, 60))
    >>> for t in range(4):
    ...     stack[t, 10:30, 10 + 3 * t : 30 + 3 * t] = 1
    >>> truth = st.Annotation.empty(stack)
    >>> truth.labels[0] = stack[0]
    >>> truth.follow(stack)
    3
    """
    clip, span, checked = matching_clip(truth, stack), truth.frame_range(frames), truth.checked
    routes, wanted = {}, truth.used_labels() if label is None else valid_labels(truth, label)
    all_keys = {one: key_frames(truth, one) for one in wanted}
    for one, keys in all_keys.items():
        # Among all labels, a correction to one must not set the others off from `start`.
        if not keys and (label is not None or not any(all_keys.values()) or truth.frames_with(one) == [start]):
            keys = [t for t in truth.frames_with(one) if t == start]
        if keys:
            routes[one] = Route(keys, [t for t in truth.ends.get(one, []) if t not in keys])
        elif label is not None:
            raise SpacetimeError(f"Outline or paint label {one} in a frame first, to follow it from there.")
    if not routes:
        raise SpacetimeError("Outline or paint a label in a frame first, to follow it from there.")

    def labels_at(t: int) -> np.ndarray:
        labels = truth.ledger.read(t)
        return labels * np.isin(labels, list(routes)) if overwrite else labels

    with truth.step("Follow"):
        _note_followed(truth, routes)
        note_filled(truth, span)
        followed = Follower(clip.data, labels_at, routes).follow(span, progress)
        return sum(
            _put_followed(truth, t, new, sure, [one for one in routes if t not in routes[one].keys], overwrite)
            for t, new, sure in followed
            if not checked[t]
        )


def _put_followed(
    truth: Document, t: int, new: np.ndarray, confidence: dict[int, float], followed: list[int], overwrite: bool
) -> bool:
    frame, held = truth.ledger.read(t), truth.ledger.contents(t)
    for label in held.labels.intersection(followed) - held.confidence.keys():  # imported or accepted
        if confidence.get(label, 0) < _OVERRULES or overlap(frame == label, new == label) > _AGREES:
            followed.remove(label)
            confidence.pop(label, None)
            new[new == label] = 0
    frame[np.isin(frame, followed)] = 0
    np.copyto(frame, new, "unsafe", (new > 0) & (overwrite | (frame == 0)))
    kept = {label: value for label, value in held.confidence.items() if label not in followed}
    return truth.ledger.write(t, frame, held.drawn, kept | confidence)


def _drawings(truth: Document) -> dict[int, int]:
    """For each label that is drawn, a checksum of all its drawn masks."""
    sums: dict[int, int] = {}
    for t in range(truth.shape[0]):
        if drawn := truth.ledger.contents(t).drawn:
            for label, (pixels,) in ndi.value_indices(truth.ledger.read(t).ravel(), ignore_value=0).items():
                if label in drawn:
                    sums[int(label)] = zlib.crc32(np.append(pixels, t).astype("<i8").tobytes(), sums.get(label, 0))
    return sums


def _note_followed(truth: Document, labels: Iterable[int], by_follow: bool = True) -> None:
    notes, wanted = dict(truth.ledger.state.get("followed", {})), set(labels)
    if by_follow:
        truth.ledger.update(followed=notes | {str(k): value for k, value in _drawings(truth).items() if k in wanted})
    elif not wanted.isdisjoint(map(int, notes)):
        truth.ledger.update(followed={key: value for key, value in notes.items() if int(key) not in wanted})


def can_follow(truth: Document, label: int, start: int | None = None) -> bool:
    """Whether `label` is drawn or checked somewhere, or is in the frame `start`.

    Parameters
    ----------
    label
        A whole number from 1.
    start
        As for `follow`.

    Returns
    -------
    bool

    Examples
    --------
    >>> truth = st.Annotation.empty(np.zeros((3, 8, 8)))
    >>> truth.labels[1, 2, 2] = 5
    >>> truth.can_follow(5), truth.can_follow(6)
    (True, False)
    """
    return bool(key_frames(truth, label)) or start in truth.frames_with(label)


def to_follow(truth: Document) -> list[int]:
    """The labels that are only drawn so far, and those that were drawn again since they were last followed.

    Returns
    -------
    list of int

    Examples
    --------
    >>> truth = st.Annotation.empty(np.zeros((3, 8, 8)))
    >>> truth.labels[1, 2, 2] = 5
    >>> truth.to_follow()
    [5]
    """
    notes, filled = truth.ledger.state.get("followed", {}), undrawn_labels(truth)
    drawings = sorted(_drawings(truth).items())
    return [label for label, now in drawings if notes.get(str(label), now if label in filled else None) != now]


def end(truth: Document, label: int, frame: int, *, progress: Progress = silent) -> int:
    """Say that `frame` is the last to show the thing of `label`, so that `follow` goes no further.

    The label leaves the frames after it, up to the next in which it was drawn or checked. If `frame` lies before
    all those, it is the first to show the thing, and the label leaves the frames before it.

    Parameters
    ----------
    label
        The label that ends.
    frame
        Its last frame. Ending it at the same frame again takes the mark off.
    progress
        Called with a stage and the share done.

    Returns
    -------
    int
        How many frames changed.

    Examples
    --------
    >>> truth = st.Annotation.from_labels(np.ones((5, 8, 8), int), drawn=False)
    >>> truth.end(1, 2), truth.frames_with(1)
    (2, [0, 1, 2])
    """
    label, t = valid_label(truth, label), truth.frame_range(frame)[0]
    keys, checked, marks = key_frames(truth, label), truth.checked, set(truth.ends.get(label, []))
    if keys and t < keys[0]:
        gone, mark = range(t), t - 1
    else:
        gone, mark = range(t + 1, min((key for key in keys if key > t), default=truth.shape[0])), t + 1
    changed = 0
    with truth.step("End"):
        for done, other in enumerate(gone):
            progress("Ending", done / len(gone))
            held = truth.ledger.contents(other)
            if not checked[other] and (label in held.labels or label in held.confidence):
                labels = truth.ledger.read(other)
                rest = {key: value for key, value in held.confidence.items() if key != label}
                changed += truth.ledger.write(other, labels * (labels != label), held.drawn, rest)
        marks = marks - {mark} if mark in marks and not changed else (marks - {t} - set(gone)) | {mark}
        ends = truth.ends | {label: sorted(one for one in marks if 0 <= one < truth.shape[0])}
        truth.ledger.update(ends={str(key): frames for key, frames in ends.items() if frames})
    return changed


def _fill(truth: Document, name: str, label: int, masks: Iterable[tuple[int, np.ndarray]], overwrite: bool) -> int:
    """Put masks into the frames that are neither checked nor drawn."""
    kept = {*np.flatnonzero(truth.checked).tolist(), *truth.frames_with(label, drawn=True)}
    with truth.step(name):
        _note_followed(truth, [label], by_follow=False)
        return sum(put_mask(truth, t, label, mask, overwrite) for t, mask in masks if t not in kept)


def copy(
    truth: Document,
    label: int,
    frame: int,
    frames: Frames = None,
    *,
    overwrite: bool = False,
    progress: Progress = silent,
) -> int:
    """Give `label` the mask that it has in `frame`, in those of `frames` in which it was not drawn.

    Parameters
    ----------
    label
        A whole number from 1.
    frame
        The frame to copy from.
    frames
        One frame, a (start, stop), or None for all.
    overwrite
        Whether to cover other labels.
    progress
        Called with a stage and the share done.

    Returns
    -------
    int
        How many frames changed.

    Examples
    --------
    >>> truth = st.Annotation.from_labels(np.array([[[1, 2]], [[1, 0]]]))
    >>> truth.copy(2, frame=0), truth.frames_with(2)
    (1, [0, 1])
    """
    mask = mask_reader(truth, valid_label(truth, label))(truth.frame_range(frame)[0])
    if not mask.any():
        raise SpacetimeError(f"Label {label} is not in this frame, so there is nothing to copy.")
    masks = ((t, mask) for t in counted(truth.frame_range(frames), progress, "Copying"))
    return _fill(truth, "Copy", label, masks, overwrite)


def interpolate(
    truth: Document, label: int, frames: Frames = None, *, overwrite: bool = False, progress: Progress = silent
) -> int:
    """Fill the frames between those in which `label` was drawn or checked, from its shapes alone.

    Parameters
    ----------
    label
        A whole number from 1.
    frames
        One frame, a (start, stop), or None for all.
    overwrite
        Whether to cover other labels.
    progress
        Called with a stage and the share done.

    Returns
    -------
    int
        How many frames changed.

    Examples
    --------
    >>> truth = st.Annotation.empty(np.zeros((3, 8, 8)))
    >>> truth.labels[::2, 2:6, 2:6] = 1
    >>> truth.interpolate(1), truth.frames_with(1)
    (1, [0, 1, 2])
    """
    keys, span = key_frames(truth, valid_label(truth, label)), truth.frame_range(frames)
    if len(keys) < 2:
        raise SpacetimeError(f"Draw label {label} in two frames or more, to interpolate between them.")

    def masks() -> Iterator[tuple[int, np.ndarray]]:
        for t, mask in interpolated(mask_reader(truth, label), keys, span):
            progress("Interpolating", (t - span.start) / len(span))
            yield t, mask

    return _fill(truth, "Interpolate", label, masks(), overwrite)
