"""Checking frames, and finding those that need a second look."""

import numpy as np

from napari_spacetime.annotation.document import Document, Frames


def check(truth: Document, frames: Frames = None, checked: bool = True) -> None:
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
    marks, span = set(truth.ledger.state["checked"]), set(truth.frame_range(frames))
    with truth.step("Check" if checked else "Uncheck"):
        truth.ledger.update(checked=sorted(marks | span if checked else marks - span))


def confidence(truth: Document, label: int | None = None) -> np.ndarray:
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
    frames = (truth.ledger.contents(t).confidence for t in range(truth.shape[0]))
    least = [min(held.values(), default=np.nan) if label is None else held.get(label, np.nan) for held in frames]
    return np.where(truth.checked, np.nan, least)


def least_certain(truth: Document) -> list[tuple[int, int]]:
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
    frames = np.flatnonzero(~truth.checked).tolist()
    rows = [(value, t, label) for t in frames for label, value in truth.ledger.contents(t).confidence.items()]
    return [(t, label) for _, t, label in sorted(rows)]
