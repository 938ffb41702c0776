"""What the widgets draw on a `Plot`'s axes."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from napari_spacetime.actions.colours import AMBER, colour_of
from napari_spacetime.settings.energy import CHANNELS

_MAX_TICKS = 12


def energy_bars(axes: Any, title: str, bars: np.ndarray, ink: str) -> None:
    """The distribution over the six channels (Derpanis and Wildes 2009, Fig. 2)."""
    axes.bar(CHANNELS, bars, color=list(map(colour_of, CHANNELS)), edgecolor=ink, linewidth=0.5)
    axes.axhline(1 / 6, color=ink, linewidth=0.6, linestyle=":")
    axes.set_ylim(0, max(0.5, 1.1 * np.nanmax([*bars, 0])))
    axes.set_title(title, loc="left")
    axes.set_ylabel("share of energy")


def _frame_axis(axes: Any, result: Any) -> None:
    first = result.geometry.origin[0]
    axes.set_xlim(first - 0.5, first + result.shape[0] - 0.5)
    axes.locator_params(axis="x", integer=True, nbins=6)


def _spans(axes: Any, rows: Any, starts: Any, stops: Any, height: float, **style: Any) -> None:
    """Bars over frames `starts` up to `stops`, as one artist: a game of draughts has hundreds."""
    from matplotlib.collections import PolyCollection

    boxes = [
        [(a - 0.5, y - height / 2), (b - 0.5, y - height / 2), (b - 0.5, y + height / 2), (a - 0.5, y + height / 2)]
        for y, a, b in np.broadcast(rows, starts, stops)
    ]
    axes.add_collection(PolyCollection(boxes, linewidths=style.pop("linewidths", 0), **style), autolim=False)


def timeline(axes: Any, found: Any, colour: Callable[[int], Any], selected: int | None, ink: str) -> None:
    """Arrival, presence and departure of each object (Sanders and Sukthankar 2001, Fig. 4B); row 0 has violations."""
    stays, events, faults, count = found.stays, found.events, found.violations, len(found.objects)
    if selected:
        axes.axhspan(selected - 0.5, selected + 0.5, color=ink, alpha=0.18, linewidth=0)
    _spans(axes, events.label, events.earliest, events.latest + 1, 0.3, facecolors=ink, alpha=0.6)
    _spans(axes, stays.label, stays.start, stays.stop, 0.64, facecolors=[colour(label) for label in stays.label])
    _spans(axes, 0, faults.first_frame, faults.last_frame + 1, 0.5, color=AMBER, linewidths=1)
    labels = list(range(1, count + 1, -(-count // _MAX_TICKS) or 1))
    axes.set_yticks([0] * bool(len(faults)) + labels, ["!"] * bool(len(faults)) + labels)
    axes.set_ylim(max(count, 1) + 0.6, -0.6 if len(faults) else 0.4)
    axes.set_ylabel("object")
    _frame_axis(axes, found)


def pixel_trace(axes: Any, found: Any, trace: Any, title: str, colours: Mapping[int, Any], ink: str) -> None:
    """A pixel's values over its stable intervals, and its transitions (Sanders and Sukthankar 2001, Fig. 2)."""
    values = np.asarray(trace.values, float).reshape(len(trace.frames), -1)
    lines = ("#ff5555", "#33bb55", "#5588ff") if values.shape[1] > 1 else (ink,)
    for series, line in zip(values.T, lines, strict=True):
        axes.plot(trace.frames, series, color=line, linewidth=0.8)
    known = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)  # a saved model has gaps
    low, high = known.min() - trace.tolerance, known.max() + trace.tolerance
    band = 0.14 * (high - low or 1)
    stable, changes = trace.intervals, trace.gaps[trace.gaps.kind == "transition"]
    fills = [colours.get(label, "#888888") for label in stable.label]
    _spans(axes, low - band / 2, stable.first_frame, stable.last_frame + 1, band, facecolors=fills)
    last = np.maximum(changes.last_frame, changes.first_frame) + 1
    _spans(axes, (low + high) / 2, changes.first_frame, last, 3 * (high - low), color=AMBER, alpha=0.3, linewidths=1)
    axes.set_ylim(low - band, high + band / 10)
    axes.locator_params(axis="y", nbins=4)
    axes.set_title(title, loc="left")
    _frame_axis(axes, found)
