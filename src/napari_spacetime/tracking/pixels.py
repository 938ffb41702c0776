"""Pixels for things that have no mask of their own: a share of a huddle's, or their own from another frame."""

from typing import NamedTuple

import numpy as np

from napari_spacetime.core.blocks import map_blocks
from napari_spacetime.core.jit import kernel
from napari_spacetime.tracking.identities import Rows
from napari_spacetime.tracking.masks import AREA, Masks, X, Y, measure, offsets, ranges
from napari_spacetime.tracking.spots import Spots, determinant, nearest, separation

_INSIDE = 0.7
"""A missing thing is taken to be in a mask within this `separation` of where it should be."""
_SHAPE_FRAMES = 6.0
"""Frames after which the shape that a thing was last seen with says little."""
_ROUNDS = 3
"""Of giving each pixel to the nearest thing, and moving the things to their pixels."""
_BATCH_PIXELS, _BATCH_BYTES = 2**19, 2**26


class Pieces(NamedTuple):
    """What is drawn: one item for each track in each spot, or in each frame that was filled in."""

    track: np.ndarray
    frame: np.ndarray
    spot: np.ndarray
    """-1 where it was filled in."""
    confidence: np.ndarray
    spans: np.ndarray
    """(pieces, 2): its first run, and the one after its last."""
    measures: np.ndarray
    """(pieces, 3): area, y and x."""


def give_pixels(masks: Masks, spots: Spots, rows: Rows, fill: int, whole: bool) -> tuple[np.ndarray, Pieces]:
    """The runs and the pieces of some rows. Gaps of up to `fill` frames are filled, and if `whole`, every frame."""
    track, spot, confidence, frame = _with_gaps(rows, spots.frame[rows.spot], fill, len(masks.counts) * whole)
    alone = (spot >= 0) & (np.bincount(rows.spot, minlength=len(spots.frame))[spot] == 1)
    others, starts = np.flatnonzero(~alone), offsets(masks.run_counts)
    if not len(others):
        spans, measures = np.c_[starts[spot], starts[spot + 1]], masks.measures[:, : X + 1][spot]
        return masks.runs, Pieces(track, frame, spot, confidence, spans, measures)
    expected, source, distance = _expected(spots, track, spot, frame, alone, others)
    missing = np.flatnonzero(spot[others] < 0)
    lost = expected.take(missing)
    host = nearest(spots, lost.frame, lost.y, lost.x, 1)[:, 0]
    spot[others[missing]] = np.where((host >= 0) & (separation(lost, spots.take(host)) < _INSIDE), host, -1)

    spans, measures = np.c_[starts[spot], starts[spot + 1]], masks.measures[:, : X + 1][spot]
    filled = spot[others] < 0
    moved = _moved(masks, spots, starts, source[filled], expected.take(filled))
    shared = np.flatnonzero((spot >= 0) & (np.bincount(spot + 1)[spot + 1] > 1))
    shared = shared[np.argsort(spot[shared], kind="stable")]
    things, hidden = spots.take(spot[shared]), ~alone[shared]
    at, staleness = np.searchsorted(others, shared[hidden]), np.zeros(len(shared))
    for values, guess in zip(things, expected, strict=True):
        values[hidden] = guess[at]
    staleness[hidden] = -np.expm1(-distance[at] / _SHAPE_FRAMES)
    runs = [masks.runs]
    for changed, (new, counts) in (
        (others[filled], moved),
        (shared, _shares(masks, starts, spot[shared], things, staleness)),
    ):
        bounds = sum(map(len, runs)) + offsets(counts)
        spans[changed], measures[changed] = np.c_[bounds[:-1], bounds[1:]], 0
        measures[changed[counts > 0]] = measure(new, counts[counts > 0], masks.shape[1])[:, : X + 1]
        runs.append(new)
    pieces = Pieces(track, frame, spot, confidence, spans, measures)
    return np.concatenate(runs), Pieces(*(values[measures[:, AREA] > 0] for values in pieces))


def _with_gaps(rows: Rows, frame: np.ndarray, fill: int, frames: int) -> tuple[np.ndarray, ...]:
    """The track, spot, confidence and frame of rows sorted by track and frame, with spot -1 in the gaps to fill."""
    order = np.lexsort((frame, rows.track))
    (track, spot, confidence), frame = rows.take(order), frame[order]
    if not fill and not frames:
        return track, spot, confidence, frame
    last = np.diff(track, append=-1) != 0
    after = np.where(last, (frames - 1 - frame).clip(0), (np.diff(frame, append=0) - 1).clip(0))
    after[after > max(fill, frames)] = 0
    before = np.roll(last, 1) * frame * (frames > 0)
    copies, step = before + 1 + after, ranges(-before, before + 1 + after)
    spot, confidence = np.where(step, -1, spot.repeat(copies)), np.where(step, 1, confidence.repeat(copies))
    return track.repeat(copies), spot, confidence, (frame.repeat(copies) + step).astype(np.int32)


def _expected(
    spots: Spots, track: np.ndarray, spot: np.ndarray, frame: np.ndarray, alone: np.ndarray, rows: np.ndarray
) -> tuple[Spots, np.ndarray, np.ndarray]:
    """Some `rows` as they would be, between those in which their track is `alone`; the nearer's spot, and how far."""
    # A track that is never alone goes by the masks that it shares.
    anchors = np.flatnonzero(alone | ((spot >= 0) & (np.bincount(track, alone)[track] == 0)))
    at = np.searchsorted(anchors, rows)
    before, after = anchors[(at - 1).clip(0)], anchors[at.clip(max=len(anchors) - 1)]
    before = np.where(track[before] == track[rows], before, after)
    after = np.where(track[after] == track[rows], after, before)
    share = ((frame[rows] - frame[before]) / (frame[after] - frame[before]).clip(1)).clip(0, 1).astype(np.float32)
    between = (a + share * (b - a) for a, b in zip(spots.take(spot[before]), spots.take(spot[after]), strict=True))
    nearer = np.where(share < 0.5, before, after)
    return Spots(*between)._replace(frame=frame[rows]), spot[nearer], np.abs(frame[nearer] - frame[rows])


def _moved(masks: Masks, spots: Spots, starts: np.ndarray, source: np.ndarray, goal: Spots) -> tuple[np.ndarray, ...]:
    """The runs of each `source` spot, moved to its `goal`, and how many each has."""
    counts, (height, width) = masks.run_counts[source], masks.shape
    runs = masks.runs[ranges(starts[source], counts)]
    seen = np.searchsorted(spots.frame, goal.frame).clip(max=len(spots.frame) - 1)  # tells the drift of its frame
    dy, dx = (
        np.rint(place + masks.measures[seen, axis] - steady[seen] - masks.measures[source, axis]).astype(np.int32)
        for place, steady, axis in ((goal.y, spots.y, Y), (goal.x, spots.x, X))
    )
    y, x = np.divmod(runs[:, 0], width)
    runs[:, 0] = (y + dy.repeat(counts)).clip(0, height - 1) * width + (x + dx.repeat(counts)).clip(
        0, width - runs[:, 1]
    )
    return runs, counts


def _shares(
    masks: Masks, starts: np.ndarray, spot: np.ndarray, things: Spots, staleness: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The runs of `things`, which are sorted by the `spot` that they share, and how many each has."""
    hosts, host, counts = np.unique(spot, return_inverse=True, return_counts=True)
    centres = np.zeros((len(spot), 2))
    for column, (place, axis) in enumerate(((things.y, Y), (things.x, X))):
        offset = place - (np.bincount(host, place * things.area) / np.bincount(host, things.area))[host]
        limit = np.sqrt(masks.measures[spot, AREA])
        nudge = 0.01 * (np.arange(len(spot)) - offsets(counts)[host])  # parts things that are expected in one place
        centres[:, column] = masks.measures[spot, axis] + offset.clip(-limit, limit) + nudge
    round_moment = staleness * things.area / (4 * np.pi)
    yy, xx, yx = (
        (1 - staleness) * things.yy + round_moment,
        (1 - staleness) * things.xx + round_moment,
        (1 - staleness) * things.yx,
    )
    forms = np.c_[xx, yy, -2 * yx] / determinant(yy, xx, yx)[:, None]
    run_counts = np.zeros(len(spot), np.int64)
    batches = np.cumsum(masks.measures[hosts, AREA], dtype=float) // _BATCH_PIXELS

    def share_out(batch: float) -> np.ndarray:
        first, stop = np.searchsorted(batches, [batch, batch + 1])
        some, members = hosts[first:stop], offsets(counts)[first : stop + 1]
        runs = masks.runs[ranges(starts[some], masks.run_counts[some])].astype(np.int64)
        pixels, bounds = ranges(*runs.T), offsets(runs[:, 1])
        owner = np.empty(len(pixels), np.int64)
        y, x = np.divmod(pixels, masks.shape[1])
        _share(
            y, x, bounds[offsets(masks.run_counts[some])], members, centres, forms, np.zeros((counts.max(), 3)), owner
        )
        ends = np.r_[True, owner[1:] != owner[:-1], True]
        ends[bounds] = True
        cuts = np.flatnonzero(ends)
        order = np.argsort(owner[cuts[:-1]], kind="stable")
        run_counts[members[0] : members[-1]] = np.bincount(owner[cuts[:-1]], minlength=members[-1])[members[0] :]
        return np.c_[pixels[cuts[:-1]], np.diff(cuts)][order].astype(np.uint32)

    blocks = [(batch,) for batch in np.unique(batches)]
    found = map_blocks(share_out, blocks, block_bytes=_BATCH_BYTES, local=True)
    return np.concatenate([np.zeros((0, 2), np.uint32), *found]), run_counts


@kernel
def _share(
    y: np.ndarray,
    x: np.ndarray,
    bounds: np.ndarray,
    members: np.ndarray,
    centres: np.ndarray,
    forms: np.ndarray,
    sums: np.ndarray,
    owner: np.ndarray,
) -> None:
    """Give pixels `bounds[i]` to `bounds[i + 1]` to things `members[i]` to `members[i + 1]`, by Lloyd's algorithm.

    `forms` are the factors of dy², dx² and dy dx in a thing's distance. `sums` is zeros, a row for each of a mask's.
    """
    for mask in range(len(bounds) - 1):
        first, things, pixels = members[mask], members[mask + 1] - members[mask], bounds[mask + 1] - bounds[mask]
        for _ in range(_ROUNDS):
            for i in range(bounds[mask], bounds[mask + 1]):
                best, least = first, np.inf
                for k in range(first, first + things):
                    dy, dx = y[i] - centres[k, 0], x[i] - centres[k, 1]
                    distance = forms[k, 0] * dy * dy + forms[k, 1] * dx * dx + forms[k, 2] * dy * dx
                    if distance < least:
                        best, least = k, distance
                owner[i] = best
                sums[best - first, 0] += y[i]
                sums[best - first, 1] += x[i]
                sums[best - first, 2] += 1
            for k in range(things):
                if sums[k, 2] == 0:  # it starts again from a pixel, which it then cannot lose
                    i = bounds[mask] + (2 * k + 1) * pixels // (2 * things)
                    sums[k, 0], sums[k, 1], sums[k, 2] = y[i], x[i], 1
                centres[first + k, 0], centres[first + k, 1] = sums[k, 0] / sums[k, 2], sums[k, 1] / sums[k, 2]
                sums[k, 0] = sums[k, 1] = sums[k, 2] = 0
