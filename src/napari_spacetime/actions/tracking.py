"""Tracks, from a layer of masks to layers."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels, Layer
from napari.utils.colormaps import CyclicLabelColormap

from napari_spacetime.actions.colours import AMBER, track_colours
from napari_spacetime.actions.job import Job
from napari_spacetime.actions.layers import LayerData, Make, Tag, layer_data, marks_data, result_of, spec_tag
from napari_spacetime.actions.measuring import LayerLabels
from napari_spacetime.actions.paintable import paintable
from napari_spacetime.actions.source import unwrap
from napari_spacetime.actions.tools import run_tool
from napari_spacetime.core.arguments import public
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.showing.colours import REGION_COLOURS
from napari_spacetime.tracking.given import parents_in

if TYPE_CHECKING:
    import pandas as pd

    from napari_spacetime.tracking import Tracks

_MOST_VERTICES = 300_000
"""With more, napari takes seconds to build a Tracks layer, at every edit. The masks' colours then show the tracks."""
_TAIL_FRAMES = 30
_RING_SIDES, _RING_WIDTHS = 16, 0.85
"""A marked cell gets a ring with so many sides, whose radius is so many of the cell's widths."""


@public
def track_masks(viewer: ViewerModel, layer: Layer, masks: Layer, **options: Any) -> list[Layer]:
    """Run `track` on an image layer and a layer of its masks, which is then hidden.

    Parameters
    ----------
    viewer : ViewerModel
    layer : Layer
    masks : Labels layer
        Any masks, or the regions of a grouping, with any painted corrections.
    **options
        As for `compute_energy`, such as `count`.

    Returns
    -------
    list of Layer
        The masks in their tracks' colours, and then their paths, with the divisions as the layer's graph.

    Examples
    --------
    >>> viewer, cells = ViewerModel(), np.ones((3, 16, 16), int)
    >>> [layer.name for layer in track_masks(viewer, viewer.add_image(cells, name="dish"), viewer.add_labels(cells))]
    ['tracked · dish', 'paths · dish']
    """
    layers = run_tool("tracks", viewer, layer, finish=partial(with_masks, layer=masks), **options)
    masks.visible = masks in layers
    return layers[::-1]


def with_masks(job: Job, layer: Layer | None) -> Job:
    """A tracking `job`, on the masks of a layer."""
    if not isinstance(layer := layer and unwrap(layer), Labels):
        raise SpacetimeError("Tracking needs a Labels layer of masks: run Grouping, or open those of a segmenter.")
    return replace(job, inputs={"masks": replace(LayerLabels.of(layer, job.source), result=result_of(layer))})


def tracks_layers(make: Make, tracks: "Tracks", extras: set[str]) -> list[LayerData]:
    """The paths, under the masks. Those cannot be painted, since the links belong to them as they are."""
    style = {"colormap": CyclicLabelColormap(colors=list(REGION_COLOURS)), "opacity": 0.45, "editable": False}
    features = tracks.lineage.rename(columns={"label": "index"})
    masks = make(
        "labels", paintable(tracks.labels, dtype=tracks.labels.dtype), role="tracked", features=features, **style
    )
    if not 0 < len(tracks.spots) <= _MOST_VERTICES or spec_tag(masks).axes.time:  # napari's run along the first axis
        return [masks]
    spots = tracks.spots.sort_values("label", kind="stable")
    style = {"graph": {label: [parent] for label, parent in parents_in(tracks).items()}, "tail_length": _TAIL_FRAMES}
    points = np.c_[spots["label"], own_places(tracks, spots)]
    return [marks_data(make, "tracks", points, "paths", tracks.shape, **style, **track_colours(points[:, 0])), masks]


def own_places(tracks: "Tracks", spots: "pd.DataFrame") -> np.ndarray:
    """(spots, 3): the (t, y, x) of some rows of `tracks.spots`, in the result's own frames and pixels."""
    return (spots[["frame", "y", "x"]].to_numpy(float) - tracks.geometry.translate) / tracks.geometry.scale


def link_marks(tag: Tag, rows: list[int]) -> LayerData:
    """A layer with a white ring around the first of some `spots`, and an amber one where it came from, if anywhere.

    The amber ring is in its own frame and in that of the white one.
    """
    tracks, turns = tag.result, np.linspace(0, 2 * np.pi, _RING_SIDES + 1)
    spots = tracks.spots.iloc[rows + rows[1:]]
    centres, radii = (
        own_places(tracks, spots),
        _RING_WIDTHS * np.sqrt(spots["area"].to_numpy()) / tracks.geometry.downscale,
    )
    centres[2:, 0] = centres[0, 0]
    radii[2:] /= 3
    corners = centres[:, None] + radii[:, None, None] * np.c_[0 * turns, np.sin(turns), np.cos(turns)]
    sides = np.stack([corners[:, :-1], np.diff(corners, axis=1)], axis=2).reshape(-1, 2, 3)
    colours = ["white"] * _RING_SIDES + [AMBER] * (len(sides) - _RING_SIDES)
    style = {"edge_color": colours, "edge_width": max(radii[0] / 12, 0.5), "vector_style": "line", "opacity": 1}
    make = partial(layer_data, source=tag.source, result=tracks)
    return marks_data(make, "vectors", sides, "selection", tracks.shape, projection_mode="none", **style)
