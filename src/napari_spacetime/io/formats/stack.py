"""What a format's module returns from `open_stack(path, series)`, and the rules that all formats share."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from napari_spacetime.core.geometry import Geometry
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.settings.quantities import LARGEST, LENGTHS, length_unit, seconds_in

Key = tuple[int | slice, ...]

_LARGEST_MICROSCOPE_PIXEL = 1e-3
"""In metres."""
_MOST_SERIES = 10**5
"""And channels. A plate of 1,536 wells with 25 fields in each has 38,400."""
POSITION = "p"
"""The letter of an axis of positions, wells, tiles, views, or anything else that makes separate series."""
FEW_CHANNELS = 4
"""An axis that is longer, and has no names, may well be something else."""
_LETTERS = {letter: letter.lower() for letter in "TCZYXS"} | dict.fromkeys("IQ", "q") | dict.fromkeys("EλΛ", "w")
"""Ours for the axes of tifffile and liffile. "w" is a spectrum's."""


@dataclass(frozen=True)
class Stack:
    """The pixels of one series of a file, unread."""

    read: Callable[[Key], np.ndarray]
    """Takes one index per axis: a slice for time, "y" and "x", and a slice or an integer for others. Thread-safe."""
    shape: tuple[int, ...]
    dtype: np.dtype
    axes: str
    """A letter per axis: "t", "c", "z", "y", "x", "s" for colour samples, and "q" where the file does not say."""
    geometry: Geometry = field(default_factory=Geometry)
    channels: tuple[str, ...] = ()
    series_names: tuple[str, ...] = ("",)
    """One for each series of the file, empty where it has none."""
    notes: tuple[str, ...] = ()
    """Sentences on what was assumed or left out."""
    palette: np.ndarray | None = None
    """The colour or grey level of each pixel value, if the values themselves mean nothing."""
    own_series: int = 0
    """In a set of files, the first series of which the file that was named holds a part."""
    is_bare: bool = False
    """Whether `axes` are only a guess from the shape."""
    read_luma: Callable[[Key], np.ndarray] | None = None
    """Reads the brightness, by an index of (t, y, x), where the file stores that apart from the colours."""


def converted(stack: Stack, convert: Callable[[np.ndarray], np.ndarray]) -> Stack:
    """The stack of a file that stores its values in another form, which `convert` undoes."""
    return replace(stack, read=lambda key: convert(stack.read(key)), dtype=convert(np.zeros(1, stack.dtype)).dtype)


def picture_reader(pictures: np.ndarray, read_picture: Callable[[Any], np.ndarray]) -> Callable[[Key], np.ndarray]:
    """The `Stack.read` of pictures that are read one by one. `pictures` has the axes that come before a picture's."""

    def read(key: Key) -> np.ndarray:
        wanted = pictures[(*key[: pictures.ndim], ...)]
        parts = np.stack([read_picture(picture)[key[pictures.ndim :]] for picture in wanted.flat])
        return parts.reshape(wanted.shape + parts.shape[1:])

    return read


def own_axes(letters: Iterable[str]) -> str:
    """Translate a library's letters. A spectrum is the channels if there are none; all other axes make series."""
    axes = "".join(_LETTERS.get(letter, POSITION) for letter in letters)
    return (axes if "c" in axes else axes.replace("w", "c", 1)).replace("w", POSITION)


def check_count(count: int, things: str, most: int = _MOST_SERIES) -> None:
    """Refuse a number that only a damaged header would state, before anything is made for each."""
    if not 0 <= count <= most:
        raise SpacetimeError(f"The file states {count:,} {things}, and the limit is {most:,}; it is probably damaged.")


def check_series(series: int, count: int) -> None:
    """Refuse a series that the file does not have."""
    if not 0 <= series < count:
        raise SpacetimeError(f"There is no series {series}: the file has {count}, counted from 0.")


def choose_series(images: Sequence[tuple[str, str, tuple[int, ...]]], series: int, open_image: Callable) -> Stack:
    """Count each `POSITION` of each of a file's images as a series, and open one, without its axes of positions.

    `images` are (name, axes, shape), and `open_image` gives the `Stack` of one, with all its axes, from its number.
    """
    for _, axes, shape in images:
        check_count(math.prod(size for axis, size in zip(axes, shape, strict=True) if axis == POSITION), "positions")
    found = [
        (number, at, " ".join(filter(None, [name, *(f"position {i}" for i in at)])))
        for number, (name, axes, shape) in enumerate(images)
        for at in np.ndindex(*(size for axis, size in zip(axes, shape, strict=True) if axis == POSITION))
    ]
    check_series(series, len(found))
    number, at, _ = found[series]
    stack: Stack = replace(open_image(number), series_names=tuple(name for _, _, name in found))
    if not at:
        return stack

    def read(key: Key) -> np.ndarray:
        positions, others = iter(at), iter(key)
        return stack.read(tuple(next(positions if axis == POSITION else others) for axis in stack.axes))

    shape = tuple(size for axis, size in zip(stack.axes, stack.shape, strict=True) if axis != POSITION)
    return replace(stack, read=read, shape=shape, axes=stack.axes.replace(POSITION, ""))


def calibration(interval: tuple[Any, Any], height: tuple[Any, Any], width: tuple[Any, Any]) -> Geometry:
    """Make a geometry from pairs of a value and a unit as a file spells them, such as ("50", "ms").

    What is absent, not positive or in an unknown unit stays unknown. Lengths are in the unit of the width, or in
    micrometres if that is metres, in which vendors state every length.
    """
    step, y, x = (_positive(value) for value, _ in (interval, height, width))
    seconds, y_unit, x_unit = seconds_in(interval[1]), length_unit(height[1]), length_unit(width[1])
    fps = 1 / (step * seconds) if step and seconds else None
    if not (y and x and y_unit and x_unit):
        return Geometry(fps)
    unit = "micrometer" if x_unit == "meter" and x < _LARGEST_MICROSCOPE_PIXEL else x_unit
    y, x = (size * (LENGTHS[own][1] / LENGTHS[unit][1]) for size, own in ((y, y_unit), (x, x_unit)))
    return Geometry(fps, (y, x), unit)


def _positive(value: Any) -> float | None:
    try:
        return float(value) if 1 / LARGEST < float(value) < LARGEST else None
    except (TypeError, ValueError, OverflowError):
        return None
