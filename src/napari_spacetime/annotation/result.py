"""Ground truth: starting, storing and recovering it, and the table of its tools."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import TypeAdapter

from napari_spacetime.annotation import carrying, drawing, recovery, relabelling, review, stroke_tools
from napari_spacetime.annotation.document import Document
from napari_spacetime.annotation.editing import runs_of
from napari_spacetime.annotation.ledger import Ledger, decode
from napari_spacetime.annotation.proposals import frame_reader, label_volume, without_background
from napari_spacetime.annotation.strokes import Stroke
from napari_spacetime.core.clip import Clip, Geometry, as_clip
from napari_spacetime.core.lazy import LazyVolume, fetch
from napari_spacetime.core.progress import Progress, silent
from napari_spacetime.core.result import Array, Record
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.tracking.given import parents_in

_CONFIDENCE = TypeAdapter(dict[int, float])
_NOTES: dict[str, TypeAdapter[Any]] = {
    "ends": TypeAdapter(dict[int, list[int]]),
    "filled": TypeAdapter(list[tuple[int, int]]),
    "by_example": TypeAdapter(list[int]),
    "parents": TypeAdapter(dict[int, int]),
    "followed": TypeAdapter(dict[int, int]),
}
"""The parts of the state that are absent until a tool needs them."""


def _read_snapshot(
    runs: dict[int, bytes | None], shape: tuple[int, ...], dtype: np.dtype, a: int, b: int
) -> np.ndarray:
    return np.stack([decode(runs.get(t), shape, dtype) for t in range(a, b)])


class Annotation(Document):
    """Ground truth for a clip. Start one with `empty` or `from_labels`.

    Each tool is one undo step, changes nothing if it fails, and returns how many frames it changed. Only `follow`
    keeps what it has done when it is cancelled.
    `frames` is one frame, a (start, stop) or None for all. A label covers only the background unless `overwrite` is
    set. Tools that fill many frames skip the checked ones.

    Examples
    --------
    >>> truth = st.Annotation.empty(np.zeros((3, 8, 8)))
    >>> truth.labels[1, 2:4, 2:4] = 5
    >>> truth.used_labels(), truth.undo(), truth.used_labels()
    ([5], 'Paint', [])
    """

    kind: ClassVar[str] = "annotation"
    _recorded = -2
    """The version of the last record taken; at first, one that no ledger has."""

    check = review.check
    confidence = review.confidence
    least_certain = review.least_certain
    outline = drawing.outline
    select = drawing.select
    follow = carrying.follow
    can_follow = carrying.can_follow
    to_follow = carrying.to_follow
    end = carrying.end
    add_daughter = carrying.add_daughter
    copy = carrying.copy
    interpolate = carrying.interpolate
    name_label = relabelling.name_label
    accept = relabelling.accept
    merge = relabelling.merge
    delete = relabelling.delete
    split = relabelling.split
    add_stroke = stroke_tools.add_stroke
    clear_strokes = stroke_tools.clear_strokes
    examples = stroke_tools.examples
    label_by_example = stroke_tools.label_by_example
    label_under_strokes = stroke_tools.label_under_strokes
    split_by_strokes = stroke_tools.split_by_strokes

    def __repr__(self) -> str:
        return f"<Annotation {self.shape}: {len(self.used_labels())} labels, {self.checked.sum()} checked frames>"

    @classmethod
    def _blank(cls, clip: Clip, dtype: str) -> Self:
        place = TypeAdapter(Geometry).dump_python(clip.geometry, mode="json")
        about = {"name": clip.name, "clip_path": clip.path and str(clip.path), "geometry": place}
        state: dict[str, Any] = {"classes": {}, "checked": [], "strokes": []}
        return cls(Ledger.create({"shape": clip.shape, "dtype": dtype, **about}, state))

    @classmethod
    def empty(cls, stack: Any) -> Self:
        """An annotation of a clip or an array, with nothing labelled.

        Parameters
        ----------
        stack
            The clip.

        Returns
        -------
        Annotation

        Examples
        --------
        >>> st.Annotation.empty(np.zeros((3, 8, 8))).shape
        (3, 8, 8)
        """
        return cls._blank(as_clip(stack), "uint16")

    @classmethod
    def from_labels(
        cls,
        labels: Any,
        geometry: Geometry | None = None,
        classes: Mapping[int, str] | None = None,
        checked: ArrayLike | None = None,
        progress: Progress = silent,
        *,
        name: str = "clip",
        stack: Any = None,
        drawn: bool | None = None,
        covered: ArrayLike | None = None,
        parents: Mapping[int, int] | None = None,
    ) -> Self:
        """An annotation that starts as a copy of a (t, y, x) array, a grouping or a discovery's visible objects.

        `checked` lists frames, or has a bool for each. An array counts as the user's own drawing, which `follow` and
        `interpolate` start from and never replace; a result counts as a proposal, which they may. `drawn` says
        otherwise. Given a `stack`, the annotation has its size, name and calibration, even if a result covers only a
        part of it. `covered` has a bool for each frame: whether the labels speak of it, so that it is `exported` even
        if it is empty. The regions of a grouping in which nothing happens become background.

        Parameters
        ----------
        labels
            What to copy.
        geometry
            The calibration, and the place in the source.
        classes
            The class name of each label.
        checked
            Frames to mark as checked.
        progress
            Called with a stage and the share done.
        name
            The clip's name.
        stack
            The clip.
        drawn
            Whether the masks count as drawn.
        covered
            The frames that the labels speak of.
        parents
            The mother of each label that has one. By default, those of a result's `lineage`.

        Returns
        -------
        Annotation

        Examples
        --------
        >>> st.Annotation.from_labels(np.ones((2, 4, 4), int), classes={1: "cell"}).classes
        {1: 'cell'}
        """
        volume, place = label_volume(labels)
        volume = without_background(volume, labels)
        clip = Clip(volume, geometry or place or Geometry(), name)
        if stack is not None:
            clip = as_clip(stack)
            read = frame_reader(volume, place, clip.shape, clip.geometry, beyond=0)
            clip = replace(
                clip, data=LazyVolume(lambda a, b: np.stack([*map(read, range(a, b))]), clip.shape, np.int64)
            )
        drawn = place is None if drawn is None else drawn
        values: dict[str, Any] = {"classes": classes or {}, "checked": checked, "strokes": []}
        values["drawn"] = None if drawn else {}
        if parents := parents_in(labels) if parents is None else parents:
            values["parents"] = parents
        if covered is not None:
            values["filled"] = runs_of(np.asarray(covered, bool))
        return cls._copy_of(clip, values, progress)

    @classmethod
    def _copy_of(cls, labels: Clip, values: Mapping[str, Any], progress: Progress) -> Self:
        """`values` are as in a record. If their "drawn" is None, every label is."""
        classes, checked, drawn, strokes = (values[key] for key in ("classes", "checked", "drawn", "strokes"))
        new = cls._blank(labels, "uint32")
        ledger, top = new.ledger, new.ledger.top
        with new.step("Start"):
            for t in range(new.shape[0]):
                progress("Copying labels", t / new.shape[0])
                frame = fetch(labels.data, t)
                if frame.min() < 0 or int(frame.max()) > top:
                    raise SpacetimeError(f"Labels run from 0 to {top}, and frame {t} has one outside that range.")
                sure = _CONFIDENCE.validate_python(values.get("confidence", {}).get(str(t), {}))
                ledger.write(t, frame.astype(np.uint32), None if drawn is None else drawn.get(str(t), ()), sure)
            new.ledger.update(
                **{
                    key: kind.dump_python(kind.validate_python(values[key]), mode="json")
                    for key, kind in _NOTES.items()
                    if key in values
                }
            )
            marks = np.asarray([] if checked is None else checked)
            frames = np.flatnonzero(marks) if marks.dtype == bool else marks
            new.ledger.update(checked=sorted({new.frame_range(t)[0] for t in frames.tolist()}))
            new.ledger.update(
                classes={str(int(label)): str(text) for label, text in classes.items() if int(label) > 0 and text}
            )
            for stroke in map(Stroke._make, strokes):
                new.add_stroke(stroke.frame, stroke.points, stroke.label, stroke.width)
        # 16 bits, where they leave room, suit more file formats and are quicker to show.
        return cls(ledger.restart(dtype="uint16" if new.new_label() < 2**15 else "uint32"))

    def checked_only(self) -> Self:
        """A copy that holds the checked frames and no others, to export only what has been reviewed.

        Returns
        -------
        Annotation

        Examples
        --------
        >>> truth = st.Annotation.from_labels(np.ones((3, 8, 8), int), checked=[1])
        >>> truth.checked_only().exported
        array([False,  True, False])
        """
        if not (checked := self.checked).any():
            raise SpacetimeError(f"No frame of {self.name} is checked.")
        kept = LazyVolume(lambda a, b: self.labels[a:b] * checked[a:b, None, None], self.shape, self.labels.dtype)
        return self.from_labels(kept, self.geometry, self.classes, checked, name=self.name, parents=parents_in(self))

    def to_record(self) -> Record:
        """The annotation as it is now; later edits do not reach the record."""
        runs, self._recorded = self.ledger.snapshot()
        dtype = self.labels.dtype
        labels = LazyVolume(partial(_read_snapshot, runs, self.shape[1:], dtype), self.shape, dtype)
        drawn = {str(t): sorted(held) for t in sorted(runs) if (held := self.ledger.contents(t).drawn)}
        sure = {
            str(t): {str(label): value for label, value in known.items()}
            for t in sorted(runs)
            if (known := self.ledger.contents(t).confidence)
        }
        values = {"name": self.name, **self.ledger.state, "drawn": drawn, "confidence": sure}
        return Record(self.kind, self.geometry, {"labels": Array(labels, "tyx", labels=True)}, values=values)

    @classmethod
    def from_record(cls, record: Record) -> Self:
        """A working copy of the annotation that `to_record` described; the file changes only on saving."""
        values = record.values
        labels = Clip(record.arrays["labels"].data, record.geometry, str(values["name"]))
        return cls._copy_of(labels, values, silent)

    @property
    def unsaved(self) -> bool:
        """Whether it has changed since it was started, loaded or saved.

        Examples
        --------
        >>> truth = st.Annotation.empty(np.zeros((3, 8, 8)))
        >>> truth.check(0)
        >>> truth.unsaved
        True
        """
        return self.ledger.unsaved

    def mark_saved(self) -> None:
        """Note that the last record taken is safely stored."""
        self.ledger.note("revisions", sorted(self.history.revisions))
        self.ledger.mark_saved(self._recorded)

    def protect(self) -> Self:
        """From now on, keep every change where `unsaved_annotations` finds it if this process ends without saving.

        Returns
        -------
        Annotation
            The same one.

        Examples
        --------
        >>> truth = st.Annotation.empty(np.zeros((3, 8, 8))).protect()
        >>> truth.check(0)  # on disk at once
        """
        if self.ledger.path is None:
            self.ledger.note("revisions", sorted(self.history.revisions))
            self.ledger.move(recovery.new_recovery_file())
        return self

    def release(self) -> None:
        """Stop protecting, and leave any unsaved work for `unsaved_annotations` to find.

        Examples
        --------
        >>> truth = st.Annotation.empty(np.zeros((3, 8, 8))).protect()
        >>> truth.check(0)
        >>> truth.release()
        >>> st.unsaved_annotations()[0].shape
        (3, 8, 8)
        """
        if self.ledger.path is not None:
            self.ledger.move(None)

    @classmethod
    def recover(cls, path: str | os.PathLike[str]) -> Self:
        """Carry on with an annotation that was left unsaved. It stays protected.

        Parameters
        ----------
        path : path
            That of one of `unsaved_annotations()`.

        Returns
        -------
        Annotation

        Examples
        --------
        >>> truth = st.Annotation.empty(np.zeros((3, 8, 8))).protect()
        >>> truth.name_label(1, "fly")
        >>> truth.release()
        >>> st.Annotation.recover(st.unsaved_annotations()[0].path).classes
        {1: 'fly'}
        """
        found = cls(recovery.reopen(Path(path)))
        found.history.revisions.update(found.ledger.revisions)
        return found
