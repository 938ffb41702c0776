"""Movers: the foreground with a label for each thing."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as some
from hypothesis.extra.numpy import arrays
from scipy import ndimage

import napari_spacetime as st
from napari_spacetime.discovery.images.runs import find_blobs, paint
from napari_spacetime.discovery.movers.linking import Linker
from tests.discovery.studio import COLOURS, FPS, block, disc, shoot


def film(paths, frames=60, radius=8):
    def draw(frame, t):
        for colour, path in zip(COLOURS, paths, strict=False):
            frame[disc(*path(t), radius)] = colour
        return frame

    return shoot([], frames=frames, alter=draw).stack


def labels_along(movers, path, frames):
    return {int(movers[t][tuple(round(value) for value in path(t))]) for t in frames}


@given(arrays(bool, some.tuples(some.integers(1, 3), some.integers(1, 9), some.integers(1, 9))))
def test_blobs_are_the_connected_parts(masks):
    blobs = find_blobs(masks)
    owners = np.c_[np.arange(len(blobs.boxes)) + 1, blobs.boxes[:, :4]].astype(float)
    drawn = np.zeros(masks.shape, np.uint16)
    paint(blobs, 0, np.arange(len(owners) + 1), owners, drawn)
    expected = ndimage.label(masks, np.pad(np.ones((1, 3, 3)), [(1, 1), (0, 0), (0, 0)]))[0]
    assert np.array_equal(drawn, expected)
    boxes = [[y.start, x.start, y.stop, x.stop] for _, y, x in ndimage.find_objects(expected)]
    assert blobs.boxes[:, :4].tolist() == boxes
    assert blobs.boxes[:, 4].tolist() == np.bincount(expected.ravel())[1:].tolist()


def test_things_that_cross_keep_their_labels():
    paths = [lambda t: (44, 4 * t - 50), lambda t: (50, 180 - 4 * t)]
    found = st.discover(film(paths), fps=FPS)
    apart = [*range(16, 26), *range(33, 42)]
    assert sorted(map(tuple, (labels_along(found.movers, path, apart) for path in paths))) == [(1,), (2,)]
    assert np.array_equal(np.asarray(found.movers) > 0, st.discover(film(paths), fps=FPS).foreground)


def test_things_that_travel_side_by_side_for_a_while_stay_two():
    paths = [lambda t, side=side: (48 + side * (7 + max(abs(t - 28) - 4, 0)), 4 * t - 50) for side in (-1, 1)]
    movers = st.discover(film(paths), fps=FPS).movers
    assert sorted(map(tuple, (labels_along(movers, path, range(16, 42)) for path in paths))) == [(1,), (2,)]


def test_a_thing_that_outruns_its_own_length_is_one_mover():
    assert st.discover(film([lambda t: (48, 16 * t - 300)], radius=5), fps=FPS).movers.max() == 1


def test_a_thing_that_passes_behind_a_post_is_one_mover():
    linker = Linker(patience=5)
    for left in range(0, 100, 4):
        parts = [(left, min(left + 16, 50)), (max(left, 54), left + 16)]
        linker.add([[10, a, 40, b, 30 * (b - a)] for a, b in parts if a < b])
    assert set(linker.labels()) == {1}


def test_things_that_enter_touching_and_then_keep_a_small_gap_become_two():
    linker = Linker(patience=3)
    linker.add([[0, 0, 20, 42, 840]])
    for t in range(1, 9):
        (first,), (second,) = linker.add([[t, 0, t + 20, 20, 400], [t, 22, t + 20, 42, 400]])
    assert {linker.labels()[int(row[0])] for row in (first, second)} == {1, 2}


def test_a_distant_walker_keeps_its_label_when_a_near_one_passes():
    linker = Linker(patience=6)
    for left in range(0, 120, 4):
        near, far = [0, left, 60, left + 20, 1200], [10, 90, 20, 94, 40]
        linker.add([near] if left <= 90 < left + 20 else [near, far])
    assert linker.labels() == [1, 2]


@pytest.fixture(scope="module")
def visited():
    props = [(block(35, 50, 24, 24), 20, 70), (disc(20, 110, 9), 45, 100)]
    return st.discover(shoot(props, walks=(20, 70)).stack, fps=FPS)


def test_an_objects_row_names_the_movers_that_left_and_took_it(visited):
    assert (visited.movers[20].max(), visited.movers[70].max()) == (1, 2)
    assert visited.objects[["left_by", "taken_by"]].to_numpy().tolist() == [[1, 2], [0, 0]]


def test_a_correction_keeps_the_labels_and_a_deleted_object_gets_its_own(visited):
    fewer = visited.delete(2)
    assert fewer.movers[70][50, 60] == 2
    assert fewer.movers[70][20, 110] == fewer.movers[90][20, 110] > 2
    assert np.array_equal(fewer.movers[60:75] > 0, fewer.foreground[60:75])


def test_movers_are_stored_and_are_found_anew_where_they_were_not(visited):
    record = visited.to_record()
    stored = st.Discovery.from_record(record)
    del record.arrays["movers"], record.values["movers"]
    for loaded in (stored, st.Discovery.from_record(record)):
        assert np.array_equal(loaded.movers, visited.movers)
        assert loaded.objects.equals(visited.objects)
