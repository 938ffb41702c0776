"""Grouping a whole clip: survey its windows, merge their pieces, outline the regions, and grow the tree."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from napari_spacetime.core import scratch
from napari_spacetime.core.blocks import map_blocks, thread_count
from napari_spacetime.core.clip import Clip, as_clip
from napari_spacetime.core.lazy import Volume, window
from napari_spacetime.core.progress import Progress, silent, span
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.grouping import survey
from napari_spacetime.grouping.borders import outline
from napari_spacetime.grouping.features.probes import read_probes
from napari_spacetime.grouping.merging.cleanup import absorb_halos, absorb_leftovers, reunited, without_small_pieces
from napari_spacetime.grouping.merging.merger import Merger
from napari_spacetime.grouping.merging.pieces import Window, criterion, link_windows
from napari_spacetime.grouping.merging.tree import cost_limit, grow_tree
from napari_spacetime.grouping.plan import Plan, make_plan
from napari_spacetime.grouping.result import Grouping, labels_by_size, relabelled
from napari_spacetime.grouping.table.measures import Measures
from napari_spacetime.settings.grouping import GroupingSettings
from napari_spacetime.signals.energy.filters import MIN_FRAMES
from napari_spacetime.signals.motion.patches import STRIDE

_SECONDS_PER_VOXEL = {"auto": 2e-7, "paper": 1.5e-6}
_MAX_PAPER_WORK = 1e13
"""Cells times the cells within their reach: about a day of mean shift."""


def group(
    stack: Any,
    *,
    fps: float | None = None,
    pixel_size: float | tuple[float, float] | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> Grouping:
    """Label regions of coherent dynamics (after Derpanis and Wildes 2009, section 2.2).

    `stack` is a clip or an array of five frames or more, grey or RGB. `fps` and `pixel_size` give the table its units,
    and change no label. Other keywords are `GroupingSettings`.
    """
    chosen = GroupingSettings.parse(**settings)
    clip = as_clip(stack, fps=fps, pixel_size=pixel_size, min_frames=MIN_FRAMES)
    progress("Measuring noise", 0.0)
    (plan,) = map_blocks(make_plan, [(clip, chosen)], span(progress, 0, 0.02), "Measuring noise")
    if math.prod(plan.lattice) * math.prod(np.minimum(2 * np.array(plan.reach), plan.lattice)) > _MAX_PAPER_WORK:
        raise SpacetimeError("Mean shift would take days on this clip; use larger cells or smaller bandwidths.")
    flow = scratch.allocate((plan.shape[0], *(side // STRIDE for side in plan.frame), 3), np.float16)
    notes = survey.Notes(
        scratch.allocate(plan.lattice, np.int32), flow, read_probes(plan, clip, span(progress, 0.02, 0.08))
    )
    cells: list[np.ndarray] = []
    graph, starts, numbers = link_windows(plan, _survey(plan, clip, notes, cells, span(progress, 0.08, 0.64)))

    merger = Merger(graph, criterion(plan), progress=lambda: progress("Merging", 0.65))
    merger.absorb(graph.sizes * math.prod(plan.cell), 0 if plan.auto else plan.least_voxels)
    merger.merge_below(cost_limit(chosen.granularity))
    if plan.auto:
        absorb_halos(merger)
    pieces = scratch.allocate(plan.shape, np.int32)
    found = _outline(plan, clip, notes, merger.numbers[numbers], starts, pieces, span(progress, 0.66, 0.98))
    measures = Measures(np.concatenate(cells), *map(np.concatenate, zip(*found, strict=True))).merged(numbers)

    absorb_leftovers(plan, merger, measures)
    regions = reunited(merger, measures) if plan.auto and chosen.granularity <= 0.5 else merger.numbers
    graph, leaves, regions = without_small_pieces(plan, graph, regions, measures.voxels)
    measures = measures.merged(leaves)
    tree = grow_tree(
        Merger(graph, criterion(plan), progress=lambda: progress("Merging", 0.99)), regions, chosen.granularity
    )
    progress("Merging", 1.0)
    lookup = labels_by_size(regions, measures.voxels)
    return Grouping(
        relabelled(pieces, leaves[numbers] + 1), lookup, plan.settings, clip.geometry, tree, measures, plan.noise
    )


def _survey(
    plan: Plan, clip: Clip, notes: survey.Notes, cells: list[np.ndarray], progress: Progress
) -> Iterator[Window]:
    """Yield the windows, and append their measures to `cells`."""
    blocks = [(plan, window(clip.data, *survey.frames_needed(plan, steps)), steps, notes) for steps in plan.windows]
    for found, measured in map_blocks(survey.survey, blocks, progress, "Measuring dynamics", plan.window_bytes):
        cells.append(measured)
        yield found


def _outline(
    plan: Plan,
    clip: Clip,
    notes: survey.Notes,
    regions: np.ndarray,
    starts: np.ndarray,
    out: Volume,
    progress: Progress,
) -> list[tuple[np.ndarray, ...]]:
    parts = [regions[:0], *np.split(regions, starts[1:-1])]
    blocks = [
        (plan, window(clip.data, *outline.frames_needed(plan, steps)), steps, notes, *parts[n : n + 2], starts[n], out)
        for n, steps in enumerate(plan.windows)
    ]
    return list(map_blocks(outline.outline, blocks, progress, "Outlining regions", plan.window_bytes))


def estimate(clip: Clip, **settings: Any) -> tuple[float, int]:
    """Rough seconds, and bytes of temporary disk space."""
    chosen, voxels = GroupingSettings.parse(**settings), math.prod(clip.shape)
    seconds = voxels * _SECONDS_PER_VOXEL[chosen.preset] * (4 / chosen.cell_size) ** 6 / thread_count()
    return seconds, 0 if scratch.fits_in_memory(clip.shape, np.int32) else voxels // 2
