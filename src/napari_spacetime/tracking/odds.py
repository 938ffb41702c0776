"""From the cues of each candidate to its odds, and from the odds of rivals to probabilities."""

from functools import cache
from importlib.resources import files

import numpy as np

Weights = dict[str, np.ndarray]
"""The layers of each small network, as `name/weight0`, `name/bias0` and so on. `scripts/fit_tracking` writes them."""

LAYERS = 3
LARGEST_LOG_ODDS = 14.0
ITERATIONS = 8
"""Of belief propagation. The networks are fitted through the same number."""


@cache
def fitted() -> Weights:
    """The weights that ship with the package."""
    with files(__package__).joinpath("weights.npz").open("rb") as file, np.load(file) as arrays:
        return dict(arrays)


def odds(weights: Weights, name: str, cues: np.ndarray) -> np.ndarray:
    """(outputs, candidates): how much likelier each is than its masks being left loose. Each cue is a row."""
    for layer in range(LAYERS):
        cues = weights[f"{name}/weight{layer}"] @ (np.maximum(cues, 0, out=cues) if layer else cues)
        cues += weights[f"{name}/bias{layer}"][:, None]
    return np.exp(cues.clip(-2 * LARGEST_LOG_ODDS, LARGEST_LOG_ODDS))


def probabilities(candidate_odds: np.ndarray, candidates: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The probability of each candidate, given that no two may take the same place, by belief propagation.

    Candidate `candidates[i]` takes `places[i]`. A place is the end or the start of a mask.
    """
    log_odds = np.log(candidate_odds.astype(float))
    taken = np.zeros(len(places))  # the log of the odds against each place being free for its candidate
    for _ in range(ITERATIONS):
        taken += (log_odds - np.bincount(candidates, taken, len(log_odds)))[candidates]
        claims = np.exp(taken, out=taken)
        claims -= np.bincount(places, claims)[places]
        taken = np.log1p(np.abs(claims, out=claims), out=claims)
    return 1 / (1 + np.exp(np.bincount(candidates, taken, len(log_odds)) - log_odds))
