"""The frames that exported labels lie on, and what their source calls them."""

import shutil
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image

from napari_spacetime.core.clip import Clip, Geometry, as_clip
from napari_spacetime.core.lazy import fetch
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.formats.pictures import list_pictures
from napari_spacetime.io.source import open_clip
from napari_spacetime.io.suffixes import format_of

_JPEG_QUALITY = 95
_ORIENTATION = 0x0112
"""The EXIF tag by which a picture is turned on opening. Few data loaders heed it."""


class Pictures:
    """The source of a (t, y, x) volume of labels.

    Parameters
    ----------
    geometry
        Where the labels lie in their source.
    shape
        That of the labels.
    clip
        Their frames, or the whole clip that they are a part of. By default, the file that `geometry` names.
    """

    def __init__(self, geometry: Geometry | None, shape: tuple[int, ...], clip: Any = None) -> None:
        self._geometry, self._shape, self._given = geometry or Geometry(), tuple(shape), clip
        self.first, self.fps = self._geometry.origin[0], self._geometry.fps

    @cached_property
    def _file(self) -> Clip | None:
        """The whole source, if its file is still what it was."""
        source = self._geometry.source
        if source and source.path:
            with suppress(SpacetimeError):
                clip = open_clip(source.path, **source.keywords())
                return clip if source.same_footage(clip.geometry.source) is not False else None
        return None

    @cached_property
    def clip(self) -> Clip | None:
        """The frames under the labels, or None if they cannot be had."""
        whole = self._file if self._given is None else as_clip(self._given)
        if whole is None or whole.shape == self._shape:
            return whole
        (t, y, x), step, (length, rows, columns) = self._geometry.origin, self._geometry.downscale, self._shape
        with suppress(SpacetimeError):
            part = whole.select((t, t + length), (y, y + rows * step, x, x + columns * step), step)
            if part.shape == self._shape:
                return part
        if self._given is None:
            return None
        raise SpacetimeError(f"The clip has the shape {whole.shape}, and the labels have {self._shape}.")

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
