"""Teaching Grouping from what was mended or annotated in a viewer."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Layer

from napari_spacetime.actions.layers import LayerData, Tag, layer_data, tags_on
from napari_spacetime.actions.paintable import Paintable
from napari_spacetime.actions.source import LayerSource, read_source
from napari_spacetime.core.arguments import public
from napari_spacetime.core.clip import as_clip
from napari_spacetime.core.lazy import LazyVolume, fetch
from napari_spacetime.core.progress import Progress, silent
from napari_spacetime.errors import SpacetimeError

if TYPE_CHECKING:
    from napari_spacetime.grouping import Model
    from napari_spacetime.grouping.model.lessons import Lesson


def _painted_frames(tag: Tag) -> list[int]:
    if isinstance(tag.volume, Paintable):
        return sorted(tag.volume.painted)
    return [t for t, frame in enumerate(tag.volume) if not np.array_equal(frame, fetch(tag.result.labels, t))]


def _lessons(viewer: ViewerModel, source: LayerSource, most: int) -> Iterator["Lesson"]:
    from napari_spacetime.teaching.lessons import evenly, frames_shown, from_annotation, from_mended

    clip = as_clip(source.clip)
    for tag in tags_on(viewer, source).values():
        kind = tag.kind if tag.source.placement.axes == source.placement.axes else None
        if kind == "grouping" and tag.role == "regions" and tag.is_painted:
            for t in evenly(_painted_frames(tag), most):
                yield from_mended(clip, tag.result, t, fetch(tag.volume, t))
        elif kind == "annotation" and tag.volume is tag.result.labels and frames_shown(tag.result):
            yield from_annotation(clip, tag.result, most)


def lessons_on(viewer: ViewerModel, sources: Sequence[LayerSource]) -> list["Lesson"]:
    """One for each clip on which a grouping was painted, in hidden layers too, or that has an annotation."""
    from napari_spacetime.grouping.model.fitting import MAX_FRAMES
    from napari_spacetime.teaching.lessons import joined

    found = [list(_lessons(viewer, source, max(MAX_FRAMES // len(sources), 1))) for source in sources]
    if not any(found):
        raise SpacetimeError("There is nothing to teach yet: mend one frame of the regions, or annotate the clip.")
    return [joined(lessons) for lessons in found if lessons]


def _one_frame(frame: np.ndarray, t: int, start: int, stop: int) -> np.ndarray:
    return frame * (np.arange(start, stop) == t)[:, None, None]


def learn(
    lessons: Sequence["Lesson"], source: LayerSource, t: int, progress: Progress
) -> tuple["Model", LayerData | None]:
    """The model, and a layer with its answer for frame `t` of `source` if the last lesson is of that clip."""
    from napari_spacetime.grouping.model.applying import preview
    from napari_spacetime.grouping.model.fitting import fit

    (model, reading), clip = fit(lessons, progress), as_clip(source.clip)
    if lessons[-1].clip.data is not clip.data:
        return model, None
    frame = preview(model, reading, t, clip.shape[1:]).astype(np.uint16)
    volume = LazyVolume(partial(_one_frame, frame, t), clip.shape, frame.dtype)
    style: dict[str, Any] = {"replaceable": False, "editable": False, "opacity": 0.55}
    return model, layer_data("labels", "taught frame", volume, source=source, geometry=clip.geometry, **style)


@public
def teach_grouping(viewer: ViewerModel, layers: Layer | list[Layer], *, progress: Progress = silent) -> "Model":
    """Teach a model from the frames of groupings that were painted on, and from annotations.

    A frame that was painted on counts as complete and right. Give the model to `group_regions` as `model`.

    Parameters
    ----------
    viewer : ViewerModel
    layers : Layer or list of Layer
        The image layer of each clip to learn from.
    progress : callable, optional

    Returns
    -------
    Model

    Examples
    --------
    >>> viewer, scene = ViewerModel(), scenes.make("nuclei", size=0.2, frames=6)
    >>> image = viewer.add_image(scene.stack)
    >>> regions = actions.group_regions(viewer, image)[0]
    >>> regions.data[3] = np.where(scene.truth[3] > 1, scene.truth[3] + 100, 0)
    >>> teach_grouping(viewer, image)
    <Model of things, from 1 frame>
    """
    from napari_spacetime.grouping.model.fitting import fit

    images = layers if isinstance(layers, list | tuple) else [layers]
    return fit(lessons_on(viewer, list(map(read_source, images))), progress)[0]
