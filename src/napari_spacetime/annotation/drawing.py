"""The tools that draw a thing in one frame and carry it to the others."""

import zlib
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage as ndi

from napari_spacetime.annotation.document import Document
from napari_spacetime.annotation.following.footage import levels_of, moments
from napari_spacetime.annotation.following.model import load_model
from napari_spacetime.annotation.following.prompts import Prompt, selected
from napari_spacetime.annotation.following.sweeps import Follower, Route
from napari_spacetime.annotation.review import Frames
from napari_spacetime.annotation.shapes import corrected, overlap, redrawn
from napari_spacetime.annotation.strokes import as_points, outline_mask
from napari_spacetime.core.box import Box
from napari_spacetime.core.clip import Clip, as_clip, read_frames
from napari_spacetime.core.progress import Progress, silent
from napari_spacetime.errors import SpacetimeError

_AGREES, _OVERRULES = 0.8, 0.5
"""A mask from elsewhere stays if Follow's overlaps it this much, or if Follow's confidence is under this."""


class Drawing(Document):
    """The part of `Annotation` that draws and follows."""

    def _mask_of(self, label: int) -> Callable[[int], np.ndarray]:
        return lambda t: self._ledger.read(t) == label

    def _put(self, t: int, label: int, mask: np.ndarray, overwrite: bool, drawn: bool = False) -> bool:
        """Make `mask` the whole of `label` in frame `t`."""
        frame = self._ledger.read(t)
        frame[frame == label] = 0
        frame[mask if overwrite else mask & (frame == 0)] = label
        held = self._ledger.contents(t)
        others = {key: value for key, value in held.confidence.items() if key != label}
        return self._ledger.write(t, frame, held.drawn | ({label} if drawn else set()), others)

    def _open(self, frames: Frames) -> list[int]:
        span, checked = self.frame_range(frames), self.checked
        return [t for t in span if len(span) == 1 or not checked[t]]

    def _relabel(self, t: int, new: np.ndarray, old: Iterable[int]) -> bool:
        """Give pixels their `new` label, except where it is -1. Parts of a drawn label count as drawn."""
        frame, drawn = np.where(new >= 0, new, self._ledger.read(t)), self._ledger.contents(t).drawn
        return self._ledger.write(t, frame, drawn if drawn.isdisjoint(old) else drawn.union(np.unique(new).tolist()))

    def _clip(self, stack: Any) -> Clip:
        clip = as_clip(stack)
        if clip.shape != self.shape:
            raise SpacetimeError(f"The clip has the shape {clip.shape}, and the annotation has {self.shape}.")
        return clip

    def _labels(self, labels: int | Iterable[int]) -> list[int]:
        return [self._label(label) for label in (labels if isinstance(labels, Iterable) else [labels])]

    def _keys(self, label: int) -> list[int]:
        checked, contents = set(self._ledger.state["checked"]), self._ledger.contents
        return [t for t in self.frames_with(label) if t in checked or label in contents(t).drawn]

    def outline(
        self, frame: int, points: ArrayLike, label: int, *, erase: bool = False, overwrite: bool = False
    ) -> int:
        """Add to `label`, or `erase` from it, the inside of a path of (y, x) `points`.

        An outline that goes round much the same area as a piece of the label replaces that piece. In a frame that
        `follow` filled, the outline replaces any stray blob too, unless it is small and adds a part to the mask.

        Parameters
        ----------
        frame
            One frame.
        points
            (y, x) for each point, in pixels.
        label
            A whole number from 1.
        erase
            Whether to cut out instead of adding.
        overwrite
            Whether to cover other labels.

        Returns
        -------
        int
            1 if the frame changed, else 0.

        Examples
        --------
        >>> truth = st.Annotation.empty(np.zeros((3, 8, 8)))
        >>> truth.outline(0, [(0.5, 0.5), (0.5, 4.5), (3.5, 4.5), (3.5, 0.5)], label=1), int(truth.labels[0].sum())
        (1, 12)
        """
        label, t = self._label(label), self.frame_range(frame)[0]
        inside, mask = outline_mask(points, self.shape[1:]), self._mask_of(label)(t)
        with self.step("Outline"):
            new = mask & ~inside if erase else self._with(t, label, inside)
            return int(inside.any() and self._put(t, label, new, overwrite, drawn=True))

    def select(
        self,
        stack: Any,
        frame: int,
        points: ArrayLike,
        label: int,
        *,
        erase: bool = False,
        overwrite: bool = False,
        progress: Progress = silent,
    ) -> int:
        """Add to `label` the thing at a click or within a box, by how it looks and moves.

        Further clicks add the parts that were missed or, with `erase`, cut away those that do not belong. A box
        replaces the label as an outline does.

        Parameters
        ----------
        stack
            The clip.
        frame
            The one frame that changes.
        points
            One (y, x) for a click, or two opposite corners of a box that fits closely round the thing.
        label
            The label to add to or cut from.
        erase
            Whether to cut. A box cuts away all that is in it.
        overwrite
            Whether to cover other labels.
        progress
            Called with a stage and the share done.

        Returns
        -------
        int
            1 if the frame changed, else 0.

        Examples
        --------
        >>> stack = np.zeros((3, 40, 60))
        >>> stack[:, 10:30, 20:40] = 1
        >>> truth = st.Annotation.empty(stack)
        >>> truth.select(stack, 1, [(20, 30)], label=1)
        1
        """
        clip, label, t = self._clip(stack), self._label(label), self.frame_range(frame)[0]
        corners = np.rint(as_points(points, 1).clip(-1, max(self.shape))).astype(int)
        box = Box.around(*corners.T).grown(0, self.shape[1:])
        if 0 in box.shape:
            raise SpacetimeError("That place lies outside the frame.")
        with self.step("Select"):
            progress("Selecting", 0.0)
            labels, clicked = self._ledger.read(t), box.shape == (1, 1)
            held = labels == label
            if erase and not clicked:
                new = held.copy()
                new[box.slices] = False
            elif clicked and held[box[:2]] != erase:
                return 0
            else:
                moment = next(moments(clip.data, t, t, levels_of(read_frames(clip.data, t))))
                prompt = Prompt(box, held & clicked, (labels > 0) & ~held & (not overwrite), erase)
                mask = selected(moment, prompt, load_model())
                new = held & ~mask if erase else self._with(t, label, mask, adds=clicked)
            progress("Selecting", 1.0)
            return int(not np.array_equal(new, held) and self._put(t, label, new, overwrite, drawn=True))

    def _with(self, t: int, label: int, mask: np.ndarray, adds: bool = False) -> np.ndarray:
        """`label` in frame `t` once `mask` is drawn. What Follow put there gives way, unless the mask `adds` to it."""
        held, keys = self._mask_of(label)(t), self._keys(label)
        if not (mask.any() and held.any()) or (adds and (ndi.binary_dilation(mask) & held).any()):
            return held | mask
        if keys and label in self._ledger.contents(t).confidence:
            return corrected(held, mask, self._mask_of(label)(min(keys, key=lambda key: abs(key - t))))
        return redrawn(held, mask)

    def follow(
        self,
        stack: Any,
        label: int | Iterable[int] | None = None,
        frames: Frames = None,
        *,
        start: int | None = None,
        overwrite: bool = False,
        progress: Progress = silent,
    ) -> int:
        """Track labels through the clip, both ways, from each frame in which they were drawn or checked.

        The labels compete for pixels. Where a thing is hidden or lost, its label is left out, and it is looked for in
        the frames that follow. `confidence` then says how sure each frame is. A mask that was imported or accepted is
        replaced only where Follow is sure of another.

        Parameters
        ----------
        stack
            The clip.
        label
            One label, several, or None for all that can be followed.
        frames
            The frames to fill.
        start
            A label that is drawn or checked nowhere starts from its mask in this frame.
        overwrite
            Whether to cover labels that are not being followed.
        progress
            Called with a stage and the share done.

        Returns
        -------
        int
            How many frames changed.

        Examples
        --------
        >>> stack = np.zeros((4, 40, 60))
        >>> for t in range(4):
        ...     stack[t, 10:30, 10 + 3 * t : 30 + 3 * t] = 1
        >>> truth = st.Annotation.empty(stack)
        >>> truth.labels[0] = stack[0]
        >>> truth.follow(stack)
        3
        """
        clip, span, checked = self._clip(stack), self.frame_range(frames), self.checked
        routes, wanted = {}, self.used_labels() if label is None else self._labels(label)
        all_keys = {one: self._keys(one) for one in wanted}
        for one, keys in all_keys.items():
            # Among all labels, a correction to one must not set the others off from `start`.
            if not keys and (label is not None or not any(all_keys.values()) or self.frames_with(one) == [start]):
                keys = [t for t in self.frames_with(one) if t == start]
            if keys:
                routes[one] = Route(keys, [t for t in self.ends.get(one, []) if t not in keys])
            elif label is not None:
                raise SpacetimeError(f"Outline or paint label {one} in a frame first, to follow it from there.")
        if not routes:
            raise SpacetimeError("Outline or paint a label in a frame first, to follow it from there.")

        def labels_at(t: int) -> np.ndarray:
            labels = self._ledger.read(t)
            return labels * np.isin(labels, list(routes)) if overwrite else labels

        with self.step("Follow"):
            self._note_followed(routes)
            self._note_filled(span)
            followed = Follower(clip.data, labels_at, routes).follow(span, progress)
            return sum(
                self._put_followed(t, new, sure, [one for one in routes if t not in routes[one].keys], overwrite)
                for t, new, sure in followed
                if not checked[t]
            )

    def _put_followed(
        self, t: int, new: np.ndarray, confidence: dict[int, float], followed: list[int], overwrite: bool
    ) -> bool:
        frame, held = self._ledger.read(t), self._ledger.contents(t)
        for label in held.labels.intersection(followed) - held.confidence.keys():  # imported or accepted
            if confidence.get(label, 0) < _OVERRULES or overlap(frame == label, new == label) > _AGREES:
                followed.remove(label)
                confidence.pop(label, None)
                new[new == label] = 0
        frame[np.isin(frame, followed)] = 0
        np.copyto(frame, new, "unsafe", (new > 0) & (overwrite | (frame == 0)))
        kept = {label: value for label, value in held.confidence.items() if label not in followed}
        return self._ledger.write(t, frame, held.drawn, kept | confidence)

    def _undrawn(self) -> set[int]:
        """The labels that are in some frame without having been drawn there."""
        return set().union(*(held.labels - held.drawn for held in map(self._ledger.contents, range(self.shape[0]))))

    def _drawings(self) -> dict[int, int]:
        """For each label that is drawn, a checksum of all its drawn masks."""
        sums: dict[int, int] = {}
        for t in range(self.shape[0]):
            if drawn := self._ledger.contents(t).drawn:
                for label, (pixels,) in ndi.value_indices(self._ledger.read(t).ravel(), ignore_value=0).items():
                    if label in drawn:
                        sums[int(label)] = zlib.crc32(np.append(pixels, t).astype("<i8").tobytes(), sums.get(label, 0))
        return sums

    def _note_followed(self, labels: Iterable[int], by_follow: bool = True) -> None:
        notes, wanted = dict(self._ledger.state.get("followed", {})), set(labels)
        if by_follow:
            self._set(followed=notes | {str(k): value for k, value in self._drawings().items() if k in wanted})
        elif not wanted.isdisjoint(map(int, notes)):
            self._set(followed={key: value for key, value in notes.items() if int(key) not in wanted})

    def can_follow(self, label: int, start: int | None = None) -> bool:
        """Whether `label` is drawn or checked somewhere, or is in the frame `start`.

        Parameters
        ----------
        label
            A whole number from 1.
        start
            As for `follow`.

        Returns
        -------
        bool

        Examples
        --------
        >>> truth = st.Annotation.empty(np.zeros((3, 8, 8)))
        >>> truth.labels[1, 2, 2] = 5
        >>> truth.can_follow(5), truth.can_follow(6)
        (True, False)
        """
        return bool(self._keys(label)) or start in self.frames_with(label)

    def to_follow(self) -> list[int]:
        """The labels that are only drawn so far, and those that were drawn again since they were last followed.

        Returns
        -------
        list of int

        Examples
        --------
        >>> truth = st.Annotation.empty(np.zeros((3, 8, 8)))
        >>> truth.labels[1, 2, 2] = 5
        >>> truth.to_follow()
        [5]
        """
        notes, filled = self._ledger.state.get("followed", {}), self._undrawn()
        drawings = sorted(self._drawings().items())
        return [label for label, now in drawings if notes.get(str(label), now if label in filled else None) != now]

    def end(self, label: int, frame: int, *, progress: Progress = silent) -> int:
        """Say that `frame` is the last to show the thing of `label`, so that `follow` goes no further.

        The label leaves the frames after it, up to the next in which it was drawn or checked. If `frame` lies before
        all those, it is the first to show the thing, and the label leaves the frames before it.

        Parameters
        ----------
        label
            The label that ends.
        frame
            Its last frame. Ending it at the same frame again takes the mark off.
        progress
            Called with a stage and the share done.

        Returns
        -------
        int
            How many frames changed.

        Examples
        --------
        >>> truth = st.Annotation.from_labels(np.ones((5, 8, 8), int), drawn=False)
        >>> truth.end(1, 2), truth.frames_with(1)
        (2, [0, 1, 2])
        """
        label, t = self._label(label), self.frame_range(frame)[0]
        keys, checked, marks = self._keys(label), self.checked, set(self.ends.get(label, []))
        if keys and t < keys[0]:
            gone, mark = range(t), t - 1
        else:
            gone, mark = range(t + 1, min((key for key in keys if key > t), default=self.shape[0])), t + 1
        changed = 0
        with self.step("End"):
            for done, other in enumerate(gone):
                progress("Ending", done / len(gone))
                held = self._ledger.contents(other)
                if not checked[other] and (label in held.labels or label in held.confidence):
                    labels = self._ledger.read(other)
                    rest = {key: value for key, value in held.confidence.items() if key != label}
                    changed += self._ledger.write(other, labels * (labels != label), held.drawn, rest)
            marks = marks - {mark} if mark in marks and not changed else (marks - {t} - set(gone)) | {mark}
            ends = self.ends | {label: sorted(one for one in marks if 0 <= one < self.shape[0])}
            self._set(ends={str(key): frames for key, frames in ends.items() if frames})
        return changed


def warm_up() -> None:
    """Load the kernels of Follow, so that its first use is as quick as later ones."""
    frames = np.arange(2 * 16 * 16).reshape(2, 16, 16) % 7
    Drawing.from_labels(frames * [[[1]], [[0]]] > 0).follow(frames)
