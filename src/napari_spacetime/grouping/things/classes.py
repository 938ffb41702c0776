"""The class of every pixel of a window: from the network in some frames, and along the flow in those between."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numba import float32

from napari_spacetime.core.jit import copy_run, inlined, kernel
from napari_spacetime.core.planes import blur, dilate
from napari_spacetime.core.pyramid import pool
from napari_spacetime.grouping.filtering import FilteredWindow
from napari_spacetime.grouping.fitted import CONSTANTS
from napari_spacetime.grouping.footage import Footage
from napari_spacetime.grouping.things.inputs import Inputs
from napari_spacetime.grouping.things.network import Network
from napari_spacetime.signals.motion.patches import STRIDE

DEAD, FIELD, BEATING, THING, CONTACT = range(5)
"""The classes of pixels. A field is alive, but no single thing. CONTACT is the part of a thing next to another."""

ALIVE, SINGLE, BEATS, _TOUCHES, ODDS = range(5)
"""A pixel's log odds: that it is alive; if so, a thing; if not, beating; and a contact."""
STEPS = 8
"""Log odds are int8, in this many steps to a unit."""
_SUREST = 60
"""In those steps. The difference of two log odds still fits in int8."""

_NEAR_THING = 4
"""Cells around a thing within which log odds move along the flow. A field may flow within a border that stays."""
_NO_MOTION, _MOSTLY = 1.0, 0.5
"""Where this share of the cells have a residual of so many times their squared gradient, the picture changes in place,
and its flow is arbitrary."""
_CARRIED = 4 * STEPS
"""Log odds are capped at this when they are carried, or a sure ground would eat into a less sure thing."""
_KEY_FRAMES = 4
"""The network sees at least one frame in so many. A thing that came and went between them is too brief to keep."""
_SURE = 2
"""The log odds from which a thing counts when two frames are compared."""
_LIFE_CHANGE, _THING_CHANGE = 0.015, {2: 0.7, 3: 0.4, 4: 0.2}
"""Two frames agree if they differ in life on under this share of the pixels for each frame between them, and if their
things differ by under this share of what they have in common. Interpolation mends more across a shorter gap."""
_CROWDED = 0.005
"""Where this share of the things is a contact between two, the tracker needs them outlined more often."""
_FEW, _FAR = 3, 3
"""Nor may more than so many samples of a thing be missing further than so many squares of 4 × 4 samples from any thing
that both have: a small, fast thing counts beside a large one too."""


class Decision(NamedTuple):
    """The fitted constants of turning log odds into classes."""

    memory: float
    """What a pixel's log odds in a neighbouring frame count for, beside its own..."""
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


@inlined
def _byte(odds: np.float32) -> np.int32:
    return np.int32(min(max(odds * float32(STEPS), float32(-_SUREST)), float32(_SUREST))) & np.int32(255)


@kernel
def _log_odds(scores: np.ndarray, row: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` from the network's `scores`, which are at half size, with a rim at both ends of each row.

    `out` is (y, x) int32, whose four bytes are a pixel's log odds. `row` is (5, x), room for the scores of a row.
    """
    for y in range(len(out)):
        for j in range(out.shape[1] // 2):
            for c in range(5):
                at = (y // 2 * scores.shape[1] + j + 1) * scores.shape[2] + 4 * c + 2 * (y & 1)
                copy_run(row, c * row.shape[1] + 2 * j, scores, at, 2)
        for x in range(out.shape[1]):
            dead, field, thing, beating = row[0, x], row[1, x], row[2, x], row[3, x]
            area = _either(field, beating)
            low = _byte(_either(area, thing) - dead) | _byte(thing - area) << 8
            out[y, x] = low | _byte(beating - field) << 16 | _byte(row[4, x]) << 24


@kernel
def _carry(
    other: np.ndarray, flow: np.ndarray, in_place: np.ndarray, owed: np.ndarray, share: int, surest: int,
    band: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    """Mix `share` 256ths of the `other` frame's log odds into `out`, along the `flow` of its cells to that frame.

    Both frames are flat, and as many cells large as `flow`. Cells that are not `in_place` move by whole pixels, and
    `owed` (y, x, 2) keeps the fractions for the next call. `band` has room for one row of cells.
    """
    height, width, run = STRIDE * flow.shape[0], STRIDE * flow.shape[1], STRIDE * ODDS
    part, most, half = np.int16(share), np.int16(surest), np.int16(128)
    for i in range(flow.shape[0]):
        for j in range(flow.shape[1]):
            down, right = flow[i, j, 0] + owed[i, j, 0], flow[i, j, 1] + owed[i, j, 1]
            owed[i, j, 0], owed[i, j, 1] = down - np.rint(down), right - np.rint(right)
            top = min(max(STRIDE * i + int(np.rint(down)), 0), height - STRIDE)
            left = min(max(STRIDE * j + int(np.rint(right)), 0), width - STRIDE)
            if in_place[i, j]:
                top, left = STRIDE * i, STRIDE * j
            for row in range(STRIDE):
                copy_run(band, row * width * ODDS + j * run, other, ((top + row) * width + left) * ODDS, run)
        target = out[i * len(band) : (i + 1) * len(band)]
        for k in range(len(band)):
            past = min(max(np.int16(band[k]), np.int16(-most)), most)
            target[k] += np.int16(part * np.int16(past - target[k]) + half) >> 8


def _thing(odds: np.ndarray) -> np.ndarray:
    """The log odds of being a thing, for a sample of every other pixel."""
    return np.minimum(odds[..., ::2, ::2, ALIVE], odds[..., ::2, ::2, SINGLE])


class _Carrier:
    """Carries log odds from one frame of a window into another."""

    def __init__(self, odds: np.ndarray, scored: list[int], flows: np.ndarray, noise: float) -> None:
        """The `scored` frames of the log `odds` say where things are. `noise` is the `flows`' residual at rest."""
        residual, gradient = (flows[1, min(len(odds) - 1, 1) :: _KEY_FRAMES, ..., k] for k in (2, 3))
        arbitrary = blur((residual > _NO_MOTION * gradient + 3 * noise).mean(0), 3) > _MOSTLY
        things = pool(np.any([_thing(odds[t]) > -STEPS for t in scored], 0).astype(np.float32), STRIDE // 2) > 0
        self.in_place = arbitrary | ~dilate(things, _NEAR_THING)
        self.owed = np.zeros((*flows.shape[2:4], 2), np.float32)
        self.band = np.empty(STRIDE * STRIDE * flows.shape[3] * ODDS, np.int8)

    def __call__(self, other: np.ndarray, flow: np.ndarray, share: float, out: np.ndarray, most: int = _SUREST) -> None:
        _carry(other.ravel(), flow, self.in_place, self.owed, round(256 * share), most, self.band, out.ravel())


def _agree(first: np.ndarray, second: np.ndarray, gap: int) -> bool:
    """Whether two frames' log odds, brought to the same place, show the same life and the same things."""
    (was_alive, was), (alive, now) = ((odds[::2, ::2, ALIVE] > 0, _thing(odds)) for odds in (first, second))
    both, either = np.minimum(was, now) > 0, np.maximum(was, now)
    changed = (either > STEPS * _SURE) & ~both
    if (
        np.count_nonzero(was_alive != alive) > _LIFE_CHANGE * gap * alive.size
        or np.count_nonzero(changed) > _THING_CHANGE[gap] * np.count_nonzero(both) + _FEW
    ):
        return False
    if gap > 2 and np.count_nonzero(both & (first[::2, ::2, _TOUCHES] > 0)) > _FEW + _CROWDED * np.count_nonzero(both):
        return False
    rows, columns = np.nonzero(changed & (either > STEPS * (_SURE + 1)))
    return len(rows) <= _FEW or int(np.sum(~dilate(both[::4, ::4], _FAR)[rows // 4, columns // 4])) <= _FEW


def score_pixels(footage: Footage, filtered: FilteredWindow) -> tuple[np.ndarray, list[int]]:
    """The (t, y, x, ODDS) int8 log odds of a window, and the frames in which the network has filled them in.

    It sees every few frames first. Where the flow does not lead from one of them to the next, it sees the one halfway.
    """
    inputs, network = Inputs(footage, filtered), Network(footage.variation.mean.shape)
    count = len(range(*filtered.frames))
    odds, row = np.empty((count, *footage.plan.frame, ODDS), np.int8), np.empty((5, footage.plan.frame[1]), np.float32)
    scored: list[int] = []

    def score(t: int) -> None:
        inputs.fill(filtered.frames[0] + t, network.fine, network.coarse)
        for top, scores in network():
            _log_odds(scores, row, odds[t, 2 * top : 2 * (top + len(scores))].view(np.int32)[..., 0])
        scored.append(t)

    def bisect(gaps: list[tuple[int, int]]) -> None:
        while gaps:
            start, stop = gaps.pop()
            if (middle := (start + stop) // 2) > start:
                carry.owed[:], odds[middle] = 0, 0
                carry(odds[stop], filtered.flows[1, start:stop].sum(0), 1, odds[middle])
                if not _agree(odds[start], odds[middle], stop - start):
                    score(middle)
                    gaps += [(start, middle), (middle, stop)]

    keys = list(range(1, count, _KEY_FRAMES))
    keys += [count - 1] * (len(keys) < 2 and count - 1 not in keys)
    for t in keys:
        score(t)
    carry = _Carrier(odds, keys, filtered.flows, footage.plan.noise)
    bisect(list(pairwise(keys)))
    scored.sort()
    if len(scored) > 1:  # the ends get the spacing that was needed beside them
        first, last = scored[1] - scored[0], scored[-1] - scored[-2]
        if 2 * (count - 1 - scored[-1]) > last:
            score(count - 1)
            bisect([(keys[-1], count - 1)])
        if first == 1:
            score(0)
    return odds, sorted(scored)


@kernel
def _decide(odds: np.ndarray, alive: int, thing: int, contact: int, out: np.ndarray) -> None:
    """Fill the flat `out` with classes, from the three thresholds and the log `odds`, as an int32 for each pixel."""
    for p in range(len(out)):
        single = np.int32(THING + (np.int8(odds[p] >> 8 * _TOUCHES) > np.int8(contact)))
        field = np.int32(FIELD + (np.int8(odds[p] >> 8 * BEATS) > 0))
        living = single if np.int8(odds[p] >> 8 * SINGLE) > np.int8(thing) else field
        out[p] = living if np.int8(odds[p] >> 8 * ALIVE) > np.int8(alive) else np.int32(DEAD)


def classify_pixels(odds: np.ndarray, scored: list[int], flows: np.ndarray, noise: float) -> np.ndarray:
    """(t, y, x) uint8 classes, from what `score_pixels` gave and the `flows` of its window, with their `noise`.

    The log `odds` are changed in place: those of the `scored` frames are smoothed along the flow, and the others are
    interpolated along it.
    """
    fitted, carry = Decision(**CONSTANTS["decision"]), _Carrier(odds, scored, flows, noise)
    share, surest = fitted.memory / (1 + fitted.memory), min(round(STEPS * fitted.surest), _SUREST)
    since = [t - max((s for s in scored if s < t), default=-len(odds)) for t in range(len(odds))]
    for t in range(scored[0] + 1, len(odds)):
        if t in scored:
            carry(odds[t - 1], flows[0, t], share / since[t] ** 2, odds[t], surest)
            carry.owed[:] = 0
        else:
            odds[t] = 0
            carry(odds[t - 1], flows[0, t], 1, odds[t], _CARRIED)
    carry.owed[:] = 0
    for t in reversed(range(scored[-1])):
        if t in scored:
            carry(odds[t + 1], flows[1, t], share, odds[t], surest)
            carry.owed[:] = 0
        elif t < scored[0]:
            odds[t] = 0
            carry(odds[t + 1], flows[1, t], 1, odds[t])
        else:
            carry(odds[t + 1], flows[1, t], since[t] / (since[t] + 1), odds[t], _CARRIED)
    classes = np.empty(odds.shape[:3], np.uint8)
    lively = np.mean(odds[:, ::8, ::8, ALIVE] > 0) > 0.5
    single = fitted.thing_in_field if lively else fitted.thing
    alive, thing, contact = (round(STEPS * math.log(least)) for least in (fitted.alive, single, fitted.contact))
    _decide(odds.view(np.int32).ravel(), alive, thing, contact, classes.ravel())
    return classes


def doubtful_things(odds: np.ndarray) -> np.ndarray:
    """Which of these pixels are surely alive, but not surely a thing."""
    least = STEPS * CONSTANTS["joining"]["certain"]
    return (odds[..., SINGLE] < math.ceil(least)) & (odds[..., ALIVE] > math.floor(least))  # whole numbers are quicker


def chance_alive(odds: np.ndarray) -> np.ndarray:
    """The probability that each of these pixels is alive."""
    return 1 / (1 + np.exp(odds[..., ALIVE] * np.float32(-1 / STEPS)))
