"""What an annotation holds, and its undo history. The tools are functions that take it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import BaseModel, TypeAdapter

from napari_spacetime.annotation.ledger import Ledger
from napari_spacetime.annotation.strokes import Stroke
from napari_spacetime.core.clip import Geometry
from napari_spacetime.core.paintable import PaintableVolume
from napari_spacetime.core.result import Result
from napari_spacetime.errors import SpacetimeError

if TYPE_CHECKING:
    import pandas as pd

Frames = int | tuple[int, int] | range | None
"""One frame, the frames from start up to but not including stop, or None for all."""


class State(BaseModel):
    """The entries of a ledger's `state`: all that an annotation holds beside its frames."""

    classes: dict[int, str] = {}
    checked: list[int] = []
    strokes: list[Stroke] = []
    ends: dict[int, list[int]] = {}
    parents: dict[int, int] = {}
    filled: list[tuple[int, int]] = []
    """The (start, stop) of the frames that an import or a tool has gone over."""
    by_example: list[int] = []
    """The labels that Label by example has filled frames with."""
    followed: dict[int, int] = {}
    """For each label, a checksum of the drawings that it was last followed from."""


def _read(ledger: Ledger, start: int, stop: int) -> np.ndarray:
    return np.stack([ledger.read(t) for t in range(start, stop)])


class LabelVolume(PaintableVolume):
    """A (t, y, x) array whose every write is undoable and reaches the disk at once. Indexing gives copies."""

    def __init__(self, ledger: Ledger, annotation: Any) -> None:
        super().__init__(partial(_read, ledger), ledger.shape, ledger.dtype)
        self._ledger = ledger
        self.annotation = annotation
        """The annotation that these labels belong to."""

    def __setitem__(self, key: Any, value: Any) -> None:
        values, top = np.asarray(value), self._ledger.top
        if values.size and not (values.min() >= 0 and values.max() <= top and (values % 1 == 0).all()):
            raise SpacetimeError(f"Labels are whole numbers from 0 to {top}.")
        with self._ledger.step("Paint", extend=True):
            super().__setitem__(key, values)

    def put_frame(self, t: int, old: np.ndarray, new: np.ndarray) -> None:
        """Write a frame to the ledger, and count the labels that it changes as drawn there."""
        changed = old != new
        touched = np.union1d(old[changed], new[changed]).tolist()
        self._ledger.write(t, new, self._ledger.contents(t).drawn.union(touched))

    def __deepcopy__(self, memo: dict[int, Any]) -> "LabelVolume":
        """napari duplicates a layer this way."""
        return self.annotation.from_labels(self).labels


class Document(Result):
    """An annotation without its tools. Frames and pixels count from its own first voxel."""

    def __init__(self, ledger: Ledger) -> None:
        ledger.state = dict(State.model_validate(ledger.state))
        self.ledger = ledger
        self.geometry = TypeAdapter(Geometry).validate_python(ledger.header["geometry"])
        self.shape = ledger.shape
        self.name: str = ledger.header["name"]
        self.clip_path: str | None = ledger.header["clip_path"]
        self.labels = LabelVolume(ledger, self)
        """(t, y, x), 0 for the background. Assigning to it paints."""

    def step(self, name: str) -> AbstractContextManager[None]:
        """A `with` block whose edits are one undo step, and are all taken back if it raises.

        Parameters
        ----------
        name
            What `undo` and `redo` call the step.

        Returns
        -------
        context manager

        Examples
        --------
        >>> with truth.step("Finish"):
        ...     truth.name_label(5, "fly")
        ...     truth.check(1)
        >>> truth.undo(), truth.classes
        ('Finish', {})
        """
        return self.ledger.step(name)

    def end_stroke(self) -> None:
        """Start a new undo step with the next assignment to `labels`; consecutive ones are otherwise one step.

        Examples
        --------
        >>> truth.end_stroke()
        >>> truth.labels[1, 4, 4] = 6
        >>> truth.undo(), truth.used_labels()
        ('Paint', [5])
        """
        self.ledger.end_step()

    def undo(self) -> str | None:
        """Take back the last step and return its name, or None if there is none.

        Returns
        -------
        str or None

        Examples
        --------
        >>> truth.undo(), truth.undo()
        ('Paint', None)
        """
        return self.ledger.turn(back=True)

    def redo(self) -> str | None:
        """Repeat the last step undone and return its name, or None if there is none.

        Returns
        -------
        str or None

        Examples
        --------
        >>> truth.undo(), truth.redo(), truth.used_labels()
        ('Paint', 'Paint', [5])
        """
        return self.ledger.turn(back=False)

    @property
    def version(self) -> int:
        """A number that changes with each step, and changes back when it is undone.

        Examples
        --------
        >>> before = truth.version
        >>> truth.check(0)
        >>> truth.version == before, truth.undo(), truth.version == before
        (False, 'Check', True)
        """
        return self.ledger.version

    @property
    def listeners(self) -> list[Callable[[], None]]:
        """Functions to call after each change, on the thread that made it.

        Examples
        --------
        >>> truth.listeners.append(lambda: print("changed"))
        >>> truth.check(0)
        changed
        """
        return self.ledger.listeners

    def frame_range(self, frames: Frames) -> range:
        """Check `frames`, and return them as a range.

        Parameters
        ----------
        frames
            One frame, a (start, stop), or None for all.

        Returns
        -------
        range

        Examples
        --------
        >>> truth.frame_range(1), truth.frame_range(None)
        (range(1, 2), range(0, 6))
        """
        length = self.shape[0]
        try:
            if frames is None or isinstance(frames, range):
                span = range(length) if frames is None else frames
            else:
                span = range(*frames) if isinstance(frames, tuple | list) else range(frames, frames + 1)
        except TypeError:
            span = range(0)
        if not (span and span.step == 1 and span[0] >= 0 and span[-1] < length):
            raise SpacetimeError(f"Expected a frame or a (start, stop) within the {length} frames, not {frames!r}.")
        return span

    def used_labels(self) -> list[int]:
        """The labels that some voxel has, in rising order.

        Returns
        -------
        list of int

        Examples
        --------
        >>> truth.used_labels()
        [5]
        """
        return sorted(set().union(*(self.ledger.contents(t).labels for t in range(self.shape[0]))))

    def new_label(self) -> int:
        """A label that no voxel, name, end, parent or stroke has.

        Returns
        -------
        int

        Examples
        --------
        >>> truth.new_label()
        6
        """
        marked = (*self.classes, *self.ends, *self.ledger.state["parents"])
        return max([0, *self.used_labels(), *marked, *(stroke.label for stroke in self.strokes)]) + 1

    def frames_with(self, label: int, *, drawn: bool = False) -> list[int]:
        """The frames that hold `label`.

        Parameters
        ----------
        drawn
            Whether to give only those in which it was placed directly, and not by a tool that fills many frames.

        Returns
        -------
        list of int

        Examples
        --------
        >>> truth.frames_with(5)
        [1]
        """
        contents = map(self.ledger.contents, range(self.shape[0]))
        return [t for t, held in enumerate(contents) if label in (held.drawn if drawn else held.labels)]

    @property
    def classes(self) -> dict[int, str]:
        """The class of each label that has one. Labels that share a name are instances of one class.

        Examples
        --------
        >>> truth.name_label(1, "fly")
        >>> truth.classes
        {1: 'fly'}
        """
        return dict(sorted(self.ledger.state["classes"].items()))

    @property
    def strokes(self) -> list[Stroke]:
        """The strokes that `label_by_example` and `split_by_strokes` learn from. They are not part of the labels.

        Examples
        --------
        >>> truth.add_stroke(0, [(1, 1), (1, 6)], label=2)
        >>> truth.strokes[0].label
        2
        """
        return list(self.ledger.state["strokes"])

    @property
    def ends(self) -> dict[int, list[int]]:
        """For each label that `end` has ended, the frames beyond its ends, which `follow` does not enter.

        Examples
        --------
        >>> truth.end(5, 1), truth.ends
        (0, {5: [2]})
        """
        return {label: list(frames) for label, frames in self.ledger.state["ends"].items()}

    @property
    def checked(self) -> np.ndarray:
        """For each frame, whether it is marked as complete and right. Tools that fill many frames skip these.

        Examples
        --------
        >>> truth.check(1)
        >>> truth.checked
        array([False,  True, False, False, False, False])
        """
        return np.isin(np.arange(self.shape[0]), self.ledger.state["checked"])

    @property
    def annotated(self) -> np.ndarray:
        """For each frame, whether scores count it: the checked ones if there are any, else those with a label.

        Examples
        --------
        >>> truth.annotated
        array([False,  True, False, False, False, False])
        """
        return checked if (checked := self.checked).any() else self._labelled()

    def _labelled(self) -> np.ndarray:
        return np.array([bool(self.ledger.contents(t).labels) for t in range(self.shape[0])])

    @property
    def exported(self) -> np.ndarray:
        """For each frame, whether a data set holds it.

        These are the frames with a label, the checked ones, and the empty ones that an import or a tool has gone over,
        in which there is nothing to see. Checking a frame never takes another out; `checked_only` does that.

        Examples
        --------
        >>> truth.check(0)
        >>> truth.exported
        array([ True,  True, False, False, False, False])
        """
        wanted = self.checked | self._labelled()
        for start, stop in self.ledger.state["filled"]:
            wanted[start:stop] = True
        return wanted

    def table(self) -> "pd.DataFrame":
        """One row for each label that is used or named, with frames counted as the source does.

        Returns
        -------
        pandas.DataFrame

        Examples
        --------
        >>> truth.name_label(5, "fly")
        >>> truth.table()
           label name  frames  first_frame  last_frame
        0      5  fly       1            1           1
        """
        import pandas as pd

        classes = self.classes
        frames: dict[int, list[int]] = {label: [] for label in classes}
        for t in range(self.shape[0]):
            for label in self.ledger.contents(t).labels:
                frames.setdefault(label, []).append(t + self.geometry.origin[0])
        rows = [
            (label, classes.get(label, ""), len(held), min(held, default=None), max(held, default=None))
            for label, held in sorted(frames.items())
        ]
        types = {"label": "int64", "name": "str", "frames": "int64", "first_frame": "Int64", "last_frame": "Int64"}
        return pd.DataFrame(rows, columns=list(types)).astype(types)

    @property
    def lineage(self) -> "pd.DataFrame":
        """One row for each label that is used: its `parent`, or 0 for none, and its first and last frame.

        Examples
        --------
        >>> st.Annotation.from_labels(np.array([[[1, 1]], [[2, 3]]]), parents={2: 1, 3: 1}).lineage
           label  parent  first_frame  last_frame
        0      1       0            0           0
        1      2       1            1           1
        2      3       1            1           1
        """
        rows = self.table().query("frames > 0")[["label", "first_frame", "last_frame"]].astype("int64")
        parents, last = self.ledger.state["parents"], dict(zip(rows.label, rows.last_frame, strict=True))
        mothers = [parents.get(label, 0) for label in rows.label]
        # A mother that has since been deleted, or drawn on past her daughter's birth, is none.
        holds = [last.get(mother, birth) < birth for mother, birth in zip(mothers, rows.first_frame, strict=True)]
        rows.insert(1, "parent", np.where(holds, mothers, 0).astype("int64"))
        return rows.reset_index(drop=True)
