"""The layers of a saved folder, with its clip if that can still be found."""

import os
import warnings
import weakref
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Layer
from pydantic import TypeAdapter

from napari_spacetime.actions.appearance import describe
from napari_spacetime.actions.axes import Axes
from napari_spacetime.actions.layers import LayerData, create_layer, painting_tag, saved_labels_metadata, spec_tag
from napari_spacetime.actions.opening import file_layers
from napari_spacetime.actions.paintable import paintable
from napari_spacetime.actions.placement import Placement
from napari_spacetime.actions.recovery import protect
from napari_spacetime.actions.recovery_folders import LeftCorrections, frames_of, is_correctable
from napari_spacetime.actions.saving import FOLDER, HISTORY, PLAIN_STYLE
from napari_spacetime.actions.source import LayerSource, match_layer, unwrap
from napari_spacetime.core.clip import Clip
from napari_spacetime.core.geometry import Geometry
from napari_spacetime.core.lazy import fetch
from napari_spacetime.core.parts import part_under
from napari_spacetime.core.progress import Progress, silent
from napari_spacetime.core.provenance import Provenance
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io import can_open, load, load_all, open_source, read_notes
from napari_spacetime.io.faults import reading
from napari_spacetime.io.store.layer import SavedLayer


def saved_layers(path: str | os.PathLike[str], open_layers: Iterable[Layer] = ()) -> list[Layer]:
    """The layers of a folder, bottom first. A clip that is among `open_layers` is not opened again."""
    folder = Path(path).absolute()
    layers = restore(load_all(folder), folder, list(open_layers))
    for layer in layers:
        layer.metadata[FOLDER] = str(folder)
    return layers


def restore(stored: list[Any], folder: Path, open_layers: list[Layer]) -> list[Layer]:
    """The layers of results that were loaded from `folder`, over their clips if those are still the same footage."""
    with reading(folder):
        plain = [_plain_layer(layer) for layer in stored if isinstance(layer, SavedLayer)]
        pictures = [layer for layer in plain if isinstance(layer, Image)]
        known: list[tuple[Any, LayerSource]] = []
        specs = []
        for result in (result for result in stored if not isinstance(result, SavedLayer)):
            view, provenance = result.history.view or {}, result.geometry.source
            key = (view.get("source"), provenance)
            if (source := next((source for other, source in known if other == key), None)) is None:
                source = _source(result, view.get("source"), folder)
                _attach(source, result.geometry, pictures, open_layers)
                known.append((key, source))
            specs += _result_layers(result, source, view.get("layers", {}))
    specs.sort(key=lambda spec: not spec_tag(spec).replaceable)  # the ground truth goes on top
    return [*pictures, *map(create_layer, specs), *(layer for layer in plain if not isinstance(layer, Image))]


def _source(result: Any, note: dict[str, Any] | None, folder: Path) -> LayerSource:
    """Where a result's clip lay in the viewer or, if a script or a command saved it, where it would."""
    provenance = result.geometry.source
    path = _find_clip(provenance, folder) if provenance and provenance.path else None
    if note:
        placement = TypeAdapter(Placement).validate_python(note["placement"])
        shape = note["shape"] and tuple(note["shape"])
        return LayerSource(str(note["name"]), placement, path=path, channel=note["channel"], shape=shape)
    with suppress(SpacetimeError):
        if path:
            file = open_source(path, provenance.series, provenance.time_axis)
            placement = Placement.of_geometry(result.geometry, planes=file.planes > 1)
            if file.planes > 1:
                plane = provenance.plane if isinstance(provenance.plane, int) else file.planes // 2
                projection = (1, provenance.plane) if isinstance(provenance.plane, str) else None
                placement = replace(placement, axes=Axes(0, 2, 3, ((1, plane),), projection))
            channel = file.channel_index(provenance.channel)
            shape = file.volume(channel).shape[: placement.axes.ndim]
            return LayerSource(file.name, placement, path=path, channel=channel, shape=shape)
    return LayerSource.of_geometry(folder.name.removesuffix(".zarr").removesuffix(".ome"), result.geometry)


def _find_clip(saved: Provenance, folder: Path) -> str | None:
    """The same footage where it was or, since folders are copied about together with their clips, near the result."""
    path = saved.path or ""
    name = PureWindowsPath(path).name
    # A network path in somebody else's file is not followed: merely looking at one sends the user's login to its host.
    places = [] if path.startswith(("\\\\", "//")) and PureWindowsPath(path).drive != folder.drive else [Path(path)]
    places += [near / name for near in folder.parents[: 2 if saved.contents else 1]]
    places = [place for place in places if can_open(place)]
    for place in places:
        with suppress(SpacetimeError):
            frames = None if place.is_file() else _open(place, saved).data
            found = Provenance.of_file(place, saved.series, saved.channel, saved.plane, frames, saved.time_axis)
            if replace(saved, path=found.path).same_footage(found):
                return str(place)
    if places:
        warnings.warn(f"{name} is not the footage that {folder.name} was made from, so it is left out.", stacklevel=1)
    return None


def _open(path: Path, saved: Provenance) -> Clip:
    """The frames that `saved` names, from a file that may have moved."""
    return open_source(path, saved.series, saved.time_axis).clip(saved.channel, saved.plane)


def _attach(source: LayerSource, geometry: Geometry, pictures: list[Layer], open_layers: list[Layer]) -> None:
    """Tie `source` to its clip: an open layer, one of the saved `pictures`, or its file, which then joins those."""
    provenance = geometry.source or Provenance()
    source.provenance = replace(provenance, path=source.path or provenance.path)
    layer = next((picture for picture in pictures if picture.name == source.name and HISTORY in picture.metadata), None)
    twin = match_layer([*open_layers, *(picture for picture in pictures if picture is not layer)], source)
    if twin is not None and (layer is None or _alike(layer, twin)):
        if layer is not None:
            twin.metadata.setdefault(HISTORY, layer.metadata[HISTORY])
        pictures[:] = [picture for picture in pictures if picture is not layer]
        source.placement, source.layer = Placement.of_layer(twin, source.placement.axes), weakref.ref(twin)
        return
    if layer is None and source.path:
        # In the viewer, a z-stack's planes become frames only once it is open.
        time_axis = provenance.time_axis if source.placement.axes.time == 0 else None
        with suppress(SpacetimeError, IndexError):
            data, keywords, _ = file_layers(source.path, provenance.series, time_axis)[source.channel or 0]
            if data.shape[: source.placement.axes.ndim] == source.shape:
                layer = create_layer((data, keywords | source.placement.keywords() | {"name": source.name}, "image"))
                pictures.append(layer)
    if layer is not None:
        layer.metadata.update(path=source.path, fps=geometry.fps or layer.metadata["fps"])
        source.layer = weakref.ref(layer)


def _alike(saved: Layer, other: Layer) -> bool:
    """Whether a layer of the same name and size also has the same frames, by a few of them."""
    data, step = other.data[0] if other.multiscale else other.data, max(saved.data.shape[0] // 3, 1)
    return np.array_equal(fetch(saved.data, np.s_[::step]), fetch(data, np.s_[::step]))


def _result_layers(result: Any, source: LayerSource, views: dict[str, Any]) -> list[LayerData]:
    specs = describe(result, source, views, corrected=is_correctable(result))
    for spec in specs:
        if view := views.get(spec_tag(spec).role):
            spec[1].update(name=str(view["name"]), visible=bool(view["visible"]))
    return specs


def _plain_layer(layer: SavedLayer) -> Layer:
    data, is_labels = layer.array.data, layer.array.labels
    keywords = {name: layer.style[name] for name in PLAIN_STYLE if name in layer.style}
    keywords["metadata"] = {"fps": layer.geometry.fps, "path": None, HISTORY: layer.history}
    if is_labels and len(data.shape) in (2, 3):
        data = paintable(data, dtype=data.dtype)
        keywords["metadata"] |= saved_labels_metadata(layer, data)
    if layer.features is not None:
        keywords["features"] = layer.features
    return create_layer((data, keywords, "labels" if is_labels else "image"))


def read_corrections(left: LeftCorrections, progress: Progress = silent) -> Any:
    """The result in a recovery folder, for `recover_corrections`. It may run on any thread."""
    found, notes = load(left.path), read_notes(left.path)
    history, place = found.history, found.geometry
    history.revisions = set(notes["revisions"])
    for painting in left.paintings():
        history.view["layers"][painting.header["role"]] = {"name": painting.header["name"], "visible": True}
    if notes["needs_clip"]:
        saved = place.source
        if (path := _find_clip(saved, left.path)) is None:
            raise SpacetimeError(f"These corrections need their clip; put it back at {saved.path}.")
        found = found.with_source(part_under(_open(Path(path), saved), place, found.shape))
        vars(found)["history"] = history
    found.prepare(progress)
    return found


def recover_corrections(viewer: ViewerModel, left: LeftCorrections, result: Any) -> Iterator[None]:
    """Add the layers of what `read_corrections` gave, as they were painted. They stay protected until saved.

    It goes in steps, so that a widget can let the window draw in between.
    """
    viewer = unwrap(viewer)
    layers = restore([result], left.path, list(viewer.layers))
    tags = {tag.role: tag for tag in map(painting_tag, layers) if tag}
    for painting in left.paintings():
        frames = frames_of(tags[painting.header["role"]])
        for t in painting.state["frames"]:
            if t < len(frames):  # a picture that is repeated in each frame has only one without its clip
                frames[t] = painting.read(t)
            yield
    for layer in layers:
        viewer.add_layer(layer)
    protect(viewer, result, corrected=is_correctable(result) and result.history.edited, replaces=left)
