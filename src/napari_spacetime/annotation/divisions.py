"""Finding where a followed cell divides. Where its mask changes abruptly, the tracker looks at the things round it."""

from collections.abc import Callable, Iterator

import numpy as np

from napari_spacetime import tracking
from napari_spacetime.annotation.selecting import things_in
from napari_spacetime.annotation.shapes import overlap
from napari_spacetime.core.box import Box
from napari_spacetime.core.clip import Clip
from napari_spacetime.core.progress import Progress

_FRAMES, _WIDTHS, _LEAST_REACH = 6, 3, 48
"""The tracker sees this many frames on each side, and this many of the cell's widths round it, or this many pixels."""
_SHRUNK, _RECENT = 0.75, 3
"""A mask is suspect if its largest piece has under this share of the area that it had in one of so many frames."""
_SAME = 0.3
"""A track is the followed cell if their masks overlap this much."""
_TAKEN = 0.5
"""A daughter that another label covers more of than this belongs to that label."""

Daughters = list[tuple[int, np.ndarray]]
"""For each, her first frame and her (y, x) mask in it."""


def first_divisions(
    clip: Clip, labels_at: Callable[[int], np.ndarray], spans: dict[int, range], progress: Progress
) -> Iterator[tuple[int, Daughters]]:
    """The mother and daughters of each label's first division within its span of frames, in the order of time."""
    areas: dict[int, list[int]] = {label: [] for label in spans}
    boxes: dict[int, Box] = {}
    looked = dict.fromkeys(spans, -_FRAMES)
    frames = range(min(span.start for span in spans.values()), max(span.stop for span in spans.values()))
    for t in frames:
        report = lambda *_, t=t: progress("Looking for divisions", (t - frames.start) / len(frames))  # noqa: E731
        report()
        pieces = _largest_pieces(labels_at(t))
        for label in [label for label in areas if t in spans[label]]:
            area, box = pieces.get(label, (0, None))
            is_suspect = area < _SHRUNK * max(areas[label], default=0) and t - looked[label] >= _FRAMES // 2
            if is_suspect:
                looked[label] = t
                if daughters := _division_near(clip, labels_at, label, t, spans[label], boxes[label], report):
                    del areas[label]
                    yield label, daughters
                    continue
            areas[label] = [*areas[label], area][-_RECENT:]
            if box:
                boxes[label] = box


def _largest_pieces(labels: np.ndarray) -> dict[int, tuple[int, Box]]:
    """The area and the box of each label's largest piece."""
    from skimage.measure import label, regionprops

    pieces = sorted(regionprops(label(labels)), key=lambda piece: piece.num_pixels)
    return {int(labels[*piece.coords[0]]): (piece.num_pixels, Box(*piece.bbox)) for piece in pieces}


def _division_near(
    clip: Clip, labels_at: Callable[[int], np.ndarray], label: int, t: int, span: range, box: Box, progress: Progress
) -> Daughters | None:
    crop = box.grown(max(_WIDTHS * max(box.shape), _LEAST_REACH), clip.shape[1:])
    frames = range(max(t - _FRAMES, 0), min(t + _FRAMES + 1, clip.shape[0]))
    if (found := things_in(clip, frames, crop, progress)) is None:
        return None
    tracks = tracking.track(*found, link=True, progress=progress)
    masks, lineage = np.asarray(tracks.labels), tracks.lineage
    lineage = lineage.assign(first_frame=lineage["first_frame"] - tracks.geometry.origin[0])
    followed = np.array([labels_at(s)[crop.slices] for s in frames])
    for mother, pair in lineage[lineage["parent"] > 0].sort_values("first_frame").groupby("parent", sort=False):
        births = dict(zip(pair["label"].tolist(), pair["first_frame"].tolist(), strict=True))
        before = slice(max(min(births.values()) - _RECENT, 0), min(births.values()))
        if len(births) != 2 or not all(frames[birth] in span[1:] for birth in births.values()):
            continue
        if overlap(masks[before] == mother, followed[before] == label) < _SAME:
            continue
        if any(
            np.isin(followed[s][masks[s] == one], (0, label), invert=True).mean() > _TAKEN for one, s in births.items()
        ):
            continue
        daughters = np.zeros((2, *clip.shape[1:]), bool)
        daughters[:, *crop.slices] = [masks[s] == one for one, s in births.items()]
        return [(frames[s], mask) for s, mask in zip(births.values(), daughters, strict=True)]
    return None
