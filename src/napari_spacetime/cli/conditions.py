"""The condition of each clip of an experiment: from a table, or from the names of its folders."""

import csv
import os
from collections.abc import Sequence
from contextlib import suppress
from io import StringIO
from pathlib import Path, PurePosixPath
from unicodedata import normalize

from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.faults import name_some, reading
from napari_spacetime.io.suffixes import clip_name

_COLUMNS = ("clip", "condition")


def folder_conditions(clips: Sequence[Path]) -> dict[Path, str]:
    """The folders that tell the clips apart, such as "drug" or "drug/day 1".

    Where every clip has a folder of its own within another, as Micro-Manager saves them, that one does not count.
    """
    folders = [clip.parent for clip in clips]
    try:
        root = Path(os.path.commonpath(folders))
    except ValueError:  # there are none, or they are on several drives
        return {clip: clip.parent.name for clip in clips}
    if len(set(folders)) == len(clips) and all(root in folder.parent.parents for folder in folders):
        folders = [folder.parent for folder in folders]
    return {
        clip: root.name if folder == root else folder.relative_to(root).as_posix()
        for clip, folder in zip(clips, folders, strict=True)
    }


def _key(text: str) -> tuple[str, ...]:
    return PurePosixPath(" ".join(normalize("NFC", text).split()).replace("\\", "/").casefold()).parts


def _read_rows(path: Path) -> list[tuple[str, str]]:
    """The clip and condition in each row under the header, which may follow a title."""
    with reading(path):
        try:
            text = normalize("NFC", path.read_text("utf-8-sig"))
        except UnicodeDecodeError:
            raise SpacetimeError(f"{path.name} is not text in UTF-8; save it as “CSV UTF-8”.") from None
    for delimiter in ",;\t":  # spreadsheets use the second where the comma is the decimal mark
        with suppress(csv.Error):
            rows = csv.reader(StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
            cells = [[" ".join(cell.split()) for cell in row] for row in rows]
            for number, row in enumerate(cells):
                header = [cell.casefold() for cell in row]
                if all(header.count(name) == 1 for name in _COLUMNS):
                    if long := next((row for row in cells[number:] if any(row[len(header) :])), None):
                        raise SpacetimeError(
                            f"The row {delimiter.join(long)[:80]!r} of {path.name} has too many cells."
                        )
                    clip, condition = map(header.index, _COLUMNS)
                    return [
                        (row[clip], row[condition]) for row in cells[number + 1 :] if len(row) > max(clip, condition)
                    ]
    raise SpacetimeError(
        f"{path.name} must be CSV in UTF-8, with its quotes closed and one column each of clip and condition."
    )


def table_conditions(path: Path, clips: Sequence[Path]) -> dict[Path, str]:
    """The condition of each clip by a CSV, whose `clip` is the end of its path, with or without the suffix."""
    listed: dict[tuple[str, ...], set[str]] = {}
    for name, condition in _read_rows(path):
        listed.setdefault(_key(name), set()).update([condition] if condition else [])
    found = {}
    for clip in clips:
        names = _key(str(clip)), _key(str(clip.with_name(clip_name(clip))))
        endings = [name[start:] for start in range(len(names[0])) for name in names]  # the longest first
        conditions = next((listed[ending] for ending in endings if listed.get(ending)), set())
        if len(conditions) > 1:
            raise SpacetimeError(f"{path.name} gives {clip.name} several conditions; put its folder before its name.")
        found[clip] = next(iter(conditions), "")
    if missing := [clip.name for clip, condition in found.items() if not condition]:
        raise SpacetimeError(f"{path.name} has no condition for {name_some(missing)}.")
    return found
