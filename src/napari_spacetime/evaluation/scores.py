"""The result of `score`."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from napari_spacetime.core.clip import Geometry
from napari_spacetime.core.lazy import Volume

if TYPE_CHECKING:
    import pandas as pd

TITLES = {
    "frames": "Frames scored",
    "precision": "Boundary precision",
    "recall": "Boundary recall",
    "f": "Boundary F",
    "ari": "Adjusted Rand index",
    "mean_iou": "Mean IoU of labels",
    "davis_j": "DAVIS J",
    "davis_f": "DAVIS F",
    "idf1": "IDF1",
    "division_f1": "Division F1",
    "objects_found": "Objects found",
    "objects_missed": "Objects missed",
    "objects_spurious": "Objects spurious",
    "mask_iou": "Mean IoU of masks",
    "timing_error": "Timing error (frames)",
}


def format_score(value: float) -> str:
    """A count as it is, a share to three places, and a dash for what could not be measured."""
    return str(value) if isinstance(value, int) else "–" if math.isnan(value) else f"{value:.3f}"


@dataclass(frozen=True, eq=False)
class Scores:
    """How a result compares with the truth. `print` shows all of it.

    Examples
    --------
    >>> truth = scenes.make("currents", size=0.2, frames=2).truth
    >>> scores = st.score(truth, truth)
    >>> scores.summary["ari"], sorted(scores.tables)
    (1.0, ['frames', 'labels'])
    """

    summary: dict[str, float]
    """frames, precision, recall, f, ari, mean_iou, davis_j, davis_f and idf1; division_f1 if the truth has a lineage
    with divisions; for a discovery also the counts of objects, mask_iou and timing_error."""
    tables: "dict[str, pd.DataFrame]"
    """"labels" has a row per true label, "frames" one per annotated frame, and "objects" one per true object."""
    boundaries: Volume
    """(t, y, x), lazy: 1 on found boundaries that are matched, 3 on spurious ones, 2 on true ones that are missed."""
    geometry: Geometry
    """Where `boundaries` lies in the source."""

    @property
    def main_table(self) -> "pd.DataFrame":
        """The objects of a discovery, or else the labels.

        Examples
        --------
        >>> truth = scenes.make("currents", size=0.2, frames=2).truth
        >>> st.score(truth, truth).main_table["iou"].tolist()
        [1.0, 1.0, 1.0, 1.0]
        """
        return self.tables.get("objects", self.tables["labels"])

    def __str__(self) -> str:
        lines = [f"{TITLES[name]:22} {format_score(value)}" for name, value in self.summary.items()]
        if len(self.main_table):
            lines += ["", self.main_table.round(3).to_string(index=False, na_rep="–", max_rows=60)]
        return "\n".join(lines)
