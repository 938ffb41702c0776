"""Corrections to a discovery outlive a crash, a closed window or a deleted layer until they are saved.

Each corrected discovery has a result folder among the annotations' recovery files. Its process holds a lock on it for
as long as the layers are in the viewer, so a folder whose lock is free is one that was left.
"""

import shutil
import threading
import weakref
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any, Self

import numpy as np
from filelock import FileLock
from napari.components import ViewerModel
from napari.utils.notifications import show_warning

from napari_spacetime.actions.layers import tag_of
from napari_spacetime.actions.source import Source, unwrap
from napari_spacetime.core.result import History, Record, Result
from napari_spacetime.errors import SpacetimeError

_SUFFIX = ".corrections"
_writer = ThreadPoolExecutor(1, "spacetime recovery")
"""One thread, so that a folder's writes and its removal happen in order. Python waits for it at exit."""


def is_correctable(result: Any) -> bool:
    """Whether users correct this kind of result by hand, which no rerun would bring back."""
    return result.kind == "discovery"


def view_of(source: Source) -> dict[str, Any]:
    """A `History.view` for a result on `source`, still without its layers."""
    place = {"name": source.name, "path": source.path, "channel": source.channel, "shape": source.shape}
    return {"source": place | {"placement": asdict(source.placement)}, "layers": {}}


@dataclass(frozen=True)
class LeftCorrections:
    """A corrected discovery that was left unsaved. `restoring.recover_corrections` brings it back."""

    path: Path
    name: str
    modified: datetime

    def discard(self) -> None:
        """Delete it for good."""
        shutil.rmtree(self.path, ignore_errors=True)
        with suppress(OSError):
            _lock_file(self.path).unlink()


def left_corrections() -> list[LeftCorrections]:
    """The corrections that no window has open, newest first."""
    from napari_spacetime.annotation.recovery import recovery_folder
    from napari_spacetime.io.store.layout import read_notes

    found = []
    for path in recovery_folder().glob(f"*{_SUFFIX}"):
        with suppress(OSError, SpacetimeError), FileLock(_lock_file(path), timeout=0):
            modified = datetime.fromtimestamp((path / "zarr.json").stat().st_mtime)
            found.append(LeftCorrections(path, str(read_notes(path)["name"]), modified))
    return sorted(found, key=lambda left: left.modified, reverse=True)


def _lock_file(folder: Path) -> Path:
    return folder.with_suffix(".lock")


class _Snapshot(Result):
    """A discovery for its recovery folder. Saving it does not count as saving the discovery."""

    kind = "discovery"

    def __init__(self, found: Any, source: Source) -> None:
        self.found, self.geometry = found, found.geometry
        self.has_file = source.path is not None and source.channel is not None
        self.history = History(edited=True, view=view_of(source))

    def to_record(self) -> Record:
        """Its series of frames take long to write, so they are left blank if the clip's file can bring them back."""
        record = self.found.to_record()
        if not self.has_file:
            return record
        arrays = {
            name: replace(array, data=np.broadcast_to(np.zeros((), array.data.dtype), array.data.shape))
            if "t" in array.axes
            else array
            for name, array in record.arrays.items()
            if name != "movers"
        }
        return replace(record, arrays=arrays)

    @classmethod
    def from_record(cls, record: Record) -> Self:
        """It is never read back as such: the store makes a `Discovery` of its record."""
        raise NotImplementedError


class _Guard:
    """The recovery folder of one discovery and all its corrected versions."""

    def __init__(self, viewer: ViewerModel, history: History, folder: Path | None) -> None:
        from napari_spacetime.annotation.recovery import new_recovery_file

        self.folder = folder or new_recovery_file().with_suffix(_SUFFIX)
        self.viewer, self.history = weakref.ref(viewer), history
        self.latest: Any = None
        self.lock = FileLock(_lock_file(self.folder), timeout=0, thread_local=False)
        self.lock.acquire()
        viewer.layers.events.removed.connect(self.on_removal)

    def write(self, snapshot: _Snapshot, name: str) -> None:
        from napari_spacetime.io import save

        if snapshot.found is self.latest and self.latest.unsaved:  # otherwise a later correction or a save came first
            notes = {"name": name, "needs_clip": snapshot.has_file, "revisions": sorted(self.history.revisions)}
            save(snapshot, self.folder, notes=notes, overwrite=True)

    def on_removal(self) -> None:
        viewer = self.viewer()
        shown = (tag.result for tag in map(tag_of, viewer.layers if viewer else ()) if tag)
        if not any(getattr(result, "history", None) is self.history for result in shown):
            self.end()

    def end(self) -> None:
        """Let go of the folder, and delete it if its corrections are saved."""
        with _CHANGING:
            if _guards.get(self.history) is self:
                del _guards[self.history]
                _writer.submit(self._release)

    def _release(self) -> None:
        self.lock.release()
        if not self.latest.unsaved:
            LeftCorrections(self.folder, "", datetime.now()).discard()


_guards: dict[History, _Guard] = {}
_CHANGING = threading.Lock()


def protect(viewer: ViewerModel, found: Any, source: Source, folder: Path | None = None) -> None:
    """Note that `found` holds unsaved corrections, and write it in the background to a recovery `folder`."""
    found.mark_edited()
    try:
        with _CHANGING:
            if found.history not in _guards:
                _guards[found.history] = _Guard(unwrap(viewer), found.history, folder)
            guard = _guards[found.history]
            guard.latest = found
    except (SpacetimeError, OSError) as error:
        show_warning(f"Unsaved corrections will not survive a crash. {error}")
        return
    _writer.submit(guard.write, _Snapshot(found, source), source.name).add_done_callback(_report)


def _report(written: Future[None]) -> None:
    if error := written.exception():
        show_warning(f"Unsaved corrections will not survive a crash. {error}")


def discard_saved() -> None:
    """Delete the recovery folders of corrections that have been saved since."""
    for guard in list(_guards.values()):
        if not guard.latest.unsaved:
            guard.end()


def when_written() -> Future[None]:
    """Done once the recovery folders hold every correction so far, and those of deleted layers are on offer."""
    return _writer.submit(lambda: None)
