"""What the tools share: checking their arguments, and putting masks into frames."""

import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from napari_spacetime.annotation.document import Document, Frames
from napari_spacetime.core.clip import Clip, as_clip
from napari_spacetime.core.progress import Progress
from napari_spacetime.errors import SpacetimeError


def valid_label(truth: Document, label: int, lowest: int = 1) -> int:
    top = truth.ledger.top
    if not (isinstance(label, int | np.integer) and lowest <= label <= top):
        raise SpacetimeError(f"Choose a label from {lowest} to {top}, not {label}; 0 is the background.")
    return operator.index(label)


def valid_labels(truth: Document, labels: int | Iterable[int]) -> list[int]:
    return [valid_label(truth, label) for label in (labels if isinstance(labels, Iterable) else [labels])]


def matching_clip(truth: Document, stack: Any) -> Clip:
    clip = as_clip(stack)
    if clip.shape != truth.shape:
        raise SpacetimeError(f"The clip has the shape {clip.shape}, and the annotation has {truth.shape}.")
    return clip


def mask_reader(truth: Document, label: int) -> Callable[[int], np.ndarray]:
    return lambda t: truth.ledger.read(t) == label


def put_mask(truth: Document, t: int, label: int, mask: np.ndarray, overwrite: bool, drawn: bool = False) -> bool:
    """Make `mask` the whole of `label` in frame `t`."""
    frame = truth.ledger.read(t)
    frame[frame == label] = 0
    frame[mask if overwrite else mask & (frame == 0)] = label
    held = truth.ledger.contents(t)
    others = {key: value for key, value in held.confidence.items() if key != label}
    return truth.ledger.write(t, frame, held.drawn | ({label} if drawn else set()), others)


def open_frames(truth: Document, frames: Frames) -> list[int]:
    span, checked = truth.frame_range(frames), truth.checked
    return [t for t in span if len(span) == 1 or not checked[t]]


def relabel(truth: Document, t: int, new: np.ndarray, old: Iterable[int]) -> bool:
    """Give pixels their `new` label, except where it is -1. Parts of a drawn label count as drawn."""
    frame, drawn = np.where(new >= 0, new, truth.ledger.read(t)), truth.ledger.contents(t).drawn
    return truth.ledger.write(t, frame, drawn if drawn.isdisjoint(old) else drawn.union(np.unique(new).tolist()))


def key_frames(truth: Document, label: int) -> list[int]:
    checked, contents = set(truth.ledger.state["checked"]), truth.ledger.contents
    return [t for t in truth.frames_with(label) if t in checked or label in contents(t).drawn]


def note_filled(truth: Document, frames: Iterable[int]) -> None:
    filled = np.isin(np.arange(truth.shape[0]), list(frames))
    for start, stop in truth.ledger.state["filled"]:
        filled[start:stop] = True
    truth.ledger.update(filled=runs_of(filled))


def undrawn_labels(truth: Document) -> set[int]:
    """The labels that are in some frame without having been drawn there."""
    return set().union(*(held.labels - held.drawn for held in map(truth.ledger.contents, range(truth.shape[0]))))


def counted(frames: Iterable[int], progress: Progress, stage: str) -> Iterator[int]:
    listed = list(frames)
    for done, t in enumerate(listed):
        progress(stage, done / len(listed))
        yield t
    progress(stage, 1.0)


def runs_of(marks: np.ndarray) -> list[tuple[int, ...]]:
    """The (start, stop) of each run of True."""
    return list(map(tuple, np.flatnonzero(np.diff(marks, prepend=False, append=False)).reshape(-1, 2).tolist()))
