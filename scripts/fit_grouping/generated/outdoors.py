"""Textures of everyday video before a still scene: steam, spray, flags, escalators and blinking lamps."""

import numpy as np

from scripts.fit_grouping.generated.camera import record
from scripts.fit_grouping.generated.chance import SIDE, Chance, X, Y, blurred, displaced
from scripts.fit_grouping.generated.fields import dynamics, pulse
from scripts.fit_grouping.generated.street import surface
from scripts.fit_grouping.labelled import ANY, DEAD, FIELD, FLASHING, Labelled, truth_of_things


def _still_scene(chance: Chance, frames: int) -> np.ndarray:
    """(t, y, x, colours) of about unit contrast."""
    return surface(chance, SIDE, chance.pick(1, 1, 3), chance.scale(2, 10))[None].repeat(frames, 0)


def _band(chance: Chance) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The depth inside a strip or a wedge, the distance along it, and its (y, x) direction."""
    way, middle = chance.heading(), chance.rng.uniform(40, SIDE - 40, 2)
    along, across = ((Y - middle[0]) * a + (X - middle[1]) * b for a, b in (way, way[::-1] * (1, -1)))
    sides = chance.scale(7, 45) + chance.pick(0, chance.between(0, 0.3)) * along - np.abs(across)
    return np.minimum(sides, chance.scale(18, 110) - np.abs(along)), along, way


def _finished(chance: Chance, stack: np.ndarray, things: np.ndarray, sorts: np.ndarray) -> Labelled:
    truth = truth_of_things(things, sorts, FLASHING)
    stack = stack if stack.shape[3] == 3 else stack[..., 0]
    return record(chance, Labelled(stack, np.arange(len(stack)), lambda t: truth), codec=0.5, faults=0.3)


def plume(chance: Chance) -> Labelled:
    """Steam, smoke, a jet, bubbling water or waving cloth, through which the scene may show."""
    frames, contrast = int(chance.scale(8, 44)), chance.scale(10, 70)
    stack, (depth, *_) = _still_scene(chance, frames), _band(chance)
    depth = chance.pick(depth, 30 * chance.grain(25) + chance.between(-20, 20)) + chance.between(0, 4) * chance.grain(8)
    density = (depth / chance.scale(1, 14) + 0.5).clip(0, 1)
    layer = dynamics(chance, "ripples", frames, lambda: blurred(chance.texture(2 * SIDE), chance.scale(0.3, 3)))
    strength, veil, tone = max(chance.scale(0.06, 1), 2.5 / contrast), chance.between(0, 1), chance.between(-1, 2)
    refraction = chance.pick(0, 0, chance.scale(0.5, 4)) * density
    for t, frame in enumerate(stack):
        pattern = layer(t)
        if refraction.any():
            bent = refraction * blurred(pattern, 4) * 2
            frame[:] = displaced(frame, bent, bent.T * density).reshape(frame.shape)
        frame += density[..., None] * (veil * (tone - frame) + strength * pattern[..., None])
    return _finished(chance, contrast * stack, 0 * X, np.select([density > 0.5, density > 0.1], [FIELD, ANY], DEAD))


def belt(chance: Chance) -> Labelled:
    """Steps or slats that pass within a fixed outline. Each place repeats, but the whole is a motion."""
    stack = _still_scene(chance, int(chance.scale(12, 60)))
    depth, along, _ = _band(chance)
    pitch, sharp, strength = chance.scale(4, 20), chance.scale(0.5, 5), chance.scale(0.3, 3)
    speed, tone, inside = chance.scale(0.3, pitch / 3), chance.between(-2, 1), (depth + 0.5).clip(0, 1)[..., None]
    for t, frame in enumerate(stack):
        steps = np.exp(sharp * (np.cos(2 * np.pi * (along - speed * t) / pitch) - 1))[..., None]
        frame += inside * (tone + strength * steps - frame)
    return _finished(chance, chance.scale(10, 60) * stack, 0 * X, np.where(depth > 0, FIELD, DEAD))


def lamps(chance: Chance) -> Labelled:
    """Lights that blink or turn, perhaps slowly, and whose glow falls on the scene."""
    frames = int(chance.scale(16, 90))
    stack = _still_scene(chance, frames)
    stack *= chance.scale(0.03, 1)
    things, sorts = np.zeros((SIDE, SIDE), int), np.full((SIDE, SIDE), DEAD)
    for n in range(1, chance.pick(2, 2, 3, 4)):
        (y, x), radius = chance.rng.uniform(15, SIDE - 15, 2), chance.scale(4, 50)
        distance = np.hypot((Y - y) * chance.scale(0.7, 1.4), X - x) / radius
        glass = ((1 - distance) * radius / 2 + 0.5).clip(0, 1) * np.exp(
            chance.between(0, 0.8) * chance.grain(chance.scale(1, 8))
        )
        glow = chance.scale(0.01, 0.3) * np.exp(-(distance - 1).clip(0) / chance.scale(0.2, 1.5))
        lit = (pulse(chance, frames) * chance.pick(1, 5)).clip(-1, 1)[:, None, None] + 1
        lit = np.where(chance.odds(0.3), 2 * (lit / 2) ** 6, lit)
        if chance.odds(0.3):  # a mirror turns in it
            turns = np.arange(frames)[:, None, None] * chance.scale(0.1, 1)
            lit = 2 * np.exp(2 * (np.cos(turns - (X - x).clip(-radius, radius) / radius) - 1))
        stack += (chance.scale(0.5, 3) * lit * (glass + glow))[..., None].astype(np.float32)
        things[distance < 1], sorts[(glow > 0.08) | (distance < 1.15)] = n, DEAD | FLASHING
    return _finished(chance, chance.scale(10, 50) * stack, things, sorts)
