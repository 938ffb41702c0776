"""Telling an earlier export, which a new one may replace, from a file of the user's own."""

import codecs
import json
import os
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import tifffile

from napari_spacetime.core.geometry import Geometry
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.atomic import FolderDraft, contents, resolve
from napari_spacetime.io.faults import writing

LISTING = "napari-spacetime.json"
"""The file in an exported folder that holds the class names, and lists the other files."""
INFO_PREFIX = "napari-spacetime: "
"""Starts the line of ImageJ's Show Info that holds class names, checked frames and the place in the source."""
FIGURE_TITLE, MOVIE_COMMENT = "A figure by napari-spacetime", "An overlay by napari-spacetime"
_HEAD_BYTES = 2048
_STARTS = re.compile(
    rb'\{"info": \{"description": "Exported by napari-spacetime[^\n]{,200}\n'
    rb"|(<\?xml.*<title>|\x89PNG.*tEXtTitle\x00)" + FIGURE_TITLE.encode(),
    re.DOTALL,
)
"""Of a COCO file, whose lines a program that edits it breaks in other places, and of a figure as SVG or PNG."""
_ROI_NAME = re.compile(r"label \d+( frame \d+)?\.roi")


def spare_source(path: str | os.PathLike[str], geometry: Geometry | None) -> None:
    """Refuse to write over, or among, the files of the footage that `geometry` belongs to."""
    if geometry is None or geometry.source is None or geometry.source.path is None:
        return
    target, source = resolve(path), Path(geometry.source.path)
    with suppress(OSError):
        if target.exists() and target.samefile(source):
            raise SpacetimeError(f"{target.name} is the clip that this was made from; export under another name.")
        if target.suffix.lower() in (".tif", ".tiff") and target.parent.samefile(source):
            raise SpacetimeError(f"{target.name} would lie among the frames of {source.name}; export it elsewhere.")


def spare_other_files(path: str | os.PathLike[str], geometry: Geometry | None = None) -> None:
    """Refuse to write over the footage of `geometry`, or over any file but an earlier export of a result."""
    spare_source(path, geometry)
    target = resolve(path)
    if not (target.is_file() and target.stat().st_size):
        return
    if not any(is_ours(target) for is_ours in (_starts_as_ours, _is_our_rois, _is_our_tiff, _is_our_movie)):
        raise SpacetimeError(f"{target.name} is not an earlier export, and would be lost; export under another name.")


def _starts_as_ours(path: Path) -> bool:
    """A table has no room for a mark. Ours starts with a byte-order mark, which Fiji, R and pandas do not write."""
    with suppress(OSError), path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
        is_table = head.startswith(codecs.BOM_UTF8) and not head[3:].lstrip().startswith((b"{", b"[", b"<"))
        return is_table or bool(_STARTS.match(head))
    return False


def _is_our_rois(path: Path) -> bool:
    """Fiji keeps the names when it saves corrected outlines, but compresses them."""
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as file:
        return all(_ROI_NAME.fullmatch(one.filename) and not one.compress_type for one in file.infolist())
    return False


def _is_our_tiff(path: Path) -> bool:
    """`export_tiff` also writes footage, which has no names of labels."""
    with suppress(OSError, ValueError, AttributeError):  # no TIFF, or a note that is not ours
        return "names" in read_tiff_note(path)
    return False


def _is_our_movie(path: Path) -> bool:
    import av

    with suppress(av.FFmpegError, OSError), path.open("rb") as file, av.open(file, format="mp4") as movie:
        return movie.metadata.get("comment") == MOVIE_COMMENT
    return False


def read_tiff_note(path: Path) -> dict[str, Any]:
    """What `export_tiff` noted in a file. Empty for another program's."""
    with tifffile.TiffFile(path) as file:
        imagej = file.imagej_metadata or {}
    lines = [line for line in str(imagej.get("Info", "")).splitlines() if line.startswith(INFO_PREFIX)]
    about = json.loads(lines[0].removeprefix(INFO_PREFIX)) if lines else {}
    if about.get("first_frame") and "xorigin" not in imagej:  # all that version 0.1 noted of its place
        about["origin"] = (about["first_frame"], 0, 0)
    return about


@contextmanager
def export_folder(folder: str | os.PathLike[str], about: dict[str, Any]) -> Iterator[Path]:
    """Give an empty folder to fill. If the block succeeds, it takes the place of `folder`, and lists `about`."""
    target = resolve(folder)
    with writing(target):
        _check_replaceable(target)
        with FolderDraft(target) as draft:
            yield draft.path
            files = sorted(file.relative_to(draft.path).as_posix() for file in _files(draft.path))
            (draft.path / LISTING).write_text(json.dumps(about | {"files": files}, indent=1), encoding="utf-8")
            _check_replaceable(target)
            draft.commit()


def _files(folder: Path) -> Iterator[Path]:
    """The files at any depth. An empty folder or a link counts as one, since it was not we who put it there."""
    for entry in contents(folder):
        yield from _files(entry) if entry.is_dir() and not entry.is_symlink() and any(contents(entry)) else [entry]


def _check_replaceable(target: Path) -> None:
    """Only an earlier export, to which nothing has been added and in which nothing has been edited since."""
    if target.is_file():
        raise SpacetimeError(f"{target} is a file; give a folder name.")
    try:
        listing = target / LISTING
        ours, written = {LISTING, *json.loads(listing.read_bytes())["files"]}, listing.stat().st_mtime
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        ours, written = set(), 0.0
    for entry in _files(target):
        if (name := entry.relative_to(target).as_posix()) not in ours or entry.stat().st_mtime > written:
            raise SpacetimeError(f"{target} holds {name}, which this would delete; export to a new folder.")
