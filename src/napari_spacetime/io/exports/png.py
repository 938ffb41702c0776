"""Folders of PNG files: indexed label sequences, and objects cut out on transparency."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from napari_spacetime.core.arguments import public
from napari_spacetime.core.clip import Geometry
from napari_spacetime.core.lazy import Volume
from napari_spacetime.core.progress import Progress, silent
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.exports.earlier import export_folder
from napari_spacetime.io.exports.frames import STAGE, Pictures, check_labels, each_frame, place_note

_INDEXED_TOP, _TOP = 2**8 - 1, 2**16 - 1


def davis_palette() -> np.ndarray:
    """The (256, 3) colours of DAVIS and PASCAL VOC: a label's bits are dealt to red, green and blue from the top."""
    bits = np.arange(256)[:, None, None] >> np.arange(9).reshape(3, 3) & 1
    return (bits * np.array([128, 64, 32])[:, None]).sum(1).astype(np.uint8)


@public
def export_png(
    labels: Volume,
    folder: str | os.PathLike[str],
    *,
    frames: Iterable[int] | None = None,
    geometry: Geometry | None = None,
    names: Mapping[int, str] | None = None,
    progress: Progress = silent,
) -> Path:
    """Write `frames` of (t, y, x) labels as PNG files, named as in the source of `geometry`.

    Parameters
    ----------
    labels
        Whole numbers up to 65535. A frame is an indexed picture in the DAVIS palette, or 16-bit if it has one over 255.
    folder
        A new folder, or an earlier export that nobody has changed.
    frames
        Which to write, counted from the labels' first. By default all.
    geometry
        Where the labels lie in their source. Frames of a folder of pictures keep their names; others are numbered.
    names
        The class of each label.
    progress
        Called with a stage and the share done.

    Returns
    -------
    pathlib.Path
        The folder.

    Examples
    --------
    >>> [file.name for file in export_png(np.ones((3, 4, 4), int), "masks", frames=[2]).glob("*.png")]
    ['00002.png']
    """
    check_labels(labels)
    pictures, numbers = Pictures(geometry, labels.shape), dict[str, int]()
    with export_folder(folder, {"names": dict(names or {}), "frames": numbers} | place_note(geometry)) as draft:
        for t, frame in each_frame(labels, frames, progress):
            numbers[pictures.stem(t)] = pictures.first + t
            label_picture(frame).save(draft / f"{pictures.stem(t)}.png", compress_level=3)
    return Path(folder)


def label_picture(frame: np.ndarray) -> Image.Image:
    """A frame of labels, to be saved as a PNG."""
    if frame.min() < 0 or frame.max() > _TOP:
        raise SpacetimeError(f"A PNG holds labels 0 to {_TOP}, and these have others; export a TIFF.")
    if frame.max() > _INDEXED_TOP:
        return Image.fromarray(frame.astype(np.uint16))
    picture = Image.fromarray(frame.astype(np.uint8))
    picture.putpalette(davis_palette().tobytes())
    return picture


@public
def export_cutouts(discovery: Any, folder: str | os.PathLike[str], progress: Progress = silent) -> Path:
    """Write each object's whole appearance as a transparent PNG, and list each one's box in the source.

    Parameters
    ----------
    discovery : Discovery
    folder : path
    progress : callable, optional

    Returns
    -------
    Path

    Examples
    --------
    >>> found = st.discover(scenes.make("room", size=0.25).clip)
    >>> (export_cutouts(found, "objects") / "object_001.png").exists()
    True
    """
    objects = discovery.objects
    boxes = objects[["label", "first_frame", "last_frame", "top", "left", "bottom", "right"]].to_dict("records")
    with export_folder(folder, {"objects": boxes}) as draft:
        for done, label in enumerate(objects["label"].tolist()):
            progress(STAGE, done / len(objects))
            Image.fromarray(discovery.cutout(label)).save(draft / f"object_{label:03}.png", compress_level=3)
        progress(STAGE, 1.0)
    return Path(folder)
