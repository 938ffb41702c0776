"""The Annotate widget, worked with real mouse and key events."""

import threading

import numpy as np
import pytest
from qtpy.QtCore import QPoint, Qt

import napari_spacetime as st
from napari_spacetime import actions
from napari_spacetime.annotation import sam
from napari_spacetime.annotation.following.track import Track
from napari_spacetime.widgets.common import dialogs
from tests.annotation.pictures import SHAPE, circle, disc, iou, streams, swinging

Key, SHIFT, CONTROL = Qt.Key, Qt.KeyboardModifier.ShiftModifier, Qt.KeyboardModifier.ControlModifier
REGIONS = np.broadcast_to(1 + np.arange(SHAPE[2], dtype=np.uint8) // 32, SHAPE).copy()


@pytest.fixture(autouse=True)
def recovery(tmp_path, monkeypatch):
    monkeypatch.setenv("NAPARI_SPACETIME_RECOVERY", str(tmp_path / "recovery"))


class Desk:
    """A clip, the widget and an empty ground truth."""

    def __init__(self, user, stack, **placement):
        self.user, self.viewer = user, user.viewer
        self.image = self.viewer.add_image(stack, name="clip", **placement)
        self.panel = user.open("Annotate")
        self.page = self.panel.truth
        user.run(self.panel, self.page.starter.empty)
        self.go(0)

    @property
    def layer(self):
        return self.page.chooser.layer

    @property
    def truth(self):
        return self.page.annotation

    @property
    def labels(self):
        return np.asarray(self.truth.labels)

    def go(self, frame):
        self.viewer.dims.set_current_step(0, frame)

    def key(self, key, modifier=None):
        self.user.key(key, modifier)
        self.settle()

    def click(self, y, x):
        self.user.click(self.layer, y, x)
        self.settle()

    def drag(self, points, modifier=None):
        self.user.drag(self.layer, points, modifier)
        self.settle()

    def settle(self):
        self.user.wait(self.panel)
        self.user.qtbot.wait(1)
        assert not self.panel.message.is_warning, self.panel.message.text()

    def menu(self, button, entry, path, monkeypatch):
        monkeypatch.setattr(type(self.panel), "ask_path", lambda *_, **__: str(path))
        next(action for action in button.menu().actions() if entry in action.text()).trigger()
        self.settle()

    def shown(self, y, x):
        """The label that the canvas shows."""
        return self.layer.get_value((self.viewer.dims.current_step[0], y, x))


def test_one_outline_and_one_key_label_a_moving_thing(user):
    stack, masks = swinging([(32, 18 + 5 * t) for t in range(12)])
    desk = Desk(user, stack, scale=(1, 0.5, 0.25), translate=(0, 30, -7))
    desk.go(4)
    centre = user.viewer.scene.camera.center
    user.qtbot.keyClick(desk.panel.native.window().focusWidget(), Key.Key_O)  # with no click on the canvas first
    desk.drag(circle(32, 38, 10.3, 14))
    assert user.viewer.scene.camera.center == centre
    desk.key(Key.Key_W)
    assert iou(desk.labels == 1, masks) > 0.85
    assert desk.page.table.frame.values.tolist() == [[1, 12, ""]]
    desk.key(Key.Key_Z, CONTROL)
    assert desk.truth.frames_with(1) == [4]
    desk.drag(circle(32, 38, 14, 8), SHIFT)
    assert desk.shown(32, 38) == 0


def test_accept_merge_and_delete_keep_to_the_chosen_frames(user):
    desk = Desk(user, streams()[0])
    user.viewer.add_labels(REGIONS.copy())
    desk.go(2)
    desk.key(Key.Key_A)
    desk.click(30, 10)
    assert desk.shown(30, 10) == 1
    desk.key(Key.Key_N)
    desk.key(Key.Key_R)
    desk.click(30, 40)
    desk.key(Key.Key_R)
    desk.page.choices.first.setValue(1)
    desk.page.choices.last.setValue(3)
    desk.key(Key.Key_N)
    desk.click(30, 80)
    assert [desk.truth.frames_with(label) for label in (1, 2, 3)] == [list(range(12)), [2], [1, 2, 3]]
    desk.key(Key.Key_J)
    desk.click(30, 10)
    desk.key(Key.Key_D)
    desk.click(30, 40)
    assert desk.labels[:3, 0, ::32].tolist() == [[1, 0, 0], [3, 0, 3], [3, 0, 3]]


def test_the_brush_and_the_tools_share_one_history(user):
    desk = Desk(user, streams()[0])
    desk.key(Key.Key_O)
    desk.key(Key.Key_P)
    assert desk.panel.toolbox.chosen is None
    desk.drag([(20, 20), (20, 25), (20, 30)])
    desk.go(8)
    desk.drag([(40, 60), (40, 70)])
    desk.key(Key.Key_I)
    assert desk.labels[4, 30, 45] == 1
    assert desk.layer.mode == "paint"
    desk.key(Key.Key_C)
    desk.key(Key.Key_K)
    assert "Frame checked (1 of 12 are)" in desk.page.status.text()
    history = []
    for _ in range(5):
        history.append(desk.truth.frames_with(1))
        desk.key(Key.Key_Z, CONTROL)
    assert history == [list(range(12)), list(range(12)), list(range(9)), [0, 8], [0]]
    assert not desk.labels.any()
    desk.key(Key.Key_Z, CONTROL | SHIFT)
    desk.go(0)
    assert desk.shown(20, 25) == 1


def test_strokes_label_the_clip_and_their_examples_label_another(user, tmp_path, monkeypatch):
    stack, sides = streams()
    desk = Desk(user, stack)
    desk.go(6)
    desk.key(Key.Key_S)
    desk.drag([(6, 66), (58, 86)])
    desk.drag([(6, 10), (58, 30)], SHIFT)
    assert user.viewer.layers[-1].data[6, 32, 20].tolist() == [0, 0, 0, 255]
    desk.key(Key.Key_Y)
    assert (desk.labels == sides - 1).mean() > 0.95
    desk.menu(desk.page.examples, "Save", tmp_path / "examples.json", monkeypatch)
    other, sides = streams(seed=3, border=30)
    user.viewer.add_image(other)
    user.run(desk.panel, desk.page.starter.empty)
    desk.menu(desk.page.examples, "Apply", tmp_path / "examples.json", monkeypatch)
    assert (desk.labels == sides - 1).mean() > 0.93


def test_a_label_splits_by_strokes_and_through_the_merge_tree(user):
    stack, sides = streams()
    desk = Desk(user, stack)
    desk.truth.labels[:] = 1
    desk.go(6)
    desk.key(Key.Key_S)
    desk.drag([(6, 10), (58, 30)])
    desk.key(Key.Key_N)
    desk.drag([(6, 66), (58, 86)])
    desk.key(Key.Key_T, SHIFT)
    assert (desk.labels == sides).mean() > 0.95
    desk.key(Key.Key_Z, CONTROL)
    desk.key(Key.Key_S, SHIFT)
    assert (desk.truth.strokes, desk.truth.used_labels()) == ([], [1])
    actions.group_regions(user.viewer, desk.image)
    desk.key(Key.Key_T)
    desk.click(30, 80)
    assert (desk.labels == sides).mean() > 0.93


def test_a_deleted_layer_is_recovered_saved_reopened_and_exported(user, tmp_path, monkeypatch):
    desk = Desk(user, streams()[0])
    desk.truth.labels[3] = disc(30, 30, 9)
    user.qtbot.keyClicks(desk.page.class_name, "<b>swan\r")
    user.qtbot.mouseClick(desk.page.strip, Qt.MouseButton.LeftButton, pos=QPoint(desk.page.strip.width() - 2, 5))
    desk.key(Key.Key_K)
    before = desk.labels
    user.viewer.layers.remove(desk.layer)
    user.qtbot.waitUntil(desk.panel.offer.isVisible)
    user.run(desk.panel, desk.panel.offer.recover)
    monkeypatch.setattr(type(desk.panel), "ask_path", lambda *_, **__: str(tmp_path / "work.ome.zarr"))
    user.run(desk.panel, desk.page.save)
    user.viewer.layers.clear()
    assert st.unsaved_annotations() == []
    user.viewer.open(tmp_path / "work.ome.zarr", plugin="napari-spacetime")
    assert np.array_equal(desk.labels, before)
    assert (desk.truth.classes, np.flatnonzero(desk.truth.checked).tolist()) == ({1: "<b>swan"}, [11])
    desk.key(Key.Key_W)
    assert 4 in desk.truth.frames_with(1)
    followed, first = desk.labels, desk.layer
    desk.menu(desk.page.export, "TIFF", tmp_path / "truth.tif", monkeypatch)
    desk.menu(desk.page.starter.importer, "TIFF", tmp_path / "truth.tif", monkeypatch)
    assert desk.layer is not first
    assert np.array_equal(desk.labels, followed)


def test_unsaved_work_is_discarded_only_on_a_yes(user, monkeypatch):
    left = st.Annotation.empty(np.zeros(SHAPE)).protect()
    left.check(0)
    left.release()
    offer = user.open("Annotate").offer
    user.qtbot.waitUntil(offer.isVisible)
    for answer, remaining in ((None, 1), ("Delete", 0)):
        monkeypatch.setattr(dialogs, "ask", lambda *_, answer=answer: answer)
        user.press(offer.discard)
        assert len(st.unsaved_annotations()) == remaining


def test_a_clip_with_channels_is_annotated_from_the_users_own_labels(user):
    user.viewer.add_image(np.stack([streams()[0]] * 2, 1), axis_labels=("t", "c", "y", "x"))
    mine = user.viewer.add_labels(np.stack([REGIONS] * 2, 1), axis_labels=("t", "c", "y", "x"))
    panel = user.open("Annotate")
    user.run(panel, panel.truth.starter.copy)
    user.viewer.dims.set_current_step(1, 0)
    user.key(Key.Key_D)
    user.click(mine, 30, 40)
    user.wait(panel)
    assert panel.truth.annotation.used_labels() == [1, 3]
    assert np.array_equal(mine.data[:, 0], REGIONS)


def test_mistakes_get_a_sentence_and_closing_gives_napari_its_keys_back(user):
    keys, callbacks = dict(user.viewer.keymap), list(user.viewer.mouse_drag_callbacks)
    desk = Desk(user, streams()[0])
    user.key(Key.Key_W)
    user.wait(desk.panel)
    assert "Outline or paint label 1" in desk.panel.message.text()
    user.key(Key.Key_A)
    user.click(desk.layer, 5, 5)
    assert "no proposals" in desk.panel.message.text()
    user.key(Key.Key_Escape)
    assert desk.panel.toolbox.chosen is None
    user.key(Key.Key_O)
    layer = desk.layer
    user.close(desk.panel)
    assert (dict(user.viewer.keymap), list(user.viewer.mouse_drag_callbacks)) == (keys, callbacks)
    assert layer.mouse_pan


def test_clicks_and_boxes_select_things_that_one_key_follows_and_others_review(user):
    sides = np.array([disc(20, 20 + 2 * t, 9) + 2 * disc(44, 70 - t, 9) for t in range(6)])
    desk = Desk(user, (sides > 0) + np.random.default_rng(0).normal(0, 0.05, sides.shape))
    desk.key(Key.Key_G)
    desk.click(20, 20)
    desk.drag([(34, 60), (40, 70), (54, 80)], CONTROL)
    desk.key(Key.Key_W)
    assert min(iou(desk.labels == label, sides == label) for label in (1, 2)) > 0.85
    desk.key(Key.Key_U)
    assert (user.viewer.dims.current_step[0], desk.layer.selected_label) == desk.truth.least_certain()[0]
    desk.go(3)
    desk.key(Key.Key_H)
    assert desk.truth.frames_with(desk.layer.selected_label) == [0, 1, 2, 3]


def test_masks_show_as_they_come_and_stay_on_cancel(user, monkeypatch):
    stack, masks = swinging([(32, 18 + 5 * t) for t in range(12)])
    desk, go_on, judge = Desk(user, stack), threading.Event(), Track.judge

    def held_up(track, moment):
        assert moment.frame.t < 5 or go_on.wait(60)
        return judge(track, moment)

    monkeypatch.setattr(Track, "judge", held_up)
    desk.truth.labels[0] = masks[0]
    user.key(Key.Key_W)
    user.qtbot.waitUntil(lambda: user.viewer.dims.current_step[0] == 4, timeout=60_000)
    assert desk.panel.runner.busy and desk.shown(32, 38) == 1
    user.press(desk.panel.runner.cancel_button)
    with user.qtbot.waitSignal(desk.page._changed):
        go_on.set()
    assert desk.truth.frames_with(1) == [0, 1, 2, 3, 4, 5]


def test_the_usual_path_is_in_view_and_the_rest_is_folded_away(user):
    page = Desk(user, streams()[0]).page
    assert {key for key, button in page.toolbox.buttons.items() if button.isVisible()} == {*"GOWNUK", "Control-Z"}


def test_sam_is_not_downloaded_without_a_yes(user, monkeypatch):
    choices = Desk(user, streams()[0]).page.choices
    monkeypatch.setattr(sam, "require", lambda: None)
    monkeypatch.setattr(sam, "is_stored", lambda: False)
    for answer, model, shown in ((None, {}, "built in"), ("Download", {"method": "sam2"}, "SAM 2")):
        monkeypatch.setattr(dialogs, "ask", lambda *_, answer=answer: answer)
        user.qtbot.keyClick(choices.method, Key.Key_Down)
        assert (choices.model, choices.method.currentText()) == (model, shown)


def test_two_clicks_mark_a_division(user):
    cells = np.array([disc(32, 48, 11)] * 2 + [2 * disc(32, 34, 8) + 3 * disc(32, 62, 8)] * 3)
    desk = Desk(user, (cells > 0) + np.random.default_rng(0).normal(0, 0.05, cells.shape))
    desk.truth.labels[0] = cells[0]
    desk.key(Key.Key_W)
    desk.go(2)
    desk.key(Key.Key_Q)
    desk.click(32, 34)
    desk.click(32, 62)
    desk.key(Key.Key_W)
    assert desk.truth.lineage.values.tolist() == [[1, 0, 0, 1], [2, 1, 2, 4], [3, 1, 2, 4]]


def test_drawing_goes_into_the_ground_truth_of_the_clip_in_view(user):
    desk = Desk(user, streams()[0])
    first, other = desk.truth, user.viewer.add_image(streams(1)[0], name="other")
    user.key(Key.Key_G)
    assert "“other” is in view" in desk.panel.message.text() and desk.panel.toolbox.chosen is None
    user.run(desk.panel, desk.page.starter.empty)
    second, other.visible, desk.layer.visible = desk.truth, False, False
    desk.key(Key.Key_O)
    desk.drag(circle(30, 30, 9, 6))
    assert (first.used_labels(), second.used_labels()) == ([1], [])


def test_keys_keep_their_meaning_after_a_click_in_the_layer_list_or_on_save(user, monkeypatch):
    desk = Desk(user, streams()[0])
    user.viewer.add_labels(REGIONS.copy(), name="another")
    chosen, window = user.viewer.add_labels(REGIONS.copy(), name="regions"), desk.panel.native.window()
    window.activateWindow()
    user.qtbot.waitUntil(window.isActiveWindow)
    user.viewer.window._qt_viewer.layers.setFocus()
    user.qtbot.keyClick(window.focusWidget(), Key.Key_A)
    assert (desk.panel.toolbox.chosen, desk.page.choices.proposals.layer) == ("A", chosen)
    desk.click(30, 10)
    assert chosen.contour == 1 and user.viewer.layers.index(desk.layer) > user.viewer.layers.index(chosen)
    monkeypatch.setattr(type(desk.panel), "ask_path", lambda *_, **__: "")
    user.press(desk.page.save)
    user.qtbot.keyClick(window.focusWidget(), Key.Key_Right)
    assert user.viewer.dims.current_step[0] == 1
    assert desk.page.save.native.visibleRegion().boundingRect() == desk.page.save.native.rect()
