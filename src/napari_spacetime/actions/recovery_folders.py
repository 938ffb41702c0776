"""How unsaved corrections and painting lie on disk, among the annotations' recovery files.

A result is written once, as an ordinary result folder. Beside it, each layer that was painted on has a ledger, as an
annotation does, with the painted frames. A process holds a lock on the folder for as long as the layers are in its
viewer, so a folder whose lock is free is one that was left.
"""

import uuid
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any, Self

import numpy as np
from filelock import FileLock

from napari_spacetime.actions.layers import Tag
from napari_spacetime.actions.paintable import Paintable
from napari_spacetime.actions.source import LayerSource
from napari_spacetime.annotation.ledger import Ledger
from napari_spacetime.annotation.recovery import new_recovery_file, recovery_folder, reopen
from napari_spacetime.core.lazy import Volume
from napari_spacetime.core.result import History, Record, Result
from napari_spacetime.core.scratch import TemporaryFolder
from napari_spacetime.errors import SpacetimeError

_SUFFIX = ".corrections"
_PAINTING = ".painting"


def is_correctable(result: Any) -> bool:
    """Whether users correct this kind of result by hand, which no rerun would bring back."""
    return result.kind in ("discovery", "tracks")


def view_of(source: LayerSource) -> dict[str, Any]:
    """A `History.view` for a result on `source`, still without its layers."""
    place = {"name": source.name, "path": source.path, "channel": source.channel, "shape": source.shape}
    return {"source": place | {"placement": asdict(source.placement)}, "layers": {}}


def frames_of(tag: Tag) -> Volume:
    """A layer's labels as (t, y, x), even if they are one picture. Writes reach the layer."""
    return tag.volume[np.newaxis] if len(tag.volume.shape) == 2 else tag.volume


@dataclass(frozen=True)
class LeftCorrections:
    """A corrected or painted result that was left unsaved. `restoring.recover_corrections` brings it back."""

    path: Path
    name: str
    modified: datetime

    def paintings(self) -> Iterator[Ledger]:
        """A ledger for each painted layer. Its header has the `role` and `name`, and its state lists the `frames`."""
        for path in sorted(self.path.parent.glob(f"{self.path.stem}.*{_PAINTING}")):
            with closing(reopen(path)) as ledger:
                yield ledger

    def discard(self) -> None:
        """Delete it for good."""
        _delete(self.path)


def left_corrections() -> list[LeftCorrections]:
    """The corrections that no window has open, newest first."""
    from napari_spacetime.io.store.layout import read_notes

    found = []
    for path in recovery_folder().glob(f"*{_SUFFIX}"):
        with suppress(OSError, SpacetimeError), FileLock(_lock_file(path), timeout=0):
            modified = max(file.stat().st_mtime for file in (path / "zarr.json", *_painting_files(path)))
            found.append(LeftCorrections(path, str(read_notes(path)["name"]), datetime.fromtimestamp(modified)))
    return sorted(found, key=lambda left: left.modified, reverse=True)


def _lock_file(folder: Path) -> Path:
    return folder.with_suffix(".lock")


def _painting_files(folder: Path) -> list[Path]:
    """The ledgers, and the logs that SQLite keeps beside them."""
    return sorted(folder.parent.glob(f"{folder.stem}.*{_PAINTING}*"))


def _delete(folder: Path) -> None:
    """A large recovered result still reads from its folder, so that goes only with its last reader."""
    from napari_spacetime.io.atomic import resolve
    from napari_spacetime.io.store.read import moving

    with suppress(OSError):
        keeper = TemporaryFolder(folder.parent)
        with moving(resolve(folder), keeper.path / folder.name, keeper):
            folder.rename(keeper.path / folder.name)
    for file in (*_painting_files(folder), _lock_file(folder)):
        with suppress(OSError):
            file.unlink()


class _Snapshot(Result):
    """A result for its recovery folder. Saving it does not count as saving the result."""

    def __init__(self, result: Result, source: LayerSource) -> None:
        self.result, self.geometry = result, result.geometry
        vars(self)["kind"] = result.kind
        self.needs_clip = result.kind == "discovery" and source.path is not None and source.channel is not None
        self.history = History(edited=result.history.edited, view=view_of(source))

    def to_record(self) -> Record:
        """A discovery's series of frames take long to write, so they are left blank if its clip can bring them back."""
        record = self.result.to_record()
        if self.kind == "tracks":  # its labels are there only for other programs
            return replace(record, arrays={name: array for name, array in record.arrays.items() if not array.labels})
        if not self.needs_clip:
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
        """It is never read back as such: the store goes by the kind of its record."""
        raise NotImplementedError


class _Painting:
    """The ledger of one painted layer."""

    def __init__(self, tag: Tag, folder: Path) -> None:
        frames = frames_of(tag)
        header = {"shape": frames.shape, "dtype": "uint32", "role": tag.role, "name": tag.name}
        self.ledger = Ledger.create(header, {"frames": []})
        self.path = folder.with_suffix(f".{uuid.uuid4().hex}{_PAINTING}")
        self._written: dict[int, int] = {}

    def write(self, frames: Volume) -> None:
        """Store the frames that have changed. A plain array does not say which those are, but it is small."""
        if isinstance(frames, Paintable):
            versions = frames.painted.copy()
        else:
            versions = {t: zlib.crc32(frame.tobytes()) for t, frame in enumerate(frames)}
        if versions != self._written:
            with self.ledger.step("Paint", extend=True):
                for t, _ in versions.items() - self._written.items():
                    self.ledger.write(t, frames[t], ())
                self.ledger.state = {"frames": sorted(versions)}
            self._written = versions
        if self.ledger.path is None:
            self.ledger.move(self.path)


class RecoveryFolder:
    """The recovery files of one result, which is written at once. They are locked until `release` or `delete`."""

    def __init__(self, result: Result, source: LayerSource) -> None:
        from napari_spacetime.io import save

        self.result, self._path = result, new_recovery_file().with_suffix(_SUFFIX)
        self._paintings: dict[Tag, _Painting] = {}
        self._lock = FileLock(_lock_file(self._path), timeout=0, thread_local=False)
        self._lock.acquire()
        snapshot = _Snapshot(result, source)
        notes = {"name": source.name, "needs_clip": snapshot.needs_clip, "revisions": sorted(result.history.revisions)}
        try:
            save(snapshot, self._path, notes=notes)
        except BaseException:
            self.delete()
            raise

    def write_painting(self, tags: list[Tag]) -> None:
        """Hold the painting of these layers, and of no others."""
        for tag in tags:
            if tag not in self._paintings:
                self._paintings[tag] = _Painting(tag, self._path)
            self._paintings[tag].write(frames_of(tag))
        for painting in map(self._paintings.pop, self._paintings.keys() - tags):
            painting.ledger.close()
            painting.path.unlink(missing_ok=True)

    def release(self) -> None:
        """Leave the files for `left_corrections` to find."""
        for painting in self._paintings.values():
            painting.ledger.close()
        self._lock.release()

    def delete(self) -> None:
        """Delete the files."""
        self.release()
        _delete(self._path)
