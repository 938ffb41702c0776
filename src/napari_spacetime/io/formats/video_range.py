"""Video's range of brightness. It is apart from `video` so that opening a file does not wait for numba."""

import numpy as np

from napari_spacetime.core.jit import kernel

_BLACK, _WHITE = 16, 235
"""Of 8-bit luma, in ITU-R BT.601 and BT.709."""
_GAIN = round(256 * 255 / (_WHITE - _BLACK))
"""In 256ths, so that the sums fit in 16 bits."""


@kernel
def to_full_range(luma: np.ndarray) -> np.ndarray:
    """Stretch contiguous 8-bit luma so that black is 0 and white is 255."""
    out = np.empty(luma.shape, np.uint8)
    values, stretched = luma.reshape(-1), out.reshape(-1)
    for i in range(len(values)):
        level = np.uint8(min(max(values[i], np.uint8(_BLACK)), np.uint8(_WHITE)) - _BLACK)
        stretched[i] = np.uint16(level * _GAIN + 128) >> 8
    return out
