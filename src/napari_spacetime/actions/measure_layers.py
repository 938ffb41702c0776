"""The layers that show beat maps, flow fields, measurements and tracks."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from napari.utils.colormaps import Colormap

from napari_spacetime.actions.colours import AMBER, value_range
from napari_spacetime.actions.layers import LayerData, Make, Tag, layer_data, marks_data, spec_tag
from napari_spacetime.actions.paintable import paintable
from napari_spacetime.io.showing.analyses import activation_map, travelled_tracks
from napari_spacetime.io.showing.colours import REGION_COLOURS, ColourBar
from napari_spacetime.io.showing.measurements import MAP_OPACITY, rhythm_bars, speed_bar
from napari_spacetime.tracking.given import parents_in

if TYPE_CHECKING:
    import pandas as pd

    from napari_spacetime.measuring import Measurement, Rhythm, Velocity
    from napari_spacetime.tracking import Tracks

_MOST_ARROWS = 200_000  # in all frames together; napari looks through them at every move of the slider
_ARROWS_ACROSS = 24
_FEWEST_ACROSS = 8
_ARROW_WIDTH = 0.16  # of the room between arrows
_MOST_VERTICES = 300_000
"""With more, napari takes seconds to build a Tracks layer, at every edit. The masks' colours then show the tracks."""
_TAIL_FRAMES = 30
_RING_SIDES, _RING_WIDTHS = 16, 0.85
"""A marked cell gets a ring with so many sides, whose radius is so many of the cell's widths."""


def _map(make: Make, values: Any, role: str, bar: ColourBar, **style: Any) -> LayerData:
    """A layer whose name ends in the unit, since napari's colour bar has no title."""
    style = {"opacity": MAP_OPACITY, "picture": True, "blending": "translucent_no_depth"} | style
    look = {"colormap": bar.colormap, "contrast_limits": (bar.low, bar.high), "rgb": False, "projection_mode": "none"}
    return make("image", role, values, title=bar.title, **look, **style)


def rhythm_layers(make: Make, rhythm: "Rhythm", extras: set[str]) -> list[LayerData]:
    """The four maps, of which the frequency is shown."""
    bars = reversed(rhythm_bars(rhythm).items())
    return [_map(make, getattr(rhythm, name), name, bar, visible=name == "frequency") for name, bar in bars]


def _arrows(flow: "Velocity", mean: bool) -> tuple[np.ndarray, float]:
    """(n, 2, 3) arrows in every frame, and the pixels between them. A very long clip has them in only some."""
    frames, height, width = flow.shape
    room = _MOST_ARROWS / frames * max(height, width) / min(height, width)
    across = int(np.clip(room**0.5, _FEWEST_ACROSS, _ARROWS_ACROSS))
    same = flow.arrows(None, across) if mean else None
    parts = []
    for t in range(0, frames, max(int(across**2 / room), 1)):
        arrows = flow.arrows(t, across) if same is None else same
        times = np.broadcast_to(np.array([[t], [0]], np.float32), (len(arrows), 2, 1))
        parts.append(np.concatenate([times, arrows], 2))
    return np.concatenate(parts), flow.arrow_spacing(across)


def velocity_layers(make: Make, flow: "Velocity", extras: set[str]) -> list[LayerData]:
    """Speed and arrows in each frame and, hidden, their means and any steadied clip."""
    layers = []
    if flow.steadied is not None:
        limits = value_range(flow.steadied[flow.shape[0] // 2])
        layers.append(make("image", "steadied", flow.steadied, contrast_limits=limits, projection_mode="none"))
    for mean, prefix in (True, "mean "), (False, ""):
        (bar, lengthened), (arrows, spacing) = speed_bar(flow, mean), _arrows(flow, mean)
        speed = flow.mean_speed if mean else flow.speed
        layers.append(_map(make, speed, f"{prefix}speed", bar, picture=mean, opacity=0.5, visible=not mean))
        style = {"edge_color": "white", "edge_width": _ARROW_WIDTH * spacing, "opacity": 0.9, "visible": not mean}
        style |= {"length": lengthened * spacing / flow.arrow_spacing(), "projection_mode": "none", "picture": mean}
        if len(arrows):
            layers.append(marks_data(make, "vectors", f"{prefix}velocity", arrows, flow.shape[mean:], **style))
    return layers


def _fixed_labels(table: "pd.DataFrame") -> dict[str, Any]:
    """Keywords of a Labels layer that cannot be painted, since its `table` belongs to the labels as they are."""
    return {"colormap": REGION_COLOURS, "features": table.rename(columns={"label": "index"}), "editable": False}


def _track_colours(labels: np.ndarray) -> dict[str, Any]:
    """Keywords of a Tracks layer that give each vertex the colour that its label has in a Labels layer."""
    cycle = list(REGION_COLOURS[1:])
    features = {"colour": ((labels - 1) % len(cycle) + 0.5) / len(cycle)}
    colormaps = {"colour": Colormap(cycle, interpolation="zero")}
    return {"features": features, "color_by": "colour", "colormaps_dict": colormaps, "blending": "translucent"}


def measurement_layers(make: Make, measured: "Measurement", extras: set[str]) -> list[LayerData]:
    """The outlines of what was measured, the tracks if anything travels, and when each place contracts."""
    labels = paintable(measured.labels, int(measured.tracks[:, 0].max(initial=0)))
    outlines = _fixed_labels(measured.summary) | {"contour": 1, "opacity": 1}
    layers = [make("labels", "measured", labels, picture=len(labels.shape) == 2, **outlines)]
    tracks, axes = travelled_tracks(measured), spec_tag(layers[0]).axes
    if len(tracks) and axes.time == 0:  # napari's tracks run along the first axis
        speeds = measured.summary.set_index("label")["mean_speed"].fillna(0).loc[tracks[:, 0]].to_numpy()
        style: dict[str, Any] = _track_colours(tracks[:, 0]) | {"tail_length": measured.shape[0]}
        style["features"]["mean_speed"] = speeds
        daughters = measured.summary.query("parent > 0").set_index("label")["parent"]
        shown = daughters.index.isin(tracks[:, 0]) & daughters.isin(tracks[:, 0])
        style["graph"] = {int(label): [int(parent)] for label, parent in daughters[shown].items()}
        layers.append(marks_data(make, "tracks", "tracks", tracks, measured.shape, **style))
    if activation := activation_map(measured):
        layers.append(_map(make, activation[0], "activation", activation[1]))
    return layers


def tracks_layers(make: Make, tracks: "Tracks", extras: set[str]) -> list[LayerData]:
    """The paths, under the masks."""
    labels = paintable(tracks.labels, dtype=tracks.labels.dtype)
    masks = make("labels", "tracked", labels, opacity=0.45, **_fixed_labels(tracks.lineage))
    if not 0 < len(tracks.spots) <= _MOST_VERTICES or spec_tag(masks).axes.time:  # napari's run along the first axis
        return [masks]
    spots = tracks.spots.sort_values("label", kind="stable")
    style = {"graph": {label: [parent] for label, parent in parents_in(tracks).items()}, "tail_length": _TAIL_FRAMES}
    points = np.c_[spots["label"], own_places(tracks, spots)]
    return [marks_data(make, "tracks", "paths", points, tracks.shape, **style, **_track_colours(points[:, 0])), masks]


def own_places(tracks: "Tracks", spots: "pd.DataFrame") -> np.ndarray:
    """(spots, 3): the (t, y, x) of some rows of `tracks.spots`, in the result's own frames and pixels."""
    return (spots[["frame", "y", "x"]].to_numpy(float) - tracks.geometry.translate) / tracks.geometry.scale


def link_marks(tag: Tag, rows: list[int]) -> LayerData:
    """A layer with a white ring around the first of some `spots`, and an amber one where it came from, if anywhere.

    The amber ring is in its own frame and in that of the white one.
    """
    tracks, turns = tag.result, np.linspace(0, 2 * np.pi, _RING_SIDES + 1)
    spots = tracks.spots.iloc[rows + rows[1:]]
    centres = own_places(tracks, spots)
    radii = _RING_WIDTHS * np.sqrt(spots["area"].to_numpy()) / tracks.geometry.downscale
    centres[2:, 0] = centres[0, 0]
    radii[2:] /= 3
    corners = centres[:, None] + radii[:, None, None] * np.c_[0 * turns, np.sin(turns), np.cos(turns)]
    sides = np.stack([corners[:, :-1], np.diff(corners, axis=1)], axis=2).reshape(-1, 2, 3)
    colours = ["white"] * _RING_SIDES + [AMBER] * (len(sides) - _RING_SIDES)
    style = {"edge_color": colours, "edge_width": max(radii[0] / 12, 0.5), "vector_style": "line", "opacity": 1}
    make = partial(layer_data, source=tag.source, result=tracks)
    return marks_data(make, "vectors", "selection", sides, tracks.shape, projection_mode="none", **style)
