"""Ground truth from a few clicks and strokes: undoable, kept on disk, and recoverable after a crash."""

from napari_spacetime.annotation.examples import Examples
from napari_spacetime.annotation.recovery import Unsaved, unsaved_annotations
from napari_spacetime.annotation.result import Annotation
from napari_spacetime.annotation.strokes import Stroke

__all__ = ["Annotation", "Examples", "Stroke", "Unsaved", "unsaved_annotations"]
