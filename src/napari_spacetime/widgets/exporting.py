"""The entries of a menu that exports a result."""

from collections.abc import Callable
from functools import partial

from napari.layers import Layer

from napari_spacetime import io
from napari_spacetime.actions.layers import tag_of
from napari_spacetime.actions.painted import as_painted
from napari_spacetime.actions.source import find_source
from napari_spacetime.registry import EXPORT_FORMATS, KINDS, export_ending
from napari_spacetime.widgets.common import Panel
from napari_spacetime.widgets.common.saving import suggest_path

_EXPORTS = {
    "tiff": "Export {} as TIFF…",
    "png": "Export {} as PNG sequence…",
    "coco": "Export {} as COCO JSON…",
    "csv": "Export {} as CSV…",
    "traces": "Export traces as CSV…",
    "beats": "Export beats as CSV…",
    "msd": "Export mean squared displacement as CSV…",
    "coverage": "Export covered area as CSV…",
    "activation": "Export activation map as TIFF…",
    "mean": "Export mean field as TIFF…",
    "steadied": "Export steadied clip as TIFF…",
    "rois": "Export outlines as Fiji ROIs…",
    "figure": "Export figure as PNG…",
    "svg": "Export figure as SVG…",
    "mp4": "Export movie as MP4…",
    "cutouts": "Export objects as PNG cut-outs…",
    "movers": "Export movers as PNG sequence…",
    "dataset": "Export frames and {} as a data set…",
    "geff": "Export tracks as GEFF…",
    "spots": "Export positions as CSV…",
    "mot": "Export {} as MOT boxes…",
    "ctc": "Export {} for the Cell Tracking Challenge…",
}


def export_entries(
    panel: Panel, kind: str, layer: Callable[[], Layer], frame: Callable[[], int | None]
) -> dict[str, tuple[str, Callable[[], None]]]:
    """For each format of a `kind` of result, a menu's text and what exports the result in `layer()`, at `frame()`."""

    def export(format: str) -> None:
        tag, suffix = tag_of(layer()), EXPORT_FORMATS[format]
        suggestion = suggest_path(layer(), f"_{kind}{export_ending(format).replace('-', '_')}")
        if tag and (path := panel.ask_path("Export", suggestion, f"*{suffix}" if suffix else "New folder (*)")):
            result = tag.result if format in ("cutouts", "movers") else as_painted(panel.viewer, tag.result)
            clip = find_source(panel.viewer, tag.source).clip
            job = partial(io.export, result, path, format, clip=clip, frame=frame())
            panel.runner.start(
                job, lambda done: panel.message.say(f"Exported {done.name}."), "Exporting", must_finish=True
            )

    return {
        format: (_EXPORTS[format].format(KINDS[kind].nouns[format == "csv"]), partial(export, format))
        for format in KINDS[kind].exports
    }
