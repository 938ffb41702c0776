"""The tools, from an image layer to result layers."""

from collections.abc import Callable, Iterable
from typing import Any

from napari.components import ViewerModel
from napari.layers import Layer

from napari_spacetime.actions.job import Job
from napari_spacetime.actions.layers import layers_of, result_of
from napari_spacetime.actions.results import present, replace_result
from napari_spacetime.actions.source import read_source
from napari_spacetime.core.progress import Progress, silent
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.settings.energy import CHANNELS


def compute_energy(viewer: ViewerModel, layer: Layer, **options: Any) -> list[Layer]:
    """Add the six channels of `oriented_energy` as coloured layers on the image `layer`, and return them.

    They are hidden at first. A seventh layer shows motion in the colour of its direction, and flicker, over the clip.

    Options are the tool's settings, and these, which all tools take:

    - `fps` and `pixel_size` (in micrometres): the calibration, if the layer has none or a wrong one.
    - `time_axis` and `indices` (`{axis: index}`, or "max" or "mean"): the clip within a layer of more than three axes.
    - `frames` (start, stop), `crop` (top, bottom, left, right) and `downscale`: a part of the clip.
    - `progress`: the callback of the tool.

    A rerun shows its result in the layers of the last run, unless those were edited or renamed.
    """
    layers = layers_of(viewer, result_of(run_tool("energy", viewer, layer, **options)[0]))
    return [layers[name] for name in CHANNELS]


def group_regions(viewer: ViewerModel, layer: Layer, **options: Any) -> list[Layer]:
    """Add the regions of `group` as Labels with a features table, and a hidden overview by direction and kind.

    Returns the two layers in that order. Options are as for `compute_energy`.
    """
    return run_tool("grouping", viewer, layer, **options)[::-1]


def discover_objects(viewer: ViewerModel, layer: Layer, *, extras: Iterable[str] = (), **options: Any) -> list[Layer]:
    """Add what `discover` finds: the visible objects, their whole masks, the foreground and the background.

    Returns the layers in that order. Masks that overlap are in different layers. `extras` may name "clusters",
    "appearances", "reconstruction", "movers" and "violations". Other options are as for `compute_energy`.
    """
    return run_tool("discovery", viewer, layer, extras=extras, **options)[::-1]


def set_granularity(viewer: ViewerModel, layer: Layer, granularity: float) -> list[Layer]:
    """Relabel the grouping that `layer` shows, with no new run. Returns its layers as `group_regions` does."""
    grouping = result_of(layer)
    if getattr(grouping, "kind", None) != "grouping":
        raise SpacetimeError(f"The layer “{layer.name}” shows no grouping.")
    return replace_result(viewer, grouping, grouping.regroup(granularity))[::-1]


def run_tool(
    kind: str,
    viewer: ViewerModel,
    layer: Layer,
    *,
    fps: float | str | None = None,
    pixel_size: float | str | tuple[float, float] | None = None,
    time_axis: int | None = None,
    indices: dict[int, int | str] | None = None,
    progress: Progress = silent,
    extras: Iterable[str] = (),
    finish: Callable[[Job], Job] = lambda job: job,
    **settings: Any,
) -> list[Layer]:
    """Run the tool that makes a `kind`, and return its layers, bottom first. `finish` may add to the job."""
    part: dict[str, Any] = {name: settings.pop(name) for name in ("frames", "crop", "downscale") if name in settings}
    source = read_source(layer, time_axis=time_axis, indices=indices, fps=fps, pixel_size=pixel_size)
    return list(present(viewer, finish(Job(kind, source, settings, part)).run(progress, tuple(extras))))
