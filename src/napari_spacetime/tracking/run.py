"""Tracks from masks that anything made."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy

from napari_spacetime.core.arguments import public
from napari_spacetime.core.blocks import frame_ranges, map_blocks, thread_count
from napari_spacetime.core.clip import Clip, as_clip, brightness
from napari_spacetime.core.lazy import Volume, fetch, window
from napari_spacetime.core.progress import Progress, silent, span
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.settings.tracking import TrackingSettings
from napari_spacetime.tracking import linking, numbering
from napari_spacetime.tracking.given import parents_in, place_labels, result_behind, whole_numbers
from napari_spacetime.tracking.masks import Masks, concatenate, describe
from napari_spacetime.tracking.result import Tracks

MOST_MASKS, MOST_RUNS = 10**7, 2**28
"""In all frames together. A mask takes about 300 bytes during a run, and each of its rows of pixels 8."""
_BLOCK_PIXELS, _BLOCK_FRAMES = 2**22, 32
_SAMPLED_FRAMES = 8
_SECONDS_PER_VOXEL = 5e-9


@public
def track(
    stack: Any,
    masks: Any = None,
    count: int | None = None,
    *,
    fps: float | str | None = None,
    pixel_size: float | str | tuple[float, float] | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> Tracks:
    """Link the masks of each frame into tracks, across missed frames, huddles and divisions.

    Parameters
    ----------
    stack : Clip or array
        (t, y, x) or (t, y, x, 3), of two frames or more.
    masks : array or result
        (t, y, x) whole numbers, 0 for the background, numbered anyhow in each frame. If they have only one number, as
        a threshold's do, each connected part is a mask. Numbers that follow the things already are kept, as are those
        of a grouping's things, an annotation and any other result.
    count : int, optional
        How many animals there are, if the same ones are in view throughout.
    fps, pixel_size, progress : optional
        A calibration in place of the clip's own, and a callback, in the forms that `group` takes.
    **settings
        Those of `TrackingSettings`.

    Returns
    -------
    Tracks
        Without a `count`, every pixel of `masks` belongs to a track.

    Examples
    --------
    >>> masks = np.zeros((6, 20, 60), int)
    >>> for t in range(6):
    ...     masks[t, 5:12, 4 * t : 4 * t + 7] = t + 1
    >>> track(masks, masks).lineage[["label", "parent", "first_frame", "last_frame"]]
       label  parent  first_frame  last_frame
    0      1       0            0           5
    """
    chosen, earlier = TrackingSettings.parse(count=count, **settings), result_behind(masks)
    if masks is None:
        raise SpacetimeError("Tracking needs masks: give those of a segmenter, such as Cellpose, or a grouping.")
    clip, volume = place_labels(as_clip(stack, fps=fps, pixel_size=pixel_size, min_frames=2), masks, things=True)
    if len(volume.shape) == 2:
        raise SpacetimeError("These masks are one picture; tracking needs masks for every frame.")
    anew = True if chosen.count else False if chosen.link is None and earlier is not None else chosen.link
    binary = anew is not False and earlier is None and _is_binary(volume)
    given = concatenate(_describe_frames(clip, volume, binary, span(progress, 0, 0.5)))
    if not len(given.numbers):
        return Tracks(*linking.as_numbered(given, {}), False, 0, chosen, clip.geometry)
    weighed = linking.weigh(given, span(progress, 0.5, 0.95))
    if anew or binary or (anew is None and not numbering.are_tracks(given, *weighed)):
        linked = linking.assemble(given, *weighed, chosen.count)
        dropped = np.count_nonzero(np.bincount(linked.pieces.spot + 1, minlength=len(given.numbers) + 1)[1:] == 0)
        return Tracks(linked, np.arange(len(linked.parents)), True, int(dropped), chosen, clip.geometry)
    parents = numbering.divisions_between(given, weighed[1]) if earlier is None else parents_in(earlier)
    linked, names = linking.as_numbered(given, parents, numbering.trust(given, weighed[1], parents))
    return Tracks(linked, names, False, 0, chosen, clip.geometry)


def estimate(clip: Clip, **settings: Any) -> tuple[float, int]:
    """Rough seconds, and bytes of temporary disk space."""
    return math.prod(clip.shape) * _SECONDS_PER_VOXEL / thread_count(), 0


def _is_binary(volume: Volume) -> bool:
    """Whether the masks have one number, in a few frames and then, since that is rare, in all."""
    seen: set[int] = set()
    frames = volume.shape[0]
    for t in dict.fromkeys([*range(0, frames, frames // _SAMPLED_FRAMES + 1), *range(frames)]):
        if np.dtype(volume.dtype) == bool:
            break
        frame = fetch(volume, t)
        highest = frame.max()
        seen |= {highest} - {0}
        if len(seen) > 1 or np.count_nonzero(frame) != np.count_nonzero(frame == highest) * bool(highest):
            return False
    return True


def _describe_frames(clip: Clip, volume: Volume, binary: bool, progress: Progress) -> Iterator[Masks]:
    frames, height, width = clip.shape
    length, grey = int(np.clip(_BLOCK_PIXELS // (height * width), 1, _BLOCK_FRAMES)), brightness(clip.data)
    blocks = [(window(volume, *ends), window(grey, *ends), binary) for ends in frame_ranges(frames, length)]
    masks = runs = 0
    for block in map_blocks(_describe_block, blocks, progress, "Reading masks", 12 * length * height * width):
        masks, runs = masks + len(block.numbers), runs + len(block.runs)
        if masks > MOST_MASKS or runs > MOST_RUNS:
            raise SpacetimeError(
                f"There are over {MOST_MASKS:,} masks, or over {MOST_RUNS:,} rows of them; track fewer frames at once."
            )
        yield block


def _describe_block(volume: Volume, grey: Volume, binary: bool) -> Masks:
    labels = whole_numbers(fetch(volume))
    frames = (scipy.ndimage.label(frame, np.ones((3, 3)))[0] for frame in labels) if binary else labels
    return concatenate(map(describe, frames, fetch(grey)))
