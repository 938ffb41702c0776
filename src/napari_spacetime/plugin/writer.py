"""The writer contribution."""

from typing import Any


def write_layers(path: str, layers: list[Any]) -> list[str]:
    """Save image and labels layers, with the results that they show, to one folder."""
    from napari_spacetime.actions.saving import gather

    return [str(gather(layers).write(path))]
