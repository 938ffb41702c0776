"""The published method, from a clip to its regions."""

import dask
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some

import napari_spacetime as st
from napari_spacetime import scenes
from napari_spacetime.core import scratch
from napari_spacetime.core.clip import as_clip
from napari_spacetime.core.geometry import Geometry
from napari_spacetime.core.progress import silent
from napari_spacetime.errors import Cancelled, SpacetimeError
from napari_spacetime.grouping.paper import joining, lattice
from napari_spacetime.grouping.paper.run import run
from napari_spacetime.settings.grouping import GroupingSettings
from tests.textures import disc, filmed, flickering, moving, scintillating, side_by_side

LONG, LONG_TRUTH = side_by_side(moving(0, 1, 0, (50, 64, 96)), moving(1, 0, -1, (50, 64, 96)))


def group(stack, progress=silent, **keywords):
    return run(as_clip(stack), GroupingSettings(preset="paper", **keywords), progress)


def agreement(labels, truth):
    return st.score(np.asarray(labels) + 1, np.asarray(truth) + 1).summary["ari"]


@pytest.mark.parametrize("frames", [10, 60])
def test_a_calm_moment_does_not_chain_a_region_to_the_ground(frames):
    shape = (60, 64, 96)
    patch = disc(26, shape=shape)
    unrest = patch.astype(float)
    unrest[:, :32, :48] *= np.clip(np.abs(np.arange(60) - 42) / 16 - 0.15, 0, 1)[:, None, None]
    stack = filmed(np.sqrt(1 - unrest**2) * moving(0, shape=shape) + unrest * scintillating(1, shape))
    found = group(stack[:frames])
    kinds = found.regions.set_index("label").kind
    assert (kinds[found.labels[5][2, 2]], kinds[found.labels[5][32, 48]]) == ("static", "scintillation")
    assert np.mean((found.labels[5] != found.labels[5][2, 2]) == patch[5]) > 0.9


def test_motion_that_varies_smoothly_is_one_region_at_the_papers_higher_threshold():
    scene = scenes.make("turntable", frames=10)
    found = group(scene.clip, merge_threshold=0.1)
    assert found.regions.description.tolist() == ["static", "moving in many directions"]
    assert agreement(found.labels, scene.truth) > 0.9
    assert agreement(group(scene.clip).regroup(0.25).labels, found.labels) > 0.95  # which doubles the threshold


@pytest.mark.parametrize(
    ("scene", "description"),
    [
        (moving(2), "static"),
        (moving(2, 0, 0.3), "moving right"),
        (moving(2, -1, -1), "moving up-left"),
        (scintillating(2), "scintillation"),
        (flickering(6), "flicker"),
        (moving(2, 1, 0) + moving(3), "down over still"),
        (moving(2, 0, 1) + moving(3, 0, -1), "left over right"),
    ],
)
def test_regions_are_named_by_their_energies(scene, description):
    assert group(filmed(scene)).regions.description[0] == description


def test_a_blank_area_is_unstructured():
    stack, _ = side_by_side(moving(0), 0 * moving(1))
    found = group(stack)
    assert found.regions.set_index("label").kind[found.labels[5][32, 90]] == "unstructured"


@pytest.mark.parametrize("keywords", [{}, {"binning": 2}, {"cell_size": 3}])
def test_the_table_is_in_the_clips_own_units(keywords):
    clip = st.Clip(filmed(moving(0, -1, 0.5)), Geometry(fps=10.0, pixel_size=(2.0, 1.0)))
    region = group(clip, **keywords).regions.iloc[0]
    assert [region.velocity_y, region.velocity_x, region.speed] == pytest.approx([-20, 5, np.hypot(20, 5)], rel=0.08)
    assert [region.y, region.x] == pytest.approx([31.5, 47.5], abs=1)


@settings(max_examples=25)
@given(
    shape=some.tuples(some.integers(5, 37), some.integers(2, 40), some.integers(5, 40)),
    cell_size=some.integers(2, 7),
    binning=some.sampled_from([None, 2]),
    min_size=some.sampled_from([0, 10, 40]),
    granularity=some.floats(0, 1),
)
def test_the_table_counts_the_labels_and_no_region_is_too_small(shape, cell_size, binning, min_size, granularity):
    rng = np.random.default_rng(0)
    stack = rng.random(shape) * (rng.random(shape) < 0.003)
    found = group(stack, cell_size=cell_size, binning=binning, min_size=min_size, granularity=granularity)
    for result in (found, found.regroup(1)):
        regions = result.regions
        np.testing.assert_array_equal(np.bincount(np.ravel(result.labels)), [0, *regions.voxels])
        assert len(regions) == 1 or regions.area.min() >= min_size


def test_windows_threads_and_the_disk_leave_the_regions_as_they_are(monkeypatch):
    with dask.config.set(num_workers=1):
        usual = np.asarray(group(LONG).labels)
    assert usual.max() == 2
    assert agreement(usual, LONG_TRUTH) > 0.85
    monkeypatch.setattr(scratch, "MEMORY_LIMIT", 0)
    with dask.config.set(num_workers=3):
        np.testing.assert_array_equal(group(LONG).labels, usual)
    monkeypatch.undo()
    monkeypatch.setattr(joining, "_PIECES", 1)
    for frames in (2, 1000):
        monkeypatch.setattr(lattice, "_WINDOW_FRAMES", frames)
        assert agreement(group(LONG).labels, usual) > 0.97


def test_a_saved_result_regroups_and_splits(tmp_path):
    found = group(scenes.make("turntable", size=0.5, frames=8).clip, merge_threshold=0.1)
    loaded = st.load(st.save(found, tmp_path / "paper"))
    np.testing.assert_array_equal(loaded.labels, found.labels)
    assert len(loaded.regroup(1).regions) > len(loaded.regions) > len(loaded.regroup(0).regions) == 1
    assert len(loaded.split(2).regions) == len(loaded.regions) + 1


@pytest.mark.parametrize("stage", ["Measuring energies", "Mean shift", "Merging"])
def test_each_stage_can_be_cancelled(stage):
    def progress(now, done):
        if now == stage:
            raise Cancelled

    with pytest.raises(Cancelled):
        group(LONG[:6], progress=progress)


def test_a_run_of_days_is_refused_at_once():
    with pytest.raises(SpacetimeError, match="would take days"):
        group(np.broadcast_to(np.uint8(0), (2000, 1024, 1024)), cell_size=1)
