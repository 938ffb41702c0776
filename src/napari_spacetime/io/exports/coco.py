"""Labels as COCO instance annotations, with run-length masks."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from napari_spacetime.core.arguments import public
from napari_spacetime.core.clip import Geometry
from napari_spacetime.core.lazy import Volume
from napari_spacetime.core.progress import Progress, silent
from napari_spacetime.io.atomic import replacing_file
from napari_spacetime.io.exports.contents import Exportable
from napari_spacetime.io.exports.earlier import export_folder, spare_other_files
from napari_spacetime.io.exports.frames import Pictures, check_labels, each_frame

Images = Iterable[tuple[int, str, np.ndarray]]
"""For each frame in order: its number in the source, the name of its picture's file, and its labels."""


def write_coco(path: Path, clips: Iterable[tuple[str, Exportable, Images]]) -> None:
    """Write named clips to one file. Annotations are streamed, since a long clip's would not fit in memory."""
    videos: list[dict[str, Any]] = []
    images: list[dict[str, Any]] = []
    classes: dict[str, int] = {}
    numbers = count(1)
    with path.open("w", encoding="utf-8") as file:
        file.write('{"info": {"description": "Exported by napari-spacetime"}, "licenses": [], "annotations": [')
        for video, (name, contents, frames) in enumerate(clips, 1):
            videos.append({"id": video, "name": name})
            for _, named in sorted(contents.names.items()):
                classes.setdefault(named, len(classes) + 1)
            first_id = images[-1]["id"] + 1 if images else 1
            for t, file_name, labels in frames:
                image = {"id": first_id + t, "video_id": video, "frame_id": t, "file_name": file_name}
                images.append(image | {"height": labels.shape[0], "width": labels.shape[1]})
                for label, shape in _shapes(labels):
                    category = classes.setdefault(contents.names.get(label) or contents.unnamed, len(classes) + 1)
                    ids = {"id": next(numbers), "image_id": first_id + t, "category_id": category, "track_id": label}
                    file.write(("\n" if ids["id"] == 1 else ",\n") + json.dumps(ids | {"iscrowd": 0} | shape))
        file.write("]")
        categories = [{"id": number, "name": name} for name, number in classes.items()]
        for key, rows in (("images", images), ("videos", videos), ("categories", categories)):
            file.write(f',\n"{key}": {json.dumps(rows)}')
        file.write("}\n")


@public
def export_coco(
    labels: Volume,
    path: str | os.PathLike[str],
    *,
    frames: Iterable[int] | None = None,
    geometry: Geometry | None = None,
    names: Mapping[int, str] | None = None,
    clip: Any = None,
    progress: Progress = silent,
) -> Path:
    """Write an image per frame and an annotation per label in it. Labels that share a name share a category.

    Those without a name are of the category "object".
    Each annotation's `track_id` is its label, and each image's `frame_id` is its frame in the source. If the labels lie
    on a folder's own pictures, the images are those. Otherwise the frames go to a folder beside the file, named as it
    is with "_frames".

    Parameters
    ----------
    labels
        (t, y, x) whole numbers.
    path
        The JSON file.
    frames, geometry, names, progress
        As for `export_png`.
    clip
        The frames. By default they are read from the file that `geometry` names; with neither, none is written.

    Returns
    -------
    pathlib.Path
        The file.

    Examples
    --------
    >>> import json
    >>> json.loads(export_coco(np.ones((1, 2, 3), int), "truth.json").read_text())["annotations"][0]["bbox"]
    [0, 0, 3, 2]
    """
    check_labels(labels)
    spare_other_files(path, geometry)
    pictures, beside = Pictures(geometry, labels.shape, clip), Path(path).with_name(f"{Path(path).stem}_frames")
    own = bool(pictures.files) and all(map(pictures.is_as_stored, range(labels.shape[0])))

    def images(folder: Path | None) -> Images:
        for t, frame in each_frame(labels, frames, progress):
            if folder is not None:
                name = f"{beside.name}/{pictures.write(t, folder).name}"
            else:
                name = pictures.files[t].name if own else f"{pictures.stem(t)}.png"
            yield pictures.first + t, name, frame

    copies = nullcontext() if own or pictures.clip is None else export_folder(beside, {})
    with replacing_file(path) as draft, copies as folder:
        title = pictures.clip.name if pictures.clip else "clip"
        write_coco(draft, [(title, Exportable(labels, names=names or {}), images(folder))])
    return Path(path)


def _shapes(frame: np.ndarray) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each label's mask, area and box, from one pass over the frame. COCO's runs go down the columns."""
    height, width = frame.shape
    pixels = frame.ravel("F")
    edges = np.r_[0, np.flatnonzero(pixels[1:] != pixels[:-1]) + 1, pixels.size]
    values = pixels[edges[:-1]]
    order = np.argsort(values, kind="stable")
    for runs in np.split(order, np.flatnonzero(values[order][1:] != values[order][:-1]) + 1):
        if not (label := int(values[runs[0]])):
            continue
        starts, stops = edges[runs], edges[runs + 1]
        counts = np.diff(np.r_[0, np.column_stack([starts, stops]).ravel(), pixels.size])
        (lefts, tops), (rights, bottoms) = np.divmod(starts, height), np.divmod(stops - 1, height)
        top, bottom = (0, height - 1) if (rights > lefts).any() else (int(tops.min()), int(bottoms.max()))
        mask = {"size": [height, width], "counts": _compressed(np.trim_zeros(counts, "b"))}
        box = [int(lefts[0]), top, int(rights[-1] - lefts[0]) + 1, bottom - top + 1]
        yield label, {"segmentation": mask, "area": int((stops - starts).sum()), "bbox": box}


def _compressed(counts: np.ndarray) -> str:
    """COCO's text for run lengths: from the fourth on, each less the one two before, as signed groups of five bits."""
    values = np.r_[counts[:3], counts[3:] - counts[1:-2]].astype(np.int64)[:, None]
    shifted = values >> np.arange(0, 35, 5)
    more = (shifted < -16) | (shifted > 15)
    needed = np.column_stack([np.ones(len(values), bool), more[:, :-1]])
    return ((shifted & 31) + 32 * more + 48)[needed].astype(np.uint8).tobytes().decode("ascii")
