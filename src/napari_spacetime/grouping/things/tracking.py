"""Following things from frame to frame, through contacts and while they are hidden."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.spatial import KDTree

from napari_spacetime.core.jit import kernel
from napari_spacetime.core.lanes import LANES
from napari_spacetime.grouping.fitted import CONSTANTS
from napari_spacetime.grouping.things.detection import Detections

_MEMORY = 30
"""Frames for which a lost thing is still expected."""
_COASTING = 0.3
"""The share of the distance that it should have covered by which it may be elsewhere."""
_CANDIDATES = 4
_FEW_PAIRS = 100
"""Up to this many, it is quickest to try every pair."""
_DENSE_PAIRS = 40_000
"""Up to this many, matching on a full table is the quicker."""
_STATE = np.dtype(
    [
        ("tracklet", int),
        ("track", int),
        ("place", float, 2),
        ("velocity", float, 2),
        ("spread", float, 3),
        ("area", float),
        ("seen", int),
        ("missed", int),
    ]
)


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

    def table(self) -> np.ndarray:
        """The `rows` of all frames, end to end."""
        return np.concatenate([np.empty((0, 6 + LANES), np.float32), *self.rows])


@kernel
def _add_moments(numbers: np.ndarray, pixels: np.ndarray, width: int, sums: np.ndarray) -> None:
    """Add 1, y, x, yy, yx and xx of each of the flat `pixels` to the row of `sums` that its number names."""
    for k in range(len(pixels)):
        row, (y, x) = numbers[k], divmod(pixels[k], width)
        for column, value in enumerate((1, y, x, y * y, y * x, x * x)):
            sums[row, column] += value


def _moments(numbers: np.ndarray, pixels: np.ndarray, width: int, count: int) -> tuple[np.ndarray, ...]:
    """Areas, (n, 2) centres, and (n, 3) spreads: the variances yy, yx and xx, with a pixel's own."""
    sums = np.zeros((count, 6))
    _add_moments(numbers, pixels, width, sums)
    means = sums / np.maximum(sums[:, :1], 1)
    return sums[:, 0], means[:, 1:3], means[:, 3:] - means[:, [1, 1, 2]] * means[:, [1, 2, 2]] + (0.25, 0, 0.25)


def _distances(offsets: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """Squared Mahalanobis distances."""
    y, x, yy, yx, xx = offsets[..., 0], offsets[..., 1], spreads[..., 0], spreads[..., 1], spreads[..., 2]
    return (xx * y * y - 2 * yx * y * x + yy * x * x) / (yy * xx - yx * yx)


def _best_matches(tracks: np.ndarray, things: np.ndarray, scores: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """The detection of each track, or -1, such that the scores of the pairs add up to the most."""
    if shape[0] * shape[1] <= _DENSE_PAIRS:
        table, matches = np.zeros(shape), np.full(shape[0], -1)
        table[tracks, things] = scores
        rows, columns = linear_sum_assignment(table, maximize=True)
        matches[rows] = np.where(table[rows, columns] > 0, columns, -1)
        return matches
    own = np.arange(shape[0])  # each track may also match a detection of its own that stands for none
    places = np.r_[tracks, own].astype(np.int32), np.r_[things, shape[1] + own].astype(np.int32)
    graph = csr_array((np.r_[1 + scores, np.ones(len(own))], places), (shape[0], sum(shape)))
    matches = min_weight_full_bipartite_matching(graph, maximize=True)[1]
    return np.where(matches < shape[1], matches, -1)


class Tracker:
    """Takes the detections of each frame in turn."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        """`shape` is a frame's."""
        self.shape, self.fitted, self.found = shape, Tracking(**CONSTANTS["tracking"]), Tracks()
        self.state = np.zeros(0, _STATE)
        self.picture = np.zeros(shape[0] * shape[1], np.int32)
        """One more than the row of `state` that had each pixel in the last frame."""
        self.pixels = np.empty(0, np.int32)
        self.error = 1.0
        """The typical squared distance between where things were expected and where they were found."""

    def step(self, things: Detections, ground: np.ndarray) -> np.ndarray:
        """The tracklet of each detected pixel. `ground` is the motion of the ground since the last frame."""
        state, count = self.state, len(things.measures)
        state["place"] += state["place"] @ ground[:, :2].T + ground[:, 2]
        state["missed"] += 1
        if not count:
            self.found.rows.append(Tracks().table())
            self._forget(things.pixels, things.numbers)
            return things.numbers
        areas, places, spreads = _moments(things.numbers, things.pixels, self.shape[1], count)
        expected = state["place"] + state["velocity"] * state["missed"][:, None]
        held, parents = np.full(len(state), -1), np.full(count, -1)
        if len(state):
            pairs, overlaps = self._candidates(things, expected, places)
            held = self._match(pairs, overlaps, expected, areas, places, spreads)
            self._share(held, pairs, overlaps, expected, areas, things)
            came = pairs[:, (overlaps > self.fitted.inside * areas[pairs[1]]) & (held[pairs[0]] >= 0)]
            parents = self._mothers(held, areas, places)
            parents[came[1]] = came[0]
        new = np.flatnonzero(np.bincount(held + 1, minlength=count + 1)[1:] == 0)
        if len(new):
            self._start(parents[new], places[new])
            held, expected = np.concatenate([held, new]), np.concatenate([expected, places[new]])
        rows = self._divide(held, expected, things)
        tracklets = self.state["tracklet"].take(rows)
        self._update(held, rows, things)
        return tracklets

    def _candidates(
        self, things: Detections, expected: np.ndarray, places: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """(2, n) pairs of a track and a detection that are near or overlap, and the pixels that flow between them."""
        count, before = len(places), self.picture.take(things.sources).astype(np.int64) - 1
        if len(expected) * count <= _FEW_PAIRS:
            keys = np.arange(len(expected) * count)
            counts = np.bincount((before + 1) * count + things.numbers, minlength=len(keys) + count)[count:]
            return np.array(np.divmod(keys, count)), counts.astype(float)
        flowing, pixels = np.unique((before * count + things.numbers)[before >= 0], return_counts=True)
        nearest = KDTree(places).query(expected, list(range(1, min(_CANDIDATES, count) + 1)))[1]
        keys = np.union1d(flowing, nearest + count * np.arange(len(expected))[:, None])
        overlaps = np.zeros(len(keys))
        overlaps[np.searchsorted(keys, flowing)] = pixels
        return np.array(np.divmod(keys, count)), overlaps

    def _match(
        self, pairs: np.ndarray, overlaps: np.ndarray, expected: np.ndarray, areas: np.ndarray, places: np.ndarray,
        spreads: np.ndarray,
    ) -> np.ndarray:  # fmt: skip
        fitted, (tracks, things) = self.fitted, pairs
        track, area = self.state[tracks], areas[things]
        spread = fitted.reach * (track["spread"] + spreads[things]) / 2
        hidden = track["missed"] - 1
        coasted = _COASTING * hidden * np.hypot(*track["velocity"].T)
        spread += np.outer(fitted.wander * self.error * track["missed"] + coasted**2, [1, 0, 1])
        ahead, still = (_distances(places[things] - start, spread) for start in (expected[tracks], track["place"]))
        likeness = (np.minimum(area, track["area"]) / np.maximum(area, track["area"])) ** (
            fitted.size / (1 + 2 * (hidden > 1))
        )
        scores = likeness * (0.6 * np.exp(-ahead / 2) + 0.4 * np.exp(-still / 2)) / track["missed"] ** 0.2
        scores += fitted.overlap * overlaps / np.maximum(area + track["area"] - overlaps, area)
        good = scores > np.where(track["missed"] > 1, fitted.least_return, fitted.least_match)
        return _best_matches(tracks[good], things[good], scores[good], (len(self.state), len(areas)))

    def _share(
        self, held: np.ndarray, pairs: np.ndarray, overlaps: np.ndarray, expected: np.ndarray, areas: np.ndarray,
        things: Detections,
    ) -> None:  # fmt: skip
        """Let tracks with no detection of their own join the one that they ran into, if it has room for them."""
        state, left = self.state, np.flatnonzero((held < 0) & (self.state["missed"] == 1))
        filled = np.bincount(held[held >= 0], state["area"][held >= 0], len(areas))
        for track in left[np.argsort(-state["area"][left])]:
            own = slice(*np.searchsorted(pairs[0], [track, track + 1]))
            thing, area = pairs[1, own][overlaps[own].argmax()], state["area"][track]
            if overlaps[own].max() < self.fitted.inside * area:
                spot = np.ravel_multi_index(expected[track].round().astype(int), self.shape, "clip")
                at = min(np.searchsorted(things.pixels, spot), len(things.pixels) - 1)
                if things.pixels[at] != spot:
                    continue
                thing = things.numbers[at]
            if areas[thing] > self.fitted.room * (filled[thing] + area):
                held[track], filled[thing] = thing, filled[thing] + area

    def _mothers(self, held: np.ndarray, areas: np.ndarray, places: np.ndarray) -> np.ndarray:
        """For each detection, a track close by that has just shrunk, or -1. Daughter cells spring apart."""
        state, fitted = self.state, self.fitted
        shrunk = np.flatnonzero((held >= 0) & (areas[held] < fitted.shrunk * state["area"]))
        if not len(shrunk) or np.bincount(held + 1, minlength=len(areas) + 1)[1:].all():
            return np.full(len(areas), -1)
        distances, nearest = KDTree(state["place"][shrunk]).query(places)
        return np.where(distances < fitted.spring * np.sqrt(state["area"][shrunk[nearest]]), shrunk[nearest], -1)

    def _start(self, parents: np.ndarray, places: np.ndarray) -> None:
        """Begin a track at each of `places`, and cut the tracks that they split off."""
        tracks, born = self.found.tracks, np.zeros(len(places), _STATE)
        born["tracklet"] = born["track"] = len(tracks) + np.arange(len(born))
        born["place"], born["missed"] = places, 1
        tracks += born["track"].tolist()
        for parent in np.unique(parents[parents >= 0]):
            before, self.state["tracklet"][parent] = int(self.state["tracklet"][parent]), len(tracks)
            self.found.splits += [(before, len(tracks), child) for child in born["track"][parents == parent].tolist()]
            born["velocity"][parents == parent] = self.state["velocity"][parent]
            tracks.append(int(self.state["track"][parent]))
        self.state = np.concatenate([self.state, born])

    def _divide(self, held: np.ndarray, expected: np.ndarray, things: Detections) -> np.ndarray:
        """The row of `state` for each pixel. In a shared detection, it is the track whose shape reaches it best."""
        state, present, numbers = self.state, np.flatnonzero(held >= 0), things.numbers
        holders = np.bincount(held[present])
        owners = np.zeros(len(holders), np.int32)
        owners[held[present]] = present
        rows, crowded = owners.take(numbers), np.flatnonzero(holders.take(numbers) > 1)
        for thing in np.flatnonzero(holders > 1):
            members, at = np.flatnonzero(held == thing), crowded[numbers[crowded] == thing]
            points, track = np.transpose(np.divmod(things.pixels[at], self.shape[1])), state[members]
            centres = expected[members] + points.mean(0) - np.average(expected[members], 0, track["area"])
            costs = _distances(points - centres[:, None], track["spread"][:, None])
            rows[at] = members[costs.argmin(0)]
            largest = int(track["tracklet"][track["area"].argmax()])
            self.found.shared.update((largest, other) for other in track["tracklet"].tolist() if other != largest)
        return rows

    def _forget(self, pixels: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Drop the tracks that are long lost, and draw those that have these `pixels` now. Returns what was drawn."""
        kept = self.state["missed"] <= np.minimum(2 * self.state["seen"], _MEMORY)
        self.picture[self.pixels] = 0
        self.picture[pixels] = own = np.cumsum(kept).take(rows)
        self.state, self.pixels = self.state[kept], pixels
        return own

    def _update(self, held: np.ndarray, rows: np.ndarray, things: Detections) -> None:
        state = self.state
        areas, places, spreads = _moments(rows, things.pixels, self.shape[1], len(state))
        seen = np.flatnonzero(areas)
        alone = np.bincount(held[seen]).take(held[seen]) == 1
        track, steps = state[seen], (places[seen] - state["place"][seen]) / state["missed"][seen, None]
        known = track["seen"] > 0
        if known.any():
            self.error += 0.2 * (np.median(np.square(steps - track["velocity"]).sum(1)[known]) + 0.1 - self.error)
        # A shared detection says little of each one's shape and course, so they are mostly remembered.
        trust = np.where(alone, 1, 0.15)
        # The centre of a thing that is going out of sight does not move as the thing does.
        whole = (np.minimum(areas[seen], track["area"]) / np.maximum(areas[seen], track["area"])) ** 4
        gain = known * trust * np.maximum(1 / track["seen"].clip(1), 0.35 * whole)
        track["velocity"] += gain[:, None] * (steps - track["velocity"])
        trust[~known] = 1
        track["spread"] += trust[:, None] * (spreads[seen] - track["spread"])
        track["area"] += trust * (areas[seen] - track["area"])
        track["place"], track["missed"], track["seen"] = places[seen], 0, track["seen"] + 1
        state[seen] = track
        frame = np.full(len(seen), len(self.found.rows))
        measured = things.certainty[held[seen]], things.measures[held[seen]]
        row = np.c_[track["tracklet"], frame, areas[seen], places[seen], *measured]
        self.found.rows.append(row.astype(np.float32))

        own = self._forget(things.pixels, rows)
        for step in (1, self.shape[1]) if len(seen) > 1 else ():
            beside = self.picture.take(things.pixels + step, mode="clip")
            met = (beside > 0) & (beside != own)
            pairs = self.state["tracklet"].take(np.c_[own[met], beside[met]] - 1)
            self.found.touching.update(set(map(tuple, pairs.tolist())))  # type: ignore[arg-type]
