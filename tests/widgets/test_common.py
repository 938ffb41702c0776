import gc
import sys
import threading

import numpy as np
import pandas as pd
import pytest
from qtpy.QtCore import QPoint, Qt

from napari_spacetime.actions.navigation import voxel_at
from napari_spacetime.errors import Cancelled, SpacetimeError
from napari_spacetime.settings.energy import EnergySettings
from napari_spacetime.widgets.common import ClipChooser, Column, Panel, Plot, SettingsForm, Table, TextLabel


@pytest.fixture
def panel(user):
    return user.open(Panel(user.viewer))


def endless(started, stopped):
    def job(progress):
        started.set()
        try:
            while not stopped.wait(0.005):
                progress("Working", 0.4)
        except Cancelled:
            stopped.set()
            raise

    return job


@pytest.mark.parametrize("how", ["cancel", "close"])
def test_a_job_stops_when_it_is_cancelled_or_its_widget_closes(user, panel, qtbot, how):
    started, stopped, outcomes = threading.Event(), threading.Event(), []
    panel.runner.start(endless(started, stopped), outcomes.append)
    qtbot.waitUntil(lambda: panel.runner.bar.value() == 40, timeout=30_000)
    assert not panel.runner.start(print)
    user.press(panel.runner.cancel_button) if how == "cancel" else user.close(panel)
    assert not panel.runner.busy
    assert stopped.wait(30)
    assert outcomes == []


def test_a_save_goes_on_when_its_widget_closes_and_its_failure_is_told(user, panel, monkeypatch):
    go, warnings = threading.Event(), []
    monkeypatch.setattr("napari_spacetime.widgets.common.base_panel.show_warning", warnings.append)

    def save(progress):
        go.wait(30)
        progress("Saving", 0.9)
        raise SpacetimeError("The disk is full.")

    panel.runner.start(save, must_finish=True)
    user.close(panel)
    go.set()
    user.wait(panel)
    assert warnings == ["The disk is full."]


def test_the_interpreters_settings_come_back_after_a_job(user, panel):
    before = sys.getswitchinterval(), gc.get_threshold()
    during = []
    panel.runner.start(lambda progress: (sys.getswitchinterval(), gc.get_threshold()), during.append)
    user.wait(panel)
    assert during[0] != before == (sys.getswitchinterval(), gc.get_threshold())


def test_a_setting_that_someone_else_changed_during_a_job_stays_theirs(user, panel, request):
    before = gc.get_threshold()
    request.addfinalizer(lambda: gc.set_threshold(*before))
    panel.runner.start(lambda progress: gc.set_threshold(901, 11, 12))
    user.wait(panel)
    assert gc.get_threshold()[0] == 901


@pytest.mark.parametrize(
    ("error", "sentence"),
    [
        (SpacetimeError("Too <b>few</b> frames."), "Too <b>few</b> frames."),
        (OSError(28, "No space left on device", "a.zarr"), "No space left on device: a.zarr."),
        (RuntimeError("boom"), "That failed unexpectedly (RuntimeError: boom)."),
    ],
)
def test_a_failure_is_one_plain_sentence(user, panel, error, sentence):
    def job(progress):
        raise error

    panel.runner.start(job)
    user.wait(panel)
    assert (panel.message.text(), panel.message.textFormat()) == (sentence, Qt.TextFormat.PlainText)
    assert panel.message.isVisible()


def test_an_outcome_is_shown_in_steps_on_the_main_thread(user, panel):
    seen = []

    def done(worker):
        seen.append(worker)
        yield
        seen.append(threading.current_thread())

    panel.runner.start(lambda progress: threading.current_thread(), done)
    user.wait(panel)
    assert [thread is threading.main_thread() for thread in seen] == [False, True]


@pytest.mark.parametrize("value", [0.0001, 0.125, 1234567.5, None])
def test_a_form_keeps_a_value_exactly(qapp, value):
    form = SettingsForm(EnergySettings)
    form.set_values({"noise_floor": value, "scale": 3})
    assert EnergySettings(**form.values()) == EnergySettings(noise_floor=value, scale=3)


@pytest.mark.parametrize(("typed", "complaint"), [("1,5", "needs a number"), ("99", "cannot be 99"), ("nan", "finite")])
def test_a_form_refuses_what_it_cannot_use(qapp, typed, complaint):
    form = SettingsForm(EnergySettings)
    form.controls["smoothing"].value = typed
    with pytest.raises(SpacetimeError, match=complaint):
        form.values()


def test_the_chooser_follows_the_layers_and_keeps_frame_rates_apart(viewer, panel, qtbot):
    chooser = ClipChooser(viewer)
    panel.add(chooser)
    with pytest.raises(SpacetimeError, match="Open a video"):
        chooser.source()
    known = viewer.add_image(np.zeros((6, 8, 9)), metadata={"fps": 30000 / 1001})
    unknown = viewer.add_image(np.zeros((7, 8, 9)))
    viewer.add_image(np.zeros((8, 9)))
    assert (chooser.layer, chooser.layers.count(), chooser.source().clip.fps) == (unknown, 2, None)
    qtbot.keyClicks(chooser.fps.native, "2.5")
    chooser.layer = known
    known.name = "renamed"
    viewer.layers.reverse()
    assert (chooser.layers.currentText(), chooser.source().clip.fps) == ("renamed", 30000 / 1001)
    viewer.layers.remove(known)
    assert (chooser.layer, chooser.source().clip.fps) == (unknown, 2.5)


def test_the_chooser_shows_its_guess_and_takes_another(viewer, panel):
    chooser = ClipChooser(viewer)
    panel.add(chooser)
    data = np.random.default_rng(0).random((2, 6, 8, 9))
    viewer.add_image(data)
    assert (chooser.time_axis.value, list(chooser.indices)) == (1, [0])
    chooser.time_axis.value = 0
    chooser.indices[1].value = 4
    assert np.array_equal(chooser.source().clip.data, data[:, 4])


def test_a_click_is_told_from_a_drag(user, viewer, panel):
    layer = viewer.add_image(np.zeros((5, 40, 60)), scale=(1, 2, 3), translate=(0, 7, 9))
    clicks = []
    panel.on_canvas_click(lambda event: clicks.append(voxel_at(viewer, layer, event.position)))
    viewer.dims.set_point(0, 3)
    user.click(layer, 11, 42)
    user.drag(layer, [(5, 5), (20, 20)])
    user.close(panel)
    user.click(layer, 20, 20)
    assert clicks == [(3, 11, 42)]


def test_a_plot_follows_the_theme_and_reports_clicks(viewer, panel, qtbot):
    plot = Plot(viewer)
    panel.add(plot)
    plot.draw(lambda axes: (axes.plot([0, 10], [0, 10]), axes.set_title("$ \\nonsense{ $")))
    dark = plot.canvas.figure.get_facecolor()
    viewer.theme = "light"
    qtbot.wait(1)
    plot.canvas.draw()
    assert sum(plot.canvas.figure.get_facecolor()) > sum(dark) + 1
    x, y = plot.axes.transData.transform((7, 3))
    with qtbot.waitSignal(plot.clicked) as click:
        qtbot.mouseClick(plot.canvas, Qt.MouseButton.LeftButton, pos=QPoint(int(x), plot.canvas.height() - int(y)))
    assert click.args == pytest.approx([7, 3], abs=0.3)


def test_a_sorted_table_still_knows_its_rows(panel, qtbot):
    table = Table()
    panel.add(table)
    table.show_frame(pd.DataFrame({"speed": [0.5, np.nan, 2.0]}, index=[4, 5, 6]))
    table.sortByColumn(0, Qt.SortOrder.DescendingOrder)
    with qtbot.waitSignal(table.picked) as pick:
        cell = table.visualRect(table.model().index(0, 0))
        qtbot.mouseClick(table.viewport(), Qt.MouseButton.LeftButton, pos=cell.center())
    assert pick.args == [6]


def test_a_table_keeps_its_room_and_its_chosen_row_in_view(panel, qtbot):
    table, below = Table(150), TextLabel("below")
    panel.add(Column(table, below))
    table.show_frame(pd.DataFrame({"speed": range(20)}))
    table.select(4)
    qtbot.waitUntil(lambda: below.y() >= table.y() + 150)
    table.setFixedHeight(70)
    qtbot.waitUntil(lambda: table.viewport().rect().contains(table.visualRect(table.currentIndex()).center()))
