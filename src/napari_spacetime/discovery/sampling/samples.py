"""The few frames a second that the method needs."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from napari_spacetime.core import scratch
from napari_spacetime.core.blocks import frame_ranges, map_blocks, run_blocks
from napari_spacetime.core.clip import Clip, read_frames
from napari_spacetime.core.lazy import Volume, window
from napari_spacetime.core.progress import Progress
from napari_spacetime.discovery.images.planes import evenly_spaced
from napari_spacetime.errors import SpacetimeError

_PAPER_SECONDS = 4.0
"""The paper's atomic interval."""
_SAMPLES_AT_REST = 6
"""Samples in one time at rest, or one fewer. Half of them are still enough to outvote a passer-by."""
_BLOCK_BYTES = 2**25
_THREADED_PIXELS = 2**18
"""On smaller frames, threads would mostly wait for each other at Python's lock."""
_BYTES_PER_PIXEL = 200
"""Roughly what a thread holds while it works on a frame, with its results that wait their turn."""

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class Sampling:
    """Which frames are sampled, and how many samples make a rest."""

    rest_frames: int
    """The paper's atomic interval."""
    note: str = ""

    @classmethod
    def choose(cls, clip: Clip, seconds: float | None) -> "Sampling":
        """The sampling for a time at rest, or for the default adapted to the clip."""
        fps, frames = clip.fps, clip.shape[0]
        if fps is None:
            raise SpacetimeError("Discovery needs the frame rate, which this clip does not state; give it as fps.")
        wanted = round(min((seconds or _PAPER_SECONDS) * fps, 1e15))
        if seconds is not None and wanted >= frames:
            raise SpacetimeError(
                f"Nothing can come or go and also rest for {seconds:g} s in a clip of {frames / fps:g} s."
            )
        rest = max(wanted if seconds else min(wanted, frames // 4), 1)
        if rest > wanted:
            return cls(rest, f"Frames are {1 / fps:.3g} s apart, so one frame counts as being at rest.")
        if rest < wanted:
            note = f"The clip lasts only {frames / fps:.3g} s, so {rest / fps:.3g} s counts as being at rest."
            return cls(rest, note)
        return cls(rest)

    @property
    def step(self) -> int:
        """Frames from one sample to the next."""
        return max(min(-(-self.rest_frames // _SAMPLES_AT_REST), self.rest_frames // (_SAMPLES_AT_REST - 1)), 1)

    @property
    def rest(self) -> int:
        """Samples that any rest of `rest_frames` holds."""
        return self.rest_frames // self.step

    @property
    def min_stable(self) -> int:
        """Samples that make a stable interval: too few for an object, but enough for a glimpse of the background."""
        return min(self.rest, max((self.rest + 1) // 2, 2), 3)

    def count(self, frames: int) -> int:
        """Samples in a clip of so many frames."""
        return -(-frames // self.step)


def for_each(function: Callable[[T], R], items: Sequence[T], shape: tuple[int, ...]) -> Iterator[R]:
    """Yield `function(item)` in order. For frames of a large (y, x) `shape`, other threads work a few items ahead."""
    if math.prod(shape) < _THREADED_PIXELS:
        return map(function, items)
    blocks = [(item,) for item in items]
    return map_blocks(function, blocks, block_bytes=_BYTES_PER_PIXEL * math.prod(shape), local=True)


def evenly_read(samples: Volume, count: int = 7) -> list[np.ndarray]:
    """At most `count` of the samples, evenly spaced."""
    return [read_frames(samples, k) for k in evenly_spaced(np.arange(samples.shape[0]), count).tolist()]


def read_samples(clip: Clip, sampling: Sampling, progress: Progress) -> Volume:
    """Every `sampling.step`-th frame, in one pass in order, kept where any of them is quick to reach."""
    data, count = clip.data, sampling.count(clip.shape[0])
    if isinstance(data, np.ndarray):
        return data[:: sampling.step]
    samples = scratch.allocate((count, *data.shape[1:]), data.dtype)
    length = min(max(_BLOCK_BYTES // (math.prod(data.shape[1:]) * np.dtype(data.dtype).itemsize), 1), 16)
    blocks = [
        (window(data, a * sampling.step, b * sampling.step), sampling.step, samples, a)
        for a, b in frame_ranges(count, length)
    ]
    run_blocks(_copy, blocks, progress, "Reading")
    return samples


def _copy(frames: Volume, step: int, samples: Volume, first: int) -> None:
    for k, t in enumerate(range(0, frames.shape[0], step), first):
        samples[k] = read_frames(frames, t)
