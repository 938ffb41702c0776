"""Screenshots of the real viewer on the sample scenes. It needs a screen of 1400 × 900 or more, or Xvfb."""

from typing import Any

import napari
import numpy as np
from qtpy.QtCore import QEventLoop, QPoint, Qt, QTimer
from qtpy.QtTest import QTest

from napari_spacetime import scenes
from napari_spacetime.widgets.demo import PLUGIN, open_widget
from scripts.pages import IMAGES


def pause(milliseconds: int) -> None:
    """Let the window work."""
    loop = QEventLoop()
    QTimer.singleShot(milliseconds, loop.quit)
    loop.exec()


def run(viewer: napari.Viewer, scene: str, tool: str) -> Any:
    """Run a tool on a scene in an otherwise empty viewer, and return its widget."""
    viewer.window.remove_dock_widget("all")
    viewer.layers.clear()
    viewer.layers.remove(viewer.open_sample(PLUGIN, scene)[1])
    widget = open_widget(viewer, tool)
    widget.start()
    while widget.runner.busy:
        pause(50)
    if widget.message.is_warning:
        raise SystemExit(widget.message.text())
    viewer.reset_view()
    return widget


def click(viewer: napari.Viewer, mask: np.ndarray) -> None:
    """Click in the midst of a (y, x) mask of the clip."""
    from scipy.ndimage import distance_transform_edt

    pixel = np.unravel_index(distance_transform_edt(np.pad(mask, 1))[1:-1, 1:-1].argmax(), mask.shape)
    canvas, camera = viewer.window._qt_viewer.canvas.native, viewer.scene.camera
    y, x = (np.array(viewer.layers[0].data_to_world(pixel)[-2:]) - camera.center[-2:]) * camera.zoom
    QTest.mouseClick(canvas, Qt.MouseButton.LeftButton, pos=canvas.rect().center() + QPoint(round(x), round(y)))


def save(viewer: napari.Viewer, name: str) -> None:
    """Write one picture, once the charts are drawn."""
    pause(2500)
    viewer.window.screenshot(IMAGES / f"{name}.png", flash=False)


def main() -> None:
    """Write viewer.png, energy.png and discovery.png to docs/images."""
    viewer = napari.Viewer()
    viewer.window.resize(1400, 900)

    grouping = run(viewer, "nuclei", "Grouping").result
    fastest = grouping.regions.nlargest(1, "speed").label.item()
    click(viewer, grouping.labels[viewer.dims.current_step[0]] == fastest)
    save(viewer, "viewer")

    widget = run(viewer, "garden", "Energy")
    garden = scenes.make("garden")
    click(viewer, garden.truth[viewer.dims.current_step[0]] == garden.names.index("walker") + 1)
    widget.side_by_side.value = True
    save(viewer, "energy")

    viewer.theme = "light"
    widget = run(viewer, "room", "Discovery")
    widget.views["whole masks"].value, found = True, widget.result
    crowded = np.flatnonzero(found.present.sum(0) == found.present.sum(0).max())
    viewer.dims.set_point(0, int(np.median(crowded)))
    click(viewer, np.sum(found.masks, 0) > 1)
    save(viewer, "discovery")
    viewer.close()
