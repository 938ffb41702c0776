"""The scores that video segmentation and tracking quote: DAVIS's J and F, IDF1, and the F1 of divisions.

J and F are those of Perazzi et al. (2016), and IDF1 is that of Ristani et al. (2016), on masks.
"""

import math
from collections import Counter
from collections.abc import Mapping

import numpy as np

from napari_spacetime.evaluation.boundaries import count_matches
from napari_spacetime.evaluation.overlap import Overlap, sizes

_TOLERANCE = 0.008
"""DAVIS's matching distance for contours, as a share of the frame's diagonal."""
_DETECTED = 0.5
"""The IoU from which a found mask is the true one of its frame."""
_DIVISION_FRAMES = 2
"""How early or late a division may be found. People, too, disagree on the frame in which one cell becomes two."""


def _assigned(worth: Counter[tuple[int, int]]) -> dict[int, int]:
    """The one-to-one pairing of true with found labels that is worth most."""
    from scipy.optimize import linear_sum_assignment

    if not worth:
        return {}
    (true, rows), (found, columns) = (np.unique(side, return_inverse=True) for side in zip(*worth, strict=True))
    table = np.zeros((len(true), len(found)))
    table[rows, columns] = list(worth.values())
    pairs = zip(*linear_sum_assignment(table, maximize=True), strict=True)
    return {int(true[i]): int(found[j]) for i, j in pairs if table[i, j]}


class Identities:
    """Gathers, frame by frame, which found label is which true one. Label 0 is no thing on either side."""

    def __init__(self) -> None:
        self._true: Counter[int] = Counter()
        self._found: Counter[int] = Counter()
        self._ious: Counter[tuple[int, int]] = Counter()
        self._hits: Counter[tuple[int, int]] = Counter()
        self._firsts: tuple[dict[int, int], dict[int, int]] = {}, {}
        self._matched: dict[tuple[int, int], int] = {}
        """The first frame in which a true and a found label match."""

    def add(self, overlap: Overlap, frame: int) -> None:
        """Count one frame. Frames come in order."""
        true, found = sizes(overlap)
        for (label, match), pixels in overlap.items():
            if label and match:
                iou = pixels / (true[label] + found[match] - pixels)
                self._ious[label, match] += iou  # type: ignore[assignment]
                if iou >= _DETECTED:
                    self._hits[label, match] += 1
                    self._matched.setdefault((label, match), frame)
        for firsts, labels in zip(self._firsts, (true, found), strict=True):
            firsts.update(dict.fromkeys(labels.keys() - firsts.keys(), frame))
        self._true.update(true.keys() - {0})
        self._found.update(found.keys() - {0})

    @property
    def idf1(self) -> float:
        """The share of all true and found masks that are matched, when each thing keeps one label throughout."""
        masks = self._true.total() + self._found.total()
        return 2 * sum(self._hits[pair] for pair in _assigned(self._hits).items()) / masks if masks else math.nan

    def division_f1(self, parents: Mapping[int, int], true_parents: Mapping[int, int]) -> float:
        """The share of all true and found divisions that match: in time, in the mother, and in both daughters."""
        true, found = _divisions(true_parents, self._firsts[0]), _divisions(parents, self._firsts[1])
        hits: Counter[tuple[int, int]] = Counter()
        for mother, match in self._matched:
            if mother in true and match in found:
                (frame, a, b), (found_frame, c, d) = true[mother], found[match]
                pairings = [[(a, c), (b, d)], [(a, d), (b, c)]]
                if abs(frame - found_frame) <= _DIVISION_FRAMES and any(map(self._start_together, pairings)):
                    hits[mother, match] = 1
        return 2 * len(_assigned(hits)) / (len(true) + len(found)) if true or found else math.nan

    def _start_together(self, pairs: list[tuple[int, int]]) -> bool:
        """Whether each true and found label match soon after both have started."""
        starts = (max(self._firsts[0][label], self._firsts[1][match]) + _DIVISION_FRAMES for label, match in pairs)
        return all(self._matched.get(pair, math.inf) <= start for pair, start in zip(pairs, starts, strict=True))

    @property
    def partners(self) -> dict[int, int | None]:
        """For each true label, the found one that it is scored against."""
        return dict.fromkeys(self._true) | _assigned(self._ious)


def _divisions(parents: Mapping[int, int], firsts: dict[int, int]) -> dict[int, tuple[int, ...]]:
    """For each mother that was seen with two daughters: the frame in which the first of them is, and they."""
    daughters: dict[int, list[int]] = {}
    for label, mother in parents.items():
        if label in firsts and mother in firsts:
            daughters.setdefault(mother, []).append(label)
    return {mother: (min(firsts[one] for one in two), *two) for mother, two in daughters.items() if len(two) == 2}


def _contour(mask: np.ndarray) -> np.ndarray:
    """(n, 2) pixels that differ from the one to the right, below, or both. The frame's edge is no contour."""
    padded = np.pad(mask, ((0, 1), (0, 1)), "edge")
    return np.argwhere((mask != padded[1:, :-1]) | (mask != padded[:-1, 1:]) | (mask != padded[1:, 1:]))


def j_and_f(labels: np.ndarray, truth: np.ndarray, partners: dict[int, int | None]) -> tuple[float, float]:
    """The mean over `partners` of the IoU and of the contour F in one frame. Both are 1 where both masks are empty."""
    from scipy import ndimage as ndi

    radius = math.ceil(_TOLERANCE * math.hypot(*truth.shape))
    places = [ndi.value_indices(frame.astype(np.int64), ignore_value=0) for frame in (truth, labels)]
    j = f = 0.0
    for label, match in partners.items():
        pixels = [side[key] for side, key in zip(places, (label, match), strict=True) if key in side]
        if len(pixels) < 2:
            j, f = j + (not pixels), f + (not pixels)
            continue
        box = tuple(slice(max(axis.min() - 1, 0), axis.max() + 2) for axis in np.concatenate(pixels, axis=1))
        true, found = truth[box] == label, labels[box] == match
        j += np.count_nonzero(true & found) / np.count_nonzero(true | found)
        f += count_matches(_contour(found), _contour(true), radius).f
    return (j / len(partners), f / len(partners)) if partners else (math.nan, math.nan)
