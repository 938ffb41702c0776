"""Areas that are alive as a whole: flows, beating tissue, cilia, vessels, and mosaics of the paper's kinds."""

from collections.abc import Callable, Iterator

import numpy as np

from scripts.fit_grouping.generated.camera import record
from scripts.fit_grouping.generated.cells import ground
from scripts.fit_grouping.generated.chance import SIDE, Chance, X, Y, blurred, displaced
from scripts.fit_grouping.labelled import BEATING, DEAD, FIELD, THING, Labelled, truth_of_things

Layer = Callable[[int], np.ndarray]
"""The picture at each frame."""


def pulse(chance: Chance, frames: int) -> np.ndarray:
    """A beat between -1 and 1: a sine, or twitches that may be irregular."""
    period, t = chance.scale(chance.pick(3, max(frames / 8, 3)), max(frames / 1.5, 4)), np.arange(frames)
    if period < 9 or chance.odds(0.45):
        return np.sin(2 * np.pi * t / period + chance.between(0, 7))
    peaks = np.cumsum(period * (1 + chance.between(0, 0.25) * chance.white(frames))) - chance.between(0.1, 0.9) * period
    return 2 * np.exp(-(((t[:, None] - peaks) / (period * chance.scale(0.025, 0.2) + 0.7)) ** 2)).sum(1) - 1


def dynamics(chance: Chance, kind: str, frames: int, texture: Callable[[], np.ndarray]) -> Layer:
    """A layer of about unit contrast. `texture` gives squares twice the frame's size."""
    picture, middle = texture(), SIDE / 2
    if kind in ("still", "blank"):
        return lambda t: picture[:SIDE, :SIDE] * (kind == "still")
    if kind == "flow":
        vy, vx = chance.heading(chance.scale(0.14, 5))
        return lambda t: displaced(picture, middle + vy * (t - frames / 2), middle + vx * (t - frames / 2))
    if kind == "turn":
        (y, x), rate = SIDE / 2 + chance.heading(chance.pick(0, 0, 30)), chance.pick(-1, 1) * chance.scale(0.006, 0.04)
        spoke = (X - x) + 1j * (Y - y)
        return lambda t: displaced(
            picture, *(middle + f(spoke * (np.exp(1j * rate * t) - 1)) for f in (np.imag, np.real))
        )
    if kind == "sway":
        beat, way = pulse(chance, frames), chance.heading(chance.scale(0.25, 3))
        return lambda t: displaced(picture, *(middle + way * beat[t]))
    if kind == "flicker":
        beat, rest = pulse(chance, frames) * chance.scale(0.2, 1.5), chance.scale(0.03, 0.7)
        return lambda t: beat[t] + rest * picture[:SIDE, :SIDE]
    if kind == "layers":
        first, second = (dynamics(chance, name, frames, texture) for name in ("flow", chance.pick("flow", "still")))
        return lambda t: 0.7 * (first(t) + second(t))
    # Ripples, leaves, a shoal: parts of one texture fade in and out while they drift.
    weights, corners = chance.wander(frames, chance.scale(0.3, 12), 5) / 5**0.5, chance.rng.uniform(0, SIDE, (5, 2))
    drifts = chance.heading(chance.pick(0, chance.scale(0.2, 4))) + chance.between(0, 0.7) * chance.white(5, 2)
    glint = chance.pick(0, 0, chance.between(0, 0.6))

    def ripples(t: int) -> np.ndarray:
        plane = sum(w * displaced(picture, *(c + d * t)) for w, c, d in zip(weights[t], corners, drifts, strict=True))
        plane /= np.linalg.norm(weights[t])
        return plane + glint * plane.clip(0, 4) ** 2

    return ripples


def parts(chance: Chance, count: int) -> np.ndarray:
    """The frame in `count` large parts with curved borders."""
    y, x = (axis + chance.between(0, 9) * chance.grain(18) for axis in (Y, X))
    seeds = chance.rng.uniform(0, SIDE, (count, 2))
    return np.argmin([np.hypot(y - a, x - b) for a, b in seeds], 0)


def mosaic(chance: Chance) -> Labelled:
    """Textures with a dynamics each, side by side, and perhaps a camouflaged thing that travels over them."""
    frames, count, contrast = int(chance.scale(8, 44)), chance.pick(1, 2, 2, 2, 3, 4), chance.scale(3, 50)
    shared = chance.texture(2 * SIDE) if chance.odds(0.6) else None

    def texture() -> np.ndarray:
        return chance.texture(2 * SIDE) if shared is None else np.roll(shared, chance.rng.integers(0, 99, 2), (0, 1))

    names = (
        "still",
        "still",
        "still",
        "blank",
        "flow",
        "flow",
        "turn",
        "sway",
        "flicker",
        "layers",
        "ripples",
        "ripples",
    )
    kinds, where = [chance.pick(*names) for _ in range(count)], parts(chance, count)
    if count == 1 and kinds[0] == "sway":  # a whole view that sways is a vibration
        kinds = ["flow"]
    if shared is not None and chance.odds(0.12):  # a thing that nothing shows until it moves
        kinds, where, count = ["still"], 0 * where, 1
    if count == 2 and chance.odds(0.4):
        where = (np.hypot(Y - SIDE / 2, X - SIDE / 2) < chance.between(22, 75)).astype(int)
        kinds[1] = chance.pick(kinds[1], "turn")
    stack, uneven = np.zeros((frames, SIDE, SIDE), np.float32), count > 1 and chance.odds(0.4)
    for n, kind in enumerate(kinds):
        layer, mask = dynamics(chance, kind, frames, texture), where == n
        gain, level = (chance.scale(0.4, 1.5), chance.between(-2, 2)) if uneven else (1, 0)
        for t in range(frames):
            np.copyto(stack[t], contrast * (level + gain * layer(t)), where=mask, casting="same_kind")
    classes = np.array([{"still": DEAD, "blank": DEAD, "sway": BEATING}.get(kind, FIELD) for kind in kinds])[where]
    things, wakes = np.zeros(stack.shape, bool), frames // 2 * (kinds == ["still"] and shared is not None)
    if count < 3 and chance.odds(0.85 if wakes else 0.35):
        skin, radius, velocity = texture(), chance.between(10, 56), chance.heading(chance.scale(0.15, 5))
        centre, lobes, twist = chance.rng.uniform(55, 105, 2), chance.between(0, 0.25), chance.between(0, 7)
        level = chance.between(-2, 2) * (shared is None)
        for t in range(frames):
            dy, dx = velocity * (max(t, wakes) - frames / 2)
            y, x = Y - centre[0] - dy, X - centre[1] - dx
            things[t] = np.hypot(y, x) < radius * (1 + lobes * np.sin(3 * np.arctan2(y, x) + twist))
            np.copyto(stack[t], contrast * (level + displaced(skin, SIDE / 2 - dy, SIDE / 2 - dx)), where=things[t])

    def truth(t: int):
        return truth_of_things(
            things[t] * (t >= wakes), np.where(things[t] & (t > wakes - 2), classes | THING, classes)
        )

    return record(chance, Labelled(stack, np.arange(frames), truth), codec=0.1, faults=0.4)


def dead_tissue(chance: Chance) -> Labelled:
    """A still tissue, in a recording with many faults. Steadying leaves a little of each at sharp edges."""
    height, frames = chance.grain(chance.scale(14, 50)) + chance.between(-1, 2.5), int(chance.scale(8, 50))
    inside = blurred((height * 20).clip(0, 1), chance.between(0, 1.5))
    picture = ground(chance, 1, 1)[0] + inside * (chance.between(-4, 4) + chance.scale(0.15, 1) * chance.texture())
    picture *= chance.scale(5, 400) / np.ptp(picture)
    truth = truth_of_things(np.zeros(picture.shape), DEAD)
    return record(chance, Labelled(picture[None].repeat(frames, 0), np.arange(frames), lambda t: truth), 0.25, 3.5)


def patches(chance: Chance) -> Labelled:
    """A long clip in which a few sharply bounded areas sway, twitch or flicker, perhaps very slowly."""
    frames, contrast, picture = int(chance.scale(24, 170)), chance.scale(5, 80), chance.texture(2 * SIDE)
    stack = np.repeat(contrast * picture[None, SIDE // 2 : -SIDE // 2, SIDE // 2 : -SIDE // 2], frames, 0)
    classes = np.full((SIDE, SIDE), DEAD)
    for _ in range(chance.pick(1, 2)):
        y, x = chance.rng.uniform(30, SIDE - 30, 2)
        mask = np.hypot(Y - y, X - x) < chance.between(14, 45) if chance.odds(0.7) else parts(chance, 3) == 0
        kind = chance.pick("sway", "sway", "flicker")
        layer = dynamics(chance, kind, frames, lambda: picture if chance.odds(0.6) else chance.texture(2 * SIDE))
        for t in range(frames):
            np.copyto(stack[t], contrast * layer(t), where=mask, casting="same_kind")
        classes[mask] = BEATING if kind == "sway" else FIELD
    truth = truth_of_things(0 * classes, classes)
    return record(chance, Labelled(stack, np.arange(frames), lambda t: truth), codec=0.05, faults=0.2)


def _cilia(chance: Chance, frames: int, depth: np.ndarray) -> Iterator[np.ndarray]:
    """Hairs that stand on the border where `depth` is zero and sway, or a shimmer where they are too fine to see."""
    period = chance.scale(3, min(frames / 1.5, 40))
    rate, lead = 2 * np.pi / period * (1 + chance.between(0, 0.25) * chance.grain(25)), 2 * chance.grain(12)
    times = np.arange(frames) + period * chance.between(0, 0.15) * chance.wander(frames, period)
    if chance.odds(0.3):
        first, second = (hair - blurred(hair, 4) for hair in (chance.texture(), chance.texture()))
        return (first * np.cos(rate * t) + second * np.sin(rate * t) for t in times)
    down, right = np.gradient(blurred(depth.astype(np.float32), 4))
    down, right = (slope / (np.hypot(down, right) + 0.1) for slope in (down, right))
    hairs, inwards = chance.grain(chance.scale(0.9, 3)), -0.85 * depth.clip(-60, 0)
    reach = chance.scale(1, 8) * (0.5 + inwards / 20)
    swings = (reach * np.sin(rate * t + lead) for t in times)
    return (displaced(hairs, inwards * down + swing * right, inwards * right - swing * down) for swing in swings)


def tissue(chance: Chance) -> Labelled:
    """A strip or sheet that contracts, a fringe of cilia on a still body, or vessels with blood in them."""
    frames, contrast = int(chance.scale(14, 90)), chance.scale(5, 200)
    height = chance.grain(chance.scale(14, 50)) + chance.pick(0, 0, 0, 1.2) + chance.between(-1, 0.4)
    depth = height / np.hypot(*np.gradient(height)).mean()
    inside = blurred((depth + 0.5).clip(0, 1), chance.between(0, 1.5))
    level = chance.pick(-1, -1, 1) * chance.between(0, 4)
    flesh = contrast * (level + chance.scale(0.15, 1) * chance.texture())
    stack, kind = (
        ground(chance, contrast, frames),
        chance.pick("muscle", "muscle", "cilia", "cilia", "cilia", "vessels"),
    )
    if kind == "muscle":
        beat, swing = pulse(chance, frames), max(chance.scale(0.08, 2.5), 5 / contrast)
        strain = [swing * (chance.grain(35) + chance.rng.normal()) / 1.4 for _ in range(2)]
        both, echo = np.dstack([flesh * inside, inside]), chance.pick(0, 0, chance.scale(0.005, 0.06))
        for t in range(frames):
            moved = displaced(both, beat[t] * strain[0], beat[t] * strain[1])
            behind = displaced(stack[t], echo * beat[t] * strain[0], echo * beat[t] * strain[1]) if echo else stack[t]
            stack[t] = moved[..., 0] + (1 - moved[..., 1]) * behind
        alive = inside > 0.5
    else:
        stack = flesh * inside + (1 - inside) * stack
        width, strength = chance.scale(8, 60), max(contrast * chance.scale(0.03, 0.8), chance.between(1, 3))
        if kind == "cilia":
            stack += contrast * chance.pick(0, chance.between(-2, 5)) * np.exp(-np.abs(depth) / chance.scale(3, 15))
            fade, root = (
                np.log(strength / chance.between(0.15, 0.6)) * chance.pick(1, 1, chance.between(0, 1)),
                width / 6,
            )
            alive, outwards = (depth < root) & (depth > -width), (-depth / width).clip(0, 1)
            envelope = blurred(alive * np.exp(-fade * outwards**1.5), chance.between(1, 3)) * np.exp(
                0.5 * chance.grain(14)
            )
            layers = _cilia(chance, frames, depth)
        else:
            course = chance.grain(chance.between(10, 25))
            alive = (np.abs(course / np.hypot(*np.gradient(course)).mean()) < chance.scale(2, 8)) & (depth > 0)
            envelope, blood = blurred(alive.astype(np.float32), 0.8), chance.grain(chance.scale(0.8, 2.5), 2 * SIDE)
            layers = map(dynamics(chance, chance.pick("flow", "ripples"), frames, lambda: blood), range(frames))
        quiver = (
            chance.pick(0, min(strength * chance.between(0, 0.08), 0.8)) * inside * chance.grain(chance.scale(1, 3))
        )
        stack += np.array([strength * envelope * layer for layer in layers]) + quiver * chance.wander(frames, 15, 1, 1)
    truth = truth_of_things(np.zeros(alive.shape), np.where(alive, FIELD if kind == "vessels" else BEATING, DEAD))
    return record(chance, Labelled(stack, np.arange(frames), lambda t: truth), codec=0.1)
