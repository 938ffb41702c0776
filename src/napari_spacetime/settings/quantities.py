"""Lengths and times as people type them and as files spell them, such as "10 min", "200 fps" or "650 nm"."""

import math
import re
from numbers import Real
from typing import Any

from napari_spacetime.errors import SpacetimeError

LENGTHS = {
    "picometer": ("pm", 1e-6),
    "angstrom": ("Å", 1e-4),
    "nanometer": ("nm", 1e-3),
    "micrometer": ("µm", 1.0),
    "millimeter": ("mm", 1e3),
    "centimeter": ("cm", 1e4),
    "inch": ("in", 25400.0),
    "meter": ("m", 1e6),
    "kilometer": ("km", 1e9),
}
"""OME's name for each unit of length, with its symbol and its size in micrometres."""

# Keys are lower case. ImageJ lets users type any unit, and writes a micro sign as an escape.
_LENGTH_NAMES = {
    spelling.lower(): name
    for name, (symbol, _) in LENGTHS.items()
    for spelling in (name, name.replace("meter", "metre"), symbol)
} | dict.fromkeys(("um", "μm", "\\u00b5m", "micron"), "micrometer")
_LENGTH_NAMES |= {"\\u00c5": "angstrom", "inches": "inch"}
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
_HERTZ = {"": 1.0, "fps": 1.0, "hz": 1.0, "khz": 1e3, "kfps": 1e3}
LARGEST = 1e30
"""No calibration is this large, or as small as its inverse, and within those bounds no conversion overflows."""
_LONGEST_TEXT = 100
"""The time to refuse a text grows with the square of its length."""

# A comma is a decimal mark unless it could separate thousands, as in 1,000.
_NUMBER = r"(?![1-9]\d{0,2},\d{3}(?!\d))(?:\d+[.,]?\d*|\.\d+)(?:e[+-]?\d+)?"
_QUANTITY = re.compile(rf"({_NUMBER})(?:\s*/\s*({_NUMBER}))?\s*(\D*)")


def length_unit(spelling: Any) -> str | None:
    """The key of `LENGTHS` that a symbol or a name, in any case, stands for, or None if it is no length.

    >>> length_unit("microns")
    'micrometer'
    """
    return _look_up(_LENGTH_NAMES, spelling)


def seconds_in(spelling: Any) -> float | None:
    """The seconds that a symbol or a name, in any case, stands for, or None if it is no time.

    >>> seconds_in("min")
    60.0
    """
    return _look_up(_SECONDS, spelling)


def frame_rate(value: Any) -> float:
    """Frames a second, from a number of them, or from text that gives a rate or the time between frames.

    >>> frame_rate("200 fps"), frame_rate("50 ms"), frame_rate("30/min")
    (200.0, 20.0, 0.5)
    """
    number, unit = _split(value)
    unit = re.sub(r"\s*(/|per |a )\s*frame$", "", unit)
    per = re.fullmatch(r"(?:frames?|f)?\s*(?:/|per |an? )\s*(\w+)", unit)
    if number and unit in _HERTZ:
        return number * _HERTZ[unit]
    if number and (seconds := seconds_in(per[1] if per else unit)):
        return number / seconds if per else 1 / (number * seconds)
    raise SpacetimeError(
        f"The frame rate must be a positive number of frames a second, or a time such as “10 min”, not {value!r}."
    )


def pixel_size(value: Any) -> tuple[float, float]:
    """Height and width in micrometres, from a number of those, from text, or from a (y, x) pair of either.

    >>> pixel_size("500 nm"), pixel_size("2 x 0.5")
    ((0.5, 0.5), (2.0, 0.5))
    """
    if isinstance(value, str):
        sides = re.split(r"(?<![ip])[x×](?=\s*[\d.])", value.lower())
    else:
        plain = value.tolist() if hasattr(value, "tolist") else value
        sides = list(plain) if isinstance(plain, list | tuple) else [plain]
    parts = [(number, re.sub(r"\s*(/|per |a )\s*(px|pixel)$", "", unit)) for number, unit in map(_split, sides)]
    shared = parts[-1][1] if isinstance(value, str) else ""
    units = [length_unit(unit or shared or "µm") for _, unit in parts]
    sizes = [number * LENGTHS[unit][1] for (number, _), unit in zip(parts, units, strict=True) if number and unit]
    if len(sizes) != len(sides) or len(sizes) not in (1, 2):
        raise SpacetimeError(
            "The pixel size must be a positive number of micrometres, a length such as “650 nm”, "
            f"or a height and a width, not {value!r}."
        )
    return sizes[0], sizes[-1]


def _split(value: Any) -> tuple[float | None, str]:
    """A positive number (or None) and the unit after it."""
    number: Any = math.nan
    unit, text = "", value.strip().lower() if isinstance(value, str) else ""
    if isinstance(value, Real) and not isinstance(value, bool):
        number = value.item() if hasattr(value, "item") else value
    elif len(text) <= _LONGEST_TEXT and (match := _QUANTITY.fullmatch(text)):
        above, below = (float(part.replace(",", ".")) for part in (match[1], match[2] or "1"))
        number, unit = above / (below or math.nan), match[3].strip()
    return (float(number) if 1 / LARGEST < number < LARGEST else None), unit


def _look_up(table: dict[str, Any], spelling: Any) -> Any:
    text = str(spelling).strip().lower()
    return table.get(text) or (table.get(text.removesuffix("s")) if len(text) > 2 else None)
