"""Label volumes of coherent dynamics (after Derpanis and Wildes 2009, section 2.2)."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
