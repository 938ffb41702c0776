import pytest

import napari_spacetime as st
from napari_spacetime import scenes
from napari_spacetime.evaluation import bandwidth_curves, granularity_curve


@pytest.fixture(scope="module")
def scene():
    return scenes.make("garden", size=0.6, frames=10)


def test_finer_granularity_gives_more_regions_and_no_less_recall(scene):
    grouping, shares = st.group(scene.clip), []
    curve = granularity_curve(grouping, scene, progress=lambda stage, done: shares.append(done))
    assert curve.value.tolist() == pytest.approx([step / 10 for step in range(11)])
    assert curve.regions.is_monotonic_increasing
    assert curve.regions.iloc[0] < curve.regions.iloc[-1]
    assert curve.recall.iloc[0] <= curve.recall.iloc[-1]
    assert curve.f[5] == st.boundary_scores(grouping, scene).f
    assert shares == pytest.approx(sorted(shares))
    assert shares[-1] == pytest.approx(1)


def test_the_papers_curves_give_settings_that_repeat_each_point(scene):
    curves = bandwidth_curves(scene.clip, scene, range_bandwidths=(0.04, 0.18))
    assert curves.curve.unique().tolist() == ["merging threshold 0.05", "merging threshold 0.1"]
    assert curves.settings[2] == {"preset": "paper", "range_bandwidth": 0.04, "merge_threshold": 0.1}
    assert curves.f[2] == st.boundary_scores(st.group(scene.clip, **curves.settings[2]), scene).f
    assert curves.regions[0] > curves.regions[3]
