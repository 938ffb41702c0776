"""Running the network. `scripts/fit_grouping` defines and fits it, and writes its card beside it."""

import os
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

FOLDER = Path(__file__).parents[1] / "fitted"

# The outputs, at half size. The first three are log odds for each pixel of a 2 × 2: that it belongs to a single thing;
# that, if not, it belongs to a living area; and of its `clearance`. Then come the log odds that an area beats and that
# a thing only flashes, and the binary logarithm of a thing's radius in pixels.
SINGLE, AREA, CLEARANCE = slice(0, 4), slice(4, 8), slice(8, 12)
BEATS, FLASHES, RADIUS = 12, 13, 14
OUTPUTS = 15

SMALLEST = 16
"""The network halves its half-size planes four times, so their sides are filled out to a multiple of this."""
FEATURES = ("half", "quarter", "eighth")
"""Its last layers at three sizes, which it can give beside the outputs."""


@cache
def _session(path: Path) -> Any:
    """One serves all threads. Each call runs on the thread that makes it."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # else the import stores a device ID and reports to Microsoft
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # for builds that trace to Windows, which ignore the variable
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.enable_cpu_mem_arena = 1, False
    return onnxruntime.InferenceSession(path.read_bytes(), options, ["CPUExecutionProvider"])


PATH = FOLDER / "network.onnx"


def run_network(
    fine: np.ndarray, coarse: np.ndarray, names: tuple[str, ...] = ("outputs",), path: Path | None = None
) -> list[np.ndarray]:
    """The (tiles, planes, y, x) layers of these `names`, from `network_inputs` of that form."""
    height, width = fine.shape[2:]
    given, spare = {}, (-height % SMALLEST, -width % SMALLEST)
    for name, planes, pixel in (("fine", fine, 1), ("coarse", coarse, 2)):
        padding = (0, 0), (0, 0), (0, spare[0] // pixel), (0, spare[1] // pixel)
        given[name] = np.pad(planes, padding) if any(spare) else np.ascontiguousarray(planes)
    layers = _session(path or PATH).run(list(names), given)
    pixels = [(height + spare[0]) // layer.shape[2] for layer in layers]
    return [layer[..., : -(-height // k), : -(-width // k)] for layer, k in zip(layers, pixels, strict=True)]


def at_full_size(planes: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A frame of `shape`, from the (4, y, x) `planes` of the pixels of each 2 × 2."""
    frame = np.empty((2 * planes.shape[1], 2 * planes.shape[2]), planes.dtype)
    for plane, (i, j) in zip(planes, np.ndindex(2, 2), strict=True):
        frame[i::2, j::2] = plane
    return frame[: shape[0], : shape[1]]
