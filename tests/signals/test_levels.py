"""Levels and noise, on clean clips and on clips with the faults of real cameras."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as some

from napari_spacetime.core.clip import as_clip
from napari_spacetime.signals.levels import measure_levels
from tests.textures import disc, filmed, moving

CLEAN = filmed(moving(0, shape=(24, 96, 128)), noise=2).astype("u2") + 1000


def levels_of(stack):
    return measure_levels(as_clip(stack))


@given(some.integers(0, 999), some.integers(0, 40), some.integers(0, 6), some.integers(0, 9), some.integers(1, 4))
def test_faults_of_the_camera_change_neither_contrast_nor_noise(seed, hot, speck, border, repeats):
    rng, stack = np.random.default_rng(seed), CLEAN.copy()
    stack[:, rng.integers(border, 96, hot), rng.integers(0, 128 - border, hot)] = 65535
    stack[:, 20 : 20 + speck, 30 : 30 + speck] = 65535
    for frame, width in zip(stack, rng.integers(0, border + 1, len(stack)), strict=True):
        frame[:width] = frame[:, 128 - width :] = 0
    levels = levels_of(stack.repeat(repeats, 0))
    assert (levels.contrast, levels.noise) == pytest.approx((30, 2), rel=0.15)
    assert np.abs(levels.standardise(stack)).max() < 6


def test_hot_pixels_of_many_values_are_repaired():
    stack = CLEAN.copy()
    stack[:, 10::20, 10::20] += np.arange(3000, 33000, 1000, "u2").reshape(5, 6)
    assert levels_of(stack).defects.repair(stack).max() <= CLEAN.max()


def test_a_saturated_thing_that_moves_is_no_defect():
    stack = np.where(disc(5, 0, 3, CLEAN.shape), 65535, CLEAN)
    np.testing.assert_array_equal(levels_of(stack).defects.repair(stack), stack)


def test_shot_noise_rises_with_the_level():
    photons = np.broadcast_to(np.linspace(50, 2000, 256), (12, 128, 256))
    levels = levels_of(100 + np.random.default_rng(0).poisson(photons))
    at = (np.array([500, 1800]) + 100 - levels.offset) / levels.contrast
    np.testing.assert_allclose(levels.noise_variance(at) * levels.contrast**2, [500, 1800], rtol=0.25)
