"""Teaching in the Grouping widget, by mouse."""

import numpy as np
from qtpy.QtWidgets import QApplication

import napari_spacetime as st
from tests.teaching.test_teach import dish


def test_mend_one_frame_teach_and_use_the_model_on_another_clip(user, viewer, qtbot, tmp_path, monkeypatch):
    clip, truth = dish()
    viewer.add_image(clip.data, name="dish")
    widget = user.open("Grouping")
    teacher = widget.teacher
    user.run(widget, widget.run_button)
    user.press(teacher.teach_button)
    assert "nothing to teach" in widget.message.text()

    viewer.dims.set_point(0, 5)
    first, alive = widget.layer("regions"), widget.result.regions.query("alive").label
    user.press(teacher.drop_button)
    for speck in ((36, 20), (36, 51)):
        if first.data[5][speck] in alive.to_numpy():
            user.click(first, *speck)
    first.brush_size = 13
    for still in ((56, 14), (54, 44), (58, 78)):
        user.press(teacher.add_button)
        user.click(first, *still)

    shown = []
    note = viewer.layers.events.inserted.connect(lambda event: shown.append(np.array(event.value.data[5])))
    user.press(teacher.teach_button)
    qtbot.waitUntil(lambda: widget.result.model is not None and not widget.runner.busy, timeout=180_000)
    viewer.layers.events.inserted.disconnect(note)  # later tests share the viewer
    assert shown[0][56, 14] and not shown[0][36, 20]  # at once, before the run
    assert not first.visible and first in viewer.layers
    assert not [layer for layer in viewer.layers if layer.name.startswith("taught")]
    found = np.isin(widget.layer("regions").data[0], widget.result.regions.query("alive").label)
    assert found[truth[0] > 3].mean() > 0.8
    assert not found[34:38, 8:12].any()

    user.press(teacher.next_button)
    assert viewer.dims.current_step[0] == widget.result.frame_to_teach([5]) != 5

    monkeypatch.setattr(type(widget), "ask_path", lambda *_, **__: str(tmp_path / "dish.json"))
    save, load, forget = teacher.menu_button.menu().actions()
    save.trigger()
    widget.files.entries["python"].trigger()
    assert f"model={str(tmp_path / 'dish.json')!r}" in QApplication.clipboard().text()
    forget.trigger()
    assert not widget.job().inputs
    load.trigger()
    other = dish(3)[0].data
    widget.clip.layer = viewer.add_image(other, name="other")
    user.run(widget, widget.run_button)
    assert np.array_equal(widget.result.labels, st.group(other, model=tmp_path / "dish.json").labels)
