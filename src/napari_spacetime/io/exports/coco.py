"""Labels as COCO instance annotations, with run-length masks."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Self

import numpy as np

from napari_spacetime.core.arguments import public
from napari_spacetime.core.clip import Geometry
from napari_spacetime.core.lazy import Volume
from napari_spacetime.core.progress import Progress, silent
from napari_spacetime.io.atomic import replacing_file
from napari_spacetime.io.exports.earlier import spare_other_files
from napari_spacetime.io.exports.folders import export_folder
from napari_spacetime.io.exports.frames import check_labels, each_frame
from napari_spacetime.io.exports.pictures import Pictures


class CocoWriter:
    """Writes a COCO file in a `with` block. Annotations are streamed, since a long clip's would not fit in memory."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._videos: list[dict[str, Any]] = []
        self._images: list[dict[str, Any]] = []
        self._categories: dict[str, int] = {}
        self._count = self._images_before = 0

    def __enter__(self) -> Self:
        self._file = self._path.open("w", encoding="utf-8")
        self._file.write('{"info": {"description": "Exported by napari-spacetime"}, "licenses": [], "annotations": [')
        return self

    def __exit__(self, *_: object) -> None:
        categories = [{"id": number, "name": name} for name, number in self._categories.items()]
        with self._file:
            self._file.write("]")
            for key, rows in (("images", self._images), ("videos", self._videos), ("categories", categories)):
                self._file.write(f',\n"{key}": {json.dumps(rows)}')
            self._file.write("}\n")

    def start_clip(self, name: str, names: Mapping[int, str], unnamed: str | None = None) -> None:
        """Begin a clip whose labels have the classes `names`. All others are of the class `unnamed`, or "object"."""
        self._videos.append({"id": len(self._videos) + 1, "name": name})
        self._names, self._unnamed = names, unnamed
        self._images_before = self._images[-1]["id"] if self._images else 0
        for _, category in sorted(names.items()):
            self._categories.setdefault(category, len(self._categories) + 1)

    def add(self, frame: np.ndarray, number: int, file_name: str) -> None:
        """Add the labels of the source's frame `number`, which is later than the last one added."""
        image = {"id": self._images_before + number + 1, "video_id": len(self._videos), "frame_id": number}
        self._images.append(image | {"file_name": file_name, "height": frame.shape[0], "width": frame.shape[1]})
        for label, shape in _shapes(frame):
            self._count += 1
            name = self._names.get(label) or self._unnamed or "object"
            category = self._categories.setdefault(name, len(self._categories) + 1)
            ids = {"id": self._count, "image_id": image["id"], "category_id": category, "track_id": label, "iscrowd": 0}
            self._file.write(("\n" if self._count == 1 else ",\n") + json.dumps(ids | shape))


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
    frames
        Which to write, counted from the labels' first. By default all.
    geometry
        Where the labels lie in their source.
    names
        The class of each label.
    clip
        The frames. By default they are read from the file that `geometry` names; with neither, none is written.
    progress
        Called with a stage and the share done.

    Returns
    -------
    pathlib.Path
        The file.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as place:
    ...     file = export_coco(np.ones((1, 2, 3), int), Path(place, "truth.json"))
    ...     json.loads(file.read_text())["annotations"][0]["bbox"]
    [0, 0, 3, 2]
    """
    check_labels(labels)
    spare_other_files(path, geometry)
    pictures, beside = Pictures(geometry, labels.shape, clip), Path(path).with_name(f"{Path(path).stem}_frames")
    own = bool(pictures.files) and all(map(pictures.is_as_stored, range(labels.shape[0])))
    with (
        replacing_file(path) as draft,
        nullcontext() if own or pictures.clip is None else export_folder(beside, {}) as folder,
        CocoWriter(draft) as coco,
    ):
        coco.start_clip(pictures.clip.name if pictures.clip else "clip", names or {})
        for t, frame in each_frame(labels, frames, progress):
            if folder is not None:
                name = f"{beside.name}/{pictures.write(t, folder).name}"
            else:
                name = pictures.files[t].name if own else f"{pictures.stem(t)}.png"
            coco.add(frame, pictures.first + t, name)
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
        yield (
            label,
            {
                "segmentation": {"size": [height, width], "counts": _compressed(np.trim_zeros(counts, "b"))},
                "area": int((stops - starts).sum()),
                "bbox": [int(lefts[0]), top, int(rights[-1] - lefts[0]) + 1, bottom - top + 1],
            },
        )


def _compressed(counts: np.ndarray) -> str:
    """COCO's text for run lengths: from the fourth on, each less the one two before, as signed groups of five bits."""
    values = np.r_[counts[:3], counts[3:] - counts[1:-2]].astype(np.int64)[:, None]
    shifted = values >> np.arange(0, 35, 5)
    more = (shifted < -16) | (shifted > 15)
    needed = np.column_stack([np.ones(len(values), bool), more[:, :-1]])
    return ((shifted & 31) + 32 * more + 48)[needed].astype(np.uint8).tobytes().decode("ascii")
