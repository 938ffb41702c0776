"""Ground truth as layers. Edit it through `annotation_of(layer)`, and the layers follow."""

import threading
import weakref
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from app_model.types import KeyCode, KeyMod
from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer
from napari.utils.colormaps import CyclicLabelColormap
from napari.utils.notifications import show_warning

from napari_spacetime.actions.colours import direction_colour
from napari_spacetime.actions.layers import LayerData, layer_data, layers_of, put_layer, result_of, tag_of, tags_in
from napari_spacetime.actions.source import LayerSource, find_source, read_source, source_layer, unwrap
from napari_spacetime.annotation.proposals import without_background
from napari_spacetime.annotation.strokes import paint_strokes
from napari_spacetime.core.arguments import public
from napari_spacetime.core.clip import Clip
from napari_spacetime.core.lazy import LazyVolume
from napari_spacetime.core.parts import part_under
from napari_spacetime.core.progress import Progress, silent
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.tracking.given import parents_in

if TYPE_CHECKING:
    from napari_spacetime.annotation import Annotation

TRUTH, STROKES = "ground truth", "example strokes"
"""The roles of an annotation's layers."""

_COLOURS = CyclicLabelColormap(colors=["#00000000", *(direction_colour(180 + 137.5 * i) for i in range(34))])
"""Hues a golden angle apart, so that labels with near numbers differ most."""
_attached: "weakref.WeakSet[Layer]" = weakref.WeakSet()


def annotation_of(layer: Layer | None) -> "Annotation | None":
    """The annotation that a ground-truth layer shows."""
    tag = tag_of(layer)
    return tag.result if tag and tag.role == TRUTH else None


@public
def start_annotation(viewer: ViewerModel, layer: Layer, start: Layer | None = None) -> list[Layer]:
    """Add a ground-truth layer on the image `layer`: empty, or a copy of the Labels layer `start`.

    >>> viewer = ViewerModel()
    >>> (layer,) = start_annotation(viewer, viewer.add_image(np.zeros((3, 8, 8))))
    >>> annotation_of(layer).shape
    (3, 8, 8)
    """
    source = read_source(layer)
    return add_annotation(viewer, annotation_job(source, start)(silent), source)


def annotation_job(source: LayerSource, start: Layer | None) -> "Callable[[Progress], Annotation]":
    """What makes an annotation of `source` on any thread: empty, or with a layer's labels and their parents."""
    from napari_spacetime.annotation import Annotation

    if start is None:
        return lambda _: Annotation.empty(source.clip)
    labels, result = proposals_of(start, source), result_of(start)
    if isinstance(labels, Clip):
        labels = Clip(without_background(labels.data, result), labels.geometry)
    options: dict[str, Any] = {"parents": parents_in(result), "stack": source.clip, "drawn": False}
    return lambda progress: Annotation.from_labels(labels, progress=progress, **options)


def add_annotation(viewer: ViewerModel, annotation: "Annotation", source: LayerSource | None) -> list[Layer]:
    """Show an annotation on its clip, if that is given, and select its layer."""
    viewer, source = unwrap(viewer), source or LayerSource.of_geometry(annotation.name, annotation.geometry)
    layers = [put_layer(viewer, spec) for spec in annotation_layers(annotation, source)]
    attach(viewer, layers[0])
    viewer.layers.selection.active = layers[0]
    return layers


def annotation_layers(annotation: "Annotation", source: LayerSource) -> list[LayerData]:
    """The layers of an annotation, which no rerun replaces. From here on, its unsaved changes survive a crash."""
    _protect(annotation)
    style: dict[str, Any] = {"colormap": _COLOURS.model_copy(), "features": _names(annotation), "opacity": 0.55}
    truth = layer_data("labels", TRUTH, annotation.labels, source=source, result=annotation, replaceable=False, **style)
    return [truth, _strokes_layer(annotation, source)] if annotation.strokes else [truth]


def _protect(annotation: "Annotation") -> None:
    try:
        annotation.protect()
    except SpacetimeError as error:
        show_warning(f"Unsaved annotation will not survive a crash. {error}")


def _names(annotation: "Annotation") -> pd.DataFrame:
    classes = {0: "background", **annotation.classes}
    return pd.DataFrame({"index": list(classes), "class": list(classes.values())})


def _strokes_layer(annotation: "Annotation", source: LayerSource) -> LayerData:
    pictures = LazyVolume(partial(_draw_strokes, annotation), (*annotation.shape, 4), np.uint8)
    style: dict[str, Any] = {"rgb": True, "contrast_limits": (0, 255), "projection_mode": "none"}
    return layer_data("image", STROKES, pictures, source=source, result=annotation, replaceable=False, **style)


def _draw_strokes(annotation: "Annotation", start: int, stop: int) -> np.ndarray:
    """Each stroke in its label's colour, or black for the background, with a white rim to show on that label."""
    pictures, strokes = np.zeros((stop - start, *annotation.shape[1:], 4), np.uint8), annotation.strokes
    for t in {stroke.frame for stroke in strokes}.intersection(range(start, stop)):
        painted = paint_strokes(strokes, t, annotation.shape[1:])
        rim = paint_strokes([stroke._replace(width=stroke.width + 2) for stroke in strokes], t, painted.shape)
        pictures[t - start, rim >= 0] = 255
        for label in np.unique(painted[painted >= 0]).tolist():
            pictures[t - start, painted == label, :3] = 255 * np.ravel(_COLOURS.map(label))[:3]
    return pictures


def attach(viewer: ViewerModel, layer: Layer) -> None:
    """Give a ground-truth layer one history for the brush and the tools, and keep its layers up to date."""
    viewer, layer = unwrap(viewer), unwrap(layer)
    annotation = annotation_of(layer)
    if annotation is None or layer in _attached:
        return
    _attached.add(layer)
    _protect(annotation)

    def changed() -> None:
        if threading.current_thread() is threading.main_thread():
            refresh(viewer, annotation)

    def painted(_: Any) -> None:
        annotation.end_stroke()

    def removed(event: Any) -> None:
        if event.value is layer:
            viewer.layers.events.removed.disconnect(removed)
            layer.events.paint.disconnect(painted)
            annotation.listeners.remove(changed)
            _attached.discard(layer)
            annotation.release()

    # napari's own history holds indices for each voxel, too many for a whole clip.
    layer.bind_key(KeyMod.CtrlCmd | KeyCode.KeyZ, lambda _: annotation.undo(), overwrite=True)
    layer.bind_key(KeyMod.CtrlCmd | KeyMod.Shift | KeyCode.KeyZ, lambda _: annotation.redo(), overwrite=True)
    # napari finds a new label only in NumPy arrays.
    layer.bind_key("M", lambda one: setattr(one, "selected_label", annotation.new_label()), overwrite=True)
    layer.events.paint.connect(painted)
    viewer.layers.events.removed.connect(removed)
    annotation.listeners.append(changed)


def refresh(viewer: ViewerModel, annotation: "Annotation") -> None:
    """Draw an annotation's layers again. Changes on the main thread do so themselves."""
    layers = layers_of(viewer, annotation)
    if (truth := layers.get(TRUTH)) is not None and not truth.features.equals(names := _names(annotation)):
        truth.features = names
    for layer in layers.values():
        layer.refresh(extent=False)


def show_strokes(viewer: ViewerModel, layer: Layer) -> None:
    """Show the example strokes of a ground-truth layer in a layer above it."""
    viewer, tag = unwrap(viewer), tags_in(viewer)[unwrap(layer)]
    strokes = layers_of(viewer, tag.result).get(STROKES)
    if strokes is None:
        strokes = put_layer(viewer, _strokes_layer(tag.result, tag.source))
        viewer.layers.selection.active = unwrap(layer)
    strokes.visible = True


def proposals_of(layer: Layer, source: LayerSource) -> Any:
    """A Labels layer as `Annotation.accept` takes it: as it is shown, the user's painting included.

    A result's layer is refused if it was made from another open clip than `source`.
    """
    tag = tag_of(layer)
    if not isinstance(unwrap(layer), Labels) or (tag and len(tag.volume.shape) != 3):
        raise SpacetimeError(f"The layer “{layer.name}” does not hold labels for each frame.")
    if tag:
        if len({source.layer(), tag.source.layer()} - {None}) > 1:
            raise SpacetimeError(f"The layer “{layer.name}” belongs to another clip than “{source.name}”.")
        return Clip(tag.volume, tag.geometry)
    clip = read_source(layer).clip
    return clip and clip.data


def show_over(viewer: ViewerModel, truth: Layer, proposals: Layer) -> None:
    """Draw the proposals as outlines under the ground truth, so that what has been accepted stands out."""
    layers = unwrap(viewer).layers
    truth, proposals = unwrap(truth), unwrap(proposals)
    proposals.contour = proposals.contour or 1
    if layers.index(truth) < layers.index(proposals):
        layers.move(layers.index(proposals), layers.index(truth))
        layers.selection.active = truth


def other_clip_in_view(viewer: ViewerModel, truth: Layer) -> Layer | None:
    """The image layer that a user sees in place of a ground-truth layer's own clip, if there is one.

    Another channel of the clip does not count. Nor does a picture of the same size, such as a filtered copy, while it
    has no ground truth of its own and this one shows above it.
    """
    layers, tag, truth = unwrap(viewer).layers, tag_of(truth), unwrap(truth)
    own = source_layer(viewer, tag.source) if tag else None
    if tag is None or own is None or (own.visible and unwrap(viewer).canvas.grid.enabled):
        return None
    for layer in reversed(layers):
        if layer is own and own.visible:
            return None
        if not (isinstance(layer, Image) and layer.visible and layer.ndim >= 3 and tag_of(layer) is None):
            continue
        ours, theirs = (one.extent.world[:, -2:] for one in (own, layer))
        overlaps = (ours[0] < theirs[1]).all() and (theirs[0] < ours[1]).all()
        hides = overlaps and layer.blending != "additive" and layer.opacity > 0.5
        same_file = tag.source.path is not None and read_source(layer).path == tag.source.path
        is_copy = np.allclose(ours, theirs) and truth.visible and layers.index(truth) > layers.index(layer)
        if (hides or not own.visible) and (truth_of(viewer, layer) is not None or not (is_copy or same_file)):
            return layer
    return None


def truth_of(viewer: ViewerModel, image: Layer) -> Layer | None:
    """The topmost ground-truth layer that lies on an image layer."""
    for layer, tag in reversed(tags_in(viewer).items()):
        if tag.role == TRUTH and source_layer(viewer, tag.source) is unwrap(image):
            return layer
    return None


def clip_of(viewer: ViewerModel, layer: Layer) -> Clip:
    """The frames that a ground-truth layer lies on."""
    tag = tag_of(layer)
    clip = find_source(viewer, tag.source).clip if tag else None
    if tag is None or clip is None:
        raise SpacetimeError("This needs the clip that the annotation was made on; open it first.")
    return part_under(clip, tag.geometry, tag.volume.shape)
