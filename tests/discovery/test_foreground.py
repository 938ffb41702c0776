"""The foreground past ripples, crowds, hard shadows and a camera's faults, and the kernels that find it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as some
from hypothesis.extra.numpy import arrays
from scipy import ndimage

import napari_spacetime as st
from napari_spacetime.discovery.images.cells import Grid, dilate_square, erode_square
from napari_spacetime.discovery.images.planes import Photometry
from napari_spacetime.discovery.shots.shake import Aligner
from tests.discovery.studio import COLUMNS, FPS, ROWS, SHAPE, assert_solved, block, disc, iou, shoot, surface

PROP = (disc(30, 40, 14), 20, 65)
RIPPLES = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal((100, *SHAPE), np.float32), (0.5, 1, 2))


def water(where):
    def ripple(frame, t):
        waves = np.array([110, 140, 170]) + 30 * (RIPPLES[t] / RIPPLES[0].std())[..., None]
        boat = block(60, 8 * t - 330, 18, 30)[..., None]
        return np.where(boat, (170, 60, 60), np.where(where[..., None], waves, frame))

    return shoot([PROP], alter=ripple).stack


def test_water_is_background_and_a_boat_on_it_is_not():
    found = st.discover(water(ROWS > 50), fps=FPS)
    assert found.stays.to_numpy().tolist() == [[1, 20, 65]]
    assert not found.foreground[5:35].any()
    assert iou(found.foreground[47], block(60, 46, 18, 30)) > 0.85
    stored = st.Discovery.from_record(found.to_record()).with_source(water(ROWS > 50))
    assert np.array_equal(stored.delete([]).foreground[47], found.foreground[47])
    assert st.discover(water(ROWS > 50), fps=FPS, ignore_ripples=False).foreground[10][ROWS > 50].mean() > 0.5


def test_a_thing_that_seethes_within_its_own_outline_is_a_mover():
    found = st.discover(water(disc(45, 92, 22)), fps=FPS)
    assert iou(found.foreground[10], disc(45, 92, 22)) > 0.6


def test_a_place_that_passers_by_seldom_leave_free_shows_its_own_background():
    place = block(20, 40, 60, 50)

    def crowd(frame, t):
        return frame if t % 14 == 0 else np.where(place[..., None], surface(t, (60, 70, 130), 25), frame)

    take = shoot([], alter=crowd)
    found = st.discover(take.stack, fps=FPS)
    assert np.abs(found.background - take.room)[place].mean() < 3
    assert iou(found.foreground[33], place) > 0.9


def test_a_hard_shadow_is_not_part_of_what_casts_it():
    def car(t):
        return block(30, 13 * t % 150 - 30, 30, 30)

    def traffic(frame, t):
        shaded = np.where(np.roll(car(t), 24, 0)[..., None], frame * (0.4, 0.42, 0.46), frame)
        return np.where(car(t)[..., None], surface(5, (200, 60, 50)), shaded)

    found = st.discover(shoot([], alter=traffic).stack, fps=FPS)
    assert iou(found.foreground[41], car(41)) > 0.85


def test_a_dark_grey_thing_is_no_shadow():
    def body(t):
        return block(20, 13 * t % 150 - 30, 60, 30)

    stack = shoot([], alter=lambda f, t: np.where(body(t)[..., None], surface(t, (52,) * 3, 5), f)).stack
    assert iou(st.discover(stack, fps=FPS).foreground[41], body(41)) > 0.9


def test_a_change_of_tone_curve_is_no_foreground():
    room = surface(0, contrast=42).clip(5, 250)
    take = shoot(
        [], room=room, walks=(70,), alter=lambda frame, t: 255 * (frame.clip(0) / 255) ** (0.6 if t > 50 else 1)
    )
    assert_solved(st.discover(take.stack, fps=FPS), take, foreground=0.95)


def test_a_thing_far_brighter_than_a_noisy_scene_keeps_its_contrast():
    stack = np.random.default_rng(0).normal(100, 6, (40, *SHAPE)).astype(np.float32)
    stack[21, disc(48, 64, 12)] = 400
    assert iou(st.discover(stack, fps=FPS).foreground[21], disc(48, 64, 12)) > 0.85


def test_a_walker_that_makes_little_headway_is_no_ripple():
    def walker(frame, t):
        return np.where(block(30, 50 + t // 4, 30, 14)[..., None], np.roll(surface(3, contrast=50), t // 4, 1), frame)

    stack = shoot([], frames=28, alter=walker).stack
    on, off = (st.discover(stack, fps=25, ignore_ripples=ignore).foreground[0] for ignore in (True, False))
    assert on[30:60, 50:64].mean() > 0.3
    assert np.array_equal(on, off)


def hot_pixels(stack):
    stack[:, *np.random.default_rng(0).integers(SHAPE, size=(30, 2)).T] = 65535


def speck(stack):
    stack[:, 70:75, 100:105] = 65535


def border(stack):
    stack[:, :5] = stack[:, :, -5:] = 0


def varying_border(stack):
    for t, frame in enumerate(stack):
        frame[:, COLUMNS[0] < t // 12] = 0


@pytest.mark.parametrize("spoil", [hot_pixels, speck, border, varying_border])
def test_a_cameras_defects_are_neither_objects_nor_foreground(spoil):
    take = shoot([PROP], alter=lambda frame, t: frame * (1 - t / 400))
    spoil(stack := take.stack[..., 0].astype(np.uint16) + 2000)
    found = st.discover(stack, fps=FPS)
    assert found.stays.to_numpy().tolist() == [[1, 20, 65]]
    assert iou(found.masks[0], PROP[0]) > 0.9
    assert not np.asarray(found.foreground).any()


@given(arrays(bool, some.tuples(some.integers(1, 2), some.integers(1, 9), some.integers(1, 9))), some.integers(1, 4))
def test_square_dilation_and_erosion_match_scipys(masks, radius):
    size = (1, 2 * radius + 1, 2 * radius + 1)
    assert np.array_equal(dilate_square(masks, radius), ndimage.maximum_filter(masks, size, mode="nearest"))
    assert np.array_equal(erode_square(masks, radius), ndimage.minimum_filter(masks, size, mode="nearest"))


@given(
    arrays(some.sampled_from([np.uint8, np.int16]), some.sampled_from([(12, 14), (13, 17, 3)])),
    some.sampled_from([49, 100, 144]),
)
def test_cells_are_the_means_of_their_pixels(frame, area):
    photometry = Photometry(black=3, span=200, white=1, floor=0.05, noise=(0, 0), passes=1, min_area=area)
    grid = Grid(photometry, frame.shape[:2])
    np.testing.assert_allclose(
        grid.pool(*grid.pixels(frame[None]))[0], grid.pool_planes(photometry.planes(frame)), atol=1e-3
    )


def shaken(frame, path, t):
    """The frame, blurred along the camera's path while the shutter is open."""
    shifts = (path[t] + share * (path[t + 1] - path[t]) for share in (-0.1, 0, 0.1))
    return np.mean([np.roll(frame, np.rint(shift).astype(int), (0, 1)) for shift in shifts], 0)


@pytest.mark.parametrize("seed", [0, 1])
def test_jolts_with_motion_blur_are_no_foreground_and_hide_nobody(seed):
    path, room = np.random.default_rng(seed).normal(0, 1.8, (62, 2)), surface(seed, contrast=35)
    take = shoot([], frames=60, room=room, walks=(30,), alter=lambda frame, t: shaken(frame, path, t))
    found = st.discover(take.stack, fps=FPS)
    assert np.mean(found.foreground[:24]) < 0.001
    for t in range(28, 33):
        assert iou(found.foreground[t], np.roll(take.foreground[t], np.rint(path[t]).astype(int), (0, 1))) > 0.8


@given(some.tuples(some.integers(-5, 5), some.integers(-5, 5)), some.booleans())
def test_a_jolt_is_measured_in_fine_texture(shift, shaky):
    scene = ndimage.gaussian_filter(RIPPLES[0] / RIPPLES[0].std(), 0.5)
    (motion,) = Aligner(scene, 0.05, 100).align(
        np.roll(scene, shift, (0, 1))[None, None], np.zeros((2, 3)), shaky=shaky
    )
    np.testing.assert_allclose(motion @ (48, 64, 1), shift, atol=0.2)


def test_a_view_that_leaves_mostly_hide_is_pieced_together():
    canopy = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal(SHAPE), 5, mode="wrap")
    sways, green = np.random.default_rng(1).integers(-40, 40, (64, 2)), surface(3, (60, 120, 40), 20)
    leaves = [np.roll(canopy > np.quantile(canopy, 0.35), sway, (0, 1)) for sway in sways]

    def foliage(frame, t):
        return np.where(leaves[t][..., None], np.roll(green, sways[t], (0, 1)), frame) * (1 + 0.08 * np.sin(t))

    take = shoot([], frames=64, alter=foliage)
    found = st.discover(take.stack, fps=FPS)
    assert found.violations.kind.tolist() == ["blocked view"]
    assert np.abs(found.background / found.background.mean() - take.room / take.room.mean()).mean() < 0.02
    assert iou(found.foreground[:], np.array(leaves)) > 0.9
    assert np.array_equal(st.Discovery.from_record(found.to_record()).background, found.background)


def test_a_plain_coat_before_water_does_not_become_background():
    stack = water(ROWS > 40)
    for t in range(10, 100, 18):
        stack[t : t + 3, 60:90, 70:100] = 15
    found = st.discover(stack, fps=FPS)
    assert found.background[60:90, 70:100].min() > 40
    assert found.foreground[29][60:90, 70:100].mean() > 0.9
