"""Clips as image layers."""

import os
from typing import Any

from napari.utils.notifications import show_warning

from napari_spacetime.actions.layers import LayerData
from napari_spacetime.actions.placement import Placement
from napari_spacetime.actions.source import OPENED, Opened
from napari_spacetime.core.clip import Clip
from napari_spacetime.errors import SpacetimeError

_CHANNEL_COLOURS = ("green", "magenta", "cyan", "yellow", "red", "blue")
_MOST_LAYERS = 24
"""napari takes about a tenth of a second to add each layer, and its list shows about this many."""


def clip_layer(clip: Clip, **style: Any) -> LayerData:
    """Describe a clip as a layer with its calibration. `style` is further keywords for napari."""
    placement = Placement.of_geometry(clip.geometry).part(clip.geometry)
    keywords = {"name": clip.name, "rgb": len(clip.data.shape) == 4, "multiscale": False, **placement.keywords()}
    return clip.data, keywords | {"metadata": {"fps": clip.fps}} | style, "image"


def file_layers(
    path: str | os.PathLike[str], series: int | None = None, time_axis: str | None = None
) -> list[LayerData]:
    """Describe one series of a file as a lazy layer for each channel, with z after time if it has planes."""
    from napari_spacetime.io import open_source

    file = open_source(path, series, time_axis)
    series = file.series
    placement = Placement.of_geometry(file.geometry, planes=file.planes > 1)
    title = file.name + f" {file.series_names[series]}" * (file.series_count > 1)
    layers: list[LayerData] = []
    for channel, name in enumerate(file.channels):
        data = file.volume(channel)
        origin = {"path": str(file.path), "series": series, "channel": channel, OPENED: Opened(file, channel, data)}
        metadata = {"fps": file.geometry.fps, **origin}
        keywords = {"name": title, "rgb": file.rgb, "multiscale": False, "metadata": metadata, **placement.keywords()}
        if len(file.channels) > 1:
            colour = _CHANNEL_COLOURS[channel % len(_CHANNEL_COLOURS)]
            keywords |= {"name": f"{title} {name}", "colormap": colour, "blending": "additive"}
        layers.append((data, keywords, "image"))
    return layers


def all_layers(path: str | os.PathLike[str]) -> list[LayerData]:
    """Describe a file as File > Open shows it: the first series on top, the others hidden, and its notes as warnings.

    The layers are listed bottom first. Of a plate, they are only the first few series.
    """
    layers = file_layers(path)
    file = layers[0][1]["metadata"][OPENED].file
    shown, notes = min(file.series_count, max(_MOST_LAYERS // len(layers), 1)), list(file.clip(plane=0).notes)
    for series in [other for other in range(file.series_count) if other != file.series][: shown - 1]:
        try:
            layers[:0] = [(data, style | {"visible": False}, kind) for data, style, kind in file_layers(path, series)]
        except SpacetimeError as error:
            notes.append(f"{file.series_names[series]} is left out: {error}")
    if shown < file.series_count:
        notes.append(f"{shown} of the {file.series_count} series are open; any Spacetime tool lists all under Series.")
    for note in notes:
        show_warning(note)
    return layers
