"""Writing so that a kill or a full disk leaves the previous version whole: build beside it, then swap."""

import ctypes
import os
import shutil
import sys
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path

from napari_spacetime.core.scratch import TemporaryFolder
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.faults import as_path, writing

_SYSTEM_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}
_BUSY = (5, 32, 33)
"""Windows's errors for a file that another program has open: access denied, sharing violation, lock violation."""
_PAUSES = (0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 4)
"""Seconds between tries. Virus scanners and indexers let go of a new file within a few."""
_LOCKS = 256
"""Paths share this many lock files, so that those do not pile up."""


def resolve(path: str | os.PathLike[str]) -> Path:
    """The real place of `path`, so that a link to it stays a link, after mending a swap that was interrupted."""
    target = as_path(path).resolve()
    if target.name and not target.exists():
        with suppress(OSError):
            _set_aside(target).rename(target)
    return target


def contents(folder: Path) -> Iterator[Path]:
    """What a folder holds, but for what file managers leave in it."""
    return (entry for entry in folder.glob("*") if entry.name not in _SYSTEM_LITTER and entry.name[:2] != "._")


@contextmanager
def exclusive(target: Path) -> Iterator[None]:
    """Keep this user's other threads and processes from changing `target` meanwhile. Hold it briefly, one at a time."""
    from filelock import FileLock
    from platformdirs import user_cache_path

    number = zlib.crc32(os.fsencode(target).lower()) % _LOCKS
    lock = FileLock(user_cache_path("napari-spacetime") / "locks" / str(number))
    with suppress(OSError, NotImplementedError):  # a home folder that is read-only must not stop a save
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def replacing_file(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a temporary path to write to. If the block succeeds, that file takes the place of `path`."""
    target = resolve(path)
    if target.is_dir():
        raise SpacetimeError(f"{target} is a folder; give a file name.")
    with writing(target):
        staging = TemporaryFolder(target.parent, private=False)
        try:
            draft = staging.path / target.name
            yield draft
            if target.exists():
                _flush(draft)
                shutil.copymode(target, draft)
            patiently(draft.replace, target)
        finally:
            staging.remove()


class FolderDraft:
    """An empty folder, `path`, to fill and then `commit`. Use it in a `with`, which discards it on an exception."""

    def __init__(self, target: Path) -> None:
        self.target, self.staging = target, TemporaryFolder(target.parent, private=False)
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
            patiently(self.path.rename, self.target)
            return
        for file in filter(Path.is_file, self.path.rglob("*")):
            _flush(file)
        with around or nullcontext():
            _swap(self.path, self.target)


def patiently(rename: Callable[[Path], object], to: Path) -> None:
    """Rename, waiting for any program that has one of the files open, which on Windows forbids it."""
    for pause in _PAUSES:
        try:
            rename(to)
            return
        except OSError as error:
            if getattr(error, "winerror", None) not in _BUSY:
                raise
            time.sleep(pause)
    rename(to)


def _flush(file: Path) -> None:
    """The new version has to be on the disk before the old one goes, or a power cut would take both."""
    if file.is_symlink() or not os.access(file, os.W_OK):  # someone else's, and on the disk since long
        return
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
    patiently(target.rename, aside)
    try:
        patiently(draft.rename, target)
    except BaseException:
        patiently(aside.rename, target)
        raise
    patiently(aside.rename, draft)


def _exchange(one: Path, other: Path) -> bool:
    """Swap two folders in one step, where the system and the disk can. Python has no call for it."""
    if sys.platform not in ("linux", "darwin"):
        return False
    library, first, second = ctypes.CDLL(None), os.fsencode(one), os.fsencode(other)
    current_folder, swap = -100, 2  # AT_FDCWD; RENAME_EXCHANGE on Linux and RENAME_SWAP on macOS
    if hasattr(library, "renameat2"):
        return library.renameat2(current_folder, first, current_folder, second, swap) == 0
    return hasattr(library, "renamex_np") and library.renamex_np(first, second, swap) == 0
