"""The result of `group`."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from napari_spacetime.core.geometry import Geometry
from napari_spacetime.core.lazy import Volume
from napari_spacetime.core.result import Array, History, Record, Result
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.grouping.fields.merging.tree import Tree
from napari_spacetime.grouping.labels import relabelled
from napari_spacetime.grouping.model.model import Model
from napari_spacetime.grouping.model.record import UNLIKE, Teaching
from napari_spacetime.grouping.table.regions import PROPERTIES, merged_presence, region_table
from napari_spacetime.grouping.table.version1 import properties_from_sums
from napari_spacetime.settings.grouping import GroupingSettings

if TYPE_CHECKING:
    import pandas as pd

_PICTURES = ("labels", "pieces")
_NEAR = 0.15
"""The share of a clip within which a frame is near one that was taught."""


def labels_by_size(regions: np.ndarray, voxels: np.ndarray) -> np.ndarray:
    """`Grouping.lookup` from each piece's region and size: the largest region is 1."""
    ranks = np.argsort(np.argsort(-np.bincount(regions, voxels), kind="stable"))
    return np.concatenate([[0], ranks[regions] + 1]).astype(np.int32)


@dataclass(eq=False)
class Grouping(Result):
    """The things, fields and ground of a clip, as `group` finds them.

    The examples of its members go on from this one.

    Examples
    --------
    >>> grouping = st.group(scenes.make("currents", size=0.4).clip)
    >>> sorted(grouping.regions.description)
    ['moving left', 'moving right', 'static']
    """

    kind: ClassVar[str] = "grouping"

    pieces: Volume
    """(t, y, x): the finest regions, from 1, of which the regions at every granularity are made."""
    lookup: np.ndarray
    """The label of each piece, so that `labels` is `lookup[pieces]`."""
    settings: GroupingSettings
    geometry: Geometry
    _tree: Tree
    _properties: np.ndarray
    """The PROPERTIES of each node of the tree."""
    _presence: np.ndarray
    """Rows of a piece, counted from zero, a frame, and its pixels in that frame."""
    binning: int = 1
    """The side of the squares of pixels that were averaged first. All else is in the clip's own pixels."""
    _mothers: np.ndarray = field(default_factory=lambda: np.zeros((0, 2), np.int32))
    """Rows of a piece that came from a division, and its mother, both counted from zero."""
    _teaching: Teaching | None = None
    history: History = field(default_factory=History, repr=False, kw_only=True)

    @property
    def shape(self) -> tuple[int, int, int]:
        """(t, y, x).

        Examples
        --------
        >>> grouping.shape
        (24, 96, 128)
        """
        return tuple(self.pieces.shape)

    @cached_property
    def labels(self) -> Volume:
        """(t, y, x) int32, numbered 1 to N from the largest region down. Frames are looked up when they are indexed.

        Examples
        --------
        >>> grouping.labels[3].shape  # one frame
        (96, 128)
        """
        return relabelled(self.pieces, self.lookup)

    @cached_property
    def regions(self) -> "pd.DataFrame":
        """One row for each label: its kind, direction, mean energies, velocity, frequency, size and frames.

        With a model whose classes have names, it also has the `class` that it was given most. The ground has none.

        Examples
        --------
        >>> grouping.regions.loc[0, ["label", "first_frame", "last_frame"]].tolist()
        [1, 0, 23]
        """
        region = self.lookup[1:] - 1
        properties = self._properties[self._tree.nodes(region)]
        table = region_table(properties, merged_presence(self._presence, region), self.geometry)
        if self._teaching and any(one.name for one in self._teaching.model.classes):
            names = self._teaching.class_names(region, table["thing"].to_numpy())
            table.insert(4, "class", np.where(table["alive"], names, ""))
        return table

    @property
    def model(self) -> Model | None:
        """The taught model that made it, which is saved with it.

        Examples
        --------
        >>> grouping.model is None
        True
        """
        return self._teaching.model if self._teaching else None

    @property
    def unlike_taught(self) -> bool:
        """Whether most frames are so unlike those that its model was taught on that the result needs a look.

        Examples
        --------
        >>> grouping.unlike_taught
        False
        """
        return bool(self._teaching and np.median(self._teaching.review[:, 1]) > UNLIKE)

    def frame_to_teach(self, taught: Iterable[int] = ()) -> int | None:
        """The frame that its model would learn most from: where it is least sure, and which is least like its lessons.

        Parameters
        ----------
        taught : iterable of int
            The frames of this clip that were taught. Those near them have less to add.

        Returns
        -------
        int or None
            Counted as in `regions`. None if there is no model, or every frame was taught.

        Examples
        --------
        >>> grouping.frame_to_teach() is None
        True
        """
        if self._teaching is None:
            return None
        frames = np.arange(self.shape[0]) + self.geometry.origin[0]
        apart = np.abs(frames[:, None] - np.fromiter(taught, float)).min(1, initial=_NEAR * len(frames))
        worth = (self._teaching.review.prod(1) + 1e-9) * apart
        return int(frames[worth.argmax()]) if worth.any() else None

    @cached_property
    def lineage(self) -> "pd.DataFrame":
        """One row for each thing: its `label`, its `parent` or 0, and its `first_frame` and `last_frame`.

        Examples
        --------
        >>> grouping = st.group(scenes.make("nuclei", size=0.4, frames=8).clip)
        >>> grouping.lineage.loc[0, ["parent", "first_frame", "last_frame"]].tolist()
        [0, 0, 7]
        """
        daughters, mothers = self.lookup[1:][self._mothers].T
        parents, apart = np.zeros(self.lookup.max() + 1, np.int64), daughters != mothers
        parents[daughters[apart]] = mothers[apart]
        table = self.regions.loc[self.regions.thing, ["label", "first_frame", "last_frame"]].reset_index(drop=True)
        table.insert(1, "parent", parents[table.label])
        return table

    @property
    def _voxels(self) -> np.ndarray:
        return np.bincount(self._presence[:, 0], self._presence[:, 2], len(self.lookup) - 1)

    def regroup(self, granularity: float) -> Self:
        """The same run at another granularity, at once. What is alive stays the same.

        Parameters
        ----------
        granularity : float
            From 0 to 1. Borders that only a finer one than the run's has are a little rougher.

        Returns
        -------
        Grouping

        Examples
        --------
        >>> grouping = st.group(scenes.make("garden", size=0.75, frames=10).clip)
        >>> len(grouping.regroup(1).regions) > len(grouping.regions)
        True
        """
        settings = self.settings.parse(**{**self.settings.model_dump(), "granularity": granularity})
        regions = self._tree.cut(len(self.lookup) - 1, settings.granularity)
        return replace(self, lookup=labels_by_size(regions, self._voxels), settings=settings)

    def split(self, label: int, parts: int = 2) -> Self:
        """Undo the last merges of one region.

        Parameters
        ----------
        label : int
            The region. Its largest part keeps this label, and the others get new ones.
        parts : int
            How many parts to make, if it has that many pieces.

        Returns
        -------
        Grouping

        Examples
        --------
        >>> grouping = grouping.regroup(0)
        >>> stream = int(grouping.regions.query("alive").label.iloc[0])
        >>> len(grouping.split(stream).regions) - len(grouping.regions)
        1
        """
        members = self.lookup[1:] == label
        if not members.any():
            raise SpacetimeError(f"There is no region {label}; the labels run from 1 to {self.lookup.max()}.")
        if parts < 2:
            raise SpacetimeError(f"A region splits into two parts or more, not {parts}.")
        if members.sum() == 1:
            raise SpacetimeError(f"Region {label} is a single piece, which the merge tree cannot split.")
        ranks = labels_by_size(self._tree.split(members, parts), self._voxels[members])[1:]
        lookup = self.lookup.copy()
        lookup[1:][members] = np.where(ranks == 1, label, self.lookup.max() + ranks - 1)
        return replace(self, lookup=lookup)

    def to_record(self) -> Record:
        """The labels and their table, and all that `regroup` needs."""
        arrays = {name: Array(getattr(self, name), "tyx", labels=True) for name in _PICTURES}
        plain = {"lookup": self.lookup, **vars(self._tree), "properties": self._properties, "presence": self._presence}
        plain |= {"mothers": self._mothers} if len(self._mothers) else {}
        plain |= self._teaching.arrays() if self._teaching else {}
        arrays |= {name: Array(values) for name, values in plain.items()}
        values = {"settings": self.settings.model_dump(), "property_names": list(PROPERTIES), "binning": self.binning}
        return Record(self.kind, self.geometry, arrays, {"regions": self.regions}, values)

    @classmethod
    def from_record(cls, record: Record) -> Self:
        pieces, regions, geometry = record.arrays["pieces"].data, record.tables["regions"], record.geometry
        plain = {name: np.asarray(array.data) for name, array in record.arrays.items() if name not in _PICTURES}
        settings, lookup = GroupingSettings.parse(**record.values["settings"]), plain["lookup"]
        tree = Tree(plain["links"], plain["levels"])
        if (properties := plain.get("properties")) is None:
            properties = properties_from_sums(tree, lookup, plain["cells"], plain["motions"], regions, geometry.fps)
        result = cls(pieces, lookup, settings, geometry, tree, properties, plain["presence"])
        result.regions, result.binning = regions, record.values.get("binning", 1)
        result._mothers = plain.get("mothers", result._mothers)
        if "model" in plain:
            result._teaching = Teaching.from_arrays(plain["model"], plain["review"], plain["votes"])
        return result
