"""The small model that explains every frame (section 3): backgrounds, objects, their stays and their order in depth."""

from bisect import bisect_right
from dataclasses import dataclass, field
from functools import cached_property, reduce
from itertools import groupby

import numpy as np

from napari_spacetime.core.box import Box
from napari_spacetime.discovery.background.restless import Restless
from napari_spacetime.discovery.images.drawn import DrawnVolume
from napari_spacetime.discovery.images.masks import BoxIndex, reframe
from napari_spacetime.discovery.images.planes import Photometry, running_median
from napari_spacetime.discovery.shots.light import Light
from napari_spacetime.discovery.shots.steadier import Registration

ARRIVAL, DEPARTURE = range(2)
FRAME, EARLIEST, LATEST = range(3)
SHAKE_SAMPLES = 5
"""A median over so many samples takes the shake out of the camera's path."""
_LEAST_DRIFT = 1.5
"""Pixels of drift from which masks follow it."""


@dataclass(frozen=True, eq=False)
class SceneObject:
    """An object. Its crops cover `box`."""

    box: Box
    mask: np.ndarray
    appearance: np.ndarray
    depth: np.ndarray
    """Of the objects present at a pixel, the one with the greatest value is in front."""
    stays: np.ndarray
    """(stays, 2, 3): for each arrival and departure, its frame, and the earliest and latest that it can have been."""
    wobbles: bool = False
    """Whether its outline moves a little while it is at rest."""
    other_appearances: dict[int, np.ndarray] = field(default_factory=dict)
    """If it was carried across a cut, its appearance in each other shot, by that shot's first frame."""


@dataclass(frozen=True, eq=False)
class ShotModel:
    """A shot's background, and how the camera and the light stood in each of its samples."""

    start: int
    stop: int
    first_sample: int
    background: np.ndarray
    motions: np.ndarray
    gains: np.ndarray
    offsets: np.ndarray
    shadow: np.ndarray
    """The gain in each plane under a cast shadow; ones if the shot shows none."""
    restless: Restless | None

    @cached_property
    def drift(self) -> np.ndarray:
        """(samples, 2): whole pixels by which the scene's centre has moved, shake aside."""
        centre = (self.background.shape[1] / 2, self.background.shape[2] / 2, 1)
        path = running_median(self.motions @ centre, SHAKE_SAMPLES)
        return np.where(np.abs(path).max(1, keepdims=True) > _LEAST_DRIFT, np.rint(path), 0).astype(int)


@dataclass(frozen=True, eq=False)
class Model:
    """Everything but the frames."""

    shape: tuple[int, int, int]
    dtype: np.dtype
    step: int
    photometry: Photometry
    shots: tuple[ShotModel, ...]
    objects: tuple[SceneObject, ...]

    @property
    def frame(self) -> Box:
        """The whole frame."""
        return Box(0, 0, *self.shape[1:])

    @property
    def frame_shape(self) -> tuple[int, ...]:
        """The shape of one of the clip's frames, with its colours."""
        return self.shape[1:] if len(self.shots[0].background) == 1 else (*self.shape[1:], 3)

    @property
    def longest_shot(self) -> ShotModel:
        """The longest shot."""
        return max(self.shots, key=lambda shot: shot.stop - shot.start)

    @cached_property
    def box_index(self) -> BoxIndex[SceneObject]:
        """The objects by their place."""
        return BoxIndex((item, item.box) for item in self.objects)

    @cached_property
    def _stays(self) -> np.ndarray:
        """(3, stays): the object, start and stop of each."""
        rows = [(i, *span) for i, item in enumerate(self.objects) for span in item.stays[..., FRAME]]
        return np.array(rows, int).reshape(-1, 3).T

    def shot_at(self, t: int) -> ShotModel:
        """The shot of a frame, or the nearest."""
        if len(self.shots) == 1:
            return self.shots[0]
        return min(self.shots, key=lambda shot: max(shot.start - t, t + 1 - shot.stop))

    def registration(self, t: int) -> Registration:
        """The camera and the light in the sample nearest to a frame."""
        shot, k = self.nearest_sample(t)
        return Registration(shot.motions[k], Light(shot.gains[k], float(shot.offsets[k])))

    def crop(self, frame: np.ndarray, t: int, box: Box) -> np.ndarray:
        """A box of the scene as `frame`, which is frame `t`, shows it: steadied and unsmoothed."""
        return self.registration(t).crop(frame, box, self.photometry)

    def nearest_sample(self, t: int) -> tuple[ShotModel, int]:
        """A frame's shot, and the index of the nearest of its samples."""
        shot = self.shot_at(t)
        return shot, min(max(round(t / self.step) - shot.first_sample, 0), len(shot.motions) - 1)

    def present(self, t: int) -> tuple[int, ...]:
        """The indices of the objects in a frame."""
        index, start, stop = self._stays
        return tuple(index[(start <= t) & (t < stop)].tolist())

    def next_event(self, t: int) -> int:
        """The first frame after `t` in which other objects are present, or the number of frames."""
        return self._event_frames[bisect_right(self._event_frames, t)]

    @cached_property
    def _event_frames(self) -> list[int]:
        return sorted({*self._stays[1:].ravel().tolist(), self.shape[0]})

    def front(self, present: tuple[int, ...], box: Box) -> np.ndarray:
        """Within a box of the scene, the label of the front one of these objects; 0 where there is none."""
        labels, nearest = np.zeros(box.shape, np.uint16), np.zeros(box.shape, np.uint16)
        for i in present:
            item = self.objects[i]
            if item.box.touches(box):
                both = item.box.meet(box)
                own, there = both.within(item.box), both.within(box)
                wins = item.mask[own] & (item.depth[own] >= nearest[there])
                np.copyto(labels[there], i + 1, where=wins, casting="unsafe")
                np.copyto(nearest[there], item.depth[own], where=wins)
        return labels

    def paint(self, shot: ShotModel, present: tuple[int, ...], box: Box) -> np.ndarray:
        """A box of the scene with these objects in it, as planes."""
        planes, labels = shot.background[:, *box.slices].copy(), self.front(present, box)
        for i in present:
            item = self.objects[i]
            if item.box.touches(box):
                both = item.box.meet(box)
                own, there = both.within(item.box), both.within(box)
                appearance = item.other_appearances.get(shot.start, item.appearance)
                np.copyto(planes[:, *there], appearance[:, *own], where=labels[there] == i + 1)
        return planes

    def shown(self, t: int) -> Box:
        """The box of the scene that a frame shows."""
        shot, k = self.nearest_sample(t)
        down, right = shot.drift[k].tolist()
        return Box(-down, -right, self.shape[1] - down, self.shape[2] - right)

    @property
    def visible(self) -> DrawnVolume:
        """(t, y, x), lazy: the label of the front object, or 0."""
        return DrawnVolume(self._draw_visible, self.shape, np.uint16)

    def _draw_visible(self, start: int, out: np.ndarray) -> None:
        t, stop = start, start + len(out)
        while t < stop:
            end = min(self.next_event(t), stop)
            if present := self.present(t):
                for shown, frames in groupby(range(t, end), self.shown):
                    first, *others = frames
                    out[first - start : first - start + 1 + len(others)] = self.front(present, shown)
            t = end

    def reconstruct(self, start: int, stop: int) -> np.ndarray:
        """A run of frames as the model explains them, each in its own light."""
        frames = []
        for t in range(start, stop):
            planes = self.registration(t).light.apply(self.paint(self.shot_at(t), self.present(t), self.frame))
            if (shown := self.shown(t)) != self.frame:
                planes = reframe(planes, self.frame, shown)
            frames.append(self.photometry.frame(planes, self.dtype))
        return np.stack(frames)


def united(objects: list[SceneObject]) -> SceneObject:
    """One object from several: the first gives the appearance where they overlap, and stays that meet become one."""
    box = reduce(Box.join, (item.box for item in objects))
    mask, depth = np.zeros(box.shape, bool), np.zeros(box.shape, np.uint16)
    appearance = reframe(objects[0].appearance, objects[0].box, box)
    for item in objects:
        added = reframe(item.mask, item.box, box) & ~mask
        np.copyto(appearance, reframe(item.appearance, item.box, box), where=added)
        np.copyto(depth, reframe(item.depth, item.box, box), where=added)
        mask |= added
    others: dict[int, np.ndarray] = {}
    for item in reversed(objects):
        own = reframe(item.mask, item.box, box)
        for start, crop in item.other_appearances.items():
            others[start] = np.where(own, reframe(crop, item.box, box), others.get(start, appearance))
    stays = joined_stays(np.concatenate([item.stays for item in objects]))
    return SceneObject(box, mask, appearance, depth, stays, any(item.wobbles for item in objects), others)


def presence(stays: np.ndarray, frames: int) -> np.ndarray:
    """Whether each of so many frames lies in one of the `stays`."""
    present = np.zeros(frames, bool)
    for start, stop in stays[..., FRAME]:
        present[start:stop] = True
    return present


def joined_stays(stays: np.ndarray) -> np.ndarray:
    """Stays in order, with those that meet as one."""
    kept: list[np.ndarray] = []
    for stay in stays[np.argsort(stays[:, ARRIVAL, FRAME], kind="stable")]:
        if not kept or stay[ARRIVAL, FRAME] > kept[-1][DEPARTURE, FRAME]:
            kept.append(stay)
        elif stay[DEPARTURE, FRAME] > kept[-1][DEPARTURE, FRAME]:
            kept[-1][DEPARTURE] = stay[DEPARTURE]
    return np.array(kept)
