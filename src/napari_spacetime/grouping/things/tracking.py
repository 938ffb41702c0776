"""Following things from frame to frame, through contacts and while they are hidden."""

from collections import Counter
from dataclasses import dataclass, field
from statistics import median
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.spatial import KDTree

from napari_spacetime.core.lanes import LANES
from napari_spacetime.grouping.fitted import CONSTANTS
from napari_spacetime.grouping.things import track_kernels as kernels
from napari_spacetime.grouping.things.detection import Detections
from napari_spacetime.grouping.things.track_kernels import AREA, STATE, X, Y

_MEMORY = 30
"""Frames for which a lost thing is still expected."""
_CANDIDATES = 4
_FEW_PAIRS = 100
"""Up to this many, it is quickest to try every pair."""
_DENSE_PAIRS = 40_000
"""Up to this many, matching on a full table is the quicker."""
_PLACE = slice(Y, X + 1)


class Tracking(NamedTuple):
    """The fitted constants of matching a track to a detection."""

    overlap: float
    """What their IoU along the flow counts for, beside their nearness."""
    reach: float
    """Nearness falls over this many times their own spread..."""
    wander: float
    """...plus this many times the squared error of recent predictions."""
    size: float
    """The power of the ratio of their areas that scales it."""
    least_match: float
    least_return: float
    """The least score for a track that was lost."""
    inside: float
    """A track shares another's detection if this much of it flows there..."""
    room: float
    """...and the detection has this share of their areas together."""
    shrunk: float
    """A new thing split off a track that has shrunk to this share of its area..."""
    spring: float
    """...if it lies within this many of its widths."""


@dataclass
class Tracks:
    """What the tracker saw. A track is cut into tracklets wherever something splits off it."""

    tracks: list[int] = field(default_factory=list)
    """The track of each tracklet. A track has the number of its first tracklet."""
    rows: list[np.ndarray] = field(default_factory=list)
    """For each frame, a row for each tracklet in it: its number, the frame, its area, y, x, certainty and measures."""
    shared: Counter[tuple[int, int]] = field(default_factory=Counter)
    """For pairs of tracklets, the frames in which they were one detection."""
    touching: Counter[tuple[int, int]] = field(default_factory=Counter)
    """The same for those in which their pixels met."""
    splits: list[tuple[int, int, int]] = field(default_factory=list)
    """The tracklet that split, the one that carries on its track, and the one that left it."""
    flashing: int = 0
    """So many of the first tracklets are things that flash in place, which the tracker does not see..."""
    flashing_rows: list[np.ndarray] = field(default_factory=list)
    """...and these are their rows."""

    def table(self) -> np.ndarray:
        """The `rows` of all frames, end to end."""
        return np.concatenate([np.empty((0, 6 + LANES), np.float32), *self.flashing_rows, *self.rows])


def _best_matches(pairs: np.ndarray, scores: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """The detection of each track, or -1, such that the scores of the flat `pairs` add up to the most."""
    if shape[0] * shape[1] <= _DENSE_PAIRS:
        table, matches = np.zeros(shape), np.full(shape[0], -1)
        table.put(pairs, scores)
        rows, columns = linear_sum_assignment(table, maximize=True)
        matches[rows] = np.where(table[rows, columns], columns, -1)
        return matches
    (tracks, things), scores = np.divmod(pairs[scores > 0], shape[1]), scores[scores > 0]
    own = np.arange(shape[0])  # each track may also match a detection of its own that stands for none
    places = np.r_[tracks, own].astype(np.int32), np.r_[things, shape[1] + own].astype(np.int32)
    graph = csr_array((np.r_[1 + scores, np.ones(len(own))], places), (shape[0], sum(shape)))
    matches = min_weight_full_bipartite_matching(graph, maximize=True)[1]
    return np.where(matches < shape[1], matches, -1)


def _columns(state: np.ndarray, first: str) -> np.ndarray:
    """An (n, 2) view of a field of `state` and the next, such as y and x."""
    start = (STATE.names or ()).index(first)
    return state.view(float).reshape(len(state), STATE.itemsize // 8)[:, start : start + 2]


class Tracker:
    """Takes the detections of each frame in turn."""

    def __init__(self, shape: tuple[int, ...], found: Tracks | None = None) -> None:
        """`shape` is a frame's, and `found` has the things that are known already."""
        self.shape, self.fitted, self.found = shape, Tracking(**CONSTANTS["tracking"]), found or Tracks()
        self._keep(np.zeros(0, STATE))
        self.picture = np.full(shape[0] * shape[1], -1, np.int32)
        """The row of `state` that had each pixel in the last frame, or -1."""
        self.error = 1.0
        """The typical squared distance between where things were expected and where they were found."""

    def _keep(self, state: np.ndarray) -> None:
        self.state, self.places, self.velocities = state, _columns(state, "y"), _columns(state, "vy")

    def step(self, things: Detections, ground: np.ndarray) -> np.ndarray:
        """The tracklet of each detected pixel. `ground` is the motion of the ground since the last frame."""
        state, count = self.state, len(things.measures)
        self.places += self.places @ ground[:, :2].T + ground[:, 2]
        state["missed"] += 1
        if not count:
            self.found.rows.append(np.empty((0, 6 + LANES), np.float32))
            self.picture.fill(-1)
            self._forget(False)
            return things.numbers
        shapes = self._shapes(things.pixels, things.numbers, count)
        expected = self.places + self.velocities * state["missed"][:, None]
        pairs, overlaps = self._candidates(things, expected, shapes[:, _PLACE])
        held = self._match(pairs, overlaps, shapes)
        self._share(held, pairs, overlaps, expected, shapes[:, AREA], things)
        holders = np.bincount(held + 1, minlength=count + 1)[1:]
        new = (holders == 0).nonzero()[0]
        if len(new):
            self._start(self._parents(held, pairs, overlaps, shapes)[new], shapes[new, _PLACE])
            held, expected = np.concatenate([held, new]), np.concatenate([expected, shapes[new, _PLACE]])
        kept = self._forget(held >= 0)
        return self._divide(held[kept], holders, expected[kept], shapes, things)

    def _shapes(self, pixels: np.ndarray, numbers: np.ndarray, count: int) -> np.ndarray:
        kernels.measure_shapes(pixels, numbers, self.shape[1], shapes := np.zeros((count, 6)))
        return shapes

    def _candidates(
        self, things: Detections, expected: np.ndarray, places: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The pairs that are near or overlap, as `track * detections + detection`, and the pixels that flow in each."""
        count, runs = len(places), np.empty((2, len(things.pixels)), np.int64)
        flowing, pixels = runs[:, : kernels.list_flows(self.picture, things.sources, things.numbers, count, runs)]
        if len(expected) * count <= _FEW_PAIRS:
            pairs = np.arange(len(expected) * count)
        else:
            nearest = KDTree(places).query(expected, list(range(1, min(_CANDIDATES, count) + 1)))[1]
            pairs = np.union1d(flowing, nearest + count * np.arange(len(expected))[:, None])
        return pairs, np.bincount(pairs.searchsorted(flowing), pixels, len(pairs)).astype(float)

    def _match(self, pairs: np.ndarray, overlaps: np.ndarray, shapes: np.ndarray) -> np.ndarray:
        """The detection of each track, or -1."""
        overlap, reach, wander, *others = map(float, self.fitted[:6])
        constants, scores = (overlap, reach, wander * self.error, *others), np.empty(len(pairs))
        kernels.score_pairs(self.state, shapes, pairs, overlaps, constants, scores)
        return _best_matches(pairs, scores, (len(self.state), len(shapes)))

    def _share(
        self, held: np.ndarray, pairs: np.ndarray, overlaps: np.ndarray, expected: np.ndarray, areas: np.ndarray,
        things: Detections,
    ) -> None:  # fmt: skip
        """Let tracks with no detection of their own join the one that they ran into, if it has room for them."""
        left = ((held < 0) & (self.state["missed"] == 1)).nonzero()[0]
        if not len(left):
            return
        count, sizes, (height, width) = len(areas), self.state["area"], self.shape
        filled = np.bincount(held + 1, sizes, count + 1)[1:]
        for track in sorted(left.tolist(), key=lambda track: -sizes[track]):
            start, stop = pairs.searchsorted((track * count, (track + 1) * count))
            best = start + overlaps[start:stop].argmax()
            thing = pairs[best] % count
            if overlaps[best] < self.fitted.inside * sizes[track]:
                y, x = map(round, expected[track].tolist())
                spot = np.int32(min(max(y, 0), height - 1) * width + min(max(x, 0), width - 1))
                at = min(int(things.pixels.searchsorted(spot)), len(things.pixels) - 1)
                if things.pixels[at] != spot:
                    continue
                thing = things.numbers[at]
            if areas[thing] > self.fitted.room * (filled[thing] + sizes[track]):
                held[track], filled[thing] = thing, filled[thing] + sizes[track]

    def _parents(self, held: np.ndarray, pairs: np.ndarray, overlaps: np.ndarray, shapes: np.ndarray) -> np.ndarray:
        """For each detection, the track that it may have split off, or -1.

        That is one that flows into it, or else one close by that has just shrunk: daughter cells spring apart.
        """
        fitted, sizes, areas, parents = self.fitted, self.state["area"], shapes[:, AREA], np.full(len(shapes), -1)
        shrunk = ((held >= 0) & (areas[held] < fitted.shrunk * sizes)).nonzero()[0]
        if len(shrunk):
            distances, nearest = KDTree(self.places[shrunk]).query(shapes[:, _PLACE])
            parents = np.where(distances < fitted.spring * np.sqrt(sizes[shrunk[nearest]]), shrunk[nearest], -1)
        tracks, things = np.divmod(pairs, len(shapes))
        came = (overlaps > fitted.inside * areas[things]) & (held[tracks] >= 0)
        parents[things[came]] = tracks[came]
        return parents

    def _start(self, parents: np.ndarray, places: np.ndarray) -> None:
        """Begin a track at each of `places`, and cut the tracks that they split off."""
        tracks, old, state = self.found.tracks, len(self.state), np.zeros(len(self.state) + len(places), STATE)
        state[:old] = self.state
        self._keep(state)
        born = np.arange(len(tracks), len(tracks) + len(places))
        state["tracklet"][old:], state["track"][old:], state["missed"][old:], self.places[old:] = born, born, 1, places
        tracks += born.tolist()
        for parent in sorted(set(parents.tolist()) - {-1}):
            before, state["tracklet"][parent] = int(state["tracklet"][parent]), len(tracks)
            self.found.splits += [(before, len(tracks), child) for child in born[parents == parent].tolist()]
            self.velocities[old:][parents == parent] = self.velocities[parent]
            tracks.append(int(state["track"][parent]))

    def _divide(
        self, held: np.ndarray, holders: np.ndarray, centres: np.ndarray, shapes: np.ndarray, things: Detections
    ) -> np.ndarray:
        """Give out the pixels, and learn from them. Returns the tracklet of each.

        `holders` counts the tracks that hold each detection. The `centres` at which those that share one were expected
        are moved together onto it.
        """
        state, found, seen, count = self.state, self.found, (held >= 0).nonzero()[0], len(things.pixels)
        tracklets, first, others = state["tracklet"], np.empty(len(shapes), int), np.full(len(state), -1)
        first[held[seen]] = seen
        crowded = (holders > 1).nonzero()[0].tolist()
        for thing in crowded:
            members = (held == thing).nonzero()[0]
            sizes, first[thing], others[members[:-1]] = state["area"][members], members[0], members[1:]
            centres[members] += shapes[thing, _PLACE] - sizes @ centres[members] / sizes.sum()
            largest = int(tracklets[members[sizes.argmax()]])
            found.shared.update([(largest, other) for other in tracklets[members].tolist() if other != largest])
        self.picture.fill(-1)
        out, met = np.empty((2, count), np.int32), np.empty((2, 2 * count), np.int32)
        contacts = kernels.draw_tracks(
            things.pixels, things.numbers, self.shape[1], first, others, state, centres, self.picture, out, met
        )
        if contacts:
            found.touching.update(set(zip(*tracklets.take(met[:, :contacts]).tolist(), strict=True)))
        if crowded:
            shapes = self._shapes(things.pixels, out[0], len(state))
            seen = shapes[:, AREA].nonzero()[0]
        self._learn(seen, held[seen], shapes[seen if crowded else held[seen]], things)
        return out[1]

    def _learn(self, seen: np.ndarray, held: np.ndarray, shapes: np.ndarray, things: Detections) -> None:
        """Update the tracks `seen`, which have these `shapes` in the detections `held`, and write down their rows."""
        kernels.learn(self.state, seen, shapes, np.bincount(held)[held] == 1, errors := np.empty(len(seen)))
        if known := errors[errors >= 0].tolist():
            self.error += 0.2 * (median(known) + 0.1 - self.error)
        rows = np.empty((len(seen), 6 + LANES), np.float32)
        rows[:, 0], rows[:, 1], rows[:, 2:5] = self.state["tracklet"][seen], len(self.found.rows), shapes[:, : X + 1]
        rows[:, 5], rows[:, 6:] = things.certainty[held], things.measures[held]
        self.found.rows.append(rows)

    def _forget(self, present: np.ndarray | bool) -> np.ndarray | slice:
        """Drop the tracks that are long lost, unless they are `present`. Returns the rows that were kept."""
        kept = (self.state["missed"] <= np.minimum(2 * self.state["seen"], _MEMORY)) | present
        if all(kept.tolist()):
            return slice(None)
        self._keep(self.state[kept])
        return kept
