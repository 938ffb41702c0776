"""Masks that come with numbers: whether those are tracks already and, if so, how far each link can be trusted."""

import numpy as np

from napari_spacetime.tracking.events import DIVIDES, Events
from napari_spacetime.tracking.linking import previous_rows
from napari_spacetime.tracking.masks import Masks, X, Y, offsets
from napari_spacetime.tracking.spots import Spots

_CONFIDENT = 0.9
"""Only a link that is this likely speaks against the given numbers."""
_JUMPS, _JUMPS_IF_COUNTED = 0.1, 0.005
"""Tracks have a smaller share of jumps than this. Numbers that always run from 1 to the count get less credit."""


def are_tracks(masks: Masks, spots: Spots, events: Events) -> bool:
    """Whether the masks' numbers follow the things, and were not drawn anew in each frame."""
    given, found = previous_rows(masks.numbers, {}), _origins(events)
    if np.count_nonzero(given >= 0) < np.count_nonzero(found >= 0) / 2:
        return False
    disputed = (given != found) & (found >= 0)
    counted = bool((masks.numbers <= masks.counts[spots.frame]).all())
    if counted and _in_order_of_place(masks):  # such numbers say nothing, unless by luck they are right
        return not disputed.any()
    jumps = np.count_nonzero(disputed & (events.confidence > _CONFIDENT) & _jumps(spots, given, found))
    share = _JUMPS_IF_COUNTED if counted and np.ptp(masks.counts[masks.counts > 0]) else _JUMPS
    return bool(jumps <= share * np.count_nonzero(given >= 0))


def divisions_between(masks: Masks, events: Events) -> dict[int, int]:
    """The mother of each given track that starts with a sister where another ends."""
    previous, forks = previous_rows(masks.numbers, {}), events.forks[:, events.fork_reasons[DIVIDES] > 0.5]
    mothers, *daughters = masks.numbers[forks[:, ~np.isin(forks[0], previous) & (previous[forks[1:]] < 0).all(axis=0)]]
    return {int(daughter): int(mother) for side in daughters for daughter, mother in zip(side, mothers, strict=True)}


def trust(masks: Masks, events: Events, parents: dict[int, int]) -> np.ndarray:
    """The confidence of each given link: the linker's where it agrees, and otherwise what it leaves over."""
    given = previous_rows(masks.numbers, parents)
    agreed = given == _origins(events)
    agreed[events.joins[0]] |= given[events.joins[0]] == events.joins[2]
    return np.where(agreed, events.confidence, np.minimum(1 - events.confidence, 0.5))


def _origins(events: Events) -> np.ndarray:
    origins = events.behind.copy()
    origins[events.forks[1:]], origins[events.joins[0]] = events.forks[0], events.joins[1]
    return origins


def _jumps(spots: Spots, given: np.ndarray, found: np.ndarray) -> np.ndarray:
    """Whether each given link is longer than the one found, and unlike its track's steps before and after it."""
    places, linked = spots.y + 1j * spots.x, given >= 0
    steps = np.where(linked, places - places[given], np.nan)
    turns = np.where(linked, np.abs(steps - steps[given]), np.nan)
    later_turns = np.full(len(given), np.nan)
    later_turns[given[linked]] = turns[linked]
    return (np.abs(steps) > np.abs(places - places[found]) + spots.width) & ~(np.fmin(turns, later_turns) < spots.width)


def _in_order_of_place(masks: Masks) -> bool:
    """Whether every frame is numbered from the top or from the left, as segmenters do it."""
    firsts, frames = offsets(masks.run_counts)[:-1], masks.frames
    order = np.argsort(offsets(masks.counts)[frames] + masks.numbers)
    left = np.minimum.reduceat(masks.runs[:, 0] % masks.shape[1], firsts)
    places = masks.runs[firsts, 0], left, masks.measures[:, Y], masks.measures[:, X]
    return any(((place[order][1:] >= place[order][:-1]) | (np.diff(frames) > 0)).all() for place in places)
