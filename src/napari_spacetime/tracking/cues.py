"""What the networks are told of each candidate. Every cue is a ratio, so that none depends on the magnification.

A change here needs a new run of `scripts/fit_tracking`.
"""

from typing import NamedTuple

import numpy as np

from napari_spacetime.tracking.spots import Spots, determinant, nearest, separation, union

NEIGHBOURS = 4
"""Spots of the same frame whose steps tell the flow around a spot."""
_RECENT, _OLD = 4, 16
"""Links over which a spot's usual pace and looks are taken, and beyond which its age no longer matters."""
_LEAST_STEP, _LEAST_CHANGE = 0.3, 0.01
"""The jitter that pixels alone cause: of a centre, in pixels, and of area or brightness, as a share."""
_SAMPLE = 20_000
"""Links that are enough to tell a clip's habits."""
_LONG_GAP = 30
"""Frames beyond which the length of a gap no longer matters."""
_LIMIT = 8.0
"""No cue is larger, so that a freak mask cannot overrule the rest."""


class Habits(NamedTuple):
    """What is usual in a clip."""

    area: float
    step: float
    """Pixels from one frame to the next."""
    turn: float
    """Pixels by which a step differs from the one before."""
    area_change: float
    level_change: float
    summary: tuple[float, ...]
    """Cues that are the same for all of its candidates."""

    @property
    def straight_frames(self) -> float:
        """For how long a thing keeps its velocity."""
        return min((self.step / self.turn) ** 2, _OLD)


class History(NamedTuple):
    """What the sure links on one side of each spot tell. Velocities point away from that side."""

    vy: np.ndarray
    vx: np.ndarray
    pace: np.ndarray
    area: np.ndarray
    level: np.ndarray
    """Means over the recent links."""
    far_area: np.ndarray
    far_level: np.ndarray
    """At the far end of those links that count for `age`."""
    age: np.ndarray
    cut_short: np.ndarray
    """Whether the clip itself ends there."""
    flow_y: np.ndarray
    flow_x: np.ndarray
    """The step that its neighbours take."""
    spacing: np.ndarray
    """Pixels to the nearest of them."""

    def take(self, rows: np.ndarray) -> "History":
        """Those of some rows."""
        return History(*(values[rows] for values in self))


def habits(spots: Spots, earlier: np.ndarray, later: np.ndarray) -> Habits:
    """The habits that some likely links show. `earlier` is sorted."""
    # Links count by the width of their masks, so that a cloud of specks does not hide what the things do.
    widths = np.cumsum(np.sqrt(np.minimum(spots.area[earlier], spots.area[later])), dtype=float)
    count = min(2 * len(earlier), _SAMPLE)
    sample = np.searchsorted(widths, (np.arange(count) + 0.5) * widths[-1:].sum() / max(count, 1))
    a, b = spots.take(earlier[sample]), spots.take(later[sample])
    dy, dx = b.y - a.y, b.x - a.x
    area, distance, growth = (
        float(np.median(a.area if count else spots.area)),
        np.hypot(dy, dx),
        np.log(b.area / a.area),
    )
    step = _usual(distance) + _LEAST_STEP
    area_change, level_change = (_usual(np.abs(change)) + _LEAST_CHANGE for change in (growth, b.level - a.level))
    onward = np.searchsorted(earlier, later[sample]).clip(max=len(earlier) - 1)
    goes_on = earlier[onward] == later[sample]
    c = spots.take(later[onward])
    turn = _usual(np.hypot(c.y - b.y - dy, c.x - b.x - dx)[goes_on]) + _LEAST_STEP + step / _OLD
    counts = np.bincount(spots.frame)
    third = max(len(counts) // 3, 1)
    summary = (
        np.log(step / area**0.5),
        np.log(turn / step),
        np.log((_usual(distance, 95) + _LEAST_STEP) / step),
        np.log(area_change) + 3,
        np.log(level_change) + 3,
        np.log(_usual(np.abs(np.log(a.area / area))) + _LEAST_CHANGE) + 2,
        np.log((len(spots.frame) - counts[-1] - len(earlier) + 1) / (len(spots.frame) + 10)) + 3,
        np.arcsinh(growth.clip(-0.3, 0.3).sum() / (count + 100) * 50),
        np.arcsinh(4 * np.log((counts[-third:].mean() + 2) / (counts[:third].mean() + 2))),
    )
    return Habits(area, step, turn, area_change, level_change, tuple(map(float, summary)))


def history(spots: Spots, rows: np.ndarray, behind: np.ndarray, ahead: np.ndarray, usual: Habits) -> History:
    """The history of some `rows`, given the sure link of every spot on the side in question and on the other, or -1."""
    own, at = spots.take(rows), rows
    vy, vx, pace, weights, age = np.zeros((5, len(rows)), np.float32)
    area, level = own.area.copy(), own.level.copy()
    for back in range(_OLD):
        linked = behind[at] >= 0
        before = np.where(linked, behind[at], at)
        if back < _RECENT:
            frames = np.abs(spots.frame[at] - spots.frame[before]).clip(1).astype(np.float32)
            dy, dx = (spots.y[at] - spots.y[before]) / frames, (spots.x[at] - spots.x[before]) / frames
            weight = linked * np.float32(0.3**back)
            vy, vx, weights, pace = vy + weight * dy, vx + weight * dx, weights + weight, pace + np.hypot(dy, dx)
            area, level = area + linked * spots.area[before], level + linked * spots.level[before]
        age, at = age + linked, before
    recent = np.minimum(age, _RECENT)
    near = nearest(spots, own.frame, own.y, own.x, NEIGHBOURS + 1)[:, 1:]
    distances = np.where(near >= 0, np.hypot(spots.y[near] - own.y[:, None], spots.x[near] - own.x[:, None]), np.inf)
    goal = ahead[near]
    pull = (goal >= 0) / (distances + 1) ** 2
    pull /= (pull.sum(axis=1, keepdims=True) + 1e-12) * np.abs(spots.frame[goal] - spots.frame[near]).clip(1)
    return History(
        vy / weights.clip(1),
        vx / weights.clip(1),
        (pace + usual.step / 2) / (recent + 0.5) + _LEAST_STEP,
        area / (recent + 1),
        level / (recent + 1),
        spots.area[at],
        spots.level[at],
        age,
        (spots.frame[at] == spots.frame[0]) | (spots.frame[at] == spots.frame[-1]),
        (pull * (spots.y[goal] - spots.y[near])).sum(axis=1),
        (pull * (spots.x[goal] - spots.x[near])).sum(axis=1),
        np.minimum(distances[:, 0], 30 * own.width) + 1,
    )


def step_cues(a: Spots, b: Spots, turns: np.ndarray, spacings: np.ndarray, usual: Habits) -> np.ndarray:
    """Of links to the next frame, before any is known.

    `turns` are the least changes of velocity that any link before and after would mean. `spacings` are the distances
    from each of the two spots to its nearest neighbour.
    """
    distance = np.hypot(b.y - a.y, b.x - a.x)
    return _stacked(
        *_likeness(a, b, usual),
        *_size(turns / usual.step),
        *_size(turns / usual.turn),
        *_size(2 * turns / (distance + _LEAST_STEP)),
        *_size(4 * distance / spacings),
        *np.log(spacings / usual.step),
        *usual.summary[:7],
    )


def link_cues(a: Spots, past: History, b: Spots, future: History, usual: Habits) -> np.ndarray:
    """Of links across any number of frames."""
    frames = np.minimum(b.frame - a.frame, _LONG_GAP).astype(np.float32)
    dy, dx = b.y - a.y, b.x - a.x
    misses = [
        np.hypot(dy - frames * vy, dx - frames * vx)
        for vy, vx in (
            (past.vy, past.vx),
            (-future.vy, -future.vx),
            ((past.vy - future.vy) / 2, (past.vx - future.vx) / 2),
            (past.flow_y, past.flow_x),
        )
    ]
    pace = (past.pace + future.pace) / 2
    return _stacked(
        np.log(frames),
        frames > 1,
        *_likeness(a, b, usual),
        *(_size(miss / (pace * frames)) for miss in misses),
        _size(np.hypot(dy, dx) / (pace * frames)),
        _size(np.min(misses[:3], axis=0) / (usual.turn * frames)),
        _size(3 * np.minimum(misses[0], misses[1]) / a.width),
        _size(np.hypot(past.vy + future.vy, past.vx + future.vx) / pace),
        _size(np.abs(np.log(future.area / past.area)) / usual.area_change),
        _size(np.abs(future.level - past.level) / usual.level_change),
        *_life(a, past, usual),
        *_life(b, future, usual),
        *usual.summary,
    )


def fork_cues(
    one: Spots, past: History, two: tuple[Spots, Spots], futures: tuple[History, History], usual: Habits
) -> np.ndarray:
    """Of one mask that becomes `two`, the larger first. With time reversed, it is two that become one."""
    (b, c), (first, second) = two, futures
    both = union(b, c)
    dy, dx = c.y - b.y, c.x - b.x
    apart = np.hypot(dy, dx) + _LEAST_STEP
    frames = [np.abs(spot.frame - one.frame).astype(np.float32) for spot in two]
    miss = np.hypot(both.y - one.y - frames[0] * past.vy, both.x - one.x - frames[0] * past.vx)
    return _stacked(
        b.frame < one.frame,
        *np.log(frames),
        *_likeness(one, both, usual),
        _size(miss / past.pace),
        _size(2 * np.hypot((b.y + c.y) / 2 - one.y, (b.x + c.x) / 2 - one.x) / apart),
        _size(apart / one.width),
        _size(apart / usual.step),
        _size(2 * separation(b, c)),
        *(_alignment(spot, dy, dx) for spot in (one, b, c)),
        *(_size(2 * separation(one, spot)) for spot in two),
        *(2 * np.log(spot.area / one.area) for spot in two),
        _size(np.abs(np.log(b.area / one.area)) / usual.area_change),
        _size(4 * np.abs(np.log(first.area / second.area))),
        _size(8 * np.abs(b.level - c.level)),
        _size(8 * np.abs(b.texture - c.texture)),
        np.abs(_elongation(b) - _elongation(c)),
        np.arcsinh(4 * ((first.vy - second.vy) * dy + (first.vx - second.vx) * dx) / (apart * one.width)),
        *(
            _size(np.hypot(s.y + n * f.vy - one.y, s.x + n * f.vx - one.x) / f.pace)
            for s, f, n in zip(two, futures, frames, strict=True)
        ),
        *_life(one, past, usual),
        *_life(b, first, usual),
        *_life(c, second, usual),
        *usual.summary,
    )


def _likeness(a: Spots, b: Spots, usual: Habits) -> list[np.ndarray]:
    dy, dx, growth, brightening = b.y - a.y, b.x - a.x, np.log(b.area / a.area), b.level - a.level
    distance = np.hypot(dy, dx)
    sizes = np.sqrt(determinant(a.yy, a.xx, a.yx) * determinant(b.yy, b.xx, b.yx))
    deformation = np.sqrt(np.abs((a.yy * b.xx + a.xx * b.yy - 2 * a.yx * b.yx) / (2 * sizes) - 1))
    return [
        _size(4 * distance / np.sqrt(a.area + b.area)),
        _size(distance / usual.step),
        _size(4 * separation(a, b)),
        _size(6 * deformation),
        _alignment(a, dy, dx),
        _elongation(a),
        _elongation(b),
        np.arcsinh(4 * growth),
        _size(np.abs(growth) / usual.area_change),
        np.arcsinh(6 * brightening),
        _size(np.abs(brightening) / usual.level_change),
        _size(10 * np.abs(b.texture - a.texture)),
        np.log(a.area / usual.area),
        _size(np.minimum(np.minimum(a.margin, b.margin) / a.width, 3)),
    ]


def _life(spot: Spots, known: History, usual: Habits) -> list[np.ndarray]:
    return [
        np.log1p(known.age),
        known.age == 0,
        known.cut_short,
        np.log(known.pace / usual.step),
        _size(np.hypot(known.vy, known.vx) / usual.step),
        np.log(known.spacing / spot.width),
        np.log(known.area / usual.area),
        np.arcsinh(5 * np.log(spot.area / known.area)),
        np.arcsinh(3 * np.log(spot.area / known.far_area)),
        np.arcsinh(8 * (spot.level - known.level)),
        np.arcsinh(5 * (spot.level - known.far_level)),
        _size(np.minimum(spot.margin / (spot.width / 2 + known.pace), 6)),
    ]


def _elongation(spot: Spots) -> np.ndarray:
    """The logarithm of length over width."""
    return np.arccosh(np.maximum((spot.yy + spot.xx) / (2 * np.sqrt(determinant(spot.yy, spot.xx, spot.yx))), 1))


def _alignment(spot: Spots, dy: np.ndarray, dx: np.ndarray) -> np.ndarray:
    """From -1 for a direction across a thin spot to 1 along it."""
    along = (spot.yy - spot.xx) * (dy * dy - dx * dx) + 4 * spot.yx * dy * dx
    return along / ((spot.yy + spot.xx) * (dy * dy + dx * dx + _LEAST_STEP**2))


def _size(ratio: np.ndarray) -> np.ndarray:
    return np.log1p(ratio)


def _usual(values: np.ndarray, percentile: float = 70) -> float:
    """Above the median, since in many clips half of the things are at rest."""
    rank = int(len(values) * percentile / 100)
    return float(np.partition(values, rank)[rank]) if len(values) else 0.0


def _stacked(*cues: np.ndarray | float) -> np.ndarray:
    out = np.empty((len(cues), np.size(cues[0])), np.float32)
    for row, cue in zip(out, cues, strict=True):
        row[:] = cue
    return out.clip(-_LIMIT, _LIMIT, out=out)
