"""The result of `track`."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from napari_spacetime.core.geometry import Geometry
from napari_spacetime.core.lazy import Volume
from napari_spacetime.core.result import Array, History, Record, Result
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.settings.tracking import TrackingSettings
from napari_spacetime.tracking.identities import Chains
from napari_spacetime.tracking.linking import Linked
from napari_spacetime.tracking.pixels import Pieces

DOUBTFUL = 0.9
"""Links with less confidence are listed in `doubts`."""


@dataclass(frozen=True, eq=False)
class Tracks(Result):
    """Things followed through a clip, with their divisions. Mending returns new tracks, and leaves these as they are.

    The examples of its members go on from this one.

    Examples
    --------
    >>> masks = np.zeros((3, 20, 30), int)
    >>> masks[:, 2:8, 2:8], masks[1:, 12:18, 20:26] = 1, 2
    >>> tracks = st.track(masks, masks)
    """

    kind: ClassVar[str] = "tracks"

    _linked: Linked
    _names: np.ndarray
    """The label of each of its tracks, which count from 1."""
    relabelled: bool
    """Whether the masks were numbered anew. If not, they were tracks already."""
    dropped: int
    """How many masks were left out as surplus to the `count`."""
    settings: TrackingSettings
    geometry: Geometry
    history: History = field(default_factory=History, repr=False)

    @property
    def shape(self) -> tuple[int, ...]:
        """(t, y, x).

        Examples
        --------
        >>> tracks.shape
        (3, 20, 30)
        """
        return self._linked.shape

    @cached_property
    def labels(self) -> Volume:
        """(t, y, x), lazy, numbered by track. Both daughters of a division have new labels.

        Examples
        --------
        >>> tracks.labels[:, 14, 22].tolist()
        [0, 2, 2]
        """
        return self._linked.volume(self._names)

    @cached_property
    def spots(self) -> pd.DataFrame:
        """A row per track and frame: label, frame, area, y and x in the source's pixels, and confidence.

        The confidence is the probability that the link to the track's last spot, or to its mother, is right; or, at a
        first spot with no mother, that there is none.

        Examples
        --------
        >>> tracks.spots.iloc[:1, :5]
           label  frame  area    y    x
        0      1      0    36  4.5  4.5
        """
        rows, step, (t, y, x) = self._linked.rows, self.geometry.downscale, self.geometry.translate
        return rows.assign(
            label=self._names[rows["label"]],
            frame=rows["frame"] + int(t),
            area=rows["area"] * step**2,
            y=rows["y"] * step + y,
            x=rows["x"] * step + x,
        )

    @cached_property
    def lineage(self) -> pd.DataFrame:
        """A row per track: label, parent (0 for none), first_frame, last_frame, frames, and its least confidence.

        Examples
        --------
        >>> tracks.lineage.iloc[:, :5].to_numpy().tolist()
        [[1, 0, 0, 2, 3], [2, 0, 1, 2, 2]]
        """
        table, first = self._linked.lineage.copy(), self.geometry.origin[0]
        table[["label", "parent"]] = self._names[table[["label", "parent"]].to_numpy()]
        table[["first_frame", "last_frame"]] += first
        return table.sort_values("label", ignore_index=True)

    @cached_property
    def doubts(self) -> pd.DataFrame:
        """The `spots` with a confidence under 0.9, least first. `previous` is the row of `spots` that each follows.

        Examples
        --------
        >>> tracks.doubts.columns.tolist()
        ['label', 'frame', 'area', 'y', 'x', 'confidence', 'previous']
        """
        doubtful = self.spots["confidence"].to_numpy() < DOUBTFUL
        doubts = self.spots[doubtful].assign(previous=self._linked.previous[doubtful])
        return doubts.sort_values("confidence", kind="stable")

    @property
    def notes(self) -> list[str]:
        """Sentences on what to be wary of.

        Examples
        --------
        >>> st.track(masks, 0 * masks).notes
        ['There are no masks to track.']
        """
        count, found = self.settings.count, len(self._names) - 1
        notes = {
            "There are no masks to track.": not found,
            f"The masks make only {found} of the {count} tracks.": count is not None and 0 < found < count,
            f"Masks that were dropped as surplus to the count of {count}: {self.dropped:,}.": self.dropped > 0,
        }
        return [note for note, holds in notes.items() if holds]

    def cut(self, label: int, frame: int) -> Self:
        """End a track before a frame, and give the rest a new label. At its first frame, this takes its parent away.

        Parameters
        ----------
        label, frame : int
            Frames count as in the tables.

        Returns
        -------
        Tracks

        Examples
        --------
        >>> tracks.cut(1, 2).labels[:, 4, 4].tolist()
        [1, 1, 3]
        """
        return self._relinked({self._row_from(label, frame): -1})

    def join(self, earlier: int, later: int, frame: int = 0) -> Self:
        """Make one track go on as another. Whatever either was linked to there is cut off.

        Parameters
        ----------
        earlier, later : int
            Their labels.
        frame : int, optional
            The frame from which `later` is taken. By default, its first.

        Returns
        -------
        Tracks

        Examples
        --------
        >>> tracks.cut(1, 2).join(1, 3).labels[:, 4, 4].tolist()
        [1, 1, 1]
        """
        row = self._row_from(later, frame)
        return self._relinked({row: self._row_before(earlier, row)})

    def swap(self, first: int, second: int, frame: int) -> Self:
        """Exchange two tracks from a frame on, with their descendants.

        Parameters
        ----------
        first, second : int
            Their labels.
        frame : int

        Returns
        -------
        Tracks

        Examples
        --------
        >>> tracks.swap(1, 2, 2).labels[:, 4, 4].tolist()
        [1, 1, 2]
        """
        a, b = self._two_rows(first, second, frame)
        return self._relinked({a: int(self._linked.previous[b]), b: int(self._linked.previous[a])}, keep_others=True)

    def divide(self, mother: int, first: int, second: int, frame: int = 0) -> Self:
        """Mark a division.

        Parameters
        ----------
        mother, first, second : int
            The labels of the mother and her daughters. A daughter may so far have had the mother's label.
        frame : int, optional
            The frame from which the daughters are taken. By default, the first of each.

        Returns
        -------
        Tracks

        Examples
        --------
        >>> tracks.divide(1, 1, 2, frame=1).lineage["parent"].tolist()
        [0, 1, 1]
        """
        rows = self._two_rows(first, second, frame)
        return self._relinked(dict.fromkeys(rows, self._row_before(mother, min(rows))))

    def confirm(self, label: int, frame: int) -> Self:
        """Mark a link as right, which takes it out of `doubts`. That of a daughter counts for her sister too.

        Parameters
        ----------
        label, frame : int

        Returns
        -------
        Tracks

        Examples
        --------
        >>> float(tracks.confirm(2, 1).spots["confidence"][2])
        1.0
        """
        row = self._row_from(label, frame)
        source = int(self._linked.previous[row])
        rows = np.flatnonzero(self._linked.previous == source).tolist() if source >= 0 else [row]
        return self._relinked(dict.fromkeys(rows, source))

    def _rows_of(self, label: int) -> np.ndarray:
        if not len(rows := np.flatnonzero(self.spots["label"].to_numpy() == label)):
            raise SpacetimeError(f"There is no track {label!r}.")
        return rows

    def _row_from(self, label: int, frame: int) -> int:
        rows = self._rows_of(label)
        if not len(rows := rows[self.spots["frame"].to_numpy()[rows] >= frame]):
            raise SpacetimeError(f"Track {label} ends before frame {frame}.")
        return int(rows[0])

    def _row_before(self, label: int, row: int) -> int:
        rows, frames = self._rows_of(label), self.spots["frame"].to_numpy()
        if not len(rows := rows[frames[rows] < frames[row]]):
            raise SpacetimeError(f"Track {label} does not start before frame {frames[row]}.")
        return int(rows[-1])

    def _two_rows(self, first: int, second: int, frame: int) -> tuple[int, int]:
        if first == second:
            raise SpacetimeError(f"This takes two different tracks, and both are {first}.")
        return self._row_from(first, frame), self._row_from(second, frame)

    def _relinked(self, changes: dict[int, int], keep_others: bool = False) -> Self:
        """Every edit: each row in `changes` follows another row, or none for -1. Labels and parents come from that.

        Other rows that followed those are left loose, with no confidence, unless `keep_others`. A track keeps the
        label of its first row if no earlier track does.
        """
        linked, names, frames = self._linked, self._names, self.spots["frame"].to_numpy()
        if any(source >= 0 and frames[source] >= frames[row] for row, source in changes.items()):
            raise SpacetimeError("One of these tracks starts only later, so they cannot be exchanged in this frame.")
        rows, sources = list(changes), list(changes.values())
        previous, confidence = linked.previous.copy(), linked.rows["confidence"].to_numpy(copy=True)
        loose = np.isin(previous, [source for source in sources if source >= 0 and not keep_others])
        previous[loose], confidence[loose] = -1, 0
        previous[rows], confidence[rows] = sources, 1
        divides = np.bincount(previous + 1)[previous + 1] > 1
        chains = Chains(np.where(divides, -1, previous))
        labels = names[linked.rows["label"].to_numpy()[chains.first]]
        fresh = np.ones(len(labels), bool)
        fresh[np.unique(labels, return_index=True)[1]] = False
        labels[fresh] = names.max() + 1 + np.arange(np.count_nonzero(fresh))
        track = np.r_[chains.of + 1, 0]  # the last is that of row -1
        pieces = linked.pieces._replace(track=track[linked.piece_rows], confidence=confidence[linked.piece_rows])
        linked = replace(linked, pieces=pieces, parents=np.r_[0, track[previous[chains.first]]])
        mended = replace(self, _linked=linked, _names=np.r_[0, labels])
        mended.mark_edited()
        return mended

    def to_record(self) -> Record:
        """The runs and the pieces, which say everything, and the labels for other programs."""
        linked = self._linked
        parts = {"runs": linked.runs, "parents": linked.parents, "names": self._names, **linked.pieces._asdict()}
        arrays = {"labels": Array(self.labels, "tyx", labels=True)} | {name: Array(one) for name, one in parts.items()}
        values = {name: getattr(self, name) for name in ("shape", "relabelled", "dropped")}
        return Record(self.kind, self.geometry, arrays, {}, values | {"settings": self.settings.model_dump()})

    @classmethod
    def from_record(cls, record: Record) -> Self:
        values = record.values
        runs, parents, names, *pieces = (
            np.array(record.arrays[name].data) for name in ("runs", "parents", "names", *Pieces._fields)
        )
        linked = Linked(tuple(values["shape"]), runs, Pieces(*pieces), parents)
        linked.check()
        settings = TrackingSettings.parse(**values["settings"])
        return cls(linked, names, values["relabelled"], values["dropped"], settings, record.geometry)
