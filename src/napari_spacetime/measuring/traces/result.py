"""The result of `measure`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from napari_spacetime.core.geometry import Geometry
from napari_spacetime.core.lazy import Volume, fetch
from napari_spacetime.core.result import Array, Record, Result
from napari_spacetime.measuring.traces.analysis import Findings, pixel_shape
from napari_spacetime.measuring.traces.tables import beats_table, summary_table, traces_table, unit_columns
from napari_spacetime.settings.measuring import MeasureSettings

_LINKED = "The labels were numbered frame by frame, so they have been linked by their overlap and numbered anew."
_DARK = "Some labels rest at or below the background, so they have no ΔF/F."
_RESHAPED = "The pixels' proportions have changed since the run; measure again for exact speeds and displacements."


@dataclass(eq=False)
class Measurement(Result):
    """Tables of what each label does. Columns that end in `_unit` name the units.

    Examples
    --------
    >>> from napari_spacetime import measure
    >>> labels = np.zeros((3, 20, 30), int)
    >>> for t in range(3):
    ...     labels[t, 5:9, 4 + 3 * t : 8 + 3 * t] = 7
    >>> summary = measure(labels, labels, fps=2, pixel_size=0.5).summary
    >>> summary[["label", "mean_speed", "speed_unit"]].to_numpy().tolist()
    [[7, 3.0, 'µm/s']]
    """

    kind: ClassVar[str] = "measurement"

    findings: Findings
    """What the tables are made from, in pixels and frames."""
    labels: Volume
    """What was measured: (t, y, x), or (y, x) if it is the same in every frame."""
    shape: tuple[int, int, int]
    """(t, y, x) of the clip."""
    linked: bool
    """Whether the labels were numbered anew."""
    pixel_height: float
    """At the time of the run, over the side of a square with a pixel's area."""
    settings: MeasureSettings
    geometry: Geometry

    @cached_property
    def traces(self) -> pd.DataFrame:
        """A row per label and frame: position, area, intensity, ΔF/F, velocity, speed and displacement from rest.

        Examples
        --------
        >>> labels = np.zeros((2, 20, 30), int)
        >>> labels[0, 5:9, 4:8] = labels[1, 5:9, 7:11] = 7
        >>> measured = st.measure(labels, labels)
        >>> measured.traces[["label", "frame", "x", "area"]]
           label  frame    x  area
        0      7      0  5.5  16.0
        1      7      1  8.5  16.0
        """
        return traces_table(self.findings, self.geometry)

    @cached_property
    def beats(self) -> pd.DataFrame:
        """A row per beat or flash, at its peak: amplitude, rise and fall times, width, and interval since the last.

        Examples
        --------
        >>> stack = np.random.default_rng(0).normal(100, 1, (40, 16, 16))
        >>> stack[[10, 11, 25, 26]] += [[[50]], [[20]], [[50]], [[20]]]
        >>> st.measure(stack).beats["frame"].tolist()
        [10, 25]
        """
        return beats_table(self.findings, self.geometry)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row per label: rate, variability of intervals, path length, mean speed and straightness.

        Examples
        --------
        >>> labels = np.zeros((2, 20, 30), int)
        >>> labels[0, 5:9, 4:8] = labels[1, 5:9, 7:11] = 7
        >>> measured = st.measure(labels, labels)
        >>> measured.summary[["label", "path_length"]]
           label  path_length
        0      7          3.0
        """
        return summary_table(self.findings, self.beats, self.geometry)

    @property
    def notes(self) -> list[str]:
        """Sentences on what to be wary of.

        Examples
        --------
        >>> labels = np.zeros((2, 20, 30), int)
        >>> labels[0, 5:9, 4:8] = labels[1, 5:9, 7:11] = 7
        >>> measured = st.measure(labels, labels)
        >>> measured.notes
        []
        """
        reshaped = not np.isclose(pixel_shape(self.geometry)[0], self.pixel_height, rtol=1e-3)
        rows, background = self.findings.rows, self.settings.background
        dark = bool(background) and bool((rows["dff"].isna() & rows["intensity"].notna()).any())
        return [_LINKED] * (self.linked and self.settings.link is None) + [_RESHAPED] * reshaped + [_DARK] * dark

    def labels_at(self, t: int) -> np.ndarray:
        """Read the labels of one frame.

        Parameters
        ----------
        t : int
            Counted from the result's first frame.

        Returns
        -------
        numpy.ndarray
            (y, x).

        Examples
        --------
        >>> labels = np.zeros((2, 20, 30), int)
        >>> labels[0, 5:9, 4:8] = labels[1, 5:9, 7:11] = 7
        >>> measured = st.measure(labels, labels)
        >>> int(measured.labels_at(1)[6, 8])
        7
        """
        return fetch(self.labels, t if len(self.labels.shape) == 3 else ...)

    def trace(self, label: int) -> pd.DataFrame:
        """Pick one label's rows of `traces`.

        Parameters
        ----------
        label : int

        Returns
        -------
        pandas.DataFrame
            In order of frame.

        Examples
        --------
        >>> labels = np.zeros((2, 20, 30), int)
        >>> labels[0, 5:9, 4:8] = labels[1, 5:9, 7:11] = 7
        >>> measured = st.measure(labels, labels)
        >>> measured.trace(7)["x"].tolist()
        [5.5, 8.5]
        """
        return self.traces.iloc[slice(*np.searchsorted(self.traces["label"].to_numpy(), [label, label + 1]))]

    @property
    def tracks(self) -> np.ndarray:
        """(n, 4) label, t, y and x for each row of `traces`, in the result's own frames and pixels.

        Examples
        --------
        >>> labels = np.zeros((2, 20, 30), int)
        >>> labels[0, 5:9, 4:8] = labels[1, 5:9, 7:11] = 7
        >>> measured = st.measure(labels, labels)
        >>> measured.tracks.tolist()
        [[7.0, 0.0, 6.5, 5.5], [7.0, 1.0, 6.5, 8.5]]
        """
        return self.findings.rows[["label", "frame", "y", "x"]].to_numpy(float) - (0, self.geometry.origin[0], 0, 0)

    @property
    def overall(self) -> dict[str, Any]:
        """The clip in one row: counts, and medians over the labels that have each figure.

        Examples
        --------
        >>> labels = np.zeros((2, 20, 30), int)
        >>> labels[0, 5:9, 4:8] = labels[1, 5:9, 7:11] = 7
        >>> measured = st.measure(labels, labels)
        >>> measured.overall["labels"], measured.overall["mean_speed"]
        (1, 3.0)
        """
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
            **{name: _median(active[name]) for name in ("rate", "interval_cv", "rise_time", "fall_time", "half_width")},
            **{
                name: _median(summary[name])
                for name in ("area", "max_dff", "path_length", "mean_speed", "straightness")
            },
            **amplitude,
            "background": self.settings.background or 0.0,
            "rate_unit": units.frequency,
            **unit_columns(self.geometry),
        }

    def to_record(self) -> Record:
        """The labels and the findings, whose rows go as one array, since there may be millions."""
        rows, peaks, labels = self.findings
        values = {name: getattr(self, name) for name in ("shape", "linked", "pixel_height")}
        values |= {"settings": self.settings.model_dump(), "row_columns": list(rows)}
        picture = Array(self.labels, "tyx"[-len(self.labels.shape) :], labels=True)
        arrays = {"labels": picture, "rows": Array(rows.to_numpy(float))}
        return Record(self.kind, self.geometry, arrays, {"peaks": peaks, "labels": labels}, values)

    @classmethod
    def from_record(cls, record: Record) -> Self:
        """The result that `to_record` described."""
        values, tables = record.values, record.tables
        rows = pd.DataFrame(np.asarray(record.arrays["rows"].data), columns=values["row_columns"])
        found = Findings(rows.astype({"label": int, "frame": int}), tables["peaks"], tables["labels"])
        settings, labels = MeasureSettings.parse(**values["settings"]), record.arrays["labels"].data
        return cls(
            found, labels, tuple(values["shape"]), values["linked"], values["pixel_height"], settings, record.geometry
        )


def _median(values: pd.Series) -> float:
    return float(values.median()) if values.notna().any() else np.nan
