import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some

import napari_spacetime as st
from napari_spacetime.core import scratch
from napari_spacetime.measuring import segments
from napari_spacetime.measuring.maps import bands
from tests.measuring.samples import fringe, lazy, noisy, shifted, texture, with_pause

INSIDE = np.s_[:, 18:38]


@settings(max_examples=12, deadline=None, derandomize=True)
@given(some.floats(2.6, 30), some.floats(1, 40), some.integers(9, 50), some.sampled_from(["u2", "f4", "f8"]))
def test_the_maps_give_the_wave(period, amplitude, height, dtype):
    found = st.rhythm(noisy(fringe(128, period, amplitude, (height, 63))).round().astype(dtype), fps=200)
    np.testing.assert_allclose(found.frequency[INSIDE], 200 / period, rtol=0.03)
    assert found.beating_share == pytest.approx(24 / 63, abs=0.03)
    assert np.median(found.amplitude[INSIDE]) == pytest.approx(amplitude, rel=0.06)
    assert np.median(found.activity[INSIDE]) == pytest.approx(np.hypot(amplitude / 2**0.5, 1), rel=0.06)
    turned = np.exp(1j * (found.phase[INSIDE] + np.arange(height)[:, None] / 4))
    assert abs(np.angle(turned.mean())) < 0.1 and abs(turned.mean()) > 0.9


def test_the_summary_and_histogram_are_in_physical_units():
    found = st.rhythm(noisy(fringe()), fps=200, pixel_size=0.5)
    summary, table = found.summary, found.histogram
    assert summary["frequency_median"] == pytest.approx(16, rel=0.01) and summary["frequency_unit"] == "Hz"
    assert table["area"].sum() == summary["beating_area"] == 0.25 * found.beating.sum()
    assert table["share"].sum() == pytest.approx(found.beating_share) and not found.notes


def test_drift_and_bleaching_make_no_beat_and_hide_none():
    path, fading = np.outer(np.arange(128) - 64, [0.02, 0.05]), np.linspace(1, 0.7, 128)[:, None, None]
    assert not st.rhythm(noisy(shifted(texture(width=0.7), path) * fading)).beating.any()
    found = st.rhythm(noisy(shifted(fringe(), path) * fading))
    np.testing.assert_allclose(found.frequency[4:-4, 18:38], 1 / 12.5, rtol=0.03)
    assert not found.beating[:, :12].any() and not found.beating[:, 44:].any()


def test_vibration_is_removed_but_a_view_that_sways_far_is_mapped():
    swing = np.outer(np.sin(2 * np.pi * np.arange(80) / 10), [0, 1])
    assert st.rhythm(noisy(shifted(texture(), 0.3 * swing))).beating_share < 0.01
    found = st.rhythm(noisy(shifted(texture(), 1.5 * swing)), fps=20)
    assert np.nanmedian(found.frequency) == pytest.approx(2, rel=0.02) and "sways as one at 2 Hz" in found.notes[0]


def test_a_humming_lamp_is_removed_and_named():
    stack = noisy(texture() * (1 + 0.02 * np.sin(2 * np.pi * np.arange(80) / 4))[:, None, None])
    found = st.rhythm(stack, fps=400)
    assert not found.beating.any() and "100 Hz" in found.notes[0]
    assert st.rhythm(stack, steady=False).beating.all()


@pytest.mark.parametrize(("period", "words"), [(2.2, "half the frame rate"), (40, "under 4 periods")])
def test_beats_at_the_limits_bring_a_warning(period, words):
    assert words in st.rhythm(noisy(fringe(period=period))).notes[0]


def test_a_beat_that_is_too_slow_for_the_clip_does_not_read_as_still():
    found = st.rhythm(noisy(fringe(100, period=60)))
    assert found.too_slow == pytest.approx(24 / 64, abs=0.1) and "record for longer" in found.notes[0]
    assert not st.rhythm(noisy(fringe(100, amplitude=0) * np.geomspace(1, 0.6, 100)[:, None, None])).notes


def test_a_quick_drift_hides_no_beat_that_stays_in_view():
    found = st.rhythm(noisy(shifted(fringe(64, shape=(96, 96)), np.outer(np.arange(64) - 32, [0.5, 0]))))
    np.testing.assert_allclose(found.frequency[18:-18, 18:38], 1 / 12.5, rtol=0.03)
    assert "drifts out of view" in found.notes[0]


def test_the_band_and_the_least_amplitude_choose_what_counts():
    stack = noisy(fringe() + fringe(period=5, amplitude=2) - texture())
    assert np.nanmedian(st.rhythm(stack, fps=100, min_frequency=12).frequency) == pytest.approx(20, rel=0.02)
    assert not st.rhythm(stack, min_amplitude=6).beating.any()
    with pytest.raises(st.SpacetimeError, match="give the frame rate"):
        st.rhythm(stack, min_frequency=3)
    with pytest.raises(st.SpacetimeError, match="above the lowest"):
        st.rhythm(stack, min_frequency=3, max_frequency=2)


def test_a_black_frame_hides_no_beat():
    stack = noisy(fringe())
    stack[50], stack[90] = 0, np.nan
    np.testing.assert_allclose(st.rhythm(stack).frequency[INSIDE], 1 / 12.5, rtol=0.02)


def test_a_pause_changes_no_frequency():
    found = st.rhythm(with_pause(noisy(fringe(200)), 80, 31))
    np.testing.assert_allclose(found.frequency[INSIDE], 10 / 12.5, rtol=0.02)


@pytest.mark.parametrize("period", [7.0, 90.0])
def test_segments_find_quick_and_slow_beats(monkeypatch, period):
    monkeypatch.setattr(segments, "LONGEST", 64)
    found = st.rhythm(noisy(fringe(400, period, shape=(12, 48))))
    np.testing.assert_allclose(found.frequency[INSIDE], 1 / period, rtol=0.03)
    assert np.median(found.amplitude[INSIDE]) == pytest.approx(4, rel=0.1)


def test_bands_on_disk_give_what_one_block_does(monkeypatch):
    stack = noisy(fringe(70))
    whole = st.rhythm(stack)
    monkeypatch.setattr(scratch, "MEMORY_LIMIT", 0)
    monkeypatch.setattr(bands, "_BAND_VOXELS", 1)
    cut = st.rhythm(lazy(stack))
    for name in "frequency", "amplitude", "activity":
        np.testing.assert_allclose(getattr(cut, name), getattr(whole, name), rtol=1e-4)


@pytest.mark.parametrize("shape", [(8, 1, 1), (9, 3, 40), (20, 17, 2, 3)])
def test_tiny_clips_have_empty_maps(shape):
    found = st.rhythm(np.full(shape, 7, np.uint8))
    assert found.shape == shape[:3] and not found.beating.any() and found.histogram.empty


def test_a_blank_clip_has_no_beat():
    blank = st.rhythm(np.ones((20, 16, 16)))
    assert (blank.frequency.shape, blank.beating_share) == ((16, 16), 0)
