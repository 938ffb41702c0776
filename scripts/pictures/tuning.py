"""Fig. 5 of the grouping paper: boundary precision and recall as settings vary, averaged over the sample scenes."""

import pandas as pd
from matplotlib.figure import Figure

import napari_spacetime as st
from napari_spacetime import scenes
from napari_spacetime.evaluation import bandwidth_curves, granularity_curve
from napari_spacetime.evaluation.tuning import draw_curves
from scripts.pages import DOCS, IMAGES, fill, table

SCENES = ("garden", "cilia", "flounder", "currents", "turntable", "three_structures")
"""Those whose regions show within ten frames."""
FRAMES = 10
"""As in the paper's clips."""


def measure(name: str) -> pd.DataFrame:
    """All three curves on the last frames of a scene."""
    scene = scenes.make(name)
    stack, truth = scene.stack[-FRAMES:], scene.truth[-FRAMES:]
    return pd.concat([bandwidth_curves(stack, truth), granularity_curve(st.group(stack), truth)])


def main() -> None:
    """Write the picture and the table of docs/methods/paper.md."""
    points = pd.concat(map(measure, SCENES))
    means = points.groupby(["curve", "value"], sort=False)[["precision", "recall", "f", "ari"]].mean().reset_index()
    figure = Figure((6.5, 4.5), layout="constrained")
    draw_curves(figure.add_subplot(), means)
    figure.savefig(IMAGES / "tuning.png", dpi=100)
    shown = [("merging threshold 0.05", 0.12), ("merging threshold 0.1", 0.12), ("granularity", 0.5)]
    shown += [tuple(curve.loc[curve.f.idxmax(), ["curve", "value"]]) for _, curve in means.groupby("curve")]
    rows = means[[key in shown for key in zip(means.curve, means.value, strict=True)]]
    cells = [(curve, f"{value:g}", *(f"{score:.2f}" for score in scores)) for curve, value, *scores in rows.values]
    header = ["Curve", "Bandwidth or granularity", "Precision", "Recall", "F", "Adjusted Rand index"]
    fill(DOCS / "methods/paper.md", "tuning", table(header, cells))
