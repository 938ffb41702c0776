"""Results in other programs' formats. Every export replaces its target whole or not at all."""

import os
from pathlib import Path
from typing import Any

from napari_spacetime.core.arguments import public
from napari_spacetime.core.progress import Progress, silent, span
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.exports.coco import export_coco
from napari_spacetime.io.exports.contents import check_exportable, exportable, table_of
from napari_spacetime.io.exports.dataset import LAYOUTS, export_dataset
from napari_spacetime.io.exports.earlier import spare_other_files
from napari_spacetime.io.exports.figure import export_figure
from napari_spacetime.io.exports.geff import export_geff
from napari_spacetime.io.exports.movie import export_movie
from napari_spacetime.io.exports.png import export_cutouts, export_png
from napari_spacetime.io.exports.rois import export_rois
from napari_spacetime.io.exports.table import export_csv
from napari_spacetime.io.exports.tiff import export_tiff
from napari_spacetime.io.faults import as_path
from napari_spacetime.registry import EXPORT_FORMATS, KINDS

__all__ = ["export", "export_coco", "export_csv", "export_cutouts", "export_dataset", "export_png", "export_tiff"]


@public
def export(
    result: Any,
    path: str | os.PathLike[str],
    format: str | None = None,
    progress: Progress = silent,
    *,
    clip: Any = None,
    frame: int | None = None,
) -> Path:
    """Write a result for other programs.

    Parameters
    ----------
    result
        Of a discovery, the labels are its visible objects and the table is the events. Of an annotation, all formats
        but TIFF hold only the frames that are `exported`.
    path
        A file, or a folder. It replaces only an earlier export.
    format
        "tiff", "png" (a folder of labels), "coco", "csv", "rois" (for Fiji), "mp4", "figure" (a PNG), "svg", "cutouts",
        "movers", or a layout of `export_dataset`. A measurement also has "traces" and "beats", and a velocity "mean"
        and "steadied". By default the suffix decides, and none means "png".
    progress
        Called with a stage and the share done.
    clip
        The frames, for formats that hold them. By default they are read from the file that the result was made from.
    frame
        The frame of the source that a figure shows. By default the middle one, with whole tracks and the mean flow.

    Returns
    -------
    pathlib.Path
        What was written.

    Examples
    --------
    >>> export(st.Annotation.from_labels(np.ones((2, 4, 4), int)), "truth.tif").name
    'truth.tif'
    """
    suffix = as_path(path).suffix.lower().replace(".tiff", ".tif")
    format = format or next((name for name, ending in EXPORT_FORMATS.items() if ending == suffix), suffix)
    check_exportable(result)
    formats = KINDS[result.kind].exports
    if format not in formats:
        known = ", ".join(f"{name} ({EXPORT_FORMATS[name] or 'a folder'})" for name in formats)
        raise SpacetimeError(f"The {result.kind} cannot be exported as {format}; its formats are {known}.")
    spare_other_files(path, result.geometry)
    if format == "mp4":
        return export_movie(result, path, clip, progress)
    if format in ("figure", "svg"):
        return export_figure(result, path, clip, frame, svg=format == "svg")
    if format in LAYOUTS:
        return export_dataset(result, path, format, clips=clip, progress=progress)
    if format == "movers":
        movers = result.track_movers(span(progress, 0, 0.5))
        return export_png(movers, path, geometry=result.geometry, progress=span(progress, 0.5, 1))
    if format == "cutouts":
        return export_cutouts(result, path, progress)
    if EXPORT_FORMATS[format] == ".csv":
        return export_csv(table_of(result, format), path)
    contents = exportable(result, format)
    volume, geometry, names, frames = contents.volume, result.geometry, contents.names, contents.frames
    if format == "geff":
        return export_geff(result, volume, path, progress)
    if format == "rois":
        return export_rois(volume, path, geometry, progress)
    if EXPORT_FORMATS[format] == ".tif":
        channels, checked = contents.channels, contents.checked
        return export_tiff(volume, path, geometry, channels=channels, names=names, checked=checked, progress=progress)
    if format == "png":
        return export_png(volume, path, frames=frames, geometry=geometry, names=names, progress=progress)
    return export_coco(volume, path, frames=frames, geometry=geometry, names=names, clip=clip, progress=progress)
