"""What becomes of each mask: the plain steps are settled first, and what they tell decides the rest."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from napari_spacetime.core.progress import Progress, silent
from napari_spacetime.tracking import candidates, cues
from napari_spacetime.tracking.odds import Weights, odds, probabilities
from napari_spacetime.tracking.spots import Spots, nearest, separation

DIVIDES, PARTS, BREAKS = range(3)
"""Why one mask may be two: a cell divides, two things that touched part, or the mask of one thing breaks."""
ROUNDS = 2
SURE = 0.95
"""A link with this probability is taken as known in the rounds that follow."""
_NEGLIGIBLE = 1e-4
"""A candidate is dropped if its odds are this small, outright or beside a rival's at each of its places."""
_LEAST_PROBABILITY = 0.2
_BATCH = 2**13
"""Candidates whose cues are held at once."""
_DISTURBED = 2.5
"""A link is weighed again if a track starts or ends within this `separation` of it."""
_LEAP = 2.0
"""So is one of more than so many usual steps that clears its own mask: it may be one thing lost and another found."""
_STAGE = "Linking"


class Candidates(NamedTuple):
    """Links, forks or joins."""

    spots: np.ndarray
    """A column for each: (earlier, later), or (the one, the larger of the two, the smaller)."""
    cues: Callable[[slice], np.ndarray]


@dataclass
class Events:
    """What happens to the spots. No spot has two fates, or two origins."""

    ahead: np.ndarray
    behind: np.ndarray
    """The spot that simply continues each spot, and the one that it continues, or -1."""
    confidence: np.ndarray
    """The probability that each spot's origin is right, even where that is to have none."""
    forks: np.ndarray
    joins: np.ndarray
    """(3, events): the one, the larger of the two, and the smaller."""
    fork_reasons: np.ndarray
    join_reasons: np.ndarray
    """(3, events): the shares of `DIVIDES`, `PARTS` and `BREAKS`."""
    usual: cues.Habits


def find_events(spots: Spots, weights: Weights, progress: Progress = silent) -> Events:
    """Decide the fate of every spot."""
    rounds = Rounds(spots, weights, progress)
    for done in range(ROUNDS):
        progress(_STAGE, (done + 2) / (ROUNDS + 2))
        rounds.weigh(rounds.candidates())
    return rounds.decide()


class Rounds:
    """The links that are sure so far, and the latest probabilities of all else. It starts with the plain steps."""

    def __init__(self, spots: Spots, weights: Weights, progress: Progress = silent) -> None:
        self.spots, self.weights = spots, weights
        self.ahead, self.behind = np.full((2, len(spots.frame)), -1, np.int32)
        self.confidence = np.ones(len(spots.frame), np.float32)
        for a, b, step_cues in candidates.steps(spots, candidates.guess_habits(spots)):
            if len(a):
                progress(_STAGE, 2 / (ROUNDS + 2) * a[0] / len(spots.frame))
                places = np.r_[2 * (a - a[0]), 2 * (b - a[0]) + 1]
                chance = probabilities(odds(weights, "step", step_cues)[0], np.tile(np.arange(len(a)), 2), places)
                self._link(a, b, chance, 0.5)
        likely = np.flatnonzero(self.ahead >= 0)
        self.usual = cues.habits(spots, likely, self.ahead[likely])
        self.rates: tuple[float, ...] = (0.0, 0.0, 0.0, 0.0)
        leap = np.hypot(spots.y - spots.y[self.behind], spots.x - spots.x[self.behind]) > _LEAP * self.usual.step
        leap[leap] = separation(spots.take(leap), spots.take(self.behind[leap])) > 1
        doubted = ((self.confidence < SURE) | leap) & (self.behind >= 0)
        self.open_ends, self.open_starts = self._open(doubted)
        self.ahead[self.behind[doubted]], self.behind[doubted] = -1, -1
        self.weighed: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []

    def candidates(self) -> Iterator[Candidates]:
        """The links, the forks and the joins that are still open."""
        spots, usual = self.spots, self.usual._replace(summary=self.usual.summary + self.rates)
        end_rows, start_rows = (np.flatnonzero(side).astype(np.int32) for side in (self.open_ends, self.open_starts))
        ends, past = spots.take(end_rows), cues.history(spots, end_rows, self.behind, self.ahead, usual)
        starts, future = spots.take(start_rows), cues.history(spots, start_rows, self.ahead, self.behind, usual)
        near = candidates.links(ends, past, starts, future)
        lost, found = np.flatnonzero(self.ahead[end_rows] < 0), np.flatnonzero(self.behind[start_rows] < 0)
        rested = candidates.returns(ends.take(lost), starts.take(found), usual)
        a, b = np.r_[near[0], lost[rested[0]].astype(np.int32)], np.r_[near[1], found[rested[1]].astype(np.int32)]
        del near

        def link_cues(part: slice) -> np.ndarray:
            return cues.link_cues(
                ends.take(a[part]), past.take(a[part]), starts.take(b[part]), future.take(b[part]), usual
            )

        yield Candidates(np.array([end_rows[a], start_rows[b]]), link_cues)
        yield _forks((end_rows, ends, past), (start_rows, starts, future), (a, b), usual)
        yield _forks((start_rows, starts, future), (end_rows, ends, past), (b, a), usual)

    def weigh(self, kinds: Iterable[Candidates]) -> None:
        """Find the probabilities of the open candidates, and close the links that have become sure."""
        kept = [self._plausible(kind, name) for kind, name in zip(kinds, ("link", "fork", "join"), strict=True)]
        kept = _contenders(kept, len(self.ahead))
        totals = [reasons.sum(axis=0) for _, reasons in kept]
        chances = probabilities(np.concatenate(totals), *claims([rows for rows, _ in kept]))
        split = np.split(chances, np.cumsum([len(total) for total in totals[:2]]))
        self.weighed = [
            (rows, p, reasons / total) for (rows, reasons), total, p in zip(kept, totals, split, strict=True)
        ]
        ((a, b), chance, _), (_, forks, reasons), (_, joins, _) = self.weighed
        self.ahead[self.open_ends], self.behind[self.open_starts] = -1, -1
        a, b = self._link(a, b, chance, SURE)
        self.open_ends[a], self.open_starts[b] = False, False
        # How common each event is in this clip: where masks often join, a fork is seldom a division.
        divisions, loose = forks @ reasons[DIVIDES], np.count_nonzero(self.open_starts)
        ratios = (
            (divisions + 0.5) / (loose + 5),
            (joins.sum() + 0.5) / (loose + 5),
            (joins.sum() + 1) / (forks.sum() + 1),
        )
        self.rates = (1.0, *np.log(ratios).tolist())

    def decide(self) -> Events:
        """Take the open candidates, likeliest first."""
        taken = np.c_[~self.open_ends, ~self.open_starts].ravel()
        candidate, places = claims([rows for rows, *_ in self.weighed])
        chances = np.concatenate([chance for _, chance, _ in self.weighed])
        no_origin = 1 - np.bincount(places, chances[candidate], len(taken))[1::2]
        self.confidence[self.open_starts] = no_origin[self.open_starts].clip(0)
        chosen, waiting = np.zeros(len(chances), bool), chances > _LEAST_PROBABILITY
        rank = np.argsort(np.argsort(chances))
        while True:
            waiting[candidate[taken[places]]] = False
            candidate, places = candidate[waiting[candidate]], places[waiting[candidate]]
            if not len(candidate):
                break
            best = np.full(len(taken), -1)
            np.maximum.at(best, places, rank[candidate])
            wins = np.bincount(candidate, best[places] != rank[candidate])[candidate] == 0
            chosen[candidate[wins]], taken[places[wins]] = True, True
        picks = np.split(chosen, np.cumsum([len(chance) for _, chance, _ in self.weighed[:2]]))
        links, forks, joins = (
            [values[..., pick] for values in kind] for kind, pick in zip(self.weighed, picks, strict=True)
        )
        self._link(links[0][0], links[0][1], links[1], 0)
        self.confidence[forks[0][1:]], self.confidence[joins[0][0]] = forks[1], joins[1]
        return Events(self.ahead, self.behind, self.confidence, forks[0], joins[0], forks[2], joins[2], self.usual)

    def _link(self, a: np.ndarray, b: np.ndarray, chance: np.ndarray, least: float) -> tuple[np.ndarray, np.ndarray]:
        """Make the links that are likelier than `least`. Belief propagation may let rivals pass, and one is kept."""
        rows = np.flatnonzero(chance > least)
        for side in (a, b):
            rows = rows[np.unique(side[rows], return_index=True)[1]]
        a, b = a[rows], b[rows]
        self.ahead[a], self.behind[b], self.confidence[b] = b, a, chance[rows]
        return a, b

    def _open(self, doubted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The ends and the starts to weigh: those with no sure link, and those that may fork into a loose one."""
        spots, opened = self.spots, doubted.copy()
        for way, links in ((-1, self.behind), (1, self.ahead)):
            loose = spots.take(np.flatnonzero(links < 0))
            for frames, count in ((1, 2), (2, 1)):
                for near in nearest(spots, loose.frame + way * frames, loose.y, loose.x, count).T:
                    near = near[(near >= 0) & (separation(loose, spots.take(near)) < _DISTURBED)]
                    later = self.ahead[near] if way < 0 else near
                    opened[later[later >= 0]] = True
        ends = self.ahead < 0
        ends[self.behind[opened & (self.behind >= 0)]] = True
        return ends, opened | (self.behind < 0)

    def _plausible(self, kind: Candidates, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The candidates of one kind that stand a chance, and the odds of each reason for them."""
        rows, found = [], []
        for start in range(0, max(kind.spots.shape[1], 1), _BATCH):
            part = slice(start, start + _BATCH)
            reasons = odds(self.weights, "link" if name == "link" else "fork", kind.cues(part))
            if name == "join":
                reasons[DIVIDES] = 0
            plausible = reasons.sum(axis=0) > _NEGLIGIBLE
            rows.append(kind.spots[:, part][:, plausible])
            found.append(reasons[:, plausible])
        return np.concatenate(rows, axis=1), np.concatenate(found, axis=1)


def claims(kinds: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """For the `spots` of links, forks and joins, numbered in turn: each with each place that it takes.

    The end of spot i is place 2 i, and its start is 2 i + 1.
    """
    numbers, places, first = [], [], 0
    for rows in _places(kinds):
        numbers.append(np.tile(np.arange(first, first + rows.shape[1]), len(rows)))
        places.append(rows.ravel())
        first += rows.shape[1]
    return np.concatenate(numbers), np.concatenate(places, dtype=np.int64)


def _places(kinds: list[np.ndarray]) -> list[np.ndarray]:
    are_starts = [0, 1], [0, 1, 1], [1, 0, 0]
    return [2 * rows + np.array(starts, np.int32)[:, None] for rows, starts in zip(kinds, are_starts, strict=True)]


def _contenders(kinds: list[tuple[np.ndarray, np.ndarray]], spots: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """The `spots` and the odds of those candidates that are not negligible beside their rivals."""
    best, places = np.zeros(2 * spots, np.float32), _places([rows for rows, _ in kinds])
    totals = [reasons.sum(axis=0) for _, reasons in kinds]
    for rows, total in zip(places, totals, strict=True):
        for row in rows:
            np.maximum.at(best, row, total)
    kept = (total > _NEGLIGIBLE * best[rows].min(axis=0) for rows, total in zip(places, totals, strict=True))
    return [(rows[:, keep], reasons[:, keep]) for (rows, reasons), keep in zip(kinds, kept, strict=True)]


_Side = tuple[np.ndarray, Spots, cues.History]


def _forks(one: _Side, other: _Side, links: tuple[np.ndarray, ...], usual: cues.Habits) -> Candidates:
    (rows, spots, past), (other_rows, others, future) = one, other
    found = candidates.forks(spots, past, others, *links)

    def fork_cues(part: slice) -> np.ndarray:
        a, b, c = found[:, part]
        two, futures = (others.take(b), others.take(c)), (future.take(b), future.take(c))
        return cues.fork_cues(spots.take(a), past.take(a), two, futures, usual)

    return Candidates(np.array([rows[found[0]], *other_rows[found[1:]]]), fork_cues)
