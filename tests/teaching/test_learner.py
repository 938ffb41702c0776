import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from napari_spacetime.grouping.model import blas
from napari_spacetime.grouping.model.head import Learner, Rows


def test_copies_of_a_feature_outvote_jitter_but_not_drift():
    """Between classes at -1 and 1, under noise of deviation 1, the true log odds at 1 are 2."""
    wanted = np.tile(np.float32([[0], [1]]), (500, 1))
    rows, odds = Rows((2 * wanted - 1).repeat(30, 1), 0 * wanted, wanted, np.ones_like(wanted)), []
    for drift in (0, 1):
        learner = Learner(rows, 300, 0.6, drift)
        learner.learn(rows, 300)
        odds.append(learner.head(rows.features[1:2]).item())
    assert odds[0] > 6
    assert odds[1] == pytest.approx(2, abs=0.4)


def test_blas_has_one_thread_until_the_last_of_two_overlapping_users_is_done():
    def threads():
        return min(library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas")

    if not any(library["user_api"] == "blas" for library in threadpool_info()):
        pytest.skip("Apple's Accelerate has no limit to set")
    with threadpool_limits(2, "blas"):
        first, second = blas.one_blas_thread(), blas.one_blas_thread()
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert threads() == 1
        assert threads() == 2
