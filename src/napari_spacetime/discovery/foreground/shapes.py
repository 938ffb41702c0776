"""From cells that differ to whole things, and from those to pixels."""

import math

import numpy as np
from numpy import float32, int64, uint64

from napari_spacetime.core.jit import kernel
from napari_spacetime.core.planes import dilate
from napari_spacetime.discovery.foreground.compare import FAINT, SAME, SHADE, SOLID, STRONG, on_tone
from napari_spacetime.discovery.images.cells import Grid, dilate_square, erode_square
from napari_spacetime.discovery.images.masks import count_walls, fill_holes
from napari_spacetime.discovery.images.planes import larger
from napari_spacetime.discovery.images.runs import find_blobs
from napari_spacetime.discovery.outlines.change import BRIDGE, OUTLINE_LEVEL

_WEAK_AREA, _STRONG_SHARE = 2.0, 0.1
"""A thing with less than this share of strong cells needs so many times the area of the smallest object."""
_FULL, _GAP = 0.3, 0.25
"""Where things fill the first share of a frame, a cell that differs by under the second share of one nearby is a gap
between them, tinted by their blur, more often than it is camouflage."""
_RIM = 0.9
"""The share of a wobbling object's rim that lies within reach of it."""
_LEAST_COVER = 0.2
"""A cell on the outline that differs by less than this share of its neighbours, in tolerances, is left out whole."""
_PLAIN = 2.0
"""The difference, in tolerances, from which single pixels can be judged."""


def clean_masks(grid: Grid, kinds: np.ndarray, differences: np.ndarray, sway: np.ndarray) -> np.ndarray:
    """(n, rows, columns) masks from the `kinds` of cells: without specks and shadows, and with camouflage filled in.

    What lies within the `sway` of objects that wobble is their own rim.
    """
    solid = kinds >= SOLID
    blobs = find_blobs(solid)
    blobs.flip(blobs.areas < grid.min_area / 2, solid)
    if not solid.any():
        return solid
    # A plain grey thing looks like shade inside, but ends in a sharp rim where a shadow fades out.
    faint = kinds != SAME
    for n, frame in enumerate(solid):
        if np.count_nonzero(frame) > _FULL * frame.size:
            faint[n] &= (kinds[n] > FAINT) | (differences[n] > _GAP * dilate(differences[n], 2))
    masks = solid | (count_walls(solid, faint) + (kinds >= SHADE) >= 4)
    reach = max(round(BRIDGE * math.sqrt(grid.min_area)), 1)
    masks |= erode_square(dilate_square(masks, reach), reach) & faint
    fill_holes(masks, faint, grid.min_area)
    # A thread is a contact shadow or a shifted edge of the scene, unless it differs strongly.
    strong = kinds == STRONG
    masks &= dilate_square(erode_square(masks, 1), 1) | strong
    blobs = find_blobs(masks)
    small = blobs.areas < _WEAK_AREA * grid.min_area
    dropped = small & (blobs.count(strong, small) < _STRONG_SHARE * blobs.areas) | (blobs.areas < grid.min_area / 2)
    if sway.any():
        dropped |= blobs.count(sway, ~dropped) > _RIM * blobs.areas
    blobs.flip(dropped, masks)
    return masks


@kernel
def draw_pixels(
    out: np.ndarray,
    side: int,
    mask: np.ndarray,
    near: np.ndarray,
    inner: np.ndarray,
    kinds: np.ndarray,
    difference: np.ndarray,
    tolerance: np.ndarray,
    values: np.ndarray,
    black: np.float32,
    gain: np.float32,
    relighting: np.ndarray,
    offset: np.float32,
    tone: np.ndarray,
    scene: np.ndarray,
    motion: np.ndarray,
) -> None:
    """Draw some frames' `mask` of cells into `out`, which holds zeros. Only along outlines are single pixels compared.

    `near` and `inner` are the mask one cell wider and narrower. An outline whose `difference` is near the `tolerance`
    follows the cells. `values`, `black` and `gain` are the frames, from `Grid.pixels`. `relighting` (a factor for each
    plane and cell), `offset` and `tone` bring them to the light of `scene`, which they show displaced by `motion`.
    Nothing is checked: `out` and `scene` must have the frames' shape, with at least `side` pixels for each cell.
    """
    # Unsigned indices spare numba's tests for negative ones, and `while` keeps it from vectorising loops of two turns.
    rows, columns, step = uint64(mask.shape[1]), uint64(mask.shape[2]), uint64(side)
    height, width, zero, one = out.shape[1], out.shape[2], uint64(0), uint64(1)
    green, blue = uint64(len(scene) // 2), uint64(len(scene) - 1)
    for k in range(uint64(len(out)) * rows):
        n, i = k // rows, k % rows
        flags, wanted = near[n, i], False
        for at in range(columns):
            wanted |= flags[at]
        if not wanted:
            continue
        top, bottom, j = i * step, (i + one) * step if i + one < rows else uint64(height), zero
        above, below = i - one if i else i, i + one if i + one < rows else i
        while j < columns:
            if not near[n, i, j]:
                j += one
                continue
            first, j = j, j + one
            level = strength = float32(0)
            if inner[n, i, first]:
                while j < columns and inner[n, i, j]:
                    j += one
            elif mask[n, i, first] or FAINT <= kinds[n, i, first] != SHADE:
                for v in (above, i, below):
                    for u in (first - one if first else first, first, j if j < columns else first):
                        gap = difference[n, v, u] * float32(mask[n, v, u])
                        level, strength = larger(gap, level), larger(gap / tolerance[n, v, u], strength)
                if difference[n, i, first] < float32(_LEAST_COVER) * strength * tolerance[n, i, first]:
                    continue
            left, right = first * step, j * step if j < columns else uint64(width)
            if level < float32(_PLAIN) * tolerance[n, i, first] or level == 0:
                for row in range(top, bottom if mask[n, i, first] else top):
                    for column in range(left, right):
                        out[n, row, column] = True
                continue
            dy = int(np.floor(motion[0, 0] * top + motion[0, 1] * left + motion[0, 2] + 0.5))
            dx = int(np.floor(motion[1, 0] * top + motion[1, 1] * left + motion[1, 2] + 0.5))
            y, x = top, left
            while y < bottom:
                down, across = min(max(int(int64(y)) - dy, 0), height - 1), min(max(int(int64(x)) - dx, 0), width - 1)
                apart = float32(0)
                for c in (zero, green, blue):
                    value = ((float32(values[n, y, x, c]) - black) * gain - offset) * relighting[c, i, first]
                    value = on_tone(value, tone[n, c, 0], tone[n, c, 1], tone[n, c, 2], tone[n, c, 3], tone[n, c, 4])
                    apart = larger(abs(value - scene[c, uint64(down), uint64(across)]), apart)
                out[n, y, x] = apart > float32(OUTLINE_LEVEL) * level
                y, x = (y, x + one) if x + one < right else (y + one, left)
