"""The reader contribution: clips, and saved results."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from napari_spacetime import io


def get_reader(path: str | list[str]) -> Callable[[Any], list[Any]] | None:
    """napari's hook. A list of files is left to napari, which stacks them."""
    if isinstance(path, list) and len(path) == 1:
        path = path[0]
    return read if not isinstance(path, list) and io.can_open(path) else None


def read(path: str | list[str]) -> list[Any]:
    """The layers of a file or a folder."""
    import napari

    from napari_spacetime.actions.opening import all_layers
    from napari_spacetime.actions.volume_view import make_room

    path = path[0] if isinstance(path, list) else path
    viewer = napari.current_viewer()
    layers: list[Any]
    if Path(path).is_dir() and io.is_result(path):
        from napari_spacetime.actions.recovery import protect_painting
        from napari_spacetime.actions.restoring import saved_layers

        layers = saved_layers(path, viewer.layers if viewer else ())
        volumes = [layer.data for layer in layers]
        if viewer is not None:
            protect_painting(viewer)
        if hasattr(viewer, "window"):
            from napari_spacetime.widgets.common.keeping import keep_watch

            keep_watch(viewer)
    else:
        layers = all_layers(path)
        volumes = [data for data, _, _ in layers]
    if viewer is not None:
        make_room(viewer, volumes)
    return layers
