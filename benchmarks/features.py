"""Everything else that a user waits for, through the API."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import napari_spacetime as st
from benchmarks.inputs import LARGE, SMALL, Input, encode
from benchmarks.timing import seconds, timed
from napari_spacetime.evaluation import granularity_curve
from scripts.pages import table


def _by_example(scene: Any) -> None:
    """One short stroke in the midst of each true region of the first frame."""
    from scipy.ndimage import distance_transform_edt

    annotation = st.Annotation.empty(scene.clip)
    for label in range(1, len(scene.names) + 1):
        depth = distance_transform_edt(np.pad(scene.truth[0] == label, 1))[1:-1, 1:-1]
        y, x = np.unravel_index(depth.argmax(), depth.shape)
        annotation.add_stroke(0, [(y, x - 8), (y, x + 8)], label)
    annotation.label_by_example(scene.clip)


def _jobs(inputs: dict[str, Input], seed: int, folder: Path) -> Iterator[tuple[str, Callable[[], Any]]]:
    scene, room = inputs["grouping"].scene(seed), inputs["discovery"].scene(seed)
    video, saved = encode(scene.stack, folder / "clip.mp4"), folder / "result.ome.zarr"
    grouping, found, middle = st.group(scene.clip), st.discover(room.clip), len(room.stack) // 2

    sparse = np.zeros_like(scene.truth)
    sparse[5:30:10] = scene.truth[5:30:10]

    def regroup() -> Any:
        finer = grouping.regroup(0.7)
        return finer.regions, finer.labels[9]

    yield "Open an H.264 video and read its middle frame", lambda: st.open_clip(video).data[len(scene.stack) // 2]
    yield "Read all of that video", lambda: np.asarray(st.open_clip(video).data)
    yield "Change granularity: the table and a frame", regroup
    yield "Tuning curve on three annotated frames", lambda: granularity_curve(grouping, sparse)
    yield "Measure its regions", lambda: st.measure(scene.clip, grouping).summary
    yield "Select a thing by a click", lambda: st.Annotation.empty(scene.clip).select(scene.stack, 9, [(120, 160)], 1)
    yield "Save a grouping", lambda: grouping.save(saved)
    yield "Load it", lambda: st.load(saved).labels[9]
    yield "Export it as TIFF", lambda: st.export(grouping, folder / "labels.tif")
    yield "Export it as PNG frames", lambda: st.export(grouping, tempfile.mkdtemp(dir=folder), "png")
    yield "Export it as COCO", lambda: st.export(grouping, folder / "labels.json")
    yield "Start an annotation from it", lambda: st.Annotation.from_labels(grouping)
    yield "Label by example", lambda: _by_example(scene)
    frames = iter(range(middle, len(room.stack)))
    yield (
        "A discovery's objects and foreground in a new frame",
        lambda: (found.visible[t := next(frames)], found.foreground[t]),
    )
    yield "A pixel's trace", lambda: found.trace(*np.argwhere(room.masks[0])[0])
    yield "Delete an object from a discovery", lambda: found.delete([1]).visible[middle]


def measure(seed: int) -> str:
    """A row for each job, at both sizes."""
    rows: dict[str, list[str]] = {}
    for inputs in (SMALL, LARGE):
        with tempfile.TemporaryDirectory() as folder:
            for title, job in _jobs(inputs, seed, Path(folder)):
                if inputs is SMALL:
                    job()  # compiles and imports
                rows.setdefault(title, [title]).append(seconds(timed(job, enough=0.2)[0]))
    return table(["Job", "Small", "Large"], rows.values())
