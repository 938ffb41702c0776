"""Which frames of an annotation are checked, hold a label, or need a second look."""

from collections.abc import Iterable

import numpy as np

from napari_spacetime.annotation.undoable import Undoable
from napari_spacetime.errors import SpacetimeError

Frames = int | tuple[int, int] | range | None
"""One frame, the frames from start up to but not including stop, or None for all."""


def runs_of(marks: np.ndarray) -> list[list[int]]:
    """The (start, stop) of each run of True."""
    return np.flatnonzero(np.diff(marks, prepend=False, append=False)).reshape(-1, 2).tolist()


class Review(Undoable):
    """The part of `Annotation` that knows the state of each frame."""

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
        return np.isin(np.arange(self.shape[0]), self._ledger.state["checked"])

    def check(self, frames: Frames = None, checked: bool = True) -> None:
        """Mark frames as checked, or as not checked.

        Parameters
        ----------
        frames
            One frame, a (start, stop), or None for all.
        checked
            False takes the marks off.

        Examples
        --------
        >>> truth = st.Annotation.empty(np.zeros((3, 8, 8)))
        >>> truth.check((0, 2))
        >>> truth.checked.tolist()
        [True, True, False]
        """
        marks, span = set(self._ledger.state["checked"]), set(self.frame_range(frames))
        with self.step("Check" if checked else "Uncheck"):
            self._set(checked=sorted(marks | span if checked else marks - span))

    @property
    def annotated(self) -> np.ndarray:
        """For each frame, whether it counts as truth: the checked ones if there are any, else those with a label.

        Examples
        --------
        >>> truth = st.Annotation.empty(np.zeros((3, 8, 8)))
        >>> truth.labels[1, 2, 2] = 5
        >>> truth.annotated
        array([False,  True, False])
        """
        checked = self.checked
        return (
            checked if checked.any() else np.array([bool(self._ledger.contents(t).labels) for t in range(len(checked))])
        )

    @property
    def exported(self) -> np.ndarray:
        """For each frame, whether a data set holds it.

        These are the checked frames if there are any. Otherwise they are those with a label, and the empty ones that
        an import or a tool has gone over, in which there is nothing to see.

        Examples
        --------
        >>> truth = st.Annotation.empty(np.zeros((3, 8, 8)))
        >>> truth.labels[1, 2, 2] = 5
        >>> truth.check((0, 2))
        >>> truth.exported
        array([ True,  True, False])
        """
        wanted = self.annotated
        if not self.checked.any():
            for start, stop in self._ledger.state.get("filled", []):
                wanted[start:stop] = True
        return wanted

    def _note_filled(self, frames: Iterable[int]) -> None:
        filled = np.isin(np.arange(self.shape[0]), list(frames))
        for start, stop in self._ledger.state.get("filled", []):
            filled[start:stop] = True
        self._set(filled=runs_of(filled))

    def confidence(self, label: int | None = None) -> np.ndarray:
        """How sure `follow` is of each frame: roughly the IoU with the true mask that is to be expected.

        Parameters
        ----------
        label
            By default, each frame has the least confidence of all its labels.

        Returns
        -------
        numpy.ndarray
            From 0 to 1 for each frame. It is 0 where the thing was lost, and NaN in a frame that is drawn, checked or
            not followed.

        Examples
        --------
        >>> st.Annotation.empty(np.zeros((2, 8, 8))).confidence()
        array([nan, nan])
        """
        frames = (self._ledger.contents(t).confidence for t in range(self.shape[0]))
        least = [min(held.values(), default=np.nan) if label is None else held.get(label, np.nan) for held in frames]
        return np.where(self.checked, np.nan, least)

    def least_certain(self) -> list[tuple[int, int]]:
        """The (frame, label) of each mask that `follow` made or lost in an unchecked frame, the least certain first.

        Returns
        -------
        list of (int, int)

        Examples
        --------
        >>> stack = np.zeros((2, 40, 60))
        >>> stack[0, 10:30, 10:30] = stack[1, 10:30, 13:33] = 1
        >>> truth = st.Annotation.empty(stack)
        >>> truth.labels[0] = stack[0]
        >>> truth.follow(stack), truth.least_certain()
        (1, [(1, 1)])
        """
        frames = np.flatnonzero(~self.checked).tolist()
        rows = [(value, t, label) for t in frames for label, value in self._ledger.contents(t).confidence.items()]
        return [(t, label) for _, t, label in sorted(rows)]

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
        contents = map(self._ledger.contents, range(self.shape[0]))
        return [t for t, held in enumerate(contents) if label in (held.drawn if drawn else held.labels)]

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
        return {int(label): list(frames) for label, frames in self._ledger.state.get("ends", {}).items()}
