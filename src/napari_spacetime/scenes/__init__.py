"""Generated scenes with exact truth, after the figures of the two papers."""

from napari_spacetime.scenes.catalogue import SAMPLES, Sample, make
from napari_spacetime.scenes.scene import Scene

__all__ = ["SAMPLES", "Sample", "Scene", "make"]
