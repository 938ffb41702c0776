"""A batch's output folder: which name each clip's files get, what is finished, and the summary."""

import hashlib
import os
from collections import Counter
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from natsort import natsorted

from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.atomic import resolve
from napari_spacetime.io.exports.table import export_csv
from napari_spacetime.io.faults import writing
from napari_spacetime.io.formats.pictures import list_pictures
from napari_spacetime.io.store import read_notes
from napari_spacetime.io.store.plain import to_plain
from napari_spacetime.io.suffixes import clip_name, format_of

SUFFIX = ".ome.zarr"
_COLUMNS = ["input", "tool", "status", "result", "message"]


class OutputFolder:
    """All state is in the results' own notes, so that several commands, and several jobs, can share a folder."""

    def __init__(self, folder: Path, kind: str, clips: Sequence[Path]) -> None:
        self.folder, self.kind = folder.expanduser(), kind
        self.summary = self.folder / "summary.csv"
        self._names = Counter(clip_name(clip).casefold() for clip in clips)
        self._failures: list[dict[str, Any]] = []
        with writing(self.folder):
            if self.folder.exists() and not self.folder.is_dir():
                raise SpacetimeError(f"{self.folder} is a file; -o takes a folder.")
            if self.summary.exists():
                with self.summary.open(encoding="utf-8-sig", errors="replace") as file:
                    if not file.readline(1000).replace(";", ",").startswith(",".join(_COLUMNS)):
                        raise SpacetimeError(f"{self.summary} is not a summary of ours; move it, or use another -o.")

    def place(self, clip: Path, series: int | None) -> Path:
        """The result's folder. Clips that share a name get their folder's name and a digest of their path as well."""
        if clip.resolve() == self.folder.resolve():
            raise SpacetimeError(f"Results in {clip} would be taken for frames of it; give another folder to -o.")
        name, tail = clip_name(clip), f"{'' if series is None else f'-series{series}'}.{self.kind}{SUFFIX}"
        digest = hashlib.sha256(os.fsencode(clip.resolve())).hexdigest()[:8]
        plain, own = self.folder / f"{name}{tail}", self.folder / f"{name}-{clip.parent.name[:40]}-{digest}{tail}"
        if resolve(own).exists():
            if not _made_from(own, clip):
                raise SpacetimeError(f"{own} was not written by this command and may hold edits; move it away first.")
            return own
        if resolve(plain).exists():
            return plain if _made_from(plain, clip) else own
        return plain if self._names[name.casefold()] == 1 else own

    def record_failure(self, clip: Path, message: str) -> None:
        """Add a row to the summary."""
        self._failures.append({"input": str(clip), "tool": self.kind, "status": "failed", "message": message})

    def write_summary(self, outdated: set[Path]) -> None:
        """A row for each result in the folder, but for those that a failure left `outdated`, and for each failure."""
        import pandas as pd

        places = sorted(set(self.folder.glob(f"*{SUFFIX}")) - outdated)
        rows = [row | {"result": place.name} for place in places if (row := _notes(place).get("summary"))]
        rows = natsorted(rows + self._failures, key=lambda row: (row["input"], row["tool"]))
        columns = list(dict.fromkeys(_COLUMNS + [key for row in rows for key in row]))
        cells = [[row.get(column) for column in columns] for row in rows]
        export_csv(pd.DataFrame(cells, columns=columns, dtype=object), self.summary)


def digest_files(clip: Path) -> str:
    """Changes when any of a clip's files changes its name, size or time."""
    files = [clip]
    if clip.is_dir():
        files = list_pictures(clip) if format_of(clip) == "pictures" else sorted(filter(Path.is_file, clip.rglob("*")))
    digest = hashlib.sha256()
    for file in files:
        status = file.stat()
        digest.update(repr((str(file.relative_to(clip)), status.st_size, status.st_mtime_ns)).encode())
    return digest.hexdigest()


def fingerprint(files: str, *settings: dict[str, Any]) -> Any:
    """All that a result depends on: the digest of its input, the settings and this program's version."""
    return to_plain({"input": files, "settings": settings, "version": version("napari-spacetime")})


def is_finished(place: Path, wanted: Any) -> bool:
    """Whether `place` holds a result with this fingerprint. A save is atomic, so there is no partial one."""
    return _notes(place).get("fingerprint") == wanted


def is_current(file: Path, place: Path) -> bool:
    """Whether `file` was made from the result that is now at `place`, and not from an earlier one."""
    return file.exists() and file.stat().st_mtime_ns >= (place / "zarr.json").stat().st_mtime_ns


def _made_from(place: Path, clip: Path) -> bool:
    """Whether a batch wrote `place` from `clip`. What was saved from the viewer has no fingerprint, and is kept."""
    notes = _notes(place)
    return "fingerprint" in notes and Path(notes["source"]["path"]).resolve() == clip.resolve()


def _notes(place: Path) -> dict[str, Any]:
    try:
        return read_notes(place)
    except SpacetimeError:
        return {}
