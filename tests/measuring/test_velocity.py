import numpy as np
import pytest
from scipy import ndimage

import napari_spacetime as st
from napari_spacetime import scenes
from napari_spacetime.core import scratch
from tests.measuring.samples import lazy, noisy, shifted, texture, with_pause

INNER = np.s_[..., 10:-10, 10:-10]


def flowing(frames, step):
    return noisy(shifted(texture(), np.outer(np.arange(frames), step)))


def test_the_field_is_in_pixels_and_speeds_are_physical():
    flow = st.velocity(flowing(5, [-1, 2]), fps=4, pixel_size=(3, 2))
    np.testing.assert_allclose(np.asarray(flow.field)[:, 10:-10, 10:-10] - [-1, 2], 0, atol=0.08)
    np.testing.assert_allclose(flow.mean_field[10:-10, 10:-10] - [-1, 2], 0, atol=0.05)
    for speed in flow.speed[INNER], flow.mean_speed[INNER], flow.table["speed"], flow.summary["mean_speed"]:
        np.testing.assert_allclose(speed, 20, rtol=0.04)
    assert flow.summary["direction"] == pytest.approx(np.degrees(np.arctan2(3, 4)), abs=1)
    np.testing.assert_allclose(np.median(flow.arrows(2)[:, 1], 0), [-1, 2], atol=0.05)


def test_there_are_no_vectors_where_there_is_only_noise():
    stack = flowing(4, [1, 0])
    stack[:, :, 32:] = noisy(np.full((4, 48, 32), 500))
    flow = st.velocity(stack)
    assert np.isnan(flow.field[:, :, 48:]).all() and np.isfinite(flow.field[:, :, :30]).all()
    assert flow.arrows()[:, 0, 1].max() < 48
    assert np.isfinite(st.velocity(stack, min_texture=0).mean_speed).all()


@pytest.mark.parametrize(
    ("blank", "noise"),
    [
        pytest.param(lambda t, y, x: 100 + 0.4 * y, 1, id="slope"),
        pytest.param(lambda t, y, x: 30 + y + x / 3 + 3 * (t % 2), 1, id="flickering slope"),
        pytest.param(lambda t, y, x: 220 - ((y - 48) ** 2 + (x - 80) ** 2) / 100, 1, id="vignette"),
        pytest.param(lambda t, y, x: 100 + y / 10 + 0.3 * t, 0, id="bands"),
        pytest.param(lambda t, y, x: 300, 2, id="saturated"),
    ],
)
def test_smooth_places_are_not_followed(blank, noise):
    t, y, x = np.indices((12, 96, 160))
    moving = shifted(texture((96, 160)) - 370, np.outer(np.arange(12), [1, 0]))
    stack = np.where(x < 80, moving, blank(t, y, x)) + np.random.default_rng(0).normal(0, noise, t.shape)
    flow = st.velocity(np.rint(stack).clip(0, 255).astype(np.uint8))
    assert np.isnan(flow.mean_speed[:, 90:]).mean() > 0.99
    np.testing.assert_allclose(flow.mean_speed[8:-8, :72], 1, atol=0.05)
    np.testing.assert_allclose([flow.summary["measured_share"], flow.table["share"].mean()], 0.53, atol=0.03)


@pytest.mark.parametrize("size", [0.5, 1])
def test_a_still_sky_has_no_speed(size):
    scene = scenes.make("garden", size=size, frames=12)
    speed, sky = st.velocity(scene.clip).mean_speed / scene.clip.fps, (scene.truth == 1).all(0)
    assert np.isnan(speed[ndimage.distance_transform_edt(sky) > 12]).all()
    assert np.nanmean(speed[sky]) < 0.1 and np.nanmax(speed[sky]) < 0.5  # its rim goes with the tree and the roof
    assert np.nanmedian(speed[(scene.truth == 5).all(0)]) == pytest.approx(1, abs=0.1)


def test_long_steps_keep_their_vectors_through_a_jet():
    second, (y, x) = texture((160, 200), 1.2), np.indices((160, 200))
    step = 12 + 3 * np.sin(y / 8)
    first = ndimage.map_coordinates(second, [y, x + step], mode="wrap")
    stack = np.array([first, second]) + np.random.default_rng(0).normal(0, 12, (2, 160, 200))
    assert np.abs(np.nan_to_num(st.velocity(stack).field[0, ..., 1]) - step)[20:-20, 20:-30].mean() < 0.4


def test_motion_to_and_fro_has_a_speed_but_no_mean_velocity():
    summary = st.velocity(noisy(shifted(texture(), np.outer(np.arange(9) % 2, [0, 1])))).summary
    assert summary["mean_speed"] == pytest.approx(1, abs=0.03) and summary["alignment"] < 0.03


def test_steadying_gives_the_drift_and_a_still_clip():
    flow = st.velocity(flowing(31, [0, 0.1]), steady=True)
    np.testing.assert_allclose(flow.drift, np.outer(np.arange(31) - 15, [0, 0.1]), atol=0.05)
    assert np.asarray(flow.steadied)[INNER].std(0).mean() < 1.2 and flow.summary["mean_speed"] < 0.05
    assert flow.steadied[15].mean() == pytest.approx(texture().mean(), abs=0.5)


def test_a_dropped_frame_keeps_the_speed_and_a_pause_has_none():
    stack = flowing(16, [0, 1])
    np.testing.assert_allclose(st.velocity(with_pause(stack, 4, 1)).table["speed"], 10, rtol=0.03)
    flow = st.velocity(with_pause(stack, 4, 8))
    assert flow.table["speed"].isna().tolist() == [t == 3 for t in range(7)]
    assert flow.summary["mean_speed"] == pytest.approx(10, rel=0.03)


def test_blocks_on_disk_give_what_memory_does(monkeypatch):
    stack = flowing(7, [1, 1])
    whole = np.asarray(st.velocity(stack).field)
    monkeypatch.setattr(scratch, "MEMORY_LIMIT", 0)
    np.testing.assert_array_equal(st.velocity(lazy(stack)).field, whole)


def test_a_blank_clip_has_no_speed():
    blank = st.velocity(np.ones((3, 20, 30)))
    assert blank.field.shape == (3, 20, 30, 2) and np.isnan(blank.mean_speed).all()


@pytest.mark.parametrize("seed", range(3))
def test_cells_that_show_only_while_they_flash_travel_nowhere(seed):
    rng, (y, x), t = np.random.default_rng(seed), np.indices((48, 96)), np.arange(200)
    labels = (1 + x // 24) * (np.hypot(y - 24, x % 24 - 12) < 6)
    since = t[:, None, None] - rng.integers(0, 200, (4, 5))
    light = np.c_[0 * t, 0.5 + 2 * ((since >= 0) * np.exp(-np.abs(since) / 6)).sum(2)]
    stack = 40 * rng.poisson(4 + 4 * ndimage.gaussian_filter(light[:, labels], (0, 1, 1)))
    assert st.measure(stack.astype(np.uint16), labels, fps=7.5).summary["path_length"].tolist() == [0] * 4
