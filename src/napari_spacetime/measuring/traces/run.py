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
from napari_spacetime.measuring.traces.analysis import Inputs, analyse, needs_following, pixel_shape
from napari_spacetime.measuring.traces.labels import field_labels, place_zones, tracked
from napari_spacetime.measuring.traces.offset import estimate_offset
from napari_spacetime.measuring.traces.result import Measurement
from napari_spacetime.measuring.traces.sums import Block, Rows, by_label, join, measure_block
from napari_spacetime.settings.measuring import MeasureSettings
from napari_spacetime.signals.levels import Levels, measure_levels
from napari_spacetime.signals.motion.patches import STRIDE
from napari_spacetime.signals.steadying import measure_any_drift
from napari_spacetime.tracking.given import place_labels

MAX_ROWS = 5_000_000
"""Labels times frames. Each takes about 900 bytes during a run."""
_STAGE = "Measuring"
_NO_DRIFT = "No drift was subtracted, since too little of the picture moves as one to measure it."


@public
def measure(
    stack: Any,
    labels: Any = None,
    *,
    zones: Any = None,
    fps: float | str | None = None,
    pixel_size: float | str | tuple[float, float] | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> Measurement:
    """Measure each label in every frame, for an analysis of its migration, area, beats or flashes.

    Parameters
    ----------
    stack : Clip or array
        (t, y, x) or (t, y, x, 3), of two frames or more.
    labels : result or array, optional
        A grouping, tracks, discovery, annotation or rhythm, or whole numbers as (t, y, x) or (y, x), where 0 is not
        measured. By default the whole frame is label 1. A grouping's regions that are not alive are left out.
    zones : dict or array, optional
        Places in which each label's time is counted: (y, x) masks by name, which may overlap, or (y, x) labels.
    fps, pixel_size, progress : optional
        A calibration in place of the clip's own, and a callback, in the forms that `group` takes.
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
    whole, given = as_clip(stack, fps=fps, pixel_size=pixel_size, min_frames=2), labels
    clip, labels = place_labels(whole, given)
    zones, (channels, below) = place_zones(whole, clip, zones), _channels(clip, chosen)
    _check_baseline(clip, chosen)
    progress(_STAGE, 0.0)
    levels, shifts, remarks = measure_levels(clip), np.zeros((clip.shape[0], 2)), []
    if chosen.background is None:
        chosen = chosen.model_copy(update={"background": estimate_offset(clip)})
    if chosen.steady:
        steadying = measure_any_drift(clip, levels, span(progress, 0, 0.1))
        shifts, remarks = steadying.shifts, [_NO_DRIFT] * (not (steadying.fixed_view or steadying.shifts.any()))
    labels, parents, linked = tracked(clip, labels, given, chosen, span(progress, 0.1, 0.25))
    inputs = Inputs(
        labels, None, shifts, list(channels), below, clip.geometry, frozenset() if linked else field_labels(given)
    )
    others = list(channels.values())[1:]
    if len(labels.shape) == 3:  # outlines alone are quick to measure, and enough for things that travel
        small = np.dtype(labels.dtype).itemsize <= 2 and np.dtype(labels.dtype).kind != "f"
        copy = scratch.allocate(clip.shape, np.uint16 if small else np.uint32)
        rows = _all_rows(clip, others, inputs, None, copy, span(progress, 0.25, 0.4))
        inputs = inputs._replace(labels=copy)
    if len(labels.shape) == 2 or inputs.fields or needs_following(rows, chosen):
        lattice = (clip.shape[0] - 1, 3, *(-(-side // STRIDE) for side in clip.shape[1:]))
        inputs = inputs._replace(cells=scratch.allocate(lattice, np.float32))
        rows = _all_rows(clip, others, inputs, levels, None, span(progress, 0.4, 0.9))
    found, delays = analyse(rows, inputs, chosen, span(progress, 0.9, 1))
    found.labels["parent"] = found.labels["label"].map(parents).fillna(0).astype(int)
    made = found, inputs.labels, clip.shape, linked, float(pixel_shape(clip.geometry)[0])
    return Measurement(*made, chosen, clip.geometry, zones, delays, tuple(remarks))


def _channels(clip: Clip, chosen: MeasureSettings) -> tuple[dict[str, Volume], int | None]:
    """The file's channels with the clip's own first, and the place among them of the one that its ratio is to."""
    channels = dict(sorted(clip.channels.items(), key=lambda item: item[1].channel != clip.channel))
    numbers, below = [channel.channel for channel in channels.values()], 1 if len(channels) == 2 else None
    if chosen.ratio_to is not None:
        if chosen.ratio_to not in numbers[1:]:
            others = f"the others are {', '.join(map(str, numbers[1:]))}" if numbers[1:] else "it has no other"
            raise SpacetimeError(f"No ratio to channel {chosen.ratio_to}: the clip is channel {numbers[0]}; {others}.")
        below = numbers.index(chosen.ratio_to)
    return {name: channel.data for name, channel in channels.items()}, below


def _check_baseline(clip: Clip, chosen: MeasureSettings) -> None:
    first, stop = clip.geometry.origin[0], clip.geometry.origin[0] + clip.shape[0]
    if chosen.baseline_stop and (chosen.baseline_stop <= first or (chosen.baseline_start or 0) >= stop):
        raise SpacetimeError(f"The baseline frames lie outside those that are measured, {first} to {stop - 1}.")


def _all_rows(
    clip: Clip, others: list[Volume], inputs: Inputs, levels: Levels | None, copy: Volume | None, progress: Progress
) -> list[Rows]:
    """The rows of each label. `levels` and `copy` are those of `Block`."""
    (frames, height, width), labels, paused = clip.shape, inputs.labels, pauses(clip)
    blocks, changing = [], len(labels.shape) == 3
    for start, stop in frame_ranges(frames, length := block_length(clip.shape, thread_count())):
        block = Block(
            start=start,
            count=stop - start,
            frames=window(clip.data, start, stop + (levels is not None)),
            channels=[window(other, start, stop) for other in others],
            labels=window(labels, start, stop) if changing else labels,
            shifts=inputs.shifts[start : stop + 1],
            paused=paused[start:stop],
            levels=levels,
            pixel=pixel_shape(clip.geometry),
            copy=copy,
            cells=inputs.cells,
        )
        blocks.append((block,))
    found, count = [], 0
    for rows in map_blocks(measure_block, blocks, progress, _STAGE, BYTES_PER_PIXEL * height * width):
        found.append(rows)
        count += len(rows.frame)
        if count * (1 if changing else frames / min(len(found) * length, frames)) > MAX_ROWS:
            raise SpacetimeError(
                f"The traces would have over {MAX_ROWS:,} rows; measure fewer labels or frames at once."
            )
    return by_label(join(found))


def estimate(clip: Clip, **settings: Any) -> tuple[float, int]:
    """Rough seconds, and bytes of temporary disk space: most are the flow's, since labels shrink a hundredfold."""
    voxels = math.prod(clip.shape)
    on_disk = not scratch.fits_in_memory(clip.shape, np.uint8)
    return 1.2 * voxels * SECONDS_PER_VOXEL / thread_count(), voxels * on_disk
