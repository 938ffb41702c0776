"""One colour code for the energy layers, the overview and the charts: hue is direction, and other kinds are pale."""

import colorsys

_PALE = {
    "static": "#505a66",
    "flicker": "#fff08c",
    "scintillation": "#ffffff",
    "transparency": "#f0b4dc",
    "unstructured": "#000000",
}
DIRECTIONS = {"right": 0, "up": 90, "left": 180, "down": 270}
OTHER_KINDS = tuple(_PALE)
AMBER = "#f0a000"


def _hex(hue: float, saturation: float, value: float) -> str:
    return "#" + bytes(round(255 * part) for part in colorsys.hsv_to_rgb(hue % 1, saturation, value)).hex()


LABEL_COLOURS = (
    "#00000000",
    *(_hex(0.58 + 0.382 * i, (0.8, 0.5, 0.95)[i // 8 % 3], (1, 0.75)[i // 16 % 2]) for i in range(49)),
)
"""Hues a golden angle apart. In napari's own set, labels 3, 4 and 5 are all purple."""


def direction_colour(degrees: float) -> str:
    """The colour of motion at an angle anticlockwise from rightward."""
    return _hex(degrees / 360, 0.9, 1)


def colour_of(name: str) -> str:
    """The colour of a channel, or of a kind of region other than motion."""
    return direction_colour(DIRECTIONS[name]) if name in DIRECTIONS else _PALE[name]
