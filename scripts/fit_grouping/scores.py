"""How good a labelling of a real clip is, by what its truth shows."""

import numpy as np
from scipy import ndimage as ndi
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import rand_score

from scripts.fit_grouping.real import Recording

_LARGEST_THING = 0.08
"""The share of a frame above which a region is no candidate for a tracked thing."""
_NEAR = 5
"""Pixels within which a region's centre matches a neuron's, as in the Neurofinder benchmark."""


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


def _centre_f1(labels: np.ndarray, centres: np.ndarray) -> float:
    found = np.array(ndi.center_of_mass(labels > 0, labels, np.unique(labels[labels > 0]))).reshape(-1, 3)
    near = np.hypot(*(centres[:, None] - found[:, 1:]).transpose(2, 0, 1)) < _NEAR
    return 2 * near[linear_sum_assignment(~near)].sum() / (len(centres) + len(found))


def scores(recording: Recording, labels: np.ndarray, alive: np.ndarray) -> dict[str, float]:
    """Each score that the clip has the truth for. `alive` says for each label, from 0, whether it is."""
    arrays, found = recording.arrays, {}
    if "truth" in arrays:
        known, shown = arrays["truth"] >= 0, labels[arrays["annotated"]]
        shown, truth = shown[known], arrays["truth"][known]
        if recording.meaning == "figures":
            found["IoU of three regions"] = _best_three(shown, truth > 0)
        elif recording.meaning == "textures":
            found["Rand index"] = rand_score(truth, shown)
        else:
            found["IoU of what is alive"] = (alive[shown] & (truth > 0)).sum() / (alive[shown] | (truth > 0)).sum()
    if "tracks" in arrays:
        found["IDF1"] = _identity_f1(labels, arrays["tracks"])
    if "centres" in arrays:
        found["F1 of centres"] = _centre_f1(labels * alive[labels], arrays["centres"])
    return found
