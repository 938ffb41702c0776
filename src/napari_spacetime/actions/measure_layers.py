"""The layers that show beat maps, flow fields and measurements."""

from typing import TYPE_CHECKING, Any

import numpy as np
from napari.utils.colormaps import CyclicLabelColormap

from napari_spacetime.actions.colours import track_colours
from napari_spacetime.actions.layers import LayerData, Make, marks_data, spec_tag
from napari_spacetime.actions.paintable import paintable
from napari_spacetime.io.showing.analyses import activation_map, travelled_tracks
from napari_spacetime.io.showing.colours import REGION_COLOURS, ColourBar
from napari_spacetime.io.showing.measurements import MAP_OPACITY, rhythm_bars, speed_bar

if TYPE_CHECKING:
    from napari_spacetime.measuring import Measurement, Rhythm, Velocity

_MOST_ARROWS = 200_000  # in all frames together; napari looks through them at every move of the slider
_ARROWS_ACROSS = 24
_FEWEST_ACROSS = 8
_ARROW_WIDTH = 0.16  # of the room between arrows


def _map(make: Make, values: Any, role: str, bar: ColourBar, **style: Any) -> LayerData:
    """A layer whose name ends in the unit, since napari's colour bar has no title."""
    style = {"opacity": MAP_OPACITY, "picture": True, "blending": "translucent_no_depth"} | style
    look = {"colormap": bar.colormap, "contrast_limits": (bar.low, bar.high), "rgb": False, "projection_mode": "none"}
    return make("image", values, role=role, title=bar.title, **look, **style)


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
        parts.append(
            np.concatenate([np.broadcast_to(np.array([[t], [0]], np.float32), (len(arrows), 2, 1)), arrows], 2)
        )
    return np.concatenate(parts), flow.arrow_spacing(across)


def velocity_layers(make: Make, flow: "Velocity", extras: set[str]) -> list[LayerData]:
    """Speed and arrows in each frame and, hidden, their means and any steadied clip."""
    layers = []
    if flow.steadied is not None:
        middle = flow.steadied[flow.shape[0] // 2]
        limits = (float(middle.min()), float(max(middle.max(), middle.min() + 1e-6)))
        layers.append(make("image", flow.steadied, role="steadied", contrast_limits=limits, projection_mode="none"))
    for mean, prefix in (True, "mean "), (False, ""):
        (bar, lengthened), (arrows, spacing) = speed_bar(flow, mean), _arrows(flow, mean)
        speed = flow.mean_speed if mean else flow.speed
        layers.append(_map(make, speed, f"{prefix}speed", bar, picture=mean, opacity=0.5, visible=not mean))
        style = {"edge_color": "white", "edge_width": _ARROW_WIDTH * spacing, "opacity": 0.9, "visible": not mean}
        style |= {"length": lengthened * spacing / flow.arrow_spacing(), "projection_mode": "none"}
        if len(arrows):
            layers.append(
                marks_data(make, "vectors", arrows, f"{prefix}velocity", flow.shape[mean:], picture=mean, **style)
            )
    return layers


def measurement_layers(make: Make, measured: "Measurement", extras: set[str]) -> list[LayerData]:
    """The outlines of what was measured, the tracks if anything travels, and when each place contracts."""
    still = len(measured.labels.shape) == 2
    labels = paintable(measured.labels, int(measured.tracks[:, 0].max(initial=0)))
    colours = CyclicLabelColormap(colors=list(REGION_COLOURS))
    features = measured.summary.rename(columns={"label": "index"})
    layers = [
        make(
            "labels",
            labels,
            role="measured",
            picture=still,
            colormap=colours,
            features=features,
            contour=1,
            opacity=1,
            editable=False,
        )
    ]
    tracks, axes = travelled_tracks(measured), spec_tag(layers[0]).axes
    if len(tracks) and axes.time == 0:  # napari's tracks run along the first axis
        speeds = measured.summary.set_index("label")["mean_speed"].fillna(0).loc[tracks[:, 0]].to_numpy()
        style: dict[str, Any] = track_colours(tracks[:, 0]) | {"tail_length": measured.shape[0]}
        style["features"]["mean_speed"] = speeds
        daughters = measured.summary.query("parent > 0").set_index("label")["parent"]
        shown = daughters.index.isin(tracks[:, 0]) & daughters.isin(tracks[:, 0])
        style["graph"] = {int(label): [int(parent)] for label, parent in daughters[shown].items()}
        layers.append(marks_data(make, "tracks", tracks, "tracks", measured.shape, **style))
    if activation := activation_map(measured):
        layers.append(_map(make, activation[0], "activation", activation[1]))
    return layers
