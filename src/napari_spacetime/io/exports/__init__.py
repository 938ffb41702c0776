"""Results in other programs' formats. Every export replaces its target whole or not at all."""

import os
from pathlib import Path
from typing import Any

from napari_spacetime.core.progress import Progress, silent
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.exports.coco import export_coco
from napari_spacetime.io.exports.contents import exportable
from napari_spacetime.io.exports.png import export_cutouts, export_png
from napari_spacetime.io.exports.table import export_csv
from napari_spacetime.io.exports.tiff import export_tiff
from napari_spacetime.registry import EXPORT_FORMATS, KINDS

__all__ = ["export", "export_coco", "export_csv", "export_cutouts", "export_png", "export_tiff"]


def export(result: Any, path: str | os.PathLike[str], format: str | None = None, progress: Progress = silent) -> Path:
    """Write a result as "tiff", "png", "coco", "csv" or "cutouts". By default the suffix decides, and none means PNG.

    The labels of a discovery are its visible objects, and its table is the events. Of an annotation, PNG and COCO hold
    only the frames that count as truth.
    """
    suffix = Path(path).suffix.lower().replace(".tiff", ".tif")
    format = format or next((name for name, ending in EXPORT_FORMATS.items() if ending == suffix), suffix)
    contents, formats = exportable(result), KINDS[result.kind].exports
    if format not in formats:
        known = ", ".join(f"{name} ({EXPORT_FORMATS[name] or 'a folder'})" for name in formats)
        raise SpacetimeError(f"The {result.kind} cannot be exported as {format}; its formats are {known}.")
    if format == "cutouts":
        return export_cutouts(result, path, progress)
    if format == "csv" and contents.table:
        return export_csv(contents.table(), path)
    volume, geometry, names = contents.volume, result.geometry, contents.names
    if format == "tiff":
        channels, checked = contents.channels, contents.checked
        return export_tiff(volume, path, geometry, channels=channels, names=names, checked=checked, progress=progress)
    if format == "png":
        return export_png(volume, path, frames=contents.frames, geometry=geometry, names=names, progress=progress)
    first = geometry.origin[0]
    return export_coco(volume, path, frames=contents.frames, first_frame=first, names=names, progress=progress)
