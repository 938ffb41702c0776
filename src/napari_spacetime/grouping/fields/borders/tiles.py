"""Operations on square tiles of pixels, each a plane of one small work array.

A plane has spare rows above and below, so that a flat loop can read any pixel's neighbours.
"""

import numpy as np

from napari_spacetime.core.jit import copy_run, subroutine
from napari_spacetime.core.lanes import LANES, greater, load, store, total

SIDE = 32
AREA = SIDE * SIDE
_PLANE = AREA + 8 * SIDE
OWN, EAST, SOUTH, _LEFT, _RIGHT, *FREE, END = range(4 * SIDE, 16 * _PLANE, _PLANE)


@subroutine
def cut_tile(work: np.ndarray, to: int, frames: np.ndarray, t: int, y: int, x: int) -> None:
    """Copy the tile at (t, y, x) and the row below it. Pixels beyond the frame repeat its edge."""
    height, width = frames.shape[1], frames.shape[2]
    for row in range(SIDE + 1):
        at, line = min(max(y + row, 0), height - 1), to + row * SIDE
        if 0 <= x <= width - SIDE:
            copy_run(work, line, frames, (t * height + at) * width + x, SIDE)
        else:
            for i in range(SIDE):
                work[line + i] = frames[t, at, min(max(x + i, 0), width - 1)]


@subroutine
def mismatch(work: np.ndarray, to: int, frames: np.ndarray, t: int, y: float, x: float) -> None:
    """The absolute difference between OWN and the tile at (t, y, x), which need not be whole numbers."""
    row, column = int(y + 1024) - 1024, int(x + 1024) - 1024
    for side in range(2):
        cut_tile(work, _LEFT + side * _PLANE, frames, t, row, column + side)
    for i in range(0, AREA, LANES):
        upper, lower = load(work, _LEFT + i), load(work, _LEFT + SIDE + i)
        upper = upper + (x - column) * (load(work, _RIGHT + i) - upper)
        lower = lower + (x - column) * (load(work, _RIGHT + SIDE + i) - lower)
        difference = upper + (y - row) * (lower - upper) - load(work, OWN + i)
        store(work, to + i, greater(difference, 0 - difference))


@subroutine
def find_edges(work: np.ndarray, noise: float, lasting: float) -> None:
    """Turn EAST and SOUTH into how freely `spread` passes from each pixel to the next.

    They start as the mean squared steps over time, which have the share `lasting`. The steps in OWN have the rest.
    """
    typical = 0.0
    for i in range(0, AREA, LANES):
        east, south = load(work, OWN + i + 1) - load(work, OWN + i), load(work, OWN + i + SIDE) - load(work, OWN + i)
        east = lasting * load(work, EAST + i) + (1 - lasting) * east * east
        south = lasting * load(work, SOUTH + i) + (1 - lasting) * south * south
        store(work, EAST + i, east)
        store(work, SOUTH + i, south)
        typical += total(south + east)
    for i in range(SIDE - 1, AREA, SIDE):  # these pair a row's end with the next one's start
        typical -= work[EAST + i]
        work[EAST + i] = work[SOUTH + AREA - 1 - i // SIDE] = 1e9
    sharpness = 1.3 / (max(typical, 0.0) / AREA + 4 * noise * noise)
    for i in range(0, AREA, LANES):
        for plane in (EAST, SOUTH):
            step = sharpness * load(work, plane + i)
            store(work, plane + i, 0.23 / (1 + step * (0.6 + step)))


@subroutine
def spread(work: np.ndarray, plane: int, rounds: int) -> None:
    """Diffuse `plane` in twice `rounds` steps, hardly across edges."""
    at, to = plane, _LEFT
    for _ in range(2 * rounds):
        for i in range(0, AREA, LANES):
            here = load(work, at + i)
            flow = load(work, EAST + i) * (load(work, at + i + 1) - here)
            flow = flow + load(work, EAST + i - 1) * (load(work, at + i - 1) - here)
            flow = flow + load(work, SOUTH + i) * (load(work, at + i + SIDE) - here)
            store(work, to + i, here + flow + load(work, SOUTH + i - SIDE) * (load(work, at + i - SIDE) - here))
        at, to = to, at
