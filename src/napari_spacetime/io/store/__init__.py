"""Results as one OME-Zarr folder. docs/format.md describes the layout."""

from napari_spacetime.io.store.layout import FORMAT_VERSION, is_result, kinds_in, read_notes
from napari_spacetime.io.store.read import load, load_all
from napari_spacetime.io.store.write import save

__all__ = ["FORMAT_VERSION", "is_result", "kinds_in", "load", "load_all", "read_notes", "save"]
