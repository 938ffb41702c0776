"""The reports on beat maps and flow fields."""

from functools import cached_property
from typing import Any

import numpy as np

from napari_spacetime.core.lazy import fetch
from napari_spacetime.io.showing import charts
from napari_spacetime.io.showing.colours import ColourBar, colour_bar
from napari_spacetime.io.showing.reports import Chart, Report, blend, nearest, quantity
from napari_spacetime.measuring.analyses.figures import Figures

MAP_OPACITY = 0.75
_SAMPLED_STEPS = 16
_ARROW_SPAN = 0.9  # of the room between arrows, for a quick one


def rhythm_bars(rhythm: Any) -> dict[str, ColourBar]:
    """The colour bar of each map."""
    titles = {name: f"{name} ({unit})" for name, unit in rhythm.units.items()}
    return {
        "frequency": colour_bar(titles["frequency"], "turbo", rhythm.frequency, from_zero=False),
        "amplitude": colour_bar(titles["amplitude"], "viridis", rhythm.amplitude),
        "phase": ColourBar(titles["phase"], "hsv", -np.pi, np.pi),
        "activity": colour_bar(titles["activity"], "magma", rhythm.activity),
    }


def speed_bar(flow: Any, mean: bool) -> tuple[ColourBar, float]:
    """The colour bar of the speed or of its mean, and the factor by which arrows are lengthened to be seen."""
    units, steps = flow.geometry.units, flow.shape[0] - 1
    if mean:
        speed, lengths = flow.cell_means[2], np.hypot(*flow.cell_means[:2])
    else:  # the quickest step is among them, since a twitch may be brief
        sampled = {*range(0, steps, -(-steps // _SAMPLED_STEPS)), int(np.nan_to_num(flow.step_means[:, 2]).argmax())}
        dy, dx = np.stack([fetch(flow.cells, t)[:, ::2, ::2] for t in sorted(sampled)], 1)
        speed, lengths = units.motion(dy, dx).speed, np.hypot(dy, dx)
    bar = colour_bar(f"{'mean ' * mean}speed ({units.speed})", "plasma", speed)
    return bar, _ARROW_SPAN * flow.arrow_spacing() / max(colour_bar("", "", lengths).high, 0.02)


def speed_histogram(axes: Any, flow: Any) -> None:
    """The share of the field at each mean speed."""
    bar, speed = speed_bar(flow, mean=True)[0], flow.cell_means[2]
    counts, edges = np.histogram(speed[np.isfinite(speed)], 46, (0, 1.15 * bar.high))
    charts.histogram(axes, edges, counts / speed.size, bar)


class RhythmReport(Report):
    """The frequency map and its histogram."""

    title = "Beat frequency"

    def headline(self) -> str:
        figures = self.result.summary
        if not figures["beating_share"]:
            return "no beat found" if self.result.notes else "nothing beats"
        middle = quantity(figures["frequency_median"], figures["frequency_unit"])
        spread = f"{quantity(figures['frequency_q1'])} to {quantity(figures['frequency_q3'])}"
        return f"{figures['beating_share']:.1%} of the field beats, at a median of {middle} (quartiles {spread})"

    @cached_property
    def bar(self) -> ColourBar:  # type: ignore[override]
        return rhythm_bars(self.result)["frequency"]

    @cached_property
    def _colours(self) -> np.ndarray:
        return self.bar.colours(self.result.frequency)

    def draw(self, t: int, source: np.ndarray) -> np.ndarray:
        return blend(source, nearest(self._colours, source), MAP_OPACITY)

    def charts(self) -> list[Chart]:
        table = self.result.histogram
        edges = np.r_[0.0, table["high"]]
        return [lambda axes: charts.histogram(axes, edges, table["share"].to_numpy(), self.bar)] * bool(len(table))

    def columns(self) -> dict[str, Any]:
        return self.result.summary

    def figures(self) -> Figures:
        row = self.result.summary
        return {
            "frequency_median": (row["frequency_median"], row["frequency_unit"]),
            "beating_share": (row["beating_share"], ""),
        }

    def tables(self) -> dict[str, Any]:
        return {"histogram": self.result.histogram}


class VelocityReport(Report):
    """The speed in colour, with arrows: those of each frame or, for the `whole` clip, their means."""

    title = "Flow"

    def headline(self) -> str:
        figures = self.result.summary
        if not figures["measured_share"]:
            return "no texture to follow"
        speed = quantity(figures["mean_speed"], figures["speed_unit"])
        return f"a mean speed of {speed}, in the {figures['measured_share']:.0%} of the field that could be followed"

    @cached_property
    def _scales(self) -> tuple[ColourBar, float]:
        return speed_bar(self.result, self.whole)

    @property
    def bar(self) -> ColourBar:  # type: ignore[override]
        return self._scales[0]

    def draw(self, t: int, source: np.ndarray) -> np.ndarray:
        speed = self.result.mean_speed if self.whole else fetch(self.result.speed, t)
        return blend(source, nearest(self.bar.colours(speed), source), 0.5)

    def mark(self, axes: Any, t: int) -> list[Any]:
        (y, x), (dy, dx) = self.result.arrows(None if self.whole else t).transpose(1, 2, 0)
        style = {"angles": "xy", "scale_units": "xy", "color": "white", "width": 0.003, "minlength": 0}
        return [axes.quiver(x, y, dx, dy, scale=1 / self._scales[1], **style)] if len(x) else []

    def charts(self) -> list[Chart]:
        table, geometry = self.result.table, self.result.geometry
        unit, size = charts.clock(geometry, table["frame"].iloc[-1])
        times, speed = table["seconds"].to_numpy() / size, table["speed"].to_numpy()
        title = f"mean speed ({geometry.units.speed})"
        in_time: list[Chart] = [lambda axes: charts.trace(axes, times, speed, unit, title, [], "black")]
        return [lambda axes: speed_histogram(axes, self.result), *in_time * (len(table) > 1)]

    def columns(self) -> dict[str, Any]:
        return self.result.summary

    def figures(self) -> Figures:
        row = self.result.summary
        return {"mean_speed": (row["mean_speed"], row["speed_unit"]), "alignment": (row["alignment"], "")}

    def tables(self) -> dict[str, Any]:
        return {"steps": self.result.table}
