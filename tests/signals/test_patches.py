"""Aligning patches, and reversing their flow."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as some

from napari_spacetime.core.pyramid import pyramid
from napari_spacetime.signals.motion.patches import flow_levels, patch_flow, reverse_flow
from tests.textures import moving


@given(vy=some.floats(-5, 5), vx=some.floats(-5, 5))
def test_patches_find_a_shift_to_a_tenth_of_a_pixel(vy, vx):
    frames = moving(0, vy, vx, (2, 64, 96)).astype(np.float32)
    flow = patch_flow(pyramid(frames, flow_levels(frames.shape))[1], np.array([0]), np.array([1]), 1e-4)[0][0]
    assert np.median(np.hypot(flow[..., 0] - vy, flow[..., 1] - vx)) < 0.1


def test_a_reversed_flow_leads_back_from_where_a_thing_arrived():
    flow, back = np.zeros((2, 8, 8, 4), np.float32)
    flow[2, 3] = (4.2, 8.1, 0.5, 2)
    reverse_flow(flow, back)
    np.testing.assert_array_equal(back[3, 5], flow[2, 3] * (-1, -1, 1, 1))
    assert np.count_nonzero(back[..., 0]) == 2
