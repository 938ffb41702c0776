"""Ground truth, and the tools that accept, merge, split and copy its labels."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from napari_spacetime.annotation.proposals import frame_reader, label_volume
from napari_spacetime.annotation.review import Frames
from napari_spacetime.annotation.shapes import interpolated
from napari_spacetime.annotation.splitting import branch, parted, separate_thing
from napari_spacetime.annotation.stroke_tools import StrokeTools
from napari_spacetime.core.progress import Progress, silent
from napari_spacetime.core.progress import span as part_of
from napari_spacetime.errors import SpacetimeError

Voxel = tuple[int, int, int]


def _counted(frames: Iterable[int], progress: Progress, stage: str) -> Iterator[int]:
    listed = list(frames)
    for done, t in enumerate(listed):
        progress(stage, done / len(listed))
        yield t
    progress(stage, 1.0)


class Annotation(StrokeTools):
    """Ground truth for a clip. Start one with `empty` or `from_labels`.

    Each tool is one undo step, changes nothing if it fails or is cancelled, and returns how many frames it changed.
    `frames` is one frame, a (start, stop) or None for all. A label covers only the background unless `overwrite` is
    set. Tools that fill many frames skip the checked ones.

    Examples
    --------
    >>> truth = st.Annotation.empty(np.zeros((3, 8, 8)))
    >>> truth.labels[1, 2:4, 2:4] = 5
    >>> truth.used_labels(), truth.undo(), truth.used_labels()
    ([5], 'Paint', [])
    """

    def _fill(self, name: str, label: int, masks: Iterable[tuple[int, np.ndarray]], overwrite: bool) -> int:
        """Put masks into the frames that are neither checked nor drawn."""
        kept = {*np.flatnonzero(self.checked).tolist(), *self.frames_with(label, drawn=True)}
        with self.step(name):
            self._note_followed([label], by_follow=False)
            return sum(self._put(t, label, mask, overwrite) for t, mask in masks if t not in kept)

    def _voxel(self, at: Voxel) -> Voxel:
        index = np.asarray(at)
        if index.shape != (3,) or index.dtype.kind not in "iu" or not ((index >= 0) & (index < self.shape)).all():
            raise SpacetimeError(f"Expected a (t, y, x) index within {self.shape}, not {at!r}.")
        return tuple(index.tolist())

    def accept(
        self,
        proposals: Any,
        at: Voxel,
        label: int,
        frames: Frames = None,
        *,
        overwrite: bool = False,
        progress: Progress = silent,
    ) -> int:
        """Add to `label` the region or object at the voxel `at` of a grouping, a discovery or an array of labels.

        Parameters
        ----------
        proposals
            A grouping, a discovery, or (t, y, x) labels such as a discovery's `movers`.
        at
            A (t, y, x) index.
        label
            A whole number from 1.
        frames
            One frame, a (start, stop), or None for all.
        overwrite
            Whether to cover other labels.
        progress
            Called with a stage and the share done.

        Returns
        -------
        int
            How many frames changed.

        Examples
        --------
        >>> truth = st.Annotation.empty(np.zeros((3, 8, 8)))
        >>> truth.accept(np.full((3, 8, 8), 7), at=(0, 4, 4), label=1)
        3
        """
        label, (when, y, x) = self._label(label), self._voxel(at)
        read = frame_reader(*label_volume(proposals), self.shape, self.geometry)
        region, single, mask_of = read(when)[y, x], len(self.frame_range(frames)) == 1, self._mask_of(label)
        if region <= 0:
            raise SpacetimeError("There is no region or object at that place.")
        with self.step("Accept"):
            masks = ((t, read(t) == region) for t in _counted(self._open(frames), progress, "Accepting"))
            return sum(self._put(t, label, mask | mask_of(t), overwrite, single) for t, mask in masks if mask.any())

    def merge(
        self, labels: int | Iterable[int], into: int, frames: Frames = None, *, progress: Progress = silent
    ) -> int:
        """Give the voxels of `labels` to the label `into`.

        Parameters
        ----------
        labels
            One label or several.
        into
            The label that they get.
        frames
            One frame, a (start, stop), or None for all.
        progress
            Called with a stage and the share done.

        Returns
        -------
        int
            How many frames changed.

        Examples
        --------
        >>> truth = st.Annotation.from_labels(np.array([[[1, 2]], [[1, 0]]]))
        >>> truth.merge(2, into=1), truth.used_labels()
        (1, [1])
        """
        return self._replace("Merge", labels, self._label(into), frames, progress)

    def delete(self, labels: int | Iterable[int], frames: Frames = None, *, progress: Progress = silent) -> int:
        """Give the voxels of `labels` to the background.

        Parameters
        ----------
        labels
            One label or several.
        frames
            One frame, a (start, stop), or None for all.
        progress
            Called with a stage and the share done.

        Returns
        -------
        int
            How many frames changed.

        Examples
        --------
        >>> truth = st.Annotation.from_labels(np.array([[[1, 2]], [[1, 0]]]))
        >>> truth.delete(1), truth.used_labels()
        (2, [2])
        """
        return self._replace("Delete", labels, 0, frames, progress)

    def _replace(self, name: str, labels: int | Iterable[int], new: int, frames: Frames, progress: Progress) -> int:
        old = self._labels(labels)
        held = [t for t in self.frame_range(frames) if not self._ledger.contents(t).labels.isdisjoint(old)]
        with self.step(name):
            return sum(
                self._relabel(t, np.where(np.isin(self._ledger.read(t), old), new, -1), old)
                for t in _counted(held, progress, "Relabelling")
            )

    def split(
        self, grouping: Any, at: Voxel, into: int | None = None, frames: Frames = None, *, progress: Progress = silent
    ) -> int:
        """Split the label at the voxel `at`: into things if they lie apart there, or else by the grouping's merge tree.

        The part that holds `at` gets the label `into`, by default a new one.

        Parameters
        ----------
        grouping
            A grouping of the same clip, whose first fork within the label divides it. Things that lie apart need none.
        at
            A (t, y, x) index.
        into
            The label for that part.
        frames
            One frame, a (start, stop), or None for all.
        progress
            Called with a stage and the share done.

        Returns
        -------
        int
            How many frames changed.

        Examples
        --------
        >>> from napari_spacetime import group, scenes
        >>> clip = scenes.make("currents", size=0.3, frames=8).clip
        >>> truth = st.Annotation.from_labels(np.ones(clip.shape, int))
        >>> truth.split(group(clip), at=(2, 16, 10)), truth.used_labels()
        (8, [1, 2])
        """
        when, y, x = self._voxel(at)
        label, new = int(self.labels[when, y, x]), self._label(self.new_label() if into is None else into)
        if not label:
            raise SpacetimeError("There is no label to split at that place.")
        span, mask_of = self.frame_range(frames), self._mask_of(label)
        if (thing := separate_thing(mask_of(when), y, x)) is not None:
            with self.step("Split"):
                masks = parted(mask_of, thing, when, span, progress)
                return sum(self._relabel(t, np.where(mask, new, -1), [label]) for t, mask in masks)
        if not hasattr(grouping, "pieces"):
            raise SpacetimeError(
                "This label is in one piece here; splitting it needs the regions of a grouping, or strokes."
            )
        read = frame_reader(grouping.pieces, grouping.geometry, self.shape, self.geometry)
        if read(when)[y, x] < 0:
            raise SpacetimeError("The grouping does not reach that place.")
        held = [t for t in self.frames_with(label) if t in span]
        voxels: Counter[int] = Counter()
        with self.step("Split"):
            for t in _counted({*held, when}, part_of(progress, 0, 0.5), "Splitting"):
                pieces, counts = np.unique(read(t)[mask_of(t)], return_counts=True)
                voxels.update(
                    {piece: n for piece, n in zip(pieces.tolist(), counts.tolist(), strict=True) if piece >= 0}
                )
            part = branch(grouping, voxels, read(when)[y, x])
            return sum(
                self._relabel(t, np.where(mask_of(t) & np.isin(read(t), part), new, -1), [label])
                for t in _counted(held, part_of(progress, 0.5, 1), "Splitting")
            )

    def copy(
        self, label: int, frame: int, frames: Frames = None, *, overwrite: bool = False, progress: Progress = silent
    ) -> int:
        """Give `label` the mask that it has in `frame`, in those of `frames` in which it was not drawn.

        Parameters
        ----------
        label
            A whole number from 1.
        frame
            The frame to copy from.
        frames
            One frame, a (start, stop), or None for all.
        overwrite
            Whether to cover other labels.
        progress
            Called with a stage and the share done.

        Returns
        -------
        int
            How many frames changed.

        Examples
        --------
        >>> truth = st.Annotation.from_labels(np.array([[[1, 2]], [[1, 0]]]))
        >>> truth.copy(2, frame=0), truth.frames_with(2)
        (1, [0, 1])
        """
        mask = self._mask_of(self._label(label))(self.frame_range(frame)[0])
        if not mask.any():
            raise SpacetimeError(f"Label {label} is not in this frame, so there is nothing to copy.")
        masks = ((t, mask) for t in _counted(self.frame_range(frames), progress, "Copying"))
        return self._fill("Copy", label, masks, overwrite)

    def interpolate(
        self, label: int, frames: Frames = None, *, overwrite: bool = False, progress: Progress = silent
    ) -> int:
        """Fill the frames between those in which `label` was drawn or checked, from its shapes alone.

        Parameters
        ----------
        label
            A whole number from 1.
        frames
            One frame, a (start, stop), or None for all.
        overwrite
            Whether to cover other labels.
        progress
            Called with a stage and the share done.

        Returns
        -------
        int
            How many frames changed.

        Examples
        --------
        >>> truth = st.Annotation.empty(np.zeros((3, 8, 8)))
        >>> truth.labels[::2, 2:6, 2:6] = 1
        >>> truth.interpolate(1), truth.frames_with(1)
        (1, [0, 1, 2])
        """
        keys, span = self._keys(self._label(label)), self.frame_range(frames)
        if len(keys) < 2:
            raise SpacetimeError(f"Draw label {label} in two frames or more, to interpolate between them.")

        def masks() -> Iterator[tuple[int, np.ndarray]]:
            for t, mask in interpolated(self._mask_of(label), keys, span):
                progress("Interpolating", (t - span.start) / len(span))
                yield t, mask

        return self._fill("Interpolate", label, masks(), overwrite)
