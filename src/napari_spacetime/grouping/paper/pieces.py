"""The published method on one window: mean shift, then joining neighbours whose modes agree."""

from collections.abc import Iterable, Iterator

import numpy as np

from napari_spacetime.core.lanes import LANES
from napari_spacetime.grouping.features.cells import UNIT, Cells, as_lanes, plain_cells
from napari_spacetime.grouping.filtering import cell_energies
from napari_spacetime.grouping.merging.graph import Graph, cell_graph, components, faces, stepped_borders
from napari_spacetime.grouping.merging.merger import Merger
from napari_spacetime.grouping.merging.pieces import SPECK, WindowPieces, link_windows, seam
from napari_spacetime.grouping.paper.meanshift import find_modes
from napari_spacetime.grouping.plan import GroupingPlan


def agreeing(modes: np.ndarray, pairs: np.ndarray, threshold: float) -> np.ndarray:
    """Those `pairs` of cells whose modes are nearer than `threshold`, the paper's tau."""
    first, second = modes.reshape(-1, LANES)[pairs.T]
    return pairs[np.linalg.norm(first - second, axis=1) < threshold]


def paper_costs(graph: Graph) -> np.ndarray:
    """The distance between mean features, kept above 1: at the default granularity the paper merges nothing more."""
    means = graph.sums[:, LANES : 2 * LANES] / graph.sums[:, :LANES]
    distance = np.linalg.norm(means.take(graph.pairs[:, 0], 0) - means.take(graph.pairs[:, 1], 0), axis=1)
    return 1.001 + distance**2 / 2


def _threshold(plan: GroupingPlan) -> float:
    return (plan.settings.merge_threshold or 0) / UNIT


def paper_cells(plan: GroupingPlan, grey: np.ndarray, start: int, stop: int) -> Cells:
    """The six normalised energies (equation 5) of the cells of `grey[start:stop]`."""
    middles = np.minimum(np.arange(start, stop, plan.cell[0]) + plan.cell[0] // 2, stop - 1)
    energies = cell_energies(grey, middles, plan.cell[1])
    return plain_cells(energies / (energies.sum(0) + np.float32(plan.floor)))


def paper_pieces(plan: GroupingPlan, cells: Cells, own: slice) -> tuple[WindowPieces, np.ndarray]:
    """The pieces of `cells[own]`, and the piece of each of those cells."""
    features = np.moveaxis(cells.features[..., :6], 3, 1)
    modes = as_lanes(
        np.moveaxis(find_modes(features, plan.reach, (plan.settings.range_bandwidth or 0) / UNIT, own), 3, 0)
    )
    cells = Cells(modes, cells.weights[own], cells.shifts[own])
    every = np.arange(cells.weights.size).reshape(cells.weights.shape)
    pieces = components(every.size, agreeing(modes, faces(cells, every)[0], _threshold(plan))).reshape(every.shape)
    merger = Merger(cell_graph(cells, pieces), paper_costs, share=0.7)
    merger.absorb(merger.first.sizes, min(plan.least_voxels, SPECK) / np.prod(plan.cell))
    pieces = merger.numbers.take(pieces)
    graph = Graph(merger.graph.sums, *stepped_borders(cells, *faces(cells, pieces), pieces))
    return WindowPieces.of(graph, cells, pieces), pieces


def link_modes(plan: GroupingPlan, windows: Iterable[WindowPieces]) -> tuple[Graph, np.ndarray, np.ndarray]:
    """`link_windows`, with the pieces joined whose modes agree across a seam; and each number's piece in that graph."""
    links = [np.empty((0, 2), np.int32)]

    def watched() -> Iterator[WindowPieces]:
        last, start = None, 0
        for window in windows:
            if last is not None:
                cells, pieces, touching, _ = seam(last, window)
                links.append(pieces.take(agreeing(cells.features, touching, _threshold(plan))) + np.int32(start))
                start += len(last.graph)
            yield (last := window)

    graph, starts = link_windows(watched())
    numbers = components(len(graph), np.concatenate(links))
    return graph.contract(numbers), starts, numbers
