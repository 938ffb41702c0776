"""What a user has shown, and what that asks of each pixel: things or areas, of which class, and at what scale."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi

from napari_spacetime.core.clip import Clip
from napari_spacetime.core.pyramid import pool
from napari_spacetime.grouping.pixels.network import AREA, SINGLE, at_full_size
from napari_spacetime.grouping.pixels.scale import Scale
from napari_spacetime.grouping.things.clearance import clearance_and_radius
from napari_spacetime.grouping.things.detection import detect

UNSAID = -1
"""The label of a pixel of which the user has said nothing."""
LARGE = 0.06
"""The share of a frame from which one patch is an area, unless it is one of many or is seen as one thing."""

_FEW_LABELS = 3
"""With no more labels than this, one that is painted on many patches stands for a class, and each patch is a thing."""
_TINY, _GOOD_RADIUS = 3.5, 11.0
"""In pixels: the radius under which frames are enlarged, and that to which large things are binned."""
_SMALL_FRAME = 2**16
"""Pixels. Enlarging more would be slow."""
_EIGHT_WAYS = np.ones((3, 3))


class Shown(NamedTuple):
    """One frame of a lesson."""

    t: int
    labels: np.ndarray
    """(y, x): 0 for the background, and UNSAID."""
    strokes: np.ndarray | None = None
    """(y, x): which of those pixels are only strokes, whose edges are no outlines. None if none are."""

    @property
    def outlined(self) -> np.ndarray:
        """The labels that were drawn whole, and 0 elsewhere."""
        return self.labels.clip(0) if self.strokes is None else self.labels.clip(0) * ~self.strokes


@dataclass(frozen=True, eq=False)
class Lesson:
    """Some frames of one clip."""

    clip: Clip
    frames: Sequence[Shown]
    names: Mapping[int, str] = field(default_factory=dict)
    things: Mapping[int, bool] = field(default_factory=dict)
    """For the labels of which it is known, whether each is a single thing."""


class Key(NamedTuple):
    """A class while it is taught. Whether it is of things is None until a first fit shows it."""

    name: str
    thing: bool | None
    label: int = 0
    """0 unless each label is a class of its own."""


class Targets(NamedTuple):
    """What one frame asks for, as (y, x) pictures at the working scale."""

    alive: np.ndarray
    """The share of each pixel that is. NaN where the user has said nothing."""
    clearance: np.ndarray
    """NaN where it is not known."""
    classes: np.ndarray
    """From 1. The background has 0, and UNSAID is as in a lesson."""
    things: np.ndarray
    """The number of each thing that was outlined whole."""


def _compact(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The labels that are there, after a 0, and a picture of their places in that list."""
    present = np.union1d(np.unique(labels), [0])
    return present, np.searchsorted(present, labels).astype(np.int32)


def working_pixel(lesson: Lesson, binning: int) -> float:
    """The side of the pixels in which the outlined things are best seen. With none, it is the untaught `binning`."""
    radii: list[float] = []
    for shown in lesson.frames[:: len(lesson.frames) // 3 + 1]:
        present, labels = _compact(shown.outlined)
        sizes, radius = np.bincount(labels.ravel()), clearance_and_radius(labels)[1]
        small = (sizes < LARGE * labels.size) | (len(present) > 1 + _FEW_LABELS)
        things = [k for k, label in enumerate(present.tolist()) if k and lesson.things.get(label, small[k])]
        radii += list(ndi.maximum(np.nan_to_num(radius), labels, things)) if things else []
    if not radii:
        return binning
    smaller = float(np.quantile(radii, 0.3))
    if smaller < _TINY and math.prod(lesson.clip.shape[1:]) <= _SMALL_FRAME:
        return 0.5
    return max(min(binning, int(smaller / _TINY)), round(smaller / _GOOD_RADIUS), 1)


def _binned(picture: np.ndarray, scale: Scale) -> np.ndarray:
    """The middle pixel of each bin."""
    (height, width), n = np.floor_divide(scale.box.shape, scale.binning), scale.binning
    return picture[scale.box.slices][n // 2 :: n, n // 2 :: n][:height, :width]


class _Opinion:
    """What the untaught network sees in a frame."""

    def __init__(self, outputs: np.ndarray, shape: tuple[int, ...]) -> None:
        found, self.things = detect(outputs, shape, 0), np.zeros(shape, np.int32)
        self.things[found.rows, found.columns] = found.numbers + 1
        self.sizes = np.bincount(self.things.ravel())
        self.areas = at_full_size((outputs[AREA] > 0) & (outputs[SINGLE] <= 0), shape)

    def on_stroke(self, box: tuple[slice, ...], mask: np.ndarray) -> bool | None:
        """Whether the `mask` of a `box` lies on things. None if it lies on nothing."""
        things, areas = np.mean(self.things[box][mask] > 0), np.mean(self.areas[box][mask])
        return None if things + areas < 0.5 else bool(things > areas)

    def on_outline(self, box: tuple[slice, ...], mask: np.ndarray, among_many: bool) -> bool:
        """Whether the `mask` of a `box` is one thing or several, and not an area."""
        patches = np.bincount(ndi.label(mask, _EIGHT_WAYS)[0][mask])
        if patches.max() < LARGE * self.things.size:
            return among_many or len(patches) == 2 or self.on_stroke(box, mask) is not False
        shared = np.bincount(self.things[box][mask], minlength=len(self.sizes))
        return among_many or bool((3 * shared > self.sizes + mask.sum())[1:].any())  # an IoU of over a half


def targets_of(
    lesson: Lesson, shown: Shown, scale: Scale, outputs: np.ndarray, keys: dict[Key, int], by_label: bool
) -> Targets:
    """The targets of a frame for which the network has these `outputs`. New classes join `keys`, with their label."""
    labels, outlined = (_binned(picture, scale) for picture in (shown.labels, shown.outlined))
    (present, numbers), opinion = _compact(labels.clip(0)), _Opinion(outputs, labels.shape)
    sizes, many = np.bincount(numbers.ravel()), len(present) > 1 + _FEW_LABELS
    classes, things, parted = np.minimum(labels, 0).astype(np.int16), np.zeros(labels.shape, np.int32), True
    usual = np.median(sizes[1:]) if many else 0
    for k, box in enumerate(ndi.find_objects(numbers), 1):
        label, mask = int(present[k]), numbers[box] == k
        whole = mask & (outlined[box] > 0)
        seen = opinion.on_outline(box, whole, sizes[k] < 8 * usual) if whole.any() else opinion.on_stroke(box, mask)
        thing, name = lesson.things.get(label, seen), lesson.names.get(label, "")
        key = Key(name, None, label) if by_label else Key(name, thing)
        keys.setdefault(key, label)
        classes[box][mask] = list(keys).index(key) + 1
        if thing and whole.any():
            patches = ndi.label(whole, _EIGHT_WAYS)[0][whole]
            one = many or label in lesson.things or np.bincount(patches).max() > len(patches) / 2
            things[box][whole], parted = (k if one else max(things.max(), len(present)) + patches), parted and one
    clearance = clearance_and_radius(things)[0]
    if not parted:  # things that touch were painted as one
        clearance[:] = np.nan
    alive = pool((shown.labels[scale.box.slices] > 0).astype(np.float32), scale.binning)
    alive = np.where(labels == UNSAID, np.nan, alive if (shown.labels != UNSAID).all() else labels > 0)
    return Targets(alive.astype(np.float32), clearance, classes, things)
