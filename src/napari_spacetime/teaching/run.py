"""Teaching from annotations."""

from typing import Any

from napari_spacetime.annotation.document import Document
from napari_spacetime.annotation.result import Annotation
from napari_spacetime.core.arguments import public, wrong_type
from napari_spacetime.core.clip import as_clip
from napari_spacetime.core.progress import Progress, silent
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.grouping.model.fitting import MAX_FRAMES, fit
from napari_spacetime.grouping.model.model import Model
from napari_spacetime.signals.energy.filters import MIN_FRAMES
from napari_spacetime.teaching.lessons import from_annotation


@public
def teach(
    stack: Any,
    annotation: Annotation | list[Annotation],
    *,
    fps: float | str | None = None,
    pixel_size: float | str | tuple[float, float] | None = None,
    progress: Progress = silent,
) -> Model:
    """Learn what you mean from a few labelled frames, for `group` to find in the rest of the clip and in others.

    A checked frame is complete: what has no label there is background. In other frames only strokes count, and labels
    that were drawn if no frame is checked; for the rest of those frames, the untaught answer stands in.

    Parameters
    ----------
    stack : Clip or array_like, or a list of them
        (t, y, x) or (t, y, x, 3), of five frames or more.
    annotation : Annotation, or a list with one for each clip
        Give each single thing a label of its own. The names of labels become the `class` column of a grouping's table.
        To teach by correcting a grouping, start from `Annotation.from_labels(grouping)`, and check the mended frame.
    fps : float or str, optional
        Frames a second, or a text such as "10 min".
    pixel_size : float, str or (float, float), optional
        In micrometres, or a text such as "650 nm". The model adapts to a clip that states others than these two.
    progress : callable, optional
        Called with a stage and the share that is done. It may raise `Cancelled`.

    Returns
    -------
    Model

    Notes
    -----
    One label on a large patch is an area, such as a tissue or a colony. One label on many small patches is a class of
    things. Of over 48 frames in all, an even choice is taught.

    Examples
    --------
    >>> scene = scenes.make("nuclei", size=0.2, frames=6)
    >>> truth = st.Annotation.from_labels(scene.truth - 1, checked=[3])
    >>> st.group(scene.clip, model=teach(scene.clip, truth)).model
    <Model of things, from 1 frame>
    """
    several = isinstance(annotation, list | tuple)
    annotations: Any = annotation if several else [annotation]
    stacks = stack if several else [stack]
    for one in annotations:
        if not isinstance(one, Document):
            wanted = "an Annotation, such as Annotation.from_labels(labels, checked=[frame])"
            raise SpacetimeError(wrong_type("annotation", wanted, one))
    if not isinstance(stacks, list | tuple) or not 0 < len(stacks) == len(annotations) <= MAX_FRAMES:
        raise SpacetimeError(f"Give a list of 1 to {MAX_FRAMES} clips, and a list with an annotation for each.")
    clips = [as_clip(one, fps=fps, pixel_size=pixel_size, min_frames=MIN_FRAMES) for one in stacks]
    most = MAX_FRAMES // len(clips)
    return fit([from_annotation(clip, one, most) for clip, one in zip(clips, annotations, strict=True)], progress)[0]
