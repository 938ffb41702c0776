import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as some

import napari_spacetime as st
from napari_spacetime.core.clip import as_clip

GOOD = np.zeros((6, 16, 16))
WITH_NAN = np.where(np.arange(40)[:, None, None] == 13, np.nan, np.zeros((40, 16, 16)))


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
        (WITH_NAN, {}, "NaN"),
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
    np.testing.assert_array_equal(np.asarray(as_clip(stack).data), stack[..., :3])
