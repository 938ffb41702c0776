"""The Correct objects page of Annotate, worked with real mouse and key events."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from qtpy.QtCore import Qt

from napari_spacetime import actions
from tests.annotation.pictures import circle, disc, iou, two_parcels

Key, SHIFT, CONTROL = Qt.Key, Qt.KeyboardModifier.ShiftModifier, Qt.KeyboardModifier.ControlModifier


@pytest.fixture(autouse=True)
def recovery(tmp_path, monkeypatch):
    monkeypatch.setenv("NAPARI_SPACETIME_RECOVERY", str(tmp_path / "recovery"))


def correcting(user, stack):
    layer = actions.discover_objects(user.viewer, user.viewer.add_image(stack), fps=2)[0]
    panel = user.open("Annotate")
    panel.tabs.setCurrentIndex(1)
    return layer, panel


def test_a_discovery_is_corrected_one_undo_step_at_a_time(user):
    viewer = user.viewer
    layer, panel = correcting(user, two_parcels())
    found = partial(actions.result_of, layer)
    versions = [found()]

    def corrected():
        assert not panel.message.is_warning, panel.message.text()
        versions.append(found())
        return found()

    viewer.dims.set_current_step(0, 50)
    user.key(Key.Key_G)
    user.click(layer, 32, 70)
    user.key(Key.Key_H, SHIFT)
    assert corrected().stays.values.tolist() == [[1, 20, 70], [2, 50, 70]]
    viewer.dims.set_current_step(0, 59)
    user.key(Key.Key_H)
    assert corrected().stays.values.tolist() == [[1, 20, 70], [2, 50, 60]]
    viewer.dims.set_current_step(0, 60)
    assert panel.objects.explanation.text() == str(found().explain(60)) != str(versions[0].explain(60))
    assert layer.get_value((60, 32, 70)) == 0
    viewer.dims.set_current_step(0, 55)
    user.key(Key.Key_O)
    user.drag(layer, circle(32, 70, 17.3, 16))
    assert iou(corrected().masks[1], disc(32, 70, 17)) > 0.9
    user.key(Key.Key_J)
    user.click(layer, 32, 25)
    assert len(corrected().masks) == 1
    user.key(Key.Key_D)
    user.click(layer, 32, 25)
    assert len(corrected().masks) == 0
    user.key(Key.Key_N, SHIFT)
    user.drag(layer, circle(32, 25, 8, 16))
    assert np.abs(corrected().stays.values - [[1, 20, 70]]).max() <= 1
    for version in versions[-2::-1]:
        user.key(Key.Key_Z, CONTROL)
        assert found() is version
    user.key(Key.Key_Z, CONTROL | SHIFT)
    assert found() is versions[1]


def test_a_drag_takes_the_background_from_the_frame_in_view(user):
    stack = two_parcels()
    stack[np.arange(len(stack)) != 9, 5:15, 42:52] = 0
    layer, panel = correcting(user, stack)
    assert not actions.result_of(layer).foreground[3].any()
    user.viewer.dims.set_current_step(0, 9)
    user.key(Key.Key_B, SHIFT)
    user.drag(layer, circle(10, 47, 9, 16))
    assert not panel.message.is_warning, panel.message.text()
    assert actions.result_of(layer).foreground[[3, 9]].sum((1, 2)).tolist() == [100, 0]


def test_the_corrected_objects_are_exported(user, tmp_path, monkeypatch):
    layer, panel = correcting(user, two_parcels())
    user.viewer.dims.set_current_step(0, 50)
    user.key(Key.Key_D)
    user.click(layer, 32, 70)
    monkeypatch.setattr(type(panel), "ask_path", lambda *_: str(tmp_path / "events.csv"))
    next(entry for entry in panel.objects.export.menu().actions() if "CSV" in entry.text()).trigger()
    user.wait(panel)
    assert pd.read_csv(tmp_path / "events.csv")[["label", "frame"]].values.tolist() == [[1, 20]]


def test_a_key_has_one_meaning_on_both_pages(user):
    panel = user.open("Annotate")
    ours, theirs = panel.objects.toolbox.buttons, panel.truth.toolbox.buttons
    shared = sorted(ours.keys() & theirs.keys())
    assert {"G", "H"} < set(shared)
    assert [ours[key].text() for key in shared] == [theirs[key].text() for key in shared]
