"""Worms, larvae, fish, insects and rodents in dishes and wells, and droplets in channels."""

import cv2
import numpy as np

from scripts.fit_grouping.generated.camera import record
from scripts.fit_grouping.generated.cells import ground
from scripts.fit_grouping.generated.chance import SIDE, Chance, X, Y, blurred
from scripts.fit_grouping.generated.fields import dynamics
from scripts.fit_grouping.labelled import ANY, DEAD, THING, Labelled, Truth, truth_of_things

_FINER, _BITS = 2, 4
"""Bodies are drawn so many times as large as the frame, with so many bits of their places after the point."""
_ALONG = np.linspace(0, 1, 15)
_ROUND = np.sqrt(1 - np.square(2 * _ALONG - 1))
_BODIES = {
    "worm": (_ROUND**0.6, (6, 18), (0.9, 4.5)),
    "larva": (_ROUND**0.7, (2.5, 6), (1.3, 7)),
    "fish": (np.interp(_ALONG, (0, 0.1, 0.25, 0.6, 1), (0.3, 0.9, 1, 0.45, 0.12)), (3.5, 8), (1.3, 6)),
    "insect": (_ROUND * (1 - 0.3 * np.exp(-np.square((_ALONG - 0.3) / 0.08))), (1.6, 3.2), (1.3, 9)),
    "rodent": (_ROUND * (0.7 + 0.45 * _ALONG), (1.3, 2.6), (4, 22)),
    "ciliate": (_ROUND, (1, 3.5), (1.4, 8)),
}
"""For each kind: its width from head to tail, and the ranges of its length in widths and of its radius in pixels."""


def _arena(chance: Chance, least: float) -> tuple[np.ndarray, np.ndarray, float]:
    """A floor of one with darker walls, and the (n, 2) middles and the radius of the wells in it."""
    if chance.odds(0.45):
        return np.ones((SIDE, SIDE), np.float32), np.full((1, 2), SIDE / 2), chance.between(0.3, 0.7) * SIDE
    radius = max(chance.scale(14, 110), least)
    pitch = 2 * radius * chance.between(1.05, 1.4)
    rows, columns = (np.arange(-3, 4) * pitch + SIDE / 2 + chance.between(-0.3, 0.3) * radius for _ in range(2))
    dy, dx = np.abs(Y[..., None] - rows).min(2), np.abs(X[..., None] - columns).min(2)
    depth = radius - (np.hypot(dy, dx) if chance.odds(0.65) else np.maximum(dy, dx))
    floor = 1 - chance.between(0.2, 0.95) * (0.5 - depth / chance.scale(1, 6)).clip(0, 1)
    floor += chance.pick(0, chance.between(-0.6, 0.6)) * np.exp(-np.square((depth + 2) / chance.scale(1, 4)))
    middles = np.array([(y, x) for y in rows for x in columns if max(abs(y - SIDE / 2), abs(x - SIDE / 2)) < SIDE / 2])
    return floor.astype(np.float32), middles, radius


def _walk(chance: Chance, home: np.ndarray, reach: float, steps: int, wave: float, stride: float) -> np.ndarray:
    """(steps, 2): a winding trail, a point for each pixel of its length, that turns back `reach` from `home`."""
    place, angle = complex(*home) + complex(*chance.heading(reach * chance.between(0, 1))), chance.between(0, 7)
    turns = chance.wander(steps, 8) * chance.scale(0.2, 1.2) / stride
    sways, trail = wave * np.sin(2 * np.pi * np.arange(steps) / stride), []
    for turn, sway in zip(turns.tolist(), sways.tolist(), strict=True):
        away = place - complex(*home)
        angle += turn if abs(away) < reach else 0.5 * np.sin(np.angle(-away) - angle) + 0.05
        trail.append(place := place + np.exp(1j * (angle + sway)))
    return np.c_[np.real(trail), np.imag(trail)]


def _distances(chance: Chance, frames: int, speed: float, leaps: int) -> np.ndarray:
    """How far an animal has gone in each frame. It may rest, and the `leaps` at either end stand for a long clip."""
    steps = speed * np.exp(0.4 * chance.wander(frames, 5))
    if chance.odds(0.6):
        steps *= chance.wander(frames, chance.scale(3, 60)) > chance.between(-0.8, 1.3)
    steps[np.r_[:leaps, frames - leaps : frames]] = chance.rng.uniform(0, 25, 2 * leaps)
    return np.cumsum(steps * min(1, 300 / (steps.sum() + 1e-6)))


def _outlines(spines: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """(t, points, 2): polygons, as OpenCV takes them, around (t, n, 2) spines."""
    across = np.gradient(spines, axis=1)[..., ::-1] * (1, -1)
    across *= (widths - 0.5 / _FINER).clip(0.05)[:, None] / (np.linalg.norm(across, axis=2, keepdims=True) + 1e-6)
    points = np.concatenate([spines + across, (spines - across)[:, ::-1]], 1)[..., ::-1]
    return np.rint(((points + 0.5) * _FINER - 0.5) * 2**_BITS).astype(np.int32)


def _animal(
    chance: Chance, kind: str, radius: float, length: float, trail: np.ndarray, gone: np.ndarray
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The outlines of a body that has `gone` so far along its `trail`, and those of its tail, legs or wings."""
    along, steps = gone[:, None] + length * (2 - _ALONG), np.arange(len(trail))
    spines = np.stack([np.interp(along, steps, axis) for axis in trail.T], -1)
    ahead = spines[:, :1] - spines[:, -1:]
    ahead /= np.linalg.norm(ahead, axis=2, keepdims=True) + 1e-6
    side, middle = ahead[..., ::-1] * (1, -1), spines[:, 7:8]
    if kind in ("insect", "ciliate", "fish"):
        spines = middle + ahead * (length * (0.5 - _ALONG))[:, None]
    if kind == "fish":
        spines = spines + side * (0.15 * length * np.sin(6 * gone / length)[:, None] * _ALONG**2)[..., None]
    parts = []
    if kind == "rodent":
        tail = np.stack([np.interp(along - 0.95 * length, steps, axis) for axis in trail.T], -1)
        parts.append(_outlines(tail, radius * 0.12 * (1.2 - _ALONG)))
    for k in range(chance.pick(0, 2, 6) * (kind == "insect")):
        angle = (-1) ** k * (2.7 - 0.9 * (k // 2) + 0.2 * np.sin(gone + k))[:, None, None]
        limb = middle + (ahead * np.cos(angle) + side * np.sin(angle)) * (0.7 * length * _ALONG)[:, None]
        parts.append(_outlines(limb, radius * (0.6 * _ROUND if k < 2 else 0.08 + 0 * _ROUND)))
    return _outlines(spines, radius * _BODIES[kind][0]), parts


def _drawn(polygons: list[np.ndarray], values: list[int]) -> np.ndarray:
    picture = np.zeros((_FINER * SIDE,) * 2, np.uint8)
    for polygon, value in zip(polygons, values, strict=True):
        cv2.fillPoly(picture, [polygon], value, shift=_BITS)
    return picture


def _shrunk(picture: np.ndarray) -> np.ndarray:
    return cv2.resize(picture, (SIDE, SIDE), interpolation=cv2.INTER_AREA).astype(np.float32) / 255


def _litter(chance: Chance) -> np.ndarray:
    """Still specks and scratches, of about unit contrast."""
    picture = np.zeros((SIDE, SIDE), np.float32)
    for place in chance.rng.uniform(0, SIDE, (int(chance.scale(1, 60)), 2)):
        ends = (place + np.outer((0, 1), chance.heading(chance.scale(0.5, 25)))).astype(int).tolist()
        cv2.line(picture, *ends, chance.between(-0.3, 1) * chance.between(0, 1), int(chance.scale(1, 4)))
    return blurred(picture, chance.between(0.5, 1.5))


def arena(chance: Chance) -> Labelled:
    """Animals of one kind that run, pause and meet, with their shadows, among specks that look much like them."""
    kind, frames = chance.pick(*_BODIES, "worm", "insect"), int(chance.scale(8, 56))
    slender, radius = (chance.scale(*limits) for limits in _BODIES[kind][1:])
    length, leaps = min(2 * radius * slender, 110), int(chance.between(2, 10)) * (frames > 30 and chance.odds(0.6))
    floor, wells, reach = _arena(chance, 0.8 * length)
    count = int(min(chance.scale(1.5, 22), 1 + 2000 / radius / length))
    speed, wave = chance.scale(max(3 / frames, 0.15), 1.5 + length / 3), chance.between(0.3, 1.1) * (kind == "worm")
    bodies, limbs, moves = [], [], []
    for n in range(max(count, min(len(wells), 12))):
        gone, size = _distances(chance, frames, speed, leaps), np.exp(0.12 * chance.rng.normal())
        steps, stride = int(gone[-1] + 2 * length * size) + 2, max(length * chance.between(0.5, 0.9), 12)
        trail = _walk(chance, wells[n % len(wells)], max(reach - 2 * radius - 2, 2), steps, wave, stride)
        body, parts = _animal(chance, kind, radius * size, length * size, trail, gone)
        bodies, limbs, moves = [*bodies, body], [*limbs, *parts], [*moves, np.ptp(gone)]
    tones = [int(chance.between(40, 150))] * len(limbs) + chance.rng.integers(170, 256, len(bodies)).tolist()
    contrast, strength = chance.scale(8, 250), chance.pick(-1, -1, -1, 1) * chance.scale(0.15, 0.95)
    floor *= 1 + strength * chance.pick(0, 1, 1) * _litter(chance)
    stack = ground(chance, contrast * abs(strength) * chance.scale(0.1, 0.8), frames)
    if chance.odds(0.3):  # the shadows of ripples, or of someone who passes
        waves = dynamics(chance, "ripples", frames, lambda: chance.grain(chance.scale(3, 25), 2 * SIDE))
        shadows = (
            (chance.grain(35) + chance.between(-0.5, 1.5)).clip(0, 1) * contrast * strength * chance.scale(0.01, 0.06)
        )
        stack += np.array([shadows * waves(t) for t in range(frames)])
    hollow, focus = chance.pick(0, 0, chance.between(-0.6, 1.1)), chance.scale(0.3, 0.8 + radius / 6)
    shade, offset = chance.pick(0, 0, chance.between(0.05, 0.3)), chance.heading(radius * chance.between(1, 3))
    mottle, tracks, worn = chance.pick(0, chance.between(0, 0.3)) * chance.grain(1.2), chance.odds(0.15), 0 * X
    for t, frame in enumerate(stack):
        cover = _shrunk(_drawn([outline[t] for outline in (*limbs, *bodies)], tones))
        if hollow or mottle.any():
            cover *= 1 - hollow * blurred(cover, radius / 1.5) ** 2 + np.roll(mottle, t // 2, 0)
        cover = blurred(cover, focus)
        if shade:
            cover += shade * (1 - cover) * np.roll(blurred(cover, radius / 2), offset.astype(int), (0, 1))
        worn = np.maximum(worn, 0.07 * cover * tracks)
        frame += contrast * floor * (1 + strength * np.maximum(cover, worn))

    def truth(t: int) -> Truth:
        animals = _drawn([body[t] for body in bodies], list(range(1, len(bodies) + 1)))
        inside = _shrunk(255 * (animals > 0).astype(np.uint8)) >= 0.5
        animals = cv2.dilate(animals, np.ones((2, 2), np.uint8))[1::2, 1::2] * inside
        moved = np.r_[0, moves][animals]
        beside = _shrunk(_drawn([limb[t] for limb in limbs], [255] * len(limbs))) > 0.3
        return truth_of_things(animals * (moved > 1.5), np.select([inside, beside], [ANY, DEAD | THING], DEAD))

    return record(chance, Labelled(stack, np.arange(leaps, frames - leaps), truth), 0.55, 0.6, stage=True)


def droplets(chance: Chance) -> Labelled:
    """Drops, beads or cells that pass along a channel, perhaps at even intervals. Often only their rims show."""
    frames, radius, contrast, way = (
        int(chance.scale(8, 50)),
        chance.scale(3, 22),
        chance.scale(8, 150),
        chance.heading(),
    )
    along, across = (
        ((Y - SIDE / 2) * a + (X - SIDE / 2) * b).astype(np.float32) for a, b in (way, way[::-1] * (1, -1))
    )
    across += chance.between(-40, 40)
    width, stretch = radius * chance.between(1, 2.5), chance.pick(0, 0, radius * chance.between(0, 2))
    pitch, speed = 2 * (radius + stretch) * chance.scale(1.3, 6), chance.scale(0.5, 3 + radius)
    rim, fill, thick = chance.between(-1, 0.2), chance.pick(0, chance.between(-0.8, 0.8)), chance.scale(0.8, 3)
    rim = rim if abs(fill) > 0.3 else min(rim, -0.4)
    stack = ground(chance, contrast / 2, frames) - contrast * chance.between(0, 1) * np.exp(
        -np.square(np.abs(across) - width - 2) / 3
    )
    uneven = chance.pick(0, 1) * chance.rng.uniform(-1, 1, (2, 64)) * [[pitch / 2 - radius - stretch], [width - radius]]
    things = np.zeros(stack.shape, np.int16)
    for t, frame in enumerate(stack):
        number, place = np.divmod(along - speed * t, pitch)
        number = number.astype(int) % 64
        lengthwise = (np.abs(place - pitch / 2 - uneven[0, number]) - stretch).clip(0)
        depth = radius - np.hypot(lengthwise, across - uneven[1, number])
        frame += contrast * (depth + 0.5).clip(0, 1) * (fill + rim * np.exp(-np.square(depth / thick)))
        things[t] = (number + 1) * (depth > 0)
    return record(chance, Labelled(stack, np.arange(frames), lambda t: truth_of_things(things[t], DEAD)), 0.5, 0.5)
