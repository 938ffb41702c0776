"""`view` and `demo`: the commands that open a window."""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from napari_spacetime import io
from napari_spacetime.cli.terminal import complain, explain, progress_bar, say
from napari_spacetime.errors import SpacetimeError

_PLUGIN = "napari-spacetime"
_WINDOW = (1400, 860)
_NO_BINDING = 3
_PROBE = f"""
try:
    from qtpy.QtWidgets import QApplication
except ImportError as error:
    raise SystemExit({_NO_BINDING} if type(error).__name__ == "QtBindingsNotFoundError" else 1)
QApplication([])
"""


def why_no_window() -> str | None:
    """What keeps napari from opening, if anything. Qt aborts the process when it cannot start, so another one tries."""
    has_display = sys.platform != "linux" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    if not has_display or os.environ.get("QT_QPA_PLATFORM") in ("offscreen", "minimal"):
        return "There is no display"
    # -P, so that a file in the user's folder is never imported in place of Qt.
    status = subprocess.run([sys.executable, "-P", "-c", _PROBE], capture_output=True, check=False).returncode
    if status == _NO_BINDING:
        return 'Qt is not installed (pip install "napari[pyqt6]")'
    return "Qt cannot open a window on this display, or lacks a system library" if status else None


def open_window() -> Any:
    """A viewer that is large enough for a clip between two docks, which napari's first window is not."""
    import napari
    from qtpy.QtWidgets import QApplication

    viewer = napari.Viewer()
    screen, width = QApplication.primaryScreen().availableGeometry(), viewer.window.geometry()[2]
    wanted = min(_WINDOW[0], screen.width()), min(_WINDOW[1], screen.height())
    if width < wanted[0]:
        left, top = screen.left() + (screen.width() - wanted[0]) // 2, screen.top() + (screen.height() - wanted[1]) // 2
        viewer.window.set_geometry(left, top, *wanted)
    return viewer


def view(arguments: argparse.Namespace) -> int:
    """Open clips and results in one viewer. Those that cannot be read are reported before any window opens."""
    for path in arguments.inputs:
        (io.read_notes if io.is_result(path) else io.open_source)(path)
    if reason := why_no_window():
        raise SpacetimeError(f"{reason}, so napari cannot open.")
    import napari

    viewer, status = open_window(), 0
    for path in arguments.inputs:
        try:
            viewer.open(str(path), plugin=_PLUGIN)
        except SpacetimeError as error:
            complain(f"Error: {explain(error)}")
            status = 1
    napari.run()
    return status


def demo(arguments: argparse.Namespace) -> int:
    """Run the tool that suits a sample scene, in napari if it can open and no output folder is given."""
    from napari_spacetime import scenes

    if arguments.sample not in scenes.SAMPLES:
        raise SpacetimeError(f"There is no sample {arguments.sample!r}; the samples are {', '.join(scenes.SAMPLES)}.")
    if arguments.output is None:
        reason = why_no_window()
        if reason is None:
            import napari

            from napari_spacetime.widgets.demo import start_demo

            start_demo(open_window(), arguments.sample)
            napari.run()
            return 0
        say(f"{reason}, so the results go to files.")
    from napari_spacetime.cli.batch import report, run_tool, write_companions
    from napari_spacetime.cli.output import SUFFIX, renew

    sample, clip = scenes.SAMPLES[arguments.sample], scenes.make(arguments.sample).clip
    folder = (arguments.output or Path("spacetime-demo")).expanduser().absolute()
    say(sample.description)
    source = folder / f"{arguments.sample}.tif"
    renew(source, lambda: io.export_tiff(clip.data, source, clip.geometry))
    clip, place = io.open_source(source).clip(), folder / f"{arguments.sample}.{sample.tool}{SUFFIX}"
    with progress_bar(arguments.quiet) as progress:
        result = run_tool(sample.tool, clip, place, {}, {"source": {"path": str(source)}}, progress)
        sheet = write_companions(result, clip, place, [], progress)
    report(result, f"saved: {place}")
    if sample.tool == "grouping":
        living = result.regions[result.regions["alive"]]
        for row in living.itertuples():
            figures = (row.speed, row.speed_unit), (row.frequency, row.frequency_unit), (row.area, row.area_unit)
            known = ", ".join(f"{value:.4g} {unit}" for value, unit in figures if value > 0)
            say(f"  {row.label:4}  {row.description}: {known}")
    say(f"  Picture: {sheet}")
    return 0
