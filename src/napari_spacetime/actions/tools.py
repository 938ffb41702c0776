"""The tools, from an image layer to result layers."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from napari.components import ViewerModel
from napari.layers import Layer

from napari_spacetime.actions.appearance import EXTRAS
from napari_spacetime.actions.job import Job
from napari_spacetime.actions.layers import layers_of, result_of
from napari_spacetime.actions.regions import with_labels, with_masks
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
    >>> viewer = ViewerModel()
    >>> layer = viewer.add_image(scenes.make("currents", size=0.2, frames=8).stack)
    >>> len(compute_energy(viewer, layer, frames=(0, 6)))
    6
    """
    layers = layers_of(viewer, result_of(_run_tool("energy", viewer, layer, **options)[0]))
    return [layers[name] for name in CHANNELS]


@public
def group_regions(viewer: ViewerModel, layer: Layer, **options: Any) -> list[Layer]:
    """Add the regions of `st.group` to a viewer.

    Parameters
    ----------
    viewer : ViewerModel
    layer : Layer
    **options
        As for `compute_energy`.

    Returns
    -------
    list of Layer
        The regions, as Labels with a features table, and then a hidden overview that is coloured by direction and kind.

    Examples
    --------
    >>> viewer = ViewerModel()
    >>> layer = viewer.add_image(scenes.make("currents", size=0.2, frames=8).stack)
    >>> regions = group_regions(viewer, layer, fps=25)[0]
    >>> "speed" in regions.features
    True
    """
    return _run_tool("grouping", viewer, layer, **options)[::-1]


@public
def discover_objects(viewer: ViewerModel, layer: Layer, *, extras: Iterable[str] = (), **options: Any) -> list[Layer]:
    """Add what `st.discover` finds to a viewer.

    Parameters
    ----------
    viewer : ViewerModel
    layer : Layer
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
    >>> viewer = ViewerModel()
    >>> layer = viewer.add_image(scenes.make("room", size=0.25).stack)
    >>> discover_objects(viewer, layer, fps=10)[0].data.shape
    (320, 60, 80)
    """
    if unknown := set(extras := tuple(extras)) - set(EXTRAS):
        raise SpacetimeError(f"There is no extra layer {min(unknown)!r}; the extras are {', '.join(EXTRAS)}.")
    return _run_tool("discovery", viewer, layer, extras=extras, **options)[::-1]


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
    >>> viewer = ViewerModel()
    >>> layer = viewer.add_image(scenes.make("currents", size=0.2, frames=8).stack)
    >>> regions = set_granularity(viewer, group_regions(viewer, layer)[0], 0.8)[0]
    >>> result_of(regions).settings.granularity
    0.8
    """
    grouping = result_of(layer)
    if getattr(grouping, "kind", None) != "grouping":
        raise SpacetimeError(f"The layer “{layer.name}” shows no grouping.")
    return replace_result(viewer, grouping, grouping.regroup(granularity))[::-1]


@public
def track_masks(viewer: ViewerModel, layer: Layer, masks: Layer, **options: Any) -> list[Layer]:
    """Run `track` on an image layer and a layer of its masks, which is then hidden.

    Parameters
    ----------
    viewer : ViewerModel
    layer : Layer
    masks : Labels layer
        Any masks, or the regions of a grouping, with any painted corrections.
    **options
        As for `compute_energy`, such as `count`.

    Returns
    -------
    list of Layer
        The masks in their tracks' colours, and then their paths, with the divisions as the layer's graph.

    Examples
    --------
    >>> viewer, cells = ViewerModel(), np.ones((3, 16, 16), int)
    >>> [layer.name for layer in track_masks(viewer, viewer.add_image(cells, name="dish"), viewer.add_labels(cells))]
    ['tracked · dish', 'paths · dish']
    """
    layers = _run_tool("tracks", viewer, layer, finish=partial(with_masks, layer=masks), **options)
    masks.visible = masks in layers
    return layers[::-1]


@public
def map_rhythm(viewer: ViewerModel, layer: Layer, **options: Any) -> list[Layer]:
    """Add the maps of `rhythm` to an image layer.

    Parameters
    ----------
    viewer : ViewerModel
    layer : Layer
    **options
        As for `compute_energy`.

    Returns
    -------
    list of Layer
        Frequency, amplitude, phase and activity. Only the first is visible.

    Examples
    --------
    >>> viewer = ViewerModel()
    >>> map_rhythm(viewer, viewer.add_image(np.ones((20, 16, 16)), name="dish"), fps=100)[0].name
    'frequency (Hz) · dish'
    """
    return _run_tool("rhythm", viewer, layer, **options)[::-1]


@public
def compute_velocity(viewer: ViewerModel, layer: Layer, **options: Any) -> list[Layer]:
    """Add the field of `velocity` to an image layer.

    Parameters
    ----------
    viewer : ViewerModel
    layer : Layer
    **options
        As for `compute_energy`.

    Returns
    -------
    list of Layer
        Vectors and speed in each frame, their hidden means, and with `steady=True` the steadied clip.
        A clip with nothing to follow gets no Vectors layers.

    Examples
    --------
    >>> viewer = ViewerModel()
    >>> compute_velocity(viewer, viewer.add_image(np.ones((3, 16, 16)), name="dish"))[0].name
    'speed (px/frame) · dish'
    """
    return _run_tool("velocity", viewer, layer, **options)[::-1]


@public
def measure_regions(
    viewer: ViewerModel, layer: Layer, labels: Layer | None = None, *, zones: Layer | None = None, **options: Any
) -> list[Layer]:
    """Run `measure` on an image layer. `result_of` the first new layer has the tables.

    Parameters
    ----------
    viewer : ViewerModel
    layer : Layer
    labels : Labels or Shapes layer, optional
        What to measure, with any painted corrections. By default, the whole frame. Shapes are numbered from 1, and
        hold in every frame. So do labels that were painted in only one.
    zones : Shapes layer, optional
        Places in which each label's time is counted. They may overlap, and go by a feature "name", or else by number.
    **options
        As for `compute_energy`.

    Returns
    -------
    list of Layer
        The outlines of what was measured and, if anything travels, its tracks; if anything contracts, a map of when.

    Examples
    --------
    >>> viewer = ViewerModel()
    >>> clip, box = viewer.add_image(np.ones((3, 16, 16))), viewer.add_shapes([[[2, 2], [6, 9]]])
    >>> measure_regions(viewer, clip, box)[0].features["index"].tolist()
    [1]
    """
    return _run_tool("measurement", viewer, layer, finish=partial(with_labels, layer=labels, zones=zones), **options)


def _run_tool(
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
    return list(present(viewer, finish(Job(kind, source, settings, part)).run(progress, extras)))
