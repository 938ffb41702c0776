"""ΔF/F and events, against traces whose answers are known."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some

import napari_spacetime as st
from napari_spacetime.core.geometry import Geometry
from tests.measuring.samples import glowing, noisy

T = np.arange(240)
FADINGS = {"none": 1.0, "steady": np.exp(-T / 700), "slowing": 0.75 + 0.25 * np.exp(-T / 60)}
CELLS = np.kron([[1, 2, 3]], np.pad(np.ones((4, 4), int), ((0, 0), (6, 6))))


def flashes(starts, life=4.0):
    return sum((start <= T) * np.exp(-(T - start).clip(0) / life) for start in starts)


def cells(*dff, glow=0.0):
    return noisy(400 * (1 + np.array([0 * T, *dff]).T[:, CELLS] + np.reshape(glow, (-1, 1, 1))))


def test_a_flash_is_timed_and_sized_through_bleaching():
    dff = sum(np.interp(T, [start, start + 5, start + 25], [0, 0.6, 0]) for start in (30, 120))
    measured = st.measure(glowing(400 * np.exp(-T / 300) * (1 + dff)), fps=10)
    np.testing.assert_allclose(measured.traces["dff"], dff, atol=0.01)
    expected = {"frame": [35, 125], "amplitude": 0.6, "rise_time": 0.4, "fall_time": 1.6, "half_width": 1.25}
    expected |= {"time_to_peak": 0.45, "relaxation_50": 1, "relaxation_90": 1.8, "interval": [np.nan, 9]}
    for name, value in expected.items():
        np.testing.assert_allclose(measured.beats[name], value, rtol=0.03)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(some.sampled_from(list(FADINGS)), some.integers(30, 180), some.sampled_from([-0.4, 0.2, 1.0]))
def test_a_response_that_lasts_reads_from_zero_to_its_height(fading, onset, height):
    dff = height * (onset <= T)
    measured = st.measure(glowing(400 * FADINGS[fading] * (1 + dff)), background=0)
    np.testing.assert_allclose(measured.traces["dff"], dff, atol=0.04)


def test_neither_a_lasting_response_nor_a_dark_frame_moves_the_baseline():
    trace = np.where(np.arange(90) < 30, 100.0, 180.0)
    trace[10] = 0
    np.testing.assert_allclose(st.measure(glowing(trace)).traces["dff"], trace / 100 - 1, atol=0.02)


@pytest.mark.parametrize("height", [0.2, -0.2])
def test_flashes_and_dips_keep_their_height_under_bleaching_that_slows(height):
    dff = height * flashes(range(10, 240, 30))
    measured = st.measure(glowing(400 * FADINGS["slowing"] * (1 + dff)), background=0)
    np.testing.assert_allclose(measured.traces["dff"], dff, atol=0.01)
    np.testing.assert_allclose(
        measured.beats[["frame", "amplitude"]], [(t, height) for t in range(10, 240, 30)], atol=0.01
    )


def test_named_baseline_frames_give_f0():
    trace = 100.0 + T
    measured = st.measure(st.Clip(glowing(trace)).select((5, None)), baseline_start=10, baseline_stop=21, background=15)
    np.testing.assert_allclose(measured.traces["dff"], (trace[5:] - 15) / 100 - 1, atol=0.01)
    with pytest.raises(st.SpacetimeError, match="lie outside"):
        st.measure(glowing(trace), baseline_start=300, baseline_stop=310)


def test_a_large_flash_hides_no_small_one():
    dff = 0.1 * flashes([20, 60, 170]) + 2 * flashes([110], 12)
    assert st.measure(glowing(400 * (1 + dff))).beats["frame"].tolist() == [20, 60, 110, 170]


def test_events_a_minute_count_the_quiet_time_and_the_quiet_cells():
    measured = st.measure(cells(flashes([50, 70]), flashes([150]), 0 * T), CELLS, fps=4)
    assert measured.analysis == "flashes" and measured.summary["events_per_minute"].tolist() == [2, 1, 0]
    assert measured.overall["events_per_minute"] == 1 and measured.overall["rate"] == pytest.approx(1.5 / 60)
    assert not measured.summary[["mean_speed", "path_length"]].to_numpy().any()


def test_synchrony_is_the_mean_correlation_with_the_other_active_cells():
    together, alone = flashes([30, 130]), flashes([80, 200])
    apart = np.corrcoef(together, alone)[0, 1]
    synchrony = st.measure(cells(together, 0.5 * together, alone), CELLS).summary["synchrony"]
    np.testing.assert_allclose(synchrony, [(1 + apart) / 2, (1 + apart) / 2, apart], atol=0.01)


def test_the_surrounding_glow_is_taken_off_unless_the_whole_sheet_flashes():
    own, glow = flashes([30, 130]), 0.3 * flashes([70, 180], 8)
    measured = st.measure(cells(own, 0 * T, 0 * T, glow=glow), CELLS)
    np.testing.assert_allclose(measured.traces["dff"], np.r_[own, 0 * T, 0 * T], atol=0.01)
    half = st.measure(cells(own, 0 * T, 0 * T, glow=glow), CELLS, surround=0.5)
    np.testing.assert_allclose(half.trace(2)["dff"], glow / 2, atol=0.01)
    sheet = st.measure(cells(0 * T, 0 * T, 0 * T, glow=glow), CELLS)
    np.testing.assert_allclose(sheet.trace(2)["dff"], glow, atol=0.01)


def test_the_ratio_of_two_channels_is_free_of_what_they_share():
    dff, focus = 0.5 * flashes([60, 160]), 1 + 0.2 * np.sin(T / 9)
    green, red = glowing(100 + 600 * focus * (1 + dff)), glowing(100 + 300 * focus)
    clip = st.Clip(green, channel_data={"green": green, "red": red})
    traces = st.measure(clip, background=100, ratio_to=1).traces
    np.testing.assert_allclose(traces[["ratio", "dff"]], np.c_[2 * (1 + dff), dff], atol=0.01)
    with pytest.raises(st.SpacetimeError, match="the others are 1"):
        st.measure(clip, ratio_to=0)


def test_dropped_frames_change_no_frequency():
    kept = T[T % 5 != 4]
    clip = st.Clip(glowing(400 + 100 * flashes(range(3, 240, 20))[kept]), Geometry().with_times(kept / 40))
    np.testing.assert_allclose(st.measure(clip).summary[["frequency", "rate"]], 2, rtol=0.01)


def test_a_clip_that_rests_below_zero_says_why_it_has_no_dff():
    assert "below the background" in st.measure(glowing(50 * flashes([60]) - 30)).notes[0]
