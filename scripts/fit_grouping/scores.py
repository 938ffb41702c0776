"""How good a labelling of a real clip is, by what its truth shows."""

import numpy as np
from scipy import ndimage as ndi
from scipy.optimize import linear_sum_assignment
from skimage.filters import threshold_otsu

import napari_spacetime as st
from napari_spacetime.core.clip import to_grey
from scripts.fit_grouping.real import Recording

_LARGEST_THING = 0.08
"""The share of a frame above which a region is no candidate for a tracked thing."""
_SCORED_FRAMES, _LEAST_PART = 12, 10
ALIVE, SINGLE, IDENTITY, THREE = "IoU of what is alive", "F1 of single things", "IDF1", "IoU of three regions"


def _best_three(labels: np.ndarray, wanted: np.ndarray) -> float:
    """The IoU that three regions reach, each chosen to add the most."""
    hits, sizes = np.bincount(labels, wanted), np.bincount(labels)
    chosen, best = np.zeros(len(sizes), bool), 0.0
    for _ in range(3):
        fits = (hits[chosen].sum() + hits) / (wanted.sum() + (sizes - hits)[chosen].sum() + sizes - hits)
        fits[chosen] = 0
        if fits.max() > best:
            best, chosen[fits.argmax()] = fits.max(), True
    return float(best)


def _identity_f1(labels: np.ndarray, tracks: np.ndarray) -> float:
    """IDF1 (Ristani and others 2016), where a point is hit by the small region that it lies in."""
    areas = np.stack([np.bincount(frame.ravel(), minlength=labels.max() + 1) for frame in labels])
    small = (areas > 0) & (areas < _LARGEST_THING * labels[0].size)
    at = tuple(np.rint(tracks[:, 1:]).astype(int).clip(0, np.subtract(labels.shape, 1)).T)
    things, hit = tracks[:, 0].astype(int), labels[at]
    counts = np.zeros((things.max() + 1, areas.shape[1]))
    np.add.at(counts, (things, hit), small[at[0], hit])
    return 2 * counts[linear_sum_assignment(-counts)].sum() / (len(tracks) + small.sum())


def _single_f1(labels: np.ndarray, truth: np.ndarray) -> float:
    """F1 of the things of some frames. One is found if a label covers it with an IoU of over a half."""
    hits = things = 0
    for found, true in zip(labels, truth, strict=True):
        pairs, shared = np.unique([found.ravel(), true.ravel()], axis=1, return_counts=True)
        unions = np.bincount(found.ravel())[pairs[0]] + np.bincount(true.ravel())[pairs[1]] - shared
        hits += np.count_nonzero(pairs.all(0) & (2 * shared > unions))
        things += sum(np.count_nonzero(np.unique(side)) for side in pairs)
    return 2 * hits / max(things, 1)


def scores(recording: Recording, labels: np.ndarray, alive: np.ndarray) -> dict[str, float]:
    """Each score that the clip has the truth for. `alive` says for each label, from 0, whether it is."""
    arrays, found = recording.arrays, {}
    if "truth" in arrays and recording.source["meaning"] != "textures":
        shown, truth = labels[arrays["annotated"]], arrays["truth"]
        if recording.laboratory:
            found[ALIVE] = (alive[shown] & (truth > 0)).sum() / (alive[shown] | (truth > 0)).sum()
        else:
            found[THREE] = _best_three(shown.ravel(), truth.ravel() == 1)
        if recording.source["meaning"] == "things" and truth.dtype != bool:
            some = np.s_[:: len(truth) // _SCORED_FRAMES + 1]
            found[SINGLE] = _single_f1((shown * alive[shown])[some], truth[some])
    if "tracks" in arrays:
        found[IDENTITY] = _identity_f1(labels, arrays["tracks"])
    return found


def grouping_scores(recording: Recording) -> dict[str, float]:
    """Those of `group` at its defaults."""
    found = st.group(recording.arrays["stack"])
    return scores(recording, np.asarray(found.labels), np.r_[False, found.regions.alive])


def _parts(mask: np.ndarray) -> np.ndarray:
    parts = ndi.label(mask)[0]
    return parts * (np.bincount(parts.ravel()) >= _LEAST_PART)[parts]


def threshold_scores(recording: Recording) -> dict[str, float]:
    """The peer's: Otsu's threshold on the frames, their negative, or their difference from the median frame.

    Its connected parts are linked by `track`. Each score is the best of the three, which flatters it.
    """
    stack, best = recording.arrays["stack"], {}
    grey = ndi.gaussian_filter(to_grey(stack) if stack.ndim == 4 else stack.astype(np.float32), (0, 1, 1))
    for pictures in (grey, -grey, np.abs(grey - np.median(grey[:: len(grey) // 25 + 1], 0))):
        masks = np.array([_parts(frame) for frame in pictures > threshold_otsu(pictures)])
        labels = np.asarray(st.track(stack, masks).labels) if "tracks" in recording.arrays else masks
        for name, score in scores(recording, labels, np.arange(labels.max() + 1) > 0).items():
            best[name] = max(best.get(name, 0), score)
    return best
