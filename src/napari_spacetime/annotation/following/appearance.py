"""What a thing and its surroundings look like: histograms of colour and texture, and examples of small patches."""

import numpy as np
from numba import float32

from napari_spacetime.annotation.following.filters import squared
from napari_spacetime.annotation.following.windows import interleaved, resample, scaling
from napari_spacetime.core.jit import kernel
from napari_spacetime.core.lanes import LANES, lesser, load, store
from napari_spacetime.core.planes import blur
from napari_spacetime.core.pyramid import pool

_BINS = 16
_TRAITS = 14
_EXAMPLES = 192
"""Patches kept of a thing from one frame. Twice as many are kept of its surroundings."""
_RENEWED = 0.15
"""The share of the recent appearance that each frame replaces."""


@kernel
def _bin(a: np.ndarray, b: np.ndarray, c: np.ndarray, out: np.ndarray) -> None:
    """The bin of each of three flat, finite arrays' values. Bins are narrowest round 0, and widen without end."""
    half, knee = float32(_BINS / 2 - 1e-3), float32(1.5)
    for n in range(len(out)):
        i = np.int32(half + half * a[n] / (knee + abs(a[n])))
        j = np.int32(half + half * b[n] / (knee + abs(b[n])))
        out[n] = (i * _BINS + j) * _BINS + np.int32(half + half * c[n] / (knee + abs(c[n])))


@kernel
def _count(bins: np.ndarray, mask: np.ndarray, out: np.ndarray, spare: np.ndarray) -> None:
    """Count flat `bins` inside and outside the soft `mask` into `out` (bins, 2), and blur. Both start at 0."""
    for n in range(len(bins)):
        out[bins[n], 0] += mask[n]
        out[bins[n], 1] += float32(1) - mask[n]
    flat = out.ravel()
    for step in (2, 2 * _BINS, 2 * _BINS**2):  # the outermost bins are nearly empty, so little wraps round
        before, own, after, mixed = flat[: -2 * step], flat[step:-step], flat[2 * step :], spare[: -2 * step]
        for n in range(len(own)):
            mixed[n] = float32(0.7) * own[n] + float32(0.15) * (before[n] + after[n])
        for n in range(len(own)):
            own[n] = mixed[n]


def binned(*planes: np.ndarray) -> np.ndarray:
    """Each pixel's bin in a histogram of one to three (y, x) planes of about unit spread."""
    flat = [np.ascontiguousarray(plane, np.float32).ravel() for plane in planes]
    out = np.empty(planes[0].shape, np.int32)
    _bin(*flat, *[np.zeros_like(flat[0])] * (3 - len(flat)), out.ravel())  # type: ignore[call-arg]
    return out


def counted(bins: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """(bins, 2): the histograms inside and outside a soft `mask`, in thousandths of its area."""
    out = np.zeros((_BINS**3, 2), np.float32)
    _count(bins.ravel(), np.ascontiguousarray(mask, np.float32).ravel(), out, np.empty(out.size, np.float32))
    out *= 1000 / (mask.sum() + np.float32(20))
    return out


def odds(bins: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """How much more often each pixel's bin is met inside than outside: half the logarithm, which is about -3 to 3."""
    return (0.5 * np.log((counts[:, 0] + 0.1) / (counts[:, 1] + 0.2))).take(bins)


def own_odds(bins: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """`odds` by the picture's own histograms, which tell whether a measure sets this thing apart at all."""
    return odds(bins, counted(bins, mask))


@kernel
def _nearest(traits: np.ndarray, examples: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` (n,) with the least of |e|² - 2 e·t. `traits` is (14, n), n a multiple of 16; rows are -2 e, |e|²."""
    count = traits.shape[1]
    for at in range(0, count, LANES):
        zero = load(traits, at) * 0
        least = zero + 1e4
        for e in range(len(examples)):
            distance = zero + examples[e, _TRAITS]
            for k in range(_TRAITS):
                distance = distance + load(traits, k * count + at) * examples[e, k]
            least = lesser(least, distance)
        store(out, at, least)


class Look:
    """The appearance of each pixel of a (channel, y, x) `picture` of about zero mean and unit spread.

    `centre` is where the thing is expected and `width` the root of its area, both in the picture's pixels.
    """

    def __init__(self, picture: np.ndarray, centre: np.ndarray, width: float) -> None:
        self.shape = picture.shape[1:]
        half = pool(picture, 2)
        near = blur(half, 2)
        slopes = np.stack(np.gradient(half[0]))
        detail = pool(np.abs(picture[0] - blur(picture[0])), 2)
        texture = 0.35 * np.log(blur(np.stack([squared(slopes), 4 * detail**2]), 2) + 0.003) + 1
        wide = blur(near[0], 8)
        traits = np.zeros((_TRAITS, *half.shape[1:]), np.float32)
        traits[: len(half)], traits[3 : 3 + len(half)] = half, 0.7 * near
        traits[6:8], traits[8:10], traits[10] = slopes, 0.7 * texture, 0.4 * wide
        traits[11] = (2 * np.arange(half.shape[1])[:, None] - centre[0]) / width
        traits[12] = (2 * np.arange(half.shape[2]) - centre[1]) / width
        traits[13] = half[0] - wide
        self._half = half.shape[1:]
        self.traits = np.zeros((_TRAITS, -(-half[0].size // LANES) * LANES), np.float32)
        """(14, n): colour, slope, texture and place of each patch of 2 × 2 pixels."""
        self.traits[:, : half[0].size] = traits.reshape(_TRAITS, -1)
        grain, ridge = self.enlarged(np.stack([texture[0], 3 * (near[0] - wide)]))
        self.grain = grain
        """The logarithm of the local contrast."""
        self.bins = [binned(picture[0], *(1.5 * picture[1:])), binned(blur(picture[0]), 1.5 * grain, ridge)]
        """Each pixel's bin by colour, and by texture."""

    def enlarged(self, planes: np.ndarray) -> np.ndarray:
        """Planes of patches as planes of pixels."""
        return resample(interleaved(planes), scaling(0.5), self.shape)

    def examples(self, mask: np.ndarray, share: float, random: np.random.Generator) -> list[np.ndarray]:
        """Some patches inside a soft `mask` and some outside it, as `_nearest` takes them."""
        inside, found = pool(mask, 2).ravel(), []
        for chosen, most in (inside > min(0.7, 0.9 * inside.max()), _EXAMPLES), (inside < 0.2, 2 * _EXAMPLES):
            places = np.flatnonzero(chosen)
            traits = self.traits[:, random.permutation(places)[: int(np.ceil(min(most, len(places)) * share))]].T
            found.append(np.column_stack([-2 * traits, (traits**2).sum(1)]))
        return found

    def distances(self, groups: list[np.ndarray]) -> np.ndarray:
        """(group, y, x): the logarithm of each pixel's distance from the nearest of each group of `examples`."""
        least = np.empty((len(groups), self.traits.shape[1]), np.float32)
        for examples, out in zip(groups, least, strict=True):
            _nearest(self.traits, np.ascontiguousarray(examples), out)
        least = (least + (self.traits**2).sum(0))[:, : np.prod(self._half)]
        return self.enlarged(np.log(least.clip(0, 50) + 0.03).reshape(-1, *self._half))


class Appearance:
    """What has been learnt of one thing: for good from the drawn frames, and for a while from the followed ones."""

    def __init__(self, look: Look, mask: np.ndarray) -> None:
        self._random = np.random.default_rng(0)
        self._drawn_counts = [counted(bins, mask) for bins in look.bins]
        self._recent_counts = list(self._drawn_counts)
        self._drawn = look.examples(mask, 1, self._random)
        self._recent = list(self._drawn)

    def add_drawn(self, look: Look, mask: np.ndarray) -> None:
        """Learn from another frame in which the thing was drawn."""
        self._drawn_counts = [
            0.7 * old + 0.3 * counted(bins, mask) for old, bins in zip(self._drawn_counts, look.bins, strict=True)
        ]
        self._drawn = [
            np.vstack(pair) for pair in zip(self._drawn, look.examples(mask, 0.5, self._random), strict=True)
        ]

    def add_followed(self, look: Look, mask: np.ndarray) -> None:
        """Learn from a frame in which the thing was found."""
        self._recent_counts = [
            old + _RENEWED * (counted(bins, mask) - old)
            for old, bins in zip(self._recent_counts, look.bins, strict=True)
        ]
        fresh = look.examples(mask, _RENEWED, self._random)
        self._recent = [
            np.vstack([new, old])[: _EXAMPLES * (1 + i)]
            for i, (new, old) in enumerate(zip(fresh, self._recent, strict=True))
        ]

    def cues(self, look: Look) -> dict[str, np.ndarray]:
        """For each pixel, how much it looks like the thing and how much like its surroundings."""
        drawn, drawn_ground, recent, recent_ground = look.distances([*self._drawn, *self._recent])
        return {
            "drawn colour": odds(look.bins[0], self._drawn_counts[0]),
            "drawn texture": odds(look.bins[1], self._drawn_counts[1]),
            "recent colour": odds(look.bins[0], self._recent_counts[0]),
            "recent texture": odds(look.bins[1], self._recent_counts[1]),
            "usual colour": (0.4 * np.log(self._drawn_counts[0][:, 0] + 0.1)).take(look.bins[0]),
            "drawn patch": drawn_ground - drawn,
            "recent patch": recent_ground - recent,
            "unlike drawn": drawn,
            "unlike recent": recent,
        }
