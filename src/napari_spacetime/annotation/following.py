"""Filling the frames between and beyond those in which a label was drawn."""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from napari_spacetime.annotation.shapes import Morph, mix, overlap, parts
from napari_spacetime.annotation.tracking import Shape, Track
from napari_spacetime.core.clip import read_frames
from napari_spacetime.core.lazy import Volume
from napari_spacetime.core.progress import Progress

Masks = Iterator[tuple[int, np.ndarray]]
KeyMask = Callable[[int], np.ndarray]

_READ_BYTES = 64 * 2**20
_MISSED = 0.3
"""A track that reaches the next drawn mask with less overlap than this followed something else."""


def _gaps(keys: list[int], span: range) -> list[tuple[int, int]]:
    return [(a, b) for a, b in pairwise(keys) if max(a + 1, span.start) < min(b, span.stop)]


def interpolated(key_mask: KeyMask, keys: list[int], span: range, progress: Progress) -> Masks:
    """The masks of the frames of `span` that lie between `keys`, from their shapes alone."""
    for a, b in _gaps(keys, span):
        morph = Morph(key_mask(a), key_mask(b))
        for t in range(max(a + 1, span.start), min(b, span.stop)):
            progress("Interpolating", (t - span.start) / len(span))
            yield t, morph.at((t - a) / (b - a))


def followed(video: Volume, key_mask: KeyMask, keys: list[int], span: range, progress: Progress) -> Masks:
    """The masks of the frames of `span` other than `keys`, tracked from the keys on either side."""
    shape, gaps = video.shape[1:3], _gaps(keys, span)
    ends = [(keys[0], span[0])] * (span[0] < keys[0]) + [(keys[-1], span[-1])] * (span[-1] > keys[-1])
    total, done = sum(2 * (b - a) for a, b in gaps) + sum(abs(end - key) for key, end in ends), 0

    def track(key: int, end: int) -> Iterator[tuple[int, list[Shape]]]:
        nonlocal done
        frames = _frames(video, key, end)
        first = next(frames)[1]
        tracks = [Track(first, part) for part in parts(key_mask(key))]
        for t, frame in frames:
            shapes = {}
            for one in tracks:
                progress("Following", done / total)
                if (found := one.advance(frame)) is not None:
                    shapes[one] = found
            tracks, done = list(shapes), done + 1
            yield t, list(shapes.values())
            if not tracks:
                return

    def drawn(shapes: list[Shape]) -> np.ndarray:
        mask = np.zeros(shape, bool)
        for one in shapes:
            one.draw(mask)
        return mask

    for key, end in ends:
        last = key
        for last, shapes in track(key, end):
            if last in span:
                yield last, drawn(shapes)
        yield from ((t, drawn([])) for t in span if min(last, end) <= t <= max(last, end) and t != last)
    for a, b in gaps:
        forwards, backwards = dict(track(a, b)), dict(track(b, a))
        hits = overlap(drawn(forwards.get(b, [])), key_mask(b)), overlap(drawn(backwards.get(a, [])), key_mask(a))
        morph = Morph(key_mask(a), key_mask(b))
        for t in range(max(a + 1, span.start), min(b, span.stop)):
            progress("Following", done / total)
            share = (t - a) / (b - a)
            ahead, behind = drawn(forwards.get(t, [])), drawn(backwards.get(t, []))
            if max(hits) < _MISSED and overlap(ahead, behind) < _MISSED:
                yield t, morph.at(share)
            else:
                early, late = (1 - share) * (hits[0] + 0.05), share * (hits[1] + 0.05)
                yield t, mix(ahead, behind, late / (early + late))


def _frames(video: Volume, first: int, last: int) -> Iterator[tuple[int, np.ndarray]]:
    """Frames `first` to `last`, either way. Blocks are read forwards, which is how a video decodes."""
    length = int(np.clip(_READ_BYTES // (np.prod(video.shape[1:]) * np.dtype(video.dtype).itemsize), 1, 32))
    way = 1 if last >= first else -1
    order = range(first, last + way, way)
    for start in range(0, len(order), length):
        times = order[start : start + length]
        yield from zip(times, read_frames(video, slice(min(times), max(times) + 1))[::way], strict=True)
