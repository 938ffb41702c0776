"""Short clips with one thing's true masks: cut from labelled footage or pasted together from it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

import napari_spacetime as st
from napari_spacetime.annotation.following.windows import resample, shifting
from napari_spacetime.annotation.shapes import bounds, parts
from napari_spacetime.core.planes import blur, dilate

LENGTH = 22
SHAPE = (176, 256)
Random = np.random.Generator


@dataclass
class Example:
    """Frames, the thing's mask in each, and the mask of the other labelled things."""

    stack: np.ndarray
    truth: np.ndarray
    others: np.ndarray


@dataclass
class Footage:
    """The labelled frames of a real clip."""

    stack: np.ndarray
    truth: np.ndarray
    single: bool
    """Whether the masks show one thing, however many pieces it is in."""


def read_footage(path: Path) -> Footage:
    """An .npz with `truth` (1 for a thing), perhaps the `annotated` frames, and `stack` or an .mp4 beside it."""
    with np.load(path) as file:
        stack = file["stack"] if "stack" in file else np.asarray(st.open_clip(path.with_suffix(".mp4")).data)
        stack, truth = stack[file["annotated"]] if "annotated" in file else stack, file["truth"] == 1
    shown = truth[truth.any((1, 2))]
    shares = [max(part.sum() for part in parts(dilate(mask, 4))) / dilate(mask, 4).sum() for mask in shown[::5]]
    steady = len(shown) == len(truth) and np.mean(shares) > 0.9
    return Footage(stack if stack.ndim == 4 else np.repeat(stack[..., None], 3, -1), truth, bool(steady))


def _stretch(random: Random, frames: int, length: int = LENGTH) -> np.ndarray:
    """Frame numbers, either way, now and then with frames left out."""
    step = random.choice([1, 1, 2, 3]) if frames > 40 else 1
    length = min(length, frames // step)
    times = random.integers(frames - (length - 1) * step) + step * np.arange(length)
    return times[:: random.choice([1, -1])]


def _recoloured(random: Random, frames: np.ndarray) -> np.ndarray:
    frames = frames[..., random.permutation(3)] if random.random() < 0.6 else frames
    return 255 - frames if random.random() < 0.25 else frames


def filmed(random: Random, stack: np.ndarray, truth: np.ndarray, others: np.ndarray) -> Example:
    """Turned or mirrored, and sometimes without colour."""
    if stack.ndim == 4 and (random.random() < 0.2 or np.ptp(stack[0].astype(int), axis=-1).mean() < 1):
        stack = stack[..., 1]
    arrays = [stack, truth, others]
    if random.random() < 0.5:
        arrays = [array[:, :, ::-1] for array in arrays]
    if random.random() < 0.3:
        arrays = [array.swapaxes(1, 2) for array in arrays]
    return Example(*map(np.ascontiguousarray, arrays))


def cut(random: Random, footage: Footage) -> Example:
    """A stretch of real footage. Of several things, one is chosen, and linked from frame to frame by overlap."""
    while not footage.truth[
        (times := _stretch(random, len(footage.truth), 2 * LENGTH if footage.single else LENGTH))[0]
    ].any():
        pass
    truth = footage.truth[times]
    if not footage.single:
        things = sorted(parts(truth[0]), key=np.sum)[-4:]
        truth[0] = things[random.integers(len(things))]
        for t in range(1, len(truth)):
            near = dilate(truth[t - 1], 3)
            linked = max(parts(truth[t]), key=lambda part: (part & near).sum(), default=near & False)
            if not ((linked & near).any() and 0.6 < linked.sum() / truth[t - 1].sum() < 1.6):
                times, truth = times[:t], truth[:t]  # it has met another, or has gone
                break
            truth[t] = linked
    return filmed(random, _recoloured(random, footage.stack[times]), truth, np.zeros_like(truth))


def turn(angle: float, along: float = 1.0, across: float | None = None) -> np.ndarray:
    cos, sin = np.cos(angle), np.sin(angle)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]) @ np.diag([along, across or along, 1])


def _wander(random: Random, size: float, axes: int = 1) -> np.ndarray:
    """A smooth random curve of about this size, for each frame."""
    rates, phases = random.uniform(0.05, 0.45, (2, 1, axes)), random.uniform(0, 7, (2, 1, axes))
    return 0.7 * size * np.sin(rates * np.arange(LENGTH)[:, None] + phases).sum(0).squeeze()


def _paste(frame: np.ndarray, skin: np.ndarray, place: np.ndarray, smear: np.ndarray) -> np.ndarray:
    """Lay (y, x, colours and cover) over a (colours, y, x) frame where the map `place` puts it; return its mask."""
    mask = np.zeros(frame.shape[1:], bool)
    corners = np.array([[0, 0, 1], [0, skin.shape[1], 1], [skin.shape[0], 0, 1], [*skin.shape[:2], 1]]) @ place.T
    low, high = np.clip([corners.min(0)[:2] - 3, corners.max(0)[:2] + 3], 0, mask.shape).astype(int)
    if (high - low).min() > 0:
        back, box = np.linalg.inv(place), (slice(low[0], high[0]), slice(low[1], high[1]))
        seen = sum(resample(skin, back @ shifting(low + side * smear), tuple(high - low)) for side in (-1, 1)) / 2
        frame[:, *box] += seen[-1] * (seen[:-1] - frame[:, *box])
        mask[box] = seen[-1] > 0.5
    return mask


def _skin(picture: np.ndarray, mask: np.ndarray) -> np.ndarray:
    planes = np.dstack([picture, 0.5 * (blur(mask.astype(np.float32)) + mask)]).astype(np.float32)
    planes[[0, -1], :, -1] = planes[:, [0, -1], -1] = 0
    return planes


def _patch(random: Random, library: list[Footage], shape: tuple[int, int]) -> np.ndarray:
    """A piece of some real frame, as a texture."""
    stack = library[random.integers(len(library))].stack
    frame = _recoloured(random, stack[random.integers(len(stack))])
    top, left = (random.integers(max(whole - part, 1)) for whole, part in zip(frame.shape, shape, strict=False))
    piece = frame[top : top + shape[0], left : left + shape[1]]
    piece = np.pad(piece, [(0, shape[0] - len(piece)), (0, shape[1] - piece.shape[1]), (0, 0)], "reflect")
    return piece * random.uniform(0.6, 1.1) + random.normal(0, 15, 3)


def _blob(random: Random, shape: tuple[int, int], roughness: float = 0.12) -> np.ndarray:
    y, x = (np.linspace(-1, 1, n) for n in shape)
    angle = np.arctan2(y[:, None], x)
    rim = 0.75 + roughness * sum(
        np.sin(k * angle + random.uniform(0, 7)) * random.random() * 2 / k for k in range(2, 7)
    )
    return np.hypot(y[:, None], x) < np.minimum(rim, 0.95)


def _puppet(random: Random, library: list[Footage]) -> list[list[tuple[np.ndarray, np.ndarray]]]:
    """For each frame, the (skin, map from the thing's centre) of a body and its swinging limbs, or of a real thing."""
    singles = [footage for footage in library if footage.single]
    if singles and random.random() < 0.4:
        footage = singles[random.integers(len(singles))]
        times = np.resize(np.concatenate([span := _stretch(random, len(footage.truth)), span[-2:0:-1]]), LENGTH)
        stack, zoom = (
            _recoloured(random, footage.stack[times]),
            random.uniform(25, 65) / footage.truth[times[0]].sum() ** 0.5,
        )
        frames = []
        for frame, mask in zip(stack, footage.truth[times], strict=True):
            box = bounds(mask).grown(3, mask.shape).slices
            frames.append(
                [(_skin(frame[box], mask[box]), turn(0, min(zoom, 1.3)) @ shifting(-np.argwhere(mask[box]).mean(0)))]
            )
        return frames
    size = np.exp(random.uniform(np.log(16), np.log(85)))
    shape = (int(size * random.uniform(0.5, 1)) + 4, int(size * random.uniform(1, 1.5)))
    lively = random.random() < 0.55
    slide = random.uniform(0, 0.12 if lively else 0.03) * size * (random.random() < 0.6)  # turning shows new sides
    wide = (shape[0], shape[1] + int(slide * LENGTH) + 1)
    hide, body = _patch(random, library, wide), _blob(random, shape)
    if random.random() < 0.5:  # a second material, such as a skirt
        hide[shape[0] // 2 :] = _patch(random, library, wide)[shape[0] // 2 :]
    limb = (int(0.6 * size) + 4, int(size * random.uniform(0.1, 0.35)) + 4)
    cloths = [_patch(random, library, limb) for _ in range(2)]
    root, reach = shifting([-0.15 * limb[0], -limb[1] / 2]), shifting([0.6 * limb[0], 0])
    frames = [[] for _ in range(LENGTH)]
    for _ in range(random.integers(2, 6) if lively else random.integers(4)):
        angle, pace = random.uniform(0, 7), random.uniform(0.3, 0.9) if lively else random.uniform(0.1, 0.5)
        joint = shifting(0.28 * np.multiply(shape, [np.cos(angle), np.sin(angle)]))
        swings = random.uniform(0.2, 1, 2) * np.sin(pace * np.arange(LENGTH)[:, None] + random.uniform(0, 7, 2))
        upper, lower = (_skin(cloths[random.integers(2)], _blob(random, limb)) for _ in range(2))
        for pieces, (hip, knee) in zip(frames, swings, strict=True):
            thigh = joint @ turn(angle + hip)
            pieces += [(upper, thigh @ root), (lower, thigh @ reach @ turn(knee) @ root)][: 1 + lively]
    centre = shifting(-np.array(shape) / 2)
    return [
        [*pieces, (_skin(hide[:, int(slide * t) :][:, : shape[1]], body), centre)] for t, pieces in enumerate(frames)
    ]


def pasted(random: Random, library: list[Footage]) -> Example:
    """Things that move over real footage, behind posts and each other, and sometimes out of the picture."""
    scenery = library[random.integers(len(library))].stack
    times = np.resize(np.concatenate([span := _stretch(random, len(scenery)), span[-2:0:-1]]), LENGTH)
    times = times if random.random() < 0.6 else times[[0] * LENGTH]
    scenery, clock = _recoloured(random, scenery[times]), np.arange(LENGTH)[:, None]
    pan = (clock * random.normal(0, [1, 4]) + _wander(random, 3, 2)) * (random.random() < 0.5)
    actors = []
    for _ in range(random.choice([1, 1, 1, 2, 2, 3])):
        puppet = actors[0][0] if actors and random.random() < 0.4 else _puppet(random, library)
        speed = np.exp(random.uniform(np.log(0.3), np.log(7)))
        path = (
            random.uniform(0.25, 0.75, 2) * SHAPE
            + clock * random.normal(0, [0.4, 1]) * speed
            + _wander(random, 2.5 * speed, 2)
        )
        angles = random.normal(0, 0.4) + _wander(random, random.uniform(0, 0.25))
        sizes = np.exp(clock[:, 0] * random.normal(0, 0.018))
        actors.append((puppet, path, angles, sizes, np.exp(_wander(random, random.uniform(0, 0.15)))))
    posts = []
    for _ in range(random.choice([0, 0, 0, 1, 1])):
        shape = (random.integers(80, 260), int(np.exp(random.uniform(np.log(8), np.log(80)))))
        t = random.integers(5, LENGTH - 4)
        drift = pan * random.uniform(1, 1.6) + clock * random.normal(0, [0.3, 5]) * (random.random() < 0.5)
        path = actors[0][1][t] - np.array(shape) / 2 + drift[t] - drift
        posts.append((_skin(_patch(random, library, shape), _blob(random, shape)), path))
    stack, masks = np.empty((LENGTH, *SHAPE, 3), np.float32), np.zeros((LENGTH, *SHAPE), np.uint8)
    corner = np.subtract(scenery.shape[1:3], SHAPE) * random.uniform(0.2, 0.8, 2) - pan[LENGTH // 2]
    order, shutter, shade = (
        random.permutation(len(actors)),
        random.uniform(0, 0.2),
        _wander(random, random.uniform(0, 0.15)),
    )
    shadow, gone = random.random() < 0.3, random.integers(6, LENGTH) if random.random() < 0.08 else LENGTH
    for t in range(LENGTH):
        rows, columns = (
            _mirrored(int(at) + np.arange(n), whole)
            for at, n, whole in zip(corner + pan[t], SHAPE, scenery.shape[1:], strict=False)
        )
        frame = np.ascontiguousarray(scenery[t][rows][:, columns].transpose(2, 0, 1), np.float32)
        for i in order[(order > 0) | (t < gone)]:
            puppet, path, angles, sizes, widths = actors[i]
            place = shifting(path[t]) @ turn(angles[t], sizes[t], sizes[t] * widths[t])
            smear = shutter * (path[t] - path[t - 1]) * (t > 0)
            for skin, part in puppet[t] * shadow:
                _paste(
                    frame,
                    skin * np.float32([0, 0, 0, 0.4]),
                    shifting([18, 10]) @ place @ turn(0.2, 0.4, 1) @ part,
                    smear,
                )
            for skin, part in puppet[t]:
                masks[t][_paste(frame, skin * np.float32([1 + shade[t]] * 3 + [1]), place @ part, smear)] = i + 1
        for skin, path in posts:
            masks[t][_paste(frame, skin, shifting(path[t]), np.zeros(2))] = 0
        stack[t] = (0.5 * (frame + blur(frame))).transpose(1, 2, 0)
    stack += random.uniform(0, 4) * random.standard_normal((LENGTH, *SHAPE, 1), np.float32)
    return filmed(random, stack.clip(0, 255).astype(np.uint8), masks == 1, (masks > 1) & (random.random() < 0.3))


def _mirrored(places: np.ndarray, length: int) -> np.ndarray:
    return length - 1 - np.abs(places % (2 * length - 2) - length + 1)
