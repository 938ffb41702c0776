"""The layers that show energies, groupings and discoveries."""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from napari.layers import Layer
from napari.utils.colormaps import CyclicLabelColormap

from napari_spacetime.actions.colours import AMBER, OTHER_KINDS, colour_of, direction_colour, value_range
from napari_spacetime.actions.layers import LayerData, Make, layer_data, spec_tag
from napari_spacetime.actions.paintable import Paintable, paintable
from napari_spacetime.actions.painted import as_features
from napari_spacetime.actions.source import LayerSource
from napari_spacetime.core.kinds import GROUND_KINDS
from napari_spacetime.core.lazy import LazyVolume, Volume, fetch
from napari_spacetime.io.showing.colours import OBJECT_COLOURS, REGION_COLOURS, label_colours
from napari_spacetime.io.showing.energy import energy_overlay
from napari_spacetime.registry import KINDS, load_code
from napari_spacetime.settings.energy import CHANNELS
from napari_spacetime.tracking.given import ground_labels

if TYPE_CHECKING:
    import pandas as pd

    from napari_spacetime.discovery import Discovery
    from napari_spacetime.grouping import Grouping
    from napari_spacetime.signals.energy import Energy

EXTRAS = ("clusters", "appearances", "reconstruction", "movers", "violations")
"""The layers of a discovery that are added only when they are asked for."""

_ENERGY_LIMITS = (0.17, 0.45)
"""From the sixth that each channel gets from noise, to about what pure motion gives its channel."""
_HEADINGS = 36
_MOST_COLOURS = 2**16 - 1  # that napari takes


def describe(result: Any, source: LayerSource, extras: Iterable[str] = (), corrected: bool = False) -> list[LayerData]:
    """The layers of a result, bottom first, with any `EXTRAS` among `extras`. It may run on any thread."""
    if result.kind == "annotation":
        from napari_spacetime.actions.annotate import annotation_layers

        return annotation_layers(result, source)
    make = partial(layer_data, source=source, result=result)
    specs = load_code(KINDS[result.kind].layers or "")(make, result, set(extras))
    for spec in specs:
        spec_tag(spec).corrected = corrected
    return specs


def label_colour(layer: Layer | None, label: int) -> np.ndarray:
    """A label's RGBA in `layer`, even while only another label is shown; without a layer, in a new one."""
    colours = layer.colormap if layer is not None else CyclicLabelColormap(colors=REGION_COLOURS)
    if colours.use_selection:
        colours = colours.model_copy(update={"use_selection": False})
    return np.asarray(colours.map(np.array([label], np.uint16))[0])


def energy_layers(make: Make, energy: "Energy", extras: set[str]) -> list[LayerData]:
    """The six channels, hidden, under one overlay of them that leaves the clip visible."""
    style = {"blending": "additive", "contrast_limits": _ENERGY_LIMITS, "contrast_limits_range": (0, 1), "rgb": False}
    style |= {"projection_mode": "none", "visible": False}
    channels = [make("image", n, energy.channel(n), colormap=colour_of(n), **style) for n in reversed(CHANNELS)]
    look = {"rgb": True, "contrast_limits": (0, 255), "blending": "translucent_no_depth", "projection_mode": "none"}
    return [*channels, make("image", "motion", energy_overlay(energy), **look)]


def overview_classes(regions: "pd.DataFrame") -> np.ndarray:
    """For each label, its class in the overview: 1 to 36 for motion by its heading, then the other kinds."""
    heading = np.rint(np.nan_to_num(regions["direction"].to_numpy(float)) * _HEADINGS / 360) % _HEADINGS
    other = np.array([OTHER_KINDS.index(kind) if kind in OTHER_KINDS else -1 for kind in regions["kind"]], int)
    classes = np.zeros(len(regions) + 1, np.uint8)
    classes[regions["label"].to_numpy(int)] = 1 + np.where(other < 0, heading, _HEADINGS + other)
    return classes


def overview_colours() -> list[str]:
    """The colour of each class of the overview."""
    headings = np.arange(_HEADINGS) * 360 / _HEADINGS
    return [
        "#00000000",
        *map(direction_colour, headings),
        *(colour_of(kind) + "00" * (kind in GROUND_KINDS) for kind in OTHER_KINDS),
    ]


def _read_classes(labels: Volume, classes: np.ndarray, start: int, stop: int) -> np.ndarray:
    return classes[fetch(labels, slice(start, stop))]


def _region_colours(grouping: "Grouping") -> CyclicLabelColormap:
    """The usual cycle, but clear for the ground, and with a further round for labels that are painted later."""
    cycle, ground = len(REGION_COLOURS) - 1, list(ground_labels(grouping))
    rounds = (max(ground, default=0) + len(grouping.regions)) // cycle + 2
    labels = np.arange(min(rounds * cycle + 1, _MOST_COLOURS))
    return CyclicLabelColormap(colors=np.c_[label_colours(labels) / 255, ~np.isin(labels, [0, *ground])])


def grouping_layers(make: Make, grouping: "Grouping", extras: set[str]) -> list[LayerData]:
    """The regions, over a hidden overview by direction and kind."""
    regions = grouping.regions
    overview = LazyVolume(partial(_read_classes, grouping.labels, overview_classes(regions)), grouping.shape, np.uint8)
    names = ["", *(f"motion at {step * 360 // _HEADINGS}°" for step in range(_HEADINGS)), *OTHER_KINDS]
    legend = {"index": range(len(names)), "kind": names}
    look = {"colormap": overview_colours(), "features": legend, "visible": False}
    style = {"colormap": _region_colours(grouping), "features": as_features(regions)}
    return [
        make("labels", "overview", Paintable(overview, np.uint8), opacity=0.55, **look),
        make("labels", "regions", paintable(grouping.labels, len(regions)), opacity=0.55, **style),
    ]


def pack_masks(crops: Iterable[tuple[tuple[slice, slice], np.ndarray]], shape: tuple[int, ...]) -> list[np.ndarray]:
    """Masks in boxes, which may overlap, as the fewest label pictures that a first-fit order gives."""
    sheets = [np.zeros(shape, np.uint16)]
    for label, (box, mask) in enumerate(crops, 1):
        sheet = next((sheet for sheet in sheets if not sheet[box][mask].any()), None)
        if sheet is None:
            sheets.append(sheet := np.zeros_like(sheets[0]))
        sheet[box][mask] = label
    return sheets


def _appearances(found: "Discovery", sheet: np.ndarray) -> np.ndarray:
    from scipy.ndimage import find_objects

    picture = np.zeros((*sheet.shape, 4), np.uint8)
    for label, box in enumerate(find_objects(sheet), 1):
        if box is not None:
            inside = sheet[box] == label
            picture[box][inside] = found.cutout(label)[inside]
    return picture


def discovery_layers(make: Make, found: "Discovery", extras: set[str]) -> list[LayerData]:
    """The visible objects, their whole masks, the foreground, the background and any `EXTRAS`."""

    def numbered(role: str, i: int) -> str:
        return f"{role} {i + 1}" if i else role

    sheets = pack_masks(map(found.mask_in_box, found.objects["label"]), found.shape[1:])
    limits = value_range(found.background)
    look = {"rgb": found.background.ndim == 3, "contrast_limits": limits, "projection_mode": "none"}
    layers = [make("image", "background", found.background, picture=True, visible=False, **look)]
    if "reconstruction" in extras:
        layers.append(make("image", "reconstruction", found.reconstruction, **look))
    for i, sheet in enumerate(sheets if "appearances" in extras else ()):
        layers.append(make("image", numbered("appearances", i), _appearances(found, sheet), picture=True, rgb=True))
    if "clusters" in extras:
        layers.append(make("labels", "clusters", paintable(found.clusters, int(found.clusters.max())), picture=True))
    foreground = Paintable(found.foreground, np.uint8)
    layers.append(make("labels", "foreground", foreground, colormap=["#00000000", "#ffe14d"], opacity=0.4))
    if "movers" in extras:
        movers = Paintable(found.movers, found.movers.dtype)
        layers.append(make("labels", "movers", movers, colormap=REGION_COLOURS, opacity=0.5))
    if "violations" in extras:
        boxes = Paintable(LazyVolume(partial(_read_violations, found), found.shape, np.uint8), np.uint8)
        layers.append(make("labels", "violations", boxes, colormap=["#00000000", AMBER], opacity=1))
    style = {"features": as_features(found.objects), "colormap": OBJECT_COLOURS}
    # Hidden at first: they are the same in every frame, so they also outline objects that are not there yet.
    outlines = style | {"picture": True, "contour": 1, "opacity": 1, "visible": False}
    layers += [make("labels", numbered("whole masks", i), sheet, **outlines) for i, sheet in enumerate(sheets)]
    return [*layers, make("labels", "objects", paintable(found.visible), opacity=0.5, **style)]


def _read_violations(found: "Discovery", start: int, stop: int) -> np.ndarray:
    """The outline of each violation's box, in its frames."""
    out = np.zeros((stop - start, *found.shape[1:]), np.uint8)
    (t, y, x), step = found.geometry.origin, found.geometry.downscale
    rim = 1 + max(found.shape[1:]) // 500
    for fault in found.violations.itertuples():
        frames = slice(max(fault.first_frame - t - start, 0), max(fault.last_frame + 1 - t - start, 0))
        top, bottom, left, right = np.subtract((fault.top, fault.bottom, fault.left, fault.right), (y, y, x, x)) // step
        box = out[frames, top:bottom, left:right]
        box[:, :rim] = box[:, -rim:] = box[:, :, :rim] = box[:, :, -rim:] = 1
    return out
