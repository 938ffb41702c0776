"""The one array that can be painted on without being in memory: it turns any assignment into changes of frames."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from napari_spacetime.core.lazy import LazyVolume


class PaintableVolume(LazyVolume, ABC):
    """A (t, y, x) volume that takes assignments as NumPy's arrays do. Indexing gives copies.

    Subclasses say where a changed frame goes.
    """

    @abstractmethod
    def put_frame(self, t: int, old: np.ndarray, new: np.ndarray) -> None:
        """Store `new` as frame `t`, which was `old`."""

    def __setitem__(self, key: Any, value: Any) -> None:
        keys, at = self._expand(key)
        times, values = np.arange(len(self))[keys[at]], np.asarray(value)
        listed = [np.ndim(index) > 0 for index in keys]
        if all(listed) and all(np.asarray(index).dtype != bool for index in keys[1:]):  # voxels, as the brush gives
            times, rows, columns, values = np.broadcast_arrays(times, *keys[1:], values)
            for t in np.unique(times).tolist():
                here = times == t
                self._assign([t], (0, rows[here], columns[here]), values[here])
        elif at == 0 and isinstance(keys[0], slice) and not (values.ndim and any(listed)):
            # Frame by frame, since this may be all of them.
            if values.ndim:
                values = np.broadcast_to(values, np.broadcast_to(0, self.shape)[tuple(keys)].shape)
            for i, t in enumerate(times.tolist()):
                self._assign([t], (0, *keys[1:]), values[i] if values.ndim else values)
        else:
            frames, where = np.unique(times, return_inverse=True)
            if isinstance(keys[at], slice):
                keys[at] = slice(None, None, -1 if (keys[at].step or 1) < 0 else 1)
            else:
                keys[at] = where.reshape(times.shape) if times.ndim else 0
            self._assign(frames.tolist(), tuple(keys), values)

    def _assign(self, frames: list[int], key: tuple[Any, ...], values: np.ndarray) -> None:
        """Assign to `key` of the block that these `frames` make."""
        before = self._gather(np.array(frames, int))
        after = before.copy()
        after[key] = values
        for t, old, new in zip(frames, before, after, strict=True):
            self.put_frame(t, old, new)
