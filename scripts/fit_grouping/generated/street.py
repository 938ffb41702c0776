"""Ordinary video: patchy, jointed things before a cluttered ground, from a camera that may follow them."""

import cv2
import numpy as np

from scripts.fit_grouping.generated.camera import record
from scripts.fit_grouping.generated.chance import SIDE, Chance, X, Y, blurred, displaced
from scripts.fit_grouping.generated.fields import dynamics
from scripts.fit_grouping.generated.sprites import body, placed
from scripts.fit_grouping.labelled import DEAD, FIELD, Labelled, truth_of_things


def surface(chance: Chance, side: int, colours: int, smallest: float) -> np.ndarray:
    """Patches of colour, with fine texture on some of them."""
    rough = (chance.grain(side / 8, side) + chance.between(-0.5, 1.5)).clip(0.05, 1) * chance.scale(0.1, 0.7)
    return chance.leaves(side, colours, smallest) + (rough * chance.texture(side))[..., None]


def _read(picture: np.ndarray, dy: np.ndarray, dx: np.ndarray) -> np.ndarray:
    return displaced(picture, dy, dx).reshape(SIDE, SIDE, -1)


def street(chance: Chance) -> Labelled:
    """People, animals and cars, with their shadows, behind posts and before water or leaves."""
    frames, colours, contrast = int(chance.scale(8, 26)), chance.pick(1, 3, 3), chance.scale(12, 70)
    times, moving = np.arange(frames) - frames / 2, chance.odds(0.65)
    pan = chance.heading(chance.scale(0.4, 9)) * (chance.between(0.1, 1), 1) * moving
    view = np.cumsum(pan + moving * chance.scale(0.05, 1) * chance.wander(frames, chance.scale(1, 8), 2), 0)
    view -= view[frames // 2]
    zoom = moving * chance.pick(0, chance.between(-0.01, 0.01))
    nearness = 1 + chance.pick(0, 0.05, chance.between(0, 0.3)) * (chance.grain(45) + 3 * (Y / SIDE - 0.5).clip(0))
    far = surface(chance, 2 * SIDE, colours, chance.scale(2, 8))

    def offsets(t: int, near: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        dy, dx = (SIDE / 2 + near * view[t, k] + zoom * times[t] * (axis - SIDE / 2) for k, axis in enumerate((Y, X)))
        return dy, dx

    stack = np.array([_read(far, *offsets(t, nearness)) for t in range(frames)])
    classes = np.full((SIDE, SIDE), FIELD if moving else DEAD)
    if chance.odds(0.4):
        water = (chance.grain(40) * 8 + chance.between(-6, 12)).clip(0, 1)[..., None]
        ripples, strength = (
            dynamics(chance, "ripples", frames, lambda: chance.texture(2 * SIDE)),
            chance.scale(0.08, 0.7),
        )
        tone = chance.white(colours) / 2
        for t in range(frames):
            stack[t] += water * (0.8 * (tone - stack[t]) + strength * ripples(t)[..., None])
        classes[water[..., 0] > 0.5] = FIELD
    things, count = np.zeros(stack.shape[:3], np.int16), chance.pick(1, 1, 1, 1, 1, 2, 2, 4)
    for n in range(count):
        radius, arms = chance.scale(chance.pick(3, 9), 38 / count**0.5), chance.pick(0, 0, 2, 4, 5)
        poses = body(
            chance, radius, chance.between(1, 2.4), arms, chance.between(1.7, 3), chance.between(0.2, 0.6), 0.5
        )
        coat = surface(chance, max(len(poses), 24), colours, chance.scale(1.5, 8))[: len(poses), : len(poses)]
        coat = coat * chance.scale(0.2, 1.2) + chance.rng.normal() + 0.4 * chance.white(colours)
        sprite, followed = np.dstack([poses, coat.astype(np.float32)]), moving and chance.odds(0.6)
        own = chance.heading(chance.scale(0.25, 6))
        path = np.outer(times, own / 6 if followed else own) + (0 if followed else -view)
        path += chance.rng.uniform(25, SIDE - 25, 2) + radius * 0.02 * np.cumsum(chance.wander(frames, 5, 2), 0)
        angles = chance.between(0, 7) + np.cumsum(chance.wander(frames, 6)) * chance.pick(0, 0.01, 0.04)
        stride, growth = chance.between(0.1, 0.8) * (arms > 0), chance.pick(0, chance.between(-0.015, 0.015))
        shadow, shade = chance.heading(radius * chance.between(0.5, 1.5)), chance.pick(0, chance.between(0.1, 0.5))
        for t in range(frames):
            for offset in (shadow, 0) if shade else (0,):
                if not (found := placed(sprite, path[t] + offset, angles[t], np.exp(growth * times[t]))):
                    continue
                box, values = found
                depth = values[..., 0] + (values[..., 1] - values[..., 0]) * (0.5 + 0.5 * np.sin(stride * t))
                if offset is shadow:
                    stack[t][box] -= shade * (depth / 3).clip(0, 1)[..., None] * (stack[t][box] + 2.5)
                else:
                    stack[t][box] += (depth + 0.5).clip(0, 1)[..., None] * (values[..., 2:] - stack[t][box])
                    things[t][box][depth > 0] = n + 1
    for _ in range(chance.pick(0, 0, 1, 1)):  # posts and bushes at another depth, which belong to the ground
        posts, near = np.zeros((2 * SIDE,) * 2, np.float32), 1 + chance.between(-0.15, 0.7)
        for x in chance.rng.integers(0, 2 * SIDE, 2).tolist():
            top = x + int(chance.between(-30, 30)), int(chance.between(0, 200))
            cv2.line(posts, (x, 2 * SIDE), top, 1, int(chance.scale(2, 16)))
        bushes = chance.grain(chance.scale(8, 25), 2 * SIDE) + 0.2 * chance.grain(2, 2 * SIDE)
        posts = np.maximum(posts, bushes + np.linspace(-1, 1, 2 * SIDE)[:, None] > 1.4)
        sprite = np.dstack([blurred(posts, 0.7), surface(chance, 2 * SIDE, colours, 3)])
        for t in range(frames):
            values = _read(sprite, *offsets(t, near))
            stack[t] += values[..., :1] * (values[..., 1:] - stack[t])
            things[t][values[..., 0] > 0.5] = 0
    if not moving and chance.odds(0.25):  # a fence, behind which a thing is one of two layers
        pitch, fenced = chance.between(4, 9), chance.between(0, 60) < Y
        stack[:, ((Y % pitch < pitch / 3) | (X % pitch < pitch / 3)) & fenced] = chance.rng.normal()
        classes, things = np.where((things > 0) & fenced, FIELD, classes), things * ~fenced
    classes = np.broadcast_to(classes, things.shape)
    stack = contrast * (stack if colours == 3 else stack[..., 0])
    scene = Labelled(stack, np.arange(frames), lambda t: truth_of_things(things[t], classes[t]))
    return record(chance, scene, codec=0.6, faults=0.3)
