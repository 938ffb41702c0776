"""The result of `measure`."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from napari_spacetime.core.geometry import Geometry
from napari_spacetime.core.lazy import Volume, fetch
from napari_spacetime.core.progress import Progress, silent
from napari_spacetime.core.result import Array, Record, Result
from napari_spacetime.measuring.analyses.area import coverage_table
from napari_spacetime.measuring.analyses.figures import Figures, amplitude, choose_analysis, figures_of, median
from napari_spacetime.measuring.analyses.migration import jump_share, msd_table
from napari_spacetime.measuring.traces.analysis import Findings, pixel_shape
from napari_spacetime.measuring.traces.tables import beats_table, summary_table, traces_table, unit_columns
from napari_spacetime.settings.measuring import MeasureSettings
from napari_spacetime.signals.motion.patches import STRIDE

_LINKED = "The labels were numbered frame by frame, so they have been linked and numbered anew."
_DARK = "Some labels rest at or below the background ({:g}), so they have no ΔF/F; give a lower background."
_NO_BASELINE = "Some labels are not there in the baseline frames, so they have no ΔF/F."
_DIMS = "Activity dims this dye, so its events are dips, with negative amplitudes."
_JUMPS = "A few jumps make up {:.0%} of the paths, and so of the speeds; check the masks where the tracks leap."
_MANY_JUMPS = 0.05
_NO_LABELS = "The whole frame was measured as one region. For tracks, areas or single cells, give labels."
_RESHAPED = "The pixels' proportions have changed since the run; measure again for exact speeds and displacements."


@dataclass(eq=False)
class Measurement(Result):
    """Tables of what each label does. Columns that end in `_unit` name the units.

    The examples of its members go on from this one.

    Examples
    --------
    >>> walker = 7 * np.eye(9, dtype=int)[:, None].repeat(3, 2)  # three pixels, three further in each frame
    >>> measured = st.measure(walker, walker, fps=2, pixel_size=0.5)
    >>> measured.summary[["label", "mean_speed", "speed_unit"]].to_numpy().tolist()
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
    zones: dict[str, np.ndarray] = field(default_factory=dict)
    """A (y, x) mask for each zone's name."""
    delays: np.ndarray | None = None
    """`activation` in frames, for each square of 4 × 4 pixels."""
    remarks: tuple[str, ...] = ()
    """Those of the `notes` that only the run could know."""

    @cached_property
    def analysis(self) -> str:
        """Migration, area, beats or flashes, in lower case: as was asked for, or else as suits the data.

        Examples
        --------
        >>> measured.analysis
        'migration'
        """
        return (
            choose_analysis(*self.findings, self.shape) if self.settings.analysis == "auto" else self.settings.analysis
        )

    @cached_property
    def traces(self) -> pd.DataFrame:
        """A row per label and frame: position, area, intensity, ΔF/F, velocity, speed and displacement from rest.

        Examples
        --------
        >>> measured.traces.loc[1, ["label", "frame", "x", "area"]].to_numpy(float).tolist()
        [7.0, 1.0, 2.0, 0.75]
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
        """A row per label: its beats or flashes, its path, its division, and its time in each zone.

        Examples
        --------
        >>> measured.summary["path_length"].tolist()
        [12.0]
        """
        return summary_table(self.findings, self.beats, self.zones, self.geometry)

    @cached_property
    def msd(self) -> pd.DataFrame:
        """A row per lag in time: the mean squared displacement of all labels, and the pairs of places that it is of.

        Examples
        --------
        >>> measured.msd[["lag", "msd"]].to_numpy().tolist()
        [[0.5, 2.25], [1.0, 9.0]]
        """
        return msd_table(self.findings.rows, self.geometry)

    @cached_property
    def coverage(self) -> pd.DataFrame:
        """A row per frame with labels: the area and share of the field that they cover, and the length of their edge.

        Examples
        --------
        >>> sheet = np.tri(3, 4, dtype=int)[:, None]
        >>> st.measure(sheet, sheet).coverage["share"].tolist()
        [0.25, 0.5, 0.75]
        """
        return coverage_table(self.findings.rows, self.labels, self.geometry, silent)

    def prepare(self, progress: Progress = silent) -> None:
        """Measure the edges now, if the analysis needs them."""
        if self.analysis == "area" and "coverage" not in vars(self):
            vars(self)["coverage"] = coverage_table(self.findings.rows, self.labels, self.geometry, progress)

    @property
    def activation(self) -> np.ndarray:
        """(y, x) float32: the time by which each place follows the first of its label in the mean beat, or NaN.

        Examples
        --------
        >>> st.measure(scenes.make("heartbeat", size=0.2, frames=60).clip).activation.shape
        (48, 64)
        """
        if self.delays is None:
            return np.full(self.shape[1:], np.nan, np.float32)
        delays = self.delays.repeat(STRIDE, 0).repeat(STRIDE, 1)[: self.shape[1], : self.shape[2]]
        return delays / np.float32(self.geometry.fps or 1)

    @cached_property
    def figures(self) -> Figures:
        """The numbers that stand for the clip in its `analysis`: a value and its unit, by name.

        Examples
        --------
        >>> measured.figures["mean_speed"]
        (3.0, 'µm/s')
        """
        return figures_of(self)

    @property
    def notes(self) -> list[str]:
        """Sentences on what to be wary of.

        Examples
        --------
        >>> measured.notes
        []
        """
        rows, peaks, _ = self.findings
        lacking = (rows["dff"].isna() & rows["intensity"].notna()) & (self.analysis == "flashes")
        unnamed = lacking & rows.get("baseline", rows["intensity"]).isna()
        whole = peaks.empty and len(self.labels.shape) == 2 and len(rows) == self.shape[0] and self.labels_at(0).all()
        jumps = jump_share(rows) if self.analysis == "migration" else 0.0
        notes = {
            _LINKED: self.linked and self.settings.link is None,
            _RESHAPED: not np.isclose(pixel_shape(self.geometry)[0], self.pixel_height, rtol=1e-3),
            _DARK.format(self.settings.background or 0): (lacking & ~unnamed).any(),
            _NO_BASELINE: unnamed.any(),
            _DIMS: (peaks["amplitude"] < 0).any() and self.settings.polarity == "auto",
            _NO_LABELS: whole,
            _JUMPS.format(jumps): jumps > _MANY_JUMPS,
        }
        return [*self.remarks, *(note for note, holds in notes.items() if holds)]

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
        >>> int(measured.labels_at(1)[0, 4])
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
        >>> measured.trace(7)["x"].tolist()[:2]
        [0.5, 2.0]
        """
        return self.traces.iloc[slice(*np.searchsorted(self.traces["label"].to_numpy(), [label, label + 1]))]

    @property
    def tracks(self) -> np.ndarray:
        """(n, 4) label, t, y and x for each row of `traces`, in the result's own frames and pixels.

        Examples
        --------
        >>> measured.tracks[:2].tolist()
        [[7.0, 0.0, 0.0, 1.0], [7.0, 1.0, 0.0, 4.0]]
        """
        return self.findings.rows[["label", "frame", "y", "x"]].to_numpy(float) - (0, self.geometry.origin[0], 0, 0)

    @property
    def overall(self) -> dict[str, Any]:
        """The clip in one row: its `figures`, counts, and medians over the labels that have each figure.

        Examples
        --------
        >>> measured.overall["labels"], measured.overall["mean_speed"]
        (1, 3.0)
        """
        summary, (height, height_unit) = self.summary, amplitude(self.summary)
        active = summary[summary["beats"] > 0]
        over_all = ("area", "max_dff", "path_length", "mean_speed", "straightness")
        row: dict[str, Any] = {"analysis": self.analysis} | {name: value for name, (value, _) in self.figures.items()}
        row |= {"labels": len(summary), "active_labels": len(active), "beats": len(self.beats)}
        row |= {"travelling_labels": int((summary["followed_by"] == "outline").sum())}
        row |= {name: median(active[name]) for name in ("rate", "interval_cv", "rise_time", "fall_time", "half_width")}
        row |= {name: median(summary[name]) for name in over_all}
        row |= {"amplitude": height, "amplitude_unit": height_unit, "background": self.settings.background or 0.0}
        row |= {"area_rate_unit": self.figures["area_rate"][1]} if "area_rate" in row else {}
        return row | {"rate_unit": self.geometry.units.frequency} | unit_columns(self.geometry)

    def to_record(self) -> Record:
        """The labels and the findings, whose rows go as one array, since there may be millions."""
        rows, peaks, labels = self.findings
        values = {name: getattr(self, name) for name in ("shape", "linked", "pixel_height", "remarks")}
        values |= {"settings": self.settings.model_dump(), "row_columns": list(rows), "zones": list(self.zones)}
        picture = Array(self.labels, "tyx"[-len(self.labels.shape) :], labels=True)
        arrays = {"labels": picture, "rows": Array(rows.to_numpy(float))}
        arrays |= {"zones": Array(np.array(list(self.zones.values()), np.uint8))} if self.zones else {}
        arrays |= {} if self.delays is None else {"delays": Array(self.delays)}
        return Record(self.kind, self.geometry, arrays, {"peaks": peaks, "labels": labels}, values)

    @classmethod
    def from_record(cls, record: Record) -> Self:
        """Format 2 has no parents, zones or delays."""
        values, labels = record.values, record.tables["labels"]
        arrays = {name: np.asarray(array.data) for name, array in record.arrays.items() if name != "labels"}
        rows = pd.DataFrame(arrays["rows"], columns=values["row_columns"]).astype({"label": int, "frame": int})
        labels = labels.assign(**{name: 0 for name in ("surround_share", "parent") if name not in labels})
        return cls(
            Findings(rows, record.tables["peaks"], labels),
            record.arrays["labels"].data,
            tuple(values["shape"]),
            values["linked"],
            values["pixel_height"],
            MeasureSettings.parse(**values["settings"]),
            record.geometry,
            {name: arrays["zones"][n] > 0 for n, name in enumerate(values.get("zones", ()))},
            arrays.get("delays"),
            tuple(values.get("remarks", ())),
        )
