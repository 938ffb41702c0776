"""Which footage a clip or a result comes from, in a form that can be saved and checked later."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from napari_spacetime.core.lazy import Volume, fetch
from napari_spacetime.errors import SpacetimeError

_PIECES, _PIECE_BYTES = 64, 2**15
"""A file is known by this many evenly spaced pieces: 2 MiB in all, which take a few milliseconds to read."""
_SAMPLED_FRAMES, _SAMPLED_SIDE = 8, 128
"""Frames in memory are known by a grid of this many frames, rows and columns."""


@dataclass(frozen=True)
class Provenance:
    """The file that frames were read from, which of its images they are, and a digest of what it held.

    Examples
    --------
    >>> frames = np.arange(5 * 8 * 8).reshape(5, 8, 8)
    >>> Provenance.of_frames(frames).conflicts(Provenance.of_frames(frames.copy()))
    False
    >>> Provenance.of_frames(frames).conflicts(Provenance.of_frames(frames[::-1]))
    True
    """

    path: str | None = None
    """None for frames that came from no file."""
    series: int = 0
    channel: int = 0
    plane: int | str | None = None
    """A plane's number or a projection's name. None if there is only one plane."""
    contents: str | None = None
    """"bytes:" and a digest of the file, or "pixels:" and a digest of the frames. None if it is not known."""

    @classmethod
    def of_frames(cls, frames: Volume) -> Self:
        """The provenance of (t, y, x[, colour]) frames that came from no file."""
        return cls(contents=_digest_pixels(frames))

    @classmethod
    def of_file(cls, path: Path, series: int, channel: int, plane: int | str | None, frames: Volume) -> Self:
        """The provenance of the `frames` that were opened from `path`.

        A file is known by its bytes, since seeking in a video is slow. A folder is known by its frames, since other
        files in it may come and go.
        """
        contents = None
        with suppress(OSError, SpacetimeError):  # whoever reads the damaged frame will report it
            contents = _digest_bytes(path) if path.is_file() else _digest_pixels(frames)
        return cls(str(path), series, channel, plane, contents)

    def conflicts(self, other: "Provenance | None") -> bool:
        """Whether `other` is known to be other footage. The channels and planes of one series are the same footage."""
        if other is None:
            return False
        ours, theirs = self.contents or "", other.contents or ""
        if self.path and other.path and self.series != other.series:
            return True
        same_pixels_expected = (self.channel, self.plane) == (other.channel, other.plane)
        if ours[:6] == theirs[:6] == "bytes:" or (ours[:7] == theirs[:7] == "pixels:" and same_pixels_expected):
            return ours != theirs
        return bool(self.path and other.path) and Path(self.path or "").name != Path(other.path or "").name


def _digest_bytes(file: Path) -> str:
    size = file.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with file.open("rb") as opened:
        for start in range(0, size, max(size // _PIECES, _PIECE_BYTES)):
            opened.seek(start)
            digest.update(opened.read(_PIECE_BYTES))
    return f"bytes:{digest.hexdigest()[:32]}"


def _digest_pixels(frames: Volume) -> str:
    length, height, width = map(int, frames.shape[:3])
    count = _SAMPLED_FRAMES if isinstance(frames, np.ndarray) else 3  # each lazy frame has to be read whole
    digest = hashlib.sha256(repr((length, height, width)).encode())
    for t in np.linspace(0, length - 1, count).round().astype(int).tolist():
        grid = fetch(frames, t)[:: height // _SAMPLED_SIDE + 1, :: width // _SAMPLED_SIDE + 1]
        digest.update(np.ascontiguousarray(grid, "<f8").data)
    return f"pixels:{digest.hexdigest()[:32]}"
