"""A result as the user has painted it: its labels as they are in the layer, and tables that follow them."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from napari.components import ViewerModel

from napari_spacetime.actions.layers import Tag, tags_in
from napari_spacetime.core.lazy import Volume, fetch

if TYPE_CHECKING:
    import pandas as pd

_ROLES = ("regions", "objects")
"""The layers whose labels are described by the result's table of the same name."""


class Painted:
    """Stands in for a grouping or a discovery. Its tables read every frame once, when they are first used.

    Sizes, places and frames follow the painting. What was measured from the pixels, such as a speed, stays as it was
    computed, and is empty for a new label. The column `painted` marks the labels that were changed.
    """

    def __init__(self, result: Any, labels: Volume, computed: Volume) -> None:
        self._result, self._computed = result, computed
        self.labels = self.visible = labels

    def __getattr__(self, name: str) -> Any:
        return getattr(self._result, name)

    @cached_property
    def _presence(self) -> "pd.DataFrame":
        """For each changed label and each frame that has or had it: its pixels, and the sums of their positions."""
        import pandas as pd

        changed: set[int] = set()
        for t in sorted(getattr(self.labels, "painted", range(self.shape[0]))):
            now, was = fetch(self.labels, t), fetch(self._computed, t)
            changed.update(np.union1d(now[now != was], was[now != was]).tolist())
        wanted, rows = np.array(sorted(changed - {0}), np.int64), []
        for t in range(self.shape[0] if len(wanted) else 0):
            now = fetch(self.labels, t)
            y, x = np.nonzero(np.isin(now, wanted))
            which = np.searchsorted(wanted, now[y, x])
            sums = [np.bincount(which, weights, len(wanted)) for weights in (None, y, x)]
            had = np.isin(wanted, np.flatnonzero(np.bincount(fetch(self._computed, t).ravel())))
            frame = np.full(len(wanted), t + self.geometry.origin[0])
            rows.append(np.column_stack([wanted, frame, *sums, had])[had | (sums[0] > 0)])
        table = np.concatenate([np.empty((0, 6)), *rows]).astype(np.int64)
        return pd.DataFrame(table, columns=["label", "frame", "pixels", "y", "x", "had"])

    def _followed(self, table: "pd.DataFrame") -> "pd.DataFrame":
        """`table`, with a row for each label that is there now, and its sizes, places and frames counted anew."""
        import pandas as pd

        present, geometry = self._presence[self._presence["pixels"] > 0], self.geometry
        groups = present.groupby("label")
        sums = groups[["pixels", "y", "x"]].sum()
        counted = pd.DataFrame(
            {
                "voxels": sums["pixels"],
                "area": geometry.units.areas(sums["pixels"] / groups.size()),
                "area_unit": geometry.units.area,
                "first_frame": groups["frame"].min(),
                "last_frame": groups["frame"].max(),
                "peak_frame": present.loc[groups["pixels"].idxmax()].set_index("label")["frame"],
                "y": sums["y"] / sums["pixels"] * geometry.downscale + geometry.translate[1],
                "x": sums["x"] / sums["pixels"] * geometry.downscale + geometry.translate[2],
            }
        )
        old, changed = table.set_index("label"), set(self._presence["label"])
        labels = sorted((set(old.index) - changed) | set(counted.index))
        new = old.astype({name: object for name in old if old[name].dtype == "category"}).reindex(labels)
        for name in counted.columns.intersection(old.columns):
            new[name] = counted[name].reindex(labels).where(new.index.isin(counted.index), new[name])
            new[name] = new[name].astype(old[name].dtype)
        for name in [name for name in old if name.endswith("_unit") and len(old)]:
            new[name] = new[name].fillna(old[name].iloc[0])
        for name in {"kind", "description"}.intersection(new):
            new[name] = new[name].fillna("painted")
        return new.assign(painted=new.index.isin(changed)).rename_axis("label").reset_index()

    @cached_property
    def regions(self) -> "pd.DataFrame":
        """A grouping's table."""
        return self._followed(self._result.regions)

    @cached_property
    def objects(self) -> "pd.DataFrame":
        """A discovery's table. A painted object is described by what is visible of it."""
        return self._followed(self._result.objects)

    @cached_property
    def events(self) -> "pd.DataFrame":
        """A discovery's events, with an object there wherever it was painted, and gone wherever it was erased."""
        import pandas as pd

        events, first, places = self._result.events, self.geometry.origin[0], self.objects.set_index("label")
        keep, rows = np.ones(len(events), bool), []
        for label, frames in self._presence.groupby("label"):
            known = label <= len(self._result.present) and label in places.index
            was = np.asarray(self._result.present[label - 1]) if known else np.zeros(self.shape[0], bool)
            now = was.copy()
            now[frames["frame"] - first] = frames["pixels"] > 0
            turns, before = ({*np.flatnonzero(np.diff(one.astype(int))) + 1 + first} for one in (now, was))
            keep &= ((events["label"] != label) | events["frame"].isin(turns & before)).to_numpy()
            for frame in sorted(turns - before):
                row = {"label": label, "event": "arrival" if now[frame - first] else "departure"}
                row |= dict.fromkeys(("frame", "earliest", "latest"), frame) | places.loc[label, ["y", "x"]].to_dict()
                rows.append(row | {"seconds": float(self.geometry.seconds(frame))})
        parts = [events[keep], *([pd.DataFrame(rows)] if rows else [])]
        return pd.concat(parts).sort_values(["frame", "label"], ignore_index=True)


def painted(tag: Tag) -> Painted | None:
    """The result of a regions or objects layer as it has been painted, or None if it has not been."""
    if tag.role not in _ROLES or not tag.is_painted:
        return None
    return Painted(tag.result, tag.volume, tag.result.labels if tag.role == "regions" else tag.result.visible)


def as_features(table: "pd.DataFrame") -> "pd.DataFrame":
    """A table of labels as napari takes it: row i is that of label i, and its status bar reads `index`."""
    table = table.set_index("label")
    return table.reindex(range(max(table.index, default=0) + 1)).rename_axis("index").reset_index()


def as_painted(viewer: ViewerModel, result: Any) -> Any:
    """What an export reads from `result`: its labels as the user has painted them, and tables that follow."""
    tags = [tag for tag in tags_in(viewer).values() if tag.result is result]
    return next(filter(None, map(painted, tags)), result)
