"""The report on a measurement: the headline, columns and charts of its analysis."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from napari_spacetime.core.geometry import duration_text
from napari_spacetime.io.showing import analysis_charts, charts
from napari_spacetime.io.showing.colours import ColourBar, colour_bar, label_colours
from napari_spacetime.io.showing.measurements import MAP_OPACITY
from napari_spacetime.io.showing.reports import Chart, Report, blend, counted, nearest, overlay, quantity
from napari_spacetime.measuring.analyses.figures import DFF, Figures

_MOST_NUMBERS = 30  # labels that are numbered in the picture
_MOST_TRACES = 10
_MINUTES = 120  # seconds, from which a time is given in a larger unit
_MOST_ZONES = 3  # in a headline
_FIELD_SHARE = 0.5  # a label that covers more of the field is its background, and gets no track or number
_LEAST_DELAY = 2  # frames that a map's colours span: places that contract together differ only by their error


def things(measured: Any) -> Any:
    """The rows of a measurement's summary, but for the whole frame or a background."""
    field = measured.geometry.units.areas(measured.shape[1] * measured.shape[2])
    return measured.summary[measured.summary["area"] <= _FIELD_SHARE * field]


def travelled_tracks(measured: Any) -> np.ndarray:
    """The `tracks` of its things, or none if no thing travels."""
    own, tracks = things(measured), measured.tracks
    travel = measured.analysis != "area" and (own["followed_by"] == "outline").any()
    return tracks[np.isin(tracks[:, 0], own["label"]) & travel]


def activation_map(measured: Any) -> tuple[np.ndarray, ColourBar] | None:
    """When each place beats, and its colour bar, if the analysis has that."""
    if measured.analysis != "beats" or not np.isfinite(delays := measured.activation).any():
        return None
    bar = colour_bar(f"delay ({measured.geometry.units.time})", "viridis", delays)
    return delays, bar._replace(high=max(bar.high, _LEAST_DELAY / (measured.geometry.fps or 1)))


def own_columns(measured: Any) -> dict[str, str]:
    """The columns of the summary that belong to the analysis, each with its unit."""
    units, summary = measured.geometry.units, measured.summary
    height = " or ".join(summary["amplitude_unit"].unique())
    zones = {f"time_in_{zone}": units.time for zone in measured.zones}
    tracks = {"mean_speed": units.speed, "path_length": units.length, "straightness": "", "persistence": ""}
    times = dict.fromkeys(("time_to_peak", "relaxation_50", "relaxation_90"), units.time)
    columns = {
        "migration": zones | tracks | ({"cycle_time": units.time, "parent": ""} if summary["parent"].any() else {}),
        "area": {"area": units.area, "first_frame": "", "last_frame": ""},
        "beats": {"beats": "", "rate": units.frequency, "interval_cv": "", "amplitude": height} | times,
        "flashes": {
            "beats": "",
            "events_per_minute": "",
            "amplitude": height,
            "max_dff": "",
            "synchrony": "",
            "ratio": "",
        },
    }
    return {
        name: unit
        for name, unit in columns[measured.analysis].items()
        if name in summary and summary[name].notna().any()
    }


class MeasurementReport(Report):
    """The labels as outlines, with their numbers and tracks, or when each place contracts."""

    def __init__(self, result: Any, whole: bool = False) -> None:
        super().__init__(result, whole)
        self.title, self._activation = result.analysis.capitalize(), activation_map(result)
        self.bar = self._activation and self._activation[1]

    def headline(self) -> str:
        if self.result.summary.empty:
            return "no labels to measure"
        parts = getattr(self, f"_{self.result.analysis}")()
        return f"{self.result.analysis}: {', '.join(filter(None, parts))}"

    def _say(self, words: str, name: str, form: str = "") -> str:
        """The `words` with a figure in them, or nothing if it is not known."""
        value, unit = self.result.figures.get(name, (np.nan, ""))
        if not np.isfinite(value):
            return ""
        if form:
            return words.format(format(value, form))
        if unit == "s" and value > _MINUTES:
            return words.format(duration_text(value))
        return words.format(quantity(value, unit))

    def _migration(self) -> list[str]:
        summary, zones = self.result.summary, list(self.result.zones)
        middle, cycles = "median " * (len(summary) > 1), counted(int(summary["cycle_time"].count()), "whole cycle")
        return [
            counted(len(summary), "track"),
            self._say(f"a {middle}speed of {{}}", "mean_speed"),
            self._say("persistence {}", "persistence", ".2f"),
            counted(divisions, "division") if (divisions := self.result.figures["divisions"][0]) else "",
            self._say(f"a median of {{}} in {cycles}", "cycle_time"),
            *(self._say("{} of the time in ", f"share_in_{zone}", ".1%") + zone for zone in zones[:_MOST_ZONES]),
        ]

    def _area(self) -> list[str]:
        (rate, unit), shares = self.result.figures["area_rate"], self.result.coverage["share"]
        speed = self.result.figures["edge_speed"]
        parts = [f"from {shares.iloc[0]:.1%} to {shares.iloc[-1]:.1%} of the field"]
        if np.isfinite(rate):
            parts += [f"{'growing' if rate >= 0 else 'closing'} by {quantity(abs(rate), unit)}"]
            parts += [f"with an edge that moves at {quantity(abs(speed[0]), speed[1])}"]
        return parts

    def _events(self, thing: str, things: str) -> str:
        number, summary = len(self.result.beats), self.result.summary
        within = f" in {np.count_nonzero(summary['beats'])} of {len(summary)} labels" * (len(summary) > 1)
        return f"{number or 'no'} {thing if number == 1 else things}{within}"

    def _background(self) -> str:
        if not (self.result.summary["signal"] == "intensity").any():
            return ""
        level, glow = self.result.settings.background, self.result.summary["surround_share"].any()
        over = f"over a background of {level:g}" if level else "with no background subtracted"
        return f"{over}{', less the surrounding glow' * bool(glow)}"

    def _beats(self) -> list[str]:
        if self.result.beats.empty:
            return ["none found"]
        row = self.result.overall
        return [
            self._events("beat", "beats"),
            f"at {quantity(row['rate'], row['rate_unit'])}" + self._say(" ({} a minute)", "beats_per_minute"),
            self._say("with intervals that vary by {}", "interval_cv", ".1%"),
            self._say("an amplitude of {}", "amplitude"),
            self._say("{} to peak", "time_to_peak"),
            self._say("{} to relax by 90%", "relaxation_90"),
            self._background() * (row["amplitude_unit"] == DFF),
        ]

    def _flashes(self) -> list[str]:
        each, some = " in each label" * (len(self.result.summary) > 1), len(self.result.beats) > 0
        return [
            self._events("event", "events"),
            self._say(f"{{}} a minute{each}", "events_per_minute") * some,
            self._say("synchrony {}", "synchrony", ".2f"),
            self._say("a ratio of {}", "ratio"),
            self._say("an amplitude of {}", "amplitude") or self._say("a peak of {}", "max_dff"),
            self._background(),
        ]

    def draw(self, t: int, source: np.ndarray) -> np.ndarray:
        if self._activation:
            source = blend(source, nearest(self._activation[1].colours(self._activation[0]), source), MAP_OPACITY)
        return overlay(self.result.labels_at(t), source, opacity=0)

    @cached_property
    def _tracks(self) -> list[np.ndarray]:
        tracks = travelled_tracks(self.result)
        return np.split(tracks, np.flatnonzero(np.diff(tracks[:, 0])) + 1) if len(tracks) else []

    @cached_property
    def _numbered(self) -> np.ndarray:
        own, tracks = things(self.result)["label"], self.result.tracks
        return tracks[np.isin(tracks[:, 0], own) & (len(own) > 1)]

    def mark(self, axes: Any, t: int) -> list[Any]:
        from matplotlib.collections import LineCollection

        shown = [track for track in self._tracks if self.whole or track[0, 1] <= t <= track[-1, 1]]
        lines = [track[(track[:, 1] <= t) | self.whole][:, [3, 2]] for track in shown]
        colours = label_colours([track[0, 0] for track in shown]) / 255
        artists = [axes.add_collection(LineCollection(lines, colors=colours, linewidths=1), autolim=False)]
        here = self._numbered[self._numbered[:, 1] == t]
        names = [(f"{n:.0f}", x, y) for n, _, y, x in here[: _MOST_NUMBERS * (len(here) <= _MOST_NUMBERS)]]
        for name, mask in self.result.zones.items():
            if mask.any() and not mask.all() and min(mask.shape) > 1:
                artists.append(axes.contour(mask, [0.5], colors="white", linewidths=1, linestyles="dashed"))
                names += [(name, *np.argwhere(mask)[0, ::-1])] * (len(self.result.zones) <= _MOST_NUMBERS)
        style = {"xytext": (5, 5), "textcoords": "offset points", "color": "white", "fontsize": "small"}
        return artists + [axes.annotate(text, (x, y), **style) for text, x, y in names]

    def named_charts(self, ink: str = "black") -> dict[str, Chart]:
        """The charts of the analysis, by what the widget calls them."""
        measured, summary = self.result, self.result.summary
        drawn: dict[str, Any] = {}
        if summary.empty:
            return drawn
        if measured.analysis == "migration":
            drawn = {"speeds": analysis_charts.speeds}
            if (measured.msd["msd"] > 0).any():
                drawn |= {"mean squared displacement": analysis_charts.msd, "directions": analysis_charts.rose}
            drawn |= {"cycle times": analysis_charts.cycle_times} if summary["cycle_time"].notna().any() else {}
            drawn |= {"zones": analysis_charts.zones} if measured.zones else {}
        elif measured.analysis == "area":
            drawn = {"covered area": analysis_charts.covered_area}
        else:
            drawn = {"raster": analysis_charts.raster} if measured.analysis == "flashes" and len(summary) > 1 else {}
            chosen = (summary[summary["beats"] > 0] if summary["beats"].any() else summary).nlargest(
                _MOST_TRACES, "beats"
            )
            column, labels = charts.main_column(measured, chosen["label"].iloc[0]), sorted(chosen["label"])
            drawn["traces"] = partial(charts.stacked_traces, labels=labels, column=column)
            if measured.analysis == "beats" and measured.beats["interval"].count() > 1:
                drawn["intervals"] = analysis_charts.intervals
        return {name: partial(chart, measured=measured, ink=ink) for name, chart in drawn.items()}

    def charts(self) -> list[Chart]:
        return list(self.named_charts().values())

    def middle_frame(self) -> int:
        labelled, middle = self.result.tracks[:, 1], super().middle_frame()
        return int(labelled[np.abs(labelled - middle).argmin()]) if len(labelled) else middle

    def columns(self) -> dict[str, Any]:
        return self.result.overall

    def figures(self) -> Figures:
        return self.result.figures

    def tables(self) -> dict[str, Any]:
        own = {"migration": "msd", "area": "coverage"}.get(self.result.analysis, "beats")
        return {"labels": self.result.summary, own: getattr(self.result, own)}
