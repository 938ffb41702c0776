import numpy as np
from hypothesis import given
from hypothesis import strategies as some

import napari_spacetime as st
from napari_spacetime.grouping import group_features
from napari_spacetime.grouping.paper.meanshift import find_modes
from tests import textures


def literal_modes(values, space, time, bandwidth):
    """Equation 6 from every voxel of (c, t, y, x) `values`, in the joint space of position and features."""
    places = np.indices(values.shape[1:]).reshape(3, -1).T / (time, space, space)
    points = np.hstack([places, values.reshape(len(values), -1).T / bandwidth])
    modes = points.copy()
    for mode in modes:
        for _ in range(100):
            shift = points[np.square(points - mode).sum(1) < 1].mean(0) - mode
            mode += shift
            if shift @ shift < 1e-3:
                break
    return modes[:, 3:] * bandwidth


def our_modes(values, space, time, bandwidth):
    return find_modes(values.swapaxes(0, 1), (time, space, space), bandwidth, slice(None)).reshape(-1, len(values))


def test_with_cells_of_one_voxel_the_modes_are_those_of_the_paper():
    shape = (6, 12, 16)
    stack, _ = textures.side_by_side(textures.moving(0, 0, 1, shape), textures.moving(1, shape=shape))
    energies = st.oriented_energy(stack).channels
    errors = np.abs(our_modes(energies, 32, 10, 0.12) - literal_modes(energies, 32, 10, 0.12)).max(1)
    assert (errors < 1e-4).mean() > 0.995  # a point on the very edge of the ball may round to either side


@given(seed=some.integers(0, 99), space=some.floats(1.1, 6), time=some.floats(1.1, 4), bandwidth=some.floats(0.2, 0.9))
def test_modes_match_at_any_bandwidths(seed, space, time, bandwidth):
    values = np.random.default_rng(seed).random((3, 3, 5, 6))
    errors = np.abs(our_modes(values, space, time, bandwidth) - literal_modes(values, space, time, bandwidth)).max(1)
    assert (errors < 1e-4).mean() > 0.95


def steps(*heights):
    return np.broadcast_to(np.repeat(heights, 12), (1, 20, 12, 12 * len(heights)))


def test_modes_nearer_than_the_merging_threshold_join_across_space_and_windows():
    values = steps(0.0, 0.04, 0.3)
    for threshold, expected in (0.03, 3), (0.05, 2):
        labels = group_features(values, range_bandwidth=0.01, merge_threshold=threshold, cell_size=2).labels
        assert labels.max() == expected
        assert (labels == labels[0, 0]).all()


def test_regions_under_forty_pixels_a_frame_join_the_most_similar_neighbour():
    values = steps(0.0, 1.0)[:, :10].copy()
    values[..., :6, 10:16] = 0.3
    labels = group_features(values, cell_size=2).labels
    assert (labels.max(), labels[0, 0, 14]) == (2, labels[0, 0, 0])
    assert group_features(values, cell_size=2, min_size=30).labels.max() == 3


def test_more_channels_than_lanes_still_separate():
    values = np.concatenate([np.zeros((17, 20, 12, 24)), steps(0.0, 1.0)])
    assert group_features(values).labels.max() == 2
