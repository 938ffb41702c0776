"""Saving layers to one folder: their results whole, and notes from which `restoring` puts them back."""

import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Layer

from napari_spacetime.actions.layers import LayerData, is_painted, layers_of, tag_in, tag_of, tags_on
from napari_spacetime.actions.source import Source, source_layer, unwrap
from napari_spacetime.core.clip import Geometry
from napari_spacetime.core.lazy import LazyVolume
from napari_spacetime.core.progress import Progress, silent
from napari_spacetime.core.result import Array, Result
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.registry import KINDS

FOLDER = "spacetime_folder"
"""The key, in a layer's metadata, of the folder that it was last saved to or read from."""

PLAIN_STYLE = (
    "name",
    "visible",
    "opacity",
    "scale",
    "translate",
    "rotate",
    "shear",
    "affine",
    "axis_labels",
    "units",
    "rgb",
)


@dataclass
class Contents:
    """What a folder is to hold. Gather it on the main thread; it can then be written on any."""

    results: list[Any] = field(default_factory=list)
    layers: list[Result] = field(default_factory=list)
    sources: list[Source] = field(default_factory=list)
    shown: list[dict[str, Any]] = field(default_factory=list)
    """For each result, the index of its source and the name and visibility of its layers."""

    def write(self, path: str | os.PathLike[str], progress: Progress = silent) -> Path:
        """Write the folder, whole or not at all."""
        from napari_spacetime.io import plan, save

        for result in self.results:
            if KINDS[result.kind].bulky:
                plan(result.kind, np.broadcast_to(np.uint8(0), result.shape), output=path)
        sources = [_source_note(source) for source in self.sources]
        notes: dict[str, Any] = {"viewer": {"sources": sources, "results": self.shown}}
        if sources and sources[0]["path"]:
            notes["source"] = {"path": sources[0]["path"], "channel": sources[0]["channel"] or 0}
        return save([*self.results, *self.layers], path, notes=notes, progress=progress)


def _source_note(source: Source) -> dict[str, Any]:
    place = {"name": source.name, "path": source.path, "channel": source.channel, "shape": source.shape}
    return place | {"placement": asdict(source.placement)}


def gather(layers: Iterable[LayerData]) -> Contents:
    """The contents for some layers. A clip that can be read from its file again is noted, not copied."""
    contents, layers = Contents(), list(layers)
    for data, keywords, _ in layers:
        tag = tag_in(data, keywords["metadata"])
        if tag is None or not isinstance(tag.result, Result):
            continue
        if not any(tag.result is result for result in contents.results):
            contents.results.append(tag.result)
            contents.sources += [tag.source] * (tag.source not in contents.sources)
            contents.shown.append({"source": contents.sources.index(tag.source), "layers": {}})
        shown = contents.shown[[result is tag.result for result in contents.results].index(True)]
        shown["layers"][tag.role] = {"name": keywords["name"], "visible": keywords["visible"] and not is_painted(tag)}
    linked = {(source.path, source.channel) for source in contents.sources if source.path}
    for data, keywords, layer_type in layers:
        tag, metadata = tag_in(data, keywords["metadata"]), keywords["metadata"]
        if tag and is_painted(tag):
            contents.layers.append(_plain(data, keywords | {"name": f"{keywords['name']} (painted)"}, layer_type))
        elif not (tag and isinstance(tag.result, Result)) and not (
            isinstance(data, LazyVolume) and (metadata.get("path"), metadata.get("channel")) in linked
        ):
            contents.layers.append(_plain(data, keywords, layer_type))
    return contents


def _plain(data: Any, keywords: dict[str, Any], layer_type: str) -> Result:
    from napari_spacetime.io.store.layer import SavedLayer

    if layer_type not in ("image", "labels"):
        raise SpacetimeError(f"“{keywords['name']}” is a {layer_type} layer; a result holds only images and labels.")
    data = data[0] if keywords.get("multiscale") else data
    style = {name: np.asarray(keywords[name]).tolist() for name in PLAIN_STYLE if name in keywords and name != "units"}
    style |= {"units": list(map(str, keywords["units"]))}
    axes = {2: "yx", 3: "tyx"}.get(len(style["scale"]), "")
    axes += "c" * bool(axes and keywords.get("rgb"))
    fps = keywords["metadata"].get("fps")
    return SavedLayer(Array(data, axes, layer_type == "labels"), Geometry(float(fps) if fps else None), style)


def clip_layers(viewer: ViewerModel, layer: Layer) -> list[Layer]:
    """The layers that are saved along with a result's: its own first, then all else that was made from its clip.

    Energies are left out unless `layer` is one of them: they are many times larger than the clip, and quick to redo.
    The clip is included if it is in memory, since it may then exist nowhere else.
    """
    own = tag_of(layer)
    if own is None:
        return [unwrap(layer)]
    tags = tags_on(viewer, own.source)
    others = [one for one, tag in tags.items() if isinstance(tag.result, Result) and not KINDS[tag.result.kind].bulky]
    layers = list(dict.fromkeys([*(one for one, tag in tags.items() if tag.result is own.result), *others]))
    origin = source_layer(viewer, own.source)
    return [*layers, origin] if origin is not None and isinstance(origin.data, np.ndarray) else layers


def as_painted(viewer: ViewerModel, result: Any) -> Any:
    """What an export of labels reads from `result`, with the labels as the user has painted them."""
    layers = layers_of(viewer, result)
    tag = tag_of(layers.get("regions", layers.get("objects")))
    if tag is None or not is_painted(tag):
        return result
    kept = {name: getattr(result, name, None) for name in ("kind", "geometry", "shape", "regions", "objects")}
    return SimpleNamespace(**kept, labels=tag.volume, visible=tag.volume)


def save_layers(layers: Iterable[Layer], path: str | os.PathLike[str], progress: Progress = silent) -> Path:
    """Save layers, with the whole results that they show, to one OME-Zarr folder that the plugin's reader restores."""
    return gather(unwrap(layer).as_layer_data_tuple() for layer in layers).write(path, progress)
