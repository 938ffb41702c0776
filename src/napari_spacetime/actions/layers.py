"""Result layers: placed on their source, tagged with their result, and replaced only while nobody has changed them."""

import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import napari
import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer

from napari_spacetime.actions.axes import Axes
from napari_spacetime.actions.paintable import Paintable
from napari_spacetime.actions.source import LayerSource, source_layer, unwrap
from napari_spacetime.actions.volume_view import make_room
from napari_spacetime.core.arguments import public
from napari_spacetime.core.clip import Geometry
from napari_spacetime.core.lazy import Volume
from napari_spacetime.core.result import Result

LayerData = tuple[Any, dict[str, Any], str]
"""napari's (data, keywords, type)."""

Make = Callable[..., LayerData]
"""`layer_data`, with its source and result filled in."""

_RELEASES_WITH_SLOW_POLYGON_TOOL = ("0.10.",)
_KEY = "spacetime"
SAVED_KEY = "spacetime_saved_labels"
_LATE_STYLES = ("contour", "contrast_limits_range", "editable")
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
    replaceable: bool = True
    attributes: dict[str, Any] = field(default_factory=dict)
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
    def kind(self) -> str | None:
        """That of its result, if it shows one that can be saved."""
        return self.result.kind if isinstance(self.result, Result) else None

    @property
    def axes(self) -> Axes:
        """Where `volume` lies in the layer's data."""
        return self.source.placement.part(self.geometry).axes

    @property
    def is_part(self) -> bool:
        """Whether the result covers only some of its clip, as a preview does."""
        if self.source.shape is None or not hasattr(self.result, "shape"):
            return False
        return tuple(self.result.shape) != tuple(self.source.shape[axis] for axis in self.source.placement.axes.kept)

    @property
    def painting_state(self) -> int:
        """A number that changes whenever the labels of a result's layer are painted on."""
        if self.checksum is None:
            return 0
        return self.volume.writes if isinstance(self.volume, Paintable) else _checksum(self.volume)

    @property
    def is_painted(self) -> bool:
        """Whether labels differ from what the result gave them, by the brush or by a script."""
        return self.checksum is not None and self.checksum != _checksum(self.volume)

    @property
    def has_unsaved_painting(self) -> bool:
        """Whether labels have been painted on in a way that no folder holds yet."""
        return self.is_painted and self.saved_painting != self.painting_state

    def is_retyped(self, features: Any) -> bool:
        """Whether the user has changed the layer's table, which now has these `features`."""
        return self.replaceable and self.features is not None and not features.equals(self.features)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """A duplicated layer shares the tag, which no longer describes it: see `tag_of`."""
        return self


def layer_data(
    layer_type: str,
    role: str,
    volume: Volume,
    *,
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
    flat = picture and axes.ends_in_picture
    if picture and not flat:
        frames = source.clip.shape[0] - geometry.origin[0] if source.clip else 1
        volume = np.broadcast_to(volume, (frames, *volume.shape))
        volume = Paintable(volume, volume.dtype) if layer_type == "labels" else volume
    data = volume if flat else axes.embed(volume)
    tag = Tag(result, role, source, geometry, volume, data, "", replaceable, features=style.get("features"))
    tag.name = f"{title or role}{' (part)' * tag.is_part} · {source.name}"
    tag.attributes = {key: style.pop(key) for key in _LATE_STYLES if key in style}
    tag.remade = title is not None or layer_type not in ("image", "labels")
    if layer_type == "labels" and replaceable:
        tag.checksum = _checksum(volume)
    keywords = {"name": tag.name, "metadata": {_KEY: tag}, "multiscale": False, **placement.keywords(flat), **style}
    return data, keywords, layer_type


def marks_data(
    make: Make, layer_type: str, role: str, points: np.ndarray, shape: tuple[int, ...], **style: Any
) -> LayerData:
    """A Vectors or Tracks layer. `points` ends in (t, y, x), and goes onto the axes that the clip's layer has."""
    _, keywords, _ = spec = make(layer_type, role, np.broadcast_to(np.uint8(0), shape), **style)
    del keywords["multiscale"]
    tag = spec_tag(spec)
    if len(keywords["scale"]) == 2:  # the same in every frame
        tag.data = points[points[:, 0, 0] == 0, :, 1:]
    else:
        places = np.stack(tag.axes.index(*np.moveaxis(points[..., -3:], -1, 0)), -1)
        tag.data = np.concatenate([points[..., :-3], places], -1)
    return tag.data, keywords, layer_type


def tag_in(data: Any, metadata: dict[str, Any], key: str = _KEY) -> Tag | None:
    """`tag_of`, for a layer that is given as data and metadata."""
    tag = metadata.get(key)
    return tag if isinstance(tag, Tag) and tag.data is data else None


def tag_of(layer: Layer | None) -> Tag | None:
    """The tag of a layer of ours. A duplicate, or a layer that was given other data, is the user's and has none."""
    return None if layer is None else tag_in(unwrap(layer).data, unwrap(layer).metadata)


def saved_labels_metadata(saved: Any, data: Volume) -> dict[str, Any]:
    """Metadata for labels that were read from a folder and belong to no tool, by which new painting is noticed."""
    name = saved.style.get("name", "labels")
    source = LayerSource.of_geometry(name, saved.geometry)
    return {SAVED_KEY: Tag(saved, "saved", source, saved.geometry, data, data, name, checksum=_checksum(data))}


def painting_tag(layer: Layer) -> Tag | None:
    """The tag that watches a layer's painting: its result's, or that of `saved_labels_metadata`."""
    return tag_of(layer) or tag_in(unwrap(layer).data, unwrap(layer).metadata, SAVED_KEY)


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
    >>> viewer = ViewerModel()
    >>> layer = viewer.add_image(scenes.make("currents", size=0.2, frames=8).stack)
    >>> result_of(layer), result_of(actions.group_regions(viewer, layer)[0]).kind
    (None, 'grouping')
    """
    tag = tag_of(layer)
    return tag and tag.result


def tags_in(viewer: ViewerModel) -> dict[Layer, Tag]:
    """The layers that are ours, bottom first."""
    return {layer: tag for layer in unwrap(viewer).layers if (tag := tag_of(layer))}


def layers_of(viewer: ViewerModel, result: Any) -> dict[str, Layer]:
    """The layers that show `result`, by role."""
    return {tag.role: layer for layer, tag in tags_in(viewer).items() if result is not None and tag.result is result}


def _checksum(volume: Volume) -> int:
    if isinstance(volume, np.ndarray):
        return zlib.crc32(np.ascontiguousarray(volume).data)
    return len(volume.painted) if isinstance(volume, Paintable) else 0


def is_edited(layer: Layer) -> bool:
    """Whether replacing a layer's data would lose something that the user did."""
    tag = tag_of(layer)
    if tag is None or not tag.replaceable or tag.is_painted:
        return True
    return tag.is_retyped(getattr(unwrap(layer), "features", None))


def spec_tag(spec: LayerData) -> Tag:
    """The tag in what `layer_data` returned."""
    return spec[1]["metadata"][_KEY]


def tags_on(viewer: ViewerModel, source: LayerSource) -> dict[Layer, Tag]:
    """The layers that were made from the same image layer as `source`, bottom first."""
    origin = source_layer(viewer, source)
    return {
        layer: tag
        for layer, tag in tags_in(viewer).items()
        if tag.source is source or (origin is not None and source_layer(viewer, tag.source) is origin)
    }


def _replaced_by(viewer: ViewerModel, new: Tag) -> dict[str, Layer]:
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
    make_room(viewer, [data])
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
        _update(layer, tag, keywords)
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


def _update(layer: Layer, tag: Tag, keywords: dict[str, Any]) -> None:
    if isinstance(layer, Labels) and layer.editable:
        mode = layer.mode
        layer.editable = False  # the public way to clear an undo history that belongs to the old data
        layer.editable = True
        layer.mode = mode
    layer.metadata.update(keywords["metadata"])
    layer.data = tag.data
    if tag.role == "regions":  # which labels are clear changes with the labels
        layer.colormap = keywords["colormap"]
    for name, value in keywords.items():
        if name in (*_KEPT_STYLES, "metadata", "multiscale", "colormap"):
            continue
        now = layer.affine.affine_matrix if name == "affine" else getattr(layer, name)
        if name == "features" or not np.array_equal(list(map(str, now)) if name == "units" else now, value):
            setattr(layer, name, value)
    layer.editable = tag.attributes.get("editable", layer.editable)  # new data resets it


def put_layers(viewer: ViewerModel, specs: Iterable[LayerData], old: dict[str, Layer] | None = None) -> Iterator[Layer]:
    """Show all the layers of one result, one at each step, so that a widget can let the window draw in between.

    They take the place of the `old` layers with their roles (by default `_replaced_by`); any left over are removed.
    """
    viewer, specs = unwrap(viewer), list(specs)
    old = dict(_replaced_by(viewer, spec_tag(specs[0])) if old is None else old) if specs else {}

    def still_free(layer: Layer | None) -> bool:
        return layer is not None and layer in viewer.layers and not is_edited(layer)

    for spec in specs:
        layer = old.pop(spec_tag(spec).role, None)
        yield put_layer(viewer, spec, layer if still_free(layer) else None)
    for layer in filter(still_free, old.values()):
        viewer.layers.remove(layer)
