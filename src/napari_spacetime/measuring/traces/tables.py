"""The three tables in physical units, from `Findings` in pixels and frames. A new calibration needs no new run."""

import numpy as np
import pandas as pd

from napari_spacetime.core.geometry import Geometry
from napari_spacetime.measuring.traces.analysis import Findings

DFF = "ΔF/F"
_SHAPE = ["amplitude", "rise_time", "fall_time", "half_width"]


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
    table |= {"dff": rows["dff"], "velocity_y": dy * rate, "velocity_x": dx * rate}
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
        interval=between("interval_start", "interval_stop"),
        amplitude_unit=unit,
        time_unit=geometry.units.time,
    )


def summary_table(found: Findings, beats: pd.DataFrame, geometry: Geometry) -> pd.DataFrame:
    """A row for each label."""
    rows, units, labels = found.rows, geometry.units, found.labels.set_index("label")
    dy, dx = units.lengths(rows["dy"], rows["dx"])
    timed = np.where(rows["distance"].notna(), _durations(rows, geometry), np.nan)
    steps = pd.DataFrame({"dy": dy, "dx": dx, "length": np.hypot(dy, dx), "distance": rows["distance"], "time": timed})
    moved, own, peaks = steps.groupby(rows["label"]).sum(min_count=1), rows.groupby("label"), beats.groupby("label")
    intervals, net = peaks["interval"], np.hypot(moved["dy"], moved["dx"])
    columns = {
        "first_frame": own["frame"].min(),
        "last_frame": own["frame"].max(),
        "area": own["area"].mean() * units.areas(1),
        "intensity": own["intensity"].mean(),
        "max_dff": own["dff"].max(),
        "signal": labels["signal"],
        "beats": peaks.size().reindex(labels.index, fill_value=0),
        "rate": 1 / intervals.mean(),
        "frequency": labels["cycles"] * (geometry.fps or 1),
        "interval_mean": intervals.mean(),
        "interval_sd": intervals.std(),
        "interval_cv": intervals.std() / intervals.mean(),
        "interval_rmssd": np.sqrt((intervals.diff() ** 2).groupby(beats["label"]).mean()),
        **peaks[_SHAPE].mean(),
        "followed_by": labels["followed_by"],
        "path_length": moved["length"],
        "net_distance": net,
        "mean_speed": moved["distance"] / moved["time"] * _side(geometry) * units.speed_seconds,
        "straightness": net / moved["length"],
        "amplitude_unit": _amplitude_units(found, geometry),
    }
    table = pd.DataFrame(columns, labels.index).reset_index()
    return table.assign(rate_unit=units.frequency, **unit_columns(geometry))
