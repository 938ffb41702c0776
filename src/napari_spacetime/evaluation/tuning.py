"""Tuning curves: boundary precision and recall as a setting of Grouping varies (Fig. 5)."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any

from napari_spacetime.core.arguments import public
from napari_spacetime.core.progress import Progress, silent, span
from napari_spacetime.evaluation.boundaries import RADIUS
from napari_spacetime.evaluation.labelling import as_labelling
from napari_spacetime.evaluation.run import score

if TYPE_CHECKING:
    import pandas as pd

    from napari_spacetime.grouping import Grouping

GRANULARITIES = tuple(step / 10 for step in range(11))
RANGE_BANDWIDTHS = tuple(step / 100 for step in range(4, 19, 2))
MERGE_THRESHOLDS = (0.05, 0.10)

_Point = tuple[str, float, dict[str, Any], Callable[[Progress], "Grouping"]]


@public
def granularity_curve(
    grouping: "Grouping",
    truth: Any,
    *,
    granularities: Iterable[float] = GRANULARITIES,
    radius: float = RADIUS,
    same_source: bool = False,
    progress: Progress = silent,
) -> "pd.DataFrame":
    """Scores of `grouping` at each granularity, with no new run.

    A row has the `curve`'s name, the `value` that varies along it, the `settings` that give the point, the number of
    `regions`, and the summary of `score`. The other arguments are as for `score`.

    Parameters
    ----------
    grouping
        What to regroup.
    granularities
        The values to try.

    Returns
    -------
    pandas.DataFrame

    Examples
    --------
    >>> from napari_spacetime import group, scenes
    >>> scene = scenes.make("currents", size=0.3, frames=8)
    >>> len(granularity_curve(group(scene.clip), scene.truth, granularities=[0.2, 0.8]))
    2
    """

    def regroup(granularity: float, progress: Progress) -> "Grouping":
        return grouping.regroup(granularity)

    points: list[_Point] = [("granularity", g, {"granularity": g}, partial(regroup, g)) for g in granularities]
    return _trace(points, truth, radius, same_source, progress)


@public
def bandwidth_curves(
    stack: Any,
    truth: Any,
    *,
    range_bandwidths: Iterable[float] = RANGE_BANDWIDTHS,
    merge_thresholds: Iterable[float] = MERGE_THRESHOLDS,
    radius: float = RADIUS,
    same_source: bool = False,
    progress: Progress = silent,
    **settings: Any,
) -> "pd.DataFrame":
    """The paper's Fig. 5: a run of `preset="paper"` for each range bandwidth, and a curve for each merging threshold.

    The rows and the other arguments are as for `granularity_curve`.

    Parameters
    ----------
    stack
        The clip.
    range_bandwidths
        The values along each curve.
    merge_thresholds
        One for each curve.
    **settings
        Passed to `group`.

    Returns
    -------
    pandas.DataFrame

    Examples
    --------
    >>> from napari_spacetime import scenes
    >>> scene = scenes.make("currents", size=0.3, frames=8)
    >>> len(bandwidth_curves(scene.clip, scene.truth, range_bandwidths=[0.1], merge_thresholds=[0.05]))
    1
    """
    from napari_spacetime.grouping import group

    def run(chosen: dict[str, Any], progress: Progress) -> "Grouping":
        return group(stack, progress=progress, **chosen)

    points: list[_Point] = []
    for threshold, bandwidth in product(merge_thresholds, range_bandwidths):
        chosen = {"preset": "paper", **settings, "range_bandwidth": bandwidth, "merge_threshold": threshold}
        points.append((f"merging threshold {threshold:g}", bandwidth, chosen, partial(run, chosen)))
    return _trace(points, truth, radius, same_source, progress)


def _trace(points: list[_Point], truth: Any, radius: float, same_source: bool, progress: Progress) -> "pd.DataFrame":
    import pandas as pd

    truth, rows = as_labelling(truth, "truth"), []
    for done, (curve, value, settings, make) in enumerate(points):
        step = span(progress, done / len(points), (done + 1) / len(points))
        grouping = make(span(step, 0, 0.8))
        scores = score(grouping, truth, radius=radius, same_source=same_source, progress=span(step, 0.8, 1))
        point = {"curve": curve, "value": value, "settings": settings, "regions": len(grouping.regions)}
        rows.append(point | scores.summary)
    return pd.DataFrame(rows)


def draw_curves(axes: Any, points: "pd.DataFrame") -> None:
    """Plot precision against recall on matplotlib `axes`, with the value written at each curve's ends and best F."""
    for name, curve in points.groupby("curve", sort=False):
        (line,) = axes.plot(curve.recall, curve.precision, "o-", markersize=4, label=name, clip_on=False)
        for point in curve.iloc[[curve.f.argmax(), 0, -1]].drop_duplicates(["recall", "precision"]).itertuples():
            beside: dict[str, Any] = {"xytext": (-4, 3), "textcoords": "offset points", "ha": "right"}
            beside["color"] = line.get_color() if len(curve) < len(points) else None
            axes.annotate(f"{point.value:g}", (point.recall, point.precision), **beside)
    left, bottom = (max(min(0.8, lowest - 0.08), 0) for lowest in (points.recall.min(), points.precision.min()))
    axes.set(xlabel="Recall", ylabel="Precision", xlim=(left, 1.01), ylim=(bottom, 1.07))
    axes.legend(loc="best")
