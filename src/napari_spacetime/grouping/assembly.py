"""Putting the ground, the fields and the things of a clip into one volume and one merge tree.

Pieces are numbered in that order. No merge joins the ground to anything else, so no granularity changes what is alive.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_spacetime.core.lazy import LazyVolume, fetch
from napari_spacetime.grouping.fields.merging.tree import Tree
from napari_spacetime.grouping.fields.run import Fields
from napari_spacetime.grouping.ground import GROUNDS, STATIC, UNSTRUCTURED
from napari_spacetime.grouping.table import measures as column
from napari_spacetime.grouping.table.kinds import describe_regions
from napari_spacetime.grouping.things.tracks import Things

_GROUNDS_JOIN = Tree(np.array([[STATIC, UNSTRUCTURED]], np.int32), np.array([8], np.float32))


@dataclass(frozen=True, eq=False)
class Assembly:
    """Draws frames of pieces when they are wanted. Without fields, no volume is ever stored."""

    ground: np.ndarray
    fields: Fields
    things: Things
    shown: np.ndarray
    """For each frame of the source, the one that was analysed. Repeated frames share one."""

    @property
    def first_thing(self) -> int:
        """Its piece."""
        return GROUNDS + len(self.fields.sums)

    @property
    def pieces(self) -> LazyVolume:
        """(t, y, x) int32, at the working scale."""
        return LazyVolume(self._read, (len(self.shown), *self.ground.shape), np.int32)

    @cached_property
    def _numbers(self) -> tuple[np.ndarray, np.ndarray]:
        """The numbers here of the fields' own pieces, and of the things."""
        fields = np.where(self.fields.leaves < 0, 0, self.fields.leaves + GROUNDS).astype(np.int32)
        return fields, np.arange(-1, len(self.things), dtype=np.int32) + self.first_thing

    def _read(self, start: int, stop: int) -> np.ndarray:
        out, (fields, things) = self.ground[None].repeat(stop - start, 0), self._numbers
        for frame, t in zip(out, self.shown[start:stop].tolist(), strict=True):
            if self.fields.shown[t]:
                np.maximum(frame, fields.take(fetch(self.fields.pieces, t)), out=frame)
            self.things.draw(t, frame, things)
        return out

    def describe(self, sums: np.ndarray, tallies: np.ndarray) -> tuple[np.ndarray, Tree, np.ndarray]:
        """Each piece's leaf in the merge tree, or -1 if it has no pixel; that tree; and the properties of its nodes.

        `sums` has the measures of each piece, and `tallies` is its `tally`.
        """
        piece = tallies[:, 0].astype(int)
        for k, values in enumerate(tallies[:, 2:].T, column.VOXELS):
            sums[:, k] = np.bincount(piece, values, len(sums))
        sums[:, [column.THING, column.TRAVELS, column.FLASHES]] *= sums[:, column.VOXELS, None]
        seen, trees = sums[:, column.VOXELS] > 0, [_GROUNDS_JOIN, self.fields.tree, self.things.tree()]
        tree = Tree.forest(trees, [0, GROUNDS, self.first_thing]).among(seen)
        return np.where(seen, np.cumsum(seen) - 1, -1).astype(np.int32), tree, describe_regions(tree.totals(sums[seen]))

    def mothers(self, leaves: np.ndarray) -> np.ndarray:
        """Rows of the `leaves` of a daughter and of her mother."""
        pairs = leaves[self.things.tree().links + self.first_thing]
        return pairs[(pairs >= 0).all(1)]
