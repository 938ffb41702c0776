"""Beat maps and flow beside their peers, on generated clips with exact truth."""

import cv2
import numpy as np
from scipy import fft, ndimage

import napari_spacetime as st
from benchmarks.inputs import sized
from benchmarks.timing import beside, timed
from scripts.pages import table

_SIDE = sized(384, 64)
_PEAK_OVER_MEDIAN = 17
"""One pixel of noise in a thousand reaches this in 128 frequencies."""


def _texture(rng: np.random.Generator) -> np.ndarray:
    picture = sum(width * ndimage.gaussian_filter(rng.normal(size=(_SIDE, _SIDE)), width) for width in (1, 2, 4))
    return 128 + 30 * picture / picture.std()


def _strongest_frequency(stack: np.ndarray) -> np.ndarray:
    taper = np.hanning(len(stack)).astype(np.float32)[:, None, None]
    power = np.square(np.abs(fft.rfft((stack - stack.mean(0, np.float32)) * taper, axis=0, workers=-1)))
    beats = power.max(0) > _PEAK_OVER_MEDIAN * np.median(power, 0)
    return np.where(beats, power.argmax(0) / len(stack), np.nan)


def _dis(stack: np.ndarray) -> np.ndarray:
    solver = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    solver.setFinestScale(0)
    return np.array([solver.calc(stack[t], stack[t + 1], None)[..., ::-1] for t in range(len(stack) - 1)])


def _beat_maps(rng: np.random.Generator) -> str:
    """Squares of 48 pixels, two thirds of which beat, each pixel in a phase of its own, under noise of one level."""
    rates = np.where(rng.random((8, 8)) < 2 / 3, rng.uniform(0.03, 0.12, (8, 8)), np.nan)
    truth = np.kron(rates, np.ones((_SIDE // 8, _SIDE // 8))).astype(np.float32)
    angles = 2 * np.pi * truth * np.arange(256, dtype=np.float32)[:, None, None] + rng.uniform(0, 7, truth.shape)
    still = _texture(rng) + rng.normal(size=angles.shape)
    rows = []
    for title, wave in ("Faint wave", 0.5 * np.sin(angles)), ("Brief twitch", 8 * np.exp(6 * (np.cos(angles) - 1))):
        stack, figures = np.rint(still + np.nan_to_num(wave)).astype(np.uint16), []
        for method in lambda stack: st.rhythm(stack).frequency, _strongest_frequency:
            method(stack[:, :32, :32])  # compiles
            duration, found = timed(lambda: method(stack))  # noqa: B023
            beats, real = np.isfinite(found), np.isfinite(truth)
            area, right = (beats & real).sum() / (beats | real).sum(), np.mean(np.abs(found / truth - 1)[real] < 0.03)
            figures.append((len(stack) / duration, area, right))
        rows.append((title, *beside(*figures, (",.0f", ".2f", ".0%"))))
    return table([f"256 × {_SIDE} × {_SIDE}", "Frames/s", "IoU of the area", "Frequency within 3%"], rows)


def _flow(rng: np.random.Generator) -> str:
    """A texture under a smooth random field of about two pixels a frame, and the same backwards."""
    second, truth = _texture(rng), ndimage.gaussian_filter(rng.normal(size=(2, _SIDE, _SIDE)), (0, 24, 24))
    truth *= 1.5 / truth.std()
    first = ndimage.map_coordinates(second, np.indices(second.shape) + truth, mode="reflect")
    rows = []
    for noise in 1, 8:
        stack = np.rint([first, second] * 12 + rng.normal(0, noise, (24, _SIDE, _SIDE))).clip(0, 255).astype(np.uint8)
        figures = []
        for method in lambda stack: np.asarray(st.velocity(stack).field), _dis:
            method(stack[:2])
            duration, field = timed(lambda: method(stack))  # noqa: B023
            error = np.linalg.norm(np.nan_to_num(field[0]) - np.moveaxis(truth, 0, -1), axis=-1)[16:-16, 16:-16].mean()
            figures.append((len(stack) / duration, error))
        rows.append((f"Noise of {noise}", *beside(*figures, (",.0f", ".3f"))))
    return table([f"24 × {_SIDE} × {_SIDE}", "Frames/s", "Mean error, px"], rows)


def measure(seed: int) -> str:
    """Both tables."""
    rng = np.random.default_rng(seed)
    return f"{_beat_maps(rng)}\n\n{_flow(rng)}"
