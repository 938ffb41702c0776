"""The frames that an export goes through: those of its volume, in bounded memory, and the footage under them."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image

from napari_spacetime.core.clip import Clip, Geometry, as_clip
from napari_spacetime.core.lazy import Volume, fetch
from napari_spacetime.core.parts import part_under
from napari_spacetime.core.progress import Progress
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.formats.pictures import list_pictures
from napari_spacetime.io.source import open_clip
from napari_spacetime.io.suffixes import format_of

STAGE = "Exporting"
_BLOCK_PIXELS = 2**22
_BLOCK_FRAMES = 16
_JPEG_QUALITY = 95
_ORIENTATION = 0x0112
"""The EXIF tag by which a picture is turned on opening. Few data loaders heed it."""


def each_frame(
    volume: Volume, frames: Iterable[int] | None, progress: Progress, time_axis: int = 0
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield `frames`, or all, with their numbers. Neighbours are read together, since lazy ones share work."""
    length = volume.shape[time_axis]
    wanted = np.arange(length) if frames is None else np.unique(np.fromiter(frames, int))
    if not wanted.size:
        raise SpacetimeError("There is no frame to export: none is checked or holds a label.")
    if wanted[0] < 0 or wanted[-1] >= length:
        raise SpacetimeError(f"Frames {wanted[0]} to {wanted[-1]} are not within the {length} frames.")
    step = int(np.clip(_BLOCK_PIXELS // (volume.shape[time_axis + 1] * volume.shape[time_axis + 2]), 1, _BLOCK_FRAMES))
    done = 0
    for run in np.split(wanted, np.flatnonzero(np.diff(wanted) > 1) + 1):
        for start in range(run[0], run[-1] + 1, step):
            block = fetch(volume, (*[slice(None)] * time_axis, slice(start, min(start + step, int(run[-1]) + 1))))
            for t, frame in enumerate(np.moveaxis(block, time_axis, 0), start):
                progress(STAGE, done / wanted.size)
                done += 1
                yield t, frame
    progress(STAGE, 1.0)


def check_labels(labels: Volume) -> None:
    """Refuse what is not a (t, y, x) volume of whole numbers."""
    if len(labels.shape) != 3 or np.dtype(labels.dtype).kind not in "bui":
        raise SpacetimeError(f"Labels are (t, y, x) whole numbers, not {tuple(labels.shape)} {labels.dtype}.")


def place_note(geometry: Geometry | None) -> dict[str, Any]:
    """Where an export lies in its source, as `read_truth` finds it again. Empty if that is not known."""
    return {"origin": list(map(int, geometry.origin)), "downscale": int(geometry.downscale)} if geometry else {}


def source_clip(geometry: Geometry) -> Clip:
    """Open the whole clip that a result was made from, if its file is still what it was."""
    source = geometry.source
    if not (source and source.path):
        raise SpacetimeError("The result was not made from a file; pass its frames as clip=.")
    clip = open_clip(source.path, **source.keywords())
    if source.same_footage(clip.geometry.source) is False:
        raise SpacetimeError(f"{source.path} has changed since the result was made; pass its frames as clip=.")
    return clip


def footage(result: Any, clip: Any) -> Clip:
    """The frames that `result` covers: of `clip`, or else of the file that it was made from."""
    return part_under(as_clip(source_clip(result.geometry) if clip is None else clip), result.geometry, result.shape)


class Pictures:
    """The frames under labels of a (t, y, x) `shape`, and what their source calls them.

    `clip` is those frames, or a clip that they are a part of. By default it is the file that `geometry` names.
    """

    def __init__(self, geometry: Geometry | None, shape: tuple[int, ...], clip: Any = None) -> None:
        self._geometry, self._shape, self._given = geometry or Geometry(), tuple(shape), clip
        self.first, self.fps = self._geometry.origin[0], self._geometry.fps

    @cached_property
    def _file(self) -> Clip | None:
        with suppress(SpacetimeError):
            return source_clip(self._geometry)
        return None

    @cached_property
    def clip(self) -> Clip | None:
        """The frames under the labels, or None if they cannot be had."""
        whole = self._file if self._given is None else as_clip(self._given)
        if whole is None or whole.shape == self._shape:
            return whole
        try:
            return part_under(whole, self._geometry, self._shape)
        except SpacetimeError:
            if self._given is None:
                return None
            raise

    @cached_property
    def files(self) -> list[Path]:
        """Each frame's own picture, if the source is a folder with one for each. Otherwise empty."""
        path = Path(self._geometry.source.path or "") if self._geometry.source else None
        if path is None or not (path.name and path.is_dir() and format_of(path) == "pictures") or self._file is None:
            return []
        files = list_pictures(path)
        part = files[self.first : self.first + self._shape[0]]
        return part if len(files) == self._file.shape[0] and len(part) == self._shape[0] else []

    def stem(self, t: int) -> str:
        """The name of frame `t` without a suffix: its picture's or, as in DAVIS, its number in five digits or more."""
        if self.files:
            return self.files[t].stem
        return f"{self.first + t:0{max(len(str(self.first + self._shape[0] - 1)), 5)}}"

    def is_as_stored(self, t: int) -> bool:
        """Whether the labels of frame `t` lie on its own picture, pixel for pixel."""
        if not self.files or self._file is None or self._file.shape[1:] != self._shape[1:]:
            return False
        if self.files[t].suffix.lower() in (".tif", ".tiff"):
            return True
        with Image.open(self.files[t]) as picture:
            return picture.getexif().get(_ORIENTATION, 1) == 1

    def read(self, t: int) -> np.ndarray:
        """The pixels of frame `t`."""
        assert self.clip is not None
        return fetch(self.clip.data, t)

    def write(self, t: int, folder: Path, stem: str | None = None) -> Path:
        """Write frame `t`: a copy of its own picture, a JPEG from an 8-bit video, or else a lossless PNG or TIFF."""
        stem = stem or self.stem(t)
        if self.is_as_stored(t):
            return Path(shutil.copyfile(self.files[t], folder / f"{stem}{self.files[t].suffix}"))
        pixels, source = self.read(t), self._geometry.source
        if pixels.dtype == np.uint8 and source and source.path and format_of(Path(source.path)) == "video":
            Image.fromarray(pixels).save(file := folder / f"{stem}.jpg", quality=_JPEG_QUALITY)
        elif pixels.dtype == np.uint8 or (pixels.dtype == np.uint16 and pixels.ndim == 2):
            Image.fromarray(pixels).save(file := folder / f"{stem}.png", compress_level=1)
        else:
            tifffile.imwrite(file := folder / f"{stem}.tif", pixels, photometric="rgb" if pixels.ndim == 3 else None)
        return file
