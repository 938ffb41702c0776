"""The reports on beat maps, flow fields and traces."""

from functools import cached_property
from typing import Any

import numpy as np

from napari_spacetime.core.lazy import fetch
from napari_spacetime.io.showing import charts
from napari_spacetime.io.showing.colours import ColourBar, colour_bar, label_colours
from napari_spacetime.io.showing.reports import Chart, Legend, Report, blend, counted, nearest, overlay
from napari_spacetime.measuring.traces.tables import DFF

MAP_OPACITY = 0.75
_SAMPLED_STEPS = 16
_ARROW_SPAN = 0.9  # of the room between arrows, for a quick one
_MOST_NUMBERS = 60  # labels that are numbered in the picture
_FIELD_SHARE = 0.5  # a label that covers more of the field is its background, and gets no track or number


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


def things(measured: Any) -> Any:
    """The rows of a measurement's summary, but for the whole frame or a background."""
    field = measured.geometry.units.areas(measured.shape[1] * measured.shape[2])
    return measured.summary[measured.summary["area"] <= _FIELD_SHARE * field]


def travelled_tracks(measured: Any) -> np.ndarray:
    """The `tracks` of its things, or none if no thing travels."""
    own, tracks = things(measured), measured.tracks
    return tracks[np.isin(tracks[:, 0], own["label"]) & (own["followed_by"] == "outline").any()]


def _figure(value: float, unit: str = "") -> str:
    return f"{value:.3g} {unit}".strip()


class RhythmReport(Report):
    """The frequency map and its histogram."""

    def headline(self) -> str:
        figures = self.result.summary
        if not figures["beating_share"]:
            return "nothing beats"
        middle = _figure(figures["frequency_median"], figures["frequency_unit"])
        spread = f"{_figure(figures['frequency_q1'])} to {_figure(figures['frequency_q3'])}"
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

    def warnings(self) -> list[str]:
        return self.result.notes


class VelocityReport(Report):
    """The speed in colour, with arrows: those of each frame or, for the `whole` clip, their means."""

    def headline(self) -> str:
        figures = self.result.summary
        if not figures["measured_share"]:
            return "no texture to follow"
        speed = _figure(figures["mean_speed"], figures["speed_unit"])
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


class MeasurementReport(Report):
    """The labels as outlines, with their numbers, tracks and traces."""

    def headline(self) -> str:
        figures = self.result.overall
        parts = [counted(figures["labels"], "label")]
        if figures["travelling_labels"]:
            parts.append(f"a median speed of {_figure(figures['mean_speed'], figures['speed_unit'])}")
        if figures["beats"] or not figures["travelling_labels"]:
            events = f"{figures['beats']} {'beat or flash' if figures['beats'] == 1 else 'beats or flashes'}"
            parts.append(
                events + f" in {figures['active_labels']} of them" * (figures["labels"] > 1 and figures["beats"] > 0)
            )
        if np.isfinite(figures["rate"]):
            by_minute = f" ({_figure(60 * figures['rate'])} a minute)" if self.result.geometry.fps else ""
            rate = _figure(figures["rate"], figures["rate_unit"])
            parts.append(f"at {'a median of ' * (figures['active_labels'] > 1)}{rate}{by_minute}")
        if np.isfinite(figures["interval_cv"]):
            parts.append(f"with intervals that vary by {figures['interval_cv']:.1%}")
        if figures["amplitude_unit"] == DFF:
            level = figures["background"]
            parts.append(
                f"as ΔF/F over a background of {level:g}" if level else "as ΔF/F with no background subtracted"
            )
        return ", ".join(parts)

    def draw(self, t: int, source: np.ndarray) -> np.ndarray:
        return overlay(self.result.labels_at(t), source, opacity=0)

    @cached_property
    def _tracks(self) -> list[np.ndarray]:
        tracks = travelled_tracks(self.result)
        return np.split(tracks, np.flatnonzero(np.diff(tracks[:, 0])) + 1) if len(tracks) else []

    @cached_property
    def _numbered(self) -> np.ndarray:
        own, tracks = things(self.result)["label"], self.result.tracks
        return tracks[np.isin(tracks[:, 0], own)]

    def mark(self, axes: Any, t: int) -> list[Any]:
        from matplotlib.collections import LineCollection

        shown = [track for track in self._tracks if self.whole or track[0, 1] <= t <= track[-1, 1]]
        lines = [track[(track[:, 1] <= t) | self.whole][:, [3, 2]] for track in shown]
        colours = label_colours([track[0, 0] for track in shown]) / 255
        artists = [axes.add_collection(LineCollection(lines, colors=colours, linewidths=1.3), autolim=False)]
        here = self._numbered[self._numbered[:, 1] == t]
        style = {"xytext": (7, 7), "textcoords": "offset points", "color": "white", "fontsize": "small"}
        return artists + [
            axes.annotate(f"{n:.0f}", (x, y), **style)
            for n, _, y, x in here[: _MOST_NUMBERS * (len(here) <= _MOST_NUMBERS)]
        ]

    def legend(self) -> Legend:
        entries = []
        for row in things(self.result).itertuples():
            beats = f"{counted(row.beats, 'peak')}" + (f", {_figure(row.rate, row.rate_unit)}" if row.rate > 0 else "")
            text = _figure(row.mean_speed, row.speed_unit) if row.followed_by == "outline" and row.beats < 2 else beats
            entries.append((label_colours(row.label), f"{row.label}: {text}"))
        return entries

    def charts(self) -> list[Chart]:
        summary, own = self.result.summary, things(self.result)
        if self._tracks and len(own) > 1 and (summary["beats"] > 1).mean() < 0.5:
            return [lambda axes: self._speeds(axes, own["mean_speed"].dropna())]
        if summary.empty:
            return []
        chosen = summary[summary["beats"] > 0] if summary["beats"].any() else summary
        column = charts.main_column(self.result, chosen.loc[chosen["beats"].idxmax(), "label"])
        labels = sorted(chosen.nlargest(charts.MOST_TRACES, "beats")["label"])
        return [lambda axes: charts.stacked_traces(axes, self.result, labels, column)]

    def _speeds(self, axes: Any, speeds: Any) -> None:
        axes.hist(
            speeds, int(np.clip(len(speeds) // 2, 5, 40)), (0, 1.05 * speeds.max() or 1), color="grey", rwidth=0.9
        )
        axes.set(xlabel=f"mean speed ({self.result.geometry.units.speed})", ylabel="labels")
        axes.locator_params(axis="y", integer=True)

    def columns(self) -> dict[str, Any]:
        return self.result.overall

    def warnings(self) -> list[str]:
        return self.result.notes
