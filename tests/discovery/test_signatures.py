"""Signatures and clusters (sections 2.1 and 2.2), against slow, literal code."""

from itertools import groupby

import numpy as np
from hypothesis import given
from hypothesis import strategies as some
from hypothesis.extra.numpy import arrays
from scipy import ndimage

from napari_spacetime.core.planes import blur
from napari_spacetime.discovery.clusters.pieces import instants, split_by_instants
from napari_spacetime.discovery.images import masks as raster
from napari_spacetime.discovery.images.planes import median
from napari_spacetime.discovery.signatures.intervals import SignatureBuilder
from napari_spacetime.signals.steadying import camera

RUNS = some.lists(some.tuples(some.integers(0, 3), some.integers(3, 8), some.integers(0, 2)), min_size=1, max_size=7)


def paper_signature(values, atomic):
    """Mark each atomic interval whose values lie near their mean, then join stable stretches that look the same."""
    label = [None] * len(values)
    for t in range(len(values) - atomic + 1):
        part = values[t : t + atomic]
        if np.abs(part - part.mean()).max() < 0.3:
            label[t : t + atomic] = [round(part.mean())] * atomic
    stable = [(value, t) for t, value in enumerate(label) if value is not None]
    groups = ([t for _, t in group] for _, group in groupby(stable, lambda item: item[0]))
    return [(times[0], times[-1]) for times in groups]


@given(RUNS, some.integers(0, 99))
def test_signatures_match_the_papers_atomic_intervals(runs, seed):
    values = []
    for level, length, hidden in runs:
        values += [level] * length + [10 + 3 * (len(values) + i) for i in range(hidden)]
    values = (values + np.random.default_rng(seed).uniform(-0.1, 0.1, len(values))).astype(np.float32)
    recorder = SignatureBuilder(values[:1, None, None], min_stable=3)
    for k, value in enumerate(values):
        recorder.add(k, np.full((1, 1, 1), value), np.full((1, 1), 0.3, np.float32))
    signature = recorder.finish(len(values))
    assert list(zip(signature.first, signature.last, strict=True)) == paper_signature(values, 3)


def test_overlapping_windows_agree_and_a_wide_one_joins_no_two_events():
    times = instants(np.array([[10, 12], [11, 14], [12, 12], [30, 31], [31, 33], [9, 40]]))
    assert times.tolist() == [12, 12, 12, 31, 31, 12]


@given(arrays(bool, (5, 6, 4)))
def test_clusters_are_exactly_the_pixels_with_the_same_transitions(changes):
    flat = changes.reshape(30, 4)
    clusters = split_by_instants(*np.nonzero(flat), (5, 6)).ravel()
    assert np.array_equal(clusters[:, None] == clusters, (flat[:, None] == flat).all(2))
    assert np.array_equal(clusters == 0, ~flat.any(1))


@given(
    arrays(
        np.float32, some.tuples(some.integers(1, 9), some.just(5)), elements=some.sampled_from([-2, 0, 1, 7, np.nan])
    )
)
def test_median_leaves_out_what_is_unknown(values):
    expected = [np.median(column[~np.isnan(column)]) if not np.isnan(column).all() else np.nan for column in values.T]
    np.testing.assert_allclose(median(values.copy()), expected)


@given(arrays(np.float32, some.tuples(some.integers(1, 9), some.integers(1, 9)), elements=some.integers(0, 9)))
def test_filters_match_scipys(picture):
    binomial = np.outer([1, 2, 1], [1, 2, 1]) / 16
    np.testing.assert_allclose(blur(picture[None])[0], ndimage.correlate(picture, binomial, mode="nearest"), atol=1e-5)
    octagon = np.ones((5, 5), bool)
    octagon[::4, ::4] = False
    assert np.array_equal(raster.dilate(picture, 2), ndimage.maximum_filter(picture, footprint=octagon, mode="nearest"))
    assert np.array_equal(raster.filled(picture > 3), ndimage.binary_fill_holes(picture > 3))


@given(arrays(float, (2, 3), elements=some.floats(-1, 1)))
def test_warp_matches_scipys_to_a_twentieth_of_a_pixel(numbers):
    motion, ramps = numbers * (0.03, 0.03, 9), np.indices((20, 50), np.float32)
    places = ramps + np.einsum("ij,jyx->iyx", motion[:, :2], ramps) + motion[:, 2, None, None]
    expected = np.stack([ndimage.map_coordinates(ramp, places, order=1, mode="nearest") for ramp in ramps])
    beyond, warped = np.abs(places - expected).max(0), camera.warp(ramps, motion)
    np.testing.assert_allclose(warped[:, beyond < 0.44], expected[:, beyond < 0.44], atol=0.051)
    assert np.isnan(warped[:, beyond > 0.56]).all()


def test_faint_patches_on_a_bright_ground_match_and_blank_ones_are_still_in_view():
    plane = 100 + np.random.default_rng(0).normal(0, 0.05, (60, 80)).astype(np.float32)
    anchors = camera.Anchors(plane, 0.01)
    inside = (anchors.corners < (52, 72)).all(1)
    np.testing.assert_allclose(anchors.mismatch(plane, np.zeros(2))[inside], 0, atol=0.01)
    np.testing.assert_allclose(anchors.mismatch(np.full_like(plane, 100), np.zeros(2))[inside], 1)
