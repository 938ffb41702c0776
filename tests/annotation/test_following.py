import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as some

import napari_spacetime as st
from benchmarks import annotator
from napari_spacetime import scenes
from tests.annotation.pictures import SHAPE, disc, iou, streams, swinging, texture

SWING = [(32 + round(14 * np.sin(t / 2)), 18 + 5 * t) for t in range(12)]


def follow(stack, masks, keys, **options):
    truth = st.Annotation.empty(stack)
    for t in keys:
        truth.labels[t] = masks[t]
    truth.follow(stack, 1, **options)
    return np.asarray(truth.labels) == 1


@pytest.mark.parametrize("keys", [[0], [5], [11], [0, 11]])
def test_a_camouflaged_thing_is_followed_along_a_curve(keys):
    stack, masks = swinging(SWING)
    assert min(map(iou, follow(stack, masks, keys), masks)) > 0.85


@pytest.mark.parametrize(
    "camera", [lambda v: (v * 40 + 30_000).astype(np.uint16), lambda v: 1e-6 * v, lambda v: np.stack([v, -v, v], -1)]
)
def test_following_does_not_depend_on_the_camera(camera):
    stack, masks = swinging(SWING)
    assert iou(follow(camera(stack), masks, [5]), masks) > 0.9


def test_a_plain_thing_that_grows_is_followed():
    masks = np.array([disc(32, 30 + 2 * t, 8 + 0.7 * t) for t in range(12)])
    stack = masks + np.random.default_rng(0).normal(0, 0.05, SHAPE)
    assert min(map(iou, follow(stack, masks, [0]), masks)) > 0.85


def test_a_large_thing_is_followed_in_a_reduced_picture():
    stack, masks = swinging([(150, 150 + 7 * t) for t in range(4)], 130, (300, 340))
    assert min(map(iou, follow(stack, masks, [0]), masks)) > 0.98


@pytest.mark.parametrize("path", [[*SWING[:6], *[None] * 6], [(30, 70 + 6 * t) for t in range(12)]])
def test_the_label_ends_when_the_thing_vanishes_or_leaves(path):
    stack, masks = swinging(path)
    found = follow(stack, masks, [0])
    assert iou(found[:5], masks[:5]) > 0.85
    assert not found[7:].any()


def test_a_still_region_of_moving_texture_stays_between_its_outlines():
    stack = np.array([np.roll(streams()[0][0], 4 * t, 1) for t in range(12)])
    masks = np.broadcast_to(disc(30, 48, 12), SHAPE)
    assert min(map(iou, follow(stack, masks, [0, 11]), masks)) > 0.9


def test_following_keeps_to_its_range_and_spares_the_users_work():
    stack, masks = swinging(SWING)
    truth = st.Annotation.empty(stack)
    truth.labels[0] = masks[0]
    truth.labels[4, 40:] = 2
    truth.check(6)
    truth.follow(stack, 1, (3, 9))
    assert truth.frames_with(1) == [0, 3, 4, 5, 7, 8]
    assert (truth.labels[4, 40:] == 2).all()
    assert truth.undo() == "Follow"
    assert truth.frames_with(1) == [0]


def test_ten_actions_of_the_scripted_annotator_outline_the_walker():
    scene = scenes.make("garden", frames=16)
    walker = scene.truth == scene.names.index("walker") + 1
    masks, actions = annotator.annotate(scene.stack, walker, actions=10, wobble=1, seed=0)
    assert actions == 10
    assert iou(masks, walker) > 0.85


@given(
    some.integers(0, 99),
    some.sampled_from([(1, 9), (7, 7), (30, 41)]),
    some.sampled_from([0.5, 2.2, -9]),
    some.booleans(),
)
def test_any_mask_on_any_clip_is_followed_without_harm(seed, shape, level, constant):
    stack = np.random.default_rng(seed).normal(size=(3, *shape)) * (not constant)
    mask = texture(seed, shape) > level
    mask[0, 0] = True
    truth = st.Annotation.empty(stack)
    truth.labels[0] = mask
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        truth.follow(stack, 1)
    assert np.array_equal(truth.labels[0], mask)
    assert truth.frames_with(1, drawn=True) == [0]
