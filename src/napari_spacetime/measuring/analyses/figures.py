"""Which analysis suits a clip, and the few numbers that stand for it there, in a headline and in a batch's plots."""

from typing import Any

import numpy as np
import pandas as pd

from napari_spacetime.measuring.analyses.area import area_figures
from napari_spacetime.measuring.analyses.migration import msd_exponent, observed_times

DFF = "ΔF/F"
Figures = dict[str, tuple[float, str]]
"""A value and its unit, by name."""
_GROWTH, _FIELD_GROWTH = 0.25, 0.02  # of its own area or of the field, by which a label must grow or shrink
_STEADY = 0.8  # the correlation of its area with time
_SPREADS = 0.7  # of the range of its centre, by which the root of its area changes


def _spreads(rows: pd.DataFrame, shape: tuple[int, int, int]) -> pd.Series:
    """For each label, whether it steadily grows or shrinks through most of the clip, more than it travels."""
    own = rows.groupby("label")
    spans = own[["frame", "area", "y", "x"]].agg(["min", "max"]).swaplevel(axis=1)
    ranges, area = spans["max"] - spans["min"], own["area"].mean()
    covariance = (rows["area"] * rows["frame"]).groupby(rows["label"]).mean() - area * own["frame"].mean()
    steady = covariance.abs() > _STEADY * own["area"].std(ddof=0) * own["frame"].std(ddof=0)
    far = ranges["area"] > np.minimum(_GROWTH * area, _FIELD_GROWTH * shape[1] * shape[2])
    edge = spans["max"]["area"] ** 0.5 - spans["min"]["area"] ** 0.5
    return steady & far & (2 * ranges["frame"] >= shape[0]) & (edge > _SPREADS * np.hypot(ranges["y"], ranges["x"]))


def choose_analysis(rows: pd.DataFrame, peaks: pd.DataFrame, labels: pd.DataFrame, shape: tuple[int, int, int]) -> str:
    """From the `Findings`. Each label that does something has a vote, by its width and the time that it is there."""
    labels = labels.set_index("label")
    weights = (rows["area"] ** 0.5).groupby(rows["label"]).sum()
    active, travels = labels.index.isin(peaks["label"]), labels["followed_by"] == "outline"
    votes = {  # a label gives its vote to the first that fits
        "area": _spreads(rows, shape),
        "beats": (labels["signal"] == "displacement") & active,
        "flashes": active & ~travels,
        "migration": labels["followed_by"] != "still",
    }
    totals = weights.groupby(np.select(list(votes.values()), list(votes), "")).sum().drop("", errors="ignore")
    return str(totals.idxmax()) if len(totals) else "flashes"


def median(values: pd.Series) -> float:
    """Of those that are known, or NaN."""
    return float(values.median()) if values.notna().any() else np.nan


def amplitude(summary: pd.DataFrame) -> tuple[float, str]:
    """The median over the active labels with the commoner signal, since flashes and contractions do not mix."""
    if (active := summary[summary["beats"] > 0]).empty:
        return np.nan, ""
    alike = active[active["signal"] == active["signal"].mode().iloc[0]]
    return median(alike["amplitude"]), alike["amplitude_unit"].iloc[0]


def _per_minute(name: str, rate: float, measured: Any) -> Figures:
    return {f"{name}_per_minute": (60 * rate, "")} if measured.geometry.fps else {f"{name}_per_frame": (rate, "")}


def _migration(measured: Any) -> Figures:
    summary, units = measured.summary, measured.geometry.units
    times = observed_times(measured.findings.rows, measured.geometry).sum() or np.nan
    figures = {"mean_speed": (median(summary["mean_speed"]), units.speed)}
    figures |= {name: (median(summary[name]), "") for name in ("straightness", "persistence")}
    figures |= {"msd_exponent": (msd_exponent(measured.msd), ""), "divisions": (int(summary["divides"].sum()), "")}
    figures |= {"cycle_time": (median(summary["cycle_time"]), units.time)}
    return figures | {f"share_in_{zone}": (summary[f"time_in_{zone}"].sum() / times, "") for zone in measured.zones}


def _beats(measured: Any) -> Figures:
    summary, time = measured.summary, measured.geometry.units.time
    active = summary[summary["beats"] > 0]
    figures = _per_minute("beats", median(active["rate"]) if len(active) else 0.0, measured)
    figures |= {"interval_cv": (median(active["interval_cv"]), ""), "amplitude": amplitude(summary)}
    return figures | {name: (median(active[name]), time) for name in ("time_to_peak", "relaxation_50", "relaxation_90")}


def _flashes(measured: Any) -> Figures:
    summary, rows = measured.summary, measured.findings.rows
    figures = _per_minute(
        "events", len(measured.beats) / (observed_times(rows, measured.geometry).sum() or 1), measured
    )
    figures |= {"active_share": ((summary["beats"] > 0).mean(), ""), "amplitude": amplitude(summary)}
    figures |= {"max_dff": (median(summary["max_dff"]), DFF), "synchrony": (summary["synchrony"].mean(), "")}
    return figures | ({"ratio": (median(summary["ratio"]), "")} if "ratio" in summary else {})


def figures_of(measured: Any) -> Figures:
    """Those of a measurement's own analysis."""
    if measured.analysis == "area":
        return area_figures(measured.coverage, measured.geometry)
    return {"migration": _migration, "beats": _beats, "flashes": _flashes}[measured.analysis](measured)
