"""Ground truth from a few clicks and strokes: undoable, kept on disk, and recoverable after a crash."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
