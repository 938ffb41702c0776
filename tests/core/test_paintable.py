import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as some
from hypothesis.extra import numpy as some_numpy

import napari_spacetime as st
from napari_spacetime.actions.paintable import Paintable

SHAPE = (4, 5, 6)
BASE = np.arange(120, dtype=np.uint16).reshape(SHAPE) % 7
KEYS = some.one_of(
    some_numpy.basic_indices(SHAPE),
    some_numpy.integer_array_indices(SHAPE, result_shape=some.just((1,))),
    some.sampled_from(
        [BASE > 3, np.s_[:, BASE[0] > 3], np.s_[[3, 1], 1:], np.s_[::-2, [1, 4], 2], np.s_[2, :, [0, 5]]]
    ),
)


@pytest.mark.parametrize("make", [lambda: Paintable(BASE, BASE.dtype), lambda: st.Annotation.from_labels(BASE).labels])
@given(key=KEYS, one_value=some.booleans())
def test_any_assignment_does_what_numpy_does(make, key, one_value):
    volume, expected = make(), BASE.copy()
    value = 9 if one_value else np.arange(np.size(BASE[key])).reshape(np.shape(BASE[key])) + 10
    volume[key] = expected[key] = value
    np.testing.assert_array_equal(volume, expected)
