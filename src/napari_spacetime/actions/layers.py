"""Result layers: placed on their source, tagged with their result, and replaced only while nobody has changed them."""

import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import napari
import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer

from napari_spacetime.actions.axes import Axes
from napari_spacetime.actions.paintable import Paintable
from napari_spacetime.actions.renderer import guard_renderer
from napari_spacetime.actions.source import LayerSource, source_layer, unwrap
from napari_spacetime.core.arguments import public
from napari_spacetime.core.clip import Geometry
from napari_spacetime.core.lazy import Volume

LayerData = tuple[Any, dict[str, Any], str]
"""napari's (data, keywords, type)."""

Make = Callable[..., LayerData]
"""`layer_data`, with its source and result filled in."""

_RELEASES_WITH_SLOW_POLYGON_TOOL = ("0.10.",)
_KEY = "spacetime"
_SAVED_KEY = "spacetime_saved_labels"
_KEPT_STYLES = ("name", "visible", "opacity", "blending", "contrast_limits", "rgb", "gamma", "projection_mode")


@dataclass(eq=False)
class Tag:
    """What a layer of ours shows. It is the layer's `metadata["spacetime"]`."""

    result: Any
    role: str
    """Which of the result's layers this is, such as "regions"."""
    source: LayerSource
    geometry: Geometry
    volume: Volume
    """The layer's data as (t, y, x), or (y, x) for a picture, whatever axes the source has. Writes reach the layer."""
    data: Volume
    name: str
    replaceable: bool
    attributes: dict[str, Any]
    """Style that napari takes only once the layer exists."""
    checksum: int | None = None
    saved_painting: int | None = None
    """The `painting_state` at the last save."""
    features: Any = None
    remade: bool = False
    """Whether new data gets a new layer: its name and colour bar belong to the data, or it is no picture."""
    corrected: bool = False
    """Whether the result may hold the user's corrections, which no rerun would bring back."""

    @property
    def axes(self) -> Axes:
        """Where `volume` lies in the layer's data."""
        return self.source.placement.part(self.geometry).axes

    @property
    def is_part(self) -> bool:
        """Whether the result covers only some of its clip, as a preview does."""
        return _is_part(self.result, self.source)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """A duplicated layer shares the tag, which no longer describes it: see `tag_of`."""
        return self


def _is_part(result: Any, source: LayerSource) -> bool:
    if source.shape is None or not hasattr(result, "shape"):
        return False
    return tuple(result.shape) != tuple(source.shape[axis] for axis in source.placement.axes.kept)


def layer_data(
    layer_type: str,
    volume: Volume,
    *,
    role: str,
    source: LayerSource,
    result: Any = None,
    geometry: Geometry | None = None,
    picture: bool = False,
    replaceable: bool = True,
    title: str | None = None,
    **style: Any,
) -> LayerData:
    """A layer that lies on `source` at `geometry`, by default the result's.

    `volume` is (t, y, x[, colour]), or (y, x[, colour]) for a `picture`, and is not copied. `style` goes to napari.
    A layer with a `title`, which is its name in place of the role, is a map of a quantity, and has a colour bar.
    """
    geometry = geometry or (result.geometry if result is not None else Geometry())
    placement = source.placement.part(geometry)
    axes = placement.axes
    flat = picture and (axes.y, axes.x) == (axes.ndim - 2, axes.ndim - 1)
    if picture and not flat:  # napari gives a 2-D layer the last two axes
        frames = source.clip.shape[0] - geometry.origin[0] if source.clip else 1
        volume = np.broadcast_to(volume, (frames, *volume.shape))
        volume = Paintable(volume, volume.dtype) if layer_type == "labels" else volume
    data = volume if flat else axes.embed(volume)
    name = style.pop("name", f"{title or role}{' (part)' * _is_part(result, source)} · {source.name}")
    attributes: dict[str, Any] = {
        key: style.pop(key) for key in ("contour", "contrast_limits_range", "editable") if key in style
    }
    tag = Tag(
        result, role, source, geometry, volume, data, name, replaceable, attributes, features=style.get("features")
    )
    tag.remade = title is not None or layer_type not in ("image", "labels")
    if layer_type == "labels" and replaceable:
        tag.checksum = _checksum(volume)
    keywords = {"name": name, "metadata": {_KEY: tag}, "multiscale": False, **placement.keywords(flat), **style}
    return data, keywords, layer_type


def marks_data(
    make: Make, layer_type: str, points: np.ndarray, role: str, shape: tuple[int, ...], **style: Any
) -> LayerData:
    """A Vectors or Tracks layer. `points` ends in (t, y, x), and goes onto the axes that the clip's layer has."""
    _, keywords, _ = spec = make(layer_type, np.broadcast_to(np.uint8(0), shape), role=role, **style)
    del keywords["multiscale"]
    tag = spec_tag(spec)
    if len(keywords["scale"]) == 2:  # the same in every frame
        tag.data = data = points[points[:, 0, 0] == 0, :, 1:]
        return data, keywords, layer_type
    data = np.stack(tag.axes.index(*np.moveaxis(points[..., -3:], -1, 0)), -1)
    tag.data = data = np.concatenate([points[..., :-3], data], -1)
    return data, keywords, layer_type


def tag_in(data: Any, metadata: dict[str, Any]) -> Tag | None:
    """`tag_of`, for a layer that is given as data and metadata."""
    tag = metadata.get(_KEY)
    return tag if isinstance(tag, Tag) and tag.data is data else None


def tag_of(layer: Layer | None) -> Tag | None:
    """The tag of a layer of ours. A duplicate, or a layer that was given other data, is the user's and has none."""
    return None if layer is None else tag_in(unwrap(layer).data, unwrap(layer).metadata)


def saved_labels_metadata(saved: Any, data: Volume) -> dict[str, Any]:
    """Metadata for labels that were read from a folder and belong to no tool, by which new painting is noticed."""
    name = saved.style.get("name", "labels")
    source = LayerSource.of_geometry(name, saved.geometry)
    return {_SAVED_KEY: Tag(saved, "saved", source, saved.geometry, data, data, name, True, {}, _checksum(data))}


def painting_tag_in(data: Any, metadata: dict[str, Any]) -> Tag | None:
    """The tag that watches a layer's painting: its result's, or that of `saved_labels_metadata`."""
    return tag_in(data, metadata) or tag_in(data, {_KEY: metadata.get(_SAVED_KEY)})


def painting_tag(layer: Layer) -> Tag | None:
    """`painting_tag_in`, for a layer."""
    return painting_tag_in(unwrap(layer).data, unwrap(layer).metadata)


@public
def result_of(layer: Layer | None) -> Any:
    """Find the result that a layer shows.

    Parameters
    ----------
    layer : Layer

    Returns
    -------
    Result or None
        None if the layer is not one of a result's.

    Examples
    --------
    >>> from napari.components import ViewerModel
    >>> viewer = ViewerModel()  # or napari.Viewer()
    >>> layer = viewer.add_image(scenes.make("currents", size=0.2, frames=8).stack)
    >>> result_of(layer), result_of(actions.group_regions(viewer, layer)[0]).kind
    (None, 'grouping')
    """
    tag = tag_of(layer)
    return tag and tag.result


def layers_of(viewer: ViewerModel, result: Any) -> dict[str, Layer]:
    """The layers that show `result`, by role."""
    return {tag.role: layer for layer in unwrap(viewer).layers if (tag := tag_of(layer)) and tag.result is result}


def _checksum(volume: Volume) -> int:
    if isinstance(volume, np.ndarray):
        return zlib.crc32(np.ascontiguousarray(volume).data)
    return len(volume.painted) if isinstance(volume, Paintable) else 0


def painting_state(tag: Tag) -> int:
    """A number that changes whenever the labels of a result's layer are painted on."""
    if tag.checksum is None:
        return 0
    return tag.volume.writes if isinstance(tag.volume, Paintable) else _checksum(tag.volume)


def is_painted(tag: Tag) -> bool:
    """Whether labels differ from what the result gave them, by the brush or by a script."""
    return tag.checksum is not None and tag.checksum != _checksum(tag.volume)


def has_unsaved_painting(tag: Tag) -> bool:
    """Whether labels have been painted on in a way that no folder holds yet."""
    return is_painted(tag) and tag.saved_painting != painting_state(tag)


def is_edited(layer: Layer) -> bool:
    """Whether replacing a layer's data would lose something that the user did."""
    tag = tag_of(layer)
    if tag is None or not tag.replaceable or is_painted(tag):
        return True
    return tag.features is not None and not unwrap(layer).features.equals(tag.features)


def spec_tag(spec: LayerData) -> Tag:
    """The tag in what `layer_data` returned."""
    return spec[1]["metadata"][_KEY]


def tags_on(viewer: ViewerModel, source: LayerSource) -> dict[Layer, Tag]:
    """The layers that were made from the same image layer as `source`, bottom first."""
    origin = source_layer(viewer, source)
    tags = {layer: tag for layer in unwrap(viewer).layers if (tag := tag_of(layer))}
    return {
        layer: tag
        for layer, tag in tags.items()
        if tag.source is source or (origin is not None and source_layer(viewer, tag.source) is origin)
    }


def replaced_by(viewer: ViewerModel, new: Tag) -> dict[str, Layer]:
    """The layers, by role, of an earlier run of the same tool on the same frames, unless edited or renamed.

    A run on a part of the clip never replaces one on the whole.
    """

    def run(tag: Tag) -> tuple[Any, ...]:
        return type(tag.result), tag.source.placement.axes, tag.is_part

    tags = tags_on(viewer, new.source) if new.replaceable else {}
    same = {layer: old for layer, old in tags.items() if run(old) == run(new) and layer.name == old.name}
    return {old.role: layer for layer, old in same.items() if not (old.corrected or is_edited(layer))}


def put_layer(viewer: ViewerModel, spec: LayerData, into: Layer | None = None) -> Layer:
    """Add one layer or, keeping how the user has chosen to display it, show the new data in the layer `into`."""
    data, keywords, layer_type = spec
    tag = spec_tag(spec)
    if into is not None and tag.remade:
        return _remake(unwrap(viewer), spec, into)
    if into is None:
        # A new layer would read its frame 0 before it learns where the slider is, and a video would seek for that.
        layer = create_layer((data, keywords | {"visible": False}, layer_type))
        unwrap(viewer).add_layer(layer)
        layer.visible = keywords.get("visible", True)
        tag.name = layer.name
    else:
        layer, tag.name = into, into.metadata[_KEY].name
        _update(layer, data, keywords)
        tag.features = layer.features.copy() if tag.features is not None else None
    return layer


def _remake(viewer: ViewerModel, spec: LayerData, old: Layer) -> Layer:
    """A new layer in the place of an `old` one, with what the user chose for that."""
    place, active, name = viewer.layers.index(old), viewer.layers.selection.active, old.metadata[_KEY].name
    viewer.layers.remove(old)
    layer = put_layer(viewer, (spec[0], spec[1] | {"visible": old.visible, "opacity": old.opacity}, spec[2]))
    viewer.layers.move(len(viewer.layers) - 1, place)
    layer.name = layer.name if old.name == name else old.name
    viewer.layers.selection.active = layer if active is old else active
    return layer


def create_layer(spec: LayerData) -> Layer:
    """A layer that is in no viewer yet."""
    guard_renderer()
    layer = Layer.create(*spec)
    if spec[2] not in ("image", "labels"):  # vectors and tracks keep a copy of their data
        spec_tag(spec).data = layer.data
    if tag := tag_of(layer):
        if tag.remade and isinstance(layer, Image):
            layer.colorbar.visible = True
        tag.features = layer.features.copy() if tag.features is not None else None
        for name, value in tag.attributes.items():
            setattr(layer, name, value)
        _defer_polygon_tool(layer)
    return layer


def _defer_polygon_tool(layer: Layer) -> None:
    """Building the polygon tool's visuals is half the time that napari takes to add labels, and it can wait.

    napari has no public way to say so. This is done only to our own layers, in the releases where it is known to work.
    """
    if isinstance(layer, Labels) and napari.__version__.startswith(_RELEASES_WITH_SLOW_POLYGON_TOOL):
        overlay = layer._overlays["polygon"]
        overlay.visible = False
        layer.events.mode.connect(lambda event: setattr(overlay, "visible", overlay.visible or event.mode == "polygon"))


def _update(layer: Layer, data: Volume, keywords: dict[str, Any]) -> None:
    if isinstance(layer, Labels) and layer.editable:
        mode = layer.mode
        layer.editable = False  # the public way to clear an undo history that belongs to the old data
        layer.editable = True
        layer.mode = mode
    layer.metadata.update(keywords["metadata"])
    layer.data = data
    if keywords["metadata"][_KEY].role == "regions":  # which labels are clear changes with the labels
        layer.colormap = keywords["colormap"]
    for name, value in keywords.items():
        if name in (*_KEPT_STYLES, "metadata", "multiscale", "colormap"):
            continue
        now = layer.affine.affine_matrix if name == "affine" else getattr(layer, name)
        if name == "features" or not np.array_equal(list(map(str, now)) if name == "units" else now, value):
            setattr(layer, name, value)
    layer.editable = keywords["metadata"][_KEY].attributes.get("editable", layer.editable)  # new data resets it


def put_layers(viewer: ViewerModel, specs: Iterable[LayerData], old: dict[str, Layer] | None = None) -> Iterator[Layer]:
    """Show all the layers of one result, one at each step, so that a widget can let the window draw in between.

    They take the place of the `old` layers with their roles (by default `replaced_by`); old ones left over are removed.
    """
    viewer, specs = unwrap(viewer), list(specs)
    old = dict(replaced_by(viewer, spec_tag(specs[0])) if old is None else old) if specs else {}

    def still_free(layer: Layer | None) -> bool:
        return layer is not None and layer in viewer.layers and not is_edited(layer)

    for spec in specs:
        layer = old.pop(spec_tag(spec).role, None)
        yield put_layer(viewer, spec, layer if still_free(layer) else None)
    for layer in filter(still_free, old.values()):
        viewer.layers.remove(layer)


def add_layers(viewer: ViewerModel, specs: Iterable[LayerData]) -> list[Layer]:
    """`put_layers`, all at once."""
    return list(put_layers(viewer, specs))
