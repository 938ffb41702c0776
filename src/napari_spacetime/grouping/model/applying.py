"""A model's answers for the frames of a clip."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import ndimage as ndi
from scipy.special import expit, softmax

from napari_spacetime.core import scratch
from napari_spacetime.core.blocks import frame_ranges, map_blocks
from napari_spacetime.core.clip import Clip
from napari_spacetime.core.lazy import Volume
from napari_spacetime.core.planes import blur, erode
from napari_spacetime.core.progress import Progress, span
from napari_spacetime.core.pyramid import enlarge
from napari_spacetime.grouping.labels import relabelled
from napari_spacetime.grouping.model.blas import one_blas_thread
from napari_spacetime.grouping.model.features import Seen, find_network, quarters, see
from napari_spacetime.grouping.model.model import Model
from napari_spacetime.grouping.model.reading import Reading, read_clip
from napari_spacetime.grouping.model.warping import Warp
from napari_spacetime.grouping.pixels.answers import Answers
from napari_spacetime.grouping.pixels.footage import Footage
from napari_spacetime.grouping.pixels.network import AREA, CLEARANCE, FLASHES, SINGLE, at_full_size
from napari_spacetime.grouping.pixels.views import View, Viewer
from napari_spacetime.grouping.plan import SQUARE
from napari_spacetime.grouping.things.detection import detect
from napari_spacetime.settings.grouping import GroupingSettings

# A head's outputs: log odds for each pixel of a 2 × 2 that it is alive, and of its clearance; then one for each class.
ALIVE, CLEAR, CLASSES = slice(0, 4), slice(4, 8), slice(8, None)
TRUST = np.float32(0.5)
"""The share of the network's own log odds to which a head's are added."""

_BLOCK, _BYTES_PER_PIXEL = 8, 500
_SNAP_SIDE, _FAINT_EDGE = 11, 0.2
"""In pixels, and in standard deviations of the clip."""
_NEVER = np.float32(-20)
_SURER = np.float32(1.5)
"""A head is fitted on noisy features and then blurred, so it is less sure of a thing than the network would be."""
_UNDECIDED = 1.5
"""Log odds."""
_MAY_PART = (0.45, 0.7)
"""The clearances at which things are as easily parted as left together."""


class Answer(NamedTuple):
    """What a model says of one frame."""

    outputs: np.ndarray
    """In the place of the network's."""
    energies: np.ndarray
    classes: np.ndarray
    """(classes, y, x) log odds at half size."""
    doubt: float
    """About the share of what may be alive of which the model is unsure."""
    unlikeness: float
    """How far the frame's features lie from those of the nearest taught frame, in standard deviations."""


def odds_of(model: Model, seen: Seen) -> np.ndarray:
    """The head's outputs for a frame, with the network's share added."""
    odds = model.head.on_frame(seen)
    odds[: CLEAR.stop] += TRUST * seen.untaught
    odds = blur(odds, model.smoothing)
    odds[CLEAR] += np.float32(model.kept_parting) * (seen.untaught[CLEAR] - odds[CLEAR])
    if not model.background:
        odds[ALIVE] = -_NEVER
    return odds


def outputs_of(model: Model, odds: np.ndarray, untaught: np.ndarray) -> np.ndarray:
    """The `untaught` outputs of the network, with what the model's `odds` say instead."""
    outputs, single = untaught.copy(), np.array([one.thing for one in model.classes])[odds[CLASSES].argmax(0)]
    outputs[SINGLE] = np.where(single, _SURER * odds[ALIVE], _NEVER)
    outputs[AREA] = np.where(single, _NEVER, odds[ALIVE])
    outputs[CLEARANCE] = odds[CLEAR]
    if not model.flashes:
        outputs[FLASHES] = _NEVER
    return outputs


def outlines(outputs: np.ndarray, shape: tuple[int, ...], least_area: float) -> np.ndarray:
    """One frame on its own: each patch of an area and each thing has a number."""
    numbers, count = ndi.label(at_full_size((outputs[AREA] > 0) & (outputs[SINGLE] <= 0), shape))
    numbers *= (np.bincount(numbers.ravel()) >= least_area)[numbers]
    things = detect(outputs, shape, least_area)
    numbers[things.rows, things.columns] = things.numbers + count + 1
    return numbers


def profile(seen: Seen, alive: np.ndarray) -> np.ndarray:
    """(2, features): the means of the half-size features over a frame, and over its `alive` places if there are any."""
    planes = seen.levels[0].reshape(len(seen.levels[0]), -1)
    weights = np.array([np.ones(alive.size), alive.ravel() + 1e-9], np.float32)
    return weights @ planes.T / weights.sum(1, keepdims=True)


def _doubt(odds: np.ndarray) -> float:
    """Every outline is undecided, so places count most where their neighbours are too."""
    alive, clearance = odds[ALIVE].mean(0), expit(odds[CLEAR].min(0))
    undecided = (np.abs(alive) < _UNDECIDED) | ((alive > 0) & (_MAY_PART[0] < clearance) & (clearance < _MAY_PART[1]))
    unsure = 0.8 * np.count_nonzero(erode(undecided)) + 0.2 * np.count_nonzero(undecided)
    return unsure / (np.count_nonzero(alive > -_UNDECIDED) + 20)


def _unzoomed(odds: np.ndarray, back: Warp) -> np.ndarray:
    shape = 2 * odds.shape[1], 2 * odds.shape[2]
    pixels = [quarters(back.picture(at_full_size(odds[part], shape))) for part in (ALIVE, CLEAR)]
    return np.concatenate([*pixels, [back.picture(plane, 2) for plane in odds[CLASSES]]])


@one_blas_thread()
def answer(model: Model, footage: Footage, view: View, zoom: float) -> Answer:
    """Judge a whole frame."""
    zoomed = view if zoom == 1 else Warp.zoom(view.grey.shape, zoom).view(view)
    seen = see(footage, zoomed, find_network(model.network))
    odds, outputs, energies = odds_of(model, seen), seen.outputs, seen.energies
    apart = np.square((profile(seen, odds[ALIVE.start] > 0) - model.profiles) / model.spread).mean((1, 2))
    doubt = _doubt(odds)
    if zoom != 1:
        back = Warp(np.eye(2) * zoom, np.zeros(2), view.grey.shape)
        odds, outputs = _unzoomed(odds, back), np.array([back.picture(plane, 2) for plane in outputs])
        energies = np.array([back.picture(plane, SQUARE) for plane in energies])
    return Answer(outputs_of(model, odds, outputs), energies, odds[CLASSES], doubt, math.sqrt(apart.min()))


def on_source(picture: np.ndarray, reading: Reading, size: tuple[int, ...]) -> np.ndarray:
    """A (y, x) `picture` of labels at the working scale, on a frame of the source's `size`."""
    scale, (height, width) = reading.scale, reading.footage.plan.shape[1:]
    same = np.arange(picture.max() + 1, dtype=np.int32)
    pieces = picture[None, :height, :width].astype(np.int32)
    return relabelled(pieces, same, scale.binning, size, scale.box)[0]


def _snapped(chances: np.ndarray, picture: np.ndarray) -> np.ndarray:
    """A guided filter. Strokes show no outlines, so borders move to the edges in the picture."""

    def mean(plane: np.ndarray) -> np.ndarray:
        return ndi.uniform_filter(plane, _SNAP_SIDE)

    level, usual = mean(picture), mean(chances)
    slope = (mean(picture * chances) - level * usual) / (mean(picture * picture) - level * level + _FAINT_EDGE**2)
    return mean(slope) * picture + mean(usual - slope * level)


def _label_block(model: Model, reading: Reading, frames: range, size: tuple[int, ...]) -> np.ndarray:
    viewer, shape, found = Viewer(reading.footage), reading.footage.plan.frame, []
    for t in frames:
        view = viewer.view(int(reading.shown[t]))
        said = answer(model, reading.footage, view, reading.zoom)
        alive = expit(at_full_size(np.maximum(said.outputs[SINGLE], said.outputs[AREA]), shape))
        chances = [1 - alive, *(alive * enlarge(plane, shape) for plane in softmax(said.classes, 0))]
        if model.behaviour:  # it was taught by strokes alone
            chances = [_snapped(plane, view.grey) for plane in chances]
        found.append(on_source(np.argmax(chances, 0), reading, size))
    return np.array([0, *(one.label for one in model.classes)], np.uint32)[np.array(found)]


def label_frames(model: Model, clip: Clip, frames: range, progress: Progress) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each of `frames` with the label of each pixel's class, or 0. Nothing is parted or tracked."""
    reading = read_clip(clip, GroupingSettings.parse(), model.scale, span(progress, 0, 0.3))
    parts = [frames[start:stop] for start, stop in frame_ranges(len(frames), _BLOCK)]
    blocks = [(model, reading, part, clip.shape[1:]) for part in parts]
    memory = _BYTES_PER_PIXEL * math.prod(reading.footage.plan.frame)
    done = map_blocks(_label_block, blocks, span(progress, 0.3, 1), "Labelling", memory)
    for part, block in zip(parts, done, strict=True):
        yield from zip(part, block, strict=True)


def preview(model: Model, reading: Reading, t: int, size: tuple[int, ...]) -> np.ndarray:
    """The `outlines` of frame `t` of a clip whose frames have this `size`."""
    footage = reading.footage
    said = answer(model, footage, Viewer(footage).view(int(reading.shown[t])), reading.zoom)
    return on_source(outlines(said.outputs, footage.plan.frame, model.least_area / reading.zoom**2), reading, size)


@dataclass(frozen=True, eq=False)
class Taught:
    """Takes the place of `Answers` in a pass over a clip, and notes what else the model says of each frame."""

    model: Model
    zoom: float
    review: Volume
    """(t, 2): the `doubt` and the `unlikeness` of each frame."""
    classes: Volume | None
    """(t, y, x) at half size: the likeliest class of each place. None if there is but one."""

    @classmethod
    def on(cls, model: Model, reading: Reading) -> Self:
        """With nothing noted yet."""
        shape = reading.footage.halves.shape
        classes = scratch.allocate(shape, np.uint8) if len(model.classes) > 1 else None
        return cls(model, reading.zoom, scratch.allocate((shape[0], 2), np.float32), classes)

    def __call__(self, footage: Footage) -> Answers:
        """The answers for one block of frames."""
        return _TaughtAnswers(footage, self)


class _TaughtAnswers(Answers):
    """A model's features reach too far for tiles, so it sees all of a frame in which anything has changed."""

    _field_frames = 1

    def __init__(self, footage: Footage, taught: Taught) -> None:
        super().__init__(footage)
        self._taught = taught

    def _ask(self, view: View, tiles: int) -> tuple[np.ndarray, np.ndarray]:
        self._answer = answer(self._taught.model, self.footage, view, self._taught.zoom)
        return self._answer.outputs[None], self._answer.energies[None]

    def _renew_tiles(self, t: int, *_: Any) -> None:
        (self.outputs,), (self.energies,) = self._ask(self.viewer.view(t), 1)
        self._seen[:] = self.viewer.half(t)

    def move_to(self, t: int) -> bool:
        renewed, taught = super().move_to(t), self._taught
        taught.review[t] = np.array([self._answer.doubt, self._answer.unlikeness], np.float32)
        if taught.classes is not None:
            taught.classes[t] = self._answer.classes.argmax(0)
        return renewed
