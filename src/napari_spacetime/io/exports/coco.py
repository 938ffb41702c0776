"""Labels as COCO instance annotations, with run-length masks."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from napari_spacetime.core.lazy import Volume
from napari_spacetime.core.progress import Progress, silent
from napari_spacetime.io.atomic import replacing_file
from napari_spacetime.io.exports.frames import check_labels, each_frame, frame_name


def export_coco(
    labels: Volume,
    path: str | os.PathLike[str],
    *,
    frames: Iterable[int] | None = None,
    first_frame: int = 0,
    names: Mapping[int, str] | None = None,
    progress: Progress = silent,
) -> Path:
    """Write an image per frame and an annotation per label in it. Labels that share a name share a category.

    Each annotation's `track_id` is its label, and each image's `frame_id` is its frame in the source.
    """
    check_labels(labels)
    length, height, width = labels.shape
    named = dict(sorted((names or {}).items()))
    categories = {name: number for number, name in enumerate(dict.fromkeys(named.values()), 1)}
    images, count = [], 0
    # The annotations are streamed, since those of a long clip would not fit in memory.
    with replacing_file(path) as draft, draft.open("w", encoding="utf-8") as file:
        file.write('{"info": {"description": "Exported by napari-spacetime"}, "licenses": [], "annotations": [')
        for t, frame in each_frame(labels, frames, progress):
            number = first_frame + t
            name = frame_name(number, first_frame + length - 1)
            images.append({"id": number + 1, "frame_id": number, "file_name": name, "height": height, "width": width})
            for label, shape in _shapes(frame):
                count += 1
                category = categories.setdefault(named.get(label, f"label {label}"), len(categories) + 1)
                ids = {"id": count, "image_id": number + 1, "category_id": category, "track_id": label, "iscrowd": 0}
                file.write(("\n" if count == 1 else ",\n") + json.dumps(ids | shape))
        listed = [{"id": number, "name": name} for name, number in categories.items()]
        file.write(f'],\n"images": {json.dumps(images)},\n"categories": {json.dumps(listed)}}}\n')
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
