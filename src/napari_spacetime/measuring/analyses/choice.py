"""Which analysis suits what the labels do."""

import numpy as np
import pandas as pd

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
