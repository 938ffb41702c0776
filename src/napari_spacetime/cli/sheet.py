"""The contact sheet: a few frames of a clip, over what a tool made of them."""

from functools import cache
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from napari_spacetime.cli import findings
from napari_spacetime.core.clip import Clip
from napari_spacetime.core.lazy import fetch
from napari_spacetime.io.atomic import replacing_file

_FRAMES = 5
_TILE = 320
_GAP, _LINE = 8, 22
_LEGEND_ROWS, _NOTES = 6, 4
_PAPER, _INK = (24, 26, 31), (235, 235, 235)
_PALETTE = (np.array(matplotlib.colormaps["tab20"].colors) * 255)[np.r_[0:14:2, 16:20:2, 1:14:2, 17:20:2]]  # type: ignore[attr-defined]
_CHANNEL_COLOURS = np.array([(0, 255, 255), (255, 0, 0), (160, 255, 0), (160, 0, 255), (70, 70, 70), (255, 200, 0)])

Legend = list[tuple[Any, str]]


def write_sheet(result: Any, clip: Clip, path: Path) -> None:
    """Write a PNG: the source above, the result below, then a legend and any warnings."""
    length, height, width = clip.shape
    frames = _frames_to_show(result, length)
    zoom = _TILE / max(height, width)
    size = (max(round(width * zoom), 1), max(round(height * zoom), 1))
    sources = _displayed(np.stack([_resized(fetch(clip.data, t), size) for t in frames]))
    legend, notes = _legend(result), findings.warnings(result)[:_NOTES]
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

    write(_GAP, _GAP, f"{clip.name}: {findings.headline(result)}", sheet_width - 2 * _GAP, 17)
    for i, (t, source) in enumerate(zip(frames, sources, strict=True)):
        x, number = _GAP + i * column, t + result.geometry.origin[0]
        write(
            x,
            top - _LINE,
            f"frame {number}" + (f", {round(number / clip.fps, 3):g} s" if clip.fps else ""),
            column - _GAP,
        )
        sheet.paste(Image.fromarray(source), (x, top))
        sheet.paste(Image.fromarray(_drawn(result, t, source).astype(np.uint8)), (x, top + size[1] + _GAP))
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
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"), size)


def _frames_to_show(result: Any, length: int) -> list[int]:
    """Evenly spaced, but so that a discovery's short stays are not all missed."""
    frames = np.linspace(0, length - 1, _FRAMES).round().astype(int).tolist()
    if result.kind == "discovery":
        present, free = np.asarray(result.present), list(range(1, _FRAMES - 1))
        for stay in present:
            if free and stay.any() and not stay[frames].any():
                middle = int(np.flatnonzero(stay)[stay.sum() // 2])
                slot = free.pop(int(np.argmin([abs(frames[i] - middle) for i in free])))
                frames[slot] = middle
    return sorted(set(frames))


def _resized(frame: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """(y, x, channels) float32."""
    planes = np.moveaxis(np.atleast_3d(frame), 2, 0)
    pictures = (Image.fromarray(plane.astype(np.float32)) for plane in planes)
    return np.dstack([np.asarray(picture.resize(size, Image.Resampling.BILINEAR)) for picture in pictures])


def _displayed(frames: np.ndarray) -> np.ndarray:
    """8-bit RGB, with one contrast for all frames."""
    low, high = np.percentile(frames[:, ::2, ::2], [0.2, 99.8])
    scaled = np.clip((frames - low) / (high - low or 1), 0, 1) * 255
    return np.broadcast_to(scaled, (*frames.shape[:3], 3)).astype(np.uint8)


def _drawn(result: Any, t: int, source: np.ndarray) -> np.ndarray:
    height, width = source.shape[:2]
    if result.kind == "energy":
        channels = _resized(np.moveaxis(fetch(result.channels, (slice(None), t)), 0, 2), (width, height))
        # The channels are broadly tuned, so the strongest has to be brought out for the colours not to add up to grey.
        weights = np.maximum(channels, 0) ** 6
        return (
            weights
            @ _CHANNEL_COLOURS
            / (weights.sum(2, keepdims=True) + 1e-12)
            * channels.sum(2, keepdims=True).clip(0, 1)
        )
    pick = np.ix_(
        *(
            ((np.arange(n) + 0.5) * full / n).astype(int)
            for n, full in zip((height, width), result.shape[1:], strict=True)
        )
    )
    labels = fetch(result.visible if result.kind == "discovery" else result.labels, t)[pick].astype(int)
    grey = np.repeat(source.mean(2, keepdims=True), 3, 2)
    edge = (np.diff(labels, axis=0, prepend=labels[:1]) != 0) | (np.diff(labels, axis=1, prepend=labels[:, :1]) != 0)
    picture = np.where(labels[..., None] > 0, 0.45 * grey + 0.55 * _colour(labels), 0.6 * grey)
    if result.kind == "discovery":
        moving = fetch(result.foreground, t)[pick].astype(bool)
        picture[moving] = 0.3 * grey[moving] + 0.7 * 255
    picture[edge] = 255
    return picture


def _colour(label: Any) -> np.ndarray:
    return _PALETTE[(label - 1) % len(_PALETTE)]


def _legend(result: Any) -> Legend:
    if result.kind == "energy":
        from napari_spacetime.signals.energy import CHANNELS

        return list(zip(_CHANNEL_COLOURS, CHANNELS, strict=True))
    if result.kind == "grouping":
        regions = result.regions.sort_values("voxels", ascending=False).itertuples()
        return [(_colour(row.label), f"{row.label}: {row.description}") for row in regions]
    objects = result.objects.itertuples()
    stays = [
        (_colour(row.label), f"object {row.label}: frames {row.first_frame} to {row.last_frame}") for row in objects
    ]
    return [((255, 255, 255), "moving foreground"), *stays]
