"""The result of `group`."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from napari_spacetime.core.clip import Geometry
from napari_spacetime.core.lazy import LazyVolume, Volume, fetch
from napari_spacetime.core.result import Array, Record, Result
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.grouping.merging.tree import Tree
from napari_spacetime.grouping.table.measures import Measures
from napari_spacetime.settings.grouping import GroupingSettings

if TYPE_CHECKING:
    import pandas as pd


def _read_relabelled(volume: Volume, lookup: np.ndarray, start: int, stop: int) -> np.ndarray:
    frames = fetch(volume, slice(start, stop))
    out = np.empty(frames.shape, lookup.dtype)
    for frame, to in zip(frames, out, strict=True):  # `take` widens its indices, so a frame at a time
        lookup.take(frame, out=to, mode="clip")
    return out


def relabelled(volume: Volume, lookup: np.ndarray) -> Volume:
    """`lookup[volume]`, computed when it is indexed."""
    return LazyVolume(partial(_read_relabelled, volume, lookup), volume.shape, lookup.dtype)


def labels_by_size(regions: np.ndarray, voxels: np.ndarray) -> np.ndarray:
    """`Grouping.lookup` from each piece's region and size: the largest region is 1."""
    ranks = np.argsort(np.argsort(-np.bincount(regions, voxels), kind="stable"))
    return np.concatenate([[0], ranks[regions] + 1]).astype(np.int32)


@dataclass(eq=False)
class Grouping(Result):
    """Regions of coherent dynamics."""

    kind: ClassVar[str] = "grouping"

    pieces: Volume
    """(t, y, x): the finest regions, from 1, of which the regions at every granularity are made."""
    lookup: np.ndarray
    """The label of each piece, so that `labels` is `lookup[pieces]`."""
    settings: GroupingSettings
    geometry: Geometry
    _tree: Tree
    _measures: Measures
    _noise: float

    @property
    def shape(self) -> tuple[int, int, int]:
        """(t, y, x)."""
        return tuple(self.pieces.shape)

    @cached_property
    def labels(self) -> Volume:
        """(t, y, x) int32, numbered 1 to N from the largest region down. Frames are looked up when they are indexed."""
        return relabelled(self.pieces, self.lookup)

    @cached_property
    def regions(self) -> "pd.DataFrame":
        """One row for each label: its kind, direction, mean energies, velocity, frequency, size and frames."""
        from napari_spacetime.grouping.table.regions import region_table

        return region_table(self._measures.merged(self.lookup[1:] - 1), self.shape[0], self._noise, self.geometry)

    def regroup(self, granularity: float) -> Self:
        """The same run at another granularity, at once. Borders that only a finer one has are a little rougher."""
        settings = self.settings.parse(**{**self.settings.model_dump(), "granularity": granularity})
        regions = self._tree.cut(len(self.lookup) - 1, settings.granularity)
        return replace(self, lookup=labels_by_size(regions, self._measures.voxels), settings=settings)

    def split(self, label: int, parts: int = 2) -> Self:
        """Undo the last merges of a region. Its largest part keeps the label, and the others get new ones."""
        members = self.lookup[1:] == label
        if not members.any():
            raise SpacetimeError(f"There is no region {label}; the labels run from 1 to {self.lookup.max()}.")
        if parts < 2:
            raise SpacetimeError(f"A region splits into two parts or more, not {parts}.")
        if members.sum() == 1:
            raise SpacetimeError(f"Region {label} is a single piece, which the merge tree cannot split.")
        ranks = labels_by_size(self._tree.split(members, parts), self._measures.voxels[members])[1:]
        lookup = self.lookup.copy()
        lookup[1:][members] = np.where(ranks == 1, label, self.lookup.max() + ranks - 1)
        return replace(self, lookup=lookup)

    def to_record(self) -> Record:
        """The labels and their table, and all that `regroup` needs."""
        arrays = {"labels": Array(self.labels, "tyx", labels=True), "pieces": Array(self.pieces, "tyx", labels=True)}
        plain = {"lookup": self.lookup, **vars(self._tree), **vars(self._measures)}
        arrays |= {name: Array(values) for name, values in plain.items()}
        values = {"settings": self.settings.model_dump(), "noise": self._noise}
        return Record(self.kind, self.geometry, arrays, {"regions": self.regions}, values)

    @classmethod
    def from_record(cls, record: Record) -> Self:
        """The result that `to_record` described."""

        def read(*names: str) -> list[np.ndarray]:
            return [np.asarray(record.arrays[name].data) for name in names]

        settings, (lookup,) = GroupingSettings.parse(**record.values["settings"]), read("lookup")
        tree, measures = Tree(*read("links", "levels")), Measures(*read("cells", "motions", "variograms", "presence"))
        result = cls(
            record.arrays["pieces"].data, lookup, settings, record.geometry, tree, measures, record.values["noise"]
        )
        result.regions = record.tables["regions"]
        return result
