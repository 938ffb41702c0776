"""The small model that explains every frame (section 3): backgrounds, objects, their stays and their order in depth."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from napari_spacetime.core.box import Box
from napari_spacetime.discovery.light import Light
from napari_spacetime.discovery.pictures import Scale
from napari_spacetime.discovery.raster import Shelf, reframe
from napari_spacetime.discovery.steady import View

ARRIVAL, DEPARTURE = range(2)
FRAME, EARLIEST, LATEST = range(3)


@dataclass(frozen=True, eq=False)
class Thing:
    """An object. Its crops cover `box`."""

    box: Box
    mask: np.ndarray
    look: np.ndarray
    depth: np.ndarray
    """Of the objects present at a pixel, the one with the greatest value is in front."""
    stays: np.ndarray
    """(stays, 2, 3): for each arrival and departure, its frame, and the earliest and latest that it can have been."""


@dataclass(frozen=True, eq=False)
class Stage:
    """A shot's background, and how the camera and the light stood in each of its samples."""

    start: int
    stop: int
    first_sample: int
    background: np.ndarray
    motions: np.ndarray
    gains: np.ndarray
    offsets: np.ndarray

    @cached_property
    def drift(self) -> np.ndarray:
        """(samples, 2): whole pixels by which the scene's centre has moved, shake aside."""
        centre = (self.background.shape[1] / 2, self.background.shape[2] / 2, 1)
        path = ndimage.median_filter(self.motions @ centre, (5, 1), mode="nearest")
        return np.where(np.abs(path).max(1, keepdims=True) > 1.5, np.rint(path), 0).astype(int)


@dataclass(frozen=True, eq=False)
class Model:
    """Everything but the frames."""

    shape: tuple[int, int, int]
    dtype: np.dtype
    step: int
    scale: Scale
    stages: tuple[Stage, ...]
    things: tuple[Thing, ...]

    @property
    def frame(self) -> Box:
        """The whole frame."""
        return Box(0, 0, *self.shape[1:])

    @property
    def main_stage(self) -> Stage:
        """The longest shot."""
        return max(self.stages, key=lambda stage: stage.stop - stage.start)

    @cached_property
    def shelf(self) -> Shelf[Thing]:
        """The objects by their place."""
        return Shelf((thing, thing.box) for thing in self.things)

    @cached_property
    def _stays(self) -> np.ndarray:
        """(3, stays): the object, start and stop of each."""
        rows = [(i, *span) for i, thing in enumerate(self.things) for span in thing.stays[..., FRAME]]
        return np.array(rows, int).reshape(-1, 3).T

    def stage(self, t: int) -> Stage:
        """The shot of a frame, or the nearest."""
        return min(self.stages, key=lambda stage: max(stage.start - t, t + 1 - stage.stop))

    def view(self, t: int) -> View:
        """The camera and the light in the sample nearest to a frame."""
        stage, k = self._sample(t)
        return View(stage.motions[k], Light(stage.gains[k], float(stage.offsets[k])))

    def _sample(self, t: int) -> tuple[Stage, int]:
        stage = self.stage(t)
        return stage, min(max(round(t / self.step) - stage.first_sample, 0), len(stage.motions) - 1)

    def present(self, t: int) -> tuple[int, ...]:
        """The indices of the objects in a frame."""
        index, start, stop = self._stays
        return tuple(index[(start <= t) & (t < stop)].tolist())

    def front(self, present: tuple[int, ...], box: Box) -> np.ndarray:
        """Within a box of the scene, the label of the front one of these objects; 0 where there is none."""
        labels, nearest = np.zeros(box.shape, np.uint16), np.zeros(box.shape, np.uint16)
        for i in present:
            thing = self.things[i]
            if thing.box.touches(box):
                both = thing.box.meet(box)
                own, there = both.within(thing.box), both.within(box)
                wins = thing.mask[own] & (thing.depth[own] >= nearest[there])
                np.copyto(labels[there], i + 1, where=wins, casting="unsafe")
                np.copyto(nearest[there], thing.depth[own], where=wins)
        return labels

    def paint(self, stage: Stage, present: tuple[int, ...], box: Box) -> np.ndarray:
        """A box of the scene with these objects in it, as planes."""
        planes, labels = stage.background[:, *box.slices].copy(), self.front(present, box)
        for i in present:
            thing = self.things[i]
            if thing.box.touches(box):
                both = thing.box.meet(box)
                own, there = both.within(thing.box), both.within(box)
                np.copyto(planes[:, *there], thing.look[:, *own], where=labels[there] == i + 1)
        return planes

    def shown(self, t: int) -> Box:
        """The box of the scene that a frame shows."""
        stage, k = self._sample(t)
        down, right = stage.drift[k].tolist()
        return Box(-down, -right, self.shape[1] - down, self.shape[2] - right)

    def visible(self, start: int, stop: int) -> np.ndarray:
        """The front objects' labels in a run of frames."""
        return np.stack([self.front(self.present(t), self.shown(t)) for t in range(start, stop)])

    def reconstruct(self, start: int, stop: int) -> np.ndarray:
        """A run of frames as the model explains them, each in its own light."""
        frames = []
        for t in range(start, stop):
            planes = self.view(t).light.apply(self.paint(self.stage(t), self.present(t), self.frame))
            shown = self.shown(t)
            frames.append(
                self.scale.frame(planes if shown == self.frame else reframe(planes, self.frame, shown), self.dtype)
            )
        return np.stack(frames)


def united(things: list[Thing]) -> Thing:
    """One object from several: the first gives the look where they overlap, and stays that meet become one."""
    box = things[0].box
    for thing in things:
        box = box.join(thing.box)
    mask, look, depth = (
        reframe(crop, things[0].box, box) for crop in (things[0].mask, things[0].look, things[0].depth)
    )
    for thing in things[1:]:
        added = reframe(thing.mask, thing.box, box) & ~mask
        np.copyto(look, reframe(thing.look, thing.box, box), where=added)
        np.copyto(depth, reframe(thing.depth, thing.box, box), where=added)
        mask |= added
    return Thing(box, mask, look, depth, joined_stays(np.concatenate([thing.stays for thing in things])))


def joined_stays(stays: np.ndarray) -> np.ndarray:
    """Stays in order, with those that meet as one."""
    kept: list[np.ndarray] = []
    for stay in stays[np.argsort(stays[:, ARRIVAL, FRAME], kind="stable")]:
        if not kept or stay[ARRIVAL, FRAME] > kept[-1][DEPARTURE, FRAME]:
            kept.append(stay)
        elif stay[DEPARTURE, FRAME] > kept[-1][DEPARTURE, FRAME]:
            kept[-1][DEPARTURE] = stay[DEPARTURE]
    return np.array(kept)
