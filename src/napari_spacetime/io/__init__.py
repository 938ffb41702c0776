"""Files: opening clips, storing and exporting results, settings files, and what a run will cost."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
