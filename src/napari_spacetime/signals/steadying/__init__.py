"""Removing what the camera and the lamp add: shake, drift, flicker and bleaching."""

from napari_spacetime.signals.steadying.run import Steadying, measure_steadying

__all__ = ["Steadying", "measure_steadying"]
