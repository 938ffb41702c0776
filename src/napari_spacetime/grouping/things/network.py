"""A small convolutional network that tells, for each pixel, dead ground from live fields and single things.

It is a U-Net (Ronneberger, Fischer and Brox 2015) of separable layers. Its inputs are the measurements of `inputs`,
not the picture. `scripts/fit_grouping` fits its weights.

Layers work on (y + 2, x + 2, channels) float32 arrays, whose rim lets the 3 × 3 filters read past the edge.
"""

import math
import threading
from collections.abc import Callable
from functools import partial

import numpy as np

from napari_spacetime.core.jit import inlined, kernel
from napari_spacetime.core.lanes import LANES, Lanes, aligned_zeros, greater, load, store
from napari_spacetime.grouping.fitted import WEIGHTS

WIDTHS = (32, 32, 64, 64, 64)
"""The channels of each level, from half size down. Each is a multiple of 32."""
DOWN, UP = (1, 2, 2, 2, 3), (2, 2, 2, 1, 0)
"""The spatial layers of each level, before and after the levels below it."""
FIRST_REPEATING = 2
"""From this level down the rim repeats the edge, and above it is zero. Fitted on small pictures, the coarse levels
would otherwise come to rely on seeing an edge."""
OUTPUTS = 20
"""Scores of dead, field, thing and beating, then of contact between things; each for the 2 × 2 pixels of a place."""

_MOST_KEPT = 2**17
"""Half-size pixels, for which the arrays take 70 MB."""
_RUN = 4
"""Places that are mixed at once, so that each weight is loaded once for all of them."""


@inlined
def _finish(value: Lanes, floor: float, base: np.ndarray, keep: float, out: np.ndarray, at: int) -> None:
    store(out, at, greater(value, floor) + keep * load(base, at))


@kernel
def _layer(
    source: np.ndarray, steps: tuple, taps: np.ndarray, mix: np.ndarray, bias: np.ndarray, floor: float,
    base: np.ndarray, keep: float, row: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    """Inside its rim, set `out` to `max(filtered source @ mix + bias, floor) + keep * base`.

    `source` is flat, and `steps` are the position of its first value and the distances between its rows, places and
    channels. If `taps` (9, channels) has rows, the source has a rim and is filtered first, into `row`. Unchecked: `mix`
    has a multiple of 32 columns; rows have at least _RUN places or are followed by that many; `base` is like `out`.
    """
    height, width, after = out.shape[0] - 2, out.shape[1] - 2, out.shape[2]
    origin, down, across, deep = steps
    before = len(mix)
    for y in range(height):
        values, first = source, origin + y * down
        if len(taps):
            for c in range(0, before, LANES):
                t0, t1, t2 = load(taps, c), load(taps, before + c), load(taps, 2 * before + c)
                t3, t4, t5 = load(taps, 3 * before + c), load(taps, 4 * before + c), load(taps, 5 * before + c)
                t6, t7, t8 = load(taps, 6 * before + c), load(taps, 7 * before + c), load(taps, 8 * before + c)
                one = two = t0 * 0
                for x in range(-1, width + 1):  # each column is read once, and adds to three places
                    at = first + x * before + c
                    top, middle, bottom = load(source, at - down), load(source, at), load(source, at + down)
                    store(row, max(x - 1, 0) * before + c, two + t2 * top + t5 * middle + t8 * bottom)
                    two = one + t1 * top + t4 * middle + t7 * bottom
                    one = t0 * top + t3 * middle + t6 * bottom
            values, first = row, 0
        for start in range(0, width, _RUN):
            x = max(min(start, width - _RUN), 0)
            for c in range(0, after, 2 * LANES):
                a0 = a1 = a2 = a3 = load(bias, c)
                b0 = b1 = b2 = b3 = load(bias, c + LANES)
                for k in range(before):
                    a, b, at = load(mix, k * after + c), load(mix, k * after + c + LANES), first + x * across + k * deep
                    v0, v1 = values[np.uint64(at)], values[np.uint64(at + across)]
                    v2, v3 = values[np.uint64(at + 2 * across)], values[np.uint64(at + 3 * across)]
                    a0, a1, a2, a3 = a0 + a * v0, a1 + a * v1, a2 + a * v2, a3 + a * v3
                    b0, b1, b2, b3 = b0 + b * v0, b1 + b * v1, b2 + b * v2, b3 + b * v3
                to, sums = ((y + 1) * (width + 2) + x + 1) * after + c, ((a0, b0), (a1, b1), (a2, b2), (a3, b3))
                for i in range(min(_RUN, width)):
                    _finish(sums[i][0], floor, base, keep, out, to + i * after)
                    _finish(sums[i][1], floor, base, keep, out, to + i * after + LANES)


@kernel
def _resample(large: np.ndarray, small: np.ndarray, down: bool) -> None:
    """Either set `small` to the maxima of 2 × 2 places of `large`, which is not negative, or add it to them."""
    channels, pitch = large.shape[2], large.shape[1] * large.shape[2]
    for y in range(len(large) - 2):
        for x in range(large.shape[1] - 2):
            at, to = (y + 1) * pitch + (x + 1) * channels, ((y // 2 + 1) * small.shape[1] + x // 2 + 1) * channels
            for c in range(0, channels, LANES):
                if not down:
                    store(large, at + c, load(large, at + c) + load(small, to + c))
                elif (x | y) & 1:
                    store(small, to + c, greater(load(large, at + c), load(small, to + c)))
                else:
                    store(small, to + c, load(large, at + c))


def _repeat_edges(values: np.ndarray) -> None:
    values[0], values[-1] = values[1], values[-2]
    values[:, 0], values[:, -1] = values[:, 1], values[:, -2]


class Network:
    """Runs the network on frames of one size. It reuses its arrays, so each thread needs its own.

    The calls of the kernels are listed once, so that little Python runs for each frame.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        """`shape` is that of the half-size planes."""
        self.shapes = [tuple(-(-n >> level) for n in shape) for level in range(len(WIDTHS))]
        self.row = aligned_zeros((shape[1] + _RUN) * max(WIDTHS))
        self.arrays: dict[tuple[int, int, int], np.ndarray] = {}
        self.calls: list[Callable[[], None]] = []
        self.fine = np.empty((len(WEIGHTS["fine.mix"]), *self.shapes[0]), np.float32)
        self.coarse = np.empty((len(WEIGHTS["coarse.mix"]), *self.shapes[1]), np.float32)
        self.scores = self._apply("head", self._level(0, self._apply("fine", self.fine, 0), self.coarse), 0)

    def _array(self, level: int, channels: int, besides: np.ndarray | None = None) -> np.ndarray:
        """An array of a level to write to, which is not `besides`."""
        key = (level, channels, int(self.arrays.get((level, channels, 0)) is besides is not None))
        if key not in self.arrays:
            height, width = self.shapes[level]
            self.arrays[key] = aligned_zeros(height + 3, width + 2, channels)[:-1]
        return self.arrays[key]

    def _apply(self, name: str, source: np.ndarray, level: int, base: np.ndarray | None = None) -> np.ndarray:
        """List one layer, on an array of `level` or on (channels, y, x) input planes. Its result is added to `base`."""
        mix, bias = WEIGHTS[f"{name}.mix"], WEIGHTS[f"{name}.bias"]
        if name in ("fine", "coarse"):
            steps = (0, source.shape[2], 1, source[0].size)
        else:
            steps = (source[0].size + source.shape[2], source[0].size, source.shape[2], 1)
        out = self._array(level, len(bias), source if base is None else base)
        taps, floor = WEIGHTS.get(f"{name}.taps", mix[:0]), -np.inf if name == "head" else 0.0
        if len(taps) and level >= FIRST_REPEATING:
            self.calls.append(partial(_repeat_edges, source))
        added = (out, 0.0) if base is None else (base, 1.0)
        self.calls.append(partial(_layer, source.reshape(-1), steps, taps, mix, bias, floor, *added, self.row, out))
        return out

    def _level(self, level: int, values: np.ndarray, coarse: np.ndarray) -> np.ndarray:
        for k in range(DOWN[level]):
            values = self._apply(f"down{level}_{k}", values, level, values)
        if level + 1 < len(WIDTHS):
            pooled = self._array(level + 1, WIDTHS[level])
            self.calls.append(partial(_resample, values, pooled, True))
            below = self._apply(f"enter{level + 1}", pooled, level + 1)
            below = self._level(level + 1, below if level else self._apply("coarse", coarse, 1, below), coarse)
            self.calls.append(partial(_resample, values, self._apply(f"leave{level + 1}", below, level + 1), False))
        for k in range(UP[level]):
            values = self._apply(f"up{level}_{k}", values, level, values)
        return values

    def __call__(self) -> np.ndarray:
        """The scores, with their rim, for what `fine` and `coarse` hold. They are overwritten by the next call."""
        for call in self.calls:
            call()
        return self.scores


_this_thread = threading.local()


def network_for(shape: tuple[int, ...]) -> Network:
    """A `Network`, which this thread keeps for its next window if it is small: fresh memory is slow to touch."""
    if math.prod(shape) > _MOST_KEPT:
        return Network(shape)
    if getattr(_this_thread, "shape", None) != shape:
        _this_thread.shape, _this_thread.network = shape, Network(shape)
    network: Network = _this_thread.network
    return network
