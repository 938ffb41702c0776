"""Linking the masks of successive frames into tracks. This is the one linker of every tool."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from napari_spacetime.core.lazy import LazyVolume
from napari_spacetime.core.progress import Progress, silent
from napari_spacetime.tracking.counting import stitch
from napari_spacetime.tracking.events import find_events
from napari_spacetime.tracking.identities import Identities, Rows, identify
from napari_spacetime.tracking.masks import Masks, concatenate, offsets, paint
from napari_spacetime.tracking.odds import fitted
from napari_spacetime.tracking.pixels import Pieces, give_pixels
from napari_spacetime.tracking.spots import Spots, find_spots

if TYPE_CHECKING:
    import pandas as pd

_SPECK_FRAMES, _FLICKER_FRAMES = 2, 8
"""A track is a speck if it has at most so many masks, or at most so many and misses half of its frames."""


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
    numbers: np.ndarray
    """The number that each spot was given."""

    @cached_property
    def rows(self) -> "pd.DataFrame":
        """A row for each track in each frame, sorted by frame and label: label, frame, area, y, x and confidence.

        The confidence is the probability that the row follows the right one or, if it is a first, that it is.
        """
        import pandas as pd

        pieces = self.pieces
        keys = pieces.frame.astype(np.int64) * len(self.parents) + pieces.track
        order = np.argsort(keys, kind="stable")
        firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        weights = pieces.measures[order, 0].astype(float)
        area = np.add.reduceat(weights, firsts)
        y, x = (np.add.reduceat(weights * pieces.measures[order, axis], firsts) / area for axis in (1, 2))
        columns = {
            "label": pieces.track[order[firsts]].astype(np.int64),
            "frame": pieces.frame[order[firsts]].astype(np.int64),
            "area": area.astype(np.int64),
            "y": y,
            "x": x,
            "confidence": np.minimum.reduceat(pieces.confidence[order], firsts),
        }
        return pd.DataFrame(columns, copy=False)

    @cached_property
    def lineage(self) -> "pd.DataFrame":
        """A row for each track: label, parent, first_frame, last_frame, frames and its least confidence."""
        return lineage_of(self.rows, self.parents)

    @property
    def labels(self) -> LazyVolume:
        """(t, y, x), numbered by track."""
        return LazyVolume(self._read, self.shape, np.uint16 if len(self.parents) <= 2**16 else np.uint32)

    def draw(self, t: int, out: np.ndarray, lookup: np.ndarray | None = None) -> None:
        """Draw the tracks of frame `t` over the C-ordered (y, x) `out`, as their labels or as `lookup[label]`."""
        here = slice(*self._frame_starts[t : t + 2])
        labels = self.pieces.track[here] if lookup is None else lookup[self.pieces.track[here]]
        paint(self.runs, self.pieces.spans[here], labels.astype(out.dtype), out.reshape(-1))

    @cached_property
    def _frame_starts(self) -> np.ndarray:
        return offsets(np.bincount(self.pieces.frame, minlength=self.shape[0]))

    def _read(self, start: int, stop: int) -> np.ndarray:
        out = np.zeros((stop - start, *self.shape[1:]), self.labels.dtype)
        for t, frame in enumerate(out, start):
            self.draw(t, frame)
        return out


def lineage_of(rows: "pd.DataFrame", parents: np.ndarray) -> "pd.DataFrame":
    """The table of tracks that `rows` make. `parents` has an item for each label."""
    table = rows.groupby("label").agg(
        first_frame=("frame", "min"),
        last_frame=("frame", "max"),
        frames=("frame", "size"),
        confidence=("confidence", "min"),
    )
    table.insert(0, "parent", parents[table.index].astype(np.int64))
    return table.reset_index()


def link(
    frames: Iterable[Masks],
    count: int | None = None,
    progress: Progress = silent,
    *,
    divisions: bool = True,
    join_parts: bool = True,
    drop_specks: bool = False,
    fill_gaps: int = 0,
) -> Linked:
    """Link the masks that `describe` found in each frame.

    With a `count`, there are that many tracks, each in every frame, unless the masks make fewer pieces of track than
    that. Masks that fit in none are dropped. `join_parts` gives the pieces of a broken mask their thing's label,
    `drop_specks` drops tracks that are too short to believe, and gaps of up to `fill_gaps` frames get a copy of the
    nearest mask.
    """
    masks = concatenate(frames)
    shape = (len(masks.counts), *masks.shape)
    if not len(masks.numbers):
        return _nothing(shape, masks)
    spots = find_spots(masks.measures, masks.frames, masks.shape)
    events = find_events(spots, fitted(), progress)
    found = identify(spots, events, divisions and count is None, join_parts)
    if count is not None:
        rows, parents = stitch(found, spots, events.usual, count, shape[0]), np.full(count, -1)
    else:
        rows, parents = _without_specks(found, spots, shape[0]) if drop_specks else found.rows, found.parents
    del events, found
    if not len(rows.track):
        return _nothing(shape, masks)
    runs, pieces = give_pixels(masks, spots, rows, fill_gaps, whole=count is not None)
    numbers = masks.numbers
    del masks, spots, rows
    order = np.argsort(2 * pieces.frame + (pieces.spot >= 0), kind="stable")  # what was filled in lies underneath
    pieces = Pieces(*(values[order] for values in pieces))
    tracks, firsts = np.unique(pieces.track, return_index=True)
    tracks, labels = tracks[np.argsort(firsts)], np.zeros(len(parents) + 1, np.int32)  # the last is that of parent -1
    labels[tracks] = np.arange(1, len(tracks) + 1)
    progress("Linking", 1.0)
    return Linked(shape, runs, pieces._replace(track=labels[pieces.track]), np.r_[0, labels[parents[tracks]]], numbers)


def _nothing(shape: tuple[int, ...], masks: Masks) -> Linked:
    none = np.zeros(0, np.int32)
    pieces = Pieces(none, none, none, np.zeros(0, np.float32), np.zeros((0, 2), np.int64), np.zeros((0, 3), np.float32))
    return Linked(shape, masks.runs, pieces, np.zeros(1, np.int32), masks.numbers)


def _without_specks(found: Identities, spots: Spots, frames: int) -> Rows:
    rows, tracks = found.rows, len(found.parents)
    first, last, seen = np.full(tracks, frames), np.zeros(tracks, int), np.bincount(rows.track, minlength=tracks)
    np.minimum.at(first, rows.track, spots.frame[rows.spot].astype(int))
    np.maximum.at(last, rows.track, spots.frame[rows.spot].astype(int))
    speck = (seen <= min(_SPECK_FRAMES, frames // 2)) | ((seen <= _FLICKER_FRAMES) & (2 * seen <= last - first))
    speck[found.parents >= 0] = speck[found.parents[found.parents >= 0]] = False
    return rows.take(~speck[rows.track])
