"""The fitted weights that turn cues into a prediction. `scripts/fit_follow` makes them."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from napari_spacetime.core.jit import kernel

WEIGHTS = Path(__file__).with_name("weights.npz")
_CHUNK = 1024
"""Pixels judged at once: few enough to stay in the processor's cache."""
_SUREST = 12.0


@kernel
def _offset(values: np.ndarray, offsets: np.ndarray, least: float) -> None:
    """Add to each row of `values` its offset, and raise it to `least`, in place."""
    for row in range(len(values)):
        for n in range(values.shape[1]):
            values[row, n] = max(values[row, n] + offsets[row], np.float32(least))


@dataclass(frozen=True)
class Perceptron:
    """A small perceptron: the names of its cues, and each layer's (inputs, outputs) weights and its offsets."""

    cues: list[str]
    weights: list[np.ndarray]
    offsets: list[np.ndarray]

    def __call__(self, table: np.ndarray) -> np.ndarray:
        """The prediction on each column of a (cues, n) table."""
        out = np.empty(table.shape[1], np.float32)
        for at in range(0, len(out), _CHUNK):
            values = table[:, at : at + _CHUNK]
            for layer, (weights, offsets) in enumerate(zip(self.weights, self.offsets, strict=True)):
                values = weights.T @ values
                _offset(values, offsets, 0.0 if layer < len(self.weights) - 1 else -_SUREST)
            out[at : at + _CHUNK] = values[0]
        return np.minimum(out, _SUREST)

    def on(self, cues: dict[str, np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
        """The prediction on each pixel of planes of this `shape`."""
        return self(np.array([cues[name] for name in self.cues], np.float32).reshape(len(self.cues), -1)).reshape(shape)

    def of(self, summary: dict[str, float]) -> float:
        """The prediction on one set of numbers, from 0 to 1."""
        return float(self(np.array([[summary[name]] for name in self.cues], np.float32))[0].clip(0, 1))


Model = dict[str, Perceptron]
"""The `first` and `second` predictions on a pixel, as log odds, and the `confidence` in a whole mask.

For a click or a box, the same three are `prompt`, `prompt again` and `prompt confidence`.
"""


@cache
def load_model(path: Path = WEIGHTS) -> Model:
    """Read the weights that `save_model` wrote."""
    with np.load(path, allow_pickle=False) as file:
        return {
            name: Perceptron(
                file[f"{name}_cues"].tolist(),
                *(
                    [file[key] for key in sorted(file) if key.startswith(f"{name}_{part}")]
                    for part in ("weights", "offsets")
                ),
            )
            for name in [key.removesuffix("_cues") for key in file if key.endswith("_cues")]
        }


def save_model(model: Model, path: Path) -> None:
    """Write plain arrays."""
    arrays = {}
    for name, stage in model.items():
        arrays[f"{name}_cues"] = np.array(stage.cues)
        for part, layers in (("weights", stage.weights), ("offsets", stage.offsets)):
            arrays |= {f"{name}_{part}_{i}": layer.astype(np.float32) for i, layer in enumerate(layers)}
    np.savez(path, allow_pickle=False, **arrays)
