"""Timing the widgets in a real viewer."""

import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from multiprocessing import get_context
from typing import Any
from unittest.mock import patch

from benchmarks.inputs import SMALL
from benchmarks.jobs import TAUGHT, Job, followed, masks_of

_BEAT_MS = 5
_WIDGETS = ("Grouping", "Track cells", "Measure", "Discovery", "Energy", "Annotate", "Score")
_PAGES = {Job.TRACES: "traces", Job.MAPS: "maps", Job.FLOW: "flow"}
"""Those of the Measure widget."""


def in_new_process(job: Callable[..., Any], *arguments: Any, **environment: str) -> Any:
    """Run a `job` in a new process, which has none of the user's preferences and leaves nothing to recover."""
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, get_context("spawn")) as pool:
        # The process starts with the first job, and must find these before it imports anything.
        with patch.dict(os.environ, environment, NAPARI_CONFIG="", NAPARI_SPACETIME_RECOVERY=folder):
            running = pool.submit(job, *arguments)
        return running.result()


def _watch(start: Callable[[], Any], finished: Callable[[], bool]) -> tuple[float, float]:
    """The time from `start()` until `finished()`, and the longest that the window answered to nothing."""
    from qtpy.QtCore import QEventLoop, QTimer

    loop, timer, beats = QEventLoop(), QTimer(), [time.perf_counter()]

    def beat() -> None:
        beats.append(time.perf_counter())
        if finished():
            loop.quit()

    start()
    timer.timeout.connect(beat)
    timer.start(_BEAT_MS)
    loop.exec()
    timer.stop()
    return beats[-1] - beats[0], max(after - before for before, after in pairwise(beats))


def _settle(duration: float = 0.3) -> None:
    end = time.perf_counter() + duration
    _watch(lambda: None, lambda: time.perf_counter() > end)


def _press(
    widget: Any, button: Callable[[], Any] | None = None, done: Callable[[], Any] = lambda: True
) -> tuple[float, float]:
    """Press a `button`, by default Run, and wait until the widget is idle and the work is `done`."""
    figures = _watch(
        button or widget.run_button.native.click,
        lambda: not widget.runner.busy and (widget.message.is_warning or bool(done())),
    )
    if widget.message.is_warning:
        raise RuntimeError(widget.message.text())
    return figures


def _viewer() -> Any:
    import napari

    viewer = napari.Viewer()
    viewer.window.resize(1400, 900)
    return viewer


def _show(viewer: Any, scene: Any) -> None:
    viewer.window.remove_dock_widget("all")
    viewer.layers.clear()
    viewer.add_image(scene.stack, metadata={"fps": scene.clip.fps})


def _open(viewer: Any, name: str) -> Any:
    dock, widget = viewer.window.add_plugin_dock_widget("napari-spacetime", name)
    dock.raise_()
    return widget


def first_use(seed: int) -> tuple[list[float], float]:
    """The time to open each widget, and the longest freeze in a run that starts as soon as the first is open."""
    viewer, opened = _viewer(), []
    _show(viewer, SMALL["nuclei"].scene(seed))
    for name in _WIDGETS:
        _settle()
        opened.append(_watch(lambda name=name: _open(viewer, name), lambda: True)[0])
        if name == "Grouping":
            freeze = _press(_open(viewer, name))[1]
    viewer.close()
    return opened, freeze


def _teach(viewer: Any, scene: Any) -> tuple[float, float]:
    widget = _open(viewer, "Grouping")
    _press(widget)
    widget.layer("regions").data[TAUGHT] = (scene.truth[TAUGHT] + 100) * (scene.truth[TAUGHT] > 1)
    viewer.dims.set_current_step(0, TAUGHT)
    _settle()
    return _press(widget, widget.teacher.teach_button.native.click, lambda: widget.result.model)


def _follow(viewer: Any, scene: Any, job: Job) -> tuple[float, float]:
    widget = _open(viewer, "Annotate")
    _press(widget, widget.truth.starter.empty.native.click)
    widget.truth.annotation.labels[0] = followed(scene)
    if job == Job.SAM:
        widget.truth.choices.method.setCurrentText("SAM 2")
        widget.truth.choices.method.activated.emit(widget.truth.choices.method.currentIndex())
    viewer.dims.set_current_step(0, 0)
    _settle()
    return _press(widget, lambda: widget.toolbox.press("W"))


def _run(viewer: Any, scene: Any, job: Job) -> tuple[float, float]:
    from napari_spacetime import actions

    _show(viewer, scene)
    if job == Job.TEACH:
        return _teach(viewer, scene)
    if job in (Job.FOLLOW, Job.SAM):
        return _follow(viewer, scene, job)
    if job == Job.TRACK:
        viewer.add_labels(masks_of(scene))
    if job == Job.SCORE:
        actions.group_regions(viewer, viewer.layers[0])
        viewer.add_labels(scene.truth, visible=False)
    widget = _open(viewer, "Measure" if job in _PAGES else str(job))
    if job in _PAGES:
        widget.tabs.setCurrentWidget((widget := getattr(widget, _PAGES[job])).native)
    _settle(0.5)
    return _press(widget)


def runs(seed: int, jobs: list[Job]) -> dict[Job, list[tuple[float, float]]]:
    """For each job, on the small and the large clip: the time until the layers are shown, and the longest freeze."""
    viewer = _viewer()
    figures = {job: [_run(viewer, scene, job) for scene in job.scenes(seed)][1:] for job in jobs}
    viewer.layers.clear()
    viewer.close()
    return figures
