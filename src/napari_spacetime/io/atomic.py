"""Writing so that a kill or a full disk leaves the previous version whole: build beside it, then swap."""

import ctypes
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path

from napari_spacetime.core.scratch import TemporaryFolder
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.faults import writing

_SYSTEM_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}


def resolve(path: str | os.PathLike[str]) -> Path:
    """The real place of `path`, so that a link to it stays a link, after mending a swap that was interrupted."""
    target = Path(path).expanduser().resolve()
    if target.name and not target.exists():
        with suppress(OSError):
            _set_aside(target).rename(target)
    return target


def contents(folder: Path) -> Iterator[Path]:
    """What a folder holds, but for what file managers leave in it."""
    return (entry for entry in folder.glob("*") if entry.name not in _SYSTEM_LITTER and entry.name[:2] != "._")


@contextmanager
def replacing_file(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a temporary path to write to. If the block succeeds, that file takes the place of `path`."""
    target = resolve(path)
    if target.is_dir():
        raise SpacetimeError(f"{target} is a folder; give a file name.")
    with writing(target):
        staging = TemporaryFolder(target.parent)
        try:
            draft = staging.path / target.name
            yield draft
            if target.exists():
                _flush(draft)
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            staging.remove()


class FolderDraft:
    """An empty folder, `path`, to fill and then `commit`. Use it in a `with`, which discards it on an exception."""

    def __init__(self, target: Path) -> None:
        self.target, self.staging = target, TemporaryFolder(target.parent)
        self.path = self.staging.path / target.name
        self.path.mkdir()

    def __enter__(self) -> "FolderDraft":
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if error is not None:
            self.staging.remove()

    def commit(self, around: AbstractContextManager[None] | None = None) -> None:
        """Trade places with the target, inside `around`. Its previous version lies at `path` while `staging` lives."""
        if not self.target.exists():
            self.path.rename(self.target)
            return
        for file in filter(Path.is_file, self.path.rglob("*")):
            _flush(file)
        with around or nullcontext():
            _swap(self.path, self.target)


def _flush(file: Path) -> None:
    """The new version has to be on the disk before the old one goes, or a power cut would take both."""
    with file.open("rb+") as opened:
        os.fsync(opened.fileno())


def _set_aside(target: Path) -> Path:
    return target.with_name(f".{target.name}.previous")


def _swap(draft: Path, target: Path) -> None:
    if _exchange(draft, target):
        return
    # Between these renames the previous version has another name, under which `resolve` finds it.
    aside = _set_aside(target)
    shutil.rmtree(aside, ignore_errors=True)
    target.rename(aside)
    try:
        draft.rename(target)
    except BaseException:
        aside.rename(target)
        raise
    aside.rename(draft)


def _exchange(one: Path, other: Path) -> bool:
    """Swap two folders in one step, where the system and the disk can. Python has no call for it."""
    if sys.platform not in ("linux", "darwin"):
        return False
    library, first, second = ctypes.CDLL(None), os.fsencode(one), os.fsencode(other)
    current_folder, swap = -100, 2  # AT_FDCWD; RENAME_EXCHANGE on Linux and RENAME_SWAP on macOS
    if hasattr(library, "renameat2"):
        return library.renameat2(current_folder, first, current_folder, second, swap) == 0
    return hasattr(library, "renamex_np") and library.renamex_np(first, second, swap) == 0
