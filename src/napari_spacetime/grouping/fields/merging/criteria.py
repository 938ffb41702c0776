"""What it costs to merge two neighbours. A cost of 1 is the limit at the default granularity.

Every cost is a difference times a thickness: the smaller region's volume over the area of the border. So a faint
difference keeps only large regions apart, and the length of the clip does not matter. Differences are squared, and
count in units of the regions' own variance plus the least difference that matters.

"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from napari_spacetime.core.jit import inlined, kernel
from napari_spacetime.core.lanes import LANES, Lanes, lesser, load, total
from napari_spacetime.grouping.fields.features import cells as lane
from napari_spacetime.grouping.fields.merging.graph import COLUMNS, SIGNED, SPACE, SQUARED, TIME, Graph
from napari_spacetime.grouping.fitted import CONSTANTS

Criterion = Callable[[Graph], np.ndarray]
"""The float32 cost of each border of a graph."""


class PieceCosts(NamedTuple):
    """The fitted constants of `piece_costs`."""

    variance: float
    """What a difference in variance counts for, beside one in the mean."""
    looks: float
    """The same for appearance, beside dynamics."""
    most: float
    """Differences level off towards this."""
    base: float
    """Added to every difference, so that size always costs."""
    lasting: float
    """What a face in time counts for, beside one in space."""
    size: float
    """The larger, the larger the pieces."""


class RegionCosts(NamedTuple):
    """The fitted constants of `region_costs`, which adds three terms: dynamics, slip and look."""

    between: float
    """What the variance between a region's pieces counts for, beside that within them."""
    step: float
    """Means differ by at most this many squared steps at the border. The rest is a smooth change across the regions."""
    variance: float
    slight: float
    """A difference in dynamics below this is mostly appearance that leaks in."""
    look_mean: float
    """What a difference in mean appearance counts for, beside the step at the border."""
    look_noise: float
    look_gate: float
    """The difference in dynamics from which appearance counts."""
    most_look: float
    clean: float
    """The variance of the velocity of a clean motion."""
    local_slip: float
    slip_scale: float
    lasting: float
    thickest: float
    most_dynamics: float
    dynamics: float
    """This and the next two weigh the terms, and the last three are their powers of thickness."""
    slip: float
    look: float
    dynamics_power: float
    slip_power: float
    look_power: float


# Rows of weights, one for each lane.
_DYNAMIC, _KIND, _LOOK, _VELOCITY, _FLOOR = range(0, 5 * LANES, LANES)


@cache
def _weights() -> np.ndarray:
    fitted, rows = CONSTANTS["lanes"], np.zeros((5, LANES), np.float32)
    dynamic, kind, look, velocity, floor = rows
    dynamic[: lane.DYNAMICS] = kind[lane.VELOCITY] = velocity[lane.VELOCITY] = floor[:] = 1
    kind[lane.INCOHERENCE], kind[lane.ACTIVITY] = fitted["incoherence"], fitted["activity"]
    kind[lane.PERIOD] = kind[lane.BEAT] = fitted["period"]
    kind[lane.FINE_ENERGY] = fitted["fine_direction"], fitted["fine_direction"], fitted["fine_axis"]
    kind[lane.COARSE_ENERGY] = fitted["coarse_direction"], fitted["coarse_direction"], fitted["coarse_flicker"]
    look[lane.CONTRAST], look[lane.BRIGHTNESS], look[lane.CHROMA] = (
        fitted[k] for k in ("contrast", "brightness", "chroma")
    )
    floor[lane.VELOCITY] = fitted["speed_variance"]
    return rows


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
def _at_border(weights: Lanes, apart: Lanes, step: Lanes, most: float) -> float:
    return min(total(weights * apart), most * total(weights * step))


@kernel
def _piece_costs(
    sums: np.ndarray, pairs: np.ndarray, borders: np.ndarray, w: np.ndarray, k: PieceCosts, out: np.ndarray
) -> None:
    """Fill `out` from the three arrays of a `Graph` and the rows of `_weights`."""
    for e in range(len(pairs)):
        (mean_a, var_a), (mean_b, var_b) = _moments(sums, pairs[e, 0], 1.0), _moments(sums, pairs[e, 1], 1.0)
        size, trust = _size_and_trust(sums, pairs[e, 0], pairs[e, 1])
        scale, dynamic = 2 / (var_a + var_b + 2), load(w, _DYNAMIC)
        apart, unlike = (mean_a - mean_b) * (mean_a - mean_b) * scale, (var_a - var_b) * scale
        difference = total(trust * dynamic * (apart + k.variance * unlike * unlike) + k.looks * (1 - dynamic) * apart)
        root = np.sqrt(np.float32(borders[e, SPACE] + k.lasting * borders[e, TIME]))
        out[e] = (_capped(difference, k.most) + k.base) * size / (k.size * root * np.sqrt(root))


def piece_costs(graph: Graph) -> np.ndarray:
    """For cells: appearance counts as dynamics do, and size always costs, so pieces stay small and follow edges."""
    out = np.empty(len(graph.pairs), np.float32)
    _piece_costs(graph.sums, graph.pairs, graph.borders, _weights(), PieceCosts(**CONSTANTS["pieces"]), out)
    return out


def as_pieces(graph: Graph) -> Graph:
    """The graph as `region_costs` takes it, with the variance within each of its regions set apart."""
    weight, value, square = np.split(graph.sums, 3, axis=1)
    within = np.float32(1 - CONSTANTS["regions"]["between"])
    return replace(graph, sums=np.hstack([weight, value, square - within * value * value / weight]))


@kernel
def _region_costs(
    sums: np.ndarray, pairs: np.ndarray, borders: np.ndarray, w: np.ndarray, k: RegionCosts, out: np.ndarray
) -> None:
    """Fill `out` from the three arrays of a `Graph` whose borders have steps, and the rows of `_weights`."""
    for e in range(len(pairs)):
        a, b, faces = pairs[e, 0], pairs[e, 1], borders[e, SPACE] + borders[e, TIME]
        (mean_a, var_a), (mean_b, var_b) = _moments(sums, a, k.between), _moments(sums, b, k.between)
        size, trust = _size_and_trust(sums, a, b)
        scale = 1 / (0.5 * (var_a + var_b) + load(w, _FLOOR))
        apart, step = mean_a - mean_b, load(borders, e * COLUMNS + SIGNED) / faces
        apart, step, local_step = apart * apart, step * step, load(borders, e * COLUMNS + SQUARED) / faces

        unlike, kind = (var_a - var_b) * scale, load(w, _KIND)
        dynamics = trust * (_at_border(kind * scale, apart, step, k.step) + k.variance * total(kind * unlike * unlike))
        dynamics *= dynamics / (dynamics + k.slight)
        # Appearance only adds to a difference in dynamics, so it never splits a region by itself.
        look_scale = scale * (1 + k.look_noise) / (1 + k.look_noise * scale)
        look = total(load(w, _LOOK) * (local_step + k.look_mean * apart) * look_scale)
        look = _capped(dynamics, k.look_gate) * _capped(look, k.most_look)
        # Beside a clean motion, another velocity is certain however small or varied its region.
        larger, velocity = var_a if sums[a, LANES - 1] > sums[b, LANES - 1] else var_b, load(w, _VELOCITY)
        slip = _at_border(velocity / (larger + k.clean), apart, step, k.step / 2)
        slip += k.local_slip * total(velocity * local_step / (lesser(var_a, var_b) + k.clean))
        slip *= trust / k.slip_scale

        thickness = np.log(_capped(size / (borders[e, SPACE] + k.lasting * borders[e, TIME]), k.thickest))
        out[e] = (
            k.dynamics * _capped(dynamics, k.most_dynamics) * np.exp(k.dynamics_power * thickness)
            + k.slip * slip * slip / (1 + slip * slip) * np.exp(k.slip_power * thickness)
            + k.look * look * np.exp(k.look_power * thickness)
        )


def region_costs(graph: Graph) -> np.ndarray:
    """For pieces: differences in dynamics that show at the border."""
    out = np.empty(len(graph.pairs), np.float32)
    _region_costs(graph.sums, graph.pairs, graph.borders, _weights(), RegionCosts(**CONSTANTS["regions"]), out)
    return out
