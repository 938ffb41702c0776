"""Opening the widgets from code."""

from typing import Any

from napari_spacetime.actions.source import unwrap

PLUGIN = "napari-spacetime"
_LAYOUT_MS = 150
"""Time for the window and the dock to take their sizes."""


def open_widget(viewer: Any, name: str) -> Any:
    """Dock the widget with this name in the Plugins menu, or bring it to the front, and return it."""
    dock, widget = unwrap(viewer).window.add_plugin_dock_widget(PLUGIN, name)
    dock.show()
    dock.raise_()
    return widget


def start_demo(viewer: Any, name: str = "nuclei") -> Any:
    """Open a sample scene and the widget that suits it, and press Run. Returns the widget, which is then at work."""
    from napari_spacetime import scenes

    clip = viewer.open_sample(PLUGIN, name)[0]
    widget = open_widget(viewer, scenes.SAMPLES[name].tool.capitalize())
    widget.clip.layer = unwrap(clip)
    widget.guarded(widget.start)
    widget.soon(viewer.fit_to_view, _LAYOUT_MS)
    return widget
