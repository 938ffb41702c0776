from pathlib import Path

import numpy as np
import pytest

import napari_spacetime as st
from napari_spacetime.annotation import examples as module
from napari_spacetime.annotation.classifying import COUNT, Classifier
from napari_spacetime.grouping.model import applying
from napari_spacetime.signals.levels import measure_levels
from tests.annotation.pictures import SHAPE, disc, streams, texture


@pytest.fixture
def taught():
    stack, sides = streams()
    truth = st.Annotation.empty(stack)
    truth.add_stroke(6, [(6, 10), (58, 30)], 1)
    truth.add_stroke(6, [(6, 66), (58, 86)], 2)
    truth.name_label(2, "rightward")
    return truth, stack, sides


def test_two_strokes_label_the_whole_clip_in_one_step(taught):
    truth, stack, sides = taught
    assert truth.label_by_example(stack) == 12
    assert (np.asarray(truth.labels) == sides).mean() > 0.96
    truth.undo()
    assert truth.used_labels() == []


def test_labels_do_not_depend_on_the_blocks(taught, monkeypatch):
    truth, stack, _ = taught
    truth.label_by_example(stack, appearance=False)
    monkeypatch.setattr(module, "block_frames", lambda shape: 12)
    assert truth.label_by_example(stack, appearance=False) == 0


def test_labels_with_appearance_do_not_depend_on_the_blocks_or_the_range(taught, monkeypatch):
    truth, stack, _ = taught
    model = truth.examples(stack)
    assert truth.label_by_example(stack, model) == 12
    for block in (1, 5, 12):
        monkeypatch.setattr(applying, "_BLOCK", block)
        assert truth.label_by_example(stack, model) == 0
    assert truth.label_by_example(stack, model, frames=(3, 10)) == 0


def test_other_labels_and_frames_that_are_drawn_or_checked_stay(taught):
    truth, stack, _ = taught
    truth.labels[:, :4] = 7
    truth.labels[3, 10:12, 90:] = 1
    truth.check(5)
    truth.label_by_example(stack)
    assert (truth.labels[:, :4] == 7).all()
    assert (truth.labels[3] == 1).sum() == 12
    assert 5 not in truth.frames_with(2)


def test_colour_tells_apart_things_that_behave_alike_to_the_pixel():
    red = np.broadcast_to(np.arange(50) < 23, (6, 37, 50))
    stack = np.stack([red, ~red, ~red], -1) + np.random.default_rng(0).normal(0, 0.02, (*red.shape, 3))
    truth = st.Annotation.empty(stack)
    truth.add_stroke(2, [(4, 4), (30, 17)], 4)
    truth.add_stroke(2, [(4, 29), (30, 45)], 0)
    truth.label_by_example(stack)
    assert (np.asarray(truth.labels) == 4 * red).mean() > 0.99


def test_saved_examples_label_another_clip_from_another_camera(taught, tmp_path):
    truth, stack, _ = taught
    path = st.save_examples(truth.examples(stack), tmp_path / "examples.json")
    other, sides = streams(seed=5, border=30)
    other = (other * 300 + 5000).astype(np.uint16)
    second = st.Annotation.empty(other)
    second.label_by_example(other, st.load_examples(path))
    assert (np.asarray(second.labels) == sides).mean() > 0.94
    assert second.classes == {2: "rightward"}


def test_a_model_from_grey_serves_a_colour_clip_with_or_without_appearance(taught):
    truth, stack, sides = taught
    colour, model = np.stack([stack] * 3, -1), truth.examples(stack)
    for appearance in (True, False):
        other = st.Annotation.empty(colour)
        other.label_by_example(colour, model, appearance=appearance)
        assert (np.asarray(other.labels) == sides).mean() > 0.96


def test_a_file_of_examples_from_the_first_release_still_labels_and_can_be_saved_again(tmp_path):
    stack, sides = streams(seed=5, border=30)
    old = st.load_examples(Path(__file__).parents[1] / "teaching" / "examples_version1.json")
    for model in (old, st.load_examples(st.save_examples(old, tmp_path / "again.json"))):
        truth = st.Annotation.empty(stack)
        truth.label_by_example(stack, model)
        assert (np.asarray(truth.labels) == sides).mean() > 0.94
        assert truth.classes == {2: "rightward"}
    with pytest.raises(st.SpacetimeError, match="turn appearance off"):
        truth.label_by_example(np.stack([stack] * 3, -1), old)
    with pytest.raises(st.SpacetimeError, match="serve only Label by example"):
        st.group(stack, model=old)


@pytest.mark.parametrize("shape", [(5, 2, 7), (5, 9, 1), SHAPE])
def test_tiny_and_constant_clips_get_some_label_everywhere(shape):
    truth = st.Annotation.empty(stack := np.zeros(shape))
    truth.add_stroke(0, [(0, 0)], 1, width=1)
    truth.add_stroke(4, [(1, 0)], 2, width=1)
    truth.label_by_example(stack)
    assert np.isin(truth.labels, (1, 2)).all()


def test_warming_up_runs_the_whole_path():
    module.warm_up()
    from napari_spacetime.annotation.classifying import _spread

    assert len(_spread.signatures) == 1


def test_a_background_stroke_mends_an_accepted_label_and_spares_the_rest():
    stack, sides = streams()
    stack[:, :20] = stack[0, :20]  # a still band, which was accepted with the right-hand stream
    accepted = sides == 2
    truth = st.Annotation.from_labels(accepted, drawn=False)
    truth.add_stroke(6, [(8, 52), (8, 92)], 0, width=8)
    truth.label_by_example(stack)
    labels = np.asarray(truth.labels) == 1
    assert labels[:, :16].mean() < 0.1 < accepted[:, :16].mean()
    assert labels[:, 24:, 48:].mean() > 0.97
    assert not labels[~accepted].any()


def test_contrast_tells_apart_textures_that_behave_alike():
    right = np.arange(SHAPE[2]) >= 48
    truth = st.Annotation.empty(stack := np.broadcast_to(texture(0) * np.where(right, 1, 0.2), (5, *SHAPE[1:])))
    truth.add_stroke(2, [(6, 10), (58, 30)], 1)
    truth.add_stroke(2, [(6, 66), (58, 86)], 2)
    truth.label_by_example(stack)
    assert (np.asarray(truth.labels) == 1 + right).mean() > 0.95


def test_a_border_between_squares_moves_to_the_edge_in_the_picture():
    def by_brightness(table):
        brightness = table[:, COUNT - 6]
        return 40 * np.eye(2)[1 * (brightness > (brightness.min() + brightness.max()) / 2)] - 20

    bright = disc(32, 90, 45)
    frames = bright + np.random.default_rng(0).normal(0, 0.02, (5, *bright.shape))
    labels = Classifier(by_brightness, True).label(frames, 0, 5, measure_levels(st.Clip(frames)))
    assert (labels != bright).sum() < 0.2 * 5 * 64  # of the border's length


def test_a_stroke_of_a_label_adds_only_what_adjoins_it():
    near, twin = disc(32, 26, 16), disc(32, 74, 16)
    left = np.arange(SHAPE[2]) % 48 < 26
    stack = (near | twin) * (1 + left) + np.random.default_rng(0).normal(0, 0.02, (5, *near.shape))
    truth = st.Annotation.from_labels(np.broadcast_to(near & left, stack.shape), drawn=False)
    truth.add_stroke(2, [(24, 33), (40, 33)], 1, width=10)
    truth.label_by_example(stack)
    assert truth.labels[4][near].mean() > 0.85
    assert not truth.labels[4][twin].any()


def test_one_doubtful_frame_takes_the_label_of_its_neighbours():
    def one_mistake(table):
        return np.repeat([(9, -9), (9, -9), (-0.1, 0.1), (9, -9), (9, -9)], len(table) // 5, axis=0)

    frames = np.random.default_rng(0).normal(size=(5, 20, 20))
    labels = Classifier(one_mistake, False).label(frames, 0, 5, measure_levels(st.Clip(frames)))
    assert not labels.any()
