"""Which masks are things. One frame says little, so each track is judged by the network's odds in all of its frames."""

from typing import NamedTuple

import numpy as np

from napari_spacetime.grouping.plan import GroupingPlan
from napari_spacetime.tracking.linking import Linked
from napari_spacetime.tracking.masks import Masks, offsets, ranges

_LIKELY, _LIKELY_IN_FIELD = 0.78, 0.83
"""The mean chance that a lasting track needs: where its place would else be dead, and where it would be a field."""
_BRIEF_DOUBT = 0.16
"""What a track of one frame needs above that. It is divided by the frames of a longer one."""
_BRIEF_IN_FIELD, _WIDEST_IN_FIELD = 8, 42.0
"""A part of a field is no thing if it lasts fewer frames than this, or has a greater radius than the working scale
leaves to things."""
_JITTER, _JITTER_SHARE = 0.6, 0.05
"""A thing stays in place if its centre's standard deviation is under so many pixels plus this share of its width."""


class Odds(NamedTuple):
    """What the network says of some masks, or tracks, on average over their pixels."""

    thing: np.ndarray
    """The chance of being one."""
    field: np.ndarray
    """The chance of being a field, if not."""
    flash: np.ndarray
    """The log odds of only flashing."""
    radius: np.ndarray


def travels(plan: GroupingPlan, linked: Linked) -> np.ndarray:
    """Which tracks do not stay in place."""
    track, frame, area = (linked.rows[name].to_numpy() for name in ("label", "frame", "area"))
    places, lives = linked.rows[["y", "x"]].to_numpy() - plan.steadying.shifts[frame], np.bincount(track - 1)

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(track - 1, values) / lives

    spread = np.sqrt(sum(mean(np.square(along - mean(along)[track - 1])) for along in places.T))
    return spread > _JITTER + _JITTER_SHARE * np.sqrt(mean(area))


def judge(plan: GroupingPlan, linked: Linked, odds: Odds) -> tuple[np.ndarray, np.ndarray]:
    """Which masks are things, and which are fields, from their `odds` and their tracks. The others are ground."""
    seen = linked.pieces.spot >= 0
    track, mask, area = linked.pieces.track[seen] - 1, linked.pieces.spot[seen], linked.pieces.measures[seen, 0]
    mean = Odds(*(np.bincount(track, area * values[mask]) / np.bincount(track, area) for values in odds))
    frames, in_field = np.bincount(np.unique(np.c_[track, linked.pieces.frame[seen]], axis=0)[:, 0]), mean.field > 0.5
    thing = mean.thing > np.where(in_field, _LIKELY_IN_FIELD, _LIKELY + _BRIEF_DOUBT / frames)
    thing &= ~in_field | ((frames >= min(_BRIEF_IN_FIELD, plan.shape[0] * 0.7)) & (mean.radius < _WIDEST_IN_FIELD))
    things, fields = (np.bincount(mask, flag[track], len(odds.thing)) > 0 for flag in (thing, in_field))
    return things, fields & ~things


def supplies(frames: np.ndarray, length: int, count: int) -> bool:
    """Whether masks in these `frames` make up a known `count` in most of a clip. If not, doubtful ones are needed."""
    return bool(np.median(np.bincount(frames, minlength=length)) >= count)


def among(masks: Masks, kept: np.ndarray) -> Masks:
    """Only the `masks` that are `kept`."""
    runs = masks.runs[ranges(offsets(masks.run_counts)[:-1][kept], masks.run_counts[kept])]
    counts = np.bincount(masks.frames[kept], minlength=len(masks.counts))
    return Masks(masks.shape, runs, masks.run_counts[kept], masks.numbers[kept], masks.measures[kept], counts)


def pixels(masks: Masks) -> np.ndarray:
    """The flat places of all pixels of the `masks` of one frame."""
    return ranges(*masks.runs.T.astype(np.int64))
