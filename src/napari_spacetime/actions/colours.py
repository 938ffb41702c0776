"""One colour code for the energy layers, the overview and the charts: hue is direction, and other kinds are pale."""

import numpy as np

from napari_spacetime.io.showing.colours import heading_colours, to_hex

_PALE = {
    "static": "#505a66",
    "flicker": "#fff08c",
    "beating": "#8cffd2",
    "scintillation": "#ffffff",
    "transparency": "#f0b4dc",
    "unstructured": "#000000",
}
DIRECTIONS = {"right": 0, "up": 90, "left": 180, "down": 270}
OTHER_KINDS = tuple(_PALE)
AMBER = "#f0a000"


def direction_colour(degrees: float) -> str:
    """The colour of motion at an angle anticlockwise from rightward."""
    return to_hex(heading_colours(degrees))


def colour_of(name: str) -> str:
    """The colour of a channel, or of a kind of region other than motion."""
    return direction_colour(DIRECTIONS[name]) if name in DIRECTIONS else _PALE[name]


def value_range(picture: np.ndarray) -> tuple[float, float]:
    """Contrast limits as napari would choose them for a picture."""
    finite = picture[np.isfinite(picture)] if picture.dtype.kind == "f" else picture
    finite = finite if finite.size else np.zeros(1)
    low, high = (0.0, 255.0) if picture.dtype == np.uint8 else (float(finite.min()), float(finite.max()))
    return low, high if high > low else low + max(1.0, abs(low))
