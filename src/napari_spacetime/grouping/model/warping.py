"""Turning, mirroring and zooming a view: to vary what is taught, and to reach a scale between two binnings."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from scipy import ndimage as ndi

from napari_spacetime.grouping.pixels.views import View
from napari_spacetime.grouping.plan import SQUARE

_PICTURES = ("grey", "nearest", "background", "half", "others", "run", "unaligned", "level")
"""The parts of a view that hold brightness."""


@dataclass(frozen=True, eq=False)
class Warp:
    """The place `p` of a new frame shows the place `matrix @ p + offset` of the old. Places count from the corner."""

    matrix: np.ndarray
    offset: np.ndarray
    shape: tuple[int, ...]
    """That of the new frame."""

    @classmethod
    def zoom(cls, frame: tuple[int, ...], factor: float) -> Self:
        """The whole of a `frame`, with `factor` times as many pixels along each side."""
        shape = np.ceil(np.multiply(frame, factor) / SQUARE).astype(int) * SQUARE
        return cls(np.eye(2) / factor, np.zeros(2), tuple(shape.tolist()))

    def picture(self, picture: np.ndarray, pixel: int = 1, order: int = 1) -> np.ndarray:
        """A (y, x) `picture` whose places are `pixel` wide. Beyond its edges it is mirrored."""
        offset = self.offset / pixel + self.matrix.sum(1) / 2 - 0.5
        shape = tuple(side // pixel for side in self.shape)
        return ndi.affine_transform(picture, self.matrix, offset, shape, order=order, mode="reflect")

    def view(self, view: View) -> View:
        """All the pictures of a `view`, and its camera's motion."""
        names = [field.name for field in fields(view) if field.name not in ("pan", "spans")]
        warped = _changed(view, names, lambda picture: self.picture(picture, len(view.grey) // len(picture)))
        slope = view.pan[:, :2]
        pan = np.linalg.solve(self.matrix, np.c_[slope @ self.matrix, slope @ self.offset + view.pan[:, 2]])
        return replace(warped, pan=pan)


def _changed(view: View, names: Iterable[str], change: Callable[[np.ndarray], np.ndarray]) -> View:
    parts: dict[str, Any] = {name: value for name in names if (value := getattr(view, name)) is not None}
    parts = {name: list(map(change, part)) if isinstance(part, list) else change(part) for name, part in parts.items()}
    return replace(view, **parts)


def relit(view: View, gain: float, level: float) -> View:
    """The `view` of a sample with `gain` times the contrast, which is brighter by `level`."""
    lit = _changed(view, _PICTURES, lambda picture: picture * np.float32(gain) + np.float32(level))
    if not view.variation:
        return lit
    mean, *spreads, travel = (plane * np.float32(gain) for plane in view.variation)
    return replace(lit, variation=[mean + np.float32(level), *spreads, travel])


def _one_sided(pairs: Sequence[Any], side: int) -> list[Any]:
    return [one for one in pairs[side::2] for _ in range(2)]


def at_an_end(view: View, side: int) -> View:
    """The `view` as at an end of the clip: it is compared only with earlier frames, or with `side` 1, later ones."""
    nearest, others, spans = (_one_sided(pairs, side) for pairs in (view.nearest, view.others, view.spans))
    return replace(view, nearest=nearest, others=others, spans=tuple(spans))


def backwards(view: View) -> View:
    """The `view` of the clip when it is played in reverse."""
    return replace(view, run=view.run[::-1], pan=-view.pan, spans=tuple(-span for span in view.spans))
