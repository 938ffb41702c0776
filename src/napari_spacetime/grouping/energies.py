"""The oriented energies of cells."""

import numpy as np

from napari_spacetime.core.pyramid import pool
from napari_spacetime.settings.energy import CHANNELS
from napari_spacetime.signals.energy.raw import fill_energy


def cell_energies(grey: np.ndarray, middles: np.ndarray, size: int) -> np.ndarray:
    """(6, t, y, x) raw energies of cells of `size` pixels, in the frames `middles`.

    The filters smooth over several frames already, so one frame stands for each cell.
    """
    frame = np.empty((len(CHANNELS), 1, *grey.shape[1:]), np.float32)
    cells = []
    for middle in middles.tolist():
        fill_energy(frame, 0, grey, middle, middle + 1)
        cells.append(pool(frame, size) if size > 1 else frame.copy())
    return np.concatenate(cells, axis=1)
