"""Arrangements of objects: the paper's own, and those that it leaves to its companion report."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some

import napari_spacetime as st
from tests.discovery.studio import COLUMNS, FPS, ROWS, assert_solved, block, disc, iou, shoot, surface

ARRANGEMENTS = {
    "never seen whole": [(block(35, 30, 30, 70), 32, 82), (block(25, 15, 50, 30), 16, 64), (disc(52, 98, 16), 48, 100)],
    "there from the start": [(disc(40, 40, 16), 0, 45)],
    "there for all but the last moments": [(disc(40, 40, 16), 0, 93)],
    "stays to the end": [(disc(40, 40, 16), 8, 100)],
    "one on another": [(block(20, 20, 56, 80), 15, 85), (disc(45, 50, 12), 35, 65)],
    "one on another, taken together": [(block(20, 20, 56, 80), 15, 85), (disc(45, 50, 12), 45, 85)],
    "one on another, put down together": [(block(20, 20, 56, 80), 15, 85), (disc(45, 50, 12), 15, 50)],
    "three over one spot": [
        (block(20, 20, 40, 50), 10, 58),
        (disc(52, 66, 22), 26, 74),
        (block(44, 34, 36, 30), 42, 90),
    ],
    "a tower of three": [(block(12, 20, 72, 84), 10, 90), (disc(48, 60, 25), 25, 75), (disc(48, 60, 11), 40, 60)],
    "two at once": [(disc(30, 30, 14), 30, 70), (disc(60, 90, 14), 30, 70)],
    "two at once, touching": [(block(30, 30, 30, 30), 30, 60), (block(36, 60, 30, 30), 30, 85)],
    "two at once on a third": [
        (block(15, 10, 66, 108), 10, 90),
        (disc(40, 35, 12), 30, 70),
        (disc(55, 90, 12), 30, 70),
    ],
    "leaves and returns": [(disc(40, 60, 16), 15, 40, 60, 85)],
    "away for a while": [(disc(40, 60, 16), 0, 40, 60, 100)],
    "returns to a table": [(block(20, 20, 56, 80), 5, 95), (disc(45, 50, 12), 22, 40, 58, 76)],
    "another takes its place later": [(disc(40, 60, 16), 15, 40), (disc(40, 60, 16), 60, 85)],
    "another takes its place at once": [(disc(40, 60, 16), 15, 50), (disc(46, 70, 18), 50, 85)],
    "never bare": [(disc(44, 50, 20), 0, 40), (disc(50, 72, 20), 60, 100)],
    "cut in two by an occluder": [(block(35, 20, 24, 90), 35, 65), (block(12, 56, 72, 16), 15, 85)],
    "wholly covered for a while": [(disc(45, 60, 13), 10, 90), (block(20, 30, 56, 64), 35, 65)],
    "a ring": [(disc(48, 60, 30) & ~disc(48, 60, 14), 25, 75)],
    "at the frame's edge": [(block(0, 0, 30, 40), 25, 75)],
    "half of the frame": [(block(8, 8, 76, 84), 25, 75)],
    "a thin rod": [(block(20, 30, 4, 70), 25, 75)],
    "ten": [(disc(28 + 38 * (i % 2), 18 + 23 * (i // 2), 13), 5 + 4 * i, 55 + 4 * (i * 3 % 10)) for i in range(10)],
}


@pytest.mark.parametrize("name", ARRANGEMENTS)
def test_arrangement(name):
    take = shoot(ARRANGEMENTS[name], walks=(20, 52))
    found = st.discover(take.stack, fps=FPS)
    assert_solved(found, take)
    assert found.violations.empty


def test_interlocked_rings_each_hide_the_other():
    rings = [disc(48, x, 32) & ~disc(48, x, 19) for x in (48, 80)]
    red, blue = surface(1, (200, 70, 60)), surface(2, (60, 90, 200))
    props = [(rings[0], 15, 65), (rings[1], 35, 85), (rings[0] & (ROWS < 48), 15, 65)]
    take = shoot(props, skins=[red, blue, red])
    found = st.discover(take.stack, fps=FPS)
    assert [iou(*pair) > 0.95 for pair in zip(found.masks, rings, strict=True)] == [True, True]
    both = rings[0] & rings[1]
    assert np.mean(found.visible[50][both] == np.where(ROWS < 48, 1, 2)[both]) > 0.95
    assert [pair[:2] for pair in found.explain(50).hides] == [(1, 2), (2, 1)]


@pytest.mark.parametrize("level", [100, 128, 155])
def test_a_thing_of_the_backgrounds_colour_has_no_holes(level):
    take = shoot([(block(20, 30, 50, 60), 25, 75)], skins=[surface(5, (level,) * 3)])
    assert_solved(st.discover(take.stack, fps=FPS), take)


@pytest.mark.parametrize("rows", [1, 2, 3])
def test_the_front_one_of_two_that_barely_overlap(rows):
    back, front = block(15, 30, 30, 50), block(45 - rows, 36, 30, 50)
    found = st.discover(shoot([(back, 15, 85), (front, 35, 65)]).stack, fps=FPS)
    assert np.mean(found.visible[50][back & front] == 2) > 0.95


def test_a_passer_by_in_the_few_frames_that_see_past_a_neighbour_joins_no_mask():
    def passer(frame, t):
        return np.where(block(5, 5, 86, 45)[..., None], surface(t, (140, 128, 116)), frame) if 60 <= t < 72 else frame

    take = shoot([(block(35, 35, 30, 70), 25, 76), (block(10, 15, 76, 30), 10, 60)], alter=passer)
    mask = st.discover(take.stack, fps=FPS).masks[1]
    assert mask[40:60, 55:100].all()
    assert take.masks[0][mask].mean() > 0.98


def test_two_things_of_one_colour_share_their_overlap():
    paint = surface(3, (200, 70, 60), contrast=0)
    take = shoot([(block(20, 20, 40, 50), 15, 60), (block(35, 45, 40, 50), 38, 85)], skins=[paint, paint])
    found = st.discover(take.stack, fps=FPS)
    assert found.stays.to_numpy().tolist() == [[1, 15, 60], [2, 38, 85]]
    assert iou(found.masks[0], block(20, 20, 40, 50)) > 0.95
    assert iou(found.masks[1], block(35, 45, 40, 50)) > 0.95


@pytest.mark.parametrize(("ground", "level"), [(0, 255), (200, 140), (100, 140), (255, 0)])
def test_a_plain_thing_on_a_plain_ground(ground, level):
    stack = np.full((60, *ROWS.shape), ground, np.uint8)
    stack[20:45, 30:60, 40:80] = level
    found = st.discover(stack, fps=FPS)
    assert found.stays.to_numpy().tolist() == [[1, 20, 45]]
    assert iou(found.masks[0], block(30, 40, 30, 40)) > 0.98
    assert (found.background == ground).all()
    assert not found.foreground[::5].any()


def test_a_thing_that_slides_to_rest_is_not_taken_for_the_camera():
    stack = np.full((80, *ROWS.shape), 60, np.uint8)
    for t, frame in enumerate(stack):
        left = 10 + 2 * np.clip(t - 25, 0, 30)
        frame[30:60, left : left + 30] = surface(1, (170,) * 3)[:30, :30, 0]
    found = st.discover(stack, fps=FPS)
    assert found.objects[["left", "right"]].to_numpy().tolist() == [[10, 40], [70, 100]]
    assert np.abs(found.events.frame - [26, 55]).max() <= 5
    assert found.violations.empty


def test_a_pause_shorter_than_the_time_at_rest_is_foreground():
    take = shoot([(disc(40, 60, 16), 40, 47)])
    found = st.discover(take.stack, fps=FPS)
    assert len(found.masks) == 0
    assert iou(found.foreground[43], take.masks[0]) > 0.9
    assert_solved(st.discover(take.stack, fps=FPS, stable_seconds=2), take)


def test_clusters_group_pixels_by_their_times_wherever_they_are():
    one, apart, across = disc(30, 30, 14), disc(70, 100, 14), block(25, 30, 12, 50)
    clusters = st.discover(shoot([(one, 20, 60), (apart, 20, 60), (across, 40, 80)]).stack, fps=FPS).clusters
    assert clusters[20, 25] == clusters[70, 100] != 0
    assert len({clusters[20, 25], clusters[30, 36], clusters[30, 70], clusters[90, 5]}) == 4
    assert np.mean(clusters[COLUMNS > 120]) == 0


@settings(max_examples=12)
@given(some.permutations(range(6)), some.permutations(range(3)), some.integers(0, 1000))
def test_three_overlapping_things_in_any_order_of_time_and_depth(slots, depth, seed):
    masks = [block(15, 15, 45, 55), disc(42, 80, 26), block(48, 35, 36, 50)]
    times = np.sort(np.reshape(slots, (3, 2))) * 15 + 12
    take = shoot([(masks[i], *times[i]) for i in depth], frames=102, seed=seed)
    assert_solved(st.discover(take.stack, fps=FPS), take, overlap=0.9)


@pytest.mark.parametrize(("leaves", "last"), [(70, 70), (65, 65), (50, 65)])
def test_a_covered_thing_stays_until_it_is_seen_to_be_gone(leaves, last):
    take = shoot([(disc(45, 60, 13), 10, leaves), (block(20, 30, 56, 64), 35, 65)])
    found = st.discover(take.stack, fps=FPS)
    assert found.stays.to_numpy().tolist() == [[1, 10, last], [2, 35, 65]]
    assert found.visible[50][45, 60] == 2
    assert found.events.query("label == 1").earliest.max() == (70 if leaves == 70 else 35)


def test_a_thin_thing_of_a_new_colour_on_an_edge_of_the_scene():
    room = np.where(block(48, 0, 48, 128)[..., None], surface(1, (110, 80, 40), 4), surface(0, (200, 190, 150), 4))
    case = block(43, 50, 5, 24)
    found = st.discover(shoot([(case, 30, 100)], room=room, skins=[surface(2, (45, 45, 55), 2)]).stack, fps=FPS)
    assert found.stays.to_numpy().tolist() == [[1, 30, 100]]
    assert iou(found.masks[0], case) > 0.8


def test_a_glow_is_an_object_only_if_light_is_not_cancelled():
    glow = 1 + 0.6 * np.exp(-(np.hypot(ROWS - 48, COLUMNS - 64) ** 2) / 400)[..., None]
    stack = shoot([], alter=lambda frame, t: frame * glow if 25 <= t < 75 else frame).stack
    assert st.discover(stack, fps=FPS).stays.empty
    found = st.discover(stack, fps=FPS, steady_light=False)
    assert found.stays.to_numpy().tolist() == [[1, 25, 75]]
    assert found.objects.loc[0, ["y", "x"]].tolist() == pytest.approx([48, 64], abs=2)
