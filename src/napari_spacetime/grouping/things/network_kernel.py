"""The steps of the network, each of which computes one row of one layer.

All rows and weights lie in one flat float32 array, and nothing checks its bounds. A row is (width + 2, channels): its
rim lets the 3 × 3 filters read past the edge. Layers put out a multiple of 32 channels.
"""

import numpy as np

from napari_spacetime.core.jit import inlined, kernel
from napari_spacetime.core.lanes import LANES, Lanes, greater, load, store

MIX, FILTER, POOL, ENLARGE = range(4)
"""The kinds of step: mix the channels; filter each over 3 × 3 places first; take the maxima of 2 × 2 places, none of
which is negative; and repeat each place twice."""
STEP = np.dtype(
    [(name, int) for name in ("kind", "width", "before", "after", "across", "deep", "first", "second", "third")]
    + [(name, int) for name in ("base", "out", "taps", "mix", "bias", "rectified", "repeating")]
)
"""The channels `before` and `after` a step; the distances `across` the places and `deep` through the channels of its
source; where the rows of that source, the row that is added, the result and the weights begin; whether a mixture is
kept from being negative; and whether the result's rim repeats its edge, or stays zero."""
RUN = 4
"""Places that are mixed at once, so that each weight is loaded once for all of them."""


@inlined
def _filter(memory: np.ndarray, s: np.void, to: int) -> None:
    n, first, second, third = s["before"], s["first"], s["second"], s["third"]
    for c in range(0, n, LANES):
        taps = s["taps"] + c
        t0, t1, t2 = load(memory, taps), load(memory, taps + n), load(memory, taps + 2 * n)
        t3, t4, t5 = load(memory, taps + 3 * n), load(memory, taps + 4 * n), load(memory, taps + 5 * n)
        t6, t7, t8 = load(memory, taps + 6 * n), load(memory, taps + 7 * n), load(memory, taps + 8 * n)
        one = two = t0 * 0
        for x in range(s["width"] + 2):  # each column is read once, and adds to three places
            at = x * n + c
            top, middle, bottom = load(memory, first + at), load(memory, second + at), load(memory, third + at)
            store(memory, to + max(x - 2, 0) * n + c, two + t2 * top + t5 * middle + t8 * bottom)
            two = one + t1 * top + t4 * middle + t7 * bottom
            one = t0 * top + t3 * middle + t6 * bottom


@inlined
def _finish(memory: np.ndarray, value: Lanes, floor: float, base: int, out: int) -> None:
    store(memory, out, greater(value, floor) + load(memory, base))


@inlined
def _mix(memory: np.ndarray, s: np.void, source: int) -> None:
    width, before, after, across, deep = s["width"], s["before"], s["after"], s["across"], s["deep"]
    base, out, mix, bias, floor = s["base"], s["out"], s["mix"], s["bias"], 0.0 if s["rectified"] else -np.inf
    for start in range(0, width, RUN):
        x = max(min(start, width - RUN), 0)
        for c in range(0, after, 2 * LANES):
            a0 = a1 = a2 = a3 = load(memory, bias + c)
            b0 = b1 = b2 = b3 = load(memory, bias + c + LANES)
            for k in range(before):
                weights, at = mix + k * after + c, source + x * across + k * deep
                a, b = load(memory, weights), load(memory, weights + LANES)
                v0, v1 = memory[np.uint64(at)], memory[np.uint64(at + across)]
                v2, v3 = memory[np.uint64(at + 2 * across)], memory[np.uint64(at + 3 * across)]
                a0, a1, a2, a3 = a0 + a * v0, a1 + a * v1, a2 + a * v2, a3 + a * v3
                b0, b1, b2, b3 = b0 + b * v0, b1 + b * v1, b2 + b * v2, b3 + b * v3
            sums = ((a0, b0), (a1, b1), (a2, b2), (a3, b3))
            for i in range(min(RUN, width)):
                to = (x + 1 + i) * after + c
                _finish(memory, sums[i][0], floor, base + to, out + to)
                _finish(memory, sums[i][1], floor, base + to + LANES, out + to + LANES)


@kernel
def run_steps(steps: np.ndarray, memory: np.ndarray, filtered: int) -> None:
    """Take the `steps`, of dtype STEP, in order. At `filtered` there is room for one row."""
    for s in steps:
        kind, n, first, second, base, out = s["kind"], s["after"], s["first"], s["second"], s["base"], s["out"]
        if kind == FILTER:
            _filter(memory, s, filtered)
        if kind <= FILTER:
            _mix(memory, s, filtered if kind == FILTER else first + s["across"])
        for x in range(s["width"] if kind > FILTER else 0):
            for c in range(n, 2 * n, LANES):
                if kind == POOL:
                    at = 2 * x * n + c
                    left = greater(load(memory, first + at), load(memory, second + at))
                    value = greater(left, greater(load(memory, first + at + n), load(memory, second + at + n)))
                else:
                    value = load(memory, base + x * n + c) + load(memory, first + x // 2 * n + c)
                store(memory, out + x * n + c, value)
        for c in range(out, out + n * s["repeating"], LANES):
            store(memory, c, load(memory, c + n))
            store(memory, c + (s["width"] + 1) * n, load(memory, c + s["width"] * n))
