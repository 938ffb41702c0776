"""Linking the masks of successive frames into tracks. This is the one linker of every tool."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from napari_spacetime.core.lazy import LazyVolume
from napari_spacetime.core.progress import Progress, silent
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.tracking.counting import reopen, stitch
from napari_spacetime.tracking.events import Events, find_events
from napari_spacetime.tracking.identities import identify
from napari_spacetime.tracking.masks import Masks, X, concatenate, offsets, paint
from napari_spacetime.tracking.odds import fitted
from napari_spacetime.tracking.pixels import Pieces, give_pixels
from napari_spacetime.tracking.spots import Spots, find_spots

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Linked:
    """Tracks, labelled from 1 in order of appearance, with their pixels as runs."""

    shape: tuple[int, ...]
    """(t, y, x)."""
    runs: np.ndarray
    pieces: Pieces
    """Sorted by frame, and then in the order of drawing. Their `track` is the label."""
    parents: np.ndarray
    """That of each label, 0 for none. Item 0 is no track's."""

    @cached_property
    def piece_rows(self) -> np.ndarray:
        """The row of `rows` that each piece is a part of."""
        keys = self.pieces.frame.astype(np.int64) * len(self.parents) + self.pieces.track
        return np.unique(keys, return_inverse=True)[1].astype(np.int32)

    @cached_property
    def rows(self) -> "pd.DataFrame":
        """A row for each track in each frame, sorted by frame and label: label, frame, area, y, x and confidence.

        The confidence is the probability that the row follows the right one or, if it is a first, that it is.
        """
        import pandas as pd

        pieces, row, (areas, ys, xs) = self.pieces, self.piece_rows, self.pieces.measures.T
        area = np.bincount(row, areas)
        y, x = (np.bincount(row, np.multiply(areas, place, dtype=float)) / area for place in (ys, xs))
        (label, frame), confidence = np.empty((2, len(area)), np.int64), np.ones(len(area), np.float32)
        label[row], frame[row] = pieces.track, pieces.frame
        np.minimum.at(confidence, row, pieces.confidence)
        columns = {"label": label, "frame": frame, "area": area.astype(np.int64), "y": y, "x": x}
        return pd.DataFrame(columns | {"confidence": confidence}, copy=False)

    @cached_property
    def previous(self) -> np.ndarray:
        """The row that each of `rows` follows, or -1."""
        return previous_rows(self.rows["label"].to_numpy(), dict(enumerate(self.parents.tolist())))

    @cached_property
    def lineage(self) -> "pd.DataFrame":
        """A row for each track: label, parent, first_frame, last_frame, frames and its least confidence."""
        table = self.rows.groupby("label").agg(
            first_frame=("frame", "min"),
            last_frame=("frame", "max"),
            frames=("frame", "size"),
            confidence=("confidence", "min"),
        )
        table.insert(0, "parent", self.parents[table.index].astype(np.int64))
        return table.reset_index()

    def volume(self, lookup: np.ndarray) -> LazyVolume:
        """(t, y, x), with each track numbered `lookup[label]`."""
        lookup = lookup.astype(np.uint16 if lookup.max() < 2**16 else np.uint32)
        return LazyVolume(partial(self._read, lookup), self.shape, lookup.dtype)

    def check(self) -> None:
        """Refuse arrays from a file that point outside each other, or outside the frame: kernels do not look."""
        runs, spans, pixels = self.runs, self.pieces.spans, self.shape[1] * self.shape[2]
        fits = runs.shape[1:] == (2,) and spans.shape == (len(self.pieces.track), 2) and runs.dtype == np.uint32
        if not (fits and ((spans >= 0) & (spans <= len(runs))).all() and (runs.sum(1, np.int64) <= pixels).all()):
            raise SpacetimeError("The stored tracks are damaged: their pixels do not fit their frames.")

    def draw(self, t: int, out: np.ndarray, lookup: np.ndarray | None = None) -> None:
        """Draw the tracks of frame `t` over the C-ordered (y, x) `out`, as their labels or as `lookup[label]`."""
        here = slice(*self._frame_starts[t : t + 2])
        labels = self.pieces.track[here] if lookup is None else lookup[self.pieces.track[here]]
        paint(self.runs, self.pieces.spans[here], labels.astype(out.dtype), out.reshape(-1))

    @cached_property
    def _frame_starts(self) -> np.ndarray:
        return offsets(np.bincount(self.pieces.frame, minlength=self.shape[0]))

    def _read(self, lookup: np.ndarray, start: int, stop: int) -> np.ndarray:
        out = np.zeros((stop - start, *self.shape[1:]), lookup.dtype)
        for t, frame in enumerate(out, start):
            self.draw(t, frame, lookup)
        return out


def link(
    frames: Iterable[Masks],
    count: int | None = None,
    progress: Progress = silent,
    *,
    divisions: bool = True,
    fill_gaps: int = 0,
) -> Linked:
    """Link the masks that `describe` found in each frame.

    With a `count`, there are that many tracks, each in every frame, unless the masks make fewer pieces of track than
    that. Masks that fit in none are dropped. Gaps of up to `fill_gaps` frames get a copy of the nearest mask.
    """
    masks = concatenate(frames)
    if not len(masks.numbers):
        return as_numbered(masks, {})[0]
    return assemble(masks, *weigh(masks, progress), count, divisions, fill_gaps)


def weigh(masks: Masks, progress: Progress) -> tuple[Spots, Events]:
    """The first half of `link`: what becomes of each of one or more masks."""
    spots = find_spots(masks.measures, masks.frames, masks.shape)
    return spots, find_events(spots, fitted(), progress)


def assemble(
    masks: Masks, spots: Spots, events: Events, count: int | None, divisions: bool = True, fill_gaps: int = 0
) -> Linked:
    """The second half of `link`."""
    if count is not None:
        reopen(events, spots)
    frames, found = len(masks.counts), identify(spots, events, divisions and count is None)
    rows, parents = found.rows, found.parents
    if count is not None:
        rows, parents = stitch(found, spots, events.usual, count, frames), np.full(count, -1)
    runs, pieces = give_pixels(masks, spots, rows, fill_gaps, whole=count is not None)
    order = np.argsort(2 * pieces.frame + (pieces.spot >= 0), kind="stable")  # what was filled in lies underneath
    pieces = Pieces(*(values[order] for values in pieces))
    tracks, firsts = np.unique(pieces.track, return_index=True)
    tracks = tracks[np.lexsort((*pieces.measures[firsts, :0:-1].T, pieces.frame[firsts]))]
    labels = np.zeros(len(parents) + 1, np.int32)  # the last is that of parent -1
    labels[tracks] = np.arange(1, len(tracks) + 1)
    pieces = pieces._replace(track=labels[pieces.track])
    return Linked((frames, *masks.shape), runs, pieces, np.r_[0, labels[parents[tracks]]])


def as_numbered(
    masks: Masks, parents: dict[int, int], confidence: np.ndarray | None = None
) -> tuple[Linked, np.ndarray]:
    """Masks whose numbers are tracks already, and the number of each track. A mother must end before her daughters."""
    spot, frames, starts = np.arange(len(masks.numbers), dtype=np.int32), masks.frames, offsets(masks.run_counts)
    names, first, track = np.unique(np.r_[0, masks.numbers.astype(np.int64)], return_index=True, return_inverse=True)
    track, first = track[1:].astype(np.int32), first[1:] - 1
    mothers = previous_rows(masks.numbers, parents)[first]
    mothers = np.where((mothers >= 0) & (frames[mothers] < frames[first]), track[mothers], 0)
    sure = np.ones(len(spot), np.float32) if confidence is None else confidence
    pieces = Pieces(track, frames, spot, sure, np.c_[starts[:-1], starts[1:]], masks.measures[:, : X + 1])
    return Linked((len(masks.counts), *masks.shape), masks.runs, pieces, np.r_[0, mothers]), names


def previous_rows(labels: np.ndarray, parents: dict[int, int]) -> np.ndarray:
    """For rows in order of frame: the one before each on its track, or else its mother's last, or -1."""
    order = np.argsort(labels, kind="stable")
    previous, starts = np.full(len(labels), -1, np.int32), np.flatnonzero(np.diff(labels[order], prepend=0))
    previous[order[1:]] = order[:-1]
    present = labels[order[starts]].tolist()
    last = dict(zip(present, order[np.r_[starts, len(labels)][1:] - 1].tolist(), strict=True))
    previous[order[starts]] = [last.get(parents.get(label, 0), -1) for label in present]
    return previous
