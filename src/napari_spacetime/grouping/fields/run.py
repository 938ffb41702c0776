"""The fields of a whole clip: survey the windows that have any, merge their pieces, and outline them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress

import numpy as np

from napari_spacetime.core import scratch
from napari_spacetime.core.blocks import map_blocks
from napari_spacetime.core.lazy import Volume, fetch, window
from napari_spacetime.core.progress import Progress, span
from napari_spacetime.grouping.fields import filtering
from napari_spacetime.grouping.fields.borders import outline
from napari_spacetime.grouping.fields.merging import cleanup
from napari_spacetime.grouping.fields.merging.criteria import region_costs
from napari_spacetime.grouping.fields.merging.graph import add_rows, components
from napari_spacetime.grouping.fields.merging.merger import Merger
from napari_spacetime.grouping.fields.merging.pieces import WindowPieces, link_windows
from napari_spacetime.grouping.fields.merging.tree import Tree, cost_limit, grow_tree
from napari_spacetime.grouping.fields.survey import Lattices, Survey, survey
from napari_spacetime.grouping.pixels.footage import Footage
from napari_spacetime.grouping.plan import SQUARE
from napari_spacetime.grouping.sorting import BEATING
from napari_spacetime.grouping.table import measures as column

_BEAT_SAMPLES, _OFTEN_BEATING = 24, 0.4
"""So many frames are looked at, and a place has to beat in this share of them."""


@dataclass(frozen=True, eq=False)
class Fields:
    """The pieces of the fields, and the tree of their merges."""

    pieces: Volume
    """(t, y, x) int32, from 1; 0 is the ground. Only the frames that are `shown` have any."""
    shown: np.ndarray
    leaves: np.ndarray
    """For the ground and each piece, its leaf in the tree. The ground has -1, and so have stray pixels."""
    sums: np.ndarray
    """(leaves, COLUMNS)."""
    tree: Tree

    @classmethod
    def none(cls, frames: int) -> "Fields":
        """Of a clip that has none."""
        tree = Tree(np.zeros((0, 2), np.int32), np.zeros(0, np.float32))
        return cls(None, np.zeros(frames, bool), np.array([-1]), np.zeros((0, column.COLUMNS), np.float32), tree)


def _beating_places(footage: Footage, sorts: Volume, has_field: np.ndarray) -> np.ndarray:
    """The squares of a fixed view that often beat. They do so throughout, though one slow stroke looks like a flow."""
    places = np.zeros(footage.plan.squares, np.float32)
    if footage.variation:
        times = np.flatnonzero(has_field)[:: has_field.sum() // _BEAT_SAMPLES + 1].tolist()
        share = np.mean([fetch(sorts, t)[::SQUARE, ::SQUARE] == BEATING for t in times], 0)
        places[: share.shape[0], : share.shape[1]] = share > _OFTEN_BEATING
    return places


def _surveys(
    footage: Footage, sorts: Volume, has_field: np.ndarray, lattices: Lattices, sums: list[np.ndarray],
    progress: Progress,
) -> Iterator[WindowPieces]:  # fmt: skip
    """Yield the pieces of each window, and add their measures to the list of `sums`."""
    plan = footage.plan
    wanted = [has_field[slice(*plan.frames(steps))].any() for steps in plan.windows]
    blocks, beating = [], _beating_places(footage, sorts, has_field)
    for steps in compress(plan.windows, wanted):
        source = window(footage.frames, *filtering.frames_needed(plan, plan.frames(steps)))
        blocks.append((plan, footage.periods, beating, source, sorts, steps, lattices))
    done = map_blocks(survey, blocks, progress, "Measuring dynamics", plan.window_bytes)
    for needed in wanted:
        found = next(done) if needed else Survey.empty()
        sums.append(found.sums)
        yield found.fields


def _outlines(
    footage: Footage, sorts: Volume, lattices: Lattices, numberings: list[outline.Numbering], out: Volume,
    progress: Progress,
) -> Iterator[tuple[int, tuple[np.ndarray, np.ndarray]]]:  # fmt: skip
    """Outline the windows that have a field, and yield the number of each with what `outline` returns."""
    plan, wanted = footage.plan, [n for n, numbering in enumerate(numberings) if numbering.pieces.any()]
    blocks = []
    for n in wanted:
        source = window(footage.frames, *outline.frames_needed(plan, plan.windows[n]))
        blocks.append((plan, source, plan.windows[n], lattices, sorts, numberings[max(n - 1, 0)], numberings[n], out))
    return zip(
        wanted, map_blocks(outline.outline, blocks, progress, "Outlining regions", plan.window_bytes), strict=True
    )


def find_fields(footage: Footage, sorts: Volume, has_field: np.ndarray, progress: Progress) -> Fields:
    """Group the pixels that are fields among the (t, y, x) `sorts`. `has_field` says which frames have any."""
    plan, granularity = footage.plan, footage.plan.settings.granularity
    if not has_field.any():
        return Fields.none(plan.shape[0])
    flow = scratch.allocate((plan.shape[0], *plan.squares, 3), np.float32)
    lattices = Lattices(scratch.allocate(plan.lattice, np.int32), flow)
    window_sums: list[np.ndarray] = []
    graph, starts = link_windows(_surveys(footage, sorts, has_field, lattices, window_sums, span(progress, 0, 0.7)))
    if not len(graph) or (specks := cleanup.islands(plan, graph, starts)).all():
        return Fields.none(plan.shape[0])
    merger = Merger(graph.without(specks), region_costs, progress=lambda: progress("Merging", 0.7))
    merger.merge_below(cost_limit(granularity))
    cleanup.absorb_halos(merger)

    regions = np.r_[0, merger.numbers + 1].astype(np.int32)
    own = (np.r_[0, part].astype(np.int32) for part in np.split(np.cumsum(~specks) * ~specks, starts[1:-1]))
    numberings = [outline.Numbering(regions[pieces], pieces) for pieces in own]
    pieces, shown = scratch.allocate(plan.shape, np.int32), np.zeros(plan.shape[0], bool)
    voxels, lives = np.zeros(len(regions)), np.zeros(len(merger.graph) + 1)
    for n, (motions, pixels) in _outlines(footage, sorts, lattices, numberings, pieces, span(progress, 0.7, 1)):
        shown[slice(*plan.frames(plan.windows[n]))] = True
        window_sums[n][:, column.FIT : column.LOG_VELOCITY.stop] = motions
        np.add.at(voxels, numberings[n].pieces, pixels.sum(0))
        for present in pixels > 0:
            lives[numberings[n].regions[present]] += 1  # once for each region, however many pieces it has
    sums = add_rows(np.concatenate(window_sums), np.concatenate([each.pieces for each in numberings]), len(regions))

    merger.progress, sums, voxels = lambda: progress("Merging", 1), sums[1:], voxels[1:]
    cleanup.absorb_leftovers(plan, merger, voxels, lives[1:])
    regions = cleanup.reunited(merger, sums) if granularity <= 0.5 else merger.numbers
    graph, leaves, regions = cleanup.without_small_pieces(plan, merger, regions, voxels)
    tree = grow_tree(Merger(graph, region_costs, progress=merger.progress), regions, granularity)
    island = components(len(merger.first), merger.first.pairs)
    stray = (np.bincount(island, voxels) < plan.least_voxels)[island]  # all that things leave of some fields
    return Fields(pieces, shown, np.r_[-1, np.where(stray, -1, leaves)], add_rows(sums, leaves, len(graph)), tree)
