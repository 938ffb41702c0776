"""Where one picture shows something that another does not: without shadows or camouflage holes, with real holes."""

import math

import numpy as np

from napari_spacetime.core.jit import kernel
from napari_spacetime.discovery.pictures import Scale
from napari_spacetime.discovery.raster import close, components, dilate, erode, select, without_specks

_SHADE = (0.45, 1.6)
"""The gains that a shadow or a glow may have."""


def changed(picture: np.ndarray, ground: np.ndarray, tolerance: np.ndarray, scale: Scale) -> np.ndarray:
    """The (y, x) mask of things in `picture` that are not in `ground`. Both are smoothed; NaN is unchanged."""
    apart, shade = np.empty(tolerance.shape, np.float32), np.empty(tolerance.shape, bool)
    _compare(picture, ground, tolerance, np.empty((4, tolerance.shape[1]), np.float32), apart, shade)
    differs = apart > tolerance
    mask = without_specks(differs & ~shade, scale.min_area / 4)
    if not mask.any():
        return mask
    mask |= _enclosed(differs & shade, mask)

    # Camouflage is rarely perfect: it differs a little, where the ground seen through a real gap does not at all.
    calm = (apart / tolerance)[::3, ::3][~mask[::3, ::3]]
    calm = calm[calm > 0]
    faint = apart > tolerance * (np.clip(3 * np.median(calm), 0.15, 0.6) if calm.size else 0.15)
    reach = round(math.sqrt(scale.min_area) * 0.6)
    mask = close(mask | (close(mask, reach) & faint), 1)
    labels, areas = components(~mask)
    holes = (areas < scale.min_area / 2) | (np.bincount(labels[faint], minlength=len(areas)) > 0.5 * areas)
    holes[np.r_[0, labels[0], labels[-1], labels[:, 0], labels[:, -1]]] = False
    mask |= holes.take(labels)

    # Smoothing and optics spread an edge; the outline lies where the difference has risen about halfway.
    rim = mask & ~erode(mask, scale.passes + 1)
    return close(mask & ~(rim & (apart < 0.42 * dilate(apart, scale.passes + 1))), 1)


def _enclosed(shade: np.ndarray, solid: np.ndarray) -> np.ndarray:
    """A plain grey thing looks like shade inside, but ends in a sharp rim where a shadow fades out."""
    labels, areas = components(shade)
    held = np.bincount(labels[shade & dilate(solid, 1)], minlength=len(areas))
    loose = np.bincount(labels[shade & dilate(~(shade | solid), 1)], minlength=len(areas))
    return select(labels, shade, held > 2 * loose)


@kernel
def _compare(
    picture: np.ndarray,
    ground: np.ndarray,
    tolerance: np.ndarray,
    lines: np.ndarray,
    apart: np.ndarray,
    shade: np.ndarray,
) -> None:
    """The largest difference in any plane, and whether a gain that is smooth and the same in all planes explains it."""
    count, height, width = picture.shape
    a, b, zero = picture[count // 2], ground[count // 2], np.float32(0)
    for y in range(height):
        row = apart[y]
        for x in range(width):
            row[x] = zero
        for c in range(count):
            one, other = picture[c, y], ground[c, y]
            for x in range(width):
                gap = abs(one[x] - other[x])
                row[x] = gap if gap > row[x] else row[x]
        up, down = max(y - 1, 0), min(y + 1, height - 1)
        for x in range(width):
            shade[y, x] = False
            if not row[x] > tolerance[y, x]:
                continue
            gain = (a[y, x] + 0.01) / (b[y, x] + 0.01)
            if not _SHADE[0] < gain < _SHADE[1]:
                continue
            tint = 0.0
            for c in range(count):
                tint = max(tint, abs(picture[c, y, x] - gain * ground[c, y, x]))
            left, right = max(x - 1, 0), min(x + 1, width - 1)
            across, along = b[y, right] - b[y, left], b[down, x] - b[up, x]
            new = (a[y, right] - a[y, left] - gain * across) ** 2 + (a[down, x] - a[up, x] - gain * along) ** 2
            smooth = new < (0.7 * tolerance[y, x]) ** 2 + 0.06 * (across**2 + along**2)
            shade[y, x] = smooth and tint < 0.5 * tolerance[y, x] + 0.1 * row[x]
