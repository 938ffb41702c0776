"""Following with SAM 2: it outlines every few frames, and the built-in method fills in between, from both sides."""

from collections.abc import Callable
from functools import reduce

import numpy as np
from scipy.special import expit, logit

from napari_spacetime.annotation.following.footage import Frame, Moment
from napari_spacetime.annotation.following.sightings import ALIKE, Detection, Sighting
from napari_spacetime.annotation.following.sweeps import Follower, Route
from napari_spacetime.annotation.following.track import Track
from napari_spacetime.annotation.sam.crops import Sam, crop_around, on_pixels, picture_of
from napari_spacetime.annotation.sam.network import Memory
from napari_spacetime.annotation.shapes import bounds, overlap
from napari_spacetime.core.box import Box
from napari_spacetime.core.lazy import Volume

_STRIDES = ((0.9, 5), (0.8, 4), (0.0, 3))
"""On a processor: from this IoU between the two methods, SAM 2 next looks after this many frames."""
_OWN_WEIGHT, _OWN_LIMIT = 0.3, 0.01
"""What the built-in method's log odds count beside SAM 2's, and how near to 0 or 1 its chances are believed."""
_SHRINKING, _WIDENING = 0.9, 1.3
"""A crop shrinks no faster than this from look to look, and grows by this with each look that finds nothing."""
_UNSEEN = 0.5
"""The factor on the confidence in a mask where SAM 2 sees nothing."""


class _Watch:
    """SAM 2's memory of one label, and where to look for it."""

    def __init__(self, sam: Sam, frame: Frame, mask: np.ndarray, labels: int) -> None:
        self._box = bounds(mask)
        self._extent = np.array(self._box.shape, float)
        crop = crop_around(self._box, self._extent, frame.shape)
        self._memory = Memory(sam.network(crop, labels), picture_of(frame.pixels, crop), mask[crop.slices])

    def look(self, frame: Frame, own: Sighting) -> tuple[Box, np.ndarray, float] | None:
        """A box, the label's chances in it by both methods, and the IoU of the two. None if SAM 2 sees nothing."""
        guess = own.chance(Box(0, 0, *frame.shape))
        if (guess > 0.5).any():
            self._box = bounds(guess > 0.5)
        self._extent = np.maximum(_SHRINKING * self._extent, self._box.shape)
        crop = crop_around(self._box, self._extent, frame.shape)
        odds, guess = on_pixels(self._memory.find(picture_of(frame.pixels, crop)), crop), guess[crop.slices]
        if (agreement := overlap(odds > 0, guess > 0.5)) > ALIKE:
            odds += _OWN_WEIGHT * logit(guess.clip(_OWN_LIMIT, 1 - _OWN_LIMIT))
        if not (odds > 0).any():
            self._extent = np.minimum(self._extent * _WIDENING / _SHRINKING, frame.shape)
            return None
        rows, columns = np.nonzero(odds > 0)
        self._box = Box.around(rows + crop.top, columns + crop.left)
        box = self._box.grown(2, frame.shape).meet(crop)
        return box, expit(odds[box.within(crop)]), agreement


class GuidedFollower(Follower):
    """A `Follower` whose masks `sam` puts right every few frames, or with a GPU in every frame."""

    def __init__(
        self, video: Volume, labels_at: Callable[[int], np.ndarray], routes: dict[int, Route], sam: Sam
    ) -> None:
        super().__init__(video, labels_at, routes)
        self._sam, self._stride = sam, 1 if sam.has_gpu else _STRIDES[-1][1]
        self._watches: dict[int, _Watch] = {}
        self._passed: list[tuple[Moment, np.ndarray, dict[int, Sighting]]] = []
        """The frames since SAM 2 last looked, each with its labels and sightings."""

    def _start(self, frame: Frame, labels: np.ndarray, label: int, end: int) -> list[Track]:
        self._watches[label] = _Watch(self._sam, frame, labels == label, len(self._routes))
        return super()._start(frame, labels, label, end)

    def _step(
        self, moment: Moment, labels: np.ndarray, active: dict[int, list[Track]], report: Callable[[], None]
    ) -> dict[int, Sighting]:
        sightings, t = super()._step(moment, labels, active, report), moment.frame.t
        self._watches = {label: self._watches[label] for label in active}
        if not active:
            self._passed.clear()
            return sightings
        # At the end of a leg there is no later look to wait for.
        if len(self._passed) + 1 < self._stride and any(self._leg(label).end != t for label in active):
            self._passed.append((moment, labels, sightings))
            return sightings
        found, agreements = self._look(moment.frame, labels, sightings, report)
        for label in agreements:
            active[label] = self._tracks(moment.frame, found, label)
        if self._passed:
            self._go_back({label: self._tracks(moment.frame, found, label) for label in agreements}, agreements, report)
        if not self._sam.has_gpu:
            usual = np.mean([*agreements.values()] or 0)
            self._stride = next(stride for least, stride in _STRIDES if usual >= least)
        return sightings

    def _look(
        self, frame: Frame, labels: np.ndarray, sightings: dict[int, Sighting], report: Callable[[], None]
    ) -> tuple[np.ndarray, dict[int, float]]:
        """Put `sightings` right. Returns the frame's labels, and the methods' IoU on each label that SAM 2 has set."""
        found = labels * np.isin(labels, self._fixed(frame.t, labels))
        best, agreements = np.where(found > 0, np.inf, 0.5), {}
        for label, sighting in sightings.items():
            report()
            if (seen := self._watches[label].look(frame, sighting)) is None:
                sighting.detections = [one._replace(confidence=_UNSEEN * one.confidence) for one in sighting.detections]
                continue
            box, chance, agreements[label] = seen
            sighting.detections = [Detection.on_pixels(box, chance, _confidence(agreements[label]))]
            found[box.slices][chance > best[box.slices]] = label
            np.maximum(best[box.slices], chance, out=best[box.slices])
        present = set(np.unique(found).tolist())
        return found, {label: agreement for label, agreement in agreements.items() if label in present}

    def _go_back(
        self, tracks: dict[int, list[Track]], agreements: dict[int, float], report: Callable[[], None]
    ) -> None:
        """Follow back to SAM 2's last look, and blend with what was seen on the way here."""
        steps = len(self._passed) + 1
        while self._passed:
            share, (moment, labels, ahead) = len(self._passed) / steps, self._passed.pop()
            tracks = {label: own for label, own in tracks.items() if label in ahead}
            for label, behind in super()._step(moment.turned(), labels, tracks, report).items():
                ahead[label].detections = _blended(ahead[label], behind, share, agreements[label], self._shape)
            self._revised.append((moment.frame.t, ahead))


def _confidence(agreement: float) -> float:
    """The IoU with the truth to expect. Some of the methods' difference is only the built-in one's fault."""
    return 0.25 + 0.75 * agreement


def _blended(
    ahead: Sighting, behind: Sighting, share: float, agreement: float, shape: tuple[int, ...]
) -> list[Detection]:
    """A label between two looks, with this `share` for the later. `agreement` is the methods' IoU at that one."""
    if not (ahead.detections and behind.detections):
        return ahead.detections or behind.detections
    box = reduce(Box.join, (one.window.box(shape) for one in (*ahead.detections, *behind.detections)))
    first, second = ahead.chance(box), behind.chance(box)
    alike = overlap(first > 0.5, second > 0.5)
    share = share if alike > ALIKE else share >= 0.5
    return [Detection.on_pixels(box, first + share * (second - first), _confidence(min(alike, agreement)))]
