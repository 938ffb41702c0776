"""The Measure widget."""

from napari_spacetime.widgets.measure.widget import MeasureWidget

__all__ = ["MeasureWidget"]
