"""Broken assumptions are reported with their place and time, and no objects are invented for them."""

import numpy as np
import pytest
from scipy import ndimage

import napari_spacetime as st
from tests.discovery.studio import FPS, SHAPE, block, disc, iou, shoot, surface

WORLD = surface(3, contrast=30, shape=(260, 1000))
PROP = (disc(45, 45, 16), 15, 40)


def view(left, top=40):
    return ndimage.shift(
        WORLD[top : top + SHAPE[0], int(left) : int(left) + SHAPE[1] + 1], (0, -(left % 1), 0), order=1
    )[:, :-1]


def summary(found):
    return found.violations[["kind", "first_frame", "last_frame"]].to_numpy().tolist()


@pytest.mark.parametrize("speed", [0.3, 1.5, 8])
def test_a_pan(speed):
    found = st.discover(shoot([], alter=lambda _, t: view(speed * t)).stack, fps=FPS)
    assert summary(found) == [["moving camera", 0, 99]]
    assert len(found.masks) == 0
    assert found.visible[50].shape == found.foreground[50].shape == found.reconstruct(50).shape[:2] == SHAPE


@pytest.mark.parametrize(("zoom", "turn"), [(0.006, 0), (0, 0.01)])
def test_a_zoom_or_a_roll(zoom, turn):
    def camera(_, t):
        c, s = np.cos(turn * t), np.sin(turn * t)
        matrix = np.array([[c, -s], [s, c]]) / (1 + zoom * t)
        grey = ndimage.affine_transform(WORLD[..., 0], matrix, (130, 300) - matrix @ (48, 64), SHAPE, order=1)
        return grey[..., None]

    found = st.discover(shoot([], alter=camera).stack, fps=FPS)
    assert set(found.violations.kind) == {"moving camera"}
    assert len(found.masks) == 0


def test_objects_before_a_pan_are_kept():
    take = shoot([PROP], room=view(0), alter=lambda frame, t: view(4 * (t - 60)) if t > 60 else frame)
    found = st.discover(take.stack, fps=FPS)
    assert found.stays.to_numpy().tolist() == [[1, 15, 40]]
    assert set(found.violations.kind) == {"moving camera"}
    assert 56 <= found.violations.first_frame.min() <= 66
    assert found.violations.last_frame.max() == 99


def test_a_knock_is_cancelled_and_reported():
    take = shoot([(PROP[0], 15, 80)], alter=lambda frame, t: np.roll(frame, (3, -8), (0, 1)) if t >= 50 else frame)
    found = st.discover(take.stack, fps=FPS)
    assert found.stays.to_numpy().tolist() == [[1, 15, 80]]
    assert summary(found) == [["moving camera", 48, 50]]
    assert iou(found.visible[60] > 0, disc(48, 37, 16)) > 0.9


def test_each_side_of_a_cut_is_explained_apart():
    before, after = shoot([(PROP[0], 15, 51)], frames=51), shoot([(disc(50, 90, 14), 20, 45)], frames=60, seed=9)
    found = st.discover(np.concatenate([before.stack, after.stack]), fps=FPS)
    ((kind, first, last),) = summary(found)
    assert kind == "cut"
    assert first <= 51 <= last <= first + 2
    assert found.events[["label", "event", "frame"]].to_numpy().tolist() == [
        [1, "arrival", 15],
        [2, "arrival", 71],
        [2, "departure", 96],
    ]
    assert np.abs(found.background - after.room).mean() < 2
    assert np.abs(found.reconstruct(5) - before.room).mean() < 2
    assert not np.asarray(found.foreground).any()


@pytest.mark.parametrize(
    ("kind", "cover"), [("cut", lambda t: surface(77)), ("blocked view", lambda t: surface(100 + t))]
)
def test_objects_outlast_a_loss_of_the_view(kind, cover):
    take = shoot([(PROP[0], 15, 85)], alter=lambda frame, t: cover(t) if 40 <= t < 60 else frame)
    found = st.discover(take.stack, fps=FPS)
    assert summary(found) == [[kind, 40, 59]]
    assert found.stays.to_numpy().tolist() == [[1, 15, 85]]


def test_a_switch_to_infrared_is_a_cut():
    room = np.dstack([surface(seed, contrast=30)[..., 0] for seed in range(3)])
    take = shoot([PROP], room=room, alter=lambda frame, t: frame[..., 1:2] if t >= 60 else frame)
    found = st.discover(take.stack, fps=FPS)
    assert summary(found) == [["cut", 59, 60]]
    assert found.stays.to_numpy().tolist() == [[1, 15, 40]]
    assert not found.foreground[80].any()


def test_a_waving_plant():
    bush, leaves, rng = block(10, 80, 36, 40), surface(4, (70, 140, 60), 35), np.random.default_rng(0)
    take = shoot(
        [PROP], alter=lambda f, t: np.where(bush[..., None], np.roll(leaves, rng.integers(-4, 5, 2), (0, 1)), f)
    )
    found = st.discover(take.stack, fps=FPS)
    assert summary(found) == [["never still", 0, 99]]
    assert np.abs(found.violations[["top", "left", "bottom", "right"]].to_numpy() - (10, 80, 46, 120)).max() <= 3
    assert "rows" in found.violations.message[0]
    assert found.stays.to_numpy().tolist() == [[1, 15, 40]]


def test_a_picture_that_is_never_still():
    found = st.discover(np.stack([surface(t) for t in range(50)]), fps=FPS)
    assert summary(found) == [["never still", 0, 49]]
    assert len(found.masks) == 0


@pytest.mark.parametrize("slides", [3, 6])
def test_a_slide_show_is_explained_by_no_objects(slides):
    screen, length = block(20, 40, 40, 56), 96 // slides
    take = shoot([(screen, length * i, length * (i + 1)) for i in range(slides)], frames=96)
    found = st.discover(take.stack, fps=FPS)
    assert len(found.masks) == 0
    assert set(found.violations.kind) == {"unexplained"}
    assert np.abs(found.violations[["top", "left", "bottom", "right"]].to_numpy() - (20, 40, 60, 96)).max() <= 1


def test_an_empty_answer_is_never_silent():
    found = st.discover(shoot([], walks=(30, 60)).stack, fps=FPS)
    assert found.notes == ("Nothing of 7 pixels across or more came or went and also rested for 4 s.",)
    assert found.violations.empty


@pytest.mark.parametrize("stay", [(15, 100), (15, 85), (0, 85)])
def test_an_object_is_carried_across_a_switch_to_infrared(stay):
    room = np.dstack([surface(seed, contrast=30)[..., 0] for seed in range(3)])
    take = shoot([(PROP[0], *stay)], room=room, alter=lambda frame, t: frame[..., 1:2] if t >= 50 else frame)
    found = st.discover(take.stack, fps=FPS)
    assert found.stays.to_numpy().tolist() == [[1, *stay]]
    assert len(found.events) == sum(0 < t < 100 for t in stay)
    for result in (found, st.Discovery.from_record(found.to_record())):
        for t in (30, 70):
            assert np.abs(result.reconstruct(t) - take.stack[t].astype(float))[PROP[0]].mean() < 4
    assert not found.foreground[70].any()
