"""Fig. 3 of the grouping paper: one grouping over seven representations, each at its best setting."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from scipy import ndimage as ndi
from scipy.signal import fftconvolve
from skimage.color import label2rgb
from skimage.registration import optical_flow_ilk

import napari_spacetime as st
from napari_spacetime import scenes
from napari_spacetime.core.blocks import map_blocks
from napari_spacetime.grouping import group_features
from napari_spacetime.signals.energy.filters import G2_GAIN, H2_GAIN, RADIUS, SPACING
from scripts.pages import DOCS, IMAGES, fill, table

BANDWIDTHS = (0.04, 0.08, 0.12, 0.18, 0.3)
MERGE_THRESHOLDS = (0.02, 0.05, 0.1)
KEPT = slice(RADIUS, RADIUS + 10)
"""Ten frames, as in the paper's clips, on which no representation feels the ends of the clip."""
BLUR = 2.8
"""Pixels: about the blur that the method gives its own energies."""
NORMALS = [(1, 0, -1), (1, 0, 1), (1, -1, 0), (1, 1, 0), (1, 0, 0), (0, 0, 1)]
"""Of the six frequency planes, as (t, y, x)."""


def unmarginalised(grey: np.ndarray) -> np.ndarray:
    """Equation 5 without equation 4: each plane's three directions stay apart."""
    offsets = SPACING * (np.indices((2 * RADIUS + 1,) * 3) - RADIUS)
    envelope, energies = np.exp(-(offsets**2).sum(0)), []
    for normal, angle in product(NORMALS, np.pi * np.arange(3) / 3):
        first, second = np.linalg.svd([normal])[2][1:]
        s = np.tensordot(np.cos(angle) * first + np.sin(angle) * second, offsets, 1)
        pair = (G2_GAIN * (s * s - 0.5) + 1j * H2_GAIN * (s**3 - 2.254 * s)) * envelope
        energies.append(np.abs(fftconvolve(np.pad(grey, RADIUS, "edge"), pair, "valid")) ** 2)
    total = sum(energies)
    return np.array(energies) / (total + 1e-3 * total.mean())


def representations(stack: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Each as (channels, t, y, x)."""
    grey = ((stack - stack.mean()) / stack.std()).astype(np.float32)
    gradient = np.array([ndi.gaussian_filter(grey, 1, order=order) for order in np.eye(3, dtype=int)])
    slope = (gradient[1:] ** 2).sum(0)
    change = np.abs(np.diff(grey, axis=0))
    yield "Oriented energy", np.asarray(st.oriented_energy(stack).channels)
    yield "Optical flow", np.stack([optical_flow_ilk(*grey[t : t + 2], radius=RADIUS) for t in range(KEPT.stop)], 1)
    yield "Normal flow", -gradient[0] * gradient[1:] / (slope + 0.01 * slope.mean())
    yield "Unmarginalised energy", unmarginalised(grey)
    yield "Spacetime gradient", gradient
    yield "Frame difference", (change > 0.25)[None]
    yield "Intensity", grey[None]


def compare(seed: int = 0, size: float = 1.0) -> tuple[scenes.Scene, list[tuple[str, str, np.ndarray, dict]]]:
    """The scene, and for each representation: its name, its setting, its labels and their scores."""
    scene = scenes.make("three_structures", seed=seed, size=size, frames=KEPT.stop + RADIUS)
    truth, rows, spread = scene.truth[KEPT], [], None

    def row(name: str, setting: str, labels: np.ndarray) -> tuple[str, str, np.ndarray, dict]:
        return name, setting, labels, st.score(labels, truth).summary

    def attempt(name: str, features: np.ndarray, bandwidth: float, threshold: float) -> tuple:
        labels = group_features(features, preset="paper", range_bandwidth=bandwidth, merge_threshold=threshold).labels
        return row(name, f"{bandwidth:g}, {threshold:g}", np.asarray(labels))

    for name, features in representations(scene.stack):
        features = ndi.gaussian_filter(features[:, KEPT].astype(np.float32), BLUR, mode="nearest", axes=(2, 3))
        own = np.sqrt(features.var((1, 2, 3)).sum())
        spread = spread or own  # all take the energies' spread, so that one range of bandwidths suits them
        tries = map_blocks(partial(attempt, name, features * (spread / own)), [*product(BANDWIDTHS, MERGE_THRESHOLDS)])
        rows.append(max(tries, key=lambda tried: tried[3]["ari"]))
    return scene, rows


def main() -> None:
    """Write the picture and the table of docs/methods/paper.md."""
    scene, rows = compare()
    figure = Figure((9, 7.6), layout="constrained")
    axes = figure.subplots(3, 3).ravel()
    axes[0].imshow(scene.stack[KEPT][5], cmap="gray")
    axes[0].set_title("Input")
    panels = [("Truth", scene.truth[0]), *((f"{name}: {s['ari']:.2f}", labels[5]) for name, _, labels, s in rows)]
    for place, (title, labels) in zip(axes[1:], panels, strict=False):
        place.imshow(label2rgb(labels, colors=colormaps["tab20"].colors), interpolation="nearest")
        place.set_title(title)
    for place in axes:
        place.set_axis_off()
    figure.savefig(IMAGES / "comparison.png", dpi=80)
    header = ["Representation", "Range bandwidth, merging threshold", "Regions", "Adjusted Rand index", "Boundary F"]
    cells = [(n, setting, len(np.unique(labels)), f"{s['ari']:.2f}", f"{s['f']:.2f}") for n, setting, labels, s in rows]
    fill(DOCS / "methods/paper.md", "comparison", table(header, cells))
