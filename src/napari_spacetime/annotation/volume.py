"""The array face of an annotation: what scripts index, and what napari's brush paints on."""

from functools import partial
from typing import Any

import numpy as np

from napari_spacetime.annotation.ledger import Ledger
from napari_spacetime.core.paintable import PaintableVolume
from napari_spacetime.errors import SpacetimeError


def _read(ledger: Ledger, start: int, stop: int) -> np.ndarray:
    return np.stack([ledger.read(t) for t in range(start, stop)])


class LabelVolume(PaintableVolume):
    """A (t, y, x) array whose every write is undoable and reaches the disk at once. Indexing gives copies."""

    def __init__(self, ledger: Ledger, annotation: Any) -> None:
        super().__init__(partial(_read, ledger), ledger.shape, ledger.dtype)
        self._ledger = ledger
        self.annotation = annotation
        """The annotation that these labels belong to."""

    def __setitem__(self, key: Any, value: Any) -> None:
        values, top = np.asarray(value), self._ledger.top
        if values.size and not (values.min() >= 0 and values.max() <= top and (values % 1 == 0).all()):
            raise SpacetimeError(f"Labels are whole numbers from 0 to {top}.")
        with self._ledger.step("Paint", extend=True):
            super().__setitem__(key, values)

    def put_frame(self, t: int, old: np.ndarray, new: np.ndarray) -> None:
        """Write a frame to the ledger, and count the labels that it changes as drawn there."""
        changed = old != new
        touched = np.union1d(old[changed], new[changed]).tolist()
        self._ledger.write(t, new, self._ledger.contents(t).drawn.union(touched))

    def __deepcopy__(self, memo: dict[int, Any]) -> "LabelVolume":
        """napari duplicates a layer this way."""
        return self.annotation.from_labels(self).labels
