import numpy as np
from hypothesis import given
from hypothesis import strategies as some
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from napari_spacetime.grouping.fields.features.cells import Cells, as_lanes
from napari_spacetime.grouping.fields.merging.graph import cell_graph, components
from napari_spacetime.grouping.fields.merging.merger import Merger
from napari_spacetime.grouping.fields.merging.tree import cost_limit, grow_tree

seeds = some.integers(0, 999)


def plain_cells(values):
    """Squares with these (c, t, y, x) features, all trusted and none moving."""
    shape = values.shape[1:]
    return Cells(as_lanes(values / 0.04), np.ones(shape, np.float32), np.zeros((*shape, 2), np.int32))


def distances(graph):
    """The cost of each border: how far apart the mean features on either side are."""
    weights, values = np.split(graph.sums, 3, axis=1)[:2]
    return np.linalg.norm(np.subtract(*(values / weights)[graph.pairs.T]), axis=1)


def random_graph(seed):
    """Few distinct values, so that costs tie."""
    cells = plain_cells(0.05 * np.random.default_rng(seed).integers(0, 4, (2, 3, 5, 6)))
    return cell_graph(cells, np.arange(90).reshape(3, 5, 6))


@given(some.lists(some.tuples(some.integers(0, 24), some.integers(0, 24)), max_size=40))
def test_components_are_scipys(links):
    links = np.array(links, np.int32).reshape(-1, 2)
    expected = connected_components(coo_array((np.ones(len(links)), links.T), (25, 25)), directed=False)[1]
    np.testing.assert_array_equal(components(25, links), expected)


@given(seeds)
def test_contracting_keeps_every_sum_and_every_face_between_regions(seed):
    graph = random_graph(seed)
    numbers = np.random.default_rng(seed).permutation(len(graph)).astype(np.int32) % 7
    joined, sides = graph.contract(numbers), np.sort(numbers[graph.pairs], 1)
    np.testing.assert_allclose(joined.sums[3], graph.sums[numbers == 3].sum(0), rtol=1e-5)
    pairs, counts = np.unique(sides[sides[:, 0] != sides[:, 1]], axis=0, return_counts=True)
    assert dict(zip(map(tuple, joined.pairs), joined.borders.sum(1), strict=True)) == dict(
        zip(map(tuple, pairs), counts, strict=True)
    )


@given(seeds, some.floats(1, 4))
def test_merging_stops_only_when_every_border_costs_more_than_the_limit(seed, limit):
    merger = Merger(random_graph(seed), distances)
    merger.merge_below(limit)
    assert (distances(merger.graph) > limit).all()
    np.testing.assert_array_equal(np.bincount(merger.numbers), merger.graph.sizes)


@given(seeds, some.integers(2, 30))
def test_absorbing_leaves_no_small_region(seed, least):
    merger = Merger(graph := random_graph(seed), distances)
    merger.absorb(graph.sizes, least)
    assert merger.graph.sizes.min() >= least


@given(seeds, some.floats(0.2, 0.5), some.floats(0, 1), some.floats(0, 1))
def test_the_tree_cuts_to_its_regions_and_its_cuts_nest(seed, granularity, one, other):
    merger = Merger(graph := random_graph(seed), distances)
    merger.merge_below(cost_limit(granularity))
    merger.absorb(graph.sizes, 4)
    tree = grow_tree(Merger(graph, distances), merger.numbers, granularity)

    def refines(fine, coarse):
        return len(set(zip(fine, coarse, strict=True))) == len(set(fine))

    cut = tree.cut(len(graph), granularity)
    assert refines(cut, merger.numbers)
    assert refines(merger.numbers, cut)
    assert refines(tree.cut(len(graph), max(one, other)), tree.cut(len(graph), min(one, other)))
