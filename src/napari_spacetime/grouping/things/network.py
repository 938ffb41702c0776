"""A small convolutional network that tells, for each pixel, dead ground from live fields and single things.

It is a U-Net (Ronneberger, Fischer and Brox 2015) of separable layers. Its inputs are the measurements of `inputs`,
not the picture. `scripts/fit_grouping` fits its weights.

A row of a layer is computed only when the next layer needs it, and its memory is reused once it has been read. So the
work stays in the processor's cache, and a large frame takes little memory.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from napari_spacetime.core.lanes import LANES, aligned_zeros
from napari_spacetime.grouping.fitted import WEIGHTS
from napari_spacetime.grouping.things.network_kernel import ENLARGE, FILTER, MIX, POOL, RUN, STEP, run_steps

WIDTHS = (32, 32, 64, 64, 64)
"""The channels of each level, from half size down. Each is a multiple of 32."""
DOWN, UP = (1, 2, 2, 2, 3), (2, 2, 2, 1, 0)
"""The spatial layers of each level, before and after the levels below it."""
FIRST_REPEATING = 2
"""From this level down, filters see the edge repeated beyond it, and above it zeros. Fitted on small pictures, the
coarse levels would otherwise come to rely on seeing an edge."""
OUTPUTS = 20
"""Scores of dead, field, thing and beating, then of contact between things; each for the 2 × 2 pixels of a place."""

_INPUTS = ("fine", "coarse")
"""The layers that read the input planes of the first two levels."""
_BAND_PLACES = 2**13
"""The scores that are handed on at once take a megabyte."""


@dataclass(frozen=True, eq=False)
class _Layer:
    """What a `kind` of step makes of the `source`, or of the input planes if there is none, plus the `base`."""

    name: str
    kind: int
    level: int
    channels: int
    source: "_Layer | None"
    base: "_Layer | None" = None


_Row = tuple[_Layer, int]


def _level(level: int, values: _Layer) -> _Layer:
    """One level of the U-Net, with those below it."""
    width, deeper = WIDTHS[level], level + 1
    for k in range(DOWN[level]):
        values = _Layer(f"down{level}_{k}", FILTER, level, width, values, values)
    if deeper < len(WIDTHS):
        below = _Layer(f"enter{deeper}", MIX, deeper, WIDTHS[deeper], _Layer("", POOL, deeper, width, values))
        below = _level(deeper, below if level else _Layer("coarse", MIX, deeper, WIDTHS[deeper], None, below))
        values = _Layer("", ENLARGE, level, width, _Layer(f"leave{deeper}", MIX, deeper, width, below), values)
    for k in range(UP[level]):
        values = _Layer(f"up{level}_{k}", FILTER, level, width, values, values)
    return values


_HEAD = _Layer("head", MIX, 0, 2 * LANES, _level(0, _Layer("fine", MIX, 0, WIDTHS[0], None)))


def _rows_in_order(heights: list[int]) -> dict[_Row, list[_Row | None]]:
    """Every row, after those that it reads: its base, and up to three of its source. None is a row of zeros."""
    order: dict[_Row, list[_Row | None]] = {}

    def need(layer: _Layer | None, y: int, repeating: bool = False) -> _Row | None:
        if layer is None or not (repeating or 0 <= y < heights[layer.level]):
            return None
        y = min(max(y, 0), heights[layer.level] - 1)
        if (layer, y) not in order:
            lines = {MIX: [y], FILTER: [y - 1, y, y + 1], POOL: [2 * y, 2 * y + 1], ENLARGE: [y // 2]}[layer.kind]
            sources = [need(layer.source, line, layer.level >= FIRST_REPEATING) for line in lines]
            order[layer, y] = [need(layer.base, y), *(sources * 3)[:3]]
        return layer, y

    for y in range(heights[0]):
        need(_HEAD, y)
    return order


class _Schedule:
    """The steps for frames of one size, and the places in one flat array of all that they read and write."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        sizes = [tuple(-(-n >> level) for n in shape) for level in range(len(WIDTHS))]
        order, self.size = _rows_in_order([height for height, _ in sizes]), 0
        self.filtered, zeros = (self._reserve((shape[1] + 2) * max(WIDTHS)) for _ in range(2))
        self.weights = {name: self._reserve(values.size) for name, values in WEIGHTS.items()}
        shapes = {name: (len(WEIGHTS[f"{name}.mix"]), *size) for name, size in zip(_INPUTS, sizes, strict=False)}
        shapes["head"] = (band := max(_BAND_PLACES // shape[1], 1), shape[1] + 2, _HEAD.channels)
        self.arrays = {name: (self._reserve(math.prod(size)), size) for name, size in shapes.items()}

        places: dict[_Row | None, int] = {None: zeros}
        readers = Counter(row for reads in order.values() for row in reads)
        free: dict[tuple[int, int], list[int]] = defaultdict(list)
        bands: list[list[tuple[int, ...]]] = [[]]
        for (layer, y), reads in order.items():
            (height, width), spare = sizes[layer.level], free[layer.level, layer.channels]
            length = (width + 2) * layer.channels  # with a rim at both ends
            if layer is _HEAD:
                out = self.arrays["head"][0] + y % band * length
            else:
                out = places[layer, y] = spare.pop() if spare else self._reserve(length)
            base, *sources = (places[row] for row in reads)
            if layer.source is None:
                (planes, (before, *_)), across, deep = self.arrays[layer.name], 1, height * width
                sources = [planes + y * width - across] * 3
            else:
                before, across, deep = layer.source.channels, layer.source.channels, 1
            weights = (self.weights.get(f"{layer.name}.{part}", 0) for part in ("taps", "mix", "bias"))
            flags = layer is not _HEAD, layer.level >= FIRST_REPEATING
            bands[-1].append(
                (layer.kind, width, before, layer.channels, across, deep, *sources, base, out, *weights, *flags)
            )
            if layer is _HEAD and (y + 1) % band == 0 and y + 1 < height:
                bands.append([])
            for row in reads:
                readers[row] -= 1
                if row and not readers[row]:
                    free[row[0].level, row[0].channels].append(places[row])
        self.bands = [np.array(steps, STEP) for steps in bands]
        self._reserve(RUN * max(WIDTHS))  # a row of under RUN places is read past its end

    def _reserve(self, size: int) -> int:
        at, self.size = self.size, self.size + -(-size // LANES) * LANES
        return at


_schedule = lru_cache(4)(_Schedule)


class Network:
    """Runs the network on frames of one size. It reuses its memory, so each thread needs its own."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        """`shape` is that of the half-size planes."""
        self.schedule = schedule = _schedule(shape)
        self.memory = aligned_zeros(schedule.size)
        for name, at in schedule.weights.items():
            self.memory[at : at + WEIGHTS[name].size] = WEIGHTS[name].ravel()
        self.fine, self.coarse, self.scores = (
            self.memory[at : at + math.prod(size)].reshape(size) for at, size in schedule.arrays.values()
        )

    def __call__(self) -> Iterator[tuple[int, np.ndarray]]:
        """The scores for what `fine` and `coarse` hold, in bands: the first row of each, and (y, x + 2, channels).

        A band has a rim at both ends of each row, and is overwritten by the next.
        """
        for n, steps in enumerate(self.schedule.bands):
            run_steps(steps, self.memory, self.schedule.filtered)
            top = n * len(self.scores)
            yield top, self.scores[: self.fine.shape[1] - top]
