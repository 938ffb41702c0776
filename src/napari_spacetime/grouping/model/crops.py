"""From one taught frame to many examples: crops of it that vary as other frames and other recordings may."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from napari_spacetime.core.planes import dilate, erode
from napari_spacetime.grouping.model.applying import ALIVE, CLASSES, CLEAR, TRUST
from napari_spacetime.grouping.model.features import Seen, quarters, see
from napari_spacetime.grouping.model.head import Head, Rows
from napari_spacetime.grouping.model.lessons import UNSAID, Targets
from napari_spacetime.grouping.model.warping import Warp, at_an_end, backwards, relit
from napari_spacetime.grouping.pixels.footage import Footage
from napari_spacetime.grouping.pixels.views import View
from napari_spacetime.grouping.plan import SQUARE

_SIDES, _ROWS = (32, 192), 1500
"""The least and the greatest side of a crop, and the half-size pixels that are taken from it."""
_ZOOM, _STRETCH, _GAIN = 0.25, 0.1, 0.3
"""How far crops vary, as natural logarithms."""
_LEVEL, _TILT = 0.2, 0.15
"""How far their brightness varies, in standard deviations, and the radians by which those that keep their way turn."""
_AREA_VARIES = 1.6
"""Areas vary this much more in size and light. Things do not, since both help to part them."""
_EXACT = 0.4
"""The share of crops that are not interpolated, which smooths the noise."""
_AT_AN_END, _OTHER_PACE, _NO_BACKGROUND = 0.2, 0.3, 0.2
"""The shares that are compared with frames on one side only, with further frames, and with no median frame."""
_SURE, _GUESS_WEIGHT = 2.0, 0.3
"""The log odds from which the network's answer stands in where the user has said nothing, and what it then counts."""
_FIRST_GUESS, _DENIED = 0.3, 0.4
"""It counts this much less until there is a head, and not at all near where the head's chances are so far from it."""
_FEW = 30
"""A kind of pixel of which a crop has fewer than this gets less than its even share of the examples."""


@dataclass(frozen=True, eq=False)
class Frame:
    """A taught frame, binned."""

    footage: Footage
    view: View
    quicker: View
    """With up to twice the stride."""
    zoom: float
    targets: Targets

    def whole(self) -> tuple[Seen, Targets]:
        """As a model will see it."""
        warp = Warp.zoom(self.view.grey.shape, self.zoom)
        return see(self.footage, self.view if self.zoom == 1 else warp.view(self.view)), _warped(self.targets, warp)

    def varied(self, random: np.random.Generator, turns: bool) -> tuple[Seen, Targets]:
        """A crop around something that was labelled. With `turns` it may be mirrored, turned and played backwards."""
        view = self.quicker if turns and random.random() < _OTHER_PACE else self.view
        if random.random() < _NO_BACKGROUND:
            view = replace(view, background=None, variation=[], salience=0 * view.salience)
        warp, reach = self._warp(random, turns), 1 if turns else _AREA_VARIES
        gain, level = reach * random.uniform(-_GAIN, _GAIN), reach * random.uniform(-_LEVEL, _LEVEL)
        view = relit(warp.view(view), math.exp(gain), level)
        if random.random() < _AT_AN_END:
            view = at_an_end(view, int(random.integers(2)))
        if turns and random.random() < 0.5:
            view = backwards(view)
        return see(self.footage, view), _warped(self.targets, warp)

    def _warp(self, random: np.random.Generator, turns: bool) -> Warp:
        matrix = random.permutation(np.eye(2)) * random.choice((-1, 1), 2) if turns else np.eye(2)
        if not (exact := random.random() < _EXACT):
            angle = random.uniform(-1, 1) * (math.pi / 4 if turns else _TILT)
            matrix = matrix @ [[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]]
            zoom = _ZOOM * (1 if turns else _AREA_VARIES)
            matrix *= np.exp(random.uniform(-zoom, zoom) + random.uniform(-_STRETCH, _STRETCH, 2))
        matrix, frame, classes = matrix / self.zoom, np.array(self.view.grey.shape), self.targets.classes
        shape = (np.abs(np.linalg.inv(matrix)) @ frame).clip(*_SIDES).astype(int) // SQUARE * SQUARE
        labelled = classes > 0 if random.random() < 0.5 and classes.max() > 0 else classes != UNSAID
        middle = np.array(np.unravel_index(random.choice(np.flatnonzero(labelled)), classes.shape))
        reach = np.minimum(np.abs(matrix) @ shape, frame) / 2
        offset = middle.clip(reach, frame - reach) + random.integers(-SQUARE, SQUARE + 1, 2) - matrix @ shape / 2
        return Warp(matrix, offset // 2 * 2 if exact else offset, tuple(shape.tolist()))


def _warped(targets: Targets, warp: Warp) -> Targets:
    def smoothly(picture: np.ndarray) -> np.ndarray:
        between = warp.picture(picture)
        return np.where(np.isnan(between), warp.picture(picture, order=0), between)

    classes, things = (warp.picture(picture, order=0) for picture in (targets.classes, targets.things))
    return Targets(smoothly(targets.alive), smoothly(targets.clearance), classes, things)


def examples(
    seen: Seen, targets: Targets, count: int, head: Head | None, guess: bool, random: np.random.Generator
) -> Rows:
    """Some places of a crop that has `count` classes. Most are on or near what is alive, or where `head` is wrong.

    With `guess`, the network's sure answers stand in where the user has said nothing, unless the head denies them.
    """
    alive, clearance, classes = quarters(targets.alive), quarters(targets.clearance), quarters(targets.classes).max(0)
    members = np.where(classes > 0, classes == np.arange(1, count + 1)[:, None, None], np.nan)
    wanted, untaught = np.concatenate([alive, clearance, members], dtype=np.float32), seen.untaught
    start = np.concatenate([TRUST * untaught, np.zeros_like(members)], dtype=np.float32)
    now, weights = expit(start + head.on_frame(seen) if head else start / TRUST), (~np.isnan(wanted)).astype(np.float32)
    weights[CLEAR] *= np.nan_to_num(2 - 1.5 * clearance)  # contacts are rare
    weights[CLASSES] *= 2
    errors = np.nansum(weights * np.square(now - wanted), 0)
    if guess:
        denied = dilate((np.abs(now[ALIVE] - (untaught[ALIVE] > 0)) > _DENIED).all(0), 2) & bool(head)
        stands = np.isnan(alive) & (np.abs(untaught[ALIVE]) > _SURE) & ~denied
        wanted[ALIVE][stands] = untaught[ALIVE][stands] > 0
        weights[ALIVE][stands] = _GUESS_WEIGHT * (1 if head else _FIRST_GUESS)
    wanted = np.nan_to_num(wanted)
    inside, known = wanted[ALIVE].max(0) > 0.5, weights[ALIVE].any(0)
    kinds = [known, known & inside, known & dilate(inside, 2) & ~erode(inside), errors]
    if count > 1 or np.isnan(alive).any():
        kinds += [classes == k for k in range(count + 1)]
    chances = np.sum([kind.ravel() / (kind.sum() + _FEW) for kind in kinds], 0, float) + 1e-30
    places = random.choice(len(chances), _ROWS, p=chances / chances.sum())
    return Rows(seen.rows(places), *(part.reshape(len(part), -1).T[places] for part in (start, wanted, weights)))
