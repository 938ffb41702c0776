"""Video, through PyAV: upright, and in the colours and depth that it was recorded in."""

import threading
from pathlib import Path
from typing import Any

import numpy as np
from av.video.reformatter import VideoReformatter

from napari_spacetime.io.formats.stack import Key, Stack, check_series
from napari_spacetime.io.formats.video_decoder import Decoder
from napari_spacetime.io.formats.video_index import build_index


def open_stack(path: Path, series: int) -> Stack:
    """Index the video and decode its first frame, which decides size, orientation and type.

    Parameters
    ----------
    path : Path
    series : int
        Always 0.

    Returns
    -------
    Stack
    """
    check_series(series, 1)
    index = build_index(path)
    frames = _Frames(Decoder(path, index))
    first = frames.picture(0)
    axes = "tyxs" if first.ndim == 3 else "tyx"
    return Stack(frames.read, (index.frames, *first.shape), first.dtype, axes, index.geometry)


class _Frames:
    """Converts on the caller's thread, so that a cursor of the decoder is held only for decoding."""

    def __init__(self, decoder: Decoder) -> None:
        self.decoder = decoder
        first = decoder.get(0)[0]
        self.target = {"width": first.width, "height": first.height, "format": _pixel_format(first)}
        self.transposed, self.steps = _orientation(first)
        self._local = threading.local()

    def picture(self, t: int) -> np.ndarray:
        if not hasattr(self._local, "reformatter"):
            self._local.reformatter = VideoReformatter()
        frame, lock = self.decoder.get(t)
        with lock:
            if self.target["format"] == "gray" and frame.format.name == "pal8":
                indices, palette = frame.to_ndarray()  # FFmpeg would go through video range, and lose a level
                pixels = palette[:, 2].take(indices)
            else:
                pixels = self._local.reformatter.reformat(frame, threads=1, **self.target).to_ndarray()
        return (pixels.swapaxes(0, 1) if self.transposed else pixels)[:: self.steps[0], :: self.steps[1]]

    def read(self, key: Key) -> np.ndarray:
        numbers = range(self.decoder.index.frames)[key[0]]
        assert isinstance(numbers, range)
        out = np.empty(0)
        for i, t in enumerate(numbers):
            picture = self.picture(t)[key[1:]]
            if i == 0:
                out = np.empty((len(numbers), *picture.shape), picture.dtype)
            out[i] = picture
        return out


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
