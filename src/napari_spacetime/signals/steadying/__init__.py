"""Removing what the camera and the lamp add: shake, drift, flicker and bleaching."""

from napari_spacetime.signals.steadying.run import Steadying, measure_any_drift, measure_steadying

__all__ = ["Steadying", "measure_any_drift", "measure_steadying"]
