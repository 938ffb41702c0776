"""The one-dimensional taps from which the G2 and H2 basis filters are built (Derpanis and Gryn 2005).

With s along the filter's axis and r the radius, G2 = 0.82296 (2s² - 1) exp(-r²) and
H2 = 0.877776 (s³ - 2.254 s) exp(-r²). Together they have 16 separable basis filters.
"""

from functools import cache

import numpy as np

RADIUS = 4
MIN_RADIUS = 2
MIN_FRAMES = 2 * MIN_RADIUS + 1
SPACING = 0.67
G2_GAIN = 2 * 0.82296
H2_GAIN = 0.877776


@cache
def taps(radius: int = RADIUS) -> np.ndarray:
    """(5, 9) taps, zero beyond `radius`: the Gaussian, the first order, G2's second, and H2's second and third.

    A shorter filter serves near the ends of a clip. It is the least-squares fit to the full one's frequency
    response, weighted as natural video is, so that it is exact for a still picture.
    """
    offsets = np.arange(-RADIUS, RADIUS + 1)
    s = SPACING * offsets
    gauss = np.exp(-s * s)
    second = (s * s - 0.5) * gauss
    second -= gauss * second.sum() / gauss.sum()  # sampling leaves a residue, which would pass the camera's offset
    full = np.array([gauss, s * gauss, second, (s * s - 2.254 / 3) * gauss, (s**3 - 2.254 * s) * gauss])
    frequencies = np.linspace(-np.pi, np.pi, 129)
    waves = np.exp(1j * np.outer(frequencies, offsets)) / (np.abs(frequencies)[:, None] + 1e-6) ** 0.75
    kept = np.abs(offsets) <= radius
    fitted = np.zeros_like(full)
    fitted[:, kept] = np.linalg.lstsq(waves[:, kept], waves @ full.T)[0].real.T
    fitted[:, RADIUS] += full.sum(1) - fitted.sum(1)
    return fitted.astype(np.float32)


@cache
def half_taps(radius: int = RADIUS) -> tuple[np.float32, ...]:
    """The right half of each row of `taps`, which is even or odd, in the form that the kernel takes."""
    return tuple(taps(radius)[:, RADIUS:].ravel())


def support(frame: int, frames: int) -> tuple[int, int]:
    """The centre and radius of the filter in time for `frame`: padding invents dynamics, so only real frames count."""
    centre = min(max(frame, MIN_RADIUS), frames - 1 - MIN_RADIUS)
    return centre, min(RADIUS, centre, frames - 1 - centre)
