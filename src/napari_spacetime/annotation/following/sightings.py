"""What a sweep saw of each label, kept on disk until the other sweep is done, and reconciling the two."""

import zlib
from dataclasses import dataclass
from functools import reduce
from typing import IO, NamedTuple

import numpy as np
from pydantic import TypeAdapter

from napari_spacetime.annotation.following.windows import SearchWindow
from napari_spacetime.annotation.shapes import overlap
from napari_spacetime.core.box import Box

ALIKE = 0.3
"""Two masks that overlap less than this are of different things."""
_LEVELS = 32
"""Chances are kept in this many steps, which compress well."""


@dataclass
class Leg:
    """One label's way from a key to the frame `end`."""

    key: int
    end: int
    arrival: float
    """Its overlap with the drawn mask if it ends on another key, which is 0 until it is there. Otherwise 1."""


class Detection(NamedTuple):
    """One thing in one frame."""

    window: SearchWindow
    chances: bytes
    confidence: float

    @classmethod
    def of(cls, window: SearchWindow, chance: np.ndarray, confidence: float) -> "Detection":
        """From each cell's `chance` of belonging to the thing."""
        return cls(window, zlib.compress(np.rint(_LEVELS * chance).astype(np.uint8).tobytes(), 1), confidence)

    @classmethod
    def on_pixels(cls, box: Box, chance: np.ndarray, confidence: float) -> "Detection":
        """From the `chance` of each pixel of a `box`."""
        return cls.of(SearchWindow(box.top, box.left, 1, box.shape), chance, confidence)

    def chance(self, box: Box) -> np.ndarray:
        """The chances on the pixels of a `box` that holds the window."""
        cells = np.frombuffer(zlib.decompress(self.chances), np.uint8).reshape(self.window.shape)
        own, out = self.window.box((box.bottom, box.right)), np.zeros(box.shape, np.float32)
        out[own.within(box)] = self.window.spread(cells * np.float32(1 / _LEVELS), own)
        return out


@dataclass
class Sighting:
    """One label in one frame of a sweep."""

    detections: list[Detection]
    doubt: float = 0.0
    """The sum of what the confidence has fallen short of 1 since the key."""
    lost: bool = False
    """Whether a thing was lost in this very frame."""

    @property
    def confidence(self) -> float:
        """That of its least certain thing, or 0 if it has none."""
        return min((one.confidence for one in self.detections), default=0.0)

    def chance(self, box: Box) -> np.ndarray:
        """The label's chances on the pixels of a `box` that holds all its windows."""
        return reduce(np.maximum, (one.chance(box) for one in self.detections), np.zeros(box.shape, np.float32))


_AS_JSON = TypeAdapter(dict[int, Sighting], config={"ser_json_bytes": "base64", "val_json_bytes": "base64"})


class Shelf:
    """Sightings by sweep and frame, in a nameless temporary `file`, so that memory does not grow with the clip."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._offsets: dict[tuple[int, int], int] = {}

    def put(self, way: int, t: int, sightings: dict[int, Sighting]) -> None:
        """Keep what the sweep that goes this `way` saw of each label in frame `t`."""
        self._offsets[way, t] = self._file.seek(0, 2)
        self._file.write(_AS_JSON.dump_json(sightings) + b"\n")

    def get(self, way: int, t: int) -> dict[int, Sighting]:
        """What was put, if anything."""
        if (way, t) not in self._offsets:
            return {}
        self._file.seek(self._offsets[way, t])
        return _AS_JSON.validate_json(self._file.readline())


def agreed(seen: list[tuple[Leg, Sighting]], legs: int, shape: tuple[int, ...]) -> tuple[Box, np.ndarray, float]:
    """A box, a label's chances in it, and the confidence, from those of the one or two `legs` that have `seen` it."""
    box = reduce(Box.join, (one.window.box(shape) for _, sighting in seen for one in sighting.detections))
    chances, sure = [sighting.chance(box) for _, sighting in seen], [sighting.confidence for _, sighting in seen]
    if len(seen) == 1:
        return box, chances[0], sure[0] * (1 if legs == 1 else 0.5 + 0.5 * seen[0][0].arrival)
    # A sweep counts for more the less doubt it has gathered, and the better it arrives at the other key.
    weights = np.array([(leg.arrival + 0.1) * one.confidence / (one.doubt + 0.3) for leg, one in seen])
    agreement, share = overlap(*(chance > 0.5 for chance in chances)), weights[1] / weights.sum()
    share = float(share if agreement > ALIKE else share > 0.5)
    confidence = sure[0] + share * (sure[1] - sure[0])
    trust = max(agreement, 2 * abs(weights[1] / weights.sum() - 0.5))
    return box, chances[0] + share * (chances[1] - chances[0]), confidence * (0.5 + 0.5 * trust)
