"""Bodies that bend, and the paths on which they travel."""

import cv2
import numpy as np

from scripts.fit_grouping.generated.chance import SIDE, Chance


def limb(grid: np.ndarray, start: np.ndarray, end: np.ndarray, first: float, last: float) -> np.ndarray:
    """The depth inside a rod that tapers from the radius `first` to `last`; it is negative outside."""
    axis, offset = (end - start).astype(np.float32), grid - start.astype(np.float32)[:, None, None]
    along = ((offset[0] * axis[0] + offset[1] * axis[1]) / (axis @ axis + 1e-6)).clip(0, 1)
    return first + along * (last - first) - np.hypot(offset[0] - along * axis[0], offset[1] - along * axis[1])


def body(
    chance: Chance, radius: float, length: float, arms: int, reach: float, thick: float, bend: float
) -> np.ndarray:
    """(y, x, 2): the depth inside two poses of an oval `length` times as long as wide, with arms.

    Arms end `reach` radii from the middle, start `thick` radii wide, and turn by about `bend` between the poses.
    """
    half = int(radius * max(length * 1.25, reach * 1.3 * (arms > 0))) + 5
    grid = np.indices((2 * half + 1,) * 2, np.float32) - half
    angle, poses = np.arctan2(grid[0] * length, grid[1]), []
    lobes = chance.between(0, 0.09) * chance.white(4, 2)
    ways = np.pi * np.arange(arms) + chance.rng.normal(0, chance.pick(0.2, 1.2) if arms < 3 else 1.2, arms)
    spans = radius * reach * chance.rng.uniform(0.55, 1, arms)
    for _ in range(2):
        swell = lobes + 0.12 * bend * chance.white(4, 2)
        rim = 1 + sum((a * np.sin(k * angle) + b * np.cos(k * angle)) * 2 / k for k, (a, b) in enumerate(swell, 2))
        depth = rim * radius - np.hypot(grid[0], grid[1] / length)
        for way, span in zip(ways + bend * chance.white(arms) / 2, spans, strict=True):
            knee = span / 2 * np.array([np.sin(way), np.cos(way)])
            way += bend * chance.rng.normal()
            tip = knee + span / 2 * chance.between(0.6, 1.2) * np.array([np.sin(way), np.cos(way)])
            middle = max(thick * radius * 0.6, 1.1)
            depth = np.maximum(depth, limb(grid, 0 * knee, knee, max(thick * radius, 1.2), middle))
            depth = np.maximum(depth, limb(grid, knee, tip, middle, max(0.6 * middle, 0.9)))
        poses.append(depth)
    return np.dstack(poses).astype(np.float32)


def placed(sprite: np.ndarray, place: np.ndarray, angle: float, zoom: float = 1.0) -> tuple[tuple, np.ndarray] | None:
    """The part of the frame that a turned `sprite` covers with its middle at `place`, and its values there."""
    half = len(sprite) // 2
    low, high = (np.clip(np.floor(place + way * half * zoom), 0, SIDE).astype(int) for way in (-1, 1))
    if (high - low).min() < 2:
        return None
    matrix = cv2.getRotationMatrix2D((half, half), -np.degrees(angle), zoom)
    matrix[:, 2] += (place - low - half)[::-1]
    values = cv2.warpAffine(sprite, matrix, (high - low)[::-1].tolist(), borderMode=cv2.BORDER_REPLICATE)
    return np.s_[low[0] : high[0], low[1] : high[1]], values


def paths(chance: Chance, frames: int, radii: np.ndarray, speeds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(t, n, 2) places and (t, n) headings of things that wander, may rest, and push each other aside."""
    count = len(radii)
    crowd = chance.pick(SIDE, np.sqrt((radii**2).sum()) * chance.between(1.5, 3.5))
    middle = SIDE / 2 + chance.heading((SIDE - min(crowd, SIDE)) * chance.between(0, 0.45))
    place = middle + chance.rng.uniform(-0.5, 0.5, (count, 2)) * crowd
    pushes = chance.wander(frames, chance.scale(0.5, 300), count, 2) * speeds[:, None] / 2**0.5
    if chance.odds(0.2):
        pushes *= (chance.wander(frames, chance.scale(4, 20), count) > chance.between(-0.5, 0.5))[..., None]
    place -= pushes[: frames // 2].sum(0)
    room, places = (radii[:, None] + radii) * chance.between(0.85, 1.1), []
    for t in range(-12, frames):
        place = place + (pushes[t] if t >= 0 else 0)
        apart = place[:, None] - place
        distance = np.hypot(apart[..., 0], apart[..., 1]) + 1e-6
        shove = (apart * ((room - distance).clip(0) / distance)[..., None]).sum(1) * 0.4
        place = place + shove * ((speeds > 0) | (t < 0))[:, None]
        places.append(place)
    turning = np.cumsum(chance.wander(frames, 10, count), 0) * (speeds / radii * chance.between(0, 0.5)).clip(0, 0.15)
    ahead = np.arctan2(*pushes.mean(0).T) if chance.odds(0.5) else chance.rng.uniform(0, 7, count)
    return np.array(places[12:]), ahead + turning
