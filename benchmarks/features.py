"""Everything else that a user waits for, through the API."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import napari_spacetime as st
from benchmarks.inputs import LARGE, SMALL, Input, encode, has_sam
from benchmarks.jobs import followed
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
    scene, room = inputs["garden"].scene(seed), inputs["room"].scene(seed)
    video, saved = encode(scene.stack, folder / "clip.mp4"), folder / "result.ome.zarr"
    grouping, found, middle = st.group(scene.clip), st.discover(room.clip), len(room.stack) // 2

    sparse = np.zeros_like(scene.truth)
    sparse[5:30:10] = scene.truth[5:30:10]

    def regroup() -> Any:
        finer = grouping.regroup(0.7)
        return finer.regions, finer.labels[9]

    def select(method: str) -> None:
        st.Annotation.empty(scene.clip).select(scene.stack, 0, [np.argwhere(followed(scene)).mean(0)], 1, method=method)

    yield "Read an H.264 video", lambda: np.asarray(st.open_clip(video).data)
    yield "Change granularity", regroup
    yield "The published grouping", lambda: st.group(scene.clip, preset="paper").labels[9]
    yield "A tuning curve", lambda: granularity_curve(grouping, sparse)
    yield "Measure a grouping", lambda: st.measure(scene.clip, grouping).summary
    yield "Save it", lambda: grouping.save(saved)
    yield "Load it", lambda: st.load(saved).labels[9]
    yield "Export it as TIFF", lambda: st.export(grouping, folder / "labels.tif")
    yield "Export it as COCO", lambda: st.export(grouping, folder / "labels.json")
    yield "Select by a click", partial(select, "builtin")
    if has_sam():
        yield "Select with SAM 2", partial(select, "sam2")
    yield "Label by example", lambda: _by_example(scene)
    yield "Correct a discovery", lambda: found.delete([1]).visible[middle]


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
