"""Single things: finding them, and keeping their labels."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as some
from scipy import ndimage as ndi

import napari_spacetime as st
from napari_spacetime.core.lanes import LANES
from napari_spacetime.grouping.fitted import WEIGHTS
from napari_spacetime.grouping.things import inputs, network
from napari_spacetime.grouping.things.classes import CONTACT, THING
from napari_spacetime.grouping.things.detection import detect
from napari_spacetime.grouping.things.joining import join_tracklets
from napari_spacetime.grouping.things.tracking import Tracker
from tests import textures

Y, X = np.indices((64, 128))


def discs(places, radius):
    return np.any([np.hypot(Y - y, X - x) < radius for y, x in places], 0) if len(places) else Y < 0


def detected(classes):
    flow, values = (np.zeros((16, 32, n), np.float32) for n in (4, LANES))
    return detect(classes.astype(np.uint8), np.full((*Y.shape, 4), 50, np.int8), flow, values)


def followed(masks):
    """The labels that the tracker gives to frames of classes, with no flow to help it."""
    tracker, labels = Tracker(Y.shape), np.zeros((len(masks), *Y.shape), int)
    found = [detected(np.uint8(THING) * mask) for mask in masks]
    tracklets = [tracker.step(things, np.zeros((2, 3))) for things in found]
    tree, kept = join_tracklets(tracker.found, 10)
    lookup = (tree.cut(len(kept), 0.5) + 1) * kept
    for frame, things, numbers in zip(labels, found, tracklets, strict=True):
        frame.put(things.pixels, lookup[numbers])
    return labels


def along(labels, path):
    return set(labels[np.arange(len(path)), *np.rint(path).astype(int).T].tolist())


T = np.arange(40)


@given(speed=some.floats(0.8, 2.4), gap=some.floats(5, 9))
def test_things_that_brush_past_each_other_keep_their_labels(speed, gap):
    first, second = (np.c_[0 * T + 30 + way * gap / 2, 64 + way * speed * (T - 20)] for way in (-1, 1))
    labels = followed([discs(places, 5) for places in zip(first, second, strict=True)])
    assert len(along(labels, first)) == len(along(labels, second)) == 1
    assert along(labels, first) != along(labels, second)


def test_a_thing_keeps_its_label_behind_a_post():
    path = np.c_[0 * T + 30, 10 + 2.7 * T]
    labels = followed([discs([place], 4) & (np.abs(X - 64) > 14) for place in path])
    assert len(np.unique(labels)) == 2
    assert labels[0].any() and labels[-1].any() and not labels[20].any()


def test_a_cell_that_divides_gives_two_new_labels():
    apart = np.maximum(T - 15, 0) * 1.0
    labels = followed([discs([(30, 64 - d), (30, 64 + d)], 7 - min(d, 2)) for d in apart])
    assert len({labels[0, 30, 64], labels[-1, 30, 40], labels[-1, 30, 88]} - {0}) == 3


def test_a_thing_that_falls_apart_for_a_moment_is_one_thing_and_a_blip_is_none():
    masks = [discs([(30, 30 + t)], 12) & ((np.abs(X - 30 - t) > 1) | (t not in (18, 19))) for t in T]
    masks[5] = masks[5] | discs([(30, 110)], 5)
    labels = followed(masks)
    assert len(np.unique(labels)) == 2
    assert not labels[5, 30, 110]


def test_contacts_part_things_and_are_shared_between_them():
    mask = discs([(30, 50), (30, 64)], 8)
    classes = np.where(mask, np.where(np.abs(X - 57) < 3, CONTACT, THING), 0)
    things = detected(classes)
    assert len(things.pixels) == mask.sum()
    np.testing.assert_allclose(np.bincount(things.numbers), mask.sum() / 2, rtol=0.05)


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


def plain_network(fine, coarse):
    """The network on (y, x, channels) arrays, in SciPy's terms."""

    def layer(name, values):
        if f"{name}.taps" in WEIGHTS:
            taps = WEIGHTS[f"{name}.taps"].T.reshape(-1, 3, 3)
            mode = "nearest" if int(name[-3]) >= network.FIRST_REPEATING else "constant"
            values = np.dstack([ndi.correlate(values[..., c], k, mode=mode) for c, k in enumerate(taps)])
        values = values @ WEIGHTS[f"{name}.mix"] + WEIGHTS[f"{name}.bias"]
        return values if name == "head" else values.clip(0)

    def level(n, values):
        for k in range(network.DOWN[n]):
            values = values + layer(f"down{n}_{k}", values)
        if n + 1 < len(network.WIDTHS):
            below = layer(f"enter{n + 1}", ndi.maximum_filter(values, (2, 2, 1), origin=(-1, -1, 0))[::2, ::2])
            below = layer(f"leave{n + 1}", level(n + 1, below if n else below + layer("coarse", coarse)))
            values = values + below.repeat(2, 0).repeat(2, 1)[: len(values), : values.shape[1]]
        for k in range(network.UP[n]):
            values = values + layer(f"up{n}_{k}", values)
        return values

    return layer("head", level(0, layer("fine", fine)))


@example(height=45, width=101)  # in several bands
@given(height=some.integers(3, 20), width=some.integers(3, 20))
def test_the_kernels_compute_the_network_at_any_size(height, width):
    rng = np.random.default_rng(0)
    fine = rng.random((inputs.FINE_PLANES, 2 * height, 2 * width), np.float32)
    coarse = rng.random((inputs.COARSE_PLANES, height, width), np.float32)
    run = network.Network(fine.shape[1:])
    run.fine[:], run.coarse[:] = fine[::-1], coarse
    list(run())  # its memory is reused
    run.fine[:] = fine
    expected = plain_network(np.moveaxis(fine, 0, -1), np.moveaxis(coarse, 0, -1))
    scores = np.full_like(expected, np.nan)
    for top, band in run():
        scores[top : top + len(band)] = band[:, 1:-1]
    np.testing.assert_allclose(scores, expected, atol=2e-3, rtol=1e-3)


def test_a_thing_that_comes_back_the_way_it_went_leaves_no_ghost_on_its_path():
    places = np.c_[32 + 8 * np.sin(np.arange(36) / 7), 40 + 1.2 * np.arange(36)]
    there = np.array([60 + 400 * np.clip(10 - np.hypot(Y - y, X - x), 0, 1) for y, x in places])
    light = there[np.abs((np.arange(210) + 35) % 70 - 35)]
    found = st.group(np.random.default_rng(0).poisson(light).astype(np.uint16))
    thing, body = np.asarray(found.labels) > 1, light > 260
    assert found.regions.kind.tolist()[1:] == ["motion"]
    assert (thing & body).sum() / (thing | body).sum() > 0.85


@given(seed=some.integers(0, 1000), density=some.floats(0.1, 0.7))
def test_things_without_contacts_are_the_connected_parts_of_four_pixels_or_more(seed, density):
    mask = np.random.default_rng(seed).random(Y.shape) < density
    parts = ndi.label(mask)[0].ravel()
    parts *= np.bincount(parts)[parts] >= 4
    things = detected(THING * mask)
    np.testing.assert_array_equal(things.pixels, np.flatnonzero(parts))
    np.testing.assert_array_equal(things.numbers, np.unique(parts[things.pixels], return_inverse=True)[1])


def frames_seen(monkeypatch, stack):
    """The grouping of a clip, and the share of its frames that the network saw."""
    calls, call = [], network.Network.__call__
    monkeypatch.setattr(network.Network, "__call__", lambda self: (calls.append(1), call(self))[1])
    return st.group(stack), len(calls) / len(stack)


def test_a_steady_thing_is_carried_between_the_frames_that_the_network_sees(monkeypatch):
    """It has all the texture in the view, and is still not the ground."""
    shape = (16, *Y.shape)
    body = textures.disc(10, 0, 3, shape)
    found, seen = frames_seen(monkeypatch, textures.filmed(np.where(body, 2 + textures.moving(1, 0, 3, shape) / 2, 0)))
    own = np.asarray(found.labels) == 2
    assert seen < 0.6
    assert ((own & body).sum((1, 2)) / (own | body).sum((1, 2))).min() > 0.8


def test_a_small_thing_that_darts_about_is_found_in_each_frame_beside_a_large_one():
    shape, rng = (16, *Y.shape), np.random.default_rng(0)
    path = np.c_[32 + np.cumsum(rng.choice([-4, 4], 16)).clip(-24, 24), 104 + 7 * np.sin(1.3 * np.arange(16))]
    large = np.hypot(Y - 32, X - 25 - 0.5 * np.arange(16)[:, None, None]) < 22
    scene = np.where(large, 2 + textures.moving(1, 0, 0.5, shape) / 2, 0) + 3 * np.array([discs([p], 4) for p in path])
    labels = np.asarray(st.group(textures.filmed(scene, noise=3)).labels)
    assert not along(labels, path) & {labels[0, 0, 64], labels[8, 32, 29]}


@pytest.mark.parametrize(("radius", "kept"), [(4, False), (28, True)])
def test_a_doubtful_thing_is_kept_only_if_it_is_large_and_lasting(radius, kept):
    tracker, flow, values = Tracker(Y.shape), *(np.zeros((16, 32, n), np.float32) for n in (4, LANES))
    things = detect(np.uint8(THING) * discs([(32, 64)], radius), np.full((*Y.shape, 4), 10, np.int8), flow, values)
    for _ in T:
        tracker.step(things, np.zeros((2, 3)))
    assert join_tracklets(tracker.found, 10)[1].tolist() == [kept]
