import numpy as np
import pytest

import napari_spacetime as st
from napari_spacetime import actions
from napari_spacetime.actions.restoring import saved_layers
from tests.measuring.samples import fringe, noisy, shifted, texture, tissue, walkers


def test_a_new_rate_changes_the_map_its_name_and_its_colours(model):
    clip = model.add_image(noisy(fringe(64)), name="dish")
    assert actions.map_rhythm(model, clip)[0].name == "frequency (cycles/frame) · dish"
    actions.calibrate(model, clip, fps=200)
    shown = model.layers[-1]
    assert (len(model.layers), shown.name, shown.colorbar.visible) == (5, "frequency (Hz) · dish", True)
    assert shown.contrast_limits[0] < np.nanmedian(shown.data) == pytest.approx(16, rel=0.02)
    assert [layer.visible for layer in model.layers] == [True, False, False, False, True]


def test_vectors_lie_on_their_clip_and_come_back_from_a_folder(model, tmp_path):
    stack = noisy(shifted(texture(), np.outer(np.arange(3), [0, 2])))
    clip = model.add_image(np.stack([stack * 0, stack]), axis_labels=("c", "t", "y", "x"), scale=(1, 1, 3, 3))
    for _ in range(2):
        layers = actions.compute_velocity(model, clip, indices={0: 1}, crop=(8, 48, 0, 64))
    vectors = layers[0]
    assert len(model.layers) == 5 and vectors.data_to_world(vectors.data[0, 0])[:2] == (1, 0)
    assert vectors.data_to_world(vectors.data[:, 0].min(0))[2] == pytest.approx(3 * 9.5)
    np.testing.assert_allclose(np.median(vectors.data[:, 1], 0), [0, 0, 0, 2], atol=0.05)
    again = saved_layers(actions.save_layers(layers, tmp_path / "flow.zarr"))
    np.testing.assert_array_equal(again[-1].data, vectors.data)


def test_labels_give_tracks_that_a_rerun_replaces(model):
    stack, labels = walkers()
    clip, cells = model.add_image(stack), model.add_labels(labels)
    actions.measure_regions(model, clip, cells)
    cells.data[cells.data == 900] = 0
    _, tracks = actions.measure_regions(model, clip, cells)
    assert len(model.layers) == 4 and tracks.data.tolist() == [[5, t, 8, 10 + 3 * t] for t in range(12)]


def test_shapes_and_labels_of_one_frame_hold_in_all(model):
    clip = model.add_image(walkers()[0], scale=(1, 2, 2), translate=(0, 100, 0))
    box = model.add_shapes([[[3, 120, 20], [3, 120, 40], [3, 140, 40], [3, 140, 20]]], shape_type="rectangle")
    painted = model.add_labels(np.zeros((12, 48, 64), int), scale=(1, 2, 2), translate=(0, 100, 0))
    painted.data[3, 10:21, 10:21] = 1
    for layer in box, painted:
        traces = actions.result_of(actions.measure_regions(model, clip, layer)[0]).traces
        assert len(traces) == 12 and traces.loc[0, ["y", "x"]].tolist() == pytest.approx([15, 15], abs=0.6)
    with pytest.raises(st.SpacetimeError, match="holds no shape"):
        actions.measure_regions(model, clip, model.add_shapes())


def test_shapes_are_zones_by_their_names(model):
    stack, labels = walkers()
    boxes = [[[0, 0], [47, 20]], [[0, 0], [15, 63]]]
    zones = model.add_shapes(boxes, shape_type="rectangle", features={"name": ["left", ""]})
    layers = actions.measure_regions(model, model.add_image(stack), model.add_labels(labels), zones=zones)
    assert actions.result_of(layers[0]).summary.loc[0, ["time_in_left", "time_in_zone_2"]].tolist() == [4, 12]


def test_the_ground_of_a_grouping_is_neither_drawn_nor_measured(model):
    stack = shifted(texture(), np.outer(np.arange(12), [1, 0]))
    stack[:, :, 32:] = texture()[:, 32:]
    clip = model.add_image(noisy(stack))
    regions = actions.group_regions(model, clip)[0]
    moving, still = regions.data[6, 24, 10], regions.data[6, 24, 55]
    assert regions.colormap.map(np.array([moving, still]))[:, 3].tolist() == [1, 0]
    summary = actions.result_of(actions.measure_regions(model, clip, regions)[0]).summary
    assert summary["label"].tolist() == [moving] and summary["mean_speed"][0] == pytest.approx(1, abs=0.1)


def test_the_widget_plots_a_trace_that_is_tied_to_the_slider(user, viewer, qtbot):
    clip = viewer.add_image(tissue([10, 30, 50], 60), metadata={"fps": 10})
    viewer.add_labels(np.ones((60, 32, 64), int), visible=False)
    widget = user.open("Measure")
    page = widget.traces
    user.run(page, page.run_button)
    qtbot.waitUntil(lambda: page.view.trace.axes is not None)
    assert "Beats: 3 beats, at 0.5 Hz" in page.headline.text() and "labels=" not in page.as_python()
    assert page.view.trace.axes.lines[1].get_xdata().tolist() == [1, 3, 5]
    page.view.trace.clicked.emit(4.2, 0.0)
    assert (viewer.dims.current_step[0], page.view.trace._cursor_x) == (42, 4.2)
    user.click(clip, 20, 50)
    qtbot.waitUntil(lambda: "Row 20, column 50" in page.view.caption.text())
    widget.tabs.setCurrentWidget(widget.maps.native)
    user.run(widget.maps, widget.maps.run_button)
    widget.maps.choice.value = "phase"
    assert [widget.maps.layer(role).visible for role in ("frequency", "phase")] == [False, True]
    user.close(widget)
    assert page.is_closed and widget.flow.is_closed
