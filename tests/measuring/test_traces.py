from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some

import napari_spacetime as st
from napari_spacetime.core import scratch
from napari_spacetime.core.parts import Placed
from napari_spacetime.measuring.traces import run
from tests.measuring.samples import fringe, glowing, lazy, noisy, tissue, walkers, with_pause


@settings(max_examples=5, deadline=None, derandomize=True)
@given(some.lists(some.integers(12, 40), min_size=3, max_size=5))
def test_an_irregular_heart_gives_every_beat(intervals):
    peaks = np.cumsum(intervals)
    measured = st.measure(tissue(peaks, peaks[-1] + 12), fps=20, pixel_size=2)
    summary = measured.summary.iloc[0]
    assert measured.beats["frame"].tolist() == peaks.tolist() and summary["signal"] == "displacement"
    assert summary["rate"] == pytest.approx(20 / np.mean(intervals[1:]), rel=0.01)
    assert summary["interval_sd"] == pytest.approx(np.std(intervals[1:], ddof=1) / 20, abs=0.01)
    # The pixels that take part are 2.4 to 32 from the middle, and go a twentieth of the way.
    assert summary["amplitude"] == pytest.approx(2 * 0.86, rel=0.1) and summary["amplitude_unit"] == "µm"


def test_a_tissue_that_never_rests_peaks_where_it_is_shortest():
    peaks = np.arange(-1, 50, 7)
    assert st.measure(tissue(peaks, 45)).beats["frame"].tolist() == peaks[1:-1].tolist()


def test_a_dead_tissue_has_no_beat():
    summary = st.measure(tissue([], 60)).summary.iloc[0]
    assert summary["beats"] == 0 and np.isnan(summary["rate"])


def test_a_pause_makes_no_interval_and_no_beat():
    trace = 100 + 60 * np.exp(-(((np.arange(190) % 16 - 8) / 1.5) ** 2))
    measured = st.measure(with_pause(glowing(trace), 40, 103))
    assert measured.beats["seconds"].tolist() == pytest.approx([0.8, 2.4, 15.2, 16.8, 18.4])
    assert measured.summary["rate"][0] == pytest.approx(10 / 16, rel=0.002)


def test_tracks_have_their_speeds_in_the_sample():
    measured = st.measure(*walkers(), fps="10 min", pixel_size=(4, 2))
    summary, first = measured.summary, measured.trace(5)
    assert summary["label"].tolist() == [5, 900] and set(summary["speed_unit"]) == {"µm/min"}
    np.testing.assert_allclose(
        summary[["mean_speed", "path_length", "straightness"]], [[0.6, 66, 1], [0.4, 44, 1]], 1e-6
    )
    np.testing.assert_allclose(first["x"], 2 * (10 + 3 * np.arange(12)))
    np.testing.assert_allclose(first["displacement"], 6 * np.arange(12), 1e-6)
    np.testing.assert_allclose(first["intensity"], 120, atol=0.5)


def test_a_new_calibration_gives_the_tables_of_a_new_run():
    bare, known = st.measure(*walkers()), st.measure(*walkers(), fps=2, pixel_size=0.5)
    for name in "traces", "summary":
        pd.testing.assert_frame_equal(getattr(replace(bare, geometry=known.geometry), name), getattr(known, name))


@settings(max_examples=5, deadline=None, derandomize=True)
@given(some.integers(0, 1000))
def test_masks_that_were_numbered_frame_by_frame_are_linked(seed):
    (stack, labels), rng = walkers(), np.random.default_rng(seed)
    shuffled = np.array([np.select([frame == 5, frame == 900], rng.permutation(9)[:2] + 1) for frame in labels])
    measured = st.measure(stack, shuffled)
    assert sorted(measured.summary["path_length"]) == [11, 33] and "linked" in measured.notes[0]
    assert len(np.unique(np.asarray(measured.labels)[labels == 5])) == 1
    assert len(st.measure(stack, shuffled, link=False).summary) > 2


def test_a_part_reports_as_its_source_counts():
    stack, labels = walkers()
    part = st.Clip(stack).select((3, 9), (0, 20, 8, 56), 2)
    trace = st.measure(part, Placed(labels, st.Clip(labels).geometry)).trace(5)
    assert trace["frame"].tolist() == list(range(3, 9))
    np.testing.assert_allclose(trace["x"], 10 + 3 * trace["frame"], atol=0.6)


def test_a_result_says_what_to_measure():
    clip = st.Clip(noisy(fringe(64)))
    measured = st.measure(clip, st.rhythm(clip.select((10, 60), (8, 20, 0, 64))))
    assert measured.shape == (50, 12, 64) and measured.traces["x"][0] == pytest.approx(27.5, abs=1)


def test_every_channel_is_measured_and_missing_pixels_are_left_out():
    stack, labels = walkers()
    other = np.where(np.arange(64) % 2, np.nan, np.full(stack.shape, 7.0))
    traces = st.measure(st.Clip(stack, channel=1, channel_data={"GFP": other, "DAPI": stack}), labels).traces
    assert (traces["intensity_GFP"] == 7).all() and traces["intensity_DAPI"].equals(traces["intensity"])


def test_blocks_on_disk_give_what_memory_does(monkeypatch):
    stack, labels = walkers()
    whole = st.measure(stack, labels)
    monkeypatch.setattr(scratch, "MEMORY_LIMIT", 0)
    cut = st.measure(lazy(stack), lazy(labels))
    pd.testing.assert_frame_equal(cut.traces, whole.traces)
    labels[:] = 0
    assert whole.labels_at(3).max() == cut.labels_at(3).max() == 900


def test_no_labels_give_empty_tables():
    measured = st.measure(np.ones((3, 9, 9)), np.zeros((3, 9, 9), int))
    assert measured.traces.empty and measured.beats.empty and measured.overall["labels"] == 0


@pytest.mark.parametrize(
    ("labels", "words"),
    [
        (np.ones((4, 9, 9), int), "fit neither"),
        (np.full((9, 9), 0.5), "whole numbers"),
        (np.full((3, 9, 9), -1), "whole numbers"),
        ("masks.tif", "not a str"),
        (np.arange(81).reshape(9, 9), "fewer labels"),
    ],
)
def test_bad_labels_are_refused(monkeypatch, labels, words):
    monkeypatch.setattr(run, "MAX_ROWS", 100)
    with pytest.raises(st.SpacetimeError, match=words):
        st.measure(np.ones((3, 9, 9)), labels)
