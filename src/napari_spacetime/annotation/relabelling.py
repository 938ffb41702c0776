"""The tools that name, accept, merge, delete and split labels."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from napari_spacetime.annotation.document import Document, Frames
from napari_spacetime.annotation.editing import (
    counted,
    mask_reader,
    open_frames,
    put_mask,
    relabel,
    valid_label,
    valid_labels,
)
from napari_spacetime.annotation.proposals import frame_reader, label_volume
from napari_spacetime.annotation.splitting import branch, parted, separate_thing
from napari_spacetime.core.progress import Progress, silent
from napari_spacetime.core.progress import span as part_of
from napari_spacetime.errors import SpacetimeError

Voxel = tuple[int, int, int]


def name_label(truth: Document, label: int, name: str) -> None:
    """Give `label` a class.

    Parameters
    ----------
    name
        That of the class. An empty one removes it.

    Examples
    --------
    >>> truth.name_label(1, "fly")
    >>> truth.classes
    {1: 'fly'}
    """
    names = truth.classes | {valid_label(truth, label): str(name).strip()}
    with truth.step("Name"):
        truth.ledger.update(classes={key: text for key, text in names.items() if text})


def _voxel(truth: Document, at: Voxel) -> Voxel:
    index = np.asarray(at)
    if index.shape != (3,) or index.dtype.kind not in "iu" or not ((index >= 0) & (index < truth.shape)).all():
        raise SpacetimeError(f"Expected a (t, y, x) index within {truth.shape}, not {at!r}.")
    return tuple(index.tolist())


def accept(
    truth: Document,
    proposals: Any,
    at: Voxel,
    label: int,
    frames: Frames = None,
    *,
    overwrite: bool = False,
    progress: Progress = silent,
) -> int:
    """Add to `label` the region or object at the voxel `at` of a grouping, a discovery or an array of labels.

    Parameters
    ----------
    proposals
        A grouping, a discovery, or (t, y, x) labels such as a discovery's `movers`.
    at
        A (t, y, x) index.

    Returns
    -------
    int

    Examples
    --------
    >>> truth.accept(stack > 0, at=(0, 16, 16), label=5)
    5
    """
    label, (when, y, x) = valid_label(truth, label), _voxel(truth, at)
    read = frame_reader(*label_volume(proposals), truth.shape, truth.geometry)
    region, single, mask_of = read(when)[y, x], len(truth.frame_range(frames)) == 1, mask_reader(truth, label)
    if region <= 0:
        raise SpacetimeError("There is no region or object at that place.")
    with truth.step("Accept"):
        masks = ((t, read(t) == region) for t in counted(open_frames(truth, frames), progress, "Accepting"))
        return sum(put_mask(truth, t, label, mask | mask_of(t), overwrite, single) for t, mask in masks if mask.any())


def merge(
    truth: Document, labels: int | Iterable[int], into: int, frames: Frames = None, *, progress: Progress = silent
) -> int:
    """Give the voxels of `labels` to the label `into`.

    Parameters
    ----------
    labels
        One label or several.
    into
        The label that they get.

    Returns
    -------
    int

    Examples
    --------
    >>> truth.merge(5, into=1), truth.used_labels()
    (1, [1])
    """
    return _replace(truth, "Merge", labels, valid_label(truth, into), frames, progress)


def delete(truth: Document, labels: int | Iterable[int], frames: Frames = None, *, progress: Progress = silent) -> int:
    """Give the voxels of `labels` to the background.

    Parameters
    ----------
    labels
        One label or several.

    Returns
    -------
    int

    Examples
    --------
    >>> truth.delete(5), truth.used_labels()
    (1, [])
    """
    return _replace(truth, "Delete", labels, 0, frames, progress)


def _replace(
    truth: Document, name: str, labels: int | Iterable[int], new: int, frames: Frames, progress: Progress
) -> int:
    old = valid_labels(truth, labels)
    held = [t for t in truth.frame_range(frames) if not truth.ledger.contents(t).labels.isdisjoint(old)]
    with truth.step(name):
        return sum(
            relabel(truth, t, np.where(np.isin(truth.ledger.read(t), old), new, -1), old)
            for t in counted(held, progress, "Relabelling")
        )


def split(
    truth: Document,
    grouping: Any,
    at: Voxel,
    into: int | None = None,
    frames: Frames = None,
    *,
    progress: Progress = silent,
) -> int:
    """Split the label at the voxel `at`: into things if they lie apart there, or else by the grouping's merge tree.

    Parameters
    ----------
    grouping
        A grouping of the same clip, whose first fork within the label divides it. Things that lie apart need none.
    at
        A (t, y, x) index.
    into
        The label for the part that holds `at`. By default a new one.

    Returns
    -------
    int

    Examples
    --------
    >>> truth.labels[1, 8:24, 40:56] = 5
    >>> truth.split(None, at=(1, 16, 48)), truth.used_labels()
    (1, [5, 6])
    """
    when, y, x = _voxel(truth, at)
    label, new = int(truth.labels[when, y, x]), valid_label(truth, truth.new_label() if into is None else into)
    if not label:
        raise SpacetimeError("There is no label to split at that place.")
    span, mask_of = truth.frame_range(frames), mask_reader(truth, label)
    if (thing := separate_thing(mask_of(when), y, x)) is not None:
        with truth.step("Split"):
            masks = parted(mask_of, thing, when, span, progress)
            return sum(relabel(truth, t, np.where(mask, new, -1), [label]) for t, mask in masks)
    if not hasattr(grouping, "pieces"):
        raise SpacetimeError(
            "This label is in one piece here; splitting it needs the regions of a grouping, or strokes."
        )
    read = frame_reader(grouping.pieces, grouping.geometry, truth.shape, truth.geometry)
    if read(when)[y, x] < 0:
        raise SpacetimeError("The grouping does not reach that place.")
    held = [t for t in truth.frames_with(label) if t in span]
    voxels: Counter[int] = Counter()
    with truth.step("Split"):
        for t in counted({*held, when}, part_of(progress, 0, 0.5), "Splitting"):
            pieces, counts = np.unique(read(t)[mask_of(t)], return_counts=True)
            voxels.update({piece: n for piece, n in zip(pieces.tolist(), counts.tolist(), strict=True) if piece >= 0})
        part = branch(grouping, voxels, read(when)[y, x])
        return sum(
            relabel(truth, t, np.where(mask_of(t) & np.isin(read(t), part), new, -1), [label])
            for t in counted(held, part_of(progress, 0.5, 1), "Splitting")
        )
