"""One colour code for the energy layers, the overview and the charts: hue is direction, and other kinds are pale."""

from typing import Any

import numpy as np
from napari.utils.colormaps import Colormap

from napari_spacetime.io.showing.colours import REGION_COLOURS, heading_colours, to_hex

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


def track_colours(labels: np.ndarray) -> dict[str, Any]:
    """Keywords of a Tracks layer that give each vertex the colour that its label has in a Labels layer."""
    cycle = list(REGION_COLOURS[1:])
    features, colormaps = (
        {"colour": ((labels - 1) % len(cycle) + 0.5) / len(cycle)},
        {"colour": Colormap(cycle, interpolation="zero")},
    )
    return {"features": features, "color_by": "colour", "colormaps_dict": colormaps, "blending": "translucent"}
