import copy
import threading
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as some

import napari_spacetime as st
from napari_spacetime.annotation import ledger
from napari_spacetime.core.clip import Clip, Geometry
from tests.annotation.pictures import SHAPE, circle, disc, iou, streams

STACK = np.zeros(SHAPE, np.uint8)
REGIONS = np.broadcast_to(1 + np.arange(SHAPE[2]) // 32, SHAPE)


@pytest.fixture
def truth():
    return st.Annotation.empty(STACK)


def everything(truth):
    return np.asarray(truth.labels).tobytes(), truth.to_record().values


@pytest.mark.parametrize(("frames", "expected"), [(None, range(12)), (3, [3]), ((2, 5), [2, 3, 4])])
def test_accept_takes_the_clicked_region_in_the_chosen_frames(truth, frames, expected):
    assert truth.accept(REGIONS, (3, 10, 40), 7, frames) == len(expected)
    assert truth.frames_with(7) == list(expected)
    assert np.array_equal(truth.labels[3], 7 * (REGIONS[3] == 2))


def test_other_labels_are_covered_only_when_asked(truth):
    truth.labels[:, :10] = 5
    truth.accept(REGIONS, (0, 20, 40), 1)
    assert (truth.labels[:, :10] == 5).all()
    truth.accept(REGIONS, (0, 20, 40), 1, overwrite=True)
    assert np.array_equal(np.asarray(truth.labels == 1), REGIONS == 2)


def test_proposals_on_a_part_of_the_clip_land_in_their_place(truth):
    part = Clip(np.ones((2, 5, 4), np.uint8), Geometry(origin=(3, 10, 20), downscale=2))
    truth.accept(part, (4, 12, 22), 1)
    expected = np.zeros(SHAPE, bool)
    expected[3:5, 10:20, 20:28] = True
    assert np.array_equal(np.asarray(truth.labels), expected)
    assert np.array_equal(np.asarray(st.Annotation.from_labels(part, stack=STACK).labels), expected)


def test_an_outline_adds_replaces_and_cuts(truth):
    truth.outline(0, circle(30, 20, 10), 1)
    truth.outline(0, circle(30, 70, 10), 1)
    truth.outline(0, circle(33, 22, 10), 1)
    assert iou(truth.labels[0] == 1, disc(33, 22, 10) | disc(30, 70, 10)) > 0.95
    truth.outline(0, circle(30, 70, 14), 1, erase=True)
    assert iou(truth.labels[0] == 1, disc(33, 22, 10)) > 0.95


def test_an_outline_may_overshoot_its_start_and_leave_the_frame(truth):
    loop = circle(5, 5, 20, 60)
    truth.outline(0, np.concatenate([loop, 5 + 0.8 * (loop[:20] - 5)]), 1)
    assert iou(truth.labels[0] == 1, disc(5, 5, 20)) > 0.95


def test_merge_and_delete_touch_only_their_labels_and_frames():
    truth = st.Annotation.from_labels(REGIONS)
    truth.merge(3, into=1, frames=(0, 6))
    truth.delete([2], frames=11)
    assert [truth.labels[t, 0, ::32].tolist() for t in (5, 6, 11)] == [[1, 2, 1], [1, 2, 3], [1, 0, 3]]


def test_copy_spares_other_labels_and_frames_that_are_drawn_or_checked(truth):
    truth.labels[0, :20, :20] = 1
    truth.labels[1, :5, :5] = 2
    truth.labels[2, 40:, 40:] = 1
    truth.check(3)
    assert truth.copy(1, 0, (0, 5)) == 2
    assert np.asarray(truth.labels == 1).sum((1, 2))[:6].tolist() == [400, 375, 24 * 56, 0, 400, 0]


def test_interpolation_moves_and_reshapes_each_thing(truth):
    truth.labels[0] = disc(15, 12, 6) | disc(48, 80, 8)
    truth.labels[10] = disc(15, 52, 10) | disc(48, 50, 8)
    truth.interpolate(1)
    assert iou(truth.labels[5] == 1, disc(15, 32, 8) | disc(48, 65, 8)) > 0.9
    assert truth.frames_with(1) == list(range(11))
    assert truth.frames_with(1, drawn=True) == [0, 10]


def test_a_label_splits_where_the_merge_tree_does():
    stack, sides = streams()
    grouping = st.group(stack)
    truth = st.Annotation.from_labels(np.ones(SHAPE, np.uint8))
    truth.split(grouping.regroup(0), (6, 30, 80))
    assert (np.asarray(truth.labels) == sides).mean() > 0.93


def test_strokes_split_unlike_things_at_their_border():
    stack, sides = streams(border=32)
    truth = st.Annotation.from_labels(np.ones(SHAPE, np.uint8))
    truth.add_stroke(6, [(8, 12), (56, 12)], 1, width=8)
    truth.add_stroke(6, [(8, 84), (56, 84)], 2, width=8)
    truth.split_by_strokes(stack)
    assert (np.asarray(truth.labels) == sides).mean() > 0.95


def test_strokes_split_like_things_at_their_neck_and_nothing_else():
    pairs = np.array([np.where(disc(30, 25 + t, 13), 1, 2 * disc(30, 49 + t, 13)) for t in range(12)])
    stack = (pairs > 0) + np.random.default_rng(0).normal(0, 0.05, SHAPE)
    truth = st.Annotation.from_labels(pairs > 0)
    truth.labels[:, :5] = 9
    truth.add_stroke(4, [(30, 29)], 1)
    truth.add_stroke(4, [(30, 53)], 2)
    truth.split_by_strokes(stack)
    assert min(iou(np.asarray(truth.labels == label), pairs == label) for label in (1, 2)) > 0.9
    assert (truth.labels[:, :5] == 9).all()


def test_an_empty_checked_frame_is_truth_and_an_unchecked_one_is_not(truth):
    truth.labels[2, 0, 0] = 1
    assert np.flatnonzero(truth.annotated).tolist() == [2]
    truth.check((4, 6))
    truth.check(5, False)
    assert np.flatnonzero(truth.annotated).tolist() == [4]


def test_the_table_counts_the_sources_frames():
    truth = st.Annotation.empty(Clip(STACK).select((4, 10)))
    truth.labels[1:3, 0, 0] = 2
    truth.name_label(2, " =boat ")
    truth.name_label(5, "swan")
    rows = truth.table().fillna(-1).values.tolist()
    assert rows == [[2, "=boat", 2, 5, 6], [5, "swan", 0, -1, -1]]
    assert truth.new_label() == 6


_FRAME, _LABEL = some.integers(0, 11), some.integers(1, 3)
_EDITS = some.one_of(
    some.tuples(some.just("accept"), some.just(REGIONS), some.tuples(_FRAME, _FRAME, some.integers(0, 95)), _LABEL),
    some.tuples(some.just("outline"), _FRAME, some.builds(circle, _FRAME, _FRAME, some.just(9)), _LABEL),
    some.tuples(some.just("merge"), _LABEL, _LABEL),
    some.tuples(some.just("delete"), _LABEL, _FRAME),
    some.tuples(some.just("check"), _FRAME),
    some.tuples(some.just("name_label"), _LABEL, some.text(max_size=3)),
    some.tuples(some.just("add_stroke"), _FRAME, some.just([(5, 5)]), _LABEL),
)


@given(some.lists(_EDITS, max_size=8))
def test_each_edit_is_one_step_that_undoes_and_redoes_exactly(edits):
    truth = st.Annotation.empty(STACK)
    states = [everything(truth)]
    for name, *arguments in edits:
        getattr(truth, name)(*arguments)
        states += [now] if (now := everything(truth)) != states[-1] else []
    for state in states[-2::-1]:
        assert truth.undo()
        assert everything(truth) == state
    assert truth.undo() is None
    assert not truth.unsaved
    for state in states[1:]:
        assert truth.redo()
        assert everything(truth) == state


_INDEX = some.one_of(some.integers(-4, 3), some.slices(4))


@given(some.one_of(some.tuples(_INDEX, _INDEX, _INDEX), some.just(([0, 3, 0], [1, 1, 2], [2, 0, 0]))), some.booleans())
def test_labels_are_written_as_an_array_is(key, scalar):
    truth, mirror = st.Annotation.empty(np.zeros((4, 4, 4))), np.zeros((4, 4, 4), int)
    values = 3 if scalar else 1 + np.arange(mirror[key].size).reshape(mirror[key].shape)
    truth.labels[key] = mirror[key] = values
    assert np.array_equal(truth.labels, mirror)


def test_a_cancelled_tool_leaves_no_trace(truth):
    truth.labels[0, 0, 0] = 1
    truth.check(1)
    truth.undo()
    before = everything(truth)

    def cancel(stage, done):
        if done > 0.5:
            raise st.Cancelled

    with pytest.raises(st.Cancelled):
        truth.accept(REGIONS, (0, 0, 0), 2, progress=cancel)
    assert everything(truth) == before
    assert truth.used_labels() == [1]
    assert truth.redo() == "Check"


def test_a_second_thread_cannot_write_into_a_step(truth):
    refusals = []

    def paint():
        with pytest.raises(st.SpacetimeError, match="another operation"):
            truth.check(0)
        refusals.append(True)

    with truth.step("Mine"):
        thread = threading.Thread(target=paint)
        thread.start()
        thread.join()
    assert refusals == [True]


def test_the_oldest_steps_are_forgotten_but_stay_unsaved(truth, monkeypatch):
    monkeypatch.setattr(ledger, "MAX_STEPS", 2)
    for t in range(3):
        truth.outline(t, circle(30, 30, 5), 1)
    assert [truth.undo() for _ in range(3)] == ["Outline", "Outline", None]
    assert truth.frames_with(1) == [0]
    assert truth.unsaved


def test_a_volume_far_larger_than_memory_is_paintable():
    truth = st.Annotation.empty(np.broadcast_to(np.uint8(0), (100_000, 1080, 1920)))
    truth.labels[99_999, 500:510, 700:710] = 3
    assert truth.labels[99_999].sum() == 300
    assert truth.frames_with(3) == [99_999]


def test_starting_from_labels_copies_them_whatever_their_numbers():
    given = REGIONS * 100_000
    truth = st.Annotation.from_labels(given)
    twin = copy.deepcopy(truth.labels)
    truth.delete(100_000)
    assert truth.used_labels() == [200_000, 300_000]
    assert np.array_equal(twin, given)


def test_saving_and_loading_keep_everything(tmp_path):
    geometry = Geometry(5.0, (0.5, 0.5), "micrometer")
    truth = st.Annotation.empty(replace(Clip(STACK), geometry=geometry))
    truth.outline(2, circle(30, 30, 9), 1)
    truth.copy(1, 2, (3, 5))
    truth.name_label(1, "cygne ébène")
    truth.add_stroke(1, [(3, 3), (9, 9)], 0)
    truth.check(7)
    assert truth.unsaved
    loaded = st.load(truth.save(tmp_path / "truth.ome.zarr"))
    assert not truth.unsaved
    assert everything(loaded) == everything(truth)
    assert loaded.geometry == geometry


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda a: a.accept(REGIONS, (0, 0, 0), 0), "0 is the background"),
        (lambda a: a.accept(REGIONS, (0, 64, 0), 1), "index within"),
        (lambda a: a.accept(REGIONS[:5], (0, 0, 0), 1), "shape"),
        (lambda a: a.accept(REGIONS * 0, (0, 0, 0), 1), "no region"),
        (lambda a: a.check((5, 13)), "within the 12 frames"),
        (lambda a: a.check(1.5), "within the 12 frames"),
        (lambda a: a.outline(0, [(1, 1), (2, np.nan), (3, 3)], 1), "points"),
        (lambda a: a.add_stroke(0, [(-50, -50)], 1), "outside"),
        (lambda a: a.labels.__setitem__(0, -1), "whole numbers"),
        (lambda a: a.copy(1, 0), "nothing to copy"),
        (lambda a: a.interpolate(1), "two frames"),
        (lambda a: a.follow(STACK, 1), "Outline or paint"),
        (lambda a: a.follow(STACK[:5], 1), "shape"),
        (lambda a: a.split(REGIONS, (0, 0, 0)), "no label to split"),
        (lambda a: a.split_by_strokes(STACK), "stroke on each part"),
        (lambda a: a.label_by_example(STACK), "two labels"),
        (lambda a: a.from_labels(-REGIONS), "outside that range"),
        (lambda a: a.from_labels(REGIONS / 2), "whole numbers"),
    ],
)
def test_a_mistake_gets_a_sentence_and_changes_nothing(truth, mistake, cause):
    with pytest.raises(st.SpacetimeError, match=cause):
        mistake(truth)
    assert not truth.unsaved


def test_things_that_lie_apart_in_one_frame_are_split_in_all_without_a_grouping():
    pairs = np.array([np.where(disc(30, 30 - t, 11), 1, 2 * disc(30, 50 + 2 * t, 11)) for t in range(12)])
    truth = st.Annotation.from_labels(pairs > 0)
    assert truth.split(None, (8, 30, 66)) == 12
    assert min(iou(truth.labels[t] == label, pairs[t] == label) for t in (0, 11) for label in (1, 2)) > 0.93
    with pytest.raises(st.SpacetimeError, match="in one piece"):
        truth.split(None, (8, 30, 66))
