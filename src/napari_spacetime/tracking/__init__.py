"""Linking masks into tracks, with gaps, divisions and edits, for every tool."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
