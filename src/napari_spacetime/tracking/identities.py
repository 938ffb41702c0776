"""From events to tracks: who is in each mask, through huddles, breaks and divisions."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from napari_spacetime.tracking.events import BREAKS, DIVIDES, Events
from napari_spacetime.tracking.masks import offsets, ranges
from napari_spacetime.tracking.spots import Spots

_DIVISION, _DIVISION_IN_HUDDLE = 0.35, 0.9
"""The share of a fork's reasons from which it is a division. A mask that holds one thing is seldom two that part."""
_LONGEST_PART = 12
"""Frames for which a piece that breaks off, and never comes back, can be a part of its thing."""
_MEMORY = 3
"""Frames on each side of a huddle that tell a thing's looks and its velocity."""
_LAGS, _SAMPLE, _LEAST_SAMPLE = (1, 2, 4, 8, 16, 32, 64), 5000, 10
"""How well velocity foretells a place so many frames later is measured on a sample of the clip's spots."""


class Rows(NamedTuple):
    """Which track is in which spot. Several may be in one spot, and one in several spots of a frame."""

    track: np.ndarray
    spot: np.ndarray
    confidence: np.ndarray

    def take(self, rows: np.ndarray) -> "Rows":
        """Some of them."""
        return Rows(*(values[rows] for values in self))


class Chains:
    """Spots that simply continue each other. Chains are numbered in the order in which they start."""

    def __init__(self, behind: np.ndarray) -> None:
        root = np.where(behind < 0, np.arange(len(behind), dtype=behind.dtype), behind)
        while not np.array_equal(root, further := root[root]):
            root = further
        self.of = (np.cumsum(behind < 0, dtype=np.int32) - 1)[root]
        self.lengths = np.bincount(self.of)
        self.order, self.starts = np.argsort(self.of, kind="stable").astype(np.int32), offsets(self.lengths)
        self.first, self.last = self.order[self.starts[:-1]], self.order[self.starts[1:] - 1]

    def spots(self, chain: int) -> np.ndarray:
        """Those of one chain, in order."""
        return self.order[self.starts[chain] : self.starts[chain + 1]]

    def rows(self, pairs: list[tuple[int, int]], confidence: np.ndarray) -> Rows:
        """The rows of some (track, chain) pairs."""
        tracks, chains = np.array(pairs, np.int32).reshape(-1, 2).T
        spots = self.order[ranges(self.starts[chains], self.lengths[chains])]
        return Rows(tracks.repeat(self.lengths[chains]), spots, confidence[spots])


@dataclass(eq=False)
class _Thing:
    number: int
    alone: int
    """The latest chain that it had to itself."""
    parent: int = -1
    chains: list[int] = field(default_factory=list)
    guessed: list[int] = field(default_factory=list)
    """Chains of other things in which it may be hidden: it went in, or came out, but not both."""
    entered: list[int] = field(default_factory=list)
    """Chains that it has been in since it was last seen to come out of one."""

    def confirm(self) -> None:
        self.chains += self.entered
        self.entered = []


class Identities(NamedTuple):
    """Tracks, numbered from 0."""

    rows: Rows
    guessed: Rows
    """Where tracks may be hidden before their first row, or after their last."""
    parents: np.ndarray
    """That of each track, or -1."""


def identify(spots: Spots, events: Events, divisions: bool) -> Identities:
    """Follow each thing through the events, which this changes."""
    parts = _mend_breaks(events, divisions)
    chains = Chains(events.behind)
    sweep = _Sweep(spots, events, chains, divisions)
    pairs = [(thing.number, chain) for thing in sweep.things for chain in thing.chains]
    owner, host_of = {chain: number for number, chain in pairs}, {}
    for piece, host in chains.of[np.array(parts, int).reshape(-1, 2)].tolist():
        (first, host_first), (last, host_last) = (
            spots.frame[end[[piece, host]]] for end in (chains.first, chains.last)
        )
        if host_first <= first and last <= host_last and (host_first, host_last) != (first, last):
            host_of[piece] = host
    for index, (_, chain) in enumerate(pairs):
        host = chain
        while host in host_of:
            host = host_of[host]
            pairs[index] = owner[host], chain
    guessed = [(thing.number, chain) for thing in sweep.things for chain in thing.guessed]
    parents = np.array([thing.parent for thing in sweep.things], np.int32)
    return Identities(chains.rows(pairs, events.confidence), chains.rows(guessed, events.confidence / 2), parents)


def _mend_breaks(events: Events, divisions: bool) -> list[tuple[int, int]]:
    """Turn the forks and joins that are breaks into plain links. Returns a spot of each piece, and one of its thing."""
    chains, parts = Chains(events.behind), []
    forks, joins = chains.of[events.forks], chains.of[events.joins]
    join_of = {frozenset(pair): index for index, pair in enumerate(joins[1:].T.tolist())}
    busy = {*forks[0].tolist(), *joins[1:].ravel().tolist()}, {*joins[0].tolist(), *forks[1:].ravel().tolist()}
    # `busy` holds the chains that end in an event, and those that start with one.
    kept_forks, kept_joins = np.ones(forks.shape[1], bool), np.ones(joins.shape[1], bool)

    def mend(index: int, main: int, is_join: bool) -> None:
        (kept_joins if is_join else kept_forks)[index] = False
        one = (events.joins if is_join else events.forks)[0, index]
        a, b = (chains.last[main], one) if is_join else (one, chains.first[main])
        events.ahead[a], events.behind[b] = b, a

    for index, (main, piece) in enumerate(forks[1:].T.tolist()):
        if (join := join_of.get(frozenset((main, piece)))) is not None:
            opening, closing = events.fork_reasons[BREAKS, index], events.join_reasons[BREAKS, join]
            # Pieces that soon meet again are one thing, unless they are seen apart before or after, or are sisters.
            only_here = forks[0, index] not in busy[1] and joins[0, join] not in busy[0]
            sisters = divisions and events.fork_reasons[DIVIDES, index] > _DIVISION
            if opening + closing > 1 or (only_here and not sisters and chains.lengths[piece] <= _LONGEST_PART):
                mend(index, main, False)
                mend(join, main, True)
                parts.append((chains.first[piece], chains.first[main]))
    for is_join, found, reasons, kept in (
        (False, forks, events.fork_reasons, kept_forks),
        (True, joins, events.join_reasons, kept_joins),
    ):
        for index in np.flatnonzero(kept & (reasons[BREAKS] > 0.5)).tolist():
            piece, main = sorted(found[:0:-1, index].tolist(), key=chains.lengths.__getitem__)
            if piece not in busy[is_join] and chains.lengths[piece] <= _LONGEST_PART:
                mend(index, main, is_join)
                parts.append((chains.first[piece], chains.first[main]))
    events.forks, events.fork_reasons = events.forks[:, kept_forks], events.fork_reasons[:, kept_forks]
    events.joins, events.join_reasons = events.joins[:, kept_joins], events.join_reasons[:, kept_joins]
    return parts


class _Sweep:
    """Takes the chains in order, and hands the things in each on to those that follow it."""

    def __init__(self, spots: Spots, events: Events, chains: Chains, divisions: bool) -> None:
        self.spots, self.events, self.chains = spots, events, chains
        self.things: list[_Thing] = []
        fork_of = {one: index for index, one in enumerate(chains.of[events.forks[0]].tolist())}
        joined = {part: one for one, *two in chains.of[events.joins].T.tolist() for part in two}
        arriving: dict[int, list[_Thing]] = {}
        for chain in range(len(chains.lengths)):
            inside = arriving.pop(chain, None) or [self._new(chain)]
            for thing in inside:
                thing.entered.append(chain)
            if len(inside) == 1:
                inside[0].alone = chain
                inside[0].confirm()
            if chain in joined:
                arriving.setdefault(joined[chain], []).extend(inside)
            elif chain in fork_of:
                two = chains.of[events.forks[1:, fork_of[chain]]].tolist()
                share = events.fork_reasons[DIVIDES, fork_of[chain]]
                if divisions and share > (_DIVISION if len(inside) == 1 else _DIVISION_IN_HUDDLE):
                    mother = self._end(inside)
                    arriving |= {daughter: [self._new(daughter, mother.number)] for daughter in two}
                    events.confidence[chains.first[two]] *= share
                else:
                    arriving |= dict(zip(two, self._part(inside, chain, two), strict=True))
                    events.confidence[chains.first[two]] *= 1 - share * (divisions and len(inside) == 1)
            else:
                self._end(inside)

    def _new(self, chain: int, parent: int = -1) -> _Thing:
        self.things.append(_Thing(len(self.things), chain, parent))
        return self.things[-1]

    def _end(self, inside: list[_Thing]) -> _Thing:
        """End things that never parted. The largest keeps their mask, since the others may really be gone."""
        inside = sorted(inside, key=lambda thing: -self.spots.area[self.chains.last[thing.alone]])
        kept: set[int] = set()
        for thing in inside:
            thing.chains += [chain for chain in thing.entered if chain not in kept]
            thing.guessed += [chain for chain in thing.entered if chain in kept]
            kept.update(thing.entered)
        return inside[0]

    def _part(self, inside: list[_Thing], chain: int, two: list[int]) -> list[list[_Thing]]:
        """The things that go to each of two chains, of which the first has the larger mask."""
        if len(inside) == 1:
            newcomer = self._new(two[1])
            newcomer.guessed.append(chain)
            return [inside, [newcomer]]
        for thing in inside:
            thing.confirm()
        leaning = {thing: self._leaning(thing, two, looks=len(inside) == 2) for thing in inside}
        inside = sorted(inside, key=leaning.__getitem__, reverse=True)
        areas = self.spots.area[self.chains.first[two]]
        shares = np.cumsum([self.spots.area[self.chains.last[thing.alone]] for thing in inside])
        cut = 1 + int(np.abs(shares[:-1] / shares[-1] - areas[0] / areas.sum()).argmin())
        lead = leaning[inside[cut - 1]] - leaning[inside[cut]]
        self.events.confidence[self.chains.first[two]] /= 1 + math.exp(-lead)
        return [inside[:cut], inside[cut:]]

    @cached_property
    def _momentum(self) -> tuple[list[float], list[float]]:
        """For each of `_LAGS`: the frames for which velocity carries things on in this clip, and the variance left."""
        order, of = self.chains.order, self.chains.of
        at = np.arange(_MEMORY - 1, len(order), len(order) // _SAMPLE + 1)
        carried, variances = [0.0], [self.events.usual.step**2]
        for lag in _LAGS:
            at = at[at + lag < len(order)]
            at = at[of[order[at - _MEMORY + 1]] == of[order[at + lag]]]
            if len(at) < _LEAST_SAMPLE:
                carried.append(carried[-1])
                variances.append(2 * variances[-1])
                continue
            before, now, after = (
                self.spots.y[rows] + 1j * self.spots.x[rows] for rows in order[at + np.c_[[1 - _MEMORY, 0, lag]]]
            )
            velocity, way = (now - before) / (_MEMORY - 1), after - now
            carried.append(max(np.vdot(velocity, way).real / (np.vdot(velocity, velocity).real + 1), 0.0))
            variances.append(float(np.mean(np.abs(way - carried[-1] * velocity) ** 2)) / 2)
        return carried[1:], variances[1:]

    def _leaning(self, thing: _Thing, two: list[int], looks: bool) -> float:
        """The logarithm of the odds that a thing is in the first of two chains, up to a constant of the huddle."""
        spots, usual, past = self.spots, self.events.usual, self.chains.spots(thing.alone)[-_MEMORY:]
        (a, b), last = self.chains.first[two], past[-1]
        carried, variance = (np.interp(spots.frame[a] - spots.frame[last], _LAGS, values) for values in self._momentum)
        carried /= max(spots.frame[last] - spots.frame[past[0]], 1)
        variance += spots.area[last] / 8
        leaning = sum(
            (axis[last] + carried * (axis[last] - axis[past[0]]) - axis[a]) * (axis[a] - axis[b]) / variance
            for axis in (spots.y, spots.x)
        )
        if looks:
            groups = past, *(self.chains.spots(chain)[:_MEMORY] for chain in two)
            sizes = [math.log(spots.area[rows].sum() / len(rows)) for rows in groups]
            levels = [spots.level[rows].sum() / len(rows) for rows in groups]
            for (own, first, second), change in ((sizes, usual.area_change), (levels, usual.level_change)):
                leaning += ((own - second) ** 2 - (own - first) ** 2) / (2 * (2 * change + 0.05) ** 2)
        return float(leaning)
