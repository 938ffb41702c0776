import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as some

import napari_spacetime as st
from napari_spacetime.core.clip import as_clip, read_frames

GOOD = np.zeros((6, 16, 16))


@pytest.mark.parametrize("tool", ["oriented_energy", "group"])
@pytest.mark.parametrize(
    ("stack", "keywords", "cause"),
    [
        ("clip.mp4", {}, "open_clip opens files"),
        (GOOD[0], {}, "single picture"),
        (np.zeros((16, 16, 3)), {}, "single picture"),
        (GOOD[:1], {}, "at least 5 frames, and the clip has 1"),
        (GOOD[:, :0], {}, "empty"),
        (np.zeros((6, 2, 16, 16)), {}, r"not the shape \(6, 2, 16, 16\)"),
        (GOOD.astype(complex), {}, "not real numbers"),
        (GOOD * np.nan, {}, "only NaN"),
        ([GOOD[0], GOOD[0, 1:]], {}, "2 different shapes"),
        (np.random.default_rng(0).random((6, 16, 16, 4)), {}, "four channels"),
        (GOOD, {"pixel_size": (1, 1, 1)}, "a height and a width"),
        (np.broadcast_to(0, (6, 9000, 9000)), {}, "over the limit"),
        (GOOD, {"fps": 0}, "frame rate must be a positive number"),
        (GOOD, {"pixel_size": -1}, "pixel size must be a positive number"),
        (GOOD, {"colour": 1}, "no setting 'colour'"),
    ],
)
def test_bad_input_gets_a_sentence_that_names_the_cause(tool, stack, keywords, cause):
    with pytest.raises(st.SpacetimeError, match=cause):
        getattr(st, tool)(stack, **keywords)


def test_a_setting_out_of_range_names_its_limit():
    with pytest.raises(st.SpacetimeError, match=r"granularity cannot be 2: it should be less than or equal to 1"):
        st.group(GOOD, granularity=2)


@given(starts=some.tuples(*[some.integers(0, 3)] * 3), first=some.integers(1, 2), second=some.integers(1, 3))
def test_a_part_of_a_part_knows_its_place_in_the_source(starts, first, second):
    t, y, x = starts
    for axis, places in enumerate(np.indices((12, 40, 44), float)):
        part = as_clip(places).select((t, 11), (y, 39, x, 43), first).select((1, 5), (2, 15, 1, 17), second)
        expected = np.indices(part.shape)[axis] * part.geometry.scale[axis] + part.geometry.translate[axis]
        np.testing.assert_allclose(np.asarray(part.data), expected)


def test_alpha_is_dropped():
    stack = np.random.default_rng(0).random((5, 6, 7, 4))
    stack[..., 3] = 1
    np.testing.assert_array_equal(np.asarray(as_clip(stack).data), stack[..., :3])


@pytest.mark.parametrize("part", [{"frames": (0, 4, 2)}, {"frames": 3}, {"crop": "all"}, {"downscale": 1.5}])
def test_a_bad_part_is_named(part):
    with pytest.raises(st.SpacetimeError, match=f"`{next(iter(part))}` must be"):
        as_clip(GOOD).select(**part)


def test_missing_pixels_are_zero_or_nan_and_the_source_is_unchanged():
    frames = np.array([2, np.nan, -np.inf], np.float32)
    np.testing.assert_array_equal(read_frames(frames), np.float32([2, 0, 0]), strict=True)
    np.testing.assert_array_equal(read_frames(frames, keep_nan=True), [2, np.nan, np.nan])
    assert np.isinf(frames[2])


def test_other_channels_follow_a_selection():
    red = np.random.default_rng(0).random(GOOD.shape)
    part = st.Clip(GOOD, channel_data={"green": GOOD, "red": red}).select((2, None), (None, 8, 4, None))
    assert part.channels["green"] is part
    np.testing.assert_array_equal(part.channels["red"].data, red[2:, :8, 4:])
