"""Discovery of objects by temporal coherence (Sanders and Sukthankar 2001)."""

from napari_spacetime.discovery.model.explanation import Explanation
from napari_spacetime.discovery.result import Discovery
from napari_spacetime.discovery.run import discover, estimate
from napari_spacetime.discovery.signatures.trace import Trace

__all__ = ["Discovery", "Explanation", "Trace", "discover", "estimate"]
