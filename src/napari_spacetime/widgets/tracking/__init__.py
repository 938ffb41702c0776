"""The widget that tracks cells, and mends their tracks."""

from napari_spacetime.widgets.tracking.widget import TrackingWidget

__all__ = ["TrackingWidget"]
