"""What a batch writes of all its clips together: tidy tables, and a plot of each headline figure by condition."""

import re
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd

from napari_spacetime import io
from napari_spacetime.cli.output import forget, renew
from napari_spacetime.cli.terminal import say
from napari_spacetime.io.atomic import replacing_file
from napari_spacetime.io.showing.charts import ACCENT
from napari_spacetime.io.showing.frame import STYLE
from napari_spacetime.io.showing.reports import Report, report_of

_SPREAD = 0.3  # of the room between conditions, over which their points lie side by side
_DOTS = 300
_LETTERS, _WIDEST = 11, 50  # of a condition's name in the inch that it gets; and the inches of a plot
_NAMES = {
    "frequency_median": "beat frequency",
    "mean_speed": "speed",
    "msd_exponent": "MSD exponent",
    "interval_cv": "CV of the intervals",
    "relaxation_50": "time to 50% relaxation",
    "relaxation_90": "time to 90% relaxation",
    "max_dff": "peak",
}


def _report(place: Path, analysis: str | None) -> Report:
    """On a saved result. A measurement is reported by the `analysis` of the whole experiment."""
    result = io.load(place)
    if analysis:
        result = replace(result, settings=result.settings.model_copy(update={"analysis": analysis}))
    return report_of(result)


def _common_analysis(rows: list[dict[str, Any]]) -> str | None:
    """A drug that stops every beat must give a rate of 0, and not another analysis. So idle clips have no say."""
    analyses = [row.get("analysis") for row in rows]
    telling = [row.get("analysis") for row in rows if row.get("analysis") != "flashes" or row.get("beats")]
    common = Counter(telling or analyses).most_common(1)[0][0]
    if len(set(analyses)) > 1:
        say(f"Note: the clips suit different analyses, and are pooled as {common}; --analysis gives all the same.")
    return common


def write_pooled(folder: Path, kind: str, rows: list[dict[str, Any]]) -> Path | None:
    """Pool the results of one kind, from their `rows` of the summary. Returns the folder that this writes."""
    pooled, figures = folder / f"pooled.{kind}", []
    tables: dict[str, dict[tuple[str, str], pd.DataFrame]] = {}
    analysis = _common_analysis(rows) if rows else None
    for row in rows if len(rows) > 1 else ():
        report, clip = _report(folder / row["result"], analysis), row["result"].rpartition(f".{kind}")[0]
        figures += [
            (row["condition"], clip, name, *figure, row.get("message")) for name, figure in report.figures().items()
        ]
        for name, table in report.tables().items():
            tables.setdefault(name, {})[row["condition"], clip] = table
    writers: dict[str, Any] = {}
    if figures:
        tidy = pd.DataFrame(figures, columns=["condition", "clip", "figure", "value", "unit", "note"])
        known = tidy.dropna(subset="value")
        means = known.groupby(["figure", "unit", "condition"], sort=False)["value"].agg(
            clips="count", mean="mean", sd="std"
        )
        joined = {
            name: pd.concat(parts, names=["condition", "clip"]).reset_index([0, 1]) for name, parts in tables.items()
        }
        for name, table in (joined | {"figures": tidy, "conditions": means.reset_index()}).items():
            writers[f"{name}.csv"] = partial(io.export_csv, table)
        for number, (name, own) in enumerate(known.groupby("figure", sort=False)):
            stem = re.sub(r"[^a-z0-9]", "_", name.lower())[:60]  # a zone's name is the user's text
            stem += f"-{number}" * (stem != name)
            for suffix in "png", "svg":
                writers[f"{stem}.{suffix}"] = partial(_plot, own, tidy["condition"].unique().tolist())
        pooled.mkdir(exist_ok=True)
    for file in sorted(pooled.glob("*.*")):
        if file.name not in writers:
            forget(file)
    for name, write in writers.items():
        renew(pooled / name, partial(write, pooled / name))
    return pooled if writers else None


def _plot(values: pd.DataFrame, conditions: list[str], path: Path) -> None:
    """One figure of each clip as a point, with each condition's mean and standard deviation. Units never mix."""
    import matplotlib
    from matplotlib.figure import Figure

    key, by_unit = values["figure"].iloc[0], values.groupby("unit", sort=False)
    name = _NAMES.get(key, key.replace("_", " "))
    with matplotlib.rc_context(STYLE):
        figure = Figure((len(by_unit) * min(1.2 + len(conditions), _WIDEST), 3.2))
        for axes, (unit, own) in zip(figure.subplots(1, len(by_unit), squeeze=False)[0], by_unit, strict=True):
            points = [own["value"][own["condition"] == condition] for condition in conditions]
            for x, value in enumerate(points):
                beside = np.linspace(-_SPREAD, _SPREAD, len(value) + 2)[1:-1]
                axes.plot(x + beside, value, "o", color="black", alpha=0.7, markersize=4, clip_on=False)
                axes.errorbar(x, value.mean(), value.std(), fmt="_", color=ACCENT, markersize=26, capsize=4, zorder=1)
            names = [f"{fill(text, _LETTERS)}\nn = {len(v)}" for text, v in zip(conditions, points, strict=True)]
            axes.set_xticks(range(len(points)), names)
            axes.set(xlim=(-0.6, len(points) - 0.4), ylabel=name + f" ({unit})" * bool(unit))
            axes.update_datalim([(0, 0)])
            axes.autoscale(axis="y")
            axes.set_ylim(bottom=0 if (own["value"] >= 0).all() else None)
        warned = np.count_nonzero(values["note"].fillna(""))
        caption = (
            "A point for each clip; mean ± SD."
            + f"\nNote: {warned} of them have warnings, in figures.csv." * bool(warned)
        )
        figure.suptitle(name[:1].upper() + name[1:], weight="bold")
        figure.set_layout_engine("constrained")
        figure.supxlabel(caption, size="x-small")
        with replacing_file(path) as draft:
            figure.savefig(draft, format=path.suffix[1:], dpi=_DOTS, bbox_inches="tight")
