"""Sweeping forwards and backwards through a clip with all labels at once, and reconciling the two."""

import bisect
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from napari_spacetime.annotation.following.footage import Frame, Moment, levels_of, moments
from napari_spacetime.annotation.following.model import Model, load_model
from napari_spacetime.annotation.following.sightings import ALIKE, Detection, Leg, Shelf, Sighting, agreed
from napari_spacetime.annotation.following.track import SHOWN, Prediction, Track
from napari_spacetime.annotation.shapes import Morph, overlap, things
from napari_spacetime.core.box import Box
from napari_spacetime.core.clip import read_frames
from napari_spacetime.core.lazy import Volume
from napari_spacetime.core.progress import Progress
from napari_spacetime.core.progress import span as part_of

_LEAST_KEPT = 0.3
"""A track that keeps less than this share of its pixels from the other tracks was on one of their things."""
_TEACHERS = 3
"""How many of a label's other drawn frames a sweep learns its appearance from."""
_WORTH_READING = 30
"""A sweep reads on through this many frames with nothing to follow. Starting afresh costs as much."""
_STANDING_CONFIDENCE = 0.4
"""The confidence in a mask that comes from the drawn shapes alone."""


@dataclass
class Route:
    """Where one label is followed."""

    keys: list[int]
    """The frames in which it was drawn, in order."""
    stops: list[int]
    """Frames in which it is known to be absent, and which it is not followed across."""

    def legs(self, span: range, way: int) -> dict[int, int]:
        """For each key with frames of `span` ahead of it, the last frame to go to. That may be the next key."""
        marks, legs = sorted(way * t for t in (*self.keys, *self.stops)), {}
        first, last = sorted((way * span[0], way * span[-1]))
        for key in self.keys:
            after = bisect.bisect(marks, way * key)
            limit = marks[after] if after < len(marks) else last + 1
            if max(way * key + 1, first) < min(limit, last + 1):
                legs[key] = way * (limit if after < len(marks) and way * limit in self.keys else min(limit - 1, last))
        return legs


class Followed(NamedTuple):
    """The followed labels in one frame."""

    t: int
    labels: np.ndarray
    confidence: dict[int, float]
    """For each label that was found or lost."""
    passing: list[int] | None
    """While a sweep is under way, the labels that it speaks of. None in the last word on the frame."""


class Follower:
    """Follows labels through a `video`, each along its route.

    `labels_at` reads a frame of the annotation. Labels in it that are not followed keep their pixels.
    """

    def __init__(self, video: Volume, labels_at: Callable[[int], np.ndarray], routes: dict[int, Route]) -> None:
        self._video, self._labels_at, self._routes = video, labels_at, routes
        self._shape = tuple(video.shape[1:3])
        self._model: Model = load_model()
        self._morphs: dict[tuple[int, int], Morph | None] = {}
        self._legs: dict[int, dict[int, list[Leg]]] = {1: defaultdict(list), -1: defaultdict(list)}
        """For each way and label, the legs that have been started, in the order of the sweep."""
        self._way = 1
        self._revised: list[tuple[int, dict[int, Sighting]]] = []
        """Earlier frames of which a step has changed the sightings."""
        self._levels = levels = levels_of(read_frames(video, min(route.keys[0] for route in routes.values())))
        self._key_frame = lru_cache(_TEACHERS + 1)(lambda t: Frame(t, read_frames(video, t), levels))

    def follow(self, span: range, progress: Progress) -> Iterator[Followed]:
        """Yield the frames of `span` as each sweep passes them, and at the end all of them, reconciled."""
        plans = {way: {label: route.legs(span, way) for label, route in self._routes.items()} for way in (1, -1)}
        work = [sum(abs(end - key) for legs in plan.values() for key, end in legs.items()) for plan in plans.values()]
        middle = 0.95 * work[0] / max(sum(work), 1)
        with tempfile.TemporaryFile() as file:
            shelf = Shelf(file)
            for way, part in ((1, part_of(progress, 0, middle)), (-1, part_of(progress, middle, 0.95))):
                for t, sightings in self._sweep(plans[way], way, part):
                    shelf.put(way, t, sightings)
                    if t in span and sightings:
                        yield self._reconcile(t, shelf, list(sightings))
            for t in span:
                progress("Following", 0.95 + 0.05 * (t - span.start) / len(span))
                yield self._reconcile(t, shelf)

    def _sweep(
        self, plan: dict[int, dict[int, int]], way: int, progress: Progress
    ) -> Iterator[tuple[int, dict[int, Sighting]]]:
        """Run every leg that goes one way. Stretches of the clip in which nothing is followed are not read."""
        starts, self._way = defaultdict(list), way
        for label, legs in plan.items():
            for key, end in legs.items():
                starts[key].append((label, end))
        ends = [end for legs in plan.values() for end in legs.values()]
        first, last = min(starts, key=lambda t: way * t, default=0), max(ends, key=lambda t: way * t, default=0)
        while starts:
            active: dict[int, list[Track]] = {}
            doubts: dict[int, float] = {}
            for moment in moments(self._video, min(starts, key=lambda t: way * t), last, self._levels):
                t = moment.frame.t
                labels, report = self._labels_at(t), partial(progress, "Following", (t - first) / (last - first))
                sightings = self._step(moment, labels, active, report)
                for label, sighting in list(sightings.items()):
                    sighting.doubt = doubts[label] = doubts[label] + 1 - sighting.confidence
                    leg = self._leg(label)
                    if t in self._routes[label].keys:
                        leg.arrival = overlap(
                            sightings.pop(label).chance(Box(0, 0, *self._shape)) > 0.5, labels == label
                        )
                    active[label] = [track for track in active[label] if not track.given_up]
                    if leg.end == t or not active[label]:
                        del active[label]
                while self._revised:
                    yield self._revised.pop()
                yield t, sightings
                for label, end in starts.pop(t, ()):
                    report()
                    active[label], doubts[label] = self._start(moment.frame, labels, label, end), 0.0
                    self._legs[way][label].append(Leg(t, end, float(end not in self._routes[label].keys)))
                if not active and min((abs(key - t) for key in starts), default=np.inf) > _WORTH_READING:
                    break

    def _leg(self, label: int) -> Leg:
        """The one that a label is on."""
        return self._legs[self._way][label][-1]

    def _tracks(self, frame: Frame, labels: np.ndarray, label: int) -> list[Track]:
        return [Track(frame, mask, (labels > 0) & ~mask, self._model) for mask in things(labels == label)]

    def _fixed(self, t: int, labels: np.ndarray) -> list[int]:
        """The labels of frame `t` that keep their pixels."""
        present = np.unique(labels[labels > 0]).tolist()
        return [label for label in present if label not in self._routes or t in self._routes[label].keys]

    def _start(self, frame: Frame, labels: np.ndarray, label: int, end: int) -> list[Track]:
        tracks = self._tracks(frame, labels, label)
        if len(tracks) == 1:
            for t in sorted(self._routes[label].keys, key=lambda t: abs(t - end))[: _TEACHERS + 1]:
                if t != frame.t and len(drawn := list(things(self._labels_at(t) == label))) == 1:
                    tracks[0].learn(self._key_frame(t), drawn[0])
        return tracks

    def _step(
        self, moment: Moment, labels: np.ndarray, active: dict[int, list[Track]], report: Callable[[], None]
    ) -> dict[int, Sighting]:
        """Advance every track by a frame. A pixel goes to the track that is surest of it, unless it is labelled."""
        fixed = self._fixed(moment.frame.t, labels)
        claims, owner = self._compete(moment, active, report)
        sightings = {label: Sighting([]) for label in active}
        for i, (label, track, prediction) in enumerate(claims):
            others, was_held = None, not track.missed
            if prediction is not None:
                window = prediction.window
                box = window.box(self._shape)
                held, won = labels[box.slices], owner[box.slices]
                taken, claimed = (won >= 0) & (won != i), (prediction.chance > 0.5).sum() * window.step**2
                if (won == i).sum() < _LEAST_KEPT * claimed and taken.any():
                    prediction = None
                else:
                    taken |= (held != label) & np.isin(held, fixed)
                    others = window.read(taken, box) if taken.any() else None
            if track.advance(moment.frame, prediction, others) and prediction and prediction.confidence >= SHOWN:
                sightings[label].detections.append(Detection.of(window, prediction.chance, prediction.confidence))
            elif was_held:
                sightings[label].lost = True
        return sightings

    def _compete(
        self, moment: Moment, active: dict[int, list[Track]], report: Callable[[], None]
    ) -> tuple[list[tuple[int, Track, Prediction | None]], np.ndarray]:
        """Each label, track and claim; and for each pixel the index of the claim that wins it, or -1."""
        claims: list[tuple[int, Track, Prediction | None]] = []
        best, owner = np.full(self._shape, 0.5, np.float32), np.full(self._shape, -1, np.int32)
        for label, tracks in active.items():
            for track in tracks:
                report()
                prediction = track.judge(moment)
                if prediction is not None and track.accepts(prediction):
                    box = prediction.window.box(self._shape)
                    chance = prediction.window.spread(prediction.chance, box)
                    # A thing that is followed without a break keeps its pixels from one that was lost.
                    chance = np.minimum(chance, 0.6 if track.missed else 0.9 + 0.1 * prediction.confidence)
                    owner[box.slices][chance > best[box.slices]] = len(claims)
                    np.maximum(best[box.slices], chance, out=best[box.slices])
                    prediction.cues = {}  # hundreds of things' cues would fill the memory
                else:
                    prediction = None
                claims.append((label, track, prediction))
        return claims, owner

    def _leg_through(self, way: int, label: int, t: int) -> Leg | None:
        legs = self._legs[way][label]
        started = bisect.bisect_left(legs, way * t, key=lambda leg: way * leg.key)
        return legs[started - 1] if started and way * t <= way * legs[started - 1].end else None

    def _reconcile(self, t: int, shelf: Shelf, passing: list[int] | None = None) -> Followed:
        """The labels of a frame, from the one or two legs of each that have passed it."""
        best, labels, confidence = np.full(self._shape, 0.5, np.float32), np.zeros(self._shape, np.uint32), {}
        sweeps = {way: shelf.get(way, t) for way in self._legs}
        for label in self._routes if passing is None else passing:
            if t in self._routes[label].keys:
                continue
            legs = {way: leg for way in sweeps if (leg := self._leg_through(way, label, t))}
            sighted = [(leg, sweeps[way][label]) for way, leg in legs.items() if label in sweeps[way]]
            if passing is None and (morph := self._stands(label, list(legs.values()))):
                box, confidence[label] = Box(0, 0, *self._shape), _STANDING_CONFIDENCE
                chance = np.float32(0.75) * morph.at((t - legs[1].key) / (legs[-1].key - legs[1].key))
            elif seen := [(leg, sighting) for leg, sighting in sighted if sighting.detections]:
                box, chance, confidence[label] = agreed(seen, len(legs), self._shape)
            else:
                if any(sighting.lost for _, sighting in sighted):
                    confidence[label] = 0.0
                continue
            labels[box.slices][chance > best[box.slices]] = label
            np.maximum(best[box.slices], chance, out=best[box.slices])
        return Followed(t, labels, confidence, passing)

    def _stands(self, label: int, legs: list[Leg]) -> Morph | None:
        """The shapes between two keys, if they mark a place that things pass through, such as a stream.

        That is so if they lie in one place, and yet from both of them something was followed away.
        """
        if len(legs) < 2 or max(leg.arrival for leg in legs) >= ALIKE:
            return None
        if (place := (label, legs[0].key)) not in self._morphs:
            masks = [self._labels_at(leg.key) == label for leg in legs]
            self._morphs[place] = Morph(*masks) if overlap(*masks) > 2 * ALIKE else None
        return self._morphs[place]
