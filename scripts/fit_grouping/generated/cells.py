"""Cells and small animals under the common kinds of microscope, among dead things that look like them."""

from dataclasses import dataclass

import cv2
import numpy as np

from scripts.fit_grouping.generated.camera import record
from scripts.fit_grouping.generated.chance import SIDE, Chance, blurred, displaced
from scripts.fit_grouping.generated.sprites import body, limb, paths, placed
from scripts.fit_grouping.labelled import ANY, DEAD, FIELD, FLASHING, Labelled, truth_of_things


@dataclass
class Optics:
    """How the depth inside a body and its texture become brightness."""

    fill: float
    dome: float
    """0 for a flat body, 1 for one that fades towards its edge."""
    halo: float
    rim: float
    relief: np.ndarray
    """The (y, x) direction and strength of the shading of differential interference contrast."""
    texture: float
    opaque: bool

    def light(self, depth: np.ndarray, grain: np.ndarray, radius: float) -> tuple[np.ndarray, np.ndarray]:
        """The brightness of a body of unit contrast, and its opacity."""
        alpha = (depth + 0.5).clip(0, 1)
        shape = alpha * (1 - self.dome + 1.5 * self.dome * (depth / radius).clip(0, 1) ** 1.3)
        light = shape * (self.fill + self.texture * grain)
        if self.halo:
            light += self.halo * (1 - alpha) * (1 + depth / 4.5).clip(0, 1) ** 2
        if self.rim:
            light += self.rim * alpha * (1 - depth / 3).clip(0, 1)
        if self.relief.any():
            down, right = np.gradient(np.sqrt(depth.clip(0, 6)))
            light += self.relief[0] * down + self.relief[1] * right
        return light, alpha


def _optics(chance: Chance) -> Optics:
    kind = chance.pick(
        "fluorescence", "fluorescence", "fluorescence", "phase", "relief", "relief", "bright field", "flat", "flat"
    )
    dome, texture, none = chance.pick(0, chance.between(0, 0.8)), chance.scale(0.03, 0.35), np.zeros(2)
    if kind == "fluorescence":
        return Optics(1, dome, chance.pick(0, chance.between(0, 0.2)), chance.pick(0, 0, 0, 1), none, texture, False)
    if kind == "phase":
        sign = chance.pick(-1, 1)
        return Optics(sign, dome, -sign * chance.scale(0.05, 1.2), 0, none, texture, False)
    if kind == "relief":
        relief, rim = chance.heading(chance.scale(0.05, 1.5)), chance.between(-1.2, 0.8)
        return Optics(chance.rng.normal(0, 0.15), 0, -rim * chance.between(0, 0.7), rim, relief, 0.6, False)
    if kind == "bright field":
        return Optics(-1, dome / 2, chance.between(0, 0.3), chance.between(-1, 0), none, texture, chance.odds(0.5))
    return Optics(chance.pick(-1, 1), 0, 0, 0, none, chance.pick(0, texture), chance.odds(0.5))


def ground(chance: Chance, contrast: float, frames: int, side: int = SIDE) -> np.ndarray:
    """(t, y, x): a still ground under uneven light, which may waver a little."""
    plane = contrast * chance.scale(0.01, 1) * chance.grain(chance.between(25, 60), side)
    if chance.odds(0.45):
        plane += contrast * chance.scale(0.02, 0.5) * chance.texture(side)
    if chance.odds(0.12):  # agar, or the fixed pattern of a sensor
        plane += min(contrast * 0.15, chance.scale(0.5, 4)) * chance.grain(chance.scale(0.3, 1.5), side)
    if chance.odds(0.15):  # the wall of a well
        plane += contrast * chance.between(-1.5, 1.5) * (chance.grain(50, side) * chance.scale(5, 60)).clip(-1, 1)
    stack = np.repeat(plane[None], frames, 0)
    if chance.odds(0.08):  # a sensor's bright edge, which wavers
        stack += (
            contrast * np.exp(-np.arange(side) / chance.scale(1, 5))[:, None] * (1 + 0.1 * chance.white(frames, 1, 1))
        )
    if chance.odds(0.25):
        haze = chance.grain(chance.scale(8, 40), side) * min(contrast * chance.scale(0.005, 0.05), 3)
        stack += chance.wander(frames, chance.scale(0.5, 30), 1, 1) * haze
    if contrast > 25 and chance.odds(0.45):  # reflections and ripples, far fainter than the things
        glints = chance.texture(side) * (chance.grain(20, side) - chance.between(0, 1.2)).clip(0, 1)
        glints *= contrast * chance.scale(0.01, 0.05)
        sway = chance.scale(0.3, 4) * chance.wander(frames, 6, 2)
        stack += np.array([displaced(glints, *shift) for shift in sway])
    return stack


def culture(chance: Chance) -> Labelled:
    """Round, spread or thin bodies that creep, swim or only churn. Some or all may be dead."""
    frames, optics = int(chance.scale(6, 44)), _optics(chance)
    radius = chance.scale(5, 32) if optics.relief.any() else chance.scale(2.2, chance.pick(7, 24))
    arms = chance.pick(0, 0, 0, 1, 2, 2, 2, 4) if radius < 10 and optics.texture else 0
    length, reach = (
        chance.pick(1, 1.3, 1.5, chance.between(1, 4 if radius < 7 else 2)),
        chance.scale(2, max(55 / radius, 2)),
    )
    count = int(
        np.clip(
            chance.scale(0.4 if radius > 11 and chance.odds(0.7) else 0.008, 1.4 if radius > 9 else 0.45)
            * SIDE**2
            / (4 * radius**2 * length),
            1,
            36,
        )
    )
    count = min(count, int(2 + 1.2e4 / (radius * reach) ** 2)) if arms else count
    radii = radius * np.exp(chance.between(0, 0.25) * chance.white(count))
    dead = chance.rng.random(count) < chance.pick(0, 0, 0, 0, 0, 0, 0, 0.15, 0.15, 0.4, 1)
    speed, churn = chance.scale(chance.pick(1.5 / frames, 0.5), 6), chance.pick(0, 1, 1) * chance.scale(0.03, 2)
    churn = chance.scale(0.3, 2.5) if optics.relief.any() else churn
    speeds = speed * np.exp(chance.between(0, 0.7) * chance.white(count)) * ~dead
    places, angles = paths(chance, frames, radii * length**0.5, speeds)
    contrast, spread = chance.scale(3, chance.pick(15, 40, 300)), chance.pick(0, 0.3, chance.between(0, 1.2))
    contrasts = np.maximum(contrast * np.exp(spread * chance.white(count)), 2.5)
    travel = chance.heading(chance.scale(0.45, 3)) * chance.odds(0.06)
    stack = ground(chance, min(contrast, 3 * contrasts.min()), frames)
    if travel.any():
        texture = chance.texture(2 * SIDE) * contrast * chance.between(0.13, 0.35)
        stack = np.array([displaced(texture, *(SIDE / 2 - travel * (t - frames / 2))) for t in range(frames)])
        dead[:] = False
    things, front = np.zeros(stack.shape, np.int16), np.zeros(stack.shape, np.float32)
    bend, thick, fine = chance.between(0, 0.7) * (churn > 0), chance.between(0.3, 0.9), chance.scale(0.5, 2.2)
    granules = chance.pick(0, chance.between(0, 1))
    for n in range(count):
        poses = body(chance, radii[n], chance.between(1, length) if length < 2 else length, arms, reach, thick, bend)
        rough = np.exp(0.5 * granules * (chance.grain(radius / 2, len(poses)) + chance.rng.normal()))
        grains = [rough * chance.grain(fine, len(poses)) for _ in range(2)]
        sprite = np.dstack([poses, *(grain + 0.1 * granules * grain.clip(-3, 3) ** 3 for grain in grains)])
        phases = chance.between(0, 7) + np.cumsum(churn * (1 + chance.white(frames))) * ~dead[n]
        for t, phase in enumerate(phases.astype(np.float32)):
            if not (found := placed(sprite, places[t, n], angles[t, n])):
                continue
            box, values = found
            depth = values[..., 0] + (values[..., 1] - values[..., 0]) * (0.5 + 0.5 * np.sin(phase / 2))
            grain = values[..., 2] * np.cos(phase) + values[..., 3] * np.sin(phase)
            light, alpha = optics.light(depth, grain, radii[n])
            stack[t][box] *= 1 - alpha * np.maximum(optics.opaque, (things[t][box] != 0) * 0.8)
            stack[t][box] += contrasts[n] * light
            wins = depth > front[t][box]
            front[t][box][wins], things[t][box][wins] = depth[wins], -1 if dead[n] else n + 1
    if chance.odds(0.4):  # dust
        stack += blurred(
            chance.white(SIDE, SIDE) * (chance.rng.random((SIDE, SIDE)) < 0.001), chance.between(0.7, 2)
        ) * (contrast * 12)
    focus = chance.pick(0, 0.6, chance.between(0.5, 0.5 + radius / 7) * (not optics.relief.any()))
    stack = np.array([blurred(frame, focus) for frame in stack])

    def truth(t: int):
        return truth_of_things(things[t].clip(0), FIELD if travel.any() else DEAD)

    return record(
        chance, Labelled(stack, np.arange(frames), truth), codec=0.2, faults=3 if dead.all() else 1, stage=True
    )


def swimmers(chance: Chance) -> Labelled:
    """Beads, rods and threads of a few pixels, on a ground that is blank, textured or flowing."""
    frames, count, contrast = (
        int(chance.scale(10, 40)),
        int(chance.scale(2, 25)),
        chance.pick(-1, 1) * chance.scale(4, 60),
    )
    radii = np.full(count, chance.scale(1.2, 2.5) if chance.odds(0.55) else chance.scale(2.2, 7))
    length = chance.scale(5, 22) if radii[0] < 2.2 or chance.odds(0.2) else 0
    places, angles = paths(chance, frames, radii + length / 2, np.full(count, chance.scale(0.15, 5)))
    travel, texture = chance.heading(chance.scale(0.45, 2)) * chance.odds(0.45), chance.texture(2 * SIDE)
    texture *= abs(contrast) * chance.between(0.12 * travel.any(), 0.3)
    stack = np.array([displaced(texture, *(SIDE / 2 - travel * (t - frames / 2))) for t in range(frames)])
    half, things = int(length + radii[0]) + 3, np.zeros(stack.shape, np.int16)
    grid = np.indices((2 * half + 1,) * 2, np.float32) - half
    for n in range(count):
        middle = np.array([chance.pick(0, chance.between(-0.4, 0.4)) * length, 0])
        sprite = np.maximum(*(limb(grid, middle, np.array([0, end]), radii[n], radii[n]) for end in (-length, length)))
        for t in range(frames):
            if found := placed(sprite.astype(np.float32), places[t, n], angles[t, n]):
                stack[t][found[0]] += contrast * (found[1] + 0.5).clip(0, 1)
                things[t][found[0]][found[1] > 0] = n + 1
    scene = Labelled(stack, np.arange(frames), lambda t: truth_of_things(things[t], FIELD if travel.any() else DEAD))
    return record(chance, scene, codec=0.1, faults=0.4)


def neurons(chance: Chance) -> Labelled:
    """Still cells in heavy noise, of which some flash. Those are things throughout, also while they rest."""
    frames, radius = int(chance.scale(30, 170)), chance.scale(2.8, 13)
    count, level, ring = (
        int(chance.scale(0.03, 0.3) * SIDE**2 / (4 * radius**2)) + 1,
        chance.scale(0.5, chance.pick(5, 30)),
        chance.odds(0.5),
    )
    radii = radius * np.exp(0.12 * chance.white(count))
    places, angles = paths(chance, 1, radii * 1.1, np.zeros(count))
    neuropil = chance.texture() * level * chance.between(0.05, 0.5)
    stack = neuropil * (1 + chance.between(0, 0.1) * chance.wander(frames, 6, 1, 1))
    if crowded := chance.odds(0.45):  # all of the tissue glows in bursts, and the cells stand out from that
        for _ in range(chance.pick(1, 2)):
            bursts = np.exp(chance.between(0.5, 1) * chance.wander(frames, chance.scale(4, 25), 1, 1))
            spread = (1 + 0.35 * chance.grain(chance.scale(5, 30)) + 0.15 * chance.grain(1.5)).clip(0)
            stack = stack + chance.scale(0.2, 1.1) * spread * (bursts - bursts.mean()) / bursts.std()
    for _ in range(3):  # fibres and patches of the tissue between them glow a little too
        patches = chance.grain(chance.pick(1.2, chance.scale(2, 10))) * chance.scale(0.05, 0.35)
        stack = stack + patches * chance.wander(frames, chance.scale(2, 12), 1, 1)
    for y, x in chance.rng.integers(0, SIDE - 9, (int(chance.scale(5, 250)), 2)):  # cut dendrites, which are no cells
        twig = np.zeros((9, 9), np.float32)
        cv2.line(twig, (4, 4), (4 + chance.heading(chance.between(0, 4))).astype(int).tolist(), 1)
        since = np.arange(frames)[:, None] - chance.rng.uniform(0, frames, 1 + chance.rng.poisson(frames / 40))
        glow = (np.exp(-since.clip(0) / 4) * (since >= 0)).sum(1).astype(np.float32) * chance.scale(1, 12)
        stack[:, y : y + 9, x : x + 9] += glow[:, None, None] * blurred(twig, 0.8)
    things, unsure = np.zeros((SIDE, SIDE), np.int16), np.zeros((SIDE, SIDE), bool)
    focus = chance.scale(0.7, 0.5 + radius / 3)
    decay, active, times = chance.scale(1.5, 15), chance.between(0.1, 1), np.arange(frames)[:, None]
    for n in range(count):
        if not (
            found := placed(body(chance, radii[n], chance.between(1, 1.4), 0, 0, 0, 0), places[0, n], angles[0, n])
        ):
            continue
        box, depth = found[0], found[1][..., 0]
        boost = max(chance.scale(1, 3) * 3 / level, 1) if crowded else 1
        shape = blurred((depth + 0.5).clip(0, 1) * (1 - ring * 0.7 * (depth / radii[n] * 3 - 1).clip(0, 1)), focus)
        since = times - chance.rng.uniform(0, frames - 2, 1 + chance.rng.poisson(frames / 50))
        glow = (
            (np.exp(-since.clip(0) / decay) * (since >= 0)).sum(1) * level * chance.scale(0.5, 4) * chance.odds(active)
        )
        glow *= boost
        stack[:, *box] += (level * chance.scale(0.15, 1.5) + glow).astype(np.float32)[:, None, None] * shape
        strength = glow.std() * radii[n] * frames**0.25
        things[box][depth > 0] = (n + 1) * (strength > 8 * (1 + crowded))
        unsure[box] |= (depth > 0) & (3 + 4 * crowded < strength <= 8 * (1 + crowded))
    truth = truth_of_things(things, np.where(unsure, ANY, DEAD), FLASHING)
    return record(chance, Labelled(stack, np.arange(frames), lambda t: truth), codec=0, faults=0.5)
