"""What a format's module returns."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from napari_spacetime.core.clip import Geometry
from napari_spacetime.errors import SpacetimeError

Key = tuple[int | slice, ...]

# Keys are lower case. ImageJ lets users type any unit, and writes a micro sign as an escape.
_LENGTHS = {
    spelling: name
    for name, spellings in {
        "angstrom": ("å", "\\u00c5"),
        "nanometer": ("nm",),
        "micrometer": ("um", "µm", "μm", "\\u00b5m", "micron"),
        "millimeter": ("mm",),
        "centimeter": ("cm",),
        "meter": ("m",),
        "kilometer": ("km",),
        "inch": ("in", "inches"),
    }.items()
    for spelling in (name, name.replace("meter", "metre"), *spellings)
}
_SECONDS = {
    spelling: seconds
    for seconds, spellings in {
        1e-9: ("ns", "nanosecond"),
        1e-6: ("us", "µs", "μs", "\\u00b5s", "usec", "microsecond"),
        1e-3: ("ms", "msec", "millisecond"),
        1.0: ("s", "sec", "second"),
        60.0: ("min", "minute"),
        3600.0: ("h", "hr", "hour"),
        86400.0: ("d", "day"),
    }.items()
    for spelling in spellings
}


@dataclass(frozen=True)
class Stack:
    """A file's pixels, unread."""

    read: Callable[[Key], np.ndarray]
    """Takes one index per axis: a slice for time, "y", "x" and "s", and an integer for the others. Thread-safe."""
    shape: tuple[int, ...]
    dtype: np.dtype
    axes: str
    """A letter per axis: "t", "c", "z", "y", "x", "s" for colour samples, and "q" where the file does not say."""
    geometry: Geometry = field(default_factory=Geometry)
    channels: tuple[str, ...] = ()
    series_count: int = 1


def guess_axes(shape: tuple[int, ...]) -> str:
    """Axes of a bare array: time first, then channels and planes, and a last axis of 3 or 4 as colour."""
    picture = "yxs" if (len(shape) > 2 and shape[-1] in (3, 4)) or (len(shape) > 3 and shape[-1] == 1) else "yx"
    if not 0 <= len(shape) - len(picture) <= 3:
        raise SpacetimeError(f"An array of shape {shape} is not a series of frames.")
    return "tcz"[: len(shape) - len(picture)] + picture


def check_series(series: int, count: int) -> None:
    """Refuse a series that the file does not have."""
    if not 0 <= series < count:
        raise SpacetimeError(f"There is no series {series}: the file has {count}, counted from 0.")


def calibration(interval: Any, time_unit: Any, size: tuple[Any, Any], length_unit: Any) -> Geometry:
    """Geometry from a file's metadata. A value that is absent, not positive or in an unknown unit stays unknown."""
    seconds, unit = _look_up(_SECONDS, time_unit), _look_up(_LENGTHS, length_unit)
    step, y, x = (_positive(value) for value in (interval, *size))
    fps = 1 / (step * seconds) if step and seconds else None
    return Geometry(fps, (y, x), unit) if y and x and unit else Geometry(fps)


def _look_up(table: dict[str, Any], spelling: Any) -> Any:
    text = str(spelling).strip().lower()
    return table.get(text) or table.get(text.removesuffix("s"))


def _positive(value: Any) -> float | None:
    try:
        return float(value) if 0 < float(value) < math.inf else None
    except (TypeError, ValueError):
        return None
