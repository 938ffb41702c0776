"""The report on tracks, and their lineage as a tree."""

from typing import TYPE_CHECKING, Any

import numpy as np

from napari_spacetime.io.showing.colours import label_colours
from napari_spacetime.io.showing.reports import Chart, Report, counted

if TYPE_CHECKING:
    import pandas as pd

_MOST_LEAVES = 60
"""A tree shows further families only while it has fewer lines than this side by side."""
_TAIL_FRAMES = 30


class Tree:
    """Where each track lies in a drawing of the lineage: daughters on both sides of their mother, frames along x.

    The largest families are drawn, and always that of the `selected` label.
    """

    def __init__(self, lineage: "pd.DataFrame", selected: int | None = None) -> None:
        self.selected = selected
        parents = dict(zip(lineage["label"].tolist(), lineage["parent"].tolist(), strict=True))
        daughters: dict[int, list[int]] = {}
        founders: dict[int, int] = {}
        for label in lineage.sort_values("first_frame", kind="stable")["label"].tolist():
            daughters.setdefault(parents[label], []).append(label)
            founders[label] = founders.get(parents[label], label)
        leaves = lineage.assign(leaf=~lineage["label"].isin(daughters), founder=lineage["label"].map(founders))
        families = leaves.groupby("founder")[["leaf", "frames"]].sum().sort_values(["leaf", "frames"], ascending=False)
        shown = families.index[families["leaf"].cumsum() - families["leaf"] < _MOST_LEAVES].tolist()
        if selected in founders and founders[selected] not in shown:
            shown.append(founders[selected])
        order, waiting = [], shown[::-1]
        while waiting:
            order.append(waiting.pop())
            waiting += daughters.get(order[-1], [])
        heights = {label: float(row) for row, label in enumerate(one for one in order if one not in daughters)}
        for label in reversed(order):
            if label in daughters:
                heights[label] = float(np.mean([heights[daughter] for daughter in daughters[label]]))
        self.lines = lineage.set_index("label").loc[order].assign(height=[heights[label] for label in order])
        self.title = f"{len(shown)} of {len(families)} families" * (len(shown) < len(families))

    def draw(self, axes: Any, ink: Any = "black") -> None:
        """Draw it on matplotlib axes. The selected track is outlined in `ink`."""
        lines, colours = self.lines, label_colours(self.lines.index) / 255
        born = lines["parent"].to_numpy() > 0
        mothers = lines.loc[lines["parent"][born]]
        starts = lines["first_frame"].to_numpy(float) - 0.5
        starts[born] = mothers["last_frame"] + 0.5
        axes.vlines(starts[born], mothers["height"], lines["height"][born], colors=colours[born], linewidth=0.8)
        for chosen, style in (
            (lines.index == self.selected, {"colors": ink, "linewidth": 4.5}),
            (slice(None), {"colors": colours, "linewidth": 1.6}),
        ):
            axes.hlines(lines["height"][chosen], starts[chosen], lines["last_frame"][chosen] + 0.5, **style)
        axes.set(xlabel="frame", yticks=[], ylim=(lines["height"].max() + 1, -1), title=self.title)
        axes.spines["left"].set_visible(False)
        axes.locator_params(axis="x", integer=True)

    def track_at(self, frame: float, height: float) -> tuple[int, int]:
        """The label and the frame that are nearest to a point of the drawing."""
        lines = self.lines
        frames = np.clip(round(frame), lines["first_frame"], lines["last_frame"])
        across, down = (frames - frame) / (lines["last_frame"].max() + 1), lines["height"] - height
        label = int((across**2 + (down / (lines["height"].max() + 2)) ** 2).idxmin())
        return label, int(frames[label])


class TracksReport(Report):
    """The masks in their tracks' colours, with their paths and the lineage."""

    def columns(self) -> dict[str, Any]:
        lineage = self.result.lineage
        divisions = int((lineage["parent"][lineage["parent"] > 0].value_counts() > 1).sum())
        return {"tracks": len(lineage), "divisions": divisions, "doubtful_links": len(self.result.doubts)}

    def headline(self) -> str:
        return ", ".join(counted(count, name[:-1].replace("_", " ")) for name, count in self.columns().items())

    def mark(self, axes: Any, t: int) -> list[Any]:
        from matplotlib.collections import LineCollection

        spots, geometry = self.result.spots, self.result.geometry
        frame = t + geometry.origin[0]
        shown = spots if self.whole else spots[spots["frame"].between(frame - _TAIL_FRAMES, frame)]
        shown = shown.sort_values("label", kind="stable")
        labels, starts = np.unique(shown["label"], return_index=True)
        places = (shown[["x", "y"]].to_numpy() - geometry.translate[:0:-1]) / geometry.downscale
        paths = LineCollection(np.split(places, starts)[1:], colors=label_colours(labels) / 255, linewidths=1.3)
        return [axes.add_collection(paths, autolim=False)]

    def charts(self) -> list[Chart]:
        return [Tree(self.result.lineage).draw] if len(self.result.lineage) else []
