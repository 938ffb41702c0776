"""The linker: gaps, jumps, huddles, breaks, specks, divisions and a known count."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as some
from hypothesis.extra.numpy import arrays
from scipy import ndimage
from skimage.measure import regionprops

from napari_spacetime.tracking.linking import link
from napari_spacetime.tracking.masks import describe
from napari_spacetime.tracking.odds import probabilities
from napari_spacetime.tracking.spots import Spots, nearest
from tests.tracking.drawing import agreement, blobs, discs, dividing, linked

any_masks = arrays(np.uint8, some.tuples(*[some.integers(1, 7)] * 3), elements=some.integers(0, 4))


def drawn(found):
    return np.asarray(found.volume(np.arange(len(found.parents))))


def assert_tracks(found, truth, least=0.97):
    labels, share = agreement(drawn(found), truth)
    assert sorted(labels) == found.lineage.label.tolist()
    assert share >= least


@given(any_masks)
def test_measures_are_those_of_regionprops(masks):
    image = np.arange(masks[0].size, dtype=float).reshape(masks[0].shape) ** 1.5
    found = pickle.loads(pickle.dumps(describe(masks[0], image)))
    measures = dict(zip(found.numbers.tolist(), found.measures, strict=True))
    for region in regionprops(masks[0], image):
        (xx, yx), (_, yy) = region.inertia_tensor
        expected = [region.area, *region.centroid, yy + 1 / 12, xx + 1 / 12, -yx, region.intensity_std]
        np.testing.assert_allclose(np.delete(measures.pop(region.label), 6), expected, atol=1e-3)
    assert not measures


@given(arrays(np.float32, (2, 12), elements=some.integers(0, 30)), some.integers(1, 14))
def test_nearest_spots_are_those_of_a_full_search(places, count):
    y, x = places[:, np.argsort(places[0])].copy()
    spots = Spots(np.zeros(12, np.int32), y, x, *[y] * 7)
    distances = np.hypot(y[:, None] - x, x[:, None] - y).T
    found = nearest(spots, spots.frame, x, y, count)
    np.testing.assert_allclose(np.take_along_axis(distances, found[:, :12], 1), np.sort(distances)[:, :count], 1e-5)
    assert (found[:, 12:] == -1).all()


def test_rivals_for_one_place_share_its_probability():
    np.testing.assert_allclose(probabilities(np.array([3.0, 6.0]), np.arange(2), np.zeros(2, int)), [0.3, 0.6])


def seething(seed):
    """Blobs that keep merging and breaking."""
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(16, 60, 60)), (1.5, 2, 2))
    return blobs(field > field.std())


@given(any_masks | some.integers(0, 999).map(seething))
def test_no_pixel_is_lost_and_the_tables_describe_the_labels(masks):
    found = linked(masks)
    labels, lineage = drawn(found), found.lineage.set_index("label")
    assert np.array_equal(labels > 0, masks > 0)
    expected = [[r.label, t, r.area, *r.centroid] for t, frame in enumerate(labels) for r in regionprops(frame)]
    np.testing.assert_allclose(found.rows.to_numpy()[:, :5], np.reshape(expected, (-1, 5)), atol=1e-4)
    assert found.rows.confidence.between(0, 1).all()
    daughters = lineage[lineage.parent > 0]
    assert (daughters.first_frame.to_numpy() > lineage.last_frame[daughters.parent].to_numpy()).all()


@given(any_masks | some.integers(0, 999).map(seething), some.integers(1, 4))
def test_a_count_is_never_exceeded(masks, count):
    found = linked(masks, count=count)
    assert bool(masks.any()) <= len(found.lineage) <= count
    assert not found.lineage.parent.any()


def test_missed_frames_and_steps_longer_than_a_body_are_bridged():
    truth = discs([lambda t, y=y: (y, 5 + 11 * t, 4) if (t + y) % 7 > 1 else None for y in (10, 40, 71)], 14)
    assert_tracks(linked(blobs(truth)), truth, 1)
    assert linked(blobs(truth), fill_gaps=2).lineage.eval("frames == last_frame - first_frame + 1").all()


def test_a_jolt_of_the_stage_breaks_no_track():
    places = np.random.default_rng(1).uniform(-4, 4, (12, 3)) + [
        (15 + i // 4 * 25, 15 + i % 4 * 25, 0) for i in range(12)
    ]
    truth = discs([lambda t, p=p: (p[0] + t % 2, p[1] + 22 * (t > 5), 5 + p[2] / 4) for p in places], 12)
    assert_tracks(linked(blobs(truth)), truth, 1)


def test_both_daughters_get_new_labels_and_a_parent():
    truth = dividing()
    found = linked(blobs(truth))
    assert_tracks(found, truth, 1)
    (mother, other, *daughters), parents = agreement(drawn(found), truth)[0], found.parents
    assert parents[[mother, other, *daughters]].tolist() == [0, 0, mother, mother]


def test_swimmers_that_cross_share_a_mask_and_do_not_divide():
    truth = discs([lambda t: (36, 20 + 4 * t, 7), lambda t: (44, 140 - 4 * t, 7)])
    found = linked(blobs(truth))
    assert_tracks(found, truth)
    assert found.lineage[["parent", "frames"]].to_numpy().tolist() == [[0, 30], [0, 30]]


def test_a_mask_that_breaks_for_a_while_keeps_one_label():
    truth = discs([lambda t, y=y: (y, 20 + 2 * t, 11) for y in (20, 60)])
    for t in (12, 13, 14):
        truth[t, :40, 22 + 2 * t : 24 + 2 * t] = 0
    assert_tracks(linked(blobs(truth)), truth, 1)


def test_specks_are_kept():
    truth = discs([lambda t: (40, 20 + 2 * t, 8), lambda t: (8, 140, 2) if t in (9, 10) else None])
    assert len(linked(blobs(truth)).lineage) == 2


@pytest.mark.parametrize("specks", [False, True])
def test_a_count_holds_through_a_rest_and_a_huddle(specks):
    def rester(t):
        return (65, 20 + min(t, 10) + max(t - 50, 0), 6)

    huddlers = [lambda t, s=s: (25, 80 + t / 3 + s * (6 + max(abs(t - 30) - 12, 0)), 7) for s in (-1, 1)]
    truth = discs([rester, *huddlers], 60)
    seen = truth.copy()
    seen[10:50, 50:], seen[:2, 50:] = 0, 0
    seen[::7, 74:77, 150:153] = specks
    found = linked(blobs(seen), count=3)
    assert_tracks(found, truth, 0.95)
    assert found.lineage.frames.tolist() == [60] * 3
    assert not drawn(found)[:, 74:77, 150:153].any()


def test_a_cell_that_is_lost_through_its_mitosis_still_has_its_daughters():
    truth = dividing()
    truth[7:12][truth[7:12] == 1] = 0
    assert linked(blobs(truth)).lineage.parent.tolist() == [0, 0, 2, 2]


def test_no_frames_make_no_tracks():
    assert link([]).lineage.empty
