"""The pictures of the measuring tutorial: the real viewer, and one exported figure."""

from typing import Any

import napari

import napari_spacetime as st
from napari_spacetime.widgets.demo import PLUGIN, open_widget
from scripts.pages import IMAGES
from scripts.pictures.viewer import click, pause, run, save


def measure(viewer: napari.Viewer, scene: str, name: str, grouped: bool = False) -> Any:
    """Run the page with this attribute `name` on a scene or on its regions, and return the page."""
    if grouped:
        run(viewer, scene, "Grouping")
    else:
        viewer.layers.clear()
        viewer.layers.remove(viewer.open_sample(PLUGIN, scene)[1])
    viewer.window.remove_dock_widget("all")
    widget = open_widget(viewer, "Measure")
    widget.tabs.setCurrentWidget((page := getattr(widget, name)).native)
    page.start()
    while page.runner.busy:
        pause(50)
    viewer.reset_view()
    return page


def main() -> None:
    """Write the four measure-*.png to docs/images."""
    viewer = napari.Viewer()
    viewer.window.resize(1400, 900)
    click(viewer, measure(viewer, "cilia", "maps").result.beating)
    save(viewer, "measure-cilia")
    measure(viewer, "heartbeat", "traces")
    save(viewer, "measure-heartbeat")
    page = measure(viewer, "calcium", "traces", grouped=True)
    st.export(page.result, IMAGES / "measure-calcium.png", clip=page.tag.source.clip)
    measure(viewer, "nuclei", "traces", grouped=True)
    viewer.dims.set_point(0, viewer.dims.range[0].stop)
    save(viewer, "measure-nuclei")
    viewer.close()
