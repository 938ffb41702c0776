"""The evidence on whether a pixel belongs to a thing. Each cue is a (y, x) plane of about unit size.

The fitted weights in `weights.npz` hold only for these cues: after a change here, fit them again.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from napari_spacetime.annotation.following.alignment import as_flow, fit_map, flow_to, per_pixel
from napari_spacetime.annotation.following.appearance import Look, binned, own_odds
from napari_spacetime.annotation.following.filters import edges_of, smoothed, squared, voted
from napari_spacetime.annotation.following.footage import Moment
from napari_spacetime.annotation.following.masks import holes
from napari_spacetime.annotation.following.windows import SearchWindow
from napari_spacetime.core.planes import blur, quantile

Cues = dict[str, np.ndarray]
Reader = Callable[..., np.ndarray]
"""Reads another frame, given a map from the window to that frame, a shape and perhaps a flow."""

_LEAST_NOISE = 0.02**2
"""As a share of the variance in the thing's window: smaller differences mean nothing, however clean the clip."""


class WindowMotion(NamedTuple):
    """How a window's pixels lie in another frame."""

    thing: np.ndarray
    """The map from the window to the other frame that the thing as a whole follows."""
    pictures: list[np.ndarray]
    """The other frame as it looks here if each pixel follows its flow, the thing, or the surroundings."""
    errors: list[np.ndarray]
    """The squared difference of each from the window's picture."""
    apart: np.ndarray
    """(2, y, x): the flow less that of the surroundings."""
    astray: np.ndarray
    """The squared distance of the flow from that of the thing."""


class CueCollector:
    """Gathers the cues of one window of one frame. `variance` is that of the picture round the thing."""

    def __init__(self, moment: Moment, window: SearchWindow, variance: float) -> None:
        self.moment, self.window, self.shape = moment, window, window.shape
        self.picture = moment.frame.read(window.to_frame, window.shape)
        self.edges = edges_of(self.picture)
        self.variance, self.noise = variance, _LEAST_NOISE * variance
        self.cues: Cues = {}

    def error(self, other: np.ndarray) -> np.ndarray:
        """The squared difference from another picture, a little blurred."""
        return blur(squared(other[: len(self.picture)] - self.picture))

    def _surprise(self, error: np.ndarray) -> np.ndarray:
        return 0.5 * np.log(error * np.float32(1 / self.noise) + 0.3)

    def flow(self, other: np.ndarray) -> np.ndarray:
        """The cells of the flow to another picture."""
        return flow_to(self.picture[0], other[0], _LEAST_NOISE * self.variance)

    def motion(
        self, read: Reader, thing: np.ndarray, ground: np.ndarray, mask: np.ndarray | None = None
    ) -> WindowMotion:
        """Measure the flow to another frame, from guesses at the maps of the thing and of the surroundings.

        The flow is measured from each guess, and each pixel takes the better. `mask` is where the thing is expected;
        by default, the other frame's own mask says.
        """
        shape, least = self.shape, _LEAST_NOISE * self.variance
        first = read(thing, shape)
        mask = first[len(self.picture)] if mask is None else mask
        cells, ground_cells = self.flow(first), self.flow(read(ground, shape))
        own, around = fit_map(cells, mask, least), fit_map(ground_cells, (1 - mask) ** 4, least)
        between = np.linalg.solve(thing, ground)
        flows = per_pixel(cells, shape), per_pixel(ground_cells, shape) + as_flow(between, shape)
        tried = [read(thing, shape, flow) for flow in flows]
        errors = [self.error(picture) for picture in tried]
        second = blur(errors[1] - errors[0], 2) < 0
        flow = np.where(second, flows[1], flows[0])
        pictures = [np.where(second, tried[1], tried[0]), read(thing @ own, shape), read(ground @ around, shape)]
        errors = [np.where(second, errors[1], errors[0]), self.error(pictures[1]), self.error(pictures[2])]
        apart, astray = flow - as_flow(between @ around, shape), squared(flow - as_flow(own, shape))
        return WindowMotion(thing @ own, pictures, errors, apart, astray)

    def measure_noise(self, motion: WindowMotion) -> None:
        """Take the usual error of the flow as the unit of all errors."""
        self.noise += quantile(motion.errors[0][::3, ::3], 0.5)

    def add_last_mask(self, motion: WindowMotion) -> np.ndarray:
        """Add where the last mask has moved to, and return that."""
        colours = len(self.picture)
        self.measure_noise(motion)
        masks = [picture[colours] for picture in motion.pictures]
        weights = [1 / (blur(error, 2) + self.noise) ** 2 for error in motion.errors]
        # Scenery that the thing has just uncovered matches nothing, so the surroundings' map cannot vouch for a mask.
        expected = (masks[0] * weights[0] + masks[1] * weights[1]) / (weights[0] + weights[1])
        tolerance = 2 * self.noise + 0.01 * self.variance
        self.cues |= {
            "mask by flow": 2 * masks[0] - 1,
            "mask by thing": 2 * masks[1] - 1,
            "mask by ground": 2 * masks[2] - 1,
            "mask": 2 * expected - 1,
            "rival": 2 * motion.pictures[0][colours + 1],
            "rival by ground": 2 * motion.pictures[2][colours + 1],
            "near vote": 2 * voted(self.picture, motion.pictures[0][:colours], masks[0], 1, tolerance) - 1,
            "far vote": 2 * voted(self.picture, motion.pictures[1][:colours], masks[1], 4, tolerance) - 1,
        }
        return expected

    def add_motion(self, name: str, motion: WindowMotion, expected: np.ndarray) -> np.ndarray:
        """Add whether each pixel moves with the thing or with its surroundings, and return its bin by velocity."""
        by_flow, by_thing, by_ground = map(self._surprise, motion.errors)
        speed = squared(motion.apart)
        usual = float((np.sqrt(speed) * expected).sum() / (expected.sum() + 1))
        bins = binned(*(motion.apart * np.float32(1 / (0.4 + 0.7 * usual))))
        self.cues |= {
            f"{name} error": by_flow,
            f"{name} thing error": by_thing - by_flow,
            f"{name} ground error": by_ground - by_flow,
            f"{name} fit": by_ground - by_thing,
            f"{name} speed": 0.4 * np.log(speed + 0.1),
            f"{name} moves along": 0.4 * np.log((speed + 0.1) / (motion.astray + 0.1)),
            f"{name} velocity": own_odds(bins, expected),
        }
        return bins

    def add_background(self, expected: np.ndarray) -> np.ndarray:
        """Add how each pixel differs from the same scenery in distant frames, and return its bin by that."""
        frame, to_frame = self.moment.frame, self.window.to_frame
        sides = []
        for others in (self.moment.earlier, self.moment.later):
            a, b, c = (self.error(other.read(frame.to(other) @ to_frame, self.shape)) for other in others)
            low, high = np.minimum(a, b), np.maximum(a, b)
            sides.append((self._surprise(np.minimum(low, c)), self._surprise(np.maximum(low, np.minimum(high, c)))))
        (before, usual_before), (after, usual_after) = sides
        least, usual = np.minimum(before, after), np.minimum(usual_before, usual_after)
        level = float((usual * (1 - expected)).sum() / ((1 - expected).sum() + 1))
        bins = binned(least - level - 0.5, np.maximum(usual_before, usual_after) - level - 1)
        self.cues |= {
            "new": before - level,
            "passing": after - level,
            "foreground": usual - level,
            "foreground odds": own_odds(bins, expected),
            "unsteady": np.full(self.shape, level, np.float32),
        }
        return bins

    def add_template(self, name: str, read: Reader, guess: np.ndarray, expected: np.ndarray) -> np.ndarray:
        """Add the mask of an earlier frame and how well that frame matches. Returns the map to it, made better."""
        colours, first = len(self.picture), read(guess, self.shape)
        cells = self.flow(first)
        bent = read(guess, self.shape, per_pixel(cells, self.shape))
        error = self._surprise(self.error(bent))
        self.cues |= {
            f"{name} mask": 2 * bent[colours] - 1,
            f"{name} error": error,
            f"{name} match": (2 * bent[colours] - 1) / (1 + np.exp(2 * blur(error, 3) - 2)),
            f"{name} mismatch": np.full(self.shape, (error * expected).sum() / (expected.sum() + 1), np.float32),
        }
        return guess @ fit_map(cells, first[colours], _LEAST_NOISE * self.variance)

    def add_neighbourhoods(self, look: Look, expected: np.ndarray, width: float) -> None:
        """Add the picture's own histograms, and the main cues averaged over each pixel's neighbourhood."""
        cues = self.cues
        cues |= {"colour": own_odds(look.bins[0], expected), "texture": own_odds(look.bins[1], expected)}
        cues["grain"] = look.grain
        jobs = {
            "mask, near": (cues["mask"], 2, 0),
            "mask, far": (cues["mask"], 2 + width / 8, 0),
            "mask, within edges": (cues["mask"], 20, 0.5),
            "rival, near": (cues["rival"], 3, 0),
        }
        names = ["last fit", "next fit", "last moves along", "next moves along", "last error", "foreground odds"]
        names += ["drawn patch", "recent patch", "drawn colour", "drawn match"]
        jobs |= {f"{name}, within edges": (cues[name], 8, 0.3) for name in names}
        jobs["velocity, within edges"] = (0.5 * (cues["last velocity"] + cues["next velocity"]), 8, 0.3)
        jobs["unlike, near"] = (np.minimum(cues["unlike drawn"], cues["unlike recent"]), 4, 0)
        cues |= zip(jobs, smoothed(list(jobs.values()), self.edges), strict=True)

    def context(self, first: np.ndarray, bins: list[np.ndarray], width: float) -> Cues:
        """The cues that a `first` prediction, as log odds, gives on a pixel: what became of those that are like it."""
        chance = 1 / (1 + np.exp(-first))
        signed, tolerance = 2 * chance - 1, self.noise + 0.02 * self.variance
        gained = chance - (self.cues["mask"] + 1) / 2
        jobs = [(signed, reach, 0.0) for reach in (1, 3, 2 + width / 8, 2 + width / 3)]
        jobs += [(signed, reach, firmness) for reach, firmness in ((4, 2), (12, 0.3), (30, 1), (100, 4))]
        jobs += [(0.3 * first, 3, 0.5), (0.3 * first, 30, 1), (4 * gained, 6, 0.2), (4 * np.abs(gained), width, 0)]
        planes = [0.3 * first, signed, *smoothed(jobs, self.edges), *(own_odds(one, chance) for one in bins)]
        planes += [2 * voted(self.picture, self.picture, chance, step, tolerance) - 1 for step in (2, 5)]
        planes.append(0.5 * np.log(blur(self.edges.sum(0)) + 0.1))
        planes.append(1 / (1 + 10 * holes(first > 0)))
        return {f"context {i}": plane for i, plane in enumerate(planes)}
