"""A result as a figure for a paper or a talk."""

import os
import textwrap
from pathlib import Path
from typing import Any

from napari_spacetime.core.clip import read_frames
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.atomic import replacing_file
from napari_spacetime.io.exports.earlier import FIGURE_TITLE
from napari_spacetime.io.exports.frames import footage
from napari_spacetime.io.showing import frame as framing
from napari_spacetime.io.showing.reports import report_of, sentence

_INCHES, _CHART_INCHES, _LEAST_HEIGHT = 4.5, 3.9, 3.2
_CHART_HEIGHT = 2.3  # inches, at least
_LETTERS = 15  # of the caption in an inch
_DOTS = 200  # an inch, in a PNG


def export_figure(result: Any, path: str | os.PathLike[str], clip: Any, frame: int | None, svg: bool) -> Path:
    """Draw a result on one frame, with a scale bar, a time stamp, a key, its charts, and a caption with any warning."""
    import matplotlib
    from matplotlib.figure import Figure

    report, source = report_of(result, whole=frame is None), footage(result, clip)
    (frames, height, width), first = result.shape, result.geometry.origin[0]
    t = report.middle_frame() if frame is None else frame - first
    if not 0 <= t < frames:
        raise SpacetimeError(f"Frame {frame} is not among the result's, {first} to {first + frames - 1}.")
    size = framing.picture_size(result, round(_INCHES * _DOTS))
    picture = report.draw(t, framing.displayed(read_frames(source.data, t), framing.display_range(source), size))
    charts = report.charts()
    rows = min(len(charts), 2)
    tall = max(size[1] / _DOTS, _LEAST_HEIGHT, rows * _CHART_HEIGHT)
    widths = [size[0] / _DOTS, framing.key_inches(report), _CHART_INCHES * -(-len(charts) // 2)]
    with matplotlib.rc_context(framing.STYLE):
        figure = Figure((sum(widths) + 0.1, tall + 0.75))
        whole = figure.get_size_inches()

        def place(left: float, bottom: float, across: float, up: float) -> Any:
            return figure.add_axes((left / whole[0], bottom / whole[1], across / whole[0], up / whole[1]))

        axes = place(0.1, 0.3 + tall - size[1] / _DOTS, widths[0], size[1] / _DOTS)
        axes.imshow(picture, extent=(-0.5, width - 0.5, height - 0.5, -0.5), aspect="auto", interpolation="none")
        report.mark(axes, t)
        framing.prepare_axes(axes, result)
        framing.stamp(axes, framing.time_text(result.geometry, t, frames))
        key = tall if report.bar is None else max(size[1] / _DOTS, 2)
        framing.draw_key(place(0.1 + widths[0], 0.3 + tall - key, widths[1], key), report, int(key / framing.LINE))
        for number, chart in enumerate(charts):
            (column, row), each = divmod(number, 2), (tall + 0.2) / rows
            left = sum(widths[:2]) + 0.95 + column * _CHART_INCHES
            chart(place(left, 0.75 + (rows - 1 - row) * each, _CHART_INCHES - 1, each - 0.65))
        figure.text(
            0.1 / whole[0], 1 - 0.3 / whole[1], report.title or result.kind.capitalize(), size="large", weight="bold"
        )
        sentences = [sentence(report.headline()), *(f"Note: {warning}" for warning in report.warnings())]
        caption = "\n".join(textwrap.fill(text, int(_LETTERS * whole[0])) for text in sentences)
        figure.text(0.1 / whole[0], 0.15 / whole[1], caption, size="small", va="top")
        with replacing_file(path) as draft:
            figure.savefig(
                draft, format="svg" if svg else "png", dpi=_DOTS, bbox_inches="tight", metadata={"Title": FIGURE_TITLE}
            )
    return Path(path)
