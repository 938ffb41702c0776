"""Scoring one Labels layer against another, and tuning a grouping on the score."""

from dataclasses import dataclass, replace
from typing import Any, Self

import pandas as pd
from napari.components import ViewerModel
from napari.layers import Labels, Layer

from napari_spacetime import evaluation
from napari_spacetime.actions.layers import layer_data, put_layers, tag_of
from napari_spacetime.actions.paintable import paintable
from napari_spacetime.actions.source import LayerSource, find_source, read_source, source_layer, unwrap
from napari_spacetime.core.arguments import public
from napari_spacetime.core.clip import Clip, as_clip
from napari_spacetime.core.parts import part_under
from napari_spacetime.core.progress import Progress, silent
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.evaluation.labelling import Labelling, as_labelling
from napari_spacetime.tracking.given import parents_in

BOUNDARY_COLOURS = {"matched": "#35e0a1", "missed": "#ffd21f", "spurious": "#ff4fd8"}
"""In the order of the boundary map's values."""


def is_scorable(layer: Layer) -> bool:
    """Whether a layer holds labels over time, other than a grouping's overview or the boundaries of a score."""
    tag = tag_of(layer)
    if tag is None:
        return isinstance(layer, Labels) and layer.ndim >= 3
    is_guide = tag.role in ("overview", "boundaries")
    return isinstance(layer, Labels) and len(tag.volume.shape) == 3 and not is_guide


def _read(layer: Layer, role: str) -> tuple[Labelling, LayerSource]:
    """A layer as it is now, the user's painting included."""
    if not is_scorable(layer):
        raise SpacetimeError(f"Choose a Labels layer that spans time as the {role}.")
    tag = tag_of(layer)
    if tag is None:
        source, features = read_source(layer), unwrap(layer).features
        named = features.set_index("index") if "index" in features else features
        names = named["name"].astype(str).to_dict() if "name" in named else {}
        return Labelling(as_clip(source.clip).data, names=names), source
    if tag.kind == "annotation" or (tag.role == "objects" and not tag.is_painted):
        return as_labelling(tag.result, role), tag.source
    return Labelling(tag.volume, tag.geometry, parents=parents_in(tag.result)), tag.source


@dataclass(frozen=True, eq=False)
class Comparison:
    """A result and its truth. It holds no layer, so its methods may run on any thread."""

    result: Labelling
    truth: Labelling
    radius: float
    source: LayerSource
    """What the result was made from, with its frames if they are open."""
    grouping: Any
    """The result, if it is a grouping."""
    same_source: bool
    other_clip: bool
    """Whether the two were made on different image layers, which may be a slip."""

    @classmethod
    def of_layers(cls, viewer: ViewerModel, layer: Layer, truth: Layer, radius: float = evaluation.RADIUS) -> Self:
        """Read both layers."""
        (found, source), (true, true_source) = _read(layer, "result"), _read(truth, "truth")
        if unwrap(layer) is unwrap(truth):
            raise SpacetimeError("The result and the truth are the same layer; choose another for one of them.")
        tag, both_ours = tag_of(layer), bool(found.geometry and true.geometry)
        origin, true_origin = source_layer(viewer, source), source_layer(viewer, true_source)
        other_clip = both_ours and None not in (origin, true_origin) and origin is not true_origin
        same_size = source.shape is not None and source.shape == true_source.shape
        # A layer of the user's own says nothing of where it lies, so it has to cover its partner or the whole clip.
        if not (both_ours or same_size or found.shape == true.shape):
            raise SpacetimeError(f"“{layer.name}” has the shape {found.shape} and “{truth.name}” has {true.shape}.")
        grouping = tag.result if tag and tag.kind == "grouping" else None
        source = find_source(viewer, source if found.geometry or not true.geometry else true_source)
        return cls(found, true, radius, source, grouping, same_size, other_clip)

    def score(self, progress: Progress = silent) -> evaluation.Scores:
        """All scores."""
        return evaluation.score(self.result, self.truth, progress=progress, **self._options)

    @property
    def _options(self) -> dict[str, Any]:
        return {"radius": self.radius, "same_source": self.same_source}

    def curves(self, over: str, progress: Progress = silent) -> pd.DataFrame:
        """The grouping's tuning curves over "granularity" or, with the paper's preset, over "range_bandwidth"."""
        if self.grouping is None:
            raise SpacetimeError("Tuning needs the regions of a grouping as the result.")
        if over == "granularity":
            return evaluation.granularity_curve(self.grouping, self.truth, progress=progress, **self._options)
        return evaluation.bandwidth_curves(self._clip(), self.truth, progress=progress, **self._options)

    def adopt(self, settings: dict[str, Any], progress: Progress = silent) -> Self:
        """The same comparison for the grouping that a point of the curves stands for."""
        from napari_spacetime.grouping import group

        if settings.keys() == {"granularity"}:
            grouping = self.grouping.regroup(settings["granularity"])
        else:
            grouping = group(self._clip(), progress=progress, **settings)
        return replace(self, result=as_labelling(grouping, "result"), grouping=grouping)

    def _clip(self) -> Clip:
        """The part of the clip that the grouping covers."""
        if self.source.clip is None:
            raise SpacetimeError(f"Open the clip “{self.source.name}” first: this curve groups it again.")
        return part_under(self.source.clip, self.grouping.geometry, self.grouping.shape)


def show_boundaries(viewer: ViewerModel, source: LayerSource, scores: evaluation.Scores) -> list[Layer]:
    """Show matched, missed and spurious boundaries, in the layer of the last score on the same clip if there is one."""
    features = pd.DataFrame({"index": range(4), "boundary": ["", *BOUNDARY_COLOURS]})
    style: dict[str, Any] = {"features": features, "colormap": ["#00000000", *BOUNDARY_COLOURS.values()], "opacity": 1}
    spec = layer_data("labels", "boundaries", paintable(scores.boundaries), source=source, result=scores, **style)
    (layer,) = put_layers(viewer, [spec])
    layer.visible = True
    return [layer]


@public
def score_layer(
    viewer: ViewerModel, layer: Layer, truth: Layer, *, radius: float = evaluation.RADIUS, progress: Progress = silent
) -> list[Layer]:
    """Score the Labels `layer` against `truth`, and add a layer of matched, missed and spurious boundaries.

    `result_of` that layer gives the `Scores`.

    Parameters
    ----------
    viewer : ViewerModel
    layer, truth : Labels layer
    radius : float
        How far a boundary may lie from a true one and still match it, in pixels.
    progress : callable, optional

    Returns
    -------
    list of Layer

    Examples
    --------
    >>> viewer = ViewerModel()
    >>> found, truth = (viewer.add_labels(np.ones((3, 8, 8), int)) for _ in range(2))
    >>> actions.result_of(score_layer(viewer, found, truth)[0]).summary["mean_iou"]
    1.0
    """
    comparison = Comparison.of_layers(viewer, layer, truth, radius)
    return show_boundaries(viewer, comparison.source, comparison.score(progress))
