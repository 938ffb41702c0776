"""The things of a whole clip: those that are tracked, and those that flash in place."""

from dataclasses import dataclass

import numpy as np

from napari_spacetime.core.geometry import Geometry
from napari_spacetime.core.progress import Progress
from napari_spacetime.grouping.fields.merging.tree import Tree
from napari_spacetime.grouping.pixels.footage import Footage
from napari_spacetime.grouping.plan import SQUARE, GroupingPlan
from napari_spacetime.grouping.sorting import Sorted
from napari_spacetime.grouping.table import measures as column
from napari_spacetime.grouping.things.parting import part
from napari_spacetime.signals.motion.paths import track_paths
from napari_spacetime.tracking.linking import Linked, link

_MISSED_FRAMES = 3
"""A thing that the network misses for up to so many frames keeps its outline in them."""
_OFTEN_FLASHING = 0.4
"""The share of the frames in which a pixel must belong to a thing that flashes."""
_DAUGHTERS = 1.5
"""The level in the merge tree at which a cell and its daughters join."""
_JITTER, _JITTER_SHARE = 0.6, 0.05
"""A thing stays in place if its centre's standard deviation is under so many pixels plus this share of its width."""


@dataclass(frozen=True, eq=False)
class Things:
    """They are counted from zero: first the tracks, in the order of their labels, and then those that flash."""

    linked: Linked
    flashing: np.ndarray
    """(3, n): the row and the column in the middle frame, and the thing, of each pixel of those that flash."""
    shifts: np.ndarray
    """(t, 2): the whole pixels by which those lie off that place."""

    def __len__(self) -> int:
        return int(self.flashing[2].max(initial=self.tracks - 1)) + 1

    @property
    def tracks(self) -> int:
        """How many are tracked."""
        return len(self.linked.parents) - 1

    @property
    def parents(self) -> np.ndarray:
        """The mother of each, or -1."""
        return np.r_[self.linked.parents[1:] - 1, np.full(len(self) - self.tracks, -1)].astype(np.int32)

    def tree(self) -> Tree:
        """The merges that a coarse granularity makes."""
        daughters = np.flatnonzero(self.parents >= 0)
        links = np.c_[daughters, self.parents[daughters]].astype(np.int32)
        return Tree(links, np.full(len(links), _DAUGHTERS, np.float32))

    def draw(self, t: int, out: np.ndarray, numbers: np.ndarray) -> None:
        """Draw the things of frame `t` over the (y, x) `out`. `numbers` has a spare item, and then one for each."""
        if self.flashing.size:
            places = self.flashing[:2].T + self.shifts[t]
            inside = ((places >= 0) & (places < out.shape)).all(1)
            out[*places[inside].T] = numbers[1 + self.flashing[2, inside]]
        self.linked.draw(t, out, numbers)


def _flashing(plan: GroupingPlan, flashes: np.ndarray | None) -> np.ndarray:
    """The rows of `Things.flashing`, with the things counted from zero. Each has one outline for the whole clip."""
    if flashes is None or plan.settings.count:
        return np.zeros((3, 0), int)
    often, clearance = flashes
    pixels = np.flatnonzero(often > _OFTEN_FLASHING * plan.shape[0])
    numbers = part(pixels, clearance.take(pixels) / often.take(pixels), often.shape)
    large = np.bincount(numbers) >= (plan.settings.min_size or 0)
    return np.array([*np.divmod(pixels, often.shape[1]), (np.cumsum(large) - 1)[numbers]])[:, large[numbers]]


def find_things(plan: GroupingPlan, found: Sorted, progress: Progress) -> Things:
    """Link the masks of all frames."""
    linked = link(found.masks, plan.settings.count, progress, drop_specks=True, fill_gaps=_MISSED_FRAMES)
    flashing = _flashing(plan, found.flashes)
    flashing[2] += len(linked.parents) - 1
    return Things(linked, flashing, np.rint(plan.steadying.shifts).astype(int))


def _add_paths(sums: np.ndarray, plan: GroupingPlan, linked: Linked) -> None:
    """A thing's velocity is that of its centre: it may have no texture to follow, or many velocities."""
    track, frame, area = (linked.rows[name].to_numpy() for name in ("label", "frame", "area"))
    track, places = track - 1, linked.rows[["y", "x"]].to_numpy() - plan.steadying.shifts[frame]
    lives, stretch = np.bincount(track), np.array([plan.aspect**0.5, plan.aspect**-0.5])

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(track, values) / lives

    spread = np.sqrt(sum(mean(np.square(along - mean(along)[track])) for along in places.T))
    paths = track_paths(track, np.r_[0, np.cumsum(plan.steps)][frame], places * stretch, Geometry())
    speed, *velocity = np.nan_to_num([paths.speed, paths.velocity_y / stretch[0], paths.velocity_x / stretch[1]])
    # Whether a thing goes one way is judged by its net distance against its range, which jitter does not lengthen.
    net = np.hypot(*velocity) + 1e-9
    wandering = np.maximum(np.minimum(speed, 12**0.5 * spread / lives), net)
    sums[:, column.FIT] = weight = np.bincount(track, area)
    sums[:, column.SPEED], sums[:, column.VELOCITY] = weight * speed, (weight * np.array(velocity)).T
    sums[:, column.LOG_SPEED] = weight
    sums[:, column.LOG_VELOCITY] = sums[:, column.VELOCITY] / np.sqrt(wandering * np.maximum(speed, net))[:, None]
    sums[:, column.TRAVELS] = spread > _JITTER + _JITTER_SHARE * np.sqrt(mean(area))


def thing_sums(footage: Footage, found: Sorted, things: Things, energies: np.ndarray) -> np.ndarray:
    """(things, COLUMNS). THING, TRAVELS and FLASHES are 0 or 1, and are still to be weighted by the voxels.

    `energies` are those of the squares of one frame, for the things that flash.
    """
    plan, pieces, periods = footage.plan, things.linked.pieces, footage.periods
    sums = np.zeros((len(things), column.COLUMNS), np.float32)
    if things.tracks:
        _add_paths(sums[: things.tracks], plan, things.linked)
    sums[:, column.THING], sums[things.tracks :, column.FLASHES] = 1, 1

    # A sample for each mask of a track, and for each pixel of a thing that flashes.
    seen = pieces.spot >= 0
    area, y, x = pieces.measures[seen].T
    rows, columns, numbers = things.flashing
    thing, weight = np.r_[pieces.track[seen] - 1, numbers], np.r_[area, np.full(len(numbers), plan.shape[0])]
    values = np.r_[np.concatenate(found.energies)[pieces.spot[seen]], energies[:, rows // SQUARE, columns // SQUARE].T]
    sums[:, column.CELLS] = sums[:, column.ALIVE] = np.bincount(thing, weight, len(sums))
    sums[:, column.ENERGIES] = np.transpose([np.bincount(thing, weight * value, len(sums)) for value in values.T])
    frames = np.r_[pieces.frame[seen], np.full(len(numbers), plan.shape[0] // 2)]
    frequency = periods.at(frames, np.r_[y, rows], np.r_[x, columns]) * (sums[thing, column.TRAVELS] == 0)
    column.add_frequencies(sums, thing, frequency, weight)
    return sums
