"""The charts of the four analyses. Each draws a measurement on matplotlib axes, in the colour `ink`."""

from typing import Any

import numpy as np

from napari_spacetime.io.showing.charts import ACCENT, clock, trace
from napari_spacetime.io.showing.colours import colour_bar
from napari_spacetime.measuring.analyses.area import while_open

_PETALS = 16
_FEWEST_TRACKS = 8  # for a chart of tracks; with fewer, it is of their steps
_RASTER_PIXELS = 1500  # along either axis, which is more than a page resolves
_OUTLYING = 2  # times the 99th percentile: a few such values would squeeze the rest into one bar
_MOST_TICKS = 12


def _clock(measured: Any) -> tuple[str, float]:
    return clock(measured.geometry, measured.geometry.origin[0] + measured.shape[0] - 1)


def _histogram(axes: Any, values: Any, title: str, counted: str, ink: str) -> None:
    values = values.dropna()
    bins = int(np.clip(2 * len(values) ** 0.5, 5, 40))
    top = 1.05 * min(values.max(), _OUTLYING * values.quantile(0.99)) if values.any() else 1
    axes.hist(values, bins, range=(0, top or 1), color=ink, alpha=0.55, rwidth=0.9)
    beyond = np.count_nonzero(values > (top or 1))
    axes.set(xlabel=title + f"; {beyond} lie beyond" * bool(beyond), ylabel=f"number of {counted}")
    axes.locator_params(axis="y", integer=True, nbins=4)


def speeds(axes: Any, measured: Any, ink: str) -> None:
    """How many tracks have each mean speed."""
    unit = measured.geometry.units.speed
    if len(measured.summary) < _FEWEST_TRACKS:
        _histogram(axes, measured.traces["speed"], f"speed ({unit})", "steps", ink)
    else:
        _histogram(axes, measured.summary["mean_speed"], f"mean speed ({unit})", "tracks", ink)


def cycle_times(axes: Any, measured: Any, ink: str) -> None:
    """How many cells took each time from one division to the next."""
    unit, size = _clock(measured)
    _histogram(axes, measured.summary["cycle_time"] / size, f"cycle time ({unit})", "cells", ink)


def msd(axes: Any, measured: Any, ink: str) -> None:
    """The mean squared displacement against the lag, on logarithmic axes."""
    table, (unit, size) = measured.msd[measured.msd["msd"] > 0], _clock(measured)
    axes.loglog(table["lag"] / size, table["msd"], "o-", color=ink, linewidth=0.9, markersize=2.5)
    axes.set(xlabel=f"lag ({unit})", ylabel=f"MSD ({measured.geometry.units.area})")
    for axis in axes.xaxis, axes.yaxis:  # matplotlib's own labels are TeX, which is switched off
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter("{x:g}" if np.divide(*axis.get_view_interval()[::-1]) < 10 else "")
    if np.isfinite(exponent := measured.figures["msd_exponent"][0]):
        axes.annotate(f"exponent {exponent:.2f}", (0.04, 0.96), xycoords="axes fraction", va="top")


def rose(axes: Any, measured: Any, ink: str) -> None:
    """How many tracks went in each direction, as the picture lies."""
    angles, counted = np.radians(measured.summary["direction"].dropna()), "tracks"
    if len(angles) < _FEWEST_TRACKS:
        steps = measured.traces[measured.traces["speed"] > 0]
        angles, counted = np.arctan2(-steps["velocity_y"], steps["velocity_x"]), "steps"
    width = 2 * np.pi / _PETALS
    counts = np.bincount(np.rint(np.asarray(angles) / width).astype(int) % _PETALS, minlength=_PETALS)
    axes.set_axis_off()
    polar = axes.inset_axes((0, 0.06, 1, 0.86), projection="polar")
    polar.bar(width * np.arange(_PETALS), counts, width, color=ACCENT, edgecolor=ink, linewidth=0.5)
    polar.set_thetagrids(range(0, 360, 90))
    polar.set_xlabel(f"direction (°), by number of {counted}", labelpad=0)
    polar.tick_params(colors=ink, pad=0, labelsize="small")
    polar.set_yticks(np.unique([counts.max() // 2, counts.max()]).clip(1))


def zones(axes: Any, measured: Any, ink: str) -> None:
    """The share of the time that is spent in each zone."""
    names = list(measured.zones)
    axes.bar(
        range(len(names)), [100 * measured.figures[f"share_in_{name}"][0] for name in names], 0.6, color=ink, alpha=0.55
    )
    step = -(-len(names) // _MOST_TICKS)
    axes.set_xticks(range(0, len(names), step), names[::step], rotation=90 * (len(names) > 4))
    axes.set(xlim=(-1, len(names)), ylabel="time in the zone (%)")


def covered_area(axes: Any, measured: Any, ink: str) -> None:
    """The covered area against time, with the line that its rate is the slope of."""
    table, (unit, size) = measured.coverage, _clock(measured)
    times, areas = table["seconds"].to_numpy() / size, table["area"].to_numpy()
    trace(axes, times, areas, unit, f"covered area ({measured.geometry.units.area})", [], ink)
    if (count := len(while_open(table))) > 1:
        line = np.polynomial.Polynomial.fit(times[:count], areas[:count], 1)
        axes.plot(times[:count], line(times[:count]), "--", color=ACCENT, linewidth=1)


def intervals(axes: Any, measured: Any, ink: str) -> None:
    """The time from each beat to the next, through the clip."""
    beats, (unit, size) = measured.beats, _clock(measured)
    axes.plot(beats["seconds"] / size, beats["interval"], "o", color=ink, markersize=3)
    axes.set(xlabel=f"time ({unit})", ylabel=f"interval ({measured.geometry.units.time})")
    axes.set(ylim=(0, 1.15 * beats["interval"].max()))


def raster(axes: Any, measured: Any, ink: str) -> None:
    """ΔF/F in a row for each label, with a mark on each event."""
    traces, beats, labels = measured.traces, measured.beats, measured.summary["label"].to_numpy()
    first, (unit, size) = measured.geometry.origin[0], _clock(measured)
    start, stop = measured.geometry.seconds([first - 0.5, first + measured.shape[0] - 0.5])
    shape = np.minimum([len(labels), measured.shape[0]], _RASTER_PIXELS)
    rows = np.searchsorted(labels, traces["label"]) * shape[0] // len(labels)
    columns = ((traces["seconds"].to_numpy() - start) / (stop - start) * shape[1]).astype(int)
    sign, picture = -1 if beats["amplitude"].sum() < 0 else 1, np.full(shape, np.nan)
    np.fmax.at(picture, (rows, columns), sign * traces["dff"].to_numpy())  # a brief flash outlasts the thinning
    top = colour_bar("", "", np.fmax.reduce(picture, 1)).high * 0.8
    style = {"cmap": "Greys", "vmin": 0, "vmax": top} if sign > 0 else {"cmap": "Greys_r", "vmin": -top, "vmax": 0}
    extent = (start / size, stop / size, len(labels) - 0.5, -0.5)
    shown = axes.imshow(sign * picture, extent=extent, aspect="auto", interpolation="nearest", **style)
    events = np.searchsorted(labels, beats["label"])
    axes.vlines(beats["seconds"] / size, events - 0.45, events + 0.45, color=ACCENT, linewidth=0.9)
    step = -(-len(labels) // _MOST_TICKS)
    axes.set_yticks(range(0, len(labels), step), labels[::step])
    axes.set(xlabel=f"time ({unit})", ylabel="label")
    axes.figure.colorbar(shown, cax=axes.inset_axes((1.02, 0, 0.03, 1)), label="ΔF/F").ax.tick_params(colors=ink)
