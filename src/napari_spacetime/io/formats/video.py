"""Video, through PyAV: upright, and in the colours and depth that it was recorded in."""

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from av.video.reformatter import ColorRange, VideoReformatter

from napari_spacetime.io.formats.stack import Key, Stack, check_series
from napari_spacetime.io.formats.video_decoder import Decoder
from napari_spacetime.io.formats.video_index import build_index


def open_stack(path: Path, series: int) -> Stack:
    """Index the video and decode its first frame, which decides size, orientation and type."""
    check_series(series, 1)
    index = build_index(path)
    frames = _Frames(Decoder(path, index))
    first = frames.colours(0)
    axes = "tyxs" if first.ndim == 3 else "tyx"
    read, luma = (partial(_read, picture, index.frames) for picture in (frames.colours, frames.luma))
    stack = Stack(read, (index.frames, *first.shape), first.dtype, axes, index.geometry)
    return replace(stack, read_luma=luma) if frames.has_luma else stack


class _Frames:
    """Converts on the caller's thread, so that a cursor of the decoder is held only for decoding."""

    def __init__(self, decoder: Decoder) -> None:
        self.decoder = decoder
        first = decoder.get(0)[0]
        self.size, self.format = (first.width, first.height), _pixel_format(first)
        self.has_luma = _has_luma_plane(first)
        self.transposed, self.steps = _orientation(first)
        self._local = threading.local()

    def colours(self, t: int) -> np.ndarray:
        frame, lock = self.decoder.get(t)
        with lock:
            if self.format == "gray" and frame.format.name == "pal8":
                indices, palette = frame.to_ndarray()  # FFmpeg would go through video range, and lose a level
                return self._upright(palette[:, 2].take(indices))
            return self._upright(self._converted(frame, self.format))

    def luma(self, t: int) -> np.ndarray:
        """From 0 to 255. FFmpeg's own conversion to grey takes longer than decoding does."""
        from napari_spacetime.io.formats.video_range import to_full_range

        frame, lock = self.decoder.get(t)
        with lock:
            if (frame.width, frame.height) != self.size or not _has_luma_plane(frame):  # recordings were joined
                return self._upright(self._converted(frame, "gray"))
            plane, is_full = frame.planes[0], frame.color_range == ColorRange.JPEG
        rows = np.frombuffer(plane, np.uint8).reshape(plane.height, plane.line_size)  # type: ignore[call-overload]
        return self._upright((rows if is_full else to_full_range(rows))[:, : plane.width])

    def _converted(self, frame: Any, format: str) -> np.ndarray:
        if not hasattr(self._local, "reformatter"):
            self._local.reformatter = VideoReformatter()
        return self._local.reformatter.reformat(frame, *self.size, format, threads=1).to_ndarray()

    def _upright(self, pixels: np.ndarray) -> np.ndarray:
        return (pixels.swapaxes(0, 1) if self.transposed else pixels)[:: self.steps[0], :: self.steps[1]]


def _read(picture_at: Callable[[int], np.ndarray], frames: int, key: Key) -> np.ndarray:
    numbers = range(frames)[key[0]]
    assert isinstance(numbers, range)
    out = np.empty(0)
    for i, t in enumerate(numbers):
        picture = picture_at(t)[key[1:]]
        if i == 0:
            out = np.empty((len(numbers), *picture.shape), picture.dtype)
        out[i] = picture
    return out


def _has_luma_plane(frame: Any) -> bool:
    """Whether it is in colour, with its brightness as a plane of bytes."""
    layout = frame.format
    return layout.name.startswith(("yuv", "nv")) and layout.is_planar and layout.components[0].bits == 8


def _pixel_format(frame: Any) -> str:
    """Grey keeps its own values. Colour of more than 8 bits is stretched to 16."""
    layout = frame.format
    deep = max(component.bits for component in layout.components) > 8
    if layout.name == "pal8":  # how ImageJ and many cameras write 8-bit grey
        palette = frame.to_ndarray()[1]
        return "rgb24" if np.ptp(palette[:, 1:], axis=1).any() else "gray"
    if layout.name.startswith("gray"):
        return layout.name
    if len(layout.components) <= 2:
        return "gray16le" if deep else "gray"
    return "rgb48le" if deep else "rgb24"


def _orientation(frame: Any) -> tuple[bool, tuple[int, int]]:
    """Whether to swap rows and columns, then the direction of each, from the display matrix (turns and mirrors)."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
    transposed = abs(b) > abs(a)
    down, right = (b, c) if transposed else (d, a)
    return transposed, (-1 if down < 0 else 1, -1 if right < 0 else 1)
