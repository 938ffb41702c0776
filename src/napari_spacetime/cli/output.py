"""A batch's output folder: which name each clip's files get, what is finished, what users have edited, the summary."""

import hashlib
import json
import os
import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from natsort import natsorted

from napari_spacetime.cli.conditions import folder_conditions
from napari_spacetime.cli.terminal import say
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.atomic import contents, exclusive, resolve
from napari_spacetime.io.faults import writing
from napari_spacetime.io.formats.micromanager import parts_of
from napari_spacetime.io.formats.pictures import list_pictures
from napari_spacetime.io.store import read_notes
from napari_spacetime.io.store.layout import read_manifest
from napari_spacetime.io.store.plain import to_plain
from napari_spacetime.io.suffixes import clip_name, format_of

SUFFIX = ".ome.zarr"
CHECKSUM_LETTERS = 8
"""Of its path, in the name of a clip that shares its own with another."""
_COLUMNS = ["input", "tool", "status", "result", "message"]
_BOOKKEEPING = ".napari-spacetime"
"""The hidden folder with a lock for each result's name, and a receipt for each other file that a batch wrote."""


class OutputFolder:
    """It keeps no state in memory that matters to others, so that several commands and jobs can share a folder."""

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

    @contextmanager
    def claim(self, source: dict[str, Any], series: str, image: str, several: bool, dry: bool) -> Iterator[Path]:
        """Choose a result's folder: the one that this source had before, or else the shortest name that is free.

        Unless it is a `dry` run, other commands cannot choose it meanwhile. `series` and `image` are the name's tags
        for the series, and for the channel and plane. The second is added if needed, or if the command runs `several`.
        """
        clip = Path(source["path"])
        if clip.resolve() == self.folder.resolve():
            raise SpacetimeError(f"Results in {clip} would be taken for frames of it; give another folder to -o.")
        name, digest = clip_name(clip), hashlib.sha256(os.fsencode(clip.resolve())).hexdigest()[:CHECKSUM_LETTERS]
        choices = [(stem, tag) for stem in (name, f"{name}-{clip.parent.name[:40]}-{digest}") for tag in ("", image)]
        places = {self.folder / f"{stem}{series}{tag}.{self.kind}{SUFFIX}": (stem, tag) for stem, tag in choices}
        shared = self._names[name.casefold()] > 1
        earlier = [place for place in places if _made_from(place, source)]
        fitting = [
            p for p, (stem, tag) in places.items() if (tag == image or not several) and (stem != name or not shared)
        ]
        for place in earlier[-1:] or fitting:
            lock = FileLock(_bookkeeping(place, ".lock"), timeout=0)
            try:
                if (dry or _take(lock)) and (not resolve(place).exists() or _made_from(place, source)):
                    yield place
                    return
            finally:
                lock.release()
        raise SpacetimeError(f"{place} is in use by another command, or may hold edits; wait, or move it away first.")

    def record_failure(self, clip: Path, message: str) -> None:
        """Add a row to the summary."""
        self._failures.append({"input": str(clip), "tool": self.kind, "status": "failed", "message": message})

    def write_summary(self, outdated: set[Path], conditions: dict[Path, str]) -> list[dict[str, Any]]:
        """A row for each result in the folder, but for those that a failure left `outdated`, and for each failure.

        `conditions` are those of a table, and other clips go by their folders. Returns the rows of this command's kind.
        """
        import pandas as pd

        from napari_spacetime.io.exports.table import export_csv

        with exclusive(resolve(self.summary)):
            places = sorted(set(self.folder.glob(f"*{SUFFIX}")) - outdated)
            rows = [row | {"result": place.name} for place in places if (row := _notes(place).get("summary"))]
            rows = natsorted(rows + self._failures, key=lambda row: (row["input"], row["tool"]))
            conditions = folder_conditions(sorted({Path(row["input"]) for row in rows})) | conditions
            rows = [row | {"condition": conditions[Path(row["input"])]} for row in rows]
            columns = list(dict.fromkeys([*_COLUMNS, "condition"] + [key for row in rows for key in row]))
            table = pd.DataFrame([[row.get(column) for column in columns] for row in rows], None, columns, object)
            renew(self.summary, lambda: export_csv(table, self.summary))
        return [row for row in rows if (row["tool"], row["status"]) == (self.kind, "done")]


def renew(file: Path, write: Callable[[], object], revision: str | None = None) -> None:
    """Have `write` make a file or folder of a batch, unless it was made from this `revision` of its result already.

    What is there goes only if it is as a batch wrote it. Otherwise someone has edited it, and it gets another name.
    """
    receipt = _bookkeeping(file, ".json")
    with writing(file):
        noted: dict[str, Any] = {}
        with suppress(FileNotFoundError, ValueError):
            noted = json.loads(receipt.read_bytes())
        if file.exists():
            if revision is not None and noted.get("revision") == revision:
                return
            if noted.get("digest") != _digest(file):
                say(f"  {file.name} may have been edited, and is kept as {_set_aside(file).name}.")
            elif revision is not None:  # it describes a result that is gone, and must not outlast a failure below
                shutil.rmtree(file) if file.is_dir() else file.unlink()
        write()
        receipt.parent.mkdir(exist_ok=True)
        receipt.write_text(json.dumps({"revision": revision, "digest": _digest(file)}), encoding="utf-8")


def forget(file: Path) -> None:
    """Delete a file that a batch wrote and no longer would, unless someone has edited it."""
    with suppress(FileNotFoundError, ValueError):
        if json.loads(_bookkeeping(file, ".json").read_bytes()).get("digest") == _digest(file):
            file.unlink()


def _take(lock: FileLock) -> bool:
    """False if another command holds it. On a disk without locks, the store still refuses another clip's folder."""
    try:
        lock.acquire()
    except (OSError, NotImplementedError) as error:
        return not isinstance(error, Timeout)
    return True


def _bookkeeping(file: Path, suffix: str) -> Path:
    return file.parent / _BOOKKEEPING / (hashlib.sha256(os.fsencode(file.name.casefold())).hexdigest()[:32] + suffix)


def _digest(path: Path) -> str:
    if path.is_dir():
        listing = [(entry.name, _digest(entry)) for entry in sorted(contents(path))]
        return hashlib.sha256(repr(listing).encode()).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _set_aside(file: Path) -> Path:
    stem, suffix = (file.name, "") if file.is_dir() else (file.stem, file.suffix)
    day = f"{datetime.fromtimestamp(file.stat().st_mtime):%Y-%m-%d}"
    names = (file.with_name(f"{stem}.edited-{day}{f'-{n}' if n > 1 else ''}{suffix}") for n in count(1))
    return file.rename(next(name for name in names if not name.exists()))


def digest_files(clip: Path) -> str:
    """Changes when any of a clip's files changes its name, size or time."""
    files = [clip]
    if not clip.is_file():
        files = list_pictures(clip) if format_of(clip) == "pictures" else sorted(filter(Path.is_file, clip.rglob("*")))
    elif format_of(clip) == "tiff":
        files = parts_of(clip) or files
    digest = hashlib.sha256()
    for file in files:
        status = file.stat()
        digest.update(repr((os.path.relpath(file, clip), status.st_size, status.st_mtime_ns)).encode())
    return digest.hexdigest()


def fingerprint(files: str, *settings: dict[str, Any]) -> Any:
    """All that a result depends on: the digest of its input, the settings and this program's version."""
    return to_plain({"input": files, "settings": settings, "version": version("napari-spacetime")})


def is_finished(place: Path, wanted: Any) -> bool:
    """Whether `place` holds a result with this fingerprint. A save is atomic, so there is no partial one."""
    return _notes(place).get("fingerprint") == wanted


def own_revision(place: Path) -> str | None:
    """The revision of the result at `place`, if a batch wrote it and nobody has saved there since."""
    return read_manifest(resolve(place))["results"][0]["revision"] if "fingerprint" in _notes(place) else None


def _made_from(place: Path, source: dict[str, Any]) -> bool:
    """Whether a batch wrote `place` from these frames. What was saved there otherwise has no fingerprint."""
    notes = _notes(place)
    if "fingerprint" not in notes or Path(notes["source"]["path"]).resolve() != Path(source["path"]).resolve():
        return False
    return all((notes["source"].get(key) or 0) == (source[key] or 0) for key in ("series", "channel", "plane"))


def _notes(place: Path) -> dict[str, Any]:
    try:
        return read_notes(place)
    except SpacetimeError:
        return {}
