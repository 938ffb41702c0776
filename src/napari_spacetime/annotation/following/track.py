"""Carrying one thing from frame to frame, and looking for it when it is lost."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from napari_spacetime.annotation.following.alignment import mismatch
from napari_spacetime.annotation.following.appearance import Appearance, Look
from napari_spacetime.annotation.following.cues import CueCollector, Cues, WindowMotion
from napari_spacetime.annotation.following.footage import Frame, Moment
from napari_spacetime.annotation.following.masks import raggedness, without_pinholes, without_strays
from napari_spacetime.annotation.following.model import Model
from napari_spacetime.annotation.following.windows import SearchWindow, interleaved, moved, resample, scaling, shifting
from napari_spacetime.annotation.shapes import bounds
from napari_spacetime.core.planes import blur, dilate

SHOWN = 0.3
"""The confidence from which a mask is given. Below it, the frame is left empty."""
_HELD, _FOUND_AGAIN, _TRUSTED = 0.2, 0.5, 0.5
"""The confidence needed to carry on from a mask, to take up a lost thing again, and to keep a mask as a template."""
_TEMPLATE_AGE = 4
"""Frames between one template and the next."""
_FADING = 0.007
"""What the clearest view of a thing loses in confidence with each frame of age."""
_PATIENCE = 60
"""Frames for which a lost thing is looked for."""
_TEMPLATE_WIDTH, _TEMPLATE_POINTS = 20, 250
"""The search sees a thing as about this many cells wide, and compares this many of them."""
_REACH, _MOST_REACH = 16, 64
"""How many of those cells from its expected place a thing is looked for; and at most, when it has been lost."""
_BLOB = 0.2
"""A drawn mask that is less ragged than this has no limbs, which could enclose some background."""
_SETTLED = 0.995
"""Where the first prediction is this sure all round a pixel, the second is not asked."""
_SHARPEN = 1.3
"""The log odds of a mask are multiplied by this, or its border would blur a little more with each frame."""
_TELLING = (
    "drawn colour", "drawn texture", "recent colour", "usual colour", "drawn patch", "recent patch", "unlike drawn",
    "unlike recent", "last error", "last fit", "next fit", "last velocity", "next velocity", "foreground odds",
    "older error", "older mask", "drawn error", "drawn mask", "colour", "rival by ground",
)  # fmt: skip
"""The cues whose means within a mask tell how far to trust it."""


@dataclass(frozen=True, eq=False)
class View:
    """A thing as it was in one frame."""

    t: int
    window: SearchWindow
    planes: np.ndarray
    """(y, x, channel): the picture, then the thing's soft mask, then the mask of all other things."""
    camera: np.ndarray
    pose: np.ndarray
    """The map from this frame's pixels to the drawn frame's, by the thing's own motion since."""

    def read(self, matrix: np.ndarray, shape: tuple[int, ...], flow: np.ndarray | None = None) -> np.ndarray:
        """The planes at the pixels of its frame that `matrix` leads to."""
        return resample(self.planes, self.window.from_frame @ matrix, shape, flow)

    @cached_property
    def _cells(self) -> np.ndarray:
        mask = self.planes[..., -2]
        return np.argwhere(mask >= min(0.5, mask.max()))

    @cached_property
    def area(self) -> float:
        """In the frame's pixels."""
        return len(self._cells) * self.window.step**2

    @cached_property
    def centre(self) -> np.ndarray:
        """(y, x) in the frame."""
        return moved(self.window.to_frame, self._cells.mean(0))

    @cached_property
    def corners(self) -> np.ndarray:
        """The four corners of its box, in the frame."""
        (top, left), (bottom, right) = self._cells.min(0), self._cells.max(0)
        return moved(self.window.to_frame, np.array([[top, left], [top, right], [bottom, left], [bottom, right]]))


@dataclass
class Prediction:
    """Where a thing seems to be in a frame, and the evidence, which fitting learns from."""

    window: SearchWindow
    chance: np.ndarray
    """For each cell of the window, the chance that it belongs to the thing."""
    confidence: float
    """The overlap with the true mask that is to be expected."""
    cues: Cues
    open_cells: np.ndarray
    summary: dict[str, float]
    look: Look
    picture: np.ndarray
    back: np.ndarray
    """The map from this frame's pixels to those of the view that it was found from."""
    drawn_pose: np.ndarray


class Track:
    """One thing on its way through a clip, from a `frame` in which its `mask` was drawn among some `others`."""

    def __init__(self, frame: Frame, mask: np.ndarray, others: np.ndarray, model: Model) -> None:
        self._model = model
        window, picture, cells = self._drawing(frame, mask)
        self._mean = picture.mean((1, 2), keepdims=True)
        self._variance = max(float(picture.var((1, 2)).sum()), 1e-6)
        box = window.box(frame.shape)
        planes = interleaved(np.concatenate([picture, [cells, window.read(others[box.slices], box)]]))
        self._drawn = self._last = self._template = self._next_template = View(
            frame.t, window, planes, frame.camera, np.eye(3)
        )
        self._drawn_pose = np.eye(3)
        self._appearance = Appearance(self._look(picture, cells), cells)
        self._is_blob = raggedness(cells) < _BLOB
        self._clearest = (0.0, self._drawn)
        self._velocity: np.ndarray | None = None
        self._usual_area = self._drawn.area
        self.missed = 0
        """For how many frames it has been lost."""

    @staticmethod
    def _drawing(frame: Frame, mask: np.ndarray) -> tuple[SearchWindow, np.ndarray, np.ndarray]:
        tight = bounds(mask)
        corners = np.array([tight[:2], tight[2:]]) - [[0], [1]]
        window = SearchWindow.around(corners, int(mask[tight.slices].sum()), frame.shape)
        assert window is not None
        box = window.box(frame.shape)
        return window, frame.read(window.to_frame, window.shape), window.read(mask[box.slices], box)

    def _look(self, picture: np.ndarray, mask: np.ndarray) -> Look:
        area = float(mask.sum()) + 1e-6
        centre = np.array([mask.sum(1) @ np.arange(mask.shape[0]), mask.sum(0) @ np.arange(mask.shape[1])]) / area
        return Look((picture - self._mean) * np.float32(1.2 / self._variance**0.5), centre, max(area**0.5, 4))

    def learn(self, frame: Frame, mask: np.ndarray) -> None:
        """Learn its appearance from another frame in which it was drawn."""
        _, picture, cells = self._drawing(frame, mask)
        self._appearance.add_drawn(self._look(picture, cells), cells)

    @property
    def given_up(self) -> bool:
        """Whether it has been lost for too long to look for."""
        return self.missed > _PATIENCE

    def _search(self, frame: Frame) -> tuple[np.ndarray, float]:
        """The shift from the last view at which its picture fits `frame` best, and how clearly, from 0 to 1."""
        view, seen = self._last, self._template if self.missed else self._last
        scenery = moved(np.linalg.solve(frame.camera, seen.camera), seen.centre) - seen.centre
        gap = abs(frame.t - seen.t)
        guess = np.zeros(2) if self._velocity is None else scenery + self._velocity * min(gap, 20)
        guess = np.clip(seen.centre + guess, 0, frame.shape) - view.centre if self.missed else guess
        step = max(view.area**0.5 / _TEMPLATE_WIDTH, view.window.step, 1.0)
        reach = min(_REACH + 4 * self.missed + 8 * (self._velocity is None), _MOST_REACH)
        low = view.corners[0] - 2 * step
        shape = tuple(((view.corners[3] - low) / step).astype(int) + 4)
        planes = view.read(scaling(step, *low), shape)
        places = np.argwhere(dilate(planes[-2]) >= min(0.5, planes[-2].max()))
        places = places[:: -(-len(places) // _TEMPLATE_POINTS)]
        grid = scaling(step, *(low + guess - reach * step))
        area = blur(frame.read(grid, tuple(places.max(0) + 2 * reach + 1)))
        colours = blur(planes[:-2])[:, places[:, 0], places[:, 1]].T
        cost = mismatch(area, places, colours, self._variance**0.5) / self._variance**0.5
        offsets = np.arange(-reach, reach + 1)
        distance = np.hypot(offsets[:, None], offsets) / reach
        best = np.unravel_index(((cost + 0.05) * (1 + (0.3 if self.missed else 0.7) * distance)).argmin(), cost.shape)
        return guess + step * offsets[list(best)], float(1 - cost[best] / (np.median(cost) + 1e-6))

    def judge(self, moment: Moment) -> Prediction | None:
        """Where the thing is in the next frame, or None if it has left the picture."""
        frame, last = moment.frame, self._last
        shift, clarity = self._search(frame)
        corners = last.corners + shift
        if self._template.area > 1.3 * last.area:  # part of it may be hidden, and about to come out
            whole = self._template.corners - self._template.centre + last.centre + shift
            corners = np.vstack([corners, whole])
        window = SearchWindow.around(corners, max(last.area, 0.7 * self._usual_area), frame.shape)
        if window is None:
            return None
        evidence, to_frame = CueCollector(moment, window, self._variance), window.to_frame
        ground = np.linalg.solve(last.camera, frame.camera) @ to_frame
        behind = evidence.motion(last.read, shifting(-shift) @ to_frame, ground)
        expected = evidence.add_last_mask(behind)
        back, width = behind.thing @ window.from_frame, max(float(expected.sum()) ** 0.5, 4)
        ahead = self._motion_ahead(evidence, shift, expected)
        bins = [evidence.add_motion("last", behind, expected), evidence.add_motion("next", ahead, expected)]
        bins.append(evidence.add_background(expected))
        to_template = np.linalg.solve(self._template.pose, last.pose) @ behind.thing
        evidence.add_template("older", self._template.read, to_template, expected)
        to_drawn = self._to_drawn(evidence, behind.thing, shift)
        drawn_pose = evidence.add_template("drawn", self._drawn.read, to_drawn, expected) @ window.from_frame
        look = self._look(evidence.picture, expected)
        evidence.cues |= self._appearance.cues(look)
        area = width**2 * window.step**2
        sizes = {"size": np.log(area / self._usual_area), "size as drawn": 0.5 * np.log(area / self._drawn.area)}
        for name, value in sizes.items():
            evidence.cues[name] = np.full(window.shape, np.clip(2 * value, -2, 2), np.float32)
        evidence.add_neighbourhoods(look, expected, width)
        chance, open_cells = self._decide(evidence, [*look.bins, *bins], width)
        chance = without_pinholes(without_strays(chance, expected, width), self._is_blob)
        summary = self._summarise(evidence, chance, expected) | {"clarity": clarity}
        confidence = self._model["confidence"].of(summary) * bool((chance > 0.5).any())
        return Prediction(
            window, chance, confidence, evidence.cues, open_cells, summary, look, evidence.picture, back, drawn_pose
        )

    def _motion_ahead(self, evidence: CueCollector, shift: np.ndarray, expected: np.ndarray) -> WindowMotion:
        frame, following, window = evidence.moment.frame, evidence.moment.following, evidence.window
        thing = shifting(shift * (following.t - frame.t) / (frame.t - self._last.t)) @ window.to_frame
        return evidence.motion(following.read, thing, frame.to(following) @ window.to_frame, expected)

    def _to_drawn(self, evidence: CueCollector, to_last: np.ndarray, shift: np.ndarray) -> np.ndarray:
        """The map from the window to the drawn frame: as followed so far or, if that fits worse, by centre and size."""
        drawn, last = self._drawn, self._last
        zoom = (drawn.area / last.area) ** 0.5
        afresh = shifting(drawn.centre) @ np.diag([zoom, zoom, 1]) @ shifting(-last.centre) @ to_last
        guesses, errors = [self._drawn_pose @ to_last, afresh], []
        small, coarse = evidence.picture[:, ::3, ::3], np.diag([3, 3, 1])
        expected = (evidence.cues["mask"][::3, ::3] + 1) / 2
        for guess in guesses:
            planes = drawn.read(guess @ coarse, small.shape[1:])
            both = planes[-2] * expected
            error = (np.abs(planes[:-2] - small).sum(0) * both).sum() / (both.sum() + 1e-3)
            overlap = both.sum() / ((planes[-2] + expected - both).sum() + 1e-3)
            errors.append((error + 0.05 * self._variance**0.5) / (overlap**0.5 + 1e-3))
        return guesses[int(errors[1] < 0.95 * errors[0] or np.linalg.cond(guesses[0][:2, :2]) > 3)]

    def _decide(self, evidence: CueCollector, bins: list[np.ndarray], width: float) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's chance of belonging to the thing, and the cells that needed a second prediction."""
        cues, first, second = evidence.cues, self._model["first"], self._model["second"]
        prediction = first.on(cues, evidence.shape).ravel()
        cues |= evidence.context(prediction.reshape(evidence.shape), bins, width)
        open_cells = np.flatnonzero(
            (np.abs(cues["context 3"]) < 2 * _SETTLED - 1) | (np.abs(prediction) < 4).reshape(evidence.shape)
        )
        prediction[open_cells] = second(np.array([cues[name].take(open_cells, mode="clip") for name in second.cues]))
        return 1 / (1 + np.exp(-_SHARPEN * prediction.reshape(evidence.shape))), open_cells

    def _summarise(self, evidence: CueCollector, chance: np.ndarray, expected: np.ndarray) -> dict[str, float]:
        """What the confidence is judged from."""
        inside = np.flatnonzero(chance > 0.5)
        area, some = len(inside) * evidence.window.step**2 + 1, inside[:: len(inside) // 400 + 1]
        summary = {name: float(evidence.cues[name].flat[some].sum()) / max(len(some), 1) for name in _TELLING}
        return summary | {
            "sureness": 3
            * float(chance.ravel()[inside].sum() / (len(inside) + chance.sum() - chance.ravel()[inside].sum() + 1)),
            "kept": 3 * float(np.minimum(chance, expected).sum() / (np.maximum(chance, expected).sum() + 1)),
            "growth": float(np.log(area / self._last.area).clip(-3, 3)),
            "size": float(np.log(area / self._usual_area).clip(-3, 3)),
            "size as drawn": float(np.log(area / self._drawn.area).clip(-3, 3)),
            "lost": float(min(self.missed, 1)),
        }

    def accepts(self, prediction: Prediction) -> bool:
        """Whether a prediction is sure enough to carry on from."""
        return prediction.confidence >= (_FOUND_AGAIN if self.missed else _HELD)

    def advance(self, frame: Frame, prediction: Prediction | None, others: np.ndarray | None = None) -> bool:
        """Take the `prediction` on a frame, less the cells that `others` won. Returns whether the thing is there."""
        if prediction is not None and others is not None:
            prediction.chance = prediction.chance * (1 - others)
        if prediction is None or not self.accepts(prediction) or not (prediction.chance > 0.5).any():
            # The latest template may show it half hidden, so the search takes turns with its clearest view.
            sought = self._clearest[1] if self.missed % 2 else self._template
            self._drawn_pose = self._drawn_pose @ np.linalg.solve(self._last.pose, sought.pose)
            self._last, self._next_template = sought, self._template
            self.missed += 1
            return False
        last, mask = self._last, prediction.chance
        planes = interleaved(
            np.concatenate([prediction.picture, [mask, np.zeros_like(mask) if others is None else others]])
        )
        pose = last.pose @ prediction.back
        view = View(frame.t, prediction.window, planes, frame.camera, pose)
        if not 1e-4 < np.linalg.det(pose) < 1e4 or np.linalg.cond(pose[:2, :2]) > 100:  # keep the maps invertible
            view = self._template = self._next_template = replace(view, pose=np.eye(3))
        came_from = moved(prediction.back, view.centre)
        own = (view.centre - moved(np.linalg.solve(frame.camera, last.camera), came_from)) / abs(frame.t - last.t)
        self._velocity = own if self._velocity is None else 0.6 * own + 0.4 * self._velocity
        self._last, self._drawn_pose, self.missed = view, prediction.drawn_pose, 0
        self._usual_area += 0.1 * (view.area - self._usual_area)
        if prediction.confidence > _TRUSTED:
            self._appearance.add_followed(prediction.look, mask)
            clarity = prediction.confidence * min(view.area / self._usual_area, 1)
            self._clearest = max(
                (clarity, view), (self._clearest[0] - _FADING, self._clearest[1]), key=lambda pair: pair[0]
            )
            if abs(frame.t - self._next_template.t) >= _TEMPLATE_AGE and view.area > 0.8 * self._usual_area:
                self._template, self._next_template = self._next_template, view
        return True
