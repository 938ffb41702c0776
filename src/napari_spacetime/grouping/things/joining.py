"""Which tracklets are one thing, once all of the clip has been seen."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from napari_spacetime.grouping.fitted import CONSTANTS
from napari_spacetime.grouping.merging.tree import Tree
from napari_spacetime.grouping.things.tracking import Tracks

_PARTS, _DAUGHTERS, _NEIGHBOURS = 0.3, 1.5, 3.0
"""The levels in the merge tree at which the parts of a thing join, a cell and its daughters, and things that touch."""
_SPECK_FRAMES = 10
_AMPLE, _LEAST_NEEDED = 20_000, 0.4
"""From so many voxels a thing needs less certainty, down to this share: noise makes no large and lasting thing."""


class Joining(NamedTuple):
    """The fitted constants of joining tracks."""

    together: float
    """Two tracks are one thing if they were apart for fewer frames than this many times those spent as one..."""
    brief: float
    """...plus this many frames."""
    fragment: float
    """A track this much smaller than one that it left or joined is a part of it."""
    daughter: float
    """If what splits off is this large beside what remains, a cell divided, and both get new labels."""
    shortest: float
    """The frames for which a thing has to be seen."""
    certain: float
    """The least mean `Detections.certainty` of a thing."""


class _Things:
    """Sets of tracklets that grow by joining, with the frames of each as the bits of a number."""

    def __init__(self, rows: np.ndarray, count: int) -> None:
        tracklets = rows[:, 0].astype(int)
        self.roots, self.frames = list(range(count)), [0] * count
        for tracklet, frame in zip(tracklets.tolist(), rows[:, 1].astype(int).tolist(), strict=True):
            self.frames[tracklet] |= 1 << frame
        self.voxels = np.bincount(tracklets, rows[:, 2], count)
        self.links: list[tuple[int, int]] = []
        self.levels: list[float] = []

    def root(self, tracklet: int) -> int:
        while self.roots[tracklet] != tracklet:
            self.roots[tracklet] = self.roots[self.roots[tracklet]]
            tracklet = self.roots[tracklet]
        return tracklet

    def life(self, tracklet: int) -> int:
        return self.frames[self.root(tracklet)].bit_count()

    def area(self, tracklet: int) -> float:
        return self.voxels[self.root(tracklet)] / max(self.life(tracklet), 1)

    def join(self, first: int, second: int, level: float) -> None:
        a, b = self.root(first), self.root(second)
        if a != b:
            self.roots[b], self.frames[a] = a, self.frames[a] | self.frames[b]
            self.voxels[a] += self.voxels[b]
            self.links.append((first, second))
            self.levels.append(level)


def _parts(found: Tracks, rows: np.ndarray, fitted: Joining) -> tuple[_Things, list[tuple[int, int]]]:
    """Whole tracks, joined where they are parts of one thing; and the pairs of tracklets that did it."""
    things = _Things(rows, len(found.tracks))
    for before, after, _ in found.splits:
        things.join(before, after, 0)
    evidence = found.shared + Counter((after, child) for _, after, child in found.splits)
    joined: list[tuple[int, int]] = []
    while True:
        together: Counter[tuple[int, int]] = Counter()
        witnesses, known = {}, len(joined)
        for pair, frames in evidence.items():
            a, b = sorted(map(things.root, pair))
            if a != b:
                together[a, b] += frames
                witnesses[a, b] = pair
        for (a, b), frames in together.most_common():
            if things.root(a) == things.root(b):
                continue
            apart = (things.frames[things.root(a)] & things.frames[things.root(b)]).bit_count() - frames
            small, large = sorted([things.area(a), things.area(b)])
            if apart < fitted.together * frames + fitted.brief or small < fitted.fragment * large:
                things.join(a, b, _PARTS)
                joined.append(witnesses[a, b])
        if len(joined) == known:
            return things, joined


def join_tracklets(found: Tracks, least_area: float) -> tuple[Tree, np.ndarray]:
    """The merge tree of the tracklets, and which of them belong to a thing that is large and lasting enough."""
    fitted, count, rows = Joining(**CONSTANTS["joining"]), len(found.tracks), found.table()
    whole, parts = _parts(found, rows, fitted)
    shortest = min(fitted.shortest, len(found.rows) / 2)
    kept = np.array([whole.life(n) >= shortest and whole.area(n) >= least_area for n in range(count)], bool)
    roots = np.array([whole.root(n) for n in range(count)], int)
    certainty = np.bincount(roots[rows[:, 0].astype(int)], rows[:, 2] * rows[:, 5], count)
    voxels = whole.voxels[roots]
    kept &= certainty[roots] > fitted.certain * voxels * ((_AMPLE / voxels.clip(_AMPLE)) ** 0.25).clip(_LEAST_NEEDED)
    things, children = _Things(rows, count), defaultdict(list)
    for before, after, child in found.splits:
        children[before, after].append(child)

    def divides(before: int, after: int, child: int) -> bool:
        small, large = sorted([things.area(after), things.area(child)])
        separate = kept[child] and whole.root(child) != whole.root(after)
        return separate and small > fitted.daughter * large and things.life(before) >= shortest

    for (before, after), left in children.items():
        if not any(divides(before, after, child) for child in left):
            things.join(before, after, 0)
    for first, second in parts:  # a speck is no region at any granularity
        if min(things.voxels[things.root(first)], things.voxels[things.root(second)]) < _SPECK_FRAMES * least_area:
            things.join(first, second, 0)
    families = [(before, other) for before, *others in found.splits for other in others]
    for pairs, level in ((parts, _PARTS), (families, _DAUGHTERS)):
        for first, second in pairs:
            if kept[first] and kept[second]:
                things.join(first, second, level)
    for (first, second), frames in found.touching.most_common():
        if kept[first] and kept[second]:
            share = min(frames / max(min(things.life(first), things.life(second)), 1), 1)
            things.join(first, second, max(_NEIGHBOURS / share**0.5, things.levels[-1] if things.levels else 0))
    return Tree(np.array(things.links, np.int32).reshape(-1, 2), np.array(things.levels, np.float32)), kept
