"""The table, against known values."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some

import napari_spacetime as st
from napari_spacetime.core.clip import as_clip
from tests import textures


def only_region(scene, **keywords):
    regions = st.group(textures.filmed(scene), **keywords).regions
    assert len(regions) == 1
    return regions.iloc[0]


def turn_between(a, b):
    return abs((a - b + 180) % 360 - 180)


@settings(max_examples=15)
@given(speed=some.floats(0.15, 6), degrees=some.floats(0, 360), seed=some.integers(0, 99))
def test_velocity_and_direction(speed, degrees, seed):
    vy, vx = -speed * np.sin(np.radians(degrees)), speed * np.cos(np.radians(degrees))
    region = only_region(textures.moving(seed, vy, vx))
    assert region.kind == "motion"
    assert turn_between(region.direction, degrees) < 4
    assert np.hypot(region.velocity_y - vy, region.velocity_x - vx) < 0.03 + 0.03 * speed


@pytest.mark.parametrize(
    ("kind", "scene"),
    [
        ("static", textures.moving(0)),
        ("scintillation", textures.scintillating(0)),
        ("flicker", textures.flickering(4)),
        ("unstructured", np.zeros(textures.SHAPE)),
    ],
)
def test_kinds_without_a_direction(kind, scene):
    region = only_region(scene)
    assert (region.kind, np.isnan(region.direction)) == (kind, True)
    assert np.isnan(region.frequency) == (kind != "flicker")


@pytest.mark.parametrize(
    ("velocities", "directions"),
    [([(0, 1), (0, -0.7)], (0, 180)), ([(-1.2, 0), (0, 0.8)], (90, 0)), ([(1, -1), (0, 0)], (225, None))],
)
def test_transparency_has_the_directions_of_both_layers(velocities, directions):
    region = only_region(sum(textures.moving(n, *v) for n, v in enumerate(velocities)) / 2**0.5)
    assert region.kind == "transparency"
    assert turn_between(region.direction, directions[0]) < 10
    second = region.second_direction
    assert np.isnan(second) if directions[1] is None else turn_between(second, directions[1]) < 10


@pytest.mark.parametrize("period", [2.5, 6, 13, 31])
@pytest.mark.parametrize("word", ["flicker", "beating"])
def test_frequency_in_hertz(period, word):
    shape = (max(int(3.3 * period), 20), 48, 80)
    scene = textures.flickering(period, shape) if word == "flicker" else textures.beating(0, period, shape)
    regions = st.group(textures.side_by_side(textures.moving(1, shape=shape), scene)[0], fps=200).regions
    (region,) = regions[regions.alive].itertuples()
    assert (region.kind, region.description, region.frequency_unit) == (word, word, "Hz")
    assert region.frequency == pytest.approx(200 / period, rel=0.04)


def test_a_ground_that_something_crosses_again_and_again_is_static():
    shape = (120, 64, 128)
    mask = np.tile(textures.disc(13, 0, 2, (30, *shape[1:])), (4, 1, 1))
    stack = textures.filmed(np.where(mask, textures.moving(0, 0, 2, shape), textures.moving(1, shape=shape)))
    ground = st.group(stack).regions.iloc[0]
    assert (ground.kind, np.isnan(ground.frequency)) == ("static", True)


def test_a_part_of_a_clip_is_described_in_the_sources_frames_and_physical_units():
    shape = (16, 160, 192)
    mask = textures.disc(36, 0, 2, shape)
    stack = textures.filmed(
        np.where(mask, 2 + textures.moving(0, 0, 2, shape) / 2, textures.moving(1, shape=shape) / 2)
    )
    part = as_clip(stack, fps=10, pixel_size=(0.25, 0.5)).select((3, 14), (20, 150, 10, 190), 2)
    thing = st.group(part).regions.iloc[1]
    assert (thing.speed_unit, thing.area_unit, thing.first_frame, thing.last_frame) == ("µm/s", "µm²", 3, 13)
    assert (thing.velocity_x, thing.speed) == pytest.approx((10, 10), rel=0.1)
    assert thing.area == pytest.approx(np.pi * 36**2 * 0.25 * 0.5, rel=0.1)
    assert (thing.y, thing.x) == pytest.approx((80, 96), abs=3)


def test_mean_energies_are_those_of_the_energy_channels():
    stack = textures.filmed(textures.moving(0, 1, 0))
    means = st.group(stack).regions[list(st.CHANNELS)].to_numpy()[0]
    np.testing.assert_allclose(means, st.oriented_energy(stack).channels.mean((1, 2, 3)), atol=0.015)


def test_a_beat_that_fills_the_view_is_no_vibration():
    region = only_region(textures.beating(0, 10, (40, 64, 96)))
    assert (region.kind, region.frequency) == ("beating", pytest.approx(0.1, rel=0.04))
    assert region.speed == pytest.approx(4 * 1.5 / 10, rel=0.15)
