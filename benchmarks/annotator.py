"""How good an annotation ten actions give.

    python benchmarks/annotator.py [FOLDER] [--actions 10] [--wobble 1]

FOLDER holds `object_*.npz` files, each with a `stack` and its `truth`; without it, generated scenes serve. The scripted
annotator sees the truth as a person sees the object, and never looks at its own result. It draws round each
thing in evenly spaced frames with an unsteady hand, and presses Follow. Each outline and the key press is one action.
Where the object comes or goes within the clip, it also sets the two ends of the range, as two more.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import ndimage as ndi
from skimage.measure import find_contours

import napari_spacetime as st
from napari_spacetime import scenes
from napari_spacetime.annotation.shapes import overlap, parts


def freehand(thing: np.ndarray, wobble: float, random: np.random.Generator) -> np.ndarray:
    """One stroke round a thing. It misses holes, rounds corners, and strays by `wobble` pixels (root mean square)."""
    path = max(find_contours(np.pad(thing, 1), 0.5, fully_connected="high"), key=len)[:-1] - 1
    stray = ndi.gaussian_filter1d(random.normal(size=path.shape), 10, axis=0, mode="wrap")
    return (ndi.gaussian_filter1d(path, 2, axis=0, mode="wrap") + stray * wobble / np.sqrt(np.mean(stray**2)))[::2]


def plan(truth: np.ndarray, strokes: int) -> list[tuple[int, np.ndarray]]:
    """The things to draw round, in as many evenly spaced frames as `strokes` allow."""
    shown = np.flatnonzero(truth.any(axis=(1, 2)))
    for count in range(min(strokes, len(shown)), 0, -1):
        frames = shown[((np.arange(count) + 0.5) * len(shown) / count).astype(int)]
        things = [(int(t), thing) for t in frames for thing in parts(truth[t]) if thing.sum() > 0.02 * truth[t].sum()]
        if len(things) <= strokes or count == 1:
            return sorted(things, key=lambda item: -item[1].sum())[:strokes]
    return []


def annotate(stack: np.ndarray, truth: np.ndarray, actions: int, wobble: float, seed: int) -> tuple[np.ndarray, int]:
    """The masks that the annotator makes, and the number of actions that it took."""
    annotation, random = st.Annotation.empty(stack), np.random.default_rng(seed)
    shown = np.flatnonzero(truth.any(axis=(1, 2))).tolist()
    frames = None if (shown[0] == 0 and shown[-1] == len(truth) - 1) or actions < 4 else (shown[0], shown[-1] + 1)
    presses = 1 if frames is None else 3
    things = plan(truth, actions - presses)
    for frame, thing in things:
        annotation.outline(frame, freehand(thing, wobble, random), label=1)
    annotation.follow(stack, label=1, frames=frames)
    return np.asarray(annotation.labels) > 0, len(things) + presses


def cases(folder: Path | None) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    if folder is None:
        garden = scenes.make("garden")
        yield "garden: walker", garden.stack, garden.truth == garden.names.index("walker") + 1
        flounder = scenes.make("flounder")
        yield "flounder", flounder.stack, flounder.truth == flounder.truth.max()
    for path in sorted(folder.glob("object_*.npz")) if folder else ():
        with np.load(path) as case:
            yield path.stem, case["stack"], case["truth"] > 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--actions", type=int, default=10, help="the most actions for one clip, 2 or more")
    parser.add_argument("--wobble", type=float, default=1.0, help="how far the hand strays, in pixels")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if args.actions < 2 or (args.folder and not any(args.folder.glob("object_*.npz"))):
        parser.error("it needs two actions or more, and a folder with object_*.npz files")
    scores, counts = [], []
    for name, stack, truth in cases(args.folder):
        masks, count = annotate(stack, truth, args.actions, args.wobble, args.seed)
        scores.append(np.mean([overlap(mask, true) for mask, true in zip(masks, truth, strict=True)]))
        counts.append(count)
        print(f"  {name:24} IoU {scores[-1]:.3f} over {len(truth)} frames, {count} actions")
    print(f"mean IoU {np.mean(scores):.3f} with {np.mean(counts):.1f} actions a clip (at most {max(counts)})")


if __name__ == "__main__":
    main()
