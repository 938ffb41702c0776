"""One colour code for the energy layers, the overview and the charts: hue is direction, and other kinds are pale."""

import colorsys

_PALE = {
    "static": "#505a66",
    "flicker": "#ffffff",
    "scintillation": "#d9c9a0",
    "transparency": "#f0b4dc",
    "unstructured": "#000000",
}
DIRECTIONS = {"right": 0, "up": 90, "left": 180, "down": 270}
CHANNEL_NAMES = ("left", "right", "up", "down", "static", "flicker")
"""`energy.CHANNELS`, which cannot be imported without numba, and so not while a widget opens."""
OTHER_KINDS = tuple(_PALE)


def direction_colour(degrees: float) -> str:
    """The colour of motion at an angle anticlockwise from rightward."""
    return "#" + bytes(round(255 * part) for part in colorsys.hsv_to_rgb(degrees / 360 % 1, 0.9, 1)).hex()


def colour_of(name: str) -> str:
    """The colour of a channel, or of a kind of region other than motion."""
    return direction_colour(DIRECTIONS[name]) if name in DIRECTIONS else _PALE[name]
