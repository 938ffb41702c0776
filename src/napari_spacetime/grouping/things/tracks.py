"""The things of a whole clip: those that are tracked, and those that flash in place."""

from dataclasses import dataclass

import numpy as np

from napari_spacetime.core.geometry import Geometry
from napari_spacetime.core.lazy import fetch
from napari_spacetime.core.planes import dilate
from napari_spacetime.core.progress import Progress, span
from napari_spacetime.grouping.fields.merging.tree import Tree
from napari_spacetime.grouping.pixels.footage import Footage
from napari_spacetime.grouping.plan import SQUARE, GroupingPlan
from napari_spacetime.grouping.sorting import FIELD, THING, Sorted
from napari_spacetime.grouping.table import measures as column
from napari_spacetime.grouping.things.evidence import Odds, among, judge, pixels, supplies, travels
from napari_spacetime.grouping.things.flashes.run import find_flashes, whole_shifts
from napari_spacetime.signals.motion.paths import track_paths
from napari_spacetime.tracking.linking import Linked, link
from napari_spacetime.tracking.masks import AREA, X, Y, concatenate

_MISSED_FRAMES = 3
"""A thing that the network misses for up to so many frames keeps its outline in them."""
_DAUGHTERS = 1.5
"""The level in the merge tree at which a cell and its daughters join."""
_SHOWING = 4.0
"""Times the noise by which a mask must stand out from its surroundings, if it was taken for a flash in a clip
that has none. In one that has, it is a fainter flash."""


@dataclass(frozen=True, eq=False)
class Things:
    """They are counted from zero: first the tracks, in the order of their labels, and then those that flash."""

    linked: Linked
    flashing: np.ndarray
    """(3, n): the row and the column in the middle frame, and the thing, of each pixel of those that flash."""
    shifts: np.ndarray
    """(t, 2): the whole pixels by which those lie off that place."""
    energies: np.ndarray
    """(masks, 6): those of the masks that were linked."""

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


def _give_to_fields(plan: GroupingPlan, found: Sorted, field: list[np.ndarray], thing: list[np.ndarray]) -> None:
    """Mark in `found` the masks of each frame that turned out to be a `field`, and those that are still a `thing`."""
    for t, masks in enumerate(found.masks):
        if field[t].any() and (found.has_field[t] or masks.measures[field[t], AREA].sum() > plan.least_area):
            sorts = np.array(fetch(found.sorts, t))
            for sort, which in ((FIELD, field[t]), (THING, thing[t])):
                sorts.put(pixels(among(masks, which)), sort)
            found.sorts[t], found.has_field[t] = sorts, True


def find_things(footage: Footage, found: Sorted, progress: Progress) -> Things:
    """Link the masks of all frames. Those that are no things are given back to the fields, or to the ground."""
    plan, masks, odds = footage.plan, concatenate(found.masks), Odds(*np.concatenate(found.odds).T)
    shifts, count = whole_shifts(plan.steadying.shifts), plan.settings.count
    flashes = find_flashes(footage, found, span(progress, 0, 0.4))
    flashing = np.array([*flashes.labels.nonzero(), flashes.labels[flashes.labels > 0] - 1])
    centres = np.rint(masks.measures[:, [Y, X]]).astype(int) - shifts[masks.frames]
    free = flashes.others & ~dilate(flashes.labels > 0)
    thing = left = free[*centres.clip(0, np.subtract(masks.shape, 1)).T]
    if footage.variation:
        usual = found.fields[*(masks.measures[:, [Y, X]].T // SQUARE).astype(int)] / plan.shape[0]
        odds = odds._replace(field=np.maximum(odds.field, usual))
        thing = left & ((odds.flash < 0) | ((np.concatenate(found.contrasts) > _SHOWING) & (flashing.size == 0)))
    linked = link([among(masks, thing)], None, span(progress, 0.4, 0.7), fill_gaps=_MISSED_FRAMES)
    field, offered = left & ~thing & (odds.field > 0.5), np.count_nonzero(thing)
    if offered:
        believed, doubted = judge(plan, linked, Odds(*(values[thing] for values in odds)))
        if count:  # it counts things that move, so no flashes were sought
            believed &= odds.flash[thing] < 0
        if supplies(masks.frames[thing][believed], len(masks.counts), count or 0):
            field[thing] = doubted
            thing[thing.copy()] = believed
    if count or np.count_nonzero(thing) < offered:
        linked = link([among(masks, thing)], count, span(progress, 0.7, 1), fill_gaps=_MISSED_FRAMES)
    _give_to_fields(plan, found, *(np.split(flags, np.cumsum(masks.counts)[:-1]) for flags in (field, thing)))
    flashing[2] += len(linked.parents) - 1
    return Things(linked, flashing, shifts, np.concatenate(found.energies)[thing])


def _add_paths(sums: np.ndarray, plan: GroupingPlan, linked: Linked) -> None:
    """A thing's velocity is that of its centre: it may have no texture to follow, or many velocities."""
    track, frame, area = (linked.rows[name].to_numpy() for name in ("label", "frame", "area"))
    track, places = track - 1, linked.rows[["y", "x"]].to_numpy() - plan.steadying.shifts[frame]
    stretch = np.array([plan.aspect**0.5, plan.aspect**-0.5])
    paths = track_paths(track, np.r_[0, np.cumsum(plan.steps)][frame], places * stretch, Geometry())
    speed, *velocity = np.nan_to_num([paths.speed, paths.velocity_y / stretch[0], paths.velocity_x / stretch[1]])
    sums[:, column.FIT] = weight = np.bincount(track, area)
    sums[:, column.SPEED], sums[:, column.VELOCITY] = weight * speed, (weight * np.array(velocity)).T
    sums[:, column.LOG_SPEED], sums[:, column.LOG_VELOCITY] = sums[:, column.SPEED], sums[:, column.VELOCITY]
    sums[:, column.TRAVELS] = travels(plan, linked)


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
    values = np.r_[things.energies[pieces.spot[seen]], energies[:, rows // SQUARE, columns // SQUARE].T]
    sums[:, column.CELLS] = sums[:, column.ALIVE] = np.bincount(thing, weight, len(sums))
    sums[:, column.ENERGIES] = np.transpose([np.bincount(thing, weight * value, len(sums)) for value in values.T])
    frames = np.r_[pieces.frame[seen], np.full(len(numbers), plan.shape[0] // 2)]
    frequency = periods.at(frames, np.r_[y, rows], np.r_[x, columns]) * (sums[thing, column.TRAVELS] == 0)
    column.add_frequencies(sums, thing, frequency, weight)
    return sums
