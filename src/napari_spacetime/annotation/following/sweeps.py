"""Sweeping forwards and backwards through a clip with all labels at once, and reconciling the two."""

import bisect
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from napari_spacetime.annotation.following.footage import Frame, Moment, levels_of, moments
from napari_spacetime.annotation.following.model import Model, load_model
from napari_spacetime.annotation.following.track import SHOWN, Prediction, Track
from napari_spacetime.annotation.following.windows import SearchWindow
from napari_spacetime.annotation.shapes import Morph, overlap, things
from napari_spacetime.core.box import Box
from napari_spacetime.core.clip import read_frames
from napari_spacetime.core.lazy import Volume
from napari_spacetime.core.progress import Progress
from napari_spacetime.core.progress import span as part_of

_ALIKE = 0.3
"""Two masks that overlap less than this are of different things."""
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
    """Where one label is followed.

    Attributes
    ----------
    keys
        The frames in which it was drawn, in order.
    stops
        Frames in which it is known to be absent, and which it is not followed across.
    """

    keys: list[int]
    stops: list[int]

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


class _Detection(NamedTuple):
    """One thing in one frame. A sweep keeps these until the other is done, so the chances are compressed."""

    window: SearchWindow
    chances: bytes
    confidence: float

    def chance(self, box: Box) -> np.ndarray:
        cells = np.frombuffer(zlib.decompress(self.chances), np.uint8).reshape(self.window.shape)
        own, out = self.window.box((box.bottom, box.right)), np.zeros(box.shape, np.float32)
        out[own.within(box)] = self.window.spread(cells * np.float32(1 / 32), own)
        return out


class _Leg:
    """One label on its way from a key."""

    def __init__(self, key: int, end: int, tracks: list[Track]) -> None:
        self.key, self.end, self.tracks = key, end, tracks
        self.detections: dict[int, list[_Detection]] = {}
        self.doubt = {key: 0.0}
        """For each frame, the sum of what the confidence has fallen short of 1 since the key."""
        self.losses: set[int] = set()
        """The frames in which a thing was lost."""
        self.arrival = 1.0
        """Its overlap with the drawn mask, if it ends on another key."""


class Follower:
    """Follows labels through a clip.

    Parameters
    ----------
    video
        (t, y, x) or RGB.
    labels_at
        Reads a frame of the annotation. Labels in it that are not followed keep their pixels.
    routes
        For each label to follow, where.
    """

    def __init__(self, video: Volume, labels_at: Callable[[int], np.ndarray], routes: dict[int, Route]) -> None:
        self._video, self._labels_at, self._routes = video, labels_at, routes
        self._shape = tuple(video.shape[1:3])
        self._model: Model = load_model()
        self._key_frames: dict[int, Frame] = {}
        self._morphs: dict[tuple[int, int], Morph | None] = {}
        self._levels = levels_of(read_frames(video, min(route.keys[0] for route in routes.values())))

    def follow(self, span: range, progress: Progress) -> Iterator[tuple[int, np.ndarray, dict[int, float]]]:
        """Yield each frame of `span`, the followed labels in it, and the confidence in each that was found or lost."""
        plans = [{label: route.legs(span, way) for label, route in self._routes.items()} for way in (1, -1)]
        work = [sum(abs(end - key) for legs in plan.values() for key, end in legs.items()) for plan in plans]
        middle = 0.95 * work[0] / max(sum(work), 1)
        legs = self._sweep(plans[0], 1, part_of(progress, 0, middle))
        legs += self._sweep(plans[1], -1, part_of(progress, middle, 0.95))
        passing = defaultdict(list)
        for label, leg in legs:
            for t in range(min(leg.key, leg.end), max(leg.key, leg.end) + 1):
                passing[t].append((label, leg))
        for t in span:
            progress("Following", 0.95 + 0.05 * (t - span.start) / len(span))
            by_label = defaultdict(list)
            for label, leg in passing.pop(t, ()):
                if t not in self._routes[label].keys:
                    by_label[label].append(leg)
            yield t, *self._reconcile(t, by_label)

    def _sweep(self, plan: dict[int, dict[int, int]], way: int, progress: Progress) -> list[tuple[int, _Leg]]:
        """Run every leg that goes one way. Stretches of the clip in which nothing is followed are not read."""
        starts = defaultdict(list)
        for label, legs in plan.items():
            for key, end in legs.items():
                starts[key].append((label, end))
        ends = [end for legs in plan.values() for end in legs.values()]
        first, last = min(starts, key=lambda t: way * t, default=0), max(ends, key=lambda t: way * t, default=0)
        done: list[tuple[int, _Leg]] = []
        while starts:
            active: dict[int, _Leg] = {}
            for moment in moments(self._video, min(starts, key=lambda t: way * t), last, self._levels):
                t = moment.frame.t
                labels = self._labels_at(t)
                self._step(moment, labels, active, partial(progress, "Following", (t - first) / (last - first)))
                active = {label: leg for label, leg in active.items() if leg.end != t and leg.tracks}
                for label, end in starts.pop(t, ()):
                    active[label] = self._start(moment.frame, labels, label, end)
                    done.append((label, active[label]))
                if not active and min((abs(key - t) for key in starts), default=np.inf) > _WORTH_READING:
                    break
        return done

    def _start(self, frame: Frame, labels: np.ndarray, label: int, end: int) -> _Leg:
        labelled, masks = labels > 0, things(labels == label)
        tracks = [Track(frame, mask, labelled & ~mask, self._model) for mask in masks]
        if len(tracks) == 1:
            for t in sorted(self._routes[label].keys, key=lambda t: abs(t - end))[: _TEACHERS + 1]:
                if t != frame.t and len(drawn := list(things(self._labels_at(t) == label))) == 1:
                    tracks[0].learn(self._key_frame(t), drawn[0])
        leg = _Leg(frame.t, end, tracks)
        leg.arrival = float(end not in self._routes[label].keys)
        return leg

    def _step(self, moment: Moment, labels: np.ndarray, active: dict[int, _Leg], report: Callable[[], None]) -> None:
        """Advance every track by a frame. A pixel goes to the track that is surest of it, unless it is labelled."""
        t = moment.frame.t
        claims: list[tuple[int, _Leg, Track, Prediction | None]] = []
        fixed = [
            label
            for label in np.unique(labels[labels > 0]).tolist()
            if label not in self._routes or t in self._routes[label].keys
        ]
        best, owner = np.full(self._shape, 0.5, np.float32), np.full(self._shape, -1, np.int32)
        for label, leg in active.items():
            for track in leg.tracks:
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
                claims.append((label, leg, track, prediction))
        for i, (label, leg, track, prediction) in enumerate(claims):
            others, was_held = None, not track.missed
            if prediction is not None:
                box = prediction.window.box(self._shape)
                held, won = labels[box.slices], owner[box.slices]
                taken = (won >= 0) & (won != i)
                if (won == i).sum() < _LEAST_KEPT * (
                    prediction.chance > 0.5
                ).sum() * prediction.window.step**2 and taken.any():
                    prediction = None
                else:
                    taken |= (held != label) & np.isin(held, fixed)
                    others = prediction.window.read(taken, box) if taken.any() else None
            if (
                track.advance(moment.frame, prediction, others)
                and prediction is not None
                and prediction.confidence >= SHOWN
            ):
                chances = zlib.compress(np.rint(32 * prediction.chance).astype(np.uint8).tobytes(), 1)
                leg.detections.setdefault(t, []).append(_Detection(prediction.window, chances, prediction.confidence))
            elif was_held:
                leg.losses.add(t)
        whole = Box(0, 0, *self._shape)
        for label, leg in active.items():
            leg.tracks = [track for track in leg.tracks if not track.given_up]
            leg.doubt[t] = next(reversed(leg.doubt.values())) + 1 - _confidence(leg.detections.get(t, []))
            if t in self._routes[label].keys:
                leg.arrival = overlap(_chance(leg.detections.get(t, []), whole) > 0.5, labels == label)

    def _key_frame(self, t: int) -> Frame:
        if t not in self._key_frames:
            if len(self._key_frames) > _TEACHERS:
                del self._key_frames[next(iter(self._key_frames))]
            self._key_frames[t] = Frame(t, read_frames(self._video, t), self._levels)
        return self._key_frames[t]

    def _reconcile(self, t: int, legs: dict[int, list[_Leg]]) -> tuple[np.ndarray, dict[int, float]]:
        """The labels of a frame from the one or two legs of each that pass it, and the confidence in each."""
        best, labels, confidence = np.full(self._shape, 0.5, np.float32), np.zeros(self._shape, np.uint32), {}
        for label, passing in legs.items():
            seeing = [leg for leg in passing if t in leg.detections]
            if any(t in leg.losses for leg in passing) and not seeing:
                confidence[label] = 0.0
            if not seeing and not self._stands(label, passing):
                continue
            box, chance, confidence[label] = self._agreed(t, label, passing, seeing)
            labels[box.slices][chance > best[box.slices]] = label
            np.maximum(best[box.slices], chance, out=best[box.slices])
        return labels, confidence

    def _stands(self, label: int, legs: list[_Leg]) -> Morph | None:
        """The shapes between two keys, if they mark a place that things pass through, such as a stream.

        That is so if they lie in one place, and yet from both of them something was followed away.
        """
        if len(legs) < 2 or max(leg.arrival for leg in legs) >= _ALIKE:
            return None
        if (place := (label, legs[0].key)) not in self._morphs:
            masks = [self._labels_at(leg.key) == label for leg in legs]
            self._morphs[place] = Morph(*masks) if overlap(*masks) > 2 * _ALIKE else None
        return self._morphs[place]

    def _agreed(self, t: int, label: int, legs: list[_Leg], seeing: list[_Leg]) -> tuple[Box, np.ndarray, float]:
        """A box, the label's chances in it, and the confidence in them."""
        if morph := self._stands(label, legs):
            mask = morph.at((t - legs[0].key) / (legs[1].key - legs[0].key))
            return Box(0, 0, *self._shape), np.float32(0.75) * mask, _STANDING_CONFIDENCE
        boxes = [one.window.box(self._shape) for leg in seeing for one in leg.detections[t]]
        box = reduce(Box.join, boxes)
        chances = [_chance(leg.detections[t], box) for leg in seeing]
        sure = [_confidence(leg.detections[t]) for leg in seeing]
        if len(seeing) == 1:
            return box, chances[0], sure[0] * (1 if len(legs) == 1 else 0.5 + 0.5 * seeing[0].arrival)
        # A sweep counts for more the less doubt it has gathered, and the better it arrives at the other key.
        weights = np.array(
            [(leg.arrival + 0.1) * own / (leg.doubt[t] + 0.3) for leg, own in zip(seeing, sure, strict=True)]
        )
        agreement, share = overlap(*(chance > 0.5 for chance in chances)), weights[1] / weights.sum()
        share = float(share if agreement > _ALIKE else share > 0.5)
        confidence = sure[0] + share * (sure[1] - sure[0])
        trust = max(agreement, 2 * abs(weights[1] / weights.sum() - 0.5))
        return box, chances[0] + share * (chances[1] - chances[0]), confidence * (0.5 + 0.5 * trust)


def _chance(detections: list[_Detection], box: Box) -> np.ndarray:
    return reduce(np.maximum, (one.chance(box) for one in detections), np.zeros(box.shape, np.float32))


def _confidence(detections: list[_Detection]) -> float:
    return min((one.confidence for one in detections), default=0.0)
