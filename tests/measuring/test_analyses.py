"""Migration, area and beats, against shapes and paths whose answers are known in closed form."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some
from scipy import ndimage

import napari_spacetime as st
from napari_spacetime import scenes
from napari_spacetime.core.geometry import Geometry
from napari_spacetime.io.showing.reports import report_of
from napari_spacetime.measuring.analyses.area import edge_length
from napari_spacetime.measuring.analyses.migration import division_columns
from tests.measuring.samples import noisy, shifted, texture, tissue

KNOWN = {"fps": "10 min", "pixel_size": 2}


def squares(path):
    labels = np.zeros((len(path), 48, 64), np.uint8)
    for frame, (y, x) in zip(labels, path, strict=True):
        frame[y - 1 : y + 2, x - 1 : x + 2] = 1
    return labels


def twitch(t, peaks):
    return sum(np.exp(-0.5 * ((t - peak) / 2.5) ** 2) for peak in peaks)


def filmed(shape, frames, places):
    picture, (y, x) = 5 * texture(shape), np.indices(shape)
    return noisy([ndimage.map_coordinates(picture, places(t, y, x), mode="reflect") for t in range(frames)])


def test_a_zigzag_has_its_persistence_direction_and_msd():
    labels = squares([(10 + 2 * (t % 2), 4 + 3 * t) for t in range(17)])
    measured = st.measure(labels, labels, **KNOWN)
    row = measured.summary.iloc[0]
    assert measured.analysis == "migration" and measured.beats.empty and row["direction"] == 0
    np.testing.assert_allclose(row[["persistence", "straightness"]].tolist(), [5 / 13, 3 / 13**0.5])
    np.testing.assert_allclose(
        measured.msd[["lag", "msd", "pairs"]], [(600 * n, 36 * n**2 + 16 * (n % 2), 17 - n) for n in (1, 2, 3, 4)]
    )
    assert report_of(measured).headline().startswith("migration: 1 track, a speed of 0.721 µm/min")


def test_a_mask_that_leaps_brings_a_warning():
    labels = squares([(10, 4 + abs(t % 20 - 10)) for t in range(201)] + [(10, 58)])
    assert "make up 18% of the paths" in st.measure(labels, labels).notes[0]


def test_time_is_counted_in_zones_that_overlap_and_comes_back_from_a_folder(tmp_path):
    labels, x = squares([(10, x) for x in (5, 15, 25, 35, 25, 15, 25, 35)]), np.indices((48, 64))[1]
    measured = st.measure(labels, labels, zones={"right": x > 20, "far": x > 30}, fps=2, link=False)
    columns = ["time_in_right", "share_in_right", "visits_to_right", "time_in_far"]
    for one in measured, st.load(measured.save(tmp_path / "a.zarr")):
        assert one.summary.loc[0, columns].tolist() == [2.5, 5 / 8, 2, 1] and one.overall["share_in_far"] == 0.25
    with pytest.raises(st.SpacetimeError, match="Zones are masks"):
        st.measure(labels, labels, zones=np.ones((3, 3)))


def test_a_cycle_runs_from_one_division_to_the_next_across_a_lost_stretch():
    spans = {1: (0, 4), 2: (5, 19), 3: (5, 9), 4: (20, 24), 5: (20, 24), 6: (12, 16), 7: (17, 20), 8: (18, 20)}
    rows = pd.DataFrame([(label, t) for label, ends in spans.items() for t in ends], columns=["label", "frame"])
    table = division_columns(rows, pd.Series({1: 0, 2: 1, 3: 1, 4: 2, 5: 2, 6: 3, 7: 6, 8: 6}), Geometry(fps=0.5))
    assert table.index[table["divides"]].tolist() == [1, 2, 6] and table["cycle_time"].dropna().to_dict() == {
        2: 30,
        6: 24,
    }


def test_the_divisions_of_a_result_give_its_cycle_times():
    t, y, x = np.indices((24, 64, 96))
    first, second = 9 + (t - 6) / 2, 7 + (t - 16) / 2
    masks = np.where(t < 6, np.hypot(y - 32, x - 48) < 10, np.hypot(y - 32, x - 48 + first) < 7 + (t - 6) / 6)
    masks |= np.where(t < 16, (t >= 6) & (np.hypot(y - 32, x - 48 - first) < 7 + (t - 6) / 4), False)
    masks |= (t >= 16) & (np.hypot(np.abs(y - 32) - second, x - 62) < 6)
    stack = noisy(20 + 100.0 * masks)
    for labels in masks, st.track(stack, masks):
        figures = st.measure(stack, labels, fps=0.5).figures
        assert (figures["divisions"][0], figures["cycle_time"]) == (2, (20, "s"))


@settings(max_examples=10, deadline=None, derandomize=True)
@given(some.floats(12, 40), some.floats(0.5, 2))
def test_a_circle_has_its_circumference_whatever_the_pixels(radius, height):
    y, x = np.ogrid[:200, :100]
    covered = np.hypot(height * (y - 100), x - 50) < radius
    assert edge_length(covered, (height, 1.0)) == pytest.approx(2 * np.pi * radius, rel=0.03)


def test_a_wound_closes_at_the_speed_of_its_edges_until_it_is_shut():
    t, _, x = np.indices((30, 20, 64))
    covered = np.abs(x - 31.5) > 20 - t
    measured = st.measure(noisy(50.0 * covered), covered, **KNOWN)
    assert measured.analysis == "area" and measured.figures["area_rate"][1] == "µm²/min"
    np.testing.assert_allclose(
        [measured.overall[name] for name in ("area_rate", "edge_speed", "area_ratio")], [16, 0.2, 64 / 24], rtol=0.05
    )
    gap = st.measure(noisy(50.0 * covered), ~covered, **KNOWN)
    assert "closing by 16 µm²/min" in report_of(gap).headline()


def test_a_colony_has_its_doubling_time_and_a_disc_the_speed_of_its_radius():
    t, y, x = np.indices((17, 90, 90))
    doubling, steady = (np.hypot(y - 45, x - 45) < radius for radius in (10 * 2 ** (t / 8), 10 + 1.5 * t))
    assert st.measure(doubling, doubling).overall["doubling_time"] == pytest.approx(4, rel=0.01)
    assert st.measure(steady, steady).overall["edge_speed"] == pytest.approx(1.5, rel=0.02)


@pytest.mark.parametrize(("height", "drift"), [(32, 0), (160, 0), (64, 0.15)])
def test_a_contraction_keeps_its_size_beside_a_still_dish_and_under_drift(height, drift):
    def places(t, y, x):
        return [y, x - drift * t - 2 * twitch(t, [10, 30, 50]) * (np.abs(y - height / 2) < 20)]

    assert st.measure(filmed((height, 48), 60, places)).overall["amplitude"] == pytest.approx(2, rel=0.1)


def test_a_noisy_dish_takes_no_part_in_the_heartbeat_sample():
    scene = scenes.make("heartbeat", size=0.4, frames=100)
    whole, muscle = st.measure(scene.clip), scene.truth[0] == 2
    assert whole.overall["amplitude"] == pytest.approx(st.measure(scene.clip, muscle).overall["amplitude"], rel=0.15)
    assert np.isfinite(whole.activation[~ndimage.binary_dilation(muscle, iterations=12)]).mean() < 0.1


def test_the_map_shows_a_wave_at_its_speed():
    stack = filmed((32, 120), 60, lambda t, y, x: [y - 1.5 * twitch(t - x / 20, [12, 42]), x])
    measured = st.measure(stack, fps=10)
    assert measured.analysis == "beats"
    np.testing.assert_allclose(measured.activation[16, 2::20], np.arange(6) / 10, atol=0.03)


def test_a_muscle_that_shortens_far_beats():
    def along(t, x):
        return 8 + (x - 8) / (1 - 0.3 * twitch(t, [10, 30, 50]))

    t, y, x = np.indices((60, 32, 80))
    labels = (along(t, x) > 8) & (along(t, x) < 68) & (np.abs(y - 16) < 8)
    measured = st.measure(noisy(labels * filmed((32, 80), 60, lambda t, y, x: [y, along(t, x)]) / 5), labels)
    assert measured.beats["frame"].tolist() == [10, 30, 50]
    assert measured.overall["amplitude"] == pytest.approx(0.3 * 30, rel=0.15)


def test_a_strong_twitch_hides_no_weak_one_and_a_burst_is_no_steady_rate():
    measured = st.measure(tissue([10, 30], 120, [3, 0.3]), fps=2)
    assert measured.beats["frame"].tolist() == [10, 30] and measured.overall["beats_per_minute"] == pytest.approx(2)


def test_drift_is_subtracted_however_fast_and_a_note_says_if_it_cannot_be():
    t, y, x = np.indices((20, 64, 96))
    labels = np.hypot(y - 30, x - 20 - 2 * t) < 6
    stack = noisy(shifted(texture((64, 96)), np.outer(np.arange(20), [0, 2])))
    assert st.measure(stack, labels, steady=True).summary["net_distance"][0] < 0.5
    assert "No drift was subtracted" in st.measure(noisy(100.0 * labels), labels, steady=True).notes[0]


@pytest.mark.parametrize(
    ("analysis", "words"),
    [("migration", "MSD (µm²)"), ("area", "covered area (µm²)"), ("beats", "none found"), ("flashes", "time (min)")],
)
def test_each_analysis_has_a_figure_with_its_title_units_and_warnings(tmp_path, analysis, words):
    labels = squares([(10, 4 + 3 * t) for t in range(14)]) + 2 * squares([(30, 9)] * 14)
    measured = st.measure(noisy(9.0 + labels), labels, analysis=analysis, steady=True, **KNOWN)
    text = st.export(measured, tmp_path / "a.svg", clip=labels).read_text("utf-8")
    assert f">{analysis.capitalize()}<" in text and words in text and "Note: No drift" in text
