"""Opening a file of any format as a lazy clip."""

import os
import threading
import warnings
from collections import Counter
from dataclasses import replace
from functools import lru_cache, partial
from importlib import import_module
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from napari_spacetime.core.arguments import public
from napari_spacetime.core.clip import Clip, Video, is_opaque
from napari_spacetime.core.lazy import PROJECTIONS, LazyVolume, project, projected_dtype
from napari_spacetime.core.provenance import Provenance
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.faults import as_path, reading
from napari_spacetime.io.formats.axes import axis_roles, place_time
from napari_spacetime.io.formats.stack import Stack, check_count
from napari_spacetime.io.suffixes import clip_name, format_of, is_pattern

_REOPENING = threading.Lock()
_TIME_AXES = ("z", "c", "files", "first", "last")


@public
def open_clip(
    path: str | os.PathLike[str],
    *,
    channel: int | str = 0,
    plane: int | str | None = None,
    series: int | str | None = None,
    time_axis: str | None = None,
) -> Clip:
    """Open a video, a microscope's file or a folder of pictures. Frames are read when they are indexed.

    Each of the clip's `notes`, such as a gap in time or a file that was left out, is given as a warning.

    Parameters
    ----------
    path : path
        A video; a TIFF, ND2, CZI, LIF, HDF5, NWB, Imaris, MATLAB 7.3 or .npy file; an OME-Zarr folder; a folder of
        pictures; or a pattern that picks some of a folder's pictures, such as "run/img_*_GFP.tif".
    channel : int or str
        Its number, counted from 0, or its name.
    plane : int, "max" or "mean", optional
        A plane of a z-stack, or a projection of all of them. By default the middle plane, with a note.
    series : int or str, optional
        The number or the name of a position, well or tile. By default the first that this file holds.
    time_axis : "z", "c", "files", "first" or "last", optional
        What the frames are if the file has no time axis: its planes, its channels, all the pictures of a folder, or
        the first or last axis of an array whose axes have no names.

    Returns
    -------
    Clip

    Examples
    --------
    >>> np.save("cells.npy", np.zeros((20, 2, 5, 48, 64)))  # t, c, z, y, x
    >>> open_clip("cells.npy", channel=1, plane="max").shape
    (20, 48, 64)
    """
    clip = open_source(path, series, time_axis).clip(channel, plane)
    for note in clip.notes:
        warnings.warn(note, stacklevel=3)
    return clip


@public
def open_source(
    path: str | os.PathLike[str], series: int | str | None = None, time_axis: str | None = None, *, labels: bool = False
) -> "Source":
    """Open one series of a file with all its channels and planes.

    Parameters
    ----------
    path, series, time_axis
        As for `open_clip`.
    labels : bool
        The file holds labels: a palette is not applied, and planes are frames if there is no time axis.

    Returns
    -------
    Source

    Examples
    --------
    >>> np.save("cells.npy", np.zeros((20, 2, 5, 48, 64)))  # t, c, z, y, x
    >>> source = open_source("cells.npy")
    >>> source.channels, source.planes
    (('channel 0', 'channel 1'), 5)
    """
    if time_axis is not None and str(time_axis) not in _TIME_AXES:
        raise SpacetimeError(f"The time axis can be “z”, “c”, “files”, “first” or “last”, not {time_axis!r}.")
    place, time_axis = as_path(path), time_axis or ("z" if labels else None)
    if series is None:
        first = Source(place, 0, time_axis, labels)
        return Source(place, first.own_series, time_axis, labels) if first.own_series else first
    if not isinstance(series, Integral):
        names = Source(place, 0, time_axis, labels).series_names
        series = _number_of("series", series, names, place)
    return Source(place, int(series), time_axis, labels)


class Source:
    """One series of an open file. It pickles as its path, and each process that receives it opens the file once.

    The examples of its members go on from this one.

    Attributes
    ----------
    channels, series_names : tuple of str
        The names of its channels, and of all the file's series.
    planes, series_count : int
        How many planes it has, and how many series the file has.
    rgb : bool
        Whether its frames are in colour.
    notes : tuple of str
        What was assumed or left out.

    Examples
    --------
    >>> np.save("cells.npy", np.zeros((20, 2, 5, 48, 64)))  # t, c, z, y, x
    >>> source = io.open_source("cells.npy")
    >>> source.clip(channel=1, plane="max").shape, source.volume(1).shape
    ((20, 48, 64), (20, 5, 48, 64))
    """

    def __init__(self, path: Path, series: int, time_axis: str | None = None, labels: bool = False) -> None:
        self.path, self.series, self.time_axis, self._labels = path, series, time_axis, labels
        self._clips: dict[tuple[int, int | str], Clip] = {}
        with reading(path):
            self.name, self._stamp = clip_name(path), _stamp(path)
            stack = self._stack = _open_stack(path, series, time_axis, labels)
            if min(stack.shape) < 1:
                raise SpacetimeError(f"{path.name} is empty: its shape is {stack.shape}.")
            self._roles = axis_roles(stack, path, time_axis)
        sizes = dict(zip(self._roles, stack.shape, strict=True))
        self._palette = None if labels else stack.palette
        self.geometry, self.notes, self.own_series = stack.geometry, stack.notes, stack.own_series
        self.series_names = _distinct(stack.series_names, "series")
        self.series_count, self.planes = len(self.series_names), sizes.get("z", 1)
        self.rgb = "s" in sizes or np.ndim(self._palette) == 2  # type: ignore[arg-type]
        check_count(count := sizes.get("c", 1), "channels")
        self.channels = _distinct(stack.channels if len(stack.channels) == count else ("",) * count, "channel")
        self._shape = (sizes.get("t", 1), sizes["y"], sizes["x"], *[3] * self.rgb)
        self._dtype = np.dtype(stack.dtype).newbyteorder("=")
        if "t" not in sizes and (self.planes > 1 or count > 1):
            axis, called = ("z", f"{self.planes} planes") if self.planes > 1 else ("c", f"{count} channels")
            note = f"{path.name} has {called} and no time axis; if they are frames, set time_axis to “{axis}”."
            self.notes += (note,)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Reopened, (self.path, self._stamp, self.series, self.time_axis, self._labels)

    def clip(self, channel: int | str = 0, plane: int | str | None = None) -> Clip:
        """Take one channel of one plane.

        Parameters
        ----------
        channel, plane
            As for `open_clip`.

        Returns
        -------
        Clip

        Examples
        --------
        >>> source.clip(channel=1, plane="max").shape
        (20, 48, 64)
        """
        number, z = self.channel_index(channel), self.plane_index(plane)
        if (number, z) not in self._clips:  # its provenance takes some reading
            self._clips[number, z] = self._clip(number, z)
        clip = self._clips[number, z]
        if plane is not None or self.planes == 1 or "t" not in self._roles:
            return clip
        note = (
            f"{self.path.name} has {self.planes} planes, and only the middle one, {z}, is used; what moves in depth "
            "will seem to come and go. Set plane to a number, “max” or “mean”."
        )
        return replace(clip, file_notes=(*clip.file_notes, note))

    def _clip(self, number: int, z: int | str) -> Clip:
        dtype = projected_dtype(self._dtype, z) if isinstance(z, str) else self._dtype
        data = {
            name: LazyVolume(partial(_read_plane, self, c, z, self.planes), self._shape, dtype)
            for c, name in enumerate(self.channels)
        }
        if self._stack.read_luma:
            luma = LazyVolume(self._read_luma, self._shape[:3], dtype)
            data = {name: Video(colours, luma) for name, colours in data.items()}
        frames, place = data[self.channels[number]], (self.series, number, z if self.planes > 1 else None)
        geometry = replace(self.geometry, source=Provenance.of_file(self.path, *place, frames, self.time_axis))
        return Clip(frames, geometry, self.name, str(self.path), *place, data, self.notes)

    def volume(self, channel: int | str = 0) -> LazyVolume:
        """Take all of a channel.

        Parameters
        ----------
        channel : int or str

        Returns
        -------
        LazyVolume
            (t, y, x), with z after t if there are several planes, and colour last.

        Examples
        --------
        >>> source.volume(1).shape
        (20, 5, 48, 64)
        """
        read_plane = partial(_read_plane, self, self.channel_index(channel))
        if self.planes == 1:
            return LazyVolume(partial(read_plane, 0, 1), self._shape, self._dtype)
        return _Planes(read_plane, (self._shape[0], self.planes, *self._shape[1:]), self._dtype)

    def plane_index(self, plane: int | str | None) -> int | str:
        """Check a plane.

        Parameters
        ----------
        plane : int, "max", "mean" or None
            None is the middle one.

        Returns
        -------
        int or str
            Its number, or the name of a projection of several planes.

        Examples
        --------
        >>> source.plane_index(None)
        2
        """
        if plane is None or str(plane) in PROJECTIONS:
            return plane if plane and self.planes > 1 else self.planes // 2
        if not (str(plane).isdecimal() and int(plane) < self.planes):
            raise SpacetimeError(
                f"There is no plane {plane!r}: {self.path.name} has {self.planes}, counted from 0; "
                "“max” and “mean” project them."
            )
        return int(plane)

    def channel_index(self, channel: int | str) -> int:
        """Check a channel.

        Parameters
        ----------
        channel : int or str
            Its number or its name.

        Returns
        -------
        int

        Examples
        --------
        >>> source.channel_index("channel 1")
        1
        """
        return _number_of("channel", channel, self.channels, self.path)

    def read(self, channel: int, plane: int, start: int, stop: int) -> np.ndarray:
        """Read frames.

        Parameters
        ----------
        channel, plane : int
        start, stop : int
            The range of frames.

        Returns
        -------
        ndarray
            (t, y, x) or (t, y, x, 3).

        Examples
        --------
        >>> source.read(channel=0, plane=2, start=5, stop=8).shape
        (3, 48, 64)
        """
        picks: dict[str, int | slice] = {"c": channel, "z": plane, "-": 0, "t": slice(start, stop)}
        with reading(self.path):
            _check_unchanged(self.path, self._stamp)
            frames = self._stack.read(tuple(picks.get(role, slice(None)) for role in self._roles))
        kept = [role for role in self._roles if role in "tyxs"]
        frames = frames.transpose([kept.index(role) for role in "tyxs" if role in kept])
        if frames.shape[-1] == 4 and "s" in kept:
            if not is_opaque(frames[..., 3]):
                raise SpacetimeError(
                    f"{self.path.name} looked like colour with alpha, but its fourth channel holds a picture near "
                    f"frame {start}; save it with its channels named, as a hyperstack or OME-TIFF."
                )
            frames = frames[..., :3]
        frames = frames if self._palette is None else self._palette[frames]
        return np.ascontiguousarray(frames if "t" in kept else frames[None], self._dtype)

    def _read_luma(self, start: int, stop: int) -> np.ndarray:
        assert self._stack.read_luma
        with reading(self.path):
            _check_unchanged(self.path, self._stamp)
            return self._stack.read_luma((slice(start, stop),))


class _Planes(LazyVolume):
    """(t, z, y, x), of which an index that names one plane reads only that plane."""

    def __init__(self, read_plane: Any, shape: tuple[int, ...], dtype: np.dtype) -> None:
        super().__init__(partial(_read_planes, read_plane, shape[1]), shape, dtype)
        self._read_plane = read_plane

    def __getitem__(self, key: Any) -> Any:
        simple = isinstance(key, tuple) and len(key) > 1 and all(isinstance(k, int | np.integer | slice) for k in key)
        planes = np.arange(self.shape[1])[key[1]] if simple else ()
        if np.size(planes) != 1:
            return super().__getitem__(key)
        read = partial(self._read_plane, int(np.ravel(planes)[0]), self.shape[1])
        one = LazyVolume(read, (self.shape[0], *self.shape[2:]), self.dtype)
        return one[key[0], *[None] * np.ndim(planes), *key[2:]]


class _Reopened:
    """A source in another process. It opens the file on the first read, so that a fault is a task's, not a crash."""

    def __init__(self, *identity: Any) -> None:
        self.identity = identity

    def __reduce__(self) -> tuple[Any, ...]:
        return _Reopened, self.identity

    def read(self, channel: int, plane: int, start: int, stop: int) -> np.ndarray:
        return self._source().read(channel, plane, start, stop)

    def _read_luma(self, start: int, stop: int) -> np.ndarray:
        return self._source()._read_luma(start, stop)

    def _source(self) -> Source:
        with _REOPENING:
            return _reopen(*self.identity)


@lru_cache(maxsize=2)
def _reopen(path: Path, stamp: tuple[int, int], *choices: Any) -> Source:
    """Kept between tasks, so that a video's decoder goes on from where the last block ended."""
    if not (path.exists() or (is_pattern(path) and path.parent.exists())):
        raise SpacetimeError(f"{path} is gone, or is not on a disk that the cluster's workers share.")
    _check_unchanged(path, stamp)
    return Source(path, *choices)


def _open_stack(path: Path, series: int, time_axis: str | None, labels: bool) -> Stack:
    kind = format_of(path)
    if kind is None:
        raise SpacetimeError(
            f"{path.name} is not a video, a TIFF, ND2, CZI, LIF, HDF5, NWB, Imaris, MATLAB or .npy file, OME-Zarr or "
            "a folder of pictures."
        )
    if path.is_file() and not path.stat().st_size:
        raise SpacetimeError(f"{path.name} is empty.")
    options = {
        "pictures": {"in_order": time_axis == "files"},
        # Labels are no recording: what is missing of them was lost, and a score would not show it.
        "tiff": {"guess_time": time_axis not in ("z", "c"), "allow_cut": not labels},
    }
    stack = import_module(f"napari_spacetime.io.formats.{kind}").open_stack(path, series, **options.get(kind, {}))
    # Programs write HDF5 with time at either end, and NumPy's users nearly always put it first.
    return place_time(stack, path.name, time_axis, ask_pixels=kind == "hdf5") if stack.is_bare else stack


def _stamp(path: Path) -> tuple[int, int]:
    status = (path.parent if is_pattern(path) else path).stat()
    return status.st_size, status.st_mtime_ns


def _check_unchanged(path: Path, stamp: tuple[int, int]) -> None:
    if path.is_file() and _stamp(path) != stamp:
        raise SpacetimeError(f"{path.name} has changed since it was opened; open it again.")


def _distinct(names: tuple[str, ...], kind: str) -> tuple[str, ...]:
    """A name that is empty or repeated gets its number."""
    uses = Counter(names)
    return tuple(name if name and uses[name] == 1 else f"{name or kind} {i}" for i, name in enumerate(names))


def _number_of(kind: str, wanted: Any, names: tuple[str, ...], path: Path) -> int:
    if isinstance(wanted, str) and wanted in names:
        return names.index(wanted)
    if str(wanted).isdecimal() and int(wanted) < len(names):
        return int(wanted)
    known = ", ".join(f"{i} ({name})" for i, name in enumerate(names[:12])) + ", …" * (len(names) > 12)
    raise SpacetimeError(f"There is no {kind} {wanted!r}: {path.name} has {known}.")


def _read_plane(source: Source, channel: int, plane: int | str, planes: int, start: int, stop: int) -> np.ndarray:
    if isinstance(plane, str):
        return project((source.read(channel, z, start, stop) for z in range(planes)), plane)
    return source.read(channel, plane, start, stop)


def _read_planes(read_plane: Any, planes: int, start: int, stop: int) -> np.ndarray:
    return np.stack([read_plane(plane, planes, start, stop) for plane in range(planes)], axis=1)
