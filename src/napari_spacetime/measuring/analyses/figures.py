"""The few numbers that stand for a clip in each analysis. A headline is made of them, and a batch plots them."""

from typing import Any

import numpy as np
import pandas as pd

from napari_spacetime.measuring.analyses.area import area_figures
from napari_spacetime.measuring.analyses.migration import msd_exponent, observed_times

DFF = "ΔF/F"
Figures = dict[str, tuple[float, str]]
"""A value and its unit, by name."""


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
