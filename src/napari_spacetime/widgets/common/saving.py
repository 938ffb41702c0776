"""Saving and exporting from a widget."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

from napari.layers import Image, Labels, Layer

from napari_spacetime import io
from napari_spacetime.actions.layers import tag_of, tags_in
from napari_spacetime.actions.painted import as_painted
from napari_spacetime.actions.saving import FOLDER, Contents, clip_layers, gather, is_stored_whole
from napari_spacetime.actions.source import find_source
from napari_spacetime.registry import EXPORT_FORMATS, KINDS, export_ending
from napari_spacetime.widgets.common import dialogs
from napari_spacetime.widgets.common.base_panel import BasePanel, Menu
from napari_spacetime.widgets.common.dialogs import RESULT_FILTER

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


def _suggest_path(layer: Layer, ending: str) -> str:
    """A path beside a layer's clip, named after it."""
    tag = tag_of(layer)
    name, path = (tag.source.name, tag.source.path) if tag else (layer.name, None)
    return str((Path(path).parent if path else Path.cwd()) / (re.sub(r"[^\w. -]", "_", name) + ending))


def saved_folder(layers: Iterable[Layer]) -> str | None:
    """Where these layers were last saved to, or read from."""
    return next((layer.metadata[FOLDER] for layer in layers if FOLDER in layer.metadata), None)


def save_dialog(panel: BasePanel, layer: Layer, ask: bool = False, then: Callable[[], Any] | None = None) -> None:
    """Save `layer` and all else from its clip, in the background, and `then` do something.

    It goes to the folder that it was last saved to or read from. Only if there is none, or with `ask`, does the user
    choose one.
    """
    layers = clip_layers(panel.viewer, layer)
    last = saved_folder(layers)
    # What came from the same folder goes along, since it may have been painted on.
    along = [one for one in panel.viewer.layers if last and one.metadata.get(FOLDER) == last and one not in layers]
    path = None if ask or not (last and Path(last).parent.is_dir()) else last
    path = path or panel.ask_path("Save results", last or _suggest_path(layer, "_results.ome.zarr"), RESULT_FILTER)
    if not path:
        return
    is_own = last is not None and Path(path) == Path(last) and Path(last).exists()
    layers += [one for one in along if not (is_own and is_stored_whole(one))]
    contents = gather(one.as_layer_data_tuple() for one in layers if isinstance(one, Image | Labels) or tag_of(one))
    overwrite = _ask_to_overwrite(panel, contents, Path(path), is_own)
    if overwrite is None:
        return

    def done(folder: Path) -> None:
        kinds = " and ".join(dict.fromkeys(result.kind for result in contents.results)) or "layer"
        panel.message.say(f"Saved the {kinds} to {folder.name}. Drop that folder on napari to go on.")
        if then is not None:
            then()

    panel.runner.start(partial(contents.write, path, overwrite=overwrite), done, "Saving", must_finish=True)


def _ask_to_overwrite(panel: BasePanel, contents: Contents, path: Path, is_own: bool) -> bool | None:
    """Whether the results at `path` are to be deleted, or None if the user would rather not save there."""
    from napari_spacetime.io.store.layout import is_result, kinds_in
    from napari_spacetime.io.store.merging import OtherClipError
    from napari_spacetime.io.store.write import check_target

    if not is_result(path):
        return False
    held = ", ".join(dict.fromkeys(kinds_in(path)))
    try:
        check_target([*contents.results, *contents.layers], path)
    except OtherClipError:
        text = f"{path.name} holds the results of other footage ({held}). Replacing them deletes them for good."
        return True if dialogs.ask(panel.native, "Save results", text, "Replace") else None
    text = f"{path.name} holds results ({held}). Earlier runs on the same frames are replaced; the rest is kept."
    return False if is_own or dialogs.ask(panel.native, "Save results", text, "Update") else None


def add_exports(menu: Menu, kind: str, export: Callable[[str], None]) -> None:
    """Give a menu an entry for each format of a `kind` of result, which calls `export(format)`."""
    for format in KINDS[kind].exports:
        menu.add(format, _EXPORTS[format].format(KINDS[kind].nouns[format == "csv"]), partial(export, format))


def ask_export_path(panel: BasePanel, layer: Layer, noun: str, format: str) -> str:
    """Where a layer's result is to be exported to; "" if the user thinks better of it."""
    ending, suffix = f"_{noun}{export_ending(format).replace('-', '_')}", EXPORT_FORMATS[format]
    return panel.ask_path("Export", _suggest_path(layer, ending), f"*{suffix}" if suffix else "New folder (*)")


def export_dialog(panel: BasePanel, layer: Layer, format: str, frame: int | None) -> None:
    """Export a layer's result as it has been painted, in the background. A figure shows the source's `frame`."""
    tag = tags_in(panel.viewer)[layer]
    if path := ask_export_path(panel, layer, tag.result.kind, format):
        result = tag.result if format in ("cutouts", "movers") else as_painted(panel.viewer, tag.result)
        job = partial(io.export, result, path, format, clip=find_source(panel.viewer, tag.source).clip, frame=frame)
        panel.runner.start(job, lambda done: panel.message.say(f"Exported {done.name}."), "Exporting", must_finish=True)
