"""The background of busy places, objects whose view is interrupted, and corrections of the background."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as some
from hypothesis.extra.numpy import arrays
from scipy import ndimage

import napari_spacetime as st
from napari_spacetime.discovery.background.recurrence import members, showing, trace_background
from tests.discovery.studio import FPS, block, disc, iou, shoot, surface

BOX = block(30, 30, 36, 26)


@pytest.mark.parametrize("coat", [(200, 70, 60), (30, 30, 30)], ids=["its own colour", "dark"])
@pytest.mark.parametrize(("period", "pause"), [(16, 4), (16, 6), (14, 4)])
def test_an_object_is_found_though_someone_keeps_stopping_before_it(coat, period, pause):
    def visitor(frame, t):
        there = 10 < t < 75 and t % period >= period - pause
        return np.where(block(10, 14 + t // period, 86, 56)[..., None], coat, frame) * 1.08 if there else frame

    found = st.discover(shoot([(BOX, 0, 84)], frames=120, alter=visitor).stack, fps=FPS)
    assert found.stays.values.tolist() == [[1, 0, 84]]
    assert iou(found.masks[0], BOX) > 0.9


@pytest.mark.parametrize("frames_of_ten", [4, 6])
def test_a_plain_coat_that_keeps_coming_back_is_neither_background_nor_object(frames_of_ten):
    lefts = np.random.default_rng(0).integers(24, 52, 120)

    def coat(frame, t):
        return np.where(block(40, lefts[t], 56, 44)[..., None] & (t % 10 < frames_of_ten), 12, frame)

    take = shoot([], frames=120, alter=coat, noise=1)
    found = st.discover(take.stack, fps=FPS)
    assert len(found.masks) == 0
    assert np.abs(found.background - take.room).max() < 20
    assert not found.foreground[19].any()


@given(arrays(np.int8, (12, 1, 6, 7), elements=some.integers(0, 3)), arrays(bool, (6, 7)))
def test_tracing_keeps_what_is_known_and_chooses_only_samples_that_agree(levels, known):
    cells, tolerance = levels.astype(np.float32), np.ones(known.shape, np.float32)
    bare = showing(cells, cells[0], tolerance)
    assert np.array_equal(members(bare, 12), levels[:, 0] == levels[0])
    traced = trace_background(cells, tolerance, bare, known)
    assert np.array_equal(traced[known], bare[known])
    chosen = np.ma.array(levels[:, 0], mask=~members(traced, 12))
    assert not chosen.ptp(0).filled(0).any()


def test_a_corrected_background_is_in_the_scenes_position_and_light():
    def glimpse(frame, t):
        if t == 51:
            return 1.2 * ndimage.shift(frame, (2, -3, 0), order=0, mode="nearest")
        return np.where(BOX[..., None], surface(7, (40, 45, 70)), frame)

    take = shoot([(disc(60, 100, 14), 20, 65)], alter=glimpse)
    before = st.discover(take.stack, fps=FPS)
    found = before.with_background(block(25, 25, 70, 100), 51)
    assert np.abs(found.background - take.room).mean() < 2
    assert np.abs(before.background - take.room)[BOX].mean() > 50
    assert iou(found.foreground[10], BOX) > 0.9
    assert iou(found.movers[10] > 0, BOX) > 0.9
    stored = st.Discovery.from_record(found.to_record())
    assert np.array_equal(stored.background, found.background)
    with pytest.raises(st.SpacetimeError, match="with_source"):
        stored.with_background(BOX, 51)
    with pytest.raises(st.SpacetimeError, match="An object covers"):
        found.with_background(disc(60, 100, 8), 30)
    with pytest.raises(st.SpacetimeError, match="empty"):
        found.with_background(BOX & False, 30)
