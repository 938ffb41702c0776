"""The tracker's loops over pixels, pairs and tracks. It runs frame after frame on one thread, so they must be quick.

No kernel checks its bounds. `pixels` are flat positions in a frame, in rising order, and `state` has the dtype `STATE`.
"""

import math

import numpy as np

from napari_spacetime.core.jit import inlined, kernel

STATE = np.dtype(
    [(name, int) for name in ("tracklet", "track", "seen", "missed")]
    + [(name, float) for name in ("area", "y", "x", "yy", "yx", "xx", "vy", "vx")]
)
"""A track: the frames in which it was seen, and since then; its area, centre and covariance; and its velocity."""
AREA, Y, X, YY, YX, XX = range(6)
"""The columns of an array of shapes."""

_COASTING = 0.3
"""The share of the distance that a hidden thing should have covered by which it may be elsewhere."""
_AHEAD = 0.6
"""The chance that a thing keeps its course. Otherwise it stops."""
_SHARED_TRUST = 0.15
"""A shared detection says little of each one's shape and course, so they are mostly remembered."""
_LEAST_GAIN = 0.35
"""What the newest step counts for in the velocity of an old track."""
_PIXEL_VARIANCE = 0.25


@inlined
def _distance(y: float, x: float, yy: float, yx: float, xx: float) -> float:
    """The squared Mahalanobis length of (y, x)."""
    return (xx * y * y - 2 * yx * y * x + yy * x * x) / (yy * xx - yx * yx)


@kernel
def measure_shapes(pixels: np.ndarray, numbers: np.ndarray, width: int, shapes: np.ndarray) -> None:
    """Fill the zeroed (n, 6) `shapes`, each from the `pixels` that have its number."""
    start = 0
    while start < len(pixels):
        n, y, stop = numbers[start], pixels[start] // width, start + 1
        left = pixels[start] - y * width
        end = min(len(pixels), start + width - left)
        while stop < end and numbers[stop] == n and pixels[stop] - pixels[start] == stop - start:
            stop += 1
        run = float(stop - start)
        x, start = left + (run - 1) / 2, stop
        shapes[n, AREA] += run
        shapes[n, Y] += run * y
        shapes[n, X] += run * x
        shapes[n, YY] += run * (y * y + _PIXEL_VARIANCE)
        shapes[n, YX] += run * y * x
        shapes[n, XX] += run * (x * x + (run * run - 1) / 12 + _PIXEL_VARIANCE)
    for n in range(len(shapes)):
        area = shapes[n, AREA] or 1.0
        cy, cx = shapes[n, Y] / area, shapes[n, X] / area
        shapes[n, Y], shapes[n, X] = cy, cx
        shapes[n, YY] = shapes[n, YY] / area - cy * cy
        shapes[n, YX] = shapes[n, YX] / area - cy * cx
        shapes[n, XX] = shapes[n, XX] / area - cx * cx


@kernel
def list_flows(picture: np.ndarray, sources: np.ndarray, numbers: np.ndarray, count: int, out: np.ndarray) -> int:
    """List the runs of pixels that flow from a track to one of `count` detections, and return their number.

    The flat `picture` has the track of each pixel in the last frame, or -1. `out` (2, pixels) gets the pair, as
    `track * count + detection`, and the length of the run.
    """
    runs, last, length = 0, -1, 0
    for k in range(len(sources)):
        pair = picture[sources[k]] * count + numbers[k]
        if pair >= 0:
            if pair != last:
                out[0, runs], runs, last, length = pair, runs + 1, pair, 0
            length += 1
            out[1, runs - 1] = length
    return runs


@kernel
def score_pairs(
    state: np.ndarray, shapes: np.ndarray, pairs: np.ndarray, overlaps: np.ndarray, constants: tuple[float, ...],
    out: np.ndarray,
) -> None:  # fmt: skip
    """Fill `out` with how well the tracks and detections of `pairs`, as in `list_flows`, match. It is 0 if too little.

    `constants` are the first six of `Tracking`, with `wander` times the tracker's error.
    """
    overlap, reach, wander, size, least_match, least_return = constants
    for k in range(len(pairs)):
        track, n = state[pairs[k] // len(shapes)], pairs[k] % len(shapes)
        missed, area = float(track.missed), shapes[n, AREA]
        coasted = _COASTING * (missed - 1)
        doubt = wander * missed + coasted * coasted * (track.vy * track.vy + track.vx * track.vx)
        yy, xx = reach * (track.yy + shapes[n, YY]) / 2 + doubt, reach * (track.xx + shapes[n, XX]) / 2 + doubt
        yx, y, x = reach * (track.yx + shapes[n, YX]) / 2, shapes[n, Y] - track.y, shapes[n, X] - track.x
        ahead = _distance(y - track.vy * missed, x - track.vx * missed, yy, yx, xx)
        near = _AHEAD * math.exp(-ahead / 2) + (1 - _AHEAD) * math.exp(-_distance(y, x, yy, yx, xx) / 2)
        unlike = abs(math.log(area / track.area)) * (size / 3 if missed > 2 else size)
        union = area + track.area - overlaps[k]
        score = near * math.exp(-unlike) / missed**0.2 + overlap * overlaps[k] / (union if union > area else area)
        out[k] = score if score > (least_return if missed > 1 else least_match) else 0.0


@kernel
def draw_tracks(
    pixels: np.ndarray, numbers: np.ndarray, width: int, holders: np.ndarray, others: np.ndarray, state: np.ndarray,
    centres: np.ndarray, picture: np.ndarray, out: np.ndarray, met: np.ndarray,
) -> int:  # fmt: skip
    """Give each pixel to a track, in the flat `picture` of -1s, and return the number of contacts between tracks.

    `holders` has a track for each detection, and `others` the next track that shares the same one, or -1. Of those, a
    pixel goes to the one whose shape, at its (y, x) in `centres`, reaches it best. `out` (2, pixels) gets each
    pixel's track and tracklet, and `met` (2, 2 * pixels) the two tracks of each contact.
    """
    contacts, y, k = 0, 0, 0
    while k < len(pixels):
        at, n = pixels[k], numbers[k]
        while at >= (y + 1) * width:
            y += 1
        x, first = at - y * width, holders[n]
        own, left, shared = first, picture[at - 1] if x else -1, others[first] >= 0
        tracklet, shift, end = state[own].tracklet, at - k, min(len(pixels), k + width - x)
        while k < end and numbers[np.uint64(k)] == n and pixels[np.uint64(k)] == k + shift:  # along one run
            if shared:
                other, best = first, np.inf
                while other >= 0:
                    track = state[np.uint64(other)]
                    distance = _distance(y - centres[other, 0], x - centres[other, 1], track.yy, track.yx, track.xx)
                    if distance < best:
                        best, own, tracklet = distance, other, track.tracklet
                    other = others[np.uint64(other)]
            picture[np.uint64(k + shift)], out[0, np.uint64(k)], out[1, np.uint64(k)] = own, own, tracklet
            above = picture[np.uint64(k + shift - width)] if y else -1
            if left != own and left >= 0:
                met[0, contacts], met[1, contacts], contacts = left, own, contacts + 1
            if above != own and above >= 0:
                met[0, contacts], met[1, contacts], contacts = above, own, contacts + 1
            left, k, x = own, k + 1, x + 1
    return contacts


@kernel
def learn(state: np.ndarray, seen: np.ndarray, shapes: np.ndarray, alone: np.ndarray, errors: np.ndarray) -> None:
    """Update the tracks `seen` from their new `shapes`. `alone` says which had a detection to themselves.

    `errors` gets the squared error of each one's predicted step, or -1 for a new track.
    """
    for n in range(len(seen)):
        track, trust, area = state[seen[n]], 1.0, shapes[n, AREA]
        errors[n] = -1.0
        if track.seen:
            dy = (shapes[n, Y] - track.y) / track.missed - track.vy
            dx = (shapes[n, X] - track.x) / track.missed - track.vx
            errors[n], trust = dy * dy + dx * dx, 1.0 if alone[n] else _SHARED_TRUST
            # The centre of a thing that is going out of sight does not move as the thing does.
            gain = _LEAST_GAIN * math.exp(-4 * abs(math.log(area / track.area)))
            gain = trust * (gain if gain * track.seen > 1 else 1 / track.seen)
            track.vy, track.vx = track.vy + gain * dy, track.vx + gain * dx
        track.area += trust * (area - track.area)
        track.yy += trust * (shapes[n, YY] - track.yy)
        track.yx += trust * (shapes[n, YX] - track.yx)
        track.xx += trust * (shapes[n, XX] - track.xx)
        track.y, track.x, track.missed, track.seen = shapes[n, Y], shapes[n, X], 0, track.seen + 1
