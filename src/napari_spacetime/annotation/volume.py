"""The array face of an annotation: what scripts index, and what napari's brush paints on."""

from functools import partial
from typing import Any

import numpy as np

from napari_spacetime.annotation.ledger import Ledger
from napari_spacetime.core.lazy import LazyVolume
from napari_spacetime.errors import SpacetimeError


def _read(ledger: Ledger, start: int, stop: int) -> np.ndarray:
    return np.stack([ledger.read(t) for t in range(start, stop)])


class LabelVolume(LazyVolume):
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
        keys, at = self._expand(key)
        wanted = np.arange(len(self))[keys[at]]
        with self._ledger.step("Paint", extend=True):
            if isinstance(keys[at], slice) and not values.ndim:  # frame by frame, since this may be all of them
                for t in wanted.tolist():
                    self._assign([t], (*keys[:at], slice(None), *keys[at + 1 :]), values)
            elif isinstance(keys[at], slice):
                self._assign(wanted.tolist(), (*keys[:at], slice(None), *keys[at + 1 :]), values)
            else:
                frames, where = np.unique(wanted, return_inverse=True)
                keys[at] = where.reshape(wanted.shape) if wanted.ndim else 0
                self._assign(frames.tolist(), tuple(keys), values)

    def _assign(self, frames: list[int], key: tuple[Any, ...], values: np.ndarray) -> None:
        if not frames:
            return
        before = np.stack([self._ledger.read(t) for t in frames])
        after = before.copy()
        after[key] = values
        for t, old, new in zip(frames, before, after, strict=True):
            changed = old != new
            touched = np.union1d(old[changed], new[changed]).tolist()
            self._ledger.write(t, new, self._ledger.contents(t).drawn.union(touched))

    def __deepcopy__(self, memo: dict[int, Any]) -> "LabelVolume":
        """napari duplicates a layer this way."""
        return self.annotation.from_labels(self).labels
