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


def _label_colours(first_hue: float) -> tuple[str, ...]:
    """Hues a golden angle apart. In napari's own set, labels 3, 4 and 5 are all purple."""
    shades = (((0.8, 0.5, 0.95)[i // 8 % 3], (1, 0.75)[i // 16 % 2]) for i in range(49))
    return ("#00000000", *(_hex(first_hue - 0.382 * i, *shade) for i, shade in enumerate(shades)))


REGION_COLOURS = _label_colours(0.58)
"""The largest region, usually the background, is a calm blue."""
OBJECT_COLOURS = _label_colours(0.83)
"""The first objects stand out from real things and from the yellow foreground."""


def direction_colour(degrees: float) -> str:
    """The colour of motion at an angle anticlockwise from rightward."""
    return _hex(degrees / 360, 0.9, 1)


def colour_of(name: str) -> str:
    """The colour of a channel, or of a kind of region other than motion."""
    return direction_colour(DIRECTIONS[name]) if name in DIRECTIONS else _PALE[name]
