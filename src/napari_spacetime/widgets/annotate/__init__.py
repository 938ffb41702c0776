"""The Annotate widget."""

from napari_spacetime.widgets.annotate.widget import AnnotateWidget

__all__ = ["AnnotateWidget"]
