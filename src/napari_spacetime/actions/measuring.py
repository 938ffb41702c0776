"""Beat maps, flow fields and traces, from layers to layers."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels, Layer, Shapes

from napari_spacetime.actions.axes import Axes, layer_shape
from napari_spacetime.actions.job import Job
from napari_spacetime.actions.layers import tag_of
from napari_spacetime.actions.source import LayerSource, unwrap
from napari_spacetime.actions.tools import run_tool
from napari_spacetime.core.arguments import public
from napari_spacetime.core.geometry import Geometry
from napari_spacetime.core.parts import Placed
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.tracking.given import ground_labels


@public
def map_rhythm(viewer: ViewerModel, layer: Layer, **options: Any) -> list[Layer]:
    """Add the maps of `rhythm` to an image layer.

    Parameters
    ----------
    viewer : ViewerModel
    layer : Layer
    **options
        As for `compute_energy`.

    Returns
    -------
    list of Layer
        Frequency, amplitude, phase and activity. Only the first is visible.

    Examples
    --------
    >>> viewer = ViewerModel()
    >>> map_rhythm(viewer, viewer.add_image(np.ones((20, 16, 16)), name="dish"), fps=100)[0].name
    'frequency (Hz) · dish'
    """
    return run_tool("rhythm", viewer, layer, **options)[::-1]


@public
def compute_velocity(viewer: ViewerModel, layer: Layer, **options: Any) -> list[Layer]:
    """Add the field of `velocity` to an image layer.

    Parameters
    ----------
    viewer : ViewerModel
    layer : Layer
    **options
        As for `compute_energy`.

    Returns
    -------
    list of Layer
        Vectors and speed in each frame, their hidden means, and with `steady=True` the steadied clip.
        A clip with nothing to follow gets no Vectors layers.

    Examples
    --------
    >>> viewer = ViewerModel()
    >>> compute_velocity(viewer, viewer.add_image(np.ones((3, 16, 16)), name="dish"))[0].name
    'speed (px/frame) · dish'
    """
    return run_tool("velocity", viewer, layer, **options)[::-1]


@public
def measure_regions(
    viewer: ViewerModel, layer: Layer, labels: Layer | None = None, *, zones: Layer | None = None, **options: Any
) -> list[Layer]:
    """Run `measure` on an image layer. `result_of` the first new layer has the tables.

    Parameters
    ----------
    viewer : ViewerModel
    layer : Layer
    labels : Labels or Shapes layer, optional
        What to measure, with any painted corrections. By default, the whole frame. Shapes are numbered from 1, and
        hold in every frame. So do labels that were painted in only one.
    zones : Shapes layer, optional
        Places in which each label's time is counted. They may overlap, and go by a feature "name", or else by number.
    **options
        As for `compute_energy`.

    Returns
    -------
    list of Layer
        The outlines of what was measured and, if anything travels, its tracks; if anything contracts, a map of when.

    Examples
    --------
    >>> viewer = ViewerModel()
    >>> clip, box = viewer.add_image(np.ones((3, 16, 16))), viewer.add_shapes([[[2, 2], [6, 9]]])
    >>> measure_regions(viewer, clip, box)[0].features["index"].tolist()
    [1]
    """
    return run_tool("measurement", viewer, layer, finish=partial(with_labels, layer=labels, zones=zones), **options)


def with_labels(job: Job, layer: Layer | None, zones: Layer | None = None) -> Job:
    """A measurement's `job`, on the regions of a layer, and with the shapes of another as its zones."""
    inputs: dict[str, Any] = {} if layer is None else {"labels": LayerLabels.of(unwrap(layer), job.source)}
    return replace(job, inputs=inputs | ({} if zones is None else {"zones": LayerZones(unwrap(zones), job.source)}))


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
