"""From the network's scores to the class of each pixel, and to the separate things of each frame."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numba import float32
from scipy import ndimage as ndi

from napari_spacetime.core.jit import copy_run, inlined, kernel
from napari_spacetime.grouping.fitted import CONSTANTS
from napari_spacetime.grouping.footage import Footage, Stretch
from napari_spacetime.grouping.merging.graph import add_rows
from napari_spacetime.grouping.things.inputs import Inputs
from napari_spacetime.grouping.things.network import Network
from napari_spacetime.signals.motion.patches import STRIDE

DEAD, FIELD, BEATING, THING, CONTACT = range(5)
"""The classes of pixels. A field is alive, but no single thing. CONTACT is the part of a thing next to another."""

_LEAST_CORE = 4
"""Pixels."""
_LEAST_CERTAINTY = 0.5
"""Less certain detections are mostly noise, and tracking them takes time."""
_SIDE_BY_SIDE = ndi.generate_binary_structure(2, 1)
_WIDEST_CONTACT = 8


_ALIVE, _SINGLE, _BEATS, _TOUCHES, _MARGINS = range(5)
"""A pixel's margins: the logarithms of the odds that it is alive; if so, a thing; if not, beating; and a contact."""
_STEPS = 8
"""Margins are int8, in this many steps to a unit."""
_KEY_FRAMES = 4
"""A thing that came and went between two such frames would be too brief to keep."""
_CALM, _SURE, _FEW = 0.03, 2, 3
"""Two frames agree if they differ in life on under this share of the pixels, and if fewer than so many samples are a
thing by this margin in one and none in the other."""


class Decision(NamedTuple):
    """The fitted constants of turning scores into classes."""

    memory: float
    """What a pixel's margins in a neighbouring frame count for, beside its own..."""
    surest: float
    """...once they are capped at this."""
    alive: float
    """This and the next three are the odds that a pixel has to pass."""
    thing: float
    thing_in_field: float
    """Where most of the view is alive, as under a moving camera, a doubtful pixel more likely belongs to that."""
    contact: float


@inlined
def _either(a: np.float32, b: np.float32) -> np.float32:
    """Nearly log(e^a + e^b)."""
    return max(a, b) + max(float32(0.7) - float32(0.3) * abs(a - b), float32(0))


@kernel
def _margins(scores: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` (y, x, _MARGINS) from the network's `scores`, which are at half size with a rim."""
    for i in range(len(out) // 2):
        for j in range(out.shape[1] // 2):
            for k in range(4):
                place, y, x = scores[i + 1, j + 1], 2 * i + k // 2, 2 * j + k % 2
                dead, field, thing, beating = place[k], place[4 + k], place[8 + k], place[12 + k]
                area = _either(field, beating)
                margins = (_either(area, thing) - dead, thing - area, beating - field, place[16 + k])
                for m in range(_MARGINS):
                    out[y, x, m] = np.int8(min(max(margins[m] * float32(_STEPS), float32(-60)), float32(60)))


@kernel
def _remember(other: np.ndarray, flow: np.ndarray, share: int, surest: int, band: np.ndarray, out: np.ndarray) -> None:
    """Mix `share` 256ths of the `other` frame's margins into `out`, along the `flow` of its cells to that frame.

    Both frames are flat, and as many cells large as `flow`. `band` has room for one row of cells.
    """
    height, width, run = STRIDE * flow.shape[0], STRIDE * flow.shape[1], STRIDE * _MARGINS
    part, most, half = np.int16(share), np.int16(surest), np.int16(128)
    for i in range(flow.shape[0]):
        for j in range(flow.shape[1]):
            top = int(min(max(STRIDE * i + flow[i, j, 0] + 0.5, 0), height - STRIDE))
            left = int(min(max(STRIDE * j + flow[i, j, 1] + 0.5, 0), width - STRIDE))
            for row in range(STRIDE):
                copy_run(band, row * width * _MARGINS + j * run, other, ((top + row) * width + left) * _MARGINS, run)
        target = out[i * len(band) : (i + 1) * len(band)]
        for k in range(len(band)):
            past = min(max(np.int16(band[k]), np.int16(-most)), most)
            target[k] += np.int16(part * np.int16(past - target[k]) + half) >> 8


def score_pixels(footage: Footage, stretch: Stretch) -> np.ndarray:
    """(t, y, x, _MARGINS) int8: what the network says of each pixel of a stretch.

    It sees every few frames first. Between two that agree on what is alive and on where things are, it is not asked.
    """
    inputs, network = Inputs(footage, stretch), Network(footage.variation.mean.shape)
    margins = np.empty((len(range(*stretch.frames)), *footage.plan.frame, _MARGINS), np.int8)

    def score(t: int) -> tuple[np.ndarray, np.ndarray]:
        """Fill in a frame. Returns a sample of what is alive, and of the margins of being a thing."""
        _margins(network(*inputs.planes(stretch.frames[0] + t)), margins[t])
        alive, single = (margins[t, ::2, ::2, which] for which in (_ALIVE, _SINGLE))
        return alive > 0, np.minimum(alive, single)

    keys, sure = np.unique([*range(0, len(margins), _KEY_FRAMES), len(margins) - 1]).tolist(), _STEPS * _SURE
    for (start, (was_alive, was)), (stop, (alive, now)) in pairwise((t, score(t)) for t in keys):
        moved = np.count_nonzero((np.maximum(was, now) > sure) & (np.minimum(was, now) < 0))
        calm = moved < _FEW and np.mean(was_alive != alive) < _CALM
        for t in range(start + 1, stop):
            if calm:
                share = np.int16(64 * (t - start) // (stop - start))
                margins[t] = (margins[start] * (64 - share) + margins[stop] * share) >> 6
            else:
                score(t)
    return margins


@kernel
def _decide(margins: np.ndarray, alive: int, thing: int, contact: int, out: np.ndarray) -> None:
    """Fill the flat `out` with classes, from the flat `margins` and the three thresholds."""
    for p in range(len(out)):
        at = p * _MARGINS
        single = THING + (margins[at + _TOUCHES] > contact)
        living = single if margins[at + _SINGLE] > thing else FIELD + (margins[at + _BEATS] > 0)
        out[p] = living if margins[at + _ALIVE] > alive else DEAD


def classify_pixels(margins: np.ndarray, flows: np.ndarray) -> np.ndarray:
    """(t, y, x) uint8 classes. The `margins` are first smoothed in place, along the `flows` of their `Stretch`."""
    fitted, rows = Decision(**CONSTANTS["decision"]), margins.reshape(len(margins), -1)
    share, surest = round(256 * fitted.memory / (1 + fitted.memory)), min(round(_STEPS * fitted.surest), 60)
    band = np.empty(STRIDE * margins[0, 0].size, np.int8)
    for t in range(1, len(rows)):
        _remember(rows[t - 1], flows[0, t], share, surest, band, rows[t])
    for t in reversed(range(len(rows) - 1)):
        _remember(rows[t + 1], flows[1, t], share, surest, band, rows[t])
    classes = np.empty(margins.shape[:3], np.uint8)
    lively = np.mean(margins[:, ::8, ::8, _ALIVE] > 0) > 0.5
    single = fitted.thing_in_field if lively else fitted.thing
    alive, thing, contact = (round(_STEPS * math.log(odds)) for odds in (fitted.alive, single, fitted.contact))
    _decide(margins.ravel(), alive, thing, contact, classes.ravel())
    return classes


def doubtful_things(margins: np.ndarray) -> np.ndarray:
    """Which of these pixels are surely alive, but not surely a thing."""
    least = _STEPS * CONSTANTS["joining"]["certain"]
    return (margins[..., _SINGLE] < least) & (margins[..., _ALIVE] > least)


def chance_alive(margins: np.ndarray) -> np.ndarray:
    """The probability that each of these pixels is alive."""
    return 1 / (1 + np.exp(margins[..., _ALIVE] * np.float32(-1 / _STEPS)))


@dataclass(frozen=True, eq=False)
class Detections:
    """The things of one frame. The first three have an entry for each of their pixels."""

    pixels: np.ndarray
    """Flat positions in the frame."""
    numbers: np.ndarray
    """The thing of each, from zero."""
    sources: np.ndarray
    """Where the flow says that each was in the last frame."""
    certainty: np.ndarray
    """For each thing, the mean over its pixels of the logarithm of the odds that it is one."""
    measures: np.ndarray
    """(things, columns): the means of the values of the cells under each."""


def _numbered(classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Things are the connected cores, each grown into the contacts around it."""
    pixels, width = np.flatnonzero(classes >= THING), classes.shape[1]
    if not pixels.size:
        return pixels, pixels
    picture, rows = np.zeros(classes.shape, np.int32), slice(pixels[0] // width, pixels[-1] // width + 1)
    ndi.label(classes[rows] == THING, _SIDE_BY_SIDE, picture[rows])
    cores = picture.ravel()
    cores[pixels] *= np.bincount(cores[pixels]).take(cores[pixels]) >= _LEAST_CORE
    rim = pixels[cores[pixels] == 0]
    for _ in range(_WIDEST_CONTACT if rim.size else 0):
        column = rim % width
        around = (rim - width * (rim >= width), rim + width * (rim < cores.size - width))
        around += (rim - (column > 0), rim + (column < width - 1))  # type: ignore[assignment]
        cores[rim] = nearest = cores.take(around).max(0, initial=0)
        rim = rim[nearest == 0]
        if not (rim.size and nearest.any()):
            break
    pixels = pixels[cores[pixels] > 0]
    return pixels, (np.cumsum(np.bincount(cores[pixels]) > 0) - 1).take(cores[pixels])


def detect(classes: np.ndarray, margins: np.ndarray, flow: np.ndarray, values: np.ndarray) -> Detections:
    """The things in one frame's (y, x) `classes`, which were decided from its `margins`.

    `flow` leads to the last frame. It and `values` are given by cell.
    """
    pixels, numbers = _numbered(classes)
    y, x = np.divmod(pixels, classes.shape[1])
    odds = margins.reshape(-1, _MARGINS).take(y * margins.shape[1] + x, 0)
    certainty = np.bincount(numbers, np.minimum(odds[:, _ALIVE], odds[:, _SINGLE])) / np.bincount(numbers) / _STEPS
    if not (likely := certainty > _LEAST_CERTAINTY).all():
        own, certainty = likely.take(numbers), certainty[likely]
        pixels, y, x, numbers = pixels[own], y[own], x[own], (np.cumsum(likely) - 1).take(numbers[own])
    cells = y // STRIDE * flow.shape[1] + x // STRIDE
    back = np.rint(flow.reshape(-1, flow.shape[2]).take(cells, 0)[:, :2]).astype(int)
    sources = (y + back[:, 0]).clip(0, len(classes) - 1) * classes.shape[1] + (x + back[:, 1]).clip(
        0, classes.shape[1] - 1
    )
    areas = np.bincount(numbers)
    sums = add_rows(values.reshape(-1, values.shape[2]).take(cells, 0), numbers, len(areas))
    pixels, numbers, sources = (part.astype(np.int32) for part in (pixels, numbers, sources))
    return Detections(pixels, numbers, sources, certainty, sums / areas[:, None])
