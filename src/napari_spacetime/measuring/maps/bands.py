"""Turning a clip from whole frames into bands of rows, each with all its frames."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from napari_spacetime.core import scratch
from napari_spacetime.core.blocks import active_client, frame_ranges, run_blocks
from napari_spacetime.core.clip import Clip, read_frames, to_grey
from napari_spacetime.core.lazy import LazyVolume, Volume, fetch, window
from napari_spacetime.core.progress import Progress
from napari_spacetime.signals.steadying import Steadying

MARGIN = 8
"""Rows beyond a band that its widest pool of spectra reaches."""
_STAGE = "Reading"
_BAND_VOXELS = 2**25
_BLOCK_VOXELS = 2**23
_MOST_ROWS = 256


@dataclass(frozen=True)
class Band:
    """Some rows of every frame, in grey and with drift removed."""

    data: Volume
    """(t, rows, x), with the margins."""
    inner: slice
    """The band's own rows in `data`."""


def row_ranges(shape: tuple[int, int, int], samples: int, workers: int) -> list[tuple[int, int]]:
    """The rows of each band: few enough that `samples` frames of it fit in memory, and a band for every worker."""
    fitting = np.clip(_BAND_VOXELS // (samples * shape[2]), 2 * MARGIN, _MOST_ROWS)
    count = math.ceil(shape[1] / fitting / workers) * workers
    return frame_ranges(shape[1], max(math.ceil(shape[1] / count / MARGIN), 2) * MARGIN)


def is_copied(clip: Clip) -> bool:
    """Whether the clip is first copied into bands, as reading each from the source would decode every frame again."""
    return not isinstance(clip.data, np.ndarray) or clip.data.ndim == 4 or active_client() is not None


def band_dtype(clip: Clip) -> np.dtype:
    """The type in which a clip that needs no alignment is copied."""
    return np.dtype(clip.data.dtype if len(clip.data.shape) == 3 else np.float32)


def cut_bands(clip: Clip, steadying: Steadying, rows: list[tuple[int, int]], progress: Progress) -> list[Band]:
    """The bands with these `rows`. The clip is read once, in order."""
    frames, height, width = clip.shape
    reach = [(max(top - MARGIN, 0), min(bottom + MARGIN, height)) for top, bottom in rows]
    inner = [slice(top - first, bottom - first) for (top, bottom), (first, _) in zip(rows, reach, strict=True)]
    shifted = bool(steadying.shifts.any())
    if not (shifted or is_copied(clip)):
        return [Band(clip.data[:, first:last], own) for (first, last), own in zip(reach, inner, strict=True)]
    length = min(max(_BLOCK_VOXELS // (height * width), 1), 32, frames)
    ranges, tallest = frame_ranges(frames, length), max(last - first for first, last in reach)
    pieces = scratch.allocate((len(ranges) * len(rows), length, tallest, width), "f4" if shifted else band_dtype(clip))
    blocks = [
        (window(clip.data, start, stop), steadying[start:stop], reach, pieces, number * len(rows))
        for number, (start, stop) in enumerate(ranges)
    ]
    run_blocks(_copy_block, blocks, progress, _STAGE)
    bands = []
    for number, ((first, last), own) in enumerate(zip(reach, inner, strict=True)):
        read = partial(_read_band, pieces, number, len(rows), last - first)
        bands.append(Band(LazyVolume(read, (frames, last - first, width), pieces.dtype), own))
    return bands


def _copy_block(source: Volume, steadying: Steadying, reach: list[tuple[int, int]], pieces: Volume, at: int) -> None:
    frames = read_frames(source)
    if frames.ndim == 4 or frames.dtype != pieces.dtype or steadying.shifts.any():
        frames = steadying.align(to_grey(frames))
    piece = np.zeros(pieces.shape[1:], pieces.dtype)
    for number, (first, last) in enumerate(reach):
        piece[: len(frames), : last - first] = frames[:, first:last]
        pieces[at + number] = piece


def _read_band(pieces: Volume, number: int, bands: int, rows: int, start: int, stop: int) -> np.ndarray:
    length = pieces.shape[1]
    first, last = start // length, (stop - 1) // length
    frames = fetch(pieces, slice(first * bands + number, last * bands + number + 1, bands))[:, :, :rows]
    return frames.reshape(-1, *frames.shape[2:])[start - first * length : stop - first * length]
