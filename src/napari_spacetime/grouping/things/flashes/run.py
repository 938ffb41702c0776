"""Things that stay in place and flash. Each has one outline for the whole clip, so that its trace has a resting level.

The network says whether a clip has any. It sees only a few frames at a time, so it cannot tell cells that overlap
apart, nor a flash from a visit. The whole clip decides both.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage as ndi

from napari_spacetime.core.blocks import frame_ranges
from napari_spacetime.core.lazy import fetch
from napari_spacetime.core.planes import blur, dilate
from napari_spacetime.core.progress import Progress, span
from napari_spacetime.core.pyramid import pool, resample
from napari_spacetime.grouping.pixels.footage import Footage
from napari_spacetime.grouping.plan import SQUARE
from napari_spacetime.grouping.sorting import Sorted
from napari_spacetime.grouping.things.flashes.footprints import outline_flashes
from napari_spacetime.grouping.things.flashes.signs import look_for_flashes, wide_parts
from napari_spacetime.grouping.things.parting import part

_OFTEN, _OFTEN_FIELD = 0.45, 0.3
"""The shares of the frames in which the network must say that a lamp's pixel flashes, and may call it a field."""
_DARK, _LIT, _FADING = 0.25, 0.65, 2
"""Shares of a flash's height, and the frames between them in which it has to fade."""
_CALM_FRAMES, _JOLT, _SLACK = 31, 2.0, 0.85
"""Outlines follow the median shift of so many frames, and jolts of over so many pixels, to within so many pixels."""
_MARGIN = 3
"""Half-size pixels around a place where something else happens, in which the network's things are kept."""


@dataclass(frozen=True, eq=False)
class Flashes:
    """Both are (y, x), as in the middle frame."""

    labels: np.ndarray
    """From 1."""
    others: np.ndarray
    """Where other things may be. Elsewhere, what changes is the glow of these."""


def _brightness(footage: Footage, places: np.ndarray) -> Iterator[np.ndarray]:
    """For each frame, that of the (2, n) `places` of the middle frame."""
    plan = footage.plan
    for start, stop in frame_ranges(plan.shape[0], 8):
        grey = plan.steadying.align(plan.grey(fetch(footage.frames, slice(start, stop)), start), start)
        yield from grey[:, *places]


def _comes_and_goes(trace: np.ndarray) -> bool:
    """Whether a trace leaves its resting level again and again, or fades back to it. A visit or an arrival does not."""
    trace = trace - np.median(trace)
    trace = trace / (trace.max() if 2 * trace.max() > -trace.min() else trace.min() - 1e-12)
    trace = (trace - (rest := np.quantile(trace, 0.1))) / (1 - rest + 1e-12)
    clear = np.flatnonzero((trace < _DARK) | (trace > _LIT))
    steps = np.diff((trace[clear] > _LIT).astype(int), prepend=0)
    falls = np.flatnonzero(steps < 0)
    return bool(np.count_nonzero(steps > 0) > 1 or (clear[falls] - clear[falls - 1] > _FADING).any())


def _lamps(footage: Footage, flashes: np.ndarray, fields: np.ndarray) -> np.ndarray:
    """(y, x): the network's own outlines, from those two of `Sorted`, of things whose light comes and goes."""
    frames, labels = footage.plan.shape[0], np.zeros(flashes.shape[1:], int)
    in_field = resample(dilate(fields) > _OFTEN_FIELD * frames, (SQUARE, SQUARE), labels.shape, (1, 1))
    if len(pixels := np.flatnonzero((flashes[0] > _OFTEN * frames) & ~in_field)):
        numbers = part(pixels, flashes[1].take(pixels) / flashes[0].take(pixels), labels.shape)
        places, areas = np.array(np.divmod(pixels, flashes.shape[2])), np.bincount(numbers)
        traces = np.array([np.bincount(numbers, values) for values in _brightness(footage, places)]).T
        kept = (areas >= (footage.plan.settings.min_size or 0)) & [_comes_and_goes(trace) for trace in traces]
        labels.put(pixels, (np.cumsum(kept) * kept)[numbers])
    return labels


def find_flashes(footage: Footage, found: Sorted, progress: Progress) -> Flashes:
    """Cells that flash and fade, if that is what the clip mostly shows, and else any lamps."""
    plan, variation, everywhere = footage.plan, footage.variation, np.ones(footage.plan.shape[1:], bool)
    if found.flashes is None or variation is None or footage.background is None or plan.settings.count:
        return Flashes(np.zeros(plan.shape[1:], int), everywhere)
    signs = look_for_flashes(footage, variation, pool(blur(footage.background), 2), span(progress, 0, 0.1))
    if signs is None or not (labels := outline_flashes(plan, footage.frames, signs, span(progress, 0.1, 1))).any():
        return Flashes(_lamps(footage, found.flashes, found.fields), everywhere)
    elsewhere = ~resample(dilate(labels > 0, 2), (1, 1), signs.strong.shape, (2, 2))
    unexplained = wide_parts(signs.strong & elsewhere, signs.width)  # the rest are twigs of things
    return Flashes(labels, resample(dilate(signs.moved | unexplained, _MARGIN), (2, 2), labels.shape, (1, 1)))


def whole_shifts(shifts: np.ndarray) -> np.ndarray:
    """(t, 2) `shifts` in whole pixels that change as seldom as they can, since each hop leaves a step in the traces."""
    smooth = ndi.median_filter(shifts, (_CALM_FRAMES, 1), mode="mirror")
    smooth = np.where(np.abs(shifts - smooth) > _JOLT, shifts, smooth)
    whole = np.zeros(shifts.shape, int)
    for path, out in zip(smooth.T.tolist(), whole.T, strict=True):
        held = round(path[0])
        for t, at in enumerate(path):
            out[t] = held = round(at) if abs(at - held) > _SLACK else held
    return whole
