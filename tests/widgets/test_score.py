import numpy as np
import pandas as pd
import pytest
from qtpy.QtCore import QPoint, Qt

import napari_spacetime as st
from napari_spacetime import actions, scenes


@pytest.fixture(scope="module")
def scene():
    return scenes.make("garden", size=0.4, frames=10)


@pytest.fixture
def panel(user, viewer, scene):
    image = viewer.add_image(scene.stack, name="garden")
    viewer.add_labels(scene.truth, name="truth", features={"index": [1, 2], "name": ["=sky", "<b>house"]})
    panel = user.open("Score")
    actions.group_regions(viewer, image)
    return panel


def click_point(user, panel, index):
    plot, point = panel.curves.plot, panel.curves.points.loc[index]
    plot.canvas.draw()
    x, y = plot.axes.transData.transform((point.recall, point.precision)) / plot.canvas.device_pixel_ratio
    user.qtbot.mouseClick(plot.canvas, Qt.MouseButton.LeftButton, pos=QPoint(round(x), round(plot.canvas.height() - y)))
    user.wait(panel)


def test_scoring_shows_figures_a_table_and_boundaries(user, viewer, panel, scene, tmp_path, monkeypatch):
    regions = viewer.layers["regions · garden"]
    assert (panel.result.layer, panel.truth.layer) == (regions, viewer.layers["truth"])
    panel.radius.number = 2
    user.run(panel, panel.run_button)
    expected = st.score(actions.result_of(regions), scene, radius=2)
    assert f"{expected.summary['f']:.3f}" in panel.summary.text()
    assert np.array_equal(viewer.layers["boundaries · garden"].data[4], expected.boundaries[4])
    assert viewer.layers.selection.active is regions

    cell = panel.table.visualRect(panel.table.model().index(4, 0)).center()
    user.qtbot.mouseClick(panel.table.viewport(), Qt.MouseButton.LeftButton, pos=cell)
    assert (panel.truth.layer.selected_label, regions.selected_label) == (5, expected.tables["labels"].match[4])

    monkeypatch.setattr(type(panel), "ask_path", lambda *_: str(tmp_path / "scores.csv"))
    user.run(panel, panel.export_button)
    saved = pd.read_csv(tmp_path / "scores.csv")
    assert saved.iou.tolist() == pytest.approx(expected.tables["labels"].iou.tolist())
    assert not saved.name[0].startswith("=")


def test_a_click_on_the_curve_adopts_its_granularity(user, viewer, panel):
    user.run(panel, panel.tune_button)
    click_point(user, panel, 10)
    point, grouping = panel.curves.points.loc[panel.curves.adopted], actions.result_of(panel.result.layer)
    assert point.precision == pytest.approx(panel.curves.points.precision[10], abs=0.01)  # points may share a pixel
    assert point.f == panel.scores.summary["f"]
    assert (grouping.settings.granularity, len(grouping.regions)) == (point.value, point.regions)
    form = user.open("Grouping").form
    user.qtbot.waitUntil(lambda: form.controls["granularity"].value == pytest.approx(point.value), timeout=60_000)


def test_a_click_on_the_papers_curves_groups_again_and_spares_painted_regions(user, viewer, panel):
    painted = actions.group_regions(viewer, viewer.layers["garden"], frames=(2, 8), crop=(0, 48, 0, 48))[0]
    assert panel.result.layer is painted
    painted.data_setitem(tuple(np.array([[3], [20], [20]])), 99)
    panel.sweep.value = "range_bandwidth"
    user.run(panel, panel.tune_button)
    assert len(panel.curves.points) == 16
    click_point(user, panel, 0)
    settings = panel.curves.points.settings[panel.curves.adopted]
    assert settings.items() <= actions.result_of(panel.result.layer).settings.model_dump().items()
    assert panel.result.layer is not painted
    assert painted.data[3, 20, 20] == 99


def test_an_annotation_is_preferred_as_truth_and_only_its_checked_frames_count(user, viewer, panel, scene):
    annotation = st.Annotation.from_labels(scene.truth, checked=[2, 7])
    layer = actions.show_result(viewer, annotation, viewer.layers["garden"])[0]
    assert panel.truth.layer is layer
    user.run(panel, panel.run_button)
    assert panel.scores.tables["frames"].frame.tolist() == [2, 7]


def test_scores_and_boundaries_go_when_the_granularity_changes(user, viewer, panel):
    user.run(panel, panel.run_button)
    actions.set_granularity(viewer, panel.result.layer, 0.1)
    assert not panel.report.isVisible()
    assert not viewer.layers["boundaries · garden"].visible
    user.run(panel, panel.run_button)
    assert viewer.layers["boundaries · garden"].visible


def test_scores_go_with_their_layers_even_in_mid_run(user, viewer, panel):
    user.run(panel, panel.run_button)
    user.press(panel.tune_button)
    viewer.layers.remove("regions · garden")
    user.wait(panel)
    assert panel.scores is None
    assert not panel.report.isVisible()
    assert not panel.curves.isVisible()
    user.press(panel.run_button)
    assert "same layer" in panel.message.text()
    viewer.layers.clear()
    user.press(panel.run_button)
    assert "two Labels layers" in panel.message.text()
