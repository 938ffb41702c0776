"""The three tools' widgets in the real viewer."""

import threading

import numpy as np
import pandas as pd
import pytest
import tifffile
from matplotlib.figure import Figure
from PIL import Image
from qtpy.QtCore import QPoint, Qt
from qtpy.QtWidgets import QApplication, QTabBar

import napari_spacetime as st
from napari_spacetime import actions
from napari_spacetime.actions.job import Job
from napari_spacetime.actions.opening import clip_layer
from napari_spacetime.widgets import charts
from napari_spacetime.widgets.common import dialogs
from napari_spacetime.widgets.demo import open_widget

LEFT = Qt.MouseButton.LeftButton


def show(viewer, scene):
    data, keywords, _ = clip_layer(scene.clip)
    return viewer.add_image(data, **keywords)


@pytest.fixture
def choose(user, monkeypatch):
    """Pick an entry of a widget's menu, and answer its file dialog with `path`."""

    def choose(widget, entry, path=""):
        for dialog in ("getSaveFileName", "getOpenFileName"):
            monkeypatch.setattr(f"qtpy.QtWidgets.QFileDialog.{dialog}", lambda *_: (str(path), ""))
        monkeypatch.setattr(dialogs._FolderSaveDialog, "exec", lambda _: True)  # test_saving.py works the real one
        monkeypatch.setattr(dialogs._FolderSaveDialog, "selectedFiles", lambda _: [str(path)])
        widget.files.menu().aboutToShow.emit()
        widget.files.entries[entry].trigger()
        user.wait(widget)
        assert not widget.message.is_warning, widget.message.text()

    return choose


@pytest.fixture
def gate(monkeypatch):
    """Runs wait until this event is set."""
    event, run = threading.Event(), Job.run
    monkeypatch.setattr(Job, "run", lambda *given, **named: event.wait(60) and run(*given, **named))
    yield event
    event.set()


def test_energy(user, viewer, currents, choose, tmp_path):
    image = show(viewer, currents)
    widget = user.open("Energy")
    widget.form.controls["smoothing"].value = "1.5"
    user.run(widget, widget.run_button)
    expected = st.oriented_energy(currents.clip, smoothing=1.5).channels
    assert np.array_equal([viewer.layers[f"{name} · currents"].data for name in st.CHANNELS], expected)
    viewer.dims.set_point(0, 4)
    user.click(image, 20, 31)
    assert [bar.get_height() for bar in widget.chart.axes.patches] == pytest.approx(expected[:, 4, 20, 31])

    choose(widget, "tiff", tmp_path / "channels")
    assert np.array_equal(tifffile.imread(tmp_path / "channels.tif"), expected.swapaxes(0, 1))
    choose(widget, "save settings", tmp_path / "mine.toml")
    assert st.read_settings(tmp_path / "mine.toml", "energy")["smoothing"] == 1.5
    choose(widget, "defaults")
    assert widget.form.values() == {}
    choose(widget, "load settings", tmp_path / "mine.toml")
    choose(widget, "python")
    assert "compute_energy(viewer, viewer.layers['currents'], smoothing=1.5)" in QApplication.clipboard().text()


def test_grouping(user, viewer, qtbot, currents, choose, tmp_path, monkeypatch):
    image = show(viewer, currents)
    widget = user.open("Grouping")
    user.run(widget, widget.run_button)
    first, layer = widget.result, widget.layer("regions")
    assert np.array_equal(layer.data, st.group(currents.clip).labels)

    monkeypatch.setattr(Job, "run", None)
    widget.granularity.value = 0.9
    qtbot.waitUntil(lambda: widget.result is not first, timeout=30_000)
    regions = widget.result.regions
    assert np.array_equal(layer.data, first.regroup(0.9).labels)
    assert len(widget.table.frame) == len(regions) == len(layer.features) - 1 > 1

    assert widget.as_python().endswith("granularity=0.5)\nlayers = actions.set_granularity(viewer, layers[0], 0.9)\n")

    cell = widget.table.visualRect(widget.table.model().index(1, 1))
    qtbot.mouseClick(widget.table.viewport(), LEFT, pos=cell.center())
    assert layer.selected_label == widget.table.frame.index[1]
    assert (layer.data[viewer.dims.current_step[0]] == layer.selected_label).any()

    user.click(image, 12, 70)
    label = layer.data[viewer.dims.current_step[0], 12, 70]
    qtbot.waitUntil(lambda: "Row 12, column 70" in widget.view.caption.text(), timeout=60_000)
    assert widget.selected == label
    assert widget.view.trace.axes.lines[0].get_ydata() == pytest.approx(image.data[:, 12, 70] @ [0.299, 0.587, 0.114])

    widget.overview.value = True
    assert (widget.layer("overview").visible, layer.contour) == (True, 1)
    widget.overview.value = False
    layer.paint((3, 20, 20), 999)
    choose(widget, "tiff", tmp_path / "labels.tif")
    assert np.array_equal(tifffile.imread(tmp_path / "labels.tif"), layer.data)
    widget.granularity.value = 0.2
    qtbot.waitUntil(lambda: widget.layer("regions") is not layer, timeout=30_000)
    assert layer.data[3, 20, 20] == 999
    assert "edited is kept" in widget.message.text()


def test_a_preview_covers_the_drawn_rectangle(user, viewer, currents):
    image = show(viewer, currents)
    image.translate = (0, 100, -50)
    viewer.reset_view()
    widget = user.open("Grouping")
    user.press(widget.part.section.toggle)
    widget.part.first.value = 2
    user.press(widget.part.draw)
    user.drag(image, [(10, 20), (30, 50), (59, 79)])
    user.run(widget, widget.preview_button)
    assert (widget.result.geometry.origin, widget.result.shape) == ((2, 10, 20), (10, 50, 60))
    assert widget.layer("regions").data_to_world((0, 0, 0)) == image.data_to_world((2, 10, 20))


def test_discovery(user, viewer, qtbot, room, choose, tmp_path):
    image = viewer.add_image(room.stack, name="<b>room")
    widget = user.open("Discovery")
    user.press(widget.run_button)
    assert "frame rate" in widget.message.text()
    qtbot.keyClicks(widget.clip.fps.native, "5")
    user.run(widget, widget.run_button)
    found = widget.result
    assert widget.gallery.model().rowCount() == len(found.objects) == len(room.masks)

    qtbot.waitUntil(lambda: not widget.scroller.horizontalScrollBar().isVisible(), timeout=10_000)
    tile = widget.gallery.visualRect(widget.gallery.model().index(1, 0))
    qtbot.mouseClick(widget.gallery.viewport(), LEFT, pos=tile.center())
    assert (widget.layer("objects").selected_label, viewer.dims.current_step[0]) == (2, found.present[1].argmax())

    qtbot.wait(50)
    widget.timeline.canvas.draw()
    x, y = widget.timeline.axes.transData.transform((190, 3))
    qtbot.mouseClick(widget.timeline.canvas, LEFT, pos=QPoint(round(x), widget.timeline.height() - round(y)))
    assert (widget.selected, viewer.dims.current_step[0]) == (3, pytest.approx(190, abs=2))
    viewer.dims.set_point(0, 150)
    assert widget.timeline._cursor.x() == pytest.approx(widget.timeline.axes.transData.transform((150, 0))[0], abs=1)
    assert widget.explanation.text() == str(found.explain(150))

    y, x = np.argwhere(found.visible[150] == 1)[40]
    user.click(image, y, x)
    qtbot.waitUntil(lambda: not widget.prober.busy, timeout=60_000)
    assert np.allclose(widget.trace.axes.lines[0].get_ydata(), found.trace(y, x).values[:, 0])

    widget.views["reconstruction"].value = True
    assert np.array_equal(widget.layer("reconstruction").data[150], found.reconstruct(150))
    widget.layer("reconstruction").visible = False
    assert not widget.views["reconstruction"].value
    widget.views["movers"].value = True
    qtbot.waitUntil(lambda: widget.layer("movers") is not None, timeout=30_000)
    busiest = int(np.argmax(np.asarray(found.foreground).sum((1, 2))))
    assert np.array_equal(widget.layer("movers").data[busiest] > 0, found.foreground[busiest])
    assert not widget.layer("foreground").visible

    choose(widget, "csv", tmp_path / "events.csv")
    assert pd.read_csv(tmp_path / "events.csv")["frame"].tolist() == found.events["frame"].tolist()
    choose(widget, "cutouts", tmp_path / "objects")
    assert np.array_equal(Image.open(min((tmp_path / "objects").glob("*.png"))), found.cutout(1))

    actions.replace_result(viewer, found, found.delete([2]))
    qtbot.waitUntil(lambda: widget.gallery.model().rowCount() == len(found.objects) - 1, timeout=30_000)


def test_a_trace_with_gaps_is_drawn(room):
    found = st.discover(room.clip)
    saved = type(found).from_record(found.to_record())
    trace, axes = saved.trace(*np.argwhere(found.masks[0])[40]), Figure().add_subplot()
    charts.pixel_trace(axes, saved, trace, "", {}, "black")
    assert np.isnan(trace.values).any()
    assert axes.get_ylim()[0] < np.nanmin(trace.values) <= np.nanmax(trace.values) < axes.get_ylim()[1]


def test_discovery_shows_what_it_cannot_answer(user, viewer, room):
    pan = np.stack([np.roll(room.stack[0], 3 * t, axis=1) for t in range(60)])
    viewer.add_image(pan, metadata={"fps": 5})
    widget = user.open("Discovery")
    user.run(widget, widget.run_button)
    assert widget.warnings.isVisible()
    fault = widget.result.violations.iloc[0]
    assert fault.message in widget.warnings.text()
    user.press(widget.fault_button)
    rows, columns = widget.layer("violations").data[viewer.dims.current_step[0]].nonzero()
    assert (rows.min(), rows.max() + 1, columns.min(), columns.max() + 1) == tuple(
        fault[["top", "bottom", "left", "right"]]
    )


def test_a_saved_result_comes_back_into_its_widget(user, viewer, qtbot, currents, choose, tmp_path):
    show(viewer, currents)
    widget = user.open("Grouping")
    widget.granularity.value = 0.8
    user.run(widget, widget.run_button)
    regions = widget.result.regions
    widget.layer("regions").paint((3, 20, 20), 999)
    choose(widget, "save", tmp_path / "work")
    viewer.layers.clear()
    qtbot.waitUntil(lambda: widget.result is None, timeout=30_000)
    widget.form.reset()
    viewer.open(tmp_path / "work.ome.zarr", plugin="napari-spacetime")
    qtbot.waitUntil(lambda: widget.result is not None, timeout=30_000)
    assert widget.result.regions.equals(regions)
    assert (widget.clip.layer.name, widget.granularity.value) == ("currents", 0.8)
    choose(widget, "save")
    kept = [
        one.array.data for one in st.load_all(tmp_path / "work.ome.zarr") if one.kind == "layer" and one.array.labels
    ]
    assert [labels[3, 20, 20] for labels in kept] == [999]


@pytest.mark.parametrize("mishap", ["remove", "close", "cancel", "run again"])
def test_mishaps_during_a_run_are_harmless(user, viewer, currents, gate, mishap):
    image = show(viewer, currents)
    widget = user.open("Grouping")
    user.press(widget.run_button)
    if mishap == "remove":
        viewer.layers.remove(image)
    elif mishap == "close":
        user.close(widget)
    else:
        user.press(widget.runner.cancel_button if mishap == "cancel" else widget.run_button)
    gate.set()
    user.wait(widget)
    assert len(viewer.layers) == {"remove": 0, "run again": 3}.get(mishap, 1)
    assert not widget.message.is_warning


def test_the_widget_follows_the_chosen_clip(user, viewer, qtbot, currents):
    one, two = show(viewer, currents), viewer.add_image(currents.stack[::-1], name="backwards")
    layers = [actions.group_regions(viewer, image)[0] for image in (one, two)]
    widget = open_widget(viewer, "Grouping")
    for image, layer in zip((one, two), layers, strict=True):
        viewer.layers.selection.active = layer
        qtbot.waitUntil(lambda layer=layer: widget.result is actions.result_of(layer), timeout=30_000)
        assert widget.clip.layer is image
    widget.clip.layer = one
    qtbot.waitUntil(lambda: widget.result is actions.result_of(layers[0]), timeout=30_000)


@pytest.mark.parametrize(
    ("frames", "complaint"),
    [(None, "Open a video"), (np.zeros((3, 20, 20)), "at least"), (np.full((9, 20, 20), np.nan), "NaN")],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_bad_input_gets_a_sentence(user, viewer, frames, complaint):
    if frames is not None:
        viewer.add_image(frames, contrast_limits=(0, 1))
    widget = user.open("Energy")
    user.press(widget.run_button)
    user.wait(widget)
    assert complaint in widget.message.text()
    assert len(viewer.layers) == (frames is not None)


def test_naparis_polygon_tool_works_on_a_result(user, viewer, currents):
    layer = actions.group_regions(viewer, show(viewer, currents))[0]
    layer.selected_label, layer.mode = 99, "polygon"
    for corner in ((10, 10), (10, 60), (60, 10)):
        user.click(layer, *corner)
    user.key(Qt.Key.Key_Return)
    assert layer.data[viewer.dims.current_step[0], 20, 20] == 99


def test_the_published_method_shows_its_own_settings_and_values(user, viewer, currents):
    show(viewer, currents)
    widget = user.open("Grouping")
    controls = widget.form.controls

    def shown():
        return {name: control.value for name, control in controls.items() if control.native.isVisible()}

    automatic = {"preset": "auto", "granularity": 0.5, "count": ""}
    assert shown() == automatic
    controls["count"].value, controls["preset"].value = "3", "paper"
    published = {"space_bandwidth": "32", "time_bandwidth": "10", "range_bandwidth": "0.12", "merge_threshold": "0.05"}
    assert shown() == {"preset": "paper", "granularity": 0.5, **published}
    assert (controls["min_size"].value, widget.form.values()) == ("40", {"preset": "paper"})
    controls["merge_threshold"].value, controls["cell_size"].value = "0.1", 6
    user.run(widget, widget.run_button)
    assert (widget.result.settings.merge_threshold, widget.result.settings.min_size) == (0.1, 40)
    assert widget.form.values() == {"preset": "paper", "merge_threshold": 0.1, "cell_size": 6}
    controls["preset"].value = "auto"
    assert (shown(), controls["min_size"].value) == (automatic | {"count": "3"}, "10")
    assert widget.form.values() == {"count": 3}


def test_the_six_channels_lie_side_by_side_until_something_else_is_shown(user, viewer, currents):
    image = show(viewer, currents)
    widget = user.open("Energy")
    user.run(widget, widget.run_button)

    def view():
        layers = [image, *map(widget.layer, (*st.CHANNELS, "motion"))]
        return viewer.canvas.grid.model_dump(), [(one.visible, one.colormap.name) for one in layers]

    usual = view()
    for leave in (widget.side_by_side.native.click, lambda: viewer.add_points()):
        widget.side_by_side.native.click()
        panels = [indices for _, indices in viewer.canvas.grid.iter_viewboxes(viewer.layers)]
        assert [viewer.layers[index] for (index,) in panels] == [widget.layer(name) for name in st.CHANNELS]
        leave()
        assert view() == usual
    widget.side_by_side.native.click()
    user.close(widget)
    assert (viewer.canvas.grid.enabled, image.visible) == (False, True)


@pytest.mark.parametrize("change", ["choose another", "replace the clip", "remove the result"])
def test_what_a_run_found_is_not_said_of_another_clip(user, viewer, qtbot, currents, change):
    image = show(viewer, currents)
    widget = user.open("Energy")
    user.run(widget, widget.run_button)
    other = viewer.add_image(currents.stack[::-1], name="backwards")
    if change == "choose another":
        widget.clip.layer = other
    else:
        for layer in [image] if change == "replace the clip" else viewer.layers[1:]:
            viewer.layers.remove(layer)
    qtbot.waitUntil(lambda: not widget.message.text())


def test_the_table_fills_the_dock_and_cuts_no_word_short(user, viewer, qtbot, currents):
    show(viewer, currents)
    widget = user.open("Grouping")
    user.run(widget, widget.run_button)
    qtbot.waitUntil(lambda: widget.table.height() > widget.scroller.height() / 3)
    assert all(widget.table.columnWidth(at) >= widget.table.sizeHintForColumn(at) for at in (0, 1))


def test_docked_tabs_show_their_whole_names(user, viewer, qtbot):
    names = ["Energy", "Grouping", "Measure"]
    for name in names:
        window = user.open(name).native.window()

    def bars():
        return [bar for bar in window.findChildren(QTabBar) if [*map(bar.tabText, range(bar.count()))] == names]

    qtbot.waitUntil(lambda: [bar.elideMode() for bar in bars()] == [Qt.TextElideMode.ElideNone])
