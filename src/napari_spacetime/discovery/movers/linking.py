"""Linking the blobs of successive frames into tracks, by the overlap of each blob with where a track is expected.

A box is a list of top, left, bottom and right. There are few in a frame, so plain Python is quicker than NumPy.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from operator import itemgetter

_BUCKET, _FEW = 64, 24
"""Nearby boxes are looked up in squares of this many pixels a side, if a frame has more than so many."""
_JUMP = 2.0
"""How many of its own lengths a thing may land from where it was expected."""
_AREA_CHANGE = 2.5
"""The factor by which its area may change over such a jump."""
_FRAGMENT_GAP = 0.3
"""A blob that no track expects is a part of a neighbour, if the gap is under this share of their width."""
_INSIDE = 0.4
"""The share of a box that has to lie in another for it to count as part of that one."""
_MIN_AGE = 3
"""Frames for which a track must be seen apart to keep its label when it meets another. A fragment rejoins sooner."""
_MIN_SHARE, _MIN_AGE_IF_SMALL = 0.12, 12
"""With less than this share of the other's area it may be a hand or a foot, and needs so many frames."""
_HIDDEN_AREA = 1.15
"""A blob up to this many times the area of its largest track shows nothing of the others in it."""
_VELOCITY_WEIGHT = 0.5
"""The weight of the latest step in a track's velocity."""


@dataclass(eq=False)
class _Track:
    number: int
    box: list[float]
    area: float
    velocity: list[float] = field(default_factory=lambda: [0.0, 0.0])
    age: int = 1
    unseen: int = 0
    in_pieces: int = 0
    """The frames for which it has been several blobs. Pieces that stay apart are things of their own."""

    def shift(self, axis: int, distance: float) -> None:
        self.box[axis] += distance
        self.box[axis + 2] += distance


class Linker:
    """Gives each blob to the track or tracks that it shows. Call `add` for each frame in order.

    `patience` is the number of frames for which a track that is out of sight is awaited.
    """

    def __init__(self, patience: int) -> None:
        self.patience = patience
        self._tracks: list[_Track] = []
        self._parents: list[int] = []

    def add(self, blobs: list[list[int]]) -> list[list[list[float]]]:
        """For each blob (a box and an area), its tracks as rows of a number and a box."""
        for track in self._tracks:
            (top, left, bottom, right), (down, across) = track.box, track.velocity
            track.box = [top + down, left + across, bottom + down, right + across]
            track.unseen += 1
        owners: list[list[_Track]] = [[] for _ in blobs]
        pairs = sorted(self._pairs(blobs), key=itemgetter(0), reverse=True) if blobs else []
        matched: dict[_Track, int] = {}
        for score, track, i in pairs:
            if track in matched or score == -math.inf:
                continue
            # A track whose box lies in a blob that is taken has met another there, and has not jumped elsewhere.
            if not owners[i] or (score > 0 and _share(track.box, blobs[i]) > _INSIDE):
                owners[i].append(track)
                matched[track] = i
        whole = {i: list(blobs[i]) for i in matched.values()}
        fragments = {}
        for _, track, i in pairs:
            if not owners[i] and i not in fragments and track in matched:
                main = whole[matched[track]]
                own = blobs[matched[track]]
                parted = track.in_pieces > self.patience and blobs[i][4] > _MIN_SHARE * own[4]
                if not parted and _gap(blobs[i], own) < _FRAGMENT_GAP * math.sqrt(own[4] + blobs[i][4]):
                    fragments[i] = track
                    main[:] = *map(min, main[:2], blobs[i]), *map(max, main[2:4], blobs[i][2:]), main[4] + blobs[i][4]
        broken = set(fragments.values())
        for track in matched:
            track.in_pieces = track.in_pieces + 1 if track in broken else 0
        for i, blob in whole.items():
            owners[i] = self._update(owners[i], blob)
        self._tracks = [t for t in self._tracks if t.unseen <= self.patience and self._parents[t.number] == t.number]
        for i, blob in enumerate(blobs):
            if i in fragments:
                owners[i] = [fragments[i]]
            elif not owners[i]:
                owners[i] = [_Track(len(self._parents), list(blob[:4]), blob[4])]
                self._parents.append(len(self._parents))
                self._tracks += owners[i]
        return [[[track.number, *track.box] for track in tracks] for tracks in owners]

    def labels(self) -> list[int]:
        """The label of each track number, from 1 in order of appearance. A track that was a part of another has its."""
        labels: dict[int, int] = {}
        return [labels.setdefault(self._root(number), len(labels) + 1) for number in range(len(self._parents))]

    def _root(self, number: int) -> int:
        while self._parents[number] != number:
            number = self._parents[number]
        return number

    def _pairs(self, blobs: list[list[int]]) -> list[tuple[float, _Track, int]]:
        """Tracks and the blobs near them, with a score.

        It is the boxes' intersection over union, or negative for a jump, or minus infinity for a mere neighbour.
        """
        buckets = defaultdict(list)
        for i, blob in enumerate(blobs if len(blobs) > _FEW else ()):
            for key in _buckets(blob, 0):
                buckets[key].append(i)
        pairs = []
        for track in self._tracks:
            (top, left, bottom, right), reach = track.box, _JUMP * math.sqrt(track.area)
            near = (
                sorted({i for key in _buckets(track.box, reach) for i in buckets.get(key, ())})
                if buckets
                else range(len(blobs))
            )
            for i in near:
                up, west, down, east, area = blobs[i]
                if west > right + reach or east < left - reach or up > bottom + reach or down < top - reach:
                    continue
                # How far the boxes overlap along each axis; a gap is negative. Calls to min and max would cost more.
                rows = (bottom if bottom < down else down) - (top if top > up else up)
                columns = (right if right < east else east) - (left if left > west else west)
                if rows > 0 and columns > 0:
                    union = (bottom - top) * (right - left) + (down - up) * (east - west) - rows * columns
                    pairs.append((rows * columns / union, track, i))
                elif (gap := math.hypot(rows * (rows < 0), columns * (columns < 0))) < reach:
                    alike = 1 / _AREA_CHANGE < area / track.area < _AREA_CHANGE
                    pairs.append((-gap / reach - track.unseen if alike else -math.inf, track, i))
        return pairs

    def _update(self, tracks: list[_Track], blob: list[int]) -> list[_Track]:
        """Move the tracks that share a blob onto it, and return those that are things of their own."""
        main = max(tracks, key=lambda track: (track.age >= _MIN_AGE, track.area)) if len(tracks) > 1 else tracks[0]
        kept = []
        for track in tracks:
            if track is main or track.age >= (_MIN_AGE if track.area > _MIN_SHARE * main.area else _MIN_AGE_IF_SMALL):
                kept.append(track)
            else:
                self._parents[track.number] = main.number
        if len(kept) == 1:
            weight = (1 if main.age == 1 else _VELOCITY_WEIGHT) / main.unseen
            for axis in range(2):
                main.velocity[axis] += weight * (blob[axis] + blob[axis + 2] - main.box[axis] - main.box[axis + 2]) / 2
            main.box, main.area, main.age, main.unseen = list(blob[:4]), blob[4], main.age + 1, 0
            return kept
        # Tracks that overlap keep their sizes and velocities. They lie within the blob, and one touches each side.
        for axis in range(2):
            low, high = blob[axis], blob[axis + 2]
            for side, edge, outermost in ((axis, low, min), (axis + 2, high, max)):
                places = [track.box[side] for track in kept]
                place = outermost(places)
                kept[places.index(place)].shift(axis, edge - place)
            for track in kept:
                before, after = low - track.box[axis], high - track.box[axis + 2]
                if before > 0 or after < 0:
                    track.shift(axis, (before > 0) * before + (after < 0) * after)
        for track in kept:
            if track is main or blob[4] > _HIDDEN_AREA * main.area:
                track.unseen = 0
        return kept


_Box = list[float] | list[int]


def _buckets(box: _Box, margin: float) -> list[tuple[int, int]]:
    rows = range(int((box[0] - margin) // _BUCKET), int((box[2] + margin) // _BUCKET) + 1)
    columns = range(int((box[1] - margin) // _BUCKET), int((box[3] + margin) // _BUCKET) + 1)
    return [(row, column) for row in rows for column in columns]


def _overlap(a: _Box, b: _Box) -> tuple[float, float]:
    """The rows and the columns that two boxes share; a gap is negative. Calls to min and max would cost more."""
    return (
        (a[2] if a[2] < b[2] else b[2]) - (a[0] if a[0] > b[0] else b[0]),
        (a[3] if a[3] < b[3] else b[3]) - (a[1] if a[1] > b[1] else b[1]),
    )


def _share(part: _Box, whole: _Box) -> float:
    """The share of `part` that lies in `whole`."""
    rows, columns = _overlap(part, whole)
    return (rows > 0 and columns > 0) * rows * columns / ((part[2] - part[0]) * (part[3] - part[1]))


def _gap(a: _Box, b: _Box) -> float:
    rows, columns = _overlap(a, b)
    return math.hypot(rows * (rows < 0), columns * (columns < 0))
