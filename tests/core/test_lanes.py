"""The vector type rests on numba's internals, so a new numba that breaks it should fail here, by name."""

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as some
from hypothesis.extra.numpy import arrays

from napari_spacetime.core import lanes
from napari_spacetime.core.jit import copy_run
from napari_spacetime.core.lanes import LANES, above, equal, greater, lesser, load, load_halves, store, total

# Quarters, whose sums and products are exact in any order, and few enough that some are equal.
VALUES = arrays(np.float32, 3 * LANES, elements=some.integers(-12, 12).map(lambda n: n / 4))
PLACES = some.integers(0, 2 * LANES)


@numba.njit
def calculate(values, first, second, number, out):
    a, b = load(values, first), load(values, second)
    results = (
        *(a + b, a - b, a * b, a / (b * b + 1)),
        *(lesser(a, b), greater(a, b), equal(a, b), above(a, b)),
        *(number - a, a - number, above(number, a), load_halves(values, first, second - first)),
    )
    for row, result in enumerate(results):
        store(out, 1 + row * LANES, result)
    return total(a)


@given(VALUES, PLACES, PLACES, some.integers(-3, 3))
def test_each_operation_is_numpys_at_any_alignment(values, first, second, number):
    a, b = values[first : first + LANES], values[second : second + LANES]
    expected = [a + b, a - b, a * b, a / (b * b + 1), np.minimum(a, b), np.maximum(a, b), a == b, a > b]
    expected += [number - a, a - number, number > a, np.concatenate([a[:8], b[:8]])]
    out = np.full(len(expected) * LANES + 2, 99, np.float32)
    assert calculate(values, first, second, number, out) == a.sum()
    np.testing.assert_allclose(out[1:-1].reshape(-1, LANES), expected, rtol=1e-6)
    assert out[0] == out[-1] == 99


@pytest.mark.parametrize("array", [np.zeros(32), np.zeros(64, np.float32)[::2]], ids=["float64", "strided"])
def test_an_array_that_would_be_misread_does_not_compile(array):
    with pytest.raises((TypeError, numba.NumbaError), match="C-ordered float32"):
        numba.njit(lambda values: total(load(values, 0)))(array)


def test_lanes_do_not_exist_in_python():
    with pytest.raises(TypeError, match="only inside kernels"):
        lesser(1, 2)


@given(some.lists(some.integers(1, 9), min_size=1, max_size=3))
def test_aligned_zeros_start_on_a_cache_line(shape):
    zeros = lanes.aligned_zeros(*shape)
    assert (zeros.shape, zeros.dtype, zeros.ctypes.data % 64, zeros.any()) == (tuple(shape), np.float32, 0, False)
    assert zeros.flags.c_contiguous


def test_a_run_is_copied_between_flat_positions():
    source, target = np.arange(12, dtype=np.uint16).reshape(3, 4), np.zeros((2, 4), np.uint16)
    numba.njit(lambda into, out_of: copy_run(into, 3, out_of, 6, 4))(target, source)
    assert target.tolist() == [[0, 0, 0, 6], [7, 8, 9, 0]]
