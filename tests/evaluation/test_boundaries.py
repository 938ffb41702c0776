import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as some
from hypothesis.extra.numpy import arrays

import napari_spacetime as st
from napari_spacetime.evaluation import MATCHED, MISSED, SPURIOUS
from napari_spacetime.evaluation.boundaries import boundary_points

small_labels = arrays(np.uint8, (2, 4, 5), elements=some.integers(1, 3)).map(lambda a: a.repeat(4, 1).repeat(4, 2))


def stripes(*borders, frames=1):
    """Labels from 1 up that change at each of the columns given."""
    return np.broadcast_to(1 + np.searchsorted(borders, np.arange(100), "right"), (frames, 30, 100)).copy()


def test_a_boundary_is_one_pixel_wide_and_reaches_the_edges():
    rows, columns = boundary_points(stripes(40)[0]).T
    assert rows.tolist() == list(range(30))
    assert set(columns) in ({39}, {40})


def test_a_slanting_boundary_survives_thinning():
    assert 28 <= len(boundary_points(np.tri(30, dtype=int))) <= 30


@pytest.mark.parametrize(("shift", "radius", "expected"), [(8, 8, 1), (9, 8, 0), (-8, 8, 1), (0, 0, 1), (3, 2.9, 0)])
def test_boundaries_match_up_to_the_radius(shift, radius, expected):
    scores = st.boundary_scores(stripes(40 + shift), stripes(40), radius)
    assert (scores.precision, scores.recall, scores.f) == (expected,) * 3


def test_splitting_costs_precision_and_merging_costs_recall():
    split, merged = st.boundary_scores(stripes(40, 70), stripes(40)), st.boundary_scores(stripes(40), stripes(40, 70))
    assert (split.precision, split.recall, split.f) == (0.5, 1, pytest.approx(2 / 3))
    assert (merged.precision, merged.recall) == (1, 0.5)


def test_finding_no_boundary_is_right_only_where_there_is_none():
    assert st.boundary_scores(stripes(), stripes(40)).f == 0
    assert st.boundary_scores(stripes(), stripes()).f == 1


def test_frames_with_empty_truth_are_skipped_unless_named():
    labels, truth = stripes(40, frames=3), stripes(40, frames=3)
    truth[1] = 0
    assert st.boundary_scores(labels, truth).precision == 1
    assert st.boundary_scores(labels, truth, frames=[0, 1]).precision == 0.5


@given(small_labels, small_labels, some.floats(0, 6))
def test_scores_follow_equations_7_and_8(labels, truth, radius):
    def matched(ours, theirs):
        pairs = [(boundary_points(a), boundary_points(b)) for a, b in zip(ours, theirs, strict=True)]
        hits = [any(np.hypot(*(point - other)) <= radius for other in b) for a, b in pairs for point in a]
        return np.mean(hits) if hits else 1

    scores = st.boundary_scores(labels, truth, radius)
    assert (scores.precision, scores.recall) == pytest.approx((matched(labels, truth), matched(truth, labels)))


@given(small_labels)
def test_the_numbering_does_not_matter(labels):
    assert st.boundary_scores(2**40 - 7 * labels.astype(np.int64), labels, radius=0).f == 1


def test_the_map_shows_matched_missed_and_spurious_boundaries():
    truth = stripes(20, 50, frames=2)
    truth[0] = 0
    picture = np.asarray(st.score(stripes(22, 80, frames=2), truth).boundaries)
    assert not picture[0].any()
    for code, column in ((MATCHED, 22), (MISSED, 50), (SPURIOUS, 80)):
        assert (picture[1] == code).sum() == (picture[1, :, column - 1 : column + 1] == code).sum() == 30
