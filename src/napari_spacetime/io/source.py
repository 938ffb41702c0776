"""Opening a file of any format as a lazy clip."""

import os
import threading
from dataclasses import replace
from functools import lru_cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from napari_spacetime.core.clip import Clip
from napari_spacetime.core.lazy import LazyVolume
from napari_spacetime.core.provenance import Provenance
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.faults import reading
from napari_spacetime.io.formats.stack import Stack
from napari_spacetime.io.suffixes import clip_name, format_of

_FEW_CHANNELS = 4
_REOPENING = threading.Lock()


def open_clip(
    path: str | os.PathLike[str], *, channel: int | str = 0, plane: int | None = None, series: int = 0
) -> Clip:
    """Open a video, a TIFF, an OME-Zarr folder, a .npy file or a folder of pictures. Frames are read when indexed.

    `channel` is an index or a name. `plane` picks one of a z-stack's planes, by default the middle one, and `series`
    one of the images (positions, wells) of a file that has several.
    """
    return open_source(path, series).clip(channel, plane)


def open_source(path: str | os.PathLike[str], series: int = 0) -> "Source":
    """Open a file with all its channels and planes."""
    return Source(Path(path).expanduser().absolute(), series)


class Source:
    """An open file. It pickles as its path, and each process that receives it opens the file once."""

    def __init__(self, path: Path, series: int) -> None:
        self.path, self.series, self.name = path, series, clip_name(path)
        with reading(path):
            self._stamp = _stamp(path)
            kind = format_of(path)
            if kind is None:
                raise SpacetimeError(
                    f"{path.name} is not a video, a TIFF, an OME-Zarr folder, a .npy file or a folder of pictures."
                )
            if path.is_file() and not path.stat().st_size:
                raise SpacetimeError(f"{path.name} is empty.")
            self._stack: Stack = import_module(f"napari_spacetime.io.formats.{kind}").open_stack(path, series)
        stack = self._stack
        if 0 in stack.shape:
            raise SpacetimeError(f"{path.name} is empty: its shape is {stack.shape}.")
        self._roles = _roles(stack, path)
        sizes = dict(zip(self._roles, stack.shape, strict=True))
        self.geometry, self.series_count = stack.geometry, stack.series_count
        self.rgb, self.planes = "s" in sizes, sizes.get("z", 1)
        names = stack.channels if len(stack.channels) == sizes.get("c", 1) else [""] * sizes.get("c", 1)
        self.channels = tuple(
            name if name and names.count(name) == 1 else f"{name or 'channel'} {i}" for i, name in enumerate(names)
        )
        self._shape = (sizes.get("t", 1), sizes["y"], sizes["x"], *[3] * self.rgb)
        self._dtype = np.dtype(stack.dtype).newbyteorder("=")

    def __reduce__(self) -> tuple[Any, ...]:
        return _Reopened, (self.path, self.series, self._stamp)

    def clip(self, channel: int | str = 0, plane: int | None = None) -> Clip:
        """One channel of one plane, by default the middle one."""
        number, z = self.channel_index(channel), self.plane_index(plane)
        data = {
            name: LazyVolume(partial(_read_plane, self, c, z), self._shape, self._dtype)
            for c, name in enumerate(self.channels)
        }
        frames, which = data[self.channels[number]], (self.series, number, z if self.planes > 1 else None)
        geometry = replace(self.geometry, source=Provenance.of_file(self.path, *which, frames))
        return Clip(frames, geometry, self.name, str(self.path), *which, data)

    def volume(self, channel: int | str = 0) -> LazyVolume:
        """All of a channel: (t, y, x), with z after t if there are several planes, and colour last."""
        if self.planes == 1:
            return self.clip(channel).data
        read = partial(_read_planes, self, self.channel_index(channel), self.planes)
        return LazyVolume(read, (self._shape[0], self.planes, *self._shape[1:]), self._dtype)

    def plane_index(self, plane: int | None) -> int:
        """Check a plane's number. None is the middle one."""
        if plane is not None and plane not in range(self.planes):
            raise SpacetimeError(f"There is no plane {plane}: {self.path.name} has {self.planes}, counted from 0.")
        return self.planes // 2 if plane is None else int(plane)

    def channel_index(self, channel: int | str) -> int:
        """The number of a channel that is given by number or by name."""
        if channel in self.channels:
            return self.channels.index(channel)
        if str(channel).isdecimal() and int(channel) < len(self.channels):
            return int(channel)
        known = ", ".join(f"{i} ({name})" for i, name in enumerate(self.channels))
        raise SpacetimeError(f"There is no channel {channel!r}: {self.path.name} has {known}.")

    def read(self, channel: int, plane: int, start: int, stop: int) -> np.ndarray:
        """Frames `start` to `stop`."""
        picks: dict[str, int | slice] = {"c": channel, "z": plane, "-": 0, "t": slice(start, stop), "s": slice(3)}
        with reading(self.path):
            _check_unchanged(self.path, self._stamp)
            frames = self._stack.read(tuple(picks.get(role, slice(None)) for role in self._roles))
        kept = [role for role in self._roles if role in "tyxs"]
        frames = frames.transpose([kept.index(role) for role in "tyxs" if role in kept])
        return np.ascontiguousarray(frames if "t" in kept else frames[None], self._dtype)


class _Reopened:
    """A source in another process. It opens the file on the first read, so that a fault is a task's, not a crash."""

    def __init__(self, path: Path, series: int, stamp: tuple[int, int]) -> None:
        self.identity = (path, series, stamp)

    def read(self, channel: int, plane: int, start: int, stop: int) -> np.ndarray:
        with _REOPENING:
            source = _reopen(*self.identity)
        return source.read(channel, plane, start, stop)


@lru_cache(maxsize=2)
def _reopen(path: Path, series: int, stamp: tuple[int, int]) -> Source:
    """Kept between tasks, so that a video's decoder goes on from where the last block ended."""
    if not path.exists():
        raise SpacetimeError(f"{path} is gone, or is not on a disk that the cluster's workers share.")
    _check_unchanged(path, stamp)
    return Source(path, series)


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _check_unchanged(path: Path, stamp: tuple[int, int]) -> None:
    if path.is_file() and _stamp(path) != stamp:
        raise SpacetimeError(f"{path.name} has changed since it was opened; open it again.")


def _read_plane(source: Source, channel: int, plane: int, start: int, stop: int) -> np.ndarray:
    return source.read(channel, plane, start, stop)


def _read_planes(source: Source, channel: int, planes: int, start: int, stop: int) -> np.ndarray:
    return np.stack([source.read(channel, plane, start, stop) for plane in range(planes)], axis=1)


def _roles(stack: Stack, path: Path) -> str:
    """What each axis is used as: one of "tczyxs", or "-" for one of length 1."""
    roles = [axis if size > 1 or axis in "yx" else "-" for axis, size in zip(stack.axes, stack.shape, strict=True)]
    if "s" in roles and stack.shape[roles.index("s")] not in (3, 4):
        roles[roles.index("s")] = "q"
    many_channels = "c" in roles and stack.shape[roles.index("c")] > _FEW_CHANNELS
    # Time-lapses are often saved as unlabelled pages, as slices, and by some writers as channels.
    for stand_in in "qzc" if many_channels else "qz":
        if "t" not in roles and stand_in in roles:
            roles[roles.index(stand_in)] = "t"
    for free in "cz":
        if free not in roles and "q" in roles:
            roles[roles.index("q")] = free
    used = [role for role in roles if role != "-"]
    if "q" in used or len(set(used)) < len(used) or not {"y", "x"} <= set(used):
        raise SpacetimeError(f"{path.name} has the shape {stack.shape}, which is not frames with channels and planes.")
    return "".join(roles)
