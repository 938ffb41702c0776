from .recovery import Unsaved as Unsaved
from .recovery import unsaved_annotations as unsaved_annotations
from .result import Annotation as Annotation
