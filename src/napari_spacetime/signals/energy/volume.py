"""The channels of a whole clip: computed at once, or as they are read."""

import threading
from collections import OrderedDict
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from napari_spacetime.core.blocks import active_client, frame_ranges, map_blocks
from napari_spacetime.core.lanes import aligned_zeros
from napari_spacetime.core.lazy import LazyVolume, Volume, window
from napari_spacetime.core.progress import Progress, silent
from napari_spacetime.settings.energy import CHANNELS
from napari_spacetime.signals.energy.channels import Recipe, Ring, block_frames
from napari_spacetime.signals.energy.raw import halo

STAGE = "Filtering"
_CACHE_BYTES = 128 * 2**20
_LEAST_FRAMES = 16
"""Frames in a block of a long clip. Each block also converts the eight frames around it."""


def compute_all(
    frames: Volume, recipe: Recipe, channel: int | None = None, progress: Progress = silent, local: bool = False
) -> np.ndarray:
    """(6, t, y, x), or (1, t, y, x) for one `channel`. Threads write straight into it; `local` ones always do."""
    count = frames.shape[0]
    out = aligned_zeros(len(CHANNELS) if channel is None else 1, *frames.shape[:3])
    ranges, blocks = frame_ranges(count, max(block_frames(frames.shape), min(_LEAST_FRAMES, count // 4))), []
    for start, stop in ranges:
        first, last = halo(start, stop, count)
        blocks.append((window(frames, first, last), range(start - first, stop - first), channel))
    if local or active_client() is None:
        tasks = [(out, start, *block) for (start, _), block in zip(ranges, blocks, strict=True)]
        each = frames.shape[1] * frames.shape[2] * 200  # bytes: a block's frames, the ring and one frame's energies
        list(map_blocks(recipe.fill, tasks, progress, STAGE, each, local=True))
    else:  # workers cannot write to this process's memory
        parts = map_blocks(_compute, [(recipe, *block) for block in blocks], progress, STAGE)
        for part, (start, stop) in zip(parts, ranges, strict=True):
            out[:, start:stop] = part
    return out


def _compute(recipe: Recipe, frames: Volume, span: range, channel: int | None, ring: Ring | None = None) -> np.ndarray:
    out = aligned_zeros(len(CHANNELS) if channel is None else 1, len(span), *frames.shape[1:3])
    for a, b in frame_ranges(len(span), max(block_frames(frames.shape), _LEAST_FRAMES)):
        recipe.fill(out, a, frames, span[a:b], channel, ring)
    return out


class ChannelReader:
    """Computes channels on demand. Recent single frames are kept, so that six layers cost one computation."""

    def __init__(self, frames: Volume, recipe: Recipe) -> None:
        self.frames, self.recipe = frames, recipe
        self._recent: OrderedDict[int, np.ndarray] = OrderedDict()
        self._ring, self._lock = Ring(), threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.frames, self.recipe)

    def read(self, channel: int | None, start: int, stop: int) -> np.ndarray:
        """(6, t, y, x), or (t, y, x) of one `channel`."""
        if stop - start > 1:
            out = _compute(self.recipe, self.frames, range(start, stop), channel)
            return out if channel is None else out[0]
        with self._lock:
            if start not in self._recent:
                frame = self._recent[start] = _compute(self.recipe, self.frames, range(start, stop), None, self._ring)
                frame.flags.writeable = False
                while len(self._recent) > max(_CACHE_BYTES // frame.nbytes, 1):
                    self._recent.popitem(last=False)
            return self._recent[start] if channel is None else self._recent[start][channel]


class LazyChannels(LazyVolume):
    """(6, t, y, x), or (t, y, x) of one `channel`. Only what is asked for takes memory, and nothing is copied."""

    def __init__(self, reader: ChannelReader, channel: int | None = None) -> None:
        shape = (len(CHANNELS),) * (channel is None) + tuple(reader.frames.shape[:3])
        super().__init__(partial(reader.read, channel), shape, np.float32, time_axis=len(shape) - 3)
        self._reader, self._channel = reader, channel

    def channel(self, index: int) -> "LazyChannels":
        """One of the six."""
        return LazyChannels(self._reader, range(len(CHANNELS))[index])

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        out = compute_all(self._reader.frames, self._reader.recipe, self._channel, local=True)
        return out.reshape(self.shape).astype(dtype or self.dtype, copy=False)

    def __getitem__(self, key: Any) -> Any:
        keys = key if isinstance(key, tuple) else (key,)
        basic = all(isinstance(one, int | np.integer | slice) and not isinstance(one, bool) for one in keys)
        if self._channel is None and keys and basic and not isinstance(keys[0], slice):
            return self.channel(keys[0])[keys[1:]]
        return super().__getitem__(key)
