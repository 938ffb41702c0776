"""What the tools of Track cells do to the selected cell. It knows nothing of layers."""

from collections import deque
from typing import TYPE_CHECKING, NamedTuple

from napari_spacetime.errors import SpacetimeError

if TYPE_CHECKING:
    from napari_spacetime.tracking import Tracks

_UNDO_SPOTS, _LEAST_STEPS, _MOST_STEPS = 5_000_000, 3, 200
"""Undo keeps versions with so many spots in all, which take about 100 bytes each, within these numbers of steps."""


class Cell(NamedTuple):
    """A track in one frame of the source."""

    label: int
    frame: int


class Mender:
    """The versions of some tracks, and the selected spot. Edits keep the rows of `spots` to their frames."""

    def __init__(self, tracks: "Tracks") -> None:
        self.tracks = tracks
        self.cell: Cell | None = None
        steps = min(max(_UNDO_SPOTS // max(len(tracks.spots), 1), _LEAST_STEPS), _MOST_STEPS)
        self.undone: deque[tuple[Tracks, Cell | None]] = deque(maxlen=steps)
        self.done: deque[tuple[Tracks, Cell | None]] = deque(maxlen=steps)
        self._visited: set[tuple[int, float, float]] = set()

    def rows(self, cell: Cell | None = None) -> list[int]:
        """The row of `spots` of a cell, by default the selected one, and then of the spot that it follows, if any."""
        label, frame = cell or self._selected()
        spots, lineage = self.tracks.spots, self.tracks.lineage
        own = spots.index[(spots["label"] == label) & (spots["frame"] <= frame)]
        mother = spots.index[spots["label"] == lineage["parent"][lineage["label"] == label].item()]
        return [*mother[-1:], *own[-2:]][:-3:-1]

    def select(self, cell: Cell) -> None:
        """Select a track in a frame or, if it was missed there, in the last one in which it was seen."""
        self.cell = self._cell_at(self.rows(cell)[0])

    def next_doubt(self) -> None:
        """Select the most doubtful link that has not been visited. After the last, it starts again."""
        doubts = self.tracks.doubts
        places = list(zip(doubts["frame"], doubts["y"], doubts["x"], strict=True))
        if self._visited.issuperset(places):
            self._visited.clear()
        at = next((at for at, place in enumerate(places) if place not in self._visited), None)
        self.cell = None if at is None else self._cell_at(doubts.index[at])
        self._visited.update(places[at : at + 1] if at is not None else ())

    def confirm(self) -> None:
        """The selected cell's link is right."""
        self._keep(self.tracks.confirm(*self._selected()))

    def cut(self) -> None:
        """The selected cell starts a track of its own."""
        self._keep(self.tracks.cut(*self._selected()))

    def swap(self, other: Cell) -> None:
        """The selected cell and the `other` have each other's past."""
        self._keep(self.tracks.swap(self._selected().label, other.label, other.frame))

    def join(self, other: Cell) -> None:
        """The selected cell and the `other`, in an earlier or a later frame, are one."""
        earlier, later = sorted((self._selected(), other), key=lambda cell: cell.frame)
        if earlier.frame == later.frame:
            raise SpacetimeError("To join, go to another frame, and click the same cell there.")
        self._keep(self.tracks.join(earlier.label, later.label, later.frame))

    def divide(self, other: Cell) -> None:
        """The `other` is the selected cell's sister. Their mother is the one that either follows so far."""
        cell = self._selected()
        sources = [row for one in (other, cell) for row in self.rows(one)[1:]]
        if other.frame < cell.frame:  # it is the mother, and her track goes on as the sister
            spots = self.tracks.spots
            onward = spots["frame"][(spots["label"] == other.label) & (spots["frame"] > other.frame)]
            if onward.empty:
                raise SpacetimeError(f"Track {other.label} ends there; join it to one daughter first.")
            self._keep(self.tracks.divide(other.label, cell.label, other.label, min(onward.iloc[0], cell.frame)))
        elif sources:
            self._keep(self.tracks.divide(self._cell_at(sources[0]).label, cell.label, other.label, cell.frame))
        else:
            raise SpacetimeError("Neither sister follows a cell yet; join one of them to the mother first.")

    def step(self, back: bool) -> None:
        """Undo, or redo."""
        source, target = (self.done, self.undone) if back else (self.undone, self.done)
        if not source:
            raise SpacetimeError(f"There is nothing to {'undo' if back else 'redo'}.")
        target.append((self.tracks, self.cell))
        self.tracks, self.cell = source.pop()

    def _selected(self) -> Cell:
        if self.cell is None:
            raise SpacetimeError("Click a cell first, or go to the next doubt.")
        return self.cell

    def _cell_at(self, row: int) -> Cell:
        return Cell(*(int(self.tracks.spots[name][row]) for name in Cell._fields))

    def _keep(self, mended: "Tracks") -> None:
        """Take a new version. The same mask stays selected, whatever its label has become."""
        place = self.tracks.spots.loc[self.rows()[0], ["frame", "y", "x"]]
        self.done.append((self.tracks, self.cell))
        self.undone.clear()
        self.tracks = mended
        self.cell = self._cell_at((mended.spots[place.index] == place).all(axis=1).idxmax())
