"""Things that stay in place and flash."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some
from scipy import ndimage as ndi

import napari_spacetime as st
from napari_spacetime import scenes

T, Y, X = np.ogrid[:128, :48, :64]
PLACES = [(12, 12), (12, 20), (34, 16), (14, 50), (36, 46)]  # the first two overlap


def disc(y, x, radius=4.5):
    return np.clip(radius + 0.5 - np.hypot(Y - y, X - x), 0, 1)


def flash(*starts):
    return sum(np.exp(-(T - start).clip(0) / 5) * (start <= T) for start in starts)


def neurons(places=PLACES, radius=4.5, together=False):
    """Light: cells that flash twice each, in tissue that glows with all of them."""
    glows = [flash(*(np.array([10, 70]) + 11 * n * (not together))) for n in range(len(places))]
    cells = sum(disc(*place, radius) * (20 + 90 * glow) for place, glow in zip(places, glows, strict=True))
    return 50 + 8 * sum(glows) / (1 + 2 * together) + cells


def filmed(light, seed=0):
    return np.random.default_rng(seed).poisson(np.broadcast_to(light, (T.size, Y.size, X.size))).astype(np.uint16)


def outlines(stack):
    """The things that flash, numbered from 1, or None."""
    found = st.group(stack)
    flashing = np.r_[False, found.regions.thing & (found.regions.kind == "flicker")]
    return (np.cumsum(flashing) * flashing)[np.asarray(found.labels[0])] if flashing.any() else None


def assert_outlined(labels, places, radius=4.5, least=0.7):
    own = [labels[round(y), round(x)] for y, x in places]
    assert len(set(own) - {0}) == len(places)
    for label, place in zip(own, places, strict=True):
        body = disc(*place, radius)[0] > 0.5
        assert (body & (labels == label)).sum() / (body | (labels == label)).sum() > least


def test_each_cell_is_one_flickering_thing_with_one_outline_and_the_glow_is_ground():
    found = st.group(filmed(neurons()))
    labels, alive = np.asarray(found.labels), found.regions[found.regions.alive]
    assert alive.kind.tolist() == ["flicker"] * 5
    assert alive.thing.all()
    cells = labels * np.isin(labels, alive.label)
    assert (cells == cells[0]).all()
    assert_outlined(cells[0], PLACES)
    assert alive.voxels.tolist() == np.bincount(cells.ravel())[alive.label].tolist()


@settings(max_examples=8)
@given(seed=some.integers(0, 99), radius=some.floats(3, 9), gap=some.floats(1.6, 2.4), angle=some.floats(0, 3.2))
def test_two_cells_that_touch_are_told_apart_by_when_they_flash(seed, radius, gap, angle):
    places = [(24, 32) + side * gap * radius / 2 * np.array([np.sin(angle), np.cos(angle)]) for side in (-1, 1)]
    labels = outlines(filmed(neurons(places, radius), seed))
    assert labels.max() == 2
    assert_outlined(labels, places, radius, 0.6)


def test_cells_that_touch_and_flash_together_are_cut_at_their_waist():
    places = [(24, 20), (24, 31), (12, 50), (36, 50)]
    assert_outlined(outlines(filmed(neurons(places, 6, together=True))), places, 6)


@pytest.mark.parametrize("trouble", ["bleaching", "green"])
def test_the_cells_are_found_whatever_the_recording(trouble):
    stack = filmed(neurons() * (1 - 0.5 * T / T.size * (trouble == "bleaching")))
    labels = outlines(stack[..., None] * np.uint16([0, 1, 0]) if trouble == "green" else stack)
    assert labels.max() == 5
    assert_outlined(labels, PLACES, least=0.6)


def test_outlines_follow_a_drift():
    tissue = ndi.gaussian_filter(np.random.default_rng(1).normal(size=(48, 64)), 1.5)
    light = 10 * (neurons() + 90 * tissue).clip(0)
    drifting = [ndi.shift(frame, (0, 0.05 * (t - 64)), order=1, mode="nearest") for t, frame in enumerate(light)]
    found = st.group(filmed(drifting))
    assert found.regions.kind[found.regions.alive].tolist() == ["flicker"] * 5
    for t in (0, 127):
        assert_outlined(np.asarray(found.labels[t]), [(y, x + 0.05 * (t - 64)) for y, x in PLACES], least=0.6)


def test_a_thing_that_passes_between_the_cells_is_followed_too():
    found = st.group(filmed(neurons() + 100 * disc(24, T - 30, 3.5)))
    assert sorted(found.regions.kind[found.regions.alive]) == ["flicker"] * 5 + ["motion"]


def test_a_beat_beside_the_cells_is_still_alive():
    rng = np.random.default_rng(0)
    beat = 90 + 80 * np.sin(1.5 * T + 25 * ndi.gaussian_filter(rng.normal(size=(48, 32)), 2))
    found = st.group(rng.poisson(np.concatenate([neurons(), beat], 2)).astype(np.uint16))
    labels = np.asarray(found.labels[60])
    assert np.r_[False, found.regions.alive][labels[:, 68:]].mean() > 0.7
    assert_outlined(labels[:, :64], PLACES)


def grey_scene(name):
    return scenes.make(name, size=0.3, frames=64).stack


OTHERS = {
    "noise": lambda: filmed(50 + 20 * disc(20, 20)),
    "slow passer": lambda: filmed(50 + 200 * disc(24, T / 2)),
    "quick passers": lambda: filmed(50 + sum(200 * disc(y, 12 * (T - 2 * y)) for y in (8, 24, 40))),
    "cosmic rays": lambda: filmed(50 + sum(2000 * disc(y, y, 1.5) * (2 * y == T) for y in (8, 24, 40))),
    "lamp": lambda: filmed(50 + 100 * (X < 30) * flash(20, 60, 100)),
    "visitors": lambda: filmed(50 + sum(100 * disc(y, y) * (abs(T - 2 * y) < 12) for y in (10, 24, 38))),
    **{name: lambda name=name: grey_scene(name) for name in ("cilia", "heartbeat", "nuclei", "settling_cells")},
}


@pytest.mark.parametrize("name", OTHERS)
def test_nothing_else_is_taken_for_a_flash(name):
    assert outlines(OTHERS[name]()) is None
