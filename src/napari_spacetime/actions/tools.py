"""The tools, from an image layer to result layers."""

from collections.abc import Callable, Iterable
from typing import Any

from napari.components import ViewerModel
from napari.layers import Layer

from napari_spacetime.actions.job import Job
from napari_spacetime.actions.layers import layers_of, result_of
from napari_spacetime.actions.results import present, replace_result
from napari_spacetime.actions.source import read_source
from napari_spacetime.core.arguments import public
from napari_spacetime.core.progress import Progress, silent
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.settings.energy import CHANNELS


@public
def compute_energy(viewer: ViewerModel, layer: Layer, **options: Any) -> list[Layer]:
    """Add the six channels of `st.oriented_energy` to a viewer, as coloured layers.

    They are hidden at first. A seventh layer shows motion in the colour of its direction, and flicker, over the clip.
    A rerun shows its result in the layers of the last run, unless those were edited or renamed.

    Parameters
    ----------
    viewer : ViewerModel
    layer : Layer
        The image layer with the clip.
    **options
        The tool's settings, and these, which every action that runs a tool takes:

        - `fps` and `pixel_size` (in micrometres): the calibration, if the layer has none or a wrong one.
        - `time_axis` and `indices` (`{axis: index}`, or "max" or "mean"): the clip within a layer of over three axes.
        - `frames` (start, stop), `crop` (top, bottom, left, right) and `downscale`: a part of the clip.
        - `progress`: the callback of the tool.

    Returns
    -------
    list of Layer
        In the order of `st.CHANNELS`.

    Examples
    --------
    >>> from napari.components import ViewerModel
    >>> viewer = ViewerModel()  # or napari.Viewer()
    >>> layer = viewer.add_image(scenes.make("currents", size=0.2, frames=8).stack)
    >>> len(compute_energy(viewer, layer, frames=(0, 6)))
    6
    """
    layers = layers_of(viewer, result_of(run_tool("energy", viewer, layer, **options)[0]))
    return [layers[name] for name in CHANNELS]


@public
def group_regions(viewer: ViewerModel, layer: Layer, **options: Any) -> list[Layer]:
    """Add the regions of `st.group` to a viewer.

    Parameters
    ----------
    viewer : ViewerModel
    layer : Layer
        The image layer with the clip.
    **options
        As for `compute_energy`.

    Returns
    -------
    list of Layer
        The regions, as Labels with a features table, and then a hidden overview that is coloured by direction and kind.

    Examples
    --------
    >>> from napari.components import ViewerModel
    >>> viewer = ViewerModel()  # or napari.Viewer()
    >>> layer = viewer.add_image(scenes.make("currents", size=0.2, frames=8).stack)
    >>> regions = group_regions(viewer, layer, fps=25)[0]
    >>> "speed" in regions.features
    True
    """
    return run_tool("grouping", viewer, layer, **options)[::-1]


@public
def discover_objects(viewer: ViewerModel, layer: Layer, *, extras: Iterable[str] = (), **options: Any) -> list[Layer]:
    """Add what `st.discover` finds to a viewer.

    Parameters
    ----------
    viewer : ViewerModel
    layer : Layer
        The image layer with the clip.
    extras : iterable of str
        Further layers: any of "clusters", "appearances", "reconstruction", "movers" and "violations".
    **options
        As for `compute_energy`.

    Returns
    -------
    list of Layer
        The visible objects, their whole masks, the foreground and the background, in that order. Masks that overlap
        are in different layers.

    Examples
    --------
    >>> from napari.components import ViewerModel
    >>> viewer = ViewerModel()  # or napari.Viewer()
    >>> layer = viewer.add_image(scenes.make("room", size=0.25).stack)
    >>> discover_objects(viewer, layer, fps=10)[0].data.shape
    (320, 60, 80)
    """
    return run_tool("discovery", viewer, layer, extras=extras, **options)[::-1]


@public
def set_granularity(viewer: ViewerModel, layer: Layer, granularity: float) -> list[Layer]:
    """Show a grouping with fewer or more regions, with no new run.

    Parameters
    ----------
    viewer : ViewerModel
    layer : Layer
        One that shows a grouping.
    granularity : float
        From 0, the coarsest, to 1, the finest.

    Returns
    -------
    list of Layer
        As from `group_regions`.

    Examples
    --------
    >>> from napari.components import ViewerModel
    >>> viewer = ViewerModel()  # or napari.Viewer()
    >>> layer = viewer.add_image(scenes.make("currents", size=0.2, frames=8).stack)
    >>> regions = set_granularity(viewer, group_regions(viewer, layer)[0], 0.8)[0]
    >>> result_of(regions).settings.granularity
    0.8
    """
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
