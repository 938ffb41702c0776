"""What `group` separates, and what it keeps together, at its defaults."""

import os
import subprocess
import sys

import dask
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some
from hypothesis.extra import numpy as arrays
from scipy import ndimage as ndi
from sklearn.metrics import adjusted_rand_score

import napari_spacetime as st
from napari_spacetime import scenes
from napari_spacetime.grouping import plan
from tests import textures
from tests.textures import beating, filmed, flickering, moving, scintillating, side_by_side


def labels_of(stack, **keywords):
    return np.asarray(st.group(stack, **keywords).labels)


def agreement(labels, truth):
    return adjusted_rand_score(np.ravel(truth)[::5], np.ravel(labels)[::5])


PAIRS = {
    "slow": lambda: (moving(0, 0, 0.15), moving(1, 0, -0.15)),
    "fast": lambda: (moving(0, 5, 0), moving(1, -5, 0)),
    "blank": lambda: (moving(0), np.zeros(textures.SHAPE)),
    "flicker": lambda: (moving(0), flickering(4)),
    "scintillation": lambda: (moving(0, 1, 0), scintillating(1)),
    "fence": lambda: (moving(0, 0, 1), (moving(0, 0, 1) + moving(1)) / 2**0.5),
    "slow beat": lambda: (moving(0, shape=(90, 48, 64)), beating(0, 30, (90, 48, 64))),
    "two beats": lambda: (beating(0, 5, (40, 96, 128)), beating(0, 12, (40, 96, 128), swing=3.6)),
}


@pytest.mark.parametrize("name", PAIRS)
def test_two_kinds_of_dynamics_are_two_regions(name):
    stack, truth = side_by_side(*PAIRS[name]())
    assert agreement(labels_of(stack), truth) > 0.85


@pytest.mark.parametrize(
    ("name", "least"), [("three_structures", 0.93), ("turntable", 0.9), ("flounder", 0.85), ("currents", 0.845)]
)
def test_the_scenes_of_figures_3_and_6_to_8(name, least):
    scene = scenes.make(name, size=0.6, seed=7)
    assert agreement(labels_of(scene.stack), scene.truth) > least


def test_the_two_streams_of_figure_8_are_outlined_between_banks_that_are_one_ground():
    scene = scenes.make("currents", size=0.6, seed=7)
    assert agreement(labels_of(scene.stack), np.where(scene.truth == 4, 1, scene.truth)) > 0.96


def test_contrast_and_brightness_do_not_split_one_motion():
    scene = moving(0, 0.6, -0.9)
    scene[..., 48:] *= 0.4
    assert labels_of(filmed(scene + moving(1, 0.6, -0.9).round().clip(0, 1))).max() == 1


def test_a_walker_is_one_region_from_coat_to_legs():
    scene = scenes.make("garden")
    labels = labels_of(scene.stack)[scene.truth == 1 + scene.names.index("walker")]
    assert np.bincount(labels).max() > 0.88 * labels.size


def test_two_flows_of_one_direction_and_different_speeds_stay_apart():
    stack, truth = side_by_side(moving(0, 1, 0, (12, 96, 128)), moving(1, 1.4, 0, (12, 96, 128)))
    assert agreement(labels_of(stack), truth) > 0.8


@pytest.mark.parametrize("speed", [0.5, 2, 5])
def test_a_small_thing_keeps_its_label_and_its_border_as_it_travels(speed):
    shape = (36, 64, 240)
    mask = textures.disc(12.5, 0, speed, shape)
    labels = labels_of(filmed(np.where(mask, moving(0, 0, speed, shape), moving(1, 0, -0.4, shape))))
    assert labels.max() == 2
    assert (labels == 2)[ndi.binary_erosion(mask, np.ones((1, 5, 5)))].mean() > 0.97
    assert (labels == 2)[~ndi.binary_dilation(mask, np.ones((1, 5, 5)))].sum() < 0.03 * mask.sum()


def test_shot_noise_offset_and_bleaching():
    stack, truth = side_by_side(moving(0, 0.5, 0), moving(1))
    photons = 2.0 * stack * np.exp(-0.01 * np.arange(len(stack)))[:, None, None]
    assert agreement(labels_of((3000 + np.random.default_rng(0).poisson(photons)).astype(np.uint16)), truth) > 0.85


def test_the_paper_preset_separates_what_the_paper_does_and_records_its_values():
    stack, truth = side_by_side(moving(0, 1, 0), moving(1))
    found = st.group(stack, preset="paper")
    assert agreement(np.asarray(found.labels), truth) > 0.75
    values = found.settings
    assert (values.space_bandwidth, values.time_bandwidth, values.range_bandwidth, values.min_size) == (
        32,
        10,
        0.12,
        40,
    )


LONG, LONG_TRUTH = side_by_side(moving(0, 1, 0, (50, 64, 96)), moving(1, 0, -1, (50, 64, 96)))


def test_windows_leave_no_seams(monkeypatch):
    windowed = labels_of(LONG)
    monkeypatch.setattr(plan, "_WINDOW_FRAMES", 1000)
    assert windowed.max() == 2
    assert agreement(windowed, labels_of(LONG)) > 0.98
    assert agreement(windowed, LONG_TRUTH) > max(agreement(labels_of(LONG), LONG_TRUTH) - 0.01, 0.95)


def test_threads_change_nothing():
    with dask.config.set(num_workers=1):
        alone = labels_of(LONG)
    with dask.config.set(num_workers=4):
        np.testing.assert_array_equal(labels_of(LONG), alone)


@settings(max_examples=40)
@given(
    shape=some.tuples(some.integers(5, 19), some.integers(1, 40), some.integers(5, 40), some.sampled_from([1, 3])),
    dtype=arrays.integer_dtypes() | arrays.floating_dtypes() | arrays.boolean_dtypes(),
    keywords=some.sampled_from([{}, {"granularity": 1}, {"min_size": 0}, {"preset": "paper", "cell_size": 3}]),
    density=some.sampled_from([0, 0.001, 0.5]),
)
def test_any_clip_is_labelled_1_to_n_and_its_table_agrees(shape, dtype, keywords, density):
    stack = (100 * (np.random.default_rng(0).random(shape) < density)).astype(dtype)
    found = st.group(stack, **keywords)
    labels, regions = np.asarray(found.labels), found.regions
    assert labels.shape == shape[:3]
    np.testing.assert_array_equal(np.unique(labels), regions.label)
    np.testing.assert_array_equal(np.bincount(labels.ravel())[1:], regions.voxels)
    for region in regions.itertuples():
        areas = (labels == region.label).sum((1, 2))
        assert (region.first_frame, region.last_frame) == tuple(np.flatnonzero(areas)[[0, -1]])
        assert areas[region.peak_frame] == areas.max()


@pytest.mark.parametrize("cells", [1, 1000])
def test_windows_of_one_or_two_time_steps_as_in_the_largest_frames(monkeypatch, cells):
    monkeypatch.setattr(plan, "_WINDOW_CELLS", cells)
    body = textures.disc(9, 0, 2, (9, 64, 96))
    labels = labels_of(filmed(0.3 * moving(0, shape=body.shape) + 2 * body))
    assert labels.max() == 2
    assert agreement(labels, body) > 0.85


@pytest.mark.parametrize("seed", [1, 2])
def test_the_blurred_border_of_two_fast_flows_is_no_region(seed):
    stack, truth = side_by_side(moving(seed, 3, 0), moving(seed + 9, -3, 0))
    labels = labels_of(stack)
    assert labels.max() == 2
    assert agreement(labels, truth) > 0.92


def test_two_lamps_of_different_periods_are_two_regions():
    stack, truth = side_by_side(flickering(5, (40, 64, 96)), flickering(12, (40, 64, 96)))
    labels = labels_of(stack)
    assert labels.max() == 2
    assert agreement(labels, truth) > 0.93


def test_the_network_runs_with_its_runtime_s_telemetry_off(tmp_path):
    """With it on, onnxruntime keeps a device ID in the user's cache folder."""
    home = {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"} | home
    program = "from napari_spacetime.grouping.pixels import network; network._session(network.PATH)"
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)
    assert not list(tmp_path.rglob("deviceid"))
