"""Accuracy on real clips beside the peers: `python -m benchmarks.accuracy CLIPS [TOOL...]`.

It writes the tables of the method pages, from which the README takes its figures. Grouping's are on its network's card.
CLIPS is the folder that the fits take; `scripts/fit_grouping/real.py` describes its files.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from skimage.measure import regionprops_table
from skimage.segmentation import expand_labels

import napari_spacetime as st
from benchmarks import peers
from benchmarks.inputs import has_sam
from napari_spacetime.tracking.linking import previous_rows
from scripts.pages import DOCS, fill, table

Case = dict[str, np.ndarray]

TRACKED = {
    "Not in the fit: myoblasts, stem cells, sperm, flies and larvae, as discs": (
        "myoblasts",
        "nuclei_stem",
        "cells_thin",
        "sperm_boxed",
        "flies",
        "larvae_diving",
    ),
    "In the fit: nuclei, cells and rods that divide": (
        "nuclei_hela",
        "nuclei_sim",
        "cells_phase",
        "cells_dic",
        "bacteria_pad",
    ),
}
"""The first are all the recordings of several tracked things that `scripts/fit_tracking/real.py` does not name."""
FOLLOWED = {
    "Not in the fit or the design: worms, larvae and an ant": ("lab/worm*", "lab/larvae_diving", "lab/ant"),
    "Not in the fit, but in view during the design: BMS-26 and SegTrack": ("video/bms_*", "video/segtrack_*"),
}
_DISC_RADIUS = 3
_MISSED = 0.05
_REACHES = (5, 10, 20, 40)
"""The longest steps, in pixels, that LapTrack is tried with."""
_FOLLOWED_FRAMES = 60
_UNSCORED = 2
"""The value of a foreground's truth where it is unknown."""


def _cases(clips: Path, *patterns: str) -> Iterator[Case]:
    for pattern in patterns:
        if not (paths := sorted(clips.glob(f"{pattern}.npz"))):
            raise SystemExit(f"{clips} has no {pattern}.npz.")
        for path in paths:
            case = dict(np.load(path))
            if "stack" not in case:
                case["stack"] = np.asarray(st.open_clip(path.with_suffix(".mp4")).data)
            print(path.stem, flush=True)
            yield case


def _true_tracks(clips: Path, name: str, case: Case) -> tuple[np.ndarray, dict[int, int]]:
    """Masks that are numbered by track, and each track's parent. A recording with only centres gets discs."""
    if (path := clips / f"track/{name}.npz").exists():
        with np.load(path) as truth:
            return truth["masks"], dict(truth["parents"].tolist())
    masks = np.zeros(case["stack"].shape[:3], np.uint16)
    places = case["tracks"][:, 1:].round().astype(int).clip(0, np.array(masks.shape) - 1)
    masks[*places.T] = np.unique(case["tracks"][:, 0], return_inverse=True)[1] + 1
    return np.array([expand_labels(frame, _DISC_RADIUS) for frame in masks]), {}


def _spots(masks: np.ndarray) -> pd.DataFrame:
    """The frame, label and centre of each mask, and the flat position of its first pixel."""
    tables = []
    for t, frame in enumerate(masks):
        found = pd.DataFrame(regionprops_table(frame, properties=("label", "centroid")))
        tables.append(found.assign(frame=t, pixel=t * frame.size + np.unique(frame, return_index=True)[1][1:]))
    return pd.concat(tables, ignore_index=True).rename(columns={"centroid-0": "y", "centroid-1": "x"})


def _divisions(previous: np.ndarray) -> set[tuple[int, ...]]:
    mothers = np.flatnonzero(np.bincount(previous[previous >= 0]) == 2)
    return {(mother, *np.flatnonzero(previous == mother)) for mother in mothers}


def _link_scores(previous: np.ndarray, true: np.ndarray) -> tuple[float, int, int]:
    """The share of wrong links, and the numerator and the denominator of the divisions' F1."""
    claimed, real = _divisions(previous), _divisions(true)
    return np.mean(previous != true), 2 * len(claimed & real), len(claimed) + len(real)


def _tracking_trials(stack: np.ndarray, masks: np.ndarray, parents: dict[int, int]) -> Iterator[tuple]:
    """Our scores and LapTrack's: on the clip as it is, with masks missing, and at every third frame."""
    rng, most = np.random.default_rng(0), masks.max()
    gappy = np.array([frame * (rng.random(most + 1) > _MISSED)[frame] for frame in masks])
    for frames, truth in (stack, masks), (stack, gappy), (stack[::3], masks[::3]):
        spots = _spots(truth)
        true = previous_rows(spots.label.to_numpy(), parents)
        tracks = st.track(frames, np.array([np.r_[0, 1 + rng.permutation(most)][frame] for frame in truth], np.uint16))
        mothers = dict(tracks.lineage[["label", "parent"]].to_numpy(int).tolist())
        ours = previous_rows(np.asarray(tracks.labels).ravel()[spots.pixel], mothers)
        theirs = [previous_rows(*peers.laptrack(spots, reach, divides=bool(parents))) for reach in _REACHES]
        yield _link_scores(ours, true), min(_link_scores(previous, true) for previous in theirs)


def tracking(clips: Path) -> str:
    """LapTrack gets the best of four settings in each trial, and is told whether things divide."""
    rows = []
    for title, names in TRACKED.items():
        scores = []
        for name in names:
            (case,) = _cases(clips, f"lab/{name}")
            masks, parents = _true_tracks(clips, name, case)
            trials = list(_tracking_trials(case["stack"], masks, parents))
            print("  wrong links, ours and LapTrack's:", np.mean(trials, 0)[:, 0].round(4))
            scores += trials
        wrong, right, claimed = np.mean(scores, 0).T
        f1 = [f"{value:.2f}" for value in right / claimed] if parents else ["", ""]
        rows.append((title, len(names), *(f"{share:.1%}" for share in wrong), *f1))
    return table(["Recordings", "Clips", "Wrong links", "LapTrack's", "Division F1", "LapTrack's"], rows)


def _pixel_f(found: np.ndarray, truth: np.ndarray) -> float:
    found, true = found[truth != _UNSCORED], truth[truth != _UNSCORED] == 1
    return 2 * (found & true).sum() / (found.sum() + true.sum())


def discovery(clips: Path) -> str:
    """All that is not background, beside MOG2 with its own detection of shadows and the usual median filter."""
    rows = []
    for title, pattern in ("CDnet 2014", "cdnet_*"), ("Scene Background Initialization", "sbi_*"), ("Both", None):
        scores = [] if pattern else [score for _, part in rows for score in part]
        for case in _cases(clips, f"foreground/{pattern}") if pattern else ():
            found, times = st.discover(case["stack"], fps=25), case["annotated"].tolist()
            ours = np.array([(found.visible[t] > 0) | found.foreground[t] for t in times])
            scores.append([_pixel_f(masks, case["truth"]) for masks in (ours, peers.clean_mog2(case["stack"], times))])
            print("  pixel F, ours and MOG2's:", np.round(scores[-1], 3))
        rows.append((title, scores))
    cells = [
        (title, len(scores), *(f"{f:.2f}" for f in (np.min(scores, 0)[0], *np.mean(scores, 0))))
        for title, scores in rows
    ]
    return table(["Data set", "Clips", "Worst pixel F", "Mean", "MOG2's mean"], cells)


def _follow(method: str, stack: np.ndarray, first: np.ndarray) -> np.ndarray:
    annotation = st.Annotation.empty(stack)
    annotation.labels[0] = first
    annotation.follow(stack, method=method)
    return np.asarray(annotation.labels)


def _davis_j(method: Callable[[np.ndarray, np.ndarray], np.ndarray], case: Case) -> float:
    """The mean IoU of the things of the first true frame, in the later true frames."""
    shown = case["truth"].any((1, 2))
    truth, times = case["truth"][shown].astype(np.uint8), case["annotated"][shown].astype(int)
    kept = times < times[0] + _FOLLOWED_FRAMES
    truth, times = truth[kept], times[kept]
    found = method(case["stack"][times[0] : times[-1] + 1], truth[0])[times - times[0]]
    fits = []
    for label in np.unique(truth[0])[1:]:
        ours, true = found[1:] == label, truth[1:] == label
        union = (ours | true).sum((1, 2))
        fits.append(np.where(union, (ours & true).sum((1, 2)) / union.clip(1), 1))
    return float(np.mean(fits))


def follow(clips: Path) -> str:
    """The first true masks, carried for up to 60 frames."""
    methods = {"Built in": partial(_follow, "builtin"), "Masks moved by DIS flow": peers.carry_by_flow}
    if has_sam():
        methods["With SAM 2"] = partial(_follow, "sam2")
    rows = []
    for title, patterns in FOLLOWED.items():
        scores = []
        for case in _cases(clips, *patterns):
            scores.append([_davis_j(method, case) for method in methods.values()])
            print("  J:", np.round(scores[-1], 3))
        rows.append((title, len(scores), *(f"{j:.2f}" for j in np.mean(scores, 0))))
    return table(["Recordings", "Clips", *methods], rows)


def main() -> None:
    """Print each clip's scores, and write the means to the manual."""
    tools = {tool.__name__: tool for tool in (tracking, discovery, follow)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clips", type=Path)
    parser.add_argument("tools", nargs="*", metavar="TOOL", help=f"any of {', '.join(tools)}; all by default")
    chosen = parser.parse_args()
    if unknown := set(chosen.tools) - set(tools):
        parser.error(f"there is no tool {unknown.pop()!r}")
    for name in chosen.tools or tools:
        print(text := tools[name](chosen.clips), flush=True)
        fill(DOCS / f"methods/{name}.md", "accuracy", text)


if __name__ == "__main__":
    main()
