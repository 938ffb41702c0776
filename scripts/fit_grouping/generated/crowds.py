"""Cells that touch: sheets, islands, clumps of nuclei and colonies of rods, and single ones of any size.

One picture is drawn and then deformed, which is as quick for a thousand cells as for one.
"""

import cv2
import numpy as np

from scripts.fit_grouping.generated.camera import record
from scripts.fit_grouping.generated.cells import ground
from scripts.fit_grouping.generated.chance import SIDE, Chance, X, Y, blurred, displaced
from scripts.fit_grouping.labelled import DEAD, FIELD, THING, Labelled, Truth, truth_of_things

_MARGIN = 24
_CANVAS = SIDE + 2 * _MARGIN
_GRID = np.indices((_CANVAS, _CANVAS), np.float32)


def _scattered(chance: Chance, radius: float, length: float, spacing: float) -> list[np.ndarray]:
    """The spines, as (x, y) points, of cells that keep about `spacing` radii apart. Neighbours tend to align."""
    taken, spines = np.zeros((_CANVAS, _CANVAS), np.uint8), []
    heading, disorder = chance.grain(4 * radius, _CANVAS) + chance.between(0, 7), chance.pick(0.1, 0.4, 3)
    tries, variety = int(np.clip(2.5 * _CANVAS**2 / radius**2, 3, 2500)), chance.between(0, 0.3)
    places, draws = chance.rng.uniform(0, _CANVAS, (tries, 2)), chance.white(tries, 4).tolist()
    for (x, y), (turn, stretch, bend, size) in zip(places.tolist(), draws, strict=True):
        if taken[int(y), int(x)]:
            continue
        angle, half = heading[int(y), int(x)] + disorder * turn, radius * (length - 1) * np.exp(0.35 * stretch)
        ends = [(x + way * half * np.cos(angle + way * 0.15 * bend), y + way * half * np.sin(angle)) for way in (-1, 1)]
        if any(taken[int(b), int(a)] for a, b in ends if min(a, b) >= 0 and max(a, b) < _CANVAS):
            continue
        spines.append(np.rint([ends[0], (x, y), ends[1]]).astype(np.int32))
        cv2.polylines(taken, spines[-1:], False, 1, max(int(2 * spacing * radius * np.exp(variety * size)), 3))
    return spines


def _in_rows(chance: Chance, radius: float, length: float) -> list[np.ndarray]:
    """The spines of rods that lie side by side and end to end, in a few patches."""
    seeds, spines = chance.rng.uniform(0, _CANVAS, (chance.pick(1, 4, 12), 2)), []
    pitch, reach = 2 * radius * chance.between(1, 1.25) + 0.3, _CANVAS / len(seeds) ** 0.35
    for n, seed in enumerate(seeds):
        along, rows = chance.heading(), np.arange(-reach, reach, pitch)
        sizes = 2 * radius * length * chance.rng.uniform(0.65, 1.35, (len(rows), int(reach / radius / length) + 2))
        stops = np.cumsum(sizes, 1) - reach
        ends = np.stack([stops - sizes + pitch / 2, stops - pitch / 2], -1)
        rods = (seed + ends[..., None] * along + rows[:, None, None, None] * along[::-1] * (1, -1)).reshape(-1, 2, 2)
        distances = np.linalg.norm(rods[:, :, None] - seeds, axis=-1)
        own = distances[..., n] - np.delete(distances, n, -1).min(-1, initial=1e6) < -radius
        spines += list(np.rint(rods[own.all(1) & (np.abs(rods - _CANVAS / 2).max(2).min(1) < _CANVAS / 2)]).astype(int))
    return spines


def _layout(chance: Chance, radius: float, kind: str) -> np.ndarray:
    """A picture of numbered cells. Each has the pixels near its spine that no other is nearer to."""
    if kind == "rods":
        length, reach = chance.between(1.8, 5.5), chance.between(1, 1.15)
        spines = _in_rows(chance, radius, length) if chance.odds(0.6) else _scattered(chance, radius, length, 2)
    else:
        length = chance.pick(1, chance.between(1, 1.7), chance.between(1, 1.7), chance.between(1.5, 3.5))
        spines = _scattered(chance, radius, length, chance.between(1.45, 2) if kind == "round" else 1.5)
        reach = 1 if kind == "round" else chance.between(1.15, 1.9)
    clumps = chance.grain(radius * chance.scale(1.5, 6), _CANVAS) + chance.pick(0, 0.3, 1) * chance.grain(2, _CANVAS)
    share = chance.pick(1, chance.between(0.3, 1), chance.scale(0.06, 0.7), chance.scale(0.06, 0.7))
    crowding = np.array([clumps[*spine.mean(0).astype(int).clip(0, _CANVAS - 1)] for spine in spines])
    numbers = np.zeros((_CANVAS, _CANVAS), np.uint16)
    for n, k in enumerate(np.argsort(crowding)[: int(share * len(spines)) + 1], 1):
        cv2.polylines(numbers, [spines[k].astype(np.int32)], False, n)
    clear = (numbers == 0).astype(np.uint8)
    distance, nearest = cv2.distanceTransformWithLabels(clear, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL)
    cells = np.r_[0, numbers[clear == 0]][nearest]
    sizes = reach * radius * np.exp(chance.between(0, 0.05 if kind == "rods" else 0.2) * chance.white(cells.max() + 1))
    cells = (cells * (distance <= sizes[cells])).astype(np.float32)
    ruffles = [(0.35 * chance.between(0, 1), 2.5)] + [(chance.scale(0.02, 0.2), 0.7)] * (kind == "sheet")
    rows, columns = (
        axis + radius * sum(size * chance.grain(width * radius, _CANVAS) for size, width in ruffles) for axis in _GRID
    )
    return cv2.remap(cells, columns, rows, cv2.INTER_NEAREST)


def _depth(cells: np.ndarray) -> np.ndarray:
    """The distance of each pixel of a cell from its own border."""
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    inner = (cv2.dilate(cells, cross) == cv2.erode(cells, cross)).astype(np.uint8)
    return (cv2.distanceTransform(inner, cv2.DIST_L2, 5).clip(max=_CANVAS) + 0.5) * (cells > 0)


def _pictures(chance: Chance, cells: np.ndarray, radius: float, kind: str) -> np.ndarray:
    """(y, x, 4) of about unit contrast: the cells under a microscope, and three patterns of their restless contents."""
    depth, index = _depth(cells), cells.astype(int)

    def each(spread: float) -> np.ndarray:
        return np.exp(spread * chance.white(index.max() + 1))[index]

    inside, edge = (depth > 0).astype(np.float32), chance.pick(0.2, chance.scale(0.4, radius), 0.6 * radius)
    body = (1 - np.exp(-depth / edge)) * each(chance.pick(0.05, 0.2, chance.between(0, 0.7)))
    smooth = blurred(depth, radius / 5) / radius + 0.07 * chance.grain(radius / 2, _CANVAS)
    nucleus = ((smooth - chance.between(0.35, 0.6)) * radius).clip(0, 1) * (kind != "rods" and chance.odds(0.45))
    seam = inside * np.exp(-np.square(depth / chance.between(0.8, 1.2 + radius / 12)))
    seam *= np.exp(chance.between(0, 0.6) * chance.grain(chance.scale(1, 8), _CANVAS))
    fine, rough = chance.scale(0.6, 1 + radius / 10), chance.pick(chance.scale(0.005, 0.2), chance.scale(0.1, 0.5))
    patchy = np.exp(chance.between(0, 0.6) * chance.grain(radius / 2, _CANVAS)) * each(0.25) * rough
    grains = [chance.grain(fine, _CANVAS) for _ in range(3)]
    spiky, inwards = chance.pick(0, chance.between(0, 0.2)), chance.pick(body, inside, inside * smooth.clip(0.2, 1))
    contents = [patchy * inwards * (1 - 0.5 * nucleus) * (g + spiky * g.clip(0, 3) ** 3) for g in grains]
    matter = np.dstack([body * (1 + chance.between(-0.8, 0.8) * nucleus), *contents]).astype(np.float32)
    optics = chance.pick("glow", "glow", "phase", "relief", "bright field", *["membrane"] * 2 * (kind == "sheet"))
    if optics == "membrane":
        matter *= chance.between(0, 0.6)
        matter[..., 0] += seam
    elif optics == "glow":
        matter[..., 0] += seam * body.mean() * chance.pick(0, 0, -1, 1, 3)
    elif optics == "phase":
        matter = chance.between(0.6, 1.3) * blurred(matter, chance.scale(1.5, 3 + radius / 3)) - matter
        matter[..., 0] += chance.pick(0, chance.between(0, 0.7)) * blurred(seam, 0.8)
    elif optics == "relief":
        matter[..., 0] *= 1 + edge / 3
        (down, right), way = np.gradient(blurred(matter, 0.7), axis=(0, 1)), chance.heading(2.5).astype(np.float32)
        matter = way[0] * down + way[1] * right + chance.between(-0.15, 0.15) * matter
    else:
        focus, matter[..., 0] = chance.between(0.6, 1.8), matter[..., 0] * (1 + edge / 3)
        matter = 4 * (blurred(matter, focus) - blurred(matter, 1.7 * focus)) + chance.between(-0.4, 0.4) * matter
    matter = blurred(matter, chance.pick(0.5, 0.7, chance.between(0.5, 0.6 + radius / 12)))
    return matter / np.sqrt(np.square(matter[..., :2]).sum() / (inside.sum() + 1) + 1e-6)


def _deformations(chance: Chance, frames: int, radius: float, speed: float) -> list[np.ndarray]:
    """For each frame, the (2, y, x) offsets at which it reads the picture."""
    width = radius * chance.scale(1.5, 6)
    shapes = np.array([[chance.grain(width) for _ in range(2)] for _ in range(3)])
    weights = np.cumsum(chance.wander(frames, chance.scale(1, 60), 3), 0) * speed / 3**0.5
    weights = 0.3 * width * np.sin((weights - weights[frames // 2]) / (0.3 * width))  # or it would fold over
    outwards = np.array([Y - chance.between(0, SIDE), X - chance.between(0, SIDE)]) * chance.pick(0, 0, -speed / 80)
    steady = outwards + chance.heading(speed * chance.pick(0, 0, 1, 3 * (radius > 25)))[:, None, None].astype(
        np.float32
    )
    longest = _MARGIN / (np.abs(steady).max() + 1e-6)
    times = longest * np.tanh((np.arange(frames) - frames // 2) / longest)
    return [_MARGIN + np.tensordot(w, shapes, 1) + np.float32(t) * steady for w, t in zip(weights, times, strict=True)]


def _filmed(chance: Chance, pictures: np.ndarray, offsets: list[np.ndarray], churn: float) -> np.ndarray:
    """The deformed `pictures`, whose contents are renewed at the rate `churn`."""
    mixes = chance.wander(len(offsets), 1 / (churn + 1e-9), 3)
    mixes = np.c_[np.ones(len(mixes)), mixes / np.linalg.norm(mixes, axis=1, keepdims=True)].astype(np.float32)
    return np.array([displaced(pictures @ mix, *offset) for mix, offset in zip(mixes, offsets, strict=True)])


def crowd(chance: Chance) -> Labelled:
    """Cells that creep, grow and churn. A few crowds are dead."""
    kind, frames = chance.pick("sheet", "sheet", "round", "round", "rods"), int(chance.scale(6, 44))
    radius = chance.scale(1.7, 7) if kind == "rods" else chance.scale(3.5 if kind == "round" else 5, 30)
    radius = chance.scale(28, 140) if kind != "rods" and chance.odds(0.2) else radius
    cells, contrast, dead = _layout(chance, radius, kind), chance.scale(2, chance.pick(15, 80)), chance.odds(0.06)
    speed, churn = chance.scale(0.8 / frames, 1 + min(radius / 4, 4)), chance.pick(0, 1, 1) * chance.scale(0.01, 2)
    speed = max(speed, (2 + 12 / contrast) / frames * (churn * frames < 1))  # or nothing would show that they live
    offsets = _deformations(chance, frames, radius, 0 if dead else speed)
    stack = contrast * _filmed(chance, _pictures(chance, cells, radius, kind), offsets, 0 if dead else churn)
    stack += ground(chance, contrast * chance.scale(0.15, 1.5), frames)

    def truth(t: int) -> Truth:
        return truth_of_things(displaced(cells, *offsets[t], cv2.INTER_NEAREST) * (not dead), DEAD)

    return record(chance, Labelled(stack, np.arange(frames), truth), 0.12, 3 if dead else 1, stage=True)


def wound(chance: Chance) -> Labelled:
    """A sheet whose cells cannot be told apart, and whose edge creeps or races over the dish."""
    frames, contrast, radius = int(chance.scale(6, 44)), chance.scale(2.5, 50), chance.scale(2.5, 9)
    cellular = chance.odds(0.4)
    if cellular:
        pictures = _pictures(chance, _layout(chance, radius, "sheet"), radius, "sheet")
        pictures[..., 0] += 0.3 * chance.texture(_CANVAS)
        pictures[..., 1:] += 0.2 * np.dstack([chance.grain(1, _CANVAS) for _ in range(3)])
    else:
        texture = chance.texture(2 * _CANVAS)
        pictures = np.dstack([texture[y : y + _CANVAS, x : x + _CANVAS] for y in (0, _CANVAS) for x in (0, _CANVAS)])
        pictures[..., 0] *= chance.pick(0, chance.between(0, 2))
    pictures[..., 0] += chance.pick(0, chance.between(-2, 2)) - pictures[..., 0].mean()
    offsets = _deformations(chance, frames, 10, chance.scale(0.05, 2))
    sheet = _filmed(chance, pictures, offsets, chance.scale(0.05, 3))
    way, middle = chance.heading(), chance.rng.uniform(40, SIDE - 40, 2)
    across = (Y - middle[0]) * way[0] + (X - middle[1]) * way[1]
    shapes = (
        across,
        np.abs(across) - chance.between(15, 45),
        chance.between(55, 90) - np.hypot(Y - middle[0], X - middle[1]),
    )
    depth = chance.pick(*shapes, 40 * chance.grain(30)) + chance.between(0, 6) * chance.grain(chance.scale(4, 15))
    advance = (np.arange(frames) - frames / 2) * chance.scale(2, 150) / frames
    cover = (depth + advance[:, None, None]).astype(np.float32)
    halo = chance.pick(0, chance.between(-2, 2)) * np.exp(-np.square(cover / 2))
    stack = ground(chance, contrast * chance.scale(0.1, 1), frames) + contrast * (
        sheet * (cover + 0.5).clip(0, 1) + halo
    )

    def truth(t: int) -> Truth:
        return truth_of_things(0 * X, np.where(cover[t] > 0, FIELD | THING * cellular, DEAD))

    return record(chance, Labelled(stack, np.arange(frames), truth), codec=0.1)
