"""Saving layers to one folder: their results whole, and notes from which `restoring` puts them back."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Layer

from napari_spacetime.actions.axes import choose_axes
from napari_spacetime.actions.layers import SAVED_KEY, LayerData, Tag, painting_tag, tag_in, tag_of, tags_in, tags_on
from napari_spacetime.actions.painted import as_features, painted
from napari_spacetime.actions.recovery import discard_saved
from napari_spacetime.actions.recovery_folders import view_of
from napari_spacetime.actions.source import LayerSource, layer_geometry, source_layer, unwrap
from napari_spacetime.core.arguments import public
from napari_spacetime.core.geometry import Geometry
from napari_spacetime.core.progress import Progress, silent
from napari_spacetime.core.result import Array, Result
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.registry import KINDS

FOLDER = "spacetime_folder"
"""The key, in a layer's metadata, of the folder that it was last saved to or read from."""
HISTORY = "spacetime_history"
"""The key of the `History` of a layer that is saved as it is, by which it updates its own saved version."""

_TRANSFORMS = ("scale", "translate", "rotate", "shear", "affine")
PLAIN_STYLE = ("name", "visible", "opacity", *_TRANSFORMS, "axis_labels", "units", "rgb")
"""What is kept of how a layer of the user's own looks."""


@dataclass
class Contents:
    """What a save puts in a folder. Gather it on the main thread; it can then be written on any."""

    results: list[Any] = field(default_factory=list)
    layers: list[Result] = field(default_factory=list)
    marks: list[tuple[dict[str, Any], Tag | None, int | None]] = field(default_factory=list)
    """The metadata of each layer that was gathered, its tag, and the state of its painting then."""
    painted: list[tuple[Any, Tag]] = field(default_factory=list)
    """Those of `layers` whose tables have to follow their painting, which takes too long for the main thread."""

    def write(self, path: str | os.PathLike[str], progress: Progress = silent, overwrite: bool = False) -> Path:
        """Update the folder, whole or not at all, and note in each layer that it is saved there."""
        from napari_spacetime.io import plan, save

        for result in filter(_is_bulky, self.results):
            plan(result.kind, np.broadcast_to(np.uint8(0), result.shape), output=path)
        for layer, tag in self.painted:
            layer.features = as_features(getattr(painted(tag) or tag.result, tag.role))
        folder = save([*self.results, *self.layers], path, overwrite=overwrite, progress=progress)
        for metadata, own, painting in self.marks:
            metadata[FOLDER] = str(folder.absolute())
            if own is not None:
                own.saved_painting = painting
        discard_saved()
        return folder


def _is_bulky(result: Result) -> bool:
    return KINDS[result.kind].bulky


def is_stored_whole(layer: Layer) -> bool:
    """Whether a layer shows a bulky result that was saved or loaded, and that a save in place need not write again."""
    tag = tag_of(layer)
    return bool(tag and tag.kind and _is_bulky(tag.result) and tag.result.history.revisions)


def gather(layers: Iterable[LayerData]) -> Contents:
    """The contents for some layers. A clip that can be read from its file again is noted, not copied."""
    contents = Contents()
    tagged = [(layer, tag_in(layer[0], layer[1]["metadata"])) for layer in layers]
    shown = [(layer[1], tag) for layer, tag in tagged if tag and tag.kind]
    for keywords, tag in shown:
        if not any(tag.result is result for result in contents.results):
            contents.results.append(tag.result)
            tag.result.history.view = view_of(tag.source)
        view = {"name": keywords["name"], "visible": keywords["visible"] and not _is_changed(tag, keywords)}
        tag.result.history.view["layers"][tag.role] = view
    sources = [tag.source for _, tag in shown]
    linked = {(source.path, source.channel) for source in sources if source.path}
    for (data, keywords, layer_type), own in tagged:
        metadata = keywords["metadata"]
        watched = own or tag_in(data, metadata, SAVED_KEY)
        contents.marks.append((metadata, watched, watched.painting_state if watched else None))
        is_in_file = not isinstance(data, np.ndarray) and (metadata.get("path"), metadata.get("channel")) in linked
        if own and _is_changed(own, keywords):
            keywords = keywords | {"name": f"{keywords['name']} (painted)"}
        elif (own and own.kind) or is_in_file:
            continue
        contents.layers.append(_plain((data, keywords, layer_type), own, sources))
        if own and painted(own) and not own.is_retyped(keywords.get("features")):
            contents.painted.append((contents.layers[-1], own))
    return contents


def _is_changed(tag: Tag, keywords: dict[str, Any]) -> bool:
    """Whether a result's layer holds something that the result does not: painting, or entries in its table."""
    return tag.is_painted or tag.is_retyped(keywords.get("features"))


def is_unsaved(layer: Layer) -> bool:
    """Whether a layer of ours shows annotation, corrections or painting that no folder holds yet."""
    tag = painting_tag(layer)
    return bool(tag and tag.kind and (tag.result.unsaved or tag.has_unsaved_painting))


def _plain(layer: LayerData, tag: Tag | None, sources: list[LayerSource]) -> Result:
    """A layer as it is, calibrated like the results that lie on it."""
    from napari_spacetime.io.store.layer import SavedLayer

    data, keywords, layer_type = layer
    if layer_type not in ("image", "labels"):
        raise SpacetimeError(f"“{keywords['name']}” is a {layer_type} layer; a result holds only images and labels.")
    data = data[0] if keywords.get("multiscale") else data
    style = {name: np.asarray(keywords[name]).tolist() for name in PLAIN_STYLE if name in keywords and name != "units"}
    style |= {"units": list(map(str, keywords["units"]))}
    own = next((source for source in sources if source.name == keywords["name"] and source.clip), None)
    axes, geometry, spacing = _calibration(data.shape[: len(style["scale"])], keywords, tag.source if tag else own)
    if keywords.get("rgb"):
        axes = axes + "c" if axes and "c" not in axes else ""
    features = keywords.get("features")
    features = None if features is None or features.empty else features.copy()
    array, geometry = Array(data, axes, layer_type == "labels"), replace(tag.geometry if tag else geometry, source=None)
    saved = SavedLayer(array, geometry, style, features, spacing)
    saved.history = keywords["metadata"].setdefault(HISTORY, saved.history)
    return saved


def _calibration(
    shape: tuple[int, ...], keywords: dict[str, Any], source: LayerSource | None
) -> tuple[str, Geometry, float | None]:
    """A layer's axes as letters of "tczyx", or none if they do not fit, its geometry and its planes' spacing."""
    still = len(shape) == 2
    if not 2 <= len(shape) <= len("tczyx"):
        return "", Geometry(), None
    # A layer of one repeated zero has the calibration without the pixels. A picture gets a time axis.
    place = {name: (*[first] * still, *keywords[name]) for name, first in (("scale", 1), ("units", "pixel"))}
    place |= {} if still else {"axis_labels": keywords["axis_labels"]}
    zeros = np.broadcast_to(np.uint8(0), (2,) * still + tuple(shape))
    stand_in = Image(zeros, rgb=False, visible=False, contrast_limits=(0, 1), metadata=keywords["metadata"], **place)
    axes = source.placement.axes if source and not still else choose_axes(stand_in)
    geometry = source.clip.geometry if source and source.clip else layer_geometry(stand_in, axes)
    others = [axis for axis, _ in axes.fixed]
    is_channel = len(others) == 1 and str(stand_in.axis_labels[others[0]]).lower().startswith("c")
    letters = dict(zip(others, "c" if is_channel else "cz"[2 - len(others) :], strict=True))
    letters |= {axes.time: "t", axes.y: "y", axes.x: "x"}
    order = "".join(letters[axis] for axis in sorted(letters))
    spacing = None
    if "z" in order and geometry.unit and (unit := stand_in.units[order.index("z")]).is_compatible_with("m"):
        spacing = (abs(float(stand_in.scale[order.index("z")])) * unit).m_as(geometry.unit)
    return order[still:], geometry, spacing


def clip_layers(viewer: ViewerModel, layer: Layer) -> list[Layer]:
    """The layers that are saved along with a result's: its own first, then all else that was made from its clip.

    Energies are left out unless `layer` is one of them: they are many times larger than the clip, and quick to redo.
    The clip is included if it is in memory, since it may then exist nowhere else.
    """
    light = {one: tag for one, tag in tags_in(viewer).items() if tag.kind and not _is_bulky(tag.result)}
    if (own := tag_of(layer)) is None:  # it may be the clip itself
        made = next((one for one, tag in light.items() if source_layer(viewer, tag.source) is unwrap(layer)), None)
        return [unwrap(layer)] if made is None else clip_layers(viewer, made)
    tags = tags_on(viewer, own.source)
    others = [one for one in tags if one in light]
    layers = list(dict.fromkeys([*(one for one, tag in tags.items() if tag.result is own.result), *others]))
    origin = source_layer(viewer, own.source)
    return [*layers, origin] if origin is not None and isinstance(origin.data, np.ndarray) else layers


@public
def save_layers(
    layers: Iterable[Layer], path: str | os.PathLike[str], progress: Progress = silent, *, overwrite: bool = False
) -> Path:
    """Save layers, with the whole results that they show, to one OME-Zarr folder that the plugin's reader restores.

    Parameters
    ----------
    layers : iterable of Layer
        Image and Labels layers.
    path : str or path-like
        A new folder, or one with results of the same footage. What else it holds is kept, as by `st.save`.
    progress : callable, optional
        Called as `progress(stage, share)`. It may raise `Cancelled`.
    overwrite : bool
        Delete every result that the folder holds, even those of other footage.

    Returns
    -------
    Path
        The folder.

    Examples
    --------
    >>> import tempfile
    >>> layer = ViewerModel().add_labels(np.ones((2, 8, 8), np.uint8), name="cells")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     st.load(save_layers([layer], f"{folder}/cells.ome.zarr")).style["name"]
    'cells'
    """
    return gather(unwrap(layer).as_layer_data_tuple() for layer in layers).write(path, progress, overwrite)
