"""Whether the uses of numba's internals in `core/lanes.py` and `core/jit.py` pay.

Each job is the inner loop of one of the package's kernels, written once with them and once in plain numba. Both forms
get the same options of the compiler, and must give the same answer.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numba import float32, uint64

from benchmarks.inputs import sized
from benchmarks.timing import seconds, timed
from napari_spacetime.core.jit import copy_run, kernel
from napari_spacetime.core.lanes import LANES, aligned_zeros, load, load_halves, store, total
from scripts.pages import table

_SIDE, _PATCH, _ROW = sized(512, 64), 8, 32
_REPEATS = sized(200, 1)


@kernel
def _compare_in_lanes(frames: np.ndarray, out: np.ndarray) -> None:
    """The squared difference of each 8 × 8 patch from the next frame's, half a pixel to the right. Flow does this."""
    first, second, width = frames[0], frames[1], frames.shape[2]
    for y in range(0, width - _PATCH, 4):
        for x in range(0, width - _PATCH, 4):
            squares = load(first, 0) * 0
            for row in range(0, _PATCH, 2):
                at = (y + row) * width + x
                moved = 0.5 * (load_halves(second, at, width) + load_halves(second, at + 1, width))
                step = moved - load_halves(first, at, width)
                squares = squares + step * step
            out[y, x] = total(squares)


@kernel
def _compare_plainly(frames: np.ndarray, out: np.ndarray) -> None:
    first, second, width = frames[0].reshape(-1), frames[1].reshape(-1), frames.shape[2]
    for y in range(0, width - _PATCH, 4):
        for x in range(0, width - _PATCH, 4):
            squares = float32(0)
            for row in range(_PATCH):
                for column in range(_PATCH):
                    at = uint64((y + row) * width + x + column)
                    step = float32(0.5) * (second[at] + second[at + uint64(1)]) - first[at]
                    squares += step * step
            out[y, x] = squares


@kernel
def _smooth_in_lanes(frames: np.ndarray, out: np.ndarray) -> None:
    """A recursive filter of 16 interleaved planes, with a rate for each pixel. Follow does this."""
    rates = frames[1].reshape(-1)
    for at in range(LANES, out.size, LANES):
        own = load(frames, at)
        store(out, at, own + (load(out, at - LANES) - own) * rates[uint64(at)])


@kernel
def _smooth_plainly(frames: np.ndarray, out: np.ndarray) -> None:
    values, rates, flat = frames[0].reshape(-1), frames[1].reshape(-1), out.reshape(-1)
    for at in range(LANES, out.size, LANES):
        rate = rates[uint64(at)]
        for k in range(LANES):
            own = values[uint64(at + k)]
            flat[uint64(at + k)] = own + (flat[uint64(at + k - LANES)] - own) * rate


@kernel
def _copy_by_runs(frames: np.ndarray, out: np.ndarray) -> None:
    """Copy the short rows of tiles. Grouping does this along the borders of fields."""
    for at in range(0, out.size, _ROW):
        copy_run(out, at, frames, at, _ROW)


@kernel
def _copy_plainly(frames: np.ndarray, out: np.ndarray) -> None:
    values, flat = frames.reshape(-1), out.reshape(-1)
    for at in range(0, out.size, _ROW):
        for k in range(_ROW):
            flat[uint64(at + k)] = values[uint64(at + k)]


def _repeat(job: Callable[..., None], frames: np.ndarray) -> np.ndarray:
    out = aligned_zeros(_SIDE, _SIDE)
    for _ in range(_REPEATS):
        job(frames, out)
    return out


def _cells(ours: float, plain: float) -> tuple[str, ...]:
    return seconds(ours), seconds(plain), f"{plain / ours:.1f}"


def measure(seed: int) -> str:
    """A row for each use."""
    frames, rows = aligned_zeros(2, _SIDE, _SIDE), []
    frames[:] = np.random.default_rng(seed).random(frames.shape)
    for title, *forms in (
        ("Lanes: comparing patches", _compare_in_lanes, _compare_plainly),
        ("Lanes: a recursive filter", _smooth_in_lanes, _smooth_plainly),
        ("`copy_run`: short rows", _copy_by_runs, _copy_plainly),
    ):
        np.testing.assert_allclose(*(_repeat(form, frames) for form in forms), rtol=1e-4)
        rows.append((title, *_cells(*(timed(partial(_repeat, form, frames))[0] for form in forms))))
    return table(["Use", "With it", "Without", "Ratio"], rows)
