"""What an annotation holds: labels, class names and example strokes. Starting one, and its stored form."""

import operator
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import TypeAdapter

from napari_spacetime.annotation.ledger import Ledger, decode
from napari_spacetime.annotation.proposals import frame_reader, label_volume
from napari_spacetime.annotation.review import Frames, Review, runs_of
from napari_spacetime.annotation.strokes import Stroke, as_points, stroke_mask
from napari_spacetime.core.clip import Clip, Geometry, as_clip
from napari_spacetime.core.lazy import LazyVolume, fetch
from napari_spacetime.core.progress import Progress, silent
from napari_spacetime.core.result import Array, Record
from napari_spacetime.errors import SpacetimeError

if TYPE_CHECKING:
    import pandas as pd

_CONFIDENCE = TypeAdapter(dict[int, float])
_NOTES: dict[str, TypeAdapter[Any]] = {
    "ends": TypeAdapter(dict[int, list[int]]),
    "filled": TypeAdapter(list[tuple[int, int]]),
    "by_example": TypeAdapter(list[int]),
    "followed": TypeAdapter(dict[int, int]),
}
"""The parts of the state that are absent until a tool needs them."""


def _read_snapshot(
    runs: dict[int, bytes | None], shape: tuple[int, ...], dtype: np.dtype, a: int, b: int
) -> np.ndarray:
    return np.stack([decode(runs.get(t), shape, dtype) for t in range(a, b)])


class Document(Review):
    """An annotation without its editing tools."""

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
    ) -> Self:
        """An annotation that starts as a copy of a (t, y, x) array, a grouping or a discovery's visible objects.

        `checked` lists frames, or has a bool for each. An array counts as the user's own drawing, which `follow` and
        `interpolate` start from and never replace; a result counts as a proposal, which they may. `drawn` says
        otherwise. Given a `stack`, the annotation has its size, name and calibration, even if a result covers only a
        part of it. `covered` has a bool for each frame: whether the labels speak of it, so that it is `exported` even
        if it is empty.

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

        Returns
        -------
        Annotation

        Examples
        --------
        >>> st.Annotation.from_labels(np.ones((2, 4, 4), int), classes={1: "cell"}).classes
        {1: 'cell'}
        """
        volume, place = label_volume(labels)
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
        if covered is not None:
            values["filled"] = runs_of(np.asarray(covered, bool))
        return cls._copy_of(clip, values, progress)

    @classmethod
    def _copy_of(cls, labels: Clip, values: Mapping[str, Any], progress: Progress) -> Self:
        """`values` are as in a record. If their "drawn" is None, every label is."""
        classes, checked, drawn, strokes = (values[key] for key in ("classes", "checked", "drawn", "strokes"))
        new = cls._blank(labels, "uint32")
        ledger, top = new._ledger, new._ledger.top
        with new.step("Start"):
            for t in range(new.shape[0]):
                progress("Copying labels", t / new.shape[0])
                frame = fetch(labels.data, t)
                if frame.min() < 0 or int(frame.max()) > top:
                    raise SpacetimeError(f"Labels run from 0 to {top}, and frame {t} has one outside that range.")
                sure = _CONFIDENCE.validate_python(values.get("confidence", {}).get(str(t), {}))
                ledger.write(t, frame.astype(np.uint32), None if drawn is None else drawn.get(str(t), ()), sure)
            new._set(
                **{
                    key: kind.dump_python(kind.validate_python(values[key]), mode="json")
                    for key, kind in _NOTES.items()
                    if key in values
                }
            )
            marks = np.asarray([] if checked is None else checked)
            frames = np.flatnonzero(marks) if marks.dtype == bool else marks
            new._set(checked=sorted({new.frame_range(t)[0] for t in frames.tolist()}))
            new._set(classes={str(int(label)): str(text) for label, text in classes.items() if int(label) > 0 and text})
            for stroke in map(Stroke._make, strokes):
                new.add_stroke(stroke.frame, stroke.points, stroke.label, stroke.width)
        # 16 bits, where they leave room, suit more file formats and are quicker to show.
        return cls(ledger.restart(dtype="uint16" if new.new_label() < 2**15 else "uint32"))

    def to_record(self) -> Record:
        """The annotation as it is now; later edits do not reach the record."""
        runs, self._recorded = self._ledger.snapshot()
        dtype = self.labels.dtype
        labels = LazyVolume(partial(_read_snapshot, runs, self.shape[1:], dtype), self.shape, dtype)
        drawn = {str(t): sorted(held) for t in sorted(runs) if (held := self._ledger.contents(t).drawn)}
        sure = {
            str(t): {str(label): value for label, value in known.items()}
            for t in sorted(runs)
            if (known := self._ledger.contents(t).confidence)
        }
        values = {"name": self.name, **self._ledger.state, "drawn": drawn, "confidence": sure}
        return Record(self.kind, self.geometry, {"labels": Array(labels, "tyx", labels=True)}, values=values)

    @classmethod
    def from_record(cls, record: Record) -> Self:
        """A working copy of the annotation that `to_record` described; the file changes only on saving."""
        values = record.values
        labels = Clip(record.arrays["labels"].data, record.geometry, str(values["name"]))
        return cls._copy_of(labels, values, silent)

    def _label(self, label: int, lowest: int = 1) -> int:
        top = self._ledger.top
        if not (isinstance(label, int | np.integer) and lowest <= label <= top):
            raise SpacetimeError(f"Choose a label from {lowest} to {top}, not {label}; 0 is the background.")
        return operator.index(label)

    def used_labels(self) -> list[int]:
        """The labels that some voxel has.

        Returns
        -------
        list of int
            In rising order.

        Examples
        --------
        >>> truth = st.Annotation.empty(np.zeros((3, 8, 8)))
        >>> truth.labels[1, 2, 2] = 5
        >>> truth.used_labels()
        [5]
        """
        return sorted(set().union(*(self._ledger.contents(t).labels for t in range(self.shape[0]))))

    def new_label(self) -> int:
        """A label that no voxel, name or stroke has.

        Returns
        -------
        int

        Examples
        --------
        >>> truth = st.Annotation.empty(np.zeros((3, 8, 8)))
        >>> truth.labels[1, 2, 2] = 5
        >>> truth.new_label()
        6
        """
        return max([0, *self.used_labels(), *self.classes, *(stroke.label for stroke in self.strokes)]) + 1

    @property
    def classes(self) -> dict[int, str]:
        """The class of each label that has one. Labels that share a name are instances of one class.

        Examples
        --------
        >>> truth = st.Annotation.empty(np.zeros((3, 8, 8)))
        >>> truth.name_label(1, "fly")
        >>> truth.classes
        {1: 'fly'}
        """
        return dict(sorted((int(label), name) for label, name in self._ledger.state["classes"].items()))

    def name_label(self, label: int, name: str) -> None:
        """Give `label` a class name; an empty one removes it.

        Parameters
        ----------
        label
            A whole number from 1.
        name
            Its class.

        Examples
        --------
        >>> truth = st.Annotation.empty(np.zeros((3, 8, 8)))
        >>> truth.name_label(1, "fly")
        >>> truth.classes
        {1: 'fly'}
        """
        names = self.classes | {self._label(label): str(name).strip()}
        with self.step("Name"):
            self._set(classes={str(key): text for key, text in names.items() if text})

    def table(self) -> "pd.DataFrame":
        """One row for each label that is used or named, with frames counted as the source does.

        Returns
        -------
        pandas.DataFrame

        Examples
        --------
        >>> truth = st.Annotation.empty(np.zeros((3, 8, 8)))
        >>> truth.labels[1, 2, 2] = 5
        >>> truth.name_label(5, "fly")
        >>> truth.table()
           label name  frames  first_frame  last_frame
        0      5  fly       1            1           1
        """
        import pandas as pd

        classes = self.classes
        frames: dict[int, list[int]] = {label: [] for label in classes}
        for t in range(self.shape[0]):
            for label in self._ledger.contents(t).labels:
                frames.setdefault(label, []).append(t + self.geometry.origin[0])
        rows = [
            (label, classes.get(label, ""), len(held), min(held, default=None), max(held, default=None))
            for label, held in sorted(frames.items())
        ]
        types = {"label": "int64", "name": "str", "frames": "int64", "first_frame": "Int64", "last_frame": "Int64"}
        return pd.DataFrame(rows, columns=list(types)).astype(types)

    @property
    def strokes(self) -> list[Stroke]:
        """The strokes that `label_by_example` and `split_by_strokes` learn from. They are not part of the labels.

        Examples
        --------
        >>> truth = st.Annotation.empty(np.zeros((3, 8, 8)))
        >>> truth.add_stroke(0, [(1, 1), (1, 6)], label=2)
        >>> truth.strokes[0].label
        2
        """
        return [Stroke(*stroke) for stroke in self._ledger.state["strokes"]]

    def add_stroke(self, frame: int, points: ArrayLike, label: int, width: float = 5.0) -> None:
        """Point out an example of `label`, or with 0 of the background, by a stroke through (y, x) `points`.

        Parameters
        ----------
        frame
            One frame.
        points
            (y, x) for each point, in pixels.
        label
            What the stroke shows.
        width
            That of the brush, in pixels.

        Examples
        --------
        >>> truth = st.Annotation.empty(np.zeros((3, 8, 8)))
        >>> truth.add_stroke(0, [(1, 1), (1, 6)], label=0)
        >>> len(truth.strokes)
        1
        """
        path = as_points(points, 1).round(1)
        if not 0 < width < np.inf:
            raise SpacetimeError(f"A stroke's width must be a positive number of pixels, not {width}.")
        if not stroke_mask(path, width, self.shape[1:]).any():
            raise SpacetimeError("The stroke lies outside the frame.")
        stroke = [self.frame_range(frame)[0], self._label(label, 0), path.tolist(), float(width)]
        with self.step("Stroke"):
            self._set(strokes=[*self._ledger.state["strokes"], stroke])

    def clear_strokes(self, frames: Frames = None) -> None:
        """Remove the example strokes in `frames`.

        Parameters
        ----------
        frames
            One frame, a (start, stop), or None for all.

        Examples
        --------
        >>> truth = st.Annotation.empty(np.zeros((3, 8, 8)))
        >>> truth.add_stroke(0, [(1, 1)], label=1)
        >>> truth.clear_strokes()
        >>> truth.strokes
        []
        """
        span = self.frame_range(frames)
        with self.step("Clear strokes"):
            self._set(strokes=[list(stroke) for stroke in self.strokes if stroke.frame not in span])
