"""Telling an earlier export, which a new one may replace, from a file of the user's own."""

import codecs
import os
import re
import zipfile
from contextlib import suppress
from pathlib import Path

from napari_spacetime.core.geometry import Geometry
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.atomic import resolve, spare_source
from napari_spacetime.io.exports.figure import is_our_figure
from napari_spacetime.io.exports.movie import is_our_movie
from napari_spacetime.io.exports.tiff import INFO_PREFIX

_HEAD_BYTES = 2048
_TEXT_STARTS = re.compile(
    rb'\{"info": \{"description": "Exported by napari-spacetime[^\n]{,200}\n'
    rb"|<\?xml.*<title>A figure by napari-spacetime</title>",
    re.DOTALL,
)
"""Of a COCO file, whose lines a program that edits it breaks in other places, and of an SVG figure."""
_ROI_NAME = re.compile(r"label \d+( frame \d+)?\.roi")


def spare_other_files(path: str | os.PathLike[str], geometry: Geometry | None = None) -> None:
    """Refuse to write over the footage of `geometry`, or over any file but an earlier export of a result."""
    spare_source(path, geometry)
    target = resolve(path)
    if not (target.is_file() and target.stat().st_size):
        return
    if not any(is_ours(target) for is_ours in (_is_our_text, _is_our_rois, _is_our_tiff, is_our_figure, is_our_movie)):
        raise SpacetimeError(f"{target.name} is not an earlier export, and would be lost; export under another name.")


def _is_our_text(path: Path) -> bool:
    """A table has no room for a mark. Ours starts with a byte-order mark, which Fiji, R and pandas do not write."""
    with suppress(OSError), path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
        is_table = head.startswith(codecs.BOM_UTF8) and not head[3:].lstrip().startswith((b"{", b"[", b"<"))
        return is_table or bool(_TEXT_STARTS.match(head))
    return False


def _is_our_rois(path: Path) -> bool:
    """Fiji keeps the names when it saves corrected outlines, but compresses them."""
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as file:
        return all(_ROI_NAME.fullmatch(one.filename) and not one.compress_type for one in file.infolist())
    return False


def _is_our_tiff(path: Path) -> bool:
    """`export_tiff` also writes footage, which has no names of labels."""
    import tifffile

    with suppress(OSError, ValueError), tifffile.TiffFile(path) as file:
        info = str((file.imagej_metadata or {}).get("Info", ""))
        return any(line.startswith(INFO_PREFIX) and '"names"' in line for line in info.splitlines())
    return False
