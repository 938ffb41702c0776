"""The tools that make masks without looking at the clip: from an outline, or from the shapes in other frames."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage as ndi

from napari_spacetime.annotation.document import Document, Frames
from napari_spacetime.annotation.editing import counted, key_frames, mask_reader, put_mask, valid_label
from napari_spacetime.annotation.shapes import corrected, interpolated, redrawn
from napari_spacetime.annotation.strokes import outline_mask
from napari_spacetime.core.progress import Progress, silent
from napari_spacetime.errors import SpacetimeError


def outline(
    truth: Document, frame: int, points: ArrayLike, label: int, *, erase: bool = False, overwrite: bool = False
) -> int:
    """Add to `label`, or `erase` from it, the inside of a path of (y, x) `points`.

    An outline that goes round much the same area as a piece of the label replaces that piece. In a frame that
    `follow` filled, the outline replaces any stray blob too, unless it is small and adds a part to the mask.

    Parameters
    ----------
    points
        (y, x) for each point, in pixels.
    erase
        Whether to cut out instead of adding.

    Returns
    -------
    int

    Examples
    --------
    >>> truth.outline(0, [(0.5, 0.5), (0.5, 4.5), (3.5, 4.5), (3.5, 0.5)], label=1), int(truth.labels[0].sum())
    (1, 12)
    """
    label, t = valid_label(truth, label), truth.frame_range(frame)[0]
    inside, mask = outline_mask(points, truth.shape[1:]), mask_reader(truth, label)(t)
    with truth.step("Outline"):
        new = mask & ~inside if erase else with_drawn(truth, t, label, inside)
        return int(inside.any() and put_mask(truth, t, label, new, overwrite, drawn=True))


def with_drawn(truth: Document, t: int, label: int, mask: np.ndarray, adds: bool = False) -> np.ndarray:
    """`label` in frame `t` once `mask` is drawn. What Follow put there gives way, unless the mask `adds` to it."""
    held, keys = mask_reader(truth, label)(t), key_frames(truth, label)
    if not (mask.any() and held.any()) or (adds and (ndi.binary_dilation(mask) & held).any()):
        return held | mask
    if keys and label in truth.ledger.contents(t).confidence:
        return corrected(held, mask, mask_reader(truth, label)(min(keys, key=lambda key: abs(key - t))))
    return redrawn(held, mask)


def _fill(truth: Document, name: str, label: int, masks: Iterable[tuple[int, np.ndarray]], overwrite: bool) -> int:
    """Put masks into the frames that are neither checked nor drawn."""
    kept = {*np.flatnonzero(truth.checked).tolist(), *truth.frames_with(label, drawn=True)}
    with truth.step(name):
        truth.ledger.update(followed={key: old for key, old in truth.ledger.state["followed"].items() if key != label})
        return sum(put_mask(truth, t, label, mask, overwrite) for t, mask in masks if t not in kept)


def copy(
    truth: Document,
    label: int,
    frame: int,
    frames: Frames = None,
    *,
    overwrite: bool = False,
    progress: Progress = silent,
) -> int:
    """Give `label` the mask that it has in `frame`, in those of `frames` in which it was not drawn.

    Parameters
    ----------
    frame
        The frame to copy from.

    Returns
    -------
    int

    Examples
    --------
    >>> truth.copy(5, frame=1, frames=(0, 3)), truth.frames_with(5)
    (2, [0, 1, 2])
    """
    mask = mask_reader(truth, valid_label(truth, label))(truth.frame_range(frame)[0])
    if not mask.any():
        raise SpacetimeError(f"Label {label} is not in this frame, so there is nothing to copy.")
    masks = ((t, mask) for t in counted(truth.frame_range(frames), progress, "Copying"))
    return _fill(truth, "Copy", label, masks, overwrite)


def interpolate(
    truth: Document, label: int, frames: Frames = None, *, overwrite: bool = False, progress: Progress = silent
) -> int:
    """Fill the frames between those in which `label` was drawn or checked, from its shapes alone.

    Parameters
    ----------
    frames
        Those to fill.

    Returns
    -------
    int

    Examples
    --------
    >>> truth.labels[4, 8:24, 14:30] = 5
    >>> truth.interpolate(5), truth.frames_with(5)
    (2, [1, 2, 3, 4])
    """
    keys, span = key_frames(truth, valid_label(truth, label)), truth.frame_range(frames)
    if len(keys) < 2:
        raise SpacetimeError(f"Draw label {label} in two frames or more, to interpolate between them.")

    def masks() -> Iterator[tuple[int, np.ndarray]]:
        for t, mask in interpolated(mask_reader(truth, label), keys, span):
            progress("Interpolating", (t - span.start) / len(span))
            yield t, mask

    return _fill(truth, "Interpolate", label, masks(), overwrite)
