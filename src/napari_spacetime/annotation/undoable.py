"""An annotation's storage: its undo history, and the recovery file that outlives a crash."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import TypeAdapter

from napari_spacetime.annotation import recovery
from napari_spacetime.annotation.ledger import Ledger
from napari_spacetime.annotation.volume import LabelVolume
from napari_spacetime.core.clip import Geometry
from napari_spacetime.core.result import Result


class Undoable(Result):
    """The part of `Annotation` that keeps its changes. Frames and pixels count from its own first voxel."""

    kind: ClassVar[str] = "annotation"

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._recorded = -2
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
        return self._ledger.step(name)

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
        self._ledger.end_step()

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
        return self._ledger.turn(back=True)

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
        return self._ledger.turn(back=False)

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
        return self._ledger.version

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
        return self._ledger.listeners

    def _set(self, **changes: Any) -> None:
        self._ledger.state = self._ledger.state | changes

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
        return self._ledger.unsaved

    def mark_saved(self) -> None:
        """Note that the last record taken is safely stored."""
        self._ledger.note("revisions", sorted(self.history.revisions))
        self._ledger.mark_saved(self._recorded)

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
        if self._ledger.path is None:
            self._ledger.note("revisions", sorted(self.history.revisions))
            self._ledger.move(recovery.new_recovery_file())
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
        if self._ledger.path is not None:
            self._ledger.move(None)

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
        found.history.revisions.update(found._ledger.revisions)
        return found
