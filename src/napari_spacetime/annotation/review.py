"""Checking frames, and finding those that need a second look."""

import heapq
from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from napari_spacetime.annotation.document import Document, Frames
from napari_spacetime.annotation.editing import key_frames

_LEAST_DOUBT = 0.01
"""No followed mask counts as certain, so that each has its turn."""
_SAME_FAULT = 8
"""Masks within about this many frames of each other share their faults, and one look serves for them."""


def check(truth: Document, frames: Frames = None, checked: bool = True) -> None:
    """Mark frames as checked, or as not checked.

    Parameters
    ----------
    checked
        False takes the marks off.

    Examples
    --------
    >>> truth.check((0, 2))
    >>> truth.checked.tolist()
    [True, True, False, False, False, False]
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
    >>> truth.follow(stack), bool(truth.confidence()[2] > 0.5)
    (5, True)
    """
    frames = (truth.ledger.contents(t).confidence for t in range(truth.shape[0]))
    least = [min(held.values(), default=np.nan) if label is None else held.get(label, np.nan) for held in frames]
    return np.where(truth.checked, np.nan, least)


def least_certain(
    truth: Document, count: int | None = None, *, seen: Iterable[tuple[int, int]] = ()
) -> list[tuple[int, int]]:
    """The (frame, label) of each mask that `follow` made or lost in an unchecked frame, the most worth a look first.

    A correction mends the frames on both sides of it. So it gains the more, the less sure the mask is and the further
    it lies from the label's drawn and checked frames, and from those that come earlier in this list.

    Parameters
    ----------
    count
        How many to give at most. By default all.
    seen
        Each (frame, label) that has been looked at, and so counts as checked.

    Returns
    -------
    list of (int, int)

    Examples
    --------
    >>> truth.follow(stack, frames=2), truth.least_certain()
    (1, [(2, 5)])
    """
    checked = truth.checked
    doubts: dict[int, np.ndarray] = defaultdict(lambda: np.full(len(checked), np.nan))
    for t in np.flatnonzero(~checked).tolist():
        for label, sure in truth.ledger.contents(t).confidence.items():
            doubts[label][t] = max(1 - sure, _LEAST_DOUBT)
    settled = {label: set(key_frames(truth, label)) for label in doubts}
    for t, label in seen:
        settled.get(label, set()).add(t)
    queue: list[tuple[float, int, int, int, int]] = []

    def offer(label: int, before: int, after: int) -> None:
        """Queue the best frame between two settled ones."""
        frames = np.arange(max(before + 1, 0), min(after, len(checked)))
        distance = np.minimum(frames - before, after - frames)
        gains = np.nan_to_num(doubts[label][frames] * np.sqrt(distance) * (1 - np.exp(-distance / _SAME_FAULT)))
        if gains.any():
            heapq.heappush(queue, (-gains.max(), int(frames[gains.argmax()]), label, before, after))

    for label, marks in settled.items():
        # An end of the clip is no settled frame, but a correction there mends one side only.
        beyond = len(checked) // 4 + 1
        for before, after in pairwise([-beyond, *sorted(marks), len(checked) - 1 + beyond]):
            offer(label, before, after)
    ranked: list[tuple[int, int]] = []
    while queue and len(ranked) != count:
        _, t, label, before, after = heapq.heappop(queue)
        ranked.append((t, label))
        offer(label, before, t)
        offer(label, t, after)
    return ranked
