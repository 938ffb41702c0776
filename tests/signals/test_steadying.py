"""Shifts, lamps and repeats are found, and what only a part of the view does is left alone."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some

from napari_spacetime.core.clip import as_clip
from napari_spacetime.signals.levels import measure_levels
from napari_spacetime.signals.steadying import measure_any_drift, measure_steadying
from tests.textures import beating, filmed, flickering, moving, side_by_side, travelling

SHAPE = (24, 96, 128)


def steadying_of(stack):
    clip = as_clip(stack)
    return measure_steadying(clip, measure_levels(clip))


@settings(max_examples=8)
@given(seed=some.integers(0, 99), shake=some.floats(0.2, 2), drift=some.floats(-0.06, 0.06))
def test_vibration_and_drift_are_measured(seed, shake, drift):
    path = np.random.default_rng(seed).uniform(-shake, shake, (40, 2)) + drift * np.arange(40)[:, None]
    found = steadying_of(filmed(travelling(seed, path, SHAPE[1:])))
    np.testing.assert_allclose(found.shifts, path - path[20], atol=0.06)


@pytest.mark.parametrize("other", [beating(1, 6, SHAPE), flickering(5, SHAPE), moving(1, 0, 0.1, SHAPE)])
def test_what_half_of_the_view_does_is_neither_shake_nor_lamp(other):
    found = steadying_of(side_by_side(moving(0, shape=SHAPE), other)[0])
    assert not found.shifts.any()
    np.testing.assert_allclose(found.gains, 1, atol=0.01)
    np.testing.assert_allclose(found.offsets, 0, atol=0.01)


@pytest.mark.parametrize("speed", [0.3, 1.5, 7])
def test_drift_of_any_speed_is_measured_when_it_is_asked_for(speed):
    path = np.outer(np.arange(40), [-0.3 * speed, speed])
    clip = as_clip(filmed(travelling(0, path, SHAPE[1:])))
    found = measure_any_drift(clip, measure_levels(clip))
    np.testing.assert_allclose(found.shifts, path - path[20], atol=0.06 * max(speed, 1))


def test_a_wave_is_not_drift():
    t, _, x = np.indices(SHAPE)
    assert not steadying_of(filmed(np.sin(x / 2 + t / 10))).shifts.any()


def test_a_few_patches_that_stay_alike_under_a_panning_camera_make_no_fixed_view():
    scene = moving(0, 0, 4, (24, 240, 320))
    scene[:, :48, :64], scene[:, -48:, -64:] = scene[0, :48, :64].copy(), scene[0, -48:, -64:].copy()
    assert not steadying_of(filmed(scene)).fixed_view
    assert steadying_of(filmed(scene[:1].repeat(24, 0))).fixed_view


def test_a_flow_is_not_drift():
    assert not steadying_of(filmed(moving(0, 0, 0.5, SHAPE))).shifts.any()


@pytest.mark.parametrize("lamp", [1 + 0.05 * np.sin(2.1 * np.arange(24)), np.linspace(1, 0.5, 24)])
def test_relit_frames_differ_by_their_noise_alone(lamp):
    stack = 500 + filmed(moving(0, shape=SHAPE)) * lamp[:, None, None]
    levels = measure_levels(as_clip(stack))
    relit = steadying_of(stack).relight(levels.standardise(stack))
    assert relit.std(0).mean() * levels.contrast < 1.1


def test_repeated_frames_are_marked():
    found = steadying_of(filmed(moving(0, 0, 1)).repeat(3, 0))
    np.testing.assert_array_equal(found.repeats, np.arange(36) % 3 > 0)
