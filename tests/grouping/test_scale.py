"""The working scale is measured from the clip, and the result is in the clip's own pixels."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as some
from hypothesis.extra import numpy as arrays
from scipy import ndimage as ndi

import napari_spacetime as st
from napari_spacetime import scenes
from napari_spacetime.core.clip import Clip
from napari_spacetime.core.progress import silent
from napari_spacetime.grouping.labels import relabelled, tally
from napari_spacetime.grouping.pixels import scale
from tests.textures import filmed, moving

SHAPE = (12, 259, 386)
T, Y, X = np.indices(SHAPE)


@pytest.fixture(autouse=True)
def small_frames_count_as_large(monkeypatch):
    monkeypatch.setattr(scale, "_FEW_PIXELS", 6000)


def smooth(seed, vx):
    """A texture with no detail under four pixels."""
    return ndi.zoom(moving(seed, 0, vx / 4, (12, 65, 97)), (1, 4, 4), order=1)[:, : SHAPE[1], : SHAPE[2]]


def body(radius, edge, vx=3.0):
    return 1 / (1 + np.exp(((np.hypot(Y - 120, X - 170 - vx * T) - radius) / edge).clip(-50, 50)))


STILL, PASSING = smooth(0, 0), smooth(0, 3)
LARGE_THING = filmed(0.3 * STILL + body(60, 2.5) * (2 + 0.5 * smooth(1, 3)), noise=2)


@pytest.mark.parametrize(
    ("clip", "expected"),
    [
        pytest.param(lambda: LARGE_THING, 4, id="a large, soft thing"),
        pytest.param(lambda: filmed(PASSING, noise=0), 4, id="a soft view from a moving camera"),
        pytest.param(lambda: filmed(moving(0, 0, 1, SHAPE), noise=0), 1, id="a fine texture"),
        pytest.param(lambda: filmed(0.3 * STILL + 2 * body(3, 1)), 1, id="a small, soft thing"),
        pytest.param(lambda: filmed(0.3 * STILL + 2 * body(3, 1, vx=0.2)), 1, id="a small, slow thing"),
        pytest.param(lambda: filmed(0.3 * PASSING + 2 * body(3, 0.2, -2), noise=0), 1, id="a speck before a flow"),
        pytest.param(lambda: LARGE_THING[:, :100], 1, id="a small frame"),
    ],
)
def test_bins_are_as_large_as_the_detail_and_the_smallest_thing_allow(clip, expected):
    assert scale.choose_scale(Clip(clip()), None, silent).binning == expected


def test_a_few_small_things_are_binned_further_in_a_long_clip_but_a_crowd_is_not(monkeypatch):
    def binning(places):
        things = sum(np.hypot(Y - y, X - x - 3 * T) < 6 for y, x in places)
        return scale.choose_scale(Clip(filmed(0.2 * moving(0, shape=SHAPE) + 2 * things)), None, silent).binning

    few, crowd = [(60, 50), (180, 250)], [(y, x) for y in range(20, 250, 30) for x in range(20, 340, 30)]
    assert binning(few) == 1
    monkeypatch.setattr(scale, "_FEW_VOXELS", T.size // 4)
    assert (binning(few), binning(crowd)) == (2, 1)


@pytest.mark.parametrize("seed", [0, 1])
def test_a_large_turning_disc_is_a_field_and_is_not_binned_as_a_thing(seed):
    scene = scenes.make("turntable", seed=seed)
    found = st.group(scene.clip)
    assert (found.binning, len(found.regions)) == (1, 2)


def test_a_binned_result_has_the_clips_own_pixels(tmp_path):
    found = st.group(LARGE_THING, pixel_size=0.5)
    labels, (thing,) = np.asarray(found.labels), found.regions[found.regions.alive].itertuples()
    own, true = labels == thing.label, body(60, 1) > 0.5
    assert (found.binning, found.settings.binning, labels.shape) == (4, None, SHAPE)
    assert (own & true).sum() / (own | true).sum() > 0.85
    assert found.regions.voxels.tolist() == np.bincount(labels.ravel())[1:].tolist()
    assert thing.velocity_x == pytest.approx(1.5, rel=0.12)
    assert (thing.y, thing.x) == pytest.approx((Y[own].mean(), X[own].mean()), abs=0.1)
    found.save(tmp_path / "binned.zarr")
    again = st.load(tmp_path / "binned.zarr")
    assert again.binning == 4
    np.testing.assert_array_equal(again.regroup(0.5).labels, labels)


def test_binning_can_be_set_or_turned_off():
    assert [st.group(LARGE_THING[:6, :140, :200], binning=n).binning for n in (1, 3)] == [1, 3]
    with pytest.raises(st.SpacetimeError, match="cannot be downscaled by 16"):
        st.group(LARGE_THING[:, :10], binning=16)


@given(
    pieces=arrays.arrays(
        np.int32, arrays.array_shapes(min_dims=3, max_dims=3, max_side=6), elements=some.integers(0, 2)
    ),
    side=some.integers(2, 8),
    extra=some.tuples(some.integers(0, 1), some.integers(0, 1)),
)
def test_enlarged_pieces_are_counted_exactly_and_keep_the_middle_of_each_bin(pieces, side, extra):
    size = tuple(n * side + more for n, more in zip(pieces.shape[1:], extra, strict=True))
    large = np.asarray(relabelled(pieces, np.arange(3, dtype=np.int32), side, size))
    counted = np.zeros((3, len(pieces)), int)
    piece, frame, pixels, _, x = tally(pieces, side, size, silent).astype(int).T
    counted[piece, frame] = pixels
    np.testing.assert_array_equal(counted, [(large == n).sum((1, 2)) for n in range(3)])
    assert x[piece == 1].sum() == np.nonzero(large == 1)[2].sum()
    rows, columns = (np.arange(n) * side + side // 2 for n in pieces.shape[1:])
    np.testing.assert_array_equal(large[:, rows][:, :, columns], pieces)


def test_enlarged_borders_follow_a_slope_more_closely_than_the_bins_do():
    y, x = np.indices((64, 64))
    true = (y + x > 62).astype(np.int32)
    pieces = (true.reshape(8, 8, 8, 8).mean((1, 3)) > 0.9).astype(np.int32)[None]
    large = np.asarray(relabelled(pieces, np.arange(2), 8, (64, 64)))[0]
    stairs = pieces[0].repeat(8, 0).repeat(8, 1)
    assert np.ptp((large.argmax(1) + np.arange(64))[16:-8]) < np.ptp((stairs.argmax(1) + np.arange(64))[16:-8]) / 2


NUCLEI = scenes.make("nuclei", size=0.4, frames=12).stack
NUCLEI = (255.0 * (NUCLEI - NUCLEI.min()) / np.ptp(NUCLEI)).astype(np.uint8)
FIRE = np.clip(3 * np.arange(256)[:, None] - (0, 255, 510), 0, 255).astype(np.uint8)


@pytest.mark.parametrize("table", [np.outer(range(256), (0, 1, 0)), np.outer(range(256), (1, 0, 1)), FIRE])
def test_a_colour_table_changes_nothing(table):
    grey, shown = (st.group(stack) for stack in (NUCLEI, table.astype(np.uint8)[NUCLEI]))
    living = [np.r_[False, found.regions.alive][np.asarray(found.labels)] for found in (grey, shown)]
    assert not scale.choose_scale(Clip(table[NUCLEI]), 1, silent).colour
    assert (living[0] & living[1]).sum() > 0.8 * (living[0] | living[1]).sum()


def test_a_small_thing_of_another_hue_makes_a_clip_colourful():
    stack = NUCLEI[..., None].repeat(3, 3)
    stack[:, 10:16, 10:16] = 200, 40, 40
    assert scale.choose_scale(Clip(stack), 1, silent).colour


def test_a_plain_border_is_ground_and_changes_no_label():
    framed = st.group(np.pad(NUCLEI, ((0, 0), (9, 20), (30, 0)), constant_values=255))
    labels, plain = np.asarray(framed.labels), st.group(NUCLEI)
    np.testing.assert_array_equal(labels[:, 9:-20, 30:], plain.labels)
    assert framed.regions.voxels.tolist() == np.bincount(labels.ravel())[1:].tolist()
    centres = ndi.center_of_mass(labels > 0, labels, framed.regions.label)
    np.testing.assert_allclose(framed.regions[["y", "x"]], np.array(centres)[:, 1:], atol=0.01)


def test_a_blank_background_is_no_border():
    stack = (200 * (np.hypot(Y - 100, X - 100 - T**2) < 9)).astype(np.uint8)
    assert scale.choose_scale(Clip(stack), 1, silent).box == (0, 0, *SHAPE[1:])
