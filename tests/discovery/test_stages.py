"""For each stage that others usually make up for, a case that only it gets right."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as some
from hypothesis.extra.numpy import arrays
from scipy import ndimage

import napari_spacetime as st
from napari_spacetime.discovery.background.depth import find_background
from napari_spacetime.discovery.clusters.pieces import find_pieces
from napari_spacetime.discovery.clusters.propagation import find_candidates
from napari_spacetime.discovery.foreground import reader
from napari_spacetime.discovery.foreground.compare import STRONG
from napari_spacetime.discovery.foreground.shapes import clean_masks
from napari_spacetime.discovery.images.cells import Grid
from napari_spacetime.discovery.images.masks import components, filled, without_specks
from napari_spacetime.discovery.images.planes import Photometry, median, running_median
from napari_spacetime.discovery.outlines import selection
from napari_spacetime.discovery.sampling import samples
from napari_spacetime.discovery.signatures.intervals import SignatureBuilder
from tests.discovery.studio import COLUMNS, FPS, ROWS, SHAPE, block, disc, iou, shoot, surface

THING = disc(45, 60, 16)
BOLD_ROOM = surface(0, contrast=40).clip(10, 245)


def signatures_of(pictures):
    """Of grey (t, y, x) levels, with a tolerance of 0.05."""
    planes = np.asarray(pictures, np.float32)[:, None]
    builder = SignatureBuilder(planes[0], 3)
    for k, picture in enumerate(planes):
        builder.add(k, picture, np.full(picture.shape[1:], 0.05, np.float32))
    return builder.finish(len(planes))


def test_masks_lie_where_the_camera_usually_points_though_it_starts_with_a_jolt():
    def jolt(frame, t):
        return np.roll(frame, 3, 1) if t == 0 else frame

    assert iou(st.discover(shoot([(THING, 20, 45)], 60, alter=jolt).stack, fps=FPS).masks[0], THING) > 0.95


def test_without_an_outline_the_colour_of_even_surroundings_is_the_background():
    pictures = np.full((20, 48, 48), 0.5)
    pictures[:12, 20, 20] = 0.9  # seen first and longest
    signatures = signatures_of(pictures)
    ground = find_background(signatures, signatures.states(), 1)
    assert ground[signatures.pixel == 20 * 48 + 20].tolist() == [False, True]


def test_uncovered_background_is_no_object_even_if_its_pixels_took_it_for_one(monkeypatch):
    def first_seen(signatures, states, radius):
        return ~signatures.follows[states]

    monkeypatch.setattr(selection, "find_background", first_seen)
    assert st.discover(shoot([(THING, 0, 30)], 60).stack, fps=FPS).stays.to_numpy().tolist() == [[1, 0, 30]]


def test_the_background_keeps_its_finest_grain_also_under_an_object():
    room = surface(0) + np.random.default_rng(0).normal(0, 8, (*SHAPE, 1)).astype(np.float32)
    error = np.abs(st.discover(shoot([(THING, 12, 60)], 60, room=room).stack, fps=FPS).background - room)
    assert error[~THING].mean() < 1.5
    assert error[THING].mean() < 1.5


@pytest.mark.parametrize(("row", "count"), [(20, 1), (40, 2)])
def test_a_thread_across_a_thing_is_a_seam_and_elsewhere_a_candidate(row, count):
    pictures = np.zeros((40, 48, 48))
    pictures[10:30, 10:30, 10:30], pictures[15:25, row, 10:30] = 0.9, 0.4
    signatures = signatures_of(pictures)
    ground = signatures.appearance[:, 0] == 0
    assert len(find_candidates(signatures, signatures.states(), ground, 5, 16, lambda: None)) == count


def test_a_wide_window_joins_its_neighbours_rather_than_a_larger_event_elsewhere():
    pixels, windows = np.r_[0:13, 15:40].astype(np.int32), [[5, 5]] * 10 + [[5, 9]] * 3 + [[9, 9]] * 25
    assert find_pieces(pixels, np.array(windows, np.int32)[:, None], (1, 40)).size.tolist() == [13, 25]


def test_a_tinted_reflection_below_a_thing_is_not_in_its_mask():
    thing, glow = block(15, 45, 30, 30), ndimage.gaussian_filter(block(45, 45, 26, 30) * 1.0, 1.5)

    def reflect(frame, t):
        return frame * (1 + (20 <= t < 45) * (glow * ~thing)[..., None] * (0.26, 0.18, 0.18))

    found = st.discover(shoot([(thing, 20, 45)], 60, alter=reflect, room=0.8 * BOLD_ROOM).stack, fps=FPS)
    assert iou(found.masks[0], thing) > 0.9


BETWEEN_SAMPLES = {
    "shake": lambda frame, t: ndimage.shift(frame, (0, 1.3, 0), mode="nearest") if t == 31 else frame,
    "tone": lambda frame, t: frame - 0.006 * (frame - 128) ** 2 + 20 if t == 31 else frame,
    "lamp": lambda frame, t: frame * (1 - (t >= 29) * 0.6 * COLUMNS / 128)[..., None],
}


@pytest.mark.parametrize("name", BETWEEN_SAMPLES)
def test_what_the_camera_and_the_light_do_between_samples_is_no_foreground(name):
    stack = shoot([], 60, alter=BETWEEN_SAMPLES[name], room=BOLD_ROOM).stack
    assert not st.discover(stack, fps=30, stable_seconds=0.7).foreground[28:36].any()


def test_what_differs_only_within_the_sway_of_an_object_is_its_rim():
    grid = Grid(Photometry(black=0, span=1, white=1, floor=0.05, noise=(0, 0), passes=1, min_area=16), SHAPE)
    rim = (disc(45, 60, 18) & ~disc(45, 60, 15) & (ROWS < 45))[None]
    assert np.array_equal(clean_masks(grid, np.uint8(STRONG) * rim, np.float32(1) * rim, np.zeros_like(rim)), rim)
    assert not clean_masks(grid, np.uint8(STRONG) * rim, np.float32(1) * rim, disc(45, 60, 20)[None]).any()


def test_a_mover_that_vanishes_for_three_frames_keeps_its_label():
    def walk(frame, t):
        return np.where(block(40, 5 * t - 90, 14, 14)[..., None] & (not 28 <= t < 31), (200, 40, 40), frame)

    movers = st.discover(shoot([], 60, alter=walk).stack, fps=FPS).movers
    assert (movers[27, 47, 52], movers[31, 47, 72]) == (1, 1)


def test_frames_come_out_the_same_alone_in_batches_and_from_threads(monkeypatch):
    shake = np.random.default_rng(0).integers(-2, 3, 60)
    stack = shoot([(THING, 20, 45)], 60, walks=(20, 45), alter=lambda frame, t: np.roll(frame, shake[t], 0)).stack
    together = st.discover(stack, fps=6)
    expected = np.asarray(together.foreground)
    monkeypatch.setattr(reader, "_BATCH_CELLS", 1)
    monkeypatch.setattr(samples, "_THREADED_PIXELS", 0)
    apart = st.discover(stack, fps=6)
    assert expected[20].any()
    assert np.array_equal(apart.foreground, expected)
    assert np.array_equal(apart.masks, together.masks)


@given(arrays(bool, some.tuples(some.integers(1, 9), some.integers(1, 9))), some.integers(1, 6))
def test_holes_and_specks_match_scipys(mask, area):
    labels = ndimage.label(mask)[0]
    assert np.array_equal(components(mask)[0], labels)
    assert components(mask)[1].tolist() == [0, *np.bincount(labels.ravel())[1:]]
    assert np.array_equal(filled(mask), ndimage.binary_fill_holes(mask))
    assert np.array_equal(without_specks(mask, area), mask & (np.bincount(labels.ravel()) >= area)[labels])


@pytest.mark.parametrize("count", [1, 2, 7, 8])
def test_medians_match_numpys_and_scipys(count):
    values = np.random.default_rng(count).standard_normal((count, 700), np.float32)
    assert np.array_equal(running_median(values, 5), ndimage.median_filter(values, (5, 1), mode="nearest"))
    values[1:][values[1:] > 1] = np.nan
    np.testing.assert_allclose(median(values), np.nanmedian(values, 0), atol=1e-6)
