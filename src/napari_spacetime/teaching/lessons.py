"""What an annotation, or a grouping that was painted on, has to teach."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from scipy import ndimage as ndi

from napari_spacetime.annotation.document import Document
from napari_spacetime.annotation.editing import matching_clip
from napari_spacetime.annotation.strokes import paint_strokes
from napari_spacetime.core.clip import Clip
from napari_spacetime.core.lazy import fetch
from napari_spacetime.core.regrid import Regridding
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.grouping.model.lessons import UNSAID, Lesson, Shown
from napari_spacetime.grouping.result import Grouping

Item = TypeVar("Item")

_CRUMB = 0.1
"""A part of a painted label that is under this share of its largest part is what an eraser left, and no thing."""


def evenly(items: Sequence[Item], most: int) -> list[Item]:
    """At most so many of the `items`, from first to last."""
    return [items[k] for k in np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]


def frames_shown(annotation: Document) -> list[int]:
    """Those checked, stroked or drawn. Beside checked frames, drawn ones may be half done, and are left out."""
    frames = np.flatnonzero(annotation.checked).tolist()
    frames = frames or [t for t in range(annotation.shape[0]) if annotation.ledger.contents(t).drawn]
    return sorted({*frames, *(stroke.frame for stroke in annotation.strokes)})


def _shown(annotation: Document, t: int) -> Shown:
    labels = annotation.ledger.read(t).astype(np.int64)
    if annotation.checked[t]:
        return Shown(t, labels)
    stroked = paint_strokes(annotation.strokes, t, labels.shape)
    drawn = np.where(np.isin(labels, list(annotation.ledger.contents(t).drawn)), labels, UNSAID)
    strokes = (stroked != UNSAID) & (stroked != drawn)
    return Shown(t, np.where(strokes, stroked, drawn), strokes)


def from_annotation(clip: Clip, annotation: Document, most: int) -> Lesson:
    """At most so many frames. A checked one is complete; of any other, only the strokes and the drawn labels count."""
    clip, source = matching_clip(annotation, clip), annotation.geometry.source
    if source and source.path and source.same_footage(clip.geometry.source) is False:
        raise SpacetimeError(f"The annotation of {annotation.name} is of other footage than {clip.name}.")
    if not (frames := frames_shown(annotation)):
        raise SpacetimeError(
            f"The annotation of {annotation.name} has nothing to teach; check a frame or draw strokes."
        )
    return Lesson(clip, [_shown(annotation, t) for t in evenly(frames, most)], annotation.classes)


def from_mended(clip: Clip, grouping: Grouping, t: int, mended: np.ndarray) -> Lesson:
    """Frame `t` of a `grouping` of some part of the clip, which is right now that it has been painted to `mended`.

    Where the painting has left a thing's label in several patches, each is a thing.
    """
    regions, mended = grouping.regions.set_index("label"), mended.astype(np.int64)
    things, names = regions["thing"].to_dict(), regions["class"].to_dict() if "class" in regions else {}
    computed = fetch(grouping.labels, t)
    changed, spare = mended != computed, max(mended.max(), regions.index.max()) + 1
    mended[np.isin(mended, regions.index[~regions["alive"]])] = 0
    for label in np.union1d(mended[changed], computed[changed]).tolist():
        if label and things.get(label, True):
            patches = ndi.label(mended == label, np.ones((3, 3)))[0]
            sizes = np.bincount(patches.ravel())[1:]
            for patch in np.argsort(-sizes)[1:].tolist():
                mended[patches == patch + 1] = spare if sizes[patch] > _CRUMB * sizes.max() else UNSAID
                names[spare], spare = names.get(label, ""), spare + 1
    grid = Regridding(grouping.shape, grouping.geometry, clip.shape, clip.geometry)
    at = t + grouping.geometry.origin[0] - clip.geometry.origin[0]
    return Lesson(clip, [Shown(at, grid.picture(mended, UNSAID))], names, things)


def joined(lessons: Sequence[Lesson]) -> Lesson:
    """One from several of one clip, whose labels are numbered apart. Of two versions of a frame, the later counts."""
    frames, names, things, first = dict[int, Shown](), dict[int, str](), dict[int, bool](), 0
    for lesson in lessons:
        for shown in lesson.frames:
            frames[shown.t] = shown._replace(labels=np.where(shown.labels > 0, shown.labels + first, shown.labels))
        names |= {label + first: name for label, name in lesson.names.items()}
        things |= {label + first: thing for label, thing in lesson.things.items()}
        first = max([first, *names, *things, *(int(shown.labels.max()) for shown in frames.values())])
    return Lesson(lessons[-1].clip, list(frames.values()), names, things)
