"""The flashing things of a clip. Each has one outline in all frames, so that its trace has a resting level."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy import ndimage as ndi

from napari_spacetime.core.clip import Clip
from napari_spacetime.core.lanes import LANES
from napari_spacetime.core.planes import dilate
from napari_spacetime.core.progress import Progress, span
from napari_spacetime.core.pyramid import resample
from napari_spacetime.grouping.footage import Footage
from napari_spacetime.grouping.merging.graph import add_rows
from napari_spacetime.grouping.plan import CELL
from napari_spacetime.grouping.things.flashes.footprints import outline_flashes
from napari_spacetime.grouping.things.flashes.signs import look_for_flashes, wide_parts
from napari_spacetime.grouping.things.tracking import Tracks

_CERTAINTY = 100.0
"""Far above what a tracked thing needs."""
_CALM_FRAMES, _JOLT, _SLACK = 31, 2.0, 0.85
"""Outlines follow the median shift of so many frames, and jolts of over so many pixels, to within so many pixels."""
_MARGIN = 3
"""Half-size pixels around a place where something else happens, in which the network is still heard."""


@dataclass(frozen=True, eq=False)
class Flashes:
    """Outlines that move only with the drift. They are the first tracklets, and never pass through the tracker."""

    labels: np.ndarray
    """(y, x), from 1, in the middle frame."""
    others: np.ndarray
    """(y, x) bool: where something else is alive. Elsewhere, what changes is the glow of the things."""
    shifts: np.ndarray
    """(t, 2) whole pixels."""

    def _placed(self, plane: np.ndarray, t: int) -> np.ndarray:
        """A `plane` of the middle frame as it lies in frame `t`."""
        if not self.shifts[t].any():
            return plane
        (dy, dx), (height, width) = self.shifts[t], plane.shape
        padded = np.pad(plane, ((max(dy, 0), max(-dy, 0)), (max(dx, 0), max(-dx, 0))))
        return padded[max(-dy, 0) :][:height, max(-dx, 0) :][:, :width]

    def clear(self, classes: np.ndarray, start: int) -> None:
        """Make (t, y, x) `classes`, which begin at frame `start`, dead but for where there are `others`."""
        extra = [(0, side - have) for side, have in zip(classes.shape[1:], self.others.shape, strict=True)]
        for t, frame in enumerate(classes, start):
            frame *= np.pad(self._placed(self.others, t), extra, "edge")

    def rows(self, values: np.ndarray, frames: tuple[int, int], length: int) -> np.ndarray:
        """The things' `Tracks.rows` for a range of `frames`, end to end, from the `values` of cells of a `length`."""
        rows, count = [], int(self.labels.max())
        for t in range(*frames):
            if t == frames[0] or (self.shifts[t] != self.shifts[t - 1]).any():
                y, x = (labels := self._placed(self.labels, t)).nonzero()
                numbers, cells = labels[y, x] - 1, y // CELL[1] * values.shape[2] + x // CELL[2]
                areas, *places = (np.bincount(numbers, weights, count) for weights in (None, y, x))
            sums = add_rows(values[(t - frames[0]) // length].reshape(-1, LANES).take(cells, 0), numbers, count)
            means = np.column_stack([*places, _CERTAINTY * areas, sums]) / areas.clip(1)[:, None]
            rows.append(np.column_stack([np.arange(count), np.full(count, t), areas, means])[areas > 0])
        return np.concatenate(rows, dtype=np.float32)

    def mark(self, marks: np.ndarray, t: int, first: int) -> None:
        """Draw the things into the (y, x) `marks` of frame `t`, numbered from `first`."""
        labels = self._placed(self.labels, t)
        np.copyto(marks, labels + np.int32(first - 1), where=labels > 0)

    def tracks(self) -> Tracks:
        """For the tracker to carry on with."""
        labels, count = self.labels, int(self.labels.max())
        pairs = np.r_[
            np.c_[labels[1:].ravel(), labels[:-1].ravel()], np.c_[labels[:, 1:].ravel(), labels[:, :-1].ravel()]
        ]
        met = pairs[(pairs.min(1) > 0) & (pairs[:, 0] != pairs[:, 1])] - 1
        touching = Counter({(a, b): len(self.shifts) for a, b in met.tolist()})
        return Tracks(list(range(count)), touching=touching, flashing=count)


def _whole_shifts(shifts: np.ndarray) -> np.ndarray:
    """(t, 2) `shifts` in whole pixels that change as seldom as they can, since each hop leaves a step in the traces."""
    smooth = ndi.median_filter(shifts, (_CALM_FRAMES, 1), mode="mirror")
    smooth = np.where(np.abs(shifts - smooth) > _JOLT, shifts, smooth)
    whole = np.zeros(shifts.shape, int)
    for path, out in zip(smooth.T.tolist(), whole.T, strict=True):
        held = round(path[0])
        for t, at in enumerate(path):
            out[t] = held = round(at) if abs(at - held) > _SLACK else held
    return whole


def find_flashes(footage: Footage, clip: Clip, progress: Progress) -> Flashes | None:
    """The things that flash in place, if that is what the clip mostly shows."""
    plan = footage.plan
    if not plan.auto or (signs := look_for_flashes(footage, clip, span(progress, 0, 0.1))) is None:
        return None
    labels = outline_flashes(plan, clip, signs, span(progress, 0.1, 1))
    if not labels.any():
        return None
    near = dilate(labels > 0, 2)
    elsewhere = ~resample(near, (1, 1), signs.strong.shape, (2, 2))
    unexplained = wide_parts(signs.strong & elsewhere, signs.width)  # the rest are twigs of things
    others = dilate(signs.moved | unexplained, _MARGIN)
    others = others.repeat(2, 0).repeat(2, 1)[: plan.shape[1], : plan.shape[2]] & ~near
    return Flashes(labels, others, _whole_shifts(plan.steadying.shifts))
