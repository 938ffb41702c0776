"""Pictures that are stored one by one, put on axes of time, channel and plane.

Every such format has the same rule for what is missing: a time point counts if it has all its pictures.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from napari_spacetime.core.geometry import Geometry
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.faults import name_some
from napari_spacetime.io.formats.stack import Stack, check_series, picture_reader


class Place(NamedTuple):
    """Where a picture belongs: the name of its series, and the numbers of its time point, channel and plane."""

    series: str = ""
    t: int = 0
    c: int = 0
    z: int = 0


class PictureSeries:
    """One series among a file's `pictures`, each of which is whatever the format needs to read it.

    Series are counted in the order in which they first appear. `channels` has the channels' names, by number.
    """

    def __init__(self, pictures: Mapping[Place, Any], series: int, channels: Sequence[str] = ()) -> None:
        def channel_name(c: int) -> str:
            return channels[c] if 0 <= c < len(channels) else ""

        positions: dict[str, list[Place]] = {}
        for place in pictures:
            positions.setdefault(place.series, []).append(place)
        found: list[tuple[str, list[Place]]] = []
        for name, places in positions.items():
            if 2 * len(_whole_frames(places)) >= len({place.t for place in places}):
                found.append((name, places))
                continue
            # Channels that were taken at different rates, or with different planes, share no grid.
            for c in sorted({place.c for place in places}):
                own = [place for place in places if place.c == c]
                found.append((f"{name} {channel_name(c) or f'channel {c}'}".strip(), own))
        check_series(series, len(found))
        self.series_names, places = tuple(name for name, _ in found), found[series][1]
        self.frames = _whole_frames(places)
        """The numbers of the time points that have all their pictures."""
        if not self.frames:
            raise SpacetimeError("No time point has a picture of every channel and plane.")
        cs, zs = sorted({place.c for place in places}), sorted({place.z for place in places})
        ordered = (pictures[Place(places[0].series, *at)] for at in product(self.frames, cs, zs))
        self.pictures = np.fromiter(ordered, object).reshape(len(self.frames), len(cs), len(zs))
        """(t, c, z)."""
        self._channels = tuple(map(channel_name, cs))
        self._left_out = sorted({place.t for place in places} - set(self.frames))

    def stack(
        self,
        read_picture: Callable[[Any], np.ndarray],
        geometry: Geometry,
        seconds_of: Callable[[Any], float | None] | None = None,
        picture_axes: str = "yxs",
    ) -> Stack:
        """Read the first picture, which decides size and type, and describe the series.

        `read_picture` must be thread-safe. A picture's time stamp, from `seconds_of`, wins over the rate that
        `geometry` states. A grey picture has the first two of `picture_axes`.
        """
        pictures, first = self.pictures, read_picture(self.pictures.flat[0])
        note = f"Time points that lack a channel or a plane are left out: {name_some(self._left_out)}."
        notes = (note,) if self._left_out else ()
        shape, axes = pictures.shape + first.shape, "tcz" + picture_axes[: first.ndim]
        read, timed = picture_reader(pictures, read_picture), self._timed(geometry, seconds_of)
        return Stack(read, shape, first.dtype, axes, timed, self._channels, self.series_names, notes)

    def _timed(self, geometry: Geometry, seconds_of: Callable[[Any], float | None] | None) -> Geometry:
        """Without time stamps, a time point that is missing is still a gap."""
        if seconds_of and seconds_of(self.pictures.flat[0]) is not None:
            stamps = np.array([seconds_of(picture) for picture in self.pictures[:, 0, 0]], float)
            if (measured := replace(geometry, fps=None).with_times(stamps)).fps:
                return measured
        if self.frames[-1] - self.frames[0] < len(self.frames):
            return geometry
        counted = geometry.with_times(np.divide(self.frames, geometry.fps or 1))
        return counted if geometry.fps else replace(counted.with_rate(1), fps=None)


def _whole_frames(places: list[Place]) -> list[int]:
    needed = len({place.c for place in places}) * len({place.z for place in places})
    return sorted(t for t, count in Counter(place.t for place in places).items() if count == needed)
