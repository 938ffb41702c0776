"""The result of `measure`."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from napari_spacetime.core.geometry import Geometry
from napari_spacetime.core.lazy import Volume, fetch
from napari_spacetime.core.result import Array, Record, Result
from napari_spacetime.measuring.traces.tables import unit_columns, with_units
from napari_spacetime.settings.measuring import MeasureSettings


@dataclass(eq=False)
class Measurement(Result):
    """Tables of what each label does. Columns that end in `_unit` name the units.

    Examples
    --------
    >>> from napari_spacetime import measure
    >>> labels = np.zeros((3, 20, 30), int)
    >>> for t in range(3):
    ...     labels[t, 5:9, 4 + 3 * t : 8 + 3 * t] = 7
    >>> measure(labels, labels, fps=2, pixel_size=0.5).summary.loc[0, ["label", "mean_speed", "speed_unit"]].tolist()
    [np.int64(7), np.float64(3.0), 'µm/s']
    """

    kind: ClassVar[str] = "measurement"

    traces: pd.DataFrame
    """A row per label and frame: position, area, intensity, ΔF/F, velocity, speed and displacement from rest."""
    beats: pd.DataFrame
    """A row per beat or flash, at its peak: amplitude, rise and fall times, width, and interval since the last."""
    summary: pd.DataFrame
    """A row per label: rate, variability of intervals, path length, mean speed and straightness."""
    labels: Volume
    """What was measured: (t, y, x), or (y, x) if it is the same in every frame."""
    shape: tuple[int, int, int]
    """(t, y, x) of the clip."""
    notes: list[str]
    """What was done to the labels."""
    settings: MeasureSettings
    geometry: Geometry

    def labels_at(self, t: int) -> np.ndarray:
        """The (y, x) labels of the result's frame `t`."""
        return fetch(self.labels, t if len(self.labels.shape) == 3 else ...)

    def trace(self, label: int) -> pd.DataFrame:
        """The rows of `traces` for one label."""
        return self.traces.iloc[slice(*np.searchsorted(self.traces["label"].to_numpy(), [label, label + 1]))]

    @property
    def tracks(self) -> np.ndarray:
        """(n, 4) label, t, y and x for each row of `traces`, in the result's own frames and pixels."""
        geometry = self.geometry
        places = self.traces[["y", "x"]].to_numpy() / geometry.units.pixel
        places -= np.divide(geometry.translate[1:], geometry.downscale)
        return np.c_[self.traces["label"], self.traces["frame"] - geometry.origin[0], places]

    @property
    def overall(self) -> dict[str, Any]:
        """The clip in one row: counts, and medians over the labels that have each figure."""
        summary, units = self.summary, self.geometry.units
        active, moving = summary[summary["beats"] > 0], summary[summary["followed_by"] == "outline"]
        if len(active):  # amplitudes of flashes and of contractions do not mix
            alike = active[active["signal"] == active["signal"].mode().iloc[0]]
            amplitude = {"amplitude": _median(alike["amplitude"]), "amplitude_unit": alike["amplitude_unit"].iloc[0]}
        else:
            amplitude = {"amplitude": np.nan, "amplitude_unit": ""}
        return {
            "labels": len(summary),
            "active_labels": len(active),
            "travelling_labels": len(moving),
            "beats": len(self.beats),
            **{name: _median(active[name]) for name in ("rate", "interval_cv", "rise_time", "fall_time", "width")},
            **{
                name: _median(summary[name])
                for name in ("area", "max_dff", "path_length", "mean_speed", "straightness")
            },
            **amplitude,
            "rate_unit": units.frequency,
            **unit_columns(self.geometry),
        }

    def to_record(self) -> Record:
        """The labels and the tables. The traces go as one array, since they may have millions of rows."""
        numbers = self.traces.select_dtypes("number")
        labels = Array(self.labels, "tyx"[-len(self.labels.shape) :], labels=True)
        values = {"settings": self.settings.model_dump(), "shape": self.shape, "notes": self.notes}
        return Record(
            self.kind,
            self.geometry,
            {"labels": labels, "traces": Array(numbers.to_numpy(float))},
            {"beats": self.beats, "summary": self.summary},
            values | {"trace_columns": list(numbers)},
        )

    @classmethod
    def from_record(cls, record: Record) -> Self:
        """The result that `to_record` described."""
        values, geometry = record.values, record.geometry
        traces = pd.DataFrame(np.asarray(record.arrays["traces"].data), columns=values["trace_columns"])
        traces = with_units(traces.astype({"label": int, "frame": int}), geometry)
        tables, settings = (
            (record.tables[name] for name in ("beats", "summary")),
            MeasureSettings.parse(**values["settings"]),
        )
        labels = record.arrays["labels"].data
        return cls(
            traces, next(tables), next(tables), labels, tuple(values["shape"]), values["notes"], settings, geometry
        )


def _median(values: pd.Series) -> float:
    return float(values.median()) if values.notna().any() else np.nan
