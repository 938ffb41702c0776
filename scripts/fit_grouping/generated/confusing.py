"""Scenes that look like one sort and are another: a flow like a large thing, a rest or a visit like a flash."""

import numpy as np

from scripts.fit_grouping.generated.camera import record
from scripts.fit_grouping.generated.chance import SIDE, Chance, X, Y, blurred, displaced
from scripts.fit_grouping.generated.fields import dynamics
from scripts.fit_grouping.generated.plain import cropped
from scripts.fit_grouping.labelled import ANY, DEAD, FIELD, FLASHING, Labelled, truth_of_things


def _texture(chance: Chance) -> np.ndarray:
    """Twice the frame's size: of any kind, of two scales, or like pebbles."""
    fine = chance.scale(0.7, 2)
    two = (chance.grain(fine, 2 * SIDE) + chance.grain(3 * fine, 2 * SIDE)) / 2**0.5
    pebbles = np.abs(chance.grain(2 * fine, 2 * SIDE)).clip(0, 0.5)
    return chance.pick(two, two, chance.texture(2 * SIDE), (pebbles - pebbles.mean()) / pebbles.std())


def _filmed(chance: Chance, stack: np.ndarray, truth: list, faults: float = 0) -> Labelled:
    scene = Labelled(stack, np.arange(len(stack)), lambda t: truth[t % len(truth)], steady=False)
    return record(chance, cropped(chance, scene), codec=0.02, faults=faults)


def streams(chance: Chance) -> Labelled:
    """Two halves that flow, seethe or blink, each in its own way; or one that fills the view; or a turning disc."""
    frames, kind = int(chance.scale(8, 50)), chance.pick("flow", "flow", "seethe", "seethe", "blink", "turn")
    way, times = chance.heading(), np.arange(frames) - frames / 2

    def half(kind: str) -> np.ndarray:
        picture, velocity = _texture(chance), chance.heading(chance.scale(0.3, 6))
        if kind == "blink":
            return (
                np.sin(times * chance.scale(0.25, 2.5))[:, None, None] + chance.scale(0.03, 0.3) * picture[:SIDE, :SIDE]
            )
        if kind == "seethe":
            return np.array([picture[y : y + SIDE, x : x + SIDE] for y, x in chance.rng.integers(0, SIDE, (frames, 2))])
        return np.array([displaced(picture, *(SIDE / 2 + velocity * t)) for t in times])

    if kind == "turn":
        inside, rate = np.hypot(Y - SIDE / 2, X - SIDE / 2) < chance.between(28, 72), chance.scale(0.008, 0.06)
        face, spoke = _texture(chance), X - SIDE / 2 + 1j * (Y - SIDE / 2)
        turned = (spoke * (np.exp(1j * rate * t) - 1) for t in times)
        first = np.array([displaced(face, SIDE / 2 + moved.imag, SIDE / 2 + moved.real) for moved in turned])
        second, sorts = chance.pick(face, _texture(chance))[:SIDE, :SIDE], np.where(inside, FIELD, DEAD)
    else:
        across = (Y - SIDE / 2) * way[0] + (X - SIDE / 2) * way[1] + chance.between(0, 8) * chance.grain(12)
        inside = across < chance.pick(chance.between(-15, 15), chance.between(-15, 15), np.inf)
        first, second, sorts = half(kind), half(chance.pick(kind, kind, "flow")), np.full(inside.shape, FIELD)
    return _filmed(chance, chance.scale(8, 50) * np.where(inside, first, second), [truth_of_things(0 * X, sorts)])


def waking(chance: Chance) -> Labelled:
    """A camouflaged thing, which nothing shows until it sets off."""
    frames, behind, velocity = int(chance.scale(12, 48)), _texture(chance), chance.heading(chance.scale(0.4, 2.5))
    wakes, radius, stretch = int(frames * chance.between(0.2, 0.7)), chance.between(14, 50), chance.scale(0.5, 1)
    skin, lobes, stack, truth = np.roll(behind, (77, 51), (0, 1)), chance.between(0, 0.25), [], []
    for t in range(frames):
        dy, dx = velocity * (max(t, wakes) - (frames + wakes) / 2)
        y, x = (Y - SIDE / 2 - dy) / stretch, X - SIDE / 2 - dx
        body = np.hypot(y, x) < radius * (1 + lobes * np.sin(3 * np.arctan2(y, x)))
        stack.append(np.where(body, displaced(skin, SIDE / 2 - dy, SIDE / 2 - dx), behind[:SIDE, :SIDE]))
        truth.append(truth_of_things(body * (t >= wakes), DEAD))
    return _filmed(chance, chance.scale(10, 50) * np.array(stack), truth)


def sitters(chance: Chance) -> Labelled:
    """Things that rest for most of the clip, or that come from nowhere, stay a while and go; beside dead ones."""
    frames, radius, contrast = int(chance.scale(24, 130)), chance.scale(3, 12), chance.pick(-1, 1) * chance.scale(6, 80)
    stack = np.repeat(chance.pick(0, chance.scale(0.02, 0.25)) * _texture(chance)[None, :SIDE, :SIDE], frames, 0)
    things, visits = np.zeros(stack.shape, np.int16), chance.odds(0.4)
    for n in range(1, int(chance.scale(2, 9))):
        start, stop = np.sort(chance.rng.uniform(0, frames, 2)) + np.array([-3, 3])
        gone = np.cumsum((np.arange(frames) < start) if chance.odds(0.5) else (np.arange(frames) > stop))
        dead, place, way = (
            gone[-1] == 0 or chance.odds(0.15),
            SIDE / 2 + 28 * chance.white(2),
            chance.heading(chance.scale(0.7, 3)),
        )
        for t in range(frames):
            if dead or not visits or start < t < stop:
                y, x = place + way * (gone[t] - gone[frames // 2]) * (not (dead or visits))
                box = np.s_[
                    max(int(y - radius) - 2, 0) : max(int(y + radius) + 3, 0),
                    max(int(x - radius) - 2, 0) : max(int(x + radius) + 3, 0),
                ]
                depth = radius - np.hypot(Y[box] - y, X[box] - x)
                stack[t][box] += (depth + 0.5).clip(0, 1) * (1 - stack[t][box])
                things[t][box][depth > 0] = n * (not dead)
    stack = contrast * np.array([blurred(frame, 0.6) for frame in stack])
    scene = Labelled(stack, np.arange(frames), lambda t: truth_of_things(things[t], DEAD))
    return record(chance, cropped(chance, scene), codec=0.1, faults=0.7)


def neighbours(chance: Chance) -> Labelled:
    """Pairs of cells that overlap and flash in turn, beside silent ones, and perhaps beside an area that shimmers."""
    frames, radius, level = int(chance.scale(60, 150)), chance.scale(3, 9), chance.scale(1.5, 8)
    since, things, shapes, glows = np.arange(frames)[:, None], np.zeros((SIDE, SIDE), np.int16), [], []
    nearest = np.zeros((SIDE, SIDE), np.float32)
    for middle in SIDE / 2 + 26 * chance.white(int(chance.scale(3, 70 / radius)), 2):
        if (nearest[np.hypot(Y - middle[0], X - middle[1]) < 2 * radius] > 0).any():
            continue
        apart = chance.heading(radius * chance.between(0.75, 1.15))
        for y, x in (middle - apart, middle + apart)[: chance.pick(1, 2, 2)]:
            depth, active = (radius - np.hypot(Y - y, X - x)).astype(np.float32), chance.odds(0.85)
            starts = chance.rng.uniform(0, frames - 5, chance.pick(1, 2, 2, 4))
            pulses = np.exp(-(since - starts).clip(0) / chance.scale(3, 10)) * (since >= starts)
            glows.append(active * chance.scale(2, 6) * pulses.sum(1))
            shapes.append((depth + 0.5).clip(0, 1))
            things[depth > nearest], nearest = len(shapes) * active, np.maximum(nearest, depth)
    glows = np.array(glows, np.float32)
    stack = np.tensordot(glows.T + chance.between(0.3, 2), np.array(shapes), 1) + 0.4 * glows.mean(0)[:, None, None]
    truth = truth_of_things(things, DEAD, FLASHING)
    if chance.odds(0.2):
        side, shimmer = chance.between(90, 120) < X, dynamics(chance, "ripples", frames, lambda: _texture(chance))
        stack[:, side] = 2 + 3 * np.array([shimmer(t)[side] for t in range(frames)])
        truth.allowed[side], truth.things[side] = ANY & ~(DEAD | FLASHING), 0
    return _filmed(chance, level * stack, [truth], faults=0.6)
