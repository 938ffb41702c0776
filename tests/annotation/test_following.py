import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as some

import napari_spacetime as st
from benchmarks import annotator
from napari_spacetime import scenes
from napari_spacetime.annotation.following.model import Perceptron, load_model
from napari_spacetime.annotation.following.track import Track
from napari_spacetime.annotation.sam import loading
from tests.annotation.pictures import SHAPE, circle, disc, iou, streams, swinging, texture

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
    assert min(map(iou, follow(stack, masks, [0]), masks)) > 0.94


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


def glowing(*paths, radius=8, seed=0):
    """Bright discs on their paths, where None is absent; and their labels."""
    labels = np.zeros((len(paths[0]), *SHAPE[1:]), np.uint8)
    for label, path in enumerate(paths, 1):
        for frame, at in zip(labels, path, strict=True):
            frame[disc(*at, radius) if at else False] = label
    return (labels > 0) + 0.1 * texture(0) + np.random.default_rng(seed).normal(0, 0.05, labels.shape), labels


def started(stack, labels, *keys):
    truth = st.Annotation.empty(stack)
    for t in keys or [0]:
        truth.labels[t] = labels[t]
    return truth


def test_a_thing_that_passes_behind_a_post_is_left_out_there_and_found_again():
    stack, labels = glowing([(32, 12 + 4 * t) for t in range(18)], radius=7)
    stack[:, :, 36:58], labels[:, :, 36:58] = -1 + 0.2 * texture(3)[:, 36:58], 0
    truth = started(stack, labels)
    truth.follow(stack)
    found = np.asarray(truth.labels) == 1
    assert not found[8:10].any()
    assert found[:, :, 38:56].sum() == 0
    assert min(map(iou, found[14:], labels[14:] == 1)) > 0.85
    frame, label = truth.least_certain()[0]
    assert (truth.confidence()[frame], label) == (0, 1) and 6 <= frame <= 9


def test_alike_things_that_touch_keep_their_own_labels():
    stack, labels = glowing(*([(32 + side * t, 48 + side * max(20 - 4 * t, 8)) for t in range(8)] for side in (-1, 1)))
    truth = started(stack, labels)
    assert truth.to_follow() == [1, 2]
    truth.follow(stack)
    assert min(iou(np.asarray(truth.labels) == label, labels == label) for label in (1, 2)) > 0.88
    assert truth.to_follow() == []
    truth.labels[5, 30, 56] = 2
    truth.labels[5, 0, 0] = 2
    assert truth.to_follow() == [2]


def test_with_overwrite_a_thing_is_followed_over_a_label_that_covers_everything():
    stack, labels = glowing([(32, 20 + 4 * t) for t in range(5)])
    truth = st.Annotation.from_labels(np.where(labels * (np.arange(5) == 0)[:, None, None], 1, 2))
    truth.follow(stack, 1, overwrite=True)
    assert iou(np.asarray(truth.labels) == 1, labels == 1) > 0.9


def test_a_correction_drops_the_stray_blob_and_repairs_both_neighbours():
    jump = [(32, 20)] * 4 + [(32, 76)] * 4
    stack, labels = glowing(jump, [None] * 4 + [(32, 20)] * 4)  # a double takes the thing's place
    truth = started(stack, labels)
    truth.follow(stack)
    assert truth.labels[6, 32, 20] == 1
    truth.outline(6, circle(32, 76, 8.3), 1)
    assert truth.labels[6, 32, 76] == 1 and not truth.labels[6, :, :48].any()
    truth.follow(stack)
    assert min(iou(truth.labels[t] == 1, labels[t] == 1) for t in (1, 5, 7)) > 0.85


def test_a_small_outline_adds_to_a_followed_mask():
    stack, labels = glowing([(32, 30)] * 3, radius=12)
    truth = started(stack, labels)
    truth.follow(stack)
    truth.outline(1, circle(32, 44, 4), 1)
    assert truth.labels[1, 32, 22] == truth.labels[1, 32, 46] == 1


def test_imported_masks_are_repaired_where_they_are_wrong_and_kept_elsewhere():
    stack, labels = glowing([(32, 20 + 3 * t) for t in range(8)])
    masks = labels.copy()
    masks[3:6] = disc(12, 80, 6)
    truth = st.Annotation.from_labels(masks, drawn=False)
    truth.labels[4] = labels[4]
    assert truth.follow(stack, 1) == 2
    assert min(iou(truth.labels[t] == 1, labels[t] == 1) for t in (3, 5)) > 0.9
    assert np.array_equal(truth.labels[[0, 1, 2, 6, 7]], masks[[0, 1, 2, 6, 7]])


def test_ends_and_confidence_hold_through_following_undoing_and_saving(tmp_path):
    stack, labels = glowing([(32, 20 + 3 * t) for t in range(9)])
    truth = started(stack, labels, 4)
    truth.follow(stack)
    sure = truth.confidence(1)
    assert np.isnan(sure[4]) and np.nanmin(sure) > 0.7
    assert (truth.end(1, 6), truth.end(1, 2)) == (2, 2)
    truth = st.load(truth.save(tmp_path / "truth.ome.zarr"))
    assert np.array_equal(truth.confidence()[2:7], sure[2:7], equal_nan=True)
    truth.follow(stack)
    assert truth.frames_with(1) == [2, 3, 4, 5, 6]
    assert truth.exported.all()
    truth.end(1, 6)  # takes the mark off
    truth.follow(stack)
    assert truth.frames_with(1) == [2, 3, 4, 5, 6, 7, 8]
    truth.undo()
    assert np.isnan(truth.confidence()[7:]).all()


@pytest.mark.parametrize("points", [[(32, 33)], [(21, 20), (43, 42)]])
def test_a_click_or_a_box_selects_one_thing(points):
    stack, labels = glowing([(32, 29 + 2 * t) for t in range(3)], [(30, 70)] * 3, radius=10)
    truth = st.Annotation.empty(stack)
    assert truth.select(stack, 1, points, 5) == 1
    assert iou(truth.labels[1] == 5, labels[1] == 1) > 0.85
    assert truth.frames_with(5, drawn=True) == [1]


def test_further_clicks_add_and_cut():
    stack, labels = glowing([(32, 30)] * 3, [(32, 49)] * 3, radius=10)
    stack[labels == 2] -= 2
    truth = st.Annotation.empty(stack)
    for point in ((32, 30), (32, 50)):
        truth.select(stack, 1, [point], 1)
    assert iou(truth.labels[1] == 1, labels[1] > 0) > 0.85
    truth.select(stack, 1, [(32, 30)], 1, erase=True)
    assert iou(truth.labels[1] == 1, labels[1] == 2) > 0.75
    with pytest.raises(st.SpacetimeError, match="outside the frame"):
        truth.select(stack, 1, [(-5, 3)], 1)


@given(some.sampled_from([(1, 1, 1), (1, 5, 40), (2, 30, 3)]), some.integers(0, 9), some.booleans(), some.booleans())
def test_any_click_or_box_on_any_clip_is_harmless(shape, seed, constant, box):
    random = np.random.default_rng(seed)
    stack = random.normal(size=shape) * (not constant)
    truth, points = st.Annotation.empty(stack), random.integers(0, shape[1:], (1 + box, 2))
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        truth.select(stack, 0, points, 1)
    assert box or truth.labels[0, *points[0]] == 1
    assert not truth.labels[1:].any()


def test_noise_costs_little_accuracy_and_lowers_the_confidence():
    stack, masks = swinging(SWING)
    noisy = stack + np.random.default_rng(0).normal(0, 0.8, stack.shape)
    clean, rough = started(stack, masks), started(noisy, masks)
    clean.follow(stack)
    rough.follow(noisy)
    assert iou(np.asarray(rough.labels) == 1, masks) > 0.85
    assert np.nanmean(rough.confidence()) < np.nanmean(clean.confidence()) - 0.02


def test_the_second_pass_improves_the_border(monkeypatch):
    y, x = np.indices(SHAPE[1:]) - np.array([32, 30])[:, None, None]
    stars = [np.hypot(y, x - 3 * t) < 14 + 7 * np.cos(5 * np.arctan2(y, x - 3 * t) + 0.2 * t) for t in range(8)]
    masks = np.array(stars)
    stack = masks + 0.3 * texture(0) + np.random.default_rng(0).normal(0, 0.1, masks.shape)
    both = iou(follow(stack, masks, [0]), masks)
    echo = Perceptron(["context 0"], [np.float32([[1 / 0.3]])], [np.zeros(1, np.float32)])  # the first pass's answer
    monkeypatch.setitem(load_model(), "second", echo)
    assert both - 0.003 > iou(follow(stack, masks, [0]), masks) > 0.9


def test_a_speck_leaves_no_hole_and_a_bud_that_drifts_off_is_dropped():
    masks = np.array([disc(32, 30, 14) | disc(32, 40 + 2 * t, 5) for t in range(12)])
    stack = masks + 0.1 * texture(0) + np.random.default_rng(0).normal(0, 0.05, masks.shape)
    stack[1:, disc(32, 28, 2.5)] = 0
    found = follow(stack, masks, [0])
    assert found[:, 32, 28].all()
    assert not found[-1, :, 52:].any()


def test_separate_things_under_one_label_go_their_own_ways():
    masks = np.array([disc(16, 20 + 5 * t, 12) | disc(50, 76 - 5 * t, 5) for t in range(6)])
    found = follow(masks + 0.1 * texture(0), masks, [0])
    assert iou(found[:, 40:], masks[:, 40:]) > 0.9


def test_appearance_is_learnt_from_followed_frames_and_from_other_drawn_ones(monkeypatch):
    stack, labels = glowing([(32, 30 + t) for t in range(8)], radius=12)
    stack += labels * 0.15 * np.arange(8)[:, None, None]  # it brightens
    judge, unlike = Track.judge, {}

    def watched(self, moment):
        found = judge(self, moment)
        cues = [np.median(found.cues[f"unlike {name}"][found.chance > 0.5]) for name in ("drawn", "recent")]
        unlike.setdefault(moment.frame.t, cues)  # the forward sweep comes first
        return found

    monkeypatch.setattr(Track, "judge", watched)
    started(stack, labels).follow(stack)
    drawn_once, recent = unlike[6]
    unlike.clear()
    started(stack, labels, 0, 7).follow(stack)
    assert max(recent, unlike[6][0]) < drawn_once - 1


def test_a_cancelled_follow_keeps_its_frames_as_one_step_and_can_go_on():
    stack, labels = glowing([(32, 20 + 4 * t) for t in range(10)])
    truth, filled = started(stack, labels), []

    def cancel(stage, done):
        if len(filled) == 4:
            raise st.Cancelled

    with pytest.raises(st.Cancelled):
        truth.follow(stack, on_frame=filled.append, progress=cancel)
    assert filled == [1, 2, 3, 4] and truth.exported.tolist() == [True] * 5 + [False] * 5
    assert iou(truth.labels[:5] == 1, labels[:5] == 1) > 0.9
    assert truth.to_follow() == [1]
    assert (truth.undo(), truth.frames_with(1), truth.redo(), truth.follow(stack)) == ("Follow", [0], "Follow", 5)


def with_confidence(sure):
    """One label, drawn in the first frame and followed with this confidence in each of the others."""
    truth = st.Annotation.from_labels(np.ones((len(sure) + 1, 1, 1), int))
    with truth.step("Follow"):
        for t, value in enumerate(sure, 1):
            truth.ledger.write(t, truth.labels[t], (), {1: value})
    return truth


def test_the_review_takes_one_frame_of_a_doubtful_stretch_and_then_spreads():
    truth = with_confidence([0.8] * 40 + [0.6] * 8 + [0.8] * 42)
    first, *others = (t for t, _ in truth.least_certain(4))
    assert 41 <= first <= 48 and np.diff(sorted([0, first, *others])).min() > 10
    assert truth.least_certain(1, seen=[(first, 1)]) == [(others[0], 1)]


@given(some.lists(some.floats(0, 1), min_size=1, max_size=12), some.sets(some.integers(0, 12)))
def test_the_review_comes_to_each_unchecked_mask_once(sure, checked):
    truth = with_confidence(sure)
    for t in checked.intersection(range(len(sure) + 1)):
        truth.check(t)
    assert sorted(truth.least_certain()) == [(t, 1) for t in range(1, len(sure) + 1) if t not in checked]


def test_daughters_get_new_labels_a_parent_and_their_mothers_class(tmp_path):
    apart = [(8 + t, 7) if t >= 0 else (0, 10) for t in range(-7, 7)]
    labels = np.array([disc(32, 48 - x, radius) | disc(32, 48 + x, radius) for x, radius in apart])
    stack = labels + np.random.default_rng(0).normal(0, 0.05, labels.shape)
    truth = started(stack, labels)
    truth.name_label(1, "cell")
    truth.follow(stack, divisions=True)
    truth = st.load(truth.save(tmp_path / "truth.ome.zarr"))
    assert truth.lineage.values.tolist() == [[1, 0, 0, 6], [2, 1, 7, 13], [3, 1, 7, 13]]
    assert set(truth.classes.items()) == {(1, "cell"), (2, "cell"), (3, "cell")}
    assert iou(np.asarray(truth.labels) > 0, labels) > 0.85
    truth.follow(stack, divisions=True)
    assert len(truth.lineage) == 3 and truth.frames_with(1)[-1] == 6
    truth.delete(1)
    assert truth.lineage["parent"].tolist() == [0, 0]


def test_a_mother_that_is_drawn_later_cannot_have_divided():
    truth = st.Annotation.from_labels(np.ones((3, 4, 4), int))
    with pytest.raises(st.SpacetimeError, match="cannot be the mother"):
        truth.add_daughter(1, 2)


def test_a_box_round_a_cell_with_no_contrast_gives_more_than_specks():
    random, cell = np.random.default_rng(0), disc(32, 48, 22)
    stack = random.normal(size=(5, *cell.shape)) + 8 * cell * (random.random((5, *cell.shape)) < 0.01)
    truth = st.Annotation.empty(stack)
    truth.select(stack, 2, [(10, 26), (54, 70)], 1)
    assert iou(truth.labels[2] == 1, cell) > cell.sum() / 45**2


def test_sam_needs_its_extra_and_other_methods_are_refused(monkeypatch):
    truth = st.Annotation.from_labels(np.ones((2, 4, 4), int))
    monkeypatch.setattr(loading, "find_spec", lambda name: None)
    for options, message in [({"method": "sam2"}, r"\[sam\]"), ({"method": "sam"}, "sam2"), ({"model": "a"}, "sam2")]:
        with pytest.raises(st.SpacetimeError, match=message):
            truth.follow(np.zeros((2, 4, 4)), **options)
