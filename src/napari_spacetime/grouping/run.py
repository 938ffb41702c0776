"""Grouping a whole clip: read it, survey its windows, follow the things, merge the fields, and outline them all."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from napari_spacetime.core import scratch
from napari_spacetime.core.arguments import public
from napari_spacetime.core.blocks import map_blocks, thread_count
from napari_spacetime.core.clip import Clip, as_clip
from napari_spacetime.core.lazy import LazyVolume, Volume, window
from napari_spacetime.core.progress import Progress, silent, span
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.grouping import survey
from napari_spacetime.grouping.assembly import Assembly
from napari_spacetime.grouping.binning import binned, choose_binning
from napari_spacetime.grouping.borders import outline
from napari_spacetime.grouping.features.periods import find_periods
from napari_spacetime.grouping.footage import Footage, read_footage
from napari_spacetime.grouping.labels import enlarged_presence, relabelled
from napari_spacetime.grouping.merging.pieces import WindowPieces, link_windows
from napari_spacetime.grouping.paper import run as paper
from napari_spacetime.grouping.paper.pieces import link_modes
from napari_spacetime.grouping.plan import GroupingPlan, make_plan
from napari_spacetime.grouping.result import Grouping, labels_by_size
from napari_spacetime.grouping.table.regions import merged_presence, unbinned
from napari_spacetime.grouping.things.flashes.steady import Flashes, find_flashes
from napari_spacetime.grouping.things.tracking import Tracker
from napari_spacetime.settings.grouping import GroupingSettings
from napari_spacetime.signals.energy.filters import MIN_FRAMES
from napari_spacetime.signals.motion.patches import STRIDE

_SECONDS_PER_VOXEL = {"auto": 1.2e-7, "paper": 1.5e-6}
_SCRATCH_BYTES_PER_VOXEL = 2
_MAX_PAPER_WORK = 1e13
"""Cells times the cells within their reach: about a day of mean shift."""


@public
def group(
    stack: Any,
    *,
    fps: float | str | None = None,
    pixel_size: float | str | tuple[float, float] | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> Grouping:
    """Find what is alive in a clip, and label it by how it behaves.

    Each single thing, such as a cell or an animal, is a region that keeps its label. So is each area that flows, beats,
    flickers or scintillates as a whole. The ground, where nothing happens, is `static` or `unstructured`.

    Parameters
    ----------
    stack : Clip or array_like
        (t, y, x) or (t, y, x, 3), of five frames or more.
    fps : float or str, optional
        Frames a second, or a text such as "10 min". It gives the table its units, and changes no label.
    pixel_size : float, str or (float, float), optional
        In micrometres, or a text such as "650 nm". It too changes no label.
    progress : callable, optional
        Called with a stage and the share that is done. It may raise `Cancelled`.
    **settings
        Those of `GroupingSettings`, such as `granularity`.

    Returns
    -------
    Grouping
        `labels`, and a row of `regions` for each.

    Notes
    -----
    `preset="paper"` is the method of Derpanis and Wildes (2009), section 2.2.

    Examples
    --------
    >>> from napari_spacetime import scenes
    >>> regions = group(scenes.make("heartbeat", size=0.4).clip).regions
    >>> regions[regions.alive].kind.tolist()
    ['beating']
    """
    chosen = GroupingSettings.parse(**settings).resolved()
    source = as_clip(stack, fps=fps, pixel_size=pixel_size, min_frames=MIN_FRAMES)
    if chosen.preset == "paper":
        return paper.run(source, chosen, progress)
    progress("Measuring noise", 0.0)
    binning = chosen.binning or (choose_binning(source, span(progress, 0, 0.01)) if chosen.preset == "auto" else 1)
    small = binned(source, binning, span(progress, 0.01, 0.03))
    plan, clip, distinct = make_plan(small, chosen.for_bins(binning), span(progress, 0.03, 0.05))
    if math.prod(plan.lattice) * math.prod(np.minimum(2 * np.array(plan.reach), plan.lattice)) > _MAX_PAPER_WORK:
        raise SpacetimeError("Mean shift would take days on this clip; use larger cells or smaller bandwidths.")
    footage = read_footage(plan, clip, span(progress, 0.05, 0.13))
    passes = _Passes(footage, clip, find_flashes(footage, clip, span(progress, 0.13, 0.15)))
    windows = passes.survey(span(progress, 0.15, 0.85))
    graph, starts, numbers = (*link_windows(windows), None) if plan.auto else link_modes(plan, windows)
    assembly = Assembly(
        plan, graph, starts, numbers, passes.sums, passes.tracker.found, lambda: progress("Merging", 0.85)
    )
    # A cluster may run a block twice, so only in memory do the pieces overwrite what they are made from.
    pieces = passes.marks if isinstance(passes.marks, np.ndarray) else scratch.allocate(plan.shape, np.int32)
    outlines = passes.outline(assembly, pieces, span(progress, 0.85, 0.98))
    leaves, tree, properties, presence = assembly.finish(outlines, lambda: progress("Merging", 0.98))
    if binning > 1:
        presence = enlarged_presence(pieces, binning, source.shape[1:], span(progress, 0.98, 1))
        presence, properties = merged_presence(presence, leaves), unbinned(properties, binning)
    progress("Merging", 1.0)
    pieces = relabelled(pieces, leaves + 1, binning, source.shape[1:])
    if len(distinct) < source.shape[0]:
        pieces, presence = _with_repeats(pieces, presence, distinct, source.shape[0])
    voxels = np.bincount(presence[:, 0], presence[:, 2])
    lookup = labels_by_size(tree.cut(len(voxels), chosen.granularity), voxels)
    return Grouping(pieces, lookup, chosen, source.geometry, tree, properties, presence, binning)


@dataclass
class _Passes:
    """The two passes over the windows of a clip, and what the first leaves for the second."""

    footage: Footage
    clip: Clip
    flashes: Flashes | None
    sums: list[np.ndarray] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.plan: GroupingPlan = self.footage.plan
        flow = scratch.allocate((self.plan.shape[0], *(side // STRIDE for side in self.plan.frame), 3), np.float32)
        self.lattices = survey.Lattices(scratch.allocate(self.plan.lattice, np.int32), flow)
        self.marks = scratch.allocate(self.plan.shape, np.int32)
        self.tracker = Tracker(self.plan.shape[1:], self.flashes.tracks() if self.flashes else None)

    def survey(self, progress: Progress) -> Iterator[WindowPieces]:
        """Yield each window's fields. Its things are followed here, in order, while later windows are surveyed."""
        plan, footage = self.plan, self.footage
        periods = find_periods(plan, footage.pictures, span(progress, 0, 0.05))
        blocks = [
            (
                footage,
                periods,
                window(self.clip.data, *survey.frames_needed(plan, steps)),
                steps,
                self.lattices,
                self.flashes,
            )
            for steps in plan.windows
        ]
        surveys = map_blocks(survey.survey, blocks, span(progress, 0.05, 1), "Measuring dynamics", plan.window_bytes)
        for found, (start, _) in zip(surveys, map(plan.frames, plan.windows), strict=True):
            for t, things in enumerate(found.things, start):
                marks = found.alive[t - start].astype(np.int32)
                marks.put(
                    things.pixels, self.tracker.step(things, footage.ground[max(t - 1, 0)]) + outline.FIRST_TRACKLET
                )
                if self.flashes:
                    self.flashes.mark(marks, t, outline.FIRST_TRACKLET)
                self.marks[t] = marks
            self.tracker.found.flashing_rows += found.flashing_rows
            self.sums.append(found.sums)
            yield found.fields

    def outline(self, assembly: Assembly, out: Volume, progress: Progress) -> list[tuple[np.ndarray, ...]]:
        """Write each pixel's piece to `out`."""
        plan, numberings = self.plan, assembly.numberings()
        blocks = []
        for n, steps in enumerate(plan.windows):
            source = window(self.clip.data, *outline.frames_needed(plan, steps))
            both = numberings[max(n - 1, 0)], numberings[n]
            blocks.append((plan, source, steps, self.lattices, self.marks, *both, assembly.tracklet_pieces, out))
        return list(map_blocks(outline.outline, blocks, progress, "Outlining regions", plan.window_bytes))


def _read_repeated(pieces: Volume, shown: np.ndarray, start: int, stop: int) -> np.ndarray:
    return pieces[shown[start:stop]]


def _with_repeats(pieces: Volume, presence: np.ndarray, distinct: np.ndarray, frames: int) -> tuple[Volume, np.ndarray]:
    """The pieces and their presence in all `frames`, from those in the `distinct` ones."""
    lasts = np.diff(distinct, append=frames)
    shown, times = np.arange(len(distinct)).repeat(lasts), lasts[presence[:, 1]]
    presence = presence.repeat(times, 0)
    presence[:, 1] = distinct[presence[:, 1]] + np.arange(len(presence)) - (np.cumsum(times) - times).repeat(times)
    return LazyVolume(partial(_read_repeated, pieces, shown), (frames, *pieces.shape[1:]), pieces.dtype), presence


def estimate(clip: Clip, **settings: Any) -> tuple[float, int]:
    """Rough seconds, and bytes of temporary disk space."""
    chosen, voxels = GroupingSettings.parse(**settings), math.prod(clip.shape)
    if chosen.preset == "paper":
        return paper.estimate(clip, chosen)
    voxels //= (chosen.binning or 1) ** 2
    seconds = voxels * _SECONDS_PER_VOXEL[chosen.preset] * (4 / chosen.cell_size) ** 6 / thread_count()
    return seconds, 0 if scratch.fits_in_memory(clip.shape, np.int32) else voxels * _SCRATCH_BYTES_PER_VOXEL
