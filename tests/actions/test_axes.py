import dask.array as da
import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as some
from napari.layers import Image, Points

from napari_spacetime.actions import read_source
from napari_spacetime.actions.axes import Axes, choose_axes
from napari_spacetime.actions.paintable import Paintable
from napari_spacetime.errors import SpacetimeError


@pytest.mark.parametrize(
    ("shape", "keywords", "expected"),
    [
        ((9, 20, 30), {}, Axes()),
        ((9, 40, 50, 3), {"rgb": True}, Axes()),
        ((9, 2, 20, 30), {}, Axes(0, 2, 3, ((1, 0),))),
        ((2, 9, 20, 30), {}, Axes(1, 2, 3, ((0, 0),))),
        ((9, 30, 20, 30), {}, Axes(0, 2, 3, ((1, 0),))),
        ((9, 20, 30, 2), {}, Axes(0, 1, 2, ((3, 0),))),
        ((1, 1, 9, 20, 30), {}, Axes(2, 3, 4, ((0, 0), (1, 0)))),
        ((30, 9, 20, 30), {"axis_labels": ("z", "?", "y", "x")}, Axes(1, 2, 3, ((0, 15),))),
        ((30, 3, 20, 30), {"units": ("um", "ms", "um", "um")}, Axes(1, 2, 3, ((0, 0),))),
        ((20, 30, 9), {"axis_labels": ("y", "x", "time")}, Axes(2, 0, 1)),
    ],
)
def test_the_guess_of_the_axes(shape, keywords, expected):
    assert choose_axes(Image(np.zeros(shape, np.uint8), **keywords)) == expected


@pytest.mark.parametrize("wrap", [np.asarray, da.from_array, zarr.array, lambda data: [data, data[..., ::2, ::2]]])
def test_every_kind_of_array_gives_its_finest_frames(wrap):
    data = np.random.default_rng(0).integers(0, 4096, (2, 6, 20, 30), np.uint16)
    clip = read_source(Image(wrap(data)), indices={0: 1}).clip
    assert np.array_equal(clip.data, data[1])


def test_calibration_comes_from_scale_and_units():
    layer = Image(np.zeros((6, 8, 9)), scale=(40, 0.5, 250), units=("ms", "um", "nm"))
    geometry = read_source(layer).clip.geometry
    assert (geometry.fps, *geometry.pixel_size, geometry.unit) == (25, 0.5, pytest.approx(0.25), "micrometer")
    assert read_source(layer, fps=3).clip.fps == 3


def test_a_scale_without_units_is_no_calibration():
    clip = read_source(Image(np.zeros((6, 8, 9)), scale=(0.2, 3, 3))).clip
    assert (clip.fps, clip.pixel_size) == (None, None)


@pytest.mark.parametrize(
    ("make", "options", "complaint"),
    [
        (lambda: Image(np.zeros((8, 9))), {}, "single picture"),
        (lambda: Image(np.zeros((40, 50, 3), np.uint8), rgb=True), {}, "single picture"),
        (lambda: Points(np.zeros((2, 3))), {}, "Choose an image layer"),
        (lambda: Image(np.zeros((6, 8, 9))), {"time_axis": 3}, "cannot be axis 3"),
        (lambda: Image(np.zeros((6, 2, 8, 9))), {"indices": {1: 2}}, "no index 2"),
    ],
)
def test_an_unusable_layer_is_refused(make, options, complaint):
    with pytest.raises(SpacetimeError, match=complaint):
        read_source(make(), **options)


@given(some.permutations(range(4)), some.booleans(), some.data())
def test_a_paintable_view_acts_as_an_array_would(order, plain, data):
    axes = Axes() if plain else Axes(*order[:3], fixed=((order[3], 0),))
    base = np.arange(60, dtype=np.uint16).reshape(3, 4, 5)
    base.flags.writeable = False
    lazy, array = axes.embed(Paintable(base, np.uint16)), axes.embed(base.copy())

    def index(n):
        return some.integers(-n, n - 1) | some.builds(slice, some.integers(0, n - 1), some.integers(1, n))

    voxels = axes.index(np.array([0, 2, 2]), np.array([1, 3, 0]), np.array([4, 0, 2]))
    for key in (data.draw(some.tuples(*map(index, array.shape))), voxels, ...):
        assert np.array_equal(lazy[key], array[key])
        lazy[key] = array[key] = array[key] + 100
        assert np.array_equal(lazy, array)
    assert np.array_equal(axes.extract(lazy), axes.extract(array))
    assert axes.extract(array).shape == base.shape
