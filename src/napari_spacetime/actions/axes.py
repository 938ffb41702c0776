"""Which axes of a layer are time, rows and columns, and views between that layout and (t, y, x)."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from napari.layers import Layer
from numpy.typing import DTypeLike

from napari_spacetime.core.lazy import PROJECTIONS, LazyVolume, Loadable, Volume, fetch, project, projected_dtype
from napari_spacetime.errors import SpacetimeError

_TIME_NAMES = {"t", "time", "frame", "frames"}
_OTHER_NAMES = {"c", "ch", "channel", "channels", "z", "depth", "slice"}
_MAX_CHANNELS = 4


@dataclass(frozen=True)
class Axes:
    """A (t, y, x) volume within a layer's axes. Colour is not counted among them."""

    time: int = 0
    y: int = 1
    x: int = 2
    fixed: tuple[tuple[int, int], ...] = ()
    """(axis, index) for each further axis, such as the channel or z."""
    projection: tuple[int, str] | None = None
    """A further axis of which the "max" or "mean" is taken. Results are shown at its index in `fixed`."""

    @property
    def indices(self) -> dict[int, int | str]:
        """What `choose_axes` takes to give these axes again."""
        return dict([*self.fixed, *filter(None, [self.projection])])

    @property
    def ndim(self) -> int:
        """The layer's number of axes."""
        return 3 + len(self.fixed)

    @property
    def kept(self) -> list[int]:
        """The layer's axes that are t, y and x."""
        return [self.time, self.y, self.x]

    @property
    def ends_in_picture(self) -> bool:
        """Whether rows and columns are the last two axes, which are those that napari gives a 2-D layer."""
        return (self.y, self.x) == (self.ndim - 2, self.ndim - 1)

    def extract(self, data: Volume) -> Volume:
        """The (t, y, x[, colour]) volume in a layer's `data`, as lazy as that is."""
        if self == Axes():
            return data
        if isinstance(data, np.ndarray) and not self.projection:
            return _read_frames(data, self, 0, data.shape[self.time])
        shape = (*(data.shape[axis] for axis in self.kept), *data.shape[self.ndim :])
        dtype = projected_dtype(data.dtype, self.projection[1]) if self.projection else data.dtype
        return LazyVolume(partial(_read_frames, data, self), shape, dtype)

    def embed(self, volume: Volume) -> Volume:
        """A writable view of a (t, y, x[, colour]) volume with the layer's axes; further axes have length 1."""
        if self == Axes():
            return volume
        if not isinstance(volume, np.ndarray):
            return Embedded(volume, self)
        ordered = np.moveaxis(volume, (0, 1, 2), np.argsort(np.argsort(self.kept)))
        return np.expand_dims(ordered, tuple(axis for axis, _ in self.fixed))

    def index(self, t: Any, y: Any, x: Any) -> tuple[Any, ...]:
        """The index, in what `embed` returns, of voxels given as numbers or as equally long arrays."""
        keys = dict(zip(self.kept, (t, y, x), strict=True))
        return tuple(keys.get(axis, t * 0) for axis in range(self.ndim))


def _read_frames(data: Volume, axes: Axes, start: int, stop: int) -> np.ndarray:
    if axes.projection:
        along, how = axes.projection
        others = tuple(pair for pair in axes.fixed if pair[0] != along)
        planes = (replace(axes, fixed=(*others, (along, z)), projection=None) for z in range(data.shape[along]))
        return project((_read_frames(data, plane, start, stop) for plane in planes), how)
    keys = {**dict(axes.fixed), axes.time: slice(start, stop)}
    block = fetch(data, tuple(keys.get(axis, slice(None)) for axis in range(axes.ndim)))
    return np.moveaxis(block, np.argsort(np.argsort(axes.kept)), (0, 1, 2))


class Embedded(Loadable):
    """`Axes.embed` of a volume that is not in memory. It takes the kinds of index that napari uses."""

    def __init__(self, volume: Volume, axes: Axes) -> None:
        self.volume, self.axes, self.dtype = volume, axes, np.dtype(volume.dtype)
        self.shape = axes.embed(np.broadcast_to(0, volume.shape)).shape
        self.ndim, self.size = len(self.shape), math.prod(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self[...], dtype, copy=copy or None)

    def __getitem__(self, key: Any) -> Any:
        inner, outer = self._split(key)
        part = fetch(self.volume, inner)
        return part if outer is None else self.axes.embed(part)[outer]

    def __setitem__(self, key: Any, value: Any) -> None:
        inner, outer = self._split(key)
        if outer is not None:
            block = np.array(fetch(self.volume, inner))
            self.axes.embed(block)[outer] = value
            value = block
        self.volume[inner] = value

    def _split(self, key: Any) -> tuple[tuple[Any, ...], tuple[Any, ...] | None]:
        """The index into the volume, and the one that then shapes the embedded block (None for lists of voxels)."""
        keys = list(key) if isinstance(key, tuple) else [key]
        gap = next((i for i, k in enumerate(keys) if k is ...), len(keys))
        keys[gap : gap + 1] = [slice(None)] * (self.ndim - sum(k is not ... for k in keys))
        if any(np.ndim(k) for k in keys):
            return tuple(keys[axis] for axis in self.axes.kept), None
        inner = []
        for axis in self.axes.kept:
            at = keys[axis]
            inner.append(at if isinstance(at, slice) else slice(at, at + 1 or None))
            keys[axis] = slice(None) if isinstance(at, slice) else 0
        return tuple(inner), tuple(keys)


def layer_shape(layer: Layer) -> tuple[int, ...]:
    """The lengths of a layer's axes at full resolution, without colour."""
    return tuple(int(n) for n in layer.data.shape[: layer.ndim])


def choose_axes(layer: Layer, time_axis: int | None = None, indices: Mapping[int, int | str] | None = None) -> Axes:
    """Find a layer's axes, as `read_source` says. What is not given is guessed from names, units and lengths."""
    shape, names = layer_shape(layer), [str(name).lower() for name in layer.axis_labels]
    if len(shape) < 3:
        raise SpacetimeError(f"The layer “{layer.name}” is a single picture, not a series of frames.")
    if time_axis is not None and not -len(shape) <= time_axis < len(shape):
        raise SpacetimeError(f"The layer “{layer.name}” has {len(shape)} axes, so time cannot be axis {time_axis}.")
    timed = [
        axis for axis, unit in enumerate(layer.units) if names[axis] in _TIME_NAMES or unit.is_compatible_with("s")
    ]
    time = time_axis % len(shape) if time_axis is not None else next(iter(timed), None)
    free = [axis for axis in range(len(shape)) if axis != time]
    y, x = _picture_axes(free, shape, names, spare=len(free) - (3 if time is None else 2))
    rest = [axis for axis in free if axis not in (y, x)]
    if time is None:
        time = max(
            rest, key=lambda axis: (names[axis] not in _OTHER_NAMES, shape[axis] > _MAX_CHANNELS, shape[axis] > 1)
        )
        rest.remove(time)
    fixed, projection = {axis: shape[axis] // 2 if names[axis] == "z" else 0 for axis in rest}, None
    for axis, index in (indices or {}).items():
        if axis in rest and isinstance(index, str) and index in PROJECTIONS and projection is None:
            projection = (axis, index)
        elif axis in rest and index in range(shape[axis]):
            fixed[axis] = int(index)
        else:
            raise SpacetimeError(f"The layer “{layer.name}” has no index {index!r} on a spare axis {axis}.")
    return Axes(time, y, x, tuple(fixed.items()), projection)


def _picture_axes(free: list[int], shape: tuple[int, ...], names: list[str], spare: int) -> list[int]:
    named = [axis for name in "yx" for axis in free if names[axis] == name]
    if len(named) == 2:
        return named
    channels_last = spare > 0 and shape[free[-1]] <= _MAX_CHANNELS < min(shape[free[-2]], shape[free[-3]])
    return free[-3:-1] if channels_last else free[-2:]
