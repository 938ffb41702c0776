"""The network does not see every frame of a long recording of an arena, of fields alone, or of a moving camera."""

import dask.config
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some

import napari_spacetime as st
from napari_spacetime import scenes
from napari_spacetime.core.clip import Clip
from napari_spacetime.core.progress import silent
from napari_spacetime.grouping import run
from napari_spacetime.grouping.pixels import answers, arena, carrying
from napari_spacetime.grouping.pixels.footage import prepare
from napari_spacetime.settings.energy import CHANNELS
from napari_spacetime.settings.grouping import GroupingSettings
from tests.textures import beating, disc, filmed, moving, texture

SHAPE = (200, 144, 208)
T, Y, X = np.ogrid[: SHAPE[0], : SHAPE[1], : SHAPE[2]]
FLOOR = 0.1 * texture(0, SHAPE[1:])


def animal(y, x):
    return np.hypot(Y - y, X - x) < 5


RIGHT, LEFT = animal(30, 12 + 0.9 * T), animal(110, 195 - 0.9 * T)
RESTING = animal(70, 100 + 2 * (T - 160).clip(0))


@pytest.fixture(autouse=True)
def small_clips_count_as_long(monkeypatch):
    monkeypatch.setattr(arena, "_LEAST_VOXELS", 0)


@pytest.fixture
def looks(monkeypatch):
    """The frames that the network is asked about."""
    asked, renew = [], answers.Answers.renew
    monkeypatch.setattr(answers.Answers, "renew", lambda self, t, *at: (asked.append(t), renew(self, t, *at)))
    return asked


def footage_of(stack):
    return prepare(Clip(stack), GroupingSettings.parse(), silent)[0]


def iou(a, b):
    return (a & b).sum() / (a | b).sum()


def label_of(labels, body):
    return np.bincount(labels[body]).argmax()


@pytest.mark.parametrize("contrast", [-2, 2])
def test_animals_in_an_arena_are_outlined_in_all_frames_from_a_few(looks, contrast):
    found = st.group(filmed(FLOOR + contrast * (RIGHT | LEFT | RESTING)), binning=1)
    labels, table = np.asarray(found.labels), found.regions.set_index("label")
    assert len(looks) < 10
    assert table.thing.sum() == table.alive.sum() == 3
    for body in (RIGHT, LEFT, RESTING):
        assert iou(labels == label_of(labels, body), body) > 0.95
    energies = table[list(CHANNELS)]
    assert energies.loc[label_of(labels, RIGHT)].right > 1.5 * energies.loc[label_of(labels, RIGHT)].left
    assert energies.loc[label_of(labels, LEFT)].left > 1.5 * energies.loc[label_of(labels, LEFT)].right


def test_the_network_parts_animals_that_touch(looks):
    passing = animal(39, 195 - 0.9 * T)
    labels = np.asarray(st.group(filmed(FLOOR - 2 * (RIGHT | passing)), binning=1).labels)
    assert 101 in looks
    for body in (RIGHT, passing):
        assert iou(labels[98:106] == label_of(labels, body), body[98:106]) > 0.8


def test_the_network_takes_over_while_something_else_happens(looks):
    flow = (T >= 86) & (T < 112) & (Y >= 50) & (Y < 95) & (X >= 0)
    found = st.group(filmed(np.where(flow, moving(1, 0, 1, SHAPE), FLOOR) - 2 * (RIGHT | LEFT)), binning=1)
    labels = np.asarray(found.labels)
    assert set(range(86, 112)) <= set(looks) and len(looks) < 40
    assert iou(np.isin(labels, found.regions.label[found.regions.alive]), flow | RIGHT | LEFT) > 0.85
    assert iou(labels == label_of(labels, RIGHT), RIGHT) > 0.8


@pytest.mark.parametrize(
    "scene",
    [
        pytest.param(lambda: np.where(np.abs(Y - 70) < 20, 0.3 * beating(1, 9, SHAPE), FLOOR) - 2 * RIGHT, id="tissue"),
        pytest.param(lambda: FLOOR - 2 * RIGHT + 2 * LEFT, id="a dark animal and a bright one"),
        pytest.param(lambda: FLOOR - 3 * RIGHT - 0.4 * LEFT, id="a faint animal"),
        pytest.param(lambda: FLOOR + 2 * animal(70, 100) * np.exp(-(T % 25) / 8), id="a flashing cell"),
        pytest.param(lambda: FLOOR + 0 * T, id="nothing"),
    ],
)
def test_no_threshold_serves_where_it_would_miss_something(scene):
    assert arena.find_arena(footage_of(filmed(scene())), silent) is None


def test_a_thing_that_a_threshold_breaks_in_two_is_met_but_not_whole():
    worm, shape = np.arange(20, 40), (3, 20)
    halves = np.delete(worm, np.s_[9:11])
    shares = arena._shares_met((worm, 0 * worm), (halves, (halves > 30).astype(int)), shape)
    assert shares.tolist() == [1, 1, 0.5]


@pytest.mark.parametrize(("start", "stop"), [(9, 50), (10, 51), (11, 49)])
def test_a_field_is_seen_in_few_frames_and_begins_and_ends_as_if_in_all(monkeypatch, looks, start, stop):
    flow = ((start <= T) & (stop > T) & (Y >= 40) & (X >= 0))[:64]
    stack = filmed(np.where(flow, moving(1, 0, 1, flow.shape), FLOOR))
    few = st.group(stack, binning=1)
    assert len(set(looks) & set(range(16, 48))) < 12
    monkeypatch.setattr(answers.Answers, "_field_frames", 1)
    alive = [
        np.isin(found.labels, found.regions.label[found.regions.alive]) for found in (few, st.group(stack, binning=1))
    ]
    assert (alive[0] != alive[1]).mean((1, 2)).max() < 0.03
    assert iou(alive[0], flow) > 0.85


def test_a_thing_that_shows_in_a_field_is_looked_for_in_every_frame(looks):
    body = (animal(90, 30 + 2 * T) & (T >= 18) & (T < 31))[:48]
    st.group(filmed(np.where(Y >= 40, 0.3 * moving(1, 0, -1, body.shape), FLOOR) + 3 * body), binning=1)
    assert set(range(18, 31)) <= set(looks) and len(looks) < 36


@pytest.mark.parametrize("seed", range(3))
def test_a_few_cells_that_happen_to_go_one_way_are_no_moving_camera(seed):
    footage = footage_of(scenes.make("nuclei", seed=seed).stack)
    assert footage.variation is not None and not footage.camera.any()


BODY = disc(20, 0.5, 0, (31, 96, 128))
PANNED = filmed(np.where(BODY, 1 + moving(1, 0.5, 0, BODY.shape), moving(0, 0, 1, BODY.shape)))


def test_under_a_moving_camera_key_frames_are_enough_whatever_the_threads(looks):
    with dask.config.set(num_workers=1):
        labels = np.asarray(st.group(PANNED).labels)
    assert len(looks) < len(BODY) / 3
    assert iou(labels == label_of(labels, BODY), BODY) > 0.85
    with dask.config.set(num_workers=3):
        np.testing.assert_array_equal(st.group(PANNED).labels, labels)


@pytest.mark.parametrize("frames", [29, 31, 32])
def test_a_backdrop_is_described_roughly_and_its_fields_are_still_told_apart(monkeypatch, frames):
    shape = (frames, 96, 160)
    body, upper = disc(14, 0.5, 0, shape), np.broadcast_to(np.arange(96)[:, None] < 48, shape)
    behind = np.where(upper, moving(0, 0, 1, shape), moving(2, 0, -2, shape))
    plans, find_fields = [], run.find_fields
    monkeypatch.setattr(run, "find_fields", lambda *given: (plans.append(given[0].plan), find_fields(*given))[1])
    labels = np.asarray(st.group(filmed(np.where(body, 2 + moving(1, 0.5, 0, shape), behind))).labels)
    st.group(filmed(behind))
    assert [plan.backdrop for plan in plans] == [True, False]
    for field in (upper & ~body, ~upper & ~body):
        assert iou(labels == label_of(labels, field), field) > 0.85


@pytest.mark.parametrize("speeds", [(1, 3), (-3, -1)])
def test_a_backdrop_keeps_its_label_when_the_camera_changes_speed(speeds):
    body, scene = disc(14, 0.5, 0, (40, 96, 160)), texture(0, (96, 160))
    behind = np.array([np.roll(scene, step, 1) for step in np.repeat(speeds, 20).cumsum()])
    labels = np.asarray(st.group(filmed(np.where(body, 2 + moving(1, 0.5, 0, body.shape), behind))).labels)
    assert iou(labels == label_of(labels, ~body), ~body) > 0.95


def test_where_answers_do_not_carry_the_network_sees_every_frame(monkeypatch):
    monkeypatch.setattr(carrying, "_AGREED", 1.1)
    carried, seen = (kind(footage_of(PANNED)) for kind in (carrying.CarriedAnswers, answers.Answers))
    for t in (1, 3, 29):
        carried.move_to(t)
        seen.move_to(t)
        np.testing.assert_array_equal(carried.outputs, seen.outputs)


@settings(max_examples=20)
@given(down=some.integers(-3, 3), across=some.integers(-3, 3))
def test_a_whole_shift_carries_answers_exactly(down, across):
    key = np.random.default_rng(0).normal(size=(12, 16, 16)).astype(np.float32)
    flows, out = np.tile(np.float32([down, across, 0, 0]), (1, 3, 4, 1)), np.zeros((16, 12, 16), np.float32)
    carrying._carry((key, key), flows, np.ones((1, 3, 4), np.float32), np.zeros_like(key[0]), out)
    out = np.moveaxis(out, 0, -1)
    np.testing.assert_allclose(out[3:-4, 3:-4], np.roll(key, (-down, -across), (0, 1))[3:-4, 3:-4], atol=1e-5)
