"""The layers of a saved folder, with its clip if that can still be found."""

import os
import weakref
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from napari.layers import Image, Layer
from pydantic import TypeAdapter

from napari_spacetime.actions.appearance import EXTRAS, describe
from napari_spacetime.actions.axes import Axes
from napari_spacetime.actions.layers import LayerData, create_layer, spec_tag
from napari_spacetime.actions.opening import file_layers
from napari_spacetime.actions.paintable import Paintable
from napari_spacetime.actions.placement import Placement
from napari_spacetime.actions.saving import FOLDER, PLAIN_STYLE
from napari_spacetime.actions.source import Source, match_layer
from napari_spacetime.core.lazy import fetch
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io import load_all, read_notes
from napari_spacetime.io.faults import reading
from napari_spacetime.io.store.layer import SavedLayer


def saved_layers(path: str | os.PathLike[str], open_layers: Iterable[Layer] = ()) -> list[Layer]:
    """The layers of a folder, bottom first. A clip that is among `open_layers` is not opened again."""
    folder, stored, open_layers = Path(path).absolute(), load_all(path), list(open_layers)
    results = [result for result in stored if not isinstance(result, SavedLayer)]
    with reading(folder):
        plain = [_plain_layer(layer) for layer in stored if isinstance(layer, SavedLayer)]
        pictures = [layer for layer in plain if isinstance(layer, Image)]
        notes = read_notes(folder)
        origin = notes.get("source") or {}
        if "viewer" in notes:
            sources, shown = [_source(note) for note in notes["viewer"]["sources"]], notes["viewer"]["results"]
        else:
            sources = [_scripted_source(origin, folder, result) for result in results[:1]]
            shown = [{"source": 0, "layers": {}}] * len(results)
        specs = []
        for number, source in enumerate(sources):
            own = [(result, view) for result, view in zip(results, shown, strict=True) if view["source"] == number]
            source.path = str(_find_clip(source.path, folder) or "") or None
            _attach(source, own[0][0].geometry.fps, pictures, open_layers, origin.get("series", 0))
            specs += [spec for result, view in own for spec in _result_layers(result, source, view["layers"])]
    specs.sort(key=lambda spec: not spec_tag(spec).replaceable)  # the ground truth goes on top
    layers = [*pictures, *map(create_layer, specs), *(layer for layer in plain if not isinstance(layer, Image))]
    for layer in layers:
        layer.metadata[FOLDER] = str(folder)
    return layers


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


def _attach(source: Source, fps: float | None, pictures: list[Layer], open_layers: list[Layer], series: int) -> None:
    """Tie `source` to its clip: an open layer, one of the saved `pictures`, or its file, which then joins those."""
    layer = next((picture for picture in pictures if picture.name == source.name), None)
    twin = match_layer([*open_layers, *(picture for picture in pictures if picture is not layer)], source)
    if twin is not None and (layer is None or _alike(layer, twin)):
        pictures[:] = [picture for picture in pictures if picture is not layer]
        source.placement, source.layer = Placement.of_layer(twin, source.placement.axes), weakref.ref(twin)
        return
    if layer is None and source.path:
        with suppress(SpacetimeError, IndexError):
            data, keywords, _ = file_layers(source.path, series)[source.channel or 0]
            if data.shape[: source.placement.axes.ndim] == source.shape:
                layer = create_layer((data, keywords | source.placement.keywords() | {"name": source.name}, "image"))
                pictures.append(layer)
    if layer is not None:
        layer.metadata.update(path=source.path, fps=fps or layer.metadata["fps"])
        source.layer = weakref.ref(layer)


def _alike(saved: Layer, other: Layer) -> bool:
    """Whether a layer of the same name and size also has the same frames, by a few of them."""
    data, step = other.data[0] if other.multiscale else other.data, max(saved.data.shape[0] // 3, 1)
    return np.array_equal(fetch(saved.data, np.s_[::step]), fetch(data, np.s_[::step]))


def _result_layers(result: Any, source: Source, views: dict[str, Any]) -> list[LayerData]:
    specs = describe(result, source, [extra for extra in EXTRAS if extra in views])
    for spec in specs:
        spec_tag(spec).corrected = result.kind == "discovery"
        if view := views.get(spec_tag(spec).role):
            spec[1].update(name=str(view["name"]), visible=bool(view["visible"]))
    return specs


def _plain_layer(layer: SavedLayer) -> Layer:
    data, is_labels = layer.array.data, layer.array.labels
    if is_labels and not isinstance(data, np.ndarray) and len(data.shape) == 3:
        data = Paintable(data, data.dtype)
    keywords = {name: layer.style[name] for name in PLAIN_STYLE if name in layer.style}
    keywords["metadata"] = {"fps": layer.geometry.fps, "path": None}
    return create_layer((data, keywords, "labels" if is_labels else "image"))
