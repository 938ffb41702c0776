"""Which frames the network sees, and what becomes of those between."""

import numpy as np
import pytest

import napari_spacetime as st
from napari_spacetime.grouping.fitted import WEIGHTS
from napari_spacetime.grouping.things import classes
from napari_spacetime.grouping.things.classes import ALIVE, DEAD, ODDS, SINGLE, THING, classify_pixels
from tests import textures

Y, X = np.indices((64, 128))
SURE = 40


def odds_of(things, contacts=False):
    odds = np.full((*np.shape(things), ODDS), -SURE, np.int8)
    odds[..., ALIVE] = odds[..., SINGLE] = np.where(things, SURE, -SURE)
    odds[..., -1] = np.where(contacts, SURE, -SURE)
    return odds


def disc(x, radius):
    return np.hypot(Y - 32, X - x) < radius


def flows(frames, vx, residual):
    flow = np.zeros((2, frames, 16, 32, 4), np.float32)
    flow[0, ..., 1], flow[1, ..., 1], flow[..., 2], flow[..., 3] = -vx, vx, residual, 1
    return flow


@pytest.mark.parametrize(("residual", "speed"), [(0.1, 3), (5, 0)])
def test_a_thing_follows_the_flow_between_two_answers_unless_the_flow_explains_nothing(residual, speed):
    things = np.array([disc(40 + speed * t, 8) for t in range(5)])
    odds = odds_of(things)
    odds[1:4] = 0
    np.testing.assert_array_equal(classify_pixels(odds, [0, 4], flows(5, 3, residual), 0.01) >= THING, things)


def test_the_border_of_a_field_stays_while_its_texture_flows():
    odds = odds_of(np.broadcast_to(X > 60, (5, *X.shape)))
    odds[..., SINGLE], odds[1:4] = -SURE, 0
    assert ((classify_pixels(odds, [0, 4], flows(5, 3, 0.1), 0.01) != DEAD) == (X > 60)).all()


def test_a_faint_answer_in_one_frame_is_outvoted_by_its_neighbours():
    odds = odds_of(np.zeros((5, *Y.shape), bool))
    odds[2, disc(40, 8), :2] = 12
    assert (classify_pixels(odds, [0, 1, 2, 3, 4], flows(5, 0, 0), 0.01) == DEAD).all()


@pytest.mark.parametrize(
    ("first", "second", "agree"),
    [
        pytest.param(odds_of(disc(30, 28)), odds_of(disc(31, 28)), True, id="nearly the same"),
        pytest.param(odds_of(disc(30, 8)), odds_of(disc(35, 8)), False, id="moved"),
        pytest.param(odds_of(disc(30, 28)), odds_of(disc(30, 28) | disc(110, 3)), False, id="a small one appeared"),
        pytest.param(*[odds_of(disc(30, 28), np.abs(X - 30) < 2)] * 2, False, id="two touch"),
    ],
)
def test_two_answers_agree_only_if_the_frames_between_follow_from_them(first, second, agree):
    assert classes._agree(first, second, 4) == agree


def test_a_thing_that_appears_is_labelled_from_its_first_frame():
    scene = 0.3 * textures.moving(0, shape=(16, *Y.shape))
    scene[8:] += 3 * np.array([disc(40 + 2 * t, 10) for t in range(8)])
    labels = np.asarray(st.group(textures.filmed(scene)).labels)
    assert (labels[:, 32, 42] > 1).tolist()[4:11] == [False] * 4 + [True] * 3


@pytest.mark.parametrize(
    "scene",
    [
        pytest.param(lambda: textures.moving(0, 0, 1), id="a flow that fills the view"),
        pytest.param(lambda: np.random.default_rng(0).normal(size=(24, 1, 1)) + 0 * X, id="an irregular flicker"),
        pytest.param(lambda: textures.beating(0, 5, (40, 64, 96), swing=3), id="a strong beat"),
    ],
)
def test_life_beyond_doubt_is_found_even_if_the_network_sees_none(monkeypatch, scene):
    bias = WEIGHTS["head.bias"].copy()
    bias[:4] += 1000
    monkeypatch.setitem(WEIGHTS, "head.bias", bias)
    found = st.group(textures.filmed(scene()))
    assert np.r_[False, found.regions.alive][np.asarray(found.labels)].mean() > 0.9
