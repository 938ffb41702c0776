"""Whatever can be scored, in one form."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from napari_spacetime.core.clip import Geometry
from napari_spacetime.core.lazy import Volume
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.tracking.given import parents_in


@dataclass(frozen=True, eq=False)
class Labelling:
    """A (t, y, x) label volume, and what else is known of it.

    Examples
    --------
    >>> Labelling(np.zeros((3, 8, 8), int), names={1: "cell"}).shape
    (3, 8, 8)
    """

    labels: Volume
    geometry: Geometry | None = None
    """Its place in the source. None for a bare array, which covers the whole source or the same part as its partner."""
    annotated: np.ndarray | None = None
    """(t,) bool: the frames that count as truth. None means those that hold a label."""
    names: Mapping[int, str] = field(default_factory=dict)
    masks: Volume | None = None
    """(n, y, x) whole masks of objects 1..n. Only discoveries have these, and `present`, (n, t)."""
    present: np.ndarray | None = None
    covered: np.ndarray | None = None
    """(t,) bool: the frames that it says anything about. None means all."""
    parents: Mapping[int, int] = field(default_factory=dict)
    """The mother of each label that has one."""

    @property
    def shape(self) -> tuple[int, ...]:
        """(t, y, x).

        Examples
        --------
        >>> evaluation.Labelling(np.zeros((3, 8, 8), int)).shape
        (3, 8, 8)
        """
        return tuple(int(n) for n in self.labels.shape)


def as_labelling(thing: Any, role: str) -> Labelling:
    """Read a grouping, discovery, annotation, imported truth, scene or label volume. `role` names it in messages."""
    labelling = thing if isinstance(thing, Labelling) else _convert(thing, role)
    if len(labelling.shape) != 3 or 0 in labelling.shape:
        raise SpacetimeError(f"The {role} must be (t, y, x) labels, not of the shape {labelling.shape}.")
    if np.dtype(labelling.labels.dtype).kind not in "buif":
        raise SpacetimeError(f"The {role} holds {labelling.labels.dtype} values, not labels.")
    return labelling


def _convert(thing: Any, role: str) -> Labelling:
    if isinstance(thing, list | tuple):
        return Labelling(np.asarray(thing))
    if hasattr(thing, "dtype"):
        return Labelling(thing)
    labels, names = _first(thing, "labels", "visible", "truth"), _first(thing, "classes", "names") or {}
    if labels is None:
        raise SpacetimeError(f"The {role} must be labels, a grouping or a discovery, not {type(thing).__name__}.")
    present, annotated = _first(thing, "present"), _first(thing, "annotated")
    if present is not None:  # a discovery speaks of every frame, including those with no object
        annotated = np.ones(present.shape[1], bool)
    names = names if isinstance(names, Mapping) else dict(enumerate(names, 1))
    geometry, masks, covered = (_first(thing, name) for name in ("geometry", "masks", "covered"))
    parents = _first(thing, "parents") or parents_in(thing)
    return Labelling(labels, geometry, annotated, names, masks, present, covered, parents)


def _first(thing: Any, *names: str) -> Any:
    """Results are told apart by what they offer, since annotations, files and scenes are not imported here."""
    return next((value for name in names if (value := getattr(thing, name, None)) is not None), None)
