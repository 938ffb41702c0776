"""What a new process costs: importing, compiling, and opening a widget."""

import os
import subprocess
import sys
import tempfile
import time

from benchmarks import window
from benchmarks.inputs import SMALL
from benchmarks.timing import seconds, timed
from scripts.pages import table

_FIRST_RESULTS = {
    "Energy": ("grouping", "st.oriented_energy(clip).channels[0, 9]"),
    "Grouping": ("grouping", "result = st.group(clip); result.regions, result.labels[9]"),
    "Discovery": ("discovery", "result = st.discover(clip); result.events, result.visible[99], result.foreground[99]"),
    "Measure": ("grouping", "st.measure(clip).summary"),
}


def _python(code: str, *arguments: str, **environment: str) -> float:
    start = time.perf_counter()
    command = [sys.executable, "-c", code, *arguments]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=os.environ | environment)
    return time.perf_counter() - start


def measure(seed: int) -> str:
    """Each figure is the wall time of a whole process, but for those of the window."""
    rows = [
        ("`import napari_spacetime`", timed(lambda: _python("import napari_spacetime"))[0]),
        ("`--help`", timed(lambda: _python("from napari_spacetime.cli import main; main()", "--help"))[0]),
    ]
    for title, (tool, call) in _FIRST_RESULTS.items():
        scene = f"clip = scenes.make({SMALL[tool].name!r}, seed={seed}).clip"
        code = f"import napari_spacetime as st; from napari_spacetime import scenes; {scene}; {call}"
        with tempfile.TemporaryDirectory() as cache:
            rows.append((f"{title}: first result ever, compiling", _python(code, NUMBA_CACHE_DIR=cache)))
            rows.append((f"{title}: first result of a later process", _python(code, NUMBA_CACHE_DIR=cache)))
    with tempfile.TemporaryDirectory() as cache:
        opened, freeze = window.in_new_process(window.first_use, seed, NUMBA_CACHE_DIR=cache)
    rows += [(f"Opening the {name} widget", duration) for name, duration in opened.items()]
    rows.append(("Longest freeze of the window in the first Grouping ever", freeze))
    return table(["What", "Time"], [(what, seconds(duration)) for what, duration in rows])
