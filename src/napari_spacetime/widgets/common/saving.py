"""Saving from a widget."""

import re
from collections.abc import Iterable
from pathlib import Path

from napari.layers import Image, Labels, Layer

from napari_spacetime.actions.layers import tag_of
from napari_spacetime.actions.saving import FOLDER, clip_layers, gather
from napari_spacetime.core.progress import Progress
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.widgets.common.panel import Panel


def suggest_path(layer: Layer, ending: str) -> str:
    """A path beside a layer's clip, named after it."""
    tag = tag_of(layer)
    name, path = (tag.source.name, tag.source.path) if tag else (layer.name, None)
    return str((Path(path).parent if path else Path.cwd()) / (re.sub(r"[^\w. -]", "_", name) + ending))


def saved_folder(layers: Iterable[Layer]) -> str | None:
    """Where these layers were last saved to, or read from."""
    return next((layer.metadata[FOLDER] for layer in layers if FOLDER in layer.metadata), None)


def save_dialog(panel: Panel, layer: Layer, ask: bool = True) -> None:
    """Save `layer` and all else from its clip, in the background. Unless `ask`, to the same folder as last time."""
    layers = clip_layers(panel.viewer, layer)
    last = saved_folder(layers)
    # What came from the same folder goes along, or saving there again would drop it.
    layers += [one for one in panel.viewer.layers if last and one.metadata.get(FOLDER) == last and one not in layers]
    layers = [one for one in layers if isinstance(one, Image | Labels)]
    path = None if ask else last
    if path is None:
        path = panel.ask_path("Save results", suggest_path(layer, "_results.ome.zarr"), "OME-Zarr (*.zarr)")
        if not path:
            return
        path += "" if path.lower().endswith(".zarr") else ".ome.zarr"
    contents = gather(one.as_layer_data_tuple() for one in layers)

    def job(progress: Progress) -> Path:
        from napari_spacetime.io import is_result

        if is_result(Path(path).parent):  # a file dialog enters a folder that was meant to be chosen
            raise SpacetimeError(f"That is inside the saved result {Path(path).parent.name}; save beside it.")
        return contents.write(path, progress)

    def done(folder: Path) -> None:
        for one in layers:
            one.metadata[FOLDER] = str(folder)
        kinds = " and ".join(dict.fromkeys(result.kind for result in contents.results)) or "layer"
        panel.message.say(f"Saved the {kinds} to {folder.name}. Drop that folder on napari to go on.")

    panel.runner.start(job, done, "Saving", must_finish=True)
