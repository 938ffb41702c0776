"""The layers of a saved folder, with its clip if that can still be found."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from napari.layers import Layer
from pydantic import TypeAdapter

from napari_spacetime.actions.appearance import EXTRAS, describe
from napari_spacetime.actions.axes import Axes
from napari_spacetime.actions.layers import LayerData, spec_tag
from napari_spacetime.actions.opening import file_layers
from napari_spacetime.actions.paintable import Paintable
from napari_spacetime.actions.placement import Placement
from napari_spacetime.actions.saving import FOLDER, PLAIN_STYLE
from napari_spacetime.actions.source import Source, match_layer
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io import load_all, read_notes
from napari_spacetime.io.faults import reading
from napari_spacetime.io.store.layer import SavedLayer


def saved_layers(path: str | os.PathLike[str], open_layers: Iterable[Layer] = ()) -> list[LayerData]:
    """The layers of a folder, bottom first. A clip that is among `open_layers` is not opened again."""
    folder, stored, open_layers = Path(path).absolute(), load_all(path), list(open_layers)
    results = [result for result in stored if not isinstance(result, SavedLayer)]
    plain = [_plain_layer(layer) for layer in stored if isinstance(layer, SavedLayer)]
    pictures = [layer for layer in plain if layer[2] == "image"]
    with reading(folder):
        notes = read_notes(folder)
        origin = notes.get("source") or {}
        if "viewer" in notes:
            sources, shown = [_source(note) for note in notes["viewer"]["sources"]], notes["viewer"]["results"]
        else:
            sources = [_scripted_source(origin, folder, result) for result in results[:1]]
            shown = [{"source": 0, "layers": {}}] * len(results)
        for number, source in enumerate(sources):
            fps = next(
                (r.geometry.fps for r, view in zip(results, shown, strict=True) if view["source"] == number), None
            )
            sources[number] = _attach(source, folder, fps, pictures, open_layers, origin.get("series", 0))
        layers = [
            spec
            for result, view in zip(results, shown, strict=True)
            for spec in _result_layers(result, sources[view["source"]], view["layers"])
        ]
    for _, keywords, _ in layers:
        keywords["metadata"][FOLDER] = str(folder)
    layers.sort(key=lambda spec: not spec_tag(spec).replaceable)  # the ground truth goes on top
    return [*pictures, *layers, *(layer for layer in plain if layer[2] == "labels")]


def _source(note: dict[str, Any]) -> Source:
    placement = TypeAdapter(Placement).validate_python(note["placement"])
    shape = note["shape"] and tuple(note["shape"])
    return Source(str(note["name"]), placement, path=note["path"], channel=note["channel"], shape=shape)


def _find_clip(path: str | None, folder: Path) -> Path | None:
    """Where it was or, since folders are copied about together with their clips, beside the result."""
    if not path:
        return None
    # A network path in somebody else's file is not followed: merely looking at one sends the user's login to its host.
    places = [] if path.startswith(("\\\\", "//")) and PureWindowsPath(path).drive != folder.drive else [Path(path)]
    return next((place for place in (*places, folder.parent / PureWindowsPath(path).name) if place.exists()), None)


def _scripted_source(note: dict[str, Any], folder: Path, result: Any) -> Source:
    """The source of a result that a script or the command line saved."""
    from napari_spacetime.io import open_source

    with suppress(SpacetimeError):
        if path := _find_clip(note.get("path"), folder):
            file, channel = open_source(path, note.get("series", 0)), note.get("channel", 0)
            channel = file.channels.index(channel) if channel in file.channels else int(channel)
            placement = Placement.of_geometry(result.geometry, planes=file.planes > 1)
            if file.planes > 1:
                plane = file.planes // 2 if note.get("plane") is None else note["plane"]
                placement = replace(placement, axes=Axes(0, 2, 3, ((1, plane),)))
            shape = file.volume(channel).shape[: placement.axes.ndim]
            return Source(file.name, placement, path=str(path), channel=channel, shape=shape)
    return Source.of_geometry(folder.name.removesuffix(".zarr").removesuffix(".ome"), result.geometry)


def _attach(
    source: Source, folder: Path, fps: float | None, pictures: list[LayerData], open_layers: list[Layer], series: int
) -> Source:
    """Find the clip of `source` among the open layers or the saved `pictures`, or add it to those from its file."""
    path = _find_clip(source.path, folder)
    source = replace(source, path=str(path)) if path else source
    saved = next((layer for layer in pictures if layer[1]["name"] == source.name), None)
    if (layer := match_layer(open_layers, source)) is not None:
        pictures[:] = [picture for picture in pictures if picture is not saved]
        return replace(source, placement=Placement.of_layer(layer, source.placement.axes))
    if saved is None and path:
        with suppress(SpacetimeError, IndexError):
            data, keywords, _ = file_layers(path, series)[source.channel or 0]
            if data.shape[: source.placement.axes.ndim] == source.shape:
                saved = (data, keywords | source.placement.keywords() | {"name": source.name}, "image")
                pictures.append(saved)
    if saved is not None:
        saved[1]["metadata"] |= {"path": source.path, "fps": fps or saved[1]["metadata"]["fps"]}
    return source


def _result_layers(result: Any, source: Source, views: dict[str, Any]) -> list[LayerData]:
    specs = describe(result, source, [extra for extra in EXTRAS if extra in views])
    for spec in specs:
        spec_tag(spec).corrected = result.kind == "discovery"
        if view := views.get(spec_tag(spec).role):
            spec[1].update(name=str(view["name"]), visible=bool(view["visible"]))
    return specs


def _plain_layer(layer: SavedLayer) -> LayerData:
    data, is_labels = layer.array.data, layer.array.labels
    if is_labels and not isinstance(data, np.ndarray) and len(data.shape) == 3:
        data = Paintable(data, data.dtype)
    keywords = {name: layer.style[name] for name in PLAIN_STYLE if name in layer.style}
    return data, keywords | {"metadata": {"fps": layer.geometry.fps}}, "labels" if is_labels else "image"
