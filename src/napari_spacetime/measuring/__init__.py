"""The numbers that go into a paper: beat maps, flow fields, and traces, beats and tracks."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
