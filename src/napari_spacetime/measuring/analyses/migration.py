"""How tracked things turn, spread out, divide, and stay in zones."""

import numpy as np
import pandas as pd

from napari_spacetime.core.geometry import Geometry
from napari_spacetime.measuring.segments import ticks_of
from napari_spacetime.signals.motion.paths import LONGEST_STEP, track_paths

_LAGS = 40
_JUMP = 10  # times the 99th percentile of the steps
_LAG_SHARE = 0.25  # of the longest track: longer lags have too few independent pairs
_FITTED_LAGS = 10  # the first ones, to which the exponent is fitted


def _places(rows: pd.DataFrame) -> np.ndarray:
    """(n, 2) pixels from each label's first place: the sum of its steps, which are free of drift."""
    steps = rows[["dy", "dx"]].fillna(0)
    return (steps.groupby(rows["label"]).cumsum() - steps).to_numpy()


def observed_times(rows: pd.DataFrame, geometry: Geometry) -> pd.Series:
    """The time that each row stands for: up to the next frame or, before a pause, the usual step."""
    steps, usual = geometry.steps(rows["frame"].to_numpy()), 1 / (geometry.fps or 1)
    return pd.Series(np.where(steps > LONGEST_STEP * usual, usual, steps), rows.index)


def path_columns(rows: pd.DataFrame, geometry: Geometry) -> pd.DataFrame:
    """For each label, the length, speed, straightness, persistence and direction of its path."""
    paths = track_paths(rows["label"].to_numpy(), rows["frame"].to_numpy(), _places(rows), geometry)
    dy, dx = geometry.units.lengths(rows["dy"], rows["dx"])
    headings = (dx + 1j * dy).to_numpy() / np.where((lengths := np.hypot(dy, dx)) > 0, lengths, np.inf)
    turns = (headings * np.roll(headings, 1).conj()).real  # a label's last step is NaN, so no turn spans two labels
    turns[(lengths == 0) | (np.roll(lengths, 1) == 0)] = np.nan
    moved = paths.net_distance > 0
    columns = {
        "path_length": paths.path_length,
        "net_distance": paths.net_distance,
        "mean_speed": paths.speed,
        "straightness": paths.net_distance / np.where(paths.path_length > 0, paths.path_length, np.nan),
        "persistence": pd.Series(turns, rows.index).groupby(rows["label"]).mean(),
        "direction": np.where(moved, np.degrees(np.arctan2(-paths.velocity_y, paths.velocity_x)) % 360, np.nan),
    }
    return pd.DataFrame(columns, paths.label).where(rows["distance"].notna().groupby(rows["label"]).any(), axis=0)


def jump_share(rows: pd.DataFrame) -> float:
    """The share of all paths that lies in rare steps, far longer than the rest, as where a mask jumps."""
    steps = (rows["distance"] / (rows["until"] - rows["frame"])).dropna()
    return float(steps[steps > _JUMP * steps.quantile(0.99)].sum() / steps.sum()) if steps.any() else 0.0


def division_columns(rows: pd.DataFrame, parents: pd.Series, geometry: Geometry) -> pd.DataFrame:
    """For each label, its parent, whether it divides, and the time from its own birth by division to that.

    A parent of one child is the same cell, which was lost for a while.
    """
    appears = rows.groupby("label")["frame"].min()
    children = appears.groupby(parents).agg(["size", "min"]).reindex(parents.index)
    divides = children["size"] > 1
    born: dict[int, float] = {}
    mothers = set(divides.index[divides])
    for label in appears.sort_values().index:
        parent = parents[label]
        born[label] = children["min"][parent] if parent in mothers else born.get(parent, np.nan)
    births = pd.Series(born, dtype=float).reindex(parents.index)
    cycle = geometry.seconds(children["min"].where(divides)) - geometry.seconds(births)
    return pd.DataFrame({"parent": parents, "divides": divides, "cycle_time": cycle})


def zone_columns(rows: pd.DataFrame, zones: dict[str, np.ndarray], geometry: Geometry) -> pd.DataFrame:
    """For each label and zone, the time and the share of its time that its centre is inside, and how often it is."""
    times, labels, columns = observed_times(rows, geometry), rows["label"], {}
    y, x = rows[["y", "x"]].to_numpy().round().astype(int).T
    for name, mask in zones.items():
        inside = pd.Series(mask[y, x], rows.index)
        columns[f"time_in_{name}"] = spent = (times * inside).groupby(labels).sum()
        columns[f"share_in_{name}"] = spent / times.groupby(labels).sum()
        columns[f"visits_to_{name}"] = (inside & ~inside.groupby(labels).shift(fill_value=False)).groupby(labels).sum()
    return pd.DataFrame(columns)


def msd_table(rows: pd.DataFrame, geometry: Geometry) -> pd.DataFrame:
    """The mean squared displacement over all pairs of a label's places that lie each lag apart."""
    units, ticks = geometry.units, np.rint(ticks_of(geometry, rows["frame"].to_numpy())).astype(np.int64)
    spans = pd.Series(ticks).groupby(rows["label"].to_numpy()).agg(["min", "max"])
    longest = max(int(_LAG_SHARE * np.max((spans["max"] - spans["min"]).to_numpy(), initial=0)), 1)
    lags = np.unique(np.r_[1 : min(longest, _FITTED_LAGS) + 1, np.geomspace(1, longest, _LAGS).round()]).astype(int)
    keys = pd.factorize(rows["label"])[0] * (2 * ticks.max(initial=0) + 2) + ticks
    y, x = units.lengths(*_places(rows).T)
    found = []
    for lag in lags:
        later = np.searchsorted(keys, keys + lag).clip(max=len(keys) - 1)
        if (paired := keys[later] == keys + lag).any():
            squares = (np.square(y[later] - y) + np.square(x[later] - x))[paired]
            found.append((lag / (geometry.fps or 1), squares.mean(), len(squares)))
    table = pd.DataFrame(found, columns=["lag", "msd", "pairs"]).astype({"lag": float, "msd": float})
    return table.assign(time_unit=units.time, area_unit=units.area)


def msd_exponent(msd: pd.DataFrame) -> float:
    """The slope of its logarithm against that of the lag: 1 for a random walk, and 2 for a straight run."""
    first = msd[msd["msd"] > 0].head(_FITTED_LAGS)
    return float(np.polyfit(np.log(first["lag"]), np.log(first["msd"]), 1)[0]) if len(first) > 1 else np.nan
