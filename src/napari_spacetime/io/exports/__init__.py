"""Results in other programs' formats. Every export replaces its target whole or not at all."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from napari_spacetime.core.progress import Progress, silent
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.exports.coco import export_coco
from napari_spacetime.io.exports.png import export_cutouts, export_png
from napari_spacetime.io.exports.table import export_csv
from napari_spacetime.io.exports.tiff import export_tiff
from napari_spacetime.io.suffixes import EXPORT_FORMATS, EXPORTS_OF

__all__ = ["export", "export_coco", "export_csv", "export_cutouts", "export_png", "export_tiff"]


def export(result: Any, path: str | os.PathLike[str], format: str | None = None, progress: Progress = silent) -> Path:
    """Write a result as "tiff", "png", "coco", "csv" or "cutouts". By default the suffix decides, and none means PNG.

    The labels of a discovery are its visible objects, and its table is the events. Of an annotation, PNG and COCO hold
    only the frames that count as truth.
    """
    suffix = Path(path).suffix.lower().replace(".tiff", ".tif")
    format = format or next((name for name, ending in EXPORT_FORMATS.items() if ending == suffix), suffix)
    if format not in EXPORTS_OF[result.kind]:
        known = ", ".join(f"{name} ({EXPORT_FORMATS[name] or 'a folder'})" for name in EXPORTS_OF[result.kind])
        raise SpacetimeError(f"The {result.kind} cannot be exported as {format}; its formats are {known}.")
    if format == "cutouts":
        return export_cutouts(result, path, progress)
    if format == "csv":
        return export_csv(main_table(result), path)
    if result.kind == "energy":
        from napari_spacetime.signals.energy import CHANNELS

        return export_tiff(result.channels, path, result.geometry, channels=CHANNELS, progress=progress)
    labels, names, frames = result.visible if result.kind == "discovery" else result.labels, _names(result), None
    if result.kind == "annotation":
        frames = np.flatnonzero(result.checked if format == "tiff" else result.annotated).tolist()
    if format == "tiff":
        return export_tiff(labels, path, result.geometry, names=names, checked=frames, progress=progress)
    write = export_png if format == "png" else export_coco
    return write(labels, path, frames=frames, first_frame=result.geometry.origin[0], names=names, progress=progress)


def main_table(result: Any) -> Any:
    """A grouping's regions, a discovery's events or an annotation's labels."""
    if result.kind == "annotation":
        return result.table()
    return result.regions if result.kind == "grouping" else result.events


def _names(result: Any) -> dict[int, str]:
    if result.kind == "grouping":
        return dict(zip(result.regions["label"].tolist(), map(str, result.regions["kind"]), strict=True))
    return result.classes if result.kind == "annotation" else dict.fromkeys(result.objects["label"].tolist(), "object")
