"""The same job through the API, the widget and the command line."""

import contextlib
import io
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import napari_spacetime as st
from benchmarks import window
from benchmarks.inputs import LARGE, SMALL, Input
from benchmarks.timing import seconds, timed
from napari_spacetime import cli
from scripts.pages import table

_timed = partial(timed, enough=0.3)
_TOOLS: dict[str, tuple[str, Callable[..., Any], Callable[[Any], Any]]] = {
    "Energy": ("energy", st.oriented_energy, lambda result: result.channels[:, 9]),
    "Grouping": ("group", st.group, lambda result: (result.regions, result.labels[9])),
    "Discovery": ("discover", st.discover, lambda result: (result.events, result.visible[9], result.foreground[9])),
    "Measure": ("measure", st.measure, lambda result: result.summary),
}
"""The command, the function, and what a viewer shows first of its result."""


def _command(*words: object) -> float:
    """In this process, which leaves out start-up."""

    def run() -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            if cli.main([*map(str, words), "--quiet", "--debug"]):
                raise RuntimeError(f"The command {words} failed.")

    return _timed(run)[0]


def _tool(name: str, clip: Input, seed: int, folder: Path) -> tuple[float, float, float]:
    """Seconds for the API, for the API from file to saved result, and for the command."""
    (command, function, look), scene, path = _TOOLS[name], clip.scene(seed), folder / "clip.npy"
    np.save(path, scene.stack)
    if clip in SMALL.values():
        function(scene.clip)  # compiles
    return (
        _timed(lambda: look(function(scene.clip)))[0],
        _timed(lambda: function(st.open_clip(path), fps=scene.clip.fps).save(folder / f"{command}.ome.zarr"))[0],
        _command(command, path, "-o", folder / "out", "--fps", scene.clip.fps, "--force"),
    )


def _score(clip: Input, seed: int, folder: Path) -> tuple[float, float, float]:
    """The same for scoring the grouping that `_tool` saved."""
    scene, paths = clip.scene(seed), (folder / "group.ome.zarr", folder / "truth.ome.zarr")
    grouping = st.group(scene.clip)
    st.Annotation.from_labels(scene.truth).save(paths[1])
    in_memory = _timed(lambda: st.score(grouping, scene.truth))[0]
    return in_memory, _timed(lambda: st.score(*map(st.load, paths)))[0], _command("score", *paths)


def _rows(seed: int) -> Iterator[tuple[object, ...]]:
    widgets = window.in_new_process(window.runs, seed)
    for size, inputs in (("small", SMALL), ("large", LARGE)):
        with tempfile.TemporaryDirectory() as name:
            for tool in (*_TOOLS, "Score"):
                clip, folder = inputs["discovery" if tool == "Discovery" else "grouping"], Path(name)
                api, saved, command = _score(clip, seed, folder) if tool == "Score" else _tool(tool, clip, seed, folder)
                widget, freeze = widgets[tool, size]
                yield tool, clip, *map(seconds, (api, widget, freeze, saved, command))


def measure(seed: int) -> str:
    """A row for each tool and size."""
    return table(["Tool", "Clip", "API", "Widget", "Longest freeze", "API with files", "Command line"], _rows(seed))
