"""Whether a clip is a long recording of a few animals in a still arena, and what they look like there.

The network sees a few frames. If one threshold on the difference from the empty arena finds the same things in them,
that threshold outlines them in all frames, in a small part of the network's time.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from napari_spacetime.core.blocks import map_blocks
from napari_spacetime.core.lazy import fetch
from napari_spacetime.core.planes import dilate, quantile
from napari_spacetime.core.progress import Progress
from napari_spacetime.grouping.pixels.answers import Answers
from napari_spacetime.grouping.pixels.footage import Footage
from napari_spacetime.grouping.pixels.network import AREA
from napari_spacetime.grouping.pixels.silhouettes import SMALLEST_FRAME, Silhouettes, difference, joined
from napari_spacetime.grouping.pixels.views import Viewer
from napari_spacetime.grouping.things.detection import detect

SPARSE = 0.01
"""Things that cover under this share of the frame seldom touch."""
_LEAST_FRAMES, _LEAST_VOXELS = 200, 20_000_000
"""In a shorter clip animals may never leave their places, and for a smaller one the network is quick enough."""
_SAMPLES, _EMPTY_SAMPLES = 6, 32
"""The frames that the network sees, and those from which the empty arena is pieced together."""
_LEVELS = (0.2, 0.3, 0.4, 0.5)
"""The thresholds that are tried, as shares of the contrast of the things."""
_CLEAR, _CHANGING = 8, 4
"""Times the noise that a threshold has to be, and by which a place has to differ from a nearby frame to be changing."""
_FOUND, _BELIEVED = (0.9, 0.8, 0.95), 0.5
"""In most frames the network's things must have these `_shares_met` with the silhouettes. Those need only this share
with the network's, since it misses many that are tiny."""
_PAIR = 1.5
"""A silhouette of so many times the usual area may be two things."""

_Things = tuple[np.ndarray, np.ndarray]
"""Flat pixels, and the thing of each."""


class _Sample(NamedTuple):
    """What the network finds in one frame."""

    t: int
    pixels: np.ndarray
    """The flat places of the things that move."""
    numbers: np.ndarray
    others: int
    """How many pixels live in another way, and are changing: they flow, beat or flash."""


def _sample(footage: Footage, t: int) -> _Sample:
    answers, shape = Answers(footage), footage.plan.shape[1:]
    answers.move_to(t)
    things = detect(answers.outputs, shape, footage.plan.settings.min_size or 0)
    moving = things.among(things.odds.flash < 0)
    others = answers.outputs[AREA.start] > 0
    others[things.rows // 2, things.columns // 2] = True
    others[moving.rows // 2, moving.columns // 2] = False
    view = answers.viewer.view(t)
    change = np.fmax.reduce(np.abs(np.array(view.others) - view.half)) / footage.noise(view.half)
    changing = 4 * int(np.sum(others & (change > _CHANGING)))  # those planes are at half size
    return _Sample(t, moving.rows * shape[1] + moving.columns, moving.numbers, changing)


def _empty_arenas(footage: Footage, median: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """The sign of the things, and the picture without them: the `median`, or for things that rest nearly an extreme."""
    plan = footage.plan
    first, second = np.full((2, 2, *plan.frame), -np.inf, np.float32)
    for t in np.linspace(0, plan.shape[0] - 1, _EMPTY_SAMPLES).astype(int).tolist():
        grey = plan.steadying.align(plan.grey(fetch(footage.frames, t)[None], t), t)[0]
        both = np.array([-grey, grey])
        first, second = np.maximum(first, both), np.maximum(second, np.minimum(first, both))
    return [(1, median), (-1, median), (1, -second[0]), (-1, second[1])]


def _best_threshold(viewer: Viewer, median: np.ndarray, samples: list[_Sample]) -> Silhouettes:
    """The one whose pixels have the highest Dice coefficient with the network's."""
    tried = []
    for sign, empty in _empty_arenas(viewer.footage, median):
        changes = [sign * difference(viewer, empty, sample.t) for sample in samples]
        on_things = np.concatenate([change.take(one.pixels) for change, one in zip(changes, samples, strict=True)])
        for level in np.multiply(_LEVELS, np.abs(np.quantile(on_things, 0.9))).tolist():
            area = sum(np.count_nonzero(change > level) for change in changes)
            dice = 2 * np.count_nonzero(on_things > level) / (area + len(on_things))
            tried.append((dice, Silhouettes(empty, sign * level)))
    return max(tried, key=lambda trial: trial[0])[1]


def _shares_met(things: _Things, others: _Things, shape: tuple[int, ...]) -> np.ndarray:
    """Three shares: of the `things` that touch any of the `others`, by their outlines' length; of their pixels that do;
    and of those pixels that touch the thing's main one, which is low if it is in pieces there."""
    (pixels, numbers), picture = things, np.zeros(shape, np.int32)
    if not len(pixels):
        return np.ones(3)
    picture.put(others[0], others[1] + 1)
    shared = np.zeros((numbers.max() + 1, picture.max() + 1))
    np.add.at(shared, (numbers, dilate(picture).take(pixels)), 1)
    main, near, areas = shared[:, 1:].max(1, initial=0), shared[:, 1:].sum(), shared.sum(1)
    return np.array([np.average(main > 0, weights=np.sqrt(areas)), near / areas.sum(), main.sum() / max(near, 1)])


def find_arena(footage: Footage, progress: Progress) -> Silhouettes | None:
    """None unless the clip is such a recording, and its silhouettes agree with the network."""
    plan, frames, shape = footage.plan, footage.plan.shape[0], footage.plan.shape[1:]
    long = frames >= _LEAST_FRAMES and plan.clock[-1] * math.prod(shape) >= _LEAST_VOXELS
    if footage.background is None or not long or min(shape) < SMALLEST_FRAME:
        return None
    times = np.linspace(0, frames - 1, 2 * _SAMPLES + 1)[1::2].astype(int).tolist()
    blocks, memory = [(footage, t) for t in times], 400 * math.prod(shape)
    samples = list(map_blocks(_sample, blocks, progress, "Finding what is alive", memory))
    cover = np.mean([len(sample.pixels) for sample in samples])
    if not 0 < cover < SPARSE * math.prod(shape) or sum(sample.others < cover / 2 for sample in samples) < 2:
        return None
    viewer = Viewer(footage)
    look = _best_threshold(viewer, footage.background, samples)
    if abs(look.threshold) <= _CLEAR * plan.levels.noise / plan.levels.contrast:
        return None
    found, believed, areas = [], [], []
    for t, pixels, numbers, _ in samples:
        own = look.find(difference(viewer, look.empty, t))[0]
        parts = joined(own, shape)
        found.append(_shares_met((pixels, numbers), (own, parts), shape))
        believed.append(_shares_met((own, parts), (pixels, numbers), shape))
        areas.append(np.bincount(parts)[parts])  # one for each pixel, so that specks hardly count
    if (np.median(found, 0) < _FOUND).any() or (np.median(believed, 0) < _BELIEVED).any():
        return None
    return replace(look, widest=_PAIR * quantile(np.concatenate(areas), 0.5))
