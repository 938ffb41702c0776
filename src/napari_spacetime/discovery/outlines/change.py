"""Where one picture shows something that another does not: without shadows or camouflage holes, with real holes."""

import math
from typing import Literal

import numpy as np

from napari_spacetime.core.jit import kernel
from napari_spacetime.core.planes import blur, dilate, erode, quantile
from napari_spacetime.discovery.images.masks import close, count_walls, fill_holes, without_specks
from napari_spacetime.discovery.images.planes import DARK, Photometry, distance, texture_plane

SHADE_GAINS = (0.52, 3.0)
"""The gains that a soft shadow or a glow may have."""
TINT, _ANY_TINT = 0.12, 0.4
"""Soft light changes all colours by one gain, to this share of the difference that it makes; a reflection to that."""
OLD_EDGE = 0.15
"""The share of the squared slope of the scene's own edges that may pass for a new edge."""
OUTLINE_LEVEL = 0.42
"""Optics spread an edge. The outline lies where the difference has risen to this share of its height nearby."""
BRIDGE = 0.6
"""Faint differences join a thing where they lie in a gap up to twice this share of the smallest object's side."""
STRONG = 2.5
"""The tolerances from which a difference counts however thin it is,"""
_STRONG_EDGE = 1.2
"""if it is also so many times the scene's own range of levels there."""
_PENUMBRA, _LEAST_EDGE = 0.3, 0.7
"""Over two pixels, a soft shadow deepens by less than this share of its depth, or than so many tolerances."""
_FAINT_NOISES, _FAINT_RANGE = 3.0, (0.15, 0.6)
"""A difference is faint from so many times the usual one, kept within these shares of the tolerance."""
_TEXTURE_PASSES, _SAME_TEXTURE = 6, 0.5
"""The blur over which fine texture is compared, and the correlation from which it is the same."""
_TEXTURE_NOISES, _TEXTURE_FLOOR = 4.0, 0.05
"""Fine texture has so many times the power of the calmest differences, and this share of the floor as its amplitude."""


def changed(
    picture: np.ndarray,
    ground: np.ndarray,
    tolerance: np.ndarray,
    photometry: Photometry,
    *,
    retextured: np.ndarray | None = None,
    ignore: Literal["nothing", "soft light", "all light"] = "soft light",
) -> np.ndarray:
    """The (y, x) mask of things in `picture` that are not in `ground`. Both are smoothed; NaN is unchanged.

    Where `retextured`, even a faint difference counts. "all light" is whatever has the colour of a shadow, a
    reflection or a glow, however sharp its edges.
    """
    apart, shade = np.fmax(distance(picture, ground), 0), np.zeros(tolerance.shape, bool)
    differs = apart > tolerance
    if not differs.any():
        return differs
    near = dilate(apart, photometry.passes + 1)
    if ignore != "nothing":
        ramp = _PENUMBRA * dilate(near, 2) if ignore == "soft light" else np.full_like(apart, np.inf)
        hue = TINT if ignore == "soft light" else _ANY_TINT
        _shade(picture, ground, tolerance, apart, ramp, hue, photometry.saturated, shade)

    # Camouflage is rarely perfect: it differs a little, where the ground seen through a real gap does not at all.
    calm = (apart[::3, ::3] / tolerance[::3, ::3])[~differs[::3, ::3]]
    calm = calm[calm > 0]
    faint = apart > tolerance * float(np.clip(_FAINT_NOISES * quantile(calm, 0.5), *_FAINT_RANGE))
    solid = differs & ~shade
    solid = without_specks(solid if retextured is None else solid | retextured & faint, photometry.min_area / 2)
    if not solid.any():
        return solid
    # A plain grey thing looks like shade inside, but ends in a sharp rim where a shadow fades out.
    walls = count_walls(solid[None], faint[None])[0]
    mask = solid | (walls == 4) | (walls == 3) & differs
    reach = round(math.sqrt(photometry.min_area) * BRIDGE)
    mask = close(mask | (close(mask, reach) & faint), 1)
    mask = fill_holes(mask[None].copy(), faint[None], photometry.min_area / 2)[0]

    # Smoothing and optics spread an edge; the outline lies where the difference has risen about halfway.
    rim = mask & ~erode(mask, photometry.passes + 1)
    halo = apart < OUTLINE_LEVEL * near
    if retextured is not None:  # here contrast varies from pixel to pixel, so only the nearest ones are a guide
        halo &= ~retextured | (apart < OUTLINE_LEVEL * dilate(apart, photometry.passes))
    mask = close(mask & ~(rim & halo), 1)
    # A thread is a contact shadow if it is faint, and a shifted edge of the scene if it follows one.
    plane = texture_plane(ground)
    plain = apart > np.maximum(STRONG * tolerance, _STRONG_EDGE * (dilate(plane, 2) - erode(plane, 2)))
    return mask & (dilate(erode(mask, 2), 3) | dilate(plain, 1))


def new_texture(picture: np.ndarray, ground: np.ndarray, photometry: Photometry) -> np.ndarray:
    """Where both pictures have fine texture and it is not the same, which no light brings about."""
    planes = np.stack([texture_plane(picture), texture_plane(ground)])
    one, other = planes - blur(planes, 2)
    power, other_power, cross = blur(np.stack([one * one, other * other, one * other]), _TEXTURE_PASSES)
    mismatch = (power + other_power - 2 * cross)[::2, ::2]
    mismatch = mismatch[mismatch > 1e-12]
    least = max(_TEXTURE_NOISES * quantile(mismatch, 0.2), (_TEXTURE_FLOOR * photometry.floor) ** 2)
    return (np.minimum(power, other_power) > least) & (cross < _SAME_TEXTURE * np.sqrt(power * other_power))


def texture_kept(picture: np.ndarray, ground: np.ndarray, mask: np.ndarray) -> float:
    """The correlation of two pictures' slopes within a mask: near 1 under a shadow or a lamp."""
    one, other = (np.array(np.gradient(texture_plane(planes)))[:, mask] for planes in (picture, ground))
    return float(np.sum(one * other) / (np.sum(np.hypot(*one) * np.hypot(*other)) + 1e-12))


@kernel
def _shade(
    picture: np.ndarray,
    ground: np.ndarray,
    tolerance: np.ndarray,
    apart: np.ndarray,
    ramp: np.ndarray,
    hue: float,
    white: np.float32,
    out: np.ndarray,
) -> None:
    """Mark the differences that a gain explains.

    The gain must be the same in all planes, to the share `hue` of the difference, and add no steeper edge than `ramp`.
    `picture` and `ground` are (c, y, x), the other arrays (y, x), and `out` holds False. Over `white` is clipped.
    """
    count, height, width = picture.shape
    a, b = picture[count // 2], ground[count // 2]
    for y in range(height):
        up, down = max(y - 1, 0), min(y + 1, height - 1)
        for x in range(width):
            if not apart[y, x] > tolerance[y, x]:
                continue
            gain = (a[y, x] + DARK) / (b[y, x] + DARK)
            if not SHADE_GAINS[0] < gain < SHADE_GAINS[1]:
                continue
            tint = 0.0
            for c in range(count):
                if max(picture[c, y, x], ground[c, y, x]) < white:
                    tint = max(tint, abs(picture[c, y, x] - gain * ground[c, y, x]))
            left, right = max(x - 1, 0), min(x + 1, width - 1)
            across, along = b[y, right] - b[y, left], b[down, x] - b[up, x]
            sideways, downward = a[y, right] - a[y, left], a[down, x] - a[up, x]
            new = min(
                (sideways - gain * across) ** 2 + (downward - gain * along) ** 2,
                (sideways - across) ** 2 + (downward - along) ** 2,
            )
            steepest = max(_LEAST_EDGE * tolerance[y, x], ramp[y, x] if gain < 1 or ramp[y, x] == np.inf else 0.0)
            smooth = new < steepest**2 + OLD_EDGE * (across**2 + along**2)
            out[y, x] = smooth and tint < 0.5 * tolerance[y, x] + hue * apart[y, x]
