"""From the modes of the squares to regions: the merging threshold, and the rule of 40 pixels a frame.

The paper joins any two points whose modes are within its threshold. The longer a clip, the surer it is to have one
such pair between any two regions. So two regions join here if the modes agree along their border as a whole.
"""

import math
from collections.abc import Callable

import numpy as np

from napari_spacetime.core import scratch
from napari_spacetime.core.blocks import map_blocks
from napari_spacetime.core.lanes import LANES
from napari_spacetime.core.lazy import Volume, fetch, window
from napari_spacetime.core.progress import Progress
from napari_spacetime.grouping.fields.merging.graph import Graph, join_borders
from napari_spacetime.grouping.fields.merging.merger import Merger
from napari_spacetime.grouping.fields.merging.tree import Tree, cost_limit, grow_tree
from napari_spacetime.grouping.paper.lattice import Lattice
from napari_spacetime.grouping.paper.meanshift import find_modes
from napari_spacetime.grouping.paper.table import square_sums

_SHORTEST_LIFE = 10
"""The paper's clips have ten frames, so its smallest region has ten frames' worth of pixels."""
_SPECK = 400
"""Voxels. Within a window, only pieces this small are merged for their size: a region may go on in the next."""
_PIECES = 60_000
"""Pieces in a whole clip beyond which its windows merge further on their own, which bounds memory."""
_NO_STEP = 0.1
"""The share of the threshold that is added to each step, so that a few steps of zero do not decide for a border."""


def border_costs(graph: Graph) -> np.ndarray:
    """The square of the geometric mean of the steps between modes across each border, in merging thresholds."""
    faces, logarithms = graph.borders.T
    return np.square(np.exp(logarithms / faces) - np.float32(_NO_STEP))


def _faces(lattice: Lattice, numbers: np.ndarray, modes: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of the (t, y, x) `numbers` that touch along one `axis`, and their rows of `Graph.borders`."""
    pairs = np.stack([np.delete(numbers, end, axis).ravel() for end in (-1, 0)], 1)
    steps = np.linalg.norm(np.diff(modes, axis=axis), axis=-1).ravel() / (lattice.settings.merge_threshold or 1e-9)
    return pairs, np.stack([np.ones_like(steps), np.log(steps + np.float32(_NO_STEP))], 1)


def _window_pieces(lattice: Lattice, features: Volume, own: slice, velocities: Volume | None) -> tuple:
    """The graph of the pieces of `features[own]`, the piece of each square, and the first and last steps' modes."""
    values, settings = fetch(features), lattice.settings
    modes = find_modes(values, lattice.reach, settings.range_bandwidth or 0, own)
    squares = np.arange(modes[..., 0].size, dtype=np.int32).reshape(modes.shape[:3])
    pairs, borders = map(np.concatenate, zip(*(_faces(lattice, squares, modes, k) for k in range(3)), strict=True))
    sums = np.ones((squares.size, LANES), np.float32)
    if velocities is not None:
        sums = square_sums(values[own], fetch(velocities), modes)
    merger = Merger(Graph(sums, pairs, borders), border_costs, share=0.7)
    merger.merge_below(cost_limit(1))
    least = min((settings.min_size or 0) * min(lattice.pixels[0], _SHORTEST_LIFE), _SPECK)
    merger.absorb(merger.first.sizes, least / math.prod(lattice.square))
    merger.merge_below(cost_limit(max(settings.granularity, 0.5)), fewest=max(_PIECES // len(lattice.windows), 1))
    graph = Graph(merger.graph.sums, merger.graph.pairs.copy(), merger.graph.borders.copy())  # not views of large ones
    return graph, merger.numbers.reshape(squares.shape), modes[[0, -1]]


def find_pieces(
    lattice: Lattice, features: Volume, velocities: Volume | None, progress: Progress
) -> tuple[Graph, Volume]:
    """Mean shift over (steps, c, y, x) `features`: the graph of the clip's pieces, and each frame's squares' pieces.

    With `velocities`, the features are the six energies, and the graph has the sums that the table needs.
    """
    margin, blocks = math.ceil(lattice.reach[0]), []
    for start, stop in lattice.windows:
        first, own = max(start - margin, 0), None if velocities is None else window(velocities, start, stop)
        blocks.append((lattice, window(features, first, stop + margin), slice(start - first, stop - first), own))
    block_bytes = 600 * lattice.windows[0][1] * math.prod(lattice.shape[1:])
    found = map_blocks(_window_pieces, blocks, progress, "Mean shift", block_bytes)
    pieces = scratch.allocate((lattice.pixels[0], *lattice.shape[1:]), np.int32)
    sums, borders, count, last = [], [], 0, None
    for (start, stop), (graph, numbers, ends) in zip(map(lattice.frames, lattice.windows), found, strict=True):
        numbers = numbers + np.int32(count)
        pieces[start:stop] = numbers.repeat(lattice.square[0], 0)[: stop - start]
        sums.append(graph.sums)
        borders.append((graph.pairs + np.int32(count), graph.borders))
        count += len(graph)
        if last is not None:
            seam = _faces(lattice, np.stack([last[0], numbers[0]]), np.stack([last[1], ends[0]]), axis=0)
            between, values = join_borders(*seam, count)
            borders.append((between.copy(), values.copy()))
        last = numbers[-1], ends[1]
    return Graph(np.concatenate(sums), *map(np.concatenate, zip(*borders, strict=True))), pieces


def _absorb_small(lattice: Lattice, merger: Merger, presence: np.ndarray) -> None:
    """Merge each region with too few pixels in its mean frame into the neighbour that it is most like."""
    (piece, frame, pixels), frames = presence.T, lattice.pixels[0]
    voxels, before = np.bincount(piece, pixels), 0
    while len(merger.graph) != before:  # absorbing can lengthen a life, and so raise what the region needs
        before = len(merger.graph)
        lives = np.bincount(np.unique(merger.numbers[piece] * np.int64(frames) + frame) // frames)
        least = (lattice.settings.min_size or 0) * lives.clip(min(frames, _SHORTEST_LIFE))
        merger.absorb(voxels, least[merger.numbers])


def merge_pieces(
    lattice: Lattice, graph: Graph, presence: np.ndarray, tick: Callable[[], None]
) -> tuple[Tree, np.ndarray]:
    """The merge tree, and each piece's leaf in it. No leaf is too small to be a region.

    `presence` has rows of a piece, a frame, and its pixels in that frame. `tick` is called often.
    """
    granularity = lattice.settings.granularity
    whole, leaves = (Merger(graph, border_costs, progress=tick) for _ in range(2))
    whole.merge_below(cost_limit(granularity))
    _absorb_small(lattice, whole, presence)
    leaves.fences = whole.numbers
    _absorb_small(lattice, leaves, presence)
    regions = np.empty(len(leaves.graph), np.int32)
    regions[leaves.numbers] = whole.numbers
    return grow_tree(Merger(leaves.graph, border_costs, progress=tick), regions, granularity), leaves.numbers
