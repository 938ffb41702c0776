"""From the cells of each window to the pieces of a whole clip."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from napari_spacetime.grouping.features.cells import UNIT, Cells
from napari_spacetime.grouping.merging.criteria import Criterion, as_pieces, paper_costs, piece_costs, region_costs
from napari_spacetime.grouping.merging.graph import Graph, cell_graph, components, faces, stepped_borders
from napari_spacetime.grouping.merging.merger import Merger
from napari_spacetime.grouping.merging.tree import cost_limit
from napari_spacetime.grouping.paper.meanshift import agreeing, find_modes
from napari_spacetime.grouping.plan import Plan

_SHIFTS = {"auto": 2, "paper": 100}
"""The most steps of mean shift. Under 'auto' it only has to calm the cells, since merging does the rest."""
_SPECK = 400
"""Voxels."""


@dataclass(frozen=True)
class Window:
    """The pieces of one window, numbered from zero, and its first and last time steps, by which it joins the others."""

    graph: Graph
    ends: Cells
    end_pieces: np.ndarray


def criterion(plan: Plan) -> Criterion:
    """The cost by which pieces merge into regions."""
    return region_costs if plan.auto else paper_costs


def _threshold(plan: Plan) -> float:
    return (plan.settings.merge_threshold or 0) / UNIT


def find_pieces(plan: Plan, cells: Cells, own: slice) -> tuple[Window, np.ndarray]:
    """The pieces of `cells[own]`, and the piece of each of those cells."""
    bandwidth = (plan.settings.range_bandwidth or 0) / UNIT
    modes = find_modes(cells.features, plan.reach, bandwidth, _SHIFTS[plan.settings.preset], own)
    cells = cells[own] if plan.auto else Cells(modes, cells.weights[own], cells.shifts[own])
    lattice = cell_graph(cells)
    pieces = components(len(lattice), agreeing(modes, lattice.pairs, _threshold(plan)))
    merger = Merger(lattice.contract(pieces), piece_costs if plan.auto else paper_costs, share=0.7)
    if plan.auto:
        merger.merge_below(1)
    # Only specks go here: a region may go on in the next window.
    merger.absorb(merger.first.sizes, min(plan.least_voxels, _SPECK) / np.prod(plan.cell))
    pieces = merger.numbers.take(pieces)
    graph = Graph(merger.graph.sums, *stepped_borders(cells, lattice.pairs, lattice.borders, pieces))
    if plan.auto:
        merger = Merger(as_pieces(graph), region_costs)
        merger.merge_below(cost_limit(1))
        # A long clip hands on fewer pieces, which limits only how fine the granularity can get.
        merger.merge_below(0.5, fewest=plan.pieces_per_window)
        graph, pieces = merger.graph, merger.numbers.take(pieces)
    pieces = pieces.reshape(cells.weights.shape)
    return Window(Graph(graph.sums, graph.pairs.copy(), graph.borders.copy()), cells[[0, -1]], pieces[[0, -1]]), pieces


def link_windows(plan: Plan, windows: Iterable[Window]) -> tuple[Graph, np.ndarray, np.ndarray]:
    """The graph of the whole clip; where each window's numbers start; and the piece in that graph of each number."""
    sums, pairs, borders, links, starts = [], [], [], [np.empty((0, 2), np.int32)], [0]
    last = None
    for window in windows:
        sums.append(window.graph.sums)
        pairs.append(window.graph.pairs + np.int32(starts[-1]))
        borders.append(window.graph.borders)
        if last is not None:
            seam = last.ends[1:].followed_by(window.ends[:1])
            pieces = np.stack([last.end_pieces[1], window.end_pieces[0] + np.int32(len(last.graph))])
            touching, areas = (part[-pieces[0].size :] for part in faces(seam))
            between, steps = stepped_borders(seam, touching, areas, pieces, back=0)
            pairs.append(between + np.int32(starts[-2]))
            borders.append(steps)
            if not plan.auto:
                links.append(pieces.take(agreeing(seam.features, touching, _threshold(plan))) + np.int32(starts[-2]))
        starts.append(starts[-1] + len(window.graph))
        last = window
    graph = Graph(np.concatenate(sums), np.concatenate(pairs), np.concatenate(borders))
    numbers = components(len(graph), np.concatenate(links))
    return graph if plan.auto else graph.contract(numbers), np.array(starts), numbers
