"""Which masks may follow which: steps to the next frame, links across gaps, and forks."""

from collections.abc import Iterator
from itertools import combinations, pairwise

import numpy as np
import scipy

from napari_spacetime.core.jit import kernel
from napari_spacetime.tracking import cues
from napari_spacetime.tracking.cues import Habits, History
from napari_spacetime.tracking.masks import offsets
from napari_spacetime.tracking.spots import Spots, nearest, separation

_STEPS = 3
"""Each spot's nearest so many in the next frame, and in the one before, are candidates for a step."""
_BLOCK_SPOTS = 2**14
_LINKS = (4, 2, 2, 1, 1, 1)
"""The number of candidates one frame away, two frames away, and so on."""
_LONGEST_REST, _REST_REACH = 250, 2.5
"""A thing may also come back after up to so many frames, within so many widths of where it was lost."""
_REACH_WIDTHS, _REACH_PACES = 4.0, 4.0
"""How far from where it is expected a thing may come back after a gap: widths, and paces for each frame."""
_BRANCHES, _FORK_REACH = 4, 3.5
"""A fork is any two of a spot's nearest few, within this `separation` beyond its own pace."""
_FORK_FRAMES, _JOIN_FRAMES = 25, 3
"""The longest gaps in a fork and in a join. Segmenters often lose a cell for the whole of its mitosis."""


def guess_habits(spots: Spots) -> Habits:
    """The habits of a clip, if spots that are each other's nearest in successive frames are one thing."""
    ahead, behind = (nearest(spots, spots.frame + way, spots.y, spots.x, 1)[:, 0] for way in (1, -1))
    earlier = np.flatnonzero((ahead >= 0) & (behind[ahead] == np.arange(len(ahead))))
    return cues.habits(spots, earlier, ahead[earlier])


def steps(spots: Spots, usual: Habits) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For a few frames at a time: the earlier and the later spot of each candidate step, and its cues."""
    bounds = [*np.unique(spots.frame[::_BLOCK_SPOTS]).tolist(), int(spots.frame[-1]) + 1]
    for first, stop in pairwise(bounds):
        low, high = np.searchsorted(spots.frame, np.array([first - 1, stop + 2], spots.frame.dtype))
        part = spots.take(slice(low, high))
        ahead, behind = (_pairs(nearest(part, part.frame + way, part.y, part.x, _STEPS)) for way in (1, -1))
        a, b = _distinct([ahead, behind[::-1]])
        turns = np.full((2, len(a)), np.float32(1e4 * usual.step**2))
        _least_turns(
            part.y[b] - part.y[a], part.x[b] - part.x[a], b, offsets(np.bincount(a, minlength=high - low)), turns
        )
        other = nearest(part, part.frame, part.y, part.x, 2)[:, 1]
        spacing = np.where(other >= 0, np.hypot(part.y[other] - part.y, part.x[other] - part.x), np.inf)
        spacing = np.minimum(spacing, 30 * part.width) + 1
        inside = slice(*np.searchsorted(part.frame[a], [first, stop]))
        a, b, turns = a[inside], b[inside], np.sqrt(turns[:, inside])
        yield low + a, low + b, cues.step_cues(part.take(a), part.take(b), turns, spacing[np.array([a, b])], usual)


def links(ends: Spots, past: History, starts: Spots, future: History) -> tuple[np.ndarray, np.ndarray]:
    """The rows of `ends` and of `starts` that may be one thing."""
    forwards, backwards = _ahead(ends, past, starts, 1), _ahead(starts, future, ends, -1)
    return _distinct([*forwards, *(pair[::-1] for pair in backwards)])


def returns(ends: Spots, starts: Spots, usual: Habits) -> tuple[np.ndarray, np.ndarray]:
    """The rows of `ends` and of `starts` that may be one thing that was lost for long, and stayed where it was."""
    if not len(ends.frame) or not len(starts.frame):
        return np.zeros(0, np.int32), np.zeros(0, np.int32)
    reach = _REST_REACH * usual.area**0.5
    places = [np.c_[spots.y, spots.x, spots.frame * (reach / _LONGEST_REST)] for spots in (starts, ends)]
    near = scipy.spatial.KDTree(places[0]).query(places[1], k=_BRANCHES, distance_upper_bound=reach)[1]
    a, b = _pairs(np.where(near < len(starts.frame), near, -1))
    late = starts.frame[b] - ends.frame[a] > len(_LINKS)
    return a[late], b[late]


def forks(one: Spots, past: History, others: Spots, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(3, forks): a row of `one` and two of `others`, the larger first. They are made of candidate links `a` to `b`."""
    remoteness = np.empty(len(a), np.float32)
    for start in range(0, len(a), _BLOCK_SPOTS):
        part = slice(start, start + _BLOCK_SPOTS)
        source, goal = one.take(a[part]), others.take(b[part])
        frames = np.abs(goal.frame - source.frame)
        soon = frames <= np.where(goal.frame > source.frame, _FORK_FRAMES, _JOIN_FRAMES)
        far = separation(source, goal) / (_FORK_REACH + past.pace[a[part]] * np.sqrt(frames) / source.width)
        remoteness[part] = np.where((far < 1) & soon, far + np.log(frames) / 6, np.inf)
    order = np.flatnonzero(np.isfinite(remoteness))
    order = order[np.lexsort((remoteness[order], a[order]))]
    a, b = a[order], b[order]
    rank = np.arange(len(a)) - np.searchsorted(a, a)
    found = []
    for better, worse in combinations(range(_BRANCHES), 2):
        at = np.flatnonzero(rank == worse)
        first, second = b[at - worse + better], b[at]
        swap = others.area[second] > others.area[first]
        found.append([a[at], np.where(swap, second, first), np.where(swap, first, second)])
    return np.concatenate(found, axis=1)


def _ahead(spots: Spots, known: History, among: Spots, way: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for frames, count in enumerate(_LINKS, 1):
        # Velocity is trusted as far as it has been steady.
        carried = frames * np.minimum(np.hypot(known.vy, known.vx) / known.pace, 1)
        y, x = spots.y + carried * known.vy, spots.x + carried * known.vx
        a, b = _pairs(nearest(among, spots.frame + way * frames, y, x, count))
        reach = _REACH_WIDTHS * spots.width[a] + _REACH_PACES * frames * known.pace[a]
        near = np.hypot(among.y[b] - y[a], among.x[b] - x[a]) < (reach if frames > 1 else np.inf)
        yield a[near], b[near]


def _pairs(near: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    found = near >= 0
    return np.nonzero(found)[0].astype(np.int32), near[found].astype(np.int32)


def _distinct(pairs: list[tuple[np.ndarray, ...]]) -> tuple[np.ndarray, np.ndarray]:
    """Each pair once, sorted."""
    keys = np.concatenate([a.astype(np.int64) << 32 | b for a, b in pairs])
    keys.sort()
    keys = keys[np.r_[True, keys[1:] != keys[:-1]][: len(keys)]]
    return (keys >> 32).astype(np.int32), keys.astype(np.int32)


@kernel
def _least_turns(dy: np.ndarray, dx: np.ndarray, later: np.ndarray, starts: np.ndarray, out: np.ndarray) -> None:
    """Lower `out` to each step's least squared change from a step before it (row 0), and to one after it (row 1).

    The steps from spot i are those from `starts[i]` up to `starts[i + 1]`.
    """
    for step in range(len(later)):
        for onward in range(starts[later[step]], starts[later[step] + 1]):
            square = (dy[onward] - dy[step]) ** 2 + (dx[onward] - dx[step]) ** 2
            if square < out[0, onward]:
                out[0, onward] = square
            if square < out[1, step]:
                out[1, step] = square
