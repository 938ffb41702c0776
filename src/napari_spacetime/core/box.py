"""Rectangles of pixels."""

from typing import NamedTuple

import numpy as np


class Box(NamedTuple):
    """Rows `top` to `bottom` and columns `left` to `right`, the ends excluded."""

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def around(cls, rows: np.ndarray, columns: np.ndarray) -> "Box":
        """The tightest box on these pixels."""
        return cls(int(rows.min()), int(columns.min()), int(rows.max()) + 1, int(columns.max()) + 1)

    @property
    def shape(self) -> tuple[int, int]:
        """(rows, columns)."""
        return (max(self.bottom - self.top, 0), max(self.right - self.left, 0))

    @property
    def slices(self) -> tuple[slice, slice]:
        """The box as an index into a frame."""
        return (slice(self.top, self.bottom), slice(self.left, self.right))

    def grown(self, margin: int, frame: tuple[int, ...]) -> "Box":
        """Wider by `margin` on every side, within a frame of this shape."""
        wide = Box(self.top - margin, self.left - margin, self.bottom + margin, self.right + margin)
        return wide.meet(Box(0, 0, frame[0], frame[1]))

    def meet(self, other: "Box") -> "Box":
        """What both cover; its shape has a 0 if that is nothing."""
        return Box(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:]))

    def join(self, other: "Box") -> "Box":
        """The tightest box on both."""
        return Box(*map(min, self[:2], other[:2]), *map(max, self[2:], other[2:]))

    def touches(self, other: "Box", gap: int = 0) -> bool:
        """Whether they overlap once one is wider by `gap`."""
        rows = self.top < other.bottom + gap and other.top < self.bottom + gap
        return rows and self.left < other.right + gap and other.left < self.right + gap

    def within(self, outer: "Box") -> tuple[slice, slice]:
        """The box as an index into a crop that covers `outer`."""
        return Box(
            self.top - outer.top, self.left - outer.left, self.bottom - outer.top, self.right - outer.left
        ).slices
