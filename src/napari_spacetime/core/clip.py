"""A clip: frames, their calibration, and their place in the source."""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from napari_spacetime.core.lazy import LazyVolume, Volume, fetch
from napari_spacetime.errors import SpacetimeError

MAX_FRAME_PIXELS = 8192 * 8192
_LUMA = np.array([0.299, 0.587, 0.114])


@dataclass(frozen=True)
class Geometry:
    """Calibration, and where a clip or a result lies in the source that it was cut from."""

    fps: float | None = None
    pixel_size: tuple[float, float] | None = None
    """(y, x) size of a pixel of the source, in `unit`."""
    unit: str | None = None
    """An OME length unit, such as "micrometer"."""
    origin: tuple[int, int, int] = (0, 0, 0)
    """The first frame, row and column in the source."""
    downscale: int = 1
    """Source pixels along each side of one of these pixels."""

    @property
    def scale(self) -> tuple[float, float, float]:
        """With `translate`, maps a (t, y, x) index to the source's: `index * scale + translate`."""
        return (1.0, float(self.downscale), float(self.downscale))

    @property
    def translate(self) -> tuple[float, float, float]:
        """The source position of the centre of voxel (0, 0, 0)."""
        t, y, x = self.origin
        return (float(t), y + (self.downscale - 1) / 2, x + (self.downscale - 1) / 2)


@dataclass(frozen=True, eq=False)
class Clip:
    """Frames as (t, y, x) or (t, y, x, 3), usually lazy, with what is known about them."""

    data: Volume
    geometry: Geometry = field(default_factory=Geometry)
    name: str = "clip"
    path: str | None = None

    @property
    def fps(self) -> float | None:
        """Frames a second, if known."""
        return self.geometry.fps

    @property
    def pixel_size(self) -> tuple[float, float] | None:
        """(y, x) size of a pixel in `geometry.unit`, if known."""
        size, factor = self.geometry.pixel_size, self.geometry.downscale
        return size and (size[0] * factor, size[1] * factor)

    @property
    def shape(self) -> tuple[int, int, int]:
        """(t, y, x), without colour."""
        t, y, x = self.data.shape[:3]
        return (int(t), int(y), int(x))

    def select(
        self, frames: tuple[int, int] | None = None, crop: tuple[int, int, int, int] | None = None, downscale: int = 1
    ) -> "Clip":
        """A lazy part that remembers its place: `frames` (start, stop), `crop` (top, bottom, left, right)."""
        length, height, width = self.shape
        start, stop = frames or (0, length)
        top, bottom, left, right = crop or (0, height, 0, width)
        if not 0 <= start < min(stop, length):
            raise SpacetimeError(f"Frames {start} to {stop} are not within the clip's {length} frames.")
        if not (0 <= top < min(bottom, height) and 0 <= left < min(right, width)):
            raise SpacetimeError(f"The crop {crop} is not within the clip's {height} × {width} pixels.")
        stop, rows, columns = min(stop, length), min(bottom, height) - top, min(right, width) - left
        if not 1 <= downscale <= min(rows, columns):
            raise SpacetimeError(f"A frame of {rows} × {columns} pixels cannot be downscaled by {downscale}.")
        shape = (stop - start, rows // downscale, columns // downscale)
        if shape == self.shape:
            return self
        box = np.s_[top : top + shape[1] * downscale, left : left + shape[2] * downscale]
        if isinstance(self.data, np.ndarray) and downscale == 1:
            data: Volume = self.data[start:stop, *box]
        else:
            read = partial(_read_part, self.data, start, box, downscale)
            data = LazyVolume(read, shape + tuple(self.data.shape[3:]), self.data.dtype)
        (t, y, x), step = self.geometry.origin, self.geometry.downscale
        origin = (t + start, y + top * step, x + left * step)
        return replace(self, data=data, geometry=replace(self.geometry, origin=origin, downscale=step * downscale))


def _read_part(data: Volume, first: int, box: tuple[slice, slice], factor: int, start: int, stop: int) -> np.ndarray:
    """Frame by frame, so that a small part of a large clip needs little memory."""
    frames = []
    for t in range(first + start, first + stop):
        frame = fetch(data, (t, *box))
        if factor > 1:
            mean = np.mean([frame[i::factor, j::factor] for i in range(factor) for j in range(factor)], 0, float)
            frame = mean if frame.dtype.kind == "f" else np.rint(mean)
        frames.append(frame.astype(data.dtype))
    return np.stack(frames)


def _read_colours(data: Volume, colours: int | slice, start: int, stop: int) -> np.ndarray:
    return fetch(data, slice(start, stop))[..., colours]


def _positive(name: str, value: Any) -> float:
    if not (isinstance(value, int | float | np.number) and 0 < float(value) < math.inf):
        raise SpacetimeError(f"The {name} must be a positive number, not {value!r}.")
    return float(value)


def as_clip(
    stack: Any, *, fps: float | None = None, pixel_size: float | tuple[float, float] | None = None, min_frames: int = 1
) -> Clip:
    """Check a clip or an array, and give it the calibration passed. A bare `pixel_size` is in micrometres."""
    if not isinstance(stack, Clip):
        if not hasattr(stack, "shape") and not isinstance(stack, list | tuple):
            raise SpacetimeError(f"Expected a clip or an array, not a {type(stack).__name__}; open_clip opens files.")
        stack = Clip(stack if hasattr(stack, "shape") else np.asarray(stack))
    data, geometry = stack.data, stack.geometry
    shape: tuple[int, ...] = tuple(data.shape)
    if np.dtype(data.dtype).kind not in "buif":
        raise SpacetimeError(f"The clip holds {data.dtype} values, not real numbers.")
    if len(shape) == 2 or (len(shape) == 3 and shape[2] in (3, 4) and min(shape[:2]) > 4):
        raise SpacetimeError(f"This is a single picture of shape {shape}, not a series of frames.")
    if len(shape) < 3 or shape[3:] not in ((), (1,), (3,), (4,)):
        raise SpacetimeError(f"Expected (t, y, x) or (t, y, x, 3) frames, not the shape {shape}.")
    if 0 in shape:
        raise SpacetimeError(f"The clip is empty: its shape is {shape}.")
    if shape[0] < min_frames:
        raise SpacetimeError(f"This needs at least {min_frames} frames, and the clip has {shape[0]}.")
    if shape[1] * shape[2] > MAX_FRAME_PIXELS:
        raise SpacetimeError(f"Frames of {shape[1]} × {shape[2]} are over the limit of 8192 × 8192; crop or downscale.")
    if shape[3:] in ((1,), (4,)):
        colours, tail = (0, ()) if shape[3] == 1 else (slice(3), (3,))
        data = LazyVolume(partial(_read_colours, data, colours), shape[:3] + tail, data.dtype)
    if fps is not None:
        geometry = replace(geometry, fps=_positive("frame rate", fps))
    if pixel_size is not None:
        y, x = (_positive("pixel size", size) for size in np.broadcast_to(pixel_size, 2))
        geometry = replace(geometry, pixel_size=(y, x), unit=geometry.unit or "micrometer")
    return replace(stack, data=data, geometry=geometry)


def read_frames(volume: Volume, key: Any = ...) -> np.ndarray:
    """`volume[key]` in memory, refusing values that no method here can use."""
    frames = fetch(volume, key)
    if frames.dtype.kind == "f" and not np.isfinite(frames).all():
        raise SpacetimeError("The clip holds NaN or infinite values; crop them away or fill them first.")
    return frames


def to_grey(frames: np.ndarray, offset: float = 0.0, gain: float = 1.0) -> np.ndarray:
    """(t, y, x) float32 luma, as `(value - offset) * gain`. The offset goes before precision is lost."""
    grey = np.empty(frames.shape[:3], np.float32)
    for frame, out in zip(frames, grey, strict=True):  # a frame at a time stays in the processor's cache
        values: np.ndarray = frame.astype(np.float64 if frames.dtype.itemsize > 2 else np.float32, order="C")
        if frames.ndim == 4:
            values = (values.reshape(-1, 3) @ _LUMA.astype(values.dtype)).reshape(out.shape)
        values -= offset
        np.multiply(values, gain, out=out, casting="same_kind")
    return grey
