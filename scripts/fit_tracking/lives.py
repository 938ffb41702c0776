"""Generated lives: things that move, grow and divide, as ellipses. No picture is drawn, since linking sees none."""

from dataclasses import dataclass

import numpy as np

FAMILIES = ("nuclei", "crawlers", "rods", "swimmers", "animals", "flow", "traffic")
_MOST = 90
"""Things alive at once."""


@dataclass
class Lives:
    """A row of `measures` for each thing in each frame in which it is seen."""

    shape: tuple[int, ...]
    things: np.ndarray
    frames: np.ndarray
    measures: np.ndarray
    parents: dict[int, int]


def spread(rng, low, high):
    """A number that is as likely in each decade between two."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


class World:
    """The rules of one scene, drawn at random for its family, and the state of its things."""

    def __init__(self, family, rng):
        self.family, self.rng = family, rng
        self.cells = family in ("nuclei", "crawlers", "rods")
        self.width = spread(rng, 5, 45) if self.cells else spread(rng, 4, 20)
        self.width = spread(rng, 8, 90) if family == "traffic" else self.width
        count = int(
            spread(rng, 3, 35) if self.cells else spread(rng, 1, 14 if family in ("animals", "traffic") else 70)
        )
        cover = spread(rng, 0.02, 0.55) if self.cells else spread(rng, 0.002, 0.1)
        self.side = max(self.width * (count / cover) ** 0.5, 4 * self.width)
        speeds = {"nuclei": (0.02, 0.3), "crawlers": (0.03, 0.35), "rods": (0.003, 0.06), "traffic": (0.015, 0.6)}
        self.speed = self.width * spread(rng, *speeds.get(family, (0.08, 2.5)))
        self.speed = min(self.speed, rng.choice([0.2, 0.3, 0.45]) * self.side / count**0.5)
        self.still = rng.uniform(0.1, 0.6) * (not self.cells and rng.random() < 0.3)  # the share that never moves
        self.memory = rng.uniform(0, 0.8) if self.cells or rng.random() < 0.2 else 1 - spread(rng, 0.001, 0.4)
        self.cycle = spread(rng, 12 if family == "rods" else 25, 150) if self.cells and rng.random() < 0.9 else np.inf
        self.walled = family == "animals" or rng.random() < 0.2
        self.turnover = spread(rng, 0.001, 0.05 if family == "swimmers" else 0.008) * (rng.random() < 0.6)
        self.resting = spread(rng, 0.02, 0.3) * (family == "animals" or rng.random() < 0.25)
        self.sliver = spread(rng, 0.01, 0.3)
        self.solid = self.cells or rng.random() < 0.5
        self.variety = spread(rng, 0.4, 1.1) if family == "traffic" else spread(rng, 0.05, 0.5)
        self.wobble = spread(rng, 0.04, 0.25) if family in ("crawlers", "traffic") else spread(rng, 0.01, 0.15)
        self.stretch = {"nuclei": 0.3, "rods": 1.0}.get(family) or rng.uniform(0.1, 1.4)
        self.flicker, self.tints = spread(rng, 0.01, 0.25), spread(rng, 0.03, 0.6)
        if rng.random() < (0.08 if self.cells else 0.2):  # a simulation, or beads: nothing changes by chance
            self.wobble, self.flicker, self.tints = (rng.uniform(0, 0.01) for _ in range(3))
            self.variety *= rng.random() < 0.4
            self.memory, self.resting = (1, 0) if rng.random() < 0.6 else (self.memory, self.resting)
        self.current = rng.normal(size=(3, 2)) * self.speed * (family == "flow" or rng.random() < 0.15)
        self.speed *= spread(rng, 0.05, 0.5) if family == "flow" else 1
        # In mitosis a cell shrinks and brightens, to a degree that depends on the stain and the optics.
        self.mitosis, self.abruptness = spread(rng, 1, 6), spread(rng, 2, 20)
        self.recovery, self.newborn = spread(rng, 0.7, 8), rng.uniform(0.3, 1.3)
        self.shrinking = rng.uniform(-0.15, 1.1) * (family != "rods")
        self.glow = rng.uniform(-0.6, 1.0) * (family != "rods")
        self.leap = 0.0 if family == "rods" else rng.uniform(0.35, 1.1 if family == "nuclei" else 0.7)
        # A segmenter may lose it then, for up to so many frames on each side of the division.
        self.unseen = spread(rng, 0.5, 9) * (family != "rods" and np.isfinite(self.cycle) and rng.random() < 0.3)
        self.parents, self.born = {}, 0
        self.state = self.newcomers(count)
        if family == "rods" or rng.random() < 0.2:
            self.state["place"] = self.side / 2 + rng.normal(size=(count, 2)) * self.width * count**0.5 * 0.4
        for _ in range(8):
            self.push()

    def newcomers(self, count):
        rng = self.rng
        self.born += count
        pace = np.exp(rng.normal(0, 0.5, count)) * (rng.random(count) >= self.still)
        return {
            "thing": np.arange(self.born - count, self.born),
            "place": rng.uniform(0, self.side, (count, 2)),
            "velocity": rng.normal(size=(count, 2)) * pace[:, None],
            "pace": pace,
            "awake": np.ones(count),
            "size": rng.normal(0, self.variety * (0.3 if self.family == "rods" else 1), count),
            "phase": rng.random(count),
            "age": np.full(count, 100.0),
            "angle": rng.uniform(0, np.pi, count),
            "stretch": self.stretch * rng.uniform(*((0.9, 1.1) if self.family == "rods" else (0.3, 1.5)), count),
            "tint": rng.normal(0, self.tints, count),
            "grain": rng.normal(0, 0.25, count),
            "degree": rng.uniform(0.5, 1.4, count),
            "shy": rng.uniform(-0.7, 1, (count, 2)),
            "noise": rng.normal(size=(count, 4)),
        }

    def looks(self):
        """The area, the logarithm of length over width, and the brightness of each thing."""
        s = self.state
        near = np.exp(-s["age"] / self.recovery) * self.newborn
        if np.isfinite(self.cycle):
            near = np.maximum(near, 1 / (1 + ((1 - s["phase"]) * self.cycle / self.mitosis) ** self.abruptness))
        near = near * s["degree"]
        growth = np.log(2) * (s["phase"] - 0.5) * self.cells
        area = self.width**2 * np.exp(s["size"] + growth - self.shrinking * near + self.wobble * s["noise"][:, 0])
        stretch = s["stretch"] + self.wobble * s["noise"][:, 1] * 1.5
        if self.family == "rods":
            stretch = stretch + growth
        else:
            stretch = stretch + near * ((0.7 if self.family == "nuclei" else 0.15) - stretch) * 0.8 / near.clip(1)
        return area, stretch, np.exp(s["tint"] + self.glow * near + self.flicker * s["noise"][:, 2])

    def push(self):
        """Move things that overlap apart."""
        s = self.state
        if not self.solid:
            return
        area, stretch, _ = self.looks()
        apart = s["place"][:, None] - s["place"]
        distance = np.hypot(apart[..., 0], apart[..., 1]) + 1e-6
        bearing = np.arctan2(apart[..., 0], apart[..., 1]) - s["angle"][:, None]
        long = np.exp(stretch)[:, None]
        reach = np.sqrt(area[:, None] / np.pi / (np.cos(bearing) ** 2 / long + np.sin(bearing) ** 2 * long))
        overlap = (reach + reach.T - distance).clip(0)
        s["place"] += 0.35 * (apart * (overlap / distance)[..., None]).sum(axis=1)
        s["angle"] += 0.1 * (np.sin(2 * bearing) * overlap).sum(axis=1) / self.width * (self.family == "rods")

    def advance(self):
        s, rng, count = self.state, self.rng, len(self.state["thing"])
        kick = rng.standard_t(4, (count, 2)) * 0.7 * s["pace"][:, None]
        s["velocity"] = self.memory * s["velocity"] + (1 - self.memory**2) ** 0.5 * kick
        s["awake"] = np.where(rng.random(count) < self.resting, rng.choice([0.03, 0.03, 1, 2], count), s["awake"])
        step = s["velocity"] * s["awake"][:, None] * self.speed * 0.7
        if self.family != "rods":  # a cell that rounds up, or a metaphase plate, is jolted about
            step += (
                rng.normal(0, 0.2 * self.width, (count, 2))
                * (1.01 - s["phase"] < 1.3 * self.mitosis / self.cycle)[:, None]
            )
        step += self.current[0] + np.sin(s["place"][:, ::-1] * 3 / self.side + self.current[2]) * self.current[1]
        s["place"] += step
        if self.cells:
            s["angle"] += rng.normal(0, 0.03 if self.family == "rods" else 0.05 + self.wobble, count)
        else:
            s["angle"] += np.sin(2 * (np.arctan2(*step.T) - s["angle"])) * 0.4 * s["awake"].clip(0, 1)
        if self.walled:
            outside = (s["place"] < 0) | (s["place"] > self.side)
            s["velocity"][outside] *= -1
            s["place"] = self.side - np.abs(self.side - np.abs(s["place"]))
        else:  # what leaves comes back on the other side as another thing
            room = self.side + 2 * self.width
            gone = np.flatnonzero((np.abs(s["place"] - self.side / 2) > room / 2).any(axis=1))
            s["place"] = (s["place"] + self.width) % room - self.width
            s["thing"][gone], self.born = self.born + np.arange(len(gone)), self.born + len(gone)
        s["noise"] = 0.75 * s["noise"] + 0.55 * rng.standard_t(5, (count, 4))
        s["age"] += 1
        s["phase"] = (s["phase"] + rng.uniform(0.3, 1.7, count) / self.cycle).clip(max=1)
        if len(lost := np.flatnonzero(rng.random(count) < self.turnover)):
            for name, values in self.newcomers(len(lost)).items():
                s[name][lost] = values
        if count < _MOST and len(ripe := np.flatnonzero(s["phase"] >= 1)):
            self.divide(ripe)
        for _ in range(3 if self.family == "rods" else 1):
            self.push()

    def divide(self, ripe):
        rng, count = self.rng, len(ripe)
        area, stretch, _ = (values[ripe] for values in self.looks())
        s = self.state = {name: np.concatenate([values, values[ripe]]) for name, values in self.state.items()}
        both, sign = np.r_[ripe, len(s["thing"]) - count : len(s["thing"])], np.repeat([1, -1], count)
        if self.family == "rods":
            angle, leap = s["angle"][ripe], np.sqrt(area * np.exp(stretch) / np.pi) / 2
        else:
            angle = s["angle"][ripe] + np.pi / 2 * (self.family == "nuclei") + rng.normal(0, 0.6, count)
            leap = np.sqrt(area) * self.leap * np.exp(rng.normal(0, 0.25, count))
            s["noise"][both] += rng.normal(0, 0.8, (2 * count, 4))
            s["degree"][both] = np.tile(rng.uniform(0.3, 1.4, count), 2)
            s["tint"][both] += rng.normal(0, 0.08, 2 * count)
            s["place"][both] += np.tile(rng.normal(0, 0.12, (count, 2)) * np.sqrt(area)[:, None], (2, 1))
        direction = np.tile(np.c_[np.sin(angle), np.cos(angle)], (2, 1)) * sign[:, None]
        s["place"][both] += direction * np.tile(leap, 2)[:, None]
        s["velocity"][both] += direction * rng.uniform(0, 2)
        s["size"][both] += sign * np.tile(rng.normal(0, 0.07 if self.family == "rods" else 0.13, count), 2)
        s["phase"][both], s["age"][both] = rng.uniform(0, 0.1, 2 * count), 0
        s["shy"][both] += rng.normal(0, 0.2, (2 * count, 2))
        daughters = self.born + np.arange(2 * count)
        self.parents |= dict(zip(daughters.tolist(), s["thing"][both].tolist(), strict=True))
        s["thing"][both], self.born = daughters, self.born + 2 * count

    def seen(self):
        """The things in view, and their measures. The frame's edge cuts off what lies beyond it."""
        s = self.state
        area, stretch, light = self.looks()
        along, across = area / (4 * np.pi) * np.exp(stretch), area / (4 * np.pi) * np.exp(-stretch)
        sin, cos = np.sin(s["angle"]), np.cos(s["angle"])
        moments = np.c_[along * sin**2 + across * cos**2, along * cos**2 + across * sin**2]
        half = 1.8 * np.sqrt(moments)
        low, high = (s["place"] - half).clip(0, self.side), (s["place"] + half).clip(0, self.side)
        share = (high - low) / (2 * half)
        inside = share.prod(axis=1)
        texture = 0.3 * light * np.exp(s["grain"] + self.flicker * s["noise"][:, 3])
        yx = (along - across) * sin * cos * inside
        measures = np.c_[area * inside, (low + high) / 2, moments * share**2 + 1 / 12, yx, light, texture]
        visible = (inside > self.sliver) & (measures[:, 0] > 2)
        if self.unseen:
            visible &= (np.c_[s["age"] + 0.5, (1 - s["phase"]) * self.cycle] >= self.unseen * s["shy"]).all(axis=1)
        return s["thing"][visible], measures[visible]


def _as_discs(measures, times):
    """Make each mask a disc of three pixels' radius, which gives way where another is nearer."""
    measures[:, 0], measures[:, 1:3], measures[:, 3:6] = 29, measures[:, 1:3].round(), (2.4, 2.4, 0)
    for t in np.unique(times):
        rows = np.flatnonzero(times == t)
        apart = measures[rows, None, 1:3] - measures[rows, 1:3]
        lost = 0.5 * (1 - np.hypot(*apart.T) / 6.5).clip(0) ** 1.5 * (1 - np.eye(len(rows)))
        measures[rows, 0] *= (1 - lost).prod(axis=1)
        measures[rows, 1:3] += (apart * lost[..., None]).sum(axis=1)


def generate(family, rng):
    """The lives of one scene, filmed at some interval by a camera that may move."""
    world = World(family, rng)
    interval, frames = rng.choice([1, 1, 1, 2, 3]), []
    length, shake = (
        rng.integers(8, 45 if world.cells else 70),
        world.width * spread(rng, 0.05, 1) * (rng.random() < 0.15),
    )
    most = spread(rng, 120, 1000) * (1.5 if world.cells else 1)
    while len(frames) < 6 or (len(frames) < length and sum(len(things) for things, _ in frames) < most):
        for _ in range(interval):
            world.advance()
        world.state["place"] += rng.normal(size=2) * shake * (4 if rng.random() < 0.05 else 1) * (not world.walled)
        frames.append(world.seen())
    things, measures = (np.concatenate(values) for values in zip(*frames, strict=True))
    times = np.arange(len(frames)).repeat([len(things) for things, _ in frames])
    measures[:, 1:3] += rng.normal(size=(len(things), 2)) * (0.1 + 0.15 * world.wobble * np.sqrt(measures[:, :1]))
    measures[:, 0] += rng.normal(size=len(things)) * 0.3 * measures[:, 0] ** 0.25
    if family in ("swimmers", "animals", "flow") and rng.random() < 0.35:  # a detector that gives only centres
        _as_discs(measures, times)
    if rng.random() < (0.5 if family == "traffic" else 0.1):
        measures[:, 6:] = 0
    return Lives((int(world.side) + 1,) * 2, things, times, measures, world.parents)
