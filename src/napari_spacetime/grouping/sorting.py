"""The pass over all frames in which each pixel gets its sort, and each thing its mask."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import ndimage as ndi

from napari_spacetime.core import scratch
from napari_spacetime.core.blocks import frame_ranges, map_blocks, thread_count
from napari_spacetime.core.lazy import Volume
from napari_spacetime.core.planes import dilate
from napari_spacetime.core.progress import Progress
from napari_spacetime.grouping.pixels.answers import FIELD_FRAMES, Answers
from napari_spacetime.grouping.pixels.carrying import KEY_FRAMES
from napari_spacetime.grouping.pixels.footage import Footage
from napari_spacetime.grouping.pixels.network import AREA, BEATS, SINGLE, at_full_size
from napari_spacetime.grouping.plan import SQUARE, GroupingPlan
from napari_spacetime.grouping.things.detection import Detections, detect
from napari_spacetime.tracking.masks import Masks, describe

DEAD, FIELD, BEATING, THING = range(4)
"""The sorts of pixel."""

_SURE_FIELD = 1.5
"""The log odds that the `least_area` of a field has to reach, for all of it to count."""
_BESIDE_FIELD = 0.05
"""The share of a mask's pixels within a square of a field, from which it borders on that."""
_BLOCKS, _SHORT_BLOCK, _LONGEST_BLOCK = 8, 16, 128
"""The network sees the first frame of each block whole, so blocks are not short, and a long clip has long ones."""
_BYTES_PER_PIXEL = 300

Asking = Callable[[Footage], Answers]
"""Gives the answers for a block of frames: the shipped network's, or a taught model's."""


@dataclass(eq=False)
class Sorted:
    """What some frames hand on. Lists have an item for each frame."""

    sorts: Volume
    """(t, y, x) for the whole clip. Only the frames that have a field are written."""
    alive: np.ndarray
    """(y, x) on squares: in how many frames each is a field or a thing."""
    fields: np.ndarray
    """The same for fields alone."""
    flashes: np.ndarray | None = None
    """(2, y, x), as in the middle frame: how often each pixel is in a mask that flashes, and its summed clearance."""
    masks: list[Masks] = field(default_factory=list)
    odds: list[np.ndarray] = field(default_factory=list)
    """(masks, 4): the fields of `Odds`."""
    contrasts: list[np.ndarray] = field(default_factory=list)
    """How far each mask stands out from its surroundings, in times the noise. It is measured only beside flashes."""
    energies: list[np.ndarray] = field(default_factory=list)
    """(masks, 6)."""
    has_field: list[bool] = field(default_factory=list)

    def extend(self, later: "Sorted") -> None:
        """Add the frames of the next block."""
        self.alive += later.alive
        self.fields += later.fields
        if later.flashes is not None:
            self.flashes = later.flashes if self.flashes is None else self.flashes + later.flashes
        self.masks += later.masks
        self.odds += later.odds
        self.contrasts += later.contrasts
        self.energies += later.energies
        self.has_field += later.has_field


def _fields(plan: GroupingPlan, outputs: np.ndarray, things: np.ndarray) -> np.ndarray | None:
    """The sort of each pixel, or None if the frame has no field. `things` is a frame of their numbers."""
    odds = outputs[AREA.start, : -(-len(things) // 2), : -(-things.shape[1] // 2)] * (things[::2, ::2] == 0)
    sure, least = odds > _SURE_FIELD, plan.least_area / 4
    if np.count_nonzero(sure) < least:
        return None
    alive = np.maximum(outputs[AREA], outputs[SINGLE]) > 0  # beside a sure field, what is no sure thing is a field too
    if not alive.all():  # all is, under a moving camera
        areas, count = ndi.label(alive.any(0))
        kept = np.bincount(areas[: len(sure), : sure.shape[1]][sure], minlength=count + 1) >= least
        if not kept.any():
            return None
        kept = kept.take(areas)
        gaps, count = ndi.label(~kept)  # and the reverse: a gap in a field has to be surely dead somewhere
        filled = np.bincount(gaps[outputs[AREA.start] < -_SURE_FIELD], minlength=count + 1) < least
        filled[0] = False
        alive = alive & kept | filled.take(gaps)
    sorts = at_full_size(alive * np.where(outputs[BEATS] > 0, np.uint8(BEATING), np.uint8(FIELD)), things.shape)
    np.putmask(sorts, things, THING)
    return sorts


def _add_flashes(found: Sorted, plan: GroupingPlan, t: int, flashing: Detections) -> None:
    if found.flashes is None:
        found.flashes = np.zeros((2, *plan.shape[1:]), np.float32)
    places = np.array([flashing.rows, flashing.columns]).T - np.rint(plan.steadying.shifts[t]).astype(int)
    inside = ((places >= 0) & (places < plan.shape[1:])).all(1)
    found.flashes[0, *places[inside].T] += 1
    found.flashes[1, *places[inside].T] += flashing.chances[2, inside]


def _sort_block(footage: Footage, asking: Asking, start: int, stop: int, sorts: Volume) -> Sorted:
    """Write the `sorts` of those frames from `start` to `stop` that have a field."""
    plan, answers = footage.plan, asking(footage)
    shape, corners = plan.shape[1:], np.s_[::SQUARE, ::SQUARE]
    found = Sorted(sorts, *np.zeros((2, *np.empty(shape, bool)[corners].shape), np.int32))
    for t in range(start, stop):
        if answers.move_to(t):
            things = detect(answers.outputs, shape, plan.settings.min_size or 0)
            odds = things.odds
            flashes = (odds.flash > 0) & (footage.variation is not None)
            flashing = things.among(flashes) if flashes.any() else None
            numbers = np.zeros(shape, np.int32)
            numbers[things.rows, things.columns] = things.numbers + 1
            masks = describe(numbers, answers.viewer.grey(t)[: shape[0], : shape[1]])
            energies = things.means_under(answers.energies, SQUARE).astype(np.float32)
            contrasts = np.zeros(len(things.areas))
            if footage.variation and (odds.flash >= 0).any():
                contrasts = np.abs(things.means(answers.viewer.contrast(t, things.rows, things.columns)))
            frame = _fields(plan, answers.outputs, numbers)
            if frame is not None:  # a mask that borders on a field may well be a part of it
                in_field = (frame[corners] == FIELD) | (frame[corners] == BEATING)
                (beside,) = things.means_under(dilate(in_field)[None], SQUARE)
                odds = odds._replace(field=np.maximum(odds.field, beside > _BESIDE_FIELD))
        if flashing:
            _add_flashes(found, plan, t, flashing)
        if frame is not None:
            sorts[t] = frame
            found.fields += in_field
        found.alive += (numbers if frame is None else frame)[corners] > 0
        found.masks.append(masks)
        found.odds.append(np.array(odds, np.float32).T[masks.numbers - 1])
        found.contrasts.append(contrasts[masks.numbers - 1])
        found.energies.append(energies.T[masks.numbers - 1])
        found.has_field.append(frame is not None)
    return found


def sort_pixels(footage: Footage, asking: Asking, progress: Progress) -> Sorted:
    """All that the network finds in the clip."""
    frames, *shape = footage.plan.shape
    sorts = scratch.allocate(footage.plan.shape, np.uint8)
    # Under a moving camera no answer depends on the blocks, and each two share a key frame, so they are few.
    shared = KEY_FRAMES * max(round(frames / thread_count() / KEY_FRAMES), 1)
    own = FIELD_FRAMES * math.ceil(max(frames / _BLOCKS, min(frames / 2, _SHORT_BLOCK)) / FIELD_FRAMES)
    length = min(own if footage.variation else shared, _LONGEST_BLOCK)
    blocks = [(footage, asking, start, stop, sorts) for start, stop in frame_ranges(frames, length)]
    parts = map_blocks(_sort_block, blocks, progress, "Finding what is alive", _BYTES_PER_PIXEL * math.prod(shape))
    found = next(parts)
    for part in parts:
        found.extend(part)
    return replace(found, sorts=sorts)
