"""Data sets that train as they are: frames beside their labels, for any number of clips."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy
import tifffile

from napari_spacetime.core.arguments import public
from napari_spacetime.core.clip import Clip
from napari_spacetime.core.lazy import LazyVolume, fetch
from napari_spacetime.core.progress import Progress, silent, span
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.exports.coco import Images, write_coco
from napari_spacetime.io.exports.contents import Exportable, check_exportable, exportable
from napari_spacetime.io.exports.earlier import export_folder
from napari_spacetime.io.exports.frames import Pictures, check_labels, each_frame
from napari_spacetime.io.exports.png import label_picture
from napari_spacetime.tracking.given import parents_in

_CTC_TOP = 2**16 - 1


class _Entry(NamedTuple):
    """One clip of a data set."""

    name: str
    contents: Exportable
    pictures: Pictures
    progress: Progress
    parents: dict[int, int]

    def frames(self) -> Iterator[tuple[int, np.ndarray]]:
        return each_frame(self.contents.volume, self.contents.frames, self.progress)


@public
def export_dataset(
    results: Any,
    folder: str | os.PathLike[str],
    layout: str = "dataset",
    *,
    clips: Any = None,
    progress: Progress = silent,
) -> Path:
    """Write the frames and labels of one result or several, laid out for training or for a benchmark's tools.

    Parameters
    ----------
    results
        An annotation, tracks, a grouping or a discovery, or a list of them. A discovery gives objects and movers.
    folder
        A new folder, or an earlier export that nobody has changed.
    layout
        "dataset" for images, masks and one COCO file; "mot" for the boxes of MOTChallenge; "ctc" for the Cell
        Tracking Challenge.
    clips
        The frames of each result, as a clip or an array. By default they are read from the file that it was made from.
    progress
        Called with a stage and the share done.

    Returns
    -------
    pathlib.Path
        The folder.

    Examples
    --------
    >>> frames = np.zeros((2, 8, 8), np.uint8)
    >>> folder = export_dataset(st.Annotation.from_labels(frames + 1), "set", clips=frames)
    >>> sorted(file.name for file in (folder / "masks" / "clip").iterdir())
    ['00000.png', '00001.png']
    """
    if layout not in LAYOUTS:
        raise SpacetimeError(f"The layouts of a data set are {', '.join(LAYOUTS)}, not {layout!r}.")
    if not isinstance(results, list | tuple):
        results, clips = [results], [clips]
    clips = [None] * len(results) if clips is None else clips
    if not results or len(clips) != len(results):
        raise SpacetimeError(f"Expected a clip for each of one or more results, not {len(clips)} for {len(results)}.")
    entries: list[_Entry] = []
    for i, (result, clip) in enumerate(zip(results, clips, strict=True)):
        part = span(progress, i / len(results), (i + 1) / len(results))
        contents = _things(result, span(part, 0, 0.1))
        pictures = Pictures(result.geometry, contents.volume.shape, clip)
        if pictures.clip is None:
            raise SpacetimeError("A data set needs the frames, whose file is unknown, gone or changed; pass the clip.")
        name = _unused(_title(result, pictures.clip), {entry.name.casefold() for entry in entries})
        entries.append(_Entry(name, contents, pictures, span(part, 0.1, 1), parents_in(result)))
    with export_folder(folder, {"layout": layout, "clips": [entry.name for entry in entries]}) as draft:
        LAYOUTS[layout](entries, draft)
    return Path(folder)


def _things(result: Any, progress: Progress) -> Exportable:
    """The labels of a result. A discovery's movers are numbered on from its objects."""
    check_exportable(result)
    contents = exportable(result, "dataset")
    check_labels(contents.volume)
    if not hasattr(result, "track_movers"):
        return contents
    read = partial(_with_movers, contents.volume, result.track_movers(progress), max(contents.names, default=0))
    return replace(contents, volume=LazyVolume(read, contents.volume.shape, np.uint32), unnamed="mover")


def _with_movers(objects: Any, movers: Any, last_object: int, start: int, stop: int) -> np.ndarray:
    still, moving = (fetch(volume, slice(start, stop)).astype(np.uint32) for volume in (objects, movers))
    return np.where(moving > 0, moving + last_object, still)


def _title(result: Any, clip: Clip) -> str:
    name = clip.name if clip.name != "clip" else getattr(result, "name", "clip")
    return re.sub(r"[^\w.-]+", "_", name).strip("._")[:100] or "clip"


def _unused(name: str, used: set[str]) -> str:
    names = (f"{name}-{number}" if number > 1 else name for number in range(1, len(used) + 2))
    return next(one for one in names if one.casefold() not in used)


def _write_dataset(entries: Sequence[_Entry], folder: Path) -> None:
    def written(entry: _Entry) -> Images:
        images, masks = folder / "images" / entry.name, folder / "masks" / entry.name
        images.mkdir(parents=True)
        masks.mkdir(parents=True)
        for t, frame in entry.frames():
            image = entry.pictures.write(t, images)
            label_picture(frame).save(masks / f"{image.stem}.png", compress_level=3)
            yield entry.pictures.first + t, image.relative_to(folder).as_posix(), frame

    write_coco(folder / "annotations.json", [(entry.name, entry.contents, written(entry)) for entry in entries])


def _boxes(frame: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    for label, (rows, columns) in scipy.ndimage.value_indices(frame.astype(np.int64), ignore_value=0).items():
        yield int(label), rows, columns


def _consecutive(entry: _Entry) -> range:
    """The frames of a layout that has no way to mark one as not annotated."""
    frames = range(entry.contents.volume.shape[0]) if entry.contents.frames is None else entry.contents.frames
    if frames and len(frames) <= frames[-1] - frames[0]:
        gap = next(t for t, wanted in enumerate(frames, frames[0]) if t != wanted)
        raise SpacetimeError(
            f"Tracks need every frame from the first to the last, and frame {entry.pictures.first + gap} of "
            f"{entry.name} is not annotated; follow the labels through it, or check it if it is empty."
        )
    return range(frames[0], frames[-1] + 1) if frames else range(0)


def _write_mot(entries: Sequence[_Entry], folder: Path) -> None:
    """Frames, pixels and classes count from 1."""
    classes: dict[str, int] = {}
    for entry in entries:
        place, frames, rows, suffix = folder / entry.name, _consecutive(entry), [], ""
        (place / "img1").mkdir(parents=True)
        (place / "gt").mkdir()
        for t, frame in entry.frames():
            number = t - frames.start + 1
            suffix = entry.pictures.write(t, place / "img1", f"{number:06}").suffix
            for label, ys, xs in _boxes(frame):
                name = " ".join(entry.contents.names.get(label, entry.contents.unnamed).split())
                box = f"{xs.min() + 1},{ys.min() + 1},{np.ptp(xs) + 1},{np.ptp(ys) + 1}"
                rows.append(f"{number},{label},{box},1,{classes.setdefault(name, len(classes) + 1)},1\n")
        (place / "gt" / "gt.txt").write_text("".join(rows), encoding="utf-8")
        height, width = entry.contents.volume.shape[1:]
        about = {"name": entry.name, "imDir": "img1", "frameRate": max(round(entry.pictures.fps or 1), 1)}
        about |= {"seqLength": len(frames), "imWidth": width, "imHeight": height, "imExt": suffix}
        lines = ["[Sequence]", *(f"{key}={value}" for key, value in about.items()), ""]
        (place / "seqinfo.ini").write_text("\n".join(lines), encoding="utf-8")
    for entry in entries:
        (folder / entry.name / "gt" / "labels.txt").write_text("".join(f"{name}\n" for name in classes), "utf-8")


def _write_ctc(entries: Sequence[_Entry], folder: Path) -> None:
    """A track may have no gap, so a label that comes back starts a new one, whose parent is the old."""
    for number, entry in enumerate(entries, 1):
        frames, images = _consecutive(entry), folder / f"{number:02}"
        outlines, markers = (folder / f"{number:02}_GT" / name for name in ("SEG", "TRA"))
        for place in (images, outlines, markers):
            place.mkdir(parents=True)
        tracks: list[list[int]] = []  # rows of (track, first frame, last frame, parent)
        latest: dict[int, list[int]] = {}
        for t, frame in entry.frames():
            at, renumbered = t - frames.start, np.zeros(frame.shape, np.uint16)
            for label, rows, columns in _boxes(frame):
                if label not in latest or latest[label][2] < at - 1:
                    if len(tracks) == _CTC_TOP:
                        raise SpacetimeError(f"The Cell Tracking Challenge's files hold {_CTC_TOP} tracks at most.")
                    parent = latest.get(label) or latest.get(entry.parents.get(label, 0))
                    latest[label] = [len(tracks) + 1, at, at, parent[0] if parent else 0]
                    tracks.append(latest[label])
                renumbered[rows, columns], latest[label][2] = latest[label][0], at
            digits = f"{at:0{max(len(str(len(frames))), 3)}}"
            tifffile.imwrite(images / f"t{digits}.tif", entry.pictures.read(t))
            for file in (outlines / f"man_seg{digits}.tif", markers / f"man_track{digits}.tif"):
                tifffile.imwrite(file, renumbered, compression="lzw")
        for track in tracks:  # painting may have made a mother outlast her daughter's start
            track[3] *= tracks[track[3] - 1][2] < track[1]
        (markers / "man_track.txt").write_text("".join(" ".join(map(str, row)) + "\n" for row in tracks), "utf-8")


LAYOUTS = {"dataset": _write_dataset, "mot": _write_mot, "ctc": _write_ctc}
