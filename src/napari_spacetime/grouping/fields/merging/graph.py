"""Regions as sums over their cells, and the borders between them."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from napari_spacetime.core.jit import kernel
from napari_spacetime.core.lanes import LANES, load, store
from napari_spacetime.grouping.fields.features.cells import DYNAMICS, INCOHERENCE, VELOCITY, Cells

# Columns of `Graph.borders`: faces in space and in time, then perhaps the squared and the signed steps in features.
SPACE, TIME, SQUARED, SIGNED, COLUMNS = 0, 1, 2, 2 + LANES, 2 + 2 * LANES


@dataclass(frozen=True)
class Graph:
    """Everything here adds up when regions join, so merging never returns to the cells."""

    sums: np.ndarray
    """(regions, 3 LANES) float32: for each feature, the sums of weights, of weighted values and of their squares."""
    pairs: np.ndarray
    """(borders, 2) int32: the regions on either side."""
    borders: np.ndarray
    """(borders, 2 or COLUMNS) float32, summed over the border's faces. Steps lead from the first region."""

    def __len__(self) -> int:
        return len(self.sums)

    @property
    def sizes(self) -> np.ndarray:
        """Cells in each region."""
        return self.sums[:, LANES - 1]

    def without(self, gone: np.ndarray) -> "Graph":
        """The graph without the regions in the mask `gone`, and with the others numbered anew."""
        kept, numbers = ~gone.take(self.pairs).any(1), np.cumsum(~gone, dtype=np.int32) - 1
        return Graph(self.sums[~gone], numbers.take(self.pairs[kept]), self.borders[kept])

    def contract(self, numbers: np.ndarray) -> "Graph":
        """The graph in which region i has become region `numbers[i]`."""
        count = int(numbers.max(initial=-1)) + 1
        return Graph(add_rows(self.sums, numbers, count), *join_borders(numbers.take(self.pairs), self.borders, count))


@kernel
def _add_rows(rows: np.ndarray, to: np.ndarray, out: np.ndarray) -> None:
    width = rows.shape[1]
    for i in range(len(rows)):
        for k in range(0, width, LANES):
            store(out, to[i] * width + k, load(out, to[i] * width + k) + load(rows, i * width + k))


def add_rows(rows: np.ndarray, to: np.ndarray, count: int) -> np.ndarray:
    """(count, columns) float32 sums of the rows that `to` sends to each place. Rows hold whole sets of lanes."""
    out = np.zeros((count, rows.shape[1]), np.float32)
    _add_rows(np.ascontiguousarray(rows, np.float32), np.ascontiguousarray(to, np.int32).reshape(-1), out)
    return out


@kernel
def _join_borders(pairs: np.ndarray, values: np.ndarray, table: np.ndarray, joined: np.ndarray, out: np.ndarray) -> int:
    count, mask = 0, len(table) - 1
    for i in range(len(pairs)):
        a, b = min(pairs[i, 0], pairs[i, 1]), max(pairs[i, 0], pairs[i, 1])
        if a == b:
            continue
        slot = (a * 2654435761 + b * 40503) >> 7 & mask
        while table[slot] >= 0 and (joined[table[slot], 0] != a or joined[table[slot], 1] != b):
            slot = (slot + 1) & mask
        if table[slot] < 0:
            table[slot], joined[count, 0], joined[count, 1] = count, a, b
            count += 1
        row = table[slot]
        out[row, SPACE] += values[i, SPACE]
        out[row, TIME] += values[i, TIME]
        if values.shape[1] == COLUMNS:
            to, at, sign = row * COLUMNS, i * COLUMNS, 1 if a == pairs[i, 0] else -1
            store(out, to + SQUARED, load(out, to + SQUARED) + load(values, at + SQUARED))
            store(out, to + SIGNED, load(out, to + SIGNED) + sign * load(values, at + SIGNED))
    return count


def join_borders(pairs: np.ndarray, values: np.ndarray, regions: int) -> tuple[np.ndarray, np.ndarray]:
    """One row for each pair of different regions, lower number first, with its values summed."""
    most = min(len(pairs), regions * (regions - 1) // 2)
    table = np.full(1 << (2 * most).bit_length(), -1, np.int32)
    joined, out = np.empty((most, 2), np.int32), np.zeros((most, values.shape[1]), np.float32)
    count = _join_borders(np.ascontiguousarray(pairs, np.int32), values, table, joined, out)
    return joined[:count], out[:count]


def components(count: int, links: np.ndarray) -> np.ndarray:
    """Number `count` things from zero by first member, so that those joined by (n, 2) `links` share a number."""
    graph = coo_array((np.ones(len(links), bool), tuple(links.T)), (count, count))
    return connected_components(graph, directed=False)[1]


def faces(cells: Cells, regions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where the (t, y, x) `regions` of cells touch, in space or along their motion. Negative ones are left out.

    Returns (n, 2) flat indices of the cells on either side, and their rows of borders.
    """
    height, width = regions.shape[1:]
    flat, shifts = regions.ravel(), cells.shifts.reshape(-1, 2)
    t, y, x = np.indices((len(regions) - 1, height, width), np.int32, sparse=True)
    rows, columns = (
        (y + cells.shifts[:-1, ..., 0]).clip(0, height - 1),
        (x + cells.shifts[:-1, ..., 1]).clip(0, width - 1),
    )
    later = (((t + 1) * np.int32(height) + rows) * np.int32(width) + columns).ravel()
    east, south = np.zeros((2, *regions.shape), bool)
    east[:, :, :-1], south[:, :-1] = regions[:, :, :-1] != regions[:, :, 1:], regions[:, :-1] != regions[:, 1:]
    left, upper, earlier = (np.flatnonzero(unlike) for unlike in (east, south, flat[: len(later)] != flat.take(later)))
    later = later.take(earlier)
    pairs = np.stack([np.r_[left, upper, earlier], np.r_[left + 1, upper + width, later]], 1, dtype=np.int32)
    borders = np.zeros((len(pairs), 2), np.float32)
    # Where the later cell travels differently, one thing covers another: the two touch, but are not one track.
    slip = np.abs(shifts.take(earlier, 0) - shifts.take(later, 0))
    borders[len(pairs) - len(later) :, TIME] = np.maximum(slip[:, 0], slip[:, 1]) <= cells.length
    borders[:, SPACE] = 1 - borders[:, TIME]
    borders[: len(pairs) - len(later), SPACE] = cells.length
    if flat.min() >= 0:
        return pairs, borders
    within = np.flatnonzero(np.minimum(flat.take(pairs[:, 0]), flat.take(pairs[:, 1])) >= 0)
    return pairs.take(within, 0), borders.take(within, 0)


@kernel
def _add_cells(features: np.ndarray, weights: np.ndarray, dynamic: np.ndarray, to: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(to)):
        if to[i] >= 0:
            term = 1 + load(dynamic, 0) * (weights[i] - np.float32(1))
            for at in range(to[i] * 3 * LANES, (to[i] + 1) * 3 * LANES, LANES):
                store(out, at, load(out, at) + term)
                term = term * load(features, i * LANES)


def feature_sums(cells: Cells, regions: np.ndarray) -> np.ndarray:
    """`Graph.sums` for the (t, y, x) `regions` of cells. Negative ones are left out."""
    out, dynamic = np.zeros((regions.max() + 1, 3 * LANES), np.float32), np.zeros(LANES, np.float32)
    dynamic[:DYNAMICS] = 1
    _add_cells(cells.features.ravel(), cells.weights.ravel(), dynamic, regions.astype(np.int32).ravel(), out)
    return out * np.float32(cells.length)


def cell_graph(cells: Cells, regions: np.ndarray) -> Graph:
    """The graph of the (t, y, x) `regions` of cells. Negative ones are left out."""
    sums, (pairs, borders) = feature_sums(cells, regions), faces(cells, regions)
    return Graph(sums, *join_borders(regions.take(pairs), borders, len(sums)))


def stepped_borders(
    cells: Cells, near: np.ndarray, borders: np.ndarray, pieces: np.ndarray, back: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """The borders of `pieces`, with steps, from their `faces`.

    A step starts and ends `back` cells from the border, past the worst of its blur. It is averaged over the border
    of two pieces before it is squared, so that noise cancels but opposite steps along a long border do not.
    """
    pieces, features = pieces.reshape(-1), cells.features.reshape(-1, LANES)
    sides = pieces.take(near)
    outwards = back * (near - near[:, ::-1])
    inside = pieces.take(near + outwards, mode="clip") == sides
    ends = near + inside * outwards
    values = np.zeros((len(near), COLUMNS), np.float32)
    values[:, :SQUARED] = borders
    values[:, SIGNED:] = features.take(ends[:, 1], 0, mode="clip") - features.take(ends[:, 0], 0, mode="clip")
    # A slope that two clean motions share, as on a turning disc, is no step in velocity.
    velocity = np.ascontiguousarray(features[:, VELOCITY])
    slopes = velocity.take(ends + outwards, 0, mode="clip") - velocity.take(ends, 0, mode="clip")
    first, second = -slopes[:, 0], slopes[:, 1]
    shared = np.minimum(first, second).clip(min=0) + np.maximum(first, second).clip(max=0)
    shared *= np.maximum(*features[:, INCOHERENCE].take(ends.T, mode="clip"))[:, None] < 1.5
    values[:, SIGNED:][:, VELOCITY] -= shared * (1 + inside[:, :1] * 1 + inside[:, 1:])
    joined, values = join_borders(sides, values, int(pieces.max()) + 1)
    values[:, SQUARED:SIGNED] = values[:, SIGNED:] ** 2 / values[:, :SQUARED].sum(1, keepdims=True)
    return joined.copy(), values.copy()
