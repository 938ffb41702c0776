"""The movers of a whole clip: one pass over its foreground, after which any frame is drawn at once."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from napari_spacetime.core.blocks import frame_ranges, map_blocks
from napari_spacetime.core.box import Box
from napari_spacetime.core.lazy import LazyVolume, Volume, fetch, window
from napari_spacetime.core.progress import Progress
from napari_spacetime.discovery.images.drawn import DrawnVolume
from napari_spacetime.discovery.images.masks import nearest_pixels
from napari_spacetime.discovery.images.runs import Blobs, find_blobs
from napari_spacetime.discovery.model.scene import EARLIEST, FRAME, LATEST, Model
from napari_spacetime.tracking.linking import Linked, link
from napari_spacetime.tracking.masks import Masks, from_runs, ranges

_BLOCK_PIXELS = 2**22
_BLOCK_FRAMES = 64
_CRUMB_SHARE, _CRUMB_GAP, _LARGEST_BLOBS = 0.25, 0.4, 32
"""A blob is a crumb of one of its frame's largest if it has under this share of its area, within so many widths."""
_CONTACT_FRAMES = 7
"""Frames around an event in which its mover is looked for."""
_CONTACT_MARGIN = 3
"""Pixels around an object's box within which a mover touches it."""

Contact = tuple[int, ...]
"""Where and when an event took place: the object's box, then the first and the last frame to look at."""


@dataclass(eq=False)
class Movers:
    """The movers of the model that a run found. Its corrections share them, so that labels stay as they were."""

    model: Model
    foreground: Volume
    """That of `model`."""
    labels: Volume | None = None
    """(t, y, x), once `track` has run."""
    count: int = 0
    contacts: dict[Contact, int] = field(default_factory=dict)
    """The answers of `at_events` so far."""

    def track(self, progress: Progress) -> Volume:
        """The labels. The first call reads every frame of the foreground."""
        if self.labels is None:
            labels, self.count = _track(self.foreground, progress)
            self.labels = labels
        return self.labels

    def draw_foreground(self, start: int, out: np.ndarray) -> None:
        """Draw frames of `foreground` into zeros, from the labels if they are known, which is quicker."""
        if isinstance(self.labels, DrawnVolume):
            self.labels.draw(start, out)
        elif self.labels is None and isinstance(self.foreground, DrawnVolume):
            self.foreground.draw(start, out)
        else:
            known = fetch(self.foreground if self.labels is None else self.labels, slice(start, start + len(out)))
            np.not_equal(known, known.dtype.type(0), out=out)

    def corrected(self, foreground: Volume, progress: Progress) -> Volume:
        """Labels for the foreground of a corrected model. What was a part of an object is now a mover of its own."""
        read = partial(_read_corrected, self.track(progress), self.count, self.model, foreground)
        return LazyVolume(read, foreground.shape, _label_type(self.count + len(self.model.objects) + 1))

    def summary(self, model: Model) -> dict[str, Any]:
        """What is stored beside the labels of `model`, as JSON values."""
        count = self.count if model is self.model else self.count + len(self.model.objects) + 1
        return {"highest": count, "contacts": [[*contact, mover] for contact, mover in self.contacts.items()]}

    def restore(self, labels: Volume | None, summary: dict[str, Any]) -> None:
        """Take stored labels, if they were kept, and their `summary`."""
        self.labels, self.count = labels, int(summary["highest"])
        self.contacts = {tuple(row[:-1]): row[-1] for row in summary["contacts"]}

    def at_events(self, model: Model, events: list[tuple[int, int, int]], progress: Progress) -> list[int]:
        """The mover that most covers the place of each (object, stay, end) around its time, or 0 if none does."""
        contacts = [_contact(model, *event) for event in events]
        votes = {contact: Counter[int]() for contact in contacts if contact not in self.contacts}
        wanted = defaultdict(list)
        for contact in votes:
            for t in set(np.linspace(contact[4], contact[5], _CONTACT_FRAMES).round().astype(int).tolist()):
                wanted[t].append(contact)
        for t in sorted(wanted):
            frame = fetch(self.track(progress), t)
            for contact in wanted[t]:
                place = frame[Box(*contact[:4]).slices]
                labels, counts = np.unique(place[place > 0], return_counts=True)
                votes[contact].update(dict(zip(labels.tolist(), counts.tolist(), strict=True)))
        self.contacts |= {contact: max(seen, key=seen.__getitem__, default=0) for contact, seen in votes.items()}
        return [self.contacts[contact] for contact in contacts]


def _contact(model: Model, index: int, stay: int, end: int) -> Contact:
    item = model.objects[index]
    event = item.stays[stay, end].tolist()
    shown = model.shown(event[FRAME])
    box = Box(*np.subtract(item.box, shown[:2] * 2).tolist()).grown(_CONTACT_MARGIN, model.shape[1:])
    return (*(max(side, 0) for side in box), max(event[EARLIEST] - 2, 0), min(event[LATEST] + 1, model.shape[0] - 1))


def _label_type(highest: int) -> type:
    return np.uint16 if highest < 2**16 else np.uint32


def _find_masks(foreground: Volume) -> Masks:
    blobs, shape = find_blobs(fetch(foreground)), foreground.shape[1:]
    wholes, mask = np.unique(_wholes(blobs), return_inverse=True)
    mask = mask[blobs.runs[:, 3]]
    row, start, stop, _ = blobs.runs[np.argsort(mask, kind="stable")].T
    runs = np.c_[row * shape[1] + start, stop - start].astype(np.uint32)
    return from_runs(shape, runs, np.bincount(mask), wholes + 1, np.diff(np.searchsorted(wholes, blobs.blob_offsets)))


def _wholes(blobs: Blobs) -> np.ndarray:
    """For each blob, the one that it is a crumb of, or itself. Things shed crumbs where they match the scene."""
    counts, own = np.diff(blobs.blob_offsets), np.arange(len(blobs.boxes))
    frame = np.arange(len(counts)).repeat(counts)
    by_size, choices = np.lexsort((-blobs.areas, frame)), np.minimum(counts, _LARGEST_BLOBS)[frame]
    crumb, whole = own.repeat(choices), by_size[ranges(blobs.blob_offsets[frame], choices)]
    small, large = blobs.boxes[crumb], blobs.boxes[whole]
    apart = np.maximum(small[:, :2] - large[:, 2:4], large[:, :2] - small[:, 2:4]).clip(0)
    gap = np.hypot(*apart.T) / np.sqrt(large[:, 4])
    near = np.flatnonzero((gap < _CRUMB_GAP) & (small[:, 4] < _CRUMB_SHARE * large[:, 4]))
    near = near[np.argsort(gap[near], kind="stable")]
    crumbs, nearest = np.unique(crumb[near], return_index=True)
    own[crumbs] = whole[near[nearest]]
    while not np.array_equal(own, own[own]):
        own = own[own]
    return own


def _track(foreground: Volume, progress: Progress) -> tuple[Volume, int]:
    frames, height, width = foreground.shape
    length = min(max(_BLOCK_PIXELS // (height * width), 4), _BLOCK_FRAMES)
    tasks = [(window(foreground, start, stop),) for start, stop in frame_ranges(frames, length)]
    linked = link(map_blocks(_find_masks, tasks, progress, "Following movers"), divisions=False)
    count = len(linked.parents) - 1
    return DrawnVolume(partial(_draw, linked), foreground.shape, _label_type(count)), count


def _draw(linked: Linked, start: int, out: np.ndarray) -> None:
    """In a mask, all labels become True."""
    for t, frame in enumerate(out, start):
        linked.draw(t, frame)


def _read_corrected(labels: Volume, count: int, old: Model, foreground: Volume, start: int, stop: int) -> np.ndarray:
    """Pixels keep their mover. Those of a former object get a label after the movers', and others the nearest one."""
    spare = count + len(old.objects) + 1
    out: np.ndarray = fetch(labels, slice(start, stop)).astype(_label_type(spare))
    for frame, former, mask in zip(out, old.visible[start:stop], fetch(foreground, slice(start, stop)), strict=True):
        freed = (former > 0) & (frame == 0)
        frame[freed] = count + former[freed].astype(frame.dtype)
        if (mask & (frame == 0)).any():
            frame[:] = frame[*nearest_pixels(frame > 0)] if frame.any() else spare
        frame *= mask
    return out
