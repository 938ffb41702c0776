"""What figures and movies put around a result: a scale bar, a time stamp and a key."""

import math
from typing import Any

import numpy as np
from PIL import Image

from napari_spacetime.core.clip import Clip, read_frames
from napari_spacetime.core.geometry import Geometry
from napari_spacetime.io.showing.charts import clock
from napari_spacetime.io.showing.reports import Legend, Report

STYLE: Any = {
    "text.parse_math": False,  # names are users' text
    "text.usetex": False,
    "svg.fonttype": "none",  # text stays text, for editing
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
LINE = 0.185  # inches that a row of the legend takes
_TAIL = 0.2  # percent of the pixels that may be black, and white
_SCALE_SHARE = 0.25  # of the width, at most
_LONGEST_ENTRY, _MOST_ENTRIES = 34, 24
_BOX = {"facecolor": "black", "alpha": 0.55, "linewidth": 0, "pad": 2.5}


def display_range(clip: Clip) -> tuple[float, float]:
    """The values to show as black and white, from a few frames. Colour video is shown as it is."""
    if len(clip.data.shape) == 4 and clip.data.dtype == np.uint8:
        return 0.0, 255.0
    step = max(clip.shape[1:]) // 256 + 1
    sample = [
        read_frames(clip.data, t)[::step, ::step] for t in {*np.linspace(0, clip.shape[0] - 1, 5, dtype=int).tolist()}
    ]
    low, high = np.percentile(np.array(sample, float), [_TAIL, 100 - _TAIL])
    return float(low), float(high if high > low else max(np.max(sample), low + 1))


def displayed(frame: np.ndarray, limits: tuple[float, float], size: tuple[int, int]) -> np.ndarray:
    """A frame as 8-bit RGB of a (width, height)."""
    if frame.dtype != np.uint8 or limits != (0, 255):
        frame = ((frame - np.float64(limits[0])) * (255 / (limits[1] - limits[0]))).clip(0, 255).astype(np.uint8)
    return np.asarray(Image.fromarray(frame).resize(size, Image.Resampling.BILINEAR).convert("RGB"))


def picture_size(result: Any, longest: int) -> tuple[int, int]:
    """An even (width, height) with the sample's own proportions, and about this `longest` side."""
    sides = np.multiply(result.shape[1:], result.geometry.units.pixel)
    height, width = (2 * max(round(longest * side / sides.max() / 2), 1) for side in sides)
    return width, height


def prepare_axes(axes: Any, result: Any) -> None:
    """Make the axes count the result's pixels, and give them a scale bar."""
    (_, height, width), units = result.shape, result.geometry.units
    axes.set(xlim=(-0.5, width - 0.5), ylim=(height - 0.5, -0.5))
    axes.set_axis_off()
    from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

    most = _SCALE_SHARE * width * units.pixel[1]
    length = max(n for n in np.array([1, 2, 5]) * 10.0 ** math.floor(math.log10(most)) if n <= most * 1.001)
    bar = AnchoredSizeBar(
        axes.transData,
        length / units.pixel[1],
        f"{length:g} {units.length}",
        "lower right",
        pad=0.35,
        borderpad=0.6,
        sep=3,
        color="white",
        label_top=True,
    )
    bar.size_bar.get_children()[0].set(linewidth=3, joinstyle="miter")
    bar.patch.set(facecolor="black", alpha=_BOX["alpha"], linewidth=0)
    axes.add_artist(bar)


def time_text(geometry: Geometry, t: int, frames: int) -> str:
    """The time of a result's frame, to as many decimals as tell one frame from the next."""
    frame, (unit, size) = geometry.origin[0] + t, clock(geometry, geometry.origin[0] + frames - 1)
    if not geometry.fps:
        return f"frame {frame}"
    return f"{geometry.seconds(frame) / size:.{max(math.ceil(math.log10(geometry.fps * size) - 1e-6), 0)}f} {unit}"


def stamp(axes: Any, text: str) -> Any:
    """Write in the picture's top left corner."""
    place = {"xycoords": "axes fraction", "xytext": (7, -7), "textcoords": "offset points", "va": "top"}
    return axes.annotate(text, (0, 1), color="white", bbox=_BOX, **place)


def _legend(report: Report) -> Legend:
    """A longer one helps nobody, since its colours cannot be told apart."""
    entries = report.legend()
    return entries if len(entries) <= _MOST_ENTRIES else []


def draw_key(axes: Any, report: Report, rows: int) -> None:
    """Fill the `axes` beside a picture with its colour bar, or with up to so many `rows` of its legend."""
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import Normalize
    from matplotlib.patches import Patch

    axes.set_axis_off()
    if (bar := report.bar) is not None:
        scale = ScalarMappable(Normalize(bar.low, bar.high), bar.colormap)
        axes.figure.colorbar(scale, cax=axes.inset_axes((0.12, 0.08, 0.16, 0.84)), label=bar.title)
    elif entries := _legend(report):
        shown = entries if len(entries) <= rows else entries[: rows - 1]
        swatches = [Patch(facecolor=np.divide(colour, 255), edgecolor="grey", linewidth=0.5) for colour, _ in shown]
        texts = [text if len(text) <= _LONGEST_ENTRY else text[: _LONGEST_ENTRY - 1] + "…" for _, text in shown]
        if len(shown) < len(entries):
            swatches, texts = [*swatches, Patch(alpha=0)], [*texts, f"and {len(entries) - len(shown)} more"]
        axes.legend(
            swatches,
            [f" {text}" for text in texts],
            loc="upper left",
            handlelength=1,
            handletextpad=0.2,
            labelspacing=0.3,
        )


def key_inches(report: Report) -> float:
    """The width that `draw_key` needs in 10-point type."""
    longest = max((len(text) for _, text in _legend(report)), default=0)
    return 1.2 if report.bar else (0.55 + 0.08 * min(max(longest, 12), _LONGEST_ENTRY)) if longest else 0.01
