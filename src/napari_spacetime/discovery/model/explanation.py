"""Which objects a frame holds, and which hides which."""

from collections import Counter
from dataclasses import dataclass

from napari_spacetime.discovery.model.scene import Model


@dataclass(frozen=True)
class Explanation:
    """The objects in one frame (Figure 4C), as `Discovery.explain` gives them.

    Examples
    --------
    >>> print(Explanation(present=(1, 2), hides=((2, 1, 120),)))
    Present: 1, 2; 2 hides 1.
    """

    present: tuple[int, ...]
    hides: tuple[tuple[int, int, int], ...]
    """(front label, back label, pixels). Interlocked objects are listed both ways round."""

    def __str__(self) -> str:
        if not self.present:
            return "No object is present."
        order = "".join(f"; {front} hides {back}" for front, back, _ in self.hides)
        return f"Present: {', '.join(map(str, self.present))}{order}."


def explain(model: Model, t: int) -> Explanation:
    """The explanation of a frame."""
    present = model.present(t)
    front, hides = model.front(present, model.frame), []
    for i in present:
        item = model.objects[i]
        labels = front[item.box.slices][item.mask]
        # Outlines that merely touch share a few pixels.
        least = min(model.photometry.min_area / 2, len(labels) / 4)
        hides += [(label, i + 1, n) for label, n in Counter(labels[labels != i + 1].tolist()).items() if n >= least]
    return Explanation(tuple(i + 1 for i in present), tuple(sorted(hides)))
