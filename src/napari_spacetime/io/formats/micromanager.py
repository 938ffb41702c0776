"""Micro-Manager's stack files, each of which has an index of its pictures."""

import glob
import re
import struct
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile
from natsort import natsorted

from napari_spacetime.io.formats import tiff_metadata, tiff_remains
from napari_spacetime.io.formats.grid import PictureSeries, Place
from napari_spacetime.io.formats.stack import Stack, calibration

_MARK = "_MMStack"
_PART = re.compile(r"(_\d{1,2})?(\.ome)?\.tiff?$", re.IGNORECASE)
"""A position that outgrows 4 GB goes on in files that end in _1, _2 and so on."""


def is_set(files: Sequence[Path]) -> bool:
    """Tell whether files are the stacks of one acquisition."""
    named = all(_MARK in file.name for file in files) and len({file.name.split(_MARK)[0] for file in files}) == 1
    return named and len(files) > 1 and all(len(_index(file)) for file in files)


def parts_of(path: Path) -> list[Path]:
    """Find the files that hold the same positions as a file: none, if it has no index."""
    positions, stem = set(_index(path)[:, 3]), _PART.sub("", path.name)
    named = (file for file in path.parent.glob(glob.escape(stem) + "*") if _PART.sub("", file.name) == stem)
    parts = natsorted(file for file in named if _MARK in stem and positions & set(_index(file)[:, 3]))
    return parts or [path] * bool(positions)


def _index(path: Path) -> np.ndarray:
    """Rows of channel, plane, frame, position and offset. An acquisition that was stopped leaves rows empty."""
    with path.open("rb") as file:
        rows = tifffile.read_micromanager_metadata(file, {"IndexMap"}).get("IndexMap", np.empty((0, 5), int))
    return rows[(rows[:, 4] > 0) & (rows[:, 4] < path.stat().st_size)]


def open_files(files: Sequence[Path], series: int) -> Stack:
    """Open one of the positions in these files.

    tifffile's own series would hold every position of the acquisition, at the length that was planned.
    """
    rows: list[Any] = []
    notes = []
    for part in files:
        held = sorted(_index(part).tolist(), key=lambda row: row[4])
        if held and not _is_whole(part, held[-1][4]):
            held.pop()
            notes.append(tiff_remains.note(part))
        rows += [(*row, part) for row in held]
    rows.sort(key=lambda row: row[3])
    with files[0].open("rb") as first:
        summary = tifffile.read_micromanager_metadata(first, {"Summary"}).get("Summary", {})
    names = _position_names(summary, {row[3] for row in rows})
    pictures = {Place(names[p], t, c, z): (file, offset, t, p) for c, z, t, p, offset, file in rows}
    grid = PictureSeries(pictures, series, [str(name) for name in summary.get("ChNames", ())])
    path, _, _, position = grid.pictures.flat[0]
    with tifffile.TiffFile(path) as file:
        size = (summary.get("PixelSize_um"), "µm")
        sources = [calibration((summary.get("Interval_ms"), "ms"), size, size), tiff_metadata.of_writer(file)[0]]
        images = ElementTree.fromstring(file.ome_metadata).findall("{*}Image") if file.ome_metadata else []
    seconds: dict[int, float] = {}
    for image in [image for image in images if image.get("ID") == f"Image:{position}"]:
        stated, _, seconds = tiff_metadata.of_ome(image)
        sources.insert(0, stated)
    fps = next((one.fps for one in sources if one.fps), None)
    geometry = replace(next((one for one in sources if one.pixel_size), sources[0]), fps=fps)

    def read(picture: Any) -> np.ndarray:
        return _of_page(picture, lambda page: page.asarray(maxworkers=1))

    def seconds_of(picture: Any) -> float | None:
        return seconds.get(picture[2]) if seconds else _of_page(picture, tiff_metadata.page_seconds)

    stack = grid.stack(read, geometry, seconds_of)
    return replace(stack, notes=(*notes, *stack.notes))


def _is_whole(path: Path, offset: int) -> bool:
    try:
        return bool(_of_page((path, offset), tiff_remains.is_whole))
    except (tifffile.TiffFileError, struct.error):  # the cut runs through the page's directory
        return False


def _position_names(summary: dict[str, Any], positions: set[int]) -> dict[int, str]:
    listed = summary.get("StagePositions") or summary.get("InitialPositionList") or []
    labels = [str(entry.get("Label", "")) for entry in listed]
    usable = len(set(labels)) == len(labels) > max(positions)
    return {p: labels[p] if usable else f"Pos{p}" for p in positions}


def _of_page(picture: Any, get: Any) -> Any:
    """Each read opens the file, since a plate has more files than can be kept open."""
    path, offset = picture[:2]
    with tifffile.TiffFile(path, is_ome=False) as file:
        file.filehandle.seek(offset)
        return get(tifffile.TiffPage(file, 0))
