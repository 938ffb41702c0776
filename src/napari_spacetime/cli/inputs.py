"""From the paths on a command line to the clips that they stand for."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from natsort import natsorted

from napari_spacetime.cli.terminal import say
from napari_spacetime.io.faults import name_some
from napari_spacetime.io.formats.pictures import is_picture, sort_out
from napari_spacetime.io.suffixes import format_of, is_pattern
from napari_spacetime.registry import TOOLS

_OUR_OUTPUT = re.compile(rf"\.({'|'.join(TOOLS)})([.-]|$)")


def find_clips(inputs: Iterable[Path], output: Path) -> list[Path]:
    """Expand patterns and search folders, but for the `output`. The paths are absolute, and each comes once.

    A path that is no clip stays in the list, to fail with its own message.
    """
    found: dict[str, Path] = {}
    for given in inputs:
        for match in _expand(given.expanduser()):
            path = Path(os.path.abspath(match))  # noqa: PTH100, a link keeps its own name
            clips = [path]
            with suppress(OSError):
                clips = list(_clips_in(path, output.resolve())) or clips
            for clip in clips:
                found.setdefault(os.path.realpath(clip), clip)
    return list(found.values())


def _expand(given: Path) -> Iterator[Path]:
    """Windows leaves wildcards to the program. In each folder, a pattern that picks frames stands for one clip."""
    folders: dict[Path, list[Path]] = {}
    for match in [] if os.path.lexists(given) else natsorted(glob.glob(str(given))):  # noqa: PTH207
        folders.setdefault(Path(match).parent, []).append(Path(match))
    for folder, files in folders.items():
        frames = len(files) > 1 and is_pattern(folder / given.name) and all(map(is_picture, files))
        yield from [folder / given.name] if frames and not sort_out(files)[1] else files
    if not folders:
        yield given


def _clips_in(folder: Path, output: Path) -> Iterator[Path]:
    """Every file that is a clip, and the folder itself if it holds more single pictures than one for each of those."""
    if not folder.is_dir() or format_of(folder) != "pictures":
        return
    entries = natsorted(
        entry
        for entry in folder.iterdir()
        if entry.name[0] != "." and not _OUR_OUTPUT.search(entry.name) and entry.resolve() != output
    )
    files = [entry for entry in entries if not entry.is_dir() and format_of(entry)]
    files = [file for file in files if file.suffix.lower() != ".mat"]  # most beside footage are analyses
    frames, stacks = sort_out([file for file in files if is_picture(file)])
    clips = natsorted([*stacks, *(file for file in files if not is_picture(file))])
    if len(frames) > len(clips) + 1:
        yield folder
    elif frames:
        say(f"Note: single pictures in {folder} are left out: {name_some([file.name for file in frames])}.")
    yield from clips
    for entry in entries:
        if entry.is_dir() and format_of(entry) == "ome_zarr":
            yield entry
        elif not entry.is_symlink():  # a link may lead back here
            yield from _clips_in(entry, output)
