"""The screenshots of the annotation tutorial."""

import tempfile
from typing import Any

import napari
import numpy as np
from skimage.measure import find_contours

from napari_spacetime import actions, scenes
from napari_spacetime.actions.annotate import show_strokes
from napari_spacetime.widgets.demo import PLUGIN, open_widget
from scripts.pictures.viewer import pause, save


def begin(viewer: napari.Viewer, scene: str) -> Any:
    """The Annotate widget beside a scene, in an otherwise empty viewer."""
    viewer.window.remove_dock_widget("all")
    viewer.layers.clear()
    viewer.layers.remove(viewer.open_sample(PLUGIN, scene)[1])
    return open_widget(viewer, "Annotate")


def finish(widget: Any) -> None:
    """Wait for the widget's work."""
    while widget.runner.busy:
        pause(50)
    if widget.message.is_warning:
        raise SystemExit(widget.message.text())
    widget.viewer.reset_view()


def stroke_through(mask: np.ndarray) -> np.ndarray:
    """A path well inside a mask."""
    from scipy.ndimage import distance_transform_edt

    depth = distance_transform_edt(np.pad(mask, 1))[1:-1, 1:-1]
    path = max(find_contours(depth, min(0.6 * depth.max(), 12)), key=len)
    return path[: len(path) // 2 : 4]


def main() -> None:
    """Write annotate-follow.png, annotate-examples.png and annotate-objects.png to docs/images."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        viewer = napari.Viewer()
        viewer.window.resize(1400, 900)
        garden = scenes.make("garden")

        widget = begin(viewer, "garden")
        widget.truth.starter.empty.native.click()
        finish(widget)
        truth, walker = widget.truth.annotation, garden.truth[5] == garden.names.index("walker") + 1
        truth.outline(5, max(find_contours(walker, 0.5), key=len), 1)
        truth.name_label(1, "walker")
        truth.check(5)
        for key in "OW":
            widget.toolbox.press(key)
        finish(widget)
        viewer.dims.set_current_step(0, 24)
        save(viewer, "annotate-follow")

        viewer.theme = "light"
        truth.delete(1)
        truth.check(5, False)
        for label, name in enumerate(garden.names, 1):
            truth.name_label(label, name)
            truth.add_stroke(24, stroke_through(garden.truth[24] == label), label, width=5)
        show_strokes(viewer, widget.toolbox.layer)
        for key in "SY":
            widget.toolbox.press(key)
        finish(widget)
        save(viewer, "annotate-examples")

        truth.save(f"{folder}/truth.ome.zarr")  # or the next picture would offer to recover it
        viewer.theme = "dark"
        widget = begin(viewer, "room")
        found = actions.result_of(actions.discover_objects(viewer, viewer.layers[0])[0])
        widget.tabs.setCurrentIndex(1)
        viewer.dims.set_current_step(
            0, int(np.median(np.flatnonzero(found.present.sum(0) == found.present.sum(0).max())))
        )
        actions.show_extra(viewer, found, "whole masks")
        widget.toolbox.press("O")
        finish(widget)
        save(viewer, "annotate-objects")
        viewer.close()
