import json
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as some
from scipy import ndimage as ndi

import napari_spacetime as st
from napari_spacetime import scenes
from napari_spacetime.cli import main
from napari_spacetime.core.clip import as_clip
from napari_spacetime.grouping.model.features import Seen
from napari_spacetime.grouping.model.file import from_text, to_text
from napari_spacetime.grouping.model.head import Head
from napari_spacetime.grouping.model.reading import TaughtScale
from napari_spacetime.teaching.lessons import from_mended


def dish(seed=0, size=1):
    """Three cells that crawl, of which two touch; three dark ones that never move; and two specks that wander."""
    random, (y, x) = np.random.default_rng(seed), np.indices((72 * size, 96 * size)) / size
    stack, truth = random.normal(100, 3, (8, *y.shape)), np.zeros((8, *y.shape), int)
    for t in range(8):
        crawling = [(14, 14 + t + seed), (14, 25 + t + seed), (18 + t, 70 - seed)]
        for label, (a, b) in enumerate([*crawling, (56, 14 + seed), (54 - seed, 44), (58, 78 - seed)], 1):
            inside = 1 - (np.hypot(y - a, x - b) / 6.5) ** 2
            stack[t] += (80 if label <= 3 else -50) * inside.clip(0) ** 0.15 * (truth[t] == 0)
            truth[t][(inside > 0) & (truth[t] == 0)] = label
        for a, b in ((36, 10 + 2 * t), (36 + seed, 56 - t)):
            stack[t][(abs(y - a) < 2) & (abs(x - b) < 4)] += 120
    return st.Clip(stack.astype(np.float32)), truth


def matches(grouping, truth, t):
    """The row of the table that lies on each true label, which it must outline well."""
    labels, table = grouping.labels[t], grouping.regions.set_index("label")
    found = [np.bincount(labels[truth[t] == label]).argmax() for label in range(1, truth.max() + 1)]
    for label, own in enumerate(found, 1):
        assert ((labels == own) & (truth[t] == label)).sum() > 0.6 * ((labels == own) | (truth[t] == label)).sum()
    return table.loc[found]


NAMES = {label: "live" if label <= 3 else "dead" for label in range(1, 7)}


@pytest.fixture(scope="module")
def model():
    clip, truth = dish()
    return st.teach(clip, st.Annotation.from_labels(truth, classes=NAMES, checked=[5]), pixel_size=1, fps=2)


@pytest.fixture(scope="module")
def grouping(model):
    return st.group(dish(3)[0], model=model)


def test_one_frame_teaches_still_things_touching_things_debris_and_classes(grouping):
    untaught = st.group(dish()[0]).labels[5]
    assert untaught[14, 19] == untaught[14, 30]  # so the pair is parted by what was taught
    for t in (0, 7):
        assert matches(grouping, dish(3)[1], t)["class"].tolist() == list(NAMES.values())
    assert grouping.regions.alive.sum() == len(grouping.lineage) == 6
    assert set(grouping.regions.query("not alive")["class"]) == {""}


@pytest.mark.parametrize("size", [2, 3])
def test_a_model_adapts_to_smaller_pixels(model, size):
    clip, truth = dish(2, size)
    grouping = st.group(clip, model=model, pixel_size=1 / size)
    assert grouping.binning == size
    for t in range(len(truth)):  # the bins are less noisy than the pixels that were taught
        assert matches(grouping, truth, t).thing.all()


def test_a_model_adapts_to_larger_pixels_by_enlarging_the_frames(model):
    clip, truth = dish(2)
    small = ndi.zoom(clip.data, (1, 2 / 3, 2 / 3), order=1, grid_mode=True, mode="nearest")
    truth = ndi.zoom(truth, (1, 2 / 3, 2 / 3), order=0, grid_mode=True, mode="nearest")
    assert matches(st.group(small, model=model, pixel_size=1.5), truth, 3).thing.all()


@given(some.floats(0.5, 6), some.floats(0.4, 2.5))
def test_bins_and_zoom_come_near_the_taught_size(pixel, size):
    clip = as_clip(np.broadcast_to(np.uint8(0), (5, 400, 400)), pixel_size=size)
    binning, zoom = TaughtScale(pixel, False, 1.0).bins(clip)
    assert zoom == 3 or binning / zoom * size == pytest.approx(pixel, rel=0.13)


@given(some.integers(1, 30), some.integers(1, 30))
def test_a_whole_frame_is_judged_as_its_rows_were_taught(height, width):
    random = np.random.default_rng(0)
    levels = [random.random((2, -(-height // k), -(-width // k)), np.float32) for k in (1, 2, 4)]
    head, seen = Head([random.normal(size=(7, 5)), random.normal(size=(6, 3))]), Seen(levels[0], None, levels, None)
    assert np.allclose(head.on_frame(seen).reshape(3, -1).T, head(seen.rows(np.arange(height * width))), atol=1e-4)


def test_strokes_add_what_does_not_move_and_keep_what_was_found():
    clip, truth = dish()
    strokes = st.Annotation.empty(clip)
    strokes.add_stroke(4, [(53, 12), (59, 16)], 1)
    strokes.add_stroke(4, [(52, 44), (57, 44)], 1)
    strokes.add_stroke(4, [(44, 90), (44, 28), (68, 28)], 0)
    grouping = st.group(clip, model=st.teach(clip, strokes))
    alive = np.isin(grouping.labels[0], grouping.regions.query("thing").label)
    assert all(alive[truth[0] == label].mean() > 0.6 for label in range(1, 7))
    assert alive[truth[0] == 0].mean() < 0.08


def test_a_large_patch_is_an_area_even_if_it_is_still_and_two_clips_teach_together():
    def sheet(seed, edge):
        random = np.random.default_rng(seed)
        stack = random.normal(0, 0.1, (6, 64, 80)) + random.normal(size=(64, 80)) * (np.arange(80) < edge)
        return stack, np.broadcast_to(np.arange(80) < edge, stack.shape)

    stacks, masks = zip(sheet(0, 30), sheet(1, 40), strict=True)
    truths = [st.Annotation.from_labels(mask, classes={1: "sheet"}, checked=[2]) for mask in masks]
    stack, mask = sheet(2, 56)
    grouping = st.group(stack, model=st.teach(list(stacks), truths))
    alive = grouping.regions.query("alive")
    assert (np.isin(grouping.labels, alive.label) == mask).mean() > 0.95
    assert not alive.thing.any()
    assert set(alive["class"]) == {"sheet"}


def test_a_saved_model_gives_the_same_labels_and_a_saved_result_keeps_it(model, grouping, tmp_path):
    path = model.save(tmp_path / "dish.json")
    assert path.stat().st_size < 300_000
    assert np.array_equal(st.group(dish(3)[0], model=str(path)).labels, grouping.labels)
    loaded = st.load(grouping.save(tmp_path / "dish.ome.zarr"))
    assert to_text(loaded.model) == to_text(model)
    assert (loaded.model.scale.pixel_size, loaded.model.scale.frame_interval) == (1, 0.5)
    assert loaded.regroup(0.6).regions["class"].tolist() == grouping.regions["class"].tolist()


def test_another_kind_of_clip_is_flagged(model, grouping):
    assert not grouping.unlike_taught
    assert st.group(scenes.make("currents", size=0.25, frames=6).stack, model=model).unlike_taught


def test_the_frame_to_teach_is_the_odd_one_and_never_a_taught_one(model):
    stack = dish(3)[0].data.copy()
    stack[2, 24:48, 20:80] += 25 * ndi.gaussian_filter(np.random.default_rng(0).normal(0, 12, (24, 60)), 3)
    grouping = st.group(stack, model=model)
    assert grouping.frame_to_teach([5]) == 2
    assert grouping.frame_to_teach([2]) != 2
    assert grouping.frame_to_teach(range(8)) is None


def flipped(held):
    data = held["layers"][0]["data"]
    held["layers"][0]["data"] = data[:40] + "AB"[data[40] == "A"] + data[41:]
    return held


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (pickle.dumps, "another format"),
        (lambda held: {}, "is not a model"),
        (lambda held: json.dumps(held).encode()[:5000], "is damaged"),
        (flipped, "layers: its numbers are damaged"),
        (lambda held: held | {"version": 3}, "another version"),
        (lambda held: held | {"network": "0123"}, "a network that this version lacks"),
        (lambda held: held | {"layers": held["layers"][1:]}, "do not fit together"),
        (lambda held: held | {"classes": held["classes"][1:]}, "do not fit together"),
        (lambda held: held | {"scale": held["scale"] | {"pixel": 0}}, "scale"),
        (lambda held: held | {"version": 1, "colour": False}, "classes"),
    ],
)
def test_other_files_are_refused(model, tmp_path, spoil, cause):
    spoiled = spoil(json.loads(to_text(model)))
    (tmp_path / "model.json").write_bytes(spoiled if isinstance(spoiled, bytes) else json.dumps(spoiled).encode())
    with pytest.raises(st.SpacetimeError, match=cause):
        st.group(dish()[0], model=tmp_path / "model.json")


def test_bad_requests_name_their_cause(model):
    clip, truth = dish()
    in_colour = from_text(to_text(replace(model, scale=replace(model.scale, colour=True))), "model")
    for request, cause in [
        (lambda: st.teach(clip, st.Annotation.empty(clip)), "nothing to teach"),
        (lambda: st.teach(clip, truth), "must be an Annotation"),
        (lambda: st.teach([clip], [st.Annotation.empty(clip)] * 2), "an annotation for each"),
        (lambda: st.teach(clip, st.Annotation.from_labels(truth[:, 1:])), "has the shape"),
        (lambda: st.group(clip, model=model, preset="paper"), "takes no model"),
        (lambda: st.group(clip, model=3), "must be a Model"),
        (lambda: st.group(clip, model=in_colour), "taught in colour"),
    ]:
        with pytest.raises(st.SpacetimeError, match=cause):
            request()


def test_a_line_erased_through_a_thing_makes_two_of_its_class(grouping):
    mended = np.array(grouping.labels[4])
    mended[54:57, :30] = 0
    lesson = from_mended(dish(3)[0], grouping, 4, mended)
    above, below = lesson.frames[0].labels[[52, 59], 17]
    assert above != below
    assert lesson.names[above] == lesson.names[below] == "dead"
    assert lesson.frames[0].labels[0, 0] == 0


def test_the_commands_apply_a_model_and_flag_a_clip_that_is_unlike_its_lessons(model, tmp_path, capsys):
    (clips := tmp_path / "clips").mkdir()
    np.save(clips / "dish.npy", dish(3)[0].data)
    np.save(clips / "other.npy", scenes.make("currents", size=0.25, frames=6).stack)
    path = model.save(tmp_path / "model.json")
    for command in ("group", "measure"):
        assert main([command, str(clips), "-o", str(tmp_path / command), "--model", str(path), "-q"]) == 0
        messages = pd.read_csv(tmp_path / command / "summary.csv").message.fillna("")
        assert messages.str.contains("unlike").tolist() == [False, True]
    assert st.load(next((tmp_path / "group").glob("dish*.zarr"))).regions["class"].tolist().count("dead") == 3
    path.write_text("{}")
    assert main(["group", str(clips), "-o", str(tmp_path / "group"), "--model", str(path), "-q"]) != 0
    assert "model.json is damaged" in capsys.readouterr().err
