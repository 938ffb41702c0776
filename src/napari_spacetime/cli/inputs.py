"""From the paths on a command line to the clips that they stand for."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from natsort import natsorted

from napari_spacetime.io.suffixes import TIFF_SUFFIXES, format_of

_OUR_OUTPUT = re.compile(r"\.(energy|grouping|discovery)(\.ome\.zarr|\.png|\.tif|-png|-cutouts)$")


def find_clips(inputs: Iterable[Path], output: Path) -> list[Path]:
    """Absolute paths, each once. A path that is no clip stays in the list, to fail with its own message."""
    found: dict[str, Path] = {}
    for given in inputs:
        # Windows leaves wildcards to the program.
        matches = [] if os.path.lexists(given) else natsorted(glob.glob(str(given.expanduser())))  # noqa: PTH207
        for match in matches or [str(given.expanduser())]:
            path = Path(os.path.abspath(match))  # noqa: PTH100, a link keeps its own name
            clips = [path]
            with suppress(OSError):
                clips = list(_clips_in(path, output.resolve())) or clips
            for clip in clips:
                found.setdefault(os.path.realpath(clip), clip)
    return list(found.values())


def _clips_in(folder: Path, output: Path) -> Iterator[Path]:
    """A folder is itself a clip if most of what it holds are single pictures. Otherwise its clips are."""
    if not folder.is_dir() or format_of(folder) != "pictures":
        return
    entries = natsorted(
        entry
        for entry in folder.iterdir()
        if entry.name[0] != "." and not _OUR_OUTPUT.search(entry.name) and entry.resolve() != output
    )
    files = [entry for entry in entries if not entry.is_dir()]
    tiffs = [file for file in files if file.suffix.lower() in TIFF_SUFFIXES]
    stills = [file for file in files if format_of(file) == "pictures"]
    # Thousands of frames are not opened one by one: a few speak for the rest.
    if not any(map(_has_frames, tiffs[:: len(tiffs) // 8 + 1])):
        stills += tiffs
    single = set(stills)
    clips = [file for file in files if format_of(file) and file not in single]
    if len(stills) > len(clips) + 1:
        yield folder
    else:
        yield from clips
    for entry in entries:
        if entry.is_dir() and format_of(entry) == "ome_zarr":
            yield entry
        elif not entry.is_symlink():  # a link may lead back here
            yield from _clips_in(entry, output)


def _has_frames(file: Path) -> bool:
    import tifffile

    with suppress(Exception), tifffile.TiffFile(file, is_ome=False) as opened:
        return len(opened.pages) > 2 or (opened.imagej_metadata or {}).get("images", 1) > 1
    return False
