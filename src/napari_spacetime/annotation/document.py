"""What an annotation holds, and its undo history. The tools are functions that take it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

import numpy as np
from pydantic import TypeAdapter

from napari_spacetime.annotation.ledger import Ledger
from napari_spacetime.annotation.strokes import Stroke
from napari_spacetime.annotation.volume import LabelVolume
from napari_spacetime.core.clip import Geometry
from napari_spacetime.core.result import Result
from napari_spacetime.errors import SpacetimeError

if TYPE_CHECKING:
    import pandas as pd

Frames = int | tuple[int, int] | range | None
"""One frame, the frames from start up to but not including stop, or None for all."""


class Document(Result):
    """An annotation without its tools. Frames and pixels count from its own first voxel."""

    def __init__(self, ledger: Ledger) -> None:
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
        >>> truth = st.Annotation.empty(np.zeros((3, 8, 8)))
        >>> with truth.step("Finish"):
        ...     truth.name_label(1, "fly")
        ...     truth.check(0)
        >>> truth.undo(), truth.classes
        ('Finish', {})
        """
        return self.ledger.step(name)

    def end_stroke(self) -> None:
        """Start a new undo step with the next assignment to `labels`; consecutive ones are otherwise one step.

        Examples
        --------
        >>> truth = st.Annotation.empty(np.zeros((3, 8, 8)))
        >>> truth.labels[1, 2, 2] = 5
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
        >>> truth = st.Annotation.empty(np.zeros((3, 8, 8)))
        >>> truth.labels[1, 2, 2] = 5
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
        >>> truth = st.Annotation.empty(np.zeros((3, 8, 8)))
        >>> truth.labels[1, 2, 2] = 5
        >>> truth.undo(), truth.redo(), truth.used_labels()
        ('Paint', 'Paint', [5])
        """
        return self.ledger.turn(back=False)

    @property
    def version(self) -> int:
        """A number that changes with each step, and changes back when it is undone.

        Examples
        --------
        >>> truth = st.Annotation.empty(np.zeros((3, 8, 8)))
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
        >>> truth = st.Annotation.empty(np.zeros((3, 8, 8)))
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
        >>> truth = st.Annotation.empty(np.zeros((3, 8, 8)))
        >>> truth.frame_range(1), truth.frame_range(None)
        (range(1, 2), range(0, 3))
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
        return sorted(set().union(*(self.ledger.contents(t).labels for t in range(self.shape[0]))))

    def new_label(self) -> int:
        """A label that no voxel, name, end, parent or stroke has.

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
        marked = (*self.classes, *self.ends, *map(int, self.ledger.state.get("parents", {})))
        return max([0, *self.used_labels(), *marked, *(stroke.label for stroke in self.strokes)]) + 1

    def frames_with(self, label: int, *, drawn: bool = False) -> list[int]:
        """The frames that hold `label`; with `drawn`, only those in which it was placed directly.

        Parameters
        ----------
        label
            A whole number from 1.
        drawn
            Whether to leave out the frames that a tool filled.

        Returns
        -------
        list of int

        Examples
        --------
        >>> truth = st.Annotation.empty(np.zeros((3, 8, 8)))
        >>> truth.labels[1, 2, 2] = 5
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
        >>> truth = st.Annotation.empty(np.zeros((3, 8, 8)))
        >>> truth.name_label(1, "fly")
        >>> truth.classes
        {1: 'fly'}
        """
        return dict(sorted((int(label), name) for label, name in self.ledger.state["classes"].items()))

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
        return [Stroke(*stroke) for stroke in self.ledger.state["strokes"]]

    @property
    def ends(self) -> dict[int, list[int]]:
        """For each label that `end` has ended, the frames beyond its ends, which `follow` does not enter.

        Examples
        --------
        >>> truth = st.Annotation.empty(np.zeros((3, 8, 8)))
        >>> truth.labels[1, 2, 2] = 5
        >>> truth.end(5, 1), truth.ends
        (0, {5: [2]})
        """
        return {int(label): list(frames) for label, frames in self.ledger.state.get("ends", {}).items()}

    @property
    def checked(self) -> np.ndarray:
        """For each frame, whether it is marked as complete and right. Tools that fill many frames skip these.

        Examples
        --------
        >>> truth = st.Annotation.empty(np.zeros((3, 8, 8)))
        >>> truth.check(1)
        >>> truth.checked
        array([False,  True, False])
        """
        return np.isin(np.arange(self.shape[0]), self.ledger.state["checked"])

    @property
    def annotated(self) -> np.ndarray:
        """For each frame, whether scores count it: the checked ones if there are any, else those with a label.

        Examples
        --------
        >>> truth = st.Annotation.empty(np.zeros((3, 8, 8)))
        >>> truth.labels[1, 2, 2] = 5
        >>> truth.annotated
        array([False,  True, False])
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
        >>> truth = st.Annotation.empty(np.zeros((3, 8, 8)))
        >>> truth.labels[1, 2, 2] = 5
        >>> truth.check(0)
        >>> truth.exported
        array([ True,  True, False])
        """
        wanted = self.checked | self._labelled()
        for start, stop in self.ledger.state.get("filled", []):
            wanted[start:stop] = True
        return wanted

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
        parents, last = self.ledger.state.get("parents", {}), dict(zip(rows.label, rows.last_frame, strict=True))
        mothers = [parents.get(str(label), 0) for label in rows.label]
        # A mother that has since been deleted, or drawn on past her daughter's birth, is none.
        holds = [last.get(mother, birth) < birth for mother, birth in zip(mothers, rows.first_frame, strict=True)]
        rows.insert(1, "parent", np.where(holds, mothers, 0).astype("int64"))
        return rows.reset_index(drop=True)
