"""The screenshot of the teaching tutorial."""

import napari

from napari_spacetime import scenes
from scripts.pictures.viewer import pause, run, save


def main() -> None:
    """Write teaching.png to docs/images."""
    viewer = napari.Viewer()
    viewer.window.resize(1400, 900)
    widget, truth = run(viewer, "settling_cells", "Grouping"), scenes.make("settling_cells").truth
    t = 2 * len(truth) // 3
    viewer.dims.current_step = (t, 0, 0)
    widget.layer("regions").data[t] = (truth[t] > 0) * (truth[t] + 100)
    widget.teacher.teach()
    while widget.runner.busy or widget.result.model is None:
        pause(50)
        if widget.message.is_warning:
            raise SystemExit(widget.message.text())
    viewer.dims.current_step = (len(truth) // 2, 0, 0)
    save(viewer, "teaching")
    viewer.close()
