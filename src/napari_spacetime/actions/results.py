"""Showing whole results in a viewer."""

from collections.abc import Iterator
from typing import Any

from napari.components import ViewerModel
from napari.layers import Layer
from napari.utils.events import EventEmitter

from napari_spacetime.actions.appearance import describe
from napari_spacetime.actions.layers import (
    LayerData,
    is_edited,
    layers_of,
    put_layer,
    put_layers,
    spec_tag,
    tag_of,
    tags_on,
)
from napari_spacetime.actions.recovery import protect, protect_painting
from napari_spacetime.actions.recovery_folders import is_correctable
from napari_spacetime.actions.source import LayerSource, read_source, unwrap
from napari_spacetime.core.arguments import public
from napari_spacetime.core.result import Result
from napari_spacetime.errors import SpacetimeError

results_changed = EventEmitter(type_name="results_changed")
"""Emitted when layers have come to show another result, of which napari's own events say nothing."""


def present(viewer: ViewerModel, specs: list[LayerData]) -> Iterator[Layer]:
    """Show the layers of a new run one by one, and take other results on the same clip out of the way."""
    viewer, new = unwrap(viewer), spec_tag(specs[0])
    protect_painting(viewer)
    layers = []
    for layer in put_layers(viewer, specs):
        layers.append(layer)
        yield layer
    for layer, old in tags_on(viewer, new.source).items():
        if old.result is new.result or not (old.replaceable and new.replaceable):
            continue
        if old.is_part and not new.is_part and type(old.result) is type(new.result) and not is_edited(layer):
            viewer.layers.remove(layer)
        else:
            layer.visible = False
    if not any(layer.visible for layer in layers):
        for layer, (_, keywords, _) in zip(layers, specs, strict=True):
            layer.visible = keywords.get("visible", True)
    if layers[-1] in viewer.layers:
        viewer.layers.selection.active = layers[-1]
    results_changed()


@public
def show_result(viewer: ViewerModel, result: Result, layer: Layer | None = None) -> list[Layer]:
    """Add the layers of a result from a script or a file.

    Parameters
    ----------
    viewer : ViewerModel
    result : Result
    layer : Layer, optional
        The image layer that it was computed from, on which it is then placed.

    Returns
    -------
    list of Layer
        Bottom first.

    Examples
    --------
    >>> viewer = ViewerModel()
    >>> layer = viewer.add_image(scenes.make("currents", size=0.2, frames=8).stack)
    >>> show_result(viewer, st.group(layer.data), layer)[-1].data.shape
    (8, 48, 64)
    """
    source = LayerSource.of_geometry("clip", result.geometry) if layer is None else read_source(layer)
    return list(present(viewer, describe(result, source)))


def _shown(viewer: ViewerModel, result: Any) -> tuple[dict[str, Layer], LayerSource]:
    layers = layers_of(viewer, result)
    for tag in filter(None, map(tag_of, layers.values())):
        return layers, tag.source
    raise SpacetimeError("That result's layers are no longer in the viewer.")


@public
def replace_result(viewer: ViewerModel, old: Any, new: Result) -> list[Layer]:
    """Show one result in the layers of another. Layers that were painted on are kept, and hidden.

    From then on, a rerun leaves the layers of a discovery or of tracks alone, and they survive a crash until saved.

    Parameters
    ----------
    viewer : ViewerModel
    old, new : Result
        The result on show, and the one to show instead, such as a correction of it.

    Returns
    -------
    list of Layer
        Bottom first.

    Examples
    --------
    >>> viewer = ViewerModel()
    >>> layer = viewer.add_image(scenes.make("currents", size=0.2, frames=8).stack)
    >>> old = actions.result_of(actions.group_regions(viewer, layer)[0])
    >>> new = old.regroup(0.8)
    >>> actions.result_of(replace_result(viewer, old, new)[-1]) is new
    True
    """
    layers, source = _shown(viewer, old)
    specs = describe(new, source, layers, corrected=is_correctable(new))
    vars(new)["history"] = old.history  # saving it updates what `old` was saved as
    if is_correctable(new):  # first, so that the loss of the old version's layers is not taken for a deletion
        protect(viewer, new, corrected=True)
    shown = list(put_layers(viewer, specs, layers))
    for layer in layers_of(viewer, old).values() if new is not old else ():
        layer.visible = False
    protect(viewer, new, corrected=False)
    results_changed()
    return shown


@public
def show_extra(viewer: ViewerModel, result: Any, role: str) -> list[Layer]:
    """Show one of a result's layers that is optional, hidden or deleted.

    Parameters
    ----------
    viewer : ViewerModel
    result : Result
        One that the viewer shows.
    role : str
        What the layer shows, such as "flicker", "whole masks" or one of the `extras` of `discover_objects`.

    Returns
    -------
    list of Layer

    Examples
    --------
    >>> viewer = ViewerModel()
    >>> layer = viewer.add_image(scenes.make("currents", size=0.2, frames=8).stack)
    >>> energy = actions.result_of(actions.compute_energy(viewer, layer)[0])
    >>> show_extra(viewer, energy, "flicker")[0].visible
    True
    """
    viewer = unwrap(viewer)
    layers, source = _shown(viewer, result)
    if role not in layers:
        active = viewer.layers.selection.active
        corrected = any(tag.corrected for tag in map(tag_of, layers.values()) if tag)
        specs = describe(result, source, (role, *layers), corrected)
        roles = [spec_tag(spec).role for spec in specs]
        for at, name in enumerate(roles):
            if name.startswith(role) and name not in layers:
                layers[name] = put_layer(viewer, specs[at])
                above = [layers[other] for other in roles[at + 1 :] if other in layers]
                if above:
                    viewer.layers.move(len(viewer.layers) - 1, min(map(viewer.layers.index, above)))
        viewer.layers.selection.active = active
    wanted = [layer for name, layer in layers.items() if name.startswith(role)]
    if not wanted:
        raise SpacetimeError(f"This result has no layer {role!r}.")
    for layer in wanted:
        layer.visible = True
    return wanted
