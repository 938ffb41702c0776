"""The tools of Follow, which carries labels to other frames by what it sees there."""

import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import ndimage as ndi

from napari_spacetime.annotation.divisions import first_divisions
from napari_spacetime.annotation.document import Document, Frames
from napari_spacetime.annotation.editing import (
    counted,
    key_frames,
    matching_clip,
    note_filled,
    put_mask,
    undrawn_labels,
    valid_label,
    valid_labels,
)
from napari_spacetime.annotation.following.sweeps import Followed, Follower, Route
from napari_spacetime.annotation.relabelling import name_label
from napari_spacetime.annotation.sam import load_method
from napari_spacetime.annotation.shapes import overlap
from napari_spacetime.core.clip import Clip
from napari_spacetime.core.progress import Progress, silent
from napari_spacetime.errors import Cancelled, SpacetimeError

if TYPE_CHECKING:
    from napari_spacetime.annotation.sam.crops import Sam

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
    divisions: bool = False,
    method: str = "builtin",
    model: str | os.PathLike[str] | None = None,
    on_frame: Callable[[int], Any] | None = None,
    progress: Progress = silent,
) -> int:
    """Track labels through the clip, both ways, from each frame in which they were drawn or checked.

    The labels compete for pixels. Where a thing is hidden or lost, its label is left out, and it is looked for in
    the frames that follow. `confidence` then says how sure each frame is. A mask that was imported or accepted is
    replaced only where Follow is sure of another. If it is cancelled, the frames so far stay, as one undo step.

    Parameters
    ----------
    label
        One label, several, or None for all that can be followed.
    start
        A label that is drawn or checked nowhere starts from its mask in this frame.
    overwrite
        Whether to cover labels that are not being followed.
    divisions
        Whether the things are cells that may divide. A mother then ends where the tracker sees her divide, after her
        last drawn frame. Her daughters get new labels, which are followed on, and a parent in `lineage`.
    method, model
        "builtin", or "sam2" and the model to use, as for `select`.
    on_frame
        Called with each frame whose masks have just been written, while it is under way.

    Returns
    -------
    int

    Examples
    --------
    >>> truth.follow(stack), truth.frames_with(5)
    (5, [0, 1, 2, 3, 4, 5])
    """
    clip, span = matching_clip(truth, stack), truth.frame_range(frames)
    routes, sam = _routes(truth, label, start), load_method(method, model, progress)
    before, cancelled = [truth.ledger.checksum(t) for t in span], None
    with truth.step("Follow"):
        try:
            while routes:
                for t in _followed(truth, clip, routes, span, overwrite, sam, progress):
                    if on_frame:
                        on_frame(t)
                routes = _divide(truth, clip, routes, span, progress) if divisions else {}
        except Cancelled as error:
            cancelled = error
    if cancelled:
        raise cancelled
    return sum(truth.ledger.checksum(t) != old for t, old in zip(span, before, strict=True))


def _followed(
    truth: Document,
    clip: Clip,
    routes: dict[int, Route],
    span: range,
    overwrite: bool,
    sam: "Sam | None",
    progress: Progress,
) -> Iterator[int]:
    """Follow and write, and yield each frame that a sweep has filled."""

    def labels_at(t: int) -> np.ndarray:
        labels = truth.ledger.read(t)
        return labels * np.isin(labels, list(routes)) if overwrite else labels

    if sam is None:
        follower = Follower(clip.data, labels_at, routes)
    else:
        from napari_spacetime.annotation.sam.guide import GuidedFollower

        follower = GuidedFollower(clip.data, labels_at, routes, sam)
    checked = truth.checked
    _note_followed(truth, routes, finished=False)
    for found in follower.follow(span, progress):
        if not checked[found.t]:
            _put_followed(truth, found, routes, overwrite)
        if found.passing:
            yield found.t
    _note_followed(truth, routes, finished=True)
    note_filled(truth, span)


def _divide(truth: Document, clip: Clip, routes: dict[int, Route], span: range, progress: Progress) -> dict[int, Route]:
    """Record the first division of each followed label. Returns the routes of the daughters."""
    spans = {label: range(max(route.keys[-1], span.start), span.stop) for label, route in routes.items()}
    daughters, checked = {}, truth.checked
    for mother, pair in first_divisions(clip, truth.ledger.read, spans, progress):
        if any(checked[t] for t, _ in pair):
            continue
        for t, mask in sorted(pair, key=lambda daughter: daughter[0]):
            daughter = add_daughter(truth, mother, t)
            put_mask(truth, t, daughter, mask, overwrite=False, drawn=True)
            if daughter in truth.ledger.contents(t).labels:
                daughters[daughter] = Route([t], [t - 1])
    return daughters


def add_daughter(truth: Document, mother: int, frame: int) -> int:
    """Say that `mother` has divided by `frame`. She ends before it, and a new label starts there with her as parent.

    Select or outline the daughter with that label in `frame`, and do the same for her sister.

    Parameters
    ----------
    mother
        A label that is in some earlier frame, and is drawn or checked in no later one.
    frame
        The first frame that shows the daughter.

    Returns
    -------
    int
        The daughter's label. She has her mother's class.

    Examples
    --------
    >>> truth.labels[2, 8:16, 8:24] = truth.add_daughter(5, frame=2)
    >>> truth.lineage.values.tolist()
    [[5, 0, 1, 1], [6, 5, 2, 2]]
    """
    mother, t, daughter = valid_label(truth, mother), truth.frame_range(frame)[0], valid_label(truth, truth.new_label())
    if min(truth.frames_with(mother), default=t) >= t or max(key_frames(truth, mother), default=-1) >= t:
        raise SpacetimeError(
            f"Label {mother} cannot be the mother: she must be in an earlier frame, and drawn or checked only there."
        )
    with truth.step("Divide"):
        if truth.frames_with(mother)[-1] >= t or all(mark > t for mark in truth.ends.get(mother, [])):
            end(truth, mother, t - 1)
        parents = truth.ledger.state["parents"] | {daughter: mother}
        truth.ledger.update(ends=truth.ends | {daughter: [t - 1]}, parents=parents)
        name_label(truth, daughter, truth.classes.get(mother, ""))
    return daughter


def _routes(truth: Document, label: int | Iterable[int] | None, start: int | None) -> dict[int, Route]:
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
    return routes


def _put_followed(truth: Document, found: Followed, routes: dict[int, Route], overwrite: bool) -> None:
    t, new, confidence, passing = found
    frame, held = truth.ledger.read(t), truth.ledger.contents(t)
    followed = passing[:] if passing else [label for label, route in routes.items() if t not in route.keys]
    for label in held.labels.intersection(followed) - held.confidence.keys():  # imported or accepted
        if passing or confidence.get(label, 0) < _OVERRULES or overlap(frame == label, new == label) > _AGREES:
            followed.remove(label)
            confidence.pop(label, None)
            new[new == label] = 0
    frame[np.isin(frame, followed)] = 0
    np.copyto(frame, new, "unsafe", (new > 0) & (overwrite | (frame == 0)))
    kept = {label: value for label, value in held.confidence.items() if label not in followed}
    truth.ledger.write(t, frame, held.drawn, kept | confidence)


def _drawings(truth: Document) -> dict[int, int]:
    """For each label that is drawn, a checksum of all its drawn masks."""
    sums: dict[int, int] = {}
    for t in range(truth.shape[0]):
        if drawn := truth.ledger.contents(t).drawn:
            for label, (pixels,) in ndi.value_indices(truth.ledger.read(t).ravel(), ignore_value=0).items():
                if label in drawn:
                    sums[int(label)] = zlib.crc32(np.append(pixels, t).astype("<i8").tobytes(), sums.get(label, 0))
    return sums


def _note_followed(truth: Document, labels: Iterable[int], finished: bool) -> None:
    """Keep a checksum of the drawings that `labels` were followed from. Until it is `finished`, one that fits none."""
    sums = {label: now if finished else -1 for label, now in _drawings(truth).items() if label in labels}
    truth.ledger.update(followed=truth.ledger.state["followed"] | sums)


def can_follow(truth: Document, label: int, start: int | None = None) -> bool:
    """Whether `label` is drawn or checked somewhere, or is in the frame `start`.

    Parameters
    ----------
    start
        As for `follow`.

    Returns
    -------
    bool

    Examples
    --------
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
    >>> truth.to_follow()
    [5]
    """
    notes, filled = truth.ledger.state["followed"], undrawn_labels(truth)
    drawings = sorted(_drawings(truth).items())
    return [label for label, now in drawings if notes.get(label, now if label in filled else None) != now]


def end(truth: Document, label: int, frame: int, *, progress: Progress = silent) -> int:
    """Say that `frame` is the last to show the thing of `label`, so that `follow` goes no further.

    The label leaves the frames after it, up to the next in which it was drawn or checked. If `frame` lies before
    all those, it is the first to show the thing, and the label leaves the frames before it.

    Parameters
    ----------
    frame
        Its last frame. Ending it at the same frame again takes the mark off.

    Returns
    -------
    int

    Examples
    --------
    >>> truth.copy(5, frame=1), truth.end(5, 2), truth.frames_with(5)
    (5, 3, [0, 1, 2])
    """
    label, t = valid_label(truth, label), truth.frame_range(frame)[0]
    keys, checked, marks = key_frames(truth, label), truth.checked, set(truth.ends.get(label, []))
    if keys and t < keys[0]:
        gone, mark = range(t), t - 1
    else:
        gone, mark = range(t + 1, min((key for key in keys if key > t), default=truth.shape[0])), t + 1
    changed, nothing = 0, np.zeros(truth.shape[1:], bool)
    with truth.step("End"):
        for other in counted(gone, progress, "Ending"):
            held = truth.ledger.contents(other)
            if not checked[other] and (label in held.labels or label in held.confidence):
                changed += put_mask(truth, other, label, nothing, overwrite=False)
        marks = marks - {mark} if mark in marks and not changed else (marks - {t} - set(gone)) | {mark}
        ends = truth.ends | {label: sorted(one for one in marks if 0 <= one < truth.shape[0])}
        truth.ledger.update(ends={key: frames for key, frames in ends.items() if frames})
    return changed


def warm_up() -> None:
    """Load the kernels of Follow, so that its first use is as quick as later ones."""
    frames = np.arange(2 * 16 * 16).reshape(2, 16, 16) % 7
    list(Follower(frames, lambda t: frames[t].clip(0, 1), {1: Route([0], [])}).follow(range(2), silent))
