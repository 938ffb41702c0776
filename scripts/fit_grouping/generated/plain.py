"""Scenes as bare as a textbook's, in frames of any size. Realistic scenes seldom come so close to these extremes."""

from dataclasses import replace

import numpy as np
from scipy import fft

from scripts.fit_grouping.generated.camera import record
from scripts.fit_grouping.generated.chance import SIDE, Chance, X, Y, blurred, displaced
from scripts.fit_grouping.generated.fields import dynamics, parts
from scripts.fit_grouping.labelled import BEATING, DEAD, FIELD, FLASHING, THING, Labelled, Truth, truth_of_things


def cropped(chance: Chance, scene: Labelled) -> Labelled:
    """Often only the middle of a scene: what fills a small frame has nothing beside it to be compared with."""
    top, left = (chance.pick(0, int(chance.between(0, 15)) * 4) for _ in range(2))
    box = np.s_[top : SIDE - top, left : SIDE - left]
    stack = np.ascontiguousarray(scene.stack[:, *box])
    return replace(scene, stack=stack, truth=lambda t: Truth(*(part[box] for part in vars(scene.truth(t)).values())))


def _power_law(chance: Chance, *shape: int) -> np.ndarray:
    """Noise of unit variance whose spectrum falls as a power of the frequency, along every axis alike."""
    axes = np.meshgrid(*map(fft.fftfreq, shape[:-1]), fft.rfftfreq(shape[-1]), indexing="ij", sparse=True)
    gain = (sum(np.square(axis.astype(np.float32)) for axis in axes) + 1e-4) ** -chance.between(0.45, 0.8)
    noise = fft.irfftn(fft.rfftn(chance.white(*shape)) * gain, shape)
    return (noise - noise.mean()) / noise.std()


def _texture(chance: Chance) -> np.ndarray:
    return chance.pick(_power_law(chance, 2 * SIDE, 2 * SIDE), chance.texture(2 * SIDE))


def _layer(chance: Chance, kind: str, frames: int) -> np.ndarray:
    if kind == "scintillation":
        noise = _power_law(chance, frames, SIDE, SIDE)
        sigma = chance.pick(0, chance.between(0.5, 2))
        noise = np.array([blurred(frame, sigma) for frame in noise])
        return noise / noise.std()
    if kind == "blink":
        period, ripple = chance.scale(2.2, frames), chance.scale(0.02, 0.4) * _texture(chance)[:SIDE, :SIDE]
        return np.sin(2 * np.pi * np.arange(frames) / period + chance.between(0, 7))[:, None, None] + ripple
    layer = dynamics(chance, kind, frames, lambda: _texture(chance))
    return np.array([layer(t) for t in range(frames)])


def even(chance: Chance) -> Labelled:
    """One kind of dynamics that fills the view, or two side by side."""
    frames, count = int(chance.scale(6, chance.pick(24, 24, 100))), chance.pick(1, 1, 2, 2, 2)
    living = "flow", "flow", "flow", "layers", "layers", "scintillation", "scintillation", "blink", "blink", "turn"
    kinds = [chance.pick(*living), chance.pick(*living, "sway", "sway", *["still"] * 4)][:count]
    kinds[-1] = chance.pick(kinds[-1], kinds[-1], kinds[0])
    where = chance.pick(parts(chance, count), ((chance.between(60, 100) < X) * (count - 1)).astype(int))
    stack = chance.scale(6, 50) * np.choose(where, [_layer(chance, kind, frames) for kind in kinds])
    sorts = np.array([{"still": DEAD, "sway": BEATING}.get(kind, FIELD) for kind in kinds])[where]
    truth = truth_of_things(0 * where, sorts)
    scene = Labelled(stack, np.arange(frames), lambda t: truth, steady=False)
    return record(chance, cropped(chance, scene), codec=0.03, faults=0)


def discs(chance: Chance) -> Labelled:
    """Round things of any size, flat or textured, that glide, perhaps all the same way or against each other."""
    frames, radius = int(chance.scale(6, 40)), chance.scale(2.5, chance.pick(25, 25, 170))
    count, contrast = int(min(chance.scale(1, 7), 1 + 70 / radius)), chance.pick(-1, 1, 1) * chance.scale(5, 60)
    speed, shared = chance.scale(max(0.12, 3 / frames), 5), chance.heading() * chance.odds(0.35)
    behind = chance.pick("blank", "blank", "blank", "still", "flow", "flow")
    rough, level, dome = chance.pick(0, chance.scale(0.05, 0.4)), 1, chance.pick(0.5, 0.5, chance.scale(1, radius))
    stack = chance.between(0.12, 0.35) * _layer(chance, behind, frames).astype(np.float32)
    if behind != "blank" and 8 < radius < 60 and chance.odds(0.5):  # camouflage
        rough, level, dome = stack.std(), 0, 0.5
    place, skin = SIDE / 2 + chance.heading(chance.between(0, 20 + radius * (radius > 60))), rough * _texture(chance)
    things, deepest = np.zeros(stack.shape, np.int16), np.full(stack.shape, -1, np.float32)
    for n in range(1, count + 1):
        velocity = speed * (shared if shared.any() else chance.heading())
        for t in range(frames):
            dy, dx = velocity * (t - frames / 2)
            depth = (radius - np.hypot(Y - place[0] - dy, X - place[1] - dx)).astype(np.float32)
            body = level * np.sqrt((depth / dome + 0.5).clip(0, 1)) + displaced(skin, SIDE / 2 - dy, SIDE / 2 - dx)
            wins = depth > deepest[t]
            stack[t] += wins * (depth + 0.5).clip(0, 1) * (body - stack[t])
            things[t][wins & (depth > 0)], deepest[t][wins] = n, depth[wins]
        place = place + chance.heading(
            radius * chance.pick(chance.between(1.6, 2.1), chance.between(2, 3 + 40 / radius))
        )
    sort = FIELD if behind == "flow" else DEAD
    scene = Labelled(contrast * stack, np.arange(frames), lambda t: truth_of_things(things[t], sort), steady=False)
    return record(chance, cropped(chance, scene), codec=0.03, faults=0)


def flashes(chance: Chance) -> Labelled:
    """Bright cells that flash in turn or together, in a tissue that glows with them. Something may pass between."""
    frames, radius, level = int(chance.scale(36, 150)), chance.scale(2.8, 12), chance.scale(1, 12)
    times, decay, focus = (
        np.arange(frames)[:, None],
        chance.scale(2, 12),
        chance.pick(0, chance.scale(0.6, radius / 2.5)),
    )
    things, shapes, glows = np.zeros((SIDE, SIDE), np.int16), [], []
    place, starts, together = np.full(2, SIDE / 2), np.zeros(0), chance.odds(0.2)
    for n in range(1, int(chance.scale(3, min(300 / radius, 36)))):
        beside = place + chance.heading(radius * chance.between(1.6, 2.4))
        place = chance.pick(beside, *(SIDE / 2 + chance.white(2, 2) * 32))
        depth = radius * np.exp(0.1 * chance.rng.normal()) - np.hypot(Y - place[0], X - place[1])
        if things[depth > 0.5 * radius].any():
            continue
        if not (together and len(starts)):
            starts = chance.rng.uniform(0, frames - 3, 1 + chance.rng.poisson(frames / 50))
        active = chance.odds(0.85)
        glows.append(
            active * chance.scale(1, 5) * (np.exp(-(times - starts).clip(0) / decay) * (times >= starts)).sum(1)
        )
        shapes.append(blurred((depth + 0.5).clip(0, 1).astype(np.float32), focus))
        things[(depth > 0) & ((things == 0) | (depth > 0.25 * radius))] = n if active else -1
    glows = np.array(glows, np.float32)
    stack = np.tensordot(glows.T + chance.between(0, 1.5), np.array(shapes), 1)
    stack += (
        chance.pick(0, chance.scale(0.1, 1.5)) * chance.texture() + chance.between(0, 1) * glows.mean(0)[:, None, None]
    )
    passing, way = np.zeros(stack.shape, bool), chance.heading(chance.scale(0.3, 2)) * chance.odds(0.15)
    for t in range(frames * way.any()):
        depth = 0.8 * radius - np.hypot(
            Y - SIDE / 2 - way[0] * (t - frames / 2), X - SIDE / 2 - way[1] * (t - frames / 2)
        )
        stack[t] += 4 * (depth + 0.5).clip(0, 1)
        passing[t] = depth > 0

    def truth(t: int) -> Truth:
        known = truth_of_things(np.where(passing[t], 99, things.clip(0)), DEAD, FLASHING)
        known.allowed[passing[t]] = THING
        return known

    return record(chance, cropped(chance, Labelled(level * stack, np.arange(frames), truth)), codec=0, faults=0.6)
