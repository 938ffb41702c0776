import pickle

import numpy as np
import pytest
import skimage
from hypothesis import given
from hypothesis import strategies as some
from hypothesis.extra import numpy as arrays

from napari_spacetime.core.lazy import LazyVolume, window

DATA = np.arange(5 * 4 * 3).reshape(5, 4, 3)


def read(start, stop):
    return DATA[start:stop]


@given(
    key=arrays.basic_indices(DATA.shape, allow_newaxis=True) | arrays.integer_array_indices(DATA.shape),
    time_axis=some.integers(0, 2),
)
def test_indexing_is_numpys(key, time_axis):
    lazy = LazyVolume(lambda a, b: DATA.take(range(a, b), time_axis), DATA.shape, DATA.dtype, time_axis)
    np.testing.assert_array_equal(lazy[key], DATA[key], strict=True)


def test_masks_and_arithmetic_work():
    lazy = LazyVolume(read, DATA.shape, DATA.dtype)
    np.testing.assert_array_equal(lazy[lazy % 7 == 0], DATA[DATA % 7 == 0])
    np.testing.assert_array_equal(lazy + DATA, 2 * DATA)
    assert lazy.max() == DATA.max()


@pytest.mark.parametrize("time_axis", [0, 1])
def test_a_large_volume_loads_in_blocks(time_axis):
    data = np.moveaxis(np.random.default_rng(0).random((37, 3, 100, 100)), 0, time_axis)
    lazy = LazyVolume(lambda a, b: data.take(range(a, b), time_axis), data.shape, data.dtype, time_axis)
    np.testing.assert_array_equal(np.asarray(lazy, np.float32), data.astype(np.float32), strict=True)


def test_only_the_frames_asked_for_are_read():
    reads = []
    lazy = LazyVolume(lambda a, b: reads.append((a, b)) or DATA[a:b], DATA.shape, DATA.dtype)
    (lazy == 3)[[0, 1, 4]]
    assert reads == [(0, 2), (4, 5)]


def test_a_frame_past_the_end_is_refused():
    with pytest.raises(IndexError):
        LazyVolume(read, DATA.shape, DATA.dtype)[5]


def test_a_window_of_an_array_pickles_without_the_rest():
    stack = np.zeros((1000, 8, 8))
    assert len(pickle.dumps(window(stack, 3, 5))) < stack.nbytes / 100


@pytest.mark.parametrize(
    "call",
    [
        skimage.filters.threshold_otsu,
        skimage.filters.threshold_li,
        skimage.filters.median,
        skimage.measure.block_reduce,
        lambda volume: volume.T - volume.std(),
    ],
)
def test_numpy_and_scikit_image_take_it_for_an_array(call):
    frames = np.random.default_rng(0).integers(0, 255, (6, 8, 10), np.uint8)
    lazy = LazyVolume(lambda start, stop: frames[start:stop], frames.shape, frames.dtype)
    np.testing.assert_array_equal(call(lazy), call(frames))
