"""The Score widget."""

from napari_spacetime.widgets.score.widget import ScoreWidget

__all__ = ["ScoreWidget"]
