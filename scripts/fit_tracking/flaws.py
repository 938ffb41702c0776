"""What a segmenter does to true lives: it misses, merges, breaks and bites masks, and sees specks."""

from dataclasses import dataclass

import numpy as np

from napari_spacetime.tracking.events import BREAKS, DIVIDES, PARTS
from napari_spacetime.tracking.spots import Spots, find_spots, separation, union

from .lives import Lives, spread


@dataclass
class Example:
    """Spots, and each true link between them with the reason that it would have as a branch of a fork."""

    spots: Spots
    earlier: np.ndarray
    later: np.ndarray
    things: np.ndarray
    divides: np.ndarray

    def truth(self, rows, kind):
        """For candidates of a kind: whether each is true, whether that is clear, and the reason for a fork or join."""
        count = len(self.spots.frame)
        keys = np.r_[self.earlier * count + self.later, count**2]
        fates, origins = (np.bincount(side, minlength=count) for side in (self.earlier, self.later))
        rows = rows.astype(np.int64)
        pairs = [(rows[0], other) if kind != "join" else (other, rows[0]) for other in rows[1:]]
        at = [np.searchsorted(keys, a * count + b) for a, b in pairs]
        linked = np.all([keys[i] == a * count + b for i, (a, b) in zip(at, pairs, strict=True)], axis=0)
        degrees = np.max([fates[a] + origins[b] for a, b in pairs], axis=0)
        things, divides = np.r_[self.things, -1], np.r_[self.divides, False]
        reason = np.where(things[at[0]] == things[at[-1]], BREAKS, PARTS)
        reason[divides[at[0]] & divides[at[-1]] & (kind == "fork")] = DIVIDES
        return linked & (degrees == len(rows)), ~linked | (degrees <= 3), reason


def spells(lives: Lives, rng, rate, length):
    """Whether each row is in a spell. Spells of about `length` frames cover about `rate` of each thing's life."""
    order = np.lexsort((lives.frames, lives.things))
    spell = np.cumsum((rng.random(len(order)) < 1 / length) | (np.diff(lives.things[order], prepend=-1) != 0))
    out = np.empty(len(order), bool)
    out[order] = (rng.random(len(order) + 1) < rate)[spell]
    return out


def spoil(
    lives: Lives, rng, missed=0.0, merged=0.0, broken=0.0, ragged=0.0, specks=0.0, hidden=0.0, length=1.0
) -> Example:
    """The example that a segmenter with these rates of flaws would make. Flaws last about `length` frames."""
    seen = ~spells(lives, rng, missed, length) & ~_lost_at_rest(lives, rng, hidden)
    sticky, cracked = spells(lives, rng, merged**0.5, 3 * length)[seen], spells(lives, rng, broken, length)[seen]
    things, frames, measures = lives.things[seen], lives.frames[seen], lives.measures[seen].copy()
    bitten = np.flatnonzero(spells(lives, rng, ragged, length)[seen] & (measures[:, 0] > 20))
    measures[bitten] = _piece(
        measures[bitten], 1 - 0.7 * rng.random(len(bitten)) ** 2, rng.choice([-1, 1], len(bitten)), rng
    )
    owners = np.tile(np.arange(len(things)), (2, 1))  # the mask that holds each half of each thing
    for t in np.unique(frames[sticky]):
        rows = np.flatnonzero(sticky & (frames == t))
        a, b = (rows[side] for side in np.triu_indices(len(rows), 1))
        touching = separation(_spots(measures[a]), _spots(measures[b])) < 1.1
        for first, second in zip(a[touching], b[touching], strict=True):
            host, guest = owners[0, first], owners[0, second]
            if host != guest:
                pair = _spots(measures[[host]]), _spots(measures[[guest]])
                both = union(*pair)
                hidden = min(spot.area[0] for spot in pair) * max(1 - separation(*pair)[0], 0) ** 1.5
                measures[host] = np.r_[both.area - hidden, *both[1:3], *both[4:9]]
                owners[owners == guest], cracked[[host, guest]] = host, False
    rows = np.flatnonzero(cracked & (measures[:, 0] > 20))
    share = rng.uniform(0.08, 0.5, lives.things.max() + 1)[things[rows]] * rng.uniform(0.8, 1.2, len(rows))
    pieces = _piece(measures[rows], share, 1, rng)
    measures[rows] = _piece(measures[rows], 1 - share, -1, rng)
    owners[1, rows] = len(things) + np.arange(len(rows))
    false_frames, false = _specks(lives, rng, specks)
    all_frames, measures = np.r_[frames, frames[rows], false_frames], np.r_[measures, pieces, false]
    used = np.r_[np.unique(owners), len(measures) - len(false) : len(measures)].astype(int)
    used = used[np.lexsort((measures[used, 1], all_frames[used]))]
    number = np.empty(len(measures), int)
    number[used] = np.arange(len(used))
    spots = find_spots(measures[used].astype(np.float32), all_frames[used].astype(np.int32), lives.shape)
    a, b, divides = _true_links(things, frames, lives.parents)
    divides |= _unparted(things, frames, owners[0], lives.parents)[a]
    keys, first = np.unique((number[owners[:, a]] * len(used) + number[owners[:, b]]).ravel(), return_index=True)
    return Example(spots, *np.divmod(keys, len(used)), np.tile(things[b], 2)[first], np.tile(divides, 2)[first])


def random_flaws(rng):
    """Arguments for `spoil`: perfect masks, a few missed, or every flaw at some rate."""
    kind = rng.random()
    hidden = {"hidden": rng.uniform(0.1, 1) * (rng.random() < 0.25)}
    if kind < 0.5:
        return hidden | {"missed": spread(rng, 0.02, 0.35) * (kind < 0.28), "length": rng.choice([1, 1, 2, 4])}
    rates = {
        "missed": (0.005, 0.12),
        "merged": (0.1, 1),
        "broken": (0.003, 0.15),
        "ragged": (0.03, 0.9),
        "specks": (0.005, 1.5),
    }
    flaws = {name: spread(rng, *limits) * (rng.random() < 0.75) for name, limits in rates.items()}
    return {**flaws, **hidden, "length": spread(rng, 1, 6)}


def _lost_at_rest(lives, rng, rate):
    """Whether each row is in a long spell that ends near where it began, as when a thing fades into a background."""
    lost, order = np.zeros(len(lives.things), bool), np.lexsort((lives.frames, lives.things))
    for rows in np.split(order, np.flatnonzero(np.diff(lives.things[order])) + 1):
        if len(rows) > 8 and rng.random() < rate:
            first = rng.integers(len(rows) - 8)
            area, y, x = lives.measures[rows[first:], :3].T
            near = np.flatnonzero(np.hypot(y - y[0], x - x[0]) < rng.uniform(0.3, 1.5) * area[0] ** 0.5)
            lost[rows[first + 1 : first + rng.choice(near[len(near) // 2 :])]] = True
    return lost


def _spots(measures):
    area, y, x, *rest = measures.T
    return Spots(area, y, x, area, *rest, area)


def _piece(measures, share, side, rng):
    """What is left of each mask at one end of its long axis."""
    yy, xx, yx = measures[:, 3:6].T
    angle = np.arctan2(2 * yx, xx - yy) / 2
    sin, cos = np.sin(angle), np.cos(angle)
    along = yy * sin**2 + xx * cos**2 + 2 * yx * sin * cos
    out = measures.copy()
    out[:, 0] *= share * rng.uniform(0.7, 1, len(share))
    out[:, 1:3] += (side * 1.75 * np.sqrt(along) * (1 - share))[:, None] * np.c_[sin, cos]
    out[:, 3:6] -= (along * (1 - share**2))[:, None] * np.c_[sin**2, cos**2, sin * cos]
    out[:, 3:5] += 1 / 12
    out[:, 6:] *= np.exp(rng.normal(0, 0.12, (len(share), 2)))
    return out


def _specks(lives, rng, rate):
    """The frames and the measures of false masks, which are mostly small and faint, and last a frame or two."""
    rows = rng.integers(len(lives.frames), size=rng.poisson(rate * len(lives.frames)))
    out, shrunk = (
        lives.measures[rows].copy(),
        np.exp(rng.uniform(-3 - 4 * min(rate, 1), -2 * min(rate, 1), (len(rows), 1))),
    )
    out[:, [0, 3, 4, 5]] = out[:, [0, 3, 4, 5]] * shrunk + [2, 0.1, 0.1, 0]
    beside = out[:, 1:3] + rng.normal(0, 2, (len(rows), 2)) * np.sqrt(lives.measures[rows, :1])
    out[:, 1:3] = np.where(rng.random((len(rows), 1)) < 0.3, beside, rng.random((len(rows), 2)) * lives.shape)
    out[:, 6:] *= rng.uniform(0.1, 1, (len(rows), 1))
    return lives.frames[rows], out


def _unparted(things, frames, masks, parents):
    """Whether each row is of a daughter that has so far always shared a mask with her sister."""
    mothers = np.array([parents.get(thing, -1) for thing in things.tolist()], int)
    _, pair, counts = np.unique(
        masks * (mothers.max(initial=0) + 2) + mothers + 1, return_inverse=True, return_counts=True
    )
    apart = (mothers < 0) | (counts[pair] < 2)
    first_apart = np.full(things.max(initial=0) + 1, np.inf)
    np.minimum.at(first_apart, things[apart], frames[apart].astype(float))
    return frames < first_apart[things]


def _true_links(things, frames, parents):
    """The earlier and the later row of each link, and whether it leads from a mother to a daughter."""
    order = np.lexsort((frames, things))
    same = things[order[1:]] == things[order[:-1]]
    last = dict(zip(things[order].tolist(), order.tolist(), strict=True))
    born = []
    for row in order[np.r_[True, ~same]]:
        mother = parents.get(things[row])
        while mother is not None and mother not in last:
            mother = parents.get(mother)
        if mother is not None and frames[last[mother]] < frames[row]:
            born.append((last[mother], row))
    mothers, daughters = np.array(born, int).reshape(-1, 2).T
    divides = np.arange(same.sum() + len(born)) >= same.sum()
    return np.r_[order[:-1][same], mothers], np.r_[order[1:][same], daughters], divides
