"""The screenshot of the teaching tutorial."""

import napari
import numpy as np

from napari_spacetime import scenes
from scripts.pictures.viewer import pause, run, save


def main() -> None:
    """Write teaching.png to docs/images."""
    viewer = napari.Viewer()
    viewer.window.resize(1400, 900)
    widget, garden = run(viewer, "garden", "Grouping"), scenes.make("garden")
    walker, t = garden.truth == 1 + garden.names.index("walker"), 2 * len(garden.truth) // 3
    viewer.dims.current_step = (t, 0, 0)
    labels = widget.layer("regions").data
    labels[t] = labels[t] * (labels[t] == np.bincount(labels[t][walker[t]]).argmax())
    widget.teacher.teach()
    while widget.runner.busy or widget.result.model is None:
        pause(50)
        if widget.message.is_warning:
            raise SystemExit(widget.message.text())
    viewer.dims.current_step = (t // 3, 0, 0)
    save(viewer, "teaching")
    viewer.close()
