"""What it costs to merge two neighbours. A cost of 1 is the limit at the default granularity.

Every cost is a difference times a thickness: the smaller region's volume over the area of the border. So a faint
difference keeps only large regions apart, and the length of the clip does not matter. Differences are squared, and
count in units of the regions' own variance plus the least difference that matters.

The constants are fitted together, on generated scenes and real footage; `docs/methods/grouping.md` says how.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from napari_spacetime.core.jit import inlined, kernel
from napari_spacetime.core.lanes import LANES, Lanes, lesser, load, total
from napari_spacetime.grouping.features import cells as lane
from napari_spacetime.grouping.merging.graph import COLUMNS, SIGNED, SPACE, SQUARED, TIME, Graph

Criterion = Callable[[Graph], np.ndarray]
"""The float32 cost of each border of a graph."""

_BETWEEN = 0.545
"""What the variance between a region's pieces counts for, beside that within them."""
_STEP = 6.8
"""Means differ by at most this many squared steps at the border. What is more is a smooth change across the regions."""
_LEAST_SPEED_VARIANCE = 0.56

# Rows of weights, one for each lane.
_DYNAMIC, _STILL, _KIND, _STRUCTURE, _LOOK, _VELOCITY, _FLOOR = range(0, 7 * LANES, LANES)


def _weights() -> np.ndarray:
    rows = np.zeros((7, LANES), np.float32)
    dynamic, still, kind, structure, look, velocity, floor = rows
    dynamic[: lane.DYNAMICS], still[lane.STRUCTURE], still[lane.CONTRAST :] = 1, 0.5, 1.6
    kind[lane.VELOCITY], kind[lane.INCOHERENCE], kind[lane.ACTIVITY], kind[lane.BEAT] = 1, 0.28, 0.037, 0.27
    kind[lane.FINE_ENERGY], kind[lane.COARSE_ENERGY] = (1.25, 1.25, 0.07), (0.55, 0.55, 1.33)
    look[lane.CONTRAST], look[lane.BRIGHTNESS], look[lane.CHROMA] = 1.48, 0.133, 0.066
    structure[lane.STRUCTURE] = velocity[lane.VELOCITY] = floor[:] = 1
    floor[lane.VELOCITY] = _LEAST_SPEED_VARIANCE
    return rows


_WEIGHTS = _weights()


@inlined
def _moments(sums: np.ndarray, region: int, between: float) -> tuple:
    """The mean and the variance of each feature."""
    at = region * 3 * LANES
    inverse = 1 / load(sums, at)
    mean = load(sums, at + LANES) * inverse
    return mean, load(sums, at + 2 * LANES) * inverse - between * mean * mean


@inlined
def _size_and_trust(sums: np.ndarray, a: int, b: int) -> tuple:
    """About the cells of the smaller region, and the share of them whose dynamics can be trusted."""
    size = sums[a, LANES - 1] * sums[b, LANES - 1] / (sums[a, LANES - 1] + sums[b, LANES - 1])
    return size, sums[a, 0] * sums[b, 0] / (sums[a, 0] + sums[b, 0]) / size


@inlined
def _capped(value: float, most: float) -> float:
    return value / (1 + value / most)


@inlined
def _at_border(weights: Lanes, apart: Lanes, step: Lanes) -> float:
    return min(total(weights * apart), _STEP * total(weights * step))


@kernel
def _piece_costs(sums: np.ndarray, pairs: np.ndarray, borders: np.ndarray, w: np.ndarray, out: np.ndarray) -> None:
    for e in range(len(pairs)):
        (mean_a, var_a), (mean_b, var_b) = _moments(sums, pairs[e, 0], 1.0), _moments(sums, pairs[e, 1], 1.0)
        size, trust = _size_and_trust(sums, pairs[e, 0], pairs[e, 1])
        scale = 2 / (var_a + var_b + 2)
        apart, unlike = (mean_a - mean_b) * (mean_a - mean_b) * scale, (var_a - var_b) * scale
        difference = total(trust * load(w, _DYNAMIC) * (apart + 0.1 * unlike * unlike) + load(w, _STILL) * apart)
        root = np.sqrt(np.float32(borders[e, SPACE] + 5 * borders[e, TIME]))
        out[e] = (_capped(difference, 40.0) + 0.1) * size / (11 * root * np.sqrt(root))


def piece_costs(graph: Graph) -> np.ndarray:
    """For cells: appearance counts as dynamics do, and size always costs, so pieces stay small and follow edges."""
    out = np.empty(len(graph.pairs), np.float32)
    _piece_costs(graph.sums, graph.pairs, graph.borders, _WEIGHTS, out)
    return out


def as_pieces(graph: Graph) -> Graph:
    """The graph as `region_costs` takes it, with the variance within each of its regions set apart."""
    weight, value, square = np.split(graph.sums, 3, axis=1)
    return replace(graph, sums=np.hstack([weight, value, square - np.float32(1 - _BETWEEN) * value * value / weight]))


@kernel
def _region_costs(sums: np.ndarray, pairs: np.ndarray, borders: np.ndarray, w: np.ndarray, out: np.ndarray) -> None:
    for e in range(len(pairs)):
        a, b, faces = pairs[e, 0], pairs[e, 1], borders[e, SPACE] + borders[e, TIME]
        (mean_a, var_a), (mean_b, var_b) = _moments(sums, a, _BETWEEN), _moments(sums, b, _BETWEEN)
        size, trust = _size_and_trust(sums, a, b)
        scale = 1 / (0.5 * (var_a + var_b) + load(w, _FLOOR))
        apart, step = mean_a - mean_b, load(borders, e * COLUMNS + SIGNED) / faces
        apart, step, local_step = apart * apart, step * step, load(borders, e * COLUMNS + SQUARED) / faces

        unlike, kind = (var_a - var_b) * scale, load(w, _KIND)
        dynamics = trust * (_at_border(kind * scale, apart, step) + 0.26 * total(kind * unlike * unlike))
        dynamics *= dynamics / (dynamics + 5.5)  # a slight difference is mostly appearance that leaks in
        structure = _at_border(load(w, _STRUCTURE) * scale, apart, step)
        # Appearance only adds to a difference in dynamics, so it never splits a region by itself.
        look = total(load(w, _LOOK) * (local_step + 0.39 * apart) * scale * 2.53 / (1 + 1.53 * scale))
        look = _capped(dynamics, 0.5) * _capped(look, 31.0)
        # Beside a clean motion, another velocity is certain however small or varied its region.
        larger = var_a if sums[a, LANES - 1] > sums[b, LANES - 1] else var_b
        slip = _at_border(load(w, _VELOCITY) / (larger + 0.16), apart, 0.5 * step)
        slip = trust * (slip + 0.12 * total(load(w, _VELOCITY) * local_step / (lesser(var_a, var_b) + 0.16))) / 27.6

        thickness = np.log(_capped(size / (borders[e, SPACE] + 4.2 * borders[e, TIME]), 4.5))
        out[e] = 0.171 * (
            (_capped(dynamics, 29.0) + 0.39 * structure) * np.exp(2.33 * thickness)
            + 10.9 * slip * slip / (1 + slip * slip) * np.exp(1.45 * thickness)
            + 1.58 * look * np.exp(0.86 * thickness)
        )


def region_costs(graph: Graph) -> np.ndarray:
    """For pieces: differences in dynamics that show at the border."""
    out = np.empty(len(graph.pairs), np.float32)
    _region_costs(graph.sums, graph.pairs, graph.borders, _WEIGHTS, out)
    return out


def paper_costs(graph: Graph) -> np.ndarray:
    """The distance between mean features, kept above 1: at the default granularity the paper merges nothing more."""
    means = graph.sums[:, LANES : 2 * LANES] / graph.sums[:, :LANES]
    distance = np.linalg.norm(means.take(graph.pairs[:, 0], 0) - means.take(graph.pairs[:, 1], 0), axis=1)
    return 1.001 + distance**2 / 2
