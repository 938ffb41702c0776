"""The Score widget in the real viewer."""

import napari

from napari_spacetime import actions
from napari_spacetime.widgets.demo import PLUGIN, open_widget
from scripts.pictures.viewer import pause, save


def main() -> None:
    """Write docs/images/score.png."""
    viewer = napari.Viewer()
    viewer.window.resize(1400, 900)
    actions.group_regions(viewer, viewer.open_sample(PLUGIN, "garden")[0])[0].opacity = 0.3
    widget = open_widget(viewer, "Score")
    widget.radius.number = 3
    for step in (widget.tune, lambda: widget.adopt(int(widget.curves.points.f.idxmax()))):
        step()
        while widget.runner.busy:
            pause(50)
    viewer.reset_view()
    save(viewer, "score")
    viewer.close()
