"""How well and how fast Follow carries a true first mask through a clip, and how good a mask a click or a box gives.

    python benchmarks/follow.py [CLIP.npz...]

Each file has `truth` masks, perhaps the `annotated` frames that they belong to, and the frames as `stack` or in the
.mp4 of the same name. Without files, a generated scene serves.
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import ndimage as ndi

import napari_spacetime as st
from napari_spacetime import scenes
from napari_spacetime.annotation.carrying import warm_up
from napari_spacetime.annotation.shapes import overlap, things

ASTRAY = 0.1
"""A mask that overlaps the truth less than this lies on something else."""


def cases(paths: list[Path]) -> Iterator[tuple[str, np.ndarray, np.ndarray, np.ndarray]]:
    """Each clip's name, frames, masks that are not empty, and the frame of each mask."""
    if not paths:
        garden = scenes.make("garden")
        yield "garden", garden.stack, garden.truth == garden.names.index("walker") + 1, np.arange(len(garden.stack))
    for path in paths:
        with np.load(path) as file:
            stack = file["stack"] if "stack" in file else np.asarray(st.open_clip(path.with_suffix(".mp4")).data)
            truth, times = file["truth"] > 0, file["annotated"] if "annotated" in file else np.arange(len(stack))
        shown = truth.any((1, 2))
        yield path.stem, stack, truth[shown], times[shown]


def following(stack: np.ndarray, truth: np.ndarray, times: np.ndarray, method: str) -> dict[str, float]:
    """DAVIS's J after the first mask, the share of frames astray, how far off the confidence is, and the speed."""
    annotation = st.Annotation.empty(stack)
    annotation.labels[int(times[0])] = truth[0]
    began = time.process_time()
    annotation.follow(stack, method=method)
    rate = len(stack) / (time.process_time() - began)
    masks = np.asarray(annotation.labels)[times[1:]] > 0
    fits = np.array([overlap(mask, true) for mask, true in zip(masks, truth[1:], strict=True)])
    error = np.nanmean(np.abs(annotation.confidence()[times[1:]] - fits))
    astray = np.mean((fits < ASTRAY) & masks.any((1, 2)))
    return {"J": fits.mean(), "astray": astray, "confidence error": error, "frames/s": rate}


def selecting(stack: np.ndarray, truth: np.ndarray, times: np.ndarray, method: str) -> dict[str, float]:
    """The IoU with the largest thing of the middle mask: of one click, of three, and of a box."""
    t, thing = int(times[len(times) // 2]), max(things(truth[len(times) // 2]), key=np.sum)
    clicked, boxed, fits = st.Annotation.empty(stack), st.Annotation.empty(stack), []
    for _ in range(3):
        held = clicked.labels[t] > 0
        depths = [ndi.distance_transform_edt(np.pad(wrong, 1))[1:-1, 1:-1] for wrong in (thing & ~held, held & ~thing)]
        erase, *point = np.unravel_index(np.argmax(depths), (2, *thing.shape))
        clicked.select(stack, t, [point], 1, erase=bool(erase), method=method)
        fits.append(overlap(clicked.labels[t] > 0, thing))
    pixels = np.argwhere(thing)
    boxed.select(stack, t, [pixels.min(0) - 2, pixels.max(0) + 2], 1, method=method)
    return {"1 click": fits[0], "3 clicks": fits[2], "box": overlap(boxed.labels[t] > 0, thing)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clips", nargs="*", type=Path)
    parser.add_argument("--method", default="builtin", choices=("builtin", "sam2"))
    chosen = parser.parse_args()
    warm_up()
    rows = {
        name: following(*case, chosen.method) | selecting(*case, chosen.method) for name, *case in cases(chosen.clips)
    }
    table = pd.DataFrame(rows).T
    table.loc["mean"] = table.mean()
    print(table.round(3).to_string())


if __name__ == "__main__":
    main()
