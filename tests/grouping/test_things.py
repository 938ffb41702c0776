"""Single things: finding them, parting them, and keeping their labels."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as some
from scipy import ndimage as ndi

import napari_spacetime as st
from napari_spacetime.grouping.pixels import answers
from napari_spacetime.grouping.things import tracks
from napari_spacetime.grouping.things.clearance import clearance_and_radius
from napari_spacetime.grouping.things.parting import part
from tests import textures

Y, X = np.indices((64, 128))
T = np.arange(40)


def discs(places, radius):
    return np.any([np.hypot(Y - y, X - x) < radius for y, x in places], 0) if len(places) else Y < 0


def lit(masks):
    """Bright things on a dark ground, in shot noise."""
    return np.random.default_rng(0).poisson(60 + 300 * ndi.gaussian_filter(np.float32(masks), (0, 0.7, 0.7)))


def along(labels, path):
    return set(labels[np.arange(len(path)), *np.rint(path).astype(int).T].tolist())


def iou(first, second):
    return (first & second).sum() / (first | second).sum()


@given(seed=some.integers(0, 1000), density=some.floats(0.1, 0.7))
def test_things_with_full_clearance_are_the_connected_parts(seed, density):
    mask = np.random.default_rng(seed).random(Y.shape) < density
    pixels, (parts, count) = np.flatnonzero(mask), ndi.label(mask, np.ones((3, 3)))
    numbers = part(pixels, np.ones(len(pixels)), mask.shape)
    assert len(set(zip(numbers, parts.take(pixels), strict=True))) == numbers.max() + 1 == count


@given(seed=some.integers(0, 1000))
def test_true_clearance_parts_a_sheet_into_its_cells(seed):
    rng = np.random.default_rng(seed)
    centres = np.indices((3, 6)).reshape(2, -1).T * 21 + 11 + rng.uniform(-5, 5, (18, 2))
    cells = np.argmin([np.hypot(Y - y, X - x) for y, x in centres], 0)
    numbers = part(np.arange(Y.size), clearance_and_radius(cells + 1)[0].ravel(), Y.shape)
    shared = np.bincount(18 * numbers + cells.ravel(), minlength=18 * 18).reshape(-1, 18)
    assert len(shared) == 18
    assert shared.max(1).sum() > 0.9 * Y.size


def test_a_lone_thing_has_full_clearance_and_the_radius_of_its_widest_part():
    things = (discs([(30, 30)], 10) | ((abs(Y - 30) < 2) & (X > 30) & (X < 90))).astype(int)
    clearance, radius = clearance_and_radius(things)
    assert (clearance[things > 0] == 1).all()
    assert radius[30, 80] == pytest.approx(10, abs=1)
    assert np.isnan([clearance[0, 0], radius[0, 0]]).all()


def test_cells_that_touch_throughout_are_parted():
    t = np.arange(16)[:, None, None]
    depths = [13 - np.hypot(Y - y - 0.3 * t, X - x - 0.6 * t) for y, x in ((28, 36), (30, 58), (27, 80))]
    found = st.group(lit(np.clip(np.max(depths, 0) / 4, 0, 1) ** 0.5))
    labels, cells = np.asarray(found.labels), (1 + np.argmax(depths, 0)) * (np.max(depths, 0) > 0)
    assert found.regions.thing.sum() == 3
    assert all(iou(labels == np.bincount(labels[cells == n]).argmax(), cells == n) > 0.8 for n in (1, 2, 3))


def test_a_cell_that_divides_gives_two_new_labels_with_a_parent(tmp_path):
    apart = np.where(T < 18, 0, 8 + 0.5 * (T - 18))
    masks = [discs([(22 + t / 2, 64 - d), (22 + t / 2, 64 + d)], 6.4 if d else 9) for t, d in enumerate(apart)]
    found = st.group(lit(masks))
    lineage = found.lineage.sort_values("first_frame")
    assert lineage.parent.tolist() == [0, lineage.label.iloc[0], lineage.label.iloc[0]]
    assert (lineage.first_frame.tolist(), lineage.last_frame.tolist()) == ([0, 18, 18], [17, 39, 39])
    assert st.load(found.save(tmp_path / "cells.zarr")).lineage.equals(found.lineage)
    assert found.regroup(0).lineage.parent.tolist() == [0]


def test_a_known_count_gives_so_many_things_in_every_frame():
    paths = [np.c_[0 * T + 30 + way * 3, 64 + way * 2.2 * (T - 20)] for way in (-1, 1)]
    found = st.group(lit([discs(places, 5) for places in zip(*paths, strict=True)]), count=2)
    assert found.lineage[["first_frame", "last_frame"]].to_numpy().tolist() == [[0, 39]] * 2
    assert [len(along(np.asarray(found.labels), path)) for path in paths] == [1, 1]


@pytest.mark.parametrize("doubt", [{"thing": 0.6}, {"flash": 4.0}])
@pytest.mark.parametrize(("count", "kept"), [(1, [True, False]), (2, [True, True])])
def test_a_count_takes_a_doubtful_thing_only_if_the_sure_ones_are_too_few(monkeypatch, count, kept, doubt):
    def doubting_the_lower(footage, found, progress):
        for masks, odds in zip(found.masks, found.odds, strict=True):
            for name, value in doubt.items():
                odds[masks.measures[:, tracks.Y] > 30, tracks.Odds._fields.index(name)] = value
        return tracks.find_things(footage, found, progress)

    monkeypatch.setattr("napari_spacetime.grouping.run.find_things", doubting_the_lower)
    sure, doubtful = (np.c_[0 * T + row, 30 + 1.5 * T] for row in (15, 45))
    found = st.group(lit([discs([a], 5) | discs([b], 7) for a, b in zip(sure, doubtful, strict=True)]), count=count)
    assert np.isin(np.asarray(found.labels[20])[[15, 45], 60], found.lineage["label"]).tolist() == kept


def test_an_animal_keeps_its_outline_through_a_long_rest():
    path = np.c_[np.full(120, 30), 20 + 2 * np.clip(np.arange(120) - 90, 0, None)]
    bodies = np.array([discs([place], 5) for place in path])
    stack = textures.filmed(0.2 * textures.texture(0, Y.shape) - 2.5 * ndi.gaussian_filter(1.0 * bodies, (0, 0.7, 0.7)))
    labels = np.asarray(st.group(stack).labels)
    assert min(iou(frame == labels[0, 30, 20], body) for frame, body in zip(labels, bodies, strict=True)) > 0.7


@pytest.mark.parametrize("ground", ["blank", "textured", "passing"])
@pytest.mark.parametrize(("height", "length", "speed"), [(6, 6, 0.5), (6, 6, 3), (24, 3, 1)])
def test_a_small_or_thin_thing_is_outlined_at_its_edge(ground, height, length, speed):
    shape = (24, *Y.shape)
    behind = 0.3 * (ground != "blank") * textures.moving(0, 0.7 * (ground == "passing"), 0, shape)
    t = np.arange(shape[0])[:, None, None]
    along_axis = np.maximum(np.abs(Y - 30.3) - (height - length) / 2, 0)
    cover = np.clip(length / 2 + 0.5 - np.hypot(X - 64.2 - speed * (t - 12), along_axis), 0, 1)
    found = st.group(textures.filmed(behind + 2.5 * cover, noise=3))
    thing, body = np.asarray(found.labels) == 2, cover > 0.5
    assert found.regions.thing.tolist() == [False, True]
    assert (thing & body).sum() / (thing | body).sum() > 0.65
    assert found.regions.velocity_x[1] == pytest.approx(speed, rel=0.15)


def test_a_thing_that_comes_back_the_way_it_went_leaves_no_ghost_on_its_path():
    places = np.c_[32 + 8 * np.sin(np.arange(36) / 7), 40 + 1.2 * np.arange(36)]
    there = np.array([60 + 400 * np.clip(10 - np.hypot(Y - y, X - x), 0, 1) for y, x in places])
    light = there[np.abs((np.arange(210) + 35) % 70 - 35)]
    found = st.group(np.random.default_rng(0).poisson(light).astype(np.uint16))
    thing, body = np.asarray(found.labels) > 1, light > 260
    assert found.regions.kind.tolist()[1:] == ["motion"]
    assert (thing & body).sum() / (thing | body).sum() > 0.85


def test_a_small_thing_that_darts_about_is_found_in_each_frame_beside_a_large_one():
    shape, rng = (16, *Y.shape), np.random.default_rng(0)
    path = np.c_[32 + np.cumsum(rng.choice([-4, 4], 16)).clip(-24, 24), 104 + 7 * np.sin(1.3 * np.arange(16))]
    large = np.hypot(Y - 32, X - 25 - 0.5 * np.arange(16)[:, None, None]) < 22
    scene = np.where(large, 2 + textures.moving(1, 0, 0.5, shape) / 2, 0) + 3 * np.array([discs([p], 4) for p in path])
    labels = np.asarray(st.group(textures.filmed(scene, noise=3)).labels)
    assert not along(labels, path) & {labels[0, 0, 64], labels[8, 32, 29]}


def test_tiles_of_what_changed_give_the_answer_of_whole_frames_for_less_work(monkeypatch):
    t, y, x = np.indices((32, 160, 200))
    bodies = (np.hypot(y - 40, x - 30 - t) < 6) | (np.hypot(y - 130 + t / 2, x - 170) < 5)
    stack = textures.filmed(0.2 * textures.texture(0, y.shape[1:]) - 2.5 * ndi.gaussian_filter(1.0 * bodies, (0, 1, 1)))
    seen, run = [], answers.run_network
    monkeypatch.setattr(
        answers, "run_network", lambda fine, coarse: (seen.append(fine[:, 0].size), run(fine, coarse))[1]
    )
    tiled, work = np.asarray(st.group(stack).labels), sum(seen)
    monkeypatch.setattr(answers, "_WORTH_TILING", 0)
    whole = np.asarray(st.group(stack).labels)
    assert work < 0.6 * (sum(seen) - work)
    assert tiled.max() == whole.max()
    assert iou(tiled > tiled.max() - 2, whole > whole.max() - 2) > 0.93
