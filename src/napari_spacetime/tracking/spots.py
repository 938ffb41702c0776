"""Masks reduced to ellipses, which is all that linking sees of them, and finding those that are near each other."""

from typing import NamedTuple

import numpy as np

from napari_spacetime.core.jit import kernel
from napari_spacetime.tracking import masks as columns

_ANCHORS, _VOTES, _LEAST_ANCHORS = 12, 8, 4
"""A frame's shift is voted for by at most so many spots, each with its nearest few in the next frame."""
_TOLERANCE = 0.35
"""How closely two votes must agree, in widths of the spot."""
_QUORUM, _LEAD = 0.5, 0.25
"""The share of the anchors that must agree on a shift, and by which it must beat standing still."""


class Spots(NamedTuple):
    """One item of each array for each mask."""

    frame: np.ndarray
    y: np.ndarray
    x: np.ndarray
    """The centre, with the shifts of the whole scene taken out."""
    area: np.ndarray
    yy: np.ndarray
    xx: np.ndarray
    yx: np.ndarray
    level: np.ndarray
    texture: np.ndarray
    """Brightness and its spread, in units of the clip's usual contrast. Things are mostly at positive levels."""
    margin: np.ndarray
    """Pixels from the centre to the frame's edge."""

    def take(self, rows: np.ndarray | slice) -> "Spots":
        """Those of some rows."""
        return Spots(*(values[rows] for values in self))

    @property
    def width(self) -> np.ndarray:
        """The side of a square of the same area."""
        return np.sqrt(self.area)


def find_spots(measures: np.ndarray, frames: np.ndarray, shape: tuple[int, ...]) -> Spots:
    """The spots of masks that are sorted by frame, and then by row."""
    area, y, x, yy, xx, yx = (
        np.ascontiguousarray(measures[:, column])
        for column in (columns.AREA, columns.Y, columns.X, columns.YY, columns.XX, columns.YX)
    )
    contrast, texture = measures[:, columns.CONTRAST], measures[:, columns.TEXTURE]
    unit = float(np.median(np.abs(contrast) + texture)) or 1.0
    level = contrast / np.float32(unit if np.median(contrast) >= 0 else -unit)
    margin = np.minimum(np.minimum(y, shape[0] - 1 - y), np.minimum(x, shape[1] - 1 - x)).clip(0)
    spots = Spots(frames, y, x, area, yy, xx, yx, np.arcsinh(level), np.arcsinh(texture / unit), margin)
    drift = _drift(spots)
    return spots._replace(y=y - drift[frames, 0], x=x - drift[frames, 1])


def union(a: Spots, b: Spots) -> Spots:
    """The spot that each pair would make as one mask."""
    area = a.area + b.area
    share, dy, dx = b.area / area, b.y - a.y, b.x - a.x
    mean = Spots(*(first + share * (second - first) for first, second in zip(a, b, strict=True)))
    spread = share * (1 - share)
    return mean._replace(
        frame=a.frame,
        area=area,
        yy=mean.yy + spread * dy * dy,
        xx=mean.xx + spread * dx * dx,
        yx=mean.yx + spread * dy * dx,
    )


def separation(a: Spots, b: Spots) -> np.ndarray:
    """The distance between centres, in units in which two ellipses of one size touch at about 1."""
    dy, dx, yy, xx, yx = b.y - a.y, b.x - a.x, a.yy + b.yy, a.xx + b.xx, a.yx + b.yx
    return np.sqrt(np.abs((dy * dy * xx - 2 * dy * dx * yx + dx * dx * yy) / (8 * determinant(yy, xx, yx))))


def determinant(yy: np.ndarray, xx: np.ndarray, yx: np.ndarray) -> np.ndarray:
    """That of second moments, which rounding must not take below a single pixel's."""
    return np.maximum(yy * xx - yx * yx, columns.PIXEL_MOMENT**2)


def nearest(among: Spots, frame: np.ndarray, y: np.ndarray, x: np.ndarray, count: int) -> np.ndarray:
    """(places, count): the rows of `among` that are nearest to each place in its frame, nearest first, or -1."""
    found = np.full((len(frame), count), -1, np.int32)
    if len(frame) and len(among.frame):
        earliest = int(frame.min())
        starts = np.searchsorted(among.frame, np.arange(earliest, int(frame.max()) + 2, dtype=among.frame.dtype))
        y, x = np.ascontiguousarray(y, np.float32), np.ascontiguousarray(x, np.float32)
        _nearest(among.y, among.x, starts, (frame - earliest).astype(np.int32), y, x, np.empty(count), found)
    return found


def _drift(spots: Spots) -> np.ndarray:
    """(frames, 2): how far the scene as a whole has moved, as it does when the stage or the camera does."""
    counts = np.bincount(spots.frame)
    used = np.where(counts >= _LEAST_ANCHORS, np.minimum(counts, _ANCHORS), 0)
    frame = np.arange(len(counts)).repeat(used)
    rank = columns.ranges(np.zeros_like(used), used)
    anchors = spots.take(columns.offsets(counts)[frame] + (2 * rank + 1) * counts[frame] // (2 * used[frame]))
    near = nearest(spots, frame + 1, anchors.y, anchors.x, _VOTES)
    ratio = spots.area[near] / anchors.area[:, None]
    weights = np.where(near >= 0, np.minimum(ratio, 1 / ratio), 0)
    dy, dx = spots.y[near] - anchors.y[:, None], spots.x[near] - anchors.x[:, None]
    shifts = np.zeros((len(counts) + 1, 2))
    _vote(dy, dx, weights, 1 / (_TOLERANCE**2 * anchors.area), columns.offsets(used), shifts[1:])
    return shifts.cumsum(axis=0).astype(np.float32)


@kernel
def _vote(
    dy: np.ndarray, dx: np.ndarray, weights: np.ndarray, sharpness: np.ndarray, starts: np.ndarray, out: np.ndarray
) -> None:
    """Set each frame's shift to the vote that most anchors share, if that clearly beats no shift at all."""
    votes = dy.shape[1]
    for t in range(len(out)):
        first, anchors = starts[t], starts[t + 1] - starts[t]
        needed = _QUORUM * anchors
        for vote in range(-1, anchors * votes):
            if needed >= anchors:
                break
            y = x = 0.0
            if vote >= 0:
                y, x = dy[first + vote % anchors, vote // anchors], dx[first + vote % anchors, vote // anchors]
            support = 0.0
            for i in range(first, first + anchors):
                best = 0.0
                for k in range(votes):
                    agreement = weights[i, k] / (1 + sharpness[i] * ((dy[i, k] - y) ** 2 + (dx[i, k] - x) ** 2))
                    best = agreement if agreement > best else best
                support += best
            if vote < 0:
                needed = needed if needed > support + _LEAD * anchors else support + _LEAD * anchors
            elif support > needed:
                needed, out[t, 0], out[t, 1] = support, y, x


@kernel
def _nearest(
    ys: np.ndarray,
    xs: np.ndarray,
    starts: np.ndarray,
    frame: np.ndarray,
    y: np.ndarray,
    x: np.ndarray,
    squares: np.ndarray,
    out: np.ndarray,
) -> None:
    """Search up and down from each place's row among the sorted `ys` of its frame. `squares` is room for one place."""
    last = len(squares) - 1
    for place in range(len(out)):
        first, stop = starts[frame[place]], starts[frame[place] + 1]
        low, high = first, stop
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if ys[middle] < y[place] else (low, middle)
        for k in range(last + 1):
            squares[k] = np.inf
        down, up = low, low - 1
        for turn in range(2 * (stop - first)):
            i = up if turn % 2 else down
            if first <= i < stop and (ys[i] - y[place]) ** 2 < squares[last]:
                square, k = (ys[i] - y[place]) ** 2 + (xs[i] - x[place]) ** 2, last
                if square < squares[last]:
                    while k and squares[k - 1] > square:
                        squares[k], out[place, k] = squares[k - 1], out[place, k - 1]
                        k -= 1
                    squares[k], out[place, k] = square, i
                up, down = up - turn % 2, down + 1 - turn % 2
            else:
                up, down = (first - 1, down) if turn % 2 else (up, stop)
                if up < first and down >= stop:
                    break
