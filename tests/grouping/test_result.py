import numpy as np
import pandas as pd
import pytest

import napari_spacetime as st
from napari_spacetime import scenes


@pytest.fixture(scope="module")
def found():
    return st.group(scenes.make("garden", size=0.75, frames=20).clip)


def test_granularity_gives_nested_regions_none_of_them_small(found):
    cuts = [found.regroup(granularity) for granularity in (0, 0.25, 0.5, 0.75, 1)]
    counts = [len(cut.regions) for cut in cuts]
    assert counts == sorted(counts)
    assert counts[0] < counts[2] < counts[4]
    assert cuts[4].regions.voxels.min() >= 40
    assert cuts[4].regions.query("not thing").voxels.min() >= 400
    assert cuts[4].settings.granularity == 1
    np.testing.assert_array_equal(cuts[2].lookup, found.lookup)


def test_splitting_changes_one_region_only(found):
    label = found.regions.label[found.regions.kind == "scintillation"].iloc[0]
    before, split = np.asarray(found.labels), found.split(label, parts=2)
    after, count = np.asarray(split.labels), len(found.regions)
    np.testing.assert_array_equal(after[before != label], before[before != label])
    np.testing.assert_array_equal(np.unique(after[before == label]), [label, count + 1])
    assert split.regions.voxels[label - 1] > split.regions.voxels[count]


def test_splitting_a_missing_region_names_the_labels(found):
    with pytest.raises(st.SpacetimeError, match="no region 9999; the labels run from 1"):
        found.split(9999)


def test_a_saved_result_regroups_as_the_original_does(found, tmp_path):
    loaded = st.load(found.save(tmp_path / "regions.ome.zarr"))
    np.testing.assert_array_equal(np.asarray(loaded.labels), np.asarray(found.labels))
    pd.testing.assert_frame_equal(loaded.regroup(0.8).regions, found.regroup(0.8).regions)


def test_progress_rises_to_one_and_can_cancel():
    stack, shares = scenes.make("currents", size=0.25).stack, []
    st.group(stack, progress=lambda _, done: shares.append(done))
    assert shares == sorted(shares)
    assert shares[-1] == 1

    def cancel(stage, done):
        if done > 0.5:
            raise st.Cancelled

    with pytest.raises(st.Cancelled):
        st.group(stack, progress=cancel)
