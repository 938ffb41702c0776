"""Boundaries of labelled frames, and how well two sets of them agree (equations 7 and 8)."""

from dataclasses import astuple, dataclass

import numpy as np

RADIUS = 8.0
"""The paper's matching distance, ρ, in pixels."""

MATCHED = 1
"""In a map of boundaries, a pixel of one that both the result and the truth have."""
MISSED = 2
"""In a map of boundaries, a pixel of a true one with none found near it."""
SPURIOUS = 3
"""In a map of boundaries, a pixel of a found one with no true one near it."""

_MARGIN = 2


@dataclass(frozen=True)
class BoundaryScores:
    """Counts of boundary pixels, summed over the annotated frames.

    Examples
    --------
    The examples of its members go on from this one.

    >>> scores = evaluation.BoundaryScores(found=10, found_matched=6, true=5, true_matched=2)
    """

    found: int = 0
    found_matched: int = 0
    true: int = 0
    true_matched: int = 0

    def __add__(self, other: "BoundaryScores") -> "BoundaryScores":
        return BoundaryScores(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    @property
    def precision(self) -> float:
        """The share of the found boundary that lies near a true one (equation 7); 1 if none was found.

        Examples
        --------
        >>> scores.precision
        0.6
        """
        return self.found_matched / self.found if self.found else 1.0

    @property
    def recall(self) -> float:
        """The share of the true boundary that lies near a found one (equation 8); 1 if there is none.

        Examples
        --------
        >>> scores.recall
        0.4
        """
        return self.true_matched / self.true if self.true else 1.0

    @property
    def f(self) -> float:
        """The harmonic mean of precision and recall.

        Examples
        --------
        >>> round(scores.f, 2)
        0.48
        """
        total = self.precision + self.recall
        return 2 * self.precision * self.recall / total if total else 0.0


def boundary_points(frame: np.ndarray) -> np.ndarray:
    """(n, 2) pixels that have a neighbour with another label, thinned to a width of one (the paper's footnote 2)."""
    from skimage.morphology import skeletonize

    thick = np.zeros(frame.shape, bool)
    for labels, marks in ((frame, thick), (frame.T, thick.T)):
        step = labels[1:] != labels[:-1]
        marks[1:] |= step
        marks[:-1] |= step
    if thick.any():  # thinning shortens a line at its ends, which the margin keeps out of the frame
        thick = skeletonize(np.pad(thick, _MARGIN, "edge"))[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
    return np.column_stack(np.divmod(np.flatnonzero(thick), frame.shape[1]))


def near(points: np.ndarray, others: np.ndarray, radius: float) -> np.ndarray:
    """For each of (n, 2) `points`, whether one of `others` lies within `radius`."""
    from scipy.spatial import KDTree

    if not (len(points) and len(others)):
        return np.zeros(len(points), bool)
    return KDTree(others).query(points, distance_upper_bound=radius + 0.5)[0] <= radius


def count_matches(found: np.ndarray, true: np.ndarray, radius: float) -> BoundaryScores:
    """The scores of one frame, from the (n, 2) points of its boundaries."""
    right, recalled = near(found, true, radius), near(true, found, radius)
    return BoundaryScores(len(found), int(right.sum()), len(true), int(recalled.sum()))


def draw_matches(labels: np.ndarray, truth: np.ndarray, radius: float) -> np.ndarray:
    """One frame's found boundary as `MATCHED` or `SPURIOUS`, and the true boundary that it `MISSED`."""
    found, true = boundary_points(labels), boundary_points(truth)
    picture = np.zeros(truth.shape, np.uint8)
    picture[*found.T] = np.where(near(found, true, radius), MATCHED, SPURIOUS)
    picture[*true[~near(true, found, radius)].T] = MISSED
    return picture
