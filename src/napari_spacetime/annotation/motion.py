"""How a masked thing moved between two pictures. Pictures are (colour, y, x) float32 of about unit spread."""

import numpy as np
from scipy import fft
from scipy import ndimage as ndi

_LEAST_IN_VIEW = 0.3
_DAMPING = 0.2


def find_shift(patch: np.ndarray, weight: np.ndarray, area: np.ndarray, in_view: np.ndarray) -> np.ndarray:
    """Where `patch` fits best in the larger `area`, as an offset from its middle.

    Only pixels `in_view` are compared, so a thing can be followed out of the frame. When the middle is
    nearly out of view, there is too little to compare, and the middle is the answer.
    """
    size = [fft.next_fast_len(n, real=True) for n in in_view.shape]
    places = np.subtract(in_view.shape, weight.shape) + 1

    def spectra(planes: np.ndarray, mask: np.ndarray) -> np.ndarray:
        return fft.rfft2(np.stack([mask, mask * (planes**2).sum(0), *(mask * planes)]), size)

    a, b = spectra(patch, weight).conj(), spectra(area, in_view)
    sums = [a[0] * b[0], a[1] * b[0] + a[0] * b[1] - 2 * (a[2:] * b[2:]).sum(0), (a[2:] * b[0] - a[0] * b[2:]).sum(0)]
    count, squares, difference = fft.irfft2(np.stack(sums), size)[:, : places[0], : places[1]]
    share = count / weight.sum()
    count = np.maximum(count, 1e-3)
    # Most of a change in overall brightness is forgiven; the rest still tells a plain thing from its surroundings.
    error = np.maximum(squares / count - 0.8 * (difference / count) ** 2 / len(patch), 0) / len(patch)
    offsets = np.indices(error.shape) - (places // 2)[:, None, None]
    cost = (error + 0.01) * (1 + np.hypot(*offsets) / places.max()) * (2 - share)
    best = np.unravel_index(np.where(share >= _LEAST_IN_VIEW, cost, np.inf).argmin(), cost.shape)
    return offsets[:, *best] * (share[*places // 2] >= _LEAST_IN_VIEW)


def warp(values: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """`values` read at each pixel plus its (2, y, x) `flow`, by linear interpolation."""
    height, width = flow.shape[1:]
    y = np.clip(flow[0] + np.arange(height, dtype=np.float32)[:, None], 0, height - 1.001)
    x = np.clip(flow[1] + np.arange(width, dtype=np.float32), 0, width - 1.001)
    rows, columns = np.floor(y), np.floor(x)
    at, flat = (rows * width + columns).astype(np.intp), values.reshape(*values.shape[:-2], -1)
    a, b, c, d = (flat.take(at + offset, -1) for offset in (0, 1, width, width + 1))
    upper, lower = a + (x - columns) * (b - a), c + (x - columns) * (d - c)
    return upper + (y - rows) * (lower - upper)


def _window_means(planes: np.ndarray, sigma: float) -> np.ndarray:
    """Two box filters make nearly a Gaussian one, in a time that does not grow with its width."""
    side = 2 * round(sigma * 6**0.5 / 2 - 0.5) + 1
    return ndi.uniform_filter(ndi.uniform_filter(planes, side, axes=(1, 2)), side, axes=(1, 2))


def find_flow(before: np.ndarray, after: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The small flow for which `warp(before, flow)` looks like `after`, judged only where `weight` is.

    Lucas-Kanade, first affine and then local. Leaving the surroundings out keeps them from dragging the border.
    """
    first, second = (ndi.gaussian_filter(picture.mean(0), 0.7) for picture in (before, after))
    size = float(np.sqrt(weight.sum()))
    grid = np.indices(weight.shape, np.float32)
    centred = (grid - np.reshape(ndi.center_of_mass(weight), (2, 1, 1))) / size
    basis = np.stack([np.ones_like(weight), *centred]).astype(np.float32)
    flow = np.zeros_like(grid)
    for window in (None, None, None, max(size / 8, 3), max(size / 12, 2.5)):
        moved = warp(first, flow)
        slope = np.array(np.gradient((moved + second) / 2))
        error = second - moved
        error -= np.average(error, weights=weight)
        trust = weight / (1 + error**2 / (2 * np.average(error**2, weights=weight) + 1e-6))
        # Damping in proportion to the misfit holds the shape still where the picture says little.
        misfit = np.average(error**2, weights=trust) + 1e-5
        if window is None:
            terms = (slope[:, None] * basis).reshape(6, -1)
            weighted = terms * trust.ravel()
            normal = weighted @ terms.T + misfit * np.diag([1, 60, 60] * 2)
            flow += np.tensordot(np.linalg.solve(normal, weighted @ error.ravel()).reshape(2, 3), basis, 1)
        else:
            dy, dx = slope
            products = trust * np.stack([dy * dy, dy * dx, dx * dx, dy * error, dx * error])
            yy, yx, xx, ye, xe = _window_means(products, window)
            yy, xx = yy + _DAMPING * misfit, xx + _DAMPING * misfit
            flow += np.clip(np.stack([xx * ye - yx * xe, yy * xe - yx * ye]) / (yy * xx - yx * yx), -2, 2)
    return flow
