"""Event labelling and propagation (section 2.3, step 1): which pieces of clusters are views of one object."""

import heapq
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from napari_spacetime.core.planes import dilate, erode
from napari_spacetime.discovery.clusters.candidate import Bounds, Candidate, overlap
from napari_spacetime.discovery.clusters.pieces import agree, find_pieces
from napari_spacetime.discovery.images.masks import BoxIndex, reframe, union
from napari_spacetime.discovery.signatures.intervals import Signatures

_SEED_AREA = 0.25
"""A piece may found an object from this share of the smallest one's area, since others may hide the rest."""
_OUTERMOST = 4
"""A piece that has seen nothing but the background and itself is trusted so many times as much as a seed."""
_SLACKS = 3
"""The parts of one thing may come to rest this part of the time at rest apart."""
_THREAD, _WITHIN = 0.15, 0.8
"""A seam has less than the first share of its pixels inside its outline, and the second share on or beside others."""
_MAJOR = 0.05
"""The share of its seed's size from which a piece may lengthen an object's stay."""
_SEAMLESS = 1.0
"""The step in colour, in tolerances, under which two pieces may be one surface."""


def find_candidates(
    signatures: Signatures,
    states: np.ndarray,
    ground: np.ndarray,
    rest: int,
    min_area: float,
    checkpoint: Callable[[], None],
) -> list[Candidate]:
    """Explain the intervals that are not `ground` and last `rest` samples by few objects; the best attested first."""
    # First what merely paused before a thing is left out, so that the views of that thing add up to its rest.
    for unless_lasting in (_interrupts(signatures, states, ground), True):
        left = np.flatnonzero(ground | ~(unless_lasting & (signatures.seen < rest)))
        signatures, starts = signatures.take(left).joined(states[left])
        states, ground = states[left[starts]], ground[left[starts]]
    items = np.flatnonzero(~ground)
    if not len(items):
        return []
    graph = _Graph(signatures, states, ground, items, slack=rest // _SLACKS)
    hypotheses = []
    for seed in graph.seeds(_SEED_AREA * min_area):
        checkpoint()
        if graph.owner[seed] is None:
            hypotheses.append(graph.grow(seed))
    hypotheses = _without_camouflage(hypotheses, graph)
    covered_after = signatures.follows[items + 1] & ~np.r_[ground, True][items + 1]
    earlier = signatures.follows[items] & ~(ground[items - 1] & covered_after)
    beside = np.where(earlier, items - 1, items + signatures.follows[items + 1])

    def candidate(hypothesis: _Hypothesis) -> Candidate:
        own = np.sort(np.concatenate([graph.item[graph.members(piece)] for piece in hypothesis.pieces]))
        intervals, beneath = signatures.take(items[own]), signatures.appearance[beside[own], :-1]
        return Candidate(hypothesis.arrival, hypothesis.departure, intervals, states[items[own]], beneath)

    # Parts that come and go together, and that only a seam of restless pixels keeps apart, are one.
    gap = max(round(min_area**0.5 / 2), 2)
    kept: BoxIndex[tuple[_Hypothesis, Candidate]] = BoxIndex()
    for hypothesis in hypotheses:
        checkpoint()
        part = candidate(hypothesis)
        index = next((i for i in kept.places(part.box, gap) if _adjoin(kept.items[i][1], part, gap, graph.slack)), None)
        if index is not None:
            hypothesis = replace(kept.items[index][0], pieces=list({*kept.items[index][0].pieces, *hypothesis.pieces}))
            part = candidate(hypothesis)
        kept.put(len(kept.items) if index is None else index, (hypothesis, part), part.box)
    large: BoxIndex[Candidate] = BoxIndex()
    for found in sorted((found for _, found in kept.items), key=lambda found: -int(found.intervals.seen.sum())):
        if len(found.intervals) >= min_area / 2 and not _is_seam(found, large.near(found.box)):
            large.put(len(large.items), found, found.box)
    return large.items


def _interrupts(signatures: Signatures, states: np.ndarray, ground: np.ndarray) -> np.ndarray:
    """Whether each interval comes just before or after a thing that its pixel shows for longer in all."""
    total = np.bincount(states, signatures.seen)[states] * ~ground
    before, after = np.roll(total, 1) * signatures.follows[:-1], np.roll(total, -1) * signatures.follows[1:]
    return total < np.maximum(before, after)


def _is_seam(candidate: Candidate, greater: list[Candidate]) -> bool:
    """Whether it is a thread within others: where two things meet, blur makes pixels that look like neither."""
    if erode(np.pad(candidate.mask, 1), 1).sum() > _THREAD * candidate.mask.sum():
        return False
    near = (other for other in greater if overlap(other.span, candidate.span))
    cover = union(((other.mask, other.box) for other in near), candidate.box)
    return bool(dilate(cover, 1)[candidate.mask].mean() > _WITHIN)


def _adjoin(whole: Candidate, part: Candidate, gap: int, slack: int) -> bool:
    if not (agree(whole.arrival, part.arrival, slack) and agree(whole.departure, part.departure, slack)):
        return False
    box = part.box.grown(gap, part.intervals.shape)
    if len(part.intervals) > len(whole.intervals) / 2:
        return False
    return bool((dilate(reframe(part.mask, part.box, box), gap) & reframe(whole.mask, whole.box, box)).any())


@dataclass(eq=False)
class _Hypothesis:
    """An object so far. An end is open while something else, not the background, lies on its far side."""

    arrival: Bounds
    departure: Bounds
    open_start: bool
    open_end: bool
    pieces: list[int]


class _Graph:
    """Pieces of clusters, their neighbours, and the object that each has been given to."""

    def __init__(
        self, signatures: Signatures, states: np.ndarray, ground: np.ndarray, items: np.ndarray, slack: int
    ) -> None:
        self.slack = slack
        """Samples by which the parts of one thing may come to rest apart."""
        self.pieces = pieces = find_pieces(signatures.pixel[items], signatures.windows()[items], signatures.shape)
        order, self._ends = np.argsort(pieces.of, kind="stable"), [0, *np.cumsum(pieces.size).tolist()]
        self.item, self.pixel, self.state = order, signatures.pixel[items[order]].astype(np.intp), states[items[order]]
        """The items piece by piece, with their pixels and states."""
        self.covered_before = pieces.mean(signatures.follows[items] & ~ground[items - 1]) > 0.5
        self.covered_after = pieces.mean(signatures.follows[items + 1] & ~np.r_[ground, True][items + 1]) > 0.5
        self.weight = pieces.size * pieces.mean(signatures.seen[items])
        one, other = (signatures.appearance[items[side]] for side in pieces.borders.T)
        steps = np.abs(one - other)[:, :-1].max(1) / np.minimum(one[:, -1], other[:, -1])
        self._neighbours = pieces.neighbours(steps)
        self.owner: list[_Hypothesis | None] = [None] * len(pieces.size)
        self._held = np.full(np.prod(signatures.shape), -1, np.int32)

    def members(self, piece: int) -> slice:
        """Where a piece lies in `item`, `pixel` and `state`."""
        return slice(self._ends[piece], self._ends[piece + 1])

    def windows(self, piece: int) -> list[Bounds]:
        """The windows of the transitions into and out of a piece."""
        return self.pieces.windows[piece].tolist()

    def neighbours(self, piece: int) -> dict[int, float]:
        """The seam to each neighbour: the step in colour across their border, in tolerances."""
        ends, others, seams = self._neighbours
        own = slice(ends[piece], ends[piece + 1])
        return dict(zip(others[own].tolist(), seams[own].tolist(), strict=True))

    def seeds(self, size: float) -> list[int]:
        """Pieces that may found an object. Outermost ones, which have seen nothing else, are trusted most."""
        large = np.flatnonzero(self.pieces.size >= size)
        trust = self.weight * np.where(self.covered_before | self.covered_after, 1, _OUTERMOST)
        return large[np.argsort(-trust[large], kind="stable")].tolist()

    def grow(self, seed: int) -> _Hypothesis:
        """Found an object, and pass its events inwards to every piece that they explain, the most seamless first."""
        arrival, departure = self.windows(seed)
        hypothesis = _Hypothesis(arrival, departure, self.covered_before[seed], self.covered_after[seed], [])
        queue = [(0.0, seed)]
        refused: dict[int, float] = {}
        while queue:
            seam, piece = heapq.heappop(queue)
            if self.owner[piece] or refused.get(piece, np.inf) <= seam:
                continue
            if piece != seed and not self._explains(hypothesis, piece, seam):
                refused[piece] = seam
                continue
            self.owner[piece] = hypothesis
            hypothesis.pieces.append(piece)
            self._held[self.pixel[self.members(piece)]] = self.state[self.members(piece)]
            fresh = list(self.neighbours(piece).items())
            if self._extend(hypothesis, piece):
                fresh, refused = fresh + list(refused.items()), {}
            for other, seam in fresh:
                heapq.heappush(queue, (seam, other))
        for piece in hypothesis.pieces:
            self._held[self.pixel[self.members(piece)]] = -1
        return hypothesis

    def _explains(self, hypothesis: _Hypothesis, piece: int, seam: float) -> bool:
        start, end = self.windows(piece)
        same_start = agree(start, hypothesis.arrival, self.slack)
        same_end = agree(end, hypothesis.departure, self.slack)
        if same_start and same_end:
            return True
        uncovered = self.covered_before[piece] and start[0] > hypothesis.arrival[1]
        hidden = self.covered_after[piece] and end[1] < hypothesis.departure[0]
        major = self.pieces.size[piece] > _MAJOR * self.pieces.size[hypothesis.pieces[0]] and seam < _SEAMLESS
        earlier = major and hypothesis.open_start and start[1] < hypothesis.arrival[0]
        later = major and hypothesis.open_end and end[0] > hypothesis.departure[1]
        if not ((same_start or uncovered or earlier) and (same_end or hidden or later)):
            return False
        held = self._held[self.pixel[self.members(piece)]]
        if np.count_nonzero(held >= 0) > len(held) / 2:  # an object has one colour at a pixel: another lies on top
            return bool(np.count_nonzero(held == self.state[self.members(piece)]) > len(held) / 2)
        return bool(same_start or same_end or seam < _SEAMLESS)

    def _extend(self, hypothesis: _Hypothesis, piece: int) -> bool:
        (start, end), before = self.windows(piece), (hypothesis.arrival, hypothesis.departure)
        if start[1] + self.slack < hypothesis.arrival[0]:
            hypothesis.arrival, hypothesis.open_start = start, self.covered_before[piece]
        if end[0] - self.slack > hypothesis.departure[1]:
            hypothesis.departure, hypothesis.open_end = end, self.covered_after[piece]
        return before != (hypothesis.arrival, hypothesis.departure)


def _without_camouflage(hypotheses: list[_Hypothesis], graph: _Graph) -> list[_Hypothesis]:
    """Where two overlapping objects look alike, pixels see one come and the other go. They belong to both."""

    def area(hypothesis: _Hypothesis) -> int:
        return int(graph.pieces.size[hypothesis.pieces[0]]) if hypothesis.pieces else 0

    kept = []
    for hypothesis in hypotheses:
        beside = dict.fromkeys(graph.owner[other] for piece in hypothesis.pieces for other in graph.neighbours(piece))
        arrival, departure = hypothesis.arrival, hypothesis.departure
        others = [o for o in beside if o and o is not hypothesis and area(o) > 0.5 * area(hypothesis)]
        firsts = [o for o in others if agree(o.arrival, arrival) and o.departure[1] < departure[0]]
        lasts = [o for o in others if agree(o.departure, departure) and o.arrival[0] > arrival[1]]
        if firsts and lasts and lasts[0].arrival[0] <= firsts[0].departure[1]:
            firsts[0].pieces += hypothesis.pieces
            lasts[0].pieces += hypothesis.pieces
            hypothesis.pieces = []
        else:
            kept.append(hypothesis)
    return kept
