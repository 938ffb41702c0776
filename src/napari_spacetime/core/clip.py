"""A clip: frames, their calibration, and their place in the source."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from napari_spacetime.core.arguments import public
from napari_spacetime.core.geometry import Geometry, duration_text
from napari_spacetime.core.lazy import LazyVolume, Volume, fetch, window
from napari_spacetime.core.provenance import Provenance
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.settings import quantities

MAX_FRAME_PIXELS = 8192 * 8192
MAX_CLIP_BYTES = 10**12
"""In one channel: over four hours of full HD video. More is a mistake, such as a whole plate taken for one clip."""
_LUMA = (0.299, 0.587, 0.114)


class Video(LazyVolume):
    """Frames in colour whose file also stores their brightness, `luma`, which is far cheaper to read."""

    def __init__(self, colours: LazyVolume, luma: LazyVolume) -> None:
        super().__init__(colours.read, colours.shape, colours.dtype)
        self.luma = luma


@dataclass(frozen=True, eq=False)
class Clip:
    """Frames as (t, y, x) or (t, y, x, 3), usually lazy, with what is known about them.

    `open_clip(clip.path, series=clip.series, channel=clip.channel, plane=clip.plane)` opens its source again.

    The examples of its members go on from this one.

    Examples
    --------
    >>> clip = scenes.make("cilia", size=0.2, frames=4).clip
    >>> part = clip.select(frames=(1, None), downscale=2)
    >>> part.shape, part.geometry.origin
    ((3, 24, 32), (1, 0, 0))
    """

    data: Volume
    """The frames. Index it as a NumPy array."""
    geometry: Geometry = field(default_factory=Geometry)
    """The calibration, and where these frames lie in their source."""
    name: str = "clip"
    """What its layers and results are named after."""
    path: str | None = None
    """The file or folder that it was opened from."""
    series: int = 0
    """The position, well or tile of the file."""
    channel: int = 0
    """The channel of the file."""
    plane: int | str | None = None
    """The plane of a z-stack, or "max" or "mean" for a projection. None if the file has one plane."""
    channel_data: Mapping[str, Volume] = field(default_factory=dict, repr=False)
    """The same frames in every channel of the file, by name and in order. See `channels`."""
    file_notes: tuple[str, ...] = field(default=(), repr=False)
    """What was assumed or left out when the file was opened. See `notes`."""

    @property
    def fps(self) -> float | None:
        """Frames a second, if known.

        Examples
        --------
        >>> clip.fps
        100.0
        """
        return self.geometry.fps

    @property
    def pixel_size(self) -> tuple[float, float] | None:
        """(y, x) size of a pixel in `geometry.unit`, if known.

        Examples
        --------
        >>> clip.pixel_size, part.pixel_size
        ((0.25, 0.25), (0.5, 0.5))
        """
        size, factor = self.geometry.pixel_size, self.geometry.downscale
        return size and (size[0] * factor, size[1] * factor)

    @property
    def shape(self) -> tuple[int, int, int]:
        """(t, y, x), without colour.

        Examples
        --------
        >>> st.Clip(np.zeros((4, 48, 64, 3))).shape
        (4, 48, 64)
        """
        t, y, x = self.data.shape[:3]
        return (int(t), int(y), int(x))

    @property
    def seconds(self) -> np.ndarray:
        """When each frame was taken, since the source's first. Frame numbers if the rate is not known.

        Examples
        --------
        >>> clip.seconds
        array([0.  , 0.01, 0.02, 0.03])
        """
        return self.geometry.seconds(np.arange(self.shape[0]) + self.geometry.origin[0])

    @property
    def channels(self) -> dict[str, "Clip"]:
        """The same frames, crop and plane in each channel of the file, by name. An array has one, "channel 0".

        Examples
        --------
        >>> np.save("cells.npy", np.zeros((20, 2, 48, 64)))  # t, c, y, x
        >>> list(st.open_clip("cells.npy").channels)
        ['channel 0', 'channel 1']
        """
        return {
            name: self if number == self.channel else replace(self, data=data, channel=number)
            for number, (name, data) in enumerate(self.channel_data.items())
        } or {f"channel {self.channel}": self}

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences for the user: what was assumed or left out on opening, and where the recording has gaps.

        Examples
        --------
        >>> st.Clip(np.zeros((4, 48, 64))).notes
        ()
        """
        start = self.geometry.origin[0]
        gaps = self.geometry.gaps(start, start + self.shape[0])
        if not len(gaps):
            return self.file_notes
        steps = self.geometry.steps(gaps)
        if not self.fps:
            lost = round(float((steps - 1).sum()))
            return (*self.file_notes, f"{self.name} lacks {lost} of its frames, the first after frame {gaps[0]}.")
        which = "a gap" if len(gaps) == 1 else f"{len(gaps)} gaps, the longest"
        note = (
            f"{self.name} has {which} of {duration_text(steps.max())} after frame {gaps[steps.argmax()]}, where frames "
            f"are usually {duration_text(1 / self.fps)} apart; times and speeds follow the real times."
        )
        return (*self.file_notes, note)

    @public
    def select(
        self,
        frames: tuple[int | None, int | None] | None = None,
        crop: tuple[int | None, int | None, int | None, int | None] | None = None,
        downscale: int = 1,
    ) -> "Clip":
        """Take a lazy part that remembers its place.

        Parameters
        ----------
        frames : (start, stop), optional
            Counted from 0, without `stop`. None is the clip's own start or end.
        crop : (top, bottom, left, right), optional
            Rows and columns, counted likewise.
        downscale : int
            Average squares of this many pixels a side.

        Returns
        -------
        Clip

        Examples
        --------
        >>> st.Clip(np.zeros((20, 48, 64))).select(frames=(5, 10), crop=(0, 40, 0, 20), downscale=2).shape
        (5, 20, 10)
        """
        length, height, width = self.shape
        start, stop = _whole_numbers("frames", "(start, stop), two whole numbers", frames, (0, length))
        sides = "(top, bottom, left, right), four whole numbers"
        top, bottom, left, right = _whole_numbers("crop", sides, crop, (0, height, 0, width))
        (downscale,) = _whole_numbers("downscale", "a whole number", downscale, (1,))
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

        def cut(data: Volume) -> Volume:
            if isinstance(data, np.ndarray) and downscale == 1:
                return data[start:stop, *box]
            if isinstance(data, Video):
                return Video(cut_lazily(data), cut_lazily(data.luma))
            return cut_lazily(data)

        def cut_lazily(data: Volume) -> Volume:
            if shape[1:] == self.shape[1:]:
                return window(data, start, stop)
            read = partial(_read_part, data, start, box, downscale)
            return LazyVolume(read, shape + tuple(data.shape[3:]), data.dtype)

        (t, y, x), step = self.geometry.origin, self.geometry.downscale
        origin = (t + start, y + top * step, x + left * step)
        geometry = replace(_traced(self).geometry, origin=origin, downscale=step * downscale)
        channel_data = {name: cut(data) for name, data in self.channel_data.items()}
        return replace(self, data=cut(self.data), geometry=geometry, channel_data=channel_data)


def _whole_numbers(name: str, form: str, given: Any, defaults: tuple[int, ...]) -> list[int]:
    """`given` as one int for each of `defaults`, which stand in for None."""
    if given is None:
        return list(defaults)
    if isinstance(given, range | slice) and given.step in (None, 1):
        given = (given.start, given.stop)
    values = list(given) if isinstance(given, list | tuple) or np.ndim(given) else [given]
    whole = all(value is None or (isinstance(value, Real) and float(value).is_integer()) for value in values)
    if not whole or len(values) != len(defaults):
        raise SpacetimeError(f"`{name}` must be {form}, not {given!r}.")
    return [default if value is None else int(value) for value, default in zip(values, defaults, strict=True)]


def _read_part(data: Volume, first: int, box: tuple[slice, slice], factor: int, start: int, stop: int) -> np.ndarray:
    """Frame by frame, so that a small part of a large clip needs little memory."""
    frames = []
    for t in range(first + start, first + stop):
        frame = fetch(data, (t, *box))
        if factor > 1:
            exact = np.uint16 if frame.dtype == np.uint8 and factor <= 16 else np.float64
            rows = frame.reshape(-1, factor, frame[0].size).sum(1, exact).reshape(-1, *frame.shape[1:])
            columns = np.moveaxis(rows, 1, -1)  # so that the long axis, not the colours, is the inner loop
            total = columns[..., ::factor].copy()
            for j in range(1, factor):
                total += columns[..., j::factor]
            mean = total / np.float32(factor**2)
            mean = (mean if frame.dtype.kind == "f" else np.rint(mean, out=mean)).astype(data.dtype)
            frame = np.dstack(list(mean.swapaxes(0, 1))) if frame.ndim == 3 else mean
        frames.append(frame.astype(data.dtype, order="C"))
    return np.stack(frames)


def is_opaque(alpha: np.ndarray) -> bool:
    """Whether a fourth channel is the same throughout, as alpha is, so that dropping it loses nothing."""
    return not alpha.size or bool(alpha.min() == alpha.max())


def _read_colours(data: Volume, start: int, stop: int) -> np.ndarray:
    frames = fetch(data, slice(start, stop))
    if frames.shape[3] == 1:
        return frames[..., 0]
    if not is_opaque(frames[..., 3]):
        raise SpacetimeError(
            "The last axis has four channels, and the fourth holds a picture; "
            "choose one, as in stack[..., 3], or pass stack[..., :3] if they are red, green, blue and alpha."
        )
    return frames[..., :3]


def as_clip(stack: Any, *, fps: float | str | None = None, pixel_size: Any = None, min_frames: int = 1) -> Clip:
    """Check a clip or an array, and give it any calibration passed, which `settings.quantities` reads.

    `min_frames` is the fewest that the caller can use. More than one says that it is about to analyse them all.

    >>> clip = as_clip(np.zeros((6, 8, 8)), fps="2 s", pixel_size="500 nm")
    >>> clip.fps, clip.pixel_size
    (0.5, (0.5, 0.5))
    """
    if not isinstance(stack, Clip):
        stack = Clip(_as_volume(stack))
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
        raise SpacetimeError(
            " ".join((f"This needs at least {min_frames} frames, and the clip has {shape[0]}.", *stack.file_notes))
        )
    if shape[1] * shape[2] > MAX_FRAME_PIXELS:
        raise SpacetimeError(f"Frames of {shape[1]} × {shape[2]} are over the limit of 8192 × 8192; crop or downscale.")
    if min_frames > 1 and (size := math.prod(shape[:3]) * np.dtype(data.dtype).itemsize) >= MAX_CLIP_BYTES:
        raise SpacetimeError(
            f"The clip holds {size / 1e12:.3g} TB, and the limit is 1 TB; use fewer frames, crop or downscale."
        )
    if shape[3:] in ((1,), (4,)):
        data = LazyVolume(partial(_read_colours, data), shape[:3] + (3,) * (shape[3] == 4), data.dtype)
    if min_frames > 1 and np.dtype(data.dtype).kind == "f":
        tried = (fetch(data, t) for t in (shape[0] // 2, 0, shape[0] - 1))
        if not any(np.isfinite(frame).any() for frame in tried):
            raise SpacetimeError("The clip's first, middle and last frames hold only NaN or infinite values.")
    if fps is not None:
        geometry = geometry.with_rate(quantities.frame_rate(fps))
    if pixel_size is not None:
        geometry = replace(geometry, pixel_size=quantities.pixel_size(pixel_size), unit="micrometer")
    return _traced(replace(stack, data=data, geometry=geometry), may_read=min_frames > 1)


def _traced(clip: Clip, may_read: bool = False) -> Clip:
    """`clip` with its provenance. Lazy frames are read for it only when a tool is about to read them all."""
    source = clip.geometry.source
    if source is not None:
        if clip.path and clip.channel != source.channel:  # another of `Clip.channels`
            same_digest = (source.contents or "").startswith("bytes:")
            source = replace(source, channel=clip.channel, contents=source.contents if same_digest else None)
    elif clip.path and (may_read or isinstance(clip.data, np.ndarray) or Path(clip.path).is_file()):
        source = Provenance.of_file(Path(clip.path), clip.series, clip.channel, clip.plane, clip.data)
    elif clip.path:
        source = Provenance(str(clip.path), clip.series, clip.channel, clip.plane)
    elif may_read or isinstance(clip.data, np.ndarray):
        source = Provenance.of_frames(clip.data)
    return clip if source is clip.geometry.source else replace(clip, geometry=replace(clip.geometry, source=source))


def _as_volume(stack: Any) -> Volume:
    if isinstance(stack, list | tuple):
        if len(shapes := {getattr(frame, "shape", None) for frame in stack}) > 1:
            raise SpacetimeError(f"The frames in the list have {len(shapes)} different shapes; they must be alike.")
        try:
            return np.asarray(stack)
        except ValueError:
            raise SpacetimeError("The rows in the list have different lengths; they must be alike.") from None
    if not (hasattr(stack, "shape") and hasattr(stack, "dtype")):
        advice = "pass its .data" if hasattr(stack, "data") else "open_clip opens files"
        raise SpacetimeError(f"Expected a clip or an array, not a {type(stack).__name__}; {advice}.")
    return stack


def read_frames(volume: Volume, key: Any = ..., *, keep_nan: bool = False) -> np.ndarray:
    """Load `volume[key]`. Pixels that are NaN or infinite, like the borders that registration leaves, become 0.

    With `keep_nan` they are NaN, so that they can be left out of a mean. The volume is never changed.

    >>> read_frames(np.array([1, np.nan, np.inf])).tolist()
    [1.0, 0.0, 0.0]
    """
    frames = fetch(volume, key)
    if frames.dtype.kind == "f" and not (finite := np.isfinite(frames)).all():
        return np.where(finite, frames, frames.dtype.type(np.nan if keep_nan else 0))
    return frames


def brightness(volume: Volume) -> Volume:
    """The frames without their colour, as a lazy (t, y, x) on the same scale, in the cheapest way that there is.

    Of 8-bit video it is the file's own luma, as uint8, and of other colours float32 from `to_grey`. The two differ by
    rounding and, in strong colours, by the file's own weights.

    >>> brightness(np.full((2, 4, 4, 3), 100, np.uint8))[1, 0].round().tolist()
    [100.0, 100.0, 100.0, 100.0]
    """
    if isinstance(volume, Video):
        return volume.luma
    return volume if len(volume.shape) == 3 else LazyVolume(partial(_read_grey, volume), volume.shape[:3], np.float32)


def _read_grey(volume: Volume, start: int, stop: int) -> np.ndarray:
    return to_grey(read_frames(volume, slice(start, stop)))


def to_grey(
    frames: np.ndarray, offset: float = 0.0, gain: float = 1.0, shape: tuple[int, ...] = (), weights: tuple = _LUMA
) -> np.ndarray:
    """Turn (t, y, x[, 3]) frames into float32 luma, as `(value - offset) * gain`.

    The offset goes before precision is lost. A larger `shape` of frame is filled out by repeating the last row and
    column. Other `weights` of red, green and blue give another mixture than luma.
    """
    count, height, width = frames.shape[:3]
    grey = np.empty((count, *(shape or (height, width))), np.float32)
    if frames.ndim == 4 and frames.dtype == np.uint8 and frames.flags.c_contiguous:  # ordinary video
        from napari_spacetime.core.planes import weigh_colours

        weigh_colours(
            frames.reshape(count, height, 3 * width), tuple(np.float32(gain * w) for w in (*weights, -offset)), grey
        )
    else:
        for frame, out in zip(frames, grey[:, :height, :width], strict=True):  # one frame stays in the cache
            values: np.ndarray = frame.astype(np.float64 if frames.dtype.itemsize > 2 else np.float32, order="C")
            if frames.ndim == 4:
                values = (values.reshape(-1, 3) @ np.array(weights, values.dtype)).reshape(out.shape)
            values -= offset
            np.multiply(values, gain, out=out, casting="same_kind")
    grey[:, :, width:] = grey[:, :, width - 1 : width]
    grey[:, height:] = grey[:, height - 1 : height]
    return grey
