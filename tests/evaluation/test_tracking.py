import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some

import napari_spacetime as st


def squares():
    truth = np.zeros((4, 100, 100), int)
    truth[:, 10:30, 10:30], truth[:, 60:80, 60:80] = 1, 2
    return truth


def scores(found, truth):
    return [st.score(found, truth).summary[name] for name in ("davis_j", "davis_f", "idf1")]


def test_a_shift_within_the_tolerance_costs_j_and_not_f():
    truth = squares()  # the tolerance is 2 pixels
    assert scores(np.roll(truth, 2, 2), truth) == pytest.approx([18 / 22, 1, 1])
    j, f, idf1 = scores(np.roll(truth, 10, 2), truth)
    assert (j, idf1) == (pytest.approx(1 / 3), 0) and 0.3 < f < 0.5


def test_swapped_and_missing_labels():
    truth = squares()
    found = truth.copy()
    found[3] = np.array([0, 2, 1])[truth[3]]
    assert scores(found, truth) == pytest.approx([0.75, 0.75, 0.75])
    assert scores(truth * (truth == 1), truth) == pytest.approx([0.5, 0.5, 2 * 4 / (8 + 4)])


def test_a_thing_that_is_rightly_absent_scores_one():
    truth = squares()
    truth[2:][truth[2:] == 2] = 0
    assert scores(truth, truth) == [1, 1, 1]
    assert scores(squares(), truth) == pytest.approx([0.75, 0.75, 2 * 6 / (6 + 8)])


@settings(max_examples=8)
@given(some.integers(0, 99))
def test_the_numbering_of_labels_does_not_count(seed):
    random = np.random.default_rng(seed)
    truth = random.integers(1, 4, (2, 3, 3)).repeat(4, 1).repeat(4, 2)
    assert scores(np.r_[0, 1 + random.permutation(9)][truth], truth) == [1, 1, 1]


def test_one_label_over_two_things_is_the_partner_of_only_one():
    truth = squares()
    assert scores(truth > 0, truth)[0] == pytest.approx(0.25)
