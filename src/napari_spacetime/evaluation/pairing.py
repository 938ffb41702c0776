"""Laying a result over its truth, when either may be a part of the source or a downscaled copy."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from napari_spacetime.core.clip import Geometry
from napari_spacetime.core.lazy import Volume, fetch
from napari_spacetime.core.regrid import Regridding
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.evaluation.labelling import Labelling

_BLOCK_VOXELS = 2**21

Frame = tuple[int, np.ndarray, np.ndarray]
"""A frame's number in the source, the result's labels and the true labels."""


@dataclass(frozen=True, eq=False)
class Side:
    """A labelling as it is seen on the shared grid."""

    labelling: Labelling
    first_frame: int
    grid: Regridding

    def read(self, frames: Sequence[int]) -> list[np.ndarray]:
        """Its labels in `frames` of the source, in rising order."""
        runs = np.split(np.asarray(frames, int) - self.first_frame, np.flatnonzero(np.diff(frames) > 1) + 1)
        blocks = (_whole_numbers(self.labelling.labels, int(run[0]), int(run[-1]) + 1) for run in runs if run.size)
        return [self.grid.picture(frame) for block in blocks for frame in block]


def _whole_numbers(volume: Volume, start: int, stop: int) -> np.ndarray:
    labels = fetch(volume, slice(start, stop))
    if labels.dtype.kind == "f" and not (np.isfinite(labels).all() and (labels % 1 == 0).all()):
        raise SpacetimeError("Labels must be whole numbers, and these hold fractions or NaN.")
    return labels


class Pair(Sequence[tuple[list[Frame]]]):
    """A result and its truth on the truth's pixels, where both exist. As a sequence: blocks of annotated frames.

    A block is read when it is asked for, on the caller's thread, since an open annotation cannot go to a worker.
    """

    def __init__(self, result: Labelling, truth: Labelling, frames: Iterable[int] | None, same_source: bool) -> None:
        ours, theirs = _places(result, truth, same_source)
        covered = Regridding(result.shape, ours, truth.shape, theirs).covered
        if not all(axis.any() for axis in covered):
            raise SpacetimeError("The result and the truth cover different parts of the clip.")
        self.shape = tuple(int(axis.sum()) for axis in covered)
        start, top, left = (
            theirs.origin[i] + int(axis.argmax()) * (theirs.downscale if i else 1) for i, axis in enumerate(covered)
        )
        stop, self.geometry = start + self.shape[0], replace(theirs, origin=(start, top, left))
        self.result, self.truth = (
            Side(labelling, place.origin[0], Regridding(labelling.shape, place, self.shape, self.geometry))
            for labelling, place in ((result, ours), (truth, theirs))
        )
        self.skips_empty = frames is None and truth.annotated is None
        self.frames = np.arange(start, stop)
        """The source's frames that may count."""
        for labelling, place in ((result, ours), (truth, theirs)):
            if labelling.covered is not None:
                self.frames = self.frames[labelling.covered[self.frames - place.origin[0]]]
        if frames is not None:
            chosen = np.unique(list(frames))
            if (outside := np.setdiff1d(chosen, self.frames)).size:
                raise SpacetimeError(f"Frame {outside[0]} is not among the shared frames, {start} to {stop - 1}.")
            self.frames = chosen.astype(int)
        elif truth.annotated is not None:
            self.frames = self.frames[np.asarray(truth.annotated, bool)[self.frames - theirs.origin[0]]]
        self._length = int(np.clip(_BLOCK_VOXELS // math.prod(truth.shape[1:]), 1, 8))

    def __len__(self) -> int:
        return -(-len(self.frames) // self._length)

    def __getitem__(self, index: Any) -> Any:
        first = range(0, len(self.frames), self._length)[index]
        return (self.read(self.frames[first : first + self._length].tolist()),)

    def read(self, frames: list[int]) -> list[Frame]:
        """Those of `frames` that are annotated."""
        both = zip(frames, self.truth.read(frames), strict=True)
        truths = {t: truth for t, truth in both if not self.skips_empty or truth.any()}
        return list(zip(truths, self.result.read(list(truths)), truths.values(), strict=True))


def _places(result: Labelling, truth: Labelling, same_source: bool) -> tuple[Geometry, Geometry]:
    known = truth.geometry or result.geometry
    if result.shape == truth.shape and not (truth.geometry and result.geometry):
        return known or Geometry(), known or Geometry()
    whole = replace(known or Geometry(), origin=(0, 0, 0), downscale=1)
    ours, theirs = result.geometry or whole, truth.geometry or whole
    gap = np.abs(np.multiply(result.shape[1:], ours.downscale) - np.multiply(truth.shape[1:], theirs.downscale)).max()
    # Two frames of different size that both start at the corner are far more often two clips than a clip and its crop.
    uncropped = not any(ours.origin[1:] + theirs.origin[1:])
    if not same_source and (known is None or (uncropped and gap >= max(ours.downscale, theirs.downscale))):
        raise SpacetimeError(
            f"The result has the shape {result.shape} and the truth {truth.shape}, so they do not fit."
        )
    return ours, theirs
