"""What is alive in laboratory scenes, and that the faults of a recording do not change it."""

import numpy as np
import pytest
from scipy import ndimage as ndi

import napari_spacetime as st
from napari_spacetime import scenes
from napari_spacetime.core.geometry import Geometry
from tests import textures


def alive(found):
    return np.r_[False, found.regions.alive][np.asarray(found.labels)]


def iou(first, second):
    return (first & second).sum() / (first | second).sum()


def with_fault(stack, fault):
    rng, stack = np.random.default_rng(0), stack.astype(np.float32)
    t = np.arange(len(stack))[:, None, None]
    if fault == "hot pixels":
        stack[:, rng.integers(0, stack.shape[1], 30), rng.integers(0, stack.shape[2], 30)] = 65535
    elif fault == "speck":
        stack[:, 3:8, 3:8] = 65535
    elif fault in ("zero border", "NaN border"):
        for frame, width in zip(stack, rng.integers(1, 5, len(stack)), strict=True):
            frame[:width] = frame[:, -width:] = 0 if fault == "zero border" else np.nan
    elif fault == "text":
        stack[:, 4:11, 4:40] = np.where(rng.random((7, 36)) < 0.4, stack.max(), stack[:, 4:11, 4:40])
    elif fault in ("vibration", "drift"):
        path = rng.uniform(-0.5, 0.5, (len(stack), 2)) if fault == "vibration" else (t[:, 0] - t.mean()) * (0.02, 0.03)
        stack = np.array([ndi.shift(frame, by, mode="nearest") for frame, by in zip(stack, path, strict=True)])
    elif fault in ("flicker", "bleaching"):
        stack = 400 + (stack - 400) * (1 + 0.04 * np.sin(2.1 * t) if fault == "flicker" else 1 - 0.3 * t / len(t))
    return stack


FAULTS = ["hot pixels", "speck", "zero border", "NaN border", "text", "vibration", "drift", "flicker", "bleaching"]
HEART = scenes.make("heartbeat", size=0.4, frames=72)


@pytest.mark.parametrize("fault", ["none", *FAULTS])
@pytest.mark.parametrize("name", ["nuclei", "heartbeat"])
def test_a_dead_sample_stays_dead(name, fault):
    frame = scenes.make(name, size=0.5, frames=1).stack[0]
    dead = frame + np.random.default_rng(1).normal(0, 0.005 * np.ptp(frame), (24, *frame.shape))
    assert not st.group(with_fault(dead, fault)).regions.alive.any()


@pytest.mark.parametrize("fault", ["none", *FAULTS])
def test_a_beating_tissue_is_one_region_whatever_the_fault(fault):
    found = st.group(with_fault(HEART.stack, fault), fps=30)
    (tissue,) = found.regions[found.regions.alive].itertuples()
    assert (tissue.kind, tissue.description) == ("beating", "beating")
    assert iou(alive(found), HEART.truth == 2) > 0.85


def test_each_nucleus_is_a_region_with_its_outline_and_speed():
    scene = scenes.make("nuclei", frames=24)
    found = st.group(scene.clip)
    labels, things = np.asarray(found.labels), found.regions[found.regions.alive]
    assert (len(things), things.thing.all(), set(things.kind)) == (15, True, {"motion"})
    for number in range(2, 17):
        body = scene.truth == number
        label = np.bincount(labels[body]).argmax()
        assert iou(labels == label, body) > 0.8
        path = np.array([ndi.center_of_mass(frame) for frame in body])
        speed = np.hypot(*np.diff(path, axis=0).T).mean() * 0.65 / 10
        assert found.regions.speed[label - 1] == pytest.approx(speed, rel=0.15)


def test_neurons_that_flash_are_found_and_silent_ones_are_not():
    scene = scenes.make("calcium", frames=100)
    found = st.group(scene.clip)
    assert found.regions[found.regions.alive].kind.tolist() == ["flicker"] * 12
    assert iou(alive(found), scene.truth > 1) > 0.7


@pytest.mark.parametrize(
    ("path", "frequency"),
    [
        (0.5 * np.sin(2 * np.pi * np.arange(60) / 10), 0.1),
        (2 * np.exp(-((np.arange(200) % 50 - 25) ** 2) / 8), 0.02),
        (3 * np.sin(2 * np.pi * np.arange(400) / 130), 1 / 130),
    ],
    ids=["half a pixel", "twitch", "slow"],
)
def test_small_brief_and_slow_beats(path, frequency):
    shape = (len(path), 64, 64)
    beat = textures.travelling(0, np.outer(path, (0, 1)), shape[1:])
    found = st.group(textures.filmed(np.where(textures.disc(18, shape=shape), beat, textures.texture(0, shape[1:]))))
    (region,) = found.regions[found.regions.alive].itertuples()
    assert (region.kind, region.frequency) == ("beating", pytest.approx(frequency, rel=0.05))


@pytest.mark.parametrize(("seed", "pixels", "period"), [(0, 1, 25), (1, 2, 50), (2, 1, 50)])
def test_a_tissue_has_no_holes_while_it_rests_between_twitches(seed, pixels, period):
    path = pixels * np.exp(-((np.arange(150) % period - period / 2) ** 2) / 8)
    shape = (len(path), 96, 96)
    beat, still = textures.travelling(seed, np.outer(path, (0, 1)), shape[1:]), textures.texture(seed, shape[1:])
    living = alive(st.group(textures.filmed(np.where(textures.disc(26, shape=shape), beat, still), noise=1)))
    assert living[textures.disc(18, shape=shape)].mean() > 0.999
    assert not living[~textures.disc(32, shape=shape)].any()


def test_granularity_never_changes_what_is_alive():
    stack = scenes.make("garden", size=0.5, frames=16).stack
    found = st.group(stack)
    for granularity in (0, 0.3, 0.7, 1):
        np.testing.assert_array_equal(alive(found.regroup(granularity)), alive(found))
    assert iou(alive(st.group(stack, granularity=0.8)), alive(found)) > 0.99


CURRENTS = scenes.make("currents", size=0.4, frames=16).stack


def test_repeated_frames_change_no_label_and_no_speed():
    once, thrice = st.group(CURRENTS, fps=10), st.group(CURRENTS.repeat(3, 0), fps=30)
    assert np.mean(np.asarray(thrice.labels) == np.asarray(once.labels).repeat(3, 0)) > 0.995
    np.testing.assert_allclose(thrice.regions.speed, once.regions.speed, rtol=0.01)
    assert thrice.regions.last_frame.tolist() == [47] * 3


def test_dropped_frames_change_no_speed():
    kept = np.r_[0:8, 13:24]
    stack = textures.filmed(textures.moving(0, 0, 1, (24, 64, 96)))[kept]
    assert st.group(st.Clip(stack, Geometry().with_times(kept / 10))).regions.speed[0] == pytest.approx(10, rel=0.03)


@pytest.mark.parametrize(("grain", "strength", "lives"), [(3, 0.3, True), (0, 0, False)], ids=["steam", "none"])
def test_a_wide_cloud_that_seethes_is_alive(grain, strength, lives):
    shape = (16, 128, 128)
    cloud = ndi.gaussian_filter(np.random.default_rng(1).normal(size=shape), (1, grain, grain))
    pot = textures.disc(44, shape=shape)
    scene = np.where(pot, strength * cloud / cloud.std(), textures.texture(0, shape[1:]))
    living = alive(st.group(textures.filmed(scene, noise=0.5)))
    assert living[textures.disc(34, shape=shape)].mean() == pytest.approx(float(lives), abs=0.02)
    assert not living[~textures.disc(47, shape=shape)].any()


def test_the_edge_of_a_growing_sheet_is_where_it_is_in_each_frame():
    shape = (10, 64, 192)
    covered = np.indices(shape)[2] < 40 + 12 * np.arange(10)[:, None, None]
    sheet = ndi.gaussian_filter(np.random.default_rng(2).normal(size=shape), (0.6, 2, 2))
    living = alive(st.group(textures.filmed(0.4 * covered * sheet / sheet.std())))
    np.testing.assert_allclose(living.mean((1, 2)), covered.mean((1, 2)), atol=0.03)


def test_steps_that_rise_within_a_fixed_outline_are_a_motion_and_no_beat():
    t, y, x = np.indices((40, 96, 96))
    belt = (abs(y - 48) < 24) & (abs(x - 40) < 12)
    steps = 3 * np.exp(3 * (np.cos(2 * np.pi * (y + 1.5 * t) / 9) - 1)) - 2
    found = st.group(textures.filmed(np.where(belt, steps, 0.3 * textures.texture(0, (96, 96)))))
    region = found.regions.iloc[np.bincount(np.asarray(found.labels)[belt]).argmax() - 1]
    assert (region.description, region.speed) == ("moving up", pytest.approx(1.5, rel=0.2))
