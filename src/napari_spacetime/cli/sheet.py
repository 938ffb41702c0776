"""The contact sheet: a few frames of a clip, over what a tool made of them."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from napari_spacetime.core.clip import Clip, read_frames
from napari_spacetime.io.atomic import replacing_file
from napari_spacetime.io.showing.frame import display_range, displayed, time_text
from napari_spacetime.io.showing.reports import report_of

_TILE = 320
_GAP, _LINE = 8, 22
_LEGEND_ROWS, _NOTES, _BAR_STEPS = 6, 4, 5
_PAPER, _INK = (24, 26, 31), (235, 235, 235)


def write_sheet(result: Any, clip: Clip, path: Path) -> None:
    """Write a PNG: the source above, the result below, then a legend and any warnings."""
    length, height, width = clip.shape
    report = report_of(result)
    frames = sorted(set(report.frames(length)))
    zoom = _TILE / max(height, width)
    size = (max(round(width * zoom), 1), max(round(height * zoom), 1))
    limits = display_range(clip)
    sources = [displayed(read_frames(clip.data, t), limits, size) for t in frames]
    legend, notes = report.legend(), report.warnings()[:_NOTES]
    if bar := report.bar:
        values = np.linspace(bar.low, bar.high, _BAR_STEPS)
        legend = [
            (colour[:3], f"{value:.3g}: {bar.title}") for value, colour in zip(values, bar.colours(values), strict=True)
        ]
    column = max(size[0], 200) + _GAP
    sheet_width = _GAP + max(len(frames) * column, 900)
    per_row = sheet_width // (_TILE + _GAP)
    if len(legend) > per_row * _LEGEND_ROWS:
        legend[per_row * _LEGEND_ROWS - 1 :] = [(_PAPER, f"and {len(legend) - per_row * _LEGEND_ROWS + 1} more")]
    top = _GAP + 2 * _LINE + _GAP
    below = top + 2 * (size[1] + _GAP)
    rows = -(-len(legend) // per_row)
    sheet = Image.new("RGB", (sheet_width, below + (rows + len(notes)) * _LINE + _GAP), _PAPER)
    pen = ImageDraw.Draw(sheet)

    def write(x: int, y: int, text: str, room: int, size: int = 14) -> None:
        text = "".join(letter if letter.isprintable() else " " for letter in text[:300])
        while pen.textlength(text, _font(size)) > room:
            text = text[:-2] + "…"
        pen.text((x, y), text, _INK, _font(size))

    write(_GAP, _GAP, f"{clip.name}: {report.headline()}", sheet_width - 2 * _GAP, 17)
    for i, (t, source) in enumerate(zip(frames, sources, strict=True)):
        x, number = _GAP + i * column, t + result.geometry.origin[0]
        time = f", {time_text(result.geometry, t, length)}" if clip.fps else ""
        write(x, top - _LINE, f"frame {number}{time}", column - _GAP)
        sheet.paste(Image.fromarray(source), (x, top))
        sheet.paste(Image.fromarray(report.draw(t, source)), (x, top + size[1] + _GAP))
    for i, (colour, text) in enumerate(legend):
        x, y = _GAP + i % per_row * (_TILE + _GAP), below + i // per_row * _LINE
        pen.rectangle((x, y + 2, x + 13, y + 15), tuple(map(int, colour)))
        write(x + 20, y, text, _TILE - 20)
    for i, note in enumerate(notes):
        write(_GAP, below + (rows + i) * _LINE, note, sheet_width - 2 * _GAP)
    with replacing_file(path) as draft:
        sheet.save(draft, "PNG", compress_level=1)


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    """matplotlib's, since Pillow's own has no µ or accents."""
    package: Any = find_spec("matplotlib")  # importing it would add a tenth of a second to every command
    return ImageFont.truetype(Path(package.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", size)
