"""What it costs to merge two neighbours."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from napari_spacetime.core.jit import inlined, kernel
from napari_spacetime.core.lanes import LANES, load, total
from napari_spacetime.grouping.graph import COLUMNS, SIGNED, SPACE, SQUARED, TIME, Graph
from napari_spacetime.grouping.tune import P

Criterion = Callable[[Graph], np.ndarray]
"""The float32 cost of each border of a graph."""


@inlined
def _moments(sums, region, between, floor):
    at = region * 3 * LANES
    inverse = 1 / load(sums, at)
    mean = load(sums, at + LANES) * inverse
    return mean, floor + load(sums, at + 2 * LANES) * inverse - between * mean * mean


@inlined
def _sizes(sums, a, b):
    size = sums[a, LANES - 1] * sums[b, LANES - 1] / (sums[a, LANES - 1] + sums[b, LANES - 1])
    return size, sums[a, 0] * sums[b, 0] / (sums[a, 0] + sums[b, 0]) / size


@kernel
def _piece_costs(sums, pairs, borders, w, p, out):
    var, eps, kt, pw = p
    for e in range(len(pairs)):
        (ma, va), (mb, vb) = _moments(sums, pairs[e, 0], 1, 1), _moments(sums, pairs[e, 1], 1, 1)
        size, trust = _sizes(sums, pairs[e, 0], pairs[e, 1])
        inv = 2 / (va + vb)
        d = total(
            (
                (ma - mb) * (ma - mb) * (trust * load(w, 0) + load(w, LANES))
                + var * trust * load(w, 0) * (va - vb) * (va - vb) * inv
            )
            * inv
        )
        area = np.sqrt(np.float32(borders[e, SPACE] + kt * borders[e, TIME]))
        out[e] = (d / (1 + d / 40) + eps) * size / (area * np.sqrt(area))


def piece_costs(graph: Graph) -> np.ndarray:
    out = np.empty(len(graph.pairs), np.float32)
    w = np.array([[1] * 11 + [0] * 5, [0] * 11 + [P["st_w"]] + [P["app_add"]] * 4], np.float32)
    _piece_costs(
        graph.sums, graph.pairs, graph.borders, w, tuple(float(P[k]) for k in ("var0", "eps", "kt0", "pw")), out
    )
    return out / np.float32(P["local"])


def as_pieces(graph: Graph) -> Graph:
    """Weigh the variance between these regions less than that within them, for `region_costs`."""
    weight, value, square = np.split(graph.sums, 3, axis=1)
    return replace(graph, sums=np.hstack([weight, value, square - np.float32(1 - P["mu"]) * value * value / weight]))


@kernel
def _region_costs(sums, pairs, borders, w, p, out):
    step, var, mu, dmax, p1, lmax, b, dead, d2, amax, p2, st, kt, kap, ma, k, gam, cv, f2, dv, p3, sv = p
    for e in range(len(pairs)):
        (mean_a, va), (mean_b, vb) = (
            _moments(sums, pairs[e, 0], mu, load(w, 4 * LANES)),
            _moments(sums, pairs[e, 1], mu, load(w, 4 * LANES)),
        )
        size, trust = _sizes(sums, pairs[e, 0], pairs[e, 1])
        faces = borders[e, SPACE] + borders[e, TIME]
        mid = 2 / (va + vb)
        lean = 0.5 + (
            sums[pairs[e, 0], LANES - 1] / (sums[pairs[e, 0], LANES - 1] + sums[pairs[e, 1], LANES - 1]) - 0.5
        ) * gam / (1 + gam)
        inv = 1 / (vb + lean * (va - vb))
        apart = (mean_a - mean_b) * (mean_a - mean_b) * inv
        signed = load(borders, e * COLUMNS + SIGNED) / faces
        stepped = step * signed * signed * inv
        local = load(borders, e * COLUMNS + SQUARED) / faces * inv
        d = min(total(load(w, 0) * apart), total(load(w, 0) * stepped))
        d = trust * (d + total(load(w, LANES) * local + var * load(w, 0) * (va - vb) * (va - vb) * mid * mid))
        d = d * d / (d + dead)
        look = total(load(w, 2 * LANES) * (local + ma * apart) * (1 + kap) / (1 + kap * inv))
        s = min(total(load(w, 3 * LANES) * apart), total(load(w, 3 * LANES) * stepped))
        thick = size / (borders[e, SPACE] + kt * borders[e, TIME])
        thick = np.log(thick / (1 + thick / lmax))
        larger = va if sums[pairs[e, 0], LANES - 1] > sums[pairs[e, 1], LANES - 1] else vb
        sure = load(w, 5 * LANES) / (larger - load(w, 4 * LANES) + f2)
        v = trust * min(total((mean_a - mean_b) * (mean_a - mean_b) * sure), sv * total(signed * signed * sure))
        out[e] = k * (
            cv * v * v / (v * v + dv * dv) * np.exp(p3 * thick)
            + (d / (1 + d / dmax) + st * s) * np.exp(p1 * thick)
            + b * d / (1 + d / d2) * look / (1 + look / amax) * np.exp(p2 * thick)
        )


def region_costs(graph: Graph) -> np.ndarray:
    out = np.empty(len(graph.pairs), np.float32)
    w = np.zeros((6, LANES), np.float32)
    w[0, :11] = [P[k] for k in "wv wv wc wo wo we ww ww ws wa wb".split()]
    w[1, :3] = P["uv"], P["uv"], P["uc"]
    w[2, 12:] = P["ag"], P["al"], P["ac"], P["ac"]
    w[3, 11] = w[4] = 1
    w[5, :2] = 1
    w[4, :2] = P["flv"]
    p = tuple(
        float(P[k]) for k in "step var mu dmax p1 lmax b dead d2 amax p2 st kt kap ma k gam cv f2 dv p3 sv".split()
    )
    _region_costs(graph.sums, graph.pairs, graph.borders, w, p, out)
    return out


def paper_costs(graph: Graph) -> np.ndarray:
    """The distance between mean features, kept above 1: at the default granularity the paper merges nothing more."""
    means = graph.sums[:, LANES : 2 * LANES] / graph.sums[:, :LANES]
    distance = np.linalg.norm(means.take(graph.pairs[:, 0], 0) - means.take(graph.pairs[:, 1], 0), axis=1)
    return 1.001 + distance**2 / 2
