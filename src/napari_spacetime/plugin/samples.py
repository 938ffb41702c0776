"""The sample data contribution: each generated scene is a function of this module."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd

from napari_spacetime import scenes
from napari_spacetime.actions.layers import LayerData
from napari_spacetime.actions.opening import clip_layer
from napari_spacetime.actions.placement import Placement


def scene_layers(name: str, **options: Any) -> list[LayerData]:
    """A scene and, hidden, its truth. `options` are those of `scenes.make`."""
    scene = scenes.make(name, **options)
    features = pd.DataFrame({"index": range(len(scene.names) + 1), "name": ["", *scene.names]})
    truth = {"name": f"true labels · {name}", "features": features, "visible": False}
    return [
        clip_layer(scene.clip),
        (scene.truth, truth | Placement.of_geometry(scene.clip.geometry).keywords(), "labels"),
    ]


def __getattr__(name: str) -> Callable[..., list[LayerData]]:
    if name not in scenes.SAMPLES:
        raise AttributeError(name)
    return partial(scene_layers, name)
