"""Clips as image layers."""

import os
from typing import Any

from napari_spacetime.actions.layers import LayerData
from napari_spacetime.actions.placement import Placement
from napari_spacetime.core.clip import Clip

_CHANNEL_COLOURS = ("green", "magenta", "cyan", "yellow", "red", "blue")


def clip_layer(clip: Clip, **style: Any) -> LayerData:
    """A clip with its calibration."""
    placement = Placement.of_geometry(clip.geometry).part(clip.geometry)
    keywords = {"name": clip.name, "rgb": len(clip.data.shape) == 4, "multiscale": False, **placement.keywords()}
    return clip.data, keywords | {"metadata": {"fps": clip.fps}} | style, "image"


def file_layers(path: str | os.PathLike[str], series: int = 0) -> list[LayerData]:
    """One lazy layer for each channel of a file, with z after time if it has several planes."""
    from napari_spacetime.io import open_source

    file = open_source(path, series)
    placement = Placement.of_geometry(file.geometry, planes=file.planes > 1)
    layers: list[LayerData] = []
    for channel, name in enumerate(file.channels):
        metadata = {"fps": file.geometry.fps, "path": str(file.path), "channel": channel}
        keywords = {
            "name": file.name,
            "rgb": file.rgb,
            "multiscale": False,
            "metadata": metadata,
            **placement.keywords(),
        }
        if len(file.channels) > 1:
            colour = _CHANNEL_COLOURS[channel % len(_CHANNEL_COLOURS)]
            keywords |= {"name": f"{file.name} {name}", "colormap": colour, "blending": "additive"}
        layers.append((file.volume(channel), keywords, "image"))
    return layers
