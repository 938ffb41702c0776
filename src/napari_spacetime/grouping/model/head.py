"""The learner: a perceptron with two hidden layers, fitted by Adam.

scikit-learn's own cannot start from another model's answer, nor leave some outputs of a row unknown.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from napari_spacetime.grouping.model.blas import one_blas_thread
from napari_spacetime.grouping.model.features import Seen, enlarged

_HIDDEN = (96, 48)
_BATCH = 256
_RATE, _DECAY = 4e-3, 0.1
_MOMENTUM, _SMOOTHING = 0.9, 0.99
_STRIP = 2**11
"""Places that are judged at once: few enough to stay in the cache."""


@dataclass(frozen=True, eq=False)
class Head:
    """Each layer is a float32 matrix whose last row holds the biases."""

    layers: list[np.ndarray]

    @one_blas_thread()
    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """(n, outputs) log odds, from (n, features)."""
        return self._after_first(rows @ self.layers[0][:-1])

    def _after_first(self, sums: np.ndarray) -> np.ndarray:
        sums += self.layers[0][-1]
        for layer in self.layers[1:]:
            sums = np.maximum(sums, 0, out=sums) @ layer[:-1] + layer[-1]
        return sums

    def on_frame(self, seen: Seen) -> np.ndarray:
        """(outputs, y, x) at half size. The first layer is linear, so it is applied before a level is enlarged."""
        half, *coarse = seen.levels
        first, *others = np.split(self.layers[0][:-1], np.cumsum([len(planes) for planes in seen.levels[:-1]]))
        tables = [np.tensordot(planes, weights, (0, 0)) for planes, weights in zip(coarse, others, strict=True)]
        (height, width), out = half.shape[1:], []
        for rows in np.array_split(np.arange(height), min(-(-height * width // _STRIP), height)):
            sums = half[:, rows[0] : rows[-1] + 1].reshape(len(half), -1).T @ first
            for k, table in enumerate(tables, 1):
                sums += enlarged(table, 2**k, rows, width).reshape(sums.shape)
            out.append(self._after_first(sums))
        return np.concatenate(out).T.reshape(-1, height, width)


class Rows(NamedTuple):
    """Examples. All but the first are (n, outputs)."""

    features: np.ndarray
    start: np.ndarray
    """The log odds to which the head's are added."""
    wanted: np.ndarray
    """Chances."""
    weights: np.ndarray
    """0 where the answer is unknown."""


class Learner:
    """Fits a head in rounds, between which its examples may change. The same examples give the same head."""

    def __init__(self, rows: Rows, steps: int, jitter: float, drift: float = 0, unused: Sequence[slice] = ()) -> None:
        """Prepare for so many `steps` in all, on features that are spread like those of these `rows`.

        Noise of `jitter` standard deviations is added to each feature, so that the answer rests on many. That cancels
        among features that rise and fall together, as they do from one recording to the next, so `drift` standard
        deviations are added that are correlated as the features are. Some ranges of features may be `unused`.
        """
        self._random, self._steps, self._done = np.random.default_rng(0), steps, 0
        spread = rows.features.std(0)
        self._mean, self._gain = rows.features.mean(0), 1 / (spread + 0.2 * np.median(spread) + np.float32(1e-3))
        for part in unused:
            self._gain[part] = 0
        shapes = list(pairwise((len(spread), *_HIDDEN, rows.wanted.shape[1])))
        ends = np.cumsum([(before + 1) * after for before, after in shapes])
        self._values, self._slopes, self._moment, self._square = np.zeros((4, ends[-1]), np.float32)
        self._layers, self._layer_slopes = (
            [part.reshape(-1, after) for part, (_, after) in zip(np.split(flat, ends[:-1]), shapes, strict=True)]
            for flat in (self._values, self._slopes)
        )
        for layer in self._layers[:-1]:
            layer[:-1] = self._random.normal(0, len(layer) ** -0.5, layer[:-1].shape)
        self._noise = jitter * self._random.standard_normal((16 * _BATCH, len(spread)), np.float32)
        if drift:  # a sum of examples with random weights has their covariance
            some = (self._random.choice(rows.features, 2 * _BATCH) - self._mean) * self._gain
            shares = self._random.standard_normal((len(self._noise), len(some)), np.float32)
            self._noise += drift / len(some) ** 0.5 * shares @ some

    @property
    def head(self) -> Head:
        """As it is now, for features as they come."""
        first, *others = (layer.copy() for layer in self._layers)
        first[:-1] *= self._gain[:, None]
        first[-1] -= self._mean @ first[:-1]
        return Head([first, *others])

    @one_blas_thread()
    def learn(self, rows: Rows, steps: int) -> None:
        """Take so many more steps."""
        for _ in range(steps):
            some, at = self._random.integers(len(rows.start), size=_BATCH), self._random.integers(15 * _BATCH)
            features, *rest = (part.take(some, 0) for part in rows)
            self._find_slopes((features - self._mean) * self._gain + self._noise[at : at + _BATCH], *rest)
            self._done += 1
            rate = _RATE * min(self._done / 20, 1) * (1 - (self._done - 1) / self._steps)
            self._moment += (1 - _MOMENTUM) * (self._slopes - self._moment)
            self._square += (1 - _SMOOTHING) * (np.square(self._slopes) - self._square)
            self._values -= rate * (self._moment / (np.sqrt(self._square) + 1e-6) + _DECAY * self._values)

    def _find_slopes(self, features: np.ndarray, start: np.ndarray, wanted: np.ndarray, weights: np.ndarray) -> None:
        """Back-propagate the weighted cross-entropy of a batch."""
        inputs = [features]
        for layer in self._layers[:-1]:
            inputs.append(np.maximum(inputs[-1] @ layer[:-1] + layer[-1], 0))
        last = self._layers[-1]
        errors = weights * (expit(start + inputs[-1] @ last[:-1] + last[-1]) - wanted) + np.float32(1e-12)
        for given, layer, slopes in reversed(list(zip(inputs, self._layers, self._layer_slopes, strict=True))):
            slopes[:-1], slopes[-1] = given.T @ errors, errors.sum(0)
            if given is not features:
                errors = errors @ layer[:-1].T * (given > 0)
