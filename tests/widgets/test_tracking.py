"""Tracking and mending in a real viewer."""

import numpy as np
import pytest
from qtpy.QtCore import Qt

import napari_spacetime as st
from napari_spacetime import actions
from napari_spacetime.actions.navigation import go_to_frame
from napari_spacetime.actions.recovery import when_written
from napari_spacetime.actions.recovery_folders import left_corrections
from napari_spacetime.actions.restoring import read_corrections
from tests.tracking.drawing import blobs, dividing, picture

TRUTH = dividing()


def parents(panel):
    return panel.result.lineage["parent"].tolist()


def test_paths_have_the_graph_and_the_colours_of_their_cells(model):
    image, masks = model.add_image(picture(TRUTH), scale=(1, 2, 2)), model.add_labels(blobs(TRUTH), scale=(1, 2, 2))
    tracked, paths = actions.track_masks(model, image, masks)
    assert paths.graph == {3: [2], 4: [2]}
    assert (paths.scale.tolist(), masks.visible) == ([1, 2, 2], False)
    np.testing.assert_allclose(paths.track_colors, tracked.colormap.map(paths.data[:, 0].astype(np.uint16)), atol=1e-6)


def test_mending_by_keys_and_clicks_with_undo_and_recovery(viewer, user, qtbot):
    mixed = TRUTH.copy()
    mixed[20:] = np.array([0, 1, 2, 4, 3])[TRUTH[20:]]
    image = viewer.add_image(picture(TRUTH))
    actions.show_result(viewer, st.Annotation.from_labels(mixed), image)
    panel = user.open("Track cells")
    user.run(panel, panel.run_button)
    tracked = panel.layer("tracked")

    user.key(Qt.Key.Key_N)
    assert (panel.mender.cell, viewer.dims.point[0]) == ((3, 12), 12)
    user.key(Qt.Key.Key_J)
    go_to_frame(viewer, tracked, 11)
    user.click(tracked, 40, 50)
    user.key(Qt.Key.Key_N)
    user.key(Qt.Key.Key_D)
    user.click(tracked, 40, 41)
    assert parents(panel) == [0, 0, 1, 1]

    go_to_frame(viewer, tracked, 20)
    user.click(tracked, 40, 37)
    user.press(panel.buttons["S"])
    user.click(tracked, 40, 63)
    assert tracked.data[25, 40, 35] == tracked.data[15, 40, 40]
    user.key(Qt.Key.Key_C)
    assert len(parents(panel)) == 5
    user.key(Qt.Key.Key_Z, Qt.KeyboardModifier.ControlModifier)
    assert len(parents(panel)) == 4
    assert not panel.message.is_warning, panel.message.text()

    assert not tracked.editable
    mended = panel.result
    measured = actions.result_of(actions.measure_regions(viewer, image, tracked)[0])
    assert np.array_equal(measured.labels, mended.labels)

    qtbot.waitUntil(lambda: panel.tree.axes is not None)
    panel.tree.clicked.emit(5.0, panel._tree.lines["height"][1])
    assert (panel.mender.cell, viewer.dims.point[0]) == ((1, 5), 5)

    viewer.layers.clear()
    when_written().result()
    (left,) = left_corrections()
    assert np.array_equal(read_corrections(left).labels, mended.labels)
    left.discard()


def test_a_run_without_masks_says_what_it_needs(model):
    with pytest.raises(st.SpacetimeError, match="needs a Labels layer"):
        actions.track_masks(model, image := model.add_image(TRUTH), image)
