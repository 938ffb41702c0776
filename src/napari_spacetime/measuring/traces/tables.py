"""The three tables in physical units, from `Findings` in pixels and frames. A new calibration needs no new run."""

from typing import Any

import numpy as np
import pandas as pd

from napari_spacetime.core.geometry import Geometry
from napari_spacetime.measuring.analyses.figures import DFF
from napari_spacetime.measuring.analyses.migration import division_columns, observed_times, path_columns, zone_columns
from napari_spacetime.measuring.traces.analysis import Findings

_SHAPE = ["amplitude", "rise_time", "fall_time", "half_width", "time_to_peak", "relaxation_50", "relaxation_90"]
_LIGHT = ("surround", "baseline", "ratio", "dff")
_REGULAR = 0.2  # the intervals' coefficient of variation up to which flashes are a rhythm
_QUIET = 8  # times its longest interval for which a label may be without beats, before and after them together


def unit_columns(geometry: Geometry) -> dict[str, str]:
    """The columns that name the units of a table."""
    units = geometry.units
    return {"time_unit": units.time, "length_unit": units.length, "area_unit": units.area, "speed_unit": units.speed}


def _side(geometry: Geometry) -> float:
    """The side of a square with a pixel's area, in which `Findings` give lengths that have no direction."""
    return float(np.sqrt(geometry.units.areas(1)))


def _durations(rows: pd.DataFrame, geometry: Geometry) -> np.ndarray:
    return geometry.seconds(rows["until"]) - geometry.seconds(rows["frame"])


def _amplitude_units(found: Findings, geometry: Geometry) -> pd.Series:
    return pd.Series(np.where(found.labels["signal"] == "intensity", DFF, geometry.units.length), found.labels["label"])


def traces_table(found: Findings, geometry: Geometry) -> pd.DataFrame:
    """A row for each label and frame."""
    rows, units = found.rows, geometry.units
    y, x = units.lengths(*(rows[["y", "x"]].to_numpy() + np.divide(geometry.translate[1:], geometry.downscale)).T)
    rate = units.speed_seconds / _durations(rows, geometry)
    dy, dx = units.lengths(rows["dy"], rows["dx"])
    table = {"label": rows["label"], "frame": rows["frame"], "seconds": geometry.seconds(rows["frame"]), "y": y, "x": x}
    table |= {"area": units.areas(rows["area"])} | {name: rows[name] for name in rows if name.startswith("intensity")}
    table |= {name: rows[name] for name in _LIGHT if name in rows}
    table |= {"velocity_y": dy * rate, "velocity_x": dx * rate}
    table |= {
        "speed": rows["distance"] * _side(geometry) * rate,
        "displacement": rows["displacement"] * _side(geometry),
    }
    codes = np.zeros(len(rows), np.int8)
    table |= {name: pd.Categorical.from_codes(codes, [unit]) for name, unit in unit_columns(geometry).items()}
    return pd.DataFrame(table)


def beats_table(found: Findings, geometry: Geometry) -> pd.DataFrame:
    """A row for each beat or flash."""
    peaks = found.peaks

    def between(start: str, stop: str) -> np.ndarray:
        return geometry.seconds(peaks[stop]) - geometry.seconds(peaks[start])

    unit = _amplitude_units(found, geometry).loc[peaks["label"]].to_numpy()
    return peaks[["label", "frame"]].assign(
        seconds=geometry.seconds(peaks["frame"]),
        amplitude=peaks["amplitude"] * np.where(unit == DFF, 1, _side(geometry)),
        rise_time=between("rise_start", "rise_stop"),
        fall_time=between("fall_start", "fall_stop"),
        half_width=between("rise_half", "fall_half"),
        time_to_peak=between("rise_start", "frame"),
        relaxation_50=between("frame", "fall_half"),
        relaxation_90=between("frame", "fall_stop"),
        interval=between("interval_start", "interval_stop"),
        amplitude_unit=unit,
        time_unit=geometry.units.time,
    )


def _rhythm_columns(beats: pd.DataFrame, signals: pd.Series, observed: pd.Series, geometry: Geometry) -> dict[str, Any]:
    """How often each label beats in the time for which it was `observed`, and how regularly."""
    peaks = beats.groupby("label")
    intervals = peaks["interval"].agg(["mean", "std", "sum", "max", "count"]).reindex(signals.index)
    counts, variation = peaks.size().reindex(signals.index, fill_value=0), intervals["std"] / intervals["mean"]
    # The intervals within a short burst do not tell how often a label beats, and nor does a single one.
    goes_on = observed - intervals["sum"] <= np.where(intervals["count"] > 1, _QUIET, 2) * intervals["max"]
    rhythmic = goes_on & ((signals == "displacement") | (variation < _REGULAR))
    return {
        "beats": counts,
        "rate": (1 / intervals["mean"]).where(rhythmic, counts / observed).where(counts > 0),
        "events_per_minute": counts / observed * (60 if geometry.fps else np.nan),
        "interval_mean": intervals["mean"],
        "interval_sd": intervals["std"],
        "interval_cv": variation,
        "interval_rmssd": np.sqrt((peaks["interval"].diff() ** 2).groupby(beats["label"]).mean()),
        **peaks[_SHAPE].mean(),
    }


def _synchrony(rows: pd.DataFrame, active: pd.Series) -> pd.Series:
    """The mean correlation of each `active` label's ΔF/F with that of each other one."""
    rows = rows.loc[rows["label"].isin(active) & rows["dff"].notna(), ["label", "frame", "dff"]]
    labels = rows["label"]
    scores = rows["dff"] - rows["dff"].groupby(labels).transform("mean")
    scores /= np.sqrt((scores**2).groupby(labels).transform("sum"))
    others = scores.groupby(rows["frame"]).transform("sum") - scores
    return (scores * others).groupby(labels).sum() / (labels.nunique() - 1 or np.nan)


def summary_table(
    found: Findings, beats: pd.DataFrame, zones: dict[str, np.ndarray], geometry: Geometry
) -> pd.DataFrame:
    """A row for each label."""
    rows, units, labels = found.rows, geometry.units, found.labels.set_index("label")
    own, paths = rows.groupby("label"), path_columns(rows, geometry)
    timed = pd.Series(_durations(rows, geometry), rows.index).where(rows["distance"].notna())
    within = (
        own["distance"].sum() / timed.groupby(rows["label"]).sum(min_count=1) * _side(geometry) * units.speed_seconds
    )
    paths["mean_speed"] = paths["mean_speed"].where(labels["followed_by"] != "texture", within)
    observed = observed_times(rows, geometry).groupby(rows["label"]).sum()
    columns = {
        "first_frame": own["frame"].min(),
        "last_frame": own["frame"].max(),
        "area": own["area"].mean() * units.areas(1),
        **own[[name for name in ("intensity", "ratio") if name in rows]].mean(),
        "max_dff": own["dff"].max(),
        "surround_share": labels["surround_share"],
        "synchrony": _synchrony(rows, beats["label"]),
        "signal": labels["signal"],
        "frequency": labels["cycles"] * (geometry.fps or 1),
        **_rhythm_columns(beats, labels["signal"], observed, geometry),
        "followed_by": labels["followed_by"],
        **paths,
        **division_columns(rows, labels["parent"], geometry),
        **zone_columns(rows, zones, geometry),
        "amplitude_unit": _amplitude_units(found, geometry),
    }
    table = pd.DataFrame(columns, labels.index).reset_index()
    return table.assign(rate_unit=units.frequency, **unit_columns(geometry))
