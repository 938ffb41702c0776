"""Folders of PNG files: indexed label sequences, and objects cut out on transparency."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from napari_spacetime.core.clip import Geometry
from napari_spacetime.core.lazy import Volume
from napari_spacetime.core.progress import Progress, silent
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.atomic import FolderDraft, contents, resolve
from napari_spacetime.io.exports.frames import STAGE, check_labels, each_frame, frame_name, place_note
from napari_spacetime.io.faults import writing

LISTING = "napari-spacetime.json"
"""Holds the class names, and lists the files, by which a later export knows that the folder is one of ours."""


def davis_palette() -> np.ndarray:
    """The (256, 3) colours of DAVIS and PASCAL VOC: a label's bits are dealt to red, green and blue from the top."""
    bits = np.arange(256)[:, None, None] >> np.arange(9).reshape(3, 3) & 1
    return (bits * np.array([128, 64, 32])[:, None]).sum(1).astype(np.uint8)


def export_png(
    labels: Volume,
    folder: str | os.PathLike[str],
    *,
    frames: Iterable[int] | None = None,
    geometry: Geometry | None = None,
    names: Mapping[int, str] | None = None,
    progress: Progress = silent,
) -> Path:
    """Write `frames` of (t, y, x) labels as indexed PNG files, numbered as in the source of `geometry`."""
    check_labels(labels)
    palette, first_frame = davis_palette().tobytes(), geometry.origin[0] if geometry else 0

    def pictures() -> Iterator[tuple[str, Image.Image]]:
        for t, frame in each_frame(labels, frames, progress):
            if frame.min() < 0 or frame.max() > 255:
                raise SpacetimeError(f"An indexed PNG holds labels 0 to 255, and frame {t} has others; export a TIFF.")
            picture = Image.fromarray(frame.astype(np.uint8))
            picture.putpalette(palette)
            yield frame_name(first_frame + t, first_frame + labels.shape[0] - 1), picture

    return _write_folder(folder, pictures(), {"names": dict(names or {})} | place_note(geometry))


def export_cutouts(discovery: Any, folder: str | os.PathLike[str], progress: Progress = silent) -> Path:
    """Write each object's whole appearance as a transparent PNG, and list each one's box in the source."""
    objects = discovery.objects

    def pictures() -> Iterator[tuple[str, Image.Image]]:
        for done, label in enumerate(objects["label"].tolist()):
            progress(STAGE, done / len(objects))
            yield f"object_{label:03}.png", Image.fromarray(discovery.cutout(label))
        progress(STAGE, 1.0)

    boxes = objects[["label", "first_frame", "last_frame", "top", "left", "bottom", "right"]].to_dict("records")
    return _write_folder(folder, pictures(), {"objects": boxes})


def _write_folder(
    folder: str | os.PathLike[str], pictures: Iterator[tuple[str, Image.Image]], about: dict[str, Any]
) -> Path:
    target = resolve(folder)
    with writing(target):
        _check_replaceable(target)
        with FolderDraft(target) as draft:
            files = []
            for name, picture in pictures:
                picture.save(draft.path / name, compress_level=3)
                files.append(name)
            (draft.path / LISTING).write_text(json.dumps(about | {"files": files}, indent=1), encoding="utf-8")
            _check_replaceable(target)
            draft.commit()
    return Path(folder)


def _check_replaceable(target: Path) -> None:
    """Only an earlier export, to which nothing has been added and in which nothing has been edited since."""
    if target.is_file():
        raise SpacetimeError(f"{target} is a file; give a folder name.")
    try:
        listing = target / LISTING
        ours, written = {LISTING, *json.loads(listing.read_bytes())["files"]}, listing.stat().st_mtime
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        ours, written = set(), 0.0
    for entry in contents(target):
        if entry.name not in ours or entry.stat().st_mtime > written:
            raise SpacetimeError(f"{target} holds {entry.name}, which this would delete; export to a new folder.")
