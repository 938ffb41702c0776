from unittest import mock

import dask.array
import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as trials
from hypothesis import strategies as some

import napari_spacetime as st
from napari_spacetime.core import scratch
from napari_spacetime.signals.energy.channels import Recipe
from tests import textures

STACK = textures.filmed(textures.moving(0, 0, 1, (20, 30, 37)))


@pytest.mark.parametrize("settings", [{}, {"smoothing": 2, "scale": 3}])
def test_lazy_channels_equal_those_in_memory(monkeypatch, settings):
    expected = st.oriented_energy(STACK, **settings).channels
    monkeypatch.setattr(scratch, "MEMORY_LIMIT", 0)
    lazy = st.oriented_energy(dask.array.from_array(STACK, (3, 11, 37)), **settings)
    assert not isinstance(lazy.channels, np.ndarray)
    np.testing.assert_array_equal(np.asarray(lazy.channels), expected)
    np.testing.assert_array_equal(lazy.channel("up")[19], expected[2, 19])
    np.testing.assert_array_equal(np.asarray(lazy.channel("flicker")), expected[5])
    for key in (-2, (1, slice(3, 19, 2), 4), (slice(None), 0), (3, ..., 5), (0, [1, 7], slice(None), [2, 3])):
        np.testing.assert_array_equal(lazy.channels[key], expected[key])


@trials(max_examples=10)
@given(some.lists(some.integers(0, len(STACK) - 1), min_size=2, max_size=8))
def test_single_lazy_frames_in_any_order_equal_those_in_memory(frames):
    expected = st.oriented_energy(STACK).channels
    with mock.patch.object(scratch, "MEMORY_LIMIT", 0):
        lazy = st.oriented_energy(STACK).channels
    for t in frames:
        np.testing.assert_array_equal(lazy[:, t], expected[:, t])


def test_six_lazy_channels_of_a_frame_are_computed_once(monkeypatch):
    monkeypatch.setattr(scratch, "MEMORY_LIMIT", 0)
    calls, fill = [], Recipe.fill
    monkeypatch.setattr(Recipe, "fill", lambda *arguments: calls.append(fill(*arguments)))
    energy = st.oriented_energy(STACK)
    assert sum(energy.channel(i)[7] for i in range(6)).mean() > 0.9
    assert len(calls) == 1


def test_smoothing_calms_the_channels():
    rough, calm = (st.oriented_energy(STACK, smoothing=s).channel("right") for s in (0, 3))
    assert calm.std() < 0.5 * rough.std()


def test_a_coarser_scale_sees_faster_motion():
    stack = textures.filmed(textures.moving(0, 0, 4))
    fine, coarse = (st.oriented_energy(stack, scale=s).channels.mean((1, 2, 3)) for s in (1, 4))
    assert coarse.argmax() == 1
    assert coarse[1] - coarse[0] > 1.5 * (fine[1] - fine[0])


def test_grey_in_three_colours_equals_grey():
    colour = np.repeat(STACK[..., None], 3, -1)
    np.testing.assert_allclose(st.oriented_energy(colour).channels, st.oriented_energy(STACK).channels, atol=1e-4)


def test_a_constant_clip_has_no_energy():
    assert st.oriented_energy(np.full((5, 8, 8), 65535, np.uint16)).channels.max() == 0


def test_the_noise_is_measured_and_recorded():
    stack = textures.filmed(textures.moving(0), noise=3)
    assert st.oriented_energy(stack).settings.noise_floor == pytest.approx(3, rel=0.15)


def test_a_coarser_scale_is_interpolated_between_its_pixels():
    channels = st.oriented_energy(STACK, scale=2).channels
    np.testing.assert_allclose(channels[..., 1::2], (channels[..., :-1:2] + channels[..., 2::2]) / 2, atol=1e-6)


def test_a_coarser_scale_does_not_take_fine_stripes_for_broad_ones():
    t, _, x = np.indices((9, 32, 96))
    stripes = np.sin(1.9 * x - t)  # on every fourth pixel, they look 19 pixels wide
    assert st.oriented_energy(stripes, scale=4, noise_floor=0.5).channels.sum(0)[..., 32:64].max() < 0.1


def test_frames_near_the_start_are_nearly_as_in_a_clip_that_starts_earlier():
    stack = textures.filmed(textures.moving(0, 0, 0.3, (20, 30, 37)))
    whole, late = (st.oriented_energy(frames, noise_floor=1).channels for frames in (stack, stack[6:]))
    assert np.abs(late[:, 2] - whole[:, 8]).mean() < 0.002
