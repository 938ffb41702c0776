"""Charts of measurements on matplotlib axes, for widgets and figures alike."""

from itertools import pairwise
from typing import Any

import numpy as np

from napari_spacetime.core.geometry import Geometry
from napari_spacetime.io.showing.colours import ColourBar, label_colours

ACCENT = "#f0a000"
_CLOCKS = (("h", 3600.0, 3 * 3600), ("min", 60.0, 600), ("s", 1.0, 0))
"""A unit of time, its seconds, and the least time that is counted in it."""


def clock(geometry: Geometry, last_frame: int) -> tuple[str, float]:
    """The unit in which to count time up to a frame of the source, and the `Geometry.seconds` in it."""
    if not geometry.fps:
        return "frames", 1.0
    return next((name, size) for name, size, least in _CLOCKS if geometry.seconds(last_frame) >= least)


def histogram(axes: Any, edges: np.ndarray, shares: np.ndarray, bar: ColourBar) -> None:
    """The share of the field in each bin, in the colours of the map."""
    from matplotlib.collections import PolyCollection  # several times as quick as a patch for each bar

    colours = bar.colours((edges[:-1] + edges[1:]) / 2) / 255
    bars = [[(a, 0), (a, y), (b, y), (b, 0)] for (a, b), y in zip(pairwise(edges), 100 * shares, strict=True)]
    axes.add_collection(PolyCollection(bars, facecolors=colours, linewidths=0))
    axes.set(ylim=(0, 105 * shares.max(initial=0) or 1))
    axes.set(xlim=(0, 1.15 * bar.high), xlabel=bar.title, ylabel="% of the field")


def trace(axes: Any, times: np.ndarray, values: np.ndarray, unit: str, title: str, marked: Any, ink: Any) -> None:
    """One trace against time in `unit`, with dots at the samples that are `marked`."""
    axes.plot(times, values, color=ink, linewidth=0.9)
    axes.plot(times[marked], values[marked], "o", color=ACCENT, markersize=3.5)
    axes.set(xlabel=f"time ({unit})", ylabel=title)
    axes.margins(x=0)
    axes.locator_params(axis="y", nbins=4)


def spectrum(axes: Any, frequencies: np.ndarray, power: np.ndarray, fundamental: float, unit: str, ink: Any) -> None:
    """An amplitude spectrum, scaled to its peak and cut where it has faded, with the fundamental if there is one."""
    amplitude = np.sqrt(power / (power.max() or 1))
    axes.plot(frequencies, amplitude, color=ink, linewidth=0.9)
    last = frequencies[-1]
    if np.isfinite(fundamental):
        axes.axvline(fundamental, color=ACCENT, linewidth=1, zorder=0)
        last = min(last, 10 * fundamental)
    text = f"{fundamental:.3g} {unit}" if np.isfinite(fundamental) else "no steady rhythm"
    axes.annotate(text, (0.99, 0.95), xycoords="axes fraction", ha="right", va="top")
    axes.set(xlim=(0, last), ylim=(0, 1.05), yticks=[], xlabel=f"frequency ({unit})", ylabel="spectrum")
    axes.locator_params(axis="x", nbins=4)


def trace_title(column: str, geometry: Geometry) -> str:
    """A column of the traces with its unit."""
    units = geometry.units
    unit = {"displacement": units.length, "y": units.length, "x": units.length, "area": units.area}.get(column)
    unit = units.speed if column.startswith(("speed", "velocity")) else unit
    unit = "grey levels" if column.startswith(("intensity", "surround", "baseline")) else unit
    return "ΔF/F" if column == "dff" else column.replace("_", " ") + (f" ({unit})" if unit else "")


def main_column(measured: Any, label: int) -> str:
    """The column of the traces that says most of a label: the one with its beats, or else that of the analysis."""
    row = measured.summary.set_index("label").loc[label]
    if row["beats"] < 1 + (row["followed_by"] == "outline") and measured.analysis != "flashes":
        return {"migration": "speed", "area": "area", "beats": "displacement"}[measured.analysis]
    return "dff" if row["signal"] == "intensity" else "displacement"


def label_trace(measured: Any, label: int, column: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A label's frames, its values in a column, and which of them are beats."""
    rows, beats = measured.trace(label), measured.beats
    frames = rows["frame"].to_numpy()
    return frames, rows[column].to_numpy(), np.isin(frames, beats["frame"][beats["label"] == label])


def stacked_traces(axes: Any, measured: Any, labels: list[int], column: str, ink: str) -> None:
    """The traces of several labels, one under another, each in its label's colour."""
    geometry = measured.geometry
    unit, size = clock(geometry, geometry.origin[0] + measured.shape[0] - 1)
    traces = [label_trace(measured, label, column) for label in labels]
    spacing = float(f"{np.quantile([np.ptp(np.nan_to_num(values)) for _, values, _ in traces], 0.8):.2g}") or 1.0
    title = trace_title(column, geometry)
    for row, (label, (frames, values, marked)) in enumerate(zip(labels, traces, strict=True)):
        colour = 0.8 * label_colours(label) / 255 if len(labels) > 1 else ink
        trace(axes, geometry.seconds(frames) / size, values - row * spacing, unit, title, marked, colour)
    if len(labels) > 1:
        axes.set_yticks(-spacing * np.arange(len(labels)), list(map(str, labels)))
        axes.set_ylabel(f"{title} by label,\n{spacing:.2g} apart")
