"""What is taken from the brightness before ΔF/F."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some

import napari_spacetime as st
from napari_spacetime import scenes
from napari_spacetime.core.clip import as_clip
from napari_spacetime.io.showing.reports import report_of
from napari_spacetime.measuring.traces.offset import estimate_offset
from tests import textures

T, Y, X = np.ogrid[:60, :48, :64]
CELL = (np.hypot(Y - 24, X - 32) < 8)[0]
GLOW = 1.5 * np.exp(-(T - 20).clip(0) / 5) * (T >= 20)
PHOTONS = (30 + X) * (1 + GLOW * CELL)


def filmed(offset, gain=2.0, seed=0):
    rng = np.random.default_rng(seed)
    return offset + gain * (rng.poisson(PHOTONS) + rng.normal(size=PHOTONS.shape))


@settings(max_examples=10)
@given(offset=some.sampled_from([0, 100, 1600, 32768]), gain=some.floats(0.3, 8), seed=some.integers(0, 99))
def test_a_flash_has_its_true_height_whatever_the_camera(offset, gain, seed):
    measured = st.measure(filmed(offset, gain, seed), CELL)
    assert measured.summary["max_dff"][0] == pytest.approx(1.5, rel=0.15)


def test_the_calcium_sample_reads_as_it_is_described(tmp_path):
    scene = scenes.make("calcium", size=0.5, frames=60)
    measured = st.measure(scene.clip, scene.truth[0] - 1)
    assert measured.settings.background == pytest.approx(396, abs=12)  # less the read noise
    assert measured.summary["max_dff"].between(0.6, 2.1).all()
    assert f"background of {measured.settings.background:g}" in report_of(measured).headline()
    st.save(measured, tmp_path / "cells.zip")
    assert st.load(tmp_path / "cells.zip").overall["background"] == measured.settings.background


def test_a_given_background_is_used_as_it_is():
    stack = 1000 + 100 * (1 + GLOW * CELL)
    np.testing.assert_allclose(st.measure(stack, CELL, background=1000).traces["dff"], GLOW.ravel(), atol=0.01)
    none = st.measure(filmed(1000), CELL, background=0)
    assert none.summary["max_dff"][0] == pytest.approx(1.5 * 124 / 1124, rel=0.05)
    assert "no background subtracted" in report_of(none).headline()
    too_high = st.measure(stack, CELL, background=5000)
    assert too_high.traces["dff"].isna().all() and "below the background" in too_high.notes[0]


RNG = np.random.default_rng(0)
UNTELLING = {
    "even noise": 500 + PHOTONS + RNG.normal(0, 3, PHOTONS.shape),
    "no noise": 500 + PHOTONS,
    "one level": 500.0 + RNG.poisson(50, PHOTONS.shape),
    "gamma": 100 * filmed(0).clip(0) ** 0.45,
    "motion": 500
    + PHOTONS * (1 + 0.2 * (X > 30) * textures.moving(0, 1, 0, PHOTONS.shape))
    + RNG.normal(size=PHOTONS.shape),
    "colour": filmed(500)[..., None].repeat(3, -1),
    "tiny": filmed(500)[:2, :5, :5],
    "blank": np.zeros((4, 64, 64)),
}


@pytest.mark.parametrize("name", UNTELLING)
def test_nothing_is_subtracted_where_the_noise_does_not_tell(name):
    assert estimate_offset(as_clip(UNTELLING[name], min_frames=2)) == 0
