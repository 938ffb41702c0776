"""Volumes whose frames are read or computed when they are indexed."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

Volume = Any
"""Anything with `shape`, `dtype` and NumPy indexing: a NumPy, dask or zarr array, or a `LazyVolume`."""

_BLOCK_BYTES = 24 * 2**20
"""A whole volume is loaded on all cores, in blocks small enough for the allocator to reuse."""

PROJECTIONS = ("max", "mean")
_IN_PLACE = {"fill", "partition", "put", "resize", "setfield", "setflags", "sort"}
_OF_MEMORY = {"base", "ctypes", "data", "device"}


def projected_dtype(dtype: DTypeLike, how: str) -> np.dtype:
    """The type of a projection. A mean is not rounded, since faint signals lie between whole levels."""
    return np.dtype(dtype) if how == "max" else np.result_type(dtype, np.float32)


def project(planes: Iterable[np.ndarray], how: str) -> np.ndarray:
    """One of the `PROJECTIONS` of planes, which are held one at a time. NaN in some does not hide the maximum.

    >>> project(np.uint8([[1, 200], [2, 100]]), "mean").tolist()
    [1.5, 150.0]
    """
    rest = iter(planes)
    first, count = next(rest), 1
    total = first.astype(projected_dtype(first.dtype, how))
    for plane in rest:
        (np.fmax if how == "max" else np.add)(total, plane, out=total)
        count += 1
    return total if how == "max" else total / count


class Loadable(NDArrayOperatorsMixin):
    """Gives a volume that has `__array__` the methods and operators of a NumPy array, by loading it for each."""

    __hash__ = object.__hash__

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(target, Loadable) for target in options.get("out", ())):
            return NotImplemented
        loaded = [np.asarray(value) if isinstance(value, Loadable) else value for value in inputs]
        return getattr(ufunc, method)(*loaded, **options)

    def __bool__(self) -> bool:
        raise ValueError("The truth value of a volume is ambiguous; use .any() or .all().")

    def __getattr__(self, name: str) -> Any:
        """Methods that work in place would change a copy, and are left out."""
        if name[0] == "_" or name in _IN_PLACE | _OF_MEMORY | {"dtype", "shape"} or not hasattr(np.ndarray, name):
            raise AttributeError(f"A lazy volume has no {name!r}; np.asarray(volume) loads it.")
        if name in ("itemsize", "flags"):  # the same for every array that it loads
            return getattr(np.empty((2, 2), self.dtype), name)
        if callable(getattr(np.ndarray, name)):
            return lambda *args, **options: getattr(np.asarray(self), name)(*args, **options)
        return getattr(np.asarray(self), name)


def fetch(volume: Volume, key: Any = ...) -> np.ndarray:
    """`volume[key]` in memory. Safe inside a block's task, where a dask array must not start tasks of its own."""
    part = volume[key]
    return np.asarray(part.compute(scheduler="synchronous") if hasattr(part, "compute") else part)


class LazyVolume(Loadable):
    """A read-only array that gets frames `start` to `stop` from `read(start, stop)` and indexes like NumPy's.

    `read` may be called from several threads at once. For a cluster it must pickle, and pickle small.
    """

    def __init__(
        self, read: Callable[[int, int], np.ndarray], shape: tuple[int, ...], dtype: DTypeLike, time_axis: int = 0
    ) -> None:
        self.read = read
        self.shape = tuple(int(n) for n in shape)
        self.dtype = np.dtype(dtype)
        self.time_axis = time_axis
        self.ndim = len(shape)
        self.size = math.prod(self.shape)
        self.nbytes = self.size * self.dtype.itemsize

    def __repr__(self) -> str:
        return f"<LazyVolume {self.shape} {self.dtype}>"

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[i] for i in range(len(self)))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        from napari_spacetime.core.blocks import frame_ranges, map_blocks

        frames = self.shape[self.time_axis]
        if self.nbytes <= _BLOCK_BYTES // 8 or frames == 1:
            return np.array(self[...], dtype, copy=copy or None)
        out = np.empty(self.shape, dtype or self.dtype)

        def fill(start: int, stop: int) -> None:
            out[(slice(None),) * self.time_axis + (slice(start, stop),)] = self.read(start, stop)

        length = max(min(_BLOCK_BYTES * frames // self.nbytes, frames // 4), 4)
        list(map_blocks(fill, frame_ranges(frames, length), block_bytes=self.nbytes // frames * length, local=True))
        return out

    def __getitem__(self, key: Any) -> Any:
        if self.time_axis == 0 and type(key) in (int, slice):  # whole frames, as every pass over a clip takes them
            whole = range(len(self))[key]
            if isinstance(whole, int):
                return self.read(whole, whole + 1)[0]
            if whole and whole.step == 1:
                return self.read(whole.start, whole.stop)
        keys, at = self._expand(key)
        wanted = np.arange(self.shape[self.time_axis])[keys[at]]
        frames, where = np.unique(wanted, return_inverse=True)
        if isinstance(keys[at], slice):
            keys[at] = slice(None, None, -1 if (keys[at].step or 1) < 0 else 1)
        else:
            keys[at] = where.reshape(wanted.shape) if wanted.ndim else 0
        return self._gather(frames)[tuple(keys)]

    def _expand(self, key: Any) -> tuple[list[Any], int]:
        """One index per axis (and any new axes), and the place of the time axis among them."""
        keys: list[Any] = []
        for item in key if isinstance(key, tuple) else (key,):
            index = np.asarray(item) if isinstance(item, list | LazyVolume) else item
            is_mask = isinstance(index, np.ndarray) and index.dtype == bool and index.ndim > 1
            keys += np.nonzero(index) if is_mask else [item if isinstance(item, list) else index]
        missing = self.ndim - sum(k is not None and k is not ... for k in keys)
        gap = next((i for i, k in enumerate(keys) if k is ...), len(keys))
        keys[gap : gap + 1] = [slice(None)] * missing
        return keys, [i for i, k in enumerate(keys) if k is not None][self.time_axis]

    def _gather(self, frames: np.ndarray) -> np.ndarray:
        """The sorted `frames`, each consecutive run in one read."""
        if not frames.size:
            return np.empty([0 if i == self.time_axis else n for i, n in enumerate(self.shape)], self.dtype)
        runs = np.split(frames, np.flatnonzero(np.diff(frames) > 1) + 1)
        parts = [self.read(int(run[0]), int(run[-1]) + 1) for run in runs]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, self.time_axis)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        """Arithmetic with a number, such as `labels == 3`, stays lazy; anything else loads the volume."""
        if method == "__call__" and not options and ufunc.nout == 1 and all(map(np.isscalar, inputs[1:])):
            dtype = ufunc(np.empty(0, self.dtype), *inputs[1:]).dtype
            read = self.read
            return LazyVolume(lambda a, b: ufunc(read(a, b), *inputs[1:]), self.shape, dtype, self.time_axis)
        return super().__array_ufunc__(ufunc, method, *inputs, **options)


def _read_window(volume: Volume, first: int, start: int, stop: int) -> np.ndarray:
    return fetch(volume, slice(first + start, first + stop))


def window(volume: Volume, start: int, stop: int) -> Volume:
    """Frames `start` to `stop`, still unread: the form in which a block's input travels to its task."""
    if isinstance(volume, np.ndarray):
        return volume[start:stop]
    frames = len(range(volume.shape[0])[start:stop])
    return LazyVolume(partial(_read_window, volume, start), (frames, *volume.shape[1:]), volume.dtype)
