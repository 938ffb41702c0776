import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as some

from napari_spacetime.core.geometry import Geometry
from napari_spacetime.signals.motion.paths import track_paths


@settings(max_examples=20, deadline=None, derandomize=True)
@given(some.integers(0, 999), some.floats(0.1, 9))
def test_a_wanderer_has_the_speed_of_its_steps_in_any_order_of_rows(seed, step):
    rng = np.random.default_rng(seed)
    turns = np.exp(2j * np.pi * rng.random((2, 30)))
    walks, order = step * turns.cumsum(1).ravel(), rng.permutation(60)
    rows = np.repeat([7, 3], 30), np.tile(np.arange(30), 2), np.c_[walks.imag, walks.real]
    paths = track_paths(*(column[order] for column in rows), Geometry(1 / 600, (2, 2), "micrometer"))
    assert paths.label.tolist() == [3, 7]
    np.testing.assert_allclose([paths.speed, paths.path_length / 290], step / 5)
    np.testing.assert_allclose(paths.net_distance, 2 * step * np.abs(turns[::-1, 1:].sum(1)))


def test_a_pause_slows_nothing_and_one_frame_is_no_path():
    paused = Geometry().with_times([0, 1, 2, 100, 101])
    places = np.c_[np.zeros(6), [0, 2, 4, 5, 7, 9]]
    paths = track_paths(np.array([1, 1, 1, 1, 1, 2]), np.array([0, 1, 2, 3, 4, 0]), places, paused)
    np.testing.assert_allclose(np.array(paths[1:]).T, [[7, 7, 2, 0, 2], [np.nan] * 5])
