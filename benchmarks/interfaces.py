"""The same job through the API, the widget and the command line."""

import contextlib
import io
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import napari_spacetime as st
from benchmarks import window
from benchmarks.inputs import has_sam
from benchmarks.jobs import TAUGHT, Job, followed, masks_of
from benchmarks.timing import seconds, timed
from napari_spacetime import cli
from napari_spacetime.scenes import Scene
from scripts.pages import table


def _teach(scene: Scene) -> Any:
    truth = st.Annotation.empty(scene.clip)
    truth.labels[TAUGHT] = scene.truth[TAUGHT] - 1
    truth.check(TAUGHT)
    return st.teach(scene.clip, truth)


def _follow(scene: Scene, method: str) -> None:
    annotation = st.Annotation.empty(scene.clip)
    annotation.labels[0] = followed(scene)
    annotation.follow(scene.clip, method=method)


def _shown(result: Any, table_name: str, *volumes: str) -> list[Any]:
    """What a viewer shows first: a table, and a frame of each volume."""
    return [getattr(result, table_name), *(getattr(result, name)[9] for name in volumes)]


def _jobs(name: str, scene: Scene, folder: Path) -> tuple[Callable[[], Any], tuple[object, ...]]:
    """The call of the API, and the words of the command if there is one. Their files are written first."""
    clip, path, other = scene.clip, folder / "clip.npy", folder / "other"
    np.save(path, scene.stack)
    files = path, "-o", folder / name, "--fps", clip.fps, "--force"
    match name:
        case Job.GROUPING:
            return lambda: _shown(st.group(clip), "regions", "labels"), ("group", *files)
        case Job.TEACH:
            return lambda: _shown(st.group(clip, model=_teach(scene)), "regions", "labels"), ()
        case Job.TRACK:
            np.save(other, masks := masks_of(scene))
            words = "track", *files, "--labels", other.with_suffix(".npy")
            return lambda: _shown(st.track(clip, masks), "lineage", "labels"), words
        case Job.TRACES:
            return lambda: st.measure(clip).summary, ("measure", *files, "--whole-frame")
        case Job.MAPS:
            return lambda: st.rhythm(clip).summary, ("rhythm", *files)
        case Job.FLOW:
            return lambda: _shown(st.velocity(clip), "summary", "speed"), ("velocity", *files)
        case Job.DISCOVERY:
            return lambda: _shown(st.discover(clip), "events", "visible", "foreground"), ("discover", *files)
        case Job.ENERGY:
            return lambda: st.oriented_energy(clip).channels[:, 9], ("energy", *files)
        case Job.SCORE:
            grouping, saved = st.group(clip), folder / "scored.ome.zarr"
            st.save([grouping, st.Annotation.from_labels(scene.truth, stack=clip)], saved, overwrite=True)
            return lambda: st.score(grouping, scene.truth), ("score", saved, saved)
    return lambda: _follow(scene, "sam2" if name == Job.SAM else "builtin"), ()


def _command(words: tuple[object, ...]) -> None:
    """In this process, which leaves out start-up."""
    with contextlib.redirect_stdout(io.StringIO()):
        if cli.main([*map(str, words), "--quiet", "--debug"]):
            raise RuntimeError(f"The command {words} failed.")


def _figures(name: Job, seed: int) -> Iterator[tuple[float, float | None]]:
    """Seconds for the API and for the command, on each of the job's scenes."""
    for scene in name.scenes(seed):
        with tempfile.TemporaryDirectory() as folder:
            call, words = _jobs(name, scene, Path(folder))
            yield timed(call, 0.2)[0], timed(lambda words=words: _command(words), 0.2)[0] if words else None


def measure(seed: int) -> str:
    """A row for each tool, in which a cell has the figures of the small and of the large clip."""
    jobs, rows = [job for job in Job if job != Job.SAM or has_sam()], []
    others = {job: list(_figures(job, seed))[1:] for job in jobs}
    widgets = window.in_new_process(window.runs, seed, jobs)
    for job in jobs:
        api, command = zip(*others[job], strict=True)
        waits, freezes = zip(*widgets[job], strict=True)
        cells = (", ".join(f"{value:.2f}" for value in pair if value) for pair in (api, waits, command))
        rows.append((job, *cells, seconds(max(freezes))))
    return table(["Seconds: small, large", "API", "Widget", "Command", "Longest freeze"], rows)
