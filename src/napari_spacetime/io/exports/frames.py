"""Going through a volume's frames in order, in bounded memory."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from napari_spacetime.core.clip import Geometry
from napari_spacetime.core.lazy import Volume, fetch
from napari_spacetime.core.progress import Progress
from napari_spacetime.errors import SpacetimeError

STAGE = "Exporting"
_BLOCK_PIXELS = 2**22
_BLOCK_FRAMES = 16


def each_frame(
    volume: Volume, frames: Iterable[int] | None, progress: Progress, time_axis: int = 0
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield `frames`, or all, with their numbers. Neighbours are read together, since lazy ones share work."""
    length = volume.shape[time_axis]
    wanted = np.arange(length) if frames is None else np.unique(np.fromiter(frames, int))
    if not wanted.size:
        raise SpacetimeError("There is no frame to export: none is checked or holds a label.")
    if wanted[0] < 0 or wanted[-1] >= length:
        raise SpacetimeError(f"Frames {wanted[0]} to {wanted[-1]} are not within the {length} frames.")
    step = int(np.clip(_BLOCK_PIXELS // (volume.shape[time_axis + 1] * volume.shape[time_axis + 2]), 1, _BLOCK_FRAMES))
    done = 0
    for run in np.split(wanted, np.flatnonzero(np.diff(wanted) > 1) + 1):
        for start in range(run[0], run[-1] + 1, step):
            block = fetch(volume, (*[slice(None)] * time_axis, slice(start, min(start + step, int(run[-1]) + 1))))
            for t, frame in enumerate(np.moveaxis(block, time_axis, 0), start):
                progress(STAGE, done / wanted.size)
                done += 1
                yield t, frame
    progress(STAGE, 1.0)


def check_labels(labels: Volume) -> None:
    """Refuse what is not a (t, y, x) volume of whole numbers."""
    if len(labels.shape) != 3 or np.dtype(labels.dtype).kind not in "bui":
        raise SpacetimeError(f"Labels are (t, y, x) whole numbers, not {tuple(labels.shape)} {labels.dtype}.")


def place_note(geometry: Geometry | None) -> dict[str, Any]:
    """Where an export lies in its source, as `read_truth` finds it again. Empty if that is not known."""
    return {"origin": list(map(int, geometry.origin)), "downscale": int(geometry.downscale)} if geometry else {}
