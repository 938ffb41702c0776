import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as some

import napari_spacetime as st
from napari_spacetime.signals.energy.raw import noise_gain, raw_energy
from tests import textures
from tests.signals.energy import reference


def channels(stack, **settings):
    return np.asarray(st.oriented_energy(stack, **settings).channels)


@pytest.mark.parametrize("shape", [(9, 11, 13), (9, 53, 5), (9, 3, 261)], ids=["small", "tall", "wide"])
def test_the_kernel_follows_equations_1_to_4_across_tiles_and_edges(shape):
    stack = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    expected = reference.raw(stack)[:, 4]
    np.testing.assert_allclose(raw_energy(stack)[:, 4], expected, atol=2e-3 * expected.max())


def test_normalisation_follows_equation_5():
    stack = 100 + 3 * np.random.default_rng(1).normal(size=(9, 10, 12))
    expected = reference.normalised(stack - 100, floor=noise_gain() * 2**2)
    np.testing.assert_allclose(channels(stack, noise_floor=2)[:, 4], expected[:, 4], atol=1e-3)


@pytest.mark.parametrize(
    ("name", "velocity"), [("left", (0, -1)), ("right", (0, 1)), ("up", (-1, 0)), ("down", (1, 0)), ("static", (0, 0))]
)
def test_each_motion_peaks_in_its_channel_from_the_first_frame_to_the_last(name, velocity):
    means = channels(textures.filmed(textures.moving(0, *velocity))).mean((2, 3))
    assert (means.argmax(0) == st.CHANNELS.index(name)).all()
    assert np.abs(means - means[:, [6]]).max() < 0.03


def test_a_flashing_light_peaks_in_flicker():
    assert (channels(textures.filmed(textures.flickering(5))).mean((2, 3)).argmax(0) == 5).all()


def test_the_energy_of_a_grating_does_not_depend_on_its_phase():
    t, _, x = np.indices((9, 4, 64))
    right = raw_energy(np.sin(1.0 * (x - t)))[1, 4, :, 8:-8]
    assert np.ptp(right) < 0.15 * right.mean()


@given(gain=some.floats(1e-6, 1e6), offset=some.floats(-1e3, 1e3), seed=some.integers(0, 9))
def test_gain_and_offset_change_nothing(gain, offset, seed):
    stack = np.random.default_rng(seed).normal(size=(6, 12, 12))
    np.testing.assert_allclose(channels(gain * (stack + offset)), channels(stack), atol=1e-4)


@given(shape=some.tuples(some.integers(5, 11), some.integers(1, 20), some.integers(5, 20)), seed=some.integers(0, 9))
def test_mirrors_and_reversed_time_swap_the_channels(shape, seed):
    stack = np.random.default_rng(seed).normal(size=shape)
    plain = channels(stack, noise_floor=0.1)
    mirrored, backwards = channels(stack[..., ::-1], noise_floor=0.1), channels(stack[::-1], noise_floor=0.1)
    np.testing.assert_allclose(mirrored[[1, 0, 2, 3, 4, 5], ..., ::-1], plain, atol=1e-4)
    np.testing.assert_allclose(backwards[[1, 0, 3, 2, 4, 5], ::-1], plain, atol=1e-4)
    assert plain.min() >= 0
    assert plain.sum(0).max() <= 1 + 1e-5
