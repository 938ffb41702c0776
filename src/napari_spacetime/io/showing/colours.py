"""The colours of labels, directions and maps, which are the same in the viewer and in exports."""

import colorsys
from typing import Any, NamedTuple

import numpy as np

_TAIL = 0.015
"""The share of a map's values that may lie beyond each end of its colour bar."""
_LEAST_RANGE = 0.2
"""Of the highest value. One beat's frequencies differ only by their error, which must not span all colours."""


def to_hex(rgb: Any) -> str:
    """Such as "#ff0000" for (1, 0, 0)."""
    return "#" + bytes(round(255 * float(part)) for part in rgb).hex()


def _label_colours(first_hue: float) -> tuple[str, ...]:
    """Hues a golden angle apart. In napari's own set, labels 3, 4 and 5 are all purple."""
    shades = (((0.8, 0.5, 0.95)[i // 8 % 3], (1, 0.75)[i // 16 % 2]) for i in range(49))
    colours = (colorsys.hsv_to_rgb((first_hue - 0.382 * i) % 1, *shade) for i, shade in enumerate(shades))
    return ("#00000000", *map(to_hex, colours))


REGION_COLOURS = _label_colours(0.58)
"""The largest region, usually the background, is a calm blue."""
OBJECT_COLOURS = _label_colours(0.83)
"""The first objects stand out from real things and from the yellow foreground."""


def label_colours(labels: Any, palette: tuple[str, ...] = REGION_COLOURS) -> np.ndarray:
    """The 8-bit RGB of a label, or of each in an array, as a Labels layer with the `palette` shows it."""
    table = np.array([list(bytes.fromhex(colour[1:])) for colour in palette[1:]], np.uint8)
    return table[(np.asarray(labels, np.int64) - 1) % len(table)]


def heading_colours(degrees: Any) -> np.ndarray:
    """RGB from 0 to 1 for motion at angles anticlockwise from rightward: red is right, and cyan is left."""
    sixths = (np.asarray(degrees, np.float32)[..., None] / 60 + np.array([5, 3, 1], np.float32)) % 6
    return 1 - 0.9 * np.minimum(sixths, 4 - sixths).clip(0, 1)


class ColourBar(NamedTuple):
    """How a map's values are coloured."""

    title: str
    colormap: str
    """A name that both matplotlib and napari know."""
    low: float
    high: float

    def colours(self, values: np.ndarray) -> np.ndarray:
        """8-bit RGBA, which is clear for NaN."""
        from matplotlib import colormaps

        return colormaps[self.colormap]((np.asarray(values) - self.low) / (self.high - self.low), bytes=True)


def colour_bar(title: str, colormap: str, values: np.ndarray, from_zero: bool = True) -> ColourBar:
    """A colour bar that covers all but the most extreme of the finite `values`."""
    finite = values[np.isfinite(values)]
    low, high = map(float, np.quantile(finite, [_TAIL, 1 - _TAIL])) if finite.size else (0.0, 1.0)
    if from_zero or high <= 0:
        return ColourBar(title, colormap, 0.0, high if high > 0 else 1.0)
    margin = max(_LEAST_RANGE * high - (high - low), 0.1 * (high - low)) / 2
    return ColourBar(title, colormap, max(low - margin, 0.0), high + margin)
