"""One pass over a block of frames: what each label holds in each of them, and how that moves."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from napari_spacetime.core.clip import read_frames, to_grey
from napari_spacetime.core.jit import kernel
from napari_spacetime.core.lazy import Volume, fetch
from napari_spacetime.core.planes import blur
from napari_spacetime.measuring.flow.steps import step_cells
from napari_spacetime.measuring.traces.labels import number_pixels, successors, whole_numbers
from napari_spacetime.settings.measuring import VelocitySettings
from napari_spacetime.signals.levels import Levels
from napari_spacetime.signals.motion.dense import cells_to_field

SIDE = 5
"""A label is cut into this many parts each way, so that its ends can move against each other without cancelling."""
_SPAN = 3.5  # standard deviations of its pixels' places that a label spans: 3.46 for a rectangle, 4 for a disc
_MIN_TEXTURE = VelocitySettings().min_texture


class Rows(NamedTuple):
    """A row for each label in each frame. Motion leads to the next frame, and is NaN where none could be seen."""

    frame: np.ndarray
    label: np.ndarray
    following: np.ndarray
    """The label that it overlaps best in the next frame, or 0."""
    area: np.ndarray
    centre: np.ndarray
    """(n, 2) pixels."""
    intensity: np.ndarray
    """(n, channels), the clip's own first."""
    step: np.ndarray
    """(n, 2): the mean (dy, dx) in pixels."""
    distance: np.ndarray
    """The mean length of those steps, in sides of a square with a pixel's area."""
    parts: np.ndarray
    """(n, 2 * SIDE**2) float32: the mean step of each part in that unit, times the root of its share of the label."""
    change: np.ndarray
    """(n, 2): the sum of the squared change of brightness, with and without its sign."""


@dataclass(frozen=True)
class Block:
    """The input of `measure_block`. `frames` and changing `labels` have one more frame, if the clip has."""

    start: int
    count: int
    frames: Volume
    channels: list[Volume]
    """The other channels."""
    labels: Volume
    shifts: np.ndarray
    """(t, 2) drift to subtract."""
    paused: np.ndarray
    levels: Levels
    pixel: np.ndarray
    """A pixel's height and width, in the unit of `Rows.distance`."""
    copy: Volume | None
    """Where changing labels are kept for the result, so that later painting does not alter it."""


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


def measure_block(block: Block) -> Rows:
    """The rows of one block, by frame and then by label."""
    raw = read_frames(block.frames, keep_nan=True)
    channels = [raw, *(read_frames(channel, keep_nan=True) for channel in block.channels)]
    grey = block.levels.standardise(read_frames(raw))
    flows, pixel = step_cells(grey, block.levels, _MIN_TEXTURE, block.paused), block.pixel
    if block.copy is None:
        numbered = [number_pixels(block.labels)] * len(raw)
    else:
        labels = whole_numbers(fetch(block.labels))
        block.copy[block.start : block.start + block.count] = labels[: block.count]
        numbered = list(map(number_pixels, labels))
    rows = []
    for t, (present, places) in enumerate(numbered[: block.count]):
        count, following = len(present), present.astype(np.int64)
        sums = [_values(places, count, channel[t]) for channel in channels]
        area, (centre, square) = sums[0][:, 0], np.split(sums[0][:, 1:5] / sums[0][:, :1], 2, 1)
        whole, parts = np.zeros((count, 3)), np.zeros((count, SIDE**2, 3))
        if t + 1 < len(raw):
            cells = (next(flows) - (block.shifts[t + 1] - block.shifts[t])[:, None, None]) * pixel[:, None, None]
            size = _SPAN * np.sqrt(np.maximum(square - centre**2, 1))
            field, change = cells_to_field(cells, places.shape), blur(grey[t + 1] - grey[t], 2)
            _add_motion(places, field, change, np.c_[centre - size / 2, SIDE / size], whole, parts)
            if block.copy is not None:
                following = successors(places, numbered[t + 1][1], numbered[t + 1][0])
        else:
            following[:] = 0
        seen = parts[..., :1].sum(1)
        weighted = np.nan_to_num(_mean(parts[..., 1:], np.sqrt(parts[..., :1] * seen[:, None])))
        row = Rows(
            frame=np.full(count, block.start + t),
            label=present.astype(np.int64),
            following=following,
            area=area,
            centre=centre,
            intensity=np.stack([_mean(one[:, 6], one[:, 5]) for one in sums], 1),
            step=_mean(parts[..., 1:].sum(1), seen) / pixel,
            distance=_mean(whole[:, 0], seen[:, 0]),
            parts=weighted.reshape(count, 2 * SIDE**2).astype(np.float32),
            change=whole[:, 1:],
        )
        rows.append(row)
    return join(rows)


def join(rows: list[Rows]) -> Rows:
    """One after another."""
    return Rows(*map(np.concatenate, zip(*rows, strict=True)))
