"""Movers: the foreground with a label for each thing."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as some
from hypothesis.extra.numpy import arrays
from scipy import ndimage

import napari_spacetime as st
from napari_spacetime.core.progress import silent
from napari_spacetime.discovery.images.runs import find_blobs
from napari_spacetime.discovery.movers.tracking import Movers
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
    drawn = np.zeros(masks.shape, np.uint16)
    for t, (y, start, stop, blob) in zip(
        np.arange(len(masks)).repeat(np.diff(blobs.run_offsets)), blobs.runs, strict=True
    ):
        drawn[t, y, start:stop] = blob + 1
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


def followed(boxes, frames):
    """The movers of a foreground with these (top, left, bottom, right) boxes in each frame."""
    foreground = np.zeros((frames, 70, 140), bool)
    for t, frame in enumerate(foreground):
        for top, left, bottom, right in boxes(t):
            frame[top:bottom, left:right] = True
    movers = np.asarray(Movers(None, foreground).track(silent))
    assert np.array_equal(movers > 0, foreground)
    return movers


def test_a_thing_that_passes_behind_a_post_is_one_mover():
    def parts(t):
        return [(10, 4 * t, 40, min(4 * t + 16, 50)), (10, max(4 * t, 54), 40, 4 * t + 16)]

    assert followed(parts, 25).max() == 1


def test_crumbs_belong_to_their_thing():
    def crumbling(t):
        return [(10, 3 * t, 50, 3 * t + 20), (53, 3 * t + t % 9, 55, 3 * t + t % 9 + 3), (t % 7, 3 * t, 8, 3 * t + 1)]

    assert followed(crumbling, 25).max() == 1


def test_things_that_enter_touching_and_then_keep_a_small_gap_become_two():
    movers = followed(lambda t: [(t, 0, t + 20, 20 + 2 * (t == 0)), (t, 22, t + 20, 42)], 20)
    assert [np.unique(movers[1:, :, side]).tolist() for side in (np.s_[:21], np.s_[21:])] in (
        [[0, 1], [0, 2]],
        [[0, 2], [0, 1]],
    )


def test_a_distant_walker_keeps_its_label_when_a_near_one_passes():
    movers = followed(lambda t: [(0, 4 * t, 60, 4 * t + 20), (10, 70, 20, 74)], 30)
    assert movers.max() == 2
    assert movers[0, 15, 72] == movers[-1, 15, 72]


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
