"""The small filters, against plain NumPy and SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as some
from hypothesis.extra import numpy as arrays
from scipy import ndimage as ndi

from napari_spacetime.core.clip import Clip, to_grey
from napari_spacetime.core.planes import blur, dilate, erode
from napari_spacetime.core.pyramid import pool

SHAPES = arrays.array_shapes(min_dims=3, max_dims=3, max_side=19)


def noise(shape, dtype=np.float32):
    return (255 * np.random.default_rng(sum(shape)).random(shape)).astype(dtype)


def squares(planes, size):
    count, height, width = (len(planes), *(n // size for n in planes.shape[1:3]))
    kept = planes[:, : height * size, : width * size]
    return kept.reshape(count, height, size, width, size, *planes.shape[3:]).mean((2, 4), float)


@given(shape=SHAPES)
def test_blur_dilate_and_erode_are_scipys(shape):
    planes, taps = noise(shape), np.outer([1, 2, 1], [1, 2, 1])[None] / 16
    np.testing.assert_allclose(blur(planes), ndi.correlate(planes, taps, mode="nearest"), rtol=1e-5)
    np.testing.assert_array_equal(dilate(planes), ndi.maximum_filter(planes, (1, 3, 3)))
    np.testing.assert_array_equal(erode(planes), ndi.minimum_filter(planes, (1, 3, 3)))


@given(shape=SHAPES, size=some.integers(1, 8), dtype=some.sampled_from([np.float32, np.float64]))
def test_pool_is_the_mean_of_each_whole_square(shape, size, dtype):
    np.testing.assert_allclose(pool(noise(shape, dtype), size), squares(noise(shape, dtype), size), rtol=1e-5)


@given(size=some.integers(2, 18), colour=some.booleans(), dtype=some.sampled_from(["u1", "u2", "i2", "f4", "?"]))
def test_downscaling_rounds_the_mean_of_each_square(size, colour, dtype):
    frames = np.maximum(noise((2, 19, 37, 3)[: 3 + colour], dtype), noise((2, 19, 37, 3)[: 3 + colour], dtype)[::-1])
    small = np.asarray(Clip(frames).select(downscale=size).data)
    assert small.dtype == frames.dtype
    np.testing.assert_allclose(small, squares(frames, size), atol=1e-4 if dtype == "f4" else 0.5001)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
@given(shape=SHAPES, extra=some.integers(0, 3))
def test_grey_is_luma_filled_out_with_the_edge(dtype, shape, extra):
    frames = noise((*shape, 3), dtype)
    expected = np.pad((frames @ [0.299, 0.587, 0.114] - 100) / 50, [(0, 0), (0, extra), (0, 2 * extra)], "edge")
    np.testing.assert_allclose(to_grey(frames, 100, 1 / 50, expected.shape[1:]), expected, atol=1e-5)
