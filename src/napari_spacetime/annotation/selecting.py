"""Select. Without SAM 2, a click or a box means a thing of Grouping's, the pixels that look alike, or an oval."""

import os
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage as ndi

from napari_spacetime import grouping
from napari_spacetime.annotation.document import Document
from napari_spacetime.annotation.drawing import with_drawn
from napari_spacetime.annotation.editing import matching_clip, put_mask, valid_label
from napari_spacetime.annotation.following.footage import levels_of, moments
from napari_spacetime.annotation.following.model import load_model
from napari_spacetime.annotation.following.prompts import Prompt, selected
from napari_spacetime.annotation.sam import load_method
from napari_spacetime.annotation.shapes import bounds
from napari_spacetime.annotation.strokes import as_points
from napari_spacetime.core.box import Box
from napari_spacetime.core.clip import Clip, as_clip, read_frames
from napari_spacetime.core.progress import Progress, silent
from napari_spacetime.errors import SpacetimeError

_FRAMES, _REACH = 6, 256
"""Grouping sees this many frames on each side of the one in view, and this many pixels on each side of the place."""
_FITS = 0.6
"""A thing fits a box if its own box overlaps that one this much."""
_SURE = 0.5
"""Under this confidence, the pixels that look alike are specks or a part, and the box tells more than they do."""
_LEAST_SHARE = 0.1
"""A click does not mean a thing of which less than this share looks like the place. That is a sheet or a crowd."""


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
    points
        One (y, x) for a click, or two opposite corners of a box that fits closely round the thing.
    erase
        Whether to cut. A box cuts away all that is in it.
    method
        "builtin", or "sam2", which needs the extra `sam`.
    model
        For SAM 2, a folder with `config.json` and `model.safetensors`, or a name on the Hugging Face hub. By default
        it is facebook/sam2.1-hiera-tiny, whose 156 MB are downloaded on first use.

    Returns
    -------
    int

    Examples
    --------
    >>> truth.select(stack, 3, [(16, 16)], label=5), truth.frames_with(5)
    (1, [1, 3])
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
            mask = _meant(clip, t, prompt, progress)
            if sam:
                mask = sam.outline(np.atleast_3d(read_frames(clip.data, t)), prompt, mask)
            new = held & ~mask if erase else with_drawn(truth, t, label, mask, adds=clicked)
        progress("Selecting", 1.0)
        return int(not np.array_equal(new, held) and put_mask(truth, t, label, new, overwrite, drawn=True))


def _meant(clip: Clip, t: int, prompt: Prompt, progress: Progress) -> np.ndarray:
    """The (y, x) mask that a prompt in frame `t` most likely means."""
    moment = next(moments(clip.data, t, t, levels_of(read_frames(clip.data, t))))
    (own, confidence), box = selected(moment, prompt, load_model()), prompt.box
    if prompt.cut:
        return own
    things = _things_near(clip, t, box, progress)
    if box.shape == (1, 1):
        thing = (things == things[box[:2]]) & (things > 0) & ~prompt.held & ~prompt.taken
        return thing if (own & thing).sum() > _LEAST_SHARE * thing.sum() else own
    inside = np.zeros_like(own)
    inside[box.slices] = True
    whole = [things == label for label in np.unique(things[box.slices]) if label]
    best = max([own, *whole], key=lambda mask: _fit(mask, box))
    if best is not own and _fit(best, box) >= _FITS:
        return best & inside
    return own if confidence >= _SURE and own.any() else own | _oval(box, own.shape)


def _things_near(clip: Clip, t: int, box: Box, progress: Progress) -> np.ndarray:
    """(y, x): the label of each single thing that Grouping finds round `box` and sees whole, and 0 elsewhere."""
    things, (y, x) = np.zeros(clip.shape[1:], np.int64), np.add(box[:2], box[2:]) // 2
    crop = Box(y, x, y, x).grown(_REACH, things.shape)
    frames = range(max(t - _FRAMES, 0), min(t + _FRAMES + 1, clip.shape[0]))
    if (found := things_in(clip, frames, crop, lambda _, done: progress("Selecting", done))) is None:
        return things
    things[crop.slices] = found[1][t - frames.start]
    beyond = np.ones(things.shape, bool)
    beyond[crop.slices] = False
    return things * ~np.isin(things, things[ndi.binary_dilation(beyond)])


def things_in(clip: Clip, frames: range, crop: Box, progress: Progress) -> tuple[Clip, np.ndarray] | None:
    """A part of a clip, and the (t, y, x) labels of the single things that Grouping finds in it. None if too small."""
    top, left, bottom, right = map(int, crop)
    part = clip.select((frames.start, frames.stop), (top, bottom, left, right))
    try:
        found = grouping.group(part, progress=progress)
    except SpacetimeError:
        return None
    labels = np.asarray(found.labels)
    return part, labels * np.isin(labels, found.regions.query("thing")["label"])


def _fit(mask: np.ndarray, box: Box) -> float:
    """The IoU of `box` with that of the mask's largest piece, so that scattered specks fit nothing."""
    if not mask.any():
        return 0.0
    pieces = ndi.label(mask, np.ones((3, 3)))[0]
    own = bounds(pieces == np.bincount(pieces[mask]).argmax())
    shared = np.prod(own.meet(box).shape)
    return float(shared / (np.prod(own.shape) + np.prod(box.shape) - shared))


def _oval(box: Box, shape: tuple[int, ...]) -> np.ndarray:
    """The ellipse in a box. Most things leave a box's corners empty."""
    mask, (y, x) = np.zeros(shape, bool), ((np.arange(n) + 0.5) / n - 0.5 for n in box.shape)
    mask[box.slices] = np.hypot(y[:, None], x) <= 0.5
    return mask


def warm_up() -> None:
    """Load the kernels of Select, which are most of Follow's and Grouping's."""
    frames = np.arange(8 * 32 * 32).reshape(8, 32, 32) % 7
    nothing = np.zeros(frames.shape[1:], bool)
    _meant(as_clip(frames), 0, Prompt(Box(8, 8, 24, 24), nothing, nothing), silent)
