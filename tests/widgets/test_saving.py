"""Saving from the real window, through the real dialogs."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QApplication, QDialogButtonBox, QFileDialog, QLineEdit, QMessageBox

import napari_spacetime as st
from napari_spacetime import actions, io
from napari_spacetime.actions import annotate_objects, recovery
from napari_spacetime.actions.annotate import start_annotation
from napari_spacetime.actions.recovery_folders import left_corrections
from napari_spacetime.actions.saving import is_unsaved


class Dialogs:
    """Answers each modal dialog that opens: a file dialog with a typed path, and a question with a button's text."""

    def __init__(self, qtbot):
        self.qtbot, self.answers, self.seen = qtbot, [], []
        self.timer = QTimer(interval=10, timeout=self._answer)
        self.timer.start()

    def _answer(self):
        dialog = QApplication.activeModalWidget()
        if dialog is None:
            return
        answer = self.answers.pop(0) if self.answers else None
        if isinstance(dialog, QFileDialog):
            name = dialog.findChild(QLineEdit, "fileNameEdit")
            self.seen.append(str(Path(dialog.directory().path(), name.text())))
            if answer:
                name.setText(str(answer))
            button = dialog.findChild(QDialogButtonBox).button(QDialogButtonBox.StandardButton.Save)
        else:
            assert isinstance(dialog, QMessageBox)
            self.seen.append(dialog.text())
            button = next((one for one in dialog.buttons() if one.text().replace("&", "") == answer), None)
        if answer is None or button is None or not button.isEnabled():
            dialog.reject()
        else:
            QTimer.singleShot(0, button.click)


@pytest.fixture
def dialogs(qtbot):
    dialogs = Dialogs(qtbot)
    yield dialogs
    dialogs.timer.stop()
    assert not dialogs.answers


@pytest.fixture
def widget(user, viewer, currents):
    """The Grouping widget with a result."""
    image = viewer.add_image(currents.stack, name="clip")
    widget = user.open("Grouping")
    actions.group_regions(viewer, image)
    user.qtbot.waitUntil(lambda: widget.result is not None)
    return widget


def pick(user, widget, dialogs, entry, *answers):
    """Choose from the menu, and return what the dialogs showed."""
    dialogs.answers, dialogs.seen = list(answers), []
    user.qtbot.wait(1)
    widget.files.menu().aboutToShow.emit()
    widget.files.entries[entry].trigger()
    user.wait(widget)
    assert not widget.message.is_warning, widget.message.text()
    return dialogs.seen


def test_save_asks_once_and_save_as_can_choose_a_folder_that_exists(user, viewer, widget, dialogs, tmp_path):
    path = tmp_path / "work.ome.zarr"
    assert len(pick(user, widget, dialogs, "save", tmp_path / "work")) == 1
    actions.set_granularity(viewer, widget.layer("regions"), 0.9)
    assert pick(user, widget, dialogs, "save") == []
    assert [result.settings.granularity for result in st.load_all(path) if result.kind == "grouping"] == [0.9]

    truth = start_annotation(viewer, viewer.layers["clip"])[0]
    truth.paint((2, 30, 30), 4)
    viewer.window.activate()
    user.qtbot.waitUntil(user.canvas.window().isActiveWindow)
    user.key(Qt.Key.Key_S, Qt.KeyboardModifier.ControlModifier)
    user.wait(widget)
    assert (dialogs.seen, st.load(path, "annotation").labels[2, 30, 30]) == ([], 4)

    truth.paint((2, 30, 30), 5)
    assert pick(user, widget, dialogs, "save as", "") == [str(path)]
    assert (st.load(path, "annotation").labels[2, 30, 30], len(io.kinds_in(path))) == (5, 3)


def test_nothing_is_replaced_without_a_question(user, widget, dialogs, tmp_path):
    other = st.Annotation.empty(np.ones(widget.result.shape)).save(tmp_path / "other.ome.zarr")
    for typed in (other, tmp_path / "other"):
        assert "results of other footage" in pick(user, widget, dialogs, "save as", typed, None)[1]
        assert io.kinds_in(other) == ["annotation"]
    pick(user, widget, dialogs, "save as", other, "Replace")
    assert io.kinds_in(other) == ["grouping", "layer"]
    (table := tmp_path / "table.csv").write_text("mine")
    assert pick(user, widget, dialogs, "csv", tmp_path / "table", None)[1] == "table.csv exists."
    assert table.read_text() == "mine"


def test_an_exported_table_follows_the_painting(user, widget, dialogs, tmp_path):
    layer = widget.layer("regions")
    layer.data[layer.data == 2] = 1
    layer.data[3:6, 10:20, 20:24] = 99
    pick(user, widget, dialogs, "csv", tmp_path / "table")
    table = pd.read_csv(tmp_path / "table.csv").set_index("label")
    assert table["voxels"].to_dict() == dict(zip(*np.unique(layer.data, return_counts=True), strict=True))
    columns = ["kind", "first_frame", "last_frame", "area", "y", "x", "painted"]
    assert table.loc[99, columns].tolist() == ["painted", 3, 5, 40, 14.5, 21.5, True]
    layer.refresh()
    user.qtbot.waitUntil(lambda: 99 in layer.features.index, timeout=30_000)
    assert (widget.regions["label"].tolist(), layer.features.loc[99, "voxels"]) == (table.index.tolist(), 120)


def test_corrections_are_asked_about_on_closing_and_can_be_recovered(user, viewer, room, dialogs, tmp_path):
    image = viewer.open(
        io.export_tiff(room.stack, tmp_path / "room.tif", room.clip.geometry), plugin="napari-spacetime"
    )
    widget = user.open("Discovery")
    layer = annotate_objects.correct(
        viewer, actions.discover_objects(viewer, image[0])[0], lambda found: found.delete([1])
    )
    corrected, window = actions.result_of(layer), user.canvas.window()
    assert not window.close()
    assert "has changes that are not saved" in dialogs.seen[0]
    recovery.when_written().result()
    assert left_corrections() == []  # they are open

    viewer.layers.clear()
    user.qtbot.waitUntil(widget.offer.isVisible, timeout=30_000)
    user.run(widget, widget.offer.recover)
    user.qtbot.waitUntil(lambda: widget.result is not None)
    assert widget.result.events.equals(corrected.events)
    np.testing.assert_array_equal(widget.result.foreground, corrected.foreground)
    assert (viewer.layers[0].name, is_unsaved(widget.layer("objects"))) == ("room", True)

    pick(user, widget, dialogs, "save", tmp_path / "work")
    assert not any(map(is_unsaved, viewer.layers))
    viewer.layers.clear()
    recovery.when_written().result()
    assert left_corrections() == []


def test_a_painted_region_shows_its_trace(user, viewer, widget):
    layer = widget.layer("regions")
    layer.data[:, 10:20, 20:30] = 99
    layer.refresh()
    user.qtbot.waitUntil(lambda: 99 in widget.regions["label"].tolist(), timeout=30_000)
    user.click(layer, 15, 25)
    user.qtbot.waitUntil(lambda: not widget.prober.busy, timeout=60_000)
    assert (widget.selected, widget.message.is_warning) == (99, False), widget.message.text()
    assert widget.view.caption.text() == "Row 15, column 25, and the spectrum of its region."
