"""One pass over a block of frames: what each label holds in each of them, and how that moves."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy

from napari_spacetime.core.clip import read_frames, to_grey
from napari_spacetime.core.jit import kernel
from napari_spacetime.core.lazy import Volume, fetch
from napari_spacetime.core.planes import blur
from napari_spacetime.measuring.flow.steps import step_cells
from napari_spacetime.measuring.traces.labels import number_pixels
from napari_spacetime.settings.measuring import VelocitySettings
from napari_spacetime.signals.levels import Levels
from napari_spacetime.signals.motion.dense import cells_to_field
from napari_spacetime.signals.motion.patches import STRIDE
from napari_spacetime.tracking.given import whole_numbers

SIDE = 5
"""A label is cut into this many parts each way, so that its ends can move against each other without cancelling."""
_SPAN = 3.5  # standard deviations of its pixels' places that a label spans: 3.46 for a rectangle, 4 for a disc
_GAP, _RING = 3, 6  # pixels from a label to its ring, beyond its own blurred light, and the width of the ring
_MIN_TEXTURE = VelocitySettings().min_texture


class Rows(NamedTuple):
    """A row for each label in each frame. Motion leads to the next frame, and is NaN where none could be seen.

    From `surround` on, the columns are empty unless the clip was followed.
    """

    frame: np.ndarray
    label: np.ndarray
    area: np.ndarray
    centre: np.ndarray
    """(n, 2) pixels."""
    size: np.ndarray
    """(n, 2): about the height and width, from the spread of the pixels."""
    intensity: np.ndarray
    """(n, channels), the clip's own first."""
    surround: np.ndarray
    """The brightness of a ring around the label, without any label's pixels."""
    step: np.ndarray
    """(n, 2): the mean (dy, dx) in pixels."""
    distance: np.ndarray
    """The mean length of those steps, in sides of a square with a pixel's area."""
    parts: np.ndarray
    """(n, SIDE**2, 3) float32: for each part, its share of the pixels that were followed, and their mean step."""
    change: np.ndarray
    """(n, 2): the sum of the squared change of brightness, with and without its sign."""


@dataclass(frozen=True)
class Block:
    """The input of `measure_block`. `frames` has one more frame, if the clip has and it is followed."""

    start: int
    count: int
    frames: Volume
    channels: list[Volume]
    """The other channels."""
    labels: Volume
    shifts: np.ndarray
    """(t, 2) drift to subtract."""
    paused: np.ndarray
    levels: Levels | None
    """With None, nothing is followed."""
    pixel: np.ndarray
    """A pixel's height and width, in the unit of `Rows.distance`."""
    copy: Volume | None
    """Where changing labels are kept for the result, so that later painting does not alter it."""
    cells: Volume
    """Where the steps and the change of brightness go, as (t, 3, rows, columns)."""


@kernel
def _add_values(places: np.ndarray, plane: np.ndarray, out: np.ndarray) -> None:
    """Add to `out` (labels, 7) each label's count, sums of y, x, y² and x², and the count and sum of finite values.

    Unchecked: `places` (y, x) is under the number of labels, and as large as `plane`. -1 is passed over.
    """
    for y in range(places.shape[0]):
        for x in range(places.shape[1]):
            n = places[y, x]
            if n >= 0:
                out[n, 0] += 1
                out[n, 1] += y
                out[n, 2] += x
                out[n, 3] += y * y
                out[n, 4] += x * x
                if plane[y, x] == plane[y, x]:
                    out[n, 5] += 1
                    out[n, 6] += plane[y, x]


@kernel
def _add_motion(
    places: np.ndarray, field: np.ndarray, change: np.ndarray, grids: np.ndarray, whole: np.ndarray, parts: np.ndarray
) -> None:
    """Add up each label's `field` (y, x, 2) and `change` (y, x), with `places` as for `_add_values`.

    `grids` (labels, 4) has the (y, x) corner of a label's parts, and the parts in a pixel each way. `whole` (labels, 3)
    gets the lengths of the steps and the two sums of `Rows.change`, and `parts` (labels, SIDE**2, 3) count, dy and dx.
    """
    for y in range(places.shape[0]):
        for x in range(places.shape[1]):
            n = places[y, x]
            if n >= 0:
                dy, dx = field[y, x, 0], field[y, x, 1]
                whole[n, 1] += change[y, x] * abs(change[y, x])
                whole[n, 2] += change[y, x] * change[y, x]
                if dy == dy:
                    i = min(max(int((y - grids[n, 0]) * grids[n, 2]), 0), SIDE - 1)
                    part = SIDE * i + min(max(int((x - grids[n, 1]) * grids[n, 3]), 0), SIDE - 1)
                    whole[n, 0] += np.sqrt(dy * dy + dx * dx)
                    parts[n, part, 0] += 1
                    parts[n, part, 1] += dy
                    parts[n, part, 2] += dx


def _values(places: np.ndarray, count: int, frame: np.ndarray) -> np.ndarray:
    plane = np.asarray(frame if frame.ndim == 2 else to_grey(frame[None])[0], float, order="C")
    sums = np.zeros((count, 7))
    _add_values(places, plane, sums)
    return sums


def _mean(total: np.ndarray, count: np.ndarray) -> np.ndarray:
    return total / np.where(count > 0, count, np.nan)


def _rings(places: np.ndarray) -> np.ndarray:
    """`places` for the ring around each label. A pixel goes to the nearest."""
    distance, nearest = scipy.ndimage.distance_transform_edt(places < 0, return_indices=True)
    return np.where((distance > _GAP) & (distance <= _GAP + _RING), places[tuple(nearest)], np.int32(-1))


def _steps(block: Block, levels: Levels, raw: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The field and the change of brightness from each frame to the next. They are also kept in `block.cells`."""
    grey = levels.standardise(read_frames(raw))
    for t, cells in enumerate(step_cells(grey, block.frames.dtype, levels, _MIN_TEXTURE, block.paused)):
        cells = (cells - (block.shifts[t + 1] - block.shifts[t])[:, None, None]) * block.pixel[:, None, None]
        change = blur(grey[t + 1] - grey[t], 2)
        block.cells[block.start + t] = np.array([*cells, change[::STRIDE, ::STRIDE]])
        yield cells_to_field(cells, change.shape), change


def _motion(places: np.ndarray, centre: np.ndarray, size: np.ndarray, step: Any, pixel: np.ndarray) -> tuple:
    """The columns of `Rows` from `step` on. `step` is one of `_steps`, or None in the last frame."""
    whole, parts = np.zeros((len(centre), 3)), np.zeros((len(centre), SIDE**2, 3))
    if step is not None:
        _add_motion(places, step[0], step[1], np.c_[centre - size / 2, SIDE / size], whole, parts)
    counts, seen = parts[..., :1], parts[..., :1].sum(1)
    means = np.concatenate([_mean(counts, seen[:, None]), _mean(parts[..., 1:], counts)], 2, dtype=np.float32)
    return _mean(parts[..., 1:].sum(1), seen) / pixel, _mean(whole[:, 0], seen[:, 0]), means, whole[:, 1:]


def measure_block(block: Block) -> Rows:
    """The rows of one block, by frame and then by label."""
    raw = read_frames(block.frames, keep_nan=True)
    channels = [raw, *(read_frames(channel, keep_nan=True) for channel in block.channels)]
    if len(block.labels.shape) == 2:
        labels: Any = [block.labels] * block.count
    else:
        labels = whole_numbers(fetch(block.labels))
        if block.copy is not None:
            block.copy[block.start : block.start + block.count] = labels
    steps, rows = block.levels and _steps(block, block.levels, raw), []
    for t, frame in enumerate(labels):
        if not t or not (frame is labels[0] or np.array_equal(frame, labels[t - 1])):
            present, places = number_pixels(frame)
            rings = _rings(places) if steps else places
        count = len(present)
        sums = [_values(places, count, channel[t]) for channel in channels]
        area, (centre, square) = sums[0][:, 0], np.split(sums[0][:, 1:5] / sums[0][:, :1], 2, 1)
        size = _SPAN * np.sqrt(np.maximum(square - centre**2, 1))
        intensity = np.stack([_mean(one[:, 6], one[:, 5]) for one in sums], 1)
        followed: Any = [np.empty((count, 0))] * 5
        if steps:
            ring = _values(rings, count, raw[t])
            followed = _mean(ring[:, 6], ring[:, 5]), *_motion(places, centre, size, next(steps, None), block.pixel)
        rows.append(
            Rows(np.full(count, block.start + t), present.astype(int), area, centre, size, intensity, *followed)
        )
    return join(rows)


def by_label(rows: Rows) -> list[Rows]:
    """The rows of each label in order of frame, for the labels in rising order."""
    order = np.lexsort((rows.frame, rows.label))
    groups = np.split(order, np.flatnonzero(np.diff(rows.label[order])) + 1) if len(order) else []
    return [Rows(*(column[group] for column in rows)) for group in groups]


def join(rows: list[Rows]) -> Rows:
    """One after another."""
    return Rows(*map(np.concatenate, zip(*rows, strict=True)))
