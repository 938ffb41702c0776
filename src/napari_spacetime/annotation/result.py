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

from napari_spacetime.annotation import carrying, drawing, recovery, relabelling, review, selecting, stroke_tools
from napari_spacetime.annotation.document import Document, State
from napari_spacetime.annotation.editing import counted, runs_of
from napari_spacetime.annotation.ledger import Ledger, decode
from napari_spacetime.annotation.proposals import frame_reader, label_volume, without_background
from napari_spacetime.core.clip import Clip, Geometry, as_clip
from napari_spacetime.core.lazy import LazyVolume, fetch
from napari_spacetime.core.progress import Progress, silent
from napari_spacetime.core.result import Array, Record
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.tracking.given import parents_in

_DRAWN, _CONFIDENCE = TypeAdapter(dict[int, list[int]]), TypeAdapter(dict[int, dict[int, float]])
"""What a record holds for each frame, beside its pixels."""


def _read_snapshot(
    runs: dict[int, bytes | None], shape: tuple[int, ...], dtype: np.dtype, a: int, b: int
) -> np.ndarray:
    return np.stack([decode(runs.get(t), shape, dtype) for t in range(a, b)])


class Annotation(Document):
    """Ground truth for a clip. Start one with `empty` or `from_labels`.

    Each tool is one undo step, changes nothing if it fails, and returns how many frames it changed. Only `follow`
    keeps what it has done when it is cancelled. Tools that fill many frames skip the checked ones.

    These arguments mean the same for every method:

    - `stack` is the clip, and `label` is a whole number from 1.
    - `frame` is one frame. `frames` is one frame, a (start, stop), or None for all.
    - `overwrite` lets a label cover other labels, and not only the background.
    - `progress` is called with a stage and the share done.

    Examples
    --------
    The examples of its members go on from this one. A square flickers in six frames, and is labelled in one.

    >>> stack = np.zeros((6, 32, 64))
    >>> stack[:, 8:24, 8:24] = np.random.default_rng(0).normal(5, size=(6, 16, 16))
    >>> truth = st.Annotation.empty(stack)
    >>> truth.labels[1, 8:24, 8:24] = 5
    """

    kind: ClassVar[str] = "annotation"
    _recorded = -2
    """The version of the last record taken; at first, one that no ledger has."""

    check = review.check
    confidence = review.confidence
    least_certain = review.least_certain
    outline = drawing.outline
    select = selecting.select
    follow = carrying.follow
    can_follow = carrying.can_follow
    to_follow = carrying.to_follow
    end = carrying.end
    add_daughter = carrying.add_daughter
    copy = drawing.copy
    interpolate = drawing.interpolate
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
        return cls(Ledger.create({"shape": clip.shape, "dtype": dtype, **about}, {}))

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
        >>> st.Annotation.empty(stack).shape
        (6, 32, 64)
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

        The regions of a grouping in which nothing happens become background.

        Parameters
        ----------
        labels
            What to copy.
        geometry
            The calibration, and the place in the source.
        classes
            The class name of each label.
        checked
            The frames to mark as checked, as a list or as a bool for each.
        name
            The clip's name.
        stack
            A clip whose size, name and calibration the annotation takes, even if a result covers only a part of it.
        drawn
            Whether the masks count as the user's own drawing, which `follow` and `interpolate` start from and never
            replace. By default an array does, and a result does not.
        covered
            For each frame, whether the labels speak of it, so that it is `exported` even if it is empty.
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
        marks = np.asarray([] if checked is None else checked)
        values = {
            "classes": {int(label): str(text) for label, text in (classes or {}).items() if int(label) > 0 and text},
            "checked": (np.flatnonzero(marks) if marks.dtype == bool else marks).tolist(),
            "drawn": None if drawn else {},
            "parents": parents_in(labels) if parents is None else parents,
            "filled": [] if covered is None else runs_of(np.asarray(covered, bool)),
        }
        return cls._copy_of(clip, values, progress)

    @classmethod
    def _copy_of(cls, labels: Clip, values: dict[str, Any], progress: Progress) -> Self:
        """`values` are as in a record. If their "drawn" is None, every label is."""
        new = cls._blank(labels, "uint32")
        ledger, top = new.ledger, new.ledger.top
        state = State.model_validate(values | {"checked": sorted({new.frame_range(t)[0] for t in values["checked"]})})
        drawn = None if values["drawn"] is None else _DRAWN.validate_python(values["drawn"])
        confidence = _CONFIDENCE.validate_python(values.get("confidence", {}))
        with new.step("Start"):
            for t in counted(range(new.shape[0]), progress, "Copying labels"):
                frame = fetch(labels.data, t)
                if frame.min() < 0 or int(frame.max()) > top:
                    raise SpacetimeError(f"Labels run from 0 to {top}, and frame {t} has one outside that range.")
                ledger.write(t, frame.astype(np.uint32), None if drawn is None else drawn.get(t, ()), confidence.get(t))
            ledger.update(**dict(state, strokes=[]))
            for stroke in state.strokes:  # one by one, so that each is checked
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
        >>> truth.check(0)
        >>> truth.checked_only().used_labels()
        []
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
        contents = {t: self.ledger.contents(t) for t in sorted(runs)}
        drawn = {t: sorted(held.drawn) for t, held in contents.items() if held.drawn}
        sure = {t: held.confidence for t, held in contents.items() if held.confidence}
        values = {"name": self.name, **self.ledger.state, "drawn": drawn, "confidence": sure}
        return Record(self.kind, self.geometry, {"labels": Array(labels, "tyx", labels=True)}, values=values)

    @classmethod
    def from_record(cls, record: Record) -> Self:
        """A working copy of the annotation that `to_record` described; the file changes only on saving."""
        labels = Clip(record.arrays["labels"].data, record.geometry, str(record.values["name"]))
        return cls._copy_of(labels, record.values, silent)

    @property
    def unsaved(self) -> bool:
        """Whether it has changed since it was started, loaded or saved.

        Examples
        --------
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
        >>> truth.protect().check(0)  # on disk at once
        """
        if self.ledger.path is None:
            self.ledger.note("revisions", sorted(self.history.revisions))
            self.ledger.move(recovery.new_recovery_file())
        return self

    def release(self) -> None:
        """Stop protecting, and leave any unsaved work for `unsaved_annotations` to find.

        Examples
        --------
        >>> truth.protect().release()
        >>> st.unsaved_annotations()[0].shape
        (6, 32, 64)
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
        >>> truth.protect().release()
        >>> st.Annotation.recover(st.unsaved_annotations()[0].path).used_labels()
        [5]
        """
        found = cls(recovery.reopen(Path(path)))
        found.history.revisions.update(found.ledger.revisions)
        return found
