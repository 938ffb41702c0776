import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some
from scipy import ndimage

from napari_spacetime.signals.motion.dense import cells_to_field, flow_between

INNER = np.s_[12:-12, 12:-12]


def field_between(first, second, noise=0.0):
    return cells_to_field(flow_between(first, second, noise).cells, first.shape)


def texture(shape=(96, 110)):
    rng = np.random.default_rng(0)
    picture = sum(ndimage.gaussian_filter(rng.normal(size=shape), width) * width for width in (1, 2, 5))
    return 100 + 30 * picture / picture.std()


def seen_before(picture, field):
    return ndimage.map_coordinates(picture, np.indices(picture.shape) + np.moveaxis(field, -1, 0), mode="nearest")


@settings(max_examples=15, deadline=None, derandomize=True)
@given(some.floats(-5, 5), some.floats(-5, 5), some.floats(-0.05, 0.05), some.floats(0.8, 1.3), some.integers(-9, 9))
def test_shift_and_shear_are_found_under_any_light(dy, dx, shear, gain, exponent):
    second = texture()
    y, x = np.indices(second.shape)
    field = np.stack([dy + shear * (x - 55), dx + shear * (y - 48)], -1)
    found = field_between(seen_before(second, field) * 10.0**exponent, gain * second * 10.0**exponent)
    assert np.linalg.norm(found - field, axis=-1)[INNER].mean() < 0.06


def test_the_field_lies_as_the_first_frame_does_and_keeps_a_border():
    ground, thing = texture(), texture()[::-1]
    y, x = np.indices(ground.shape)
    first, second = (np.where(np.hypot(y - 48, x - 50 - s) < 22, np.roll(thing, s, 1), ground) for s in (0, 4))
    found, radius = field_between(first, second, 1), np.hypot(y - 48, x - 50)
    assert np.median(np.abs(found[(radius > 12) & (radius < 18)] - [0, 4])) < 0.05
    assert np.abs(found[radius > 34]).max() < 0.2


def test_a_flash_and_noise_are_no_motion():
    disc = np.hypot(*(np.indices((64, 64)) - 32)) < 9
    noise = np.random.default_rng(0).normal(size=(2, 64, 64))
    flow = flow_between(20 + 80 * disc + noise[0], 20 + 230 * disc + noise[1], 1)
    assert np.abs(cells_to_field(flow.cells, disc.shape)[disc]).mean() < 0.1
    assert flow.texture[:3].mean() == pytest.approx(1, abs=0.2) and flow.texture[6, 8] > 100


@pytest.mark.parametrize("shape", [(1, 1), (5, 40), (12, 12), (13, 27)])
def test_small_and_blank_frames_stand_still(shape):
    for frame in np.zeros(shape, np.uint8), np.random.default_rng(0).integers(0, 255, shape, np.uint8):
        np.testing.assert_allclose(field_between(frame, frame), np.zeros((*shape, 2)), atol=0.01)
