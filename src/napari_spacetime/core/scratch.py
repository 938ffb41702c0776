"""Room for volumes: memory while they are small, temporary files beyond that."""

import hashlib
import math
import os
import secrets
import shutil
import socket
import tempfile
import weakref
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from napari_spacetime.core.blocks import active_client
from napari_spacetime.core.lazy import LazyVolume, Volume
from napari_spacetime.errors import SpacetimeError

MEMORY_LIMIT = 256 * 2**20
"""Bytes above which one volume leaves memory."""

SCRATCH_VARIABLE = "NAPARI_SPACETIME_SCRATCH"


def scratch_folder() -> Path:
    """Where temporary volumes go. On a cluster, every worker must see it under the same path."""
    return Path(os.environ.get(SCRATCH_VARIABLE) or _system_folder()).expanduser().absolute()


@cache
def _system_folder() -> str:
    """Many Linux systems keep /tmp in memory, which is just what a large volume has to leave."""
    import psutil

    folder = tempfile.gettempdir()
    in_memory = any(disk.mountpoint == folder and disk.fstype == "tmpfs" for disk in psutil.disk_partitions(all=True))
    return "/var/tmp" if in_memory and os.access("/var/tmp", os.W_OK) else folder


class TemporaryFolder:
    """An empty folder, `path`, that goes when this object or the process does.

    A killed process cannot clean up, but the system releases its lock. Each new temporary folder therefore removes
    those beside it whose lock is free.

    Only its owner may enter a `private` one. Files that will be moved out need the other sort, since on Windows they
    keep the permissions of the folder in which they were made.
    """

    def __init__(self, parent: Path, private: bool = True) -> None:
        from filelock import FileLock

        # Some network disks lock per host, so a host only judges its own folders.
        prefix = f".napari-spacetime-{hashlib.sha256(socket.gethostname().encode()).hexdigest()[:8]}-"
        parent.mkdir(parents=True, exist_ok=True)
        root = parent / f"{prefix}{secrets.token_hex(5)}"
        root.mkdir(0o700 if private else 0o777)
        for other in parent.glob(prefix + "*"):
            with suppress(OSError, NotImplementedError):  # its lock is held
                ours = not other.is_symlink() and other.stat().st_uid == root.stat().st_uid
                if ours and (other / "files").exists():  # which is made only once the lock is held
                    with FileLock(other / "lock", timeout=0):
                        shutil.rmtree(other / "files")
                    shutil.rmtree(other)
        lock = FileLock(root / "lock", thread_local=False)
        self.remove = weakref.finalize(self, _remove, root, lock, os.getpid())
        with suppress(OSError, NotImplementedError):  # on a disk without locks, no folder is taken for abandoned
            lock.acquire()
        self.path = root / "files"
        self.path.mkdir()

    def require_shared(self) -> None:
        """Refuse a cluster whose workers would each write to a folder of this name on a disk of their own."""
        client = active_client()
        if client and False in client.run(os.path.isdir, str(self.path), on_error="ignore").values():
            raise SpacetimeError(
                f"The cluster's workers cannot see {self.path.parents[1]}; "
                f"the output and {SCRATCH_VARIABLE} must be on a disk that they share."
            )


def _remove(root: Path, lock: Any, owner: int) -> None:
    if os.getpid() == owner:  # a forked child inherits the object, not the folder
        shutil.rmtree(root / "files", ignore_errors=True)
        lock.release()
        shutil.rmtree(root, ignore_errors=True)


def fits_in_memory(shape: tuple[int, ...], dtype: DTypeLike) -> bool:
    """Whether such a volume is kept as a NumPy array."""
    return math.prod(shape) * np.dtype(dtype).itemsize <= MEMORY_LIMIT


def allocate(shape: tuple[int, ...], dtype: DTypeLike) -> Volume:
    """A writable volume of zeros, time first, to which tasks may write different frames at once.

    It is on disk when it is large, or when a cluster's workers have to reach it. The files go with the array.
    """
    if 0 in shape or (fits_in_memory(shape, dtype) and active_client() is None):
        return np.zeros(shape, dtype)
    try:
        folder = TemporaryFolder(scratch_folder())
    except OSError as error:
        raise SpacetimeError(
            f"Temporary files cannot go in {scratch_folder()} ({error.strerror}); "
            f"set {SCRATCH_VARIABLE} to another folder."
        ) from error
    folder.require_shared()
    volume = _OnDisk(folder.path, shape, np.dtype(dtype))
    weakref.finalize(volume.read, lambda: folder.remove())  # the closure is what keeps the folder
    return volume


def _read_files(folder: Path, shape: tuple[int, ...], dtype: np.dtype, start: int, stop: int) -> np.ndarray:
    from numcodecs import blosc

    frames = np.empty((stop - start, *shape[1:]), dtype)
    for n in range(stop - start):
        try:
            blosc.decompress((folder / str(start + n)).read_bytes(), frames[n : n + 1])
        except FileNotFoundError:
            folder.stat()  # a frame that was never written is zeros, but a lost folder is an error
            frames[n] = 0
    return frames


class _OnDisk(LazyVolume):
    """A compressed file for each frame. zarr would do the same, in several times as long and on one thread."""

    def __init__(self, folder: Path, shape: tuple[int, ...], dtype: np.dtype) -> None:
        super().__init__(partial(_read_files, folder, shape, dtype), shape, dtype)
        self._folder = folder

    def __setitem__(self, key: Any, values: Any) -> None:
        from numcodecs import blosc

        when, *where = key if isinstance(key, tuple) else (key,)
        times = np.arange(len(self))[when]
        frames = self[when] if where else np.empty((*times.shape, *self.shape[1:]), self.dtype)
        frames[*[slice(None)] * times.ndim, *where] = values
        for t, frame in zip(times.flat, frames.reshape(times.size, math.prod(self.shape[1:])), strict=True):
            (new := self._folder / f"{t}.new").write_bytes(blosc.compress(frame, b"lz4", 5))
            new.replace(self._folder / str(t))  # so that no reader finds half a file
