"""Every value that was fitted to data. `scripts/fit_grouping` writes the files of this folder."""

import json
from importlib import resources
from pathlib import Path
from typing import IO

import numpy as np

from napari_spacetime.core.lanes import LANES, aligned_zeros


def read_weights(file: IO[bytes] | Path) -> dict[str, np.ndarray]:
    """The network's arrays from an .npz file, in the form that its kernels take."""
    weights = {}
    with np.load(file) as arrays:
        for name, values in arrays.items():
            weights[name] = aligned_zeros(*values.shape[:-1], max(values.shape[-1], 2 * LANES))
            weights[name][..., : values.shape[-1]] = values
    return weights


CONSTANTS: dict[str, dict[str, float]] = json.loads(resources.files(__name__).joinpath("constants.json").read_bytes())
"""For each stage, its positive constants by name. The stage's own named tuple says what they mean."""

with resources.files(__name__).joinpath("network.npz").open("rb") as _file:
    WEIGHTS = read_weights(_file)
