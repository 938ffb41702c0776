"""Timing the widgets in a real viewer."""

import os
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from multiprocessing import get_context
from typing import Any

from benchmarks.inputs import LARGE, SMALL

_BEAT_MS = 5
WIDGETS = ("Grouping", "Energy", "Discovery", "Measure", "Annotate", "Score")


def in_new_process(job: Callable[[int], Any], seed: int, **environment: str) -> Any:
    """Run `job(seed)` in a process that has imported nothing yet, and has no preferences of the user's."""
    environment["NAPARI_CONFIG"] = ""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_with_environment, environment, job, seed).result()


def _with_environment(environment: dict[str, str], job: Callable[[int], Any], seed: int) -> Any:
    os.environ.update(environment)
    return job(seed)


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


def _settle(duration: float = 0.6) -> None:
    end = time.perf_counter() + duration
    _watch(lambda: None, lambda: time.perf_counter() > end)


def _press(widget: Any) -> tuple[float, float]:
    figures = _watch(widget.run_button.native.click, lambda: not widget.runner.busy)
    if widget.message.is_warning:
        raise RuntimeError(widget.message.text())
    return figures


def _viewer() -> Any:
    import napari

    viewer = napari.Viewer()
    viewer.window.resize(1400, 900)
    return viewer


def _show(viewer: Any, scene: Any) -> None:
    viewer.layers.clear()
    viewer.add_image(scene.stack, metadata={"fps": scene.clip.fps})
    _settle()


def _open(viewer: Any, name: str) -> Any:
    dock, widget = viewer.window.add_plugin_dock_widget("napari-spacetime", name)
    dock.raise_()
    return widget


def first_use(seed: int) -> tuple[dict[str, float], float]:
    """The time to open each widget, and the longest freeze in a run that starts as soon as the first is open."""
    viewer, opened = _viewer(), {}
    _show(viewer, SMALL["grouping"].scene(seed))
    for name in WIDGETS:
        opened[name] = _watch(lambda name=name: _open(viewer, name), lambda: True)[0]
        if name == "Grouping":
            freeze = _press(_open(viewer, name))[1]
        _settle(0.3)
    viewer.close()
    return opened, freeze


def runs(seed: int) -> dict[tuple[str, str], tuple[float, float]]:
    """For each widget and size, the time from Run until the layers are shown, and the longest freeze."""
    viewer, figures = _viewer(), {}
    for size, inputs in (("warm-up", SMALL), ("small", SMALL), ("large", LARGE)):
        for name in ("Energy", "Grouping", "Score", "Discovery", "Measure"):
            scene = inputs["discovery" if name == "Discovery" else "grouping"].scene(seed)
            if name == "Score":
                viewer.add_labels(scene.truth, visible=False)
            else:
                _show(viewer, scene)
            widget = _open(viewer, name)
            _settle(0.4)
            figures[name, size] = _press(widget.traces if name == "Measure" else widget)
            _settle(0.1)
            viewer.window.remove_dock_widget(widget.native)
    viewer.close()
    return figures
