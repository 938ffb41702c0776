"""Which footage a clip or a result comes from, in a form that can be saved and checked later."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from napari_spacetime.core.lazy import Volume, fetch
from napari_spacetime.errors import SpacetimeError

_PIECES, _PIECE_BYTES = 64, 2**15
"""A file is known by this many evenly spaced pieces: 2 MiB in all, which take a few milliseconds to read."""
_SAMPLED_FRAMES, _SAMPLED_SIDE = 5, 128
"""Other frames are known by a grid of this many frames, rows and columns."""


@dataclass(frozen=True)
class Provenance:
    """The file that frames were read from, which of its images they are, and a digest of what it held.

    Examples
    --------
    >>> frames = np.arange(5 * 8 * 8).reshape(5, 8, 8)
    >>> Provenance.of_frames(frames).same_footage(Provenance.of_frames(frames.copy()))
    True
    >>> Provenance.of_frames(frames).same_footage(Provenance.of_frames(frames[::-1]))
    False
    """

    path: str | None = None
    """None for frames that came from no file."""
    series: int = 0
    channel: int = 0
    plane: int | str | None = None
    """A plane's number or a projection's name. None if there is only one plane."""
    contents: str | None = None
    """The word "bytes:" and a digest of the file, or "pixels:" and a digest of the frames. None if it is not known."""
    time_axis: str | None = None
    """The axis that was taken for time, in a file that has no time axis."""

    @classmethod
    def of_frames(cls, frames: Volume) -> Self:
        """The provenance of (t, y, x[, colour]) frames that came from no file."""
        return cls(contents=_digest_pixels(frames))

    @classmethod
    def of_file(
        cls,
        path: Path,
        series: int,
        channel: int,
        plane: int | str | None,
        frames: Volume,
        time_axis: str | None = None,
    ) -> Self:
        """The provenance of the `frames` that were opened from `path`.

        A file is known by its bytes, since seeking in a video is slow. A folder is known by its frames, since other
        files in it may come and go.
        """
        contents = None
        with suppress(OSError, SpacetimeError):  # whoever reads the damaged frame will report it
            contents = _digest_bytes(path) if path.is_file() else _digest_pixels(frames)
        return cls(str(path), series, channel, plane, contents, time_axis)

    def same_footage(self, other: "Provenance | None") -> bool | None:
        """Whether `other` is the same series of the same recording, in any channel or plane. None if nothing tells."""
        if other is None:
            return None
        if self.path and other.path and self.series != other.series:
            return False
        methods = {(one.contents or "").partition(":")[0] for one in (self, other)}
        if methods == {"bytes"} or (methods == {"pixels"} and self.image == other.image):
            return self.contents == other.contents
        return self.path == other.path if self.path and other.path else None

    def keywords(self) -> dict[str, Any]:
        """The keywords with which `open_clip` opens these frames of `path`."""
        chosen = {"series": self.series, "channel": self.channel or None, "plane": self.plane}
        return {name: value for name, value in (chosen | {"time_axis": self.time_axis}).items() if value is not None}

    @property
    def image(self) -> tuple[int, int | str | None, str | None]:
        """Which frames of a series these are: the channel, the plane and the axis of time."""
        return self.channel, self.plane, self.time_axis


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
    digest = hashlib.sha256(repr((length, height, width)).encode())
    for t in np.linspace(0, length - 1, _SAMPLED_FRAMES).round().astype(int).tolist():
        grid = fetch(frames, t)[:: height // _SAMPLED_SIDE + 1, :: width // _SAMPLED_SIDE + 1]
        digest.update(np.ascontiguousarray(grid, "<f8").data)
    return f"pixels:{digest.hexdigest()[:32]}"
