from .examples import Examples as Examples
from .recovery import Unsaved as Unsaved
from .recovery import unsaved_annotations as unsaved_annotations
from .result import Annotation as Annotation
from .strokes import Stroke as Stroke
