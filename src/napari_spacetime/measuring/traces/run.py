"""Traces, beats and tracks of a whole clip."""

import math
from typing import Any

import numpy as np

from napari_spacetime.core import scratch
from napari_spacetime.core.arguments import public
from napari_spacetime.core.blocks import frame_ranges, map_blocks, thread_count
from napari_spacetime.core.clip import Clip, as_clip
from napari_spacetime.core.lazy import Volume, window
from napari_spacetime.core.progress import Progress, silent, span
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.measuring.flow.steps import BYTES_PER_PIXEL, SECONDS_PER_VOXEL, block_length, pauses
from napari_spacetime.measuring.traces.analysis import analyse, pixel_shape
from napari_spacetime.measuring.traces.labels import link, needs_linking, place_labels, renumbered
from napari_spacetime.measuring.traces.offset import estimate_offset
from napari_spacetime.measuring.traces.result import Measurement
from napari_spacetime.measuring.traces.sums import Block, Rows, join, measure_block
from napari_spacetime.settings.measuring import MeasureSettings
from napari_spacetime.signals.levels import Levels, measure_levels
from napari_spacetime.signals.steadying import measure_steadying

MAX_ROWS = 5_000_000
"""Labels times frames. Each takes about 700 bytes during a run."""
_STAGE = "Measuring"


@public
def measure(
    stack: Any,
    labels: Any = None,
    *,
    fps: float | str | None = None,
    pixel_size: float | str | tuple[float, float] | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> Measurement:
    """Measure each label in every frame, and find its beats or flashes and its track.

    Parameters
    ----------
    stack : Clip or array
        (t, y, x) or (t, y, x, 3), of two frames or more.
    labels : result or array, optional
        A grouping, discovery, annotation or rhythm, or whole numbers as (t, y, x) or (y, x), where 0 is not measured.
        By default the whole frame is label 1. A grouping's static and unstructured regions are left out.
    fps, pixel_size : float or str, optional
        Frames a second and micrometres, in place of the clip's own.
    progress : callable, optional
        Called with a stage and the share that is done.
    **settings
        Those of `MeasureSettings`.

    Returns
    -------
    Measurement
        Tables with a row per frame, per beat and per label, in physical units where those are known.

    Examples
    --------
    >>> stack = np.random.default_rng(0).normal(100, 1, (60, 16, 16))
    >>> stack[10::20] += 50
    >>> measured = measure(stack, fps=10)
    >>> measured.beats["frame"].tolist(), measured.summary["rate"].round(2).tolist()
    ([10, 30, 50], [0.5])
    """
    chosen = MeasureSettings.parse(**settings)
    clip, labels = place_labels(as_clip(stack, fps=fps, pixel_size=pixel_size, min_frames=2), labels)
    progress(_STAGE, 0.0)
    levels, shifts = measure_levels(clip), np.zeros((clip.shape[0], 2))
    if chosen.background is None:
        chosen = chosen.model_copy(update={"background": estimate_offset(clip)})
    if chosen.steady:
        shifts = measure_steadying(clip, levels, span(progress, 0, 0.1)).shifts
    channels = dict(sorted(clip.channels.items(), key=lambda item: item[1].channel != clip.channel))
    others = [channel.data for channel in channels.values()][1:]
    rows, labels = _all_rows(clip, others, labels, levels, shifts, span(progress, 0.1 * chosen.steady, 0.9))
    linked = labels.ndim == 3 and (needs_linking(rows.label, rows.following) if chosen.link is None else chosen.link)
    if linked:
        rows = rows._replace(label=link(rows.frame, rows.label, rows.following))
        labels = renumbered(labels, rows.frame, rows.label)
    found = analyse(rows, list(channels), shifts, clip.geometry, chosen, span(progress, 0.9, 1))
    return Measurement(found, labels, clip.shape, linked, float(pixel_shape(clip.geometry)[0]), chosen, clip.geometry)


def _all_rows(
    clip: Clip, others: list[Volume], labels: Volume, levels: Levels, shifts: np.ndarray, progress: Progress
) -> tuple[Rows, Volume]:
    """The rows of every frame, and the result's own copy of the labels."""
    (frames, height, width), changing = clip.shape, len(labels.shape) == 3
    small = np.dtype(labels.dtype).itemsize <= 2 and np.dtype(labels.dtype).kind != "f"
    copy = scratch.allocate(clip.shape, np.uint16 if small else np.uint32) if changing else None
    blocks, paused = [], pauses(clip)
    for start, stop in frame_ranges(frames, length := block_length(clip.shape, thread_count())):
        source, own = window(clip.data, start, stop + 1), window(labels, start, stop + 1) if changing else labels
        channels, pixel = [window(other, start, stop) for other in others], pixel_shape(clip.geometry)
        blocks.append(
            (
                Block(
                    start,
                    stop - start,
                    source,
                    channels,
                    own,
                    shifts[start : stop + 1],
                    paused[start:stop],
                    levels,
                    pixel,
                    copy,
                ),
            )
        )
    found, count = [], 0
    for rows in map_blocks(measure_block, blocks, progress, _STAGE, BYTES_PER_PIXEL * height * width):
        found.append(rows)
        count += len(rows.frame)
        if count * (1 if changing else frames / min(len(found) * length, frames)) > MAX_ROWS:
            raise SpacetimeError(
                f"The traces would have over {MAX_ROWS:,} rows; measure fewer labels or frames at once."
            )
    return join(found), labels if copy is None else copy


def estimate(clip: Clip, **settings: Any) -> tuple[float, int]:
    """Rough seconds, and bytes of temporary disk space. Labels on disk shrink a hundredfold."""
    voxels = math.prod(clip.shape)
    return 1.2 * voxels * SECONDS_PER_VOXEL / thread_count(), voxels // 25 * (
        not scratch.fits_in_memory(clip.shape, "u4")
    )
