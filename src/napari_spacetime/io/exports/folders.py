"""Exports that are folders, which replace an earlier export whole or not at all."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.atomic import FolderDraft, contents, resolve
from napari_spacetime.io.faults import writing

LISTING = "napari-spacetime.json"
"""Holds the class names, and lists the files, by which a later export knows that the folder is one of ours."""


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
