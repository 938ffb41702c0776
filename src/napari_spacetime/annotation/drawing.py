"""The tools that draw a thing in one frame."""

import os
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage as ndi

from napari_spacetime.annotation.document import Document
from napari_spacetime.annotation.editing import key_frames, mask_reader, matching_clip, put_mask, valid_label
from napari_spacetime.annotation.following.prompts import Prompt
from napari_spacetime.annotation.following.sweeps import Follower, Route
from napari_spacetime.annotation.sam import load_method
from napari_spacetime.annotation.selecting import meant
from napari_spacetime.annotation.shapes import corrected, redrawn
from napari_spacetime.annotation.strokes import as_points, outline_mask
from napari_spacetime.core.box import Box
from napari_spacetime.core.clip import read_frames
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
    frame
        One frame.
    points
        (y, x) for each point, in pixels.
    label
        A whole number from 1.
    erase
        Whether to cut out instead of adding.
    overwrite
        Whether to cover other labels.

    Returns
    -------
    int
        1 if the frame changed, else 0.

    Examples
    --------
    >>> truth = st.Annotation.empty(np.zeros((3, 8, 8)))
    >>> truth.outline(0, [(0.5, 0.5), (0.5, 4.5), (3.5, 4.5), (3.5, 0.5)], label=1), int(truth.labels[0].sum())
    (1, 12)
    """
    label, t = valid_label(truth, label), truth.frame_range(frame)[0]
    inside, mask = outline_mask(points, truth.shape[1:]), mask_reader(truth, label)(t)
    with truth.step("Outline"):
        new = mask & ~inside if erase else _with(truth, t, label, inside)
        return int(inside.any() and put_mask(truth, t, label, new, overwrite, drawn=True))


def select(
    truth: Document,
    stack: Any,
    frame: int,
    points: ArrayLike,
    label: int,
    *,
    erase: bool = False,
    overwrite: bool = False,
    method: str = "builtin",
    model: str | os.PathLike[str] | None = None,
    progress: Progress = silent,
) -> int:
    """Add to `label` the thing at a click or within a box, by how it looks and moves.

    Further clicks add the parts that were missed or, with `erase`, cut away those that do not belong. A box
    replaces the label as an outline does.

    Parameters
    ----------
    stack
        The clip.
    frame
        The one frame that changes.
    points
        One (y, x) for a click, or two opposite corners of a box that fits closely round the thing.
    label
        The label to add to or cut from.
    erase
        Whether to cut. A box cuts away all that is in it.
    overwrite
        Whether to cover other labels.
    method
        "builtin", or "sam2", which needs the extra `sam`.
    model
        For SAM 2, a folder with `config.json` and `model.safetensors`, or a name on the Hugging Face hub. By default
        it is facebook/sam2.1-hiera-tiny, whose 156 MB are downloaded on first use.
    progress
        Called with a stage and the share done.

    Returns
    -------
    int
        1 if the frame changed, else 0.

    Examples
    --------
    >>> stack = np.zeros((3, 40, 60))
    >>> stack[:, 10:30, 20:40] = 1
    >>> truth = st.Annotation.empty(stack)
    >>> truth.select(stack, 1, [(20, 30)], label=1)
    1
    """
    clip, label, t = matching_clip(truth, stack), valid_label(truth, label), truth.frame_range(frame)[0]
    corners = np.rint(as_points(points, 1).clip(-1, max(truth.shape))).astype(int)
    box = Box.around(*corners.T).grown(0, truth.shape[1:])
    if 0 in box.shape:
        raise SpacetimeError("That place lies outside the frame.")
    sam = load_method(method, model, progress)
    with truth.step("Select"):
        progress("Selecting", 0.0)
        labels, clicked = truth.ledger.read(t), box.shape == (1, 1)
        held = labels == label
        if erase and not clicked:
            new = held.copy()
            new[box.slices] = False
        elif clicked and held[box[:2]] != erase:
            return 0
        else:
            prompt = Prompt(box, held & clicked, (labels > 0) & ~held & (not overwrite), erase)
            mask = meant(clip, t, prompt, progress)
            if sam:
                mask = sam.outline(np.atleast_3d(read_frames(clip.data, t)), prompt, mask)
            new = held & ~mask if erase else _with(truth, t, label, mask, adds=clicked)
        progress("Selecting", 1.0)
        return int(not np.array_equal(new, held) and put_mask(truth, t, label, new, overwrite, drawn=True))


def _with(truth: Document, t: int, label: int, mask: np.ndarray, adds: bool = False) -> np.ndarray:
    """`label` in frame `t` once `mask` is drawn. What Follow put there gives way, unless the mask `adds` to it."""
    held, keys = mask_reader(truth, label)(t), key_frames(truth, label)
    if not (mask.any() and held.any()) or (adds and (ndi.binary_dilation(mask) & held).any()):
        return held | mask
    if keys and label in truth.ledger.contents(t).confidence:
        return corrected(held, mask, mask_reader(truth, label)(min(keys, key=lambda key: abs(key - t))))
    return redrawn(held, mask)


def warm_up() -> None:
    """Load the kernels of Follow, so that its first use is as quick as later ones."""
    frames = np.arange(2 * 16 * 16).reshape(2, 16, 16) % 7
    list(Follower(frames, lambda t: frames[t].clip(0, 1), {1: Route([0], [])}).follow(range(2), silent))
