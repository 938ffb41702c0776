"""Regions, masks and zones, taken from a layer for the tools that need them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from napari.layers import Labels, Layer, Shapes

from napari_spacetime.actions.axes import Axes, layer_shape
from napari_spacetime.actions.job import Job
from napari_spacetime.actions.layers import result_of, tag_of
from napari_spacetime.actions.source import LayerSource, unwrap
from napari_spacetime.core.geometry import Geometry
from napari_spacetime.core.parts import Placed
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.tracking.given import ground_labels


def with_labels(job: Job, layer: Layer | None, zones: Layer | None = None) -> Job:
    """A measurement's `job`, on the regions of a layer, and with the shapes of another as its zones."""
    inputs: dict[str, Any] = {} if layer is None else {"labels": LayerLabels.of(unwrap(layer), job.source)}
    return replace(job, inputs=inputs | ({} if zones is None else {"zones": LayerZones(unwrap(zones), job.source)}))


def with_masks(job: Job, layer: Layer | None) -> Job:
    """A tracking `job`, on the masks of a layer."""
    if not isinstance(layer := layer and unwrap(layer), Labels):
        raise SpacetimeError("Tracking needs a Labels layer of masks: run Grouping, or open those of a segmenter.")
    return replace(job, inputs={"masks": replace(LayerLabels.of(layer, job.source), result=result_of(layer))})


def has_regions(layer: Layer) -> bool:
    """Whether a layer can say what to measure. A measurement's own outlines are a copy of another layer's."""
    tag = tag_of(layer)
    return isinstance(layer, Labels | Shapes) and not (tag and tag.role in ("measured", "overview", "violations"))


@dataclass(frozen=True, repr=False)
class LayerLabels(Placed):
    """A layer's regions on the pixels of a source. It reads as the layer, for a script."""

    name: str = ""

    def __repr__(self) -> str:
        return f"viewer.layers[{self.name!r}]"

    @classmethod
    def of(cls, layer: Layer, source: LayerSource) -> "LayerLabels":
        """Take the regions of a Labels or Shapes layer."""
        if isinstance(layer, Shapes):
            return cls(_flat(layer, source).to_labels(_size(source)[1:]), Geometry(), name=layer.name)
        if not isinstance(layer, Labels):
            raise SpacetimeError(f"“{layer.name}” is neither a Labels nor a Shapes layer.")
        if tag := tag_of(layer):
            if None not in (tag.source.clip, source.clip) and _size(tag.source) != _size(source):
                raise SpacetimeError(f"“{layer.name}” was made from a clip of another size than “{source.name}”.")
            return cls(tag.volume, tag.geometry, ground_labels(tag.result), layer.name, result=tag.result)
        return cls(_own_labels(layer, source), Geometry(), name=layer.name)


def _size(source: LayerSource) -> tuple[int, ...]:
    return source.clip.shape if source.clip else ()


def _own_labels(layer: Labels, source: LayerSource) -> Any:
    data, shape, axes = layer.data[0] if layer.multiscale else layer.data, layer_shape(layer), source.placement.axes
    if len(shape) == axes.ndim:
        fixed = tuple((axis, min(index, shape[axis] - 1)) for axis, index in axes.fixed)
        data = Axes(axes.time, axes.y, axes.x, fixed).extract(data)
    if tuple(data.shape) not in (_size(source), _size(source)[1:]):
        raise SpacetimeError(f"“{layer.name}” has the shape {shape}, and the clip has {_size(source)}.")
    if isinstance(data, np.ndarray) and data.ndim == 3:
        painted = (t for t, frame in enumerate(data) if frame.any())
        first, second = next(painted, None), next(painted, None)
        return data[first] if first is not None and second is None else data
    return data


class LayerZones(dict[str, Placed]):
    """A mask for each shape of a layer, by its name. It reads as the layer, for a script."""

    def __init__(self, layer: Layer, source: LayerSource) -> None:
        if not isinstance(layer, Shapes):
            raise SpacetimeError(f"Zones are drawn in a Shapes layer, which “{layer.name}” is not.")
        self.name, numbers = layer.name, range(1, len(layer.data) + 1)
        names = layer.features["name"].fillna("") if "name" in layer.features else [""] * len(numbers)
        for number, name, mask in zip(numbers, names, _flat(layer, source).to_masks(_size(source)[1:]), strict=True):
            name = str(name) or f"zone_{number}"  # shapes that share a name are one zone
            self[name] = Placed(mask | self[name].volume if name in self else mask, Geometry())

    def __repr__(self) -> str:
        return f"viewer.layers[{self.name!r}]"


def _flat(shapes: Shapes, source: LayerSource) -> Shapes:
    """The shapes on the (y, x) pixels of the source, whatever frame each was drawn in."""
    image, axes = source.layer(), source.placement.axes
    if image is None or not len(shapes.data):
        raise SpacetimeError(f"“{shapes.name}” holds no shape; draw around what is to be measured.")

    def on_image(vertex: np.ndarray) -> np.ndarray:
        world = (0.0,) * (image.ndim - shapes.ndim) + tuple(shapes.data_to_world(vertex))
        return np.asarray(image.world_to_data(world[-image.ndim :]))[[axes.y, axes.x]]

    flat = [np.array([on_image(vertex) for vertex in shape]) for shape in shapes.data]
    return Shapes(flat, shape_type=shapes.shape_type, z_index=shapes.z_index)
