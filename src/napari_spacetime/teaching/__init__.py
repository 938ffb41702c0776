"""Teaching Grouping from a user's annotations and corrections. The learner itself is in `grouping.model`."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
