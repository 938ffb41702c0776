"""What a new process costs: importing, compiling, and opening a widget."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks import window
from benchmarks.inputs import sized
from benchmarks.timing import python, seconds, timed
from scripts.pages import table

_FIRST_RESULTS = {
    "Grouping": ("nuclei", "result = st.group(scene.clip); result.regions, result.labels[9]"),
    "Track cells": ("nuclei", "result = st.track(scene.clip, scene.truth - 1, link=True); result.labels[9]"),
    "Measure": ("heartbeat", "st.measure(scene.clip).summary"),
    "Discovery": ("room", "result = st.discover(scene.clip); result.events, result.visible[99], result.foreground[99]"),
    "Energy": ("garden", "st.oriented_energy(scene.clip).channels[0, 9]"),
}


@contextmanager
def nothing_compiled() -> Iterator[dict[str, str]]:
    """The environment of a process that finds no compiled kernels. A toy run spares itself that."""
    with tempfile.TemporaryDirectory() as cache:
        yield sized({"NUMBA_CACHE_DIR": cache}, {})


def first_result(sample: str, call: str, seed: int) -> str:
    """A program that draws a sample, and makes a `call` on that `scene`."""
    scene = f"scene = scenes.make({sample!r}, seed={seed}, size={sized(1, 0.3)})"
    return f"import napari_spacetime as st; from napari_spacetime import scenes; {scene}; {call}"


def measure(seed: int) -> str:
    """Each figure is the wall time of a whole process, but for those of the window."""
    rows = []
    for title, job in _FIRST_RESULTS.items():
        with nothing_compiled() as environment:
            rows.append((title, *(seconds(python("-c", first_result(*job, seed), **environment)) for _ in range(2))))
    imported, helped = (
        seconds(timed(lambda words=words: python(*words))[0])
        for words in (("-c", "import napari_spacetime"), ("-m", "napari_spacetime", "--help"))
    )
    with nothing_compiled() as environment:
        (first, *others), freeze = window.in_new_process(window.first_use, seed, **environment)
    return (
        f"{table(['Tool', 'First result ever', 'In a later process'], rows)}\n\n"
        f"Importing the package takes {imported}, and `--help` {helped}. The first widget opens in {seconds(first)}, "
        f"and the others in at most {seconds(max(others))}. "
        f"During the first Grouping ever, the window freezes for at most {seconds(freeze)}."
    )
